//! Google Benchmark, and all that a source or a `main` can ask of it.

#![cfg(target_os = "linux")]

use crate::project::*;

/// With manual times, which are scripted, every value is known.
const SUITE: &str = r#"#include <benchmark/benchmark.h>
    #include <cstdio>
    #include <cstdlib>
    #include <cstring>
    #include <thread>
    #include <unistd.h>
    using namespace benchmark;
    static const bool ON = getenv("COST");
    static void work(long n) { for (long i = 0; i < n; i++) DoNotOptimize(i); }
    static void boxes(int n) { while (n--) { void *box = malloc(8); DoNotOptimize(box); free(box); } }
    template <int MICROSECONDS, int DEARER> void scripted(State& s) {
        for (auto _ : s) s.SetIterationTime(MICROSECONDS * (ON ? DEARER : 1) * 1e-6);
        s.counters["rate"] = 1.0 / 0.0;
        s.counters["iterations"] = s.counters["real_time"] = 12;
    }
    BENCHMARK(scripted<2, 400>)->Name("manual (a[1]{}^\\)")->UseManualTime();
    BENCHMARK(scripted<5, 1>)->Name("manual (a[1]{}^\\)")->UseManualTime();
    void first(State& s) {
        static int calls;
        for (auto _ : s) { if (++calls > 4) abort(); boxes(calls == 1 ? 8 : 0); s.SetIterationTime(calls == 1 && ON ? 1597e-6 : 1e-6); }
    }
    BENCHMARK(first)->Name("manual first")->Iterations(4)->UseManualTime();

    static int rows = 1;
    void insert(State& s) { rows = ON ? 400 : 1; for (auto _ : s) s.SetIterationTime(1e-3); }
    void scan(State& s) { for (auto _ : s) s.SetIterationTime(rows * 1e-3); }
    BENCHMARK(insert)->Name("table insert")->UseManualTime();
    BENCHMARK(scan)->Name("table scan")->UseManualTime();

    void counted(State& s) { boxes(50); for (auto _ : s) { boxes(ON ? 3 : 1); work(ON ? 2000 : 1000); } }
    void paused(State& s) { for (auto _ : s) { s.PauseTiming(); boxes(50); work(9000); s.ResumeTiming(); boxes(ON ? 3 : 1); work(ON ? 2000 : 1000); } }
    void clocked(State& s) { timespec t; for (auto _ : s) { clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t); boxes(1); clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t); } }
    BENCHMARK(counted)->MinTime(100)->Repetitions(3);
    BENCHMARK(counted)->UseRealTime();
    BENCHMARK(counted)->MeasureProcessCPUTime();
    BENCHMARK(paused);
    BENCHMARK(clocked);
    void helped(State& s) { for (auto _ : s) std::thread([] { work(ON ? 40000000 : 100); }).join(); }
    BENCHMARK(helped)->MeasureProcessCPUTime();

    int main(int c, char** v) {
        printf("loading %d\n", getpid());
        const char *own = getenv("OWN") ?: "";
        if (strcmp(own, "options")) Initialize(&c, v);
        if (!strcmp(own, "filter")) SetBenchmarkFilter("first");
        ConsoleReporter shown, earlier;
        if (!strcmp(own, "twice")) RunSpecifiedBenchmarks(&earlier);
        CSVReporter saved;
        if (!strcmp(own, "csv")) RunSpecifiedBenchmarks(&shown, &saved); else RunSpecifiedBenchmarks();
    }"#;

#[test]
fn google_benchmark_is_run_as_its_source_and_its_main_ask() {
    if !require(std::path::Path::new("/usr/include/benchmark/benchmark.h").exists(), "Google Benchmark") {
        return;
    }
    let project = Project::empty("google").file("build/b.cc", SUITE);
    project.printed("c++", "-O1 -w build/b.cc -o build/bench -lbenchmark -lpthread");
    let compare = |command: &str, options: &str| project.compare(&format!("--env COST=1 --run '{command}' {options}"));
    let first = "manual first/iterations:4/manual_time";

    let plain =
        ["", "COST=1"].map(|flag| project.printed("env", &format!("{flag} build/bench --benchmark_filter=^manual")));
    let ran = compare("cd build && env A=1 nice ./bench --benchmark_filter=^manual", GLANCE).exits(3);
    assert_eq!(ran.times(r"manual (a[1]{}^\)/manual_time"), [2e3, 800e3]);
    assert_eq!(ran.agrees_with(&project.analyzed(plain), "time").times(first), [1e3, 400e3]);

    for command in [
        "OWN=filter build/bench",
        "OWN=options BENCHMARK_FILTER=first build/bench",
        "OWN=csv build/bench --benchmark_filter=first --benchmark_out=own.csv",
    ] {
        let ran = compare(command, &format!("{GLANCE} --prepare true")).exits(3);
        assert_eq!((ran.names(), ran.times(first)), (vec![first.to_owned()], [1e3, 400e3]), "{command}");
    }

    project.write("own.json", "kept");
    let ran =
        compare("build/bench --benchmark_out=own.json", "--filter table --metrics time --watch 10ms --time-limit 5m");
    assert_eq!((ran.exits(1).times("table scan/manual_time"), &*project.read("own.json")), ([1e6, 400e6], "kept"));
    assert_eq!(compare("OWN=twice build/bench --benchmark_filter=insert", GLANCE).exits(3).names().len(), 2);

    let ran = compare("build/bench", &format!("{GLANCE} --filter helped"));
    assert!(ran.row("helped/process_time", "figure:measurement").change.unwrap() > 3.0);

    let ran = compare("build/bench", "--filter 'counted|paused|first|clocked' --metrics allocations")
        .says("reads a CPU clock itself");
    assert_eq!((ran.values(first, "allocations"), ran.names().len()), ([2.0, 2.0], 5));
    assert!(
        ran.comparison().rows[1..].iter().all(|row| row.exact && (row.off, row.on) == (1.0, 3.0)),
        "{}",
        ran.stdout
    );
    if has("valgrind") {
        let rows = compare("build/bench", "--filter 'real_time|paused' --metrics instructions").comparison().rows;
        // Both do the same more, although a pause has a share in each iteration.
        assert!(rows.iter().all(|row| row.exact && (0.85..1.1).contains(&row.change.unwrap())), "{rows:?}");
        assert!((rows[0].difference / rows[1].difference - 1.0).abs() < 0.02, "{rows:?}");
    }
}

//! Other build systems, preloads, sweeps and outside data.

use flagcost_reports::model::Direction;

use crate::project::*;

fn cmake(option: &str) -> String {
    let source = repository().join("cases/cmake");
    format!(
        "--values OFF,ON --build \"cmake -S '{}' -B {{dir}} -D{option}={{flag}} && cmake --build {{dir}}\"",
        source.display()
    )
}

#[test]
#[cfg(target_os = "linux")]
fn a_cmake_option_is_measured_as_a_program_and_under_google_benchmark() {
    if !has("cmake") || !has("valgrind") {
        return;
    }
    let project = Project::empty("cmake");
    let ran = project
        .compare(&format!(
            "{} --run '{{dir}}/checksum 2000' --metrics instructions --budget instructions=2%",
            cmake("VERIFY")
        ))
        .exits(1);
    assert!((0.16..0.21).contains(&ran.comparison().rows[0].change.unwrap()) && ran.comparison().warnings.is_empty());
    project
        .compare(&format!("{} --run '{{dir}}/checksum 1' {GLANCE}", cmake("VERIFI")))
        .exits(2)
        .says("the option is not switched");
    // One command compiles and links, from objects that are gone when it ends.
    project.write("main.c", "#include <stdio.h>\nint main(void) { printf(\"%d\", N); printf(\"%f\", 0.5); }\n");
    project.write("part.c", "int part(void) { return N; }\n");
    let built =
        |line: &str| project.compare(&format!("--values 1,2 --build '{line}' --run {{dir}}/a {GLANCE}")).exits(3);
    built("cc -O2 -DN={flag} main.c part.c -o {dir}/a").has_matched_layouts();
    built("cc -DN={flag} -shared -fPIC part.c -o {dir}/libpart.so && cc -DN={flag} main.c part.c {dir}/libpart.so -o {dir}/a").has_matched_layouts();
    if require(std::path::Path::new("/usr/include/benchmark/benchmark.h").exists(), "Google Benchmark") {
        let ran = project
            .compare(&format!("{} --run {{dir}}/checksum-benchmark {GLANCE}", cmake("VERIFY")))
            .exits(3)
            .has_matched_layouts();
        let rows: Vec<_> = ran.comparison().rows.into_iter().map(|row| (row.benchmark, row.harness.unwrap())).collect();
        assert_eq!(rows, ["blocks/5", "blocks/50"].map(|name| (name.to_owned(), "google-benchmark".to_owned())));
    }
}

#[test]
fn commands_that_cannot_tell_the_sides_apart_are_refused() {
    let project = Project::empty("commands");
    project.compare("--values a,b --run ./x").exits(2).says("no command has `{flag}`");
    project
        .compare("--values a,b --build 'make X={flag}' --run ./x")
        .exits(2)
        .says("both sides would run the same file");
    project.compare("--values a,a --run './x {flag}'").exits(2).says("the same on both sides");
    project.compare("--values a,b --build 'echo no {flag} >&2; false' --run {dir}/x").exits(2).says("no a");
}

#[test]
#[cfg(target_env = "gnu")]
fn a_preload_is_proved_to_be_loaded() {
    let source =
        "#include <stdio.h>\n__attribute__((constructor)) void loaded(void) { puts(\"loaded\"); fflush(stdout); }";
    let project = Project::empty("pre load").file("library.c", source).file("text.so", "not a library");
    assert!(project.command("cc", "-shared -fPIC library.c -o library.so").status().unwrap().success());
    project.compare(&format!("--preload library.so --run /bin/true {GLANCE}")).exits(3).says("standard output differs");
    project.compare("--preload ./missing.so --run /bin/true").exits(2).says("there is no library");
    project.compare("--preload libmissing.so --run /bin/true").exits(2).says("was not loaded");
    project.compare("--preload text.so --run /bin/true").exits(2).says("was not loaded");
}

#[test]
fn a_sweep_shares_one_baseline_skips_what_is_ruled_out_and_finds_interactions() {
    let project = Project::empty("sweep")
        .script(
            "cost",
            "echo \"flagcost: n=$((100 + 10 * ${A:-0} + 20 * ${B:-0} + 50 * ${A:-0} * ${B:-0} + ${C:-0}))\"",
        )
        .file("flagcost.toml", "never-together = [['C=1', 'A=1'], ['C=1', 'B=1']]");
    let sweep =
        |flags| project.run(&format!("sweep {flags} --run ./cost --metrics figure:n --format json --out out")).exits(0);
    let changes = |ran: &Ran| {
        ran.results()
            .comparisons
            .into_iter()
            .map(|comparison| format!("{} {:.0}", comparison.flag, comparison.rows[0].on))
            .collect::<Vec<_>>()
    };
    assert_eq!(changes(&sweep("--env A=1,2,3")), ["A=2 120", "A=3 130"]);
    let combined = sweep("--env A=1 --env B=1 --env C=1 --combine").says("A=1 + C=1 was skipped");
    assert_eq!(changes(&combined), ["A=1 110", "B=1 120", "C=1 101", "A=1 + B=1 180"]);
    assert_eq!(combined.results().interactions[0].flags, ["A=1", "B=1"]);
}

#[test]
fn imported_series_that_drift_show_no_change_and_clear_ones_do() {
    let table = |on: f64| {
        (0..15).fold("epoch;off (s);on (s)\r\n".to_owned(), |table, epoch| {
            let drift = f64::from(epoch) / 3.0;
            table + &format!("{epoch};{:.2};{:.2}\r\n", 560.0 + drift, on + drift).replace('.', ",")
        })
    };
    let project = Project::empty("analyze").file("close.csv", &table(557.0)).file("apart.csv", &table(700.0));
    let row = project
        .run("analyze close.csv --format json --out out")
        .says("one run a side")
        .says("correlated")
        .row("close", "time");
    assert_eq!((row.direction, (row.off / 1e9).round()), (Direction::None, 562.0));
    project.run("analyze apart.csv --out out").exits(1);
    project.write("rate.csv", "before (ops/s),after (ops/s)\n1000,500\n1010,505\n990,498\n1005,502\n");
    project.run("analyze rate.csv --out out").exits(1);
    project.run("analyze rate.csv --lower-is-better --out out").exits(0);
    project.write("old.txt", "BenchmarkA-2 10 5 ns/op\n");
    project.write("new.txt", "BenchmarkA-2 10 50 ns/op\n");
    project.run("analyze old.txt new.txt --out out").exits(3).says("go test -count 10");
    project.run("analyze apart.csv --budget 200s --out out").exits(0);
    std::fs::File::create(project.root.join("large.csv")).unwrap().set_len(65 << 20).unwrap();
    project.run("analyze large.csv").exits(2).says("limit of 64 MiB");
}

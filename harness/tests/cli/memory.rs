//! Memory is counted where the program asks, whichever allocator answers, and is gated by default.
#![cfg(target_env = "gnu")]

use flagcost_reports::model::Verdict;

use crate::project::*;

/// An allocator that owes nothing to malloc, and never frees.
const RUST_ALLOCATOR: &str = "
    use std::{alloc::*, sync::atomic::{AtomicUsize, Ordering::Relaxed}};
    struct Bump;
    static mut SPACE: [u128; 1 << 24] = [0; 1 << 24];
    static USED: AtomicUsize = AtomicUsize::new(0);
    unsafe impl GlobalAlloc for Bump {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            let start = SPACE.as_mut_ptr().add(USED.fetch_add((layout.size() + layout.align()) / 16 + 1, Relaxed)).cast::<u8>();
            start.add(start.align_offset(layout.align()))
        }
        unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
    }
    #[global_allocator] static GLOBAL: Bump = Bump;";

/// The same in C, behind mimalloc's names as well as the standard ones.
const C_ALLOCATOR: &str = "#include <string.h>
    static _Alignas(16) char space[1 << 24]; static size_t used;
    void *mi_malloc(size_t size) { void *start = space + used; used += (size | 15) + 1; return start; }
    void mi_free(void *start) {}
    void *malloc(size_t size) { return mi_malloc(size); }
    void *calloc(size_t count, size_t size) { return mi_malloc(count * size); }
    void *realloc(void *old, size_t size) { void *new = mi_malloc(size); return old ? memmove(new, old, size) : new; }
    void free(void *start) {}";

#[test]
fn one_more_allocation_reads_exactly_and_names_its_call_site() {
    let body = "#[inline(never)] fn label() -> usize { black_box(Vec::<u8>::with_capacity(100)).len() + 1 }
        c.bench_function(\"a\", |b| b.iter(|| if ON { label() } else { 0 }));";
    let ran = Project::with_bench("allocation", body)
        .compare("--feature x --metrics allocated-bytes,peak-heap --budget allocations=50%")
        .exits(1);
    let rows = ["allocations", "allocated-bytes", "peak-heap"].map(|metric| ran.row("a", metric));
    assert_eq!(
        rows.each_ref().map(|row| (row.off, row.on, row.exact, row.change)),
        [1.0, 100.0, 100.0].map(|on| (0.0, on, true, None))
    );
    ran.says("+100 bytes allocated, all in b::main::label");

    let program = Project::with_program("program-allocation", "if ON { black_box(Vec::<u8>::with_capacity(100)); }");
    assert_eq!(
        program
            .compare("--feature x --bin fixture --metrics allocated-bytes")
            .row("fixture", "allocated-bytes")
            .difference,
        100.0
    );
}

#[test]
fn a_rust_program_is_counted_under_its_own_allocator_with_and_without_lto() {
    let body = format!("{RUST_ALLOCATOR} for _ in 0..if ON {{ 30 }} else {{ 10 }} {{ black_box(vec![1u8; 100]); }}");
    let mut project = Project::with_program("global-allocator", &body);
    for lto in ["false", "fat"] {
        project = project.variable("CARGO_PROFILE_RELEASE_LTO", lto).variable("CARGO_PROFILE_BENCH_LTO", lto);
        let ran = project.compare("--feature x --bin fixture --metrics allocations,allocated-bytes");
        let more = ["allocations", "allocated-bytes"].map(|metric| ran.row("fixture", metric).difference);
        assert_eq!(more, [20.0, 2000.0], "{lto}");
    }
}

#[test]
fn a_c_program_is_counted_once_under_a_preloaded_shared_or_linked_allocator() {
    let program = "#include <stdlib.h>\n#include <string.h>\nvoid *mi_malloc(size_t);
        int main() { for (int i = atoi(getenv(\"N\")); i--;) { free(malloc(10)); free(strdup(\"four\")); mi_malloc(85); } }";
    let project = Project::empty("c-allocator").file("allocator.c", C_ALLOCATOR).file("p.c", program);
    project.printed("cc", "-shared -fPIC -fno-builtin allocator.c -o libown.so");
    project.printed("cc", "-fno-builtin p.c -L. -lown -Wl,-rpath,$ORIGIN -o p");
    for (build, run) in [
        ("true", "N={flag} ./p"),
        ("true", "N={flag} LD_PRELOAD=./libown.so ./p; true"),
        ("cc -fno-builtin p.c allocator.c -o {dir}/p", "N={flag} {dir}/p"),
    ] {
        let ran = project
            .compare(&format!("--values 10,30 --build '{build}' --run '{run}' --metrics allocations,allocated-bytes"));
        let more: Vec<f64> = ran.comparison().rows.iter().map(|row| row.difference.round()).collect();
        assert!(more[0] == 60.0 && (1900.0..2100.0).contains(&more[1]), "{run}: {more:?}");
    }
}

#[test]
fn grandchildren_are_counted_and_a_static_one_makes_the_count_partial() {
    let child =
        "int main() { for (int i = getenv(\"COST\") ? 500 : 0; i--;) { void *volatile m = malloc(8); free(m); } }";
    let project = Project::empty("grandchildren")
        .c_program("child", child)
        .c_program("p", "int main() { system(\"./child; true\"); }");
    let compare = || project.compare("--env COST=1 --run ./p --metrics allocations --budget allocations=100");
    assert!((500.0..510.0).contains(&compare().exits(1).row("./p", "allocations").difference));
    project.printed("cc", "-static child.c -o child");
    assert!(compare().exits(3).row("./p", "allocations").caveats.contains(&"partial".into()));
}

#[test]
fn pythons_objects_are_counted_behind_a_script() {
    if has("python3") {
        let source = "import os\nkept = [object() for _ in range(int(os.environ['N']))]";
        let project = Project::empty("python-objects").file("p.py", source).script("shim", "exec python3 -S p.py");
        let ran = project.compare("--values 100,200 --run 'N={flag} PYTHONHASHSEED=0 ./shim' --metrics allocations");
        // The list grows a few times too.
        assert!((100.0..110.0).contains(&ran.comparison().rows[0].difference));
    }
}

#[test]
fn a_leak_is_over_by_default_and_a_cache_that_fills_is_not() {
    let body = r#"#[inline(never)] fn lose() -> usize { black_box(vec![1u8; 64].leak()).len() + 1 }
        let mut kept = std::collections::VecDeque::new();
        let mut bench = |name, step: &mut dyn FnMut()| drop(c.bench_function(name, |b| b.iter(|| { if ON { step() } work(1000) })));
        bench("leak", &mut || drop(lose()));
        bench("cache", &mut || { kept.push_back(vec![1u8; 64]); if kept.len() > 500 { kept.pop_front(); } });"#;
    let ran = Project::with_bench("retained", body)
        .compare("--feature x --metrics time,retained-bytes --budget 900% --time-limit 1ms --timeout 60s")
        .exits(1)
        .says("b::main::lose");
    let rows = ["leak", "cache"].map(|name| ran.row(name, "retained-bytes")).map(|row| (row.on, row.verdict));
    assert_eq!(rows, [(64.0, Some(Verdict::Over)), (0.0, Some(Verdict::Within))]);
}

#[test]
fn a_leak_that_begins_after_the_first_counts_is_found_by_the_watch() {
    // The time is scripted. The leak begins once a process has run more iterations than any short launch does.
    let body = r#"#[inline(never)] fn lose() -> usize { black_box(vec![1u8; 4096].leak()).len() }
        let mut calls = 0u64;
        c.bench_function("late", |b| b.iter_custom(|n| {
            for _ in 0..n { calls += 1; if ON && black_box(calls) > 2000 { lose(); } }
            Duration::from_micros(100 * n)
        }));"#;
    let ran = Project::with_bench("late-leak", body).compare("--feature x --budget 50% --watch 1s").exits(1);
    assert_eq!(ran.values("late", "retained-bytes"), [0.0, 4096.0]);
}

#[test]
fn the_peak_of_a_program_is_that_of_its_processes_together() {
    let source = "int main() {
        int held[2], go[2], workers = getenv(\"COST\") ? 4 : 1; char byte;
        if (pipe(held) || pipe(go)) return 1;
        for (int n = 0; n < workers; n++) if (!fork()) {
            volatile char *m = malloc(8 << 20);
            for (int at = 0; at < 8 << 20; at += 4096) m[at] = 1;
            close(go[1]);
            return write(held[1], \"\", 1) + read(go[0], &byte, 1);
        }
        while (workers--) if (read(held[0], &byte, 1) < 1) return 1;
        usleep(500000); close(go[1]);
        while (wait(0) > 0);
    }";
    let ran = Project::empty("workers")
        .c_program("p", source)
        .compare("--env COST=1 --run ./p --metrics max-rss,peak-heap --time-limit 1ms --timeout 60s");
    assert!(ran.row("./p", "max-rss").change.unwrap() > 2.0);
    assert!(ran.row("./p", "peak-heap").caveats.contains(&"partial".into()));
}

#[test]
fn each_benchmark_has_its_own_peak() {
    let body = r#"c.bench_function("large", |b| { let table = vec![1u8; if ON { 48 << 20 } else { 16 << 20 }]; b.iter(|| black_box(&table)[7]) });
        c.bench_function("small", |b| b.iter(|| work(10)));"#;
    let ran =
        Project::with_bench("peaks", body).compare("--feature x --metrics max-rss --time-limit 1ms --timeout 60s");
    let mebibytes =
        ["large", "small"].map(|name| (ran.row(name, "max-rss").difference / f64::from(8 << 20)).round() * 8.0);
    assert_eq!(mebibytes, [32.0, 0.0]);
}

#[test]
fn peak_memory_has_a_budget_beside_time_that_can_be_changed() {
    let source = "int main() { int n = getenv(\"COST\") ? 9 << 20 : 1; volatile char *m = malloc(n); while ((n -= 4096) > 0) m[n] = 1; }";
    let project = Project::empty("default-peak").c_program("p", source);
    let compare =
        |budget| project.compare(&format!("--env COST=1 --run ./p --metrics time,max-rss --budget 1s {budget}"));
    assert_eq!(compare("").exits(1).row("./p", "max-rss").verdict, Some(Verdict::Over));
    compare("--budget max-rss=20MiB").exits(0);
}

#[test]
fn a_gpus_memory_is_that_of_the_sides_own_processes_which_take_no_turns() {
    // The stand-in for the driver lists another user, and what the file `held` says.
    let driver = "#include <stdio.h>
        struct user { unsigned pid; unsigned long bytes; unsigned instance, part; };
        int nvmlInit_v2() { return 0; }
        int nvmlShutdown() { return 0; }
        int nvmlDeviceGetCount_v2(unsigned *count) { *count = 1; return 0; }
        int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) { *device = device; return 0; }
        int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count, struct user *users) {
            *count = 2;
            if (!users) return 7;
            users[0] = users[1] = (struct user) { 1, 1 << 30 };
            FILE *file = fopen(\"held\", \"r\");
            if (file && fscanf(file, \"%u %lu\", &users[1].pid, &users[1].bytes) == 2) remove(\"held\");
            if (file) fclose(file);
            return 0;
        }";
    let job = "echo $$ ${HELD:-1000} >held
        turn=0; while [ $turn -lt 100000 ]; do turn=$((turn + 1)); done";
    let project = Project::empty("gpu").file("driver.c", driver).script("job", job);
    project.printed("cc", "-shared -fPIC driver.c -o libnvidia-ml.so.1");
    let ran = project
        .variable("LD_LIBRARY_PATH", "{root}")
        .compare("--env HELD=3000 --run ./job --metrics time,gpu-memory --budget gpu-memory=10% --time-limit 1ms --timeout 60s")
        .exits(1)
        .says("GPU");
    assert_eq!(ran.values("./job", "gpu-memory"), [1000.0, 3000.0]);
}

//! Counts and sizes are exact, or unavailable, and never a false 0.
#![cfg(target_env = "gnu")]

use std::process::Command;

use flagcost_reports::model::{Metric, Verdict};

use crate::project::*;

#[test]
fn page_faults_are_counted_in_the_timed_region_only() {
    let body = r#"
        extern "C" {
            fn mmap(at: usize, size: usize, access: i32, flags: i32, file: i32, offset: i64) -> *mut u8;
            fn munmap(at: *mut u8, size: usize) -> i32;
        }
        let touch = |pages: usize| unsafe {
            let start = mmap(0, 64 << 16, 3, 0x22, -1, 0);
            (0..pages).for_each(|page| start.add(page << 16).write_volatile(1));
            munmap(start, 64 << 16)
        };
        c.bench_function("a", |b| b.iter_batched(|| touch(20), |_| touch(if ON { 8 } else { 0 }), BatchSize::PerIteration));"#;
    let project = Project::with_bench("faults", body);
    let ran = project
        .compare("--feature x --metrics page-faults,context-switches,allocations,cycles --time-limit 1ms --timeout 60s")
        .says("for itself");
    let row = ran.row("a", "page-faults");
    assert_eq!((row.off.round(), row.on.round()), (0.0, 8.0));

    let perf = Command::new("perf").args(["stat", "-x,", "-e", "instructions", "true"]).output();
    if ran.comparison().unavailable.iter().any(|entry| entry.metric == Metric::Cycles) {
        assert!(
            !perf.is_ok_and(|perf| perf.status.success() && perf.stderr.first().is_some_and(u8::is_ascii_digit)),
            "perf counts here"
        );
        eprintln!("skipped the hardware counters: this machine has none");
        project
            .compare("--feature x --metrics cycles --budget cycles=1%")
            .exits(2)
            .says("cycles has a budget, but cannot be had");
    } else {
        assert!(ran.row("a", "cycles").on > 0.0);
    }
}

#[test]
fn instructions_are_exact_without_set_up_and_with_threads() {
    if !has("valgrind") {
        return;
    }
    let body = r#"
        #[inline(never)] fn extra() -> u64 { let mut n = 1000u64; while black_box(n) > 0 { n -= 1; } n }
        let routine = || work(1000) + if ON { extra() } else { 0 };
        c.bench_function("plain", |b| b.iter(routine));
        c.bench_function("batched", |b| b.iter_batched(|| work(50_000), |_| routine(), BatchSize::SmallInput));
        c.bench_function("thread", |b| b.iter(|| std::thread::spawn(|| work(if ON { 600_000 } else { 300_000 })).join()));"#;
    let project = Project::with_bench("instructions", body);
    let ran = project
        .compare("--feature x --metrics instructions --budget instructions=5%")
        .exits(1)
        .says("in b::main::extra (")
        .says("only with the flag on)");
    let (plain, batched) = (ran.row("plain", "instructions"), ran.row("batched", "instructions"));
    assert!(
        plain.exact && plain.verdict == Some(Verdict::Over) && (batched.off / plain.off - 1.0).abs() < 0.05,
        "{plain:?} {batched:?}"
    );
    assert!((ran.row("thread", "instructions").change.unwrap() - 1.0).abs() < 0.05);
    assert_eq!(
        project.compare("--feature x --metrics instructions --filter plain").row("plain", "instructions").on,
        plain.on
    );
    assert!(std::fs::read_dir(project.root.join("out/stacks")).unwrap().count() > 0);
}

#[test]
fn without_a_working_valgrind_the_other_metrics_stand_and_a_budget_is_an_error() {
    let dies = "echo 'vex amd64->IR: unhandled instruction bytes: 0x62 0xF1' >&2; kill -ILL $$";
    let project = Project::with_bench("valgrind-dies", "c.bench_function(\"a\", |b| b.iter(|| vec![1u8; 9]));")
        .script("bin/valgrind", dies)
        .variable("PATH", "{root}/bin:{path}");
    let ran = project.compare("--feature x --metrics instructions,allocations").exits(0).says("AVX-512");
    assert_eq!(ran.row("a", "allocations").on, 1.0);
    project
        .compare("--feature x --metrics allocations --budget instructions=1%")
        .exits(2)
        .says("instructions has a budget, but cannot be had");

    let bare = Project::empty("no-valgrind").variable("PATH", "{root}");
    bare.compare("--env A=1 --run /bin/true --metrics time,instructions --time-limit 1ms")
        .exits(3)
        .says("Valgrind is not installed");
    bare.run("doctor --quick").exits(0).says("no   instructions").says("apt install valgrind");
}

#[test]
fn sizes_and_build_time_need_no_benchmark() {
    let library = "pub struct Record { pub a: u64, #[cfg(feature = \"x\")] pub names: Option<Box<u8>> }
        pub struct Same(pub u8);
        pub fn first(record: &Record) -> u64 { record.a }
        #[cfg(feature = \"x\")] pub fn second(record: &Record) -> u64 { record.a * added::seven() }";
    let project = Project::empty("sizes")
        .manifest("[features]\nx = ['dep:added']\n[dependencies]\nadded = { path = 'added', optional = true }")
        .file("src/lib.rs", library)
        .file("added/Cargo.toml", &package("added", ""))
        .file("added/src/lib.rs", "pub fn seven() -> u64 { 7 }");
    let ran = project.compare("--feature x --metrics code-size,type-size,build-time --budget type-size=8B").exits(0);
    let (record, size) = (ran.row("fixture::Record", "type-size"), ran.comparison().code_size.remove(0));
    assert_eq!((record.off, record.on, ran.comparison().rows.len()), (8.0, 16.0, 3));
    assert!(
        ran.row("fixture", "code-size").difference > 0.0
            && size.functions.iter().any(|share| share.name == "fixture::second" && share.off.is_none())
    );
    assert_eq!((size.added_crates, ran.row("clean build", "build-time").blocks.len()), (vec!["added".into()], 6));
}

#[test]
fn iai_callgrind_benchmarks_become_rows() {
    if has("valgrind") {
        let source = "use iai_callgrind::*;
            #[library_benchmark] fn sum() -> u64 { (0..std::hint::black_box(if cfg!(feature = \"x\") { 2000 } else { 1000 })).map(std::hint::black_box).sum() }
            library_benchmark_group!(name = group; benchmarks = sum);
            main!(library_benchmark_groups = group);";
        let project = Project::with_bench("iai", "")
            .manifest(&format!("[features]\nx = []\n[dev-dependencies]\niai-callgrind = '0.16'\n{BENCH}"))
            .file("benches/b.rs", source);
        let row = project.compare("--feature x --metrics instructions").exits(0).row("b::group::sum", "instructions");
        assert!(row.exact && (row.change.unwrap() - 1.0).abs() < 0.05, "{row:?}");
        // The plain harness needs the runner that flagcost has installed, unless it found one.
        let runners =
            layout::binary::files(&project.target_directory).filter(|file| file.ends_with("bin/iai-callgrind-runner"));
        let folders: String = runners.map(|runner| format!("{}:", runner.with_file_name("").display())).collect();
        let project = project.variable("PATH", &format!("{folders}{{path}}"));
        for (features, counted) in [("", row.off), ("x", row.on)] {
            let plain = project.printed("cargo", &format!("bench --quiet --bench b --features '{features}'"));
            let count = plain.split_once("Instructions:").unwrap().1.split('|').next().unwrap().trim();
            assert!(
                plain.contains("b::group::sum") && (count.parse::<f64>().unwrap() / counted - 1.0).abs() < 0.05,
                "{plain}"
            );
        }
    }
}

#[test]
fn each_descendant_of_a_program_is_counted_once() {
    let source = "static void work(long n) { for (volatile long i = 0; i < n; i++); }
        int main() {
            work(1000000);
            for (int i = 0; i < 9; i++) { if (!fork()) { void *volatile own = malloc(8); _exit(0); } wait(0); }
            work(getenv(\"COST\") ? 1000000 : 0);
        }";
    if has("valgrind") {
        let project = Project::empty("forks").c_program("p", source);
        let ran = project.compare("--env COST=1 --run ./p --metrics instructions,allocations").exits(0);
        assert!((0.95..1.0).contains(&ran.row("./p", "instructions").change.unwrap()));
        assert_eq!(ran.values("./p", "allocations"), [9.0; 2]);
    }
}

#[test]
fn a_benchmarks_children_are_counted_or_its_count_is_partial() {
    let body = r#"use std::{io::*, process::*};
        c.bench_function("spawn", |b| b.iter(|| Command::new("./child").arg(if ON { "2000000" } else { "1000000" }).status()));
        c.bench_function("worker", |b| {
            let mut cat = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            b.iter(|| (cat.stdin.as_mut().unwrap().write(b"a"), cat.stdout.as_mut().unwrap().read(&mut [0])));
            cat.wait().unwrap();
        });
        let mut zero = std::fs::File::open("/dev/zero").unwrap();
        c.bench_function("read", |b| b.iter(|| zero.read_exact(black_box(&mut vec![0u8; if ON { 40 << 20 } else { 1 }]))));"#;
    if has("valgrind") {
        let child = "int main(int count, char **words) { for (volatile long i = atol(words[1]); i--;); }";
        let project = Project::with_bench("children", body).c_program("child", child);
        let counts = "--metrics instructions,allocations --budget instructions=30% --budget allocations=0";
        let ran = project.compare(&format!("--feature x --filter 'spawn|worker' {counts}")).exits(1);
        assert!((0.9..1.0).contains(&ran.row("spawn", "instructions").change.unwrap()));
        let row = ran.row("worker", "instructions");
        assert_eq!((row.verdict, row.caveats.contains(&"partial".into())), (Some(Verdict::Unclear), true));
        assert_eq!(ran.row("spawn", "allocations").verdict, Some(Verdict::Within));
        // These faults are taken inside the system call. With huge pages there are 20.
        let ran = project.compare("--feature x --filter read --metrics page-faults --time-limit 1ms --timeout 60s");
        assert!(ran.row("read", "page-faults").difference >= 20.0);
    }
}

#[test]
fn events_that_open_and_count_nothing_are_unavailable() {
    let unit = "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <linux/perf_event.h>\n#include <sys/syscall.h>
        long syscall(long call, long event, long b, long c, long d, long e, long f) {
            struct perf_event_attr dead;
            if (call == SYS_perf_event_open && (dead = *(struct perf_event_attr *) event).type == PERF_TYPE_HARDWARE) {
                dead.type = PERF_TYPE_SOFTWARE, dead.config = PERF_COUNT_SW_DUMMY, dead.size = sizeof dead;
                event = (long) &dead;
            }
            return ((long (*)(long, ...)) dlsym(RTLD_NEXT, \"syscall\"))(call, event, b, c, d, e, f);
        }";
    let project = Project::empty("dead-counters").file("unit.c", unit);
    project.printed("cc", "-shared -fPIC unit.c -o unit.so");
    project
        .variable("LD_PRELOAD", "{root}/unit.so")
        .compare("--env A=1 --run /bin/true --metrics cycles --budget cycles=10%")
        .exits(2)
        .says("cycles has a budget, but cannot be had");
}

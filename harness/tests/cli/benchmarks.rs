//! Criterion benchmarks of every form are measured as they are.

use flagcost_reports::model::{Side, Verdict};

use crate::project::*;

#[test]
fn a_benchmark_runs_as_under_cargo_bench() {
    let body = r#"
        let number = |text: String| text.trim().parse::<u64>().unwrap();
        let variable = |name| std::env::var(name).unwrap();
        assert_eq!(variable("CARGO_PKG_NAME"), "fixture");
        assert!(std::path::Path::new(&variable("OUT_DIR")).is_dir());
        assert_eq!(std::io::stdin().read_line(&mut String::new()).unwrap(), 0);
        println!("noise on standard output");
        scripted(c, "file", number(std::fs::read_to_string("data/cost").unwrap()));
        scripted(c, "variables", number(variable("FROM_SCRIPT")) + number(variable("FROM_CONFIG")));
        let program = std::process::Command::new(env!("CARGO_BIN_EXE_fixture")).output().unwrap();
        scripted(c, "program", number(String::from_utf8(program.stdout).unwrap()));
        c.benchmark_group("slow").measurement_time(Duration::from_secs(3000)).sample_size(1000).bench_function("a", |b| b.iter(|| print!(".")));"#;
    let project = Project::with_bench("as-under-cargo", body)
        .file("data/cost", "77\n")
        .file("build.rs", "fn main() { println!(\"cargo:rustc-env=FROM_SCRIPT=5\"); }")
        .file("src/main.rs", "fn main() { println!(\"{}\", if cfg!(feature = \"x\") { 20 } else { 10 }); }")
        .file(".cargo/config.toml", "[env]\nFROM_CONFIG = '6'");
    let ran = project.glance("").exits(3);
    assert_eq!([ran.times("file"), ran.times("variables"), ran.times("program")], [[77.0; 2], [11.0; 2], [10.0, 20.0]]);
    assert!(ran.row("slow/a", "time").off > 0.0);
}

#[test]
fn set_up_is_left_out_in_every_style() {
    let body = r#"
        struct Ticks;
        impl measurement::Measurement for Ticks {
            type Intermediate = ();
            type Value = u64;
            fn start(&self) {}
            fn end(&self, _: ()) -> u64 { if ON { 3 } else { 1 } }
            fn add(&self, a: &u64, b: &u64) -> u64 { a + b }
            fn zero(&self) -> u64 { 0 }
            fn to_f64(&self, value: &u64) -> f64 { *value as f64 }
            fn formatter(&self) -> &dyn measurement::ValueFormatter { measurement::WallTime.formatter() }
        }
        let set_up = || black_box(vec![1u8; 5000]);
        let routine = || black_box(vec![1u8; if ON { 30 } else { 10 }]).len();
        c.bench_function("plain", |b| { set_up(); b.iter(routine) });
        c.bench_function("twice", |b| { b.iter(set_up); b.iter(routine) });
        c.bench_function("batched", |b| b.iter_batched(set_up, |_| routine(), BatchSize::SmallInput));
        c.bench_function("each", |b| b.iter_batched_ref(set_up, |_| routine(), BatchSize::PerIteration));
        c.bench_function("custom", |b| b.iter_custom(|n| { set_up(); let start = Instant::now(); (0..n).for_each(|_| { routine(); }); start.elapsed() }));
        c.bench_function("async", |b| b.to_async(async_executor::FuturesExecutor).iter_batched(set_up, |_| async { routine() }, BatchSize::SmallInput));
        Criterion::default().with_measurement(Ticks).bench_function("ticks", |b| b.iter_batched(set_up, |_| routine(), BatchSize::SmallInput));"#;
    let dependency = "criterion = { version = '0.5', default-features = false, features = ['async_futures'] }";
    let project = Project::with_bench("styles", body)
        .manifest(&format!("[features]\nx = []\n[dev-dependencies]\n{dependency}\n{BENCH}"));
    let ran = project
        .compare("--feature x --metrics time,allocated-bytes --time-limit 1ms --timeout 60s")
        .says("figure:measurement");
    let own = ran.row("ticks", "figure:measurement");
    assert!(own.on > own.off && own.off > 0.0, "{own:?}");
    for name in ["plain", "twice", "batched", "each", "custom", "async", "ticks"] {
        assert!(ran.row(name, "time").off > 0.0);
        if cfg!(target_env = "gnu") {
            assert_eq!(
                (ran.row(name, "allocated-bytes").off, ran.row(name, "allocated-bytes").on),
                (10.0, 30.0),
                "{name}"
            );
        }
    }
}

#[test]
fn awkward_and_repeated_names_are_kept_apart() {
    let (awkward, long) = ("a/\"<b>|$(c)\n::error::名", "n".repeat(100));
    let body = format!(
        "scripted(c, {awkward:?}, 1); scripted(c, \"{long}1\", 2); scripted(c, \"{long}2\", 3); scripted(c, \"same\", 4); scripted(c, \"same\", 5);"
    );
    let project = Project::with_bench("names", &body);
    let ran = project.glance("");
    let names = [awkward.into(), format!("{long}1"), format!("{long}2"), "same".into(), "same #2".into()];
    assert_eq!(names.map(|name: String| ran.times(&name)[0]), [1.0, 2.0, 3.0, 4.0, 5.0]);
    assert!(project.run("report out").exits(0).stdout.contains(r"$(c)\n::error::名"));
    assert!(!project.read("out/report.html").contains("\"<b>|"));
}

#[test]
fn sides_may_differ_in_their_benchmarks_and_their_order() {
    let body = r#"
        let mut all = vec![("a", 10), ("b", 20), ("c", 30), if ON { ("new", 40) } else { ("gone", 50) }];
        if ON { all.reverse(); }
        all.into_iter().for_each(|(name, time)| scripted(c, name, time));"#;
    let ran = Project::with_bench("order", body).glance("");
    assert_eq!(["a", "b", "c"].map(|name| ran.times(name)), [[10.0; 2], [20.0; 2], [30.0; 2]]);
    let alone: Vec<_> =
        ran.comparison().one_sided.into_iter().map(|alone| (alone.benchmark, alone.side, alone.time)).collect();
    assert_eq!(alone, [("gone".into(), Side::Off, Some(50.0)), ("new".into(), Side::On, Some(40.0))]);
}

#[test]
fn a_benchmark_that_is_not_measured_still_runs_for_those_that_rely_on_it() {
    let body = r#"
        let ready = std::cell::Cell::new(false);
        c.bench_function("installs", |b| b.iter(|| ready.set(true)));
        c.bench_function("relies", |b| b.iter(|| assert!(ready.get())));"#;
    let project = Project::with_bench("relies", body).file("flagcost.toml", "[[flag]]\nfeature = 'x'");
    let rows = project.run(&format!("check --shard 1/2 --format json --out out {GLANCE}")).exits(3).comparison().rows;
    assert_eq!(rows.iter().map(|row| row.benchmark.as_str()).collect::<Vec<_>>(), ["relies"]);
}

#[test]
fn nothing_to_measure_is_never_a_pass() {
    Project::with_bench("no-match", "scripted(c, \"a\", 1);")
        .glance("--filter zzz")
        .exits(2)
        .says("no benchmark matches `zzz`. Names look like `a`.");
    Project::with_bench("none-registered", "if black_box(false) { scripted(c, \"a\", 1); }")
        .glance("")
        .exits(2)
        .says("no benchmarks");
    Project::with_program("no-target", "").glance("").exits(2).says("has no benchmarks");
    Project::with_bench("no-time", "scripted(c, \"a\", 0);").glance("").exits(2).says("took no time");
}

#[test]
fn a_panic_an_abort_or_a_hang_costs_only_its_own_benchmark() {
    let body = r#"
        c.bench_function("panics", |b| b.iter(|| assert!(!ON, "it went wrong")));
        c.bench_function("aborts", |b| b.iter(|| if !ON { std::process::abort() }));
        c.bench_function("hangs", |b| b.iter(|| while ON { std::thread::park() }));
        scripted(c, "fine", 10);"#;
    let project = Project::with_bench("crashes", body).variable("RUST_BACKTRACE", "1");
    let ran = project
        .compare("--feature x --metrics time --time-limit 1ms --timeout 4s")
        .exits(2)
        .says("it went wrong")
        .says("SIGABRT")
        .says("timed out");
    let failed: Vec<_> = ran
        .comparison()
        .failed
        .into_iter()
        .map(|failure| (failure.benchmark.unwrap(), failure.side.unwrap()))
        .collect();
    assert_eq!(failed, [("aborts".into(), Side::Off), ("panics".into(), Side::On), ("hangs".into(), Side::On)]);
    assert_eq!((ran.times("fine"), project.read("out/results.json")), ([10.0; 2], ran.stdout.clone()));
}

#[test]
fn an_end_or_a_hang_in_a_watch_is_put_down_to_its_own_side() {
    // Only a watch has this many batches in one launch.
    let body = r#"
        for (name, side) in [("aborts-off", false), ("aborts-on", true), ("hangs-on", true)] {
            c.bench_function(name, |b| {
                let mut batches = 0;
                b.iter_custom(|n| {
                    batches += 1;
                    while ON == side && batches > 1000 {
                        if name.starts_with("aborts") { std::process::abort() } else { std::thread::park() }
                    }
                    Duration::from_nanos(n * 1000)
                })
            });
        }
        scripted(c, "fine", 10);"#;
    let options = "--feature x --metrics time --time-limit 10m --timeout 4s";
    let ran = Project::with_bench("watch-faults", body).compare(options).exits(2);
    let failed = ran.comparison().failed;
    let found: Vec<_> = (failed.iter())
        .map(|failure| {
            (failure.benchmark.as_deref().unwrap(), failure.side.unwrap(), failure.reason.contains("timed out"))
        })
        .collect();
    assert_eq!(found, [("aborts-off", Side::Off, false), ("aborts-on", Side::On, false), ("hangs-on", Side::On, true)]);
    assert_eq!(ran.row("fine", "time").verdict, Some(Verdict::Within));
}

#[test]
fn rare_and_late_costs_are_over_a_budget_that_their_average_passes() {
    let body = r#"
        for (name, period, start) in [("flush", 5000, 0), ("late", 1, 50_000)] {
            let mut done = 0u64;
            c.bench_function(name, |b| {
                b.iter_custom(|n| {
                    let costs = (done..done + n).filter(|at| ON && *at >= start && at % period == period - 1).count() as u64;
                    done += n;
                    Duration::from_nanos(n * 2000 + costs * period * 200)
                })
            });
        }"#;
    let ran = Project::with_bench("rare", body).compare("--feature x --metrics time --time-limit 10m").exits(1);
    assert_eq!(["flush", "late"].map(|name| ran.row(name, "time").verdict), [Some(Verdict::Over); 2]);
    assert!((ran.row("flush", "time").change.unwrap() - 0.1).abs() < 0.02);
}

#[test]
fn work_on_another_thread_is_measured_unpinned_and_shows_in_cpu_time() {
    let body = r#"
        let cores = || std::thread::available_parallelism().unwrap();
        let at_start = cores();
        c.bench_function("a", |b| b.iter(|| if ON { std::thread::spawn(move || { assert_eq!(cores(), at_start); work(3_000_000) }).join().unwrap() } else { work(1000) }));"#;
    let ran = Project::with_bench("threads", body).glance("").exits(3).says("uses threads");
    assert!(ran.row("a", "cpu-time").on > 300e3);
}

#[test]
fn the_sides_of_a_benchmark_never_run_a_batch_at_once() {
    let body = r#"
        scripted(c, "plain", 10);
        c.bench_function("exclusive", |b| b.iter_custom(|n| {
            std::fs::create_dir("busy").unwrap();
            std::thread::sleep(Duration::from_millis(2));
            std::fs::remove_dir("busy").unwrap();
            Duration::from_nanos(n * if ON { 2_000_000 } else { 1_000_000 })
        }));"#;
    let ran = Project::with_bench("clash", body).compare("--feature x --metrics time --time-limit 10m").exits(1);
    assert_eq!([ran.times("plain"), ran.times("exclusive")], [[10.0; 2], [1e6, 2e6]]);
}

#[test]
fn a_crash_that_comes_only_once_is_no_clash() {
    let body = r#"
        let is_first_to = |name: String| std::fs::create_dir(name).is_ok();
        let launch = (0..).find(|number| is_first_to(format!("launch-{number}"))).unwrap();
        c.bench_function("a", |b| b.iter_custom(|n| {
            assert!(launch < 20 || !is_first_to("crashed".into()), "it went wrong");
            Duration::from_nanos(n * 1000)
        }));"#;
    let project = Project::with_bench("flaky", body);
    project.compare("--feature x --metrics time --time-limit 10m").exits(2).says("it went wrong");
}

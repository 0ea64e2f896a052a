//! Verdicts on the default path: plain `iter`, real clocks, and costs that are far larger than any noise.

use flagcost_reports::model::{Metric, Verdict};

use crate::project::*;

/// No noise comes near this budget, and every cost here is several times it.
const GROSS: &str = "--feature x --metrics time --budget 100% --precision 100000%";

fn verdict(ran: &Ran, benchmark: &str) -> Verdict {
    ran.row(benchmark, "time").verdict.unwrap()
}

#[test]
fn a_constant_cost_is_over_and_none_is_within() {
    let body = r#"
        c.bench_function("free", |b| b.iter(|| work(1000)));
        c.bench_function("costly", |b| b.iter(|| work(if ON { 10_000 } else { 1000 })));"#;
    let ran = Project::with_bench("constant", body).compare(GROSS).exits(1);
    assert_eq!([verdict(&ran, "free"), verdict(&ran, "costly")], [Verdict::Within, Verdict::Over]);
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn only_a_benchmark_that_repeats_itself_is_steady() {
    let body = r#"
        static CALLS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        c.bench_function("steady/arithmetic", |b| b.iter(|| work(100)));
        c.bench_function("steady/allocating", |b| b.iter(|| format!("{:?}", black_box([1, 2, 3]))));
        c.bench_function("steady/set-up", |b| b.iter_batched(|| 100, work, BatchSize::PerIteration));
        c.bench_function("static", |b| b.iter(|| if ON { CALLS.fetch_add(1, std::sync::atomic::Ordering::Relaxed) } else { 0 }));
        c.bench_function("register", |b| { let mut calls = 0u64; b.iter(move || { calls += 1; work(1 + calls / (1 << 40)) }) });
        c.bench_function("heap", |b| { let mut calls = Box::new(0u64); b.iter(move || **black_box(&mut calls) += 1) });
        c.bench_function("clock", |b| b.iter(|| Instant::now() == Instant::now() + Duration::from_secs(1)));
        c.bench_function("counter", |b| b.iter(|| unsafe { std::arch::x86_64::_rdtsc() == 0 }));
        c.bench_function("kernel", |b| b.iter(std::process::id));
        std::thread::spawn(std::thread::park);
        c.bench_function("thread", |b| b.iter(|| work(100)));"#;
    let ran = Project::with_bench("steady", body).glance("--verbose").exits(3);
    // A thread that is still starting adds a row of CPU time.
    let rows: Vec<_> = ran.comparison().rows.into_iter().filter(|row| row.metric == Metric::Time).collect();
    for row in &rows {
        let pace = ran.stderr.lines().rfind(|line| line.contains(&format!("] {} gets Pace", row.benchmark))).unwrap();
        assert_eq!(pace.contains("is_steady: true"), row.benchmark.starts_with("steady"), "{pace}");
    }
    assert_eq!(rows.len(), 10);
}

#[test]
fn costs_that_come_late_or_rarely_do_not_pass() {
    let body = r#"
        let (began, mut calls) = (std::cell::OnceCell::new(), 0u64);
        let is_late = || began.get_or_init(Instant::now).elapsed() > Duration::from_millis(400);
        c.bench_function("late", |b| b.iter(|| work(if is_late() && ON { 20_000 } else { 1000 })));
        c.bench_function("rare", |b| b.iter(|| { calls += 1; work(if ON && calls % 5000 == 0 { 50_000_000 } else { 1000 }) }));"#;
    let ran = Project::with_bench("late", body).compare(GROSS);
    assert!(["late", "rare"].iter().all(|name| verdict(&ran, name) != Verdict::Within), "{}", ran.stdout);
}

#[test]
fn a_watch_that_the_time_limit_cuts_short_is_no_pass() {
    // Asking the kernel for something makes a benchmark unsteady, so that it has to be watched.
    let body = r#"c.bench_function("a", |b| b.iter_custom(|calls| {
        std::thread::yield_now();
        std::time::Duration::from_nanos(1000 * calls)
    }));"#;
    let project = Project::with_bench("cut-short", body);
    let row = project.compare(&format!("{GROSS} --watch 1000h --time-limit 3s")).exits(3).row("a", "time");
    assert!(row.notes.iter().any(|note| note.contains("--time-limit")), "{row:?}");
    project.compare(&format!("{GROSS} --watch 10ms")).exits(0).says("Watching");
}

#[test]
fn a_cost_in_one_launch_of_ten_is_not_trimmed_away() {
    let body = r#"
        let launch = (0..).find(|number| std::fs::create_dir(format!("launch-{ON}-{number}")).is_ok()).unwrap();
        c.bench_function("a", |b| b.iter(|| work(if ON && launch % 10 == 9 { 100_000 } else { 1000 })));"#;
    let ran = Project::with_bench("slow-launch", body).compare(&format!("{GROSS} --time-limit 5s"));
    assert_ne!(verdict(&ran, "a"), Verdict::Within);
}

#[test]
#[cfg(target_os = "linux")]
fn work_that_is_queued_for_another_thread_counts_as_cpu_time() {
    let body = r#"
        let (queue, queued) = std::sync::mpsc::channel();
        std::thread::spawn(move || queued.iter().for_each(|amount| _ = work(amount)));
        c.bench_function("a", |b| b.iter(|| { queue.send(if ON { 1_000_000 } else { 0 }).unwrap(); work(100_000) }));"#;
    // On two cores, the thread can at most double the CPU time while the calls go on.
    let options = "--feature x --metrics cpu-time --budget cpu-time=150% --precision 1000% --watch 10ms";
    Project::with_bench("queued", body).compare(options).exits(1);
}

#[test]
fn a_flag_whose_whole_effect_is_an_alignment_keeps_it() {
    let source = r#"#include <stdio.h>
        __attribute__((noinline)) void hot(void) { void *volatile at = hot; printf("flagcost: offset=%ld\n", (long) at % 64); }
        int main() { hot(); }"#;
    let build = "--values 64,16 --build 'cc -O2 -falign-functions={flag} p.c -o {dir}/p' --run {dir}/p";
    let ran = Project::empty("alignment")
        .file("p.c", source)
        .compare(&format!("{build} --metrics figure:offset --budget none"));
    let row = ran.comparison().rows.remove(0);
    assert!(row.off == 0.0 && (row.on > 16.0 || !cfg!(target_os = "linux")), "{row:?}");
}

#[test]
fn a_cost_that_only_criterions_own_samples_show_is_read() {
    let body = r#"
        c.bench_function("first use in a closure", |b| {
            let mut is_first = ON;
            b.iter(|| work(if std::mem::take(&mut is_first) { 25_000_000 } else { 1000 }))
        });
        let alive = std::rc::Rc::new(());
        let scan = |_| work(1000 + if ON { 1000 * std::rc::Rc::strong_count(&alive) as u64 / 10 } else { 0 });
        c.bench_function("inputs alive at once", |b| b.iter_batched(|| alive.clone(), scan, BatchSize::SmallInput));"#;
    let ran = Project::with_bench("samples", body).compare(&format!("{GROSS} --watch 1ms --time-limit 1ms"));
    assert!(ran.comparison().rows.iter().all(|row| row.change > Some(1.0)), "{}", ran.stdout);
}

#[test]
fn a_sample_whose_calls_get_dearer_with_its_size_is_no_larger_than_criterions() {
    let body = r#"
        let mut group = c.benchmark_group("g");
        group.measurement_time(std::time::Duration::from_secs(10)).sample_size(10);
        group.bench_function("a", |b| b.iter_custom(|calls| {
            assert!(calls < 100_000, "a sample of a second has fewer calls");
            std::time::Duration::from_nanos(calls * if ON && calls > 20_000 { 100_000 } else { 1000 })
        }));"#;
    let row = Project::with_bench("dearer", body).compare(GROSS).exits(1).row("g/a", "time");
    assert!(row.change.is_some_and(|change| (change - 99.0).abs() < 1.0), "{row:?}");
}

//! Rust's harnesses, and suites that only print their results: flagcost measures what the plain harness would.

use crate::project::*;

/// `hot` costs far more with COST set, and `cold` the same. The flag is a variable, so that one build serves both sides.
const WORK: &str =
    "fn work(n: u64) -> u64 { (0..std::hint::black_box(n)).fold(0, |sum, i| std::hint::black_box(sum ^ i)) }
    fn hot() -> u64 { if std::env::var_os(\"COST\").is_some() { 400_000 } else { 1000 } }";

fn with_benches(name: &str, dependencies: &str, benches: &[(&str, bool, &str)]) -> Project {
    let entry =
        |(name, has_harness, _): &(&str, bool, &str)| format!("[[bench]]\nname = '{name}'\nharness = {has_harness}\n");
    let project =
        Project::empty(name).manifest(&format!("{dependencies}\n{}", benches.iter().map(entry).collect::<String>()));
    let add = |project: Project, (name, _, source): &(&str, bool, &str)| {
        project.file(&format!("benches/{name}.rs"), &format!("{source}\n{WORK}"))
    };
    benches.iter().fold(project.file("src/lib.rs", ""), add)
}

/// What plain `cargo bench` prints, off and on.
fn plain(project: &Project, options: &str) -> [String; 2] {
    ["", "COST=1"].map(|flag| project.printed("env", &format!("{flag} cargo bench --quiet {options}")))
}

#[test]
fn criterion_and_divan_agree_with_their_plain_runs_and_divans_set_counts_are_kept() {
    let criterion = r#"fn main() {
        let brief = std::time::Duration::from_millis(20);
        criterion::Criterion::default().warm_up_time(brief).measurement_time(brief).nresamples(1001).configure_from_args()
            .bench_function("hot", |b| { let n = hot(); b.iter(|| work(n)) })
            .bench_function("cold", |b| b.iter(|| work(1000)));
    }"#;
    let divan = r#"fn main() { divan::main() }
        use std::{hint::black_box, sync::{Mutex, OnceLock}};
        #[divan::bench] fn cold() -> u64 { work(1000) }
        #[divan::bench(sample_count = 1)] fn first() -> u64 { static ONCE: OnceLock<u64> = OnceLock::new(); *ONCE.get_or_init(|| work(hot() * 200)) }
        #[divan::bench(sample_count = 3, sample_size = 2)] fn jobs() -> u64 {
            static LEFT: Mutex<u8> = Mutex::new(6);
            let mut left = LEFT.lock().unwrap();
            *left = left.checked_sub(1).unwrap();
            // Only the first call allocates, and three times.
            if *left == 5 { (0..3).for_each(|_| drop(black_box(Box::new(1)))) }
            work(100_000)
        }"#;
    let dependencies =
        format!("[dev-dependencies]\n{CRITERION}\ndivan = {{ version = '0.1', default-features = false }}");
    let project = with_benches("plain", &dependencies, &[("c", false, criterion), ("d", false, divan)]);
    let glance = |options: &str| project.compare(&format!("--env COST=1 {GLANCE} {options}"));
    glance("--bench c").agrees_with(&project.analyzed(plain(&project, "--bench c")), "time");

    // No importer reads divan's tree, so its medians become libtest's lines.
    let as_libtest = |tree: String| -> String {
        let row = |line: &str| {
            let (name, median) = (line.split_once("─ ")?.1.split(' ').next()?, line.split('│').nth(2)?);
            let (value, unit) = import::quantity::split(median)?;
            Some(format!(
                "test d::{name} ... bench: {:.0} ns/iter (+/- 0)\n",
                value * import::quantity::nanoseconds_in(unit)?
            ))
        };
        tree.lines().filter_map(row).collect()
    };
    glance("--bench d")
        .agrees_with(&project.analyzed(plain(&project, "--bench d").map(as_libtest)), "time")
        .says("set-count");
    if cfg!(target_env = "gnu") {
        assert_eq!(glance("--bench d --filter jobs --metrics allocations").row("d::jobs", "allocations").on, 0.5);
    }

    let prepared = glance("--bench c --filter cold --prepare 'echo $COST >> prepared'").says("each run is prepared");
    assert_eq!(prepared.names(), ["cold"]);
    assert!(project.read("prepared").starts_with("\n1\n"));
}

#[test]
fn libtest_and_the_bencher_crate_agree_with_their_plain_runs() {
    let functions = |mark: &str| {
        format!(
            "{mark} fn is_hot(b: &mut Bencher) {{ let n = hot(); b.iter(|| work(n)) }}
            {mark} fn is_cold(b: &mut Bencher) {{ b.iter(|| work(1000)) }}"
        )
    };
    let libtest = format!(
        "#![feature(test)]\nextern crate test; use test::Bencher; {} #[bench] fn optional(_: &mut Bencher) {{}}",
        functions("#[bench]")
    );
    let bencher =
        format!("use bencher::*; {} benchmark_group!(all, is_hot, is_cold); benchmark_main!(all);", functions(""));
    let unknown = "fn main() { std::fs::write(\"has-run\", \"\").unwrap() }";
    let benches = [("l", true, &*libtest), ("b", false, &*bencher), ("u", false, unknown)];
    let project =
        with_benches("printing", "[dependencies]\nbencher = '0.1'", &benches).variable("RUSTC_BOOTSTRAP", "1");
    project.run("list").exits(0).says("does not know its harness").says("is_hot");
    assert!(!project.root.join("has-run").exists());

    let glance = |options: &str| project.compare(&format!("--env COST=1 {GLANCE} {options}"));
    glance("--bench l")
        .agrees_with(&project.analyzed(plain(&project, "--bench l is_")), "time")
        .says("`optional` was skipped");
    glance("--bench b --filter is_").agrees_with(&project.analyzed(plain(&project, "--bench b")), "time");
}

#[test]
fn a_command_that_prints_results_has_their_rows_and_their_precision() {
    let go = "echo pkg: m; echo \"BenchmarkA-2 10 ${COST:-100} ns/op 8 B/op ${COST:-1} allocs/op 5 MB/s\"; echo ok $$";
    let rounded =
        "echo \"test tiny ... bench: 3 ns/iter (+/- $$)\"; echo 'test large ... bench: 3,000 ns/iter (+/- 1)'";
    let project = Project::empty("printed").script("go", go).script("rounded", rounded);
    let ran = project.compare("--env COST=300 --run ./go --precision 50%").exits(1);
    let values = ["time", "allocations", "figure:MB/s"].map(|metric| ran.values("m.BenchmarkA-2", metric));
    assert_eq!(values, [[100.0, 300.0], [1.0, 300.0], [5.0, 5.0]]);
    let whole = project.compare(&format!("--env COST=300 --run ./go --harness program {GLANCE}"));
    assert_eq!(whole.names(), ["./go"]);

    let project = project.script("untimed", "printf 'BenchmarkB-2 \\t 10\\t %s misses\\nok %s\\n' ${COST:-1} $$");
    let ran = project.compare("--env COST=3 --run ./untimed --precision 50%").exits(1);
    assert_eq!(ran.values("BenchmarkB-2", "figure:measurement"), [1.0, 3.0]);

    // 3 may be 2.5 on one side and 3.5 on the other.
    let ran = project.compare("--env COST=1 --run ./rounded --metrics time --time-limit 5s").exits(3);
    assert!(ran.row("tiny", "time").interval.is_none_or(|[_, high]| high > 0.3));

    // The same figures from both sides are data, and not measurements.
    project.write("saved", "BenchmarkA-2 10 100 ns/op\n");
    assert_eq!(project.compare(&format!("--env COST=1 --run 'cat saved' {GLANCE}")).names(), ["cat saved"]);
}

//! Harnesses other than plain criterion, and what cargo does around a benchmark.

use crate::project::*;

const COUNTED: &str = "--feature x --metrics allocations";
/// Allocates 1 time with the flag off, and 3 times with it on.
const WORK: &str = "#[allow(dead_code)] fn boxes() { for _ in 0..if cfg!(feature = \"x\") { 3 } else { 1 } { std::hint::black_box(Box::new(1)); } }";

fn with_harness(name: &str, dependency: &str, source: &str) -> Project {
    Project::with_bench(name, "")
        .manifest(&format!("[features]\nx = []\n[dev-dependencies]\n{dependency}\n{BENCH}"))
        .file("benches/b.rs", source)
}

#[test]
#[cfg(target_env = "gnu")]
fn divan_takes_the_probe_whatever_its_benchmarks_print_or_are_called() {
    let source = format!(
        r#"fn main() {{ divan::main() }} {WORK}
        #[divan::bench(args = ["a b", "a b", "c\nd"], min_time = 1000)] fn labels(_: &str) {{ boxes() }}
        #[divan::bench] fn loud(b: divan::Bencher) {{ println!("loaded"); b.with_inputs(|| vec![1]).bench_refs(|_| boxes()) }}
        #[divan::bench(types = [u8], threads = [1, 2])] fn shared<T>() {{ boxes() }}
        #[divan::bench(ignore)] fn ignored() {{}}"#
    );
    for (name, version) in [("divan", "0.1"), ("divan-old", "=0.1.14")] {
        let project =
            with_harness(name, &format!("divan = {{ version = '{version}', default-features = false }}"), &source);
        let ran = project.compare(&format!("{COUNTED} --filter 'labels|loud|t=1|ignored'")).exits(0);
        let expected = ["b::labels::a b", "b::labels::a b #2", "b::labels::c\nd", "b::loud", "b::shared::u8::t=1"];
        assert_eq!(ran.names(), expected);
        expected.iter().for_each(|name| assert_eq!(ran.values(name, "allocations"), [1.0, 3.0], "{name}"));
        project.glance("--filter t=2").exits(3).has_matched_layouts().says("uses threads");
    }
}

#[test]
#[cfg(target_env = "gnu")]
fn built_in_benchmarks_get_a_row_each_where_the_compiler_allows_them() {
    let source = format!(
        "#![feature(test)]\nextern crate test; {WORK} #[test] fn plain() {{ panic!() }}
        #[cfg(test)] mod inner {{ #[bench] fn hot(b: &mut test::Bencher) {{ b.bytes = 1; b.iter(super::boxes) }} }}
        #[bench] #[ignore] fn ignored(_: &mut test::Bencher) {{ panic!() }}"
    );
    let project = Project::empty("libtest")
        .manifest("[features]\nx = []")
        .file("src/lib.rs", &source)
        .file("benches/b.rs", &source);
    let ran = project.variable("RUSTC_BOOTSTRAP", "1").compare(COUNTED).exits(0);
    let mut rows: Vec<_> =
        ran.comparison().rows.into_iter().map(|row| (row.target, row.benchmark, row.off, row.on)).collect();
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    assert_eq!(rows, ["b", "unittests"].map(|target| (target.to_owned(), "inner::hot".to_owned(), 1.0, 3.0)));
}

#[test]
fn forks_and_old_versions_of_criterion_take_the_probe() {
    let source = bench("scripted(c, \"a\", if ON { 1200 } else { 1000 });");
    for (package, version) in [("codspeed-criterion-compat", "6"), ("criterion2", "3"), ("criterion", "=0.3.2")] {
        let dependency =
            format!("criterion = {{ package = '{package}', version = '{version}', default-features = false }}");
        let ran = with_harness(&format!("fork-{package}"), &dependency, &source).glance("").has_matched_layouts();
        assert_eq!(ran.times("a"), [1000.0, 1200.0], "{package}");
        assert!(!ran.stdout.contains("whole-launches"), "{package}");
    }
}

#[test]
#[cfg(target_env = "gnu")]
fn criterion_0_2_takes_the_probe() {
    let source = format!(
        "{WORK} fn main() {{ criterion::Criterion::default().configure_from_args()
            .bench_function(\"plain\", |b| b.iter(boxes))
            .bench_function(\"set-up\", |b| b.iter_with_setup(boxes, |()| boxes())); }}"
    );
    let project = with_harness("criterion-0-2", "criterion = { version = '0.2', default-features = false }", &source);
    let ran = project.compare(COUNTED).exits(0);
    assert_eq!(["plain", "set-up"].map(|name| ran.values(name, "allocations")), [[1.0, 3.0]; 2]);
}

#[test]
fn cargos_runner_starts_the_benchmark_even_as_its_child() {
    let project =
        Project::with_bench("runner", "scripted(c, \"a\", std::env::var(\"PREPARED\").unwrap().parse().unwrap());")
            .script("runner", "PREPARED=$1; export PREPARED; shift; \"$@\"")
            .file(".cargo/config.toml", "[target.'cfg(unix)']\nrunner = ['./runner', '700']\n");
    assert_eq!(project.glance("").has_matched_layouts().times("a"), [700.0, 700.0]);
}

#[test]
fn sides_that_cannot_be_alive_at_once_alternate() {
    let body = "let lock = std::fs::File::create(\"lock\").unwrap(); lock.try_lock().unwrap();
        scripted(c, \"a\", if ON { 3000 } else { 1000 });";
    let ran = Project::with_bench("apart", body).compare("--feature x --metrics time").exits(1).says("sides-apart");
    assert_eq!(ran.times("a"), [1000.0, 3000.0]);
}

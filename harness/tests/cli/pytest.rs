//! pytest-benchmark, and all that a test or a configuration can ask of it.

use crate::project::*;

/// Its timer is scripted, so every value is known.
const SUITE: &str = "import functools, mmap, os, sys, pytest
COST = 400 if 'COST' in os.environ else 1
NOW = [0.0]
def clock(): NOW[0] += 1e-9; return NOW[0]
def spend(microseconds): NOW[0] += microseconds * 1e-6
pytestmark = pytest.mark.benchmark(timer=clock, max_time=1e-3)

@pytest.mark.parametrize('kind', sorted('ab', key=lambda _: os.urandom(4)))
def test_shuffled(benchmark, kind):
    benchmark(spend, 10 * COST)
    assert 9e-6 < benchmark.stats.stats.mean < 1
def test_by_name(request): request.getfixturevalue('benchmark')(spend, 10)
ROWS = [10]
def test_load(): ROWS[0] *= COST
def test_scan(benchmark): benchmark(spend, ROWS[0])
def test_expects(benchmark):
    with pytest.raises(ZeroDivisionError): benchmark(lambda: 1 / 0)
def test_cached(benchmark): benchmark.pedantic(functools.cache(lambda: spend(10 * COST)))
def test_jobs(benchmark):
    jobs = [10] * 7 + [9000] * 2
    benchmark.pedantic(lambda: spend(jobs.pop()), rounds=3, iterations=2, warmup_rounds=1)
    assert not jobs
def test_traced(benchmark):
    sys.settrace(lambda *_: spend(1000))
    try: benchmark(lambda: spend(10))
    finally: sys.settrace(None)
def test_plain(): pass
def test_not_by_name(request): open('plain-runs', 'a').write('.')
def test_last(): assert not os.environ.get('FLAGCOST_PLAIN_TESTS')
";

fn has_plugins() -> bool {
    let found =
        std::process::Command::new("python3").args(["-c", "import pytest_benchmark, pytest_cov, xdist"]).output();
    require(found.is_ok_and(|output| output.status.success()), "pytest-benchmark, pytest-cov and pytest-xdist")
}

#[test]
fn tests_are_run_as_they_are_written() {
    if !has_plugins() {
        return;
    }
    let project = Project::empty("pytest").file("test_speed.py", SUITE).file("own/mine.py", "");
    let plain = ["", "COST=1"].map(|flag| {
        project.printed("env", &format!("{flag} python3 -m pytest --benchmark-json=plain.json"));
        project.read("plain.json")
    });
    project.write("plain-runs", "");
    project
        .write("pytest.ini", "[pytest]\naddopts = -x -n 2 --cov=. --cov-fail-under=100 --benchmark-autosave -p mine\n");
    let ran =
        project.compare(&format!("--env COST=1 --run 'true && PYTHONPATH=own python3 -m pytest' {GLANCE}")).exits(3);
    let times = ["cached", "jobs", "traced"]
        .map(|test| ran.times(&format!("test_speed.py::test_{test}")).map(|time| (time / 1e3).round()));
    assert_eq!(times, [[10.0, 4000.0], [10.0, 10.0], [10.0, 10.0]]);
    ran.agrees_with(&project.analyzed(plain), "time").says("test_expects` was skipped");
    assert_eq!(project.read("plain-runs"), "..");
    assert!(!project.root.join(".coverage").exists());
}

#[test]
fn counts_leave_set_up_out_and_a_command_without_benchmarks_is_refused() {
    if !has_plugins() {
        return;
    }
    // Each fresh page of a mapping faults once, however fast the machine is.
    let source = "import mmap, os
def touch(pages):
    with mmap.mmap(-1, pages * mmap.PAGESIZE) as memory:
        for page in range(pages): memory[page * mmap.PAGESIZE] = 1
    return pages
def test_hot(benchmark): assert benchmark(touch, 30 if 'COST' in os.environ else 10) >= 10
def test_set_up(benchmark): benchmark.pedantic(touch, setup=lambda: ((touch(50) // 10,), {}), rounds=100)
def test_raises(benchmark): benchmark(lambda: 1 / 0)
def test_plain(): pass
";
    let project =
        Project::empty("pytest-counts").file("test_speed.py", source).script("suite", "python3 -m pytest -k plain");
    let compare =
        |command: &str, options: &str| project.compare(&format!("--env COST=1 --run '{command}' {GLANCE} {options}"));
    let ran = compare("python3 -m pytest -k \"hot or set_up\"", "--metrics page-faults").exits(3);
    assert_eq!(ran.values("test_speed.py::test_hot", "page-faults"), [10.0, 30.0]);
    assert_eq!(ran.values("test_speed.py::test_set_up", "page-faults"), [5.0, 5.0]);
    compare("python3 -m pytest -k \"raises or hot\"", "--filter raises").exits(2).says("ZeroDivisionError");
    compare("./suite", "").exits(2).says("add --harness program");
}

#[test]
fn a_tests_instructions_are_counted_behind_a_script() {
    if has_plugins() && has("valgrind") {
        let suite =
            "import os\nN = 2000 if 'COST' in os.environ else 1000\ndef test_sum(benchmark): benchmark(sum, [1] * N)";
        let project = Project::empty("pytest-instructions")
            .file("test_sum.py", suite)
            .variable("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
            .script("pytest", "python3 -m pytest -p pytest_benchmark.plugin");
        let row = project
            .compare("--env COST=1 --run ./pytest --metrics instructions")
            .row("test_sum.py::test_sum", "instructions");
        assert!((0.9..1.0).contains(&row.change.unwrap()), "{row:?}");
    }
}

//! A made-up run of each kind.

use flagcost_reports::model::*;

use super::{row, saved};

/// A row of the target `bench`, whose verdict and direction follow from its `change`.
fn timed(benchmark: &str, change: f64) -> Row {
    let verdict = match change {
        0.03.. => Verdict::Over,
        0.01.. => Verdict::Unclear,
        _ => Verdict::Within,
    };
    let row = Row { target: "bench".into(), ..row(benchmark, change, verdict) };
    Row { direction: if change < -0.01 { Direction::Saves } else { row.direction }, ..row }
}

fn counted(benchmark: &str, metric: Metric, off: f64, on: f64) -> Row {
    let (change, row) = (on / off - 1.0, timed(benchmark, 0.0));
    let direction = if on > off { Direction::Costs } else { Direction::None };
    let (unit, interval) = (metric.unit(), Some([change; 2]));
    Row {
        metric,
        unit,
        off,
        on,
        change: Some(change),
        interval,
        difference: on - off,
        exact: true,
        direction,
        verdict: None,
        budget: None,
        ..row
    }
}

fn comparison(flag: &str, rows: Vec<Row>) -> Comparison {
    let verdict = rows.iter().filter_map(|row| row.verdict).max().map_or(Outcome::Within, Outcome::from);
    Comparison { flag: flag.into(), verdict, rows, ..Comparison::default() }
}

fn run(kind: RunKind, comparisons: Vec<Comparison>) -> Results {
    let verdict = comparisons.iter().map(|comparison| comparison.verdict).max().unwrap();
    let run = Run { kind, command: "cargo flagcost".into(), ..saved().run };
    Results { verdict, comparisons, run, notes: Vec::new(), ..saved() }
}

/// One regression among these many benchmarks.
fn regression(benchmarks: usize) -> Comparison {
    let mut rows: Vec<Row> = (1..benchmarks).map(|number| timed(&format!("quiet/{number}"), 0.0)).collect();
    let name = "parse::a_rather_long_name::with_arguments/1048576";
    rows.extend([timed(name, 0.64), counted(name, Metric::Instructions, 1000.0, 1600.0)]);
    rows.push(counted("fixture", Metric::CodeSize, 4e6, 4e6 + 96.0));
    let evidence = Evidence {
        target: "bench".into(),
        benchmark: name.into(),
        findings: vec!["+600 instructions, 60.0% of the benchmark, all in lexer::next.".into()],
        functions: vec![Share { name: "lexer::next".into(), off: Some(100.0), on: Some(700.0) }],
        ..Evidence::default()
    };
    Comparison { evidence: vec![evidence], ..comparison("tracing", rows) }
}

fn broken() -> Comparison {
    let output =
        format!("error[E0554]: `#![feature]` may not be used on the stable release channel{}", "\n  |".repeat(8));
    let failure = Failure {
        side: Some(Side::On),
        reason: "the build failed: `cargo bench` exited with code 101".into(),
        output,
        ..Failure::default()
    };
    Comparison { verdict: Outcome::Error, failed: vec![failure], ..comparison("nightly", Vec::new()) }
}

pub fn check(benchmarks: usize) -> Results {
    run(RunKind::Check, vec![broken(), regression(benchmarks)])
}

fn compare() -> Results {
    let labels = Some(Sides { off: "base".into(), on: "change".into() });
    let rows = vec![timed("hash", -0.8), timed("sort", 0.0), timed("copy", 0.015)];
    run(RunKind::Compare, vec![Comparison { labels, ..comparison("the change since main", rows) }])
}

fn sweep() -> Results {
    let features = vec![FeatureChange { package: "itoa".into(), off: None, on: Some(Vec::new()) }];
    let fast = Comparison { features, ..comparison("simd", vec![timed("quiet/1", -0.8), timed("quiet/2", 0.0)]) };
    run(RunKind::Sweep, vec![broken(), fast, regression(3)])
}

fn commit(name: &str) -> Commit {
    Commit { name: name.into(), ..Commit::new(&name.repeat(20), "Check every token") }
}

fn history() -> Results {
    let revisions = ["v1", "v2", "v3", "v4"].map(commit).to_vec();
    let point = |(commit, cost): (&Commit, f64)| Comparison {
        revision: Some(commit.hash.clone()),
        ..comparison(&format!("tracing at {}", commit.name), vec![timed("sort", 0.0), timed("parse", cost)])
    };
    let mut results = run(RunKind::History, revisions.iter().zip([0.0, 0.005, 0.08, 0.085]).map(point).collect());
    let (since, at) = (revisions[0].hash.clone(), revisions[2].hash.clone());
    let step = Step { target: "bench".into(), benchmark: "parse".into(), since, at, after: 0.08, ..Step::default() };
    results.run.history = Some(History { revisions, steps: vec![step] });
    results
}

fn bisect() -> Results {
    let culprit = commit("c3");
    let confirmation = Comparison {
        flag: "c3 against c2 (confirmation)".into(),
        revision: Some(culprit.hash.clone()),
        ..regression(1)
    };
    let finding =
        Finding { kind: FindingKind::Culprit, after: commit("c2"), until: culprit, commits: 1, benchmarks: Vec::new() };
    let skipped = vec![Skipped { commit: commit("c1"), reason: "the build failed".into() }];
    let mut results = run(RunKind::Bisect, vec![confirmation]);
    results.run.bisection = Some(Bisection { findings: vec![finding], skipped, ..Bisection::default() });
    results
}

fn server() -> Results {
    let name = "{dir}/serve {port}";
    let (metric, unit) = (Metric::Figure("throughput".into()), Unit::Other("req/s".into()));
    let rate = Row {
        metric,
        unit,
        off: 8627.0,
        on: 3691.0,
        difference: 4936.0,
        higher_is_better: true,
        ..timed(name, 8627.0 / 3691.0 - 1.0)
    };
    let memory = Some(Sides { off: vec![[0.0, 4e6], [2.0, 4e6]], on: vec![[0.0, 4e6], [2.0, 9e7]] });
    let evidence = vec![Evidence { target: "bench".into(), benchmark: name.into(), memory, ..Evidence::default() }];
    let warnings = vec![format!("{name}: with the flag on, memory keeps growing until the run ends. It may leak.")];
    run(RunKind::Compare, vec![Comparison { evidence, warnings, ..comparison("recording", vec![rate]) }])
}

pub fn all() -> Vec<(&'static str, Results)> {
    let interrupted =
        Results { incomplete: true, verdict: Outcome::Error, ..run(RunKind::Compare, vec![regression(2)]) };
    vec![
        ("compare", compare()),
        ("check", check(3)),
        ("sweep", sweep()),
        ("history", history()),
        ("bisect", bisect()),
        ("server", server()),
        ("interrupted", interrupted),
    ]
}

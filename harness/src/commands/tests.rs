//! Whatever is lost between the plan and the gate, the run does not pass.

use std::path::PathBuf;

use flagcost_reports::model::*;
use judge::gate::*;
use proptest::prelude::*;

use super::begin;
use super::merge::merge;

const METRICS: [Metric; 3] = [Metric::Time, Metric::Instructions, Metric::PageFaults];

/// The shards of a check in which every row is within. Only the first metric is gated.
fn shards(flags: usize, benchmarks: usize, metrics: usize, count: usize) -> Vec<Results> {
    let shard = |index: usize| {
        let mut results = begin(RunKind::Check, "");
        results.run.shard = Some(Shard { index: index + 1, count, plan: "plan".into() });
        for flag in (0..flags).map(|flag| format!("f{flag}")) {
            let (mut rows, mut expected) =
                (Vec::new(), Expected { stage: Stage::Finished, claims: Claim::ALL.into(), ..Expected::default() });
            for (number, metric) in
                (0..benchmarks).flat_map(|number| METRICS[..metrics].iter().map(move |metric| (number, metric)))
            {
                let (benchmark, gated, elsewhere) =
                    (format!("b{number}"), *metric == Metric::Time, number % count != index);
                let benchmarks = vec![benchmark.clone()];
                expected.rows.push(ExpectedRows {
                    target: "t".into(),
                    metric: metric.clone(),
                    benchmarks,
                    gated,
                    elsewhere,
                });
                let verdict = gated.then_some(Verdict::Within);
                let row = Row {
                    target: "t".into(),
                    benchmark,
                    metric: metric.clone(),
                    off: 1.0,
                    on: 1.0,
                    verdict,
                    ..Row::default()
                };
                rows.extend((!elsewhere).then_some(row));
            }
            results.run.planned.push(flag.clone());
            let proofs = Claim::ALL.map(|claim| claim.of("t", None)).into();
            results.comparisons.push(Comparison {
                flag,
                rows,
                proofs,
                expected: Some(expected),
                ..Comparison::default()
            });
        }
        results
    };
    (0..count).map(shard).collect()
}

fn code(shards: Vec<Results>) -> u8 {
    let merged = merge(shards.into_iter().map(|shard| (PathBuf::new(), decide(shard))).collect());
    merged.map_or(COULD_NOT_RUN, |results| exit_code(results.verdict))
}

#[derive(Clone, Copy, Debug)]
enum Loss {
    Row,
    Off,
    On,
    Verdict,
    /// A shard never listed the benchmark that the others left to it.
    Listing,
    Comparison,
    Ending,
    Shard,
    /// No shard has the proof.
    Proof(Claim),
    /// One shard found that the claim does not hold.
    Truth(Claim),
    /// One of several flags has no budget.
    Budgets,
}

const LOSSES: [Loss; 13] = [
    Loss::Row,
    Loss::Off,
    Loss::On,
    Loss::Verdict,
    Loss::Listing,
    Loss::Comparison,
    Loss::Ending,
    Loss::Shard,
    Loss::Proof(Claim::SidesDiffered),
    Loss::Proof(Claim::SameWork),
    Loss::Truth(Claim::SidesDiffered),
    Loss::Truth(Claim::SameWork),
    Loss::Budgets,
];

proptest! {
    #[test]
    fn losing_any_one_proof_row_side_or_shard_never_passes(
        (flags, benchmarks, metrics, count) in (1..4usize, 1..7usize, 1..4usize, 1..5usize),
        (flag, benchmark, metric) in any::<(prop::sample::Index, prop::sample::Index, prop::sample::Index)>(),
        loss in prop::sample::select(&LOSSES[..]),
    ) {
        let mut shards = shards(flags, benchmarks, metrics, count);
        prop_assert_eq!(code(shards.clone()), 0);

        let (flag, number) = (flag.index(flags), benchmark.index(benchmarks));
        let (name, shard) = (format!("b{number}"), number % count);
        let metric = if matches!(loss, Loss::Verdict) { &Metric::Time } else { &METRICS[metric.index(metrics)] };
        let comparison = &mut shards[shard].comparisons[flag];
        let place = comparison.rows.iter().position(|row| row.benchmark == name && row.metric == *metric).unwrap();
        match loss {
            Loss::Listing if count > 1 => {
                comparison.rows.retain(|row| row.benchmark != name);
                comparison.expected.as_mut().unwrap().rows.retain(|rows| rows.benchmarks != [name.clone()]);
            }
            Loss::Row | Loss::Listing => _ = comparison.rows.remove(place),
            Loss::Off => comparison.rows[place].off = f64::NAN,
            Loss::On => comparison.rows[place].on = f64::NAN,
            Loss::Verdict => comparison.rows[place].verdict = None,
            Loss::Ending => comparison.expected.as_mut().unwrap().stage = Stage::Unfinished,
            Loss::Comparison => _ = shards[shard].comparisons.remove(flag),
            Loss::Truth(claim) => comparison.proofs = Claim::ALL.map(|own| own.of("t", (own == claim).then(|| "no".into()))).into(),
            Loss::Proof(claim) => shards.iter_mut().for_each(|shard| shard.comparisons[flag].proofs.retain(|proof| proof.claim != claim)),
            Loss::Budgets => {
                for comparison in shards.iter_mut().map(|shard| &mut shard.comparisons[flag]) {
                    comparison.rows.iter_mut().for_each(|row| row.verdict = None);
                    comparison.expected.as_mut().unwrap().rows.iter_mut().for_each(|rows| rows.gated = false);
                }
            }
            Loss::Shard => _ = shards.remove(shard),
        }
        prop_assert_eq!(code(shards), COULD_NOT_RUN);
    }
}

#[test]
fn an_unavailable_metric_is_a_named_reason_unless_it_has_a_budget() {
    let without = |metric: Metric| {
        let mut shards = shards(1, 2, 2, 1);
        let comparison = &mut shards[0].comparisons[0];
        comparison.rows.retain(|row| row.metric != metric || row.benchmark != "b1");
        comparison.unavailable.push(Unavailable { metric, reason: "no tool".into(), benchmarks: vec!["b1".into()] });
        code(shards)
    };
    assert_eq!([without(Metric::Instructions), without(Metric::Time)], [0, COULD_NOT_RUN]);
}

#[test]
fn a_budget_must_match_a_row_in_some_shard() {
    let with = |pattern: &str, required| {
        let mut shards = shards(1, 4, 1, 2);
        let budget = ExpectedBudget { pattern: Some(pattern.into()), required, ..ExpectedBudget::default() };
        shards
            .iter_mut()
            .for_each(|shard| shard.comparisons[0].expected.as_mut().unwrap().budgets.push(budget.clone()));
        assert!(shards.iter().all(|shard| decide(shard.clone()).verdict == Outcome::Within));
        let merged = merge(shards.into_iter().map(|shard| (PathBuf::new(), shard)).collect()).unwrap();
        (merged.verdict, merged.errors.iter().chain(&merged.notes).any(|said| said.contains(pattern)))
    };
    assert_eq!(with("^b3$", true), (Outcome::Within, false));
    assert_eq!(with("^b9$", true), (Outcome::Error, true));
    assert_eq!(with("^b9$", false), (Outcome::Within, true));
}

#[test]
fn deciding_twice_changes_nothing() {
    let mut results = shards(2, 3, 2, 1).remove(0);
    results.comparisons[0].rows.remove(0);
    let once = decide(results);
    assert_eq!((decide(once.clone()), once.comparisons[0].failed.len()), (once, 1));
}

#[test]
fn saved_samples_judged_again_give_the_saved_rows() {
    let ran =
        crate::run::tests::run(&["free", "noisy", "costly", "restarts", "at the budget", "new", "late", "steady"]);
    let replay =
        |budget: Option<&str>| super::replay::replay(ran.folder.path(), budget.map(|it| it.parse().unwrap()).as_ref());
    assert_eq!(replay(None).unwrap(), ran.results);
    // A row that was over early lacks the launches for a pass.
    let rows = replay(Some("90%")).unwrap().comparisons.remove(0).rows;
    let not_within =
        rows.iter().filter(|row| row.verdict != Some(Verdict::Within)).map(|row| (&*row.benchmark, row.verdict));
    assert_eq!(not_within.collect::<Vec<_>>(), [("costly", Some(Verdict::Unclear))]);
    std::fs::remove_dir_all(ran.folder.path().join("samples")).unwrap();
    assert!(replay(None).unwrap_err().to_string().contains("no samples of `free`"));
}

//! Gathers what a comparison's targets hold into one entry of the results. The gate gives it its verdict.

use std::collections::HashMap;
use std::time::Duration;

use flagcost_reports::model::{
    Caveat, Claim, Comparison, Counting, Evidence, Expected, Failure, Metric, OneSided, Row, Stage, Unavailable,
    Verdict,
};

use super::advice::{Advice, Taken};
use super::pending::owed_to;
use super::requirements::Requirements;
use super::target::Target;
use super::{rows, same_work};
use crate::observation::Label;
use crate::plan::Criteria;
use judge::{Alpha, Assessment, FEWEST_LAUNCHES};

/// `base` with all that `targets` hold, at this `stage`.
pub fn assemble(base: &Comparison, criteria: &Criteria, targets: &[Target], alpha: Alpha, stage: Stage) -> Comparison {
    let mut comparison = base.clone();
    comparison.rows = all_rows(criteria, targets, alpha);
    comparison.rows.sort_by(|a, b| a.metric.cmp(&b.metric));
    for target @ Target { name, record, inventory, samples, .. } in targets {
        comparison
            .failed
            .extend(record.failures.iter().map(|failure| Failure { target: Some(name.clone()), ..failure.clone() }));
        comparison.warnings.extend(record.warnings.iter().cloned());
        comparison.code_size.extend(record.code_size.iter().cloned());
        let evidence = inventory.ours.iter().filter_map(|benchmark| record.evidence.get(benchmark));
        let evidence = evidence.filter(|evidence| !evidence.is_empty());
        comparison.evidence.extend(evidence.map(|evidence| Evidence { target: name.clone(), ..evidence.clone() }));
        comparison.one_sided.extend(inventory.one_sided.iter().map(|alone| {
            match samples.one_sided_time(&alone.benchmark) {
                Some((time, interval)) => OneSided { time: Some(time), interval: Some(interval), ..alone.clone() },
                None => alone.clone(),
            }
        }));
        for entry in unavailable(target, &comparison.rows) {
            match comparison
                .unavailable
                .iter_mut()
                .find(|known| (&known.metric, &known.reason) == (&entry.metric, &entry.reason))
            {
                Some(known) => known.benchmarks.extend(entry.benchmarks),
                None => comparison.unavailable.push(entry),
            }
        }
    }
    comparison.unavailable.sort_by(|a, b| a.metric.cmp(&b.metric));
    let rows = targets.iter().flat_map(|target| target.expected.iter().cloned()).collect();
    let budgets = if stage == Stage::NewFlag { Vec::new() } else { criteria.budgets.expected() };
    same_work::prove(&mut comparison, targets);
    Comparison { expected: Some(Expected { stage, rows, budgets, claims: Claim::ALL.into() }), ..comparison }
}

/// The rows of all targets: metric by metric within each benchmark, in the benchmarks' own order.
pub fn all_rows(criteria: &Criteria, targets: &[Target], alpha: Alpha) -> Vec<Row> {
    let requirements = Requirements::new(targets, criteria, alpha);
    let assess = |target: &Target| {
        target.series().map(|(label, series)| series.assess(requirements.of(target, label))).collect()
    };
    let assessed: Vec<Vec<Assessment>> = targets.iter().map(assess).collect();
    let each = || targets.iter().zip(&assessed);
    let awaited = each().flat_map(|(target, assessed)| {
        target.series().zip(assessed).map(move |((label, _), row)| (target, label, row))
    });
    let awaited: Vec<_> = awaited.filter(|(target, label, _)| requirements.is_awaited(target, label)).collect();
    let owed = awaited.iter().map(|(target, label, row)| owed_to(target, &label.benchmark, row)).sum();
    let advice = Advice::new(awaited.iter().map(|(.., row)| *row), taken(targets, owed));
    each().flat_map(|(target, assessed)| target_rows(target, assessed, criteria, requirements, &advice)).collect()
}

/// What the measuring of `targets` takes, if the rows that have begun are `owed` this much more.
fn taken(targets: &[Target], owed: Duration) -> Taken {
    let begun = || targets.iter().flat_map(|target| target.launches.values());
    let (count, launches): (usize, Duration) = (begun().map(|it| it.count).sum(), begun().map(|it| it.time).sum());
    let unstarted =
        targets.iter().filter(|target| !target.is_identical).map(|target| untimed(target).len()).sum::<usize>();
    let all: Duration = targets.iter().map(|target| target.blocks.time + target.watches.time).sum();
    let for_unstarted = launches / count.max(1) as u32 * (FEWEST_LAUNCHES * unstarted) as u32;
    Taken { launches, once: all.saturating_sub(launches) + owed + for_unstarted }
}

fn target_rows(
    target: &Target,
    assessed: &[Assessment],
    criteria: &Criteria,
    requirements: Requirements<'_>,
    advice: &Advice,
) -> Vec<Row> {
    let name = &target.name;
    let finish = |label: &Label, row: Row, advice: &dyn Fn(Counting) -> Option<Caveat>| {
        let harness = target.harness.map(|harness| harness.name.to_owned());
        let mut row = rows::judged(Row { harness, ..row }, target.record.caveats(label));
        let is_settled =
            row.verdict == Some(Verdict::Over) || Caveat::FUTILE.iter().any(|caveat| row.has_caveat(caveat));
        advice(Counting::of(&row)).filter(|_| !is_settled).iter().for_each(|advice| row.add_caveat(advice));
        row
    };
    let measured = target.series().zip(assessed).map(|((label, series), assessed)| {
        let asked = requirements.of(target, label);
        let advice = |counting| {
            advice.for_row(assessed, asked.limit, counting).filter(|_| requirements.is_awaited(target, label))
        };
        finish(label, rows::measured(name, label, series, assessed, asked), &advice)
    });
    let counted = target.record.counts().map(|count| {
        finish(&count.label, rows::counted(name, count, requirements.of(target, &count.label)), &|_| None)
    });
    let untimed =
        untimed(target).into_iter().filter(|_| criteria.metrics.wants(&Metric::Time)).filter_map(|benchmark| {
            let (label, times) = (Label::new(&benchmark, Metric::Time), target.inventory.rough_times(&benchmark)?);
            let row = rows::untimed(name, &label, times, target.is_identical, requirements.of(target, &label).limit);
            Some(finish(&label, row, &|_| (!target.is_identical).then(|| advice.more_time())))
        });
    let mut rows: Vec<Row> = measured.chain(counted).chain(untimed).collect();
    let places: HashMap<&String, usize> = target.inventory.ours.iter().zip(0..).collect();
    rows.sort_by_cached_key(|row| (places.get(&row.benchmark).copied(), row.metric.clone()));
    rows
}

/// The benchmarks that were to be measured in blocks, and had none.
fn untimed(target: &Target) -> Vec<String> {
    let mut benchmarks = target.working();
    benchmarks.retain(|name| (target.is_identical || target.has_blocks()) && target.attended(name) == 0);
    benchmarks
}

/// What `target` lacks. An entry names no benchmark only if none of `rows` has its metric.
fn unavailable(target: &Target, rows: &[Row]) -> Vec<Unavailable> {
    let mut entries = Vec::new();
    for ((metric, reason), scopes) in &target.record.unavailable {
        let benchmarks = match (scopes.contains(&None), &target.inventory.ours[..]) {
            (false, _) => scopes.iter().flatten().cloned().collect(),
            (true, _) if rows.iter().all(|row| row.metric != *metric) => Vec::new(),
            (true, []) => vec![target.name.clone()],
            (true, ours) => ours.to_vec(),
        };
        entries.push(Unavailable { metric: metric.clone(), reason: reason.clone(), benchmarks });
    }
    let untimed = untimed(target);
    let reason = if target.is_identical {
        "the sides are identical, so no block was run"
    } else {
        "the time limit came before the first block"
    };
    let in_blocks = target
        .expected
        .iter()
        .filter(|rows| !rows.elsewhere && rows.metric != Metric::Time && super::is_in_blocks(&rows.metric));
    for rows in in_blocks.filter(|_| !untimed.is_empty()) {
        let benchmarks: Vec<String> =
            untimed.iter().filter(|name| target.record.stands(name, &rows.metric)).cloned().collect();
        entries.extend((!benchmarks.is_empty()).then(|| Unavailable {
            metric: rows.metric.clone(),
            reason: reason.into(),
            benchmarks,
        }));
    }
    entries
}

//! Turns readings into the rows of the results.

use flagcost_reports::model::{Caveat, Metric, Row, Sides, Verdict};

use super::record::Count;
use crate::observation::Label;
use crate::stats::{Goal, Judged, Limit, Reading, Series};

/// The row for a reading of costs.
pub fn row(target: &str, label: &Label, reading: &Reading, limit: Option<Limit>) -> Row {
    let Sides { off, on } = label.as_cost(Sides { off: reading.off, on: reading.on() });
    let (budget, absolute_budget) = match limit {
        Some(Limit::Relative(share)) => (Some(share), None),
        Some(Limit::Absolute(amount)) => {
            (Some(amount / reading.off.abs()).filter(|share| share.is_finite()), Some(amount))
        }
        None => (None, None),
    };
    // Only a program's own figure can be negative, and so fall by more than all of it.
    let least = if matches!(label.metric, Metric::Figure(_)) { f64::NEG_INFINITY } else { -1.0 };
    Row {
        target: target.to_owned(),
        benchmark: label.benchmark.clone(),
        metric: label.metric.clone(),
        unit: label.unit.clone(),
        off,
        on,
        change: reading.change(),
        interval: reading.interval().map(|bounds| bounds.map(|bound| bound.max(least))),
        budget,
        absolute_budget,
        direction: reading.direction(),
        verdict: limit.map(|limit| reading.verdict(limit)),
        difference: reading.difference,
        difference_interval: reading.bounds,
        higher_is_better: label.higher_is_better,
        ..Row::default()
    }
}

/// The row for a series, as it is `judged`.
pub fn measured(target: &str, label: &Label, series: &Series, judged: &Judged, goal: Goal) -> Row {
    let blocks =
        series.blocks().take(judged.blocks).map(|block| label.as_cost(block)).map(|block| [block.off, block.on]);
    let mut row = Row {
        verdict: judged.verdict,
        blocks: blocks.collect(),
        alpha: Some(goal.alpha.0),
        ..row(target, label, &judged.reading, goal.limit)
    };
    judged.caveat.iter().for_each(|caveat| row.add_caveat(caveat));
    row
}

pub fn counted(target: &str, count: &Count, Goal { limit, alpha, .. }: Goal) -> Row {
    let row = row(target, &count.label, &Reading::of_launches(&count.launches, alpha), limit);
    if count.is_exact() {
        return Row { exact: true, on: count.launches[0].on, ..row };
    }
    let blocks = count.launches.iter().map(|values| [values.off, values.on]).collect();
    let mut row = Row { blocks, alpha: Some(alpha.0), ..row };
    row.add_caveat(&Caveat::VariesByLaunch(count.launches.len()));
    row
}

/// The row of time for a benchmark that had no block: from the listing's `times`, or exact if the sides are identical.
pub fn untimed(target: &str, label: &Label, times: Sides<f64>, is_identical: bool, limit: Option<Limit>) -> Row {
    let (reading, caveat) = match is_identical {
        true => {
            (Reading { off: times.off.min(times.on), difference: 0.0, bounds: Some([0.0; 2]) }, Caveat::IdenticalSides)
        }
        false => (Reading { off: times.off, difference: times.on - times.off, bounds: None }, Caveat::ListingOnly),
    };
    let mut row = Row { exact: is_identical, ..row(target, label, &reading, limit) };
    row.add_caveat(&caveat);
    row
}

/// An amount of work that runs to the clock says nothing of the flag, so it cannot pass. Nor can part of a count.
pub fn withhold_pass(row: &mut Row) {
    if row.has_caveat(&Caveat::RunsToTheClock) {
        row.verdict = row.verdict.max(row.verdict.and(Some(Verdict::Unclear)));
    }
    // The rest of the count could also outweigh a rise in the part.
    if row.has_caveat(&Caveat::Partial) {
        (row.verdict, row.exact) = (row.verdict.and(Some(Verdict::Unclear)), false);
    }
}

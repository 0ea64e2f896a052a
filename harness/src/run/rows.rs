//! Turns changes into the rows of the results. [`judged`] is the one place where a row gets its verdict.

use flagcost_reports::model::{Caveat, Metric, Row, Sides};
use judge::{Assessment, Change, Limit, Requirement, Series};

use super::record::Count;
use crate::observation::Label;

/// The row for a change in cost. It has no verdict yet.
pub fn row(target: &str, label: &Label, change: &Change, limit: Option<Limit>) -> Row {
    let Sides { off, on } = label.as_cost(Sides { off: change.off, on: change.on() });
    // Only a program's own figure can be negative, and so fall by more than all of it.
    let least = if matches!(label.metric, Metric::Figure(_)) { f64::NEG_INFINITY } else { -1.0 };
    let row = Row {
        target: target.to_owned(),
        benchmark: label.benchmark.clone(),
        metric: label.metric.clone(),
        unit: label.unit.clone(),
        off,
        on,
        change: change.relative(),
        interval: change.interval().map(|bounds| bounds.map(|bound| bound.max(least))),
        direction: change.direction(),
        difference: change.difference,
        difference_interval: change.bounds,
        higher_is_better: label.higher_is_better,
        ..Row::default()
    };
    with_limit(row, limit)
}

fn change_of(row: &Row) -> Change {
    let off = if row.higher_is_better { row.on } else { row.off };
    Change { off, difference: row.difference, bounds: row.difference_interval }
}

pub fn limit_of(row: &Row) -> Option<Limit> {
    row.absolute_budget.map(Limit::Absolute).or(row.budget.map(Limit::Relative))
}

pub fn with_limit(row: Row, limit: Option<Limit>) -> Row {
    let (budget, absolute_budget) = match limit {
        Some(Limit::Larger(share, amount)) if share * change_of(&row).off.abs() >= amount => (Some(share), None),
        Some(Limit::Relative(share)) => (Some(share), None),
        Some(Limit::Absolute(amount) | Limit::Larger(_, amount)) => {
            (Some(amount / change_of(&row).off.abs()).filter(|share| share.is_finite()), Some(amount))
        }
        None => (None, None),
    };
    Row { budget, absolute_budget, ..row }
}

/// `row` with these `caveats` too, and with its verdict.
pub fn judged<'a>(mut row: Row, caveats: impl IntoIterator<Item = &'a Caveat>) -> Row {
    caveats.into_iter().for_each(|caveat| row.add_caveat(caveat));
    let verdict = limit_of(&row).map(|limit| judge::verdict(&change_of(&row), limit, |kind| row.has_caveat(kind)));
    Row { verdict, exact: row.exact && !row.has_caveat(&Caveat::Partial), ..row }
}

/// The row for a series, as it is `assessed`.
pub fn measured(target: &str, label: &Label, series: &Series, assessed: &Assessment, asked: Requirement) -> Row {
    let blocks = series.blocks().map(|block| label.as_cost(block)).map(|block| [block.off, block.on]).collect();
    // Counts that only ride along with the time are never watched, which is not worth a note on each.
    let is_of_note =
        |caveat: &&Caveat| **caveat != Caveat::Unwatched || asked.limit.is_some() || label.metric == Metric::Time;
    let row = Row { blocks, alpha: Some(asked.alpha.0), ..row(target, label, &assessed.change, asked.limit) };
    judged(row, assessed.caveats.iter().filter(is_of_note))
}

pub fn counted(target: &str, count: &Count, Requirement { limit, alpha, .. }: Requirement) -> Row {
    let row = row(target, &count.label, &Change::of_launches(&count.launches, alpha), limit);
    if count.is_exact() {
        return judged(Row { exact: true, on: count.launches[0].on, ..row }, []);
    }
    let blocks = count.launches.iter().map(|values| [values.off, values.on]).collect();
    judged(Row { blocks, alpha: Some(alpha.0), ..row }, [&Caveat::VariesByLaunch(count.launches.len())])
}

/// The row of time for a benchmark that had no block: from the listing's `times`, or exact if the sides are identical.
pub fn untimed(target: &str, label: &Label, times: Sides<f64>, is_identical: bool, limit: Option<Limit>) -> Row {
    let (change, caveat) = match is_identical {
        true => {
            (Change { off: times.off.min(times.on), difference: 0.0, bounds: Some([0.0; 2]) }, Caveat::IdenticalSides)
        }
        false => (Change { off: times.off, difference: times.on - times.off, bounds: None }, Caveat::ListingOnly),
    };
    judged(Row { exact: is_identical, ..row(target, label, &change, limit) }, [&caveat])
}

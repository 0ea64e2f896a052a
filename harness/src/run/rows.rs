//! Turns readings into the rows of the results, and puts their caveats into words.

use std::time::Duration;

use flagcost_reports::model::{Metric, Row, Sides};

use crate::harnesses::{Count, Label};
use crate::stats::{Caveat, FIRST_LOOK, Goal, Limit, Reading};

/// Where higher is better, the sides change places for the statistics, so that plus still means more cost.
pub fn as_cost(label: &Label, values: Sides<f64>) -> Sides<f64> {
    if label.higher_is_better { Sides { off: values.on, on: values.off } } else { values }
}

/// The row for a reading of costs.
pub fn row(target: &str, label: &Label, reading: &Reading, limit: Option<Limit>) -> Row {
    let Sides { off, on } = as_cost(label, Sides { off: reading.off, on: reading.on() });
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

pub fn counted(target: &str, count: &Count, Goal { limit, rate, .. }: Goal) -> Row {
    let row = row(target, &count.label, &Reading::of_launches(&count.launches, rate), limit);
    if count.is_exact() {
        return Row { exact: true, on: count.launches[0].on, ..row };
    }
    let notes =
        vec![format!("It varies from launch to launch, so it has an interval from {} of them.", count.launches.len())];
    Row { notes, blocks: count.launches.iter().map(|values| [values.off, values.on]).collect(), ..row }
}

/// A caveat as a note. `spent` is how long the comparison's blocks have taken.
pub fn note(caveat: Caveat, spent: Duration) -> String {
    match caveat {
        Caveat::NoLook => format!(
            "Measuring stopped before the first look, at {FIRST_LOOK} blocks, so there is no interval. Raise --time-limit."
        ),
        Caveat::Unwatched => {
            "Measuring stopped before the look for rare costs, so it cannot be called within. Raise --time-limit."
                .into()
        }
        Caveat::Suspected(share) => format!(
            "Long blocks suggest a rare cost of {:+.0}%, which the interval is widened to hold. Raise --time-limit to measure it.",
            share * 100.0
        ),
        Caveat::Rare(share) => {
            format!("About {:+.0}% of it is rare or starts late, and was measured on long blocks.", share * 100.0)
        }
        Caveat::Open(times) if times > 100.0 => {
            "It lies too near its budget for more measuring to settle it. Change the budget, or gate on instructions."
                .into()
        }
        Caveat::Open(times) => {
            // A rough figure also lets rows share one footnote.
            let seconds = 30.0 * 2f64.powf((spent.as_secs_f64() * times.max(1.5) / 30.0).log2().ceil().max(0.0));
            format!("A --time-limit of about {seconds}s may settle it.")
        }
    }
}

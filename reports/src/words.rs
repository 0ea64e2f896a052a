//! The sentences that every report shares, derived from the same values as the rows.

use crate::model::{
    Comparison, Direction, Failure, FeatureChange, Interaction, Metric, OneSided, Outcome, Results, Row, Unit, Verdict,
};
use crate::numbers;
use crate::text::{line, shortened};

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The verdict on the whole run, in a sentence.
pub(crate) fn headline(results: &Results) -> String {
    if results.incomplete {
        return "The run is incomplete, so there is no verdict.".into();
    }
    if let Some(error) = results.errors.first() {
        return format!("No verdict: {}", first_line(error));
    }
    if let [only] = results.comparisons.as_slice() {
        return comparison_headline(only);
    }
    let total = counted(results.comparisons.len(), "comparison");
    let named: Vec<String> = results.comparisons.iter().filter(|c| c.verdict == results.verdict).map(flag).collect();
    let share = format!("{} of {total}", named.len());
    let names = shortened(&named.join(", "), 200);
    match results.verdict {
        Outcome::Within if results.comparisons.iter().all(|c| gated(c) == 0) => {
            format!("{total} measured; no row has a budget.")
        }
        Outcome::Within => format!("All {total} are within budget."),
        Outcome::Unclear => format!("Nothing is shown to be over budget, but {share} could not be decided: {names}."),
        Outcome::Over => format!("Over budget in {share}: {names}."),
        Outcome::Error => format!("No verdict: {share} failed: {names}."),
    }
}

/// The verdict on one comparison, in a sentence.
pub(crate) fn comparison_headline(comparison: &Comparison) -> String {
    let flag = flag(comparison);
    let gated = gated(comparison);
    let rows = counted(gated, "gated row");
    let with = |verdict| comparison.rows.iter().filter(move |row| row.verdict == Some(verdict));
    match comparison.verdict {
        Outcome::Error => match comparison.failed.first() {
            Some(first) => format!("No verdict on {flag}: {}", first_line(&failure(first))),
            None => format!("No verdict on {flag}: it was not measured to the end."),
        },
        Outcome::Within if gated == 0 => {
            format!("{flag} was measured on {}; none has a budget.", counted(comparison.rows.len(), "row"))
        }
        Outcome::Within if gated == 1 => format!("{flag} is within budget on its one gated row."),
        Outcome::Within => format!("{flag} is within budget on all {rows}."),
        Outcome::Unclear => {
            format!(
                "{flag} is not shown to be over budget, but {} of {rows} could not be decided.",
                with(Verdict::Unclear).count()
            )
        }
        Outcome::Over => {
            let size = |row: &Row| row.change.unwrap_or(f64::INFINITY);
            let worst = with(Verdict::Over).max_by(|a, b| size(a).total_cmp(&size(b))).map_or(String::new(), |row| {
                let change = if row.change.is_some() {
                    numbers::change(row)
                } else {
                    numbers::difference(&row.unit, row.difference)
                };
                format!(
                    ", most on {} ({} {change})",
                    shortened(&line(&row.benchmark), 80),
                    line(&row.metric.to_string())
                )
            });
            format!("{flag} is over budget on {} of {rows}{worst}.", with(Verdict::Over).count())
        }
    }
}

/// What the reader should do about the verdict.
pub(crate) fn advice(results: &Results) -> &'static str {
    match results.verdict {
        Outcome::Error => "Mend what failed and run it again. Rows that were finished are kept.",
        Outcome::Over => "Reduce the cost, or raise the budget if the change is worth it.",
        Outcome::Unclear => {
            "Measure for longer or on a quieter machine, or gate on an exact metric such as instructions."
        }
        Outcome::Within if results.comparisons.iter().any(|c| !c.warnings.is_empty()) => {
            "Read the warnings before it ships."
        }
        Outcome::Within if results.comparisons.iter().all(|c| gated(c) == 0) => {
            "Give a metric a budget to get a verdict on it."
        }
        Outcome::Within => "It may ship, as far as these benchmarks can tell.",
    }
}

fn flag(comparison: &Comparison) -> String {
    shortened(&line(&comparison.flag), 120)
}

fn gated(comparison: &Comparison) -> usize {
    comparison.rows.iter().filter(|row| row.verdict.is_some()).count()
}

fn first_line(text: &str) -> String {
    shortened(&line(text.lines().next().unwrap_or_default()), 400)
}

/// A row's verdict and direction, such as `within, costs`.
pub(crate) fn judgement(row: &Row) -> String {
    let direction = match row.direction {
        Direction::Costs => Some("costs".to_owned()),
        Direction::Saves => Some("saves".to_owned()),
        Direction::None => None,
    };
    let verdict = row.verdict.map(|verdict| Outcome::from(verdict).to_string());
    let direction = direction.filter(|_| row.verdict != Some(Verdict::Over) || row.direction == Direction::Saves);
    verdict.into_iter().chain(direction).collect::<Vec<_>>().join(", ")
}

/// Where a failure happened and why. The reason may have several lines.
pub(crate) fn failure(failure: &Failure) -> String {
    let place = [&failure.target, &failure.benchmark].into_iter().flatten().map(|name| line(name));
    let place: Vec<String> = place.chain(failure.side.map(|side| format!("flag {side}"))).collect();
    if place.is_empty() { failure.reason.clone() } else { format!("{}: {}", place.join(", "), failure.reason) }
}

pub(crate) fn one_sided(benchmark: &OneSided) -> String {
    let amount = |time| numbers::amount(&Unit::Nanoseconds, time);
    let time = match (benchmark.time, benchmark.interval) {
        (Some(time), Some([low, high])) => format!(": {} [{}, {}]", amount(time), amount(low), amount(high)),
        (Some(time), None) => format!(": roughly {}", amount(time)),
        (None, _) => String::new(),
    };
    line(&format!("{}: {} exists only with the flag {}{time}", benchmark.target, benchmark.benchmark, benchmark.side))
}

/// One line for each reason, with the metrics that it rules out.
pub(crate) fn unavailable(comparison: &Comparison) -> Vec<String> {
    let groups = comparison.unavailable.chunk_by(|a, b| a.reason == b.reason && a.benchmarks == b.benchmarks);
    groups
        .map(|group| {
            let metrics: Vec<String> = group.iter().map(|entry| Metric::to_string(&entry.metric)).collect();
            let scope = match group[0].benchmarks.as_slice() {
                [] => String::new(),
                few @ ([_] | [_, _] | [_, _, _]) => format!(" for {}", few.join(", ")),
                many => format!(" for {} benchmarks", many.len()),
            };
            line(&format!("{}{scope}: {}", metrics.join(", "), group[0].reason))
        })
        .collect()
}

pub(crate) fn feature_change(change: &FeatureChange) -> String {
    let what = match (&change.off, &change.on) {
        (None, _) => "only with the flag on".to_owned(),
        (_, None) => "only with the flag off".to_owned(),
        (Some(off), Some(on)) => {
            let gained = on.iter().filter(|name| !off.contains(name)).map(|name| format!("+{name}"));
            let lost = off.iter().filter(|name| !on.contains(name)).map(|name| format!("-{name}"));
            gained.chain(lost).collect::<Vec<_>>().join(" ")
        }
    };
    line(&format!("{} ({what})", change.package))
}

pub(crate) fn interaction(found: &Interaction) -> String {
    line(&format!(
        "{} together cost {} than their sum on {} ({}): {} against {}",
        found.flags.join(" and "),
        if found.together > found.sum { "more" } else { "less" },
        found.benchmark,
        found.metric,
        numbers::percent(found.together, 1),
        numbers::percent(found.sum, 1),
    ))
}

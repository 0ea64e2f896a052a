//! The sentences that every report shares, derived from the same values as the rows.

use std::collections::HashMap;

use crate::model::{
    Caveat, Comparison, Counting, Direction, Failure, FeatureChange, Interaction, Metric, OneSided, Outcome, Results,
    Row, Side, Unit, Verdict,
};
use crate::table::{Footnotes, Labels};
use crate::text::{line, shortened};
use crate::{extent, numbers, revisions, summary};

/// A longer list of flags would bury the answer that it follows.
const LONGEST_LIST: usize = 60;

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The answer of the whole run, in a sentence or two. What was found comes before what went wrong.
pub(crate) fn headline(results: &Results) -> String {
    let all = &results.comparisons[..];
    let failed: Vec<&Comparison> = all.iter().filter(|comparison| !comparison.failed.is_empty()).collect();
    let trouble = match (results.errors.first(), &failed[..]) {
        _ if results.incomplete => Some("the run is incomplete.".to_owned()),
        (Some(error), _) => Some(first_line(error)),
        (None, []) => (results.verdict == Outcome::Error).then(|| "it was not measured to the end.".into()),
        (None, [only]) if all.len() == 1 => Some(cause(only, &only.failed[0])),
        (None, _) => {
            Some(format!("{} of {} failed: {}.", failed.len(), counted(all.len(), "comparison"), names(&failed)))
        }
    };
    let found = revisions::headline(results).or_else(|| findings(all, trouble.is_none()));
    match (found, trouble, all) {
        (Some(found), None, _) => found,
        (Some(found), Some(trouble), _) => format!("{found} But {trouble}"),
        (None, trouble, [only]) if results.errors.is_empty() => {
            format!("No verdict on {}: {}", flag(only), trouble.unwrap_or_default())
        }
        (None, trouble, _) => format!("No verdict: {}", trouble.unwrap_or_default()),
    }
}

/// The answer of one comparison, in a sentence or two.
pub(crate) fn comparison_headline(comparison: &Comparison) -> String {
    let is_whole = comparison.verdict != Outcome::Error;
    let cause = comparison
        .failed
        .first()
        .map_or("it was not measured to the end.".into(), |failure| cause(comparison, failure));
    match findings(std::slice::from_ref(comparison), is_whole) {
        Some(found) if is_whole => found,
        Some(found) => format!("{found} But {cause}"),
        None => format!("No verdict on {}: {cause}", flag(comparison)),
    }
}

/// What the rows say. Unless they are all there, that is no verdict, and it is nothing if there are none.
fn findings(comparisons: &[Comparison], is_whole: bool) -> Option<String> {
    let with = |verdict| summary::entries(comparisons).filter(move |entry| entry.row.verdict == Some(verdict));
    let gated: usize = comparisons.iter().map(gated).sum();
    let (rows, measured) = (counted(gated, "gated row"), summary::entries(comparisons).count());
    if let Some(worst) = summary::worst(comparisons, Verdict::Over) {
        let own = with(Verdict::Over).filter(|entry| std::ptr::eq(entry.comparison, worst.comparison)).count();
        let is_other = |other: &&Comparison| {
            !std::ptr::eq(*other, worst.comparison) && other.rows.iter().any(|row| row.verdict == Some(Verdict::Over))
        };
        let others: Vec<&Comparison> = comparisons.iter().filter(is_other).collect();
        let others = match names(&others) {
            names if names.is_empty() => names,
            names if others.len() == 1 || names.chars().count() <= LONGEST_LIST => format!(" Also over: {names}."),
            _ => format!(" {} more comparisons are over.", others.len()),
        };
        let (rows, most) =
            (counted(self::gated(worst.comparison), "gated row"), if own > 1 { ", most on" } else { ":" });
        return Some(format!(
            "{} is over budget on {own} of {rows}{most} {}.{others}",
            flag(worst.comparison),
            worst.in_brief()
        ));
    }
    let saving = summary::best(comparisons).map_or(String::new(), |best| match comparisons {
        [_] => format!(" It saves most on {}.", best.in_brief()),
        _ => format!(" {} saves most, on {}.", flag(best.comparison), best.in_brief()),
    });
    let (unclear, total) = (with(Verdict::Unclear).count(), counted(comparisons.len(), "comparison"));
    let verdict = match comparisons {
        _ if !is_whole && gated == 0 => return None,
        _ if !is_whole && unclear > 0 => {
            format!("Nothing that was measured is shown to be over budget; {unclear} of {rows} could not be decided.")
        }
        _ if !is_whole => format!("What was measured is within budget, on {rows}."),
        [only] if unclear > 0 => {
            format!("{} is not shown to be over budget, but {unclear} of {rows} could not be decided.", flag(only))
        }
        [only] if gated == 0 => {
            format!("{} was measured on {}; none has a budget.", flag(only), counted(measured, "row"))
        }
        [only] if gated == 1 => format!("{} is within budget on its one gated row.", flag(only)),
        [only] if gated == 2 => format!("{} is within budget on both gated rows.", flag(only)),
        [only] => format!("{} is within budget on all {rows}.", flag(only)),
        _ if unclear > 0 => {
            let open: Vec<&Comparison> =
                comparisons.iter().filter(|comparison| comparison.verdict == Outcome::Unclear).collect();
            format!(
                "Nothing is shown to be over budget, but {} of {total} could not be decided: {}.",
                open.len(),
                names(&open)
            )
        }
        _ if gated == 0 => format!("{total} measured; no row has a budget."),
        _ => format!("All {total} are within budget."),
    };
    // A gain is the news, where the doubt is about other rows.
    Some(match (summary::best(comparisons), comparisons) {
        (Some(best), [only]) if is_whole && unclear > 0 => format!(
            "{} saves most on {}. Nothing is shown to be over budget, but {unclear} of {rows} could not be decided.",
            flag(only),
            best.in_brief()
        ),
        _ => verdict + &saving,
    })
}

/// What the rows of an unfinished comparison say so far.
pub fn rows_in_brief(comparison: &Comparison) -> String {
    findings(std::slice::from_ref(comparison), false).unwrap_or_else(|| "No row has a budget.".into())
}

/// A row on one line, such as `parse: time +64% [+60%, +68%], over`.
pub fn row_in_brief(row: &Row) -> String {
    let (change, interval) = (numbers::change_or_difference(row), numbers::interval(row));
    line(&format!("{}: {} {change} {interval}, {}", row.benchmark, row.metric, judgement(row)))
}

/// The headings of a comparison's two values.
pub(crate) fn side_labels(comparison: &Comparison) -> [String; 2] {
    Side::BOTH
        .map(|side| comparison.labels.as_ref().map_or(side.to_string(), |labels| shortened(&line(&labels[side]), 16)))
}

/// The comparisons in the order that a reader wants them: findings before failures, unless time orders them.
pub(crate) fn worst_first(results: &Results) -> Vec<&Comparison> {
    let mut comparisons: Vec<&Comparison> = results.comparisons.iter().collect();
    if results.run.history.is_none() {
        let is_over = |comparison: &Comparison| comparison.rows.iter().any(|row| row.verdict == Some(Verdict::Over));
        comparisons.sort_by_cached_key(|comparison| std::cmp::Reverse((is_over(comparison), comparison.verdict)));
    }
    comparisons
}

fn names(comparisons: &[&Comparison]) -> String {
    shortened(&comparisons.iter().map(|comparison| flag(comparison)).collect::<Vec<_>>().join(", "), 200)
}

/// A failure on one line. For a build, the compiler's first words say more than the command does.
pub(crate) fn cause(comparison: &Comparison, failure: &Failure) -> String {
    let is_error = |line: &&str| line.split([' ', ':', '[']).any(|word| word.eq_ignore_ascii_case("error"));
    let first_error = failure
        .output
        .lines()
        .find(is_error)
        .or(failure.output.lines().next())
        .filter(|_| failure.reason.starts_with("the build failed"));
    let reason = first_error.map_or(failure.reason.clone(), |error| format!("the build failed: {error}"));
    first_line(&self::failure(comparison, &Failure { reason, output: String::new(), ..failure.clone() }))
}

/// A list of each comparison's `items`, which name their flags if there are several. An item that all have stands once.
pub(crate) fn of_each(results: &Results, items: impl Fn(&Comparison) -> Vec<String>) -> Vec<String> {
    let (mut order, mut owners): (Vec<String>, HashMap<String, Vec<&Comparison>>) = Default::default();
    for comparison in &results.comparisons {
        for item in items(comparison) {
            order.extend((!owners.contains_key(&item)).then(|| item.clone()));
            owners.entry(item).or_default().push(comparison);
        }
    }
    let measured = results.comparisons.iter().filter(|comparison| !comparison.rows.is_empty()).count();
    let named = |item: String| match &owners[&item] {
        owners if results.comparisons.len() == 1 || owners.len() >= measured.max(2) => item,
        owners => format!("{}: {item}", names(owners)),
    };
    order.into_iter().map(named).collect()
}

/// What the reader should do about the verdict.
pub(crate) fn advice(results: &Results) -> &'static str {
    let unclear = summary::entries(&results.comparisons).filter(|entry| entry.row.verdict == Some(Verdict::Unclear));
    let (futile, open): (Vec<_>, Vec<_>) =
        unclear.partition(|entry| Caveat::FUTILE.iter().any(|caveat| entry.row.has_caveat(caveat)));
    let counts_serve = open.iter().all(|entry| Counting::of(entry.row) == Counting::Serves);
    match results.verdict {
        Outcome::Error if results.incomplete => {
            "These rows were finished or under way, and are kept. Run it again for a verdict."
        }
        Outcome::Within if results.run.bisection.is_some() => "To look for a smaller change, lower the budget.",
        Outcome::Error => "Mend what failed and run it again. Rows that were finished are kept.",
        Outcome::Over => "Reduce the cost, or raise the budget if the change is worth it.",
        Outcome::Unclear if open.is_empty() && !futile.is_empty() => {
            "Measuring for longer would not decide it. The rows' notes say what would."
        }
        Outcome::Unclear if counts_serve => {
            "Measure for longer or on a quieter machine, or gate on an exact metric such as instructions."
        }
        Outcome::Unclear => "Measure for longer or on a quieter machine.",
        Outcome::Within if results.comparisons.iter().any(|c| !c.warnings.is_empty()) => {
            "Read the warnings before it ships."
        }
        Outcome::Within if results.comparisons.iter().all(|c| gated(c) == 0) => {
            "Give a metric a budget to get a verdict on it."
        }
        Outcome::Within if results.comparisons.iter().any(extent::is_untested) => {
            "Add a benchmark that runs the changed code before you rely on this."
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
pub(crate) fn failure(comparison: &Comparison, failure: &Failure) -> String {
    let place = [&failure.target, &failure.benchmark].into_iter().flatten().map(|name| line(name));
    let place: Vec<String> = place.chain(failure.side.map(|side| line(&comparison.side(side)))).collect();
    if place.is_empty() { failure.reason.clone() } else { format!("{}: {}", place.join(", "), failure.reason) }
}

/// The lists that follow all of a comparison's rows, each with its heading.
pub(crate) fn details(
    comparison: &Comparison,
    labels: &Labels<'_>,
    footnotes: &Footnotes<'_>,
) -> [(&'static str, Vec<String>); 7] {
    let findings = comparison.evidence.iter().flat_map(|evidence| {
        let label = labels.of(&evidence.target, &evidence.benchmark);
        evidence.findings.iter().map(move |finding| format!("{label}: {}", line(finding)))
    });
    [
        ("The suite", extent::of(comparison)),
        ("Where it comes from", findings.collect()),
        ("Changed functions that no traced benchmark runs", extent::unreached(comparison)),
        ("On one side only", one_sided(comparison)),
        ("Unavailable", unavailable(comparison)),
        ("The builds differ in", feature_changes(comparison)),
        ("Notes", [footnotes.numbered(), comparison.notes.clone()].concat()),
    ]
}

pub(crate) fn one_sided(comparison: &Comparison) -> Vec<String> {
    let amount = |time| numbers::amount(&Unit::Nanoseconds, time);
    let describe = |alone: &OneSided| {
        let time = match (alone.time, alone.interval) {
            (Some(time), Some([low, high])) => format!(": {} [{}, {}]", amount(time), amount(low), amount(high)),
            (Some(time), None) => format!(": roughly {}", amount(time)),
            (None, _) => String::new(),
        };
        line(&format!("{}: {} exists only {}{time}", alone.target, alone.benchmark, comparison.on_side(alone.side)))
    };
    comparison.one_sided.iter().map(describe).collect()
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

pub(crate) fn feature_changes(comparison: &Comparison) -> Vec<String> {
    comparison.features.iter().map(|change| feature_change(comparison, change)).collect()
}

fn feature_change(comparison: &Comparison, change: &FeatureChange) -> String {
    let what = match (&change.off, &change.on) {
        (None, _) => format!("only {}", comparison.on_side(Side::On)),
        (_, None) => format!("only {}", comparison.on_side(Side::Off)),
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

//! What the reports say of a history and of a bisection.

use std::collections::HashSet;

use crate::grid::{Cell, Column, Grid, Tone};
use crate::model::{Bisection, Commit, Finding, FindingKind, History, Metric, Outcome, Results, Row, Step, Verdict};
use crate::table::{self, Labels};
use crate::text::{line, shortened};
use crate::{numbers, summary, words};

/// One row's course over the revisions of a history.
pub(crate) struct Trend<'a> {
    pub name: String,
    /// At each revision: the row if it was measured, and whether it stepped there.
    pub points: Vec<Option<(&'a Row, bool)>>,
}

/// The rows that are gated or of time, those that stepped first.
pub(crate) fn trends<'a>(results: &'a Results, history: &History) -> Vec<Trend<'a>> {
    let at = |commit: &Commit| {
        results.comparisons.iter().find(|comparison| comparison.revision.as_ref() == Some(&commit.hash))
    };
    let indexes: Vec<_> = history.revisions.iter().map(|commit| at(commit).map(table::index)).collect();
    let rows = || results.comparisons.iter().flat_map(|comparison| &comparison.rows);
    let (labels, mut seen) = (Labels::new(rows()), HashSet::new());
    let steps: HashSet<_> =
        history.steps.iter().map(|step| (&step.at, &step.target, &step.benchmark, &step.metric)).collect();
    let leading = rows().filter(|row| row.verdict.is_some() || row.metric == Metric::Time);
    let mut trends: Vec<Trend<'a>> = Vec::new();
    for first in leading.filter(|row| seen.insert((&row.target, &row.benchmark, &row.metric))) {
        let key = (first.target.as_str(), first.benchmark.as_str(), first.metric.clone());
        let points = history.revisions.iter().zip(&indexes).map(|(commit, index)| {
            let has_stepped = steps.contains(&(&commit.hash, &first.target, &first.benchmark, &first.metric));
            Some((*index.as_ref()?.get(&key)?, has_stepped))
        });
        let name = line(&format!("{} ({})", labels.of(&first.target, &first.benchmark), first.metric));
        trends.push(Trend { name, points: points.collect() });
    }
    trends.sort_by_key(|trend| !trend.points.iter().flatten().any(|(_, has_stepped)| *has_stepped));
    trends
}

/// The flag's cost in the first `rows` trends, at the last `revisions`.
pub(crate) fn history_grid(results: &Results, rows: usize, revisions: usize) -> Option<Grid> {
    let history = results.run.history.as_ref()?;
    let skipped = history.revisions.len().saturating_sub(revisions);
    let names = history.revisions[skipped..].iter().map(|commit| Column::numeric(&shortened(&line(&commit.name), 20)));
    let cell = |point: &Option<(&Row, bool)>| match point {
        Some((row, has_stepped)) => Cell {
            text: format!("{}{}", if *has_stepped { "step: " } else { "" }, numbers::change(row)),
            tone: Tone::of(row),
        },
        None => "–".to_owned().into(),
    };
    let line_of =
        |trend: Trend<'_>| [trend.name.into()].into_iter().chain(trend.points[skipped..].iter().map(cell)).collect();
    let lines = trends(results, history).into_iter().take(rows).map(line_of).collect();
    Some(Grid::new([Column::text("benchmark")].into_iter().chain(names).collect(), lines))
}

fn step(history: &History, step: &Step) -> String {
    let name = |hash: &String| {
        history.revisions.iter().find(|commit| commit.hash == *hash).map_or(hash.clone(), |commit| commit.name.clone())
    };
    let [before, after] = [step.before, step.after].map(|cost| numbers::percent(cost, 1));
    line(&format!(
        "{} ({}) went from {before} at {} to {after} at {}",
        step.benchmark,
        step.metric,
        name(&step.since),
        name(&step.at)
    ))
}

fn commit(commit: &Commit) -> String {
    line(&format!("{} ({})", commit.name, shortened(&commit.subject, 72)))
}

fn finding(found: &Finding) -> String {
    let names = shortened(&line(&found.benchmarks.join(", ")), 120);
    let range = line(&format!(
        "the {} after {} up to {}",
        words::counted(found.commits, "commit"),
        found.after.name,
        found.until.name
    ));
    match found.kind {
        FindingKind::Culprit => format!("{names}: {} is a culprit, confirmed against its parent", commit(&found.until)),
        FindingKind::Creep => format!("{names}: a slow creep over {range}, of which no part is over budget by itself"),
        FindingKind::Skipped => format!("{names}: it lies in {range}, and those between could not be measured"),
        FindingKind::Undecided => {
            format!("{names}: it may lie in {range}, and measuring for longer did not tell where")
        }
    }
}

/// The lists that a history or a bisection adds to a report, each with its heading.
pub(crate) fn lists(results: &Results) -> Vec<(&'static str, Vec<String>)> {
    let mut lists = Vec::new();
    if let Some(history) = &results.run.history {
        lists.push(("Steps", largest_first(history).into_iter().map(|found| step(history, found)).collect()));
    }
    if let Some(bisection) = &results.run.bisection {
        let skipped =
            bisection.skipped.iter().map(|skipped| format!("{}: {}", commit(&skipped.commit), line(&skipped.reason)));
        lists.push((
            "Found",
            bisection.findings.iter().filter(|_| bisection.culprit().is_none()).map(finding).collect(),
        ));
        lists.push(("Skipped", skipped.collect()));
    }
    lists
}

fn largest_first(history: &History) -> Vec<&Step> {
    let mut steps: Vec<&Step> = history.steps.iter().collect();
    steps.sort_by(|a, b| (b.after - b.before).abs().total_cmp(&(a.after - a.before).abs()));
    steps
}

/// The answer of a history or a bisection, in a sentence.
pub(crate) fn headline(results: &Results) -> Option<String> {
    let Some(history) = &results.run.history else {
        return bisection_headline(results, results.run.bisection.as_ref()?);
    };
    let measured = results.comparisons.iter().filter(|comparison| !comparison.rows.is_empty()).count();
    let over = results.comparisons.iter().filter(|comparison| comparison.verdict == Outcome::Over).count();
    let over = if over > 0 { format!(" It is over budget at {over} of them.") } else { String::new() };
    let moved = match &largest_first(history)[..] {
        [] => "shows no step".into(),
        all @ [largest, ..] => format!("has {}: {}", words::counted(all.len(), "step"), step(history, largest)),
    };
    (measured > 0).then(|| format!("Over {}, the flag's cost {moved}.{over}", words::counted(measured, "revision")))
}

fn bisection_headline(results: &Results, found: &Bisection) -> Option<String> {
    let (good, bad) = (line(&found.good.name), line(&found.bad.name));
    let culprits = found.findings.iter().filter(|found| found.kind == FindingKind::Culprit).count();
    Some(match (found.culprit(), &found.findings[..], results.verdict) {
        (Some(culprit), ..) => {
            let confirmation =
                results.comparisons.iter().rfind(|comparison| comparison.revision.as_ref() == Some(&culprit.hash))?;
            let worst = summary::worst(std::slice::from_ref(confirmation), Verdict::Over)?.in_brief();
            let flag = found.flag.as_ref().map_or(String::new(), |flag| format!("{} over budget on ", line(flag)));
            format!(
                "The culprit is {}: it put {flag}{worst}{}.",
                commit(culprit),
                if flag.is_empty() { " over budget" } else { "" }
            )
        }
        (None, [only], _) => format!("No one commit is the culprit. {}.", finding(only)),
        (None, [_, ..], _) => {
            format!("The change lies in {} places, of which {culprits} are single commits.", found.findings.len())
        }
        (None, [], Outcome::Within) if found.flag.is_some() => {
            format!("There is nothing to find: the flag is within budget at {bad}.")
        }
        (None, [], Outcome::Within) => {
            format!("There is nothing to find: from {good} to {bad}, nothing got slower by more than its budget.")
        }
        (None, [], Outcome::Unclear) => {
            format!("There is no culprit to look for, since it is unclear whether {bad} is over budget.")
        }
        (None, [], Outcome::Over) => {
            format!("The flag is over budget at {bad}, and not shown to be within it at {good}. Start earlier.")
        }
        (None, [], Outcome::Error) => return None,
    })
}

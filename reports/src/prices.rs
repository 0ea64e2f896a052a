//! A sweep's price list: a line for each flag, with what it does to time, counts and size.

use crate::grid::{Cell, Column, Grid, Tone};
use crate::model::{Comparison, Direction, Metric, Outcome, Results, Row, RunKind, Unit};
use crate::text::{line, shortened};
use crate::{numbers, table, words};

const MOST_CRATES_NAMED: usize = 3;

pub(crate) const LEGEND: &str = "Typical is the median over the benchmarks. Worst and best are the largest cost and the largest saving that are shown to be real; a dash means that there is none.";

/// The dearest first. `None` for another kind of run.
pub(crate) fn grid(results: &Results) -> Option<Grid> {
    let mut comparisons: Vec<&Comparison> =
        results.comparisons.iter().filter(|_| results.run.kind == RunKind::Sweep).collect();
    let price = |comparison: &Comparison| {
        let times = sorted(comparison, Metric::Time);
        let furthest = extreme(&times, Direction::Costs).or(extreme(&times, Direction::Saves));
        if comparison.rows.is_empty() {
            f64::NEG_INFINITY
        } else {
            furthest.or(times.get(times.len() / 2).copied()).map_or(0.0, size)
        }
    };
    comparisons.sort_by(|a, b| price(b).total_cmp(&price(a)));
    let mut columns = vec![Column::text("flag")];
    columns.extend(
        ["typical time", "worst time", "best time", "instructions", "allocations", "code size"].map(Column::numeric),
    );
    columns.extend(["added crates", "verdict"].map(Column::text));
    (!comparisons.is_empty()).then(|| Grid::new(columns, comparisons.into_iter().map(cells).collect()))
}

fn size(row: &Row) -> f64 {
    row.change.unwrap_or(if row.difference > 0.0 { f64::INFINITY } else { 0.0 })
}

fn sorted(comparison: &Comparison, metric: Metric) -> Vec<&Row> {
    let mut rows: Vec<&Row> = comparison.rows.iter().filter(|row| row.metric == metric).collect();
    rows.sort_by(|a, b| size(a).total_cmp(&size(b)));
    rows
}

fn extreme<'a>(sorted: &[&'a Row], direction: Direction) -> Option<&'a Row> {
    let mut real = sorted.iter().copied().filter(|row| row.direction == direction && table::stands_out(row));
    if direction == Direction::Costs { real.next_back() } else { real.next() }
}

fn typical(sorted: &[&Row]) -> Option<String> {
    let median = (size(sorted.get(sorted.len().checked_sub(1)? / 2)?) + size(sorted[sorted.len() / 2])) / 2.0;
    Some(if median.is_finite() { numbers::percent(median, 1) } else { "from 0".into() })
}

/// The typical change of a count, with the worst and the best where they differ from it.
fn count(sorted: &[&Row]) -> Cell {
    let Some(mut text) = typical(sorted) else { return Cell::default() };
    let [worst, best] = [Direction::Costs, Direction::Saves].map(|direction| extreme(sorted, direction));
    for (row, what) in [(worst, "worst"), (best, "best")] {
        let change = row.map(|row| {
            row.change.map_or_else(|| numbers::change_or_difference(row), |change| numbers::percent(change, 1))
        });
        text += &change
            .filter(|change| !text.starts_with(change))
            .map_or(String::new(), |change| format!(", {what} {change}"));
    }
    Cell { text, tone: worst.or(best).map_or(Tone::Quiet, Tone::of) }
}

fn cells(comparison: &Comparison) -> Vec<Cell> {
    let times = sorted(comparison, Metric::Time);
    let time = |direction| match extreme(&times, direction) {
        Some(row) => Cell { text: numbers::change(row), tone: Tone::of(row) },
        None => if times.is_empty() { "" } else { "–" }.to_owned().into(),
    };
    let bytes = sorted(comparison, Metric::CodeSize).iter().map(|row| row.difference).reduce(|sum, more| sum + more);
    // A benchmark that requires the flag brings crates too, which a user of the package does not get.
    let mut added: Vec<&str> = match bytes {
        Some(_) => comparison.code_size.iter().flat_map(|size| &size.added_crates).map(String::as_str).collect(),
        None => comparison
            .features
            .iter()
            .filter(|change| change.off.is_none())
            .map(|change| change.package.as_str())
            .collect(),
    };
    added.sort_unstable();
    added.dedup();
    let added = match added.len() {
        0 => String::new(),
        1..=MOST_CRATES_NAMED => added.join(", "),
        all => format!("{} and {} more", added[..MOST_CRATES_NAMED].join(", "), all - MOST_CRATES_NAMED),
    };
    let verdict = match (comparison.verdict, comparison.failed.first()) {
        (Outcome::Error, Some(failure)) => shortened(&words::cause(comparison, failure), 110),
        _ if comparison.rows.iter().all(|row| row.verdict.is_none()) => String::new(),
        (verdict, _) => verdict.to_string(),
    };
    vec![
        line(&comparison.flag).into(),
        typical(&times).unwrap_or_default().into(),
        time(Direction::Costs),
        time(Direction::Saves),
        count(&sorted(comparison, Metric::Instructions)),
        count(&sorted(comparison, Metric::Allocations)),
        bytes.map_or(String::new(), |bytes| numbers::difference(&Unit::Bytes, bytes)).into(),
        line(&added).into(),
        Cell { text: verdict, tone: comparison.verdict.into() },
    ]
}

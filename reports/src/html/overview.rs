//! The opening of the page: the rows that matter, and what a sweep, a history or a bisection adds.

use std::collections::HashSet;

use maud::{Markup, html};

use super::list;
use super::plots::{self, Trade};
use crate::grid::{Cell, Column, Grid, Tone};
use crate::model::{Results, RunKind};
use crate::summary::{self, Room, Summary};
use crate::table::{self, Labels, Ranking};
use crate::text::line;
use crate::{numbers, prices, revisions, words};

const ROOM: Room = Room([25, 10, 6, 6, 2, 4]);
/// A table of more columns would not fit the page, so each of its lines is written as a block, as on a phone.
const MOST_COLUMNS: usize = 11;
/// Cells beyond this many would make the page heavy, and every row is in its own comparison anyway.
const MOST_CELLS: usize = 20_000;
const MOST_TRENDS: usize = 60;
const MOST_OPEN_RANKINGS: usize = 3;

pub(super) fn overview(results: &Results) -> Markup {
    let (summary, rankings) = (Summary::of(results, ROOM), table::rankings(results));
    html! {
        @if let Some(prices) = prices::grid(results) {
            details.card open { summary { "Price list" } (grid(&prices)) p.legend { (prices::LEGEND) } }
        }
        @for (heading, items) in revisions::lists(results) { (list(heading, items)) }
        (trends(results))
        @if !summary.shown.is_empty() {
            details.card open {
                summary { "What it costs" small.count { "worst first" } }
                (grid(&summary.grid(None)))
                @if let Some(rest) = &summary.rest { p.legend { (rest) } }
            }
        } @else if let Some(rest) = &summary.rest { p { (rest) } }
        (list("Interactions", results.interactions.iter().map(words::interaction)))
        @if rankings.len() > MOST_OPEN_RANKINGS {
            details.card { summary { "Rankings" small.count { "one for each benchmark" } } div.more { @for found in &rankings { (ranking(found)) } } }
        } @else {
            @for found in &rankings { (ranking(found)) }
        }
        @if let Some(matrix) = matrix(results) {
            details.card { summary { "Flags against benchmarks" small.count { "where any shows a change" } } (grid(&matrix)) }
        }
    }
}

fn grid(grid: &Grid) -> Markup {
    html! {
        table.grid.stacked[grid.columns.len() > MOST_COLUMNS] {
            thead { tr { @for column in &grid.columns { th.number[column.is_numeric].long[has_long_word(&column.heading)] { (column.heading) } } } }
            @for cells in &grid.lines {
                tr {
                    @for (cell, column) in cells.iter().zip(&grid.columns) {
                        td.(cell.tone.class()).number[column.is_numeric].long[has_long_word(&cell.text)] data-heading=(column.heading) { (breakable(&cell.text)) }
                    }
                }
            }
        }
    }
}

/// A word stays whole, and a number on one line, unless it is so long that the table would not fit.
fn has_long_word(text: &str) -> bool {
    text.split(' ').any(|word| word.chars().count() > 12)
}

/// A long path that must be broken is broken between its parts, where it can be.
fn breakable(text: &str) -> Markup {
    html! { @for part in text.split_inclusive("::") { (part) @if part.ends_with("::") { wbr; } } }
}

fn matrix(results: &Results) -> Option<Grid> {
    let comparisons = words::worst_first(results);
    if comparisons.len() < 2 || matches!(results.run.kind, RunKind::History | RunKind::Bisect) {
        return None;
    }
    let rows = || summary::entries(&results.comparisons).map(|entry| entry.row);
    let (labels, mut seen) = (Labels::new(rows()), HashSet::new());
    let indexes: Vec<_> = comparisons.iter().map(|comparison| table::index(comparison)).collect();
    let leading = rows().filter(|row| row.verdict.is_some() && table::stands_out(row));
    let distinct = leading.filter(|row| seen.insert((&row.target, &row.benchmark, &row.metric)));
    let mut lines: Vec<Vec<Cell>> = Vec::new();
    for first in distinct.take(MOST_CELLS / indexes.len()) {
        let key = (first.target.as_str(), first.benchmark.as_str(), first.metric.clone());
        let cells = indexes.iter().map(|rows| {
            let cell = |row: &&_| Cell {
                text: format!("{} {}", numbers::change(row), words::judgement(row)),
                tone: Tone::of(row),
            };
            rows.get(&key).map(cell).unwrap_or_default()
        });
        let name = line(&format!("{} ({})", labels.of(&first.target, &first.benchmark), first.metric));
        lines.push([name.into()].into_iter().chain(cells).collect());
    }
    let flags = comparisons.iter().map(|comparison| Column::text(&line(&comparison.flag)));
    (!lines.is_empty()).then(|| Grid::new([Column::text("benchmark")].into_iter().chain(flags).collect(), lines))
}

fn trends(results: &Results) -> Markup {
    let Some(history) = &results.run.history else { return html! {} };
    let names: Vec<&str> = history.revisions.iter().map(|commit| commit.name.as_str()).collect();
    html! {
        details.card open {
            summary { "The flag's cost at each revision" }
            div.more {
                div.pair {
                    @for trend in revisions::trends(results, history).iter().take(MOST_TRENDS) {
                        figure { figcaption { (trend.name) } (plots::trend(&trend.points, &names)) }
                    }
                }
                p.legend { "A dot is the cost and its bar the interval. The solid line is zero, the dashed one the budget, and a large red dot is a step." }
            }
            @if let Some(table) = revisions::history_grid(results, MOST_TRENDS, usize::MAX) { (grid(&table)) }
        }
    }
}

fn ranking(ranking: &Ranking<'_>) -> Markup {
    let trades = ranking.places.iter().zip(1..).filter_map(|(variant, place)| {
        let time = variant.change(0)?;
        let interval = variant.rows[0]?.interval.filter(|_| !variant.baseline);
        Some(Trade { place, memory: variant.change(2)?, time, time_interval: interval.unwrap_or([time; 2]) })
    });
    let trades: Vec<Trade> = trades.collect();
    html! {
        details.card open {
            summary { (ranking.benchmark) small { "quickest first; overlapping intervals are a tie" } }
            (grid(&ranking.grid()))
            @if trades.len() > 1 {
                div.more { figure.tall { figcaption { "Time against peak memory; lower left is better" } (plots::trades(&trades)) } }
            }
        }
    }
}

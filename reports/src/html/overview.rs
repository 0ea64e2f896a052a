//! The opening of a page with several comparisons: flags against benchmarks, and a sweep's rankings.

use std::collections::HashSet;

use maud::{Markup, html};

use super::plots::{self, Trade};
use super::{badge, forest, list};
use crate::model::{Metric, Results, Row};
use crate::table::{self, Labels, RANKED, Ranking};
use crate::text::line;
use crate::{numbers, words};

/// Cells beyond this many would make the page heavy, and every row is in its own comparison anyway.
const MOST_CELLS: usize = 20_000;

pub(super) fn overview(results: &Results) -> Markup {
    html! {
        @for ranking in table::rankings(results) { (self::ranking(&ranking)) }
        (list("Interactions", results.interactions.iter().map(words::interaction)))
        (matrix(results))
    }
}

fn matrix(results: &Results) -> Markup {
    let rows = || results.comparisons.iter().flat_map(|comparison| &comparison.rows);
    let labels = Labels::new(rows());
    let indexes: Vec<_> = results.comparisons.iter().map(table::index).collect();
    let mut seen = HashSet::new();
    let leading = rows().filter(|row| row.verdict.is_some() || row.metric == Metric::Time);
    let distinct = leading.filter(|row| seen.insert((&row.target, &row.benchmark, &row.metric)));
    let mut lines: Vec<&Row> = distinct.take(MOST_CELLS / indexes.len()).collect();
    lines.sort_by_key(|row| &row.metric);
    html! {
        details.card open {
            summary { "Overview" small { "flags against benchmarks" } }
            div.scroll tabindex="0" { table.matrix {
                tr {
                    th {}
                    @for (index, comparison) in results.comparisons.iter().enumerate() {
                        th { a href={ "#comparison-" (index) } { (line(&comparison.flag)) } br; (badge(comparison.verdict)) }
                    }
                }
                @for first in lines {
                    tr {
                        td { (labels.of(&first.target, &first.benchmark)) " " small { (line(&first.metric.to_string())) } }
                        @for rows in &indexes {
                            @if let Some(row) = rows.get(&(first.target.as_str(), first.benchmark.as_str(), first.metric.clone())) {
                                td class=(forest::tone(row)) title=(line(&numbers::interval(row))) {
                                    b { (numbers::change(row)) } " " small { (words::judgement(row)) }
                                }
                            } @else { td {} }
                        }
                    }
                }
            } }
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
            div.scroll tabindex="0" { table.matrix {
                tr { th {} @for metric in &RANKED { th { (metric) } } }
                @for (variant, place) in ranking.places.iter().zip(1..) {
                    tr { td { b { (place) } " " (variant.name) } @for column in 0..RANKED.len() { td { (line(&variant.cell(column))) } } }
                }
            } }
            @if trades.len() > 1 {
                div.more { figure.tall { figcaption { "Time against peak memory; lower left is better" } (plots::trades(&trades)) } }
            }
        }
    }
}

//! The forest plots: every row's interval against zero and its budget, one plot for each metric.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::plots::{self, Axis};
use crate::grid::Tone;
use crate::model::{Comparison, Direction, Metric, Row};
use crate::table::{self, Labels};
use crate::text::line;
use crate::{numbers, words};

/// At most this many rows of one plot have their blocks drawn, those that stand out first.
const MOST_DRAWN_IN_FULL: usize = 200;

pub(super) fn forests(comparison: &Comparison) -> Markup {
    let (labels, sides) = (Labels::new(&comparison.rows), words::side_labels(comparison));
    html! {
        @for (index, (heading, rows)) in table::by_metric(comparison).into_iter().enumerate() {
            @let changed = rows.iter().filter(|row| row.direction != Direction::None && table::stands_out(row)).count();
            @let open = index == 0 || rows.iter().any(|row| row.verdict.is_some() || row.metric == Metric::TypeSize);
            details.card open[open] {
                summary {
                    (heading)
                    small.count { (words::counted(rows.len(), "row")) ", " @if changed == 0 { "no change shown" } @else { (changed) " changed" } }
                }
                (forest(&rows, &labels, &sides))
                @if index == 0 {
                    p.legend { "A dot is the change and its bar the interval. The solid line is zero, the dashed one the budget, and right is more cost. Open a row for its blocks." }
                }
            }
        }
    }
}

fn forest(rows: &[&Row], labels: &Labels<'_>, sides: &[String; 2]) -> Markup {
    let axis = Axis::around(rows);
    let mut drawn: Vec<usize> = (0..rows.len()).collect();
    drawn.sort_by_key(|at| (Reverse(rows[*at].verdict), !table::stands_out(rows[*at])));
    drawn.truncate(MOST_DRAWN_IN_FULL);
    html! {
        div.line.head {
            span.name { "benchmark" }
            span.plot.ticks {
                @for (tick, label) in axis.ticks() { i style={ "left:" (format!("{:.1}", axis.share(tick) * 100.0)) "%" } { (label) } }
            }
            span.change { "change" }
            span.values { (sides[0]) " → " (sides[1]) }
            span.judgement { "verdict" }
        }
        @for (at, row) in rows.iter().enumerate() {
            @let [off, on, change, interval, difference, budget, judgement] = table::cells(row);
            @let tone = Tone::of(row).class();
            details class={ "row " (tone) } {
                summary.line {
                    span.name { (labels.under_heading(row)) @if !row.notes.is_empty() { sup { "note" } } }
                    span.plot { (plots::interval(row, &axis)) }
                    span.change { b { (change) } small { (interval) } }
                    span.values { (off) " → " (on) small { (difference) } }
                    span.judgement { b { (judgement) } @if !budget.is_empty() { small { "budget " (budget) } } }
                }
                div.more {
                    @for note in &row.notes { p { (line(note)) } }
                    @if row.blocks.len() > 1 && drawn.contains(&at) {
                        (blocks(row, sides))
                    } @else if row.exact {
                        p { "An exact count, from " (line(&row.target)) "." }
                    } @else {
                        p { "From " (line(&row.target)) ". The blocks are in results.json." }
                    }
                }
            }
        }
    }
}

fn blocks(row: &Row, sides: &[String; 2]) -> Markup {
    let by_ratio = row.blocks.iter().flatten().all(|value| *value > 0.0);
    let change = |[off, on]: [f64; 2]| {
        let [base, cost] = if row.higher_is_better { [on, off] } else { [off, on] };
        if by_ratio { cost / base - 1.0 } else { cost - base }
    };
    let changes: Vec<f64> = row.blocks.iter().copied().map(change).collect();
    let write = |value| if by_ratio { numbers::percent(value, 1) } else { numbers::difference(&row.unit, value) };
    html! {
        div.pair {
            figure { figcaption { "The change in each of " (row.blocks.len()) " blocks" } (plots::changes(&changes, write)) }
            figure {
                figcaption { "Both sides' values " i.key.off {} (sides[0]) " " i.key.on {} (sides[1]) }
                (plots::distributions(&row.blocks, &row.unit))
            }
        }
    }
}

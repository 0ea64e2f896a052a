//! The part of the page that says where a change comes from: lines, functions, call sites, memory and code size.

use maud::{Markup, html};

use super::{flame, listing, plots};
use crate::model::{Comparison, Evidence, Metric, Share, Unit, Verdict};
use crate::table::Labels;
use crate::text::line;
use crate::{numbers, summary, words};

const MOST_SHARES: usize = 12;
/// Flame graphs are the heaviest part of the page. The folded stacks of the rest are in the run's folder.
const MOST_FLAME_GRAPHS: usize = 100;

pub(super) fn evidence(comparison: &Comparison) -> Markup {
    let (labels, sides) = (Labels::new(&comparison.rows), &words::side_labels(comparison));
    // The one that the headline is about comes first.
    let worst = summary::worst(std::slice::from_ref(comparison), Verdict::Over).and_then(|entry| entry.evidence());
    let mut all: Vec<&Evidence> = comparison.evidence.iter().collect();
    all.sort_by_key(|it| !worst.is_some_and(|worst| std::ptr::eq(worst, *it)));
    html! {
        @if !all.is_empty() { h3 { "Where it comes from" } }
        @for (index, evidence) in all.into_iter().enumerate() {
            details.card open[index == 0] {
                summary {
                    (labels.of(&evidence.target, &evidence.benchmark))
                    @if let Some(finding) = evidence.findings.first() { small { (line(finding)) } }
                }
                div.more { (benchmark(evidence, sides, index < MOST_FLAME_GRAPHS)) }
            }
        }
    }
}

fn benchmark(evidence: &Evidence, sides: &[String; 2], with_flame_graph: bool) -> Markup {
    let is_sampled = evidence.lines_metric == Some(Metric::Time);
    let (by_line, unit) =
        if is_sampled { ("Sampled time by line", Unit::Nanoseconds) } else { ("Instructions by line", Unit::Count) };
    html! {
        @for finding in evidence.findings.iter().skip(1) { p { (line(finding)) } }
        @if let Some(excerpt) = &evidence.excerpt { (listing::excerpt(excerpt, sides, &unit)) }
        (shares(by_line, sides, &evidence.lines, &unit))
        (shares("Instructions by function", sides, &evidence.functions, &Unit::Count))
        @if with_flame_graph && !evidence.stacks.is_empty() { (flame::graph(&evidence.stacks, sides)) }
        (shares("Sampled time by function", sides, &evidence.sampled, &Unit::Nanoseconds))
        (shares("Allocated bytes by call site", sides, &evidence.allocation_sites, &Unit::Bytes))
        (shares("Retained bytes by call site", sides, &evidence.retained_sites, &Unit::Bytes))
        @for course in &evidence.figures {
            figure { figcaption { (line(&course.name)) ", over one run " i.key.off {} (sides[0]) " " i.key.on {} (sides[1]) } (plots::course(course)) }
        }
        @if let Some(memory) = &evidence.memory {
            figure { figcaption { "Resident memory over time " i.key.off {} (sides[0]) " " i.key.on {} (sides[1]) } (plots::memory(memory)) }
        }
    }
}

pub(super) fn code_size(comparison: &Comparison) -> Markup {
    let sides = &words::side_labels(comparison);
    html! {
        @if !comparison.code_size.is_empty() { h3 { "Where the code size changed" } }
        @for size in &comparison.code_size {
            details.card {
                summary {
                    (line(&size.target))
                    small { (numbers::difference(&Unit::Bytes, size.sections.iter().map(Share::difference).sum())) }
                }
                div.more {
                    @if !size.added_crates.is_empty() { p { "The flag adds these crates: " (line(&size.added_crates.join(", "))) "." } }
                    (shares("By section", sides, &size.sections, &Unit::Bytes))
                    (shares("By crate", sides, &size.crates, &Unit::Bytes))
                    (shares("By function", sides, &size.functions, &Unit::Bytes))
                }
            }
        }
    }
}

fn shares(heading: &str, sides: &[String; 2], shares: &[Share], unit: &Unit) -> Markup {
    let amount = |value: Option<f64>| value.map_or("absent".to_owned(), |value| numbers::amount(unit, value));
    html! {
        @if !shares.is_empty() {
            table.shares {
                tr { th { (heading) } th { (sides[0]) } th { (sides[1]) } th { "difference" } }
                @for share in shares.iter().take(MOST_SHARES) {
                    tr {
                        td { code { (line(&share.name)) } }
                        td { (amount(share.off)) }
                        td { (amount(share.on)) }
                        td class=(if share.difference() > 0.0 { "costs" } else { "saves" }) { b { (numbers::difference(unit, share.difference())) } }
                    }
                }
            }
        }
    }
}

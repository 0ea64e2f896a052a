//! The part of the page that says where a change comes from: functions, call sites, memory and code size.

use maud::{Markup, html};

use super::{flame, plots};
use crate::model::{Comparison, Evidence, Share, Unit};
use crate::numbers;
use crate::table::Labels;
use crate::text::line;

const MOST_SHARES: usize = 12;
/// Flame graphs are the heaviest part of the page. The folded stacks of the rest are in the run's folder.
const MOST_FLAME_GRAPHS: usize = 100;

pub(super) fn evidence(comparison: &Comparison) -> Markup {
    let labels = Labels::new(&comparison.rows);
    html! {
        @if !comparison.evidence.is_empty() { h3 { "Where it comes from" } }
        @for (index, evidence) in comparison.evidence.iter().enumerate() {
            details.card open[index == 0] {
                summary {
                    (labels.of(&evidence.target, &evidence.benchmark))
                    @if let Some(finding) = evidence.findings.first() { small { (line(finding)) } }
                }
                div.more { (benchmark(evidence, index < MOST_FLAME_GRAPHS)) }
            }
        }
    }
}

fn benchmark(evidence: &Evidence, with_flame_graph: bool) -> Markup {
    html! {
        @for finding in evidence.findings.iter().skip(1) { p { (line(finding)) } }
        (shares("Instructions by function", &evidence.functions, &Unit::Count))
        @if with_flame_graph && !evidence.stacks.is_empty() { (flame::graph(&evidence.stacks)) }
        (shares("Sampled time by function", &evidence.sampled, &Unit::Nanoseconds))
        (shares("Allocated bytes by call site", &evidence.allocation_sites, &Unit::Bytes))
        (shares("Retained bytes by call site", &evidence.retained_sites, &Unit::Bytes))
        @for course in &evidence.figures {
            figure { figcaption { (line(&course.name)) ", over one run " i.key.off {} "off " i.key.on {} "on" } (plots::course(course)) }
        }
        @if let Some(memory) = &evidence.memory {
            figure { figcaption { "Resident memory over time " i.key.off {} "off " i.key.on {} "on" } (plots::memory(memory)) }
        }
    }
}

pub(super) fn code_size(comparison: &Comparison) -> Markup {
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
                    (shares("By section", &size.sections, &Unit::Bytes))
                    (shares("By crate", &size.crates, &Unit::Bytes))
                    (shares("By function", &size.functions, &Unit::Bytes))
                }
            }
        }
    }
}

fn shares(heading: &str, shares: &[Share], unit: &Unit) -> Markup {
    let amount = |value: Option<f64>| value.map_or("absent".to_owned(), |value| numbers::amount(unit, value));
    html! {
        @if !shares.is_empty() {
            table.shares {
                tr { th { (heading) } th { "off" } th { "on" } th { "difference" } }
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

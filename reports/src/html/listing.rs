//! The line that costs, among its neighbours, and the machine code of both sides next to each other.

use maud::{Markup, html};

use crate::model::{Excerpt, Listed, Side, Unit};
use crate::numbers;
use crate::text::{line, lines};

/// `unit` is that of the instructions' costs.
pub(super) fn excerpt(excerpt: &Excerpt, sides: &[String; 2], unit: &Unit) -> Markup {
    let cost = |listed: &Listed| listed.cost.map_or(String::new(), |cost| numbers::amount(unit, cost));
    let indent = |listed: &Listed| listed.text.find(|c| c != ' ' && c != '\t');
    let margin = excerpt.source.iter().filter_map(indent).min().unwrap_or(0);
    html! {
        figure {
            figcaption { (line(&excerpt.name)) }
            div.listing {
                @for listed in &excerpt.source {
                    div.marked[listed.is_marked] { i { (listed.place) } code { (lines(listed.text.get(margin..).unwrap_or_default())) } }
                }
            }
        }
        div.pair {
            @for (side, label) in Side::BOTH.into_iter().zip(sides).filter(|(side, _)| !excerpt.machine_code[*side].is_empty()) {
                figure {
                    figcaption { i class={ "key " (side) } {} (label) ": machine code, with " (if *unit == Unit::Count { "runs" } else { "time" }) " an iteration" }
                    div.listing {
                        @for listed in &excerpt.machine_code[side] {
                            div.marked[listed.is_marked] { i { (format!("+{:x}", listed.place)) } code { (line(&listed.text)) } i { (cost(listed)) } }
                        }
                    }
                }
            }
        }
    }
}

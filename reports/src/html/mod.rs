//! The page for a reviewer: one file with no script and no request, in light and dark, at any width.
//!
//! All text goes through `maud`, which escapes it. Only numbers and fixed words reach the plots.

mod evidence;
mod flame;
mod forest;
mod listing;
mod overview;
mod plots;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::model::{Comparison, Outcome, Results, Run};
use crate::text::{line, lines};
use crate::{extent, words};

/// The report as one self-contained HTML page.
pub fn html(results: &Results) -> String {
    let headline = words::headline(results);
    let several = results.comparisons.len() > 1;
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:";
                link rel="icon" href="data:,";
                title { "flagcost: " (headline) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { main {
                header class={ "verdict " (results.verdict) } {
                    p.brand { "flagcost " (badge(results.verdict)) }
                    h1 { (headline) }
                    @for sentence in extent::sentences(results) { p { (sentence) } }
                    p { (words::advice(results)) }
                }
                @for error in &results.errors { pre.alert { (lines(error)) } }
                (overview::overview(results))
                @for (index, comparison) in words::worst_first(results).into_iter().enumerate() {
                    section id={ "comparison-" (index) } {
                        @if several {
                            h2 { (badge(comparison.verdict)) " " (words::comparison_headline(comparison)) }
                            @for sentence in extent::of(comparison) { p { (sentence) } }
                        }
                        (self::comparison(comparison))
                    }
                }
                (list("Notes on the run", results.notes.iter().cloned()))
                (run(&results.run))
            } }
        }
    };
    page.into_string()
}

fn badge(outcome: Outcome) -> Markup {
    html! { span class={ "badge " (outcome) } { (outcome) } }
}

fn comparison(comparison: &Comparison) -> Markup {
    let [off, on] = words::side_labels(comparison);
    html! {
        @if !comparison.sides.on.is_empty() {
            p.sides {
                span { i.key.off {} (off) ": " code { (line(&comparison.sides.off)) } }
                span { i.key.on {} (on) ": " code { (line(&comparison.sides.on)) } }
            }
        }
        @for warning in &comparison.warnings { p.alert.warning { b { "Warning. " } (line(warning)) } }
        @for failure in &comparison.failed {
            pre.alert { b { (lines(&words::failure(comparison, failure))) } "\n" (lines(&failure.output)) }
        }
        (forest::forests(comparison))
        (evidence::evidence(comparison))
        (evidence::code_size(comparison))
        (list("Changed functions that no traced benchmark runs", extent::unreached(comparison)))
        (list("On one side only", words::one_sided(comparison)))
        (list("Unavailable", words::unavailable(comparison)))
        (list("The builds differ in", words::feature_changes(comparison)))
        (list("Notes", comparison.notes.iter().cloned()))
        @if !comparison.commands.is_empty() {
            details.card { summary { "Build commands" } pre { (lines(&comparison.commands.join("\n"))) } }
        }
    }
}

fn list(heading: &str, items: impl IntoIterator<Item = String>) -> Markup {
    let items: Vec<String> = items.into_iter().collect();
    html! {
        @if !items.is_empty() {
            h3 { (heading) }
            ul { @for item in &items { li { (lines(item)) } } }
        }
    }
}

fn run(run: &Run) -> Markup {
    let able = |able| if able { "yes" } else { "not possible here" };
    html! {
        footer {
            h3 { "To repeat the run" }
            pre { (lines(&run.command)) }
            dl {
                @for machine in &run.machines {
                    dt { "Machine" }
                    dd { (line(&machine.cpu)) ", " (words::counted(machine.cores, "core")) ", " (line(&machine.system)) }
                    @if let Some(toolchain) = &machine.toolchain { dt { "Compiler" } dd { (line(toolchain)) } }
                    dt { "Control" }
                    dd { "Address randomisation off: " (able(machine.aslr_off)) ". Pinning to a core: " (able(machine.pinning)) "." }
                }
                dt { "Run" }
                dd { (line(&run.started)) ", seed " (run.seed) ", flagcost " (line(&run.version)) }
            }
        }
    }
}

//! Says where a change comes from, by matching the sides' functions by name.

use std::collections::{BTreeMap, BTreeSet};

use flagcost_reports::model::{Caveat, Evidence, Metric, Share, Sides};

use super::profile::Profile;
use crate::observation::Observation;

/// An amount for each function, call stack, call site, section or crate.
pub type Amounts = BTreeMap<String, f64>;

/// The most entries that the results keep of one list, and of one benchmark's stacks.
const MOST_SHARES: usize = 30;
const MOST_STACKS: usize = 80;
/// A change counts as spread out if it is in this many functions, and the largest three make up less than this share.
const SPREAD: (usize, f64) = (6, 0.6);

const MOST_NAMED_LINES: usize = 3;
const LONGEST_WHOLE_NAME: usize = 60;

/// What criterion's `iter` methods are called in the evidence.
pub const LOOP: &str = "the benchmark's own loop";

/// A function's name for the evidence.
pub fn shown(name: String) -> String {
    if name.contains("criterion::bencher::") && name.contains("::iter") { LOOP.into() } else { name }
}

pub fn total(amounts: &Amounts) -> f64 {
    amounts.values().sum()
}

pub fn divided(amounts: &Amounts, divisor: f64) -> Amounts {
    amounts.iter().map(|(name, amount)| (name.clone(), amount / divisor)).collect()
}

/// The amounts of call `stacks`, by the function that each ends in.
pub fn by_function(stacks: &Amounts) -> Amounts {
    let mut functions = Amounts::new();
    for (stack, amount) in stacks {
        *functions.entry(stack.lines().last().unwrap_or_default().to_owned()).or_default() += amount;
    }
    functions
}

/// Both sides' amounts under each name.
pub fn matched(sides: &Sides<Amounts>) -> Vec<Share> {
    let names: BTreeSet<&String> = sides.off.keys().chain(sides.on.keys()).collect();
    names
        .into_iter()
        .map(|name| Share { name: name.clone(), off: sides.off.get(name).copied(), on: sides.on.get(name).copied() })
        .collect()
}

/// The names whose amounts differ, the largest difference first.
fn all_changed(sides: &Sides<Amounts>) -> Vec<Share> {
    let mut shares = matched(sides);
    shares.retain(|share| share.difference().abs() > 1e-9);
    shares.sort_by(|a, b| b.difference().abs().total_cmp(&a.difference().abs()));
    shares
}

/// The largest of [`all_changed`].
pub fn changed(sides: &Sides<Amounts>) -> Vec<Share> {
    all_changed(sides).into_iter().take(MOST_SHARES).collect()
}

/// A difference with its sign, whole if it is large.
pub fn signed(difference: f64) -> String {
    let rounded = if difference.abs() >= 100.0 { difference.round() } else { (difference * 100.0).round() / 100.0 };
    format!("{rounded:+}")
}

/// One launch's instructions. The `first` launch also gives the evidence.
pub fn instructions(
    benchmark: &str,
    profiles: Sides<Profile>,
    first: bool,
    one_codegen_unit: bool,
    on_side: &Sides<String>,
) -> Vec<Observation> {
    // Sums of fractions depend on their order, and an exact count must not.
    let totals = profiles.map(|profile| (profile.total().max(0.0) * 1e4).round() / 1e4);
    let mut observed = vec![Observation::count(benchmark, Metric::Instructions, totals)];
    if !first {
        return observed;
    }
    let stacks = profiles.map(Profile::by_stack);
    let (functions, mut stacks) = (all_changed(&stacks.map(by_function)), matched(&stacks));
    observed.push(Observation::Profiles { benchmark: benchmark.to_owned(), metric: Metric::Instructions, profiles });
    if functions.is_empty() {
        let same = |metric| Observation::caveat(Some(benchmark), Some(metric), Caveat::SameInstructions);
        observed.extend([Metric::Time, Metric::Instructions].map(same));
        return observed;
    }
    let size = |share: &Share| share.off.unwrap_or(0.0).max(share.on.unwrap_or(0.0));
    let weight =
        |share: &Share| size(share) / totals.off.max(1.0) + share.difference().abs() / functions[0].difference().abs();
    stacks.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    stacks.truncate(MOST_STACKS);
    observed.push(Observation::Evidence(Evidence {
        benchmark: benchmark.to_owned(),
        findings: sentences(&functions, totals, one_codegen_unit, on_side),
        functions: functions.into_iter().take(MOST_SHARES).collect(),
        stacks,
        ..Evidence::default()
    }));
    observed
}

/// Where a change of `net` lies, given the `leading` one of all the `shares` that changed.
fn place(leading: &Share, shares: &[Share], net: f64, on_side: &Sides<String>) -> String {
    let only = match (leading.off, leading.on) {
        (None, _) => Some(format!("only {}", on_side.on)),
        (_, None) => Some(format!("only {}", on_side.off)),
        _ => None,
    };
    let is_alone = shares.len() == 1;
    let details: Vec<String> = (!is_alone).then(|| signed(leading.difference())).into_iter().chain(only).collect();
    let details = if details.is_empty() { String::new() } else { format!(" ({})", details.join(", ")) };
    // A part that is larger than the whole makes no sense without what goes the other way.
    let against: Vec<&Share> = shares.iter().filter(|share| share.difference() * net < 0.0).collect();
    let offset = against.first().filter(|_| leading.difference().abs() > net.abs()).map_or(String::new(), |largest| {
        let others = if against.len() > 1 { format!(" and {} more", against.len() - 1) } else { String::new() };
        let sum = against.iter().map(|share| share.difference()).sum();
        format!(", offset by {} in {}{others}", signed(sum), brief(&largest.name))
    });
    format!("{} in {}{details}{offset}", if is_alone { "all" } else { "most" }, brief(&leading.name))
}

/// A function's name for a sentence: if it is long, without its generic arguments.
pub fn brief(name: &str) -> String {
    if name.len() <= LONGEST_WHOLE_NAME {
        return name.to_owned();
    }
    // In `<Type as Trait>::method`, the outermost brackets hold the name itself.
    let (mut depth, mut kept) = (if name.starts_with('<') { -1 } else { 0 }, String::new());
    for c in name.replace("->", "").chars() {
        depth += i32::from(c == '<');
        kept.extend((depth <= 0).then_some(c));
        depth -= i32::from(c == '>');
        depth = if kept.len() > 1 { depth.max(0) } else { depth };
    }
    kept.replace("::::", "::").trim_end_matches("::").to_owned()
}

fn sentences(functions: &[Share], totals: Sides<f64>, one_codegen_unit: bool, on_side: &Sides<String>) -> Vec<String> {
    let net = totals.on - totals.off;
    let Some(leading) = functions.iter().find(|share| share.difference() * net > 0.0) else {
        return vec!["Instructions moved between functions, and their total is the same.".into()];
    };
    let share = match net.abs() / totals.off * 100.0 {
        ..0.1 => ", under 0.1% of the benchmark".into(),
        percent if percent.is_finite() => format!(", {percent:.1}% of the benchmark"),
        _ => String::new(),
    };
    let mut sentences =
        vec![format!("{} instructions{share}, {}.", signed(net), place(leading, functions, net, on_side))];
    // Code that only one side runs, or that is in a C library, was not moved by the compiler.
    let is_recompiled = |share: &&Share| share.off.is_some() && share.on.is_some() && share.name.contains("::");
    let functions: Vec<Share> = functions.iter().filter(is_recompiled).cloned().collect();
    let functions = functions.as_slice();
    let moved = |shares: &[Share]| shares.iter().map(|share| share.difference().abs()).sum::<f64>();
    // More of the same work is spread too, but moves every function the same way.
    let goes_both_ways = moved(functions) > 1.5 * net.abs();
    if goes_both_ways
        && functions.len() >= SPREAD.0
        && moved(&functions[..3]) < SPREAD.1 * moved(functions)
        && !one_codegen_unit
    {
        let count = functions.len();
        sentences.push(format!("The change is spread over {count} functions, as when the compiler splits its work differently. Try --codegen-units 1."));
    }
    sentences
}

/// Says on which of the changed `lines` a change of `net` lies. They are of `metric`.
pub fn line_sentence(lines: &[Share], net: f64, metric: &Metric) -> Option<String> {
    let leading = lines.iter().filter(|line| line.difference() * net > 0.0).take(MOST_NAMED_LINES);
    // Samples come from one run of each side, which finds a place but is too noisy for a size.
    let named = leading.map(|line| match metric {
        Metric::Time => line.name.clone(),
        _ => format!("{} ({})", line.name, signed(line.difference())),
    });
    let named = named.collect::<Vec<_>>().join(", ");
    (!named.is_empty())
        .then(|| format!("By line, the {metric} {} most at {named}.", if net > 0.0 { "rose" } else { "fell" }))
}

/// The call `sites` whose bytes changed, with a sentence on what was done with those.
fn changed_sites(
    benchmark: &str,
    sites: &Sides<Amounts>,
    verb: &str,
    on_side: &Sides<String>,
) -> (Evidence, Vec<Share>) {
    let (net, sites) = (total(&sites.on) - total(&sites.off), changed(sites));
    // Inlining moves bytes from one site to another, so the largest difference need not be the way that the total went.
    let leading = sites.iter().find(|site| site.difference() * net > 0.0);
    let findings =
        leading.map(|leading| format!("{} bytes {verb}, {}.", signed(net), place(leading, &sites, net, on_side)));
    let sites = if findings.is_some() { sites } else { Vec::new() };
    (Evidence { benchmark: benchmark.to_owned(), findings: Vec::from_iter(findings), ..Evidence::default() }, sites)
}

pub fn allocation_sites(benchmark: &str, sites: &Sides<Amounts>, on_side: &Sides<String>) -> Observation {
    let (evidence, allocation_sites) = changed_sites(benchmark, sites, "allocated", on_side);
    Observation::Evidence(Evidence { allocation_sites, ..evidence })
}

pub fn retained_sites(benchmark: &str, sites: &Sides<Amounts>, on_side: &Sides<String>) -> Observation {
    let (evidence, retained_sites) = changed_sites(benchmark, sites, "kept", on_side);
    Observation::Evidence(Evidence { retained_sites, ..evidence })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn said(off: &[(&str, f64)], on: &[(&str, f64)]) -> Vec<String> {
        let sides = Sides { off, on }
            .map(|amounts| amounts.iter().map(|(name, amount)| (name.to_string(), *amount)).collect::<Amounts>());
        let labels = Sides { off: "base".into(), on: "change".into() };
        let on_side = Sides::new(|side| flagcost_reports::model::on_side(Some(&labels), side));
        sentences(&all_changed(&sides), sides.map(total), false, &on_side)
    }

    #[test]
    fn the_sentence_names_the_function_and_its_share() {
        assert_eq!(
            said(&[("add", 736.0)], &[("add", 736.0), ("infer", 14.0)]),
            ["+14 instructions, 1.9% of the benchmark, all in infer (only on the change side)."]
        );
        assert_eq!(
            said(&[("a", 50.0), ("b", 50.0)], &[("a", 20.0), ("b", 60.0)]),
            ["-20 instructions, 20.0% of the benchmark, most in a (-30), offset by +10 in b."]
        );
    }

    #[test]
    fn a_long_name_loses_its_generic_arguments_and_their_colons() {
        let arguments = "A".repeat(LONGEST_WHOLE_NAME);
        assert_eq!(brief(&format!("text::distance::<{arguments}, char>")), "text::distance");
        assert_eq!(brief(&format!("text::Reader::<{arguments}>::next")), "text::Reader::next");
    }

    #[test]
    fn a_change_in_many_functions_suggests_one_codegen_unit() {
        let names = ["a::f", "b::f", "c::f", "d::f", "e::f", "f::f", "g::f"];
        let off = names.map(|name| (name, 10.0));
        assert!(
            said(&off, &names.map(|name| (name, if name < "e" { 11.0 } else { 9.0 })))[1].contains("--codegen-units 1")
        );
        assert_eq!(said(&off, &names.map(|name| (name, 11.0))).len(), 1);
        assert_eq!(said(&off[..3], &off[3..]).len(), 1);
    }

    #[test]
    fn a_long_name_loses_its_generic_arguments() {
        let long = "some::rather::long::Name<With,Its<Own>,Arguments>";
        assert_eq!(brief(&format!("tree::<impl {long}>::remove")), "tree::remove");
        assert_eq!(brief(&format!("<Map<{long}> as Iterator>::fold<fn() -> T>")), "<Map as Iterator>::fold");
        assert_eq!(brief("Vec<T>::push"), "Vec<T>::push");
    }
}

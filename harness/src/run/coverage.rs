//! Says which benchmarks run the machine code that differs between the sides, and which of it none runs.

use std::collections::{BTreeSet, HashSet};

use flagcost_reports::model::{Coverage, Direction, Metric, Row, Side, Sides, Verdict};
use layout::binary::changes::changed_functions;
use layout::binary::symbols::{crate_of, plain_name};
use layout::link;

use super::explain::NOTABLE;
use super::target::Target;
use crate::executable::Executable;
use crate::instruments::profile::{Code, Profile};

/// What is known of a comparison's targets so far.
#[derive(Default)]
pub struct Tally {
    coverage: Coverage,
    has_changes: bool,
    is_traced: bool,
    /// The project's own functions that both sides have, and that differ.
    changed: BTreeSet<String>,
    /// The functions that ran by themselves, and the last names of those that ran inlined.
    ran: HashSet<String>,
}

impl Tally {
    /// `rows` are those of `target`, which still has its profiles.
    pub fn add(&mut self, target: &Target, rows: &[&Row], sides: &Sides<Executable>, code: &Sides<Code>) {
        let links: Sides<Vec<&link::Record>> =
            sides.map(|side| side.products.iter().filter_map(|it| it.link.as_ref()).chain(&side.link).collect());
        let is_known = Side::BOTH.iter().all(|side| !links[*side].is_empty());
        let changed = if is_known { changed_functions(links.map(Vec::as_slice)) } else { Sides::default() };
        self.has_changes |= changed != Sides::default();
        let own = Sides::new(|side| own_functions(&changed[side], &code[side]));
        self.changed.extend(own.off.intersection(&own.on).cloned());
        for benchmark in target.working() {
            let profiles = counted_profiles(target, &benchmark).filter(|_| is_known);
            self.is_traced |= profiles.is_some();
            let runs_changes = profiles.map(|profiles| {
                Side::BOTH.map(|side| self.add_run(&profiles[side], &code[side], &changed[side])).contains(&true)
            });
            // The same code does other work where the flag has changed its data.
            let differs = |row: &&Row| {
                let is_counted = row.exact || row.metric == Metric::Instructions;
                let is_notable = row.change.is_none_or(|change| change.abs() >= NOTABLE);
                let is_sure = (is_counted && is_notable) || row.verdict == Some(Verdict::Over);
                row.benchmark == benchmark && row.direction != Direction::None && is_sure
            };
            let Coverage { reaching, missing, untraced, .. } = &mut self.coverage;
            match runs_changes {
                _ if rows.iter().any(differs) => reaching.push(benchmark),
                Some(true) => reaching.push(benchmark),
                Some(false) => missing.push(benchmark),
                None => untraced.push(benchmark),
            }
        }
    }

    /// Notes the functions that a profile ran, and tells whether one of them is `changed`.
    fn add_run(&mut self, profile: &Profile, code: &Code, changed: &BTreeSet<String>) -> bool {
        let symbols: HashSet<&String> = profile.instructions.keys().flat_map(|at| code.symbols(*at)).collect();
        self.ran.extend(symbols.iter().map(|symbol| source_name(&plain_name(symbol))));
        for mut frames in profile.instructions.keys().map(|at| code.frames(*at)) {
            frames.pop();
            self.ran.extend(frames.iter().map(|inlined| last_name(&source_name(&inlined.function)).to_owned()));
        }
        symbols.iter().any(|symbol| changed.contains(*symbol))
    }

    pub fn finish(self) -> Option<Coverage> {
        let is_unreached = |name: &&String| !self.ran.contains(*name) && !self.ran.contains(last_name(name));
        let unreached_functions = self.changed.iter().filter(is_unreached).cloned().collect();
        (self.has_changes && self.is_traced).then_some(Coverage { unreached_functions, ..self.coverage })
    }
}

fn counted_profiles<'a>(target: &'a Target, benchmark: &str) -> Option<&'a Sides<Profile>> {
    let profiles = target.record.profiles.get(&(benchmark.to_owned(), Metric::Instructions));
    profiles.filter(|profiles| !profiles.off.instructions.is_empty() || !profiles.on.instructions.is_empty())
}

/// The names of those `symbols` that are the project's: in Rust by their crate, and otherwise by their source.
fn own_functions(symbols: &BTreeSet<String>, code: &Code) -> BTreeSet<String> {
    let is_own_crate = |name: &String| crate_of(name).is_some_and(|name| code.project().crates.contains(name));
    let of_crates = symbols.iter().map(|symbol| plain_name(symbol)).filter(is_own_crate);
    let of_sources = code.entries().filter(|(at, function)| {
        symbols.contains(&function.symbol) && code.line(*at).is_some_and(|line| !line.file.ends_with(".rs"))
    });
    of_crates.chain(of_sources.map(|(_, function)| plain_name(&function.symbol))).map(|it| source_name(&it)).collect()
}

/// The name of the function as it was written, of which `name` is a closure or a part that the compiler split off.
fn source_name(name: &str) -> String {
    ["::{", " [clone ", ".cold", ".part", ".isra", ".constprop"]
        .iter()
        .fold(name, |name, mark| name.split(mark).next().unwrap_or(name))
        .to_owned()
}

/// A function's name without its path, its parameters and its generic arguments. Tables of lines may hold no more.
fn last_name(name: &str) -> &str {
    let (mut depth, mut start, mut end) = (0, 0, None);
    for (at, c) in name.char_indices() {
        match c {
            '<' | '(' => (end, depth) = (end.or(Some(at)), depth + 1),
            '>' | ')' if !name[..at].ends_with('-') => depth -= 1,
            ':' if depth == 0 && !name[at..].trim_start_matches(':').starts_with('<') => (start, end) = (at + 1, None),
            _ => {}
        }
    }
    name[start..end.unwrap_or(name.len())].trim_end_matches(':')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_function_has_one_last_name() {
        for name in [
            "scale",
            "scale<alloc::vec::Vec<f32>>",
            "a::b::scale::<f32>",
            "<a::T as b::U<fn() -> c::V>>::scale::{{closure}}",
            "ns::scale(std::vector<int> const&) [clone .cold]",
            "scale.part",
        ] {
            assert_eq!(last_name(&source_name(name)), "scale", "{name}");
        }
    }
}

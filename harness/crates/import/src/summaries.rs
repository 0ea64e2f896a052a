//! The text that `cargo bench` prints, under criterion or libtest: an estimate and its spread for each benchmark.
//!
//! The samples are gone, so a run has three values: the estimate, and that plus and minus the spread. They give a wider
//! interval than the samples would have.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use flagcost_reports::model::{Failure, Unit};
use regex::Regex;

use super::{Contents, Format, Hints, Measured, Recording, quantity, units};

pub const CRITERION: Format =
    Format { name: "criterion's text", recognises: |text| ESTIMATE.is_match(text), read: criterion };
/// The bencher crate prints it too, and so does criterion with `--output-format bencher`.
pub const LIBTEST: Format = Format { name: "libtest's text", recognises: |text| MEDIAN.is_match(text), read: libtest };

/// A change from a baseline has the same form, with percentages and so without units.
static ESTIMATE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"time:\s+\[([\d.]+)\s(\S+)\s([\d.]+)\s(\S+)\s([\d.]+)\s(\S+)\]").expect("the pattern is well formed")
});
static MEDIAN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"bench:\s+([\d,.]+)\sns/iter\s\(\+/-\s([\d,.]+)\)").expect("the pattern is well formed")
});

/// The benchmarks of a text so far.
struct Summaries<'a> {
    recording: Recording,
    places: HashMap<String, usize>,
    hints: &'a Hints,
}

impl<'a> Summaries<'a> {
    /// Those of `text`, with none yet but its failures.
    fn new(text: &str, hints: &'a Hints) -> Summaries<'a> {
        let is_failure = |line: &str| {
            line.starts_with("test result: FAILED")
                || line.starts_with("error: bench failed")
                || (line.starts_with("thread 'main'") && line.contains(" panicked at "))
        };
        let failure = |(line, number): (&str, usize)| {
            is_failure(line).then(|| Failure { reason: format!("line {number}: `{line}`"), ..Failure::default() })
        };
        let failed = text.lines().zip(1..).filter_map(failure).collect();
        Summaries { recording: Recording { failed, ..Recording::default() }, places: HashMap::new(), hints }
    }

    fn add(&mut self, name: &str, unit: Unit, [estimate, spread, step]: [f64; 3]) {
        let (spread, benchmarks) = (spread.min(estimate), &mut self.recording.benchmarks);
        let run = vec![estimate - spread, estimate, estimate + spread];
        match self.places.get(name).filter(|_| !self.hints.is_one_run) {
            Some(&place) => benchmarks[place].values.push(run),
            None => {
                self.places.insert(name.to_owned(), benchmarks.len());
                benchmarks.push(Measured { step, ..Measured::new(name, unit, vec![run], "more runs in the file") });
            }
        }
    }
}

/// A log that is copied from a web page has no-break spaces.
fn with_plain_spaces(text: &str) -> String {
    text.replace('\u{a0}', " ")
}

fn criterion(text: &str, hints: &Hints) -> Result<Contents> {
    let text = &with_plain_spaces(text);
    let (mut summaries, mut above) = (Summaries::new(text, hints), "");
    for (line, number) in text.lines().zip(1..) {
        if let Some(found) = ESTIMATE.captures(line) {
            let value = |at: usize| {
                let value: f64 = found[at].parse().with_context(|| format!("line {number}: `{}`", &found[at]))?;
                anyhow::Ok(value * units::base(&found[at + 1]).0)
            };
            let (low, estimate, high) = (value(1)?, value(3)?, value(5)?);
            // A long name has a line of its own.
            let name = Some(line[..found.get_match().start()].trim()).filter(|name| !name.is_empty());
            let spread = (estimate - low).max(high - estimate);
            summaries.add(name.unwrap_or(above.trim()), units::base(&found[4]).1, [estimate, spread, 0.0]);
        }
        above = line;
    }
    Ok(Contents::Unpaired(summaries.recording))
}

fn libtest(text: &str, hints: &Hints) -> Result<Contents> {
    let text = &with_plain_spaces(text);
    let (mut summaries, mut name) = (Summaries::new(text, hints), None);
    for (line, number) in text.lines().zip(1..) {
        // What a benchmark prints comes between its name and its result.
        name = line.strip_prefix("test ").and_then(|rest| Some(rest.split_once(" ... ")?.0.trim())).or(name);
        if let Some(found) = MEDIAN.captures(line) {
            let unknown = || format!("line {number}: `{}` is not a benchmark's name and its time", line.trim());
            let value = |at: usize| found[at].replace(',', "").parse::<f64>().with_context(unknown);
            let values = [value(1)?, value(2)?, quantity::step(&found[1])];
            summaries.add(name.take().with_context(unknown)?, Unit::Nanoseconds, values);
        }
    }
    Ok(Contents::Unpaired(summaries.recording))
}

//! The text that `go test -bench` prints: a line for each run, with a name, a count, and values with their units.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use flagcost_reports::model::{Failure, Metric, Unit};
use regex::Regex;
use serde::Deserialize;

use super::{Contents, Format, Measured, Recording, units};

pub const FORMAT: Format = Format {
    name: "the text or JSON of `go test -bench`",
    recognises: |text| {
        let is_result = |line: &str| line.contains("Benchmark") && !figures(line).is_empty();
        without_events(text).lines().any(is_result)
    },
    read: |text, _| read(&without_events(text)),
};

/// A line of `go test -json`, which wraps the text in pieces.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    #[serde(rename = "Action")]
    _action: String,
    #[serde(default)]
    output: String,
}

fn without_events(text: &str) -> String {
    let unwrapped = |line: &str| serde_json::from_str(line).map_or_else(|_| line.to_owned(), |it: Event| it.output);
    text.split_inclusive('\n').map(unwrapped).collect()
}

/// The name that a line gives. What a benchmark prints can come before it, but only a name is followed by a tab.
fn name(line: &str) -> Option<&str> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\s*(Benchmark\S*)|(Benchmark\S*) *\t").expect("the pattern is well formed"));
    NAME.captures(line).map(|found| found.extract::<1>().1[0])
}

/// The values and units that end a line of results. They are read from its end, since the benchmark can print into it.
fn figures(line: &str) -> Vec<(f64, &str)> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let (_, pairs) = words.as_rchunks();
    let pairs = pairs
        .iter()
        .rev()
        .map_while(|[value, unit]: &[&str; 2]| value.parse().ok().zip(unit.parse::<f64>().is_err().then_some(*unit)));
    let mut figures: Vec<_> = pairs.collect();
    figures.reverse();
    let count = words.iter().rev().nth(2 * figures.len());
    let has_count = count.is_some_and(|count| count.ends_with(|c: char| c.is_ascii_digit()));
    let is_gos = figures.iter().any(|(_, unit)| unit.ends_with("/op")) || line.matches('\t').count() > 1;
    if has_count && is_gos { figures } else { Vec::new() }
}

fn read(text: &str) -> Result<Contents> {
    let mut recording = Recording::default();
    let (mut package, mut places) = (None, HashMap::new());
    let mut unfinished: Option<&str> = None;
    for (line, number) in text.lines().zip(1..) {
        package = line.strip_prefix("pkg:").map(str::trim).or(package);
        if line.starts_with("--- FAIL") || line.starts_with("FAIL\t") || line.starts_with("panic:") {
            recording
                .failed
                .push(Failure { reason: format!("line {number}: `{}`", line.trim()), ..Failure::default() });
        } else if line.starts_with("--- SKIP") {
            recording.warnings.push(format!("Line {number} says `{}`.", line.trim()));
        }
        // What a benchmark prints comes between its name and its results.
        unfinished = name(line).or(unfinished);
        let figures = figures(line);
        let has_count = line.split_whitespace().nth(1).is_some_and(|word| word.parse::<u64>().is_ok());
        ensure!(
            !(figures.is_empty() && line.starts_with("Benchmark") && has_count && line.contains("/op")),
            "line {number}: `{}` has something that is not a value with its unit",
            line.trim()
        );
        let Some(name) = unfinished.take_if(|_| !figures.is_empty()) else { continue };
        // A benchmark that hides its time is judged by the first figure that it reports instead.
        let main = figures.iter().position(|(_, unit)| *unit == "ns/op").unwrap_or(0);
        for (at, (value, unit)) in figures.into_iter().enumerate() {
            let (metric, (factor, base)) = match unit {
                "ns/op" => (None, (1.0, Unit::Nanoseconds)),
                other if at == main => (None, units::base(other)),
                "B/op" => (Some(Metric::AllocatedBytes), (1.0, Unit::Bytes)),
                "allocs/op" => (Some(Metric::Allocations), (1.0, Unit::Count)),
                other => (Some(Metric::Figure(other.to_owned())), units::base(other)),
            };
            let place = *places.entry((package, name.to_owned(), metric.clone())).or_insert(recording.benchmarks.len());
            if place == recording.benchmarks.len() {
                let measured = Measured::new(name, base, vec![Vec::new()], "`go test -count 10`");
                recording.benchmarks.push(Measured { metric, package: package.map(String::from), ..measured });
            }
            recording.benchmarks[place].values[0].push(value * factor);
        }
    }
    Ok(Contents::Unpaired(recording))
}

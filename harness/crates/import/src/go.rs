//! The text that `go test -bench` prints: a line for each run, with a name, a count, and values with their units.

use std::collections::HashMap;

use anyhow::{Context, Result};
use flagcost_reports::model::{Failure, Metric, Unit};

use super::{Contents, Format, Measured, Recording, units};

pub const FORMAT: Format = Format {
    name: "the text of `go test -bench`",
    recognises: |text| text.lines().any(|line| result(line).is_some()),
    read: |text, _| read(text),
};

/// The name in a line of results, and the words after its count of iterations.
fn result(line: &str) -> Option<(&str, Vec<&str>)> {
    let mut words = line.split_whitespace();
    let name = words.next().filter(|name| name.starts_with("Benchmark") && line.contains("/op"))?;
    words.next()?.parse::<u64>().ok()?;
    Some((name, words.collect()))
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
        let joined = unfinished.map(|name| format!("{name} {line}"));
        let Some((name, words)) = result(line).or_else(|| result(joined.as_deref()?)) else {
            unfinished = line.split_whitespace().next().filter(|name| name.starts_with("Benchmark")).or(unfinished);
            continue;
        };
        unfinished = None;
        for pair in words.chunks(2) {
            let value = pair[0].parse::<f64>().ok().zip(pair.get(1));
            let (value, unit) =
                value.with_context(|| format!("line {number}: `{}` is not a value with its unit", pair.join(" ")))?;
            let (metric, (factor, base)) = match *unit {
                "ns/op" => (None, (1.0, Unit::Nanoseconds)),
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

//! Google Benchmark's CSV, and the table that it prints by default. Both name an aggregate only by a suffix.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;

use super::Run;
use crate::quantity;

pub const CSV_HEADER: &str = "name,iterations,real_time,cpu_time,time_unit,";

pub static CONSOLE_HEADER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^Benchmark +Time +CPU +Iterations").expect("the pattern is well formed"));

pub fn csv(text: &str) -> Result<Vec<Run>> {
    // A name is always quoted, which tells its line from what else the program prints.
    let lines: Vec<&str> = text.lines().filter(|line| line.starts_with('"')).collect();
    let lines = lines.join("\n");
    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(lines.as_bytes());
    let mut runs = Vec::new();
    for record in reader.records() {
        let record = record.context("it is not the CSV that Google Benchmark writes")?;
        let number = |at: usize| record.get(at)?.parse::<f64>().ok();
        let time = |at: usize| Some(number(at)? * quantity::nanoseconds_in(record.get(4)?)?);
        let message = |has_failed: &str| record.get(9).filter(|_| &record[8] == has_failed).map(String::from);
        let run = Run {
            name: record[0].to_owned(),
            error: message("true"),
            skipped: message("false"),
            iterations: number(1),
            real_time: time(2),
            cpu_time: time(3),
            ..Run::default()
        };
        runs.extend((run.iterations.is_some() || run.error.is_some() || run.skipped.is_some()).then_some(run));
    }
    Ok(with_aggregates(runs))
}

pub fn console(text: &str) -> Result<Vec<Run>> {
    let row = Regex::new(
        r"(?m)^(\S.*?) +(?:([\d.e+]+) ([num]?s) +([\d.e+]+) [num]?s +(\d+)|ERROR OCCURRED: '(.*)'|SKIPPED: '(.*)')",
    )?;
    let run = |found: regex::Captures<'_>| {
        let text = |at: usize| found.get(at).map(|part| part.as_str());
        let number = |at: usize| text(at)?.parse::<f64>().ok();
        let unit = text(3).and_then(quantity::nanoseconds_in).unwrap_or_default();
        Run {
            name: found[1].to_owned(),
            error: text(6).map(String::from),
            skipped: text(7).map(String::from),
            iterations: number(5),
            real_time: number(2).map(|time| time * unit),
            cpu_time: number(4).map(|time| time * unit),
            step: text(2).map_or(0.0, quantity::step) * unit,
            ..Run::default()
        }
    };
    Ok(with_aggregates(row.captures_iter(text).map(run).collect()))
}

/// Tells aggregates by their names, and gives each benchmark its place among its namesakes.
fn with_aggregates(mut runs: Vec<Run>) -> Vec<Run> {
    let repeated: HashSet<String> =
        runs.iter().filter_map(|run| Some(run.name.strip_suffix("_stddev")?.to_owned())).collect();
    let mut ended: HashMap<String, usize> = HashMap::new();
    // The mean comes first. The rest follow it, and like it have the repetitions as their iterations.
    let mut mean: Option<Run> = None;
    for run in &mut runs {
        let is_further =
            |mean: &Run| mean.iterations == run.iterations && run.name.starts_with(&format!("{}_", mean.name));
        mean = mean.filter(is_further);
        if let Some(mean) = &mean {
            let aggregate = run.name[mean.name.len() + 1..].to_owned();
            (run.aggregate, run.name, run.place) = (Some(aggregate), mean.name.clone(), mean.place);
            continue;
        }
        if let Some(name) = run.name.strip_suffix("_mean").filter(|name| repeated.contains(*name)) {
            (run.aggregate, run.name) = (Some("mean".into()), name.to_owned());
        }
        let ended = ended.entry(run.name.clone()).or_default();
        run.place[0] = *ended;
        *ended += usize::from(run.aggregate.is_some() || !repeated.contains(&run.name));
        mean = run.aggregate.is_some().then(|| run.clone());
    }
    runs
}

//! What Google Benchmark's three reporters write: JSON, CSV, and the table for a console.

mod json;
mod text;

use std::collections::HashMap;

use anyhow::Result;
use flagcost_reports::model::{Failure, Metric, Unit};

use super::{Contents, Format, Hints, Measured, Recording, is_json_with};

pub(super) const FORMAT: Format = Format {
    name: "Google Benchmark's JSON, CSV and text",
    recognises: |text| is_precise(text) || text::CONSOLE_HEADER.is_match(text),
    read,
};

/// One repetition of a benchmark, or a summary of them.
#[derive(Clone, Default)]
pub struct Run {
    /// The benchmark's, without that of an aggregate.
    pub name: String,
    /// Where its benchmark was registered, which tells namesakes apart.
    pub place: [usize; 2],
    /// Such as `mean`, if it sums up several repetitions.
    pub aggregate: Option<String>,
    /// Why it failed, if it did.
    pub error: Option<String>,
    /// Why it was skipped, if it was.
    pub skipped: Option<String>,
    /// In one repetition.
    pub iterations: Option<f64>,
    /// An iteration's nanoseconds by the wall clock, or by the benchmark's own.
    pub real_time: Option<f64>,
    /// An iteration's nanoseconds of CPU time.
    pub cpu_time: Option<f64>,
    step: f64,
}

fn is_json(text: &str) -> bool {
    is_json_with(text, &["context", "benchmarks"])
}

/// Whether `text` is from one of the reporters that keep the digits of a time.
pub fn is_precise(text: &str) -> bool {
    is_json(text) || text.contains(text::CSV_HEADER)
}

/// Whether the benchmark of this `name` has asked for the CPU time of its whole process.
pub fn measures_process(name: &str) -> bool {
    name.split('/').any(|part| part == "process_time")
}

/// The runs of each benchmark, in the order that the benchmarks first appear.
pub fn runs(text: &str) -> Result<Vec<Vec<Run>>> {
    let all = match text {
        _ if is_json(text) => json::runs(text),
        _ if is_precise(text) => text::csv(text),
        _ => text::console(text),
    };
    let (mut grouped, mut places): (Vec<Vec<Run>>, HashMap<_, usize>) = Default::default();
    // A fit of the complexity is no benchmark.
    for run in all?.into_iter().filter(|run| !matches!(run.aggregate.as_deref(), Some("BigO" | "RMS"))) {
        let place = *places.entry((run.name.clone(), run.place)).or_insert(grouped.len());
        grouped.resize_with(grouped.len().max(place + 1), Vec::new);
        grouped[place].push(run);
    }
    Ok(grouped)
}

fn read(text: &str, hints: &Hints) -> Result<Contents> {
    let mut recording = Recording::default();
    for runs in runs(text)? {
        let name = &runs[0].name;
        if let Some(message) = runs.iter().find_map(|run| run.error.as_ref()) {
            let reason = format!("the benchmark reported an error: {message}");
            recording.failed.push(Failure { benchmark: Some(name.clone()), reason, ..Failure::default() });
        } else if let Some(message) = runs.iter().find_map(|run| run.skipped.as_ref()) {
            recording.warnings.push(format!("`{name}` was skipped: {message}"));
        } else {
            let aggregate = runs.iter().all(|run| run.aggregate.is_some()).then_some("mean");
            let kept = || runs.iter().filter(|run| run.aggregate.as_deref() == aggregate);
            let option = "`--benchmark_repetitions=10`, and without `--benchmark_report_aggregates_only`";
            let measured = |time: fn(&Run) -> Option<f64>| Measured {
                step: kept().map(|run| run.step).fold(0.0, f64::max),
                ..Measured::new(name, Unit::Nanoseconds, vec![kept().filter_map(time).collect()], option)
            };
            recording.benchmarks.push(measured(|run| run.real_time));
            let of_process = || Measured { metric: Some(Metric::CpuTime), ..measured(|run| run.cpu_time) };
            recording.benchmarks.extend((hints.is_one_run && measures_process(name)).then(of_process));
        }
    }
    Ok(Contents::Unpaired(recording))
}

//! The JSON that Google Benchmark writes with `--benchmark_out`.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use flagcost_reports::model::{Failure, Unit};
use regex::Regex;
use serde::Deserialize;

use super::{Contents, Format, Measured, Recording, is_json_with};
use crate::quantity;
use judge::unpaired::Runs;

pub(super) const FORMAT: Format =
    Format { recognises: |text| is_json_with(text, &["context", "benchmarks"]), read: |text, _| read(text) };

#[derive(Deserialize)]
struct Export {
    benchmarks: Vec<Run>,
}

/// One repetition of a benchmark, or a summary of them.
#[derive(Deserialize)]
pub struct Run {
    name: String,
    run_name: Option<String>,
    /// Together these are a benchmark's place, which tells those of one name apart.
    family_index: Option<usize>,
    per_family_instance_index: Option<usize>,
    /// Such as `mean`, if it sums up several repetitions.
    pub aggregate_name: Option<String>,
    /// Why it failed, if it did.
    pub error_message: Option<String>,
    /// Why it was skipped, if it was.
    pub skip_message: Option<String>,
    /// In one repetition.
    pub iterations: Option<f64>,
    real_time: Option<f64>,
    time_unit: Option<String>,
}

impl Run {
    /// The benchmark's name, without that of an aggregate.
    pub fn name(&self) -> &str {
        self.run_name.as_deref().unwrap_or(&self.name)
    }

    /// Where its benchmark was registered, which tells namesakes apart.
    pub fn place(&self) -> (Option<usize>, Option<usize>) {
        (self.family_index, self.per_family_instance_index)
    }

    /// An iteration's wall time.
    pub fn nanoseconds(&self) -> Option<f64> {
        Some(self.real_time? * quantity::nanoseconds_in(self.time_unit.as_deref()?)?)
    }
}

/// The runs of each benchmark, in the order that the benchmarks first appear.
pub fn runs(text: &str) -> Result<Vec<Vec<Run>>> {
    // It writes NaN and Infinity, and groups digits if the program's locale does. None of that is JSON.
    static ODD_NUMBER: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(
            r#"(?m)^(\s*"[^"\n]*": )(?:-?(?:NaN|Infinity|nan|inf)|(-?\d{1,3}(?:[,.'\u{202f}\u{a0} ]\d{3})+))(,?)$"#,
        )
    });
    let text = ODD_NUMBER.as_ref().map_err(Clone::clone)?.replace_all(text, |found: &regex::Captures<'_>| {
        let number = found
            .get(2)
            .map_or("null".into(), |number| number.as_str().replace(|c: char| !c.is_ascii_digit() && c != '-', ""));
        // A time such as 1.500 has a fraction, and is left alone.
        let is_time = found[1].contains("_time") && found.get(2).is_some();
        if is_time { found[0].to_owned() } else { format!("{}{number}{}", &found[1], &found[3]) }
    });
    let Export { benchmarks } =
        serde_json::from_str(&text).context("it is not what Google Benchmark writes, or it was cut short")?;
    let (mut grouped, mut places): (Vec<Vec<Run>>, HashMap<_, usize>) = Default::default();
    // A fit of the complexity is no benchmark.
    for run in benchmarks.into_iter().filter(|run| !matches!(run.aggregate_name.as_deref(), Some("BigO" | "RMS"))) {
        let place = *places
            .entry((run.name().to_owned(), run.family_index, run.per_family_instance_index))
            .or_insert(grouped.len());
        grouped.resize_with(grouped.len().max(place + 1), Vec::new);
        grouped[place].push(run);
    }
    Ok(grouped)
}

fn read(text: &str) -> Result<Contents> {
    let mut recording = Recording::default();
    for runs in runs(text)? {
        let name = runs[0].name();
        if let Some(message) = runs.iter().find_map(|run| run.error_message.as_ref()) {
            let reason = format!("the benchmark reported an error: {message}");
            recording.failed.push(Failure { benchmark: Some(name.to_owned()), reason, ..Failure::default() });
        } else if let Some(message) = runs.iter().find_map(|run| run.skip_message.as_ref()) {
            recording.warnings.push(format!("`{name}` was skipped: {message}"));
        } else {
            let times = |aggregate| {
                runs.iter()
                    .filter(|run| run.aggregate_name.as_deref() == aggregate)
                    .filter_map(Run::nanoseconds)
                    .collect::<Vec<_>>()
            };
            let values: Runs =
                vec![Some(times(None)).filter(|times| !times.is_empty()).unwrap_or_else(|| times(Some("mean")))];
            let option = "`--benchmark_repetitions=10`, and without `--benchmark_report_aggregates_only`";
            recording.benchmarks.push(Measured::new(name, Unit::Nanoseconds, values, option));
        }
    }
    Ok(Contents::Unpaired(recording))
}

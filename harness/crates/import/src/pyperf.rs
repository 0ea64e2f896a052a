//! The JSON that pyperf and pyperformance write with `-o`. Each worker process is a run.

use anyhow::{Context, Result};
use flagcost_reports::model::Unit;
use serde::Deserialize;

use super::{Contents, Format, Measured, Recording, is_json_with};

pub const FORMAT: Format = Format {
    name: "pyperf's JSON",
    recognises: |text| is_json_with(text, &["benchmarks", "runs", "values", "version"]),
    read: |text, _| read(text),
};

#[derive(Deserialize)]
struct Suite {
    benchmarks: Vec<Benchmark>,
    /// What all its benchmarks have in common.
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Benchmark {
    runs: Vec<Run>,
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
struct Metadata {
    name: Option<String>,
    unit: Option<Quantity>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Quantity {
    Second,
    Byte,
    Integer,
}

#[derive(Deserialize)]
struct Run {
    /// Each is for one loop. The run that finds the number of loops has none.
    #[serde(default)]
    values: Vec<f64>,
}

fn read(text: &str) -> Result<Contents> {
    let Suite { benchmarks, metadata: common } = serde_json::from_str(text).context("it is not what pyperf writes")?;
    let measured = |Benchmark { runs, metadata }| {
        let (factor, unit) = match metadata.unit.or(common.unit) {
            None | Some(Quantity::Second) => (1e9, Unit::Nanoseconds),
            Some(Quantity::Byte) => (1.0, Unit::Bytes),
            Some(Quantity::Integer) => (1.0, Unit::Count),
        };
        let runs = runs.iter().filter(|run| !run.values.is_empty());
        let runs = runs.map(|run| run.values.iter().map(|value| value * factor).collect()).collect();
        Measured::new(metadata.name.or(common.name.clone()).unwrap_or_default(), unit, runs, "`--processes 10`")
    };
    Ok(Contents::Unpaired(Recording {
        benchmarks: benchmarks.into_iter().map(measured).collect(),
        ..Recording::default()
    }))
}

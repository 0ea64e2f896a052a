//! The JSON that pytest-benchmark writes with `--benchmark-json` or `--benchmark-save`.

use anyhow::{Context, Result};
use flagcost_reports::model::Unit;
use serde::Deserialize;

use super::{Contents, Format, Measured, Recording, is_json_with};

pub const FORMAT: Format = Format {
    name: "pytest-benchmark's JSON",
    recognises: |text| is_json_with(text, &["benchmarks", "machine_info"]),
    read: |text, _| read(text),
};

#[derive(Deserialize)]
struct Export {
    benchmarks: Vec<Test>,
}

#[derive(Deserialize)]
struct Test {
    fullname: String,
    stats: Stats,
}

/// Seconds an iteration.
#[derive(Deserialize)]
struct Stats {
    mean: f64,
    data: Option<Vec<f64>>,
}

fn read(text: &str) -> Result<Contents> {
    let Export { benchmarks } = serde_json::from_str(text).context("it is not what pytest-benchmark writes")?;
    let measured = |Test { fullname, stats }| {
        let times = stats.data.unwrap_or(vec![stats.mean]).iter().map(|seconds| seconds * 1e9).collect();
        Measured::new(fullname, Unit::Nanoseconds, vec![times], "`--benchmark-save-data` or `--benchmark-json`")
    };
    Ok(Contents::Unpaired(Recording {
        benchmarks: benchmarks.into_iter().map(measured).collect(),
        ..Recording::default()
    }))
}

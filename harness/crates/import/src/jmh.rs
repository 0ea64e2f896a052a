//! The JSON that JMH writes with `-rf json`. Each fork is a run.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use flagcost_reports::model::Unit;
use serde::Deserialize;

use super::{Contents, Format, Measured, Recording, is_json_with, units};
use crate::quantity;
use judge::unpaired::Runs;

pub const FORMAT: Format = Format {
    name: "JMH's JSON",
    recognises: |text| is_json_with(text, &["primaryMetric"]),
    read: |text, _| read(text),
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Benchmark {
    benchmark: String,
    mode: String,
    #[serde(default)]
    params: BTreeMap<String, String>,
    primary_metric: Score,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Score {
    score: f64,
    score_unit: String,
    /// By fork, each iteration's score.
    #[serde(default)]
    raw_data: Runs,
    /// In the mode `sample`: by fork and iteration, each time with how often it was seen.
    #[serde(default)]
    raw_data_histogram: Vec<Vec<Vec<(f64, f64)>>>,
}

fn read(text: &str) -> Result<Contents> {
    let benchmarks: Vec<Benchmark> = serde_json::from_str(text).context("it is not what JMH writes with `-rf json`")?;
    let has_modes = benchmarks.iter().any(|other| other.mode != benchmarks[0].mode);
    let measured = |Benchmark { benchmark, mode, params, primary_metric: score }| {
        let time = score
            .score_unit
            .strip_suffix("/op")
            .and_then(quantity::nanoseconds_in)
            .map(|factor| (factor, Unit::Nanoseconds));
        let rate = units::per_time(&score.score_unit).map(|(_, time)| (1e9 / time, Unit::Other("ops/s".into())));
        let (factor, unit) = time.or(rate).with_context(|| {
            format!("`{benchmark}` has the unit `{}`, which is neither a time nor a rate", score.score_unit)
        })?;
        let mean = |seen: &Vec<(f64, f64)>| {
            seen.iter().map(|(time, count)| time * count).sum::<f64>()
                / seen.iter().map(|(_, count)| count).sum::<f64>()
        };
        let sampled = score.raw_data_histogram.iter().map(|fork| fork.iter().map(mean).collect());
        let mut forks: Runs =
            score.raw_data.into_iter().chain(sampled).filter(|fork: &Vec<f64>| !fork.is_empty()).collect();
        forks.extend(forks.is_empty().then(|| vec![score.score]));
        forks.iter_mut().flatten().for_each(|value| *value *= factor);
        let details = params
            .iter()
            .map(|(name, value)| format!(" {name}={value}"))
            .chain(has_modes.then(|| format!(" ({mode})")));
        Ok(Measured::new(benchmark + &details.collect::<String>(), unit, forks, "`-f 3 -i 5`"))
    };
    Ok(Contents::Unpaired(Recording {
        benchmarks: benchmarks.into_iter().map(measured).collect::<Result<_>>()?,
        ..Recording::default()
    }))
}

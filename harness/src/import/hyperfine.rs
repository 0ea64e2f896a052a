//! The JSON that `hyperfine --export-json` writes. The first command is off, and each other one is compared with it.

use anyhow::{Context, Result, bail, ensure};
use flagcost_reports::model::{Sides, Unit};
use serde::Deserialize;

use super::{FEWEST_VALUES, Imported};

#[derive(Deserialize)]
struct Export {
    results: Vec<Timed>,
}

#[derive(Deserialize)]
struct Timed {
    command: String,
    /// Seconds.
    times: Vec<f64>,
    #[serde(default)]
    exit_codes: Vec<Option<i32>>,
}

pub fn parse(text: &str) -> Result<Vec<Imported>> {
    let Export { results } = serde_json::from_str(text).context("it is not what `hyperfine --export-json` writes")?;
    for Timed { command, times, exit_codes } in &results {
        ensure!(
            exit_codes.iter().all(|code| *code == Some(0)),
            "`{command}` failed in some runs, so its times are not those of its work"
        );
        ensure!(
            times.len() >= FEWEST_VALUES,
            "`{command}` has {} times; run it at least {FEWEST_VALUES} times",
            times.len()
        );
        ensure!(
            times.iter().all(|time| (0.0..1e9).contains(time)),
            "`{command}` has a time that is negative or beyond belief"
        );
    }
    let [off, others @ ..] = &results[..] else { bail!("it has no commands. Give hyperfine two: off, then on") };
    ensure!(!others.is_empty(), "it has one command. Give hyperfine two: off, then on");
    let imported = |on| {
        let sides = Sides { off, on };
        let values = sides.map(|timed| vec![timed.times.iter().map(|seconds| seconds * 1e9).collect()]);
        Imported {
            sides: sides.map(|timed| timed.command.clone()),
            unit: Unit::Nanoseconds,
            benchmarks: vec![(String::new(), values)],
            notes: Vec::new(),
        }
    };
    Ok(others.iter().map(imported).collect())
}

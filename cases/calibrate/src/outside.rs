//! The peers that are programs of their own: hyperfine, and Google Benchmark's comparison of two builds.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::Flag;
use crate::score::Said;
use crate::tools::printed;

/// Where Debian's `libbenchmark-tools` has the comparison. It needs SciPy.
const COMPARE: &str = "/usr/share/benchmark/compare.py";
/// The fewest that its U test asks for.
const REPETITIONS: &str = "--benchmark_repetitions=9";
/// The normal quantile of a 95% interval.
const QUANTILE: f64 = 1.96;

/// The command that builds the C++ kernels with `{flag}` into `{dir}`.
pub const CMAKE: &str = "cmake -S cases/calibration/google -B {dir} -DFLAG={flag} && cmake --build {dir}";

pub fn build_with_cmake(flag: Option<Flag>, folder: &Path) -> Result<PathBuf> {
    let flag = flag.map_or("none".into(), Flag::feature);
    let folder = folder.join(format!("google-{flag}"));
    printed(Command::new("sh").args(["-c", &CMAKE.replace("{flag}", &flag).replace("{dir}", "\"$0\"")]).arg(&folder))?;
    Ok(folder.join("kernels"))
}

fn json(file: &Path) -> Result<Value> {
    Ok(serde_json::from_slice(
        &std::fs::read(file).with_context(|| format!("the tool did not write {}", file.display()))?,
    )?)
}

/// Gives each side `runs` runs. hyperfine has no test of its own, so a change is one that Welch's interval shows.
pub fn hyperfine(sides: [&Path; 2], runs: u32, folder: &Path) -> Result<Vec<Said>> {
    let file = folder.join("hyperfine.json");
    printed(
        Command::new("hyperfine").args(["-N", "--runs", &runs.to_string(), "--export-json"]).arg(&file).args(sides),
    )?;
    let results = json(&file)?;
    let field = |side: usize, name: &str| results["results"][side][name].as_f64().context("hyperfine gave no time");
    let ratio = field(1, "mean")? / field(0, "mean")?;
    let spread = (field(0, "stddev")? / field(0, "mean")?).hypot(field(1, "stddev")? / field(1, "mean")?);
    let (change, margin) = (ratio - 1.0, ratio * QUANTILE * spread / f64::from(runs).sqrt());
    let interval = Some([change - margin, change + margin]);
    Ok(vec![Said { change, interval, is_change: change.abs() > margin, is_blamed: change > margin }])
}

pub fn google(sides: [&Path; 2], folder: &Path) -> Result<Vec<Said>> {
    ensure!(Path::new(COMPARE).exists(), "{COMPARE} is missing. Install libbenchmark-tools and python3-scipy");
    let file = folder.join("google.json");
    let mut compare = Command::new("/usr/bin/python3");
    compare.args([COMPARE, "--dump_to_json"]).arg(&file).arg("benchmarks").args(sides);
    printed(compare.args([REPETITIONS, "--benchmark_min_time=0.1"]))?;
    let report = json(&file)?;
    let rows = report.as_array().context("the comparison gave no rows")?;
    let said = |row: &Value| {
        let is_change = row["utest"]["time_pvalue"].as_f64()? < 0.05;
        let mean =
            rows.iter().find(|other| other["name"] == format!("{}_mean", row["name"].as_str().unwrap_or_default()))?;
        let change = mean["measurements"][0]["time"].as_f64()?;
        Some(Said { change, interval: None, is_change, is_blamed: is_change && change > 0.0 })
    };
    Ok(rows.iter().filter_map(said).collect())
}

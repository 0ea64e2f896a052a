//! A criterion that could not take the probe, driven by its command line.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::{Harness, Launch, Request, Timing};
use crate::harnesses::Settings;

pub struct UnprobedCriterion {
    home: PathBuf,
}

/// Criterion's `sample.json`.
#[derive(Deserialize)]
struct Samples {
    iters: Vec<f64>,
    times: Vec<f64>,
}

impl UnprobedCriterion {
    pub fn new(settings: &Settings) -> UnprobedCriterion {
        UnprobedCriterion { home: settings.scratch.join("criterion") }
    }
}

impl Harness for UnprobedCriterion {
    const NOTE: &'static str = "This criterion could not take flagcost's probe, so it was measured in whole launches, which is slower and noisier.";

    fn list(&self, launch: Launch<'_>) -> Result<Vec<String>> {
        let listed = launch(&["--list".into()], &[("CRITERION_HOME", self.home.as_os_str())])?;
        Ok(listed
            .lines()
            .filter_map(|line| line.strip_suffix(": benchmark").or(line.strip_suffix(": bench")))
            .map(String::from)
            .collect())
    }

    fn time(&self, launch: Launch<'_>, request: Request<'_>) -> Result<Timing> {
        // The list cuts a long name short.
        let pattern = match request.benchmark.strip_suffix("...") {
            Some(start) => format!("^{}", regex::escape(start)),
            None => format!("^{}$", regex::escape(request.benchmark)),
        };
        let run = |seconds: f64| {
            let _ = std::fs::remove_dir_all(&self.home);
            let times = [format!("--warm-up-time={}", seconds.min(1.0)), format!("--measurement-time={seconds}")];
            let arguments =
                [&times[..], &["--noplot", "--sample-size=10", "--nresamples=1001", &pattern].map(String::from)]
                    .concat();
            launch(&arguments, &[("CRITERION_HOME", self.home.as_os_str())])
        };
        // Criterion 0.3 takes only whole seconds.
        run(request.length.as_secs_f64()).or_else(|_| run(1.0))?;
        let samples: Samples =
            serde_json::from_slice(&std::fs::read(find(&self.home).context("criterion saved no samples for it")?)?)?;
        let each: Vec<f64> =
            samples.times.iter().zip(&samples.iters).map(|(time, iterations)| time / iterations).collect();
        Ok(Timing { mean: samples.times.iter().sum::<f64>() / samples.iters.iter().sum::<f64>(), ..Timing::of(&each)? })
    }
}

fn find(folder: &Path) -> Option<PathBuf> {
    let file = Some(folder.join("new/sample.json")).filter(|file| file.is_file());
    file.or_else(|| std::fs::read_dir(folder).ok()?.flatten().find_map(|entry| find(&entry.path())))
}

//! Benchmarks written with criterion: through the probe, or by its command line where it could not take one.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::launches::{Averages, CommandLine, Errand, Launch, Launches};
use super::{Harness, probed};
use crate::executable::Role;
use flagcost_reports::model::{Instrument, Side};
use layout::binary::holds;

/// The variable that names criterion's folder. Versions from 0.3.3 on read it.
const HOME: &str = "CRITERION_HOME";

pub const PROBED: Harness = Harness {
    name: "criterion",
    recognises: |executable| {
        probed::has_probe(executable) && [HOME, "CRITERION_DEBUG"].iter().any(|mark| holds(&executable.path, mark))
    },
    instruments: probed::INSTRUMENTS,
    open: |mut randomiser, settings| {
        // Criterion would otherwise ask cargo where the target directory is, in every launch.
        Side::BOTH.into_iter().for_each(|side| randomiser.sides[side].set(HOME, settings.scratch.join("criterion")));
        probed::open(randomiser, settings)
    },
};

pub const LAUNCHED: Harness = Harness {
    name: "criterion",
    recognises: |executable| executable.role == Role::Bench && holds(&executable.path, HOME),
    instruments: &[Instrument::Clock, Instrument::PeakMemory],
    open: |randomiser, settings| {
        Launches::open(Unprobed { home: settings.scratch.join("criterion") }, randomiser, settings)
    },
};

struct Unprobed {
    home: PathBuf,
}

/// Criterion's `sample.json`.
#[derive(Deserialize)]
struct Samples {
    iters: Vec<f64>,
    times: Vec<f64>,
}

impl CommandLine for Unprobed {
    const TITLE: &'static str = "criterion";
    const PLAIN_RUN: Duration = Duration::from_secs(8);

    fn list(&self, launch: Launch<'_>) -> Result<Vec<String>> {
        let listed = launch(&["--list".into()], &[(HOME, self.home.as_os_str())])?;
        Ok(listed
            .lines()
            .filter_map(|line| line.strip_suffix(": benchmark").or(line.strip_suffix(": bench")))
            .map(String::from)
            .collect())
    }

    fn time(&self, launch: Launch<'_>, errand: Errand<'_>) -> Result<Averages> {
        // The list cuts a long name short.
        let pattern = match errand.benchmark.strip_suffix("...") {
            Some(start) => format!("^{}", regex::escape(start)),
            None => format!("^{}$", regex::escape(errand.benchmark)),
        };
        let run = |seconds: f64| {
            let _ = std::fs::remove_dir_all(&self.home);
            let times = [format!("--warm-up-time={}", seconds.min(1.0)), format!("--measurement-time={seconds}")];
            let arguments =
                [&times[..], &["--noplot", "--sample-size=10", "--nresamples=1001", &pattern].map(String::from)]
                    .concat();
            launch(&arguments, &[(HOME, self.home.as_os_str())])
        };
        // Criterion 0.3 takes only whole seconds.
        run(errand.length.as_secs_f64()).or_else(|_| run(1.0))?;
        let samples: Samples =
            serde_json::from_slice(&std::fs::read(find(&self.home).context("criterion saved no samples for it")?)?)?;
        let each: Vec<f64> =
            samples.times.iter().zip(&samples.iters).map(|(time, iterations)| time / iterations).collect();
        Ok(Averages {
            mean: samples.times.iter().sum::<f64>() / samples.iters.iter().sum::<f64>(),
            ..Averages::of(&each)?
        })
    }
}

fn find(folder: &Path) -> Option<PathBuf> {
    layout::binary::files(folder).find(|file| file.ends_with("new/sample.json"))
}

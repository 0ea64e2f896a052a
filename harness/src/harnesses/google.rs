//! C++ benchmarks written with Google Benchmark.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::Harness;
use super::launches::{Averages, CommandLine, Errand, Launch, Launches};
use crate::binary::holds;
use crate::executable::Role;
use crate::quantity;
use flagcost_reports::model::Instrument;

/// Seconds in one repetition.
const REPETITION: f64 = 0.001;

/// An executable calls this in the shared library, or holds this option of the static one.
const MARKS: [&str; 2] = ["_ZN9benchmark22RunSpecifiedBenchmarks", "benchmark_list_tests"];

pub const HARNESS: Harness = Harness {
    name: "google-benchmark",
    recognises: |executable| executable.role == Role::Program && MARKS.iter().any(|mark| holds(&executable.path, mark)),
    instruments: &[Instrument::Clock],
    open: |randomiser, settings| {
        Launches::open(Google { file: settings.scratch.join("google.json") }, randomiser, settings)
    },
};

struct Google {
    /// Its results go to a file, where a benchmark's own printing cannot get in among them.
    file: PathBuf,
}

#[derive(Deserialize)]
struct Results {
    benchmarks: Vec<Run>,
}

#[derive(Deserialize)]
struct Run {
    aggregate_name: Option<String>,
    error_message: Option<String>,
    real_time: Option<f64>,
    time_unit: Option<String>,
}

impl CommandLine for Google {
    const TITLE: &'static str = "Google Benchmark";

    fn list(&self, launch: Launch<'_>) -> Result<Vec<String>> {
        Ok(launch(&["--benchmark_list_tests=true".into()], &[])?
            .lines()
            .filter(|line| !line.is_empty())
            .map(String::from)
            .collect())
    }

    fn time(&self, launch: Launch<'_>, errand: Errand<'_>) -> Result<Averages> {
        let pattern: String = errand
            .benchmark
            .chars()
            .flat_map(|c| r"\.^$|()[]{}*+?".contains(c).then_some('\\').into_iter().chain([c]))
            .collect();
        let each = REPETITION.max(errand.rough.unwrap_or(f64::INFINITY) / 1e9);
        let arguments = [
            format!("--benchmark_filter=^{pattern}$"),
            format!("--benchmark_min_time={REPETITION}"),
            format!("--benchmark_repetitions={}", (errand.length.as_secs_f64() / each).max(2.0).round()),
            format!("--benchmark_out={}", self.file.display()),
            "--benchmark_out_format=json".into(),
        ];
        let _ = std::fs::remove_file(&self.file);
        launch(&arguments, &[])?;
        timing(&std::fs::read_to_string(&self.file).context("Google Benchmark wrote no results")?)
    }
}

fn timing(json: &str) -> Result<Averages> {
    // Its aggregates can be NaN, which is not JSON.
    let results: Results = serde_json::from_str(&json.replace(": NaN", ": null").replace(": -NaN", ": null"))
        .context("Google Benchmark's results are of an unknown form")?;
    if let Some(message) = results.benchmarks.iter().find_map(|run| run.error_message.as_ref()) {
        bail!("the benchmark reported an error: {message}");
    }
    let times = |aggregate: Option<&str>| -> Vec<f64> {
        let runs = results.benchmarks.iter().filter(|run| run.aggregate_name.as_deref() == aggregate);
        runs.filter_map(|run| Some(run.real_time? * quantity::nanoseconds_in(run.time_unit.as_deref()?)?)).collect()
    };
    match (&times(Some("median"))[..], &times(Some("mean"))[..]) {
        (&[median], &[mean]) => Ok(Averages { median, mean }),
        _ => Averages::of(&times(None)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repetitions_are_read_in_their_unit_and_errors_are_passed_on() {
        let run = |time| format!(r#"{{"real_time": {time}, "time_unit": "us"}}"#);
        let json = format!(
            r#"{{"benchmarks": [{}, {}, {}, {{"aggregate_name": "cv", "real_time": NaN}}]}}"#,
            run(1),
            run(2),
            run(6)
        );
        assert_eq!(timing(&json).unwrap(), Averages { median: 2000.0, mean: 3000.0 });
        assert!(
            timing(r#"{"benchmarks": [{"error_message": "no file"}]}"#).unwrap_err().to_string().contains("no file")
        );
    }
}

//! Google Benchmark's command line, and the file of results that one launch leaves.

use std::cell::Cell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flagcost_reports::model::{Side, Sides};

use crate::executable::Executable;
use crate::fault::{Fault, OnSide};
use crate::harnesses::{SET_UP_ALLOWANCE, in_order};
use crate::randomiser::Draw;
use import::google::{Run, runs};
use probe::Library;
use process::system::{Pinned, without_aslr};
use process::{Child, Log};

/// From version 1.7 on, this keeps the first repetition, which fixes the iterations of all, from running cold.
const WARM_UP: &str = "--benchmark_min_warmup_time=0.0005";

/// A benchmark by its name and its place among those of that name.
pub struct Benchmark {
    name: String,
    place: usize,
}

#[derive(Clone, Copy)]
pub struct Order {
    pub length: Duration,
    pub repetitions: usize,
}

pub enum Outcome<T = Repetitions> {
    Timed(T),
    Skipped(String),
}

#[derive(Debug, PartialEq)]
pub struct Repetitions {
    /// Nanoseconds an iteration in each. Where the source has only aggregates reported, this is their median alone.
    pub times: Vec<f64>,
    /// Their mean, in that case.
    reported_mean: Option<f64>,
    pub is_threaded: bool,
}

pub struct Launcher {
    scratch: PathBuf,
    timeout: Duration,
    /// The library that makes the sides take turns, where there is one.
    turns: Option<PathBuf>,
    /// Whether every executable that was listed takes [`WARM_UP`].
    warms_up: Cell<bool>,
}

impl Benchmark {
    pub fn title(&self) -> String {
        if self.place == 0 { self.name.clone() } else { format!("{} #{}", self.name, self.place + 1) }
    }

    /// A setting of the source, which Google Benchmark adds to the name.
    pub fn setting(&self, key: &str) -> Option<f64> {
        self.name.split('/').find_map(|part| part.strip_prefix(key)?.strip_prefix(':')?.parse().ok())
    }

    /// How long a repetition is at least, without flagcost.
    pub fn min_time(&self) -> Duration {
        Duration::try_from_secs_f64(self.setting("min_time").unwrap_or(0.5)).unwrap_or_default()
    }

    /// How long it runs without flagcost. Finding the iterations takes about as long as one more repetition.
    pub fn plain_run(&self) -> Duration {
        self.min_time().mul_f64(self.setting("repeats").unwrap_or(1.0).abs() + 1.0)
    }

    /// The length of a repetition, and how many times too fast the CPU clock must run for it. The command line cannot
    /// override the source's own settings, but Google Benchmark goes by that clock.
    fn length(&self, order: Order) -> (f64, f64) {
        let wanted = order.length.as_secs_f64();
        let length = self.setting("repeats").map_or(wanted, |own| wanted.max(wanted * order.repetitions as f64 / own));
        (length, self.setting("min_time").map_or(1.0, |own| (own / length).max(1.0).round()))
    }
}

impl Launcher {
    pub fn new(scratch: &Path, timeout: Duration) -> Launcher {
        Launcher {
            scratch: scratch.to_owned(),
            timeout,
            turns: Library::Turns.install(scratch).ok(),
            warms_up: Cell::new(true),
        }
    }

    pub fn can_take_turns(&self) -> bool {
        self.turns.is_some() && Pinned::together(&[]).is_some()
    }

    pub fn list(&self, executable: &Executable) -> Result<Vec<Benchmark>> {
        let printed = |more: &[&str]| -> Result<String> {
            let output =
                process::run(executable.command().arg("--benchmark_list_tests=true").args(more), Some(self.timeout))?;
            ensure!(output.exit.success(), Fault::new(format!("the listing {}", output.exit), output.tail()));
            output.stdout.text()
        };
        self.warms_up.set(self.warms_up.get() && printed(&[WARM_UP]).is_ok());
        // What it prints when no benchmark matches is the program's own text. That may hold a time or a process's number.
        let (all, own) = (printed(&[])?, printed(&["--benchmark_filter=^$"])?);
        let shape = |line: &str| line.replace(|c: char| c.is_ascii_digit(), "");
        let mut own: Vec<String> = own.lines().map(shape).collect();
        let mut seen: HashMap<&str, usize> = HashMap::new();
        let mut benchmarks = Vec::new();
        for line in all.lines().filter(|line| !line.is_empty()) {
            if let Some(at) = own.iter().position(|own| *own == shape(line)) {
                own.remove(at);
            } else {
                let place = *seen.entry(line).and_modify(|place| *place += 1).or_default();
                benchmarks.push(Benchmark { name: line.to_owned(), place });
            }
        }
        Ok(benchmarks)
    }

    pub fn alone(&self, executable: &Executable, side: Side, benchmark: &Benchmark, order: Order) -> Result<Outcome> {
        self.finish(start(self.command(executable, side, benchmark, order))?, side, benchmark, order).on_side(side)
    }

    pub fn in_turns(&self, draw: &Draw, benchmarks: Sides<&Benchmark>, order: Order) -> Result<Sides<Repetitions>> {
        // The children inherit this thread's one core.
        let _pinned = Pinned::together(&[]);
        let mut started = in_order(draw.first, |side| {
            let mut command = self.command(&draw.sides[side], side, benchmarks[side], order);
            command.env("FLAGCOST_TURNS", "1");
            start(command).map(Some)
        })?;
        Sides::try_new(|side| {
            let started = started[side].take().context("it was not started")?;
            self.finish(started, side, benchmarks[side], order).and_then(Outcome::timed).on_side(side)
        })
    }

    fn file(&self, side: Side, ending: &str) -> PathBuf {
        self.scratch.join(format!("google-{}.{ending}", side as usize))
    }

    fn command(&self, executable: &Executable, side: Side, benchmark: &Benchmark, order: Order) -> Command {
        let mut executable = executable.clone();
        self.turns.iter().for_each(|library| executable.preload(library));
        let (results, mark) = (self.file(side, "json"), self.file(side, "threads"));
        let _ = (std::fs::remove_file(&results), std::fs::remove_dir(&mark));
        let escaped = |c: char| r"\.^$|()[]{}*+?".contains(c).then_some('\\').into_iter().chain([c]);
        let (length, haste) = benchmark.length(order);
        let mut command = executable.command();
        without_aslr(&mut command);
        command.env("FLAGCOST_HASTE", haste.to_string()).env("FLAGCOST_THREADS_MARK", mark).args([
            format!("--benchmark_filter=^{}$", benchmark.name.chars().flat_map(escaped).collect::<String>()),
            format!("--benchmark_min_time={length:.6}"),
            format!("--benchmark_repetitions={}", order.repetitions),
            format!("--benchmark_out={}", results.display()),
            "--benchmark_out_format=json".into(),
            "--benchmark_report_aggregates_only=false".into(),
            "--benchmark_display_aggregates_only=true".into(),
        ]);
        command.args(self.warms_up.get().then_some(WARM_UP));
        command
    }

    fn finish(
        &self,
        (mut child, log): (Child, Log),
        side: Side,
        benchmark: &Benchmark,
        order: Order,
    ) -> Result<Outcome> {
        // The time-out is for one repetition, and a watch has thousands.
        let exit = child.wait(Some(self.timeout + order.length * order.repetitions as u32 * 2 * SET_UP_ALLOWANCE))?;
        ensure!(exit.success(), Fault::new(format!("the benchmark {exit}"), log.tail()));
        let text = std::fs::read(self.file(side, "json")).context("Google Benchmark wrote no results")?;
        let mut runs = runs(&String::from_utf8_lossy(&text))?;
        runs.sort_by_key(|runs| runs[0].place());
        let runs = runs.get(benchmark.place).context("Google Benchmark reported no time for it")?;
        outcome(runs, self.file(side, "threads").exists())
    }
}

fn start(mut command: Command) -> Result<(Child, Log)> {
    let log = Log::new()?;
    Ok((Child::spawn(command.stdout(log.stdio()?).stderr(log.stdio()?))?, log))
}

impl Outcome {
    /// The repetitions of a benchmark that was not skipped when it was listed.
    pub fn timed(self) -> Result<Repetitions> {
        match self {
            Outcome::Timed(repetitions) => Ok(repetitions),
            Outcome::Skipped(message) => bail!("it was skipped in a later launch: {message}"),
        }
    }
}

impl Repetitions {
    pub fn mean(&self) -> f64 {
        self.reported_mean.unwrap_or_else(|| judge::mean(&self.times))
    }
}

fn outcome(runs: &[Run], is_threaded: bool) -> Result<Outcome> {
    if let Some(message) = runs.iter().find_map(|run| run.error_message.as_ref()) {
        bail!("the benchmark reported an error: {message}");
    }
    if let Some(message) = runs.iter().find_map(|run| run.skip_message.as_ref()) {
        return Ok(Outcome::Skipped(message.clone()));
    }
    let of_kind =
        |aggregate: Option<&'static str>| runs.iter().filter(move |run| run.aggregate_name.as_deref() == aggregate);
    let times = |aggregate| of_kind(aggregate).filter_map(Run::nanoseconds).collect::<Vec<f64>>();
    let (times, mean) = match times(None) {
        each if !each.is_empty() => (each, None),
        _ => (times(Some("median")), times(Some("mean")).pop()),
    };
    ensure!(!times.is_empty() && times.iter().all(|time| *time > 0.0), "Google Benchmark reported no time for it");
    Ok(Outcome::Timed(Repetitions { times, reported_mean: mean, is_threaded }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome_of(fields: &[&str]) -> Result<Outcome> {
        let each: Vec<String> =
            fields.iter().map(|fields| format!(r#"{{"name": "a", "time_unit": "us", {fields}}}"#)).collect();
        outcome(&runs(&format!(r#"{{"benchmarks": [{}]}}"#, each.join(",")))?[0], false)
    }

    #[test]
    fn repetitions_are_read_in_their_unit_and_aggregates_only_without_them() {
        let read = |fields: &[&str]| match outcome_of(fields).unwrap() {
            Outcome::Timed(timed) => (timed.times, timed.reported_mean),
            Outcome::Skipped(message) => panic!("{message}"),
        };
        let [mean, median] =
            [r#""aggregate_name": "mean", "real_time": 4"#, r#""aggregate_name": "median", "real_time": 3"#];
        assert_eq!(read(&[r#""real_time": 2, "iterations": 5"#, mean, median]), (vec![2000.0], None));
        assert_eq!(read(&[mean, median]), (vec![3000.0], Some(4000.0)));
    }

    #[test]
    fn a_skipped_or_failed_benchmark_has_no_time() {
        let skipped = outcome_of(&[r#""skip_message": "no GPU", "real_time": 0"#]);
        assert!(matches!(skipped, Ok(Outcome::Skipped(message)) if message == "no GPU"));
        assert!(
            outcome_of(&[r#""error_message": "no file""#]).is_err_and(|error| error.to_string().contains("no file"))
        );
        assert!(outcome_of(&[r#""real_time": 0, "iterations": 0"#]).is_err());
    }

    #[test]
    fn the_times_that_a_source_asks_for_are_cut_to_the_block() {
        let benchmark = Benchmark { name: "a/8/min_time:1.000/repeats:10".into(), place: 0 };
        assert_eq!(benchmark.length(Order { length: Duration::from_millis(1), repetitions: 250 }), (0.025, 40.0));
    }
}

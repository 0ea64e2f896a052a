//! Google Benchmark's command line, and what one launch leaves: its file of results, and the timer library's numbers.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flagcost_reports::model::{Metric, Side, Sides};
use import::google::{Run, is_precise, measures_process, runs};
use probe::Library;
use probe::slots::{self, JUMP, SLOTS, Slot};
use process::system::{Pinned, without_aslr};
use process::{Child, Log};

use super::benchmark::{Benchmark, Clock, Options};
use crate::executable::Executable;
use crate::fault::{Fault, OnSide};
use crate::harnesses::{in_order, launches};
use crate::randomiser::Draw;

/// From version 1.7 on, this keeps the first repetition, which fixes the iterations of all, from running cold.
const WARM_UP: &str = "--benchmark_min_warmup_time";

/// What to ask of one launch.
#[derive(Clone, Default)]
pub struct Order {
    pub size: Size,
    /// What the timer library is told.
    pub slots: Vec<(Slot, u64)>,
    /// What it may take beyond the time-out, which is for one repetition.
    pub patience: Duration,
    /// The benchmarks that run before it in its process.
    pub earlier: Vec<Benchmark>,
    /// Whether those are all that the command runs. A filter for thousands of names could be too long.
    pub is_unfiltered: bool,
}

#[derive(Clone, Copy, Default)]
pub enum Size {
    /// What the source and the user's options say.
    #[default]
    AsWritten,
    /// This many repetitions, each timed for this long, after a warm-up that is timed for that long.
    Timed { repetitions: usize, length: Duration, warm_up: Duration },
    /// Two repetitions under scripted clocks. Google Benchmark tries 1, 10, 100 iterations and so on, and keeps to those
    /// of the run that has the region of this number.
    Scripted { jump_from: u64 },
}

pub enum Outcome<T = Launched> {
    Timed(T),
    Skipped(String),
}

/// The error for a `main` that does not leave the choice of benchmarks, or the form of their results, to its options.
#[derive(Debug)]
pub struct OwnMain;

#[derive(Clone)]
pub struct Launched {
    real: Times,
    cpu: Times,
    /// In each repetition, unless the source has only aggregates reported.
    pub iterations: Option<f64>,
    slots: Vec<u64>,
}

/// Nanoseconds an iteration.
#[derive(Clone, Debug, PartialEq)]
pub struct Times {
    /// In each repetition. Where the source has only aggregates reported, this is their median alone.
    pub each: Vec<f64>,
    pub mean: f64,
}

pub struct Launcher {
    scratch: PathBuf,
    timeout: Duration,
    /// The timer library, where there is one.
    library: Option<PathBuf>,
    /// Whether every executable that was listed takes [`WARM_UP`].
    warms_up: Cell<bool>,
}

impl std::fmt::Display for OwnMain {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("its `main` does not follow Google Benchmark's options")
    }
}

impl Launcher {
    pub fn new(scratch: &Path, timeout: Duration) -> Launcher {
        let library = Library::Timer.install(scratch).ok();
        Launcher { scratch: scratch.to_owned(), timeout, library, warms_up: Cell::new(true) }
    }

    pub fn list(&self, executable: &Executable) -> Result<Vec<Benchmark>> {
        let printed = |more: &[String]| {
            // Listing empties the file of results, which must not be the user's.
            let out = format!("--benchmark_out={}", self.file(Side::Off, "listed").display());
            let arguments =
                [&["--benchmark_list_tests=true".into(), "--benchmark_format=console".into(), out], more].concat();
            // A `main` that ignores its arguments would otherwise run the whole suite.
            let variable = ("BENCHMARK_LIST_TESTS", "true".as_ref());
            launches::run(executable, &arguments, &[variable], self.timeout)?.stdout.text()
        };
        self.warms_up.set(self.warms_up.get() && printed(&[format!("{WARM_UP}=0")]).is_ok());
        // What it prints when no benchmark matches is the program's own text. That may hold a time or a process's number.
        let (all, own) = (printed(&[])?, printed(&["--benchmark_filter=^$".into()])?);
        let shape = |line: &str| line.replace(|c: char| c.is_ascii_digit(), "");
        let mut own: Vec<String> = own.lines().map(shape).collect();
        let mut seen: HashMap<&str, usize> = HashMap::new();
        let mut benchmarks = Vec::new();
        for line in all.lines().filter(|line| !line.is_empty()) {
            if let Some(at) = own.iter().position(|own| *own == shape(line)) {
                own.remove(at);
            } else {
                let place = *seen.entry(line).and_modify(|place| *place += 1).or_default();
                benchmarks.push(Benchmark { name: line.to_owned(), place, options: Options::of(executable) });
            }
        }
        // It lists the same whatever the filter.
        ensure!(!benchmarks.is_empty() || all.trim().is_empty(), OwnMain);
        Ok(benchmarks)
    }

    pub fn alone(&self, executable: &Executable, side: Side, benchmark: &Benchmark, order: &Order) -> Result<Outcome> {
        self.finish(self.start(executable, side, benchmark, order)?, side, benchmark, order)
    }

    /// The outcomes of the earlier benchmarks of the `order`, and of the `last`.
    pub fn all(&self, executable: &Executable, side: Side, last: &Benchmark, order: &Order) -> Result<Vec<Outcome>> {
        let (runs, slots) = self.results(self.start(executable, side, last, order)?, side, last, order)?;
        order.earlier.iter().chain([last]).map(|benchmark| outcome(own(&runs, benchmark)?, slots.clone())).collect()
    }

    pub fn in_turns(&self, draw: &Draw, benchmarks: Sides<&Benchmark>, order: &Order) -> Result<Sides<Launched>> {
        // The children inherit this thread's one core.
        let _pinned = Pinned::together(&[]);
        let order = order.with(Slot::TakesTurns, 1);
        let mut started =
            in_order(draw.first, |side| self.start(&draw.sides[side], side, benchmarks[side], &order).map(Some))?;
        Sides::try_new(|side| {
            let started = started[side].take().context("it was not started")?;
            self.finish(started, side, benchmarks[side], &order).and_then(Outcome::timed).on_side(side)
        })
    }

    fn file(&self, side: Side, ending: &str) -> PathBuf {
        self.scratch.join(format!("google-{}.{ending}", side as usize))
    }

    /// The options for a launch of this `size`, and what the library is to do for it.
    fn sized(&self, benchmark: &Benchmark, size: Size) -> (Vec<String>, Vec<(Slot, u64)>) {
        let options = |seconds: f64, repetitions: usize, warm_up: Option<Duration>| {
            let warm_up =
                warm_up.filter(|_| self.warms_up.get()).map(|time| format!("{WARM_UP}={:.9}", time.as_secs_f64()));
            let own = [format!("--benchmark_min_time={seconds:.9}"), format!("--benchmark_repetitions={repetitions}")];
            own.into_iter().chain(warm_up).collect()
        };
        match size {
            Size::AsWritten => (Vec::new(), Vec::new()),
            Size::Timed { repetitions, length, warm_up } => {
                let (seconds, haste) = benchmark.cut_to(length, repetitions);
                let warm_up = Some(warm_up).filter(|_| benchmark.options.warm_up.is_none());
                (options(seconds, repetitions, warm_up), vec![(Slot::Haste, haste as u64)])
            }
            Size::Scripted { jump_from } => {
                // Any time is enough for the first run, and before a later one only a jump is.
                let seconds = if jump_from == 1 { 1e-9 } else { JUMP as f64 / 2.0 };
                let jumps_wall = jump_from > 1 && benchmark.clock() == Clock::Wall;
                let slots = vec![(Slot::JumpFrom, jump_from), (Slot::JumpsWall, jumps_wall.into())];
                (options(seconds, 2, Some(Duration::ZERO)), slots)
            }
        }
    }

    fn start(&self, executable: &Executable, side: Side, benchmark: &Benchmark, order: &Order) -> Result<(Child, Log)> {
        let (mut executable, (options, told)) = (executable.clone(), self.sized(benchmark, order.size));
        executable.prepare(self.timeout)?;
        self.library.iter().for_each(|library| executable.preload(library));
        let mut slots = [0; SLOTS];
        slots[Slot::OfProcess as usize] = measures_process(&benchmark.name).into();
        told.iter().chain(&order.slots).for_each(|(slot, value)| slots[*slot as usize] = *value);
        std::fs::write(self.file(side, "slots"), slots.map(u64::to_ne_bytes).as_flattened())?;
        std::fs::write(self.file(side, "json"), [])?;
        let (mut command, log) = (executable.command(), Log::new()?);
        without_aslr(&mut command);
        let filters: Vec<String> = order.earlier.iter().chain([benchmark]).map(Benchmark::filter).collect();
        command.args((!order.is_unfiltered).then(|| format!("--benchmark_filter={}", filters.join("|"))));
        command.env(slots::VARIABLE.to_str()?, self.file(side, "slots")).args(options).args([
            format!("--benchmark_out={}", self.file(side, "json").display()),
            "--benchmark_out_format=json".into(),
            "--benchmark_report_aggregates_only=false".into(),
            "--benchmark_display_aggregates_only=true".into(),
        ]);
        Ok((Child::spawn(command.stdout(log.stdio()?).stderr(log.stdio()?))?, log))
    }

    fn finish(&self, started: (Child, Log), side: Side, benchmark: &Benchmark, order: &Order) -> Result<Outcome> {
        let (runs, slots) = self.results(started, side, benchmark, order)?;
        outcome(own(&runs, benchmark)?, slots)
    }

    /// The runs of each benchmark, and the library's numbers.
    fn results(
        &self,
        (mut child, log): (Child, Log),
        side: Side,
        benchmark: &Benchmark,
        order: &Order,
    ) -> Result<(Vec<Vec<Run>>, Vec<u64>)> {
        let exit = child.wait(Some(self.timeout + order.patience))?;
        ensure!(exit.success(), Fault::new(format!("the benchmark {exit}"), log.tail()));
        let text = String::from_utf8_lossy(&std::fs::read(self.file(side, "json"))?).into_owned();
        ensure!(is_precise(&text), OwnMain);
        let mut runs = runs(&text)?;
        let asked: HashSet<&str> = order.earlier.iter().chain([benchmark]).map(|it| &*it.name).collect();
        ensure!(runs.iter().all(|runs| asked.contains(&*runs[0].name)), OwnMain);
        runs.sort_by_key(|runs| runs[0].place);
        let slots = std::fs::read(self.file(side, "slots"))?;
        let slots = slots.as_chunks().0.iter().map(|bytes| u64::from_ne_bytes(*bytes)).collect();
        Ok((runs, slots))
    }
}

/// Those of `benchmark`. A `main` that runs its suite twice lists it twice, and saves only the last.
fn own<'a>(runs: &'a [Vec<Run>], benchmark: &Benchmark) -> Result<&'a [Run]> {
    Ok(runs.iter().filter(|runs| runs[0].name == benchmark.name).nth(benchmark.place).context(OwnMain)?)
}

impl Order {
    pub fn with(&self, slot: Slot, value: u64) -> Order {
        Order { slots: [&self.slots[..], &[(slot, value)]].concat(), ..self.clone() }
    }
}

impl Outcome {
    /// The launch of a benchmark that was not skipped when it was listed.
    pub fn timed(self) -> Result<Launched> {
        match self {
            Outcome::Timed(launched) => Ok(launched),
            Outcome::Skipped(message) => bail!("it was skipped in a later launch: {message}"),
        }
    }
}

impl Launched {
    pub fn slot(&self, slot: Slot) -> u64 {
        self.slots[slot as usize]
    }

    /// Whether all its time off the core was the machine's doing, as it has one thread, which never waited.
    pub fn never_waited(&self) -> bool {
        self.slot(Slot::Regions) > 0
            && self.slot(Slot::HasSlept) + self.slot(Slot::HasFamily) == 0
            && self.cpu.each.iter().all(|time| *time > 0.0)
    }

    /// The same, with only its time on the core.
    pub fn on_core(&self) -> Launched {
        Launched { real: self.cpu.clone(), ..self.clone() }
    }

    /// Its times for `time`, and its CPU times for any other metric.
    pub fn of(&self, metric: &Metric) -> &Times {
        if *metric == Metric::Time { &self.real } else { &self.cpu }
    }
}

fn outcome(runs: &[Run], slots: Vec<u64>) -> Result<Outcome> {
    if let Some(message) = runs.iter().find_map(|run| run.error.as_ref()) {
        bail!("the benchmark reported an error: {message}");
    }
    if let Some(message) = runs.iter().find_map(|run| run.skipped.as_ref()) {
        return Ok(Outcome::Skipped(message.clone()));
    }
    let of_kind =
        |aggregate: Option<&'static str>| runs.iter().filter(move |run| run.aggregate.as_deref() == aggregate);
    let times = |time: fn(&Run) -> Option<f64>, haste: u64| {
        let values =
            |aggregate| of_kind(aggregate).filter_map(|run| Some(time(run)? / haste as f64)).collect::<Vec<_>>();
        match values(None) {
            each if !each.is_empty() => Some(Times { mean: judge::mean(&each), each }),
            _ => Some(Times { mean: values(Some("mean")).pop()?, each: vec![values(Some("median")).pop()?] }),
        }
    };
    // The loader may have ignored the library, as it does for a static executable.
    let haste = if slots[Slot::Regions as usize] > 0 { slots[Slot::Haste as usize].max(1) } else { 1 };
    let real = times(|run| run.real_time, 1).filter(|real| real.each.iter().all(|time| *time > 0.0));
    let (real, cpu) = real.zip(times(|run| run.cpu_time, haste)).context("Google Benchmark reported no time for it")?;
    Ok(Outcome::Timed(Launched { real, cpu, iterations: of_kind(None).find_map(|run| run.iterations), slots }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome_of(fields: &[&str]) -> Result<Outcome> {
        let run = |fields| format!(r#"{{"name": "a", "time_unit": "us", "cpu_time": 1, {fields}}}"#);
        let each: Vec<String> = fields.iter().map(run).collect();
        outcome(&runs(&format!(r#"{{"context": {{}}, "benchmarks": [{}]}}"#, each.join(",")))?[0], vec![0; SLOTS])
    }

    #[test]
    fn repetitions_are_read_in_their_unit_and_aggregates_only_without_them() {
        let read = |fields: &[&str]| outcome_of(fields).unwrap().timed().unwrap().real;
        let [mean, median] =
            [r#""aggregate_name": "mean", "real_time": 4"#, r#""aggregate_name": "median", "real_time": 3"#];
        assert_eq!(read(&[r#""real_time": 2, "iterations": 5"#, mean, median]), Times { each: vec![2e3], mean: 2e3 });
        assert_eq!(read(&[mean, median]), Times { each: vec![3e3], mean: 4e3 });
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
}

//! Drives a harness that has no probe through its command line, in short launches that alternate between the sides.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use flagcost_reports::model::{Caveat, Metric, Side, Sides};

use super::program::launcher::{self, Cores};
use super::program::supervise::Mode;
use super::{
    BlockRequest, Design, LAUNCH_LENGTH, Listed, Listing, Prepared, Runner, Settings, WatchRequest, is_late, resident,
};
use crate::executable::{Executable, paired_name};
use crate::fault::Fault;
use crate::observation::{Block, Label, Observation};
use crate::randomiser::{Draw, Randomiser};
use judge::{Centre, Stretch};

/// Nanoseconds an iteration, over the samples of one launch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Averages {
    pub median: f64,
    pub mean: f64,
}

/// What to ask of one launch.
#[derive(Clone, Copy)]
pub struct Errand<'a> {
    pub benchmark: &'a str,
    /// How long to measure for.
    pub length: Duration,
    /// Nanoseconds an iteration, once that is known. It is the same for both sides.
    pub rough: Option<f64>,
}

/// Starts the executable with further arguments and variables, and gives what it prints.
pub type Launch<'a> = &'a dyn Fn(&[String], &[(&str, &OsStr)]) -> Result<String>;

/// A harness's command line and output.
pub trait CommandLine {
    /// The harness's name, for people.
    const TITLE: &'static str;
    /// How long it runs a benchmark by default.
    const PLAIN_RUN: Duration;

    fn list(&self, launch: Launch<'_>) -> Result<Vec<String>>;

    fn time(&self, launch: Launch<'_>, errand: Errand<'_>) -> Result<Averages>;
}

pub struct Launches<C> {
    command_line: C,
    randomiser: Randomiser,
    settings: Settings,
    rough: HashMap<String, f64>,
    /// What each side's own command line calls its benchmarks.
    own_names: Sides<HashMap<String, String>>,
    /// The resident memory of each side's last launch.
    peaks: Sides<Cell<f64>>,
}

/// Prepares the executable, and runs it to its end with further arguments and variables. It must succeed.
pub fn run(
    executable: &Executable,
    arguments: &[String],
    variables: &[(&str, &OsStr)],
    timeout: Duration,
) -> Result<process::Output> {
    executable.prepare(timeout)?;
    let mut command = executable.command();
    process::system::without_aslr(command.args(arguments).envs(variables.iter().copied()));
    let output = process::run(&mut command, Some(timeout))?;
    ensure!(output.exit.success(), Fault::new(format!("the benchmark {}", output.exit), output.tail()));
    Ok(output)
}

/// The same from a small launcher, which also gives the peak of its resident memory.
pub fn run_for_peak(
    executable: &Executable,
    arguments: &[String],
    variables: &[(&str, &OsStr)],
    timeout: Duration,
    scratch: &Path,
) -> Result<(process::Output, f64)> {
    let mut executable = executable.clone();
    executable.arguments.extend(arguments.iter().map(Into::into));
    variables.iter().for_each(|(name, value)| executable.set(name, value));
    let finished =
        launcher::launch(&[&executable], Mode::Alone(Vec::new()), Cores::All, false, timeout, scratch)?.remove(0)?;
    Ok((finished.output, finished.usage.resources.max_rss))
}

fn launch(executable: &Executable, timeout: Duration) -> impl Fn(&[String], &[(&str, &OsStr)]) -> Result<String> {
    move |arguments, variables| run(executable, arguments, variables, timeout)?.stdout.text()
}

impl<C: CommandLine + 'static> Launches<C> {
    pub fn open(command_line: C, randomiser: Randomiser, settings: Settings) -> Box<dyn Runner> {
        Box::new(Launches {
            command_line,
            randomiser,
            settings,
            rough: HashMap::new(),
            own_names: Sides::default(),
            peaks: Sides::default(),
        })
    }
}

impl<C: CommandLine> Launches<C> {
    fn time(
        &self,
        sides: &Sides<Executable>,
        side: Side,
        benchmark: &str,
        length: Duration,
    ) -> Result<Averages, Fault> {
        let errand =
            Errand { benchmark: &self.own_names[side][benchmark], length, rough: self.rough.get(benchmark).copied() };
        let launch = |arguments: &[String], variables: &[(&str, &OsStr)]| {
            let timeout = self.settings.criteria.timeout + 2 * length;
            let (output, peak) = run_for_peak(&sides[side], arguments, variables, timeout, &self.settings.scratch)?;
            self.peaks[side].set(peak);
            output.stdout.text()
        };
        let timed = self.command_line.time(&launch, errand);
        timed.map_err(|error| Fault::from_error(error).on(side).in_benchmark(benchmark))
    }

    fn both(&self, draw: &Draw, leader: Side, benchmark: &str, length: Duration) -> Result<Sides<Averages>, Fault> {
        super::in_order(leader, |side| self.time(&draw.sides, side, benchmark, length))
    }

    fn measure(&self, draw: &Draw, block: Block, benchmark: &str) -> Result<Vec<Observation>, Fault> {
        let pair = self.both(draw, draw.first, benchmark, LAUNCH_LENGTH)?;
        let time = || block.pairs(Label::new(benchmark, Metric::Time), vec![pair.map(|side| side.median)]);
        let peak = || resident(block, benchmark, self.peaks.map(|peak| Some(peak.get())));
        Ok(self
            .settings
            .wants(&Metric::Time)
            .then(time)
            .into_iter()
            .chain(self.settings.wants(&Metric::MaxRss).then(peak))
            .collect())
    }
}

impl<C: CommandLine> Runner for Launches<C> {
    fn list(&mut self, side: Side) -> Result<Listing> {
        let names = self.command_line.list(&launch(&self.randomiser.sides[side], self.settings.criteria.timeout))?;
        let paired: Vec<String> =
            names.iter().map(|name| paired_name(&self.randomiser.sides[side].pairs, name)).collect();
        self.own_names[side] = paired.iter().cloned().zip(names).collect();
        let (names, filtered_out): (Vec<_>, _) =
            paired.into_iter().partition(|name| self.settings.criteria.selects(name));
        let mut listing = Listing { filtered_out, ..Listing::default() };
        for name in &names {
            let timed = self.time(&self.randomiser.sides, side, name, LAUNCH_LENGTH);
            process::check_interrupt()?;
            let time = timed.map_err(|fault| listing.faults.push(fault)).ok().map(|averages| averages.median);
            self.rough.extend(time.map(|time| (name.clone(), time)));
            listing.benchmarks.push(Listed::new(name, time));
        }
        Ok(listing)
    }

    fn prepare(&mut self, _: &[String]) -> Result<Prepared> {
        if !self.settings.wants(&Metric::Time) && !self.settings.wants(&Metric::MaxRss) {
            return Ok(Prepared::default());
        }
        let (command_line, timeout) = (&self.command_line, self.settings.criteria.timeout);
        let lists =
            |draw: &Draw| Sides::try_new(|side| command_line.list(&launch(&draw.sides[side], timeout))).map(drop);
        let mut observed = self.randomiser.match_layouts(lists)?;
        observed.push(Observation::caveat(None, None, Caveat::WholeLaunches(C::TITLE)));
        Ok(Prepared { design: Some(Design::new(&self.randomiser, Centre::Trimmed)), observed })
    }

    fn block(&mut self, request: BlockRequest<'_>) -> Result<Vec<Observation>> {
        let draw = self.randomiser.draw_stirred(request.block)?;
        let in_time = |_: &&String| !is_late(request.deadline);
        let mut observed: Vec<_> = request
            .benchmarks
            .iter()
            .take_while(in_time)
            .map(|name| self.measure(&draw, request.block, name))
            .collect();
        for side in Side::BOTH {
            observed.extend(request.one_sided[side].iter().take_while(in_time).map(|name| {
                Ok(vec![request.block.one_sided(
                    name,
                    side,
                    vec![self.time(&draw.sides, side, name, LAUNCH_LENGTH)?.median],
                )])
            }));
        }
        Ok(observed
            .into_iter()
            .flat_map(|observed| observed.unwrap_or_else(|fault| vec![Observation::Failure(fault)]))
            .collect())
    }

    fn watch(&mut self, request: WatchRequest<'_>) -> Result<Vec<Observation>> {
        let draw = self.randomiser.draw_stirred(request.block)?;
        let whole = self.watch_length(request.benchmark);
        let length = request.affordable(whole).max(LAUNCH_LENGTH);
        let sample = |pair: Sides<Averages>| {
            let stretch = Stretch { typical: pair.map(|side| side.median), mean: pair.map(|side| side.mean) };
            request.sample(Metric::Time, vec![stretch], length >= whole)
        };
        Ok(vec![self.both(&draw, draw.first, request.benchmark, length).map_or_else(Observation::Failure, sample)])
    }

    fn watch_length(&self, _: &str) -> Duration {
        self.settings.watch_length(C::PLAIN_RUN)
    }

    fn sides(&mut self) -> Option<&mut Sides<Executable>> {
        Some(&mut self.randomiser.sides)
    }

    fn laying_out(&self) -> Duration {
        self.randomiser.laying_out
    }
}

impl Averages {
    /// From the time an iteration of each of one or more samples of equal size.
    pub fn of(samples: &[f64]) -> Result<Averages> {
        ensure!(!samples.is_empty(), "the harness reported no time for it");
        Ok(Averages { median: judge::median(samples), mean: judge::mean(samples) })
    }
}

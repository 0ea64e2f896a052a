//! Whole programs, and benchmarks whose harness is not known.

mod blocks;
pub mod clock;
mod counting;
mod first_runs;
pub mod launcher;
mod schedule;
mod supervise;
mod working_set;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{Caveat, Instrument, Metric, NoTurns, Side, Sides};

use self::clock::Work;
use self::launcher::{Cores, Finished};
use self::schedule::{Schedule, Scheduler};
use self::supervise::{Mode, Usage};
use self::working_set::{MOST_WINDOWS, WINDOW, WorkingSets};
use super::{BlockRequest, Design, Harness, Listed, Listing, Prepared, Runner, Settings, amounts, in_order};
use crate::executable::{Executable, Role};
use crate::fault::{Fault, OnSide, unless_sporadic};
use crate::instruments::counters;
use crate::instruments::memory::{self, Growth};
use crate::instruments::printed::{self, Printed};
use crate::instruments::witness::Witness;
use crate::observation::{Concurrency, Observation};
use crate::plan::Turns;
use crate::randomiser::{Draw, Randomiser};
use judge::{Centre, mean};

pub const HARNESS: Harness = Harness {
    name: "program",
    recognises: |_| true,
    instruments: &[
        Instrument::Clock,
        Instrument::Usage,
        Instrument::PeakMemory,
        Instrument::Counters,
        Instrument::Callgrind,
        Instrument::Heap,
        Instrument::Printed,
    ],
    open: |randomiser, settings| {
        let (name, listed) = (randomiser.sides.on.name.clone(), Sides::default());
        Box::new(Program { name, randomiser, settings, listed, hardware: Vec::new(), scheduler: None })
    },
};

/// A run that is throttled, has its pages watched, or shares its core, gets this many times the time-out.
const SLOWDOWN: u32 = 3;

struct Program {
    name: String,
    randomiser: Randomiser,
    settings: Settings,
    /// Each side's first run.
    listed: Sides<Option<Run>>,
    hardware: Vec<Metric>,
    scheduler: Option<Scheduler>,
}

struct Run {
    usage: Usage,
    printed: Printed,
    /// Whether it wrote to anything but its standard streams.
    writes: bool,
    /// 0 unless they were counted.
    clock_reads: u64,
    /// The harness whose output it has. Only a side's first run is looked at.
    harness: Option<&'static Harness>,
}

impl Program {
    fn launch(&self, programs: &[(Side, &Executable)], mode: Mode, cores: Cores) -> Result<Vec<Run>> {
        let slowdown = if matches!(mode, Mode::Alone(_) | Mode::Watched) { 1 } else { SLOWDOWN };
        let executables: Vec<&Executable> = programs.iter().map(|(_, executable)| *executable).collect();
        let finished = launcher::launch(
            &executables,
            mode,
            cores,
            self.settings.criteria.timeout * slowdown,
            &self.settings.scratch,
        )?;
        let read = |side: Side, executable: &Executable, finished: Result<Finished, Fault>| {
            let Finished { usage, output } = finished?;
            let differs = self.randomiser.sides.off.path != self.randomiser.sides.on.path;
            let own_path = executable.path.parent().filter(|_| differs).map(|folder| folder.display().to_string());
            let writes =
                usage.written.is_none_or(|bytes| bytes > output.stdout.bytes_written() + output.stderr.bytes_written());
            let printed = Printed::read(output.stdout.reader()?, own_path.as_deref())?;
            // One that reports to flagcost was written to be a program.
            let may_be_suite =
                self.listed[side].is_none() && printed.figures.is_empty() && printed.checksums.is_empty();
            let harness = may_be_suite.then(|| first_runs::harness(&output.stdout.text().ok()?)).flatten();
            Ok(Run { usage, printed, writes, clock_reads: 0, harness })
        };
        programs
            .iter()
            .zip(finished)
            .map(|((side, executable), finished)| read(*side, executable, finished).on_side(*side))
            .collect()
    }

    fn run(&self, executable: &Executable, side: Side, mode: Mode, cores: Cores) -> Result<Run> {
        Ok(self.launch(&[(side, executable)], mode, cores)?.remove(0))
    }

    /// A run of the side as it was built, on all cores, with its reads of the clock counted.
    fn run_witnessed(&self, side: Side, mode: Mode) -> Result<Run> {
        let (witness, mut executable) = (Witness::new(&self.settings.scratch)?, self.randomiser.sides[side].clone());
        witness.iter().for_each(|witness| witness.watch_clock(&mut executable));
        let run = self.run(&executable, side, mode, Cores::All)?;
        Ok(Run { clock_reads: witness.map_or(Ok(0), |witness| witness.clock_reads())?, ..run })
    }

    /// What a `pair` of runs shows of whether the sides do the same work, and of what their times leave out.
    fn same_work(&self, pair: Sides<&Run>) -> Vec<Observation> {
        let usages = [&pair.off.usage, &pair.on.usage];
        let mut observed = Vec::from_iter(printed::other_work(pair.map(|run| &run.printed), &self.settings.on_side));
        let is_concurrent = usages.iter().any(|usage| usage.main_thread.is_some() && schedule::uses_threads(usage));
        observed.extend(is_concurrent.then(|| Observation::Concurrent(self.name.clone(), Concurrency::Threads)));
        let partial = Instrument::Usage.metrics().chain([Metric::MaxRss]).chain(Instrument::Counters.metrics());
        let partial = partial.chain([Metric::Instructions]).chain(Instrument::Heap.metrics());
        let partial = partial.filter(|_| usages.iter().any(|usage| usage.leaves_children));
        observed.extend(partial.map(|metric| Observation::caveat(Some(&self.name), Some(metric), Caveat::Partial)));
        observed
    }

    fn one_after_the_other(&self, draw: &Draw, schedule: Schedule, counters: &[Metric]) -> Result<Sides<Run>> {
        let cores = if schedule == Schedule::Free { Cores::All } else { Cores::One };
        in_order(draw.first, |side| self.run(&draw.sides[side], side, Mode::Alone(counters.to_vec()), cores))
    }

    fn in_turns(&self, draw: &Draw, turn: Duration) -> Result<Sides<Run>> {
        let order = [draw.first, draw.first.other()].map(|side| (side, &draw.sides[side]));
        let mut runs = self.launch(&order, Mode::Turns(turn), Cores::One).map_err(|error| {
            let mut fault = Fault::from_error(error);
            fault.0.reason += ", while the sides took turns. If two copies cannot run at once, use --turns never";
            fault
        })?;
        in_order(draw.first, |_| Ok(runs.remove(0)))
    }

    /// Roughly the nanoseconds of a run on the slower side.
    fn slower_time(&self) -> f64 {
        self.listed.off.iter().chain(&self.listed.on).map(|run| run.usage.wall).fold(0.0, f64::max)
    }

    /// The figures that either side reports and that are wanted.
    fn figures(&self) -> BTreeSet<Metric> {
        let names = self.listed.off.iter().chain(&self.listed.on).flat_map(|run| run.printed.figures.keys());
        names.cloned().map(Metric::Figure).filter(|figure| self.settings.wants(figure)).collect()
    }

    /// Whether anything is wanted of runs that have no counters.
    fn wants_plain_runs(&self) -> bool {
        let from_each_run = [Instrument::Clock, Instrument::Usage, Instrument::PeakMemory];
        from_each_run.into_iter().any(|instrument| !self.settings.wanted(instrument).is_empty())
            || !self.figures().is_empty()
    }

    fn caveat(&self, scheduler: &Scheduler) -> Option<Observation> {
        scheduler.schedule.caveat().map(|caveat| Observation::caveat(Some(&self.name), Some(Metric::Time), caveat))
    }

    /// Runs each side again, and learns from both runs what the sides compute and how they may be scheduled.
    fn study(&self, first: Sides<&Run>) -> Result<(Scheduler, Vec<Observation>)> {
        let (sides, name) = (&self.randomiser.sides, self.name.as_str());
        let second = Sides::try_new(|side| self.run_witnessed(side, Mode::Alone(Vec::new())))?;
        let on_side = &self.settings.on_side;
        let mut observed =
            first_runs::results(name, first.map(|run| &run.printed), second.map(|run| &run.printed), on_side);
        observed.extend(self.same_work(first).into_iter().chain(self.same_work(second.map(|run| run))));
        observed.extend(memory::observe(
            name,
            first.map(|run| run.usage.watched.memory.clone()),
            Growth::OF_A_PROGRAM,
            on_side,
        ));
        if sides.on.role == Role::Bench && self.settings.criteria.harness.is_none() {
            observed.push(Observation::caveat(None, None, Caveat::UnknownHarness));
        }

        observed.extend(first_runs::untold(name, second.map(|run| run.usage.resources), &self.settings));
        let amounts: Vec<Metric> = amounts().filter(|metric| self.settings.wants(metric)).collect();
        let mut ends_by_the_clock = false;
        for side in Side::BOTH.into_iter().filter(|_| !amounts.is_empty()) {
            let run = |mode: Mode| {
                let run = unless_sporadic(|| self.run_witnessed(side, mode.clone()))?;
                Ok(run.ok().map(|run| Work::of(&run.usage, run.clock_reads)))
            };
            let earlier = [first[side], &second[side]].map(|run| Work::of(&run.usage, second[side].clock_reads));
            ends_by_the_clock = ends_by_the_clock || clock::runs_to_the_clock(earlier[0].least(earlier[1]), run)?;
        }
        let void = amounts.into_iter().filter(|_| ends_by_the_clock);
        observed.extend(void.map(|metric| Observation::caveat(Some(name), Some(metric), Caveat::RunsToTheClock)));

        let is_timed = self.settings.wants(&Metric::Time) || self.settings.wants(&Metric::CpuTime);
        let turns = if is_timed && !ends_by_the_clock { self.settings.criteria.turns } else { Turns::Never };
        let runs = [first.map(|run| &run.usage), second.map(|run| &run.usage)];
        let mut scheduler = Scheduler::new(&runs, second.off.writes || second.on.writes, turns);
        if sides.on.companions.prepare.is_some() {
            scheduler.forgo_turns(NoTurns::Prepared);
        }
        let cpu = Sides::new(|side| first[side].usage.resources.cpu.min(second[side].usage.resources.cpu));
        if scheduler.guarded_turn().is_some() && self.working_sets()?.is_some_and(|sets| sets.differ(cpu)) {
            scheduler.forgo_turns(NoTurns::WorkingSet);
        }
        Ok((scheduler, observed))
    }

    /// Runs each side once more. `None` if the system does not tell, or a run is over within one window.
    fn working_sets(&self) -> Result<Option<WorkingSets>> {
        let mode = Mode::WorkingSet(Duration::from_nanos(self.slower_time() as u64) / MOST_WINDOWS);
        let runs = Sides::try_new(|side| self.run(&self.randomiser.sides[side], side, mode.clone(), Cores::All))?;
        let touched = runs.map(|run| &run.usage.watched.touched);
        if touched.off.is_empty() || touched.on.is_empty() {
            return Ok(None);
        }
        let bytes = touched.map(|windows| mean(windows));
        log::info!("in {WINDOW:?}, {} touches {:.0} bytes off and {:.0} on", self.name, bytes.off, bytes.on);
        Ok(Some(WorkingSets(bytes)))
    }

    fn prepare_pair(&mut self) -> Result<Prepared> {
        let Ok(first) = Sides::try_new(|side| self.listed[side].as_ref().ok_or(())) else {
            return self.match_layouts();
        };
        let (mut scheduler, observed) = self.study(first)?;
        let mut prepared = self.match_layouts()?;
        if prepared.design.is_some() {
            self.check_turns(&mut scheduler)?;
        }
        log::info!("{} starts as {:?}", self.name, scheduler.schedule);
        prepared.observed.extend(observed.into_iter().chain(self.caveat(&scheduler)));
        self.scheduler = Some(scheduler);
        Ok(prepared)
    }

    fn match_layouts(&mut self) -> Result<Prepared> {
        let (hardware, mut observed) = counters::available(self.settings.wanted(Instrument::Counters));
        self.hardware = hardware;
        if !self.wants_plain_runs() && self.hardware.is_empty() {
            return Ok(Prepared { design: None, observed });
        }
        let (timeout, scratch) = (self.settings.criteria.timeout, &self.settings.scratch);
        let runs = |executable: &Executable| -> Result<()> {
            Ok(launcher::launch(&[executable], Mode::Alone(Vec::new()), Cores::All, timeout, scratch)?
                .remove(0)
                .map(drop)?)
        };
        observed
            .extend(self.randomiser.match_layouts(|draw| runs(&draw.sides.off).and_then(|()| runs(&draw.sides.on)))?);
        Ok(Prepared { design: Some(Design { strata: self.randomiser.strata(), centre: Centre::Mean }), observed })
    }

    /// Puts an error down to this program.
    fn fault(&self, error: anyhow::Error) -> Fault {
        Fault::from_error(error).in_benchmark(&self.name)
    }
}

impl Runner for Program {
    fn list(&mut self, side: Side) -> Result<Listing> {
        let mut listing = Listing::default();
        let (executable, is_selected) = (&self.randomiser.sides[side], self.settings.criteria.selects(&self.name));
        // The filter may be meant for the benchmarks that it prints.
        let may_be_suite = self.settings.criteria.harness.is_none()
            && (executable.role == Role::Bench || executable.line().to_lowercase().contains("bench"));
        if !is_selected && !may_be_suite {
            return Ok(listing);
        }
        let mode = if self.settings.wants(&Metric::MaxRss) { Mode::Watched } else { Mode::Alone(Vec::new()) };
        let run = self.run(&self.randomiser.sides[side], side, mode, Cores::All);
        self.listed[side] = run.map_err(|error| listing.faults.push(self.fault(error))).ok();
        let time = self.listed[side].as_ref().map(|run| run.usage.wall);
        listing.benchmarks.push(Listed { figures: Vec::from_iter(self.figures()), ..Listed::new(&self.name, time) });
        Ok(if is_selected { listing } else { Listing::default() })
    }

    fn successor(&self) -> Option<&'static Harness> {
        // Times that agree to the last digit were not measured. They are data that the program passes on.
        let is_data = matches!(&self.listed, Sides { off: Some(off), on: Some(on) } if off.printed == on.printed);
        let harness = self.listed.off.iter().chain(&self.listed.on).find_map(|run| run.harness);
        harness.filter(|harness| {
            self.settings.criteria.harness.is_none() && (!is_data || harness.name != super::printed::HARNESS.name)
        })
    }

    fn names(&mut self, _: Side) -> Result<Option<Vec<String>>> {
        Ok(None)
    }

    fn prepare(&mut self, _: &[String]) -> Result<Prepared> {
        self.prepare_pair().map_err(|error| self.fault(error).into())
    }

    fn count(&mut self, _: &[String]) -> Result<Vec<Observation>> {
        Ok(self.count_heap()?.into_iter().chain(self.count_instructions()?).collect())
    }

    fn block(&mut self, request: BlockRequest<'_>) -> Result<Vec<Observation>> {
        let mut scheduler = self.scheduler.take();
        let only = Side::BOTH.into_iter().find(|side| !request.one_sided[*side].is_empty());
        let measured = match (&mut scheduler, only) {
            (Some(scheduler), _) => self.measure(request.block, scheduler),
            (None, Some(side)) => self.measure_one_side(request.block, side),
            (None, None) => Ok(Vec::new()),
        };
        self.scheduler = scheduler;
        Ok(measured.unwrap_or_else(|error| vec![Observation::Failure(self.fault(error))]))
    }

    fn sides(&mut self) -> Option<&mut Sides<Executable>> {
        Some(&mut self.randomiser.sides)
    }

    fn laying_out(&self) -> Duration {
        self.randomiser.laying_out
    }

    fn sample(&mut self, _: &[String]) -> Result<Vec<Observation>> {
        self.sample_time()
    }
}

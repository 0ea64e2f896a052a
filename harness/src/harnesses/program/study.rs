//! Prepares a program with one more run a side, which tests its first layout and shows how it may be scheduled.
//!
//! A job may take minutes. So further runs are made only to confirm something that this one has shown.

use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{Caveat, Instrument, Metric, NoTurns, Side, Sides};
use judge::{Centre, FEWEST_LAUNCHES};
use process::accounts;

use super::clock::{self, Work};
use super::launcher::Cores;
use super::runs::{Run, Runs};
use super::schedule::Scheduler;
use super::supervise::Mode;
use super::working_set::WorkingSets;
use super::{Program, first_runs};
use crate::executable::{Executable, Role};
use crate::fault::unless_sporadic;
use crate::harnesses::{Design, Prepared, amounts};
use crate::instruments::memory::{self, Growth};
use crate::instruments::{counters, printed};
use crate::observation::Observation;
use crate::plan::Turns;
use crate::progress;
use crate::randomiser::Draw;

/// The second runs: throttled, unless the program is too short for that or fails under it.
fn second_runs(runs: &Runs, sides: &Sides<Executable>, first: Sides<&Run>) -> Result<Sides<Run>> {
    Sides::try_new(|side| {
        let run = |mode: &Mode| runs.witnessed(&sides[side], side, mode.clone());
        let throttled = clock::throttling(Work::of(first[side])).map(|mode| unless_sporadic(|| run(&mode)));
        throttled.transpose()?.and_then(Result::ok).map_or_else(|| run(&Mode::Alone(Vec::new())), Ok)
    })
}

impl Program {
    pub(super) fn study(&mut self) -> Result<Prepared> {
        let (hardware, mut observed) = counters::available(self.settings().wanted(Instrument::Counters));
        self.hardware = hardware;
        let has_blocks = self.wants_plain_runs() || !self.hardware.is_empty();
        let (runs, listed) = (&self.runs, self.listed.map(Option::as_ref));
        let Ok(first) = Sides::try_new(|side| listed[side].ok_or(())) else {
            let run = |draw: &Draw| runs.one(&draw.sides.on, Side::On, Mode::Alone(Vec::new()), Cores::All).map(drop);
            observed.extend(self.randomiser.match_layouts(run)?);
            return Ok(Prepared { design: has_blocks.then(|| Design::new(&self.randomiser, Centre::Mean)), observed });
        };
        announce(&self.name, first.map(|run| run.usage.length()));
        let mut second = None;
        if has_blocks {
            let works = |sides: &_| second_runs(runs, sides, first);
            observed.extend(self.randomiser.match_layouts(|draw| works(&draw.sides).map(|runs| second = Some(runs)))?);
        }
        let second = second.map_or_else(|| second_runs(runs, &self.randomiser.sides, first), Ok)?;
        let second = second.map(|run| run);

        observed.extend(self.findings(first, second));
        let ends_by_the_clock = self.ends_by_the_clock(first, second)?;
        let void = amounts().filter(|_| ends_by_the_clock);
        observed.extend(void.map(|metric| Observation::caveat(Some(&self.name), Some(metric), Caveat::RunsToTheClock)));
        let scheduler = self.scheduler(first, second, ends_by_the_clock);
        log::info!("{} starts as {:?}", self.name, scheduler.schedule);
        observed.extend(self.caveat(&scheduler));
        let design = Design::of_runs(&self.randomiser, scheduler.run);
        self.is_long = design.fewest_launches < FEWEST_LAUNCHES;
        observed.extend(self.spare_long_job(&scheduler));
        self.scheduler = Some(scheduler);
        Ok(Prepared { design: has_blocks.then_some(design), observed })
    }

    /// What the sides compute, and what they use.
    fn findings(&self, first: Sides<&Run>, second: Sides<&Run>) -> Vec<Observation> {
        let (name, settings) = (self.name.as_str(), self.settings());
        let (on_side, output) = (&settings.on_side, first.map(|run| &run.printed));
        let mut observed = first_runs::results(name, output, second.map(|run| &run.printed), on_side);
        observed.extend(self.same_work(first).into_iter().chain(self.same_work(second)));
        let memory = first.map(|run| run.usage.watched.memory.clone());
        observed.extend(memory::observe(name, memory, Growth::OF_A_PROGRAM, on_side));
        observed.extend([first, second].into_iter().filter_map(|pair| self.gpu_memory(pair)));
        observed.extend(printed::courses(name, output));
        observed.extend(first_runs::threads(name, second.map(|run| &run.usage), on_side));
        if self.randomiser.sides.on.role == Role::Bench && settings.criteria.harness.is_none() {
            observed.push(Observation::caveat(None, None, Caveat::UnknownHarness));
        }
        observed.extend(first_runs::untold(name, second.map(|run| run.usage.resources), settings));
        observed
    }

    fn ends_by_the_clock(&self, first: Sides<&Run>, second: Sides<&Run>) -> Result<bool> {
        let matters = amounts().any(|metric| self.settings().wants(&metric));
        for side in Side::BOTH.into_iter().filter(|side| matters && second[*side].usage.watched.stops > 0) {
            let run = |mode: Mode| {
                let run = unless_sporadic(|| self.runs.witnessed(&self.randomiser.sides[side], side, mode.clone()))?;
                Ok(run.ok().as_ref().map(Work::of))
            };
            if clock::runs_to_the_clock(Work::of(first[side]), Work::of(second[side]), run)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn scheduler(&self, first: Sides<&Run>, second: Sides<&Run>, ends_by_the_clock: bool) -> Scheduler {
        let settings = self.settings();
        let is_timed = settings.wants(&Metric::Time) || settings.wants(&Metric::CpuTime);
        let turns = if is_timed && !ends_by_the_clock { settings.criteria.turns } else { Turns::Never };
        let [first_use, second_use] = [first, second].map(|pair| pair.map(|run| &run.usage));
        let mut scheduler = Scheduler::new(first_use, second_use, turns);
        let cpu = Sides::new(|side| first_use[side].resources.cpu.min(second_use[side].resources.cpu));
        let working_sets = WorkingSets::of(second_use.map(|usage| usage.watched.touched.as_slice()));
        let peaks = first_use.off.resources.max_rss + first_use.on.resources.max_rss;
        let obstacles = [
            (self.randomiser.sides.on.companions.prepare.is_some(), NoTurns::Prepared),
            (
                [second.off, second.on].iter().any(|run| run.usage.watched.uses_gpu || run.gpu_memory.is_some()),
                NoTurns::Gpu,
            ),
            (second.off.writes || second.on.writes, NoTurns::Writes),
            (accounts::available_memory().is_some_and(|available| peaks > available), NoTurns::Memory),
            (working_sets.is_some_and(|sets| sets.differ(cpu)), NoTurns::WorkingSet),
        ];
        obstacles.into_iter().filter(|(is_there, _)| *is_there).for_each(|(_, reason)| scheduler.forgo_turns(reason));
        scheduler
    }

    /// Gives up what would take further runs of a long job, unless it was asked for by name.
    fn spare_long_job(&mut self, scheduler: &Scheduler) -> Option<Observation> {
        let switches = scheduler.schedule.turn.map(|_| Metric::ContextSwitches);
        let costly = self.hardware.iter().cloned().chain(Instrument::Heap.metrics()).chain(switches);
        let spared: Vec<Metric> =
            costly.filter(|metric| self.settings().wants(metric) && self.spares(metric)).collect();
        self.hardware.retain(|metric| !spared.contains(metric));
        let reason = "they take runs of their own, and a run is long. Name them in --metrics";
        (!spared.is_empty()).then(|| Observation::unavailable(Some(&self.name), spared, reason))
    }
}

/// Tells what a long job will take, by the `lengths` of its first runs.
fn announce(name: &str, lengths: Sides<Duration>) {
    let pairs = judge::fewest_launches(lengths.off.min(lengths.on));
    if pairs < FEWEST_LAUNCHES {
        // The second runs take twice as long, and one pair is a control for the turns.
        let all = indicatif::HumanDuration((lengths.off + lengths.on) * (pairs as u32 + 3));
        progress::say(&format!(
            "{name} took {:.1?} and {:.1?}. The plan is one more run a side to prepare, then at least {pairs} pairs: about {all}",
            lengths.off, lengths.on
        ));
    }
}

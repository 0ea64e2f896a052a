//! Measures one launch of a whole program, and turns its runs into samples.

use std::time::Instant;

use anyhow::Result;
use flagcost_reports::model::{Metric, NoTurns, Side, Sides};
use judge::FEWEST_BLOCKS;
use judge::ladder::{self, Misreading, Trial};

use super::launcher::Cores;
use super::schedule::{Schedule, Scheduler};
use super::supervise::{Mode, Usage};
use super::{Program, Run};
use crate::fault::unless_sporadic;
use crate::instruments::{counters, printed};
use crate::observation::{Block, Label, Observation};
use crate::randomiser::Draw;

/// The heap of a program of fewer nanoseconds is not stirred, since the stirring would be a share of its time.
const WORTH_STIRRING: f64 = 10e6;

/// Why the check of a rung ended without an answer.
enum Unchecked {
    Failed(anyhow::Error),
    NoTurns(NoTurns),
}

impl Program {
    fn draw(&mut self, block: Block) -> Result<Draw> {
        match self.slower_time() >= WORTH_STIRRING {
            true => self.randomiser.draw_stirred(block, &self.settings.scratch),
            false => self.randomiser.draw(block),
        }
    }

    /// Climbs the ladder until the turns read what runs alone do. A long program's checks end with the time-out.
    pub(super) fn check_turns(&mut self, scheduler: &mut Scheduler) -> Result<()> {
        let deadline = Instant::now() + self.settings.criteria.timeout;
        while let Some(turn) = scheduler.guarded_turn() {
            let trial = || {
                let draw = self.draw(Block(0)).map_err(Unchecked::Failed)?;
                if Instant::now() > deadline {
                    return Err(Unchecked::NoTurns(NoTurns::Disturbed));
                }
                let control =
                    self.one_after_the_other(&draw, Schedule::Pinned(None), &[]).map_err(Unchecked::Failed)?;
                let rung = unless_sporadic(|| self.in_turns(&draw, turn)).map_err(Unchecked::Failed)?;
                let rung = rung.map_err(|_| Unchecked::NoTurns(NoTurns::Clash))?;
                let [control, rung] = [control, rung].map(|pair| pair.map(|run| run.usage.resources.cpu));
                log::info!("{} takes {control:.0?} ns alone, and {rung:.0?} in turns of {turn:?}", self.name);
                Ok(Trial { rung, control })
            };
            match ladder::reads_alike(&Misreading::BY_CACHES, trial) {
                Ok(true) => break,
                Ok(false) => scheduler.climb(),
                Err(Unchecked::NoTurns(reason)) => scheduler.forgo_turns(reason),
                Err(Unchecked::Failed(error)) => return Err(error),
            }
        }
        process::check_interrupt()
    }

    pub(super) fn measure_one_side(&mut self, block: Block, side: Side) -> Result<Vec<Observation>> {
        let draw = self.draw(block)?;
        let run = self.run(&draw.sides[side], side, Mode::Alone(Vec::new()), Cores::All)?;
        Ok(vec![block.one_sided(&self.name, side, vec![run.usage.wall])])
    }

    pub(super) fn measure(&mut self, block: Block, scheduler: &mut Scheduler) -> Result<Vec<Observation>> {
        let (draw, schedule, mut observed) = (self.draw(block)?, scheduler.schedule, Vec::new());
        if self.wants_plain_runs() {
            let pair = match schedule {
                Schedule::Turns(turn) => self.in_turns(&draw, turn)?,
                _ => self.one_after_the_other(&draw, schedule, &[])?,
            };
            observed.extend(self.same_work(pair.map(|run| run)));
            if scheduler.review(pair.map(|run| &run.usage)) {
                log::info!("{} changes to {:?}", self.name, scheduler.schedule);
                observed.extend([Observation::Restart(self.name.clone())].into_iter().chain(self.caveat(scheduler)));
                return Ok(observed);
            }
            observed.extend(self.samples(block, &draw, schedule, pair)?);
        }
        // Counters get runs of their own, so that they never disturb a time.
        for metrics in counters::turns(&self.hardware) {
            let pair = self.one_after_the_other(&draw, schedule, &metrics)?;
            for (at, metric) in metrics.into_iter().enumerate() {
                let counts = pair.map(|run| run.usage.tallies[at].into());
                observed.extend(counters::observe(block, Label::new(&self.name, metric), &[counts]));
            }
        }
        Ok(observed)
    }

    fn samples(&self, block: Block, draw: &Draw, schedule: Schedule, pair: Sides<Run>) -> Result<Vec<Observation>> {
        let usage = |metric: Metric, pair: &Sides<Run>, used: &dyn Fn(&Usage) -> f64| {
            let values = vec![pair.map(|run| used(&run.usage))];
            self.settings.wants(&metric).then(|| block.pairs(Label::new(&self.name, metric), values))
        };
        let diluted = |time: Observation| time.diluted_by(schedule.dilution());
        let samples = [
            usage(Metric::Time, &pair, &|usage| schedule.time(usage)).map(diluted),
            usage(Metric::CpuTime, &pair, &|usage| usage.resources.cpu).map(diluted),
            usage(Metric::PageFaults, &pair, &|usage| usage.resources.page_faults),
            usage(Metric::MaxRss, &pair, &|usage| usage.resources.max_rss),
        ];
        let mut observed: Vec<_> = samples.into_iter().flatten().collect();
        // Being stopped is a switch, and it moves the program's own clock.
        let alone = match schedule {
            Schedule::Turns(_) if self.needs_runs_alone(block) => self.one_after_the_other(draw, schedule, &[])?,
            Schedule::Turns(_) => return Ok(observed),
            _ => pair,
        };
        observed.extend(usage(Metric::ContextSwitches, &alone, &|usage| {
            usage.resources.yields + usage.resources.preemptions
        }));
        observed.extend(printed::samples(block, &self.name, self.figures(), &[alone.map(|run| &run.printed)]));
        Ok(observed)
    }

    /// Rows that turns would spoil get enough blocks for an interval, or all if they are gated.
    fn needs_runs_alone(&self, Block(number): Block) -> bool {
        let spoilt = self.figures().into_iter().chain([Metric::ContextSwitches]);
        let is_due = |metric: Metric| number < FEWEST_BLOCKS || self.settings.criteria.is_gated(&metric, &self.name);
        spoilt.filter(|metric| self.settings.wants(metric)).any(is_due)
    }
}

//! Measures one launch of a whole program, and turns its runs into samples.

use anyhow::Result;
use flagcost_reports::model::{Metric, NoTurns, Side, Sides};
use judge::FEWEST_BLOCKS;

use super::Program;
use super::launcher::Cores;
use super::runs::Run;
use super::schedule::{Schedule, Scheduler};
use super::supervise::{Mode, Usage};
use crate::fault::unless_sporadic;
use crate::instruments::{counters, printed};
use crate::observation::{Block, Label, Observation};
use crate::progress;
use crate::randomiser::Draw;

/// The heap of a program of fewer nanoseconds is not stirred, since the stirring would be a share of its time.
const WORTH_STIRRING: f64 = 10e6;

fn usages(pair: &Sides<Run>) -> Sides<&Usage> {
    pair.map(|run| &run.usage)
}

impl Program {
    fn draw(&mut self, block: Block) -> Result<Draw> {
        match self.slower_time() >= WORTH_STIRRING {
            true => self.randomiser.draw_stirred(block),
            false => self.randomiser.draw(block),
        }
    }

    pub(super) fn measure_one_side(&mut self, block: Block, side: Side) -> Result<Vec<Observation>> {
        let draw = self.draw(block)?;
        let run = self.runs.one(&draw.sides[side], side, Mode::Alone(Vec::new()), Cores::All)?;
        Ok(vec![block.one_sided(&self.name, side, vec![run.usage.wall])])
    }

    pub(super) fn measure(&mut self, block: Block, scheduler: &mut Scheduler) -> Result<Vec<Observation>> {
        let (draw, schedule @ Schedule { cores, .. }, mut observed) =
            (self.draw(block)?, scheduler.schedule, Vec::new());
        if self.wants_plain_runs() {
            let needs_alone = schedule.turn.is_some() && (scheduler.needs_control() || self.needs_runs_alone(block));
            let Some(pair) = self.allowance.timing(|| self.timed_pair(&draw, scheduler))? else {
                return Ok(self.restart(scheduler));
            };
            if self.is_long && block == Block(0) {
                let times = usages(&pair).map(|usage| schedule.time(usage));
                let change = (times.on / times.off - 1.0) * 100.0;
                progress::say(&format!("{}: roughly {change:+.1}% in time, by one pair", self.name));
            }
            let alone = needs_alone.then(|| self.runs.one_after_the_other(&draw, cores, &[])).transpose()?;
            observed.extend(alone.iter().chain([&pair]).flat_map(|pair| self.same_work(pair.map(|run| run))));
            if scheduler.review(usages(&pair), alone.as_ref().map(usages)) {
                return Ok(observed.into_iter().chain(self.restart(scheduler)).collect());
            }
            observed.extend(self.samples(block, schedule, &pair, alone.as_ref()));
        }
        // Counters get runs of their own, so that they never disturb a time.
        for metrics in counters::turns(&self.hardware) {
            let is_gated = metrics.iter().any(|metric| self.settings().criteria.is_gated(metric, &self.name));
            let is_needed = is_gated || block == Block(0) || !self.wants_plain_runs();
            let count = || self.runs.one_after_the_other(&draw, cores, &metrics).map(Some);
            let Some(pair) = self.allowance.counting(is_needed, count)? else { continue };
            for (at, metric) in metrics.into_iter().enumerate() {
                let counts = pair.map(|run| run.usage.tallies[at].into());
                observed.extend(counters::observe(block, Label::new(&self.name, metric), &[counts]));
            }
        }
        Ok(observed)
    }

    /// `None` if the sides turn out to fail beside each other, and so give up their turns.
    fn timed_pair(&self, draw: &Draw, scheduler: &mut Scheduler) -> Result<Option<Sides<Run>>> {
        let Schedule { cores, turn, .. } = scheduler.schedule;
        let Some(turn) = turn else { return self.runs.one_after_the_other(draw, cores, &[]).map(Some) };
        let in_turns = || self.runs.in_turns(draw, cores, turn);
        if !scheduler.is_checking() {
            return in_turns().map(Some);
        }
        Ok(unless_sporadic(in_turns)?.inspect_err(|_| scheduler.forgo_turns(NoTurns::Clash)).ok())
    }

    fn restart(&self, scheduler: &Scheduler) -> Vec<Observation> {
        log::info!("{} changes to {:?}", self.name, scheduler.schedule);
        [Observation::Restart(self.name.clone())].into_iter().chain(self.caveat(scheduler)).collect()
    }

    fn samples(
        &self,
        block: Block,
        schedule: Schedule,
        pair: &Sides<Run>,
        alone: Option<&Sides<Run>>,
    ) -> Vec<Observation> {
        let usage = |metric: Metric, pair: &Sides<Run>, used: &dyn Fn(&Usage) -> f64| {
            let values = vec![pair.map(|run| used(&run.usage))];
            self.settings().wants(&metric).then(|| block.pairs(Label::new(&self.name, metric), values))
        };
        let diluted = |time: Observation| time.diluted_by(schedule.dilution());
        let samples = [
            usage(Metric::Time, pair, &|usage| schedule.time(usage)).map(diluted),
            usage(Metric::CpuTime, pair, &|usage| usage.resources.cpu).map(diluted),
            usage(Metric::PageFaults, pair, &|usage| usage.resources.page_faults),
            usage(Metric::MaxRss, pair, &Usage::peak_memory),
        ];
        let mut observed: Vec<_> = samples.into_iter().flatten().collect();
        // Being stopped is a switch, and it moves the program's own clock.
        if let Some(alone) = if schedule.turn.is_some() { alone } else { Some(pair) } {
            let switches = |usage: &Usage| usage.resources.yields + usage.resources.preemptions;
            observed.extend(usage(Metric::ContextSwitches, alone, &switches));
            observed.extend(printed::samples(block, &self.name, self.figures(), alone.map(|run| &run.printed)));
        }
        observed
    }

    /// Rows that turns would spoil get enough blocks for an interval, or all if they are gated.
    fn needs_runs_alone(&self, Block(number): Block) -> bool {
        let switches = Some(Metric::ContextSwitches).filter(|it| self.settings().wants(it) && !self.spares(it));
        let is_due = |metric: Metric| number < FEWEST_BLOCKS || self.settings().criteria.is_gated(&metric, &self.name);
        self.figures().into_iter().chain(switches).any(is_due)
    }
}

//! Measures one block of a whole program, and turns its runs into samples.

use anyhow::Result;
use flagcost_reports::model::{Metric, Side, Sides};

use super::launcher::Cores;
use super::schedule::{Schedule, Scheduler};
use super::supervise::{Mode, Usage};
use super::{Program, Run};
use crate::instruments::{counters, printed};
use crate::layout::Draw;
use crate::observation::{Block, Label, Observation};
use crate::stats::{FIRST_FULL_LOOK, STRATA};

/// A launch repeats a shorter program up to about this many nanoseconds a side.
const SHORT: f64 = 100e6;
const MOST_PAIRS: f64 = 5.0;
/// The heap of a program of fewer nanoseconds is not stirred, since the stirring would be a share of its time.
const WORTH_STIRRING: f64 = 10e6;
/// Under turns, one launch in this many also runs its sides alone.
const CHECK_EVERY: usize = 3;
/// From this launch on, the checks so far have shown enough, and one in this many is checked.
const LATER_CHECKS: (usize, usize) = (48, 7);

/// The block that a `lane` measures when `block` is asked for. It is in the same round, whose layouts all exist at once.
fn block_of_lane(block: Block, lane: usize, at_once: usize) -> Block {
    match block {
        Block::Short(number) => Block::Short(number + lane % at_once.min(STRATA - number % STRATA)),
        Block::Long(_) => block,
    }
}

/// Whether a check falls on `block`, if a launch measures this many `at_once`.
fn is_due_for_check(block: Block, at_once: usize) -> bool {
    let launches = if block.number() / at_once < LATER_CHECKS.0 { CHECK_EVERY } else { LATER_CHECKS.1 };
    // An odd step meets every stratum.
    block.number().is_multiple_of((launches * at_once) | 1)
}

impl Program {
    fn draw(&mut self, block: Block) -> Result<Draw> {
        let mut draw = self.randomiser.draw(block)?;
        if self.slower_time() >= WORTH_STIRRING {
            draw.stir_by_preload(&self.settings.scratch);
        }
        Ok(draw)
    }

    /// Each pair has a heap of its own, since one heap can favour a side.
    pub(super) fn draws(&mut self, block: Block, pairs: usize) -> Result<Vec<Draw>> {
        (0..pairs).map(|_| self.draw(block)).collect()
    }

    fn pairs_in_block(&self) -> usize {
        (SHORT / self.slower_time()).clamp(1.0, MOST_PAIRS) as usize
    }

    /// How many blocks one launch of the lanes measures. Looks count blocks, so a long program would be slow to reach
    /// them if all lanes ran the same one.
    fn blocks_in_launch(&self, scheduler: &Scheduler) -> usize {
        if self.pairs_in_block() == 1 { scheduler.lanes.min(STRATA) } else { 1 }
    }

    /// One or more pairs of runs for `block`. The lanes may measure this many blocks `at_once`.
    fn next_pairs(&mut self, block: Block, scheduler: &Scheduler, at_once: usize) -> Result<Vec<(Draw, Sides<Run>)>> {
        if let Some(pairs) = self.ahead.remove(&block) {
            return Ok(pairs);
        }
        let blocks: Vec<Block> = (0..scheduler.lanes).map(|lane| block_of_lane(block, lane, at_once)).collect();
        let draws = blocks.iter().map(|block| self.draw(*block)).collect::<Result<Vec<_>>>()?;
        let pairs = match scheduler.schedule {
            Schedule::Turns(turn) => self.in_lanes(&draws, turn)?,
            schedule => vec![self.one_after_the_other(&draws[0], schedule, &[])?],
        };
        for (block, pair) in blocks.into_iter().zip(draws.into_iter().zip(pairs)) {
            self.ahead.entry(block).or_default().push(pair);
        }
        Ok(self.ahead.remove(&block).unwrap_or_default())
    }

    pub(super) fn measure_one_side(&mut self, block: Block, side: Side) -> Result<Vec<Observation>> {
        let draw = self.draw(block)?;
        let run = self.run(&draw.sides[side], side, Mode::Alone(Vec::new()), Cores::All)?;
        Ok(vec![block.one_sided(&self.name, side, vec![run.usage.wall])])
    }

    pub(super) fn measure(&mut self, block: Block, scheduler: &mut Scheduler) -> Result<Vec<Observation>> {
        let (schedule, is_wanted) = (scheduler.schedule, self.wants_plain_runs());
        let (mut pairs, mut checks) = (Vec::new(), Vec::new());
        let at_once = self.blocks_in_launch(scheduler);
        let wanted = self.pairs_in_block() * scheduler.lanes / at_once;
        while is_wanted && (pairs.len() < wanted || scheduler.is_in_doubt()) {
            let lanes = self.next_pairs(block, scheduler, if pairs.is_empty() { at_once } else { 1 })?;
            let is_due = matches!(schedule, Schedule::Turns(_)) && pairs.is_empty() && self.is_checked(block, at_once);
            let needs_check = is_due || scheduler.is_in_doubt();
            let mut check = needs_check.then(|| self.one_after_the_other(&lanes[0].0, schedule, &[])).transpose()?;
            for (_, pair) in lanes {
                if scheduler.review(pair.map(|run| &run.usage), check.as_ref().map(|check| check.map(|run| &run.usage)))
                {
                    log::info!("{} changes to {scheduler}", self.name);
                    self.ahead.clear();
                    let restart = Observation::Restart(self.name.clone());
                    return Ok([restart].into_iter().chain(self.caveat(scheduler)).collect());
                }
                pairs.push(pair);
                checks.extend(check.take());
            }
        }
        // Being stopped is a switch, and it moves the program's own clock.
        let alone = if matches!(schedule, Schedule::Turns(_)) { &checks } else { &pairs };
        let usage = |metric: Metric, runs: &[Sides<Run>], used: &dyn Fn(&Usage) -> f64| {
            let values: Vec<_> = runs.iter().map(|pair| pair.map(|run| used(&run.usage))).collect();
            (self.settings.wants(&metric) && !values.is_empty())
                .then(|| block.pairs(Label::new(&self.name, metric), values))
        };
        let diluted = |time: Observation| time.diluted_by(schedule.dilution());
        let samples = [
            usage(Metric::Time, &pairs, &|usage| schedule.time(usage)).map(diluted),
            usage(Metric::CpuTime, &pairs, &|usage| usage.resources.cpu).map(diluted),
            usage(Metric::PageFaults, &pairs, &|usage| usage.resources.page_faults),
            usage(Metric::MaxRss, &pairs, &|usage| usage.resources.max_rss),
            usage(Metric::ContextSwitches, alone, &|usage| usage.resources.yields + usage.resources.preemptions),
        ];
        let mut observed: Vec<_> = samples.into_iter().flatten().collect();
        let outputs: Vec<_> = alone.iter().map(|pair| pair.map(|run| &run.printed)).collect();
        observed.extend(printed::samples(block, &self.name, self.figures(), &outputs));
        observed.extend(self.hardware_samples(block, schedule)?);
        Ok(observed)
    }

    /// The first round is checked throughout, and so is whatever rows that need runs alone depend on.
    fn is_checked(&self, block: Block, at_once: usize) -> bool {
        let needs_runs_alone = self.figures().into_iter().chain([Metric::ContextSwitches]);
        let is_gated = needs_runs_alone.into_iter().any(|metric| self.settings.criteria.is_gated(&metric, &self.name));
        let first = if self.figures().is_empty() { STRATA } else { FIRST_FULL_LOOK };
        is_gated || block.number() < first || is_due_for_check(block, at_once)
    }

    /// Counters get runs of their own, so that they never disturb a time.
    fn hardware_samples(&mut self, block: Block, schedule: Schedule) -> Result<Vec<Observation>> {
        let mut observed = Vec::new();
        for metrics in counters::turns(&self.hardware) {
            let mut pairs = Vec::new();
            for _ in 0..self.pairs_in_block() {
                let draw = self.draw(block)?;
                pairs.push(self.one_after_the_other(&draw, schedule, &metrics)?);
            }
            for (at, metric) in metrics.into_iter().enumerate() {
                let counts: Vec<_> = pairs.iter().map(|pair| pair.map(|run| run.usage.tallies[at].into())).collect();
                observed.extend(counters::observe(block, Label::new(&self.name, metric), &counts));
            }
        }
        Ok(observed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_share_out_the_blocks_of_one_round_and_no_others() {
        let blocks = |number, lanes, at_once| -> Vec<usize> {
            (0..lanes).map(|lane| block_of_lane(Block::Short(number), lane, at_once).number()).collect()
        };
        assert_eq!(
            [blocks(4, 2, 2), blocks(6, 2, 2), blocks(7, 2, 2), blocks(4, 2, 1)],
            [[4, 5], [6, 7], [7, 7], [4, 4]]
        );
        assert_eq!([blocks(8, 3, 3), blocks(11, 3, 3)], [[8, 9, 10], [11, 11, 11]]);
        assert_eq!([blocks(0, 4, 4), blocks(2, 4, 4)], [[0, 1, 2, 3], [2, 3, 2, 3]]);
    }

    #[test]
    fn checks_keep_to_the_launches_and_meet_every_stratum() {
        let checked = |at_once| -> Vec<usize> {
            (0..12 * at_once).filter(|number| is_due_for_check(Block::Short(*number), at_once)).collect()
        };
        assert_eq!([1, 2, 4].map(checked), [[0, 3, 6, 9], [0, 7, 14, 21], [0, 13, 26, 39]]);
    }
}

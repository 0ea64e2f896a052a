//! Interleaves one benchmark's batches on the two sides, and turns them into samples.

use anyhow::Result;
use fastrand::Rng;
use flagcost_reports::model::{Metric, Side, Sides};

use super::pace::{Pace, uses_threads};
use super::registry::Pair;
use crate::harnesses::{Findings, Values};
use crate::probe::protocol::{Batch, Mode};
use crate::process::system::Pinned;
use crate::stats::median;

/// What the probe reads from `getrusage`, in the order of its counts.
pub const USAGE: [Metric; 3] = [Metric::CpuTime, Metric::PageFaults, Metric::ContextSwitches];

/// The sides taking turns. Without threads they share one core; with threads, the one that waits is stopped.
pub struct Turns<'a> {
    pair: &'a mut Pair,
    threaded: bool,
    _pinned: Option<Pinned>,
}

impl<'a> Turns<'a> {
    pub fn new(pair: &'a mut Pair, threaded: bool) -> Turns<'a> {
        let pinned = (!threaded).then(|| Pinned::together(&Side::BOTH.map(|side| pair[side].child().pid()))).flatten();
        Turns { pair, threaded, _pinned: pinned }
    }

    pub fn batch(&mut self, side: Side, mode: Mode, lead: u64, iterations: u64) -> Result<Batch> {
        if self.threaded {
            self.pair[side.other()].child().pause();
            self.pair[side].child().resume();
        }
        self.pair[side].batch(mode, lead, iterations)
    }

    /// `count` pairs of whatever `turn` measures. Each side goes first in half of them, in random order.
    fn pairs<T>(
        &mut self,
        count: usize,
        rng: &mut Rng,
        mut turn: impl FnMut(&mut Self, Side) -> Result<T>,
    ) -> Result<Vec<Sides<T>>> {
        let mut leaders: Vec<Side> = Side::BOTH.into_iter().cycle().skip(rng.usize(..2)).take(count).collect();
        rng.shuffle(&mut leaders);
        let pair = |leader: Side| {
            let (first, second) = (turn(self, leader)?, turn(self, leader.other())?);
            Ok(if leader == Side::Off { Sides { off: first, on: second } } else { Sides { off: second, on: first } })
        };
        leaders.into_iter().map(pair).collect()
    }
}

impl Drop for Turns<'_> {
    fn drop(&mut self) {
        if self.threaded {
            Side::BOTH.into_iter().for_each(|side| self.pair[side].child().resume());
        }
    }
}

/// One benchmark in one block.
pub struct Timing<'a> {
    pub benchmark: &'a str,
    pub pace: Pace,
    pub long: bool,
    pub first: Side,
    pub timed: bool,
    /// The metrics to count, and for how many pairs.
    pub counted: &'a [Metric],
    pub counted_pairs: usize,
    /// The metrics of the sessions' counters, in their order.
    pub counters: &'a [Metric],
}

impl Timing<'_> {
    /// Measures the block. Returns whether threads turned up where none were expected.
    pub fn run(&self, pair: &mut Pair, rng: &mut Rng, found: &mut Findings) -> Result<bool> {
        let Pace { lead, iterations, threaded, .. } = self.pace;
        // The first batch may start a pool of threads, which must not inherit one core.
        for side in [self.first, self.first.other()] {
            pair[side].batch(Mode::Time, 0, 1)?;
        }
        let mut turns = Turns::new(pair, threaded);
        let time = |turns: &mut Turns<'_>, side| turns.batch(side, Mode::Time, lead, iterations);
        if lead > 0 {
            time(&mut turns, self.first)?;
            time(&mut turns, self.first.other())?;
        }
        if self.timed {
            let batches = turns.pairs(if self.long { self.pace.long_pairs } else { self.pace.pairs }, rng, time)?;
            let of_side = |side: Side| batches.iter().map(|pair| pair[side]).collect::<Vec<Batch>>();
            if !threaded && Side::BOTH.into_iter().any(|side| uses_threads(&of_side(side))) {
                return Ok(true);
            }
            if let Some(side) = Side::BOTH.into_iter().find(|side| of_side(*side).iter().all(|batch| batch.timed == 0))
            {
                return Err(turns.pair[side].fault("reports that it took no time. Check what `iter_custom` returns"));
            }
            found.add(
                self.benchmark,
                Metric::Time,
                if self.long { self.long_times(&batches) } else { self.times(&batches) },
            );
        }
        if !self.counted.is_empty() {
            self.count(&mut turns, rng, found)?;
        }
        Ok(false)
    }

    fn times(&self, batches: &[Sides<Batch>]) -> Values {
        Values::Pairs(
            batches
                .iter()
                .map(|pair| pair.map(|batch| batch.timed.max(1) as f64 / self.pace.iterations as f64))
                .collect(),
        )
    }

    /// Every iteration counts here, the lead's too, less the time that the machine took from the benchmark.
    fn long_times(&self, batches: &[Sides<Batch>]) -> Values {
        let whole = |batch: &Batch| (batch.timed + batch.lead).max(1) as f64;
        let usual = Sides::new(|side| median(&batches.iter().map(|pair| whole(&pair[side])).collect::<Vec<_>>()));
        let own = |batch: &Batch, side: Side| {
            // With threads, waiting for a core may be the flag's own doing. Time lost during set-up was never in the sum.
            let lost = if self.pace.threaded { 0.0 } else { batch.lost as f64 };
            (whole(batch) - lost).max(whole(batch).min(usual[side])) / (self.pace.iterations + self.pace.lead) as f64
        };
        Values::LongPairs(batches.iter().map(|pair| Sides::new(|side| own(&pair[side], side))).collect())
    }

    fn count(&self, turns: &mut Turns<'_>, rng: &mut Rng, found: &mut Findings) -> Result<()> {
        // A lead is not counted, so in a long block it could hide a cost that comes round at its beat.
        let lead = if self.long { 0 } else { self.pace.lead };
        let pairs = turns.pairs(self.counted_pairs, rng, |turns, side| {
            let before = turns.pair[side].tallies()?;
            let batch = turns.batch(side, Mode::Usage, lead, self.pace.iterations)?;
            let between = turns.pair[side].tallies()?;
            let blank = turns.batch(side, Mode::Blank, 0, batch.regions)?;
            let after = turns.pair[side].tallies()?;
            let per_iteration = |metric: &Metric| {
                let (count, own_share) = match self.counters.iter().position(|counter| counter == metric) {
                    Some(at) => (
                        between[at].since(before[at]).value(self.benchmark, metric, found)?,
                        after[at].since(between[at]).count as f64,
                    ),
                    None => USAGE
                        .iter()
                        .position(|usage| usage == metric)
                        .map(|at| (batch.counts[at] as f64, blank.counts[at] as f64))?,
                };
                // Faults and switches during the blank are chance, and not a share of the counting.
                let own_share = if USAGE[1..].contains(metric) { 0.0 } else { own_share };
                Some((count - own_share).max(0.0) / self.pace.iterations as f64)
            };
            Ok(self.counted.iter().map(per_iteration).collect::<Vec<Option<f64>>>())
        })?;
        for (at, metric) in self.counted.iter().enumerate() {
            let values: Option<Vec<Sides<f64>>> =
                pairs.iter().map(|pair| Some(Sides { off: pair.off[at]?, on: pair.on[at]? })).collect();
            if let Some(values) = values {
                found.add(
                    self.benchmark,
                    metric.clone(),
                    if self.long { Values::LongPairs(values) } else { Values::Pairs(values) },
                );
            }
        }
        Ok(())
    }
}

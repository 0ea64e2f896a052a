//! Measures one benchmark in one block, and turns its batches into samples.

use anyhow::Result;
use fastrand::Rng;
use flagcost_reports::model::{Metric, Noise, Side, Sides};

use super::interleave::Interleaver;
use super::pace::{Batches, Pace};
use super::session::{Session, Sessions};
use super::survey::uses_threads;
use crate::instruments::counters::{self, Tally};
use crate::observation::{Block, Label, Observation, Values};
use crate::probe::protocol::{Batch, Mode};
use crate::process::system::Pinned;
use crate::stats::median;

/// What the probe reads from `getrusage`, in the order of its counts.
const USAGE: [Metric; 3] = [Metric::CpuTime, Metric::PageFaults, Metric::ContextSwitches];

/// A long block is held against its start, which is this long so that its own error is small.
const SHORT_BLOCKS_IN_START: usize = 4;

/// One benchmark in one block.
pub struct Timing<'a> {
    pub benchmark: &'a str,
    pub pace: Pace,
    pub block: Block,
    pub first: Side,
    /// The core for both sides. `None` leaves it to the scheduler.
    pub core: Option<usize>,
    pub timed: bool,
    /// Whether a long block skips a random stretch after its start. One that always covers the same iterations would
    /// always end at one place between two spikes, and misread their mean.
    pub shifts_phase: bool,
    /// The metrics to count, and for how many pairs.
    pub counted: &'a [Metric],
    pub counted_pairs: usize,
    /// The metrics of the sessions' counters, in their order.
    pub counters: &'a [Metric],
}

/// One metric's count in a batch, and in as many empty regions: the share of the counting itself.
#[derive(Clone, Copy)]
struct Counted {
    tally: Tally,
    blank: u64,
}

impl Timing<'_> {
    /// Measures the block. `None` if threads turned up where none were expected.
    pub fn run(&self, pair: &mut Sessions, rng: &mut Rng) -> Result<Option<Vec<Observation>>> {
        let Pace { lead, iterations, threaded, .. } = self.pace;
        // The first batch may start a pool of threads, which must not inherit one core.
        for side in [self.first, self.first.other()] {
            pair[side].batch(Mode::Time, 0, 1)?;
        }
        let mut turns = Interleaver::new(pair, threaded, self.core);
        let time = |turns: &mut Interleaver<'_>, side| turns.batch(side, Mode::Time, lead, iterations);
        if lead > 0 {
            time(&mut turns, self.first)?;
            time(&mut turns, self.first.other())?;
        }
        let mut observed = Vec::new();
        if self.timed {
            let Some(values) = self.time(&mut turns, rng)? else { return Ok(None) };
            observed.push(self.block.sample(Label::new(self.benchmark, Metric::Time), values));
        }
        if !self.counted.is_empty() {
            observed.extend(self.count(&mut turns, rng)?);
        }
        Ok(Some(observed))
    }

    fn time(&self, turns: &mut Interleaver<'_>, rng: &mut Rng) -> Result<Option<Values>> {
        let short = self.pace.fine.map_or(self.pace.batches(false), |fine| fine.short);
        let times = |pairs: Vec<Sides<Batch>>| -> Vec<Sides<f64>> {
            pairs.iter().map(|pair| pair.map(|batch| per_iteration(batch, short.iterations))).collect()
        };
        if !self.block.is_long() {
            return Ok(self.timed_pairs(short, turns, rng)?.map(times).map(Values::Pairs));
        }
        let (long, first) = match self.pace.fine {
            Some(fine) => (fine.long, Batches { pairs: short.pairs * SHORT_BLOCKS_IN_START, ..short }),
            None => (self.pace.batches(true), short),
        };
        let Some(mut start) = self.timed_pairs(first, turns, rng)? else { return Ok(None) };
        if self.shifts_phase {
            let iterations = rng.u64(1..=(long.iterations + long.lead) * long.pairs as u64);
            Sides::try_new(|side| turns.batch(side, Mode::Time, 0, iterations))?;
        }
        let rest = if self.pace.fine.is_some() { long.pairs } else { long.pairs.saturating_sub(start.len()).max(1) };
        let Some(pairs) = self.timed_pairs(Batches { pairs: rest, ..long }, turns, rng)? else { return Ok(None) };
        Ok(Some(if self.pace.fine.is_some() {
            Values::LongAfterFine { start: times(start), pairs: self.long_times(&pairs, long), short: short.pairs }
        } else {
            start.extend(pairs);
            Values::LongPairs(self.long_times(&start, long))
        }))
    }

    /// `None` if threads turned up where none were expected.
    fn timed_pairs(
        &self,
        batches: Batches,
        turns: &mut Interleaver<'_>,
        rng: &mut Rng,
    ) -> Result<Option<Vec<Sides<Batch>>>> {
        let Batches { iterations, lead, pairs } = batches;
        let pairs = turns.pairs(pairs, rng, |turns, side| turns.batch(side, Mode::Time, lead, iterations))?;
        let of_side = |side: Side| pairs.iter().map(|pair| pair[side]).collect::<Vec<Batch>>();
        if !self.pace.threaded && Side::BOTH.into_iter().any(|side| uses_threads(&of_side(side))) {
            return Ok(None);
        }
        if let Some(side) = Side::BOTH.into_iter().find(|side| of_side(*side).iter().all(|batch| batch.timed == 0)) {
            return Err(turns.pair[side].fault("reports that it took no time. Check what `iter_custom` returns"));
        }
        Ok(Some(pairs))
    }

    /// Every iteration counts here, the lead's too, less the time that the machine took from the benchmark.
    fn long_times(&self, batches: &[Sides<Batch>], size: Batches) -> Vec<Sides<f64>> {
        let whole = |batch: &Batch| (batch.timed + batch.lead).max(1) as f64;
        let usual = Sides::new(|side| median(&batches.iter().map(|pair| whole(&pair[side])).collect::<Vec<_>>()));
        let own = |batch: &Batch, side: Side| {
            // With threads, waiting for a core may be the flag's own doing. Time lost during set-up was never in the sum.
            let lost = if self.pace.threaded { 0.0 } else { batch.lost as f64 };
            (whole(batch) - lost).max(whole(batch).min(usual[side])) / (size.iterations + size.lead) as f64
        };
        batches.iter().map(|pair| Sides::new(|side| own(&pair[side], side))).collect()
    }

    fn count(&self, turns: &mut Interleaver<'_>, rng: &mut Rng) -> Result<Vec<Observation>> {
        let pairs = turns.pairs(self.counted_pairs, rng, |turns, side| self.count_batch(turns, side))?;
        let mut observed = Vec::new();
        for (at, metric) in self.counted.iter().enumerate() {
            let tallies: Vec<_> = pairs.iter().map(|pair| pair.map(|counted| counted[at].tally)).collect();
            observed.extend(counters::caveat(self.benchmark, metric, &tallies));
            let value = |Counted { tally, blank }: Counted| {
                // Faults and switches during the blank are chance, and not a share of the counting.
                let is_chance = metric.description().noise == Noise::Sparse && USAGE.contains(metric);
                Some(
                    (tally.value()? - if is_chance { 0.0 } else { blank as f64 }).max(0.0)
                        / self.pace.iterations as f64,
                )
            };
            let values = pairs.iter().map(|pair| Some(Sides { off: value(pair.off[at])?, on: value(pair.on[at])? }));
            let values: Option<Vec<_>> = values.collect();
            observed.extend(values.map(|values| self.block.pairs(Label::new(self.benchmark, metric.clone()), values)));
        }
        Ok(observed)
    }

    /// One batch's count of each metric.
    fn count_batch(&self, turns: &mut Interleaver<'_>, side: Side) -> Result<Vec<Counted>> {
        // A lead is not counted, so in a long block it could hide a cost that comes round at its beat.
        let lead = if self.block.is_long() { 0 } else { self.pace.lead };
        let before = turns.pair[side].tallies()?;
        let batch = turns.batch(side, Mode::Usage, lead, self.pace.iterations)?;
        let between = turns.pair[side].tallies()?;
        let blank = turns.batch(side, Mode::Blank, 0, batch.regions)?;
        let after = turns.pair[side].tallies()?;
        let counted = |metric: &Metric| match self.counters.iter().position(|counter| counter == metric) {
            Some(at) => {
                Some(Counted { tally: between[at].since(before[at]), blank: after[at].since(between[at]).count })
            }
            None => USAGE.iter().position(|usage| usage == metric).map(|at| Counted {
                tally: Tally { count: batch.counts[at], enabled: 1, running: 1 },
                blank: blank.counts[at],
            }),
        };
        Ok(self.counted.iter().filter_map(counted).collect())
    }
}

fn per_iteration(batch: &Batch, iterations: u64) -> f64 {
    batch.timed.max(1) as f64 / iterations as f64
}

/// The times of one side's batches, with no other side to take turns with.
pub fn alone(session: &mut Session, batches: Batches, threaded: bool) -> Result<Vec<f64>> {
    session.batch(Mode::Time, 0, 1)?;
    let _pinned = (!threaded).then(|| Pinned::together(&[session.pid()]));
    let Batches { iterations, lead, pairs } = batches;
    let mut time = || Ok(per_iteration(&session.batch(Mode::Time, lead, iterations)?, iterations));
    if lead > 0 {
        time()?;
    }
    (0..pairs).map(|_| time()).collect()
}

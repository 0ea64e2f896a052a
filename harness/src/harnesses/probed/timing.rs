//! Measures one benchmark in one block, and turns its batches into samples.

use anyhow::Result;
use fastrand::Rng;
use flagcost_reports::model::{Metric, Noise, Side, Sides};

use super::interleave::Interleaver;
use super::pace::{Batches, Pace};
use super::pair::Sessions;
use super::session::Session;
use super::survey::uses_threads;
use super::warm_up;
use crate::instruments::counters::{self, Count};
use crate::observation::{Block, Label, Observation, Values};
use crate::plan::budget::own_measurement;
use crate::probe::protocol::{Batch, Mode};
use crate::process::system::Pinned;
use crate::stats::ticks::{self, Span};
use crate::stats::{STRETCHES_IN_START, Stretch, median};

/// What the probe reads from `getrusage`, in the order of its counts.
const USAGE: [Metric; 3] = [Metric::CpuTime, Metric::PageFaults, Metric::ContextSwitches];

/// How often a batch is run for a counter that other programs keep from its register.
const MOST_TRIES: usize = 64;

/// One benchmark in one block.
pub struct Timing<'a> {
    pub benchmark: &'a str,
    pub pace: Pace,
    pub block: Block,
    pub first: Side,
    /// The core for both sides. `None` leaves it to the scheduler.
    pub core: Option<usize>,
    pub timed: bool,
    pub has_own_measurement: bool,
    /// Whether a long block skips a random stretch after its start. One that always covers the same iterations would
    /// always end at one place between two spikes, and misread their mean.
    pub shifts_phase: bool,
    /// The metrics to count, and for how many pairs.
    pub counted: &'a [Metric],
    pub counted_pairs: usize,
    /// The metrics of the sessions' counters, in their order.
    pub counters: &'a [Metric],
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
            warm_up::settle(|| Ok([time(&mut turns, self.first)?, time(&mut turns, self.first.other())?]))?;
        }
        let mut observed = Vec::new();
        if self.timed {
            let Some(samples) = self.time(&mut turns, rng)? else { return Ok(None) };
            observed.extend(samples);
        }
        if !self.counted.is_empty() {
            observed.extend(self.count(&mut turns, rng)?);
        }
        Ok(Some(observed))
    }

    /// The samples of time, and of the benchmark's own measurement in the same batches.
    fn time(&self, turns: &mut Interleaver<'_>, rng: &mut Rng) -> Result<Option<Vec<Observation>>> {
        let size = self.pace.fine.unwrap_or(self.pace.batches(false));
        let mut pairs = turns.time(size, rng)?;
        if self.block.is_long() {
            let long = self.pace.batches(true);
            // Fine batches cover as many iterations, in whole stretches.
            let all = match self.pace.fine {
                Some(_) => long.all_iterations().div_ceil(size.all_iterations()) as usize * size.pairs,
                None => long.pairs.max(size.pairs + 1),
            };
            let start = size.pairs * if self.pace.fine.is_some() { STRETCHES_IN_START } else { 1 };
            while pairs.len() < all {
                if self.shifts_phase && pairs.len() == start {
                    let iterations = rng.u64(1..=long.all_iterations());
                    Sides::try_new(|side| turns.batch(side, Mode::Time, 0, iterations))?;
                }
                pairs.extend(turns.time(Batches { pairs: size.pairs.min(all - pairs.len()), ..size }, rng)?);
            }
        }

        let (pairs, spans): (Vec<_>, Vec<_>) =
            pairs.iter().map(|pair| (pair.map(|(batch, _)| *batch), pair.map(|(_, span)| *span))).unzip();
        let of_side = |side: Side| pairs.iter().map(|pair| pair[side]).collect::<Vec<Batch>>();
        if !self.pace.threaded && Side::BOTH.into_iter().any(|side| uses_threads(&of_side(side))) {
            return Ok(None);
        }
        if let Some(side) = Side::BOTH.into_iter().find(|side| of_side(*side).iter().all(|batch| batch.timed == 0)) {
            return Err(turns.pair[side].fault("reports that it took no time. Check what `iter_custom` returns"));
        }
        let own = pairs.iter().map(|pair| pair.map(|batch| f64::from_bits(batch.own) / size.iterations as f64));
        let own = self
            .has_own_measurement
            .then(|| self.block.pairs(Label::new(self.benchmark, own_measurement()), own.collect()));
        let time = self.block.sample(Label::new(self.benchmark, Metric::Time), self.values(&pairs, &spans, size));
        Ok(Some([time].into_iter().chain(own).collect()))
    }

    fn values(&self, pairs: &[Sides<Batch>], spans: &[Sides<Span>], size: Batches) -> Values {
        let timed: Vec<_> = pairs.iter().map(|pair| pair.map(|batch| per_iteration(batch, size.iterations))).collect();
        if !self.block.is_long() {
            return Values::Pairs(timed);
        }
        let whole = ticks::evened(whole_times(pairs, size, self.pace.threaded), spans);
        let whole: Vec<_> =
            whole.iter().map(|pair| pair.map(|time| time / (size.iterations + size.lead) as f64)).collect();
        if self.pace.fine.is_none() {
            return Values::LongPairs(whole);
        }
        let stretches = timed.chunks(size.pairs).zip(whole.chunks(size.pairs));
        Values::LongStretches(stretches.map(|(timed, whole)| Stretch::new(timed, whole)).collect())
    }

    fn count(&self, turns: &mut Interleaver<'_>, rng: &mut Rng) -> Result<Vec<Observation>> {
        let mut sets = counters::turns(self.counted);
        sets.resize(sets.len().max(1), Vec::new());
        sets[0].extend(self.counted.iter().filter(|metric| USAGE.contains(metric)).cloned());
        let mut observed = Vec::new();
        for metrics in sets {
            Sides::try_new(|side| turns.pair[side].select_counters(&metrics))?;
            let pairs = turns.pairs(self.counted_pairs, rng, |turns, side| self.count_each(turns, side, &metrics))?;
            for (at, metric) in metrics.into_iter().enumerate() {
                let counts: Vec<_> = pairs.iter().map(|pair| pair.map(|counts| counts[at])).collect();
                observed.extend(counters::observe(self.block, Label::new(self.benchmark, metric), &counts));
            }
        }
        Ok(observed)
    }

    /// Repeats a batch until each counter has had a register for one.
    fn count_each(&self, turns: &mut Interleaver<'_>, side: Side, metrics: &[Metric]) -> Result<Vec<Count>> {
        let mut counts = self.count_batch(turns, side, metrics)?;
        for _ in 1..MOST_TRIES {
            if counts.iter().all(|count| count.value.is_some()) {
                break;
            }
            for (count, again) in counts.iter_mut().zip(self.count_batch(turns, side, metrics)?) {
                count.value = count.value.or(again.value);
            }
        }
        Ok(counts)
    }

    /// One batch's count of each metric an iteration, less that of as many empty regions: the counting's own share.
    fn count_batch(&self, turns: &mut Interleaver<'_>, side: Side, metrics: &[Metric]) -> Result<Vec<Count>> {
        // A lead is not counted, so in a long block it could hide a cost that comes round at its beat.
        let lead = if self.block.is_long() { 0 } else { self.pace.lead };
        let before = turns.pair[side].tallies()?;
        let batch = turns.batch(side, Mode::Usage, lead, self.pace.iterations)?;
        let between = turns.pair[side].tallies()?;
        let blank = turns.batch(side, Mode::Blank, 0, batch.regions)?;
        let after = turns.pair[side].tallies()?;
        let each = |all: f64, own: f64| (all - own).max(0.0) / self.pace.iterations as f64;
        let count = |metric: &Metric| match self.counters.iter().position(|counter| counter == metric) {
            Some(at) => {
                let (all, own) = (Count::from(between[at].since(before[at])), after[at].since(between[at]).value());
                let value = all.value.zip(own).map(|(all, own)| each(all, own));
                Some(Count { value, is_scaled: all.is_scaled || value.is_none() })
            }
            None => USAGE.iter().position(|usage| usage == metric).map(|at| {
                // Faults and switches during the blank are chance, and not a share of the counting.
                let own = if metric.description().noise == Noise::Sparse { 0 } else { blank.counts[at] };
                Count { value: Some(each(batch.counts[at] as f64, own as f64)), is_scaled: false }
            }),
        };
        Ok(metrics.iter().filter_map(count).collect())
    }
}

fn per_iteration(batch: &Batch, iterations: u64) -> f64 {
    batch.timed.max(1) as f64 / iterations as f64
}

/// Each batch's nanoseconds. Every iteration counts here, the lead's too, less the time that the machine and the other
/// side took from it.
fn whole_times(pairs: &[Sides<Batch>], size: Batches, threaded: bool) -> Vec<Sides<f64>> {
    let usual = |time: &dyn Fn(&Batch) -> f64| {
        Sides::new(|side| median(&pairs.iter().map(|pair| time(&pair[side])).collect::<Vec<_>>()))
    };
    // Both sides refill the caches in each lead, which would dilute the change. What only one side pays stays in.
    let surplus = usual(&|batch| batch.lead as f64 - per_iteration(batch, size.iterations) * size.lead as f64);
    let refill = surplus.off.min(surplus.on).max(0.0);
    let whole = |batch: &Batch| batch.timed.max(1) as f64 + (batch.lead as f64 - refill).max(0.0);
    let usual = usual(&whole);
    let own = |batch: &Batch, side: Side| {
        // With threads, waiting for a core may be the flag's own doing. Time lost during set-up was never in the sum.
        let lost = if threaded { 0.0 } else { batch.lost as f64 };
        (whole(batch) - lost).max(whole(batch).min(usual[side]))
    };
    pairs.iter().map(|pair| Sides::new(|side| own(&pair[side], side))).collect()
}

/// The times of one side's batches, with no other side to take turns with.
pub fn alone(session: &mut Session, batches: Batches, threaded: bool) -> Result<Vec<f64>> {
    session.batch(Mode::Time, 0, 1)?;
    let _pinned = (!threaded).then(|| Pinned::together(&[session.pid()]));
    let Batches { iterations, lead, pairs } = batches;
    let mut time = || session.batch(Mode::Time, lead, iterations);
    if lead > 0 {
        warm_up::settle(|| Ok([time()?]))?;
    }
    (0..pairs).map(|_| Ok(per_iteration(&time()?, iterations))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_block_leaves_out_the_refill_that_both_sides_pay_and_keeps_what_one_does() {
        let size = Batches { iterations: 4, lead: 1, pairs: 3 };
        let times = |off: u64, on: u64| {
            let batch = |each: u64, refill: u64| Batch { timed: 4 * each, lead: each + refill, ..Batch::default() };
            let whole = whole_times(&[Sides { off: batch(100, off), on: batch(110, on) }; 3], size, false)[0];
            [whole.off, whole.on]
        };
        assert_eq!([times(200, 200), times(200, 250)], [[500.0, 550.0], [500.0, 600.0]]);
    }
}

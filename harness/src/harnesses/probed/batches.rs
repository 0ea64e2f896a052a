//! Takes one stretch of batches from the two sides: their times, or their counts.

use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use flagcost_reports::model::{Metric, Noise, Side, Sides};
use probe::protocol::{Batch, Mode, SetCount};
use process::accounts;
use process::system::Pinned;

use super::interleave::Interleaver;
use super::pace::Pace;
use super::session::{Session, Sessions};
use crate::harnesses::{LAUNCH_LENGTH, in_order};
use crate::instruments::counters::Count;

/// What the probe reads from `getrusage`, in the order of its counts.
pub const USAGE: [Metric; 3] = [Metric::CpuTime, Metric::PageFaults, Metric::ContextSwitches];

/// How often a batch is run for a counter that other programs keep from its register.
const MOST_TRIES: usize = 64;
/// Threads that are still busy after this many times as long as their work took to queue are taken to be spinning.
const MOST_BACKLOG: u32 = 32;

/// One benchmark in one launch of both sides.
pub struct Batches<'a> {
    pub turns: Interleaver<'a>,
    /// Each side's iterations in a batch.
    pub iterations: Sides<u64>,
    /// The time that each side has run for.
    pub spent: Sides<Duration>,
    pub pace: Pace,
    rng: &'a mut Rng,
    /// The metrics of the sessions' counters, in their order.
    counters: &'a [Metric],
}

impl<'a> Batches<'a> {
    /// Warms both sides up, with `first` in the lead, unless their count is set.
    pub fn start(
        pair: &'a mut Sessions,
        pace: Pace,
        first: Side,
        rng: &'a mut Rng,
        counters: &'a [Metric],
    ) -> Result<Batches<'a>> {
        if let Some(set) = pace.set {
            let (turns, iterations) = (Interleaver::cold(pair, pace.threaded), set.map(|set| set.iterations()));
            return Ok(Batches { turns, iterations, spent: Sides::default(), pace, rng, counters });
        }
        let mut turns = Interleaver::start(pair, first, pace.threaded)?;
        for iterations in pace.warm_ups() {
            in_order(first, |side| turns.batch(side, Mode::Time, iterations))?;
        }
        let (iterations, spent) = (Sides::new(|_| pace.iterations), Sides::default());
        Ok(Batches { turns, iterations, spent, pace, rng, counters })
    }

    /// Times as many pairs as make a launch.
    pub fn time(&mut self) -> Result<Timed> {
        let (pace, iterations) = (self.pace, self.iterations);
        let pairs = match pace.set {
            Some(set) => vec![self.whole(set)?],
            None => (self.turns)
                .pairs(pace.pairs(), self.rng, |turns, side| pace.batch(turns, side, Mode::Time, iterations[side]))?,
        };
        for side in Side::BOTH {
            if pairs.iter().all(|pair| pair[side].timed == 0) {
                return Err(
                    self.turns.pair[side].fault("reports that it took no time. Check what `iter_custom` returns")
                );
            }
            self.spent[side] += pairs.iter().map(|pair| length(&pair[side])).sum::<Duration>();
        }
        Ok(Timed { pairs, iterations, threaded: self.pace.threaded })
    }

    /// All of a `set` count as one pair. The sides take turns that are at least as long as the pace's batches.
    fn whole(&mut self, set: Sides<SetCount>) -> Result<Sides<Batch>> {
        let turns = Side::BOTH.map(|side| (set[side].iterations() / self.pace.iterations).clamp(1, set[side].samples));
        let (count, threaded) = (turns[0].min(turns[1]), self.pace.threaded);
        let (mut taken, mut sums) = (Sides::new(|_| 0), Sides::<Batch>::default());
        self.turns.pairs(count as usize, self.rng, |turns, side| {
            let until = |turn: u64| set[side].samples * turn / count * set[side].size;
            let batch = turns.batch(side, Mode::Time, until(taken[side] + 1) - until(taken[side]))?;
            taken[side] += 1;
            sums[side].timed += batch.timed.min(own_time(&batch, threaded) as u64);
            Ok(())
        })?;
        Ok(sums)
    }

    /// Counts this many `pairs`, and gives those of each of `metrics`. Their counters must fit in the registers together.
    pub fn count(&mut self, metrics: &[Metric], pairs: usize) -> Result<Vec<Vec<Sides<Count>>>> {
        let (iterations, counters, mut spent) = (self.iterations, self.counters, Sides::<Duration>::default());
        let (is_afresh, tries) = (self.pace.is_afresh, if self.pace.set.is_some() { 1 } else { MOST_TRIES });
        Sides::try_new(|side| self.turns.pair[side].select_counters(metrics))?;
        let counted = self.turns.pairs(pairs, self.rng, |turns, side| {
            let mut counts = vec![Count { value: None, is_scaled: false }; metrics.len()];
            for _ in 0..tries {
                if is_afresh {
                    turns.enter_afresh(side)?;
                }
                let (batch, found) = count_batch(turns, side, iterations[side], metrics, counters)?;
                spent[side] += length(&batch);
                for (count, found) in counts.iter_mut().zip(found).filter(|(count, _)| count.value.is_none()) {
                    *count = Count { is_scaled: count.is_scaled || found.is_scaled, ..found };
                }
                if counts.iter().all(|count| count.value.is_some()) {
                    break;
                }
            }
            Ok(counts)
        })?;
        let of = |at: usize| counted.iter().map(|pair| pair.map(|counts| counts[at])).collect();
        let mut counts: Vec<Vec<Sides<Count>>> = (0..metrics.len()).map(of).collect();
        for side in Side::BOTH {
            self.spent[side] += spent[side];
            if let Some(at) =
                metrics.iter().position(|metric| *metric == Metric::CpuTime).filter(|_| self.pace.threaded)
            {
                let each = self.backlog(side, spent[side]).as_nanos() as f64 / (iterations[side] * pairs as u64) as f64;
                counts[at].iter_mut().for_each(|pair| pair[side].value = pair[side].value.map(|own| own + each));
            }
        }
        Ok(counts)
    }

    /// The CPU time that a side's threads still need for what its calls have queued in this long.
    fn backlog(&mut self, side: Side, queuing: Duration) -> Duration {
        let pid = self.turns.pair[side].pid();
        let (began, before) = (Instant::now(), accounts::own_cpu_time(pid));
        self.turns.give_turn(side);
        while !self.pace.spins[side] && before.is_some() && !accounts::is_waiting(pid) {
            std::thread::sleep(LAUNCH_LENGTH / 20);
            self.pace.spins[side] = began.elapsed() > queuing.max(LAUNCH_LENGTH) * MOST_BACKLOG;
        }
        let used = accounts::own_cpu_time(pid).zip(before).map(|(after, before)| after.saturating_sub(before));
        used.filter(|_| !self.pace.spins[side]).unwrap_or_default()
    }
}

/// What a batch counts for in a watch. A benchmark that times itself may report time that it did not take.
fn length(batch: &Batch) -> Duration {
    Duration::from_nanos(batch.wall.max(batch.timed).saturating_sub(batch.lost))
}

/// One batch's count of each metric an iteration, less that of as many empty regions: the counting's own share.
fn count_batch(
    turns: &mut Interleaver<'_>,
    side: Side,
    iterations: u64,
    metrics: &[Metric],
    counters: &[Metric],
) -> Result<(Batch, Vec<Count>)> {
    let before = turns.pair[side].tallies()?;
    let batch = turns.batch(side, Mode::Usage, iterations)?;
    let between = turns.pair[side].tallies()?;
    let blank = turns.batch(side, Mode::Blank, batch.regions)?;
    let after = turns.pair[side].tallies()?;
    let each = |all: f64, own: f64| (all - own).max(0.0) / iterations as f64;
    let count = |metric: &Metric| match counters.iter().position(|counter| counter == metric) {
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
    Ok((batch, metrics.iter().filter_map(count).collect()))
}

/// Pairs of timed batches. All values are per iteration.
pub struct Timed {
    pairs: Vec<Sides<Batch>>,
    iterations: Sides<u64>,
    threaded: bool,
}

impl Timed {
    fn each(&self, value: impl Fn(&Batch, Side) -> f64) -> Vec<Sides<f64>> {
        self.pairs
            .iter()
            .map(|pair| Sides::new(|side| value(&pair[side], side) / self.iterations[side] as f64))
            .collect()
    }

    pub fn times(&self) -> Vec<Sides<f64>> {
        self.each(|batch, _| batch.timed.max(1) as f64)
    }

    /// By the benchmark's own measurement.
    pub fn measurements(&self) -> Vec<Sides<f64>> {
        self.each(|batch, _| f64::from_bits(batch.own))
    }

    /// The times, less what the machine took from them.
    pub fn own_times(&self) -> Vec<Sides<f64>> {
        self.each(|batch, _| own_time(batch, self.threaded))
    }
}

/// A batch's nanoseconds, less what the machine took from them. With threads, waiting for a core may be the flag's doing.
pub fn own_time(batch: &Batch, threaded: bool) -> f64 {
    // A loss that fits in the set-up may have been there, and was then never in the sum.
    let is_in_sum = batch.lost > batch.wall.saturating_sub(batch.timed) && batch.lost < batch.timed;
    (batch.timed - if is_in_sum && !threaded { batch.lost } else { 0 }).max(1) as f64
}

/// The times of `count` batches of one side, with no other side to take turns with.
pub fn alone(session: &mut Session, pace: Pace, count: usize) -> Result<Vec<f64>> {
    if let Some(iterations) = pace.set.map(|set| set[session.side].iterations()) {
        return Ok(vec![own_time(&session.batch(Mode::Time, iterations)?, pace.threaded) / iterations as f64]);
    }
    session.batch(Mode::Time, 1)?;
    let _pinned = (!pace.threaded).then(|| Pinned::together(&[session.pid()]));
    pace.warm_ups().try_for_each(|iterations| session.batch(Mode::Time, iterations).map(drop))?;
    (0..count)
        .map(|_| Ok(session.batch(Mode::Time, pace.iterations)?.timed.max(1) as f64 / pace.iterations as f64))
        .collect()
}

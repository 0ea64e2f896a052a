//! Chooses how long a benchmark's batches are, and how many make a launch.

use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{Side, Sides};
use judge::ladder::{self, Misreading, Rung, Trial};
use probe::protocol::{Batch, Mode, SetCount, Style};

use super::batches::own_time;
use super::interleave::Interleaver;
use super::session::Sessions;
use super::survey::{MOST_ITERATIONS, Rough, Surveyed, rough};
use crate::harnesses::{LAUNCH_LENGTH, SET_UP_ALLOWANCE, SHORTEST_WATCH};

/// What a launch spends on one side of a steady benchmark. Launches differ more than their batches do, so it is short.
const STEADY_LAUNCH_LENGTH: Duration = Duration::from_micros(1500);
/// Allocators and benchmarks often come back to the same state after a few calls. A batch is a multiple of the first of
/// these that it can hold, so that most such cycles close in it.
const CYCLES: [u64; 3] = [840, 12, 2];

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// In a batch.
    pub iterations: u64,
    /// Roughly how long a batch takes on the slower side.
    pub batch: Duration,
    pub threaded: bool,
    /// Whether each batch is in a fresh call of the benchmark's closure, as a sample of criterion's is.
    pub is_afresh: bool,
    /// Whether every batch is proved to be the same work, on both sides.
    pub is_steady: bool,
    /// Whether a side's threads have been seen never to rest, so that there is no waiting for them to finish.
    pub spins: Sides<bool>,
    /// The count that its author has set. A launch then runs that, and nothing else.
    pub set: Option<Sides<SetCount>>,
}

impl Pace {
    /// The pace for batches of about `length` on the slower side.
    fn for_length(length: Duration, surveyed: &Sides<Surveyed>, threaded: bool) -> Pace {
        let slower = |time: fn(&Rough) -> f64| time(&surveyed.off.rough).max(time(&surveyed.on.rough)).max(1e-3);
        let (length, timed, wall) = (length.as_nanos() as f64, slower(|rough| rough.timed), slower(|rough| rough.wall));
        let wanted =
            (length / timed).min(length * f64::from(SET_UP_ALLOWANCE) / wall).clamp(1.0, MOST_ITERATIONS) as u64;
        let cycle = CYCLES.into_iter().find(|cycle| *cycle <= wanted).unwrap_or(1);
        let iterations = (wanted + cycle / 2) / cycle * cycle;
        let batch = Duration::from_nanos((iterations as f64 * wall.max(timed)).ceil() as u64);
        let set = surveyed.off.set.zip(surveyed.on.set).map(|(off, on)| Sides { off, on });
        Pace { iterations, batch, threaded, is_afresh: false, is_steady: false, spins: Sides::default(), set }
    }

    /// The pace for a benchmark that has no other side to empty its caches.
    pub fn alone(surveyed: &Sides<Surveyed>) -> Pace {
        let threaded = surveyed.off.rough.threaded || surveyed.on.rough.threaded;
        Pace::for_length(if threaded { Rung::Long } else { Rung::Short }.length(), surveyed, threaded)
    }

    /// The pairs of batches in a launch. With two, each side goes first once, which is not worth a very slow batch.
    pub fn pairs(self) -> usize {
        let length = if self.is_steady { STEADY_LAUNCH_LENGTH } else { LAUNCH_LENGTH };
        (length.div_duration_f64(self.batch) as usize).max(if self.batch > 5 * LAUNCH_LENGTH { 1 } else { 2 })
    }

    /// The iterations of each batch that a side runs first, in which its branches are learnt and its pages faulted in.
    pub fn warm_ups(self) -> impl Iterator<Item = u64> {
        let batches = Rung::Long.length().div_duration_f64(4 * self.batch) as u64;
        // The proof of steadiness holds from the third batch on.
        std::iter::repeat_n(self.iterations * batches.max(1), if batches > 0 || self.is_steady { 2 } else { 0 })
    }

    /// The shortest batches that read what the last rung does.
    pub fn choose(pair: &mut Sessions, surveyed: &Sides<Surveyed>, threaded: bool) -> Result<Pace> {
        let threaded = threaded || surveyed.off.rough.threaded || surveyed.on.rough.threaded;
        if let pace @ Pace { set: Some(set), .. } = Pace::for_length(Rung::Longest.length(), surveyed, threaded) {
            // Trying a rung would take more calls than it has. This much shows whether its sides clash.
            return Sides::try_new(|side| pair[side].batch(Mode::Time, set[side].size)).map(|_| pace);
        }
        // The survey met the benchmark cold, when it can be several times slower than it will be in a block.
        let mut surveyed = *surveyed;
        for side in Side::BOTH {
            if surveyed[side].rough.wall < Rung::Longest.length().as_nanos() as f64 {
                let (_, warm) = (rough(&mut pair[side])?, rough(&mut pair[side])?);
                if warm.wall < surveyed[side].rough.wall {
                    surveyed[side].rough = warm;
                }
            }
        }
        let (style, sample) = (surveyed.on.style, Duration::from_nanos(surveyed.on.plain_run.sample));
        // Threads need time to wake up after each stop, and a benchmark that times itself sets up in each batch.
        let lowest = match style {
            _ if threaded => Rung::Long,
            Style::Custom => Rung::Short,
            Style::Plain | Style::Batched => Rung::Fine,
        };
        let of_length = |length| Pace::for_length(length, &surveyed, threaded);
        let mut rungs: Vec<Pace> =
            Rung::ALL.into_iter().filter(|rung| *rung >= lowest).map(Rung::length).map(of_length).collect();
        rungs.dedup_by_key(|pace| pace.iterations);
        // The last rung is what the harness does itself. A briefer control overstates a cost that comes once a sample,
        // so it can clear a rung more quickly, unless the work depends on the size of a batch.
        let control = |length| {
            let (pace, is_afresh) = (of_length(length), !sample.is_zero());
            // Criterion counts the making of inputs towards a sample's length. More of them would take more memory.
            let excess = if is_afresh && style == Style::Batched { pace.batch.div_duration_f64(length) } else { 1.0 };
            Pace { is_afresh, ..of_length(length.div_f64(excess.max(1.0))) }
        };
        let (briefer, last) =
            (control(Rung::Longest.length()), control(sample.clamp(Rung::Longest.length(), SHORTEST_WATCH)));
        let mut misreadings = Misreading::BY_CACHES.to_vec();
        misreadings.extend(last.is_afresh.then_some(Misreading::MissesCost));
        let mut turns = Interleaver::start(pair, Side::Off, threaded)?;
        let lowest_alike = |control: Pace, turns: &mut Interleaver<'_>| {
            for &pace in rungs.iter().filter(|pace| control.is_afresh || pace.iterations < control.iterations) {
                let trial = || anyhow::Ok(Trial { control: control.time(turns)?, rung: pace.time(turns)? });
                if ladder::reads_alike(&misreadings, trial)? {
                    return Ok(Some(pace));
                }
            }
            anyhow::Ok(None)
        };
        if style == Style::Plain
            && briefer.iterations < last.iterations
            && let Some(pace) = lowest_alike(briefer, &mut turns)?
        {
            return Ok(pace);
        }
        let last = briefer.doubled_towards(last, &mut turns)?;
        Ok(lowest_alike(last, &mut turns)?.unwrap_or(last))
    }

    /// Doubles the batch until it is as large as the `goal`, or takes as long. That is how criterion sizes its samples,
    /// and it ends early where each iteration gets dearer with the size of the batch.
    fn doubled_towards(mut self, goal: Pace, turns: &mut Interleaver<'_>) -> Result<Pace> {
        while self.iterations < goal.iterations {
            let Sides { off, on } = self.time(turns)?;
            self.batch = Duration::from_nanos((off.max(on) * self.iterations as f64) as u64);
            if self.batch >= goal.batch {
                return Ok(self);
            }
            (self.iterations, self.batch) = (2 * self.iterations, 2 * self.batch);
        }
        Ok(goal)
    }

    /// One batch of `side`.
    pub fn batch(self, turns: &mut Interleaver<'_>, side: Side, mode: Mode, iterations: u64) -> Result<Batch> {
        if self.is_afresh {
            turns.enter_afresh(side)?;
        }
        turns.batch(side, mode, iterations)
    }

    /// Each side's time an iteration. They alternate strictly, so that no batch finds the caches as its own side left them.
    fn time(self, turns: &mut Interleaver<'_>) -> Result<Sides<f64>> {
        let count = Rung::Long.length().div_duration_f64(self.batch).max(1.0) as usize;
        let mut times = Sides::<Vec<f64>>::default();
        for side in Side::BOTH.into_iter().cycle().take(2 * count) {
            let batch = self.batch(turns, side, Mode::Time, self.iterations)?;
            times[side].push(own_time(&batch, self.threaded) / self.iterations as f64);
        }
        Ok(times.map(|times| judge::median(times)))
    }
}

//! Chooses how long a benchmark's batches are, and how many pairs make a block.

use anyhow::Result;
use flagcost_reports::model::{Side, Sides};

use super::interleave::Interleaver;
use super::pair::Sessions;
use super::survey::{MOST_ITERATIONS, Rough, Surveyed, rough};
use crate::probe::protocol::{Mode, Style};
use crate::stats::median;

const MILLISECOND: f64 = 1e6;
/// The lengths that a batch may have. The shortest cancels the most noise, and is used unless it misreads the benchmark.
const BATCH_LENGTHS: [f64; 3] = [0.25 * MILLISECOND, 2.0 * MILLISECOND, 20.0 * MILLISECOND];
/// Interrupts can come every millisecond, so they hit many batches of those lengths, and few of this one. A robust
/// average of fine batches leaves them out, and their sums cancel more of the machine's drift.
const FINE_LENGTH: f64 = 0.075 * MILLISECOND;
const MOST_FINE_PAIRS: usize = 24;
/// A neighbour changes a core's speed within even that time. Only a relay changes sides quickly enough for this length.
const FINEST_LENGTH: f64 = 0.03 * MILLISECOND;
/// With its set-up, a batch may take this many times its length.
const SET_UP_ALLOWANCE: f64 = 8.0;
/// A shorter batch misreads a benchmark if its time an iteration is this far from a longer one's.
const TOLERANCE: f64 = 0.04;
/// What a block spends on one side of one benchmark, if its batches are short enough.
const BLOCK_LENGTH: f64 = 3.0 * MILLISECOND;
const LONG_BLOCK_LENGTH: f64 = 250.0 * MILLISECOND;
/// An iteration this long warms its own caches.
const NEEDS_NO_LEAD: f64 = 5.0 * MILLISECOND;
const WARM_UPS: usize = 3;
/// How often two lengths are compared before the shorter is given up. That is for the whole run, and costs much precision.
const MOST_TRIES: usize = 8;
const SHORT_IN_TRY: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub iterations: u64,
    /// Iterations before each batch that refill the caches after the other side's turn.
    pub lead: u64,
    pub pairs: usize,
    pub long_pairs: usize,
    pub threaded: bool,
    /// The batches in which time is measured, where the benchmark allows finer ones.
    pub fine: Option<Batches>,
}

/// The batches of one side in one block.
#[derive(Clone, Copy, Debug)]
pub struct Batches {
    pub iterations: u64,
    pub lead: u64,
    pub pairs: usize,
}

impl Batches {
    /// The iterations of one side, with the leads.
    pub fn all_iterations(self) -> u64 {
        (self.iterations + self.lead) * self.pairs as u64
    }

    /// As many iterations in batches of about this `share` of the length, if that comes to half of it at most.
    fn split(self, share: f64) -> Option<Batches> {
        let iterations = (self.iterations as f64 * share).round().max(1.0) as u64;
        let pairs = (self.pairs as u64 * self.iterations / iterations) as usize;
        let lead = self.lead.min(iterations.div_ceil(4));
        (2 * iterations <= self.iterations).then_some(Batches { iterations, lead, pairs })
    }
}

impl Pace {
    /// The pace for batches of about `length` on the slower side.
    fn for_length(length: f64, surveyed: &Sides<Surveyed>, threaded: bool) -> Pace {
        let slower = |time: fn(&Rough) -> f64| time(&surveyed.off.rough).max(time(&surveyed.on.rough)).max(1e-3);
        let (timed, wall) = (slower(|rough| rough.timed), slower(|rough| rough.wall));
        let iterations = (length / timed).min(length * SET_UP_ALLOWANCE / wall).clamp(1.0, MOST_ITERATIONS).round();
        // Batched benchmarks make their inputs just before using them, so a lead would warm nothing but code.
        let lead = if wall > NEEDS_NO_LEAD || (surveyed.on.style == Style::Batched && iterations < 8.0) {
            0.0
        } else {
            (iterations / 8.0).ceil()
        };
        let batch = iterations * wall.max(timed);
        let fewest = if batch > 5.0 * BATCH_LENGTHS[2] { 1.0 } else { 2.0 };
        // Slow benchmarks are watched for up to four times as long, to see a few dozen iterations.
        let long_pairs = (LONG_BLOCK_LENGTH / (batch + lead * wall)).max((4.0 * LONG_BLOCK_LENGTH / batch).min(32.0));
        Pace {
            iterations: iterations as u64,
            lead: lead as u64,
            pairs: (BLOCK_LENGTH / batch).clamp(fewest, 16.0) as usize,
            long_pairs: long_pairs.clamp(1.0, 4000.0) as usize,
            threaded,
            fine: None,
        }
    }

    /// The batches of a block that is not timed in fine ones.
    pub fn batches(self, is_long: bool) -> Batches {
        Batches {
            iterations: self.iterations,
            lead: self.lead,
            pairs: if is_long { self.long_pairs } else { self.pairs },
        }
    }

    /// The pace for a benchmark that has no other side to empty its caches.
    pub fn alone(surveyed: &Sides<Surveyed>) -> Pace {
        let threaded = surveyed.off.rough.threaded || surveyed.on.rough.threaded;
        Pace::for_length(BATCH_LENGTHS[usize::from(threaded)], surveyed, threaded)
    }

    /// The shortest batches that read what longer ones do. Short ones can be slower, on caches that the other side emptied.
    pub fn choose(pair: &mut Sessions, surveyed: &Sides<Surveyed>, threaded: bool) -> Result<Pace> {
        let threaded = threaded || surveyed.off.rough.threaded || surveyed.on.rough.threaded;
        // The survey met the benchmark cold, when it can be several times slower than it will be in a block.
        let mut surveyed = *surveyed;
        for side in Side::BOTH {
            if surveyed[side].rough.wall < BATCH_LENGTHS[2] {
                (0..WARM_UPS).try_for_each(|_| pair[side].batch(Mode::Time, 0, 1).map(drop))?;
                let warm = rough(&mut pair[side])?;
                if warm.wall < surveyed[side].rough.wall {
                    surveyed[side].rough = warm;
                }
            }
        }
        // Threads need time to wake up after each stop.
        let lengths = &BATCH_LENGTHS[usize::from(threaded)..];
        let paces: Vec<Pace> = lengths.iter().map(|length| Pace::for_length(*length, &surveyed, threaded)).collect();
        let mut turns = Interleaver::new(pair, threaded, None);
        // A benchmark that times itself starts afresh in each batch, so short ones can also miss a cost.
        let times_itself = surveyed.map(|side| side.style == Style::Custom);
        for (place, two) in paces.windows(2).enumerate() {
            let [short, long] = [two[0].batches(false), two[1].batches(false)];
            if long.iterations == short.iterations || read_alike(&mut turns, [short, long], times_itself)? {
                let may_be_fine = place == 0 && !threaded && !times_itself.off && !times_itself.on;
                let fine = if may_be_fine { fine_batches(&mut turns, short)? } else { None };
                return Ok(Pace { fine, ..two[0] });
            }
        }
        Ok(paces[paces.len() - 1])
    }
}

/// The finest batches that read what `short` ones, of the first length, do.
fn fine_batches(turns: &mut Interleaver<'_>, short: Batches) -> Result<Option<Batches>> {
    let Some(fine) = short.split(FINE_LENGTH / BATCH_LENGTHS[0]) else { return Ok(None) };
    let fine = Batches { pairs: fine.pairs.min(MOST_FINE_PAIRS), ..fine };
    if !read_alike(turns, [fine, short], Sides::new(|_| false))? {
        return Ok(None);
    }
    // So few iterations can miss a cost that comes every several, which only long blocks would then find.
    match fine.split(FINEST_LENGTH / FINE_LENGTH).filter(|finest| turns.relays(*finest)) {
        Some(finest) if read_alike(turns, [finest, short], Sides::new(|_| true))? => Ok(Some(finest)),
        _ => Ok(Some(fine)),
    }
}

/// The times an iteration of a few short batches, and of the long one that came right after them.
struct Try {
    short: Vec<f64>,
    long: f64,
}

/// Whether `short` batches give both sides the time an iteration that `long` ones do. A side that `may_miss` a cost in
/// them must not be quicker in them either.
fn read_alike(turns: &mut Interleaver<'_>, [short, long]: [Batches; 2], may_miss: Sides<bool>) -> Result<bool> {
    // The sides alternate strictly, so that no batch finds the caches as its own side left them.
    let mut time = |size: Batches, pairs: usize| -> Result<Vec<Sides<f64>>> {
        let pairs = turns.time_led_by(&vec![Side::Off; pairs], size)?;
        Ok(pairs.iter().map(|pair| pair.map(|(batch, _)| batch.timed as f64 / size.iterations as f64)).collect())
    };
    let mut tries: Sides<Vec<Try>> = Sides::default();
    let misreads = |side: Side, excess: f64| excess > TOLERANCE || (may_miss[side] && excess < -TOLERANCE);
    for _ in 0..MOST_TRIES {
        let (short, long) = (time(short, SHORT_IN_TRY)?, time(long, 1)?[0]);
        for side in Side::BOTH {
            tries[side].push(Try { short: short.iter().map(|pair| pair[side]).collect(), long: long[side] });
        }
        if !Side::BOTH.into_iter().any(|side| misreads(side, excess_at_best(&tries[side]))) {
            return Ok(true);
        }
    }
    let is_misread =
        |side: Side| [excess_at_best, usual_excess].iter().all(|excess| misreads(side, excess(&tries[side])));
    Ok(!Side::BOTH.into_iter().any(is_misread))
}

/// By how much the quickest short batch is slower than the quickest long one. Noise only ever slows a batch down.
fn excess_at_best(tries: &[Try]) -> f64 {
    let short = tries.iter().flat_map(|one| &one.short).copied().fold(f64::INFINITY, f64::min);
    short / tries.iter().map(|one| one.long).fold(f64::INFINITY, f64::min) - 1.0
}

/// The same, from neighbours. Where the machine is seldom at its best, one lucky long batch would otherwise decide.
fn usual_excess(tries: &[Try]) -> f64 {
    median(&tries.iter().map(|one| median(&one.short) / one.long - 1.0).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn split_batches_keep_a_blocks_iterations_and_a_lead_and_are_at_most_half_as_long() {
        let split = |iterations, lead| {
            Batches { iterations, lead, pairs: 24 }.split(0.4).map(|size| (size.iterations, size.lead, size.pairs))
        };
        assert_eq!(
            [split(1000, 250), split(5, 2), split(2, 1), split(2, 0), split(1, 1)],
            [Some((400, 100, 60)), Some((2, 1, 60)), Some((1, 1, 48)), Some((1, 0, 48)), None]
        );
    }

    #[test]
    fn one_lucky_long_batch_is_no_excess_in_neighbours_and_a_real_one_is() {
        let excesses = |short: f64, lucky: f64| {
            let tries = [100.0, lucky, 100.0].map(|long| Try { short: vec![short, 400.0, short], long });
            [excess_at_best(&tries), usual_excess(&tries)]
        };
        assert_eq!([excesses(100.0, 50.0), excesses(125.0, 100.0)], [[1.0, 0.0], [0.25, 0.25]]);
    }
}

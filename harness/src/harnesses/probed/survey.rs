//! A first, rough idea of one side of a benchmark.

use anyhow::Result;

use super::session::Session;
use crate::probe::protocol::{Batch, Mode, Style};

/// Nanoseconds: a batch of the first length is long enough to time, and one of the second is not worth repeating.
const LONG_ENOUGH: f64 = 0.1e6;
pub const SLOW: f64 = 20e6;
/// A benchmark that times itself may report time that it did not take. This much of it is enough.
const ENOUGH_REPORTED: f64 = 3e6;
/// Other threads count as in use if they take this share of the measuring thread's time.
const THREAD_SHARE: f64 = 0.02;
pub const MOST_ITERATIONS: f64 = 1e9;

/// A benchmark as one side's listing found it.
#[derive(Clone, Copy)]
pub struct Surveyed {
    /// Its place among the side's benchmarks.
    pub place: usize,
    /// The harness measures the last call of `iter`, and this is its number.
    pub call: u64,
    pub style: Style,
    pub wall_time: bool,
    pub rough: Rough,
}

/// Times are nanoseconds an iteration.
#[derive(Clone, Copy, Debug)]
pub struct Rough {
    pub timed: f64,
    /// With set-up.
    pub wall: f64,
    pub threaded: bool,
    pub starts_children: bool,
}

/// Whether threads or children ran during `batches`, which came one after the other from one process.
pub fn uses_threads(batches: &[Batch]) -> bool {
    let [first, rest @ .., last] = batches else { return false };
    let own: u64 = rest.iter().map(|batch| batch.wall).sum::<u64>() + last.wall;
    // The two clocks are read a moment apart, which alone is worth some microseconds.
    last.others.saturating_sub(first.others) as f64 > (own as f64 * THREAD_SHARE).max(30e3)
}

/// Grows the batch until it is long enough to time, then takes the quickest of a few.
pub fn rough(session: &mut Session) -> Result<Rough> {
    let mut iterations = 1;
    let mut batches = vec![session.batch(Mode::Time, 0, 1)?];
    while (batches[batches.len() - 1].wall as f64) < LONG_ENOUGH && (iterations as f64) < MOST_ITERATIONS {
        if batches[batches.len() - 1].timed as f64 > ENOUGH_REPORTED {
            break;
        }
        iterations *= 4;
        batches.push(session.batch(Mode::Time, 0, iterations)?);
    }
    let mut last = vec![batches[batches.len() - 1]];
    for _ in 0..if last[0].wall as f64 > SLOW { 1 } else { 3 } {
        last.push(session.batch(Mode::Time, 0, iterations)?);
    }
    let least = |time: fn(&Batch) -> u64| last.iter().map(time).min().unwrap_or(0) as f64 / iterations as f64;
    Ok(Rough {
        timed: least(|batch| batch.timed),
        wall: least(|batch| batch.wall),
        threaded: uses_threads(&last),
        starts_children: last.iter().any(|batch| batch.children > 0),
    })
}

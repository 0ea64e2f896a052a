//! A first, rough idea of one side of a benchmark.

use std::time::Duration;

use anyhow::Result;
use judge::ladder::{self, Rung};

use super::session::Session;
use probe::protocol::{Batch, Mode, PlainRun, Style};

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
    pub plain_run: PlainRun,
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
    ladder::uses_threads(own as f64, last.others.saturating_sub(first.others) as f64)
}

/// Grows the batch until it is long enough to time, then takes the quickest of a few.
pub fn rough(session: &mut Session) -> Result<Rough> {
    let (mut iterations, mut last) = (1, vec![session.batch(Mode::Time, 1)?]);
    // A benchmark that times itself may report time that it did not take.
    let length = |batch: &Batch| Duration::from_nanos(batch.wall.max(batch.timed));
    while length(&last[0]) < Rung::Short.length() / 2 && (iterations as f64) < MOST_ITERATIONS {
        iterations *= 4;
        last = vec![session.batch(Mode::Time, iterations)?];
    }
    for _ in 0..if length(&last[0]) > Rung::Longest.length() { 1 } else { 3 } {
        last.push(session.batch(Mode::Time, iterations)?);
    }
    let least = |time: fn(&Batch) -> u64| last.iter().map(time).min().unwrap_or(0) as f64 / iterations as f64;
    Ok(Rough {
        timed: least(|batch| batch.timed),
        wall: least(|batch| batch.wall),
        threaded: uses_threads(&last),
        starts_children: last.iter().any(|batch| batch.children > 0),
    })
}

//! A first, rough idea of one side of a benchmark.

use std::time::Duration;

use anyhow::Result;
use judge::ladder::{self, Rung};

use super::session::{Arrival, Session};
use probe::protocol::{Batch, Mode, PlainRun, SetCount, Style};

pub const MOST_ITERATIONS: f64 = 1e9;

/// A benchmark as one side's listing found it.
#[derive(Clone, Copy)]
pub struct Surveyed {
    /// The harness measures the last call of `iter`, and this is its number.
    pub call: u64,
    pub style: Style,
    pub wall_time: bool,
    pub plain_run: PlainRun,
    /// The count that it is kept to, with its size known.
    pub set: Option<SetCount>,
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

/// Runs the benchmark that `session` has arrived at. `None` if it returns without measuring anything.
pub fn survey(session: &mut Session, arrival: &Arrival) -> Result<Option<Surveyed>> {
    let Arrival { wall_time, plain_run, .. } = *arrival;
    let (call, style) = if plain_run.set.is_some() { session.dry()? } else { session.once()? };
    if call == 0 {
        return Ok(None);
    }
    session.enter(call)?;
    let (set, rough) = match plain_run.set.map(|asked| as_asked(session, asked)).transpose()?.flatten() {
        Some((set, rough)) => (Some(set), rough),
        None => (None, rough(session)?),
    };
    session.leave()?;
    Ok(Some(Surveyed { call, style, wall_time, plain_run, set, rough }))
}

/// Runs the count that was `asked` for. `None` if a call is so quick that the harness would put many in a sample.
fn as_asked(session: &mut Session, asked: SetCount) -> Result<Option<(SetCount, Rough)>> {
    let set = SetCount { size: asked.size.max(1), ..asked };
    // An empty batch gives the other threads' time so far.
    let mut batches = vec![session.batch(Mode::Time, 0)?, session.batch(Mode::Time, set.size)?];
    if asked.size == 0 && Duration::from_nanos(batches[1].timed) < Rung::Fine.length() {
        return Ok(None);
    }
    session.cut(set.size)?;
    batches.push(session.batch(Mode::Time, set.iterations() - set.size)?);
    let each = |time: fn(&Batch) -> u64| batches.iter().map(time).sum::<u64>() as f64 / set.iterations() as f64;
    Ok(Some((set, Rough::new(&batches, each))))
}

impl Rough {
    /// From `batches`, of whose times `each` gives that of an iteration.
    fn new(batches: &[Batch], each: impl Fn(fn(&Batch) -> u64) -> f64) -> Rough {
        Rough {
            timed: each(|batch| batch.timed),
            wall: each(|batch| batch.wall),
            threaded: uses_threads(batches),
            starts_children: batches.iter().any(|batch| batch.children > 0),
        }
    }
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
    Ok(Rough::new(&last, least))
}

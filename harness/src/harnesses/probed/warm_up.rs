//! Runs a benchmark in a fresh process until it stops getting quicker.
//!
//! A branch predictor can take milliseconds to learn a benchmark, in steps that come at different moments on the two
//! sides. A block that is timed meanwhile reads the difference between those moments.

use anyhow::Result;

use crate::probe::protocol::Batch;

/// A batch this much quicker than all before it shows that the benchmark is still settling.
const QUICKER: f64 = 0.02;
/// It has settled once this many batches in a row have not been.
const PATIENCE: usize = 3;
/// No batch is begun after this many nanoseconds a side, so that a slow benchmark gets only one.
const LONGEST: f64 = 4e6;

/// Calls `turn`, which runs one batch on each side, until all sides have settled. So each side gets as many.
pub fn settle<const SIDES: usize>(mut turn: impl FnMut() -> Result<[Batch; SIDES]>) -> Result<()> {
    let (mut least, mut calm, mut spent) = ([f64::INFINITY; SIDES], 0, 0.0);
    while calm < PATIENCE && spent < LONGEST {
        let batches = turn()?;
        calm += 1;
        for (least, batch) in least.iter_mut().zip(batches) {
            if (batch.timed as f64) < *least * (1.0 - QUICKER) {
                (*least, calm) = (batch.timed as f64, 0);
            }
        }
        spent += batches.iter().map(|batch| batch.wall).max().unwrap_or(0) as f64;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The turns that it takes if each side's batches take these microseconds, and then stay at the last.
    fn turns(sides: [&[u64]; 2]) -> usize {
        let mut turns = 0;
        settle(|| {
            turns += 1;
            let time = |times: &[u64]| times[turns.min(times.len()) - 1] * 1000;
            Ok(sides.map(|times| Batch { timed: time(times), wall: time(times), ..Batch::default() }))
        })
        .unwrap();
        turns
    }

    #[test]
    fn it_waits_for_the_later_side_and_not_for_noise_or_for_ever() {
        assert_eq!(turns([&[250], &[250, 290, 249]]), 1 + PATIENCE);
        assert_eq!(turns([&[250, 200], &[250, 250, 250, 200, 200, 170]]), 6 + PATIENCE);
        assert_eq!(turns([&[250], &[1000, 900, 800, 700, 600, 500, 400]]), 5);
        assert_eq!(turns([&[250], &[20_000]]), 1);
    }
}

//! Finds how far to shift a function that the flag changed, so that its hot loop meets the same offsets on both sides.
//!
//! A flag moves the loops inside a function. If the function starts at one address on both sides, a loop can straddle two
//! cache lines on one side in one block, and on the other side in the next. That cancels over a round, but only as far as
//! the machine stays the same. With the loops matched it cancels in each block. Each side still takes every offset once a
//! round, so a wrong shift adds noise and no bias.

use std::collections::BTreeMap;
use std::ops::Range;

use flagcost_reports::model::{Side, Sides};

use super::arrange::{LINE, STEP};

/// A function needs this many samples on each side, and a shift must bring this share more of them together.
const FEWEST_SAMPLES: usize = 12;
const LEAST_GAIN: f64 = 0.25;

/// A function that both sides have, and that differs between them.
pub(super) struct Changed {
    pub slot: usize,
    pub alignment: u64,
    /// Where it is in each side's file.
    pub bytes: Sides<Range<u64>>,
}

/// The changed functions of the first layout. A sample is an offset in one of that layout's files.
pub struct ChangedCode(pub(super) Vec<Changed>);

impl ChangedCode {
    pub fn holds_any(&self, side: Side, samples: &[u64]) -> bool {
        self.0.iter().any(|function| samples.iter().any(|sample| function.bytes[side].contains(sample)))
    }

    /// The slots that should start later with the flag on, each with the bytes by which.
    pub fn shifts(&self, samples: &Sides<Vec<u64>>) -> Vec<(usize, u64)> {
        let shifted = |Changed { slot, alignment, bytes }: &Changed| {
            let inside = |side: Side| samples[side].iter().filter(move |sample| bytes[side].contains(sample));
            let offsets = Sides::new(|side| inside(side).map(|sample| sample - bytes[side].start).collect());
            (*slot, shift(&offsets, *alignment))
        };
        self.0.iter().map(shifted).filter(|(_, shift)| *shift > 0).collect()
    }
}

/// The bytes by which a function should start later with the flag on, given the `offsets` in it at which samples fell.
fn shift(offsets: &Sides<Vec<u64>>, alignment: u64) -> u64 {
    if offsets.off.len().min(offsets.on.len()) < FEWEST_SAMPLES {
        return 0;
    }
    let shares = offsets.map(|offsets| {
        let mut shares: BTreeMap<u64, f64> = BTreeMap::new();
        offsets
            .iter()
            .for_each(|offset| *shares.entry(offset / STEP * STEP).or_default() += 1.0 / offsets.len() as f64);
        shares
    });
    // For each distance that the flag may have moved the code by, the share of the samples that then coincide.
    let mut overlaps: BTreeMap<u64, f64> = BTreeMap::new();
    for (off, off_share) in &shares.off {
        for (on, on_share) in &shares.on {
            *overlaps.entry(off.wrapping_sub(*on)).or_default() += off_share.min(*on_share);
        }
    }
    let overlap = |shift: u64| {
        overlaps.iter().filter(|(distance, _)| *distance % LINE == shift).map(|(_, share)| *share).fold(0.0, f64::max)
    };
    let allowed = (0..LINE).step_by(alignment.max(STEP) as usize);
    let best = allowed.max_by(|a, b| overlap(*a).total_cmp(&overlap(*b)));
    best.filter(|best| overlap(*best) >= overlap(0) + LEAST_GAIN).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Samples in a loop of 28 bytes that starts at this offset.
    fn in_loop(start: u64, samples: usize) -> Vec<u64> {
        [4, 9, 9, 23].into_iter().cycle().take(samples).map(|offset| start + offset).collect()
    }

    #[test]
    fn a_shift_brings_the_loops_to_one_offset_where_the_alignment_allows() {
        let shifted = |off, on, alignment| shift(&Sides { off: in_loop(off, 40), on: in_loop(on, 20) }, alignment);
        assert_eq!([shifted(1792, 1904, 16), shifted(1904, 1792, 16), shifted(64, 192, 16)], [16, 48, 0]);
        assert_eq!([shifted(0, 96, 32), shifted(0, 96, 64), shifted(0, 96, 4096), shifted(0, 16, 4)], [32, 0, 0, 48]);
    }

    #[test]
    fn a_loop_that_is_longer_than_a_line_is_matched_by_its_shape() {
        let samples = |start: u64| [4, 4, 20, 36, 68, 100].repeat(4).into_iter().map(|offset| start + offset).collect();
        assert_eq!(shift(&Sides { off: samples(1872), on: samples(1840) }, 16), 32);
    }

    #[test]
    fn few_samples_and_scattered_ones_shift_nothing() {
        assert_eq!(shift(&Sides { off: in_loop(0, 40), on: in_loop(16, FEWEST_SAMPLES - 1) }, 16), 0);
        let mut rng = fastrand::Rng::with_seed(1);
        assert_eq!(shift(&Sides::new(|_| (0..100).map(|_| rng.u64(..900)).collect()), 16), 0);
    }
}

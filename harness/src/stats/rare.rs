//! What the long blocks of one row show together.

use super::estimate::{Estimate, mean, median};
use super::long_block::LongBlock;
use super::looks::{LONG_BLOCKS_TO_MEASURE, Look};
use super::margins::Margins;

/// How many of its own standard errors a long block's change is given the benefit of.
const BENEFIT: f64 = 2.0;
/// How many standard errors an excess or a late cost must be to count as more than noise.
const BEYOND_NOISE: f64 = 3.0;
/// Long blocks are alike if the error between them is under this many times that which their own noise gives.
const ALIKE: f64 = 1.5;
/// Under normal noise, the error of a median over that of a mean.
const MEDIANS_ERROR: f64 = 1.25;

/// Something that short blocks miss.
#[derive(Clone, Copy, Default)]
pub(super) struct Missed {
    pub margins: Margins,
    pub is_beyond_noise: bool,
}

/// The long blocks of one look.
pub(super) struct Rare {
    pub excess: Missed,
    pub late: Missed,
    /// The largest excess of any one of them, in either direction.
    pub largest: f64,
    /// Whether there are enough of them for the excess to move the interval.
    pub is_measured: bool,
    /// Their own change, with the effect of their layouts.
    pub change: Margins,
    /// The least that their own change is, but for the effect of their layouts.
    pub least_change: f64,
    /// The mean with the flag off, over its median.
    pub off_ratio: f64,
}

impl Rare {
    pub fn of(blocks: &[&LongBlock], look: Look) -> Rare {
        let blocks = &blocks[..look.blocks];
        let each = |value: fn(&LongBlock) -> f64| blocks.iter().copied().map(value).collect::<Vec<f64>>();
        let (is_measured, changes) = (blocks.len() >= LONG_BLOCKS_TO_MEASURE, each(|block| block.change));
        Rare {
            excess: excess(blocks, look),
            late: late(blocks, look),
            largest: each(|block| mean(&block.excesses))
                .into_iter()
                .max_by(|a, b| a.abs().total_cmp(&b.abs()))
                .unwrap_or(0.0),
            is_measured,
            least_change: median(&each(|block| block.change - BENEFIT * block.change_error)),
            change: match is_measured {
                true => Margins::of_mean(Estimate::mean(&changes), &changes, look),
                false => Margins::at(median(&changes)),
            },
            off_ratio: median(&each(|block| block.off_ratio)),
        }
    }
}

fn is_beyond_noise(estimate: Estimate) -> bool {
    estimate.centre.abs() > BEYOND_NOISE * estimate.error
}

fn excess(blocks: &[&LongBlock], look: Look) -> Missed {
    let stretches: Vec<f64> = blocks.iter().flat_map(|block| &block.excesses).copied().collect();
    if stretches.len() < LONG_BLOCKS_TO_MEASURE {
        // So few values say nothing of their own error.
        return Missed { margins: Margins::at(mean(&stretches)), is_beyond_noise: false };
    }
    let within = Estimate::mean(&stretches);
    if blocks.len() < LONG_BLOCKS_TO_MEASURE {
        return Missed {
            margins: Margins::of_mean(within, &stretches, look),
            is_beyond_noise: is_beyond_noise(within),
        };
    }
    let by_block: Vec<f64> = blocks.iter().map(|block| mean(&block.excesses)).collect();
    let between = Estimate::mean(&by_block);
    // Stretches give far more degrees of freedom, which hold only if the blocks differ no more than they do.
    let pooled = Margins::of_mean(Estimate { error: between.error.max(within.error), ..within }, &stretches, look);
    let apart = Margins::of_mean(between, &by_block, look);
    let is_pooled = between.error < within.error * ALIKE && pooled.half_width() < apart.half_width();
    Missed { margins: if is_pooled { pooled } else { apart }, is_beyond_noise: is_beyond_noise(between) }
}

/// Such a cost is in every long block, while one block's start can be far off by chance, as a short block can.
fn late(blocks: &[&LongBlock], look: Look) -> Missed {
    let each: Vec<Estimate> = blocks.iter().filter_map(|block| block.late).collect();
    let (centres, errors): (Vec<f64>, Vec<f64>) = each.iter().map(|late| (late.centre, late.error)).unzip();
    let estimate = match each.len() {
        0..=2 => each.iter().copied().reduce(Estimate::plus).map(|sum| sum.times(1.0 / each.len() as f64)),
        count @ 3..LONG_BLOCKS_TO_MEASURE => Some(Estimate {
            centre: median(&centres),
            error: median(&errors) * MEDIANS_ERROR / (count as f64).sqrt(),
            freedom: each.iter().map(|late| late.freedom).sum(),
        }),
        _ => Some(Estimate::trimmed(&centres)),
    };
    let missed = |estimate| Missed { margins: Margins::of(estimate, look), is_beyond_noise: is_beyond_noise(estimate) };
    estimate.map(missed).unwrap_or_default()
}

//! Finds, in long blocks, the costs that short blocks miss: those that are rare, or that start late.

use flagcost_reports::model::Sides;

use super::estimate::{Estimate, NORMAL_DEVIATIONS_PER_MAD, mean, median, winsorised};
use super::looks::{LONG_BLOCKS_TO_MEASURE, Look};
use super::margins::Margins;
use super::steady::means;
use super::{Method, Scale};

/// How many standard errors the start of a long block must lie from the whole to count as different.
const CLEARLY: f64 = 4.0;
/// How many of its own standard errors a long block's change is given the benefit of.
const BENEFIT: f64 = 2.0;

/// How many standard errors what lies beyond fine batches must be to move the estimate, and not only its bounds.
const BEYOND_NOISE: f64 = 3.0;

/// Long blocks are alike if the error between them is under this many times that which their own noise gives.
const ALIKE: f64 = 1.5;

/// What one long block shows. Changes are on the row's scale.
#[derive(Clone, Debug)]
pub(super) struct LongBlock {
    /// How much more its sums show than short blocks would have, in each stretch as long as a short block.
    ///
    /// Both figures come from one layout and one pair of processes, so the layout's effect cancels.
    excesses: Vec<f64>,
    /// How much more its batches show than the finer ones of short blocks, with the error of that.
    ///
    /// Fine batches leave out the machine's interrupts, and with them any cost that looks like one.
    beyond_fine: Option<Estimate>,
    /// The change in its sums, with its layout's effect.
    change: f64,
    change_error: f64,
    /// The mean with the flag off, over its median.
    off_ratio: f64,
}

impl LongBlock {
    /// From one or more pairs of batches, of which `short` make a short block. The row's blocks are on `scale`.
    pub fn new(method: &Method, scale: Scale, pairs: &[Sides<f64>], short: usize) -> LongBlock {
        let Some((block, parts)) = LongBlock::of_sums(scale, pairs, short.max(1)) else { return LongBlock::empty() };
        let stretches = || pairs.chunks(short.max(1));
        // The last stretch may be shorter, and weighs less.
        let weight = |stretch: &[Sides<f64>]| (stretch.len() * stretches().len()) as f64 / pairs.len() as f64;
        let as_short = |stretch| Some(scale.compare(method.summarise(stretch))).filter(|change| change.is_finite());
        let seen: Vec<f64> = stretches().map(|stretch| as_short(stretch).unwrap_or(block.change)).collect();
        let (late, excesses) = (late_cost(&seen), stretches().zip(parts.iter().zip(&seen)));
        LongBlock {
            excesses: excesses.map(|(stretch, (part, seen))| weight(stretch) * (part - seen) + late).collect(),
            ..block
        }
    }

    /// From `pairs` that followed a `start` of fine batches, of which the first `short` make a short block.
    pub fn after_fine(scale: Scale, start: &[Sides<f64>], pairs: &[Sides<f64>], short: usize) -> LongBlock {
        let Some((block, parts)) = LongBlock::of_sums(scale, pairs, 1) else { return LongBlock::empty() };
        let robust =
            |pairs: &[Sides<f64>]| winsorised(&pairs.iter().map(|pair| scale.compare(*pair)).collect::<Vec<f64>>());
        let estimate = |changes: &[f64]| (changes.len() > 1).then(|| Estimate::mean(changes));
        let less = |a: Option<Estimate>, b: Option<Estimate>| Some(a?.plus(b?.times(-1.0)));
        let (first, later) = start.split_at(short.clamp(1, start.len()));
        let step = less((!later.is_empty()).then(|| estimate(&robust(later))).flatten(), estimate(&robust(first)));
        // A cost that begins within the start is one that short blocks miss.
        let is_late = step.is_some_and(|step| step.centre.abs() > CLEARLY * step.error);
        let seen = robust(pairs);
        LongBlock {
            excesses: parts.iter().zip(&seen).map(|(part, seen)| part - seen).collect(),
            beyond_fine: less(estimate(&seen), estimate(&robust(if is_late { first } else { start }))),
            ..block
        }
    }

    /// What the sums of `pairs` show, and the part in that of each stretch of this `length`. `None` if they have no ratio.
    fn of_sums(scale: Scale, pairs: &[Sides<f64>], length: usize) -> Option<(LongBlock, Vec<f64>)> {
        let sums = Some(means(pairs)).filter(|sums| scale.suited_to(&[*sums]) == scale)?;
        let change = scale.compare(sums);
        let part = |values: Sides<f64>| match scale {
            Scale::Ratio => change + values.on / sums.on - values.off / sums.off,
            Scale::Difference => scale.compare(values),
        };
        let parts: Vec<f64> = pairs.chunks(length).map(|stretch| part(means(stretch))).collect();
        let block = LongBlock {
            change,
            change_error: if parts.len() > 1 { Estimate::mean(&parts).error } else { f64::INFINITY },
            off_ratio: sums.off / median(&pairs.iter().map(|pair| pair.off).collect::<Vec<_>>()),
            ..LongBlock::empty()
        };
        Some((block, parts))
    }

    /// For a count that is 0 throughout. Nothing is then in excess.
    fn empty() -> LongBlock {
        LongBlock { excesses: vec![0.0], beyond_fine: None, change: 0.0, change_error: f64::INFINITY, off_ratio: 1.0 }
    }

    /// From a harness that tells only each side's median and mean.
    pub fn of_averages(scale: Scale, median: Sides<f64>, mean: Sides<f64>) -> LongBlock {
        let excess = Some(scale.compare(mean) - scale.compare(median)).filter(|excess| excess.is_finite());
        LongBlock {
            excesses: vec![excess.unwrap_or(0.0)],
            beyond_fine: None,
            change: scale.compare(mean),
            change_error: f64::INFINITY,
            off_ratio: mean.off / median.off,
        }
    }
}

/// How far the whole of a long block lies above its start, if clearly at all. A short block sees only the start.
fn late_cost(changes: &[f64]) -> f64 {
    let steps: Vec<f64> = changes.windows(2).map(|two| (two[1] - two[0]).abs()).collect();
    if steps.len() < 4 {
        return 0.0;
    }
    // Neighbours give the noise without the step that is being looked for.
    let deviation = median(&steps) * NORMAL_DEVIATIONS_PER_MAD / 2f64.sqrt();
    let (whole, lengths) =
        (mean(changes), (0..).map(|power| 1 << power).take_while(|length| length * 2 <= changes.len()));
    let gaps = lengths.map(|length| (whole - mean(&changes[..length]), (length as f64).sqrt()));
    let clearest = gaps.max_by(|a, b| (a.0 * a.1).abs().total_cmp(&(b.0 * b.1).abs()));
    clearest.filter(|(gap, root)| gap.abs() * root > CLEARLY * deviation).map_or(0.0, |(gap, _)| gap)
}

/// What the long blocks of one look show together.
pub(super) struct Rare {
    pub excess: Margins,
    /// What they show beyond fine batches, and whether that is more than their noise.
    pub beyond_fine: Margins,
    pub is_beyond_noise: bool,
    /// The largest excess of any one of them, in either direction.
    pub largest: f64,
    /// Whether enough long blocks agree for the excess to move the interval.
    pub is_measured: bool,
    /// Their own change, with the effect of their layouts.
    pub change: Margins,
    /// The least that their own change is, but for the effect of their layouts.
    pub least_change: f64,
    /// The mean with the flag off, over its median.
    pub off_ratio: f64,
}

impl Rare {
    pub fn of(blocks: &[LongBlock], look: Look) -> Rare {
        let blocks = &blocks[..look.blocks];
        let each = |value: fn(&LongBlock) -> f64| blocks.iter().map(value).collect::<Vec<f64>>();
        let of_mean = |values: Vec<f64>| match values[..] {
            [only] => Margins::at(only),
            _ => Margins::of_mean(Estimate::mean(&values), &values, look),
        };
        let is_measured = blocks.len() >= LONG_BLOCKS_TO_MEASURE;
        let stretches: Vec<f64> = blocks.iter().flat_map(|block| &block.excesses).copied().collect();
        let excess = match stretches.len() {
            // So few values say nothing of their own error.
            ..LONG_BLOCKS_TO_MEASURE => Margins::at(mean(&stretches)),
            _ if !is_measured => of_mean(stretches),
            _ => {
                let by_block = each(|block| mean(&block.excesses));
                let (between, within) = (Estimate::mean(&by_block), Estimate::mean(&stretches));
                // Stretches give far more degrees of freedom, which hold only if the blocks differ no more than they do.
                let error = between.error.max(within.error);
                let (pooled, apart) =
                    (Margins::of_mean(Estimate { error, ..within }, &stretches, look), of_mean(by_block));
                if between.error < within.error * ALIKE && pooled.half_width() < apart.half_width() {
                    pooled
                } else {
                    apart
                }
            }
        };
        let changes = each(|block| block.change);
        let beyond: Vec<Estimate> = blocks.iter().filter_map(|block| block.beyond_fine).collect();
        let beyond = match is_measured && beyond.len() > 1 {
            // Such a cost is in every long block. One block's start can be far off by chance, as a short block can.
            true => Some(Estimate::trimmed(&beyond.iter().map(|estimate| estimate.centre).collect::<Vec<_>>())),
            false => beyond.iter().copied().reduce(Estimate::plus).map(|sum| sum.times(1.0 / beyond.len() as f64)),
        };
        Rare {
            excess,
            beyond_fine: beyond.map_or(Margins::default(), |estimate| Margins::of(estimate, look)),
            is_beyond_noise: beyond.is_some_and(|estimate| estimate.centre.abs() > BEYOND_NOISE * estimate.error),
            largest: each(|block| mean(&block.excesses).abs()).into_iter().fold(0.0, f64::max),
            is_measured,
            least_change: median(&each(|block| block.change - BENEFIT * block.change_error)),
            change: if is_measured { of_mean(changes) } else { Margins::at(median(&changes)) },
            off_ratio: median(&each(|block| block.off_ratio)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::Centre;
    use super::*;

    fn excess_of(on: impl Fn(usize) -> f64) -> f64 {
        let method = Method { scale: Scale::Ratio, centre: Centre::Trimmed, strata: 1, watched: true, resolution: 0.0 };
        let mut rng = fastrand::Rng::with_seed(1);
        let mut noise = || 1.0 + (rng.f64() - 0.5) * 0.01;
        let pairs: Vec<_> = (0..1000).map(|pair| Sides { off: noise(), on: on(pair) * noise() }).collect();
        mean(&LongBlock::new(&method, Scale::Ratio, &pairs, 12).excesses).exp_m1()
    }

    #[test]
    fn a_steady_cost_leaves_no_excess() {
        assert!(excess_of(|_| 1.3).abs() < 0.001);
    }

    #[test]
    fn a_cost_that_begins_within_the_fine_start_lies_beyond_what_short_blocks_see() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut pair = |at: usize| Sides { off: 1.0 + rng.f64() * 0.01, on: if at < 40 { 1.0 } else { 1.1 } };
        let pairs: Vec<_> = (0..256).map(&mut pair).collect();
        let block = LongBlock::after_fine(Scale::Ratio, &pairs[..128], &pairs[128..], 32);
        assert!((block.beyond_fine.unwrap().centre.exp_m1() - 0.1).abs() < 0.005);
    }

    #[test]
    fn spikes_and_late_costs_show_at_their_average() {
        assert!((excess_of(|pair| if pair % 200 == 199 { 21.0 } else { 1.0 }) - 0.1).abs() < 0.005);
        for start in [10, 50, 300, 800] {
            let average = 0.1 * (1000 - start) as f64 / 1000.0;
            let found = excess_of(|pair| if pair >= start { 1.1 } else { 1.0 });
            assert!((found - average).abs() < 0.005, "a cost from pair {start} read {found}");
        }
    }
}

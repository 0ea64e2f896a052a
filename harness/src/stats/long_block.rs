//! What one long block shows that a short block would have missed: costs that are rare, and costs that start late.

use flagcost_reports::model::Sides;
use serde::{Deserialize, Serialize};
use statrs::statistics::{Data, OrderStatistics};

use super::estimate::{Estimate, mean, median};
use super::steady::{means, typical};
use super::{Method, Scale};

/// The first stretches of a long block stand for what short blocks see. Several make the error of that small.
pub const STRETCHES_IN_START: usize = 4;
/// How many standard errors the start of a long block must lie from the rest to count as different.
const CLEARLY: f64 = 4.0;
/// The quantile of the steps that measures their noise, and its standard deviations under normal noise. Real noise has
/// a sharp peak and long tails, so the median step would make every outlier seem clear.
const LARGE_STEP: (f64, f64) = (0.8, 1.2816);

/// As many pairs of a long block as make a short block.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stretch {
    /// What a short block would have made of them.
    typical: Sides<f64>,
    mean: Sides<f64>,
}

impl Stretch {
    /// From one or more pairs of times above 0: as a short block times them, and with every iteration counted.
    pub fn new(timed: &[Sides<f64>], whole: &[Sides<f64>]) -> Stretch {
        Stretch { typical: typical(timed), mean: means(whole) }
    }
}

/// Changes are on the row's scale. All figures come from one layout and one pair of processes, so the layout's effect
/// cancels in their differences.
#[derive(Clone, Debug)]
pub(super) struct LongBlock {
    /// How much more its sums show than short blocks would have, in each stretch.
    pub excesses: Vec<f64>,
    /// How much more its stretches show than its start, where batches are fine enough to tell. Elsewhere a late cost
    /// is part of the excess, if it is clear.
    pub late: Option<Estimate>,
    /// The change in its sums, with its layout's effect.
    pub change: f64,
    pub change_error: f64,
    /// The mean with the flag off, over its median.
    pub off_ratio: f64,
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
        let (late, excesses) = (clear_late_cost(&seen), stretches().zip(parts.iter().zip(&seen)));
        LongBlock {
            excesses: excesses.map(|(stretch, (part, seen))| weight(stretch) * (part - seen) + late).collect(),
            ..block
        }
    }

    /// From one or more stretches of fine batches.
    pub fn of_stretches(scale: Scale, stretches: &[Stretch]) -> LongBlock {
        let (means, typical): (Vec<_>, Vec<_>) = stretches.iter().map(|one| (one.mean, one.typical)).unzip();
        let Some(((block, parts), (seen, seen_parts))) =
            LongBlock::of_sums(scale, &means, 1).zip(LongBlock::of_sums(scale, &typical, 1))
        else {
            return LongBlock::empty();
        };
        let changes: Vec<f64> = typical.iter().map(|values| scale.compare(*values)).collect();
        LongBlock {
            excesses: parts.iter().zip(&seen_parts).map(|(part, seen)| part - seen).collect(),
            late: start(&changes).map(|start| Estimate { centre: seen.change - start.centre, ..start }),
            ..block
        }
    }

    /// From a harness that tells only each side's median and mean.
    pub fn of_averages(scale: Scale, median: Sides<f64>, mean: Sides<f64>) -> LongBlock {
        let excess = Some(scale.compare(mean) - scale.compare(median)).filter(|excess| excess.is_finite());
        LongBlock {
            excesses: vec![excess.unwrap_or(0.0)],
            change: scale.compare(mean),
            off_ratio: mean.off / median.off,
            ..LongBlock::empty()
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
        LongBlock { excesses: vec![0.0], late: None, change: 0.0, change_error: f64::INFINITY, off_ratio: 1.0 }
    }
}

/// The standard deviation of `values`, from the steps between neighbours. That leaves out the one step of a late cost.
fn local_deviation(values: &[f64]) -> Option<f64> {
    let steps: Vec<f64> = values.windows(2).map(|two| (two[1] - two[0]).abs()).collect();
    (steps.len() >= 4).then(|| Data::new(steps).quantile(LARGE_STEP.0) / LARGE_STEP.1 / 2f64.sqrt())
}

/// The change at the start of a long block, from that of each stretch. `None` if there are too few to tell its error.
fn start(changes: &[f64]) -> Option<Estimate> {
    let spans: Vec<f64> = changes.chunks_exact(STRETCHES_IN_START).map(median).collect();
    let (of_span, of_stretch) = local_deviation(&spans).zip(local_deviation(changes))?;
    // A short block is the first stretch alone, so it misses even a cost that begins within the start.
    let is_apart = (spans[1] - changes[0]).abs() > CLEARLY * of_stretch;
    let (centre, error) = if is_apart { (changes[0], of_stretch) } else { (spans[0], of_span) };
    // A quantile of steps knows the deviation about as well as half as many values would.
    Some(Estimate { centre, error, freedom: spans.len() as f64 / 2.0 })
}

/// How far the whole of a long block lies above its start, if clearly at all. A short block sees only the start.
fn clear_late_cost(changes: &[f64]) -> f64 {
    let Some(deviation) = local_deviation(changes) else { return 0.0 };
    let (whole, lengths) =
        (mean(changes), (0..).map(|power| 1 << power).take_while(|length| length * 2 <= changes.len()));
    let gaps = lengths.map(|length| (whole - mean(&changes[..length]), (length as f64).sqrt()));
    let clearest = gaps.max_by(|a, b| (a.0 * a.1).abs().total_cmp(&(b.0 * b.1).abs()));
    clearest.filter(|(gap, root)| gap.abs() * root > CLEARLY * deviation).map_or(0.0, |(gap, _)| gap)
}

#[cfg(test)]
mod tests {
    use super::super::Centre;
    use super::*;

    /// All that a long block adds to a short one: from its pairs, and from its stretches.
    fn missed(on: impl Fn(usize) -> f64) -> [f64; 2] {
        let method = Method {
            scale: Scale::Ratio,
            centre: Centre::Trimmed,
            strata: 1,
            watched: true,
            resolution: 0.0,
            dilution: 0.0,
        };
        let mut rng = fastrand::Rng::with_seed(1);
        let mut noise = || 1.0 + (rng.f64() - 0.5) * 0.01;
        let pairs: Vec<_> = (0..1000).map(|pair| Sides { off: noise(), on: on(pair) * noise() }).collect();
        let stretches: Vec<Stretch> = pairs.chunks(10).map(|pairs| Stretch::new(pairs, pairs)).collect();
        [LongBlock::new(&method, Scale::Ratio, &pairs, 12), LongBlock::of_stretches(Scale::Ratio, &stretches)]
            .map(|block| (mean(&block.excesses) + block.late.map_or(0.0, |late| late.centre)).exp_m1())
    }

    fn assert_near(found: [f64; 2], expected: f64, tolerance: f64) {
        assert!(found.iter().all(|found| (found - expected).abs() < tolerance), "{found:?} is not {expected}");
    }

    #[test]
    fn a_steady_cost_leaves_no_excess() {
        assert_near(missed(|_| 1.3), 0.0, 0.002);
    }

    #[test]
    fn spikes_and_slow_phases_show_at_their_average() {
        assert_near(missed(|pair| if pair % 200 == 199 { 21.0 } else { 1.0 }), 0.1, 0.005);
        assert_near(missed(|pair| if pair % 250 >= 200 { 1.5 } else { 1.0 }), 0.1, 0.005);
    }

    #[test]
    fn a_late_cost_shows_at_its_average_wherever_it_starts() {
        for start in [10, 20, 30, 50, 300, 800] {
            let average = 0.1 * (1000 - start) as f64 / 1000.0;
            assert_near(missed(|pair| if pair >= start { 1.1 } else { 1.0 }), average, 0.005);
        }
    }
}

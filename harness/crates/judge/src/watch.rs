//! What a watch shows that blocks miss: costs that are rare, and costs that start late.
//!
//! A watch is one long launch, cut into stretches as long as a block's launch. Its sums hold every cost, and the luck of
//! its one layout. Its first stretch is what a block would have seen of that layout. The difference is what blocks miss.

use flagcost_reports::model::Sides;
use serde::{Deserialize, Serialize};

use crate::estimate::deviation;
use crate::method::{means, typical};
use crate::{Estimate, Scale, mean};

/// As many pairs of a watch as one launch of a block has.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stretch {
    /// What a block would have made of them.
    pub typical: Sides<f64>,
    /// With every iteration counted.
    pub mean: Sides<f64>,
}

impl Stretch {
    /// From one or more pairs: as a block takes them, and with nothing left out but the time that the machine took away.
    pub fn new(taken: &[Sides<f64>], whole: &[Sides<f64>]) -> Stretch {
        Stretch { typical: typical(taken), mean: means(whole) }
    }

    /// `pairs` in stretches of this `length`, where nothing is known of the time that the machine took away.
    pub fn cut(pairs: &[Sides<f64>], length: usize) -> Vec<Stretch> {
        let length = length.clamp(1, pairs.len().max(1));
        pairs.chunks_exact(length).map(|pairs| Stretch::new(pairs, pairs)).collect()
    }
}

/// The change in the launches of a row's blocks.
#[derive(Clone, Copy)]
pub(crate) struct Launches {
    pub centre: f64,
    pub deviation: f64,
}

/// What blocks miss, by one or more `watches`.
pub(crate) fn missed(watches: &[Vec<Stretch>], scale: Scale, launches: Launches) -> Estimate {
    let each: Vec<Estimate> = watches.iter().map(|stretches| missed_by_one(stretches, scale, launches)).collect();
    let (within, centres) = (Estimate::average(&each), each.iter().map(|one| one.centre).collect::<Vec<_>>());
    // Watches can differ by more than their own noise.
    let between = if each.len() > 1 { Estimate::mean(&centres).error } else { 0.0 };
    Estimate { error: within.error.max(between), ..within }
}

fn missed_by_one(stretches: &[Stretch], scale: Scale, launches: Launches) -> Estimate {
    let sums = scale.parts(&stretches.iter().map(|stretch| stretch.mean).collect::<Vec<_>>());
    if stretches.len() < 4 {
        // So few say nothing of their own noise. They are no less precise than one launch of a block.
        return Estimate {
            centre: mean(&sums) - launches.centre,
            error: launches.deviation,
            freedom: f64::MAX,
            skew: 0.0,
        };
    }
    let as_block =
        |stretch: &Stretch| scale.compare(if scale == Scale::Ratio { stretch.typical } else { stretch.mean });
    // Steps between neighbours give the noise of a stretch, with little of a late cost in it.
    let steps: Vec<f64> = stretches.windows(2).map(|two| as_block(&two[1]) - as_block(&two[0])).collect();
    let noise = deviation(&steps) / 2f64.sqrt();
    // The first stretch tells the layout's luck only as far as launches differ by more than that noise. For the rest,
    // the blocks' mean is the better guess (regression to the mean).
    let trust = (1.0 - (noise / launches.deviation).powi(2)).max(0.0);
    let start = Estimate {
        centre: launches.centre + trust * (as_block(&stretches[0]) - launches.centre),
        error: noise * trust.sqrt(),
        freedom: steps.len() as f64,
        skew: 0.0,
    };
    Estimate::mean(&sums).plus(start.times(-1.0))
}

/// How much larger the value with the flag off is with every iteration counted.
pub(crate) fn untrimmed(watches: &[Vec<Stretch>]) -> f64 {
    let sum = |value: fn(&Stretch) -> f64| watches.iter().flatten().map(value).sum::<f64>();
    Some(sum(|stretch| stretch.mean.off) / sum(|stretch| stretch.typical.off))
        .filter(|ratio| ratio.is_normal())
        .unwrap_or(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What blocks miss of a watch whose layout favours the side that is on by 5%.
    fn assert_missed(on: impl Fn(usize) -> f64, expected: f64) {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut noise = || 1.0 + (rng.f64() - 0.5) * 0.01;
        let pairs: Vec<_> = (0..4000).map(|pair| Sides { off: noise(), on: 0.95 * on(pair) * noise() }).collect();
        let watch = pairs.chunks(10).map(|pairs| Stretch::new(pairs, pairs)).collect();
        let found = missed(&[watch], Scale::Ratio, Launches { centre: on(0).ln(), deviation: 0.05 }).centre.exp_m1();
        assert!((found - expected).abs() < 0.006, "{found} is not {expected}");
    }

    #[test]
    fn blocks_miss_nothing_of_a_constant_cost() {
        assert_missed(|_| 1.3, 0.0);
    }

    #[test]
    fn spikes_and_slow_phases_show_at_their_average() {
        assert_missed(|pair| if pair % 200 == 199 { 21.0 } else { 1.0 }, 0.1);
        assert_missed(|pair| if pair % 1000 >= 800 { 1.1 } else { 1.0 }, 0.02);
    }

    #[test]
    fn a_late_cost_shows_at_its_average_wherever_it_starts() {
        for start in [10, 50, 800, 3000] {
            assert_missed(|pair| if pair >= start { 1.1 } else { 1.0 }, 0.1 * (4000 - start) as f64 / 4000.0);
        }
    }
}

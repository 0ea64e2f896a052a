//! Finds the costs that a short block's median misses: those that are rare, or that start late.

use flagcost_reports::model::Sides;

use super::Scale;
use super::estimate::{mean, median};

/// How many standard errors the start of a long block must lie from the whole to count as different.
const CLEARLY: f64 = 4.0;
/// The standard error of a median of one value, in median absolute deviations, for normal noise.
const MEDIAN_ERROR_PER_DEVIATION: f64 = 1.858;

/// How much more a long block's sums show than its first `short` pairs would have, on `scale`.
///
/// Both figures come from one layout and one pair of processes, so the layout's effect cancels.
pub fn excess(scale: Scale, pairs: &[Sides<f64>], short: usize) -> f64 {
    let sums = Sides::new(|side| mean(&pairs.iter().map(|pair| pair[side]).collect::<Vec<_>>()));
    let changes: Vec<f64> = pairs.iter().map(|pair| scale.compare(*pair)).collect();
    let first = |count: usize| &changes[..count.clamp(1, changes.len())];
    if scale == Scale::Difference {
        return scale.compare(sums) - mean(first(short));
    }
    // The median of all pairs is the most precise, but is only right if nothing changed along the way.
    let whole = median(&changes);
    let steps: Vec<f64> = changes.windows(2).map(|two| (two[1] - two[0]).abs()).collect();
    let deviation = if steps.is_empty() { 0.0 } else { median(&steps) / 2f64.sqrt() };
    let differs = |start: &&[f64]| {
        start.len() >= 3
            && (median(start) - whole).abs()
                > CLEARLY * MEDIAN_ERROR_PER_DEVIATION * deviation / (start.len() as f64).sqrt()
    };
    let start = [first(changes.len() / 8), first(short)].into_iter().filter(differs).map(median);
    let usual = start.max_by(|a, b| (a - whole).abs().total_cmp(&(b - whole).abs()));
    scale.compare(sums) - usual.unwrap_or(whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn excess_of(on: impl Fn(usize) -> f64) -> f64 {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut noise = || 1.0 + (rng.f64() - 0.5) * 0.01;
        let pairs: Vec<_> = (0..1000).map(|pair| Sides { off: noise(), on: on(pair) * noise() }).collect();
        excess(Scale::Ratio, &pairs, 12).exp_m1()
    }

    #[test]
    fn a_steady_cost_leaves_no_excess() {
        assert!(excess_of(|_| 1.3).abs() < 0.001);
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

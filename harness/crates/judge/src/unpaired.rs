//! Compares measurements that were taken elsewhere, where the sides were not interleaved.

use flagcost_reports::model::Sides;

use crate::estimate::squares;
use crate::{Alpha, Change, Estimate, Looks, Scale, mean};

/// A long series is cut into this many batches, whose means show drift that neighbours do not.
const BATCHES: usize = 10;

/// One side's values, run by run, each in the order measured.
pub type Runs = Vec<Vec<f64>>;

/// The change between two sides, each with two or more values. They are all there is, so this is one look.
pub fn compare(sides: &Sides<Runs>, alpha: Alpha) -> Change {
    let means = sides.map(|runs| match runs.as_slice() {
        [only] => correlated(only),
        // Values within a run share its luck, so the run is the unit.
        runs => Estimate::mean(&runs.iter().map(|run| mean(run)).collect::<Vec<_>>()),
    });
    let centres = means.map(|mean| mean.centre);
    let scale = Scale::Ratio.suited_to(&[centres]);
    let Sides { off, on } = means.map(|mean| mean.times(if scale == Scale::Ratio { 1.0 / mean.centre } else { 1.0 }));
    let change = Estimate { centre: scale.compare(centres), ..on.plus(off) };
    let bounds = Change::on_scale(scale, centres.off, change.centre, Some(change.interval(alpha, Looks::One))).bounds;
    Change { off: centres.off, difference: centres.on - centres.off, bounds }
}

/// The correlation between each value and the next.
pub fn neighbour_correlation(values: &[f64]) -> f64 {
    let (mean, squares) = (mean(values), squares(values));
    if squares == 0.0 {
        return 0.0;
    }
    values.windows(2).map(|two| (two[0] - mean) * (two[1] - mean)).sum::<f64>() / squares
}

/// The mean of one run, with the error of as many independent values as it is worth.
fn correlated(values: &[f64]) -> Estimate {
    let n = values.len() as f64;
    let found = neighbour_correlation(values);
    // A short series understates its correlation by about (1 + 3r) / n.
    let correlation = (found + (1.0 + 3.0 * found) / n).clamp(0.0, 1.0);
    let worth = (n * (1.0 - correlation) / (1.0 + correlation)).max(2.0);
    // The spread is known better than the mean is, so its degrees of freedom lie between the values' number and their
    // worth. With only the latter, a step of a tenth within one side would hide a change of any size.
    let freedom = (worth * n).sqrt() - 1.0;
    let by_neighbours =
        Estimate { centre: mean(values), error: (squares(values) / n / (worth - 1.0)).sqrt(), freedom, skew: 0.0 };
    if values.len() < BATCHES * BATCHES {
        return by_neighbours;
    }
    let by_batches = Estimate::mean(&values.chunks_exact(values.len() / BATCHES).map(mean).collect::<Vec<_>>());
    if by_batches.error > by_neighbours.error {
        Estimate { centre: by_neighbours.centre, ..by_batches }
    } else {
        by_neighbours
    }
}

#[cfg(test)]
mod tests {
    use flagcost_reports::model::Direction;

    use super::*;

    #[test]
    fn correlated_series_without_a_change_are_rarely_called_one() {
        let mut rng = fastrand::Rng::with_seed(3);
        for (length, correlation) in [(15, 0.0), (15, 0.7), (60, 0.8), (500, 0.9)] {
            let mut series = || {
                let mut level = 0.0;
                let walk = (0..length + 50).map(|_| {
                    level = level * correlation + rng.f64() - 0.5;
                    100.0 + level
                });
                vec![walk.skip(50).collect()]
            };
            let changes = (0..1000)
                .filter(|_| compare(&Sides::new(|_| series()), Alpha::RUN).direction() != Direction::None)
                .count();
            assert!(changes <= 70, "{changes} of 1000 with {length} values correlated by {correlation}");
        }
    }

    #[test]
    fn a_step_within_one_side_does_not_hide_a_gross_change() {
        let off = vec![vec![200.0, 204.0, 199.0, 203.0, 198.0, 200.0, 206.0, 198.0, 205.0, 201.0]];
        let on = vec![vec![760.0, 770.0, 755.0, 765.0, 760.0, 840.0, 850.0, 835.0, 845.0, 830.0]];
        let [low, _] = compare(&Sides { off, on }, Alpha::RUN.shared(70)).interval().unwrap();
        assert!(low > 0.5, "{low}");
    }

    #[test]
    fn with_several_runs_the_spread_between_runs_decides() {
        let runs = |levels: [f64; 3]| levels.map(|level| vec![level; 50]).to_vec();
        let close = Sides { off: runs([100.0, 104.0, 96.0]), on: runs([102.0, 106.0, 98.0]) };
        let apart = Sides { off: runs([100.0, 101.0, 99.0]), on: runs([120.0, 121.0, 119.0]) };
        assert_eq!(compare(&close, Alpha::RUN).direction(), Direction::None);
        assert_eq!(compare(&apart, Alpha::RUN).relative(), Some(0.2));
        assert_eq!(compare(&apart, Alpha::RUN).direction(), Direction::Costs);
    }
}

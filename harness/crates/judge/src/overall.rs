//! One figure for a suite: the geometric mean of its times.

use flagcost_reports::model::{Caveat, Metric, Overall, Row};

/// Rows share their layouts and launches, so their errors need not cancel. The mean of their bounds holds even so.
pub fn overall(rows: &[Row]) -> Option<Overall> {
    let counts = |row: &&Row| row.metric == Metric::Time && !Caveat::FUTILE.iter().any(|it| row.has_caveat(it));
    let (changes, intervals): (Vec<f64>, Vec<Option<[f64; 2]>>) =
        rows.iter().filter(counts).filter_map(|row| Some((row.change?, row.interval))).unzip();
    let intervals: Option<Vec<[f64; 2]>> = intervals.into_iter().collect();
    (!changes.is_empty()).then(|| Overall {
        change: geometric_mean(changes.iter().copied()),
        interval: intervals.map(|all| [0, 1].map(|end| geometric_mean(all.iter().map(|bounds| bounds[end])))),
        rows: changes.len(),
    })
}

fn geometric_mean(changes: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = changes.len() as f64;
    (changes.map(|change| change.max(-1.0).ln_1p()).sum::<f64>() / count).exp_m1()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_doubling_and_a_halving_cancel_and_a_row_without_bounds_leaves_none() {
        let row = |metric, change, interval| Row { metric, change: Some(change), interval, ..Row::default() };
        let mut rows = vec![
            row(Metric::Time, 1.0, Some([0.0, 7.0])),
            row(Metric::Time, -0.5, Some([-0.75, -0.5])),
            row(Metric::Allocations, 9.0, None),
        ];
        let found = overall(&rows).unwrap();
        let [low, high] = found.interval.unwrap();
        assert!([found.change, low + 0.5, high - 1.0].iter().all(|error| error.abs() < 1e-12), "{found:?}");
        rows[2].metric = Metric::Time;
        assert_eq!(overall(&rows).map(|it| (it.rows, it.interval)), Some((3, None)));
        assert_eq!(overall(&[]), None);
    }
}

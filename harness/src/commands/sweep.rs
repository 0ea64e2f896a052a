//! Finds where flags that are on together cost more, or less, than the sum of each alone.

use flagcost_reports::model::{Comparison, Interaction, Row};

/// A comparison with several flags on, and those with each of them alone, by index.
pub struct Combination {
    pub together: usize,
    pub alone: Vec<usize>,
}

/// The bounds are those of the rows' own intervals added up, so an interaction holds whenever they all do.
pub fn interactions(combinations: &[Combination], comparisons: &[Comparison]) -> Vec<Interaction> {
    let mut found = Vec::new();
    for Combination { together, alone } in combinations {
        let Some(together) = comparisons.get(*together) else { continue };
        let interaction = |row: &Row| {
            let same = |other: &&Row| {
                (&other.target, &other.benchmark, &other.metric) == (&row.target, &row.benchmark, &row.metric)
            };
            let (mut sum, mut interval) = (0.0, row.interval?);
            for index in alone {
                let single = comparisons[*index].rows.iter().find(same)?;
                let [low, high] = single.interval?;
                sum += single.change?;
                interval = [interval[0] - high, interval[1] - low];
            }
            let flags = alone.iter().map(|index| comparisons[*index].flag.clone()).collect();
            let interaction = Interaction {
                flags,
                target: row.target.clone(),
                benchmark: row.benchmark.clone(),
                metric: row.metric.clone(),
                together: row.change?,
                sum,
                interval,
            };
            (interval[0] > SMALLEST || interval[1] < -SMALLEST).then_some(interaction)
        };
        found.extend(together.rows.iter().filter_map(interaction));
    }
    found
}

/// Exact counts differ from a sum by a few instructions for no reason worth reading.
const SMALLEST: f64 = 0.001;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_excess_beyond_all_intervals_is_an_interaction() {
        let comparison = |flag: &str, change: f64| {
            let row = Row { change: Some(change), interval: Some([change - 0.01, change + 0.01]), ..Row::default() };
            Comparison { flag: flag.into(), rows: vec![row], ..Comparison::default() }
        };
        let found = |both| {
            interactions(
                &[Combination { together: 2, alone: vec![0, 1] }],
                &[comparison("a", 0.125), comparison("b", 0.125), comparison("a + b", both)],
            )
        };
        assert_eq!(found(0.27), []);
        assert_eq!((found(0.5)[0].flags.join(" "), found(0.5)[0].sum), ("a b".into(), 0.25));
    }
}

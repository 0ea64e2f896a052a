//! Repeats a count in fresh launches, until it is shown to be exact or has enough values for an interval.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{Metric, Sides};

use crate::observation::Observation;
use crate::plan::Criteria;

/// This many fresh launches must agree for a count to be exact, if no verdict rests on it.
const LAUNCHES_TO_AGREE: usize = 2;
/// Two can agree by chance, as under a hash seed. So this many are made for a verdict, or to give a count an interval.
const LAUNCHES_FOR_INTERVAL: usize = 8;
/// A count without a budget gets no launch for its interval once this long has been spent on it.
const PATIENCE: Duration = Duration::from_secs(20);
const MOST_ITERATIONS: f64 = 10_000.0;

/// The iterations to count: the largest power of ten up to `most`. Round numbers make the same choice from run to run.
pub fn round_down(most: f64) -> u64 {
    10u64.pow(most.clamp(1.0, MOST_ITERATIONS).log10() as u32)
}

/// Calls `launch` with its number and the benchmarks that are still open. One that gives no count is dropped.
pub fn until_settled(
    benchmarks: &[String],
    criteria: &Criteria,
    mut launch: impl FnMut(usize, &[String]) -> Result<Vec<Observation>>,
) -> Result<Vec<Observation>> {
    let (mut open, mut observed) = (benchmarks.to_vec(), Vec::new());
    let mut first_values: HashMap<(String, Metric), Sides<f64>> = HashMap::new();
    let (mut varying, mut gated, started) = (HashSet::new(), HashSet::new(), Instant::now());
    for number in 0..LAUNCHES_FOR_INTERVAL {
        if open.is_empty() {
            break;
        }
        let mut counted = HashSet::new();
        for observation in launch(number, &open)? {
            if let Observation::Count(label, values) = &observation {
                counted.insert(label.benchmark.clone());
                let first = first_values.entry((label.benchmark.clone(), label.metric.clone())).or_insert(*values);
                varying.extend((first != values).then(|| label.benchmark.clone()));
                gated.extend(criteria.is_gated(&label.metric, &label.benchmark).then(|| label.benchmark.clone()));
            }
            observed.push(observation);
        }
        let is_in_doubt =
            |name: &String| gated.contains(name) || (varying.contains(name) && started.elapsed() < PATIENCE);
        open.retain(|name| counted.contains(name) && (number + 1 < LAUNCHES_TO_AGREE || is_in_doubt(name)));
    }
    Ok(observed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::options::Options;

    #[test]
    fn two_launches_that_agree_settle_only_a_count_without_a_budget() {
        let launches = |budgets: &[&str]| {
            let options =
                Options { budgets: budgets.iter().map(|it| it.parse().unwrap()).collect(), ..Options::default() };
            let criteria = options.plan_one_side(std::path::Path::new("/")).criteria;
            let count =
                |_, _: &[String]| Ok(vec![Observation::count("a", Metric::Allocations, Sides { off: 1.0, on: 1.0 })]);
            until_settled(&["a".into()], &criteria, count).unwrap().len()
        };
        assert_eq!([launches(&[]), launches(&["allocations=0"])], [LAUNCHES_TO_AGREE, LAUNCHES_FOR_INTERVAL]);
    }
}

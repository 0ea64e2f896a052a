//! Repeats a count in fresh launches, until it is shown to be exact or has enough values for an interval.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use flagcost_reports::model::{Metric, Sides};

use crate::observation::Observation;

/// This many fresh launches must agree for a count to be exact.
const LAUNCHES_TO_AGREE: usize = 2;
/// Where they do not, this many give it an interval.
const LAUNCHES_FOR_INTERVAL: usize = 8;

/// Calls `launch` with its number and the benchmarks that are still open. One that gives no count is dropped.
pub fn until_settled(
    benchmarks: &[String],
    mut launch: impl FnMut(usize, &[String]) -> Result<Vec<Observation>>,
) -> Result<Vec<Observation>> {
    let (mut open, mut observed) = (benchmarks.to_vec(), Vec::new());
    let mut first_values: HashMap<(String, Metric), Sides<f64>> = HashMap::new();
    let mut varying = HashSet::new();
    for number in 0..LAUNCHES_FOR_INTERVAL {
        if open.is_empty() {
            break;
        }
        let mut counted = HashSet::new();
        for observation in launch(number, &open)? {
            if let Observation::Count(label, values) = &observation {
                counted.insert(label.benchmark.clone());
                if *first_values.entry((label.benchmark.clone(), label.metric.clone())).or_insert(*values) != *values {
                    varying.insert(label.benchmark.clone());
                }
            }
            observed.push(observation);
        }
        open.retain(|name| counted.contains(name) && (number + 1 < LAUNCHES_TO_AGREE || varying.contains(name)));
    }
    Ok(observed)
}

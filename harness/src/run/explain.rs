//! Holds time against instructions, and samples the benchmarks where the one does not explain the other.

use std::collections::HashMap;

use anyhow::Result;
use flagcost_reports::model::{Caveat, Direction, Evidence, Metric, Row};

use super::target::Target;
use super::work_or_speed;
use crate::instruments::{attribution, sampling};
use crate::observation::Observation;

/// A change in time below this is too small for sampling to place.
const WORTH_SAMPLING: f64 = 0.03;
const MOST_SAMPLED: usize = 6;
/// Instructions explain a change in time if they moved the same way by this share of it.
const EXPLAINS: f64 = 0.5;
/// A smaller change in instructions explains nothing.
pub const NOTABLE: f64 = 0.001;

/// Adds what the hardware counters say of each change. `rows` are those of the whole comparison.
pub fn by_counters(target: &mut Target, rows: &[Row]) {
    let mut benchmarks: HashMap<&String, HashMap<&Metric, &Row>> = HashMap::new();
    for row in rows.iter().filter(|row| row.target == target.name) {
        benchmarks.entry(&row.benchmark).or_default().insert(&row.metric, row);
    }
    for (benchmark, rows) in benchmarks {
        let evidence =
            Evidence { benchmark: benchmark.clone(), findings: work_or_speed::sentences(&rows), ..Evidence::default() };
        target.record.extend((!evidence.findings.is_empty()).then_some(Observation::Evidence(evidence)));
    }
}

/// `rows` are those of the whole comparison.
pub fn explain(target: &mut Target, rows: &[Row]) -> Result<()> {
    let name = target.name.clone();
    let of = |metric: Metric| rows.iter().filter(move |row| row.metric == metric).filter(|row| row.target == name);
    let instructions: HashMap<&String, &Row> = of(Metric::Instructions).map(|row| (&row.benchmark, row)).collect();
    let mut unexplained: Vec<(f64, String)> = Vec::new();
    for time in of(Metric::Time).filter(|row| row.direction != Direction::None) {
        let counted = instructions.get(&time.benchmark);
        let caveat = counted
            .and_then(|counted| against_instructions(time, counted, target.record.evidence.get(&time.benchmark)));
        for metric in [Metric::Time, Metric::Instructions] {
            target
                .record
                .extend(caveat.clone().map(|caveat| Observation::caveat(Some(&time.benchmark), Some(metric), caveat)));
        }
        let (moved, counted_change) = (time.change.unwrap_or(0.0), counted.and_then(|row| row.change).unwrap_or(0.0));
        if moved.abs() >= WORTH_SAMPLING && counted_change / moved < EXPLAINS {
            unexplained.push((moved.abs(), time.benchmark.clone()));
        }
    }
    unexplained.sort_by(|a, b| b.0.total_cmp(&a.0));
    let benchmarks: Vec<String> = unexplained.into_iter().take(MOST_SAMPLED).map(|(_, name)| name).collect();
    if !benchmarks.is_empty() {
        let sampled = target.attempt(|runner| runner.sample(&benchmarks))?;
        target.record.extend(sampled);
    }
    for time in of(Metric::Time) {
        if let Some(evidence) = target.record.evidence.get_mut(&time.benchmark) {
            evidence.findings.extend(sampling::sentence(&evidence.sampled, time));
        }
    }
    Ok(())
}

/// What the instructions say of a change in time that a reader may doubt.
fn against_instructions(time: &Row, counted: &Row, evidence: Option<&Evidence>) -> Option<Caveat> {
    if counted.direction == Direction::None || counted.change?.abs() < NOTABLE {
        return None;
    }
    if counted.direction != time.direction {
        return Some(Caveat::TimeAgainstInstructions { time_rose: time.direction == Direction::Costs });
    }
    // A function that only one side runs is the flag's own doing, and no surprise.
    let leading = evidence?
        .functions
        .first()
        .filter(|share| share.off.is_some() && share.on.is_some() && share.difference() < 0.0)?;
    (time.direction == Direction::Saves).then(|| Caveat::FewerInstructions(attribution::brief(&leading.name)))
}

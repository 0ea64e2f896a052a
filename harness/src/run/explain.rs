//! Holds time against instructions, and samples the benchmarks where the one does not explain the other.

use anyhow::Result;
use flagcost_reports::model::{Direction, Metric, Row};

use super::target::Target;
use crate::instruments::sampling;

/// A change in time below this is too small for sampling to place.
const WORTH_SAMPLING: f64 = 0.03;
const MOST_SAMPLED: usize = 6;
/// Instructions explain a change in time if they moved the same way by this share of it.
const EXPLAINS: f64 = 0.5;

/// `rows` are the target's own.
pub fn explain(target: &mut Target, rows: &[Row]) -> Result<()> {
    let mut unexplained: Vec<(f64, String)> = Vec::new();
    for time in rows.iter().filter(|row| row.metric == Metric::Time && row.direction != Direction::None) {
        let counted = rows.iter().find(|row| row.metric == Metric::Instructions && row.benchmark == time.benchmark);
        let (moved, counted_change) = (time.change.unwrap_or(0.0), counted.and_then(|row| row.change).unwrap_or(0.0));
        if counted.is_some_and(|row| row.direction != Direction::None && row.direction != time.direction)
            && counted_change.abs() >= 0.001
        {
            let (time_did, instructions_did) = if moved > 0.0 { ("rose", "fell") } else { ("fell", "rose") };
            let text = format!(
                "Time and instructions disagree: time {time_did} while instructions {instructions_did}. Instructions differ in cost, so go by the time."
            );
            [Metric::Time, Metric::Instructions]
                .into_iter()
                .for_each(|metric| target.found.note(Some(&time.benchmark), Some(metric), &text));
        }
        if moved.abs() >= WORTH_SAMPLING && counted_change / moved < EXPLAINS {
            unexplained.push((moved.abs(), time.benchmark.clone()));
        }
    }
    unexplained.sort_by(|a, b| b.0.total_cmp(&a.0));
    let benchmarks: Vec<String> = unexplained.into_iter().take(MOST_SAMPLED).map(|(_, name)| name).collect();
    if !benchmarks.is_empty() {
        target.attempt(|runner, found| runner.sample(&benchmarks, found))?;
    }
    for time in rows.iter().filter(|row| row.metric == Metric::Time) {
        if let Some(evidence) = target.found.evidence.get_mut(&time.benchmark) {
            evidence.findings.extend(sampling::sentence(&evidence.sampled, time));
        }
    }
    Ok(())
}

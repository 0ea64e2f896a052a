//! What a program's first runs show: whether the sides compute the same result, and whether memory keeps growing.

use flagcost_reports::model::{Caveat, Evidence, MemoryOverTime, Metric, Side, Sides};

use super::printed::Printed;
use crate::harnesses::Settings;
use crate::observation::Observation;
use crate::process::accounts::Resources;

/// A run of fewer seconds is mostly start-up, in which memory grows anyway.
const LONGER_THAN_START_UP: f64 = 0.1;

/// Compares what two runs of each side printed.
pub fn results(name: &str, first: Sides<&Printed>, second: Sides<&Printed>) -> Vec<Observation> {
    let (results, mut observed) = (first.map(|printed| printed.result()), Vec::new());
    if results != second.map(|printed| printed.result()) {
        observed.push(Observation::caveat(Some(name), Some(Metric::Time), Caveat::UnstableOutput));
    } else if results.off != results.on {
        let what = match first.off.checksums.is_empty() && first.on.checksums.is_empty() {
            true => "their standard output differs".into(),
            false => format!("the checksum is {} off and {} on", results.off, results.on),
        };
        observed.push(Observation::Warning(format!(
            "{name}: the two sides compute different results ({what}), so they may not be doing the same work."
        )));
    }
    for side in Side::BOTH {
        let alone = first[side].figures.keys().filter(|figure| !first[side.other()].figures.contains_key(*figure));
        let reason = format!("it is reported only with the flag {side}");
        observed.push(Observation::unavailable(Some(name), alone.cloned().map(Metric::Figure), reason));
    }
    observed
}

/// Names the wanted metrics that the system left at 0 in a run, which would read as no change.
pub fn untold(name: &str, used: Sides<Resources>, settings: &Settings) -> Option<Observation> {
    let is_zero = |value: fn(&Resources) -> f64| value(&used.off) == 0.0 || value(&used.on) == 0.0;
    let untold = [
        (Metric::CpuTime, is_zero(|used| used.cpu)),
        (Metric::PageFaults, is_zero(|used| used.page_faults)),
        (Metric::MaxRss, is_zero(|used| used.max_rss)),
        (Metric::ContextSwitches, cfg!(windows)),
    ];
    let metrics: Vec<Metric> =
        untold.into_iter().filter(|(metric, is_untold)| *is_untold && settings.wants(metric)).map(|(metric, _)| metric).collect();
    (!metrics.is_empty()).then(|| Observation::unavailable(Some(name), metrics, "this system does not count it for this program"))
}

/// The sides' memory as evidence, with a warning if it keeps growing.
pub fn memory(name: &str, memory: Sides<MemoryOverTime>) -> Vec<Observation> {
    let warn = |side: Side| {
        Observation::Warning(format!(
            "{name}: with the flag {side}, memory keeps growing until the program ends. It may leak."
        ))
    };
    let mut observed: Vec<_> = Side::BOTH.into_iter().filter(|side| keeps_growing(&memory[*side])).map(warn).collect();
    if memory.off.len().min(memory.on.len()) > 2 {
        observed.push(Observation::Evidence(Evidence {
            benchmark: name.to_owned(),
            memory: Some(memory),
            ..Evidence::default()
        }));
    }
    observed
}

/// Whether memory rises in every fifth of a run after the first, by enough to matter.
fn keeps_growing(memory: &MemoryOverTime) -> bool {
    if memory.len() < 20 || memory[memory.len() - 1][0] < LONGER_THAN_START_UP {
        return false;
    }
    let peaks: Vec<f64> = memory
        .chunks(memory.len().div_ceil(5))
        .map(|fifth| fifth.iter().map(|point| point[1]).fold(0.0, f64::max))
        .collect();
    let growth = peaks[peaks.len() - 1] - peaks[0];
    growth > (0.2 * peaks[0]).max(2e6) && peaks.windows(2).all(|two| two[1] - two[0] > 0.1 * growth)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_growth_is_told_from_a_start_up_and_from_one_step() {
        let memory = |megabytes: fn(f64) -> f64| (0..100).map(f64::from).map(|at| [at, megabytes(at) * 1e6]).collect();
        assert!(keeps_growing(&memory(|at| 10.0 + at)));
        assert!(!keeps_growing(&memory(|at| 10.0 + at.min(30.0))));
        assert!(!keeps_growing(&memory(|at| if at > 50.0 { 90.0 } else { 10.0 })));
        assert!(!keeps_growing(&(0..25).map(f64::from).map(|at| [at / 1e3, at * 1e6]).collect()));
    }
}

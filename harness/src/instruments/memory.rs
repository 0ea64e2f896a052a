//! Resident memory over time, and the warning that it keeps growing.

use std::time::{Duration, Instant};

use flagcost_reports::model::{Evidence, MemoryOverTime, Side, Sides};

use crate::observation::Observation;
use process::accounts;

const MOST_POINTS: usize = 240;
/// A run of fewer seconds is mostly start-up, in which memory grows anyway.
const LONGER_THAN_START_UP: f64 = 0.1;

/// How much growth matters: a share of the start, and at least these bytes.
#[derive(Clone, Copy)]
pub struct Growth(f64, f64);

impl Growth {
    /// A program may gather results as it goes.
    pub const OF_A_PROGRAM: Growth = Growth(0.2, 2e6);
    /// A server that is warm should need no more.
    pub const OF_A_SERVER: Growth = Growth(0.02, 0.5e6);
}

/// Follows the memory of a process and its descendants, ever more rarely as the run goes on.
pub struct Watcher {
    pid: i32,
    started: Instant,
    /// How long to wait before the next look.
    pub pause: Duration,
    pub memory: MemoryOverTime,
}

impl Watcher {
    pub fn new(pid: i32, started: Instant) -> Watcher {
        Watcher { pid, started, pause: Duration::from_millis(1), memory: Vec::new() }
    }

    pub fn look(&mut self) {
        let bytes = accounts::family(self.pid)
            .into_iter()
            .filter_map(accounts::resident_bytes)
            .reduce(|sum, bytes| sum + bytes);
        self.memory.extend(bytes.map(|bytes| [self.started.elapsed().as_secs_f64(), bytes]));
        if self.memory.len() == MOST_POINTS {
            self.memory = self.memory.iter().copied().step_by(2).collect();
            self.pause *= 2;
        }
    }
}

/// The sides' memory as evidence, with a warning if it keeps growing.
pub fn observe(name: &str, memory: Sides<MemoryOverTime>, least: Growth, on_side: &Sides<String>) -> Vec<Observation> {
    let warn = |side: Side| {
        Observation::Warning(format!(
            "{name}: {}, memory keeps growing until the run ends. It may leak.",
            on_side[side]
        ))
    };
    let mut observed: Vec<_> =
        Side::BOTH.into_iter().filter(|side| keeps_growing(&memory[*side], least)).map(warn).collect();
    if memory.off.len().min(memory.on.len()) > 2 {
        let evidence = Evidence { benchmark: name.to_owned(), memory: Some(memory), ..Evidence::default() };
        observed.push(Observation::Evidence(evidence));
    }
    observed
}

/// Whether memory rises in every fifth of a run after the first, by enough to matter.
fn keeps_growing(memory: &MemoryOverTime, Growth(share, bytes): Growth) -> bool {
    if memory.len() < 20 || memory[memory.len() - 1][0] < LONGER_THAN_START_UP {
        return false;
    }
    let peaks: Vec<f64> = memory
        .chunks(memory.len().div_ceil(5))
        .map(|fifth| fifth.iter().map(|point| point[1]).fold(0.0, f64::max))
        .collect();
    let growth = peaks[peaks.len() - 1] - peaks[0];
    growth > (share * peaks[0]).max(bytes) && peaks.windows(2).all(|two| two[1] - two[0] > 0.1 * growth)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_growth_is_told_from_a_start_up_and_from_one_step() {
        let grows = |least, megabytes: fn(f64) -> f64| {
            keeps_growing(&(0..100).map(f64::from).map(|at| [at, megabytes(at) * 1e6]).collect(), least)
        };
        assert!(grows(Growth::OF_A_PROGRAM, |at| 10.0 + at));
        assert!(!grows(Growth::OF_A_PROGRAM, |at| 10.0 + at.min(30.0)));
        assert!(!grows(Growth::OF_A_SERVER, |at| if at > 50.0 { 90.0 } else { 10.0 }));
        assert_eq!(
            [Growth::OF_A_PROGRAM, Growth::OF_A_SERVER].map(|least| grows(least, |at| 20.0 + at / 100.0)),
            [false, true]
        );
        let start_up = (0..25).map(f64::from).map(|at| [at / 1e3, at * 1e6]).collect();
        assert!(!keeps_growing(&start_up, Growth::OF_A_PROGRAM));
    }
}

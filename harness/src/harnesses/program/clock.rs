//! Finds work that runs to the clock: it ends after a set time, however much is done by then.
//!
//! Such a program does less when it is stopped half of the time, where any other only takes longer.

use std::time::Duration;

use anyhow::Result;

use super::supervise::{Mode, Usage};

/// The longest that a program is stopped for at a time. A harness that gives each benchmark twice this is found.
const LONGEST_STOP: Duration = Duration::from_millis(5);
/// A run of fewer nanoseconds is over before it can be stopped a few times.
const SHORTEST_RUN: f64 = 4e6;
/// Work has shrunk if it is under this share of what it is otherwise. It would be half if all of it ran to the clock.
const SHRUNK: f64 = 0.8;
/// A program that mostly sleeps shows its work in how often it does, if that is at least this often.
const FEWEST_SLEEPS: f64 = 50.0;
/// The machine's speed varies too, so work must shrink in this many runs out of as many.
const TRIES: usize = 4;

/// Whether the program that made the `earlier` runs ends by the clock. `run` gives `None` if it fails.
pub fn runs_to_the_clock(earlier: &[&Usage], mut run: impl FnMut(Mode) -> Result<Option<Usage>>) -> Result<bool> {
    let least = |value: fn(&Usage) -> f64| earlier.iter().map(|usage| value(usage)).fold(f64::INFINITY, f64::min);
    let (wall, mut cpu, mut sleeps) =
        (least(|usage| usage.wall), least(|usage| usage.resources.cpu), least(own_sleeps));
    if wall < SHORTEST_RUN {
        return Ok(false);
    }
    let stop = LONGEST_STOP.min(Duration::from_nanos((wall / 8.0) as u64));
    for _ in 0..TRIES {
        let Some(throttled) = run(Mode::Throttled(stop))? else { return Ok(false) };
        let has_shrunk = |cpu: f64, sleeps: f64| {
            throttled.resources.cpu < cpu * SHRUNK
                || (sleeps >= FEWEST_SLEEPS && own_sleeps(&throttled) < sleeps * SHRUNK)
        };
        if !has_shrunk(cpu, sleeps) {
            return Ok(false);
        }
        let Some(plain) = run(Mode::Alone(Vec::new()))? else { return Ok(false) };
        (cpu, sleeps) = (cpu.min(plain.resources.cpu), sleeps.min(own_sleeps(&plain)));
        if !has_shrunk(cpu, sleeps) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Each stop makes a process give up its core once more.
fn own_sleeps(usage: &Usage) -> f64 {
    usage.resources.yields - usage.watched.stops as f64
}

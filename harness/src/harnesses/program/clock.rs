//! Finds work that runs to the clock: it ends after a set time, however much is done by then.
//!
//! Such a program does less when it gets half as much of its core, where any other only takes longer.

use std::time::Duration;

use anyhow::Result;
use judge::ladder::Rung;

use super::supervise::{Mode, Usage};

/// Work has shrunk if it is under this share of what it is otherwise. It would be half if all of it ran to the clock.
const SHRUNK: f64 = 0.8;
/// A program that mostly sleeps shows its work in how often it does, if that is at least this often.
const FEWEST_SLEEPS: f64 = 50.0;
/// The machine's speed varies too, so work must shrink in this many runs out of as many.
const TRIES: usize = 5;
/// A program is held to half of the share of a core that it got, but that share counts as at least this.
const LEAST_SHARE: f64 = 0.1;

/// Whether the program that made the `earlier` runs ends by the clock. `run` gives `None` if it fails.
pub fn runs_to_the_clock(earlier: &[&Usage], mut run: impl FnMut(Mode) -> Result<Option<Usage>>) -> Result<bool> {
    let least = |value: fn(&Usage) -> f64| earlier.iter().map(|usage| value(usage)).fold(f64::INFINITY, f64::min);
    let (wall, mut cpu, mut sleeps) =
        (least(|usage| usage.wall), least(|usage| usage.resources.cpu), least(own_sleeps));
    // A shorter run is over before it can be stopped a few times.
    if wall < 2.0 * Rung::Long.length().as_nanos() as f64 {
        return Ok(false);
    }
    let stop = Rung::Long.length().min(Duration::from_nanos((wall / 8.0) as u64));
    always_shrinks(|attempt| {
        if attempt > 0 {
            let Some(plain) = run(Mode::Alone(Vec::new()))? else { return Ok(None) };
            (cpu, sleeps) = (cpu.min(plain.resources.cpu), sleeps.min(own_sleeps(&plain)));
        }
        let often_sleeps = sleeps >= FEWEST_SLEEPS;
        // On a busy machine the program already waits for its core, and stops would only take the place of that wait.
        let share = if often_sleeps { 1.0 } else { (cpu / wall).clamp(LEAST_SHARE, 1.0) };
        let turn = stop.mul_f64(share / (2.0 - share));
        let kept = |throttled: Usage| {
            (throttled.resources.cpu / cpu).min(if often_sleeps { own_sleeps(&throttled) / sleeps } else { 1.0 })
        };
        Ok(run(Mode::Throttled { turn, stop })?.map(kept))
    })
}

/// The one test, for programs and servers. `attempt` gives the share of its work that a throttled run kept, if it ran.
pub fn always_shrinks(mut attempt: impl FnMut(usize) -> Result<Option<f64>>) -> Result<bool> {
    for number in 0..TRIES {
        if !attempt(number)?.is_some_and(|kept| kept < SHRUNK) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Each stop makes a process give up its core once more.
fn own_sleeps(usage: &Usage) -> f64 {
    usage.resources.yields - usage.watched.stops as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harnesses::program::supervise::Watched;
    use process::Exit;
    use process::accounts::Resources;

    /// A run on a machine that gives it `share` of a core. It ends after 200 ms, or else after 200 ms of work.
    fn run_with(share: f64, to_the_clock: bool, mode: &Mode) -> Usage {
        let share = match mode {
            Mode::Throttled { turn, stop } => share.min(turn.div_duration_f64(*turn + *stop)),
            _ => share,
        };
        let (wall, cpu) = if to_the_clock { (2e8, 2e8 * share) } else { (2e8 / share, 2e8) };
        let resources = Resources { cpu, ..Resources::default() };
        Usage {
            exit: Exit::Code(0),
            wall,
            resources,
            main_thread: None,
            written: None,
            watched: Watched::default(),
            tallies: Vec::new(),
        }
    }

    #[test]
    fn work_to_the_clock_is_found_however_busy_the_machine_is() {
        for share in [1.0, 0.5, 0.25, 0.1] {
            for to_the_clock in [false, true] {
                let first = run_with(share, to_the_clock, &Mode::Alone(Vec::new()));
                let found = runs_to_the_clock(&[&first], |mode| Ok(Some(run_with(share, to_the_clock, &mode))));
                assert_eq!(found.unwrap(), to_the_clock, "with {share} of a core");
            }
        }
    }
}

//! Finds work that runs to the clock: it ends after a set time, however much is done by then.
//!
//! Such a program does less when it gets half as much of its core, where any other only takes longer. Its reads
//! of the clock show that exactly, however long a set-up comes before them.

use std::time::Duration;

use anyhow::Result;
use judge::ladder::Rung;
use judge::mean;

use super::runs::Run;
use super::supervise::Mode;

/// Work has shrunk if it is under this share of what it is otherwise. It would be half if all of it ran to the clock.
const SHRUNK: f64 = 0.8;
/// A program also shows its work in how often it sleeps or reads the clock, if that is at least this often.
const FEWEST_EVENTS: f64 = 50.0;
/// The machine's speed varies too, so work must shrink in this many runs out of as many.
const TRIES: usize = 5;
/// A program is held to half of the share of a core that it got, but that share counts as at least this.
const LEAST_SHARE: f64 = 0.1;

/// The signs of how much one run did. Times are nanoseconds.
#[derive(Clone, Copy)]
pub struct Work {
    wall: f64,
    cpu: f64,
    sleeps: f64,
    clock_reads: f64,
}

impl Work {
    pub fn of(Run { usage, clock_reads, .. }: &Run) -> Work {
        // Each stop makes a process give up its core once more.
        let sleeps = usage.resources.yields - usage.watched.stops as f64;
        Work { wall: usage.wall, cpu: usage.resources.cpu, sleeps, clock_reads: *clock_reads as f64 }
    }

    /// The less of each sign.
    fn least(self, other: Work) -> Work {
        Work {
            wall: self.wall.min(other.wall),
            cpu: self.cpu.min(other.cpu),
            sleeps: self.sleeps.min(other.sleeps),
            clock_reads: self.clock_reads.min(other.clock_reads),
        }
    }

    /// By the signs that a busy machine can only raise.
    fn has_shrunk_from(self, least: Work) -> bool {
        has_shrunk(self.cpu / least.cpu) || (least.sleeps >= FEWEST_EVENTS && has_shrunk(self.sleeps / least.sleeps))
    }
}

/// The mode that gives a program half of what its `plain` run had. `None` if it is over before a few stops.
pub fn throttling(plain: Work) -> Option<Mode> {
    let length = Duration::from_nanos(plain.wall as u64);
    let stop = Rung::Long.length().min(length / 8);
    // On a busy machine the program already waits for its core, and stops would only take the place of that wait.
    let share = if plain.sleeps >= FEWEST_EVENTS { 1.0 } else { (plain.cpu / plain.wall).clamp(LEAST_SHARE, 1.0) };
    (length >= 2 * Rung::Long.length()).then(|| Mode::Throttled {
        turn: stop.mul_f64(share / (2.0 - share)),
        stop,
        length,
    })
}

/// Whether a program ends by the clock, given a `plain` run and a `throttled` one. `run` gives `None` if it fails.
pub fn runs_to_the_clock(
    mut plain: Work,
    mut throttled: Work,
    mut run: impl FnMut(Mode) -> Result<Option<Work>>,
) -> Result<bool> {
    let (mut reads, mut throttled_reads, mut always_less) = (vec![plain.clock_reads], Vec::new(), true);
    let may_have_shrunk = always(|attempt| {
        if attempt > 0 {
            let Some(another) = run(Mode::Alone(Vec::new()))? else { return Ok(false) };
            plain = plain.least(another);
            // A first run may fill caches on disk, and so do more.
            reads.truncate(attempt - 1);
            reads.push(another.clock_reads);
            let Some(another) = throttling(plain).map(&mut run).transpose()?.flatten() else { return Ok(false) };
            throttled = another;
        }
        always_less &= throttled.has_shrunk_from(plain);
        throttled_reads.push(throttled.clock_reads);
        // Fixed work reads the clock equally often in every run. Other reads go with the machine's speed, so means decide.
        let all = || reads.iter().chain(&throttled_reads).copied();
        let (fewest, most) = (all().fold(f64::MAX, f64::min), all().fold(0.0, f64::max));
        Ok(always_less || (most - fewest >= FEWEST_EVENTS && has_shrunk(fewest / most)))
    })?;
    Ok(may_have_shrunk && (always_less || has_shrunk(mean(&throttled_reads) / mean(&reads))))
}

/// Whether work that `kept` this share of itself, with half of its core, has shrunk.
pub fn has_shrunk(kept: f64) -> bool {
    kept < SHRUNK
}

/// Whether every `attempt` shows something that one alone could show by chance.
pub fn always(mut attempt: impl FnMut(usize) -> Result<bool>) -> Result<bool> {
    (0..TRIES).try_fold(true, |so_far, number| Ok(so_far && attempt(number)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A run on a machine that gives it `share` of a core: this much fixed work, then a loop until `clocked` has passed.
    fn run_with(share: f64, [fixed, clocked]: [f64; 2], mode: &Mode) -> Work {
        let share = match mode {
            Mode::Throttled { turn, stop, .. } => share.min(turn.div_duration_f64(*turn + *stop)),
            _ => share,
        };
        let clock_reads = 1000.0 + clocked * share / 1e3;
        Work { wall: fixed / share + clocked, cpu: fixed + clocked * share, sleeps: 0.0, clock_reads }
    }

    #[test]
    fn a_few_plain_runs_on_a_busy_core_hide_no_loop_to_the_clock() {
        let (parts, mut shares) = ([2e9, 2e8], [1.0, 0.3, 1.0, 1.0, 0.4].into_iter().cycle());
        let run = |mode| Ok(Some(run_with(shares.next().unwrap(), parts, &mode)));
        let first = run_with(0.9, parts, &Mode::Alone(Vec::new()));
        assert!(runs_to_the_clock(first, run_with(0.9, parts, &throttling(first).unwrap()), run).unwrap());
    }

    #[test]
    fn work_to_the_clock_is_found_however_busy_the_machine_is_and_after_any_set_up() {
        for share in [1.0, 0.5, 0.25, 0.1] {
            for parts @ [_, clocked] in [[2e8, 0.0], [0.0, 2e8], [2e9, 2e8]] {
                let first = run_with(share, parts, &Mode::Alone(Vec::new()));
                let second = run_with(share, parts, &throttling(first).unwrap());
                let found = runs_to_the_clock(first, second, |mode| Ok(Some(run_with(share, parts, &mode))));
                assert_eq!(found.unwrap(), clocked > 0.0, "{parts:?} with {share} of a core");
            }
        }
    }
}

//! What the launcher does while its programs run: it waits, watches memory, or stops and continues them.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{MemoryOverTime, Metric};
use serde::{Deserialize, Serialize};

use super::running::Running;
use super::working_set::Windows;
use crate::instruments::counters::{Counters, Tally};
use crate::instruments::memory::Watcher;
use process::accounts::{Resources, Scheduled};
use process::{Exit, orphans};

/// A turn that took more than this many times as long as was meant was a stall of the whole machine.
const MOST_OVERRUN: f64 = 20.0;
/// A side that is behind gets at most this many turns in a row, since it may be waiting for the other.
const MOST_IN_A_ROW: usize = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Mode {
    /// One program runs undisturbed, with these hardware counters.
    Alone(Vec<Metric>),
    /// One program runs while its memory is watched.
    Watched,
    /// One program runs, is looked at, is stopped, and so on. Its whole `length` is roughly known.
    Throttled { turn: Duration, stop: Duration, length: Duration },
    /// Two programs take turns of this length.
    Turns(Duration),
}

/// What one run used. Times are nanoseconds.
#[derive(Serialize, Deserialize)]
pub struct Usage {
    pub exit: Exit,
    pub wall: f64,
    pub resources: Resources,
    pub main_thread: Option<Scheduled>,
    /// The bytes that it wrote, to anything.
    pub written: Option<u64>,
    /// Whether it started processes that it did not wait for.
    pub has_orphans: bool,
    /// Whether processes that it started were still there when it had ended. What they use is not in `resources`.
    pub leaves_children: bool,
    pub watched: Watched,
    pub tallies: Vec<Tally>,
}

/// What the launcher saw of a program while it ran.
#[derive(Default, Serialize, Deserialize)]
pub struct Watched {
    pub memory: MemoryOverTime,
    /// The most bytes that its processes were seen to hold together, if it had several and they were added up.
    pub together: f64,
    /// The bytes that it touched in each window.
    pub touched: Vec<f64>,
    /// How often it was stopped, and for how long.
    pub stops: usize,
    pub stopped: f64,
    /// The time in which it could run and was seen asleep, and that of the stops which followed.
    pub waited: f64,
    pub hidden: f64,
    /// The most threads that it had at once.
    pub most_threads: usize,
    /// How often a thread was looked at, and how often it was waiting.
    pub thread_looks: usize,
    pub waiting_looks: usize,
    pub uses_gpu: bool,
}

impl Usage {
    /// The kernel knows only the peak of the largest process.
    pub fn peak_memory(&self) -> f64 {
        self.resources.max_rss.max(self.watched.together)
    }

    /// Its time without its stops.
    pub fn running(&self) -> f64 {
        self.wall - self.watched.stopped
    }

    /// Roughly how long it takes undisturbed.
    pub fn length(&self) -> Duration {
        Duration::from_nanos((self.running() + self.watched.hidden) as u64)
    }
}

/// Runs the commands to their ends.
pub fn run(mut commands: Vec<Command>, mode: Mode, sums_memory: bool) -> Result<Vec<Usage>> {
    let counters = Counters::open(if let Mode::Alone(counters) = &mode { counters } else { &[] }, true)?;
    orphans::adopt();
    let mut first = Running::start(&mut commands[0], sums_memory || matches!(mode, Mode::Watched))?;
    match mode {
        Mode::Alone(_) => {}
        Mode::Watched => watch_memory(&mut first)?,
        Mode::Throttled { turn, stop, length } => throttle(&mut first, turn, stop, Windows::over(length))?,
        Mode::Turns(turn) => return take_turns(first, &mut commands[1], turn, sums_memory),
    }
    let (usage, orphans) = (first.finish()?, orphans::collect()?);
    let (resources, leaves_children) = (usage.resources.with(orphans.used), orphans.outlasted);
    let has_orphans = leaves_children || orphans.used.cpu > 0.0;
    Ok(vec![Usage { resources, has_orphans, leaves_children, tallies: counters.read()?, ..usage }])
}

fn watch_memory(program: &mut Running) -> Result<()> {
    let mut watcher = Watcher::new(program.pid(), program.started);
    while !program.ends_within(watcher.pause)? {
        watcher.look();
    }
    program.watched.memory = watcher.memory;
    Ok(())
}

fn throttle(program: &mut Running, turn: Duration, stop: Duration, mut windows: Windows) -> Result<()> {
    let mut began = Instant::now();
    while !program.ends_within(turn)? {
        program.look_closely();
        program.stop();
        // On a busy machine the launcher wakes late, so the stop grows as the turn did.
        let stop = stop.mul_f64(began.elapsed().div_duration_f64(turn).min(MOST_OVERRUN));
        program.watched.touched.extend(windows.look(&program.family));
        sleep(stop);
        program.resume();
        began = Instant::now();
    }
    Ok(())
}

fn take_turns(mut first: Running, second: &mut Command, turn: Duration, sums_memory: bool) -> Result<Vec<Usage>> {
    // With half a turn, neither side is ahead of the other on average.
    let mut is_over = first.ends_within(turn / 2)?;
    (!is_over).then(|| first.stop());
    let mut programs = [first, Running::start(second, sums_memory)?];
    let (mut current, mut in_a_row) = (1, 0);
    loop {
        if programs[current].ends_within(turn)? {
            if std::mem::replace(&mut is_over, true) {
                break;
            }
        } else {
            programs[current].look();
            in_a_row += 1;
            if is_over || keeps_turn(programs[current].progress, programs[1 - current].progress, in_a_row) {
                continue;
            }
            programs[current].stop();
        }
        (current, in_a_row) = (1 - current, 0);
        programs[current].resume();
    }
    let usages: Vec<Usage> = programs.into_iter().map(Running::finish).collect::<Result<_>>()?;
    // Nothing tells whose the orphans were.
    let orphans = orphans::collect()?;
    let has_orphans = orphans.outlasted || orphans.used.cpu > 0.0;
    Ok(usages.into_iter().map(|usage| Usage { has_orphans, leaves_children: has_orphans, ..usage }).collect())
}

/// Whether a side that has had this many turns `in_a_row` gets another, given its `own` progress and the `other` side's.
///
/// A neighbour on the core takes more from some turns than from others. A side that fell behind would run its last part
/// alone, where no change of the machine's speed cancels.
fn keeps_turn(own: Option<Duration>, other: Option<Duration>, in_a_row: usize) -> bool {
    in_a_row < MOST_IN_A_ROW && own.zip(other).is_some_and(|(own, other)| own < other)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The turns of each side, out of 100, if each turn brings it these milliseconds further.
    fn turns(gains: [Option<u64>; 2]) -> [usize; 2] {
        let (mut turns, mut current, mut in_a_row) = ([0; 2], 0, 0);
        for _ in 0..100 {
            turns[current] += 1;
            in_a_row += 1;
            let progress = |side: usize| gains[side].map(|gain| Duration::from_millis(gain * turns[side] as u64));
            if !keeps_turn(progress(current), progress(1 - current), in_a_row) {
                (current, in_a_row) = (1 - current, 0);
            }
        }
        turns
    }

    #[test]
    fn a_side_that_gets_less_from_its_turns_gets_more_of_them_and_never_all() {
        assert_eq!(turns([Some(2), Some(2)]), [50, 50]);
        assert_eq!(turns([Some(3), Some(1)]), [25, 75]);
        assert_eq!(turns([Some(2), Some(0)]), [20, 80]);
        assert_eq!(turns([Some(2), None]), [50, 50]);
    }
}

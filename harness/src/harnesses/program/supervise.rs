//! What the launcher does while its programs run: it waits, watches memory, or stops and continues them.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use flagcost_reports::model::{MemoryOverTime, Metric};
use serde::{Deserialize, Serialize};

use super::working_set::WINDOW;
use crate::instruments::counters::{Counters, Tally};
use crate::instruments::memory::Watcher;
use process::accounts::{self, Resources, Scheduled, Stopped};
use process::os::Accounted;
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
    /// One program runs while its working set is taken, in windows that begin at least this far apart.
    WorkingSet(Duration),
    /// One program runs, is stopped, and so on.
    Throttled { turn: Duration, stop: Duration },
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
    /// Whether processes that it started were still there when it had ended. What they use is not in `resources`.
    pub leaves_children: bool,
    pub watched: Watched,
    pub tallies: Vec<Tally>,
}

/// What the launcher saw of a program while it ran.
#[derive(Default, Serialize, Deserialize)]
pub struct Watched {
    pub memory: MemoryOverTime,
    /// The bytes that it touched in each window.
    pub touched: Vec<f64>,
    /// How often it was stopped.
    pub stops: usize,
    /// How many of its turns found it asleep, and the nanoseconds that those stand for.
    pub waits: usize,
    pub waited: f64,
}

struct Running {
    child: Accounted,
    started: Instant,
    /// When it was last looked at.
    seen: Instant,
    /// Its CPU time at that look. `None` if that says nothing of how far it has got: it was asleep, or had children.
    progress: Option<Duration>,
    watched: Watched,
}

/// Runs the commands to their ends.
pub fn run(mut commands: Vec<Command>, mode: Mode) -> Result<Vec<Usage>> {
    let counters = Counters::open(if let Mode::Alone(counters) = &mode { counters } else { &[] }, true)?;
    orphans::adopt();
    let mut first = Running::start(&mut commands[0])?;
    match mode {
        Mode::Alone(_) => {}
        Mode::Watched => first.watch_memory()?,
        Mode::WorkingSet(every) => first.watch_working_set(every)?,
        Mode::Throttled { turn, stop } => {
            let mut began = Instant::now();
            while !first.ends_within(turn)? {
                let _stopped = first.stop();
                // On a busy machine the launcher wakes late, so the stop grows as the turn did.
                sleep(stop.mul_f64(began.elapsed().div_duration_f64(turn).min(MOST_OVERRUN)));
                began = Instant::now();
            }
        }
        Mode::Turns(turn) => return take_turns(first, &mut commands[1], turn),
    }
    let (usage, orphans) = (first.finish()?, orphans::collect()?);
    let (resources, leaves_children) = (usage.resources.with(orphans.used), orphans.outlasted);
    Ok(vec![Usage { resources, leaves_children, tallies: counters.read()?, ..usage }])
}

fn take_turns(mut first: Running, second: &mut Command, turn: Duration) -> Result<Vec<Usage>> {
    // With half a turn, neither side is ahead of the other on average.
    first.ends_within(turn / 2)?;
    let mut waiting = Some(first.stop());
    let mut programs = [first, Running::start(second)?];
    let (mut current, mut in_a_row) = (1, 0);
    while !programs[current].ends_within(turn)? {
        programs[current].look();
        in_a_row += 1;
        if !keeps_turn(programs[current].progress, programs[1 - current].progress, in_a_row) {
            // The next side is let go only once this one is told to stop.
            drop(waiting.replace(programs[current].stop()));
            (current, in_a_row) = (1 - current, 0);
        }
    }
    drop(waiting);
    let last = &mut programs[1 - current];
    while !last.ends_within(turn)? {
        last.look();
    }
    let usages: Vec<Usage> = programs.into_iter().map(Running::finish).collect::<Result<_>>()?;
    // Nothing tells whose the orphans were.
    let orphans = orphans::collect()?;
    let leaves_children = orphans.outlasted || orphans.used.cpu > 0.0;
    Ok(usages.into_iter().map(|usage| Usage { leaves_children, ..usage }).collect())
}

/// Whether a side that has had this many turns `in_a_row` gets another, given its `own` progress and the `other` side's.
///
/// A neighbour on the core takes more from some turns than from others. A side that fell behind would run its last part
/// alone, where no change of the machine's speed cancels.
fn keeps_turn(own: Option<Duration>, other: Option<Duration>, in_a_row: usize) -> bool {
    in_a_row < MOST_IN_A_ROW && own.zip(other).is_some_and(|(own, other)| own < other)
}

impl Running {
    fn start(command: &mut Command) -> Result<Running> {
        let started = Instant::now();
        let child =
            Accounted::spawn(command).with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Running { child, started, seen: started, progress: None, watched: Watched::default() })
    }

    fn ends_within(&self, time: Duration) -> Result<bool> {
        sleep(time);
        Ok(self.child.has_ended(false)?)
    }

    fn stop(&mut self) -> Stopped {
        self.watched.stops += 1;
        Stopped::new(accounts::family(self.child.pid()))
    }

    /// Notes how far it has got, and whether it is asleep.
    fn look(&mut self) {
        let since = std::mem::replace(&mut self.seen, Instant::now()).elapsed();
        let family = accounts::family(self.child.pid());
        let is_waiting = family.iter().copied().all(accounts::is_waiting);
        // A sleep goes on while its process is stopped, so one that is seen stands for all the time since the last look.
        if is_waiting {
            self.watched.waits += 1;
            self.watched.waited += since.as_nanos() as f64;
        }
        self.progress = accounts::own_cpu_time(self.child.pid()).filter(|_| !is_waiting && family.len() == 1);
    }

    fn watch_memory(&mut self) -> Result<()> {
        let mut watcher = Watcher::new(self.child.pid(), self.started);
        while !self.ends_within(watcher.pause)? {
            watcher.look();
        }
        self.watched.memory = watcher.memory;
        Ok(())
    }

    fn watch_working_set(&mut self, every: Duration) -> Result<()> {
        let pid = self.child.pid();
        let cpu = || accounts::so_far(pid).map(|used| Duration::from_nanos(used.cpu as u64));
        while let Some(start) = accounts::forget_touches(pid).and_then(|()| cpu()) {
            // The window is of its own time, so that a busy machine does not shrink what it touches.
            while let Some(left) = cpu().and_then(|now| (start + WINDOW).checked_sub(now)) {
                if self.ends_within(left.max(WINDOW / 20))? {
                    return Ok(());
                }
            }
            self.watched.touched.extend(accounts::touched_bytes(pid));
            if self.ends_within(every.saturating_sub(WINDOW))? {
                break;
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<Usage> {
        self.child.has_ended(true)?;
        let wall = self.started.elapsed().as_nanos() as f64;
        let (main_thread, before) = (accounts::main_thread(self.child.pid()), accounts::bytes_written());
        let (exit, resources) = self.child.reap()?;
        let written = accounts::bytes_written().zip(before).map(|(after, before)| after - before);
        Ok(Usage {
            exit,
            wall,
            resources,
            main_thread,
            written,
            leaves_children: false,
            watched: self.watched,
            tallies: Vec::new(),
        })
    }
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

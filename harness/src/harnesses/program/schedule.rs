//! Chooses how the two sides of a program run, and guards that choice.
//!
//! Sides that take turns on one core meet the same machine, so its drift cancels. But sleeps go on while a process is
//! stopped, threads need more cores, files cannot be shared, and each side empties the other's caches. Any sign of
//! the first three gives turns up, and the ladder's check finds the last.

use std::time::Duration;

use flagcost_reports::model::{Caveat, NoTurns, Side, Sides};
use judge::ladder::{self, Rung};

use super::supervise::Usage;
use crate::plan::Turns;

/// A run must hold this many turns for them to be worth it.
const FEWEST_TURNS: u32 = 5;
/// Waits count once they take this share of a run, and this many nanoseconds.
const NOTICEABLE: (f64, f64) = (0.02, 0.5e6);
/// Under turns, waits are sampled. They count once this many runs had any, and they make up this share of the time. One
/// run can wait long through no fault of its own, as for a busy disk.
const NOTICEABLE_WAITS: (usize, f64) = (3, 0.005);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Schedule {
    Turns(Duration),
    /// One after the other on one core, less the time spent queued for it.
    Pinned(Option<NoTurns>),
    /// One after the other, on all cores. Waiting for a core may be the program's own doing, so it counts.
    Free,
}

pub struct Scheduler {
    pub schedule: Schedule,
    is_forced: bool,
    /// Roughly how long a run takes on the quicker side.
    run: Duration,
    waits: Sides<Waits>,
}

#[derive(Default)]
struct Waits {
    runs: usize,
    waited: f64,
    total: f64,
}

/// Where the system does not tell, it must be assumed.
pub fn uses_threads(usage: &Usage) -> bool {
    usage.leaves_children
        || usage.main_thread.is_none_or(|main| ladder::uses_threads(main.running, usage.resources.cpu - main.running))
}

fn waits(usage: &Usage) -> bool {
    // Time can also pass while a hypervisor has the core. A program that never gave it up did not wait.
    let idle = usage.wall - usage.resources.cpu - usage.main_thread.map_or(0.0, |main| main.queued);
    usage.resources.yields > 1.0 && idle > (usage.wall * NOTICEABLE.0).max(NOTICEABLE.1)
}

impl Scheduler {
    /// Chooses from undisturbed `runs` of each side, and from whether any `writes` beyond its standard streams.
    pub fn new(runs: &[Sides<&Usage>], writes: bool, turns: Turns) -> Scheduler {
        let all = || runs.iter().flat_map(|pair| [pair.off, pair.on]);
        let run = Duration::from_nanos(all().map(|usage| usage.wall as u64).min().unwrap_or(0));
        let always_waits = Side::BOTH.into_iter().any(|side| runs.iter().all(|pair| waits(pair[side])));
        let schedule = match turns {
            Turns::Always => Schedule::Turns(Rung::Long.length()),
            _ if all().any(uses_threads) => Schedule::Free,
            Turns::Never => Schedule::Pinned(None),
            Turns::Auto if run < Rung::Long.length() * FEWEST_TURNS => Schedule::Pinned(None),
            Turns::Auto if always_waits => Schedule::Pinned(Some(NoTurns::Waits)),
            Turns::Auto if writes => Schedule::Pinned(Some(NoTurns::Writes)),
            Turns::Auto => Schedule::Turns(Rung::Long.length()),
        };
        Scheduler { schedule, is_forced: turns == Turns::Always, run, waits: Sides::default() }
    }

    /// The length of its turns, if the sides take turns that may still be given up.
    pub fn guarded_turn(&self) -> Option<Duration> {
        if let (Schedule::Turns(turn), false) = (self.schedule, self.is_forced) { Some(turn) } else { None }
    }

    pub fn forgo_turns(&mut self, reason: NoTurns) {
        if self.guarded_turn().is_some() {
            self.schedule = Schedule::Pinned(Some(reason));
        }
    }

    /// Goes up one rung: to turns at least twice as long, if a run holds them, or else to none.
    pub fn climb(&mut self) {
        let longer = Rung::Longest.length().min(Duration::from_millis((self.run / FEWEST_TURNS).as_millis() as u64));
        match self.guarded_turn() {
            Some(turn) if longer >= 2 * turn => self.schedule = Schedule::Turns(longer),
            _ => self.forgo_turns(NoTurns::Disturbed),
        }
    }

    /// Takes in a pair of runs. Returns whether it showed threads or sleeps, and so changed the schedule.
    pub fn review(&mut self, pair: Sides<&Usage>) -> bool {
        let before = self.schedule;
        for side in Side::BOTH {
            let (waits, Usage { watched, resources, .. }) = (&mut self.waits[side], pair[side]);
            waits.runs += usize::from(watched.waits > 0);
            waits.waited += watched.waited;
            waits.total += resources.cpu + watched.waited;
            if waits.runs >= NOTICEABLE_WAITS.0 && waits.waited > waits.total * NOTICEABLE_WAITS.1 {
                self.forgo_turns(NoTurns::Waits);
            }
        }
        if !self.is_forced && (uses_threads(pair.off) || uses_threads(pair.on)) {
            self.schedule = Schedule::Free;
        }
        self.schedule != before
    }
}

impl Schedule {
    /// The time of a run that was made on this schedule.
    pub fn time(self, usage: &Usage) -> f64 {
        match self {
            Schedule::Turns(_) => usage.resources.cpu + usage.watched.waited,
            Schedule::Pinned(_) => usage.wall - usage.main_thread.map_or(0.0, |main| main.queued.min(usage.wall)),
            Schedule::Free => usage.wall,
        }
    }

    /// How much larger than it reads a difference in time may be. The slower side runs its last part alone, so turns
    /// inflate all but the difference, and the check lets a small inflation pass.
    pub fn dilution(self) -> f64 {
        if matches!(self, Schedule::Turns(_)) { ladder::TOLERANCE } else { 0.0 }
    }

    pub fn caveat(self) -> Option<Caveat> {
        match self {
            Schedule::Turns(turn) => Some(Caveat::TookTurns(turn)),
            Schedule::Pinned(reason) => reason.map(Caveat::OneAfterTheOther),
            Schedule::Free if !cfg!(target_os = "linux") => Some(Caveat::OneAfterTheOther(NoTurns::NeedsLinux)),
            Schedule::Free => Some(Caveat::OneAfterTheOther(NoTurns::Threads)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::supervise::Watched;
    use super::*;
    use process::Exit;
    use process::accounts::{Resources, Scheduled};

    /// A run of these milliseconds: in all, on its main thread, and on others.
    fn run(wall: f64, main: f64, others: f64) -> Usage {
        Usage {
            exit: Exit::Code(0),
            wall: wall * 1e6,
            resources: Resources { cpu: (main + others) * 1e6, yields: 5.0, ..Resources::default() },
            main_thread: Some(Scheduled { running: main * 1e6, queued: 0.0 }),
            written: None,
            leaves_children: false,
            watched: Watched::default(),
            tallies: Vec::new(),
        }
    }

    fn turns(milliseconds: u64) -> Schedule {
        Schedule::Turns(Duration::from_millis(milliseconds))
    }

    fn busy(milliseconds: f64) -> Usage {
        run(milliseconds, milliseconds, 0.0)
    }

    fn chosen(on: &Usage, writes: bool, turns: Turns) -> Scheduler {
        Scheduler::new(&[Sides { off: &busy(100.0), on }], writes, turns)
    }

    #[test]
    fn only_a_program_that_computes_on_one_thread_takes_turns() {
        let schedule = |on, writes| chosen(&on, writes, Turns::Auto).schedule;
        assert_eq!(schedule(busy(100.0), false), turns(2));
        assert_eq!(schedule(busy(100.0), true), Schedule::Pinned(Some(NoTurns::Writes)));
        assert_eq!(schedule(run(130.0, 100.0, 0.0), false), Schedule::Pinned(Some(NoTurns::Waits)));
        assert_eq!(schedule(run(100.0, 100.0, 20.0), false), Schedule::Free);
        assert_eq!(schedule(busy(3.0), false), Schedule::Pinned(None));
        assert_eq!(chosen(&busy(100.0), false, Turns::Never).schedule, Schedule::Pinned(None));
        assert_eq!(chosen(&run(130.0, 100.0, 20.0), true, Turns::Always).schedule, turns(2));
    }

    #[test]
    fn turns_are_lengthened_as_far_as_a_run_allows_and_then_given_up() {
        let climbs = |milliseconds| {
            let mut scheduler = chosen(&busy(milliseconds), false, Turns::Auto);
            [(); 2].map(|()| (scheduler.climb(), scheduler.schedule).1)
        };
        let none = Schedule::Pinned(Some(NoTurns::Disturbed));
        assert_eq!([100.0, 30.0, 15.0].map(climbs), [[turns(16), none], [turns(6), none], [none, none]]);
    }

    #[test]
    fn sleeps_that_show_only_later_end_the_turns_and_one_stall_does_not() {
        let mut scheduler = chosen(&busy(100.0), false, Turns::Auto);
        let (plain, slept) =
            (busy(102.0), Usage { watched: Watched { waits: 5, waited: 20e6, ..Watched::default() }, ..busy(100.0) });
        assert!(!(0..9).any(|_| scheduler.review(Sides { off: &plain, on: &plain })));
        let changes = [&slept, &plain, &slept, &slept].map(|on| scheduler.review(Sides { off: &plain, on }));
        assert_eq!(changes, [false, false, false, true]);
        assert_eq!(scheduler.schedule, Schedule::Pinned(Some(NoTurns::Waits)));
    }
}

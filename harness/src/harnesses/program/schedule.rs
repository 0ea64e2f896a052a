//! Chooses how the two sides of a program run, and guards that choice.
//!
//! Sides that take turns meet the same machine, so its drift cancels. One thread takes its turns on one core, and
//! several take theirs as a gang, on all. But sleeps go on while a process is stopped, and each side empties the other's
//! caches. Any sign of the first gives turns up, and the ladder's check finds the second.

use std::time::Duration;

use flagcost_reports::model::{Caveat, NoTurns, Side, Sides};
use judge::ladder::{self, Misreading, Rung, Trial};
use judge::{FEWEST_LAUNCHES, fewest_launches};

use super::launcher::Cores;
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
pub struct Schedule {
    pub cores: Cores,
    /// Without turns, the sides run one after the other.
    pub turn: Option<Duration>,
    /// Why they do, if that is worth telling.
    reason: Option<NoTurns>,
}

pub struct Scheduler {
    pub schedule: Schedule,
    is_forced: bool,
    /// Roughly how long a run takes on the quicker side.
    pub run: Duration,
    waits: Sides<Waits>,
    /// The trials of the rung so far. `None` once it has passed its check, or needs none.
    trials: Option<Vec<Trial>>,
    /// The CPU times of a long job's first runs, which serve as the first control.
    first_control: Option<Sides<f64>>,
}

#[derive(Default)]
struct Waits {
    runs: usize,
    waited: f64,
    total: f64,
}

/// Where the system does not tell, it must be assumed.
pub fn uses_threads(usage: &Usage) -> bool {
    usage.has_orphans
        || usage.main_thread.is_none_or(|main| ladder::uses_threads(main.running, usage.resources.cpu - main.running))
}

/// Whether both runs of a side wait. The `second` was looked at as it ran.
fn waits(first: &Usage, second: &Usage) -> bool {
    let is_noticeable = |idle: f64, usage: &Usage| idle > (usage.running() * NOTICEABLE.0).max(NOTICEABLE.1);
    // Time can also pass while a hypervisor has the core. A program that never gave it up did not wait.
    let is_idle = |usage: &Usage| {
        let idle = usage.running() - usage.resources.cpu - usage.main_thread.map_or(0.0, |main| main.queued);
        usage.resources.yields > 1.0 + usage.watched.stops as f64 && is_noticeable(idle, usage)
    };
    match uses_threads(second) {
        true => is_noticeable(second.watched.waited, second),
        false => is_idle(first) && is_idle(second),
    }
}

impl Scheduler {
    /// Chooses from the `first` run of each side, which was undisturbed, and its `second`.
    pub fn new(first: Sides<&Usage>, second: Sides<&Usage>, turns: Turns) -> Scheduler {
        let all = [first.off, first.on, second.off, second.on];
        let run = all.map(Usage::length).into_iter().min().unwrap_or_default();
        let is_gang = all.into_iter().any(uses_threads);
        // Threads take a while to stop and to start again, and shorter turns have missed a cost of theirs.
        let (cores, rung) = if is_gang { (Cores::All, Rung::Longest) } else { (Cores::One, Rung::Long) };
        let mut scheduler = Scheduler {
            schedule: Schedule { cores, turn: Some(rung.length()), reason: None },
            is_forced: turns == Turns::Always,
            run,
            waits: Sides::default(),
            trials: (turns == Turns::Auto).then(Vec::new),
            first_control: (fewest_launches(run) < FEWEST_LAUNCHES).then(|| first.map(|usage| usage.resources.cpu)),
        };
        if !cfg!(target_os = "linux") {
            scheduler.forgo_turns(NoTurns::NeedsLinux);
        } else if turns == Turns::Never || (turns == Turns::Auto && run < rung.length() * FEWEST_TURNS) {
            (scheduler.schedule.turn, scheduler.trials) = (None, None);
        } else if all.iter().any(|usage| usage.has_orphans) {
            scheduler.forgo_turns(NoTurns::Orphans);
        } else if Side::BOTH.into_iter().any(|side| waits(first[side], second[side])) {
            scheduler.forgo_turns(NoTurns::Waits);
        }
        scheduler
    }

    pub fn forgo_turns(&mut self, reason: NoTurns) {
        if self.schedule.turn.is_some() && !self.is_forced {
            (self.schedule, self.trials) = (Schedule { turn: None, reason: Some(reason), ..self.schedule }, None);
        }
    }

    /// Whether its rung is still on trial.
    pub fn is_checking(&self) -> bool {
        self.trials.is_some()
    }

    /// Whether the next trial needs a pair of runs one after the other.
    pub fn needs_control(&self) -> bool {
        self.is_checking() && self.first_control.is_none()
    }

    /// Takes in a `pair` of runs, and the `control` if it was needed. Returns whether that changed the schedule.
    pub fn review(&mut self, pair: Sides<&Usage>, control: Option<Sides<&Usage>>) -> bool {
        let before = self.schedule;
        let cpu = |pair: Sides<&Usage>| pair.map(|usage| usage.resources.cpu);
        if let Some((trials, control)) = self.trials.as_mut().zip(control.map(cpu).or(self.first_control.take())) {
            log::info!("it takes {control:.0?} ns alone, and {:.0?} in {before:?}", cpu(pair));
            trials.push(Trial { rung: cpu(pair), control });
            // The check must be over before a row can pass.
            match ladder::finding(&Misreading::BY_CACHES, trials, fewest_launches(self.run)) {
                Some(true) => self.trials = None,
                Some(false) => self.climb(),
                None => {}
            }
        }
        for side in Side::BOTH {
            let (waits, usage) = (&mut self.waits[side], pair[side]);
            waits.runs += usize::from(usage.watched.waited > 0.0);
            waits.waited += usage.watched.waited + usage.watched.hidden;
            waits.total += before.time(usage);
            if waits.runs >= NOTICEABLE_WAITS.0 && waits.waited > waits.total * NOTICEABLE_WAITS.1 {
                self.forgo_turns(NoTurns::Waits);
            }
            if usage.has_orphans {
                self.forgo_turns(NoTurns::Orphans);
            }
            if uses_threads(usage) && self.schedule.cores == Cores::One {
                self.schedule.cores = Cores::All;
                self.climb();
            }
        }
        self.schedule != before
    }

    /// Goes up one rung: to turns at least twice as long, if a run holds them, or else to none.
    fn climb(&mut self) {
        let Some(turn) = self.schedule.turn.filter(|_| !self.is_forced) else { return };
        let held = Duration::from_millis((self.run / FEWEST_TURNS).as_millis() as u64);
        match ladder::next_turn(turn).map(|next| next.min(held)).filter(|longer| *longer >= 2 * turn) {
            Some(longer) => (self.schedule.turn, self.trials) = (Some(longer), Some(Vec::new())),
            None => self.forgo_turns(NoTurns::Disturbed),
        }
    }
}

impl Schedule {
    /// The time of a run that was made on this schedule.
    pub fn time(self, usage: &Usage) -> f64 {
        match (self.cores, self.turn) {
            (Cores::One, Some(_)) => usage.resources.cpu + usage.watched.waited + usage.watched.hidden,
            (Cores::One, None) => usage.wall - usage.main_thread.map_or(0.0, |main| main.queued.min(usage.wall)),
            // Waiting for a core may be the program's own doing, so it counts.
            (Cores::All, _) => usage.running() + usage.watched.hidden,
        }
    }

    /// How much larger than it reads a difference in time may be. The slower side runs its last part alone, so turns
    /// inflate all but the difference, and the check lets a small inflation pass.
    pub fn dilution(self) -> f64 {
        self.turn.map_or(0.0, |_| ladder::TOLERANCE)
    }

    pub fn caveat(self) -> Option<Caveat> {
        self.turn.map(Caveat::TookTurns).or(self.reason.map(Caveat::OneAfterTheOther))
    }
}

#[cfg(all(test, target_os = "linux"))]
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
            has_orphans: false,
            leaves_children: false,
            watched: Watched::default(),
            tallies: Vec::new(),
        }
    }

    fn busy(milliseconds: f64) -> Usage {
        run(milliseconds, milliseconds, 0.0)
    }

    fn asleep(milliseconds: f64, usage: Usage) -> Usage {
        Usage { watched: Watched { waited: milliseconds * 1e6, ..Watched::default() }, ..usage }
    }

    fn both(usage: &Usage) -> Sides<&Usage> {
        Sides::new(|_| usage)
    }

    fn chosen(usage: &Usage, turns: Turns) -> Scheduler {
        Scheduler::new(both(usage), both(usage), turns)
    }

    /// Whether it has all cores, the milliseconds of its turns, and why it has none.
    fn told(Schedule { cores, turn, reason }: Schedule) -> (bool, u128, Option<NoTurns>) {
        (cores == Cores::All, turn.unwrap_or_default().as_millis(), reason)
    }

    #[test]
    fn a_program_that_computes_takes_turns_on_one_core_or_as_a_gang() {
        let schedule = |usage, turns| told(chosen(&usage, turns).schedule);
        assert_eq!(schedule(busy(100.0), Turns::Auto), (false, 2, None));
        assert_eq!(schedule(run(100.0, 100.0, 90.0), Turns::Auto), (true, 16, None));
        assert_eq!(schedule(run(50.0, 50.0, 40.0), Turns::Auto), (true, 0, None));
        assert_eq!(schedule(busy(3.0), Turns::Auto), (false, 0, None));
        assert_eq!(schedule(busy(100.0), Turns::Never), (false, 0, None));
        assert_eq!(schedule(run(130.0, 100.0, 0.0), Turns::Auto), (false, 0, Some(NoTurns::Waits)));
        assert_eq!(schedule(asleep(5.0, run(100.0, 90.0, 90.0)), Turns::Auto), (true, 0, Some(NoTurns::Waits)));
        assert_eq!(schedule(asleep(5.0, run(100.0, 90.0, 90.0)), Turns::Always), (true, 16, None));
    }

    #[test]
    fn turns_that_slow_it_are_lengthened_as_far_as_a_run_allows_and_then_given_up() {
        let rungs = |milliseconds: f64| {
            let (alone, slowed) = (busy(milliseconds), busy(milliseconds * 1.2));
            let (mut scheduler, mut rungs) = (chosen(&alone, Turns::Auto), Vec::new());
            while scheduler.is_checking() {
                let control = scheduler.needs_control().then(|| both(&alone));
                rungs.extend(scheduler.review(both(&slowed), control).then(|| told(scheduler.schedule).1));
            }
            rungs
        };
        assert_eq!([9000.0, 100.0, 30.0, 15.0].map(rungs), [&[16, 128, 0][..], &[16, 0], &[6, 0], &[0]]);
    }

    #[test]
    fn a_long_jobs_turns_pass_their_check_with_one_more_pair() {
        let usage = run(8000.0, 8000.0, 7000.0);
        let mut scheduler = chosen(&usage, Turns::Auto);
        assert!(!scheduler.needs_control() && !scheduler.review(both(&usage), None));
        assert!(scheduler.needs_control() && !scheduler.review(both(&usage), Some(both(&usage))));
        assert!(!scheduler.is_checking());
    }

    #[test]
    fn sleeps_that_show_only_later_end_the_turns_and_one_stall_does_not() {
        let (plain, slept) = (busy(102.0), asleep(20.0, busy(100.0)));
        let mut scheduler = chosen(&plain, Turns::Auto);
        assert!(!(0..9).any(|_| scheduler.review(both(&plain), Some(both(&plain)))));
        let changes = [&slept, &plain, &slept, &slept].map(|on| scheduler.review(Sides { off: &plain, on }, None));
        assert_eq!(changes, [false, false, false, true]);
        assert_eq!(told(scheduler.schedule), (false, 0, Some(NoTurns::Waits)));
    }

    #[test]
    fn threads_that_show_only_later_make_a_gang_and_its_time_leaves_out_its_stops() {
        let mut scheduler = chosen(&busy(100.0), Turns::Auto);
        let threaded = Usage { watched: Watched { stopped: 90e6, ..Watched::default() }, ..run(200.0, 100.0, 50.0) };
        assert!(scheduler.review(both(&threaded), None));
        assert_eq!((told(scheduler.schedule), scheduler.schedule.time(&threaded)), ((true, 16, None), 110e6));
    }
}

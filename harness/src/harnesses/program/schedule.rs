//! Chooses how the two sides of a program run, and guards that choice.
//!
//! Sides that take turns on one core meet the same machine, so its drift cancels. But sleeps go on while a process is
//! stopped, threads need more cores, files cannot be shared, and each side empties the other's caches. Any sign of
//! these lengthens the turns or gives them up. Several pairs take their turns at once, unless that disturbs them.

use std::fmt;
use std::time::Duration;

use flagcost_reports::model::{Caveat, NoTurns, Side, Sides};

use super::inflation::{Checks, LARGEST_INFLATION};
use super::supervise::Usage;
use super::working_set::WorkingSets;
use crate::plan::Turns;

/// The lengths of a turn. The shortest cancels the most noise.
const TURNS: [Duration; 3] = [Duration::from_millis(2), Duration::from_millis(10), Duration::from_millis(50)];
/// A run must hold this many turns for them to be worth it.
const FEWEST_TURNS: f64 = 5.0;
/// Threads, children and waits count once they take this share of a run, and this many nanoseconds.
const NOTICEABLE: (f64, f64) = (0.02, 0.5e6);
/// Under turns, waits are sampled. They count once this many runs had any, and they make up this share of the time. One
/// run can wait long through no fault of its own, as for a busy disk.
const NOTICEABLE_WAITS: (usize, f64) = (3, 0.005);
/// The bytes that all copies of a program may take together, where more than two run at once.
const MOST_MEMORY: f64 = 512.0 * 1024.0 * 1024.0;
/// Checks that leave doubt may take this long, however short the time limit.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);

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
    /// How many pairs run at once, each on a core of its own. More than one only under turns.
    pub lanes: usize,
    is_forced: bool,
    checks: Checks,
    /// The nanoseconds that checks may still take while they leave doubt.
    patience: f64,
    waits: Sides<Waits>,
}

#[derive(Default)]
struct Waits {
    runs: usize,
    waited: f64,
    total: f64,
}

fn is_noticeable(part: f64, usage: &Usage) -> bool {
    part > (usage.wall * NOTICEABLE.0).max(NOTICEABLE.1)
}

/// Where the system does not tell, it must be assumed.
fn uses_threads(usage: &Usage) -> bool {
    let others = |running: f64| usage.resources.cpu - running;
    usage.main_thread.is_none_or(|main| others(main.running) > (usage.resources.cpu * NOTICEABLE.0).max(NOTICEABLE.1))
}

fn waits(usage: &Usage) -> bool {
    // Time can also pass while a hypervisor has the core. A program that never gave it up did not wait.
    let idle = usage.wall - usage.resources.cpu - usage.main_thread.map_or(0.0, |main| main.queued);
    usage.resources.yields > 1.0 && is_noticeable(idle, usage)
}

impl Scheduler {
    /// Chooses from undisturbed `runs` of each side, and from whether any `writes` beyond its standard streams.
    pub fn new(runs: &[Sides<&Usage>], writes: bool, turns: Turns, most_lanes: usize) -> Scheduler {
        let all = || runs.iter().flat_map(|pair| [pair.off, pair.on]);
        let shortest = all().map(|usage| usage.wall).fold(f64::INFINITY, f64::min);
        let least_cpu = |side: Side| runs.iter().map(|pair| pair[side].resources.cpu).fold(f64::INFINITY, f64::min);
        let always_waits = Side::BOTH.into_iter().any(|side| runs.iter().all(|pair| waits(pair[side])));
        let schedule = match turns {
            Turns::Always => Schedule::Turns(TURNS[0]),
            _ if all().any(uses_threads) => Schedule::Free,
            Turns::Never => Schedule::Pinned(None),
            Turns::Auto if !fits(TURNS[0], shortest) => Schedule::Pinned(None),
            Turns::Auto if always_waits => Schedule::Pinned(Some(NoTurns::Waits)),
            Turns::Auto if writes => Schedule::Pinned(Some(NoTurns::Writes)),
            Turns::Auto => Schedule::Turns(TURNS[0]),
        };
        let memory = all().map(|usage| usage.resources.max_rss).fold(1.0, f64::max);
        // Turns that are forced have no checks, which lanes need.
        let has_lanes = turns == Turns::Auto && matches!(schedule, Schedule::Turns(_));
        Scheduler {
            schedule,
            lanes: if has_lanes { most_lanes.min((MOST_MEMORY / (2.0 * memory)) as usize).max(1) } else { 1 },
            is_forced: turns == Turns::Always,
            checks: Checks::new(shortest, Sides::new(least_cpu)),
            patience: f64::INFINITY,
            waits: Sides::default(),
        }
    }

    /// Whether the sides take turns that may still be given up.
    pub fn guards_turns(&self) -> bool {
        !self.is_forced && matches!(self.schedule, Schedule::Turns(_))
    }

    pub fn forgo_turns(&mut self, reason: NoTurns) {
        if self.guards_turns() {
            (self.schedule, self.lanes) = (Schedule::Pinned(Some(reason)), 1);
        }
    }

    /// Gives up the lanes and the turns that would change how much of a side's working set stays in the caches.
    pub fn make_room_for(&mut self, working_sets: WorkingSets) {
        self.lanes = self.lanes.min(working_sets.pairs_in_cache()).max(1);
        if working_sets.differ(self.checks.quickest_alone) {
            self.forgo_turns(NoTurns::WorkingSet);
        }
    }

    /// Has turns given up once doubts about them have used up the time `limit`. A long program's could last for minutes.
    pub fn keep_to(&mut self, limit: Duration) {
        self.patience = limit.max(LEAST_PATIENCE).as_nanos() as f64;
    }

    /// Whether its turns need another check before the samples from them may be judged.
    pub fn is_in_doubt(&self) -> bool {
        self.guards_turns() && self.checks.leave_doubt()
    }

    /// Takes in a pair of runs, with the `check` that ran alone beside it, if any. Returns whether the schedule changed.
    pub fn review(&mut self, pair: Sides<&Usage>, check: Option<Sides<&Usage>>) -> bool {
        let (before, lanes) = (self.schedule, self.lanes);
        if self.is_forced || before == Schedule::Free {
            return false;
        }
        for side in Side::BOTH {
            let (waits, Usage { watched, resources, .. }) = (&mut self.waits[side], pair[side]);
            waits.runs += usize::from(watched.waits > 0);
            waits.waited += watched.waited;
            waits.total += resources.cpu + watched.waited;
        }
        let cpu = |runs: Sides<&Usage>| runs.map(|usage| usage.resources.cpu);
        if let Some(inflation) = self.checks.add(cpu(pair), check.map(cpu)) {
            let Sides { off, on } = inflation.map(|inflation| 100.0 * inflation.exp_m1());
            log::info!("against runs alone, {self} slows off by {off:.0}% and on by {on:.0}%");
        }
        let doubtful = check.filter(|_| self.is_in_doubt());
        self.patience -=
            doubtful.into_iter().flat_map(|check| [pair, check].map(cpu)).map(|cpu| cpu.off + cpu.on).sum::<f64>();
        let has_waited =
            |waits: &Waits| waits.runs >= NOTICEABLE_WAITS.0 && waits.waited > waits.total * NOTICEABLE_WAITS.1;
        self.schedule = match before {
            _ if uses_threads(pair.off) || uses_threads(pair.on) => Schedule::Free,
            Schedule::Turns(_) if has_waited(&self.waits.off) || has_waited(&self.waits.on) => {
                Schedule::Pinned(Some(NoTurns::Waits))
            }
            Schedule::Turns(_) if self.patience <= 0.0 => Schedule::Pinned(Some(NoTurns::Disturbed)),
            Schedule::Turns(turn) if check.is_some() && self.checks.show_disturbance() => {
                let longer = longer_turn(turn, self.checks.run).filter(|_| !self.checks.are_gross());
                self.checks.restart();
                // The first longer turns cost less precision than the lanes would, and mend most inflation.
                if self.lanes > 1 && (turn > TURNS[0] || longer.is_none()) {
                    self.lanes = 1;
                    before
                } else {
                    longer.map_or(Schedule::Pinned(Some(NoTurns::Disturbed)), Schedule::Turns)
                }
            }
            unchanged => unchanged,
        };
        if !matches!(self.schedule, Schedule::Turns(_)) {
            self.lanes = 1;
        }
        (self.schedule, self.lanes) != (before, lanes)
    }
}

impl fmt::Display for Scheduler {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{:?}, with {} at once", self.schedule, self.lanes)
    }
}

fn fits(turn: Duration, run: f64) -> bool {
    turn.as_nanos() as f64 * FEWEST_TURNS <= run
}

/// The next length of turn, cut to what a `run` of these nanoseconds can hold. It is at least twice as long.
fn longer_turn(turn: Duration, run: f64) -> Option<Duration> {
    let longest = Duration::from_millis((run / FEWEST_TURNS / 1e6) as u64);
    TURNS.into_iter().map(|longer| longer.min(longest)).find(|longer| *longer >= 2 * turn)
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
    /// inflate all but the difference, and the checks let a small inflation pass.
    pub fn dilution(self) -> f64 {
        if matches!(self, Schedule::Turns(_)) { LARGEST_INFLATION } else { 0.0 }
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
    use crate::process::Exit;
    use crate::process::accounts::{Resources, Scheduled};

    /// As many as it takes to be sure of a steady inflation.
    const CHECKS: usize = 6;

    /// A run of these milliseconds: in all, on its main thread, and on others.
    fn run(wall: f64, main: f64, others: f64) -> Usage {
        Usage {
            exit: Exit::Code(0),
            wall: wall * 1e6,
            resources: Resources { cpu: (main + others) * 1e6, yields: 5.0, ..Resources::default() },
            main_thread: Some(Scheduled { running: main * 1e6, queued: 0.0 }),
            written: None,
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
        Scheduler::new(&[Sides { off: &busy(100.0), on }], writes, turns, 1)
    }

    #[test]
    fn only_a_program_that_computes_on_one_thread_takes_turns() {
        let schedule = |on, writes| chosen(&on, writes, Turns::Auto).schedule;
        assert_eq!(schedule(busy(100.0), false), Schedule::Turns(TURNS[0]));
        assert_eq!(schedule(busy(100.0), true), Schedule::Pinned(Some(NoTurns::Writes)));
        assert_eq!(schedule(run(130.0, 100.0, 0.0), false), Schedule::Pinned(Some(NoTurns::Waits)));
        assert_eq!(schedule(run(100.0, 100.0, 20.0), false), Schedule::Free);
        assert_eq!(schedule(busy(3.0), false), Schedule::Pinned(None));
        assert_eq!(chosen(&busy(100.0), false, Turns::Never).schedule, Schedule::Pinned(None));
        assert_eq!(chosen(&run(130.0, 100.0, 20.0), true, Turns::Always).schedule, Schedule::Turns(TURNS[0]));
    }

    #[test]
    fn turns_that_slow_a_side_are_lengthened_and_then_given_up() {
        for (off, on) in [(130.0, 130.0), (104.0, 100.0)] {
            let mut scheduler = chosen(&busy(100.0), false, Turns::Auto);
            let mut changes = Vec::new();
            for _ in 0..3 * CHECKS {
                let check = Sides { off: &busy(100.0), on: &busy(100.0) };
                if scheduler.review(Sides { off: &busy(off), on: &busy(on) }, Some(check)) {
                    changes.push(scheduler.schedule);
                }
            }
            assert_eq!(changes, [turns(10), turns(20), Schedule::Pinned(Some(NoTurns::Disturbed))]);
        }
    }

    /// The checks that it takes to leave no doubt, if the side that is off takes these times in turn. Alone it takes 100.
    fn checked(times: &[f64]) -> (usize, Schedule) {
        let (mut scheduler, alone, mut checks) = (chosen(&busy(100.0), false, Turns::Auto), busy(100.0), 0);
        while scheduler.is_in_doubt() && scheduler.schedule == Schedule::Turns(TURNS[0]) {
            scheduler
                .review(Sides { off: &busy(times[checks % times.len()]), on: &alone }, Some(Sides::new(|_| &alone)));
            checks += 1;
        }
        (checks, scheduler.schedule)
    }

    #[test]
    fn a_doubt_about_turns_is_settled_at_once_however_noisy_the_checks() {
        assert_eq!(checked(&[101.0]), (1, Schedule::Turns(TURNS[0])));
        assert_eq!(checked(&[165.0, 165.0, 165.0, 103.0]), (4, Schedule::Turns(TURNS[0])));
        assert_eq!(checked(&[500.0, 220.0]), (2, Schedule::Pinned(Some(NoTurns::Disturbed))));
        assert_eq!(checked(&[170.0]), (CHECKS, Schedule::Pinned(Some(NoTurns::Disturbed))));
        assert_eq!(checked(&[190.0, 112.0, 113.0]), (15, Schedule::Turns(TURNS[1])));
    }

    #[test]
    fn doubts_about_a_long_programs_turns_end_with_the_time_limit() {
        let checks = |in_turns: f64, limit: Option<u64>| {
            let (alone, in_turns) = (busy(1000.0), busy(in_turns));
            let mut scheduler = Scheduler::new(&[Sides::new(|_| &alone)], false, Turns::Auto, 2);
            limit.into_iter().for_each(|limit| scheduler.keep_to(Duration::from_secs(limit)));
            (1..100).find(|_| {
                scheduler.review(Sides::new(|_| &in_turns), Some(Sides::new(|_| &alone)));
                !scheduler.guards_turns()
            })
        };
        assert_eq!([None, Some(20), Some(1)].map(|limit| checks(1200.0, limit)), [Some(12), Some(5), Some(3)]);
        assert_eq!(checks(1010.0, Some(1)), None);
    }

    #[test]
    fn one_run_alone_that_is_far_quicker_than_any_in_turns_ends_them() {
        let (mut scheduler, usual) = (chosen(&busy(100.0), false, Turns::Auto), busy(100.0));
        let changes = [100.0, 95.0, 105.0, 30.0]
            .map(|alone| scheduler.review(Sides::new(|_| &usual), Some(Sides { off: &busy(alone), on: &usual })));
        assert_eq!(changes, [false, false, false, true]);
        assert_eq!(scheduler.schedule, Schedule::Pinned(Some(NoTurns::Disturbed)));
    }

    #[test]
    fn a_quick_run_alone_counts_against_every_later_schedule() {
        let (quick, usual) = (busy(30.0), busy(100.0));
        let mut scheduler = Scheduler::new(&[Sides { off: &quick, on: &usual }], false, Turns::Auto, 2);
        let changes = [(); 4].map(|()| scheduler.review(Sides::new(|_| &usual), Some(Sides::new(|_| &usual))));
        assert_eq!(changes, [false, true, false, true]);
        assert_eq!(scheduler.schedule, Schedule::Pinned(Some(NoTurns::Disturbed)));
    }

    /// In how many of 200 runs the schedule changes, if turns slow a program of 0.2 s by this factor. The machine is often
    /// 1.6 times slower, for some runs on end.
    fn changes_on_a_machine_with_two_speeds(inflation: f64) -> usize {
        let mut rng = fastrand::Rng::with_seed(1);
        let changes = |_: &usize| {
            let mut is_slow = rng.bool();
            let mut pair = |factor: f64| {
                is_slow ^= rng.f64() < 0.3;
                Sides::new(|_| busy(200.0 * factor * if is_slow { 1.6 } else { 1.0 } * (1.0 + 0.1 * rng.f64())))
            };
            let first = busy(200.0);
            let mut scheduler = Scheduler::new(&[Sides::new(|_| &first)], false, Turns::Auto, 1);
            let mut review = || {
                let (in_turns, alone) = (pair(inflation), pair(1.0));
                scheduler.review(in_turns.map(|run| run), Some(alone.map(|run| run)))
            };
            (0..20).any(|_| review())
        };
        (0..200).filter(changes).count()
    }

    #[test]
    fn a_machine_that_changes_its_speed_neither_ends_harmless_turns_nor_hides_harmful_ones() {
        let changes = [1.03, 1.3, 2.0].map(changes_on_a_machine_with_two_speeds);
        assert!(changes[0] <= 10 && changes[1] >= 190 && changes[2] == 200, "{changes:?}");
    }

    #[test]
    fn lanes_are_for_small_programs_under_checked_turns_and_go_if_longer_turns_still_slow_a_side() {
        let scheduler = |on: &Usage, turns| Scheduler::new(&[Sides { off: &busy(100.0), on }], false, turns, 4);
        let mut large = busy(100.0);
        large.resources.max_rss = MOST_MEMORY / 4.0;
        let cases = [(&busy(100.0), Turns::Always), (&run(100.0, 100.0, 20.0), Turns::Auto), (&large, Turns::Auto)];
        assert_eq!(cases.map(|(on, turns)| scheduler(on, turns).lanes), [1, 1, 2]);

        let (mut scheduler, slowed, alone) = (scheduler(&busy(100.0), Turns::Auto), busy(130.0), busy(100.0));
        assert_eq!(scheduler.lanes, 4);
        for expected in [(turns(10), 4), (turns(10), 1), (turns(20), 1)] {
            assert!((0..CHECKS).any(|_| scheduler.review(Sides::new(|_| &slowed), Some(Sides::new(|_| &alone)))));
            assert_eq!((scheduler.schedule, scheduler.lanes), expected);
        }
    }

    #[test]
    fn large_working_sets_get_fewer_lanes_and_unequal_ones_no_turns_unless_those_are_forced() {
        let with = |off: f64, on: f64, turns| {
            let mut scheduler = Scheduler::new(&[Sides { off: &busy(100.0), on: &busy(100.0) }], false, turns, 4);
            scheduler.make_room_for(WorkingSets(Sides { off: off * 1e6, on: on * 1e6 }));
            (scheduler.schedule, scheduler.lanes)
        };
        assert_eq!(
            [0.0, 1.0, 8.0, 100.0].map(|both| with(both, both, Turns::Auto)),
            [4, 4, 2, 1].map(|n| (turns(2), n))
        );
        assert_eq!(with(4.0, 16.0, Turns::Auto), (Schedule::Pinned(Some(NoTurns::WorkingSet)), 1));
        assert_eq!(with(4.0, 16.0, Turns::Always), (turns(2), 1));
    }

    #[test]
    fn sleeps_that_show_only_later_end_the_turns_and_one_stall_does_not() {
        let mut scheduler = chosen(&busy(100.0), false, Turns::Auto);
        let (plain, slept) =
            (busy(102.0), Usage { watched: Watched { waits: 5, waited: 20e6, ..Watched::default() }, ..busy(100.0) });
        let check = Some(Sides { off: &busy(100.0), on: &busy(100.0) });
        assert!(!(0..9).any(|_| scheduler.review(Sides { off: &plain, on: &plain }, check)));
        let changes = [&slept, &plain, &slept, &slept].map(|on| scheduler.review(Sides { off: &plain, on }, None));
        assert_eq!(changes, [false, false, false, true]);
        assert_eq!(scheduler.schedule, Schedule::Pinned(Some(NoTurns::Waits)));
    }
}

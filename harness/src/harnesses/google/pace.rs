//! Chooses how long a benchmark's repetitions are, and whether its sides take turns.

use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{Metric, Sides};
use judge::ladder::{self, Misreading, Rung, Trial};
use judge::median;
use probe::slots::Slot;
use process::system::Pinned;

use super::Google;
use super::launch::{Order, Size};
use super::survey::Surveyed;
use crate::fault::unless_sporadic;
use crate::harnesses::{LAUNCH_LENGTH, SET_UP_ALLOWANCE};
use crate::randomiser::Draw;

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// How long the loop of a repetition takes. `None` leaves it as it is written.
    pub repetition: Option<Duration>,
    pub takes_turns: bool,
    /// Whether the benchmarks before it run in each of its launches, since what they leave changes its cost.
    pub follows_others: bool,
    /// How many times longer that is than what it reports.
    pub stretch: f64,
    set_up: Duration,
    pub is_threaded: bool,
    /// Whether its threads are its own, so that Google Benchmark would leave their CPU time out.
    has_own_threads: bool,
}

impl Pace {
    /// One side after the other, with the shortest repetitions that are worth their set-up.
    pub fn least(Sides { off, on }: Sides<&Surveyed>) -> Pace {
        let (stretch, set_up) = (off.stretch.max(on.stretch), off.set_up.max(on.set_up));
        let timed = off.iteration.max(on.iteration).max(Rung::Fine.length());
        let repetition = timed.mul_f64(stretch).max(Rung::Short.length()).max(set_up / SET_UP_ALLOWANCE);
        let is_set = off.benchmark.set_count().or(on.benchmark.set_count()).is_some();
        let is_threaded = off.is_threaded || on.is_threaded;
        let has_own_threads = is_threaded && on.benchmark.setting("threads").is_none_or(|threads| threads == 1.0);
        Pace {
            repetition: (!is_set).then_some(repetition),
            takes_turns: false,
            follows_others: false,
            stretch,
            set_up,
            is_threaded,
            has_own_threads,
        }
    }

    /// The same, with repetitions of at least this `length`, and of at least what one side after the other needs.
    pub fn alone(self, length: Duration) -> Pace {
        let repetition = self.repetition.map(|own| own.max(length).max(Rung::Long.length()));
        Pace { repetition, takes_turns: false, ..self }
    }

    pub fn after_others(self) -> Pace {
        Pace { follows_others: true, ..self.alone(Duration::ZERO) }
    }

    pub fn as_written(self) -> Pace {
        Pace { repetition: None, takes_turns: false, ..self }
    }

    /// Whether most of its time goes by untimed, so that short repetitions would take far longer than its own.
    pub fn is_mostly_untimed(self) -> bool {
        self.stretch > f64::from(SET_UP_ALLOWANCE) || self.set_up > LAUNCH_LENGTH
    }

    /// The order for a launch whose loops take this `length` in all.
    pub fn order(self, length: Duration) -> Order {
        let size = self.repetition.map_or(Size::AsWritten, |repetition| {
            // Finding the iterations of a long repetition is warm-up enough.
            let is_dear = self.is_mostly_untimed() || repetition > LAUNCH_LENGTH;
            let (fewest, warm_up) = if is_dear { (1, Duration::ZERO) } else { (2, 2 * Rung::Short.length()) };
            let repetitions = (length.div_duration_f64(repetition) as usize).max(fewest);
            Size::Timed {
                repetitions,
                length: repetition.div_f64(self.stretch),
                warm_up: warm_up.div_f64(self.stretch),
            }
        });
        let slots = vec![(Slot::OfFamily, self.has_own_threads.into())];
        Order { size, slots, patience: length * 2 * SET_UP_ALLOWANCE, ..Order::default() }
    }
}

impl Google {
    /// The lowest rung of the ladder that reads what the last one does.
    pub(super) fn choose_pace(&self, draw: &Draw, name: &str) -> Result<Pace> {
        let surveyed = self.surveyed.map(|side| &side[name]);
        let least = Pace::least(surveyed);
        // The kernel would step into a longer turn, and each pause would end one.
        let may_take_turns = least.repetition.is_some_and(|repetition| repetition <= Rung::Long.length() / 2)
            && !least.is_threaded
            && surveyed.map(|side| side.regions) == Sides::new(|_| Some(1))
            && draw.sides.on.companions.prepare.is_none()
            && Pinned::together(&[]).is_some();
        let turns = may_take_turns.then_some(Pace { takes_turns: true, ..least });
        let own = surveyed.on.benchmark.min_time().mul_f64(least.stretch);
        let [alone, longest, plain] = [Duration::ZERO, Rung::Longest.length(), own].map(|length| least.alone(length));
        let typical = |pace| {
            let both = self.both(draw, name, pace, LAUNCH_LENGTH)?;
            anyhow::Ok(both.map(|side| median(&side.of(&Metric::Time).each)))
        };
        // Each repetition sets up afresh, and a short one can overstate what that leaves to its first iterations.
        for (pace, control) in turns.into_iter().chain([alone]).map(|pace| (pace, longest)).chain([(longest, plain)]) {
            // Two copies may always fail to run at once, which is the error `None`.
            let trial =
                || Ok(Trial { control: typical(control)?, rung: unless_sporadic(|| typical(pace))?.or(Err(None))? });
            if pace.repetition >= control.repetition
                || ladder::reads_alike(&Misreading::BY_CACHES, trial)
                    .or_else(|error: Option<_>| error.map_or(Ok(false), Err))?
            {
                return Ok(pace);
            }
        }
        Ok(plain)
    }
}

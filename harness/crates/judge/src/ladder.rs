//! The one check that chooses how finely the sides are interleaved.
//!
//! The finer the turns, the more of the machine's drift cancels, and the more each side empties the other's caches. So
//! the ways to interleave form a ladder, and the lowest rung is used that reads what the last one does.

use std::time::Duration;

use flagcost_reports::model::{Side, Sides};

use crate::median;

/// Each is about eight times the one before.
const LENGTHS: [Duration; 4] =
    [Duration::from_micros(30), Duration::from_micros(250), Duration::from_millis(2), Duration::from_millis(16)];
/// A rung misreads a side if it moves its time by more than this share.
pub const TOLERANCE: f64 = 0.05;
/// How often a rung is tried before it is given up. That is for the whole run, and costs much precision.
const MOST_TRIES: usize = 8;
/// Other threads count as in use if they take this share of the time, and more than this many nanoseconds.
const THREADS: (f64, f64) = (0.02, 50e3);

/// How long one side runs before the other does. Above these, a whole program's sides run one after the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rung {
    /// A neighbour changes a core's speed within a tenth of a millisecond, which only this cancels.
    Fine,
    /// The lowest for work that sets up in each batch.
    Short,
    /// The lowest for work that must be stopped by a signal.
    Long,
    /// Long enough to refill the caches.
    Longest,
}

impl Rung {
    /// From the lowest up.
    pub const ALL: [Rung; 4] = [Rung::Fine, Rung::Short, Rung::Long, Rung::Longest];

    /// How long a batch or a turn is.
    pub fn length(self) -> Duration {
        LENGTHS[self as usize]
    }
}

/// Each side's time on a rung, and on the last rung just beside it.
#[derive(Clone, Copy, Debug)]
pub struct Trial {
    /// On the rung that is tried.
    pub rung: Sides<f64>,
    /// On the last.
    pub control: Sides<f64>,
}

/// A way in which a rung can misread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Misreading {
    /// It slows this side, whose caches the other has emptied.
    Slows(Side),
    /// It shows less of the change, since the work starts afresh in each batch, and a short one can miss a cost.
    MissesCost,
}

impl Misreading {
    /// What any interleaving can do.
    pub const BY_CACHES: [Misreading; 2] = [Misreading::Slows(Side::Off), Misreading::Slows(Side::On)];

    /// What is too large if it happens, and what that is held against.
    fn terms(self, Trial { rung, control }: &Trial) -> [f64; 2] {
        match self {
            Misreading::Slows(side) => [rung[side], control[side]],
            Misreading::MissesCost => [control.on / control.off, rung.on / rung.off],
        }
    }

    /// Whether the least of each term shows it. Noise only ever slows a side down.
    fn shows_at_best(self, trials: &[Trial]) -> bool {
        let least = |term: usize| trials.iter().map(|trial| self.terms(trial)[term]).fold(f64::INFINITY, f64::min);
        least(0) / least(1) > 1.0 + TOLERANCE
    }

    /// Whether most trials do. Where the machine is seldom at its best, one lucky control would otherwise decide.
    fn shows_usually(self, trials: &[Trial]) -> bool {
        let ratios = trials.iter().map(|trial| self.terms(trial)).map(|[found, fair]| found / fair);
        median(&ratios.collect::<Vec<_>>()) > 1.0 + TOLERANCE
    }
}

/// Whether a rung is free of these `misreadings`, by the trials that `trial` makes.
pub fn reads_alike<E>(misreadings: &[Misreading], mut trial: impl FnMut() -> Result<Trial, E>) -> Result<bool, E> {
    let mut trials = Vec::new();
    loop {
        trials.push(trial()?);
        if let Some(is_free) = finding(misreadings, &trials, MOST_TRIES) {
            return Ok(is_free);
        }
    }
}

/// The same by the `trials` so far, of which there may be this many at `most`. `None` if it takes another.
pub fn finding(misreadings: &[Misreading], trials: &[Trial], most: usize) -> Option<bool> {
    let suspected: Vec<_> = misreadings.iter().filter(|kind| kind.shows_at_best(trials)).collect();
    // One control can be slow by chance, and hide a rung that always is.
    let is_over = trials.len() > 1 && (suspected.is_empty() || trials.len() >= most.min(MOST_TRIES));
    is_over.then(|| !suspected.iter().any(|kind| kind.shows_usually(trials)))
}

/// The length of a whole program's turns on the rung above that of `turn`. They have one rung more than batches do.
pub fn next_turn(turn: Duration) -> Option<Duration> {
    (turn <= Rung::Longest.length()).then_some(8 * turn)
}

/// Whether work needs more than one core, given the nanoseconds of its `main` thread and of all `others`.
pub fn uses_threads(main: f64, others: f64) -> bool {
    others > (main * THREADS.0).max(THREADS.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The answer and the trials made, if the side that is on has these times on the rung and as a control, in turn.
    fn checked(misreading: Misreading, times: &[(f64, f64)]) -> (bool, usize) {
        let mut made = 0;
        let trial = || {
            let (rung, control) = times[made % times.len()];
            made += 1;
            Ok::<_, ()>(Trial { rung: Sides { off: 100.0, on: rung }, control: Sides { off: 100.0, on: control } })
        };
        (reads_alike(&[misreading], trial).unwrap(), made)
    }

    #[test]
    fn a_rung_that_slows_a_side_is_given_up_even_if_a_control_was_slow() {
        assert_eq!(checked(Misreading::Slows(Side::On), &[(102.0, 100.0)]), (true, 2));
        assert_eq!(checked(Misreading::Slows(Side::On), &[(110.0, 100.0)]), (false, MOST_TRIES));
        assert!(!checked(Misreading::Slows(Side::On), &[(150.0, 160.0), (150.0, 100.0), (150.0, 100.0)]).0);
    }

    #[test]
    fn noise_in_the_rung_or_one_lucky_control_does_not_end_it() {
        assert_eq!(checked(Misreading::Slows(Side::On), &[(160.0, 100.0), (160.0, 100.0), (101.0, 100.0)]), (true, 3));
        assert!(checked(Misreading::Slows(Side::On), &[(160.0, 100.0), (160.0, 160.0), (160.0, 160.0)]).0);
    }

    #[test]
    fn a_rung_may_be_quicker_only_where_it_cannot_miss_a_cost() {
        assert_eq!(
            [Misreading::Slows(Side::On), Misreading::MissesCost].map(|it| checked(it, &[(80.0, 100.0)]).0),
            [true, false]
        );
    }
}

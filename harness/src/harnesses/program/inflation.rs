//! Tells whether taking turns slows a program, from checks: runs alone that are made beside runs under turns.
//!
//! A shared machine's speed can halve between two runs and stay so for seconds, which looks like the same thing. Giving
//! up harmless turns makes an interval ten times wider, so a sign counts only when it is sure.

use flagcost_reports::model::{Side, Sides};

use crate::stats::{Alpha, Estimate, median};

/// Turns disturb a side if they make it this much slower than it is alone.
pub const LARGEST_INFLATION: f64 = 0.1;
/// They distort the comparison if they slow one side more than the other, beyond doubt, by this much.
const LARGEST_DISTORTION: f64 = 0.0025;
/// Longer turns would not mend this much inflation.
const GROSS_INFLATION: f64 = 0.4;
/// The machine's doing ends here, so two checks that show more are enough.
const PLAIN_INFLATION: f64 = std::f64::consts::LN_2;
/// An inflation that seems too large is checked again at once, until it is sure, or gone, or has had these nanoseconds
/// of checks a side. So a short program, whose checks are the noisier, gets more of them.
const TIME_IN_DOUBT: f64 = 1.5e9;
/// The least and the most checks that this time may come to: before a sign can be sure, and before the doubt ends.
const CHECKS_TO_BE_SURE: (usize, usize) = (3, 6);
const CHECKS_IN_DOUBT: (usize, usize) = (12, 36);

/// What the runs on one schedule have shown. Times are nanoseconds of CPU time, and inflations are logs of their ratios.
pub struct Checks {
    /// Roughly how long a run takes on the quicker side.
    pub run: f64,
    inflations: Vec<Sides<f64>>,
    quickest_in_turns: Sides<f64>,
    pub quickest_alone: Sides<f64>,
}

impl Checks {
    /// No checks yet, of a program whose sides have run alone in these times at the `quickest`.
    pub fn new(run: f64, quickest: Sides<f64>) -> Checks {
        Checks {
            run,
            inflations: Vec::new(),
            quickest_in_turns: Sides::new(|_| f64::INFINITY),
            quickest_alone: quickest,
        }
    }

    /// Begins again for another schedule. What the sides can do alone still holds.
    pub fn restart(&mut self) {
        *self = Checks::new(self.run, self.quickest_alone);
    }

    /// Takes in a pair of runs. If it was checked, returns its inflation.
    pub fn add(&mut self, in_turns: Sides<f64>, alone: Option<Sides<f64>>) -> Option<Sides<f64>> {
        self.quickest_in_turns = Sides::new(|side| self.quickest_in_turns[side].min(in_turns[side]));
        let alone = alone?;
        self.quickest_alone = Sides::new(|side| self.quickest_alone[side].min(alone[side]));
        let inflation = Sides::new(|side| (in_turns[side] / alone[side]).ln());
        self.inflations.push(inflation);
        Some(inflation)
    }

    /// Whether another check is needed before samples may be judged.
    pub fn leave_doubt(&self) -> bool {
        self.inflations.is_empty() || self.show(LARGEST_INFLATION) || self.are_plain()
    }

    /// Whether the one or more checks show more inflation than longer turns would mend.
    pub fn are_gross(&self) -> bool {
        self.show(GROSS_INFLATION) || self.are_plain()
    }

    /// Whether the one or more checks are reason enough to change the schedule.
    pub fn show_disturbance(&self) -> bool {
        let has = |(least, most)| self.inflations.len() >= ((TIME_IN_DOUBT / self.run) as usize).clamp(least, most);
        let is_inflated = |side: Side| {
            let low = self.estimate(|check| check[side]).interval(Alpha(0.02))[0];
            self.show_on(side, LARGEST_INFLATION) && low > LARGEST_INFLATION / 2.0
        };
        let is_sure =
            || self.show(GROSS_INFLATION) || Side::BOTH.into_iter().any(is_inflated) || self.show_distortion();
        (self.inflations.len() > 1 && self.are_plain())
            || (has(CHECKS_TO_BE_SURE) && is_sure())
            || (has(CHECKS_IN_DOUBT) && self.show(LARGEST_INFLATION))
    }

    /// One run alone is enough, since a program may find room in a shared cache only now and then, and never under turns.
    fn are_plain(&self) -> bool {
        Side::BOTH.into_iter().any(|side| self.of_quickest(side) > PLAIN_INFLATION)
    }

    fn of_quickest(&self, side: Side) -> f64 {
        (self.quickest_in_turns[side] / self.quickest_alone[side]).ln()
    }

    fn show_distortion(&self) -> bool {
        let [low, high] = self.estimate(|check| check.on - check.off).interval(Alpha(0.004));
        low > LARGEST_DISTORTION || high < -LARGEST_DISTORTION
    }

    fn show(&self, inflation: f64) -> bool {
        Side::BOTH.into_iter().any(|side| self.show_on(side, inflation))
    }

    /// A neighbour can only slow a run. So what turns do shows in the quickest runs too, and what a neighbour does seldom.
    fn show_on(&self, side: Side, inflation: f64) -> bool {
        let usual = median(&self.inflations.iter().map(|check| check[side]).collect::<Vec<_>>());
        usual.min(self.of_quickest(side)) > inflation
    }

    fn estimate(&self, value: impl Fn(&Sides<f64>) -> f64) -> Estimate {
        Estimate::trimmed(&self.inflations.iter().map(value).collect::<Vec<_>>())
    }
}

//! A reading: a change with its interval, and the verdict and direction that follow from the interval.

use flagcost_reports::model::{Direction, Sides, Verdict};
use serde::{Deserialize, Serialize};

use super::Alpha;
use super::estimate::{Estimate, mean};

/// The largest acceptable change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Limit {
    /// A share of the value with the flag off.
    Relative(f64),
    /// A difference, in the row's unit.
    Absolute(f64),
}

/// The scale on which two values are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scale {
    /// By the logarithm of their ratio: for times, whose noise grows with them.
    Ratio,
    /// By their difference: for counts, which can be 0.
    Difference,
}

impl Scale {
    pub(super) fn compare(self, values: Sides<f64>) -> f64 {
        match self {
            Scale::Ratio => (values.on / values.off).ln(),
            Scale::Difference => values.on - values.off,
        }
    }

    /// This scale, unless the values have no ratio.
    pub(super) fn suited_to(self, values: &[Sides<f64>]) -> Scale {
        if values.iter().all(|values| values.off > 0.0 && values.on > 0.0) { self } else { Scale::Difference }
    }
}

/// The value with the flag off, and how far the flag moves it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub off: f64,
    pub difference: f64,
    /// The interval of the difference; `None` where too little was measured.
    pub bounds: Option<[f64; 2]>,
}

/// Keeps a change of exactly the budget within it, whatever the rounding.
const ROUNDING: f64 = 1e-12;

/// 0, if `value` is only what rounding left of a sum of numbers as large as `off`.
fn unless_rounding(value: f64, off: f64) -> f64 {
    if value.abs() < off.abs() * ROUNDING { 0.0 } else { value }
}

impl Reading {
    /// A reading from a centre and bounds on `scale`.
    pub(super) fn on_scale(scale: Scale, off: f64, centre: f64, bounds: Option<[f64; 2]>) -> Reading {
        let difference = |value: f64| match scale {
            // JSON has no infinity, and a bound this far out says nothing anyway.
            Scale::Ratio => off * value.min(20.0).exp_m1(),
            Scale::Difference => unless_rounding(value, off),
        };
        Reading { off, difference: difference(centre), bounds: bounds.map(|bounds| bounds.map(difference)) }
    }

    /// A reading from one or more launches, with one look. Launches that agree leave no width.
    pub fn of_launches(launches: &[Sides<f64>], alpha: Alpha) -> Reading {
        let off = mean(&launches.iter().map(|values| values.off).collect::<Vec<_>>());
        let differences: Vec<f64> = launches.iter().map(|values| values.on - values.off).collect();
        let bounds =
            if let [only] = differences[..] { [only; 2] } else { Estimate::mean(&differences).interval(alpha) };
        Reading { off, difference: mean(&differences), bounds: Some(bounds) }
    }

    pub fn on(&self) -> f64 {
        unless_rounding(self.off + self.difference, self.off)
    }

    /// `None` where off is 0.
    pub fn change(&self) -> Option<f64> {
        (self.off != 0.0).then(|| self.difference / self.off.abs())
    }

    pub fn interval(&self) -> Option<[f64; 2]> {
        self.bounds.filter(|_| self.off != 0.0).map(|bounds| bounds.map(|bound| bound / self.off.abs()))
    }

    pub fn direction(&self) -> Direction {
        match self.bounds {
            Some([low, _]) if low > 0.0 => Direction::Costs,
            Some([_, high]) if high < 0.0 => Direction::Saves,
            _ => Direction::None,
        }
    }

    /// The largest difference that `limit` allows. From 0, a relative limit allows none.
    pub fn allowed(&self, limit: Limit) -> f64 {
        match limit {
            Limit::Relative(share) => share * self.off.abs(),
            Limit::Absolute(difference) => difference,
        }
    }

    pub fn verdict(&self, limit: Limit) -> Verdict {
        let allowed = self.allowed(limit) + self.off.abs() * ROUNDING;
        match self.bounds {
            Some([_, high]) if high <= allowed => Verdict::Within,
            Some([low, _]) if low > allowed => Verdict::Over,
            _ => Verdict::Unclear,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exact(off: f64, on: f64) -> Reading {
        Reading::of_launches(&[Sides { off, on }; 2], Alpha::RUN)
    }

    #[test]
    fn the_verdict_follows_the_whole_interval() {
        let verdict = |bounds| Reading { off: 100.0, difference: 2.0, bounds }.verdict(Limit::Relative(0.02));
        assert_eq!(verdict(Some([1.0, 2.0])), Verdict::Within);
        assert_eq!(verdict(Some([1.9, 2.1])), Verdict::Unclear);
        assert_eq!(verdict(Some([2.0, 3.0])), Verdict::Unclear);
        assert_eq!(verdict(Some([2.1, 3.0])), Verdict::Over);
        assert_eq!(verdict(None), Verdict::Unclear);
    }

    #[test]
    fn from_zero_to_more_is_over_any_relative_budget() {
        assert_eq!(exact(0.0, 1.0).verdict(Limit::Relative(100.0)), Verdict::Over);
        assert_eq!(exact(0.0, 1.0).verdict(Limit::Absolute(1.0)), Verdict::Within);
        assert_eq!(exact(0.0, 1.0).change(), None);
        assert_eq!(exact(0.0, 0.0).verdict(Limit::Relative(0.0)), Verdict::Within);
    }

    #[test]
    fn what_rounding_leaves_of_a_count_is_zero() {
        let of_counts = |off, difference| Reading::on_scale(Scale::Difference, off, difference, Some([difference; 2]));
        assert_eq!(of_counts(0.3, -(0.1 + 0.2)).on(), 0.0);
        assert_eq!(of_counts(0.3, 0.1 + 0.2 - 0.3).direction(), Direction::None);
        assert_eq!(of_counts(1e-9, 1e-12).direction(), Direction::Costs);
    }

    #[test]
    fn launches_that_disagree_get_an_interval() {
        let launches = [103.0, 98.0, 101.0].map(|on| Sides { off: 100.0, on });
        assert_eq!(Reading::of_launches(&launches, Alpha::RUN).direction(), Direction::None);
        assert_eq!(exact(100.0, 101.0).direction(), Direction::Costs);
    }
}

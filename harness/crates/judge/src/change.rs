//! A change with its interval, and the scales on which two values are compared.

use flagcost_reports::model::{Direction, Sides};
use serde::{Deserialize, Serialize};

use crate::method::means;
use crate::{Alpha, Estimate, Looks, mean};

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
    pub(crate) fn compare(self, values: Sides<f64>) -> f64 {
        match self {
            Scale::Ratio => (values.on / values.off).ln(),
            Scale::Difference => values.on - values.off,
        }
    }

    /// The part of each of one or more `values` in the change of their means. The parts' mean is that change, and
    /// their spread gives its error (the delta method).
    pub(crate) fn parts(self, values: &[Sides<f64>]) -> Vec<f64> {
        let means = means(values);
        let part = |values: &Sides<f64>| match self {
            Scale::Ratio => self.compare(means) + (values.on / means.on - values.off / means.off),
            Scale::Difference => self.compare(*values),
        };
        values.iter().map(part).collect()
    }

    /// This scale, unless the values have no ratio.
    pub(crate) fn suited_to(self, values: &[Sides<f64>]) -> Scale {
        if values.iter().all(|values| values.off > 0.0 && values.on > 0.0) { self } else { Scale::Difference }
    }
}

/// The value with the flag off, and how far the flag moves it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    /// The value with the flag off.
    pub off: f64,
    /// On, less off.
    pub difference: f64,
    /// The interval of the difference; `None` where too little was measured.
    pub bounds: Option<[f64; 2]>,
}

/// Keeps a change of exactly the budget within it, whatever the rounding.
pub(crate) const ROUNDING: f64 = 1e-12;

/// 0, if `value` is only what rounding left of a sum of numbers as large as `off`.
fn unless_rounding(value: f64, off: f64) -> f64 {
    if value.abs() < off.abs() * ROUNDING { 0.0 } else { value }
}

impl Change {
    /// A change from a centre and bounds on `scale`.
    pub(crate) fn on_scale(scale: Scale, off: f64, centre: f64, bounds: Option<[f64; 2]>) -> Change {
        let difference = |value: f64| match scale {
            // JSON has no infinity, and a bound this far out says nothing anyway.
            Scale::Ratio => off * value.min(20.0).exp_m1(),
            Scale::Difference => unless_rounding(value, off),
        };
        Change { off, difference: difference(centre), bounds: bounds.map(|bounds| bounds.map(difference)) }
    }

    /// A change from one or more launches, with one look. Launches that agree leave no width.
    pub fn of_launches(launches: &[Sides<f64>], alpha: Alpha) -> Change {
        let off = crate::method::means(launches).off;
        let differences: Vec<f64> = launches.iter().map(|values| values.on - values.off).collect();
        let bounds = if let [only] = differences[..] {
            [only; 2]
        } else {
            Estimate::mean(&differences).interval(alpha, Looks::One)
        };
        Change { off, difference: mean(&differences), bounds: Some(bounds) }
    }

    /// The value with the flag on.
    pub fn on(&self) -> f64 {
        unless_rounding(self.off + self.difference, self.off)
    }

    /// As a share of off. `None` where that is 0.
    pub fn relative(&self) -> Option<f64> {
        (self.off != 0.0).then(|| self.difference / self.off.abs())
    }

    /// The interval of that share.
    pub fn interval(&self) -> Option<[f64; 2]> {
        self.bounds.filter(|_| self.off != 0.0).map(|bounds| bounds.map(|bound| bound / self.off.abs()))
    }

    /// Which side of zero the whole interval is on.
    pub fn direction(&self) -> Direction {
        match self.bounds {
            Some([low, _]) if low > 0.0 => Direction::Costs,
            Some([_, high]) if high < 0.0 => Direction::Saves,
            _ => Direction::None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exact(off: f64, on: f64) -> Change {
        Change::of_launches(&[Sides { off, on }; 2], Alpha::RUN)
    }

    #[test]
    fn what_rounding_leaves_of_a_count_is_zero() {
        let of_counts = |off, difference| Change::on_scale(Scale::Difference, off, difference, Some([difference; 2]));
        assert_eq!(of_counts(0.3, -(0.1 + 0.2)).on(), 0.0);
        assert_eq!(of_counts(0.3, 0.1 + 0.2 - 0.3).direction(), Direction::None);
        assert_eq!(of_counts(1e-9, 1e-12).direction(), Direction::Costs);
    }

    #[test]
    fn launches_that_disagree_get_an_interval() {
        let launches = [103.0, 98.0, 101.0].map(|on| Sides { off: 100.0, on });
        assert_eq!(Change::of_launches(&launches, Alpha::RUN).direction(), Direction::None);
        assert_eq!(exact(100.0, 101.0).direction(), Direction::Costs);
    }
}

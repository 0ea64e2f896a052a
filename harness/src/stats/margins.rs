//! A change with the distances to its bounds, on the scale on which it was estimated.

use super::estimate::{Estimate, skewness};
use super::looks::Look;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Margins {
    pub centre: f64,
    /// To the bounds that can raise an alarm.
    pub below: f64,
    pub above: f64,
    /// To the upper bound that can pass the row.
    pub to_pass: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bound {
    Lower,
    Upper,
    ToPass,
}

impl Margins {
    pub fn of(estimate: Estimate, look: Look) -> Margins {
        let alarm = estimate.half_width(look.alarm);
        Margins { centre: estimate.centre, below: alarm, above: alarm, to_pass: estimate.half_width(look.pass) }
    }

    /// The margins of `estimate`, which is the mean of `values`.
    ///
    /// A few large values say that there may be more of them than were seen, which Student's interval does not allow
    /// for. The bound on their side moves out by the first term of the Cornish-Fisher expansion.
    pub fn of_mean(estimate: Estimate, values: &[f64], look: Look) -> Margins {
        let plain = Margins::of(estimate, look);
        if estimate.error == 0.0 {
            return plain;
        }
        let skew = skewness(values) / (values.len() as f64).sqrt();
        let widened = |margin: f64, skew: f64| {
            // The expansion holds for moderate quantiles. Beyond them, the margin is wide enough as it is.
            let t = (margin / estimate.error).min(4.0);
            margin + estimate.error * skew.max(0.0) * (2.0 * t * t + 1.0) / 6.0
        };
        Margins {
            centre: plain.centre,
            below: widened(plain.below, -skew),
            above: widened(plain.above, skew),
            to_pass: widened(plain.to_pass, skew),
        }
    }

    /// The sum of two independent changes.
    pub fn plus(self, other: Margins) -> Margins {
        Margins {
            centre: self.centre + other.centre,
            below: self.below.hypot(other.below),
            above: self.above.hypot(other.above),
            to_pass: self.to_pass.hypot(other.to_pass),
        }
    }

    /// These margins, widened to hold the bounds of `other` too.
    pub fn holding(self, other: Margins) -> Margins {
        let shift = other.centre - self.centre;
        Margins {
            centre: self.centre,
            below: self.below.max(other.below - shift),
            above: self.above.max(other.above + shift),
            to_pass: self.to_pass.max(other.to_pass + shift),
        }
    }

    /// The nearer of each bound, for `other` margins about the same centre.
    pub fn or_nearer(self, other: Margins) -> Margins {
        Margins {
            centre: self.centre,
            below: self.below.min(other.below),
            above: self.above.min(other.above),
            to_pass: self.to_pass.min(other.to_pass),
        }
    }

    /// A change without any error.
    pub fn at(centre: f64) -> Margins {
        Margins { centre, ..Margins::default() }
    }

    pub fn at_least(self, margin: f64) -> Margins {
        self.holding(Margins { centre: self.centre, below: margin, above: margin, to_pass: margin })
    }

    pub fn half_width(self) -> f64 {
        (self.below + self.above) / 2.0
    }

    /// The distance to one `bound`, or else the half-width.
    pub fn reach(self, bound: Option<Bound>) -> f64 {
        match bound {
            Some(Bound::Lower) => self.below,
            Some(Bound::Upper) => self.above,
            Some(Bound::ToPass) => self.to_pass,
            None => self.half_width(),
        }
    }

    /// The interval. That of a gated row ends at the bound that can pass it, unless that alone would show a saving,
    /// which is an alarm.
    pub fn bounds(self, is_gated: bool) -> [f64; 2] {
        let high = self.centre + self.above;
        [self.centre - self.below, if is_gated { (self.centre + self.to_pass).max(high.min(0.0)) } else { high }]
    }
}

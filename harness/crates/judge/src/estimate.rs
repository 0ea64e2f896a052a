//! A mean with its standard error, and the one interval around it.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// statrs loses accuracy, and then hangs, at larger degrees of freedom.
const MOST_FREEDOM: f64 = 1e4;

/// The two-sided probability that an interval misses the true change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Alpha(pub f64);

/// How often an interval is consulted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Looks {
    /// Once, on values whose number did not depend on them: Student's interval.
    One,
    /// After every block, for as long as one likes: Lindon's confidence sequence for Student's t.
    Any,
}

/// A centre, its standard error, and the degrees of freedom of that error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The best guess.
    pub centre: f64,
    /// Its standard error.
    pub error: f64,
    /// How well that error is known.
    pub freedom: f64,
    /// The third central moment of the centre: above 0 if its long tail is upwards.
    pub skew: f64,
}

impl Alpha {
    /// For all false alarms of one run together, and again for a false pass.
    pub const RUN: Alpha = Alpha(0.05);

    /// The alpha of each of `parts` that share this one.
    pub fn shared(self, parts: usize) -> Alpha {
        Alpha(self.0 / parts.max(1) as f64)
    }

    /// For the bound that can pass a row. A run passes only if its guilty row does, so rows need not share it, and only
    /// the upper of the two bounds can be at fault.
    pub(crate) fn to_pass() -> Alpha {
        Alpha(2.0 * Alpha::RUN.0)
    }
}

impl Estimate {
    /// The mean of two or more values.
    pub fn mean(values: &[f64]) -> Estimate {
        let n = values.len() as f64;
        let centre = mean(values);
        let skew = values.iter().map(|value| ((value - centre) / n).powi(3)).sum();
        Estimate { centre, error: deviation(values) / n.sqrt(), freedom: n - 1.0, skew }
    }

    /// The mean of one or more independent estimates.
    pub(crate) fn average(each: &[Estimate]) -> Estimate {
        each[1..].iter().copied().fold(each[0], Estimate::plus).times(1.0 / each.len() as f64)
    }

    /// The sum of two independent estimates, with Satterthwaite's degrees of freedom.
    pub(crate) fn plus(self, other: Estimate) -> Estimate {
        let [a, b] = [self, other].map(|estimate| estimate.error.powi(2));
        let freedom = if a + b > 0.0 {
            1.0 / ((a / (a + b)).powi(2) / self.freedom + (b / (a + b)).powi(2) / other.freedom)
        } else {
            self.freedom
        };
        Estimate { centre: self.centre + other.centre, error: (a + b).sqrt(), freedom, skew: self.skew + other.skew }
    }

    pub(crate) fn times(self, factor: f64) -> Estimate {
        Estimate {
            centre: self.centre * factor,
            error: self.error * factor.abs(),
            skew: self.skew * factor.powi(3),
            ..self
        }
    }

    /// Half the width of the two-sided interval. It is infinite where there are too few values for so many `looks`.
    pub fn half_width(self, alpha: Alpha, looks: Looks) -> f64 {
        let errors = match looks {
            Looks::One => StudentsT::new(0.0, 1.0, self.freedom.clamp(1.0, MOST_FREEDOM))
                .map_or(f64::INFINITY, |student| student.inverse_cdf(1.0 - alpha.0 / 2.0)),
            Looks::Any => {
                let n = self.freedom + 1.0;
                let r = 2.0 / (2.0 + n);
                let p = (r * alpha.0.powi(2)).powf(1.0 / n);
                (self.freedom * (1.0 - p) / (p - r).max(0.0)).sqrt()
            }
        };
        if errors.is_finite() { errors * self.error } else { f64::INFINITY }
    }

    /// The distance to the upper bound, or to the lower one if `sign` is -1.
    ///
    /// A few large values say that there may be more of them than were seen. So the bound on their side moves out by
    /// the first term of the Cornish-Fisher expansion.
    pub(crate) fn margin(self, alpha: Alpha, looks: Looks, sign: f64) -> f64 {
        let half = self.half_width(alpha, looks);
        // The expansion holds for moderate quantiles. Beyond them, the interval is wide enough as it is.
        let t = (half / self.error).min(3.0);
        half + (sign * self.skew / self.error.powi(2) * (2.0 * t * t + 1.0) / 6.0).max(0.0)
    }

    /// The two-sided interval.
    pub fn interval(self, alpha: Alpha, looks: Looks) -> [f64; 2] {
        let half = self.half_width(alpha, looks);
        [self.centre - half, self.centre + half]
    }
}

/// The mean of one or more values; exactly their value if all are equal.
pub fn mean(values: &[f64]) -> f64 {
    values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / values.len() as f64
}

/// The median of one or more values.
pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

/// The standard deviation of two or more values.
pub(crate) fn deviation(values: &[f64]) -> f64 {
    (squares(values) / (values.len() - 1) as f64).sqrt()
}

/// The sum of squared distances from the mean.
pub(crate) fn squares(values: &[f64]) -> f64 {
    let mean = mean(values);
    values.iter().map(|value| (value - mean).powi(2)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    // The expected values come from SciPy's `t.ppf`.
    #[test]
    fn students_interval_matches_scipy() {
        let values =
            [1.2, 0.8, 1.9, -0.4, 47.0, 1.1, 0.3, 2.2, 1.4, -31.0, 0.9, 1.0, 1.7, 0.1, 2.8, 1.3, 0.6, 9.5, 1.5, 0.7];
        let [low, high] = Estimate::mean(&values).interval(Alpha::RUN, Looks::One);
        assert!((low + 3.836237939222).abs() < 1e-9 && (high - 8.296237939222).abs() < 1e-9, "{low} to {high}");
    }

    #[test]
    fn the_sequence_ends_where_its_likelihood_ratio_reaches_one_over_alpha() {
        for n in [6.0f64, 16.0, 1000.0] {
            let t =
                Estimate { centre: 0.0, error: 1.0, freedom: n - 1.0, skew: 0.0 }.half_width(Alpha::RUN, Looks::Any);
            let (r, share) = (2.0 / (2.0 + n), t * t / (n - 1.0));
            let ratio = r.sqrt() * ((1.0 + share) / (1.0 + r * share)).powf(n / 2.0);
            assert!((ratio - 20.0).abs() < 1e-6, "{ratio} at {n}");
        }
        assert_eq!(Estimate::mean(&[1.0; 4]).half_width(Alpha::RUN, Looks::Any), f64::INFINITY);
    }
}

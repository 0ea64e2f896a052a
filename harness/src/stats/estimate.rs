//! Estimates of a centre with their standard errors: Student's mean and Yuen's trimmed mean.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::Alpha;

/// The share that Yuen's method trims from each end.
const TRIM: f64 = 0.2;
/// In simulation, smaller strata gave intervals that missed too often.
const FEWEST_IN_STRATUM: usize = 12;
const FEWEST_ERRORS: f64 = 3.0;
/// statrs loses accuracy, and then hangs, at larger degrees of freedom.
const MOST_FREEDOM: f64 = 1e4;

/// A centre, its standard error, and the degrees of freedom of that error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub centre: f64,
    pub error: f64,
    pub freedom: f64,
}

impl Estimate {
    /// Student's estimate of the mean of two or more values.
    pub fn mean(values: &[f64]) -> Estimate {
        let n = values.len() as f64;
        Estimate { centre: mean(values), error: (squares(values) / (n * (n - 1.0))).sqrt(), freedom: n - 1.0 }
    }

    /// Yuen's estimate of the mean of two or more values, with a share of them trimmed from each end.
    fn yuen(values: &[f64], trim: f64) -> Estimate {
        let sorted = sorted(values);
        // Four values, as in a stratum at the first full look, are the fewest that can lose one from each end.
        let cut = ((sorted.len() as f64 * trim) as usize).max(usize::from(sorted.len() >= 4));
        let kept = &sorted[cut..sorted.len() - cut];
        let winsorised: Vec<f64> = sorted.iter().map(|value| value.max(kept[0]).min(kept[kept.len() - 1])).collect();
        let h = kept.len() as f64;
        Estimate { centre: mean(kept), error: (squares(&winsorised) / (h * (h - 1.0))).sqrt(), freedom: h - 1.0 }
    }

    /// The trimmed mean, with an error no smaller than that of half the trimming.
    ///
    /// Under two-peaked noise, a few dozen values can leave one peak so thin that it is trimmed away whole.
    /// Yuen's error alone would then be that of the other peak, around the wrong centre.
    pub fn trimmed(values: &[f64]) -> Estimate {
        let estimate = Estimate::yuen(values, TRIM);
        Estimate { error: estimate.error.max(Estimate::yuen(values, TRIM / 2.0).error), ..estimate }
    }

    /// The mean of the strata's own estimates. Each stratum has two or more values.
    pub(super) fn stratified(strata: &[Vec<f64>], estimate: fn(&[f64]) -> Estimate) -> Estimate {
        let sum = strata[1..].iter().map(|stratum| estimate(stratum)).fold(estimate(&strata[0]), Estimate::plus);
        sum.times(1.0 / strata.len() as f64)
    }

    /// The centre of values in `strata` that may differ: the narrower at `alpha` of two estimates.
    ///
    /// Trimming all values together has the most degrees of freedom. But it can discard a stratum that truly
    /// differs, so its interval is widened by its distance from the strata's own mean. That mean is far more
    /// precise where the strata differ much, once each has enough values to be trimmed by itself.
    pub(super) fn balanced(strata: &[Vec<f64>], alpha: Alpha) -> Estimate {
        let (apart, together) = (Estimate::stratified(strata, Estimate::trimmed), Estimate::trimmed(&strata.concat()));
        // No bound of a look is fewer than this many errors from its centre.
        let together =
            Estimate { error: together.error + (together.centre - apart.centre).abs() / FEWEST_ERRORS, ..together };
        let is_better = strata.iter().all(|stratum| stratum.len() >= FEWEST_IN_STRATUM)
            && apart.half_width(alpha) < together.half_width(alpha);
        if is_better { apart } else { together }
    }

    /// The sum of two independent estimates, with Satterthwaite's degrees of freedom.
    pub fn plus(self, other: Estimate) -> Estimate {
        let [a, b] = [self, other].map(|estimate| estimate.error.powi(2));
        let freedom = if a + b > 0.0 {
            1.0 / ((a / (a + b)).powi(2) / self.freedom + (b / (a + b)).powi(2) / other.freedom)
        } else {
            self.freedom
        };
        Estimate { centre: self.centre + other.centre, error: (a + b).sqrt(), freedom }
    }

    pub fn times(self, factor: f64) -> Estimate {
        Estimate { centre: self.centre * factor, error: self.error * factor.abs(), freedom: self.freedom }
    }

    /// Half the width of the two-sided interval.
    pub fn half_width(self, alpha: Alpha) -> f64 {
        if self.error == 0.0 {
            return 0.0;
        }
        let student = StudentsT::new(0.0, 1.0, self.freedom.clamp(1.0, MOST_FREEDOM));
        student.map_or(f64::INFINITY, |student| self.error * student.inverse_cdf(1.0 - alpha.0 / 2.0))
    }

    /// The two-sided interval.
    pub fn interval(self, alpha: Alpha) -> [f64; 2] {
        let half = self.half_width(alpha);
        [self.centre - half, self.centre + half]
    }
}

/// The mean of one or more values; exactly their value if all are equal.
pub fn mean(values: &[f64]) -> f64 {
    values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / values.len() as f64
}

/// The median of one or more values.
pub fn median(values: &[f64]) -> f64 {
    let sorted = sorted(values);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

/// The skewness of one or more values: above 0 if their long tail is upwards.
pub fn skewness(values: &[f64]) -> f64 {
    let (mean, n) = (mean(values), values.len() as f64);
    let skewness = values.iter().map(|value| (value - mean).powi(3)).sum::<f64>() / n / (squares(values) / n).powf(1.5);
    if skewness.is_finite() { skewness } else { 0.0 }
}

/// The sum of squared distances from the mean.
pub fn squares(values: &[f64]) -> f64 {
    let mean = mean(values);
    values.iter().map(|value| (value - mean).powi(2)).sum()
}

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALUES: [f64; 20] =
        [1.2, 0.8, 1.9, -0.4, 47.0, 1.1, 0.3, 2.2, 1.4, -31.0, 0.9, 1.0, 1.7, 0.1, 2.8, 1.3, 0.6, 9.5, 1.5, 0.7];

    fn assert_near(found: [f64; 2], expected: [f64; 2]) {
        assert!(
            (found[0] - expected[0]).abs() < 1e-9 && (found[1] - expected[1]).abs() < 1e-9,
            "{found:?} is not {expected:?}"
        );
    }

    // The expected values come from SciPy: `trim_mean`, `mstats.winsorize` and `t.ppf`.
    #[test]
    fn yuens_interval_matches_scipy() {
        assert_near(Estimate::yuen(&VALUES, TRIM).interval(Alpha::RUN), [0.738591795334, 1.611408204666]);
        assert_near(Estimate::yuen(&VALUES, TRIM).interval(Alpha::RUN.shared(500)), [0.000954049680, 2.349045950320]);
    }

    #[test]
    fn students_interval_matches_scipy() {
        assert_near(Estimate::mean(&VALUES).interval(Alpha::RUN), [-3.836237939222, 8.296237939222]);
    }

    #[test]
    fn offsets_that_cancel_over_the_strata_leave_no_change() {
        let strata = |each| [1.0, 1.0, 1.0, -3.0].map(|change| vec![change; each]);
        assert_eq!(Estimate::balanced(&strata(12), Alpha::RUN).interval(Alpha::RUN), [0.0, 0.0]);
        assert!(Estimate::trimmed(&strata(12).concat()).centre > 0.5);
        assert!(Estimate::balanced(&strata(5), Alpha::RUN).interval(Alpha::RUN)[0] < 0.0);
    }
}

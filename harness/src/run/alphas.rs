//! Shares one comparison's alpha among its rows, and so gives each row its goal.

use flagcost_reports::model::Metric;

use crate::observation::Label;
use crate::plan::Criteria;
use crate::stats::{Alpha, Goal};

/// The primary rows get this share of alpha together, however many others ride along.
const PRIMARY_SHARE: f64 = 0.8;

#[derive(Clone, Copy)]
pub struct Alphas<'a> {
    criteria: &'a Criteria,
    primary: Alpha,
    secondary: Alpha,
}

impl<'a> Alphas<'a> {
    /// Shares the comparison's `alpha` among `rows`, each a benchmark and a metric that will have an interval.
    pub fn new<'b>(
        rows: impl Iterator<Item = (&'b str, &'b Metric)>,
        criteria: &'a Criteria,
        alpha: Alpha,
    ) -> Alphas<'a> {
        let (mut primary, mut secondary) = (0, 0);
        for (benchmark, metric) in rows {
            *if is_primary(criteria, benchmark, metric) { &mut primary } else { &mut secondary } += 1;
        }
        let (most, rest) = if primary == 0 || secondary == 0 { (alpha, alpha) } else { alpha.split(PRIMARY_SHARE) };
        Alphas { criteria, primary: most.shared(primary), secondary: rest.shared(secondary) }
    }

    pub fn goal(&self, Label { benchmark, metric, .. }: &Label) -> Goal {
        let limit = self.criteria.budgets.limit(metric, benchmark);
        let precision = self.criteria.budgets.precision(metric, benchmark).or(self.criteria.precision);
        match limit.is_some() || *metric == Metric::Time {
            true => Goal { limit, precision, alpha: self.primary },
            false => Goal { limit, precision: None, alpha: self.secondary },
        }
    }

    /// Whether measuring goes on for this row. Secondary rows only ride along with the time, if that is measured.
    pub fn is_awaited(&self, Label { benchmark, metric, .. }: &Label) -> bool {
        is_primary(self.criteria, benchmark, metric) || !self.criteria.metrics.wants(&Metric::Time)
    }
}

/// Rows of time, and those with a budget.
fn is_primary(criteria: &Criteria, benchmark: &str, metric: &Metric) -> bool {
    *metric == Metric::Time || criteria.is_gated(metric, benchmark)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::options::Options;

    #[test]
    fn the_rows_shares_add_up_to_the_whole_alpha() {
        let criteria = Options::default().plan_one_side(std::path::Path::new("/")).criteria;
        let metrics = [Metric::Time, Metric::CpuTime, Metric::PageFaults];
        let shares = |metrics: &[Metric]| {
            let alphas = Alphas::new(metrics.iter().map(|metric| ("a", metric)), &criteria, Alpha::RUN);
            metrics.iter().map(|metric| alphas.goal(&Label::new("a", metric.clone())).alpha).collect::<Vec<_>>()
        };
        let (most, rest) = Alpha::RUN.split(PRIMARY_SHARE);
        assert_eq!(shares(&metrics), [most, rest.shared(2), rest.shared(2)]);
        assert_eq!(shares(&metrics[..1]), [Alpha::RUN]);
        assert_eq!(shares(&metrics[1..]), [Alpha::RUN.shared(2); 2]);
    }
}

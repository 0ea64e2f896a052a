//! What is asked of each row of a comparison: its budget, its precision and its share of alpha.

use flagcost_reports::model::Metric;
use judge::{Alpha, Alphas, Requirement};

use super::target::Target;
use crate::observation::Label;
use crate::plan::Criteria;

#[derive(Clone, Copy)]
pub struct Requirements<'a> {
    criteria: &'a Criteria,
    alphas: Alphas,
}

impl<'a> Requirements<'a> {
    /// For the rows of `targets`, which share the comparison's `alpha`.
    pub fn new(targets: &[Target], criteria: &'a Criteria, alpha: Alpha) -> Requirements<'a> {
        let rows = targets.iter().flat_map(Target::with_intervals);
        Requirements {
            criteria,
            alphas: Alphas::new(rows.map(|(name, metric)| is_primary(criteria, name, metric)), alpha),
        }
    }

    pub fn of(&self, Label { benchmark, metric, .. }: &Label) -> Requirement {
        let (budgets, is_primary) = (&self.criteria.budgets, is_primary(self.criteria, benchmark, metric));
        let precision = budgets.precision(metric, benchmark).or(self.criteria.precision).filter(|_| is_primary);
        Requirement { limit: budgets.limit(metric, benchmark), precision, alpha: self.alphas.of(is_primary) }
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

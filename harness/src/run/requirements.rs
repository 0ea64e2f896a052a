//! What is asked of each row of a comparison: its budget, its precision and its share of alpha.

use flagcost_reports::model::{Direction, Metric};
use judge::{Alpha, Alphas, FEWEST_LAUNCHES, Limit, Requirement};

use super::target::Target;
use crate::observation::{Concurrency, Label};
use crate::plan::Criteria;

#[derive(Clone, Copy)]
pub struct Requirements<'a> {
    criteria: &'a Criteria,
    alphas: Alphas,
}

impl<'a> Requirements<'a> {
    /// For the rows of `targets`, which share the comparison's `alpha`.
    pub fn new(targets: &[Target], criteria: &'a Criteria, alpha: Alpha) -> Requirements<'a> {
        let rows = targets.iter().flat_map(|target| target.with_intervals().into_iter().map(move |row| (target, row)));
        Requirements {
            criteria,
            alphas: Alphas::new(rows.map(|(target, (name, metric))| is_primary(criteria, target, name, metric)), alpha),
        }
    }

    pub fn of(&self, target: &Target, Label { benchmark, metric, .. }: &Label) -> Requirement {
        let (budgets, is_primary) = (&self.criteria.budgets, is_primary(self.criteria, target, benchmark, metric));
        let asked = budgets.limit(metric, benchmark);
        let precision = budgets.precision(metric, benchmark).or(self.criteria.precision);
        // More CPU time is what threads pay for being quicker.
        let by_default = default_limit(self.criteria, target, benchmark, metric).filter(|_| {
            *metric != Metric::CpuTime
                || target.record.concurrent[benchmark] == Concurrency::Server
                || !self.is_quicker(target, benchmark)
        });
        let precision = precision.filter(|_| *metric == Metric::Time || asked.is_some());
        Requirement { limit: asked.or(by_default), precision, alpha: self.alphas.of(is_primary) }
    }

    fn is_quicker(&self, target: &Target, benchmark: &str) -> bool {
        let time = target.series().find(|(label, _)| label.benchmark == benchmark && label.metric == Metric::Time);
        time.is_some_and(|(label, series)| series.assess(self.of(target, label)).change.direction() == Direction::Saves)
    }

    /// Whether measuring goes on for this row. Secondary rows only ride along with the time, if that is measured.
    pub fn is_awaited(&self, target: &Target, label: &Label) -> bool {
        label.metric == Metric::Time
            || self.of(target, label).limit.is_some()
            || !self.criteria.metrics.wants(&Metric::Time)
    }
}

/// The budget that a row has without a rule.
fn default_limit(criteria: &Criteria, target: &Target, benchmark: &str, metric: &Metric) -> Option<Limit> {
    let applies = *metric != Metric::CpuTime || target.record.concurrent.contains_key(benchmark);
    criteria.default_limit(metric, benchmark).filter(|_| applies)
}

/// Rows of time, and those that may have a budget.
fn is_primary(criteria: &Criteria, target: &Target, benchmark: &str, metric: &Metric) -> bool {
    // Memory is steady and its default budget wide. It needs a larger share only to get an interval from a few runs.
    let is_close = *metric == Metric::CpuTime || target.fewest_launches() < FEWEST_LAUNCHES;
    *metric == Metric::Time
        || criteria.is_gated(metric, benchmark)
        || (is_close && default_limit(criteria, target, benchmark, metric).is_some())
}

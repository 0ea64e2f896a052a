//! The terms on which the rows of one comparison are judged: each one's share of the error rate, and the time spent.

use std::time::Duration;

use flagcost_reports::model::Metric;

use super::target::Target;
use crate::harnesses::Label;
use crate::plan::Criteria;
use crate::stats::{Alpha, Goal};

/// The rows that the run waits for get this share of the error rate together, however many others ride along.
const AWAITED_SHARE: f64 = 0.8;

#[derive(Clone, Copy)]
pub struct Terms<'a> {
    criteria: &'a Criteria,
    awaited: Alpha,
    other: Alpha,
    /// What all blocks of the comparison have taken.
    pub spent: Duration,
}

impl<'a> Terms<'a> {
    /// `rate` is the comparison's.
    pub fn of(targets: &[Target], criteria: &'a Criteria, rate: Alpha) -> Terms<'a> {
        let mut terms = Terms::for_rows(targets.iter().flat_map(Target::with_intervals), criteria, rate);
        terms.spent = targets.iter().map(Target::spent).sum();
        terms
    }

    fn for_rows<'b>(labels: impl Iterator<Item = &'b Label>, criteria: &'a Criteria, rate: Alpha) -> Terms<'a> {
        let (awaited, others): (Vec<&Label>, Vec<&Label>) = labels.partition(|label| is_awaited(label, criteria));
        let (ours, theirs) =
            if awaited.is_empty() || others.is_empty() { (rate, rate) } else { rate.split(AWAITED_SHARE) };
        Terms {
            criteria,
            awaited: ours.shared(awaited.len()),
            other: theirs.shared(others.len()),
            spent: Duration::ZERO,
        }
    }

    pub fn goal(&self, label: &Label) -> Goal {
        let limit = self.criteria.budgets.limit(&label.metric, &label.benchmark);
        match is_awaited(label, self.criteria) {
            true => Goal { limit, precision: self.criteria.precision, rate: self.awaited },
            false => Goal { limit, precision: None, rate: self.other },
        }
    }
}

fn is_awaited(label: &Label, criteria: &Criteria) -> bool {
    label.metric == Metric::Time || criteria.budgets.limit(&label.metric, &label.benchmark).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::options::Options;

    #[test]
    fn the_rows_shares_add_up_to_the_whole_rate() {
        let criteria = Options::default().plan_one_side(std::path::Path::new("/")).criteria;
        let labels = [Metric::Time, Metric::CpuTime, Metric::PageFaults].map(|metric| Label::new("a", metric));
        let rates = |labels: &[Label]| {
            let terms = Terms::for_rows(labels.iter(), &criteria, Alpha::RUN);
            labels.iter().map(|label| terms.goal(label).rate).collect::<Vec<_>>()
        };
        let (most, rest) = Alpha::RUN.split(AWAITED_SHARE);
        assert_eq!(rates(&labels), [most, rest.shared(2), rest.shared(2)]);
        assert_eq!(rates(&labels[..1]), [Alpha::RUN]);
        assert_eq!(rates(&labels[1..]), [Alpha::RUN.shared(2); 2]);
    }
}

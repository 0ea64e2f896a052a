//! Gathers what a comparison's targets have found into one entry of the results.

use flagcost_reports::model::{Comparison, Evidence, Failure, Outcome, Unavailable};

use super::target::Target;
use super::terms::Terms;
use crate::plan::Plan;
use crate::stats::Alpha;

/// The comparison as it stands. Its verdict is `error` until it is finished.
pub fn assemble(base: &Comparison, plan: &Plan, targets: &[Target], rate: Alpha) -> Comparison {
    let mut comparison = Comparison { verdict: Outcome::Error, ..base.clone() };
    let terms = Terms::of(targets, &plan.criteria, rate);
    for target in targets {
        let found = &target.found;
        comparison.rows.extend(target.rows(terms));
        comparison.failed.extend(
            found.failed.iter().map(|failure| Failure { target: Some(target.name.clone()), ..failure.clone() }),
        );
        comparison.warnings.extend(found.warnings.iter().cloned());
        let evidence = target.benchmarks.iter().filter_map(|name| found.evidence.get(name));
        comparison
            .evidence
            .extend(evidence.map(|evidence| Evidence { target: target.name.clone(), ..evidence.clone() }));
    }
    comparison.rows.sort_by(|a, b| a.metric.cmp(&b.metric));
    for (target, ((metric, reason), names)) in
        targets.iter().flat_map(|target| target.found.unavailable.iter().map(move |entry| (target, entry)))
    {
        let is_all = names.contains(&None);
        let names: Vec<String> =
            if is_all { target.benchmarks.clone() } else { names.iter().flatten().cloned().collect() };
        let budgets = &plan.criteria.budgets;
        if names.iter().any(|name| budgets.limit(metric, name).is_some()) || (names.is_empty() && budgets.gates(metric))
        {
            let failure =
                Failure { reason: format!("{metric} has a budget, but cannot be had: {reason}"), ..Failure::default() };
            comparison.failed.extend((!comparison.failed.contains(&failure)).then_some(failure));
        }
        let names = if comparison.rows.iter().any(|row| row.metric == *metric) || !is_all { names } else { Vec::new() };
        match comparison.unavailable.iter_mut().find(|entry| entry.metric == *metric && entry.reason == *reason) {
            Some(entry) => entry.benchmarks.extend(names),
            None => comparison.unavailable.push(Unavailable {
                metric: metric.clone(),
                reason: reason.clone(),
                benchmarks: names,
            }),
        }
    }
    comparison.unavailable.sort_by(|a, b| a.metric.cmp(&b.metric));
    comparison
}

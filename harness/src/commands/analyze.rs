//! Gives imported measurements the same verdicts as flagcost's own.

use anyhow::{Result, ensure};
use flagcost_reports::model::{
    Caveat, Claim, Comparison, Expected, ExpectedRows, Failure, Metric, OneSided, Results, Row, Sides, Stage, Unit,
};

use crate::observation::Label;
use crate::plan::budget::{self, Budgets, Rule};
use crate::run::rows;
use import::{FEWEST_VALUES, Imported, Measured};
use judge::gate;
use judge::unpaired::{self, Runs};
use judge::{Alpha, Alphas, Change, Limit, mean};

/// The most values of a row that are kept for its plots.
const MOST_PLOTTED: usize = 200;
/// Neighbours correlated by more than this are worth a note.
const CORRELATED: f64 = 0.3;
const DEFAULT_BUDGET: &str = "2%";

/// What the values are, and how they are judged.
pub struct Analysis {
    /// The file's name.
    pub name: String,
    /// What the file's main figure is. `None` leaves that to its unit.
    pub metric: Option<Metric>,
    /// The limit as it was typed, and the metric that it names, if any.
    pub budget: Option<(Option<Metric>, String)>,
    /// `None` leaves that to the unit.
    pub higher_is_better: Option<bool>,
}

/// `results`, which hold nothing yet, with the comparisons and their verdict.
pub fn analyze(imported: Vec<Imported>, analysis: &Analysis, mut results: Results) -> Result<Results> {
    // A file's main figures are its primary rows.
    let alphas = Alphas::new(
        imported.iter().flat_map(|imported| &imported.benchmarks).map(|it| it.metric.is_none()),
        Alpha::RUN,
    );
    let is_only = imported.len() == 1;
    for Imported { sides, benchmarks, one_sided, failed, warnings, notes } in imported {
        let target = || analysis.name.clone();
        let has_metrics = benchmarks.iter().any(|measured| measured.metric.is_some());
        let mut comparison = Comparison {
            flag: if is_only { target() } else { sides.on.clone() },
            one_sided: one_sided.into_iter().map(|alone| OneSided { target: target(), ..alone }).collect(),
            failed: failed.into_iter().map(|failure| Failure { target: Some(target()), ..failure }).collect(),
            sides,
            warnings,
            notes,
            ..Comparison::default()
        };
        let mut expected = Expected { stage: Stage::Finished, claims: vec![Claim::SameWork], ..Expected::default() };
        let alone: Vec<String> = comparison.one_sided.iter().map(|alone| format!("`{}`", alone.benchmark)).collect();
        let missing =
            format!("only one side has {}. Measure it on both, or take it out of the other", gate::few(&alone));
        comparison.proofs.push(Claim::SameWork.of(&target(), Some(missing).filter(|_| !alone.is_empty())));
        if let Some((Some(metric), limit)) = analysis.budget.as_ref().filter(|_| has_metrics) {
            expected.budgets =
                Budgets { rules: vec![Rule::new(metric.clone(), parse_limit(metric, limit)?)] }.expected();
        }
        for measured in benchmarks {
            let label = analysis.label(&measured, has_metrics);
            let limit = analysis.limit(&label, measured.metric.is_none(), has_metrics)?;
            let (metric, benchmarks) = (label.metric.clone(), vec![label.benchmark.clone()]);
            expected.rows.push(ExpectedRows {
                target: target(),
                metric,
                benchmarks,
                gated: limit.is_some(),
                elsewhere: false,
            });
            let alpha = alphas.of(measured.metric.is_none());
            comparison.rows.push(row(&analysis.name, &label, measured, limit, alpha));
        }
        results.run.planned.push(comparison.flag.clone());
        results.comparisons.push(Comparison { expected: Some(expected), ..comparison });
    }
    Ok(gate::decide(results))
}

fn parse_limit(metric: &Metric, text: &str) -> Result<Option<Limit>> {
    budget::limit(metric, text).map_err(anyhow::Error::msg)
}

impl Analysis {
    /// Where a file `has_metrics` of its own, a budget chooses among them. Otherwise it says what the values are.
    fn label(&self, measured: &Measured<Sides<Runs>>, has_metrics: bool) -> Label {
        let higher_is_better =
            self.higher_is_better.filter(|_| measured.metric.is_none()).unwrap_or(measured.is_rate());
        let is_time = !higher_is_better && [Unit::Nanoseconds, Unit::Other(String::new())].contains(&measured.unit);
        let by_budget = self.budget.as_ref().and_then(|(metric, _)| metric.clone()).filter(|_| !has_metrics);
        let by_unit = if is_time { Metric::Time } else { Metric::Figure("value".into()) };
        let metric = measured.metric.clone().or(self.metric.clone()).or(by_budget).unwrap_or(by_unit);
        let benchmark = if measured.name.is_empty() { &self.name } else { &measured.name };
        Label { unit: measured.unit.clone(), higher_is_better, ..Label::new(benchmark, metric) }
    }

    fn limit(&self, label: &Label, is_main: bool, has_metrics: bool) -> Result<Option<Limit>> {
        let text = match &self.budget {
            Some((Some(metric), limit)) if *metric == label.metric => limit,
            Some((metric, limit)) if is_main && (metric.is_none() || !has_metrics) => limit,
            _ if is_main => DEFAULT_BUDGET,
            _ => return Ok(None),
        };
        let limit = parse_limit(&label.metric, text)?;
        let is_amount = matches!(limit, Some(Limit::Absolute(amount)) if amount != 0.0);
        ensure!(
            !is_amount || label.metric.unit() == Unit::Count || label.unit == label.metric.unit(),
            "the budget is an amount, but the values have no unit of that kind. Use a percentage, or write the unit in the header, as in `off (ms)`"
        );
        Ok(limit)
    }
}

fn row(target: &str, label: &Label, measured: Measured<Sides<Runs>>, limit: Option<Limit>, alpha: Alpha) -> Row {
    let mut runs = measured.values;
    let mut caveats = Vec::from_iter((runs.off.len() == 1 || runs.on.len() == 1).then_some(Caveat::OneRun));
    for runs in [&mut runs.off, &mut runs.on] {
        // Runs of one value each are a series like any other, and may drift.
        if runs.iter().all(|run| run.len() == 1) {
            *runs = vec![runs.concat()];
        }
    }
    let correlation = runs.map(|runs| if let [only] = &runs[..] { unpaired::neighbour_correlation(only) } else { 0.0 });
    caveats.extend(
        (correlation.off.max(correlation.on) > CORRELATED)
            .then_some(Caveat::Correlated([correlation.off, correlation.on])),
    );
    let counts = runs.map(|runs| runs.iter().map(Vec::len).sum::<usize>());
    let plotted = Sides::new(|side| {
        runs[side].iter().flatten().copied().step_by(counts[side].div_ceil(MOST_PLOTTED)).collect::<Vec<f64>>()
    });
    if label.higher_is_better {
        std::mem::swap(&mut runs.off, &mut runs.on);
    }
    let change = if counts.off.min(counts.on) >= FEWEST_VALUES {
        let change = unpaired::compare(&runs, alpha);
        // Rounded values can agree exactly, and still be a step apart.
        let widened = |[low, high]: [f64; 2]| [low - measured.step, high + measured.step];
        Change { bounds: change.bounds.map(widened), ..change }
    } else {
        caveats = vec![Caveat::NoRepeats(measured.repeat_with)];
        let Sides { off, on } = runs.map(|runs| mean(&runs.concat()));
        Change { off, difference: on - off, bounds: None }
    };
    let blocks = plotted.off.into_iter().zip(plotted.on).map(<[f64; 2]>::from).collect();
    rows::judged(Row { blocks, alpha: Some(alpha.0), ..rows::row(target, label, &change, limit) }, &caveats)
}

//! Gives imported measurements the same verdicts as flagcost's own.

use anyhow::{Result, bail};
use flagcost_reports::model::{Comparison, Metric, Results, Row, Sides, Unit};

use super::rows;
use crate::harnesses::Label;
use crate::import::Imported;
use crate::plan::budget::Budgets;
use crate::stats::unpaired::{self, Runs};
use crate::stats::{Alpha, Limit};

/// The most values of a row that are kept for its plots.
const MOST_PLOTTED: usize = 200;
/// Neighbours correlated by more than this are worth a note.
const CORRELATED: f64 = 0.3;

/// What the values are, and how they are judged.
pub struct Analysis {
    /// The file's name.
    pub name: String,
    pub metric: Metric,
    pub higher_is_better: bool,
    pub budgets: Budgets,
}

pub fn analyze(imported: Vec<Imported>, analysis: &Analysis, results: &mut Results) -> Result<()> {
    let rate = Alpha::RUN.shared(imported.iter().map(|imported| imported.benchmarks.len()).sum());
    let is_only = imported.len() == 1;
    for Imported { sides, unit, benchmarks, notes } in imported {
        let rows = benchmarks
            .into_iter()
            .map(|(benchmark, runs)| row(analysis, &benchmark, &unit, runs, rate))
            .collect::<Result<_>>()?;
        let flag = if is_only { analysis.name.clone() } else { sides.on.clone() };
        let comparison = Comparison { flag, rows, sides, notes, ..Comparison::default() };
        results.comparisons.push(Comparison { verdict: super::outcome(&comparison), ..comparison });
    }
    super::conclude(results);
    Ok(())
}

fn row(analysis: &Analysis, benchmark: &str, unit: &Unit, mut runs: Sides<Runs>, rate: Alpha) -> Result<Row> {
    let benchmark = if benchmark.is_empty() { &analysis.name } else { benchmark };
    let label = Label {
        unit: unit.clone(),
        higher_is_better: analysis.higher_is_better,
        ..Label::new(benchmark, analysis.metric.clone())
    };
    let limit = analysis.budgets.limit(&label.metric, benchmark);
    if matches!(limit, Some(Limit::Absolute(amount)) if amount != 0.0)
        && label.metric.unit() != Unit::Count
        && *unit != label.metric.unit()
    {
        bail!(
            "the budget is an amount, but the values have no unit of that kind. Use a percentage, or write the unit in the header, as in `off (ms)`"
        );
    }
    let mut notes = Vec::new();
    if runs.off.len() == 1 || runs.on.len() == 1 {
        notes.push("There is one run a side, which cannot show how much runs differ. Measure several in turns, and add a `run` column.".to_owned());
    }
    for runs in [&mut runs.off, &mut runs.on] {
        // Runs of one value each are a series like any other, and may drift.
        if runs.iter().all(|run| run.len() == 1) {
            *runs = vec![runs.concat()];
        }
    }
    let correlation = runs.map(|runs| if let [only] = &runs[..] { unpaired::neighbour_correlation(only) } else { 0.0 });
    if correlation.off.max(correlation.on) > CORRELATED {
        notes.push(format!(
            "Neighbouring values are correlated ({:.2} off, {:.2} on), so they count as fewer independent ones.",
            correlation.off, correlation.on
        ));
    }
    let plotted = runs.map(|runs| {
        let count: usize = runs.iter().map(Vec::len).sum();
        runs.iter().flatten().copied().step_by(count.div_ceil(MOST_PLOTTED)).collect::<Vec<f64>>()
    });
    if label.higher_is_better {
        std::mem::swap(&mut runs.off, &mut runs.on);
    }
    let blocks = plotted.off.into_iter().zip(plotted.on).map(<[f64; 2]>::from).collect();
    Ok(Row { notes, blocks, ..rows::row(&analysis.name, &label, &unpaired::compare(&runs, rate), limit) })
}

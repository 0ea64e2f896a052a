//! Judges a saved run's samples again: with its own budgets, which gives its own rows, or with another.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flagcost_reports::model::{Caveat, Results, Row, Verdict};

use super::folder::{Line, SAMPLES};
use super::rows;
use super::samples::Samples;
use crate::gate;
use crate::plan::budget::Rule;
use crate::stats::{Alpha, Goal, Limit, Reading};

/// The caveats that follow from judging, and so may not hold under another budget.
const OF_JUDGING: [Caveat; 5] =
    [Caveat::NoLook, Caveat::Unwatched, Caveat::FewRuns(0), Caveat::SuspectedRareCost(0.0), Caveat::RareCost(0.0)];
const ADVICE: [Caveat; 3] = [Caveat::NeedsTime(std::time::Duration::ZERO), Caveat::NearBudget, Caveat::Imprecise];

/// The run in `folder`, judged again. A `budget` replaces those on its metric.
pub fn replay(folder: &Path, budget: Option<&Rule>) -> Result<Results> {
    let mut results = flagcost_reports::load(folder)?;
    ensure!(
        results.comparisons.iter().all(|comparison| comparison.expected.is_some()),
        "{} was saved without its blocks' numbers, so it cannot be judged again. `cargo flagcost report` still opens it",
        folder.display()
    );
    let samples = read_samples(folder)?;
    for comparison in &mut results.comparisons {
        let of_flag = samples.iter().filter(|((flag, _), _)| *flag == comparison.flag);
        let series: HashMap<_, _> = of_flag
            .flat_map(|((_, target), samples)| {
                samples
                    .series()
                    .map(move |(label, series)| ((target, &label.benchmark, &label.metric), (label, series)))
            })
            .collect();
        for row in &mut comparison.rows {
            let own = row.absolute_budget.map(Limit::Absolute).or(row.budget.map(Limit::Relative));
            let limit = budget.filter(|rule| rule.metric == row.metric).map_or(own, |rule| rule.limit);
            let judged = match (series.get(&(&row.target, &row.benchmark, &row.metric)), row.alpha) {
                (Some((label, series)), Some(alpha)) => {
                    let goal = Goal { limit, precision: None, alpha: Alpha(alpha) };
                    rows::measured(&row.target, label, series, &series.conclude(goal), goal)
                }
                _ => {
                    let is_from_blocks =
                        super::is_in_blocks(&row.metric) && !row.blocks.is_empty() && row.harness.is_some();
                    ensure!(
                        !is_from_blocks,
                        "{} has no samples of `{}`. Give the folder that measured it, such as a shard's own",
                        folder.display(),
                        row.benchmark
                    );
                    with_limit(row, limit)
                }
            };
            *row = with_caveats_of(judged, row, limit == own);
        }
        if let (Some(rule), Some(expected)) = (budget, &mut comparison.expected) {
            expected
                .rows
                .iter_mut()
                .filter(|rows| rows.metric == rule.metric)
                .for_each(|rows| rows.gated = rule.limit.is_some());
            expected.budgets.retain(|budget| budget.metric != rule.metric);
            expected.budgets.extend(crate::plan::budget::Budgets { rules: vec![rule.clone()] }.expected());
        }
    }
    Ok(gate::decide(results))
}

/// By flag and target.
fn read_samples(folder: &Path) -> Result<HashMap<(String, String), Samples>> {
    let mut samples: HashMap<_, Samples> = HashMap::new();
    for path in crate::binary::files(&folder.join(SAMPLES.folder)).filter(|path| SAMPLES.holds(path)) {
        for (line, number) in BufReader::new(std::fs::File::open(&path)?).lines().zip(1..) {
            let line: Line = serde_json::from_str(&line?)
                .with_context(|| format!("{}, line {number}: it is not a sample. Restore the file", path.display()))?;
            ensure!(
                line.saved.method.strata > 0 && line.saved.method.strata <= crate::stats::STRATA,
                "{}, line {number}: its strata are out of range",
                path.display()
            );
            samples.entry((line.flag, line.target)).or_default().add(&line.saved);
        }
    }
    Ok(samples)
}

/// A row that has no samples, against `limit`. It has no caveats yet.
fn with_limit(row: &Row, limit: Option<Limit>) -> Row {
    let label = crate::observation::Label {
        unit: row.unit.clone(),
        higher_is_better: row.higher_is_better,
        ..crate::observation::Label::new(&row.benchmark, row.metric.clone())
    };
    let off = if row.higher_is_better { row.on } else { row.off };
    let judged = rows::row(
        &row.target,
        &label,
        &Reading { off, difference: row.difference, bounds: row.difference_interval },
        limit,
    );
    Row {
        budget: judged.budget,
        absolute_budget: judged.absolute_budget,
        verdict: judged.verdict,
        notes: Vec::new(),
        caveats: Vec::new(),
        ..row.clone()
    }
}

/// `judged`, with what `saved` says of how it was measured.
fn with_caveats_of(mut judged: Row, saved: &Row, has_same_budget: bool) -> Row {
    let keeps_advice = has_same_budget || judged.verdict == Some(Verdict::Unclear);
    for (code, note) in saved.caveats.iter().zip(&saved.notes) {
        let is_among = |caveats: &[Caveat]| caveats.iter().any(|caveat| caveat.code() == code);
        if !is_among(&OF_JUDGING) && (keeps_advice || !is_among(&ADVICE)) {
            judged.caveats.push(code.clone());
            judged.notes.push(note.clone());
        }
    }
    rows::withhold_pass(&mut judged);
    Row { harness: saved.harness.clone(), ..judged }
}

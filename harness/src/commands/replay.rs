//! Judges a saved run's samples again: with its own budgets, which gives its own rows, or with another.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flagcost_reports::model::{Caveat, Counting, Results, Row, Verdict};

use crate::plan::budget::Rule;
use crate::run::folder::{Line, SAMPLES};
use crate::run::rows;
use crate::run::samples::Samples;
use judge::gate;
use judge::{Alpha, Requirement};

/// The caveats that follow from judging, and so may not hold under another budget.
const OF_JUDGING: [Caveat; 6] = [
    Caveat::NoLook,
    Caveat::Unwatched,
    Caveat::FewRuns(0),
    Caveat::FewLongRuns(0),
    Caveat::SuspectedRareCost(0.0),
    Caveat::RareCost(0.0),
];
const ADVICE: [Caveat; 3] =
    [Caveat::NeedsTime(std::time::Duration::ZERO), Caveat::NearBudget(Counting::Serves), Caveat::Imprecise];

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
            let own = rows::limit_of(row);
            let limit = budget.filter(|rule| rule.metric == row.metric).map_or(own, |rule| rule.limit);
            let judged = match (series.get(&(&row.target, &row.benchmark, &row.metric)), row.alpha) {
                (Some((label, series)), Some(alpha)) => {
                    let asked = Requirement { limit, precision: None, alpha: Alpha(alpha) };
                    rows::measured(&row.target, label, series, &series.assess(asked), asked)
                }
                _ => {
                    let is_from_blocks =
                        crate::run::is_in_blocks(&row.metric) && !row.blocks.is_empty() && row.harness.is_some();
                    ensure!(
                        !is_from_blocks,
                        "{} has no samples of `{}`. Give the folder that measured it, such as a shard's own",
                        folder.display(),
                        row.benchmark
                    );
                    rows::judged(
                        rows::with_limit(Row { notes: Vec::new(), caveats: Vec::new(), ..row.clone() }, limit),
                        [],
                    )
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
    for path in layout::binary::files(&folder.join(SAMPLES.folder)).filter(|path| SAMPLES.holds(path)) {
        for (line, number) in BufReader::new(std::fs::File::open(&path)?).lines().zip(1..) {
            let line: Line = serde_json::from_str(&line?)
                .with_context(|| format!("{}, line {number}: it is not a sample. Restore the file", path.display()))?;
            ensure!(
                line.saved.method.strata > 0 && line.saved.method.strata <= layout::STRATA,
                "{}, line {number}: its strata are out of range",
                path.display()
            );
            samples.entry((line.flag, line.target)).or_default().add(&line.saved);
        }
    }
    Ok(samples)
}

/// `row`, with what `saved` says of how it was measured.
fn with_caveats_of(mut row: Row, saved: &Row, has_same_budget: bool) -> Row {
    let keeps_advice = has_same_budget || row.verdict == Some(Verdict::Unclear);
    for (code, note) in saved.caveats.iter().zip(&saved.notes) {
        let is_among = |caveats: &[Caveat]| caveats.iter().any(|caveat| caveat.code() == code);
        if !is_among(&OF_JUDGING) && (keeps_advice || !is_among(&ADVICE)) {
            row.caveats.push(code.clone());
            row.notes.push(note.clone());
        }
    }
    rows::judged(Row { harness: saved.harness.clone(), ..row }, [])
}

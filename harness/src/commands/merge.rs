//! Joins the shards of a split run into one result.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use flagcost_reports::model::{Comparison, Outcome, Results, Shard, Stage};

use judge::gate::{self, add_new};

/// Fails unless `parts` are all the shards of one run, each once.
pub fn merge(mut parts: Vec<(PathBuf, Results)>) -> Result<Results> {
    let mut shards: Vec<(&PathBuf, &Shard)> = Vec::new();
    for (folder, part) in &parts {
        let shard = part.run.shard.as_ref().with_context(|| {
            format!("{} is not a shard. Give only results of `check --shard` or `sweep --shard`", folder.display())
        })?;
        for (other_folder, other) in &shards {
            let (a, b) = (other_folder.display(), folder.display());
            ensure!(
                (&other.plan, other.count) == (&shard.plan, shard.count),
                "{a} and {b} are shards of different runs: their sources, configuration, options or counts differ"
            );
            ensure!(
                other.index != shard.index,
                "{a} and {b} are both shard {}/{}. Give each shard once",
                shard.index,
                shard.count
            );
        }
        shards.push((folder, shard));
    }
    let count = shards.first().context("there is nothing to merge. Give the shards' folders")?.1.count;
    let missing = (1..=count).find(|index| !shards.iter().any(|(_, shard)| shard.index == *index));
    ensure!(
        missing.is_none(),
        "shard {}/{count} is missing. Run it again, and give its folder too",
        missing.unwrap_or(0)
    );

    parts.sort_by_key(|(_, part)| part.run.shard.as_ref().map(|shard| shard.index));
    let (_, mut merged) = parts.remove(0);
    for (_, part) in parts {
        merged.incomplete |= part.incomplete;
        add_new(&mut merged.errors, part.errors);
        add_new(&mut merged.notes, part.notes);
        add_new(&mut merged.run.machines, part.run.machines);
        for comparison in part.comparisons {
            match merged.comparisons.iter_mut().find(|whole| whole.flag == comparison.flag) {
                Some(whole) => join(whole, comparison),
                None => merged.comparisons.push(comparison),
            }
        }
    }
    merged.run.shard = None;
    merged.run.command = without_shard(&merged.run.command);
    merged.notes.push(format!("Merged from {count} shards. The raw samples are in their own folders."));
    // What any shard left to the others is now owed too, so nothing can fall between them.
    let expected = merged.comparisons.iter_mut().flat_map(|comparison| &mut comparison.expected);
    expected.flat_map(|expected| &mut expected.rows).for_each(|rows| rows.elsewhere = false);
    Ok(gate::decide(merged))
}

fn join(whole: &mut Comparison, part: Comparison) {
    whole.verdict = whole.verdict.max(part.verdict);
    match (&mut whole.expected, part.expected) {
        (Some(expected), Some(more)) => {
            expected.stage = if more.stage == Stage::Unfinished { more.stage } else { expected.stage };
            add_new(&mut expected.rows, more.rows);
            add_new(&mut expected.claims, more.claims);
            add_new(&mut expected.budgets, more.budgets);
        }
        (None, None) => {}
        _ => (whole.expected, whole.verdict) = (None, Outcome::Error),
    }
    whole.measuring_seconds += part.measuring_seconds;
    whole.rows.extend(part.rows);
    whole.rows.sort_by(|a, b| (&a.metric, &a.target, &a.benchmark).cmp(&(&b.metric, &b.target, &b.benchmark)));
    whole.evidence.extend(part.evidence);
    whole.code_size.extend(part.code_size);
    match (&mut whole.coverage, part.coverage) {
        (Some(coverage), Some(more)) => coverage.join(more),
        (coverage, more) => *coverage = coverage.take().or(more),
    }
    // Every shard lists all benchmarks, so all of them see the same one-sided ones and the same early failures.
    for alone in part.one_sided {
        match whole
            .one_sided
            .iter_mut()
            .find(|other| (&other.target, &other.benchmark) == (&alone.target, &alone.benchmark))
        {
            Some(other) if alone.interval.is_some() => *other = alone,
            Some(_) => {}
            None => whole.one_sided.push(alone),
        }
    }
    for failure in part.failed {
        if !whole.failed.iter().any(|other| {
            (&other.target, &other.benchmark, &other.reason) == (&failure.target, &failure.benchmark, &failure.reason)
        }) {
            whole.failed.push(failure);
        }
    }
    add_new(&mut whole.proofs, part.proofs);
    add_new(&mut whole.unavailable, part.unavailable);
    add_new(&mut whole.warnings, part.warnings);
    add_new(&mut whole.notes, part.notes);
}

fn without_shard(command: &str) -> String {
    regex::Regex::new(r" --shard[ =]\d+/\d+").map_or(command.into(), |shard| shard.replace(command, "").into_owned())
}

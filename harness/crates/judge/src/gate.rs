//! The gate: the one function from what was expected, and what arrived, to a verdict and an exit code.
//!
//! Every command that judges ends here. It does no I/O and reads no clock, and it passes only what it is shown: that the
//! sides differed, that they did the same work, and that each expected row is there or has a named reason not to be.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use flagcost_reports::model::{
    Claim, Comparison, Expected, ExpectedBudget, ExpectedRows, Failure, Instrument, Metric, Outcome, Results, Row,
    RunKind, Stage, Verdict,
};

/// The exit code of a run that could not be made, or was not completed.
pub const COULD_NOT_RUN: u8 = 2;

/// The exit code that tells a verdict.
pub fn exit_code(verdict: Outcome) -> u8 {
    match verdict {
        Outcome::Within => 0,
        Outcome::Over => 1,
        Outcome::Error => COULD_NOT_RUN,
        Outcome::Unclear => 3,
    }
}

/// `results` with their verdicts, and with all that is missing named as a failure or an error.
pub fn decide(mut results: Results) -> Results {
    // A shard has only part of the rows, so what holds of the whole is left to the merge.
    let is_whole = results.run.shard.is_none();
    results.comparisons.iter_mut().for_each(|comparison| judge(comparison, is_whole));
    let has_failed = results.comparisons.iter().any(|comparison| comparison.verdict == Outcome::Error);
    if !results.incomplete {
        let is_there = |flag: &&String| results.comparisons.iter().any(|comparison| comparison.flag == **flag);
        let lost = results.run.planned.iter().filter(|flag| !is_there(flag));
        let lost = lost.map(|flag| format!("`{flag}` was to be compared, and has no result. Run it again")).collect();
        add_new(&mut results.errors, lost);
    }
    // After a failure, rows are missing for a reason that is already named.
    if is_whole && !results.incomplete && !has_failed {
        let (errors, notes) = stale_budgets(&results.comparisons);
        add_new(&mut results.errors, errors);
        add_new(&mut results.notes, notes);
        let ungated = ungated(&results);
        add_new(&mut results.errors, ungated);
        let is_over_revisions = matches!(results.run.kind, RunKind::History | RunKind::Bisect);
        if is_over_revisions && results.comparisons.iter().all(|comparison| comparison.rows.is_empty()) {
            let error =
                "nothing was measured: these revisions do not have the flag. Check its spelling, or name later ones";
            add_new(&mut results.errors, vec![error.into()]);
        }
    }
    let worst = results.comparisons.iter().map(|comparison| comparison.verdict).max().unwrap_or(Outcome::Error);
    results.verdict = if results.incomplete || !results.errors.is_empty() { Outcome::Error } else { worst };
    results
}

/// One whole comparison with its verdict, and with all that it misses named as a failure.
pub fn decide_one(mut comparison: Comparison) -> Comparison {
    judge(&mut comparison, true);
    comparison
}

fn judge(comparison: &mut Comparison, is_whole: bool) {
    let unproved = unproved(comparison, is_whole);
    add_new(&mut comparison.failed, unproved);
    // What stands in the way of no pass is still worth reading.
    let doubts = comparison.proofs.iter().filter_map(|proof| Some((&proof.target, proof.missing.as_ref()?)));
    let doubts =
        doubts.filter(|(_, doubt)| is_whole && comparison.failed.iter().all(|failure| failure.reason != **doubt));
    let doubts = doubts.map(|(target, doubt)| format!("{target}: {doubt}.")).collect();
    add_new(&mut comparison.warnings, doubts);
    let missing = missing(comparison, is_whole);
    add_new(&mut comparison.failed, missing);
    comparison.verdict = outcome(comparison);
    comparison.overall = crate::overall::overall(&comparison.rows);
}

/// Adds those of `more` that `list` does not have yet.
pub fn add_new<T: PartialEq>(list: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

/// The worst verdict of a comparison's rows, unless something failed or it did not finish.
fn outcome(comparison: &Comparison) -> Outcome {
    let is_unfinished = match &comparison.expected {
        Some(expected) => expected.stage == Stage::Unfinished,
        // Shards from before expectations were saved tell it only by their verdict.
        None => comparison.verdict == Outcome::Error,
    };
    if is_unfinished || !comparison.failed.is_empty() {
        return Outcome::Error;
    }
    comparison.rows.iter().filter_map(|row| row.verdict).max().map_or(Outcome::Within, Outcome::from)
}

/// A failure for each claim that a finished comparison makes and has not proved.
fn unproved(comparison: &Comparison, is_whole: bool) -> Vec<Failure> {
    let Some(Expected { stage: Stage::Finished, rows, claims, .. }) = &comparison.expected else { return Vec::new() };
    let run = rows.iter().filter(|rows| rows.metric.instrument() != Instrument::Build).map(|rows| &rows.target);
    let targets: BTreeSet<&String> = run.chain(comparison.proofs.iter().map(|proof| &proof.target)).collect();
    // Sides that did not differ void every row. Other work stands only in the way of a pass.
    let worst = comparison.rows.iter().filter_map(|row| row.verdict).max();
    let may_pass = is_whole && worst.is_some_and(|verdict| verdict != Verdict::Over);
    let mut failures = Vec::new();
    for &claim in claims.iter().filter(|claim| **claim == Claim::SidesDiffered || may_pass) {
        for &target in &targets {
            let proofs = comparison.proofs.iter().filter(|proof| proof.claim == claim && proof.target == *target);
            let mut reasons: Vec<String> = proofs.clone().filter_map(|proof| proof.missing.clone()).collect();
            let is_lost = proofs.count() == 0 && comparison.failed.is_empty();
            reasons.extend(is_lost.then(|| format!("nothing shows that {claim}. Run it again")));
            let failure = |reason| Failure { target: Some(target.clone()), reason, ..Failure::default() };
            failures.extend(reasons.into_iter().map(failure));
        }
    }
    failures
}

/// An error for each flag that has no row with a budget, in a run that is meant to gate.
fn ungated(Results { comparisons, run, .. }: &Results) -> Vec<String> {
    let gates = |comparison: &Comparison| comparison.rows.iter().any(|row| row.verdict.is_some());
    if !comparisons.iter().any(gates) {
        let error = "nothing is gated: no metric that was measured has a budget. Add a [[budget]] to flagcost.toml";
        return Vec::from_iter((run.kind == RunKind::Check).then(|| error.into()));
    }
    let measured = comparisons.iter().filter(|comparison| !comparison.rows.is_empty());
    // A change is compared once for each state of each flag, and is one question all the same.
    let (changes, flags): (Vec<_>, Vec<_>) = measured.partition(|comparison| comparison.is_of_a_change());
    let change = changes.first().filter(|_| !changes.iter().copied().any(gates));
    let ungated = flags.iter().filter(|flag| !gates(flag)).chain(change);
    let error = |comparison: &&Comparison| {
        format!("`{}` is not gated: no metric that was measured for it has a budget. Give it one", comparison.flag)
    };
    ungated.filter(|_| run.kind == RunKind::Check).map(error).collect()
}

/// A failure for all that a finished comparison should have and does not, unless one already covers it.
fn missing(comparison: &Comparison, is_whole: bool) -> Vec<Failure> {
    let Some(Expected { stage: Stage::Finished, rows: expected, .. }) = &comparison.expected else { return Vec::new() };
    let rows: HashMap<_, &Row> = comparison
        .rows
        .iter()
        .map(|row| ((row.target.as_str(), &row.metric, Some(row.benchmark.as_str())), row))
        .collect();
    let failed: HashSet<_> =
        comparison.failed.iter().map(|failure| (failure.target.as_deref(), failure.benchmark.as_deref())).collect();
    let mut reasons: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for ExpectedRows { target, metric, benchmarks, gated, .. } in expected.iter().filter(|rows| !rows.elsewhere) {
        let names = benchmarks.iter().map(|name| Some(name.as_str())).chain(benchmarks.is_empty().then_some(None));
        for name in names {
            let row = match name {
                Some(_) => rows.get(&(target.as_str(), metric, name)).copied(),
                None => comparison.rows.iter().find(|row| row.target == *target && row.metric == *metric),
            };
            let has_failed = [(None, None), (Some(target.as_str()), None), (Some(target), name)]
                .iter()
                .any(|place| failed.contains(place));
            let reason = match (row, why_unavailable(comparison, metric, name)) {
                _ if has_failed => continue,
                (Some(row), _) if !(row.off.is_finite() && row.on.is_finite()) => {
                    format!("{metric} has no value on one side")
                }
                (Some(row), _) if *gated && name.is_some() && row.verdict.is_none() => {
                    format!("{metric} has a budget, and no verdict")
                }
                (Some(_), _) => continue,
                (None, Some(cause)) if *gated => format!("{metric} has a budget, but cannot be had: {cause}"),
                (None, Some(_)) => continue,
                (None, None) => format!("{metric} was expected, and was not measured. Run it again"),
            };
            reasons.entry(reason).or_default().push(name.unwrap_or(target).to_owned());
        }
    }
    let failure = |reason| Failure { reason, ..Failure::default() };
    let mut failures: Vec<Failure> =
        reasons.into_iter().map(|(reason, names)| failure(format!("{reason} ({})", few(&names)))).collect();
    if is_whole && comparison.rows.is_empty() && comparison.failed.is_empty() && failures.is_empty() {
        let reason = "nothing was measured: none of the metrics can be had here. Run `cargo flagcost doctor`, or choose other --metrics";
        failures.push(failure(reason.into()));
    }
    failures
}

fn why_unavailable<'a>(comparison: &'a Comparison, metric: &Metric, benchmark: Option<&str>) -> Option<&'a str> {
    let covers =
        |names: &[String]| names.is_empty() || benchmark.is_none_or(|wanted| names.iter().any(|name| name == wanted));
    let entry = comparison.unavailable.iter().find(|entry| entry.metric == *metric && covers(&entry.benchmarks))?;
    Some(&entry.reason)
}

/// The first few of `names`, and how many more there are.
pub fn few(names: &[String]) -> String {
    const SHOWN: usize = 3;
    match names.split_at_checked(SHOWN) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// The budgets that match no row in any comparison that has them: errors, and notes where that can be legitimate.
fn stale_budgets(comparisons: &[Comparison]) -> (Vec<String>, Vec<String>) {
    let mut budgets: Vec<(&ExpectedBudget, bool)> = Vec::new();
    for comparison in comparisons {
        for budget in comparison.expected.iter().flat_map(|expected| &expected.budgets) {
            let pattern = budget.pattern.as_deref().map(regex::Regex::new);
            let matches = |row: &Row| {
                row.metric == budget.metric
                    && pattern
                        .as_ref()
                        .is_none_or(|pattern| pattern.as_ref().is_ok_and(|pattern| pattern.is_match(&row.benchmark)))
            };
            let is_used = comparison.rows.iter().any(matches);
            match budgets.iter_mut().find(|(known, _)| *known == budget) {
                Some((_, was_used)) => *was_used |= is_used,
                None => budgets.push((budget, is_used)),
            }
        }
    }
    let (mut errors, mut notes) = (Vec::new(), Vec::new());
    for (budget, _) in budgets.into_iter().filter(|(_, is_used)| !is_used) {
        let pattern = budget.pattern.as_ref().map_or(String::new(), |pattern| format!(" for `{pattern}`"));
        let flags = if budget.flags.is_empty() { String::new() } else { format!(" under {}", budget.flags.join(", ")) };
        let stale = format!("budget on {}{pattern}{flags} matches nothing that was measured", budget.metric);
        match budget.required {
            true => errors.push(format!("the {stale}. Correct it or remove it")),
            false => notes.push(format!(
                "The {stale}. This run covers only part of flagcost.toml; a whole `check` fails if it matches nothing."
            )),
        }
    }
    (errors, notes)
}

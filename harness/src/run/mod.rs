//! The only loop: build, then measure a round, judge, and repeat until settled. It passes data between the stages.

pub mod analyze;
mod assembly;
mod comparison;
mod explain;
mod folder;
pub mod listing;
pub mod merge;
mod progress;
mod rounds;
mod rows;
mod statics;
mod sweep;
mod target;
mod terms;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use flagcost_reports::model::{Comparison, FORMAT, Outcome, Results, Run, RunKind, Shard};

use self::folder::Folder;
use self::progress::Progress;
pub use self::sweep::Combination;
use crate::build::{Builder, workspace};
use crate::home::{self, Home};
use crate::plan::Plan;
use crate::plan::budget::Rule;
use crate::process;
use crate::stats::Alpha;

/// Everything that one run is to do.
#[derive(Default)]
pub struct Job {
    pub kind: RunKind,
    /// A shell command that repeats it.
    pub command: String,
    pub plans: Vec<Plan>,
    pub seed: u64,
    pub out: Option<PathBuf>,
    pub shard: Option<Shard>,
    pub notes: Vec<String>,
    /// Budgets that would be a mistake if they matched no row.
    pub must_match: Vec<Rule>,
    pub combinations: Vec<Combination>,
}

/// What all comparisons of a run share.
struct Context<'a> {
    job: &'a Job,
    home: &'a Home,
    builder: Builder<'a>,
    folder: Folder,
    progress: Progress,
    /// Each comparison's share of the error rate.
    rate: Alpha,
}

/// Results that hold nothing yet.
pub fn begin(kind: RunKind, command: &str) -> Results {
    let started = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let run =
        Run { kind, command: command.to_owned(), version: env!("CARGO_PKG_VERSION").into(), started, ..Run::default() };
    Results {
        format: FORMAT,
        verdict: Outcome::Error,
        incomplete: false,
        comparisons: Vec::new(),
        errors: Vec::new(),
        notes: Vec::new(),
        interactions: Vec::new(),
        run,
    }
}

/// Makes the run, and saves it. Returns its results and their folder.
pub fn execute(job: &Job) -> Result<(Results, PathBuf)> {
    let mut progress = Progress::new();
    let target_directory = workspace::target_directory(&job.plans[0].build)?;
    let home = Home::lock(&target_directory, || progress.show("Waiting for another run of flagcost to finish"))?;
    home.trim()?;
    let mut results = begin(job.kind, &job.command);
    (results.incomplete, results.notes) = (true, job.notes.clone());
    (results.run.seed, results.run.shard, results.run.machines) =
        (job.seed, job.shard.clone(), vec![process::system::machine()]);
    results.notes.extend(limits_of_control(&results));

    let folder = Folder::new(
        job.out.clone().map_or_else(|| home::new_run(&target_directory, &results.run.started), Ok)?,
        results,
    )?;
    let rate = Alpha::RUN.shared(job.plans.len() * job.shard.as_ref().map_or(1, |shard| shard.count));
    let mut context = Context { job, home: &home, builder: Builder::new(&home), folder, progress, rate };
    for (index, plan) in job.plans.iter().enumerate().take_while(|_| !process::interrupted()) {
        comparison::compare(&mut context, plan, index)?;
    }

    let Context { mut folder, .. } = context;
    let results = &mut folder.results;
    results.incomplete = process::interrupted();
    results.interactions = sweep::interactions(&job.combinations, &results.comparisons);
    if job.shard.is_none()
        && results.comparisons.iter().all(|comparison| comparison.failed.is_empty())
        && !results.incomplete
    {
        results.errors.extend(job.must_match.iter().filter_map(|rule| unmatched(rule, &results.comparisons)));
    }
    conclude(results);
    folder.finish()
}

fn limits_of_control(results: &Results) -> Vec<String> {
    let limits = results.run.machines.iter().flat_map(|machine| {
        [(machine.aslr_off, "turn address randomisation off"), (machine.pinning, "pin a process to a core")]
    });
    limits
        .filter(|(able, _)| !able)
        .map(|(_, what)| format!("This machine does not let flagcost {what}, so intervals may be wider."))
        .collect()
}

fn unmatched(rule: &Rule, comparisons: &[Comparison]) -> Option<String> {
    let is_used =
        comparisons.iter().flat_map(|comparison| &comparison.rows).any(|row| rule.matches(&row.metric, &row.benchmark));
    let on = rule.benchmark.as_ref().map_or(String::new(), |pattern| format!(" for `{pattern}`"));
    // Only the types that changed have rows.
    let may_lack_rows =
        rule.limit.is_none() || (rule.metric == flagcost_reports::model::Metric::TypeSize && rule.benchmark.is_some());
    (!is_used && !may_lack_rows).then(|| {
        format!("the budget on {}{on} matches nothing that was measured. Correct it or remove it", rule.metric)
    })
}

/// The worst verdict of a comparison's rows, unless something failed.
fn outcome(comparison: &Comparison) -> Outcome {
    let verdicts = comparison.rows.iter().filter_map(|row| row.verdict).map(Outcome::from);
    verdicts.chain((!comparison.failed.is_empty()).then_some(Outcome::Error)).max().unwrap_or(Outcome::Within)
}

/// Gives the run its verdict. A gate that gates nothing must not pass.
fn conclude(results: &mut Results) {
    let worst = results.comparisons.iter().map(|comparison| comparison.verdict).max().unwrap_or(Outcome::Error);
    let gates = results.comparisons.iter().flat_map(|comparison| &comparison.rows).any(|row| row.verdict.is_some());
    if results.run.kind == RunKind::Check
        && results.run.shard.is_none()
        && worst != Outcome::Error
        && !gates
        && !results.incomplete
    {
        results.errors.push(
            "nothing is gated: no metric that was measured has a budget. Add a [[budget]] to flagcost.toml".into(),
        );
    }
    results.verdict = if results.incomplete || !results.errors.is_empty() { Outcome::Error } else { worst };
}

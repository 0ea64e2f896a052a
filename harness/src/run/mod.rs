//! The only loop: build, then measure a round, judge, and repeat until settled. It passes data between the stages.

mod advice;
mod alphas;
pub mod analyze;
mod assembly;
mod bisect;
pub mod building;
mod comparison;
mod explain;
mod folder;
mod history;
mod inventory;
pub mod merge;
mod needs;
mod record;
pub mod replay;
mod round;
mod rounds;
mod rows;
mod samples;
mod statics;
mod sweep;
mod target;
#[cfg(test)]
mod tests;
mod work_or_speed;

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use flagcost_reports::model::{FORMAT, Instrument, Metric, Noise, Outcome, Results, Run, RunKind, Shard};

pub use self::bisect::Range;
use self::folder::Folder;
pub use self::history::Points;
pub use self::sweep::Combination;
use crate::build::{Builder, revision};
use crate::home::{self, Home};
use crate::plan::Plan;
use crate::stats::Alpha;
use crate::{process, progress};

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
    pub combinations: Vec<Combination>,
    pub course: Course,
}

/// Which comparisons a job makes of its plans.
#[derive(Default)]
pub enum Course {
    #[default]
    EachPlan,
    /// Those that are not kept from an earlier run.
    History(Points),
    /// Those that the search asks for.
    Bisect(Range),
}

/// What all comparisons of a run share.
struct Context<'a> {
    job: &'a Job,
    home: &'a Home,
    builder: Builder<'a>,
    folder: Folder,
    /// Each comparison's share of the false alarms.
    alpha: Alpha,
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
    let (_showing, (home, target_directory)) = (progress::show(), building::lock(&job.plans[0])?);
    home.trim()?;
    revision::remove_abandoned_checkouts();
    let mut results = begin(job.kind, &job.command);
    (results.incomplete, results.notes) = (true, job.notes.clone());
    (results.run.seed, results.run.shard, results.run.machines) =
        (job.seed, job.shard.clone(), vec![process::system::machine()]);
    results.run.planned = job.plans.iter().map(|plan| plan.name.clone()).collect();
    (results.run.commit, results.run.clean) = revision::head(&job.plans[0].build.directory).unzip();
    results.notes.extend(limits_of_control(&results));

    let folder = Folder::new(
        job.out.clone().map_or_else(|| home::new_run(&target_directory, &results.run.started), Ok)?,
        results,
    )?;
    let alpha = Alpha::RUN.shared(job.plans.len() * job.shard.as_ref().map_or(1, |shard| shard.count));
    let mut context = Context { job, home: &home, builder: Builder::new(&home), folder, alpha };
    match &job.course {
        Course::EachPlan => {
            for (index, plan) in job.plans.iter().enumerate().take_while(|_| !process::interrupted()) {
                comparison::compare(&mut context, plan, index)?;
            }
        }
        Course::History(points) => history::run(&mut context, points)?,
        Course::Bisect(range) => bisect::run(&mut context, range)?,
    }

    let Context { mut folder, .. } = context;
    let results = &mut folder.results;
    results.incomplete = process::interrupted();
    results.interactions = sweep::interactions(&job.combinations, &results.comparisons);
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

/// Whether `metric` comes from blocks, and not from a few launches or from the build.
fn is_in_blocks(metric: &Metric) -> bool {
    metric.description().noise != Noise::Exact && is_measured_by_running(metric)
}

fn is_measured_by_running(metric: &Metric) -> bool {
    metric.instrument() != Instrument::Build
}

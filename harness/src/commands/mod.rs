//! What the commands do with comparisons: make one for each plan, follow a history, search a range, or judge saved ones.

pub mod analyze;
mod bisect;
pub mod building;
mod history;
pub mod merge;
pub mod replay;
mod sweep;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use anyhow::Result;
use flagcost_reports::model::{Results, RunKind, Shard};
use judge::Alpha;

pub use self::bisect::Range;
pub use self::history::Points;
pub use self::sweep::Combination;
use crate::build::{Builder, checkout, revision};
use crate::home;
use crate::plan::Plan;
use crate::run::folder::Folder;
pub use crate::run::folder::{begin, publish};
use crate::run::{Context, comparison};
use crate::{progress, secrets};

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

/// Makes the run, and saves it. Returns its results and their folder.
pub fn execute(job: &Job) -> Result<(Results, PathBuf)> {
    job.plans.iter().for_each(learn_secrets);
    let (_showing, (home, target_directory)) = (progress::show(), building::lock(&job.plans[0])?);
    home.trim()?;
    checkout::remove_abandoned_checkouts();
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
    let mut context = Context { home: &home, builder: Builder::new(&home), folder, alpha, planned: job.plans.len() };
    match &job.course {
        Course::EachPlan => {
            for (index, plan) in job.plans.iter().enumerate().take_while(|_| !process::interrupted()) {
                comparison::compare(&mut context, plan, index)?;
            }
        }
        Course::History(points) => history::run(&mut context, &job.plans, points)?,
        Course::Bisect(range) => bisect::run(&mut context, &job.plans[0], range)?,
    }

    let Context { mut folder, .. } = context;
    let results = &mut folder.results;
    results.incomplete = process::interrupted();
    results.interactions = sweep::interactions(&job.combinations, &results.comparisons);
    folder.finish()
}

/// Those that flagcost.toml gives to a plan.
fn learn_secrets(Plan { sides, build, work, .. }: &Plan) {
    sides.off.env.iter().chain(&sides.on.env).for_each(|(name, value)| secrets::learn_variable(name, value));
    let programs =
        work.programs.iter().flat_map(|program| program.lines().chain(&program.ready).chain(&program.arguments));
    programs.chain(&build.command).chain(&sides.off.value).chain(&sides.on.value).for_each(|line| secrets::learn(line));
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

//! `history` and `bisect`: the jobs that go through a project's commits.

use anyhow::{Context, Result};
use flagcost_reports::model::RunKind;

use super::arguments::{Bisect, History};
use super::compare;
use super::request::Request;
use crate::build::commits;
use crate::commands::{Course, Job, Points, Range};
use crate::plan::Flag;

const MOST_REVISIONS: usize = 200;

pub fn history(arguments: &History) -> Result<Job> {
    let request = Request::of(&arguments.common)?;
    let flag = compare::flag(&arguments.switch, &request)?.context("name the flag, such as with --feature")?;
    let plan = compare::plan(&flag, &request, &arguments.common)?;
    let revisions = commits::listed(&plan.build.directory, &arguments.revisions, MOST_REVISIONS)?;
    let plans = revisions.iter().map(|commit| plan.at(commit)).collect();
    let job = request.job(RunKind::History, plans, &arguments.common.criteria, &arguments.common.output);
    Ok(Job { course: Course::History(Points { revisions, folder: arguments.points.clone() }), ..job })
}

pub fn bisect(arguments: &Bisect) -> Result<Job> {
    let request = Request::of(&arguments.common)?;
    let ends = commits::ends(&arguments.range)
        .with_context(|| format!("`{}` is no range. Write it as GOOD..BAD, such as v1.0..HEAD", arguments.range))?;
    let flag = compare::flag(&arguments.switch, &request)?;
    let plan = compare::plan(flag.as_ref().unwrap_or(&Flag::Base(ends[0].into())), &request, &arguments.common)?;
    let range = Range { commits: commits::line(&plan.build.directory, ends)?, has_flag: flag.is_some() };
    let job = request.job(RunKind::Bisect, vec![plan], &arguments.common.criteria, &arguments.common.output);
    Ok(Job { course: Course::Bisect(range), ..job })
}

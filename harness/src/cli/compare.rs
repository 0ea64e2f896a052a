//! `compare`: the job for one flag.

use anyhow::{Context, Result, anyhow};
use flagcost_reports::model::{RunKind, Sides};

use super::arguments::Compare;
use super::request::Request;
use crate::plan::Flag;
use crate::plan::config::FlagEntry;
use crate::run::Job;

pub fn job(arguments: &Compare) -> Result<Job> {
    let request = Request::of(&arguments.common)?;
    let values = arguments.values.as_ref().map(|values| match values.split(',').collect::<Vec<_>>()[..] {
        [off, on] => Ok(Flag::Values(Sides { off: off.into(), on: on.into() })),
        _ => Err(anyhow!("--values takes two, as in OFF,ON. For more, use `sweep`")),
    });
    let flags = [
        arguments.feature.clone().map(Flag::Feature),
        arguments.cfg.clone().map(Flag::Cfg),
        arguments.env.clone().map(|(name, value)| Flag::Env { name, value }),
        arguments.preload.as_ref().map(|library| request.library(library)).transpose()?,
        arguments.base.clone().map(Flag::Base),
        values.transpose()?,
    ];
    let flag = flags.into_iter().flatten().next().context("name the flag, such as with --feature")?;
    // Two values say nothing about what they are values of, once the commands are typed.
    let is_listed = |listed: &&FlagEntry| {
        listed.flag == flag && !(matches!(flag, Flag::Values(_)) && arguments.common.work.run.is_some())
    };
    let listed = request.config.flags.iter().find(is_listed);
    let plan =
        request.options(listed).plan(listed.map_or(flag.name(), |listed| listed.name.clone()), &flag, &request.here)?;
    Ok(request.job(RunKind::Compare, vec![plan], &arguments.common.criteria, &arguments.common.output))
}

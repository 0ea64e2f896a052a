//! `compare`: the job for one flag.

use anyhow::{Context, Result, anyhow};
use flagcost_reports::model::{RunKind, Sides};

use super::arguments::Compare;
use super::setting::Setting;
use crate::config::Listed;
use crate::plan::Flag;
use crate::run::Job;

pub fn job(arguments: &Compare) -> Result<Job> {
    let setting = Setting::of(&arguments.common)?;
    let values = arguments.values.as_ref().map(|values| match values.split(',').collect::<Vec<_>>()[..] {
        [off, on] => Ok(Flag::Values(Sides { off: off.into(), on: on.into() })),
        _ => Err(anyhow!("--values takes two, as in OFF,ON. For more, use `sweep`")),
    });
    let flags = [
        arguments.feature.clone().map(Flag::Feature),
        arguments.cfg.clone().map(Flag::Cfg),
        arguments.env.clone().map(|(name, value)| Flag::Env { name, value }),
        arguments.preload.as_ref().map(|library| setting.library(library)).transpose()?,
        arguments.base.clone().map(Flag::Base),
        values.transpose()?,
    ];
    let flag = flags.into_iter().flatten().next().context("name the flag, such as with --feature")?;
    // Two values say nothing about what they are values of, once the commands are typed.
    let is_listed = |listed: &&Listed| {
        listed.flag == flag && !(matches!(flag, Flag::Values(_)) && arguments.common.work.run.is_some())
    };
    let listed = setting.config.flags.iter().find(is_listed);
    let plan =
        setting.options(listed).plan(listed.map_or(flag.name(), |listed| listed.name.clone()), &flag, &setting.here)?;
    Ok(setting.job(RunKind::Compare, vec![plan], &arguments.common.answer, &arguments.common.output))
}

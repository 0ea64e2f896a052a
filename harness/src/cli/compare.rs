//! `compare` and `build`: the plan for one flag.

use anyhow::{Context, Result, anyhow};
use flagcost_reports::model::{RunKind, Sides};

use super::arguments::{Common, Compare, Switch};
use super::request::Request;
use crate::commands::{self, Job};
use crate::plan::config::FlagEntry;
use crate::plan::{Flag, Plan};

pub fn job(arguments: &Compare) -> Result<Job> {
    let request = Request::of(&arguments.common)?;
    let flag = flag(&arguments.switch, &request)?.or(arguments.base.clone().map(Flag::Base));
    let plan = plan(&flag.context("name the flag, such as with --feature")?, &request, &arguments.common)?;
    Ok(request.job(RunKind::Compare, vec![plan], &arguments.common.criteria, &arguments.common.output))
}

pub fn build(arguments: &Compare) -> Result<String> {
    let folder = arguments.common.output.out.as_ref().context("say where the executables go, with --out")?;
    process::catch_interrupts()?;
    let written = commands::building::export(&job(arguments)?.plans[0], folder)?;
    Ok(written.iter().map(|path| format!("Wrote {}.\n", path.display())).collect())
}

pub fn flag(switch: &Switch, request: &Request) -> Result<Option<Flag>> {
    let values = switch.values.as_ref().map(|values| match values.split(',').collect::<Vec<_>>()[..] {
        [off, on] => Ok(Flag::Values(Sides { off: off.into(), on: on.into() })),
        _ => Err(anyhow!("--values takes two, as in OFF,ON. For more, use `sweep`")),
    });
    let flags = [
        switch.feature.clone().map(Flag::Feature),
        switch.cfg.clone().map(Flag::Cfg),
        switch.env.clone().map(|(name, value)| Flag::Env { name, value }),
        switch.preload.as_ref().map(|library| request.library(library)).transpose()?,
        switch.rustflags.clone().map(Flag::Rustflags),
        (!switch.cargo_config.is_empty()).then(|| Flag::CargoConfig(switch.cargo_config.clone())),
        values.transpose()?,
    ];
    Ok(flags.into_iter().flatten().next())
}

/// The plan for `flag`, with the settings that flagcost.toml has for it.
pub fn plan(flag: &Flag, request: &Request, common: &Common) -> Result<Plan> {
    // Two values say nothing about what they are values of, once the commands are typed.
    let is_typed = matches!(flag, Flag::Values(_)) && (common.work.run.is_some() || common.work.serve.is_some());
    let listed: Option<&FlagEntry> = request.config.flags.iter().find(|listed| listed.flag == *flag && !is_typed);
    request.options(listed).plan(listed.map_or(flag.name(), |listed| listed.name.clone()), flag, &request.here)
}

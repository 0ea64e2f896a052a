//! `check`: the job for every flag of flagcost.toml, and for a pull request's change.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use flagcost_reports::model::{RunKind, Shard, Side};

use super::arguments::{Build, Check, Work};
use super::request::Request;
use crate::build::revision;
use crate::commands::Job;
use crate::fault::nearest;
use crate::plan::config::{Config, FILE_NAME, FlagEntry};
use crate::plan::options::Options;
use crate::plan::{Flag, Plan};
use layout::digest;

pub fn job(arguments: &Check) -> Result<Job> {
    let request = Request::new(&arguments.project, &Build::default(), &Work::default(), &arguments.criteria)?;
    let config = &request.config;
    let (file, text) = config
        .source
        .as_ref()
        .with_context(|| format!("there is no {FILE_NAME} here or above. Write one with `cargo flagcost init`"))?;
    let names = || config.flags.iter().map(|listed| listed.name.as_str());
    if let Some(name) = arguments.flag.iter().find(|name| !names().any(|listed| listed == *name)) {
        bail!("{FILE_NAME} has no flag `{name}`. {}", nearest(name, names()));
    }
    let chosen: Vec<&FlagEntry> = config
        .flags
        .iter()
        .filter(|listed| arguments.flag.is_empty() || arguments.flag.contains(&listed.name))
        .collect();
    let mut plans = chosen
        .iter()
        .map(|listed| request.options(Some(listed)).plan(listed.name.clone(), &listed.flag, &request.here))
        .collect::<Result<Vec<_>>>()?;
    let directory = file.parent().unwrap_or(file);
    let mut notes = Vec::new();
    let mut base_commit = None;
    if let Some(base) = &arguments.base {
        base_commit = Some(revision::commit(directory, base)?);
        plans.extend(revision_plans(&request, &chosen, base)?);
        notes = changed_flags(config, file, base);
    }
    ensure!(!plans.is_empty(), "nothing is gated: {FILE_NAME} lists no flag. Add a [[flag]], or give --base");

    let mut job = request.job(RunKind::Check, plans, &arguments.criteria, &arguments.output);
    job.notes = notes;
    // A budget must match a row, unless this run leaves out some of the work or of the flags that it is for.
    let is_checked = |flag: &String| chosen.iter().any(|entry| entry.name == *flag);
    for rule in job.plans.iter_mut().flat_map(|plan| &mut plan.criteria.budgets.rules) {
        let has_all_its_flags =
            if rule.flags.is_empty() { chosen.len() == config.flags.len() } else { rule.flags.iter().all(is_checked) };
        rule.required |= has_all_its_flags && arguments.criteria.filter.is_none();
    }
    job.shard = arguments.shard.map(|(index, count)| {
        let asked: Vec<_> = job.plans.iter().map(|plan| (&plan.name, &plan.work, &plan.criteria)).collect();
        let plan =
            digest::stable(&(env!("CARGO_PKG_VERSION"), text, asked, base_commit, revision::fingerprint(directory)));
        Shard { index, count, plan }
    });
    Ok(job)
}

/// For each flag, the revision against the working tree with the flag off, and with it on.
fn revision_plans(request: &Request, flags: &[&FlagEntry], base: &str) -> Result<Vec<Plan>> {
    let revision = Flag::Base(base.to_owned());
    if flags.is_empty() {
        return Ok(vec![request.options(None).plan(revision.name(), &revision, &request.here)?]);
    }
    let mut plans: Vec<Plan> = Vec::new();
    for (listed, state) in flags.iter().flat_map(|listed| Side::BOTH.map(|state| (listed, state))) {
        // A flag's own budgets say what the flag may cost, not how much slower a change may make it.
        let options = Options { budgets: request.options(None).budgets, ..request.options(Some(listed)) };
        let name = format!("{} with {} {state}", revision.name(), listed.name);
        let mut plan = options.plan_variants(name, &request.here, |variant, side| {
            listed.flag.apply(variant, state);
            revision.apply(variant, side);
        })?;
        plan.may_be_new = true;
        plan.own_features = listed.options.features.clone().filter(|_| state == Side::On).unwrap_or_default();
        plan.own_features
            .retain(|name| !request.config.defaults.features.iter().flatten().any(|common| common == name));
        // A flag that is off anyway leaves the plain build, which every such flag shares, and which a new flag has too.
        if state == Side::Off && crate::build::is_plain_build(&plan) {
            plan = options.plan(format!("{} with flags off", revision.name()), &revision, &request.here)?;
            plan.may_be_new = true;
        }
        let measures =
            |plan: &Plan| (plan.sides.clone(), plan.build.clone(), plan.work.clone(), format!("{:?}", plan.criteria));
        if !plans.iter().any(|other| measures(other) == measures(&plan)) {
            if plans.iter().any(|other| other.name == plan.name) {
                plan.name = format!("{} with {} off", revision.name(), listed.name);
            }
            plans.push(plan);
        }
    }
    Ok(plans)
}

/// Notes on the flags that the file has gained and lost since `base`.
fn changed_flags(config: &Config, file: &Path, base: &str) -> Vec<String> {
    let before = revision::file_at(file, base).and_then(|text| Config::parse(file, text).ok()).unwrap_or_default();
    let only_in = |one: &Config, other: &Config, what: &str| {
        let names: Vec<&str> = one
            .flags
            .iter()
            .map(|listed| listed.name.as_str())
            .filter(|name| !other.flags.iter().any(|listed| listed.name == *name))
            .collect();
        (!names.is_empty()).then(|| format!("Flags that are {what} since {base}: {}.", names.join(", ")))
    };
    [only_in(config, &before, "new"), only_in(&before, config, "gone")].into_iter().flatten().collect()
}

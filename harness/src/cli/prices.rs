//! `sweep --all-features`: the job that prices each feature of a package.

use anyhow::{Result, ensure};
use flagcost_reports::model::RunKind;

use super::arguments::Sweep;
use super::request::Request;
use super::sweep::MOST_VARIANTS;
use crate::build::is_default_feature;
use crate::build::workspace::{self, Workspace};
use crate::commands::Job;
use crate::plan::Flag;

/// Each feature is switched alone, as `compare` would switch it. So one that cannot be does not spoil the rest.
pub fn job(arguments: &Sweep, request: &Request) -> Result<Job> {
    let options = request.options(None);
    let plain = options.plan_one_side(&request.here);
    let workspace = Workspace::load(&workspace::manifest(&plain.build)?)?;
    let package = workspace.package(plain.build.package.as_deref(), &[], &plain.work)?;
    let features: Vec<&String> =
        package.features.keys().filter(|name| *name != "default" && !plain.build.features.contains(name)).collect();
    ensure!(!features.is_empty(), "{} has no feature to price. Choose another package with -p", package.name);
    ensure!(
        features.len() <= MOST_VARIANTS,
        "{} has {} features, and a sweep has at most {MOST_VARIANTS} variants. Name some with --feature",
        package.name,
        features.len()
    );
    let plan = |name: &&String| {
        let mut plan = options.plan((*name).clone(), &Flag::Feature((*name).clone()), &request.here)?;
        plan.build.package = Some(package.name.to_string());
        Ok(plan)
    };
    let plans = features.iter().map(plan).collect::<Result<_>>()?;
    let mut job = request.job(RunKind::Sweep, plans, &arguments.common.criteria, &arguments.common.output);
    let defaults = features.iter().filter(|name| !plain.build.no_default_features && is_default_feature(package, name));
    let defaults: Vec<&str> = defaults.map(|name| name.as_str()).collect();
    job.notes.extend(
        (!defaults.is_empty()).then(|| format!("Default features, priced by removing them: {}.", defaults.join(", "))),
    );
    Ok(job)
}

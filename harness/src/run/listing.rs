//! Builds one side of a project and lists its benchmarks, without comparing anything.

use anyhow::{Result, bail};
use flagcost_reports::model::{Side, Sides};

use super::comparison::settings;
use super::progress::Progress;
use crate::build::{Builder, workspace};
use crate::harnesses::Harness;
use crate::home::Home;
use crate::plan::Plan;

/// The names of the benchmarks in each target.
pub fn benchmarks(plan: &Plan) -> Result<Vec<(String, Vec<String>)>> {
    let mut progress = Progress::new();
    let home = Home::lock(&workspace::target_directory(&plan.build)?, || {
        progress.show("Waiting for another run of flagcost to finish")
    })?;
    progress.show("building the benchmarks");
    let mut targets = Vec::new();
    for executable in Builder::new(&home).side(plan, Side::On)?.executables {
        progress.show(&format!("listing {}", executable.name));
        let sides = Sides::new(|_| executable.clone());
        let harness = Harness::choose(&sides, plan.criteria.harness.as_deref());
        let listing = harness.open(sides, 0, settings(plan, &home)?).list(Side::On)?;
        if let Some(fault) = listing.faults.into_iter().find(|fault| fault.0.benchmark.is_none()) {
            bail!(fault);
        }
        targets.push((executable.name, listing.benchmarks.into_iter().map(|benchmark| benchmark.name).collect()));
    }
    Ok(targets)
}

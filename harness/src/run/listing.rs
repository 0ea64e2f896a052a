//! Builds one side of a project and lists its benchmarks, without comparing anything.

use anyhow::{Result, bail};
use flagcost_reports::model::{Side, Sides};

use super::comparison::settings;
use super::progress::Progress;
use crate::build::{Builder, workspace};
use crate::fault::Fault;
use crate::harnesses::{self, Findings};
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
        let mut found = Findings::default();
        let listed = harnesses::open(Sides::new(|_| executable.clone()), settings(plan, &home, 0)?, &mut found)?
            .survey(&mut found)?;
        if let Some(failure) = found.failed.into_iter().find(|failure| failure.benchmark.is_none()) {
            bail!(Fault(failure));
        }
        targets.push((executable.name, listed.on.into_iter().map(|benchmark| benchmark.name).collect()));
    }
    Ok(targets)
}

//! The commands that build a project and compare nothing: to list its benchmarks, to export them, or to try a flag.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flagcost_reports::model::{Side, Sides};

use crate::build::{self, Builder, Built, workspace};
use crate::fault::OnSide;
use crate::harnesses::Harness;
use crate::home::Home;
use crate::plan::Plan;
use crate::progress;
use crate::run::listing::settings;

/// flagcost's folder for the project of `plan`, once no other run has it.
pub(super) fn lock(plan: &Plan) -> Result<(Home, PathBuf)> {
    let target_directory = workspace::target_directory(&plan.build)?;
    let home = Home::lock(&target_directory, || progress::stage("waiting for another run of flagcost to finish"))?;
    Ok((home, target_directory))
}

/// The names of the benchmarks in each target, unless only running it would tell.
pub fn benchmarks(plan: &Plan) -> Result<Vec<(String, Option<Vec<String>>)>> {
    let (_showing, (home, _)) = (progress::show(), lock(plan)?);
    progress::stage("building the benchmarks");
    let mut targets = Vec::new();
    for executable in Builder::new(&home).side(plan, Side::On)?.executables {
        progress::stage(&format!("listing {}", executable.name));
        let sides = Sides::new(|_| executable.clone());
        let harness = Harness::choose(&sides, plan.criteria.harness.as_deref());
        targets.push((executable.name, harness.open(sides, 0, settings(plan, &home)?).names(Side::On)?));
    }
    Ok(targets)
}

fn both_sides(plan: &Plan, builder: &mut Builder<'_>) -> Result<Sides<Built>> {
    progress::subject(&plan.name);
    let built = Sides::try_new(|side| {
        progress::stage(&format!("building flag {side}"));
        builder.side(plan, side).on_side(side)
    })?;
    build::compiler::prove(plan, built.map(|built| &built.settings))?;
    Ok(built)
}

/// Copies each side's executables into `off` and `on` under `folder`. Returns their paths.
pub fn export(plan: &Plan, folder: &Path) -> Result<Vec<PathBuf>> {
    let (_showing, (home, _)) = (progress::show(), lock(plan)?);
    let (built, mut copies) = (both_sides(plan, &mut Builder::new(&home))?, Vec::new());
    for side in Side::BOTH {
        for executable in built[side].executables.iter().filter(|found| found.path.starts_with(&built[side].folder)) {
            let copy = folder.join(side.to_string()).join(executable.path.file_name().unwrap_or_default());
            std::fs::create_dir_all(copy.with_file_name(""))
                .and_then(|()| std::fs::copy(&executable.path, &copy))
                .with_context(|| format!("cannot write {}; choose another --out", copy.display()))?;
            copies.push(copy);
        }
    }
    ensure!(!copies.is_empty(), "nothing was built. Name the work with --bench, --bin or --example");
    Ok(copies)
}

/// The targets that build on both sides of `plan`. Fails if there is none.
pub fn shared_targets(plan: &Plan) -> Result<Vec<String>> {
    let (_showing, (home, _)) = (progress::show(), lock(plan)?);
    let built = both_sides(plan, &mut Builder::new(&home))?;
    let is_shared = |name: &String| built.off.executables.iter().any(|executable| executable.name == *name);
    let shared: Vec<String> =
        built.on.executables.iter().map(|executable| executable.name.clone()).filter(is_shared).collect();
    ensure!(!shared.is_empty(), "every benchmark requires it, so there is nothing to compare with");
    Ok(shared)
}

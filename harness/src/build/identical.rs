//! Tells when the two sides of an executable are one program started one way, and so need no timing.

use std::path::Path;

use flagcost_reports::model::Sides;

use super::{Built, revision};
use crate::executable::Executable;
use crate::plan::{Plan, Program};
use layout::binary;

/// Any doubt means that they are not.
pub fn are(plan: &Plan, built: &Sides<Built>, executables: &Sides<Executable>) -> bool {
    let Sides { off, on } = &plan.sides;
    // An interpreter is the same file on both sides, whatever it runs.
    let was_built =
        executables.off.path.starts_with(&built.off.folder) && executables.on.path.starts_with(&built.on.folder);
    // A value may also reach a command through its variables, its folder or its launcher, and so may other commands.
    let takes_the_value =
        |program: &Program| program.mentions("{flag}") || program.prepare.is_some() || program.load.is_some();
    let starts_alike = off.env == on.env
        && off.preload == on.preload
        && executables.off.arguments == executables.on.arguments
        && plan.work.prepare.is_none()
        && !plan.work.programs.iter().any(takes_the_value);
    if !was_built || !starts_alike || built.off.folder == built.on.folder {
        return false;
    }
    let agree = |digest: &dyn Fn(&Built, &Executable) -> anyhow::Result<u64>| {
        Sides::try_new(|side| digest(&built[side], &executables[side])).is_ok_and(|digests| digests.off == digests.on)
    };
    let companions = |built: &Built, _: &Executable| {
        let digests: anyhow::Result<Vec<u64>> = built.run_time_inputs.iter().map(|path| digest(path)).collect();
        Ok(layout::digest::of(&digests?))
    };
    let reads_the_same_files = || match (&off.revision, &on.revision) {
        (Some(base), later) if later.as_ref() != Some(base) => {
            plan.build.command.is_none()
                && revision::only_sources_changed(&plan.build.directory, base, later.as_deref())
        }
        (off, on) => off == on,
    };
    agree(&|_, executable| binary::run_time_digest(&executable.path)) && agree(&companions) && reads_the_same_files()
}

fn digest(path: &Path) -> anyhow::Result<u64> {
    if path.is_dir() { binary::folder_digest(path) } else { binary::run_time_digest(path) }
}

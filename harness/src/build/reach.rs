//! Refuses a flag that cannot reach the work. Its sides would be the same, and it would pass without being measured.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use flagcost_reports::model::{Side, Sides};

use super::Built;
use crate::executable::{Executable, Role};
use crate::fault::Fault;
use crate::plan::{Plan, Source};
use layout::binary::{self, symbols::Traits};
use process::watch::Watch;

/// The variables that steer a build. A name that ends in `_` stands for all that begin with it.
const READ_BY_BUILDS: [&str; 19] = [
    "CARGO_BUILD_",
    "CARGO_ENCODED_RUSTFLAGS",
    "CARGO_FEATURE_",
    "CARGO_INCREMENTAL",
    "CARGO_PROFILE_",
    "CARGO_TARGET_",
    "CARGO_UNSTABLE_",
    "RUSTC",
    "RUSTC_",
    "RUSTFLAGS",
    "RUSTUP_TOOLCHAIN",
    "CC",
    "CFLAGS",
    "CPPFLAGS",
    "CXX",
    "CXXFLAGS",
    "LDFLAGS",
    "TARGET_CC",
    "TARGET_CFLAGS",
];

/// Fails if a target that was named is on neither side. Returns notes on those that neither side could build.
pub fn left_out(built: &Sides<Built>) -> Result<Vec<String>> {
    let on_both = built.on.left_out.iter().filter(|(name, _)| built.off.left_out.contains_key(*name));
    let note = |(name, left_out): (&String, &super::LeftOut)| {
        ensure!(!left_out.is_mistake, "{}", left_out.reason);
        Ok(format!("{name} was not measured: {}.", left_out.reason))
    };
    on_both.map(note).collect()
}

/// Takes out of both sides the targets that nobody named and that either could not build. Returns a warning for each.
///
/// Fails if the flag is what breaks one.
pub fn drop_unbuilt(built: &mut Sides<Built>) -> Result<Vec<String>> {
    let builds_off =
        |name: &String| built.off.executables.iter().any(|found| found.role == Role::Bench && found.name == *name);
    if let Some((name, error)) = built.on.unbuilt.iter().find(|(name, _)| builds_off(name)) {
        let reason = format!("the build failed for {name}, which builds on the other side");
        return Err(Fault::new(reason, error.clone()).on(Side::On).into());
    }
    let unbuilt: BTreeMap<String, String> =
        built.off.unbuilt.clone().into_iter().chain(built.on.unbuilt.clone()).collect();
    for side in Side::BOTH {
        built[side].executables.retain(|found| found.role != Role::Bench || !unbuilt.contains_key(&found.name));
    }
    let warn = |(name, error)| {
        format!(
            "{name} was skipped, as `cargo bench` would skip it. With its required features it does not build: {error}"
        )
    };
    Ok(unbuilt.into_iter().map(warn).collect())
}

/// Fails if the flag is a variable that only a build reads, and some of the work does no building.
pub fn variables(plan: &Plan, built: &Built) -> Result<()> {
    let switched = plan.sides.on.env.iter().filter(|(name, value)| plan.sides.off.env.get(*name) != Some(value));
    for (name, value) in switched {
        let is_of = |known: &&str| name == known || (known.ends_with('_') && name.starts_with(known));
        if !READ_BY_BUILDS.iter().any(is_of) && !built.read_by_the_build.contains(name) {
            continue;
        }
        if let Some(executable) = built.executables.iter().find(|executable| !could_read(executable, name)) {
            bail!(
                "{name} is read by the build, and --env sets it only when {} runs, where it does nothing. Use --rustflags or --cargo-config, or build each side with it, as in --values ,{} --build '{name}={{flag}} cargo build --release --target-dir {{dir}}' --run '{{dir}}/release/PROGRAM'",
                executable.name,
                process::shell_line([value]),
            );
        }
    }
    Ok(())
}

/// Whether the executable has the variable's name in it, or may start a build.
fn could_read(executable: &Executable, variable: &str) -> bool {
    let may_build = || Traits::read(&executable.path).is_none_or(|traits| traits.starts_programs || !traits.dynamic);
    // Two letters are in any file by chance.
    (variable.len() > 3 && binary::holds(&executable.path, variable)) || (executable.role != Role::Bench && may_build())
}

/// Watches whether a command reads any file that its side alone has.
pub struct OwnFiles {
    watch: Watch,
    refusal: String,
}

impl OwnFiles {
    /// `None` where the flag reaches the command some other way, or the system cannot watch.
    pub fn watch(plan: &Plan, built: &Sides<Built>, executables: &Sides<Executable>) -> Option<OwnFiles> {
        let program = plan
            .work
            .programs
            .iter()
            .find(|program| program.name == executables.on.name && executables.on.role != Role::Bench)?;
        let Source::Command(line) = &program.source else { return None };
        let Sides { off, on } = &plan.sides;
        let has_value = off.value != on.value && program.mentions("{flag}");
        if has_value || off.env != on.env || off.preload != on.preload {
            return None;
        }
        // The working tree is everyone's. A command that depends on the revision reads something of the base's.
        let is_revision = off.revision != on.revision;
        let sides = if is_revision { &Side::BOTH[..1] } else { &Side::BOTH };
        let folders: BTreeSet<_> = sides
            .iter()
            .flat_map(|side| {
                built[*side].own_folders.iter().chain(built[*side].checkout.iter().filter(|_| is_revision))
            })
            .cloned()
            .collect();
        if folders.iter().any(|folder| executables.off.path.starts_with(folder)) {
            return None;
        }
        let remedy = match built.on.programs.first() {
            _ if is_revision => {
                "uses no file of the base revision, so both sides would do the same. Give paths relative to the project, which lead into each side's own copy, or `{dir}/NAME` for a program that cargo builds".to_owned()
            }
            Some(Executable { name, .. }) => format!("runs none of the programs that were built. Write `{{dir}}/{name}` in it"),
            None => "uses nothing that was built for its side, so both sides would do the same. Run something from `{dir}`, or put `{flag}` in it".to_owned(),
        };
        Some(OwnFiles {
            watch: Watch::start(&Vec::from_iter(folders))?,
            refusal: format!("the command `{line}` {remedy}"),
        })
    }

    /// What is wrong if it did not, now that it has run on both sides.
    pub fn unused(self) -> Option<String> {
        (!self.watch.saw_a_file_read()).then_some(self.refusal)
    }
}

//! Proves that a flag is in the state that its side asks for. Otherwise both sides could be one build.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::cargo::{Cargo, Messages};
use super::cfg_use::{Cfg, Use};
use super::features::Selection;
use super::package::Features;
use super::sources::Sources;
use super::units::Units;
use super::workspace::Feature;
use crate::executable::{Executable, Role};
use crate::fault::Fault;
use crate::plan::Variant;
use layout::binary::symbols::Traits;

/// Fails unless the variant's features are as it asks, and the cfgs that it turns off are unset, in a build with `selection`.
pub fn flags(
    cargo: &Cargo<'_>,
    variant: &Variant,
    features: &Features,
    selection: &Selection,
    messages: &Messages,
) -> Result<()> {
    let units = messages.units();
    features.switched.iter().try_for_each(|(switched, on)| feature(cargo, selection, &units, switched, *on))?;
    variant.cfgs.iter().filter(|(_, on)| !**on).try_for_each(|(cfg, _)| cfg_is_unset(cargo, messages, cfg))
}

/// Fails unless `feature` is `on`, or off, in the units that were built.
fn feature(cargo: &Cargo<'_>, selection: &Selection, units: &Units, feature: &Feature, on: bool) -> Result<()> {
    let Feature { spelling, owner, name, .. } = feature;
    match (units.version_with(feature), on) {
        (None, true) => bail!(
            "`{spelling}` is off in both builds: what is measured does not use {owner} with it. Check the package and the target"
        ),
        (Some(version), false) => {
            let mut tree = cargo.command("tree", selection)?;
            let tree = process::read(tree.args([
                "--edges=features,normal,dev",
                "--prefix=depth",
                "--no-dedupe",
                "--invert",
                &format!("{owner}@{version}"),
            ]));
            let causes = causes(&tree.unwrap_or_default(), owner, name);
            let by = if causes.is_empty() { "a dependency".into() } else { Vec::from_iter(causes).join(" and by ") };
            bail!(
                "`{spelling}` is on in both builds: it is turned on by {by}. Use `default-features = false` there, or leave the feature out"
            )
        }
        _ => Ok(()),
    }
}

/// The packages that ask for a feature, from `cargo tree --invert --prefix depth`.
fn causes(tree: &str, owner: &str, feature: &str) -> BTreeSet<String> {
    let wanted = format!("{owner} feature \"{feature}\"");
    let mut causes = BTreeSet::new();
    let mut path: Vec<&str> = Vec::new();
    for line in tree.lines() {
        let text = line.trim_start_matches(|c: char| c.is_ascii_digit());
        let Ok(depth) = line[..line.len() - text.len()].parse::<usize>() else { continue };
        path.truncate(depth);
        path.push(text.trim_end_matches(" (command-line)"));
        // The first package on the way down from the feature is the one that asks for it.
        if let Some(start) = path.iter().position(|step| *step == wanted)
            && let [through @ .., last] = &path[start + 1..]
            && through.iter().all(|step| step.starts_with(&format!("{owner} feature ")))
            && !last.starts_with(&format!("{owner} feature "))
        {
            let package = if last.contains(" feature ") { last } else { last.split(' ').next().unwrap_or(last) };
            causes.insert(through.last().map_or(package.to_owned(), |step| format!("{package} (through {step})")));
        }
    }
    causes
}

/// Fails if a `--cfg` that is to be off is set anyway.
fn cfg_is_unset(cargo: &Cargo<'_>, messages: &Messages, cfg: &str) -> Result<()> {
    let flags = cargo.config.rustflags(cargo.config.host_triple()?)?.unwrap_or_default().flags;
    let in_flags = flags.windows(2).any(|two| two == ["--cfg", cfg]) || flags.contains(&format!("--cfg={cfg}"));
    ensure!(!in_flags, "`{cfg}` is set in both builds, by RUSTFLAGS or cargo's configuration. Take it out there");
    let by_script = messages
        .scripts
        .iter()
        .any(|script| script.package_id == cargo.package.id && script.cfgs.iter().any(|found| found == cfg));
    ensure!(
        !by_script,
        "`{cfg}` is set in both builds, by the build script of {}. Switch what the script reads instead",
        cargo.package.name
    );
    Ok(())
}

/// The error for a cfg that nothing tests. In an earlier revision, it means that the flag is new.
#[derive(Debug, thiserror::Error)]
#[error(
    "no source file of the build mentions `{0}` in a cfg, so both sides are the same. Check its spelling and its value"
)]
pub struct UntestedCfg(String);

/// Fails unless some source of the `builds` of one side, or some dependency's condition, tests each cfg that is on.
pub fn cfgs_are_tested(cargo: &Cargo<'_>, variant: &Variant, builds: &[Messages]) -> Result<()> {
    for (text, _) in variant.cfgs.iter().filter(|(_, on)| **on && !builds.is_empty()) {
        let (cfg, mut found) = (Cfg::new(text), Use::default());
        let files: BTreeSet<_> =
            builds.iter().flat_map(|messages| Sources::of(messages, cargo.workspace.root()).files).collect();
        let sources = || files.iter().filter_map(|file| std::fs::read_to_string(file).ok());
        sources()
            .filter(|source| source.contains(cfg.name) || source.contains(&cfg.variable()))
            .for_each(|source| cfg.scan(&source, &mut found));
        // The macro may be in another file, which has no reason to hold the name.
        if !found.is_tested && found.is_passed_to_a_macro {
            sources().filter(|source| source.contains("cfg")).for_each(|source| cfg.scan(&source, &mut found));
        }
        let manifests: BTreeSet<_> =
            builds.iter().flat_map(|messages| &messages.artifacts).map(|artifact| &artifact.manifest_path).collect();
        for manifest in manifests
            .into_iter()
            .filter_map(|path| std::fs::read_to_string(path).ok())
            .filter(|text| text.contains(cfg.name))
        {
            let manifest: toml::Table = manifest.parse().unwrap_or_default();
            let conditions =
                manifest.get("target").and_then(toml::Value::as_table).into_iter().flat_map(toml::Table::keys);
            conditions.for_each(|condition| cfg.scan(condition, &mut found));
        }
        ensure!(found.is_tested || (found.is_passed_to_a_macro && found.builds_tests), UntestedCfg(text.clone()));
    }
    Ok(())
}

/// Fails unless the loader really loads `library` into `executable`. On its own it would only warn, and go on.
pub fn preloaded(executable: &Executable, library: &str) -> Result<()> {
    ensure!(cfg!(target_env = "gnu"), "flagcost can prove a preload only on Linux with glibc");
    let is_static = Traits::read(&executable.path).is_some_and(|traits| !traits.dynamic);
    ensure!(
        !is_static,
        "{} is linked statically, so `{library}` cannot be preloaded. Link it dynamically",
        executable.name
    );
    // With this variable the loader lists what it loaded, and stops before the program runs.
    let output = process::run(
        executable.command().env("LD_TRACE_LOADED_OBJECTS", "1"),
        Some(std::time::Duration::from_secs(30)),
    )?;
    let listed = output.stdout.text()?;
    let mut paths =
        listed.lines().filter_map(|line| line.trim().rsplit(" => ").next()?.split(" (0x").next()).map(Path::new);
    let Some(loaded) = paths.find(|path| path.file_name() == Path::new(library).file_name()) else {
        let reason = format!("`{library}` was not loaded. Give the path of a shared library for this machine");
        return Err(Fault::new(reason, output.stderr.tail()).into());
    };
    let has_its_own = |traits: Traits| {
        traits.replaces_global_allocator || (traits.allocator.is_some() && !traits.has_default_allocator)
    };
    ensure!(
        !(Traits::read(loaded).is_some_and(|traits| traits.allocator.is_some())
            && Traits::read(&executable.path).is_some_and(has_its_own)),
        "{} has an allocator of its own, which `{library}` does not replace. Switch that by a feature. If it passes its calls on to malloc, use --env LD_PRELOAD={library}",
        executable.name
    );
    Ok(())
}

/// Fails if macOS would drop `variable` on the way to `executable`, as it does for its own programs and so for scripts.
pub fn reaches_the_program(executable: &Executable, variable: &str) -> Result<()> {
    let is_protected = || {
        let is_systems = ["/System", "/bin", "/sbin", "/usr/bin", "/usr/sbin"]
            .iter()
            .any(|folder| executable.path.starts_with(folder));
        executable.role != Role::Shell && (is_systems || Traits::read(&executable.path).is_none())
    };
    ensure!(
        !(cfg!(target_os = "macos") && variable.starts_with("DYLD_") && is_protected()),
        "macOS drops {variable} as it starts {}. Run the program itself, or an interpreter that is not the system's",
        executable.path.display()
    );
    Ok(())
}

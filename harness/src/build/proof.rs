//! Proves that a flag is in the state that its side asks for. Otherwise both sides could be one build.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use flagcost_reports::model::{FeatureChange, Sides};

use super::cargo::{Cargo, Messages, Units};
use super::features::Selection;
use super::package::Features;
use super::workspace::Feature;
use crate::binary::symbols::Traits;
use crate::executable::Executable;
use crate::fault::Fault;
use crate::plan::Variant;
use crate::process;

/// Fails unless the variant's features and cfgs are as it asks, in a build with `selection`.
pub fn flags(
    cargo: &Cargo<'_>,
    variant: &Variant,
    features: &Features,
    selection: &Selection,
    messages: &Messages,
) -> Result<()> {
    let units = messages.units();
    features.switched.iter().try_for_each(|(switched, on)| feature(cargo, selection, &units, switched, *on))?;
    variant.cfgs.iter().try_for_each(|(switched, on)| cfg(cargo, messages, switched, *on))
}

/// Fails unless `feature` is `on`, or off, in the units that were built.
fn feature(cargo: &Cargo<'_>, selection: &Selection, units: &Units, feature: &Feature, on: bool) -> Result<()> {
    let Feature { spelling, owner, name } = feature;
    match (units.get(owner).is_some_and(|features| features.contains(name)), on) {
        (false, true) => bail!(
            "`{spelling}` is off in both builds: what is measured does not use {owner} with it. Check the package and the target"
        ),
        (true, false) => {
            let mut tree = cargo.command("tree", selection)?;
            let tree = process::read(tree.args([
                "--edges=features,normal,dev",
                "--prefix=depth",
                "--no-dedupe",
                "--invert",
                owner,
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

/// Fails if a `--cfg` that is to be off is set anyway, or if one that is to be on is in no source file.
fn cfg(cargo: &Cargo<'_>, messages: &Messages, cfg: &str, on: bool) -> Result<()> {
    let name = cfg.split('=').next().unwrap_or(cfg);
    if on {
        let word = regex::bytes::Regex::new(&format!(
            r"\b{}\b|CARGO_CFG_{}\b",
            regex::escape(name),
            regex::escape(&name.to_uppercase())
        ))?;
        let packages: BTreeSet<_> =
            messages.artifacts.iter().filter_map(|artifact| artifact.manifest_path.parent()).collect();
        let mentioned = packages.iter().any(|folder| mentions(folder.as_std_path(), &word));
        ensure!(
            mentioned,
            "no source file of the build mentions `{name}`, so both sides are the same. Check its spelling"
        );
        return Ok(());
    }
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

fn mentions(folder: &Path, word: &regex::bytes::Regex) -> bool {
    std::fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            return !path.ends_with(".git") && !path.ends_with("target") && mentions(&path, word);
        }
        let is_source = path.ends_with("Cargo.toml") || path.extension().is_some_and(|ending| ending == "rs");
        is_source && std::fs::read(path).is_ok_and(|text| word.is_match(&text))
    })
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
    let file = Path::new(library).file_name();
    let listed = output.stdout.text()?;
    if !listed.lines().any(|line| {
        Path::new(line.trim().split(" =>").next().unwrap_or("").split(" (0x").next().unwrap_or("")).file_name() == file
    }) {
        let reason = format!("`{library}` was not loaded. Give the path of a shared library for this machine");
        return Err(Fault::new(reason, output.stderr.tail()).into());
    }
    Ok(())
}

/// Every package whose features differ between the sides.
pub fn differences(units: Sides<&Units>) -> Vec<FeatureChange> {
    let packages: BTreeSet<&String> = units.off.keys().chain(units.on.keys()).collect();
    let change = |package: &String| {
        let Sides { off, on } =
            units.map(|units| units.get(package).map(|features| features.iter().cloned().collect()));
        (off != on).then(|| FeatureChange { package: package.clone(), off, on })
    };
    packages.into_iter().filter_map(change).collect()
}

//! Builds a side as a user of the crate would, without dev-dependencies: for its code size, types and build time.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cargo_metadata::{Artifact, Target};

use super::cargo::{Cargo, Messages};
use super::package::Features;

/// The files of a build whose sizes count.
#[derive(Clone, Debug, Default)]
pub struct Shipped {
    /// Each program by its name, or the library with those that it depends on.
    pub products: BTreeMap<String, Vec<PathBuf>>,
    /// Whether the products are libraries, from which no linker has removed what is unused.
    pub unlinked: bool,
    pub crates: BTreeSet<String>,
}

/// The files that describe the project's types, and the names of its own crates.
#[derive(Clone, Debug, Default)]
pub struct Described {
    pub files: Vec<PathBuf>,
    pub crates: BTreeSet<String>,
}

/// The package's programs that need no further features.
pub fn programs<'a>(cargo: &Cargo<'a>) -> Vec<&'a Target> {
    cargo.package.targets.iter().filter(|target| target.is_bin() && target.required_features.is_empty()).collect()
}

pub fn build(cargo: &Cargo<'_>, features: &Features, settings: &[&str]) -> Result<Messages> {
    let builds =
        |target: &Target| !(target.is_bench() || target.is_example() || target.is_test() || target.is_custom_build());
    ensure!(cargo.package.targets.iter().any(builds), "{} has no library or program", cargo.package.name);
    cargo.run(&mut cargo.compile("build", &features.selection, "release", settings)?)
}

/// The artifact's library, or a copy in `folder` of what the other side's build would replace.
fn keep(artifact: &Artifact, folder: &Path) -> Result<Option<PathBuf>> {
    let is_library =
        |file: &&cargo_metadata::camino::Utf8PathBuf| matches!(file.extension(), Some("rlib" | "so" | "a" | "dylib"));
    let file = artifact
        .executable
        .as_ref()
        .or(artifact.filenames.iter().find(is_library))
        .filter(|_| !artifact.target.is_proc_macro());
    let Some(file) = file else { return Ok(None) };
    let copy = folder.join(file.file_name().unwrap_or_default());
    super::link_or_copy(file.as_std_path(), &copy)?;
    Ok(Some(copy))
}

pub fn for_size(cargo: &Cargo<'_>, features: &Features, folder: &Path) -> Result<Shipped> {
    let programs = programs(cargo);
    // Under LTO a library holds no machine code yet.
    let messages = build(cargo, features, if programs.is_empty() { &["lto=false"] } else { &[] })?;
    let mut shipped = Shipped {
        unlinked: programs.is_empty(),
        crates: messages.units().names().cloned().collect(),
        ..Shipped::default()
    };
    let own_level = messages
        .linked()
        .find(|artifact| artifact.package_id == cargo.package.id)
        .map(|artifact| &artifact.profile.opt_level);
    // What was optimised less than the package itself only ran during the build.
    for artifact in messages
        .linked()
        .filter(|artifact| artifact.profile.opt_level != "0" || own_level.is_some_and(|level| level == "0"))
    {
        let product =
            match programs.iter().find(|program| artifact.target.is_bin() && program.name == artifact.target.name) {
                Some(program) => &program.name,
                None if shipped.unlinked && artifact.executable.is_none() => cargo.package.name.as_str(),
                None => continue,
            };
        shipped.products.entry(product.to_owned()).or_default().extend(keep(artifact, folder)?);
    }
    Ok(shipped)
}

pub fn for_types(cargo: &Cargo<'_>, features: &Features, folder: &Path) -> Result<Described> {
    let messages =
        build(cargo, features, &["opt-level=0", "debug=2", "lto=false", "strip=false", "split-debuginfo='off'"])?;
    let mut described = Described::default();
    for artifact in messages.linked().filter(|artifact| artifact.package_id.repr.starts_with("path+")) {
        described.crates.insert(artifact.target.name.replace('-', "_"));
        described.files.extend(keep(artifact, folder)?);
    }
    Ok(described)
}

/// The time of a build in an empty folder, with no compiler cache.
pub fn clean_build_time(cargo: &Cargo<'_>, features: &Features) -> Result<Duration> {
    let mut command = cargo.compile("build", &features.selection, "release", &[])?;
    let orders = super::wrapper::Orders { cfgs: cargo.orders.cfgs.clone(), ..Default::default() };
    command.env(super::wrapper::VARIABLE, serde_json::to_string(&orders)?).env("CARGO_INCREMENTAL", "0");
    let started = Instant::now();
    cargo.run(&mut command)?;
    Ok(started.elapsed())
}

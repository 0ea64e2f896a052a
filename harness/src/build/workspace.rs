//! A Cargo workspace as its manifests describe it, and the choice of the package and targets to measure.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use cargo_metadata::semver::{Comparator, Op, VersionReq};
use cargo_metadata::{Metadata, Package, Target};

use crate::executable;
use crate::fault::nearest;
use crate::plan::{Build, Source, Work};

pub struct Workspace {
    pub metadata: Metadata,
    /// The manifest that the user pointed at.
    pub manifest: PathBuf,
}

/// A feature as cargo's command line names it, and the package that has it.
#[derive(Clone, Debug, PartialEq)]
pub struct Feature {
    pub spelling: String,
    pub owner: String,
    /// Which `owner` is meant, where a build has several versions of it.
    pub versions: VersionReq,
    pub name: String,
}

/// The manifest that `build` names, or the nearest one.
pub fn manifest(build: &Build) -> Result<PathBuf> {
    let nearest = || {
        let found = build.directory.ancestors().map(|folder| folder.join("Cargo.toml")).find(|path| path.is_file());
        found.or_else(|| super::python::Maturin::find(&build.directory)?.manifest())
    };
    let missing = || {
        format!("there is no Cargo.toml in or above {}. Give --manifest-path, or use --run", build.directory.display())
    };
    build.manifest_path.clone().or_else(nearest).with_context(missing)
}

/// Cargo's target directory for the project; outside one, what it would be.
pub fn target_directory(build: &Build) -> Result<PathBuf> {
    if let Ok(workspace) = manifest(build).and_then(|manifest| Workspace::load(&manifest)) {
        return Ok(workspace.metadata.target_directory.into());
    }
    Ok(std::path::absolute(std::env::var_os("CARGO_TARGET_DIR").map_or(build.directory.join("target"), PathBuf::from))?)
}

/// Cargo, run beside `manifest` so that it reads the project's own configuration.
pub fn cargo(manifest: &Path, subcommand: &str) -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.env_clear().envs(executable::inherited()).env("CARGO_TERM_COLOR", "never");
    if let Some(Ok(folder)) = std::env::var_os("CARGO_TARGET_DIR").map(std::path::absolute) {
        cargo.env("CARGO_TARGET_DIR", folder);
    }
    cargo.current_dir(manifest.parent().unwrap_or(Path::new("."))).arg(subcommand);
    cargo
}

impl Workspace {
    pub fn load(manifest: &Path) -> Result<Workspace> {
        let manifest = dunce::canonicalize(manifest)
            .with_context(|| format!("cannot read {}; check --manifest-path", manifest.display()))?;
        let text = process::read(
            cargo(&manifest, "metadata").args(["--no-deps", "--format-version=1", "--manifest-path"]).arg(&manifest),
        )?;
        Ok(Workspace {
            metadata: serde_json::from_str(&text).context("cargo's metadata is of an unknown form")?,
            manifest,
        })
    }

    pub fn root(&self) -> &Path {
        self.metadata.workspace_root.as_std_path()
    }

    pub fn members(&self) -> &[Package] {
        &self.metadata.packages
    }

    fn member(&self, name: &str) -> Option<&Package> {
        self.members().iter().find(|package| package.name.as_str() == name)
    }

    /// What stands in this revision for a `package` of the `current` workspace, renamed or not. `None` if that is new.
    pub fn counterpart(&self, package: &Package, current: &Workspace) -> Result<Option<&Package>> {
        let gone: Vec<&Package> = self.members().iter().filter(|old| current.member(&old.name).is_none()).collect();
        let place = package.manifest_path.strip_prefix(current.root()).ok();
        let in_its_place = gone.iter().copied().find(|old| old.manifest_path.strip_prefix(self.root()).ok() == place);
        match (self.member(&package.name).or(in_its_place), &gone[..]) {
            (Some(found), _) | (None, &[found]) => Ok(Some(found)),
            (None, []) => Ok(None),
            (None, several) => bail!(
                "the revision has no package `{}`, which may be any of {} under a new name. Rename and move in separate changes, or leave out the revision for once",
                package.name,
                several.iter().map(|old| old.name.as_str()).collect::<Vec<_>>().join(", ")
            ),
        }
    }

    /// The package that the user named. Otherwise the one that has the work and the `features`, the nearest first.
    pub fn package(&self, named: Option<&str>, features: &[&String], work: &Work) -> Result<&Package> {
        let names = || self.members().iter().map(|package| package.name.as_str());
        if let Some(name) = named {
            return self
                .member(name)
                .with_context(|| format!("the workspace has no package `{name}`. {}", nearest(name, names())));
        }
        let here = self.members().iter().find(|package| package.manifest_path == self.manifest);
        let working: Vec<&Package> = self.members().iter().filter(|package| has_work(package, work)).collect();
        let reaches = |package: &&Package| features.iter().all(|feature| self.feature(package, feature).is_ok());
        let owns = |package: &&Package| features.iter().all(|feature| package.features.contains_key(*feature));
        let choices: [Vec<&Package>; 6] = [
            here.filter(|here| has_work(here, work)).into_iter().collect(),
            working.iter().copied().filter(owns).collect(),
            working.iter().copied().filter(reaches).collect(),
            here.into_iter().collect(),
            self.members().iter().filter(|package| !features.is_empty() && owns(package)).collect(),
            if working.is_empty() { self.members().iter().collect() } else { working.clone() },
        ];
        match choices.iter().find(|choice| !choice.is_empty()).map(Vec::as_slice) {
            Some([only]) => Ok(only),
            Some(several) if several.iter().any(reaches) => {
                let names: Vec<&str> = several.iter().map(|package| package.name.as_str()).collect();
                bail!("several packages could be meant: {}. Choose one with -p", names.join(", "))
            }
            _ => {
                let wanted = features.first().map_or("", |feature| feature.as_str());
                let all = self.members().iter().flat_map(|package| package.features.keys()).map(String::as_str);
                bail!("no package in the workspace has a feature `{wanted}`. {}", nearest(wanted, all))
            }
        }
    }

    /// What `wanted` means in `package`: its own feature, `dependency/feature`, or that of a member that it depends on.
    pub fn feature(&self, package: &Package, wanted: &str) -> Result<Feature> {
        let key = |dependency: &cargo_metadata::Dependency| {
            dependency.rename.clone().unwrap_or_else(|| dependency.name.clone())
        };
        // Bindings often have the name of the crate that they wrap.
        let has_namesake = package.dependencies.iter().any(|dependency| key(dependency) == *package.name);
        let own = wanted.strip_prefix(&format!("{}/", package.name));
        let own = own.filter(|own| !has_namesake || package.features.contains_key(*own));
        let own = own.or(wanted.strip_prefix("dep:")).unwrap_or(wanted);
        if package.features.contains_key(own) {
            let (owner, versions) = (package.name.to_string(), exactly(package));
            return Ok(Feature { spelling: own.into(), owner, versions, name: own.into() });
        }
        if let Some((through, name)) = own.split_once('/') {
            let through = through.trim_end_matches('?');
            let dependencies = || package.dependencies.iter();
            let Some(dependency) = dependencies()
                .find(|found| key(found) == through)
                .or(dependencies().find(|found| found.name == through))
            else {
                let keys: Vec<String> = dependencies().map(key).collect();
                bail!(
                    "{} has no dependency `{through}`. {}",
                    package.name,
                    nearest(through, keys.iter().map(String::as_str))
                );
            };
            let is_it = |member: &&Package| member.manifest_path.parent() == dependency.path.as_deref();
            let member = self.members().iter().find(is_it);
            if let Some(member) = member.filter(|member| !member.features.contains_key(name)) {
                return Err(no_such_feature(member, name));
            }
            return Ok(Feature {
                spelling: format!("{}/{name}", key(dependency)),
                owner: dependency.name.clone(),
                versions: member.map_or_else(|| dependency.req.clone(), exactly),
                name: name.into(),
            });
        }
        let has_it = |member: &&Package| member.features.contains_key(own);
        let mut through = package
            .dependencies
            .iter()
            .filter(|found| found.path.is_some() && self.member(&found.name).as_ref().is_some_and(has_it));
        match (through.next(), self.members().iter().find(has_it)) {
            (Some(dependency), _) if through.all(|other| other.name == dependency.name) => {
                self.feature(package, &format!("{}/{own}", key(dependency)))
            }
            (_, Some(other)) => bail!(
                "{} has no feature `{own}`, but {1} has. Use -p {1}, or --feature {1}/{own}",
                package.name,
                other.name
            ),
            _ => Err(no_such_feature(package, own)),
        }
    }
}

fn exactly(package: &Package) -> VersionReq {
    let version = &package.version;
    let (minor, patch) = (Some(version.minor), Some(version.patch));
    [Comparator { op: Op::Exact, major: version.major, minor, patch, pre: version.pre.clone() }].into_iter().collect()
}

fn no_such_feature(package: &Package, name: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "{} has no feature `{name}`. {}",
        package.name,
        nearest(name, package.features.keys().map(String::as_str))
    )
}

fn has_work(package: &Package, work: &Work) -> bool {
    let program = |source: &Source| program_target(package, source).is_ok();
    let benches =
        bench_targets(package, work.benches.as_deref()).is_ok_and(|found| work.benches.is_some() || !found.is_empty());
    benches && work.programs.iter().all(|found| program(&found.source))
}

/// The target of a program; `None` for a command.
pub fn program_target<'a>(package: &'a Package, source: &Source) -> Result<Option<&'a Target>> {
    let (kind, name, is_kind): (_, _, fn(&Target) -> bool) = match source {
        Source::Bin(name) => ("bin", name, Target::is_bin),
        Source::Example(name) => ("example", name, Target::is_example),
        Source::Command(_) => return Ok(None),
    };
    let targets = || package.targets.iter().filter(|target| is_kind(target));
    let names = targets().map(|target| target.name.as_str());
    let found = targets().find(|target| target.name == *name);
    found.map(Some).with_context(|| format!("{} has no {kind} `{name}`. {}", package.name, nearest(name, names)))
}

pub fn is_library(target: &Target) -> bool {
    !(target.is_bin() || target.is_bench() || target.is_example() || target.is_test() || target.is_custom_build())
}

/// The name of a target that holds benchmarks. A library's own could also be that of a bench target.
pub fn bench_name(target: &Target) -> &str {
    if is_library(target) { "unittests" } else { &target.name }
}

/// Whether a source of `target` has a `#[bench]`.
fn has_built_in_benchmarks(target: &Target) -> bool {
    let root = target.src_path.as_std_path();
    let is_alone = target.is_bench() && !root.ends_with("main.rs");
    let folder = if is_alone { root.with_file_name("") } else { root.parent().unwrap_or(root).to_owned() };
    layout::binary::files(&folder).any(|file| {
        file.extension().is_some_and(|ending| ending == "rs")
            && std::fs::read_to_string(&file).is_ok_and(|text| text.contains("#[bench]"))
    })
}

/// Whether the package's compiler takes unstable features, as `#[bench]` needs.
fn is_unstable_allowed(package: &Package) -> bool {
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    // A stable compiler refuses every -Z option.
    rustc.args(["-Zunstable-options", "--print=sysroot"]).current_dir(package.manifest_path.with_file_name(""));
    process::read(&mut rustc).is_ok()
}

/// The `named` targets, or all in which `cargo bench` would run benchmarks.
pub fn bench_targets<'a>(package: &'a Package, named: Option<&[String]>) -> Result<Vec<&'a Target>> {
    // Cargo's metadata leaves out `harness` and `bench`.
    let text = std::fs::read_to_string(&package.manifest_path)?;
    let manifest: toml::Table = text.parse().with_context(|| format!("cannot read {}", package.manifest_path))?;
    let setting = |target: &Target, key: &str| {
        let table = if is_library(target) {
            manifest.get("lib")?
        } else {
            let tables = manifest.get(if target.is_bench() { "bench" } else { "example" })?.as_array()?;
            tables.iter().find(|table| table.get("name").and_then(toml::Value::as_str) == Some(&target.name))?
        };
        table.get(key)?.as_bool()
    };
    let targets = || {
        let of_kind = |is_kind: fn(&Target) -> bool| package.targets.iter().filter(move |target| is_kind(target));
        let library =
            of_kind(is_library).filter(|library| !library.is_proc_macro() && has_built_in_benchmarks(library));
        of_kind(Target::is_bench).chain(of_kind(Target::is_example)).chain(library)
    };
    let is_unstable_allowed = LazyCell::new(|| is_unstable_allowed(package));
    let has_own_harness = |target: &Target| setting(target, "harness") == Some(false) && !is_library(target);
    let Some(named) = named else {
        let runs = |target: &&Target| {
            setting(target, "bench").unwrap_or(!target.is_example())
                && (has_own_harness(target) || (has_built_in_benchmarks(target) && *is_unstable_allowed))
        };
        return Ok(targets().filter(runs).collect());
    };
    let find = |name: &String| match targets().find(|target| bench_name(target) == name) {
        Some(target) if has_own_harness(target) || *is_unstable_allowed => Ok(target),
        Some(_) => bail!("`{name}` uses the built-in harness, which needs a nightly compiler or RUSTC_BOOTSTRAP=1"),
        None => bail!("{} has no bench target `{name}`. {}", package.name, nearest(name, targets().map(bench_name))),
    };
    named.iter().map(find).collect()
}

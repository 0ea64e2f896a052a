//! Builds the sides: with cargo or with the user's own command, from the working tree or from a revision.

mod cargo;
mod features;
mod package;
mod proof;
pub mod revision;
mod shipped;
mod template;
pub mod workspace;
pub mod wrapper;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use flagcost_reports::model::Side;

use self::cargo::{Cargo, LockFile, Units};
use self::package::Features;
pub use self::proof::differences;
use self::revision::Checkout;
pub use self::shipped::{Described, Shipped};
use self::workspace::Workspace;
use self::wrapper::Orders;
use crate::executable::{self, Executable, Role};
use crate::fault::Fault;
use crate::home::Home;
use crate::plan::{Build, Plan, Program, Source, Variant, Work};
use crate::{digest, probe, process};

/// One side, built.
#[derive(Clone, Default)]
pub struct Built {
    pub executables: Vec<Executable>,
    /// What `{dir}` stands for.
    pub folder: PathBuf,
    pub units: Units,
    pub commands: Vec<String>,
    pub log: String,
}

/// Builds sides, each distinct one once.
pub struct Builder<'a> {
    home: &'a Home,
    built: HashMap<(Variant, Build, Work), Built>,
    checkouts: HashMap<String, Checkout>,
    workspaces: HashMap<PathBuf, Rc<Workspace>>,
}

/// What a cargo build is for. Each purpose has a folder of its own, as cargo's cache does not see what the wrapper adds.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Measuring,
    Inspecting,
    Timing,
}

/// Whether cargo builds the sides of `plan`.
pub fn uses_cargo(plan: &Plan) -> bool {
    let is_command = |program: &Program| matches!(program.source, Source::Command(_));
    let only_commands =
        plan.work.benches.as_ref().is_some_and(Vec::is_empty) && plan.work.programs.iter().all(is_command);
    let variant = &plan.sides.off;
    let names_folder = plan
        .work
        .programs
        .iter()
        .any(|program| matches!(&program.source, Source::Command(line) if line.contains("{dir}")));
    let switches_build = !variant.features.is_empty() || !variant.cfgs.is_empty() || !plan.build.features.is_empty();
    plan.build.command.is_none() && (!only_commands || switches_build || names_folder)
}

/// Whether the package's default features turn on `feature`.
pub fn is_default_feature(package: &cargo_metadata::Package, feature: &str) -> bool {
    features::implies(&package.features, "default", feature)
}

/// Whether there is an lld to link layouts with.
pub fn has_lld() -> bool {
    cargo::toolchain(Path::new("rustc"), Path::new(".")).ok().and_then(|toolchain| cargo::lld(&toolchain)).is_some()
}

/// Whether the plan's working tree is built just as it would be if no flag were named.
pub fn is_plain_build(plan: &Plan) -> bool {
    let variant = &plan.sides.on;
    let is_default = |name: &String| -> Result<bool> {
        let workspace = Workspace::load(&workspace::manifest(&plan.build)?)?;
        let package = workspace.package(plan.build.package.as_deref(), &[name], &plan.work)?;
        let is_usual_package = workspace.package(plan.build.package.as_deref(), &[], &plan.work)?.id == package.id;
        Ok(!is_usual_package || is_default_feature(package, &workspace.feature(package, name)?.spelling))
    };
    variant.value.is_none() && variant.features.iter().all(|(name, on)| !on && is_default(name).is_ok_and(|is| !is))
}

impl<'a> Builder<'a> {
    pub fn new(home: &'a Home) -> Builder<'a> {
        Builder { home, built: HashMap::new(), checkouts: HashMap::new(), workspaces: HashMap::new() }
    }

    /// Builds one side, and proves its flags.
    pub fn side(&mut self, plan: &Plan, side: Side) -> Result<Built> {
        let variant = &plan.sides[side];
        let key = (variant.at_build_time(), plan.build.clone(), plan.work.clone());
        if !self.built.contains_key(&key) {
            let built = self.build(plan, side)?;
            self.built.insert(key.clone(), built);
        }
        let mut built = self.built[&key].clone();
        for executable in &mut built.executables {
            variant.env.iter().for_each(|(name, value)| executable.set(name, value));
            for library in &variant.preload {
                executable.preload(Path::new(library));
                proof::preloaded(executable, library)?;
            }
            for (name, value) in
                plan.sides[side.other()].env.iter().filter(|(name, _)| !variant.env.contains_key(*name))
            {
                let same = executable
                    .environment
                    .get(std::ffi::OsStr::new(name))
                    .is_some_and(|inherited| inherited == value.as_str());
                ensure!(
                    !same,
                    "{name}={value} is set on both sides, by the environment or cargo's configuration. Unset it there"
                );
            }
        }
        Ok(built)
    }

    fn build(&mut self, plan: &Plan, side: Side) -> Result<Built> {
        let variant = &plan.sides[side];
        let directory = self.locate(plan, variant, &plan.build.directory)?;
        let mut built = if let Some(command) = &plan.build.command {
            let folder = match variant.revision {
                Some(_) => self.home.scratch()?,
                None => {
                    self.home.cache(&format!("side-{:016x}", digest::of(&(command, &variant.value, &directory))))?
                }
            };
            run_build_command(command, variant, &directory, folder)?
        } else if uses_cargo(plan) {
            let folder = self.home.scratch()?;
            let lenient = plan.sides.off.revision != plan.sides.on.revision;
            self.with_cargo(plan, side, Purpose::Measuring, |cargo| {
                package::build(cargo, variant, &plan.work, &folder, lenient)
            })?
        } else {
            Built::default()
        };
        let (programs, measured): (Vec<_>, _) =
            std::mem::take(&mut built.executables).into_iter().partition(|found| found.role == Role::Shell);
        built.executables = measured;
        for program in &plan.work.programs {
            if let Source::Command(line) = &program.source {
                let executable = command(program, line, variant, &directory, &built.folder, &programs)?;
                built.executables.push(executable);
            }
        }
        Ok(built)
    }

    /// Whether the side's revision has the package and the features that the plan switches.
    pub fn has_flag(&mut self, plan: &Plan, side: Side) -> Result<bool> {
        let variant = &plan.sides[side];
        // A revision that cannot be had is an error, not a sign that the flag is new.
        self.locate(plan, variant, &plan.build.directory)?;
        if !uses_cargo(plan) {
            return Ok(true);
        }
        let workspace = self.workspace(plan, variant)?;
        let package = workspace.package(Some(&self.package_name(plan)?), &[], &plan.work);
        let mut features = variant.features.keys().chain(&plan.build.features);
        Ok(package.is_ok_and(|package| features.all(|name| workspace.feature(package, name).is_ok())))
    }

    /// Builds one side as its users would, with no benchmark, and proves its flags.
    pub fn as_shipped(&mut self, plan: &Plan, side: Side) -> Result<Built> {
        self.with_cargo(plan, side, Purpose::Measuring, |cargo| {
            let features = Features::new(cargo, &plan.sides[side])?;
            let messages = shipped::build(cargo, &features, &[])?;
            proof::flags(cargo, &plan.sides[side], &features, &features.selection, &messages)?;
            Ok(Built {
                units: messages.units(),
                commands: vec![messages.command],
                log: messages.log,
                ..Built::default()
            })
        })
    }

    /// The files whose size a user of this side pays.
    pub fn shipped(&mut self, plan: &Plan, side: Side) -> Result<Shipped> {
        let folder = self.home.scratch()?;
        let has_programs =
            self.with_cargo(plan, side, Purpose::Measuring, |cargo| Ok(!shipped::programs(cargo).is_empty()))?;
        let purpose = if has_programs { Purpose::Measuring } else { Purpose::Inspecting };
        self.with_cargo(plan, side, purpose, |cargo| {
            shipped::for_size(cargo, &Features::new(cargo, &plan.sides[side])?, &folder)
        })
    }

    /// The files that describe this side's types.
    pub fn described(&mut self, plan: &Plan, side: Side) -> Result<Described> {
        let folder = self.home.scratch()?;
        self.with_cargo(plan, side, Purpose::Inspecting, |cargo| {
            shipped::for_types(cargo, &Features::new(cargo, &plan.sides[side])?, &folder)
        })
    }

    /// How long this side takes to build from nothing.
    pub fn clean_build_time(&mut self, plan: &Plan, side: Side) -> Result<Duration> {
        let variant = &plan.sides[side];
        if let Some(command) = &plan.build.command {
            let (directory, folder) = (self.locate(plan, variant, &plan.build.directory)?, self.home.scratch()?);
            let started = Instant::now();
            return run_build_command(command, variant, &directory, folder).map(|_| started.elapsed());
        }
        self.with_cargo(plan, side, Purpose::Timing, |cargo| {
            let time = shipped::clean_build_time(cargo, &Features::new(cargo, variant)?)?;
            // The folder itself stays, so that the next scratch folder gets a new name.
            fs::remove_dir_all(&cargo.folder).and_then(|()| fs::create_dir(&cargo.folder))?;
            Ok(time)
        })
    }

    fn with_cargo<T>(
        &mut self,
        plan: &Plan,
        side: Side,
        purpose: Purpose,
        work: impl FnOnce(&Cargo<'_>) -> Result<T>,
    ) -> Result<T> {
        ensure!(uses_cargo(plan), "it needs a build by cargo");
        let variant = &plan.sides[side];
        let workspace = self.workspace(plan, variant)?;
        let package = workspace.package(Some(&self.package_name(plan)?), &[], &plan.work)?;
        let cfgs: Vec<String> = variant.cfgs.iter().filter(|(_, on)| **on).map(|(cfg, _)| cfg.clone()).collect();
        let folder = match purpose {
            Purpose::Timing => self.home.scratch()?,
            Purpose::Measuring => self.home.cache(&format!(
                "build-{:016x}",
                digest::of(&(probe::patch::version(), &cfgs, variant.revision.is_some()))
            ))?,
            Purpose::Inspecting => {
                self.home.cache(&format!("inspect-{:016x}", digest::of(&(&cfgs, variant.revision.is_some()))))?
            }
        };
        // A revision without a lock file gets the working tree's versions, so that only the project differs.
        let current = self.workspace(plan, &Variant::default())?;
        let kept = self.home.cache("locks")?.join(format!("{:016x}", digest::of(current.root())));
        if variant.revision.is_some() {
            let _ = fs::copy(current.root().join("Cargo.lock"), &kept);
        }
        let _lock_file = (!plan.build.locked).then(|| LockFile::guard(&workspace, kept));
        let orders = Orders { cfgs, keep_unused: purpose == Purpose::Inspecting, chained: None };
        let options = Build {
            directory: self
                .locate(plan, variant, &plan.build.directory)
                .unwrap_or_else(|_| plan.build.directory.clone()),
            ..plan.build.clone()
        };
        work(&Cargo::new(&workspace, package, &options, folder, orders)?)
    }

    /// The package is chosen in the working tree, and a revision builds the one of that name.
    fn package_name(&mut self, plan: &Plan) -> Result<String> {
        let workspace = self.workspace(plan, &Variant::default())?;
        let features: Vec<&String> = plan.sides.on.features.keys().collect();
        Ok(workspace.package(plan.build.package.as_deref(), &features, &plan.work)?.name.to_string())
    }

    fn workspace(&mut self, plan: &Plan, variant: &Variant) -> Result<Rc<Workspace>> {
        let manifest = self.locate(plan, variant, &workspace::manifest(&plan.build)?)?;
        if !self.workspaces.contains_key(&manifest) {
            self.workspaces.insert(manifest.clone(), Rc::new(Workspace::load(&manifest)?));
        }
        Ok(Rc::clone(&self.workspaces[&manifest]))
    }

    /// Where a path of the working tree is in the variant's revision.
    fn locate(&mut self, plan: &Plan, variant: &Variant, path: &Path) -> Result<PathBuf> {
        let Some(revision) = &variant.revision else { return Ok(path.to_owned()) };
        if !self.checkouts.contains_key(revision) {
            self.checkouts.insert(revision.clone(), Checkout::new(&plan.build.directory, revision)?);
        }
        self.checkouts[revision].locate(path)
    }
}

fn fill(line: &str, variant: &Variant, folder: &Path) -> String {
    let folder = folder.to_string_lossy();
    let mut placeholders = vec![("{dir}", folder.as_ref())];
    placeholders.extend(variant.value.as_deref().map(|value| ("{flag}", value)));
    template::fill(line, &placeholders)
}

fn run_build_command(line: &str, variant: &Variant, directory: &Path, folder: PathBuf) -> Result<Built> {
    let line = fill(line, variant, &folder);
    let output = process::run(
        Command::new("sh").args(["-c", &line]).current_dir(directory).env_clear().envs(executable::inherited()),
        None,
    )?;
    if !output.exit.success() {
        return Err(Fault::new(format!("the build failed: `{line}` {}", output.exit), output.tail()).into());
    }
    Ok(Built { folder, commands: vec![line], log: output.stdout.text()? + &output.stderr.text()?, ..Built::default() })
}

/// The executable for a `--run` command. One of the package's own `programs` keeps its link record.
fn command(
    program: &Program,
    line: &str,
    variant: &Variant,
    directory: &Path,
    folder: &Path,
    programs: &[Executable],
) -> Result<Executable> {
    let filled = fill(line, variant, folder);
    let mut executable = Executable {
        name: program.name.clone(),
        role: Role::Shell,
        path: "/bin/sh".into(),
        arguments: vec!["-c".into(), format!("{filled} {}", process::shell_line(&program.arguments)).into()],
        directory: directory.to_owned(),
        environment: programs.first().map_or_else(executable::inherited, |first| first.environment.clone()),
        link: None,
        libraries: Default::default(),
    };
    if !programs.is_empty() {
        executable.prepend("PATH", folder);
        let words = shlex::split(line).unwrap_or_default();
        if !line.contains("{dir}") && !programs.iter().any(|program| words.contains(&program.name)) {
            bail!(
                "the command `{line}` runs none of the programs that were built. Write `{{dir}}/{}` in it",
                programs[0].name
            );
        }
    }
    if let Some(words) = template::plain_words(&filled)
        && let Some(path) = executable::find(&words[0], directory, &executable.environment)
    {
        executable.role = Role::Program;
        executable.link = programs.iter().find(|program| program.path == path).and_then(|program| program.link.clone());
        executable.path = path;
        executable.arguments = words[1..].iter().chain(&program.arguments).map(Into::into).collect();
    }
    Ok(executable)
}

/// Puts a file that cargo may replace at `to`.
fn link_or_copy(from: &Path, to: &Path) -> Result<()> {
    let _ = fs::remove_file(to);
    let place = || {
        fs::create_dir_all(to.parent().unwrap_or(to))?;
        fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop))
    };
    place().with_context(|| format!("cannot write {}; check the free space", to.display()))
}

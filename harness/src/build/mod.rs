//! Builds the sides: with cargo or with the user's own command, from the working tree or from a revision.

mod allocators;
mod cargo;
mod cfg_use;
pub mod checkout;
mod command_line;
mod commands;
pub mod commits;
pub mod compiler;
mod dependencies;
mod extract;
mod features;
pub mod identical;
mod ignored;
pub mod native;
mod own;
mod package;
mod products;
mod proof;
mod python;
pub mod reach;
pub mod revision;
mod shipped;
mod sources;
mod template;
mod units;
pub mod used;
pub mod workspace;
pub mod wrapper;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use flagcost_reports::model::Side;

use self::cargo::{Cargo, LockFile};
use self::checkout::Checkout;
use self::package::Features;
pub use self::proof::UntestedCfg;
use self::python::{Extension, Maturin};
pub use self::shipped::{Described, Shipped};
use self::units::Units;
pub use self::units::differences;
use self::workspace::Workspace;
use self::wrapper::Orders;
use crate::executable::{Companions, Executable, Product, Project, Role};
use crate::fault::Fault;
use crate::home::Home;
use crate::plan::{Build, Plan, Program, Source, Variant, Work};
use layout::digest;
use process::strays;

/// One side, built.
#[derive(Clone, Default)]
pub struct Built {
    pub executables: Vec<Executable>,
    /// What `{dir}` stands for.
    pub folder: PathBuf,
    /// Where the links were recorded that cargo does not tell of.
    links: Option<PathBuf>,
    /// The folders that only this side has.
    own_folders: Vec<PathBuf>,
    /// The root of its revision's files, unless it is the working tree.
    checkout: Option<PathBuf>,
    /// What git ignores in the working tree, if it has a revision's files.
    ignored: Vec<String>,
    /// When the user's own command built it.
    built_during: Option<std::ops::Range<SystemTime>>,
    /// The files and folders of the build that its executables may read as they run.
    run_time_inputs: Vec<PathBuf>,
    /// The package's programs that a command can use.
    programs: Vec<Executable>,
    /// The package as Python imports it.
    pub extension: Option<Extension>,
    /// The targets that were not built, by name.
    left_out: BTreeMap<String, LeftOut>,
    project: Project,
    /// The files that the compiler read.
    sources: BTreeSet<PathBuf>,
    /// The variables that the compiler or a build script read.
    read_by_the_build: BTreeSet<String>,
    pub units: Units,
    pub settings: compiler::Settings,
    /// The targets that nobody named and that did not build, each with its error.
    unbuilt: BTreeMap<String, String>,
    pub commands: Vec<String>,
    pub log: String,
    pub notes: Vec<String>,
}

/// Why a target was not built on one side.
#[derive(Clone)]
struct LeftOut {
    reason: String,
    /// Whether the run fails if the other side lacks it too.
    is_mistake: bool,
}

/// Builds sides, each distinct one once.
pub struct Builder<'a> {
    home: &'a Home,
    built: HashMap<(Variant, Build, Work), Built>,
    for_heap: HashMap<(Variant, Build, Work), Option<Built>>,
    checkouts: HashMap<String, Checkout>,
    workspaces: HashMap<PathBuf, Rc<Workspace>>,
}

/// What a cargo build is for. Each purpose has a folder of its own, as cargo's cache does not see what the wrapper adds.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Measuring,
    /// It shares the folder of the first, since cargo keeps the two apart.
    CountingHeap,
    Inspecting,
    Timing,
}

/// Whether cargo builds the sides of `plan`.
pub fn uses_cargo(plan: &Plan) -> bool {
    let is_command = |program: &Program| matches!(program.source, Source::Command(_));
    let only_commands =
        plan.work.benches.as_ref().is_some_and(Vec::is_empty) && plan.work.programs.iter().all(is_command);
    let names_folder = plan.work.programs.iter().any(|program| program.mentions("{dir}"));
    let switches_build = plan.sides.on.needs_cargo() || !plan.build.features.is_empty();
    let has_revision = plan.sides.off.revision.is_some();
    let has_extension = || has_revision && Maturin::find(&plan.build.directory).is_some();
    plan.build.command.is_none() && (!only_commands || switches_build || names_folder || has_extension())
}

/// Whether the package's default features turn on `feature`.
pub fn is_default_feature(package: &cargo_metadata::Package, feature: &str) -> bool {
    turns_on(package, "default", feature)
}

/// Whether turning on the package's `entry` turns on `feature`.
pub fn turns_on(package: &cargo_metadata::Package, entry: &str, feature: &str) -> bool {
    features::implies(&package.features, entry, feature)
}

/// Whether there is an lld to link layouts with.
pub fn has_lld() -> bool {
    lld().is_some()
}

fn lld() -> Option<PathBuf> {
    cargo::lld(&cargo::toolchain(Path::new("rustc"), Path::new(".")).unwrap_or_default())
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
        Builder {
            home,
            built: HashMap::new(),
            for_heap: HashMap::new(),
            checkouts: HashMap::new(),
            workspaces: HashMap::new(),
        }
    }

    /// Builds one side, and proves its flags.
    pub fn side(&mut self, plan: &Plan, side: Side) -> Result<Built> {
        let variant = &plan.sides[side];
        let key = (variant.at_build_time(), plan.build.clone(), plan.work.clone());
        if !self.built.contains_key(&key) {
            let built = self.build_with_data(plan, side)?;
            self.built.insert(key.clone(), built);
        }
        let mut built = self.built[&key].clone();
        built.project.root = match &built.checkout {
            Some(tree) => tree.clone(),
            None => revision::tracking(&plan.build.directory)
                .or(Some(built.project.root).filter(|root| root.is_absolute()))
                .unwrap_or_else(|| plan.build.directory.clone()),
        };
        built.project.generated = built.own_folders.clone();
        for executable in &mut built.executables {
            executable.project = built.project.clone();
            executable.set(strays::VARIABLE, &*strays::MARK);
            executable.pairs = if side == Side::Off { plan.criteria.pairs.clone() } else { Vec::new() };
            for (name, value) in &variant.env {
                executable.set(name, value);
                proof::reaches_the_program(executable, name)?;
                let Companions { prepare, load, ready } = &mut executable.companions;
                // The flag is the server's, and not its load's.
                let is_shared = plan.sides[side.other()].env.get(name) == Some(value);
                let others = load.iter_mut().chain(ready).filter(|_| is_shared);
                prepare.iter_mut().chain(others).for_each(|companion| companion.set(name, value));
            }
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

    /// Builds one side. A revision that fails without the data that git ignores is tried with it.
    fn build_with_data(&mut self, plan: &Plan, side: Side) -> Result<Built> {
        let mut built = self.build(plan, side);
        let Some(revision) = &plan.sides[side].revision else { return built };
        if built.as_ref().is_err_and(|error| error.is::<Fault>()) && self.lacks_data(plan, side)? {
            self.give_data(plan, side)?;
            built = self.build(plan, side);
        }
        let checkout = self.checkout(plan, revision)?;
        let built = built.map_err(|error| match checkout.lacking.join(", ") {
            lacking if lacking.is_empty() || error.is::<UntestedCfg>() => error,
            lacking => {
                let mut fault = Fault::from_error(error);
                fault.0.reason += &format!(". This clone lacks the revision's submodule {lacking}. If it needs that, check the revision out once with `--recurse-submodules`");
                fault.into()
            }
        })?;
        Ok(Built { checkout: Some(checkout.tree()?), ignored: checkout.ignored.entries.clone(), ..built })
    }

    /// Whether the side is a revision, and git ignores data that it does not have.
    pub fn lacks_data(&mut self, plan: &Plan, side: Side) -> Result<bool> {
        let Some(revision) = &plan.sides[side].revision else { return Ok(false) };
        let checkout = self.checkout(plan, revision)?;
        Ok(checkout.ignored.has_more_for(&checkout.tree()?))
    }

    /// Gives it that data, and returns a note on all that it has from the working tree.
    pub fn give_data(&mut self, plan: &Plan, side: Side) -> Result<Option<String>> {
        let Some(revision) = &plan.sides[side].revision else { return Ok(None) };
        let checkout = self.checkout(plan, revision)?;
        checkout.ignored.copy_to(&checkout.tree()?)?;
        Ok(checkout.note())
    }

    fn build(&mut self, plan: &Plan, side: Side) -> Result<Built> {
        let variant = &plan.sides[side];
        let directory = self.locate(plan, variant, &plan.build.directory)?;
        let mut built =
            if let Some(command) = &plan.build.command {
                let folder = |kind: &str| {
                    let name =
                        format!("{kind}-{}", digest::stable(&(command, &variant.value, directory.to_string_lossy())));
                    if variant.revision.is_some() { self.home.scratch_like(&name) } else { self.home.cache(&name) }
                };
                commands::build(command, variant, &directory, folder("built")?, Some(folder("linked")?))?
            } else if uses_cargo(plan) {
                let folder = self.home.scratch()?;
                let lenient = plan.sides.off.revision != plan.sides.on.revision;
                self.with_cargo(plan, side, Purpose::Measuring, |cargo| {
                    let mut built = package::build(cargo, variant, &plan.work, &folder, lenient)?;
                    let extension = cargo.maturin.as_ref().map(|maturin| maturin.extension(cargo.package, &folder));
                    built.extension = extension.transpose()?;
                    let lacking: Vec<&str> = plan
                        .build
                        .features
                        .iter()
                        .filter(|name| !cargo.options.features.contains(name))
                        .map(String::as_str)
                        .collect();
                    built.notes.extend((!lacking.is_empty()).then(|| {
                        format!("The revision has no feature {}, and was built without it.", lacking.join(", "))
                    }));
                    Ok(built)
                })?
            } else {
                Built::default()
            };
        let mut executables: Vec<Executable>;
        (built.programs, executables) =
            std::mem::take(&mut built.executables).into_iter().partition(|found| found.role == Role::Shell);
        built.own_folders.extend(Some(built.folder.clone()).filter(|folder| folder.is_absolute()));
        let setting = commands::Setting { variant, directory: &directory, built: &built };
        for program in &plan.work.programs {
            if let Source::Command(line) = &program.source {
                executables.push(setting.executable(program, line));
            }
            let its_own =
                executables.iter_mut().filter(|found| found.role != Role::Bench && found.name == program.name);
            its_own.for_each(|executable| executable.companions = setting.companions(program));
        }
        for bench in executables.iter_mut().filter(|found| found.role == Role::Bench) {
            bench.companions.prepare = plan.work.prepare.as_ref().map(|line| setting.companion(line));
        }
        built.executables = executables;
        Ok(built)
    }

    /// Whether the earlier revision has the package, and the features that the flag turns on.
    pub fn has_flag(&mut self, plan: &Plan) -> Result<bool> {
        // A revision that cannot be had is an error, not a sign that the flag is new.
        self.locate(plan, &plan.sides.off, &plan.build.directory)?;
        if !uses_cargo(plan) {
            return Ok(true);
        }
        let (workspace, current) = (self.workspace(plan, &plan.sides.off)?, self.workspace(plan, &Variant::default())?);
        let todays = current.package(Some(&self.package_name(plan)?), &[], &plan.work)?;
        let on = plan.sides.on.features.iter().filter(|(_, on)| **on).map(|(name, _)| name);
        let mut needed = on.chain(&plan.own_features);
        let package = workspace.counterpart(todays, &current)?;
        Ok(package.is_some_and(|package| needed.all(|name| workspace.feature(package, name).is_ok())))
    }

    /// Builds one side as its users would, with no benchmark, and proves its flags.
    pub fn as_shipped(&mut self, plan: &Plan, side: Side) -> Result<Built> {
        self.with_cargo(plan, side, Purpose::Measuring, |cargo| {
            let features = Features::new(cargo)?;
            let messages = shipped::build(cargo, &features, &[])?;
            proof::flags(cargo, &plan.sides[side], &features, &features.selection, &messages)?;
            let (units, commands, log) = (messages.units(), vec![messages.command.clone()], messages.log.clone());
            let mut settings = compiler::Settings::new();
            compiler::add_recorded(&messages, &mut settings);
            proof::cfgs_are_tested(cargo, &plan.sides[side], &[messages])?;
            Ok(Built { units, settings, commands, log, ..Built::default() })
        })
    }

    /// `executable` from a build that keeps each call of its global allocator. `None` if that build fails.
    pub fn for_heap(&mut self, plan: &Plan, side: Side, executable: &Executable) -> Result<Option<Product>> {
        let variant = &plan.sides[side];
        let key = (variant.at_build_time(), plan.build.clone(), plan.work.clone());
        if !self.for_heap.contains_key(&key) {
            let folder = self.home.scratch()?;
            let built = self.with_cargo(plan, side, Purpose::CountingHeap, |cargo| {
                package::build(cargo, variant, &plan.work, &folder, true)
            });
            process::check_interrupt()?;
            self.for_heap.insert(key.clone(), built.inspect_err(|error| log::info!("{error:#}")).ok());
        }
        let is_it = |it: &&Executable| {
            it.path.file_name() == executable.path.file_name()
                && (it.role == Role::Bench) == (executable.role == Role::Bench)
        };
        let found = self.for_heap[&key].iter().flat_map(|built| &built.executables).find(is_it);
        Ok(found.map(|found| Product { path: found.path.clone(), link: found.link.clone(), code: 0 }))
    }

    /// The files whose size a user of this side pays.
    pub fn shipped(&mut self, plan: &Plan, side: Side) -> Result<Shipped> {
        let folder = self.home.scratch()?;
        let has_programs =
            self.with_cargo(plan, side, Purpose::Measuring, |cargo| Ok(!shipped::programs(cargo).is_empty()))?;
        let purpose = if has_programs { Purpose::Measuring } else { Purpose::Inspecting };
        self.with_cargo(plan, side, purpose, |cargo| shipped::for_size(cargo, &Features::new(cargo)?, &folder))
    }

    /// The files that describe this side's types.
    pub fn described(&mut self, plan: &Plan, side: Side) -> Result<Described> {
        let folder = self.home.scratch()?;
        self.with_cargo(plan, side, Purpose::Inspecting, |cargo| {
            shipped::for_types(cargo, &Features::new(cargo)?, &folder)
        })
    }

    /// How long this side takes to build from nothing.
    pub fn clean_build_time(&mut self, plan: &Plan, side: Side) -> Result<Duration> {
        let variant = &plan.sides[side];
        if let Some(command) = &plan.build.command {
            let (directory, folder) = (self.locate(plan, variant, &plan.build.directory)?, self.home.scratch()?);
            let started = Instant::now();
            return commands::build(command, variant, &directory, folder, None).map(|_| started.elapsed());
        }
        self.with_cargo(plan, side, Purpose::Timing, |cargo| {
            let time = shipped::clean_build_time(cargo, &Features::new(cargo)?)?;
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
        let (current, name) = (self.workspace(plan, &Variant::default())?, self.package_name(plan)?);
        let todays = current.package(Some(&name), &[], &plan.work)?;
        let package = workspace
            .counterpart(todays, &current)?
            .with_context(|| format!("the revision has no package `{name}`"))?;
        // A feature that a revision does not have yet is off there. A misspelt one stays, and is refused.
        let is_newer =
            |name: &String| workspace.feature(package, name).is_err() && current.feature(todays, name).is_ok();
        let mut variant = variant.clone();
        variant.features.retain(|name, on| *on || !is_newer(name));
        let variant = &variant;
        let cfgs: Vec<String> = variant.cfgs.iter().filter(|(_, on)| **on).map(|(cfg, _)| cfg.clone()).collect();
        let switched = |is_revision: bool| (&cfgs, &variant.rustflags, &variant.cargo_config, is_revision);
        let with_lines = cfg!(target_os = "linux") && matches!(purpose, Purpose::Measuring | Purpose::CountingHeap);
        let name = |is_revision| match purpose {
            Purpose::Inspecting => format!("inspect-{}", digest::stable(&switched(is_revision))),
            _ => format!("build-{}", digest::stable(&(probe::patch::version(), with_lines, switched(is_revision)))),
        };
        let is_revision = variant.revision.is_some();
        let folder =
            if purpose == Purpose::Timing { self.home.scratch()? } else { self.home.cache(&name(is_revision))? };
        let twin = (purpose != Purpose::Timing).then(|| folder.with_file_name(name(!is_revision)));
        // A revision without a lock file gets the working tree's versions, so that only the project differs.
        let kept = self.home.cache("locks")?.join(digest::stable(&current.root().to_string_lossy()));
        if variant.revision.is_some() {
            let _ = fs::copy(current.root().join("Cargo.lock"), &kept);
        }
        let _lock_file = (!plan.build.locked).then(|| LockFile::guard(&workspace, kept)).transpose()?;
        if let Some(Err(error)) =
            twin.map(|twin| dependencies::share(&twin, &folder, &workspace.root().join("Cargo.lock")))
        {
            log::info!("dependencies are compiled afresh: {error:#}");
        }
        let links = (purpose == Purpose::Measuring).then(|| self.home.scratch()).transpose()?;
        links.iter().try_for_each(|links| native::install(links))?;
        let keep_unused = purpose == Purpose::Inspecting;
        let orders = Orders { cfgs, keep_unused, with_lines, links, ..Orders::default() };
        let mut options = Build {
            directory: self
                .locate(plan, variant, &plan.build.directory)
                .unwrap_or_else(|_| plan.build.directory.clone()),
            features: plan.build.features.iter().filter(|name| !is_newer(name)).cloned().collect(),
            ..plan.build.clone()
        };
        let maturin = Maturin::of(package, plan, &options.directory);
        maturin.iter().for_each(|it| it.configure(&mut options, package, |name| variant.features.contains_key(name)));
        let variables = if maturin.is_some() { python::variables(plan) } else { Vec::new() };
        let mut cargo =
            Cargo { maturin, variables, ..Cargo::new(&workspace, package, &options, variant, folder, orders)? };
        if purpose == Purpose::CountingHeap {
            cargo.variables.push(("RUSTC_WORKSPACE_WRAPPER", allocators::WORKSPACE_WRAPPER.into()));
            cargo.orders.never_inlined = allocators::symbols(&cargo.toolchain()?)?;
        }
        work(&cargo)
    }

    /// The package is chosen in the working tree, and a revision builds its counterpart.
    fn package_name(&mut self, plan: &Plan) -> Result<String> {
        let workspace = self.workspace(plan, &Variant::default())?;
        let features: Vec<&String> = plan.sides.on.features.keys().collect();
        // The command of a Python project means its extension, whichever member has the flag.
        let is_extension = |package: &&cargo_metadata::Package| {
            Maturin::find(&plan.build.directory)
                .and_then(|it| it.manifest())
                .is_some_and(|it| it == package.manifest_path)
                && Maturin::of(package, plan, &plan.build.directory).is_some()
        };
        let named =
            plan.build.package.as_deref().or(workspace.members().iter().find(is_extension).map(|it| it.name.as_str()));
        Ok(workspace.package(named, &features, &plan.work)?.name.to_string())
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
        self.checkout(plan, revision)?.locate(path)
    }

    fn checkout(&mut self, plan: &Plan, revision: &str) -> Result<&mut Checkout> {
        Ok(match self.checkouts.entry(revision.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Checkout::new(&plan.build.directory, revision)?),
        })
    }
}

/// Puts a file that a build may replace at `to`.
pub fn link_or_copy(from: &Path, to: &Path) -> Result<()> {
    let _ = fs::remove_file(to);
    let place = || {
        fs::create_dir_all(to.parent().unwrap_or(to))?;
        fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop))
    };
    place().with_context(|| format!("cannot write {}; check the free space", to.display()))
}

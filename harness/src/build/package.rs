//! Builds one side of a Cargo package: its benchmarks and programs, each ready to run as cargo would run it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::{Artifact, Target};

use super::cargo::{Cargo, Messages, name_and_version};
use super::features::{self, Selection};
use super::own::{self, OwnInputs};
use super::sources::Sources;
use super::workspace::{self, Feature};
use super::{Built, LeftOut, compiler, native, proof, wrapper};
use crate::executable::{self, Executable, Role};
use crate::fault::Fault;
use crate::plan::{Program, Source, Variant, Work};

/// The features of one side: cargo's options, and the switched features with their states.
pub struct Features {
    pub selection: Selection,
    pub switched: Vec<(Feature, bool)>,
}

impl Features {
    pub fn new(cargo: &Cargo<'_>) -> Result<Features> {
        let resolve = |name: &String| cargo.workspace.feature(cargo.package, name);
        let switched: Vec<_> =
            cargo.variant.features.iter().map(|(name, on)| Ok((resolve(name)?, *on))).collect::<Result<_>>()?;
        let features = cargo.options.features.iter().map(|name| Ok(resolve(name)?.spelling)).collect::<Result<_>>()?;
        let requested = Selection { no_default: cargo.options.no_default_features, features };
        let states = switched.iter().map(|(feature, on)| (feature.spelling.clone(), *on)).collect();
        Ok(Features { selection: features::select(&cargo.package.features, &requested, &states)?, switched })
    }

    /// The options that also give `target` what it requires; `None` if it requires a feature that must be off.
    pub fn for_target(&self, cargo: &Cargo<'_>, target: &Target) -> Option<Selection> {
        let table = &cargo.package.features;
        let mut selection = self.selection.clone();
        for required in &target.required_features {
            if self.switched.iter().any(|(feature, on)| !on && features::implies(table, required, &feature.spelling)) {
                return None;
            }
            selection.features.insert(required.clone());
        }
        Some(selection)
    }
}

/// A target to build, and what it is to be measured as.
struct Wanted<'a> {
    target: &'a Target,
    name: &'a str,
    arguments: &'a [String],
}

type Targets<'a> = Vec<(Role, Wanted<'a>)>;

/// The targets that `work` names, by role, and those of them that the package does not have.
fn targets<'a>(cargo: &Cargo<'a>, work: &'a Work) -> Result<(Targets<'a>, BTreeMap<String, LeftOut>)> {
    let (mut wanted, mut left_out) = (Vec::new(), BTreeMap::new());
    let mut leave_out = |name: &str, error: anyhow::Error| {
        left_out.insert(name.to_owned(), LeftOut { reason: format!("{error:#}"), is_mistake: true });
    };
    let whole = |role| {
        move |target: &'a Target| {
            (
                role,
                Wanted {
                    target,
                    name: if role == Role::Bench { workspace::bench_name(target) } else { &target.name },
                    arguments: &[],
                },
            )
        }
    };
    match &work.benches {
        None => wanted.extend(workspace::bench_targets(cargo.package, None)?.into_iter().map(whole(Role::Bench))),
        Some(names) => {
            for name in names.chunks(1) {
                let found =
                    workspace::bench_targets(cargo.package, Some(name)).map_err(|error| leave_out(&name[0], error));
                wanted.extend(found.into_iter().flatten().map(whole(Role::Bench)));
            }
        }
    }
    for Program { name, source, arguments, .. } in &work.programs {
        let found = workspace::program_target(cargo.package, source).map_err(|error| leave_out(name, error));
        wanted.extend(found.ok().flatten().map(|target| (Role::Program, Wanted { target, name, arguments })));
    }
    // A command may use any of the package's programs and shared libraries. They are built, and not measured by themselves.
    if work.programs.iter().any(|program| matches!(program.source, Source::Command(_))) {
        let products = cargo.package.targets.iter().filter(|target| target.is_bin() || target.is_cdylib());
        wanted.extend(products.map(whole(Role::Shell)));
    }
    Ok((wanted, left_out))
}

/// Builds `work`, and keeps the executables in `folder`. Where `lenient`, a target that is not there is left out.
pub fn build(cargo: &Cargo<'_>, variant: &Variant, work: &Work, folder: &Path, lenient: bool) -> Result<Built> {
    let features = Features::new(cargo)?;
    let (wanted, left_out) = targets(cargo, work)?;
    if let Some(missing) = left_out.values().next().filter(|_| !lenient) {
        bail!("{}", missing.reason);
    }
    ensure!(
        lenient || !wanted.is_empty(),
        "{} has no benchmarks to measure. Add a [[bench]], or use -p, --bin, --example or --run. For `#[bench]`, use a nightly compiler or set RUSTC_BOOTSTRAP=1",
        cargo.package.name
    );
    let mut built =
        Built { folder: folder.to_owned(), links: cargo.orders.links.clone(), left_out, ..Built::default() };
    built.project.root = cargo.workspace.root().to_owned();

    // Targets that require different features are built apart, since those features may not go together.
    // So is each that plain `cargo bench` would skip, after the others, since it is left out if it does not build.
    let mut groups: BTreeMap<(Option<&str>, Role, Selection), Vec<Wanted<'_>>> = BTreeMap::new();
    let is_on_anyway = |feature: &String| {
        let usual = (!cargo.options.no_default_features).then_some("default");
        let mut entries = usual.into_iter().chain(cargo.options.features.iter().map(String::as_str));
        entries.any(|entry| features::implies(&cargo.package.features, entry, feature))
    };
    for (role, wanted) in wanted {
        let is_optional =
            role == Role::Bench && work.benches.is_none() && !wanted.target.required_features.iter().all(is_on_anyway);
        match features.for_target(cargo, wanted.target) {
            Some(selection) => {
                groups.entry((is_optional.then_some(wanted.name), role, selection)).or_default().push(wanted)
            }
            None if role == Role::Shell => {}
            None => {
                let reason = format!("`{}` requires a feature that is off on both sides", wanted.name);
                built.left_out.insert(wanted.name.to_owned(), LeftOut { reason, is_mistake: false });
            }
        }
    }
    let (toolchain, mut builds) = (cargo.toolchain()?, Vec::new());
    for (number, ((optional, role, selection), group)) in groups.iter().enumerate() {
        let is_last_chance = built.executables.is_empty() && number + 1 == groups.len();
        let messages = match (compile(cargo, *role, selection, group, &toolchain), optional) {
            (Err(error), Some(name)) if !is_last_chance && !process::interrupted() => {
                let fault = Fault::from_error(error).0;
                built
                    .unbuilt
                    .insert((*name).to_owned(), fault.output.lines().next().unwrap_or(&fault.reason).to_owned());
                continue;
            }
            (messages, _) => messages?,
        };
        compiler::add_recorded(&messages, &mut built.settings);
        proof::flags(cargo, variant, &features, selection, &messages)?;
        let own = OwnInputs::keep(&messages, &cargo.folder, folder.join(format!(".inputs-{number}")))?;
        if *role == Role::Shell {
            own.place_libraries(folder)?;
        }
        for wanted in group.iter().filter(|wanted| *role == Role::Bench || !wanted.target.is_cdylib()) {
            let mut executable = keep(cargo, &messages, *role, wanted, folder, &toolchain)?;
            own.give_to(&mut executable)?;
            built.run_time_inputs.extend(own::run_time_inputs(&executable).chain([own.libraries()]));
            built.executables.push(executable);
        }
        built.units.merge(messages.units());
        let own = messages.linked().filter(|it| it.package_id.repr.starts_with("path+") && !it.target.is_bench());
        built.project.crates.extend(own.map(|artifact| artifact.target.name.replace('-', "_")));
        let Sources { files, variables } = Sources::of(&messages, cargo.workspace.root());
        built.sources.extend(files);
        built.read_by_the_build.extend(variables);
        built.commands.push(messages.command.clone());
        built.log += &messages.log;
        builds.push(messages);
    }
    proof::cfgs_are_tested(cargo, variant, &builds)?;
    Ok(built)
}

/// The executable that cargo built for `wanted`, kept in `folder`.
fn keep(
    cargo: &Cargo<'_>,
    messages: &Messages,
    role: Role,
    wanted: &Wanted<'_>,
    folder: &Path,
    toolchain: &Path,
) -> Result<Executable> {
    let compiled = compiled(messages, role, wanted.target)?;
    let place = match role {
        Role::Bench => "deps",
        _ if wanted.target.is_bin() => "",
        _ => "examples",
    };
    let path = folder.join(place).join(if role == Role::Bench { wanted.name } else { &wanted.target.name });
    let path = compiled.extension().map_or(path.clone(), |ending| path.with_extension(ending));
    super::link_or_copy(&compiled, &path)?;
    let versions = messages.artifacts.iter().map(|artifact| name_and_version(&artifact.package_id));
    let mut executable = Executable {
        name: wanted.name.to_owned(),
        role,
        launcher: cargo.runner()?,
        path,
        arguments: wanted.arguments.iter().map(Into::into).collect(),
        directory: cargo.options.directory.clone(),
        environment: executable::inherited(),
        link: cargo.link_record(&compiled, toolchain),
        libraries: versions.map(|(name, version)| (name.into(), version.into())).collect(),
        ..Executable::default()
    };
    as_under_cargo(&mut executable, cargo, messages, &compiled, toolchain)?;
    Ok(executable)
}

fn compile(
    cargo: &Cargo<'_>,
    role: Role,
    selection: &Selection,
    group: &[Wanted<'_>],
    toolchain: &Path,
) -> Result<Messages> {
    let run = || {
        let (subcommand, profile) = if role == Role::Bench { ("bench", "bench") } else { ("build", "release") };
        let mut command = cargo.compile(subcommand, selection, profile, &[])?;
        command.args((role == Role::Bench).then_some("--no-run"));
        for Wanted { target, .. } in group {
            match target {
                _ if workspace::is_library(target) => command.arg("--lib"),
                _ if target.is_bench() => command.args(["--bench", &target.name]),
                _ if target.is_bin() => command.args(["--bin", &target.name]),
                _ => command.args(["--example", &target.name]),
            };
        }
        cargo.run(&mut command)
    };
    let messages = run()?;
    let was_fresh = messages.artifacts.iter().any(|artifact| artifact.fresh && artifact.executable.is_some());
    let is_recorded = |wanted: &Wanted<'_>| {
        (role != Role::Bench && wanted.target.is_cdylib())
            || compiled(&messages, role, wanted.target).is_ok_and(|path| cargo.link_record(&path, toolchain).is_some())
    };
    // The links of shared libraries are recorded for one run only. A benchmark is linked with a `cdylib`'s `rlib`.
    let is_unrecorded = |(artifact, library): &(&Artifact, PathBuf)| {
        let is_recorded = |links: &PathBuf| native::link_record(links, library).is_some();
        let is_loaded = role == Role::Shell || artifact.target.is_dylib();
        cfg!(target_os = "linux") && artifact.fresh && is_loaded && !cargo.orders.links.iter().all(is_recorded)
    };
    let libraries = messages.shared_libraries().filter(is_unrecorded);
    let mut stale: Vec<&str> = libraries.map(|(artifact, _)| name_and_version(&artifact.package_id).0).collect();
    stale.extend((was_fresh && !group.iter().all(is_recorded)).then_some(cargo.package.name.as_str()));
    stale.iter().for_each(|package| cargo.make_stale(package));
    if stale.is_empty() { Ok(messages) } else { run() }
}

fn compiled(messages: &Messages, role: Role, target: &Target) -> Result<PathBuf> {
    let is_it = |artifact: &&Artifact| artifact.target.name == target.name && artifact.target.kind == target.kind;
    let path = messages.artifacts.iter().filter(is_it).find_map(|artifact| artifact.executable.clone());
    Ok(path
        .with_context(|| format!("cargo built no executable for the {role:?} `{}`; check its crate-type", target.name))?
        .into())
}

/// Gives `executable` the directory and the variables that `cargo bench` or `cargo run` would.
fn as_under_cargo(
    executable: &mut Executable,
    cargo: &Cargo<'_>,
    messages: &Messages,
    compiled: &Path,
    toolchain: &Path,
) -> Result<()> {
    let package = cargo.package;
    let root = package.manifest_path.parent().unwrap_or(&package.manifest_path);
    if executable.role == Role::Bench {
        executable.directory = root.into();
        executable.arguments.push("--bench".into());
    }
    for (name, variable) in &cargo.config.env {
        if variable.force || std::env::var_os(name).is_none() {
            executable.set(name, &variable.value);
        }
    }
    let version = &package.version;
    let optional = |text: &Option<String>| text.clone().unwrap_or_default();
    let path =
        |path: &Option<cargo_metadata::camino::Utf8PathBuf>| path.as_ref().map(ToString::to_string).unwrap_or_default();
    let variables = [
        ("MANIFEST_DIR", root.to_string()),
        ("MANIFEST_PATH", package.manifest_path.to_string()),
        ("PKG_NAME", package.name.to_string()),
        ("PKG_VERSION", version.to_string()),
        ("PKG_VERSION_MAJOR", version.major.to_string()),
        ("PKG_VERSION_MINOR", version.minor.to_string()),
        ("PKG_VERSION_PATCH", version.patch.to_string()),
        ("PKG_VERSION_PRE", version.pre.to_string()),
        ("PKG_AUTHORS", package.authors.join(":")),
        ("PKG_DESCRIPTION", optional(&package.description)),
        ("PKG_HOMEPAGE", optional(&package.homepage)),
        ("PKG_REPOSITORY", optional(&package.repository)),
        ("PKG_LICENSE", optional(&package.license)),
        ("PKG_LICENSE_FILE", path(&package.license_file)),
        ("PKG_README", path(&package.readme)),
        ("PKG_RUST_VERSION", package.rust_version.as_ref().map(ToString::to_string).unwrap_or_default()),
    ];
    variables.into_iter().for_each(|(name, value)| executable.set(&format!("CARGO_{name}"), value));
    let cargo_path = std::env::var_os("CARGO").map(PathBuf::from).or_else(|| executable::on_path("cargo"));
    executable.set("CARGO", cargo_path.unwrap_or_else(|| "cargo".into()));

    let search = executable::LIBRARY_PATH;
    executable.prepend(search, toolchain.join("lib"));
    let profile = compiled.ancestors().skip(1).find(|folder| folder.join("deps").is_dir()).unwrap_or(&cargo.folder);
    executable.prepend(search, profile.join("deps"));
    for script in &messages.scripts {
        let searched = script
            .linked_paths
            .iter()
            .map(|path| path.as_str().split_once('=').map_or(path.as_str(), |(_, path)| path));
        searched
            .filter(|path| Path::new(path).starts_with(&cargo.folder))
            .for_each(|path| executable.prepend(search, path));
        if script.package_id == package.id {
            executable.set("OUT_DIR", &script.out_dir);
            script.env.iter().for_each(|(name, value)| executable.set(name, value));
        }
    }
    for program in messages.artifacts.iter().filter(|artifact| artifact.target.is_bin()) {
        if let Some(path) = program.executable.as_ref().filter(|_| executable.role == Role::Bench) {
            let own = wrapper::own_program(compiled, path.as_std_path());
            super::link_or_copy(path.as_std_path(), &own)?;
            executable.set(&format!("CARGO_BIN_EXE_{}", program.target.name), own);
        }
    }
    Ok(())
}

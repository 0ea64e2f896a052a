//! Runs cargo for one side in one of flagcost's build folders, and reads what it says it built.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use cargo_metadata::{Artifact, BuildScript, Message, Package, PackageId};
use regex::Regex;

use super::features::Selection;
use super::python::Maturin;
use super::units::Units;
use super::workspace::{self, Workspace};
use super::wrapper::{self, Orders};
use crate::executable;
use crate::fault::Fault;
use crate::plan::{Build, Variant};
use crate::progress;
use layout::binary;
use layout::link::{Caller, Record};
#[cfg(unix)]
use process::reaper::{Restore, restore_if_killed};

const SHOW_PROGRESS: [(&str, &str); 2] = [("CARGO_TERM_PROGRESS_WHEN", "always"), ("CARGO_TERM_PROGRESS_WIDTH", "80")];
/// One drawing of cargo's progress bar, with the units that are done and those in all if it is the build's.
static PROGRESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r" +(?:Building \[[=> ]*\] (\d+)/(\d+)|Downloading \d|Fetch \[)[^\r\n]*\r")
        .expect("the pattern is well formed")
});
/// A failed link, and rustc's echo of its command. That fills a screen, and pushes the cause out of a summary.
static LINK_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(error: linking with .*\n) +\|\r?\n += note: .*\n(?: += note: some arguments are omitted.*\n)?")
        .expect("the pattern is well formed")
});

/// Cargo, set up for one package and one build folder.
pub struct Cargo<'a> {
    pub workspace: &'a Workspace,
    pub package: &'a Package,
    pub options: &'a Build,
    pub variant: &'a Variant,
    pub config: cargo_config2::Config,
    pub folder: PathBuf,
    pub orders: Orders,
    /// The Python project whose extension the package is, and the variables that such a build needs.
    pub maturin: Option<Maturin>,
    pub variables: Vec<(&'static str, OsString)>,
}

/// What one call of cargo reported.
#[derive(Default)]
pub struct Messages {
    pub command: String,
    pub log: String,
    pub artifacts: Vec<Artifact>,
    pub scripts: Vec<BuildScript>,
}

impl<'a> Cargo<'a> {
    pub fn new(
        workspace: &'a Workspace,
        package: &'a Package,
        options: &'a Build,
        variant: &'a Variant,
        folder: PathBuf,
        mut orders: Orders,
    ) -> Result<Cargo<'a>> {
        let config = cargo_config2::Config::load_with_cwd(workspace.manifest.parent().unwrap_or(workspace.root()))
            .context("cannot read cargo's configuration")?;
        orders.chained = config.build.rustc_wrapper.clone().filter(|wrapper| !wrapper.as_os_str().is_empty());
        let cargo = Cargo {
            workspace,
            package,
            options,
            variant,
            config,
            folder,
            orders,
            maturin: None,
            variables: Vec::new(),
        };
        cargo.claim_folder()?;
        Ok(cargo)
    }

    /// Cargo takes two checkouts of a package for one, so what another checkout built here is made stale.
    fn claim_folder(&self) -> Result<()> {
        let file = self.folder.join("checkouts.json");
        let mut owners: BTreeMap<String, PathBuf> =
            fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        for member in self.workspace.members() {
            if owners
                .insert(member.name.to_string(), self.workspace.root().into())
                .is_some_and(|owner| owner != self.workspace.root())
            {
                self.make_stale(&member.name);
            }
        }
        Ok(flagcost_reports::write_atomically(&file, &serde_json::to_vec(&owners)?)?)
    }

    /// Makes cargo compile `package` again, in every profile and for every target.
    pub fn make_stale(&self, package: &str) {
        let children = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let profiles = children(self.folder.clone()).flat_map(|folder| children(folder.clone()).chain([folder]));
        for fingerprint in profiles.flat_map(|profile| children(profile.join(".fingerprint"))) {
            if fingerprint
                .file_name()
                .and_then(|name| name.to_str()?.rsplit_once('-'))
                .is_some_and(|(name, _)| name == package)
            {
                let _ = fs::remove_dir_all(fingerprint);
            }
        }
    }

    /// A cargo command on the package with these features.
    pub fn command(&self, subcommand: &str, selection: &Selection) -> Result<Command> {
        let mut cargo = workspace::cargo(&self.workspace.manifest, subcommand);
        cargo.env("CARGO_TARGET_DIR", &self.folder).env("CARGO_BUILD_BUILD_DIR", &self.folder);
        cargo.envs(self.variables.iter().cloned());
        // The folder is flagcost's own, and it finds link records and fingerprints by this layout.
        cargo.env("CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT", "false");
        cargo
            .env("RUSTC_WRAPPER", std::env::current_exe()?)
            .env(wrapper::VARIABLE, serde_json::to_string(&self.orders)?);
        // A dependency may have the package's name, and then only the version tells them apart.
        cargo.arg("-p").arg(format!("{}@{}", self.package.name, self.package.version)).args(selection.arguments());
        cargo.args(self.options.locked.then_some("--locked")).args(self.options.offline.then_some("--offline"));
        cargo.args(self.variant.cargo_config.iter().flat_map(|setting| ["--config", setting]));
        if !self.variant.rustflags.is_empty() {
            // This variable replaces the user's own flags, wherever they come from, so it repeats them.
            let mut flags = self.config.rustflags(self.target()?)?.unwrap_or_default();
            flags.flags.extend(self.variant.rustflags.iter().cloned());
            cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.encode()?);
        }
        Ok(cargo)
    }

    fn target(&self) -> Result<cargo_config2::TargetTriple> {
        self.config.build_target_for_config(None::<&str>)?.into_iter().next().context("cargo has no target")
    }

    /// A command that compiles in the user's profile, or else `usual`, with some of its `settings` replaced.
    pub fn compile(&self, subcommand: &str, selection: &Selection, usual: &str, settings: &[&str]) -> Result<Command> {
        let profile = self.options.profile.as_deref().unwrap_or(usual);
        let mut cargo = self.command(subcommand, selection)?;
        cargo.args(["--profile", profile]);
        let units = self.options.codegen_units.map(|units| format!("codegen-units={units}"));
        for setting in settings.iter().copied().chain(units.as_deref()) {
            cargo.arg("--config").arg(format!("profile.{profile}.{setting}"));
        }
        Ok(cargo)
    }

    /// Runs a command from [`Cargo::compile`]. A failure carries the compiler's message.
    pub fn run(&self, cargo: &mut Command) -> Result<Messages> {
        let command = process::describe(cargo);
        cargo.arg("--message-format=json-render-diagnostics");
        let output = process::run_watched(cargo.envs(SHOW_PROGRESS), |stderr| {
            let counts = PROGRESS.captures_iter(stderr).filter_map(|bar| bar.get(1).zip(bar.get(2))).last();
            if let Some([Ok(done), Ok(all)]) = counts.map(|(done, all)| [done, all].map(|count| count.as_str().parse()))
            {
                progress::advance(done, all, "crates");
            }
        })?;
        let log = PROGRESS.replace_all(&output.stderr.text()?, "").replace("\u{1b}[K", "");
        if !output.exit.success() {
            let log = LINK_COMMAND.replace_all(&log, "$1");
            let from_error: Vec<&str> = log.lines().skip_while(|line| !line.starts_with("error")).take(60).collect();
            let shown = if from_error.is_empty() {
                log.lines().rev().take(30).collect::<Vec<_>>().into_iter().rev().collect()
            } else {
                from_error
            };
            return Err(Fault::new(format!("the build failed: `{command}` {}", output.exit), shown.join("\n")).into());
        }
        let mut messages = Messages { command, log, ..Messages::default() };
        for message in Message::parse_stream(BufReader::new(output.stdout.reader()?)) {
            match message? {
                Message::CompilerArtifact(artifact) => messages.artifacts.push(artifact),
                Message::BuildScriptExecuted(script) => messages.scripts.push(script),
                _ => {}
            }
        }
        Ok(messages)
    }

    /// The toolchain's folder for the host's libraries and tools.
    pub fn toolchain(&self) -> Result<PathBuf> {
        toolchain(self.config.build.rustc.as_deref().unwrap_or(Path::new("rustc")), self.workspace.root())
    }

    /// The words of the `runner` that cargo would start an executable with.
    pub fn runner(&self) -> Result<Vec<OsString>> {
        let Some(runner) = self.config.runner(self.target()?)? else { return Ok(Vec::new()) };
        // These close the probe's descriptors, and flagcost could not stop or pin what they start.
        if ["sudo", "doas"].iter().any(|tool| runner.path.ends_with(tool)) {
            log::warn!("cargo's runner {} is not used. Run flagcost itself with those rights", runner.path.display());
            return Ok(Vec::new());
        }
        Ok([runner.path.into()].into_iter().chain(runner.args).collect())
    }

    /// How `executable` was linked, if the wrapper's record and the objects that it names are still there.
    pub fn link_record(&self, executable: &Path, toolchain: &Path) -> Option<Record> {
        let text = fs::read_to_string(compiled_file(executable)?.with_extension(wrapper::RECORD)).ok()?;
        let command = layout::link::parse(&text).ok()?;
        let mut objects = command.words.iter().filter(|word| word.ends_with(".o") && word.starts_with('/'));
        let objects_remain = objects.all(|word| Path::new(word).exists());
        objects_remain.then(|| Record {
            command,
            caller: Caller::Rustc,
            directory: self.workspace.root().to_owned(),
            lld: lld(toolchain),
        })
    }
}

pub fn toolchain(rustc: &Path, directory: &Path) -> Result<PathBuf> {
    let libraries = process::read(Command::new(rustc).args(["--print", "target-libdir"]).current_dir(directory))?;
    Ok(Path::new(libraries.trim()).parent().unwrap_or(Path::new("/")).to_owned())
}

pub fn lld(toolchain: &Path) -> Option<PathBuf> {
    Some(toolchain.join("bin/rust-lld")).filter(|lld| lld.exists()).or_else(|| executable::on_path("ld.lld"))
}

/// The file that rustc wrote. Cargo reports programs under a plain name, which both sides share.
pub fn compiled_file(executable: &Path) -> Option<PathBuf> {
    if executable.with_extension(wrapper::RECORD).exists() {
        return Some(executable.to_owned());
    }
    let (folder, reported) = (executable.parent()?, executable.metadata().ok()?);
    let files = [folder.join("deps"), folder.to_owned()]
        .into_iter()
        .filter_map(|folder| fs::read_dir(folder).ok())
        .flatten()
        .flatten();
    let recorded =
        files.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|ending| ending == wrapper::RECORD));
    let compiled: Vec<(PathBuf, fs::Metadata)> = recorded
        .map(|record| record.with_extension(executable.extension().unwrap_or_default()))
        .filter_map(|path| path.metadata().ok().map(|file| (path, file)))
        .collect();
    // Another build may have the same bytes, so those count only where cargo could not make a hard link.
    let linked = compiled.iter().find(|(path, _)| same_file::is_same_file(path, executable).unwrap_or(false));
    let is_copy = |(path, file): &&(PathBuf, fs::Metadata)| {
        file.len() == reported.len() && binary::digest(path).ok() == binary::digest(executable).ok()
    };
    linked.or_else(|| compiled.iter().find(is_copy)).map(|(path, _)| path.clone())
}

/// The name and version in a package id such as `registry+URL#name@1.0.0` or `path+file:///name#1.0.0`.
pub fn name_and_version(id: &PackageId) -> (&str, &str) {
    let (url, fragment) = id.repr.rsplit_once('#').unwrap_or(("", &id.repr));
    let folder = url.split('?').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    fragment.split_once('@').unwrap_or((folder, fragment))
}

impl Messages {
    /// The libraries and executables of the build, without what only ran during it.
    pub fn linked(&self) -> impl Iterator<Item = &Artifact> {
        // Build scripts' dependencies are compiled without optimisation, and may have features of their own.
        let optimised =
            self.artifacts.iter().any(|artifact| artifact.executable.is_some() && artifact.profile.opt_level != "0");
        let has_optimised_twin = move |artifact: &Artifact| {
            self.artifacts.iter().any(|other| other.package_id == artifact.package_id && other.profile.opt_level != "0")
        };
        self.artifacts.iter().filter(move |artifact| {
            let is_for_host = optimised && artifact.profile.opt_level == "0" && has_optimised_twin(artifact);
            !artifact.target.is_custom_build() && !is_for_host
        })
    }

    /// Each shared library, with the artifact that it is a file of.
    pub fn shared_libraries(&self) -> impl Iterator<Item = (&Artifact, PathBuf)> {
        self.linked().filter(|artifact| !artifact.target.is_proc_macro()).flat_map(|artifact| {
            let files =
                artifact.filenames.iter().filter(|file| file.extension() == Some(std::env::consts::DLL_EXTENSION));
            files.map(move |file| (artifact, file.into()))
        })
    }

    pub fn units(&self) -> Units {
        let mut units = Units::default();
        for artifact in self.linked() {
            let (name, version) = name_and_version(&artifact.package_id);
            units.add(name, version, artifact.features.iter().cloned());
        }
        units
    }
}

/// Puts the workspace's lock file back as it was when dropped or killed, and keeps for next time one that cargo had to make.
pub struct LockFile {
    path: PathBuf,
    before: Option<Vec<u8>>,
    kept: PathBuf,
}

impl LockFile {
    pub fn guard(workspace: &Workspace, kept: PathBuf) -> Result<LockFile> {
        let path = workspace.root().join("Cargo.lock");
        let before = fs::read(&path).ok();
        #[cfg(unix)]
        {
            let copy = kept.with_extension("before");
            let copy = before.as_ref().map(|bytes| flagcost_reports::write_atomically(&copy, bytes).map(|()| copy));
            restore_if_killed(&path, copy.transpose()?.map_or(Restore::Remove, Restore::CopyFrom));
        }
        if before.is_none() {
            let _ = fs::copy(&kept, &path);
        }
        Ok(LockFile { path, before, kept })
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        match &self.before {
            Some(before) if fs::read(&self.path).is_ok_and(|now| now == *before) => {}
            Some(before) => drop(flagcost_reports::write_atomically(&self.path, before)),
            None => drop((fs::copy(&self.path, &self.kept), fs::remove_file(&self.path))),
        }
        #[cfg(unix)]
        restore_if_killed(&self.path, Restore::Nothing);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn package_ids_of_every_source_give_name_and_version() {
        for repr in [
            "registry+https://example.org/index#a-b@1.0.0",
            "path+file:///x/a-b#1.0.0",
            "git+https://example.org/a-b?branch=c/d#1.0.0",
        ] {
            assert_eq!(name_and_version(&PackageId { repr: repr.into() }), ("a-b", "1.0.0"));
        }
    }
}

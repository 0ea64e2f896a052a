//! Builds the Python extension of a maturin project as maturin would, and lets a command import it without installing it.
//!
//! Cargo does the building, so the flag is proved as any other is. The user's environment is never touched.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cargo_metadata::Package;
use flagcost_reports::write_atomically;
use serde::Deserialize;

use super::link_or_copy;
use crate::executable;
use crate::plan::{Build, Plan, Source};

const LARGEST_MIB: u64 = 1;

/// A pyproject.toml whose project maturin builds.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Maturin {
    #[serde(skip)]
    root: PathBuf,
    build_system: BuildSystem,
    project: Option<Project>,
    #[serde(default)]
    tool: Tools,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct BuildSystem {
    build_backend: String,
}

#[derive(Deserialize)]
struct Project {
    name: String,
    version: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tools {
    maturin: Settings,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Settings {
    bindings: Option<String>,
    manifest_path: Option<PathBuf>,
    module_name: Option<String>,
    python_source: Option<PathBuf>,
    profile: Option<String>,
    features: Vec<String>,
    all_features: bool,
    no_default_features: bool,
}

/// One side's extension, ready to be imported.
#[derive(Clone)]
pub struct Extension {
    pub library: PathBuf,
    /// The folders that Python is to search first.
    pub search_path: Vec<PathBuf>,
}

impl Maturin {
    /// That of the nearest pyproject.toml in or above `directory`.
    pub fn find(directory: &Path) -> Option<Maturin> {
        let file = directory.ancestors().map(|folder| folder.join("pyproject.toml")).find(|file| file.is_file())?;
        let found: Maturin = toml::from_str(&import::text_file::read(&file, LARGEST_MIB).ok()?).ok()?;
        (found.build_system.build_backend == "maturin").then(|| Maturin { root: file.with_file_name(""), ..found })
    }

    /// The manifest of its Cargo package.
    pub fn manifest(&self) -> Option<PathBuf> {
        let named = self.tool.maturin.manifest_path.iter().map(PathBuf::as_path);
        let mut places = named.chain(["Cargo.toml", "rust/Cargo.toml"].map(Path::new));
        places.find_map(|place| dunce::canonicalize(self.root.join(place)).ok())
    }

    /// The name of the library of `package`, if that is its extension. Other bindings than PyO3's are generated code.
    fn library<'a>(&self, package: &'a Package) -> Option<&'a str> {
        let has_pyo3 = || package.dependencies.iter().any(|dependency| dependency.name.starts_with("pyo3"));
        let is_pyo3 = self.tool.maturin.bindings.as_ref().map_or_else(has_pyo3, |name| name.starts_with("pyo3"));
        let is_its_own = self.manifest().is_some_and(|manifest| manifest == package.manifest_path);
        Some(&package.targets.iter().find(|target| target.is_cdylib() && is_pyo3 && is_its_own)?.name)
    }

    /// The project that `package` is the extension of, if the `plan` has a command to import it.
    pub fn of(package: &Package, plan: &Plan, directory: &Path) -> Option<Maturin> {
        let mut found = [directory, package.manifest_path.as_std_path()].into_iter().filter_map(Maturin::find);
        found.find(|maturin| commands(plan).next().is_some() && maturin.library(package).is_some())
    }

    /// Adds its own settings to those of a `build` of `package`, but for the features that are `switched`.
    pub fn configure(&self, build: &mut Build, package: &Package, switched: impl Fn(&String) -> bool) {
        let settings = &self.tool.maturin;
        let all = package.features.keys().filter(|_| settings.all_features);
        let is_left_out = |name: &&String| switched(name) || *name == "default";
        build.features.extend(settings.features.iter().chain(all).filter(|name| !is_left_out(name)).cloned());
        build.no_default_features |= settings.no_default_features;
        build.profile = build.profile.take().or(settings.profile.clone());
    }

    /// Makes the library of `package`, which is in `folder`, the one that Python imports.
    pub fn extension(&self, package: &Package, folder: &Path) -> Result<Extension> {
        let (settings, name) = (&self.tool.maturin, self.library(package).unwrap_or_default().replace('-', "_"));
        let module = settings.module_name.as_ref().unwrap_or(&name);
        let (top, last) = (module.split('.').next().unwrap_or(module), module.rsplit('.').next().unwrap_or(module));
        let own = folder.join("python");
        let library = own.join("extension").join(last).with_extension(if cfg!(windows) { "pyd" } else { "so" });
        link_or_copy(
            &folder.join(format!("{}{name}{}", std::env::consts::DLL_PREFIX, std::env::consts::DLL_SUFFIX)),
            &library,
        )?;

        let usual = ["", "src"].map(|place| self.root.join(place)).into_iter();
        let mut usual = usual.filter(|place| place.join(top).join("__init__.py").is_file());
        let sources = settings.python_source.as_ref().map(|place| self.root.join(place)).or_else(|| usual.next());
        let sources = sources.filter(|sources| sources.join(top).is_dir());
        let module = if module.contains('.') { module.clone() } else { format!("{module}.{module}") };
        if sources.is_none() {
            // A project of Rust alone is a package that passes on what its extension has.
            let text = format!(
                "from {module} import *\nimport {module} as _own\n__doc__ = _own.__doc__\n__all__ = getattr(_own, '__all__', [])\n"
            );
            write_atomically(&own.join(top).join("__init__.py"), text.as_bytes())?;
        }
        write_atomically(&own.join("sitecustomize.py"), probe::IMPORT_HOOK.as_bytes())?;
        write_atomically(&own.join("extension.json"), &serde_json::to_vec(&(module, &library))?)?;
        // A package may ask for its own version as it is imported.
        let name = self.project.as_ref().map_or(package.name.as_str(), |project| &project.name);
        let version = self.project.as_ref().and_then(|it| it.version.clone()).unwrap_or(package.version.to_string());
        let about = own.join(format!("{}-0.dist-info/METADATA", name.replace(|c: char| !c.is_alphanumeric(), "_")));
        write_atomically(&about, format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n").as_bytes())?;
        Ok(Extension { library, search_path: [own].into_iter().chain(sources).collect() })
    }
}

fn commands(plan: &Plan) -> impl Iterator<Item = &String> {
    plan.work.programs.iter().filter_map(|it| if let Source::Command(line) = &it.source { Some(line) } else { None })
}

/// What tells PyO3 to build an extension, for the Python that the commands of `plan` run.
pub fn variables(plan: &Plan) -> Vec<(&'static str, OsString)> {
    let (directory, environment) = (&plan.build.directory, executable::inherited());
    let is_python =
        |path: &PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"));
    let interpreter = |word: String| {
        // These start the project's own environment.
        let word = if ["uv", "pdm", "poetry"].contains(&word.as_str()) { ".venv/bin/python".into() } else { word };
        let program = executable::find(&word, directory, &environment)?;
        let bytes = layout::binary::bytes(&program).ok()?;
        let first_line =
            bytes.strip_prefix(b"#!").and_then(|rest| str::from_utf8(rest.split(|it| *it == b'\n').next()?).ok());
        [Some(program), first_line.map(|line| line.trim().into())].into_iter().flatten().find(is_python)
    };
    let python = commands(plan).filter_map(|line| process::os::words(line)).flatten().find_map(interpreter);
    let python = std::env::var_os("PYO3_PYTHON").or(python.map(Into::into)).map(|python| ("PYO3_PYTHON", python));
    [(IS_EXTENSION, "1".into())].into_iter().chain(python).collect()
}

/// The variable by which PyO3 knows not to link with Python, which is there when the extension is loaded.
pub const IS_EXTENSION: &str = "PYO3_BUILD_EXTENSION_MODULE";

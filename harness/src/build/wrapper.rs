//! The rustc wrapper: flagcost itself, run by cargo for every crate, so that RUSTFLAGS is never touched.
//!
//! It records each crate's settings and how executables are linked, compiles harnesses with the probe, and adds
//! a flag's `--cfg` and tables of lines.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{allocators, compiler, native, python};
use layout::link;

/// Holds the [`Orders`], and makes this program the wrapper.
pub const VARIABLE: &str = "FLAGCOST_WRAPPER";
/// The ending of the file beside an executable that holds its link command.
pub const RECORD: &str = "link";

#[derive(Default, Serialize, Deserialize)]
pub struct Orders {
    /// The user's own wrapper, which still runs.
    pub chained: Option<PathBuf>,
    pub cfgs: Vec<String>,
    /// Generate code and debug information for everything in the project's own libraries, used or not.
    pub keep_unused: bool,
    /// Give the project's own crates tables of their lines, which change no machine code.
    pub with_lines: bool,
    /// The functions that stay calls in the workspace's crates, so that a link can wrap them.
    pub never_inlined: Vec<String>,
    /// Where the links of shared libraries are recorded.
    pub links: Option<PathBuf>,
}

/// One call of rustc.
#[derive(Clone)]
struct Call {
    arguments: Vec<OsString>,
    variables: Vec<(OsString, PathBuf)>,
}

pub fn main(orders: &str) -> Result<ExitCode> {
    let orders: Orders =
        serde_json::from_str(orders).with_context(|| format!("{VARIABLE} is flagcost's own variable; unset it"))?;
    let arguments = orders.chained.iter().map(OsString::from).chain(std::env::args_os().skip(1)).collect();
    let mut call = Call { arguments, variables: Vec::new() };
    for cfg in &orders.cfgs {
        call.add(["--cfg", cfg]);
    }
    if call.arguments.iter().take(2).any(|word| word == allocators::WORKSPACE_WRAPPER) {
        call.keep_calls(&orders.never_inlined);
    }
    let stem = call.stem();
    if let Some(stem) = &stem {
        fs::write(stem.with_extension(compiler::RECORD), serde_json::to_vec(&compiler::settings(&call.arguments))?)?;
    }
    let kind = call.value("--crate-type");
    let is_executable = kind.as_deref().is_none_or(|kind| kind == "bin");
    let is_build_script = call.value("--crate-name").is_some_and(|name| name.starts_with("build_script_"));
    let measured = stem
        .as_ref()
        .filter(|_| is_executable && !is_build_script && std::env::var_os("CARGO_PRIMARY_PACKAGE").is_some());
    if let Some(stem) = measured {
        call.record_link(stem);
    }
    let is_shared = |two: &[OsString]| two[0] == "--crate-type" && (two[1] == "cdylib" || two[1] == "dylib");
    // Apple's linker refuses symbols that only the process which loads the library has.
    if cfg!(target_os = "macos")
        && std::env::var_os(python::IS_EXTENSION).is_some()
        && call.arguments.windows(2).any(is_shared)
    {
        call.add(["-Clink-arg=-Wl,-undefined,dynamic_lookup"]);
    }
    if let Some(links) = orders.links.as_ref().filter(|_| call.arguments.windows(2).any(is_shared)) {
        call.add(["-Cstrip=none"]);
        let mut environment = std::env::vars_os().collect();
        native::record_in(links, &mut environment);
        call.variables.extend(environment.into_iter().map(|(name, value)| (name, value.into())));
    }
    // Cargo caps the lints of every crate but the user's own.
    let is_own = stem.is_some() && call.value("--cap-lints").is_none() && kind.as_deref() != Some("proc-macro");
    if orders.keep_unused && is_own && !is_executable {
        call.add(["-Clink-dead-code"]);
    }
    let has_lines = compiler::settings(&call.arguments).iter().any(|setting| {
        setting
            .strip_prefix("-Cdebuginfo=")
            .is_some_and(|level| !["0", "none", "line-directives-only"].contains(&level))
    });
    if orders.with_lines && is_own && !is_build_script && !has_lines {
        call.add(["-Cdebuginfo=line-tables-only"]);
    }

    // A harness that cannot take the probe is compiled as it is, and its rows then say how it was measured.
    let probed = stem.as_ref().and_then(|stem| call.with_probe(stem).or_else(|| call.with_libtest_probe(stem)));
    let status = match probed.and_then(|probed| probed.command().output().ok()).filter(|output| output.status.success())
    {
        Some(output) => {
            std::io::stdout().write_all(&output.stdout)?;
            std::io::stderr().write_all(&output.stderr)?;
            output.status
        }
        None => call
            .command()
            .status()
            .with_context(|| format!("cannot start {}", call.command().get_program().display()))?,
    };
    if let Some(stem) = measured {
        remove_temporaries(stem, "bc");
    }
    Ok(ExitCode::from(status.code().unwrap_or(1) as u8))
}

impl Call {
    fn add<const N: usize>(&mut self, arguments: [&str; N]) {
        self.arguments.extend(arguments.map(OsString::from));
    }

    fn value(&self, option: &str) -> Option<String> {
        self.arguments.windows(2).find(|two| two[0] == option).map(|two| two[1].to_string_lossy().into_owned())
    }

    /// The path of the crate's output without an ending. Cargo's questions to rustc have none.
    fn stem(&self) -> Option<PathBuf> {
        let hash = self.arguments.iter().find_map(|argument| argument.to_str()?.strip_prefix("extra-filename="))?;
        Some(Path::new(&self.value("--out-dir")?).join(self.value("--crate-name")? + hash))
    }

    fn keep_calls(&mut self, functions: &[String]) {
        functions.iter().for_each(|name| self.add([&format!("-Cllvm-args=--force-attribute={name}:noinline")]));
        // rustc's own LTO would make them local. The linker's knows what it is to wrap.
        let is_lto = |word: &&mut OsString| ["lto", "lto=fat", "lto=thin"].iter().any(|lto| word == lto);
        self.arguments
            .iter_mut()
            .filter(|_| !functions.is_empty())
            .filter(is_lto)
            .for_each(|word| *word = "linker-plugin-lto".into());
    }

    fn record_link(&mut self, stem: &Path) {
        let record = stem.with_extension(RECORD);
        forget_link(&record);
        remove_temporaries(stem, "o");
        self.add(["-Csave-temps", "-Cstrip=none", "--print", &format!("link-args={}", record.display())]);
        // Both sides' programs are built at one path, so a benchmark that starts one needs a copy of its own side's.
        for (name, path) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("CARGO_BIN_EXE_"))
        {
            self.variables.push((name, own_program(stem, Path::new(&path))));
        }
    }

    fn command(&self) -> Command {
        let mut command = Command::new(self.arguments.first().cloned().unwrap_or_default());
        command.args(self.arguments.iter().skip(1)).envs(self.variables.iter().cloned()).env_remove(VARIABLE);
        command
    }

    /// This call on a copy of the crate that has the probe, if the crate is a harness.
    fn with_probe(&self, stem: &Path) -> Option<Call> {
        let patch = probe::patch::for_package(
            &std::env::var("CARGO_PKG_NAME").ok()?,
            &std::env::var("CARGO_PKG_VERSION").ok()?,
        )?;
        let edition =
            self.arguments.iter().find_map(|argument| argument.to_str()?.strip_prefix("--edition=")?.parse().ok())?;
        let mut call = self.clone();
        let root = call.arguments.iter_mut().find(|argument| Path::new(argument).ends_with("src/lib.rs"))?;
        let copy =
            probe::patch::copy_with_probe(patch, Path::new(root), edition, &stem.with_extension("probed")).ok()?;
        // Panic messages hold the source's path, and the copy's would differ between the sides.
        let original = std::mem::replace(root, copy.clone().into());
        call.add([&remapping(&copy, &Path::new(&original).with_file_name(""))]);
        Some(call)
    }

    /// This call with a stand-in for the crate `test`, if it builds the built-in harness.
    fn with_libtest_probe(&self, stem: &Path) -> Option<Call> {
        let compiler = self.arguments.iter().position(|argument| argument == "--crate-name")?;
        self.arguments.iter().find(|argument| *argument == "--test")?;
        let root = probe::patch::write_libtest(&stem.with_extension("probed")).ok()?;
        let library = root.with_file_name("libflagcost_test.rlib");
        let mut stand_in = Call {
            arguments: self.arguments[..compiler].to_vec(),
            variables: vec![("RUSTC_BOOTSTRAP".into(), "1".into())],
        };
        stand_in.add([
            "--crate-name=flagcost_test",
            "--crate-type=rlib",
            "--edition=2018",
            "-O",
            &remapping(&root, Path::new("flagcost/")),
        ]);
        self.value("--target").into_iter().for_each(|target| stand_in.add(["--target", &target]));
        stand_in.command().arg(&root).arg("-o").arg(&library).output().ok().filter(|output| output.status.success())?;
        let mut call = self.clone();
        call.add(["--extern", &format!("test={}", library.display())]);
        Some(call)
    }
}

/// The option that makes the folder of the file `root` appear as `folder`.
fn remapping(root: &Path, folder: &Path) -> String {
    format!("--remap-path-prefix={}={}", root.with_file_name("").display(), folder.display())
}

/// Where the benchmark at `stem` finds the package's program `original`, which is put there after the build.
pub fn own_program(stem: &Path, original: &Path) -> PathBuf {
    stem.with_extension("programs").join(original.file_name().unwrap_or_default())
}

/// Removes the folder that rustc kept for the link before.
fn forget_link(record: &Path) {
    let words = fs::read_to_string(record).ok().and_then(|text| link::parse(&text).ok()).map(|parsed| parsed.words);
    let kept = words.into_iter().flatten().map(PathBuf::from).find(|word| word.ends_with("symbols.o"));
    if let Some(folder) = kept.as_deref().and_then(Path::parent).filter(|folder| folder.parent() == record.parent()) {
        let _ = fs::remove_dir_all(folder);
    }
}

fn remove_temporaries(stem: &Path, ending: &str) {
    let start = format!("{}.", stem.file_name().unwrap_or_default().display());
    for entry in stem.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(&start)
            && entry.path().extension().is_some_and(|found| found == ending)
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

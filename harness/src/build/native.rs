//! Records how a user's own build command links its programs, so that they get matched layouts too.
//!
//! gcc and clang look for their linker, and gcc for its compiler proper, in the folders of `COMPILER_PATH`. So flagcost
//! stands in for those there. That works under any build system, and leaves nothing in a project's configuration.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use crate::executable::{self, Environment};
use layout::binary;
use layout::digest;
use layout::link::{Caller, Parsed, Record};

/// Holds the folder of the stand-ins and their records.
const VARIABLE: &str = "FLAGCOST_LINKS";
const SEARCH_PATH: &str = "COMPILER_PATH";
const COMPILERS: [&str; 2] = ["cc1", "cc1plus"];
const LINKERS: [&str; 5] = ["ld", "ld.bfd", "ld.gold", "ld.lld", "ld.mold"];
/// Only a function or a static with a section of its own can be moved.
const SECTIONS: [&str; 2] = ["-ffunction-sections", "-fdata-sections"];

/// Makes a build in `environment` record its links in `folder`.
pub fn record_in(folder: &Path, environment: &mut Environment) -> Result<()> {
    let tools = folder.join("tools");
    // A list of folders cannot hold one with a colon.
    let Some(search) = std::env::join_paths([&tools]).ok().filter(|_| cfg!(target_os = "linux")) else { return Ok(()) };
    fs::create_dir_all(&tools)?;
    for name in COMPILERS.iter().chain(&LINKERS) {
        let _ = fs::remove_file(tools.join(name));
        process::os::symlink(std::env::current_exe()?, tools.join(name))?;
    }
    let mut add = |name: &str, mut value: OsString, separator: &str| {
        if let Some(own) = environment.get(std::ffi::OsStr::new(name)) {
            value.extend([separator.as_ref(), own.as_os_str()]);
        }
        environment.insert(name.into(), value);
    };
    add(SEARCH_PATH, search, ":");
    // clang has no compiler proper to stand in for, and takes options this way.
    add("CCC_OVERRIDE_OPTIONS", format!("# ^{}", SECTIONS.join(" ^")).into(), " ");
    environment.insert(VARIABLE.into(), folder.into());
    Ok(())
}

/// How `executable` was linked, if a build recorded that in `folder`.
pub fn link_record(folder: &Path, executable: &Path) -> Option<Record> {
    let (directory, words) = serde_json::from_slice(&fs::read(record_file(folder, executable).ok()?).ok()?).ok()?;
    Some(Record {
        command: Parsed { variables: Vec::new(), words },
        caller: Caller::Linker,
        directory,
        lld: super::lld(),
    })
}

/// A record goes by the executable's bytes, since a build may copy or install it.
fn record_file(folder: &Path, executable: &Path) -> Result<PathBuf> {
    Ok(folder.join(format!("{:016x}.json", binary::digest(executable)?)))
}

/// Plays the tool that this program was started as, if it was started as one.
pub fn stand_in() -> Option<Result<ExitCode>> {
    let (folder, own_name) = (std::env::var_os(VARIABLE)?, PathBuf::from(std::env::args_os().next()?));
    let tool = COMPILERS.into_iter().chain(LINKERS).find(|tool| own_name.ends_with(tool))?;
    Some(run(tool, Path::new(&folder)))
}

fn run(tool: &str, folder: &Path) -> Result<ExitCode> {
    let real = real(tool, folder).with_context(|| format!("cannot find `{tool}`; install it"))?;
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let is_compiler = COMPILERS.contains(&tool);
    let status = Command::new(real).args(&arguments).args(if is_compiler { &SECTIONS[..] } else { &[] }).status()?;
    if status.success() && !is_compiler {
        // Without a record, the executable's rows say that they have one layout.
        let _ = record(folder, arguments);
    }
    Ok(ExitCode::from(status.code().unwrap_or(1) as u8))
}

/// The tool that the compiler would have found.
fn real(tool: &str, folder: &Path) -> Option<PathBuf> {
    let search = std::env::var_os(SEARCH_PATH).unwrap_or_default();
    let others = std::env::split_paths(&search).filter(|other| !other.starts_with(folder));
    let Some(gcc) = std::env::var_os("COLLECT_GCC") else { return executable::on_path(tool) };
    let mut ask = Command::new(gcc);
    ask.arg(format!("-print-prog-name={tool}")).env(SEARCH_PATH, std::env::join_paths(others).ok()?);
    executable::on_path(process::read(&mut ask).ok()?.trim())
}

fn record(folder: &Path, arguments: Vec<OsString>) -> Option<()> {
    let mut words = Vec::new();
    for argument in arguments {
        let word = argument.into_string().ok()?;
        match word.strip_prefix('@') {
            Some(file) => words.extend(shlex::split(&fs::read_to_string(file).ok()?)?),
            None => words.push(word),
        }
    }
    let is_library = words.iter().any(|word| ["-shared", "-r", "--relocatable"].contains(&word.as_str()));
    if is_library || uses_own_shared_library(&words) {
        return None;
    }
    let output = words.iter().position(|word| word == "-o").map_or(Some("a.out"), |at| Some(words.get(at + 1)?))?;
    let output = std::path::absolute(output).ok()?;
    // Objects may be temporary, or be replaced by the other side's.
    let kept = folder.join(digest::stable(&output.to_string_lossy()));
    let _ = fs::remove_dir_all(&kept);
    for (place, word) in words.iter_mut().enumerate() {
        let input = Path::new(word.as_str());
        if input.extension().is_some_and(|ending| ["o", "a", "rlib"].iter().any(|kind| ending == *kind))
            && input.is_file()
            && !is_installed(input)
        {
            let copy = kept.join(format!("{place}-{}", input.file_name()?.display()));
            super::link_or_copy(input, &copy).ok()?;
            *word = copy.display().to_string();
        }
    }
    let text = serde_json::to_vec(&(std::env::current_dir().ok()?, words)).ok()?;
    flagcost_reports::write_atomically(&record_file(folder, &output).ok()?, &text).ok()
}

fn is_installed(file: &Path) -> bool {
    ["/usr/lib", "/usr/lib64", "/lib", "/lib64"].iter().any(|folder| file.starts_with(folder))
}

/// A shared library is not laid out anew, so a layout of the executable alone would hide its bias and not remove it.
fn uses_own_shared_library(words: &[String]) -> bool {
    let searched = words.iter().filter_map(|word| word.strip_prefix("-L"));
    let by_name = searched.flat_map(|folder| {
        words.iter().filter_map(move |word| Some(Path::new(folder).join(format!("lib{}.so", word.strip_prefix("-l")?))))
    });
    let inputs = words.windows(2).filter(|two| two[0] != "-plugin" && two[1].contains(".so"));
    inputs.map(|two| PathBuf::from(&two[1])).chain(by_name).any(|library| library.is_file() && !is_installed(&library))
}

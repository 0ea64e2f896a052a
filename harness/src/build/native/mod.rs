//! Records how a build links its programs and shared libraries, so that they get matched layouts.
//!
//! gcc and clang look for their linker, and gcc for its other parts, in the folders of `COMPILER_PATH`. So flagcost
//! stands in for those there. That works under any build system, and leaves nothing in a project's configuration.

mod inputs;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus, Stdio};

use anyhow::{Context, Result};

use crate::executable::{self, Environment};
use layout::binary::dynamic::{Dynamic, link_digest};
use layout::link::{Caller, Parsed, Record};
use layout::{binary, digest};

/// Holds the folder of the stand-ins and their records.
const VARIABLE: &str = "FLAGCOST_LINKS";
/// Holds the folder in which one link keeps what LTO compiles.
const LTO_FOLDER: &str = "FLAGCOST_LTO";
const SEARCH_PATH: &str = "COMPILER_PATH";
/// Only a function or a static with a section of its own can be moved.
const SECTIONS: [&str; 2] = ["-ffunction-sections", "-fdata-sections"];
/// Tables of lines, which change no machine code. Any assembler and any Valgrind reads this version.
const LINES: [&str; 2] = ["-gdwarf-4", "-g1"];
/// With the time of its build in it, code would always differ. Only gcc's compiler is given this variable, since build
/// systems read it too, and may then leave out all that is particular to this processor.
const EPOCH: &str = "SOURCE_DATE_EPOCH";
/// The same date for clang, whose options cannot hold a space here.
const DATE: [&str; 3] =
    ["-Wno-builtin-macro-redefined", r#"-D__DATE__="Jan\40\0401\0401970""#, r#"-D__TIME__="00:00:00""#];

#[derive(Clone, Copy)]
enum Tool {
    Compiler,
    Linker,
    /// What the linker starts to compile gcc's intermediate code.
    LtoCompiler,
}

/// gcc starts every linker through `collect2`, also one that it is pointed to, as rustc points it to its own.
const TOOLS: [(&str, Tool); 10] = [
    ("cc1", Tool::Compiler),
    ("cc1plus", Tool::Compiler),
    ("f951", Tool::Compiler),
    ("collect2", Tool::Linker),
    ("ld", Tool::Linker),
    ("ld.bfd", Tool::Linker),
    ("ld.gold", Tool::Linker),
    ("ld.lld", Tool::Linker),
    ("ld.mold", Tool::Linker),
    ("lto-wrapper", Tool::LtoCompiler),
];

/// Puts the stand-ins into `folder`.
pub fn install(folder: &Path) -> Result<()> {
    let tools = folder.join("tools");
    fs::create_dir_all(&tools)?;
    for (name, _) in TOOLS.iter().filter(|_| cfg!(target_os = "linux")) {
        let _ = fs::remove_file(tools.join(name));
        process::os::symlink(std::env::current_exe()?, tools.join(name))?;
    }
    Ok(())
}

/// Makes a build in `environment` record its links in a `folder` that has the stand-ins.
pub fn record_in(folder: &Path, environment: &mut Environment) {
    // A list of folders cannot hold one with a colon.
    let search = std::env::join_paths([folder.join("tools")]).ok().filter(|_| cfg!(target_os = "linux"));
    let Some(search) = search else { return };
    let mut add = |name: &str, mut value: OsString, separator: &str| {
        if let Some(own) = environment.get(OsStr::new(name)) {
            value.extend([separator.as_ref(), own.as_os_str()]);
        }
        environment.insert(name.into(), value);
    };
    add(SEARCH_PATH, search, ":");
    // clang has no compiler proper to stand in for, and takes options this way.
    // Each goes to the front, so that the project's own options win. Assembly uses none, which -Werror would refuse.
    let options: Vec<&str> =
        SECTIONS.into_iter().chain(LINES).chain(DATE).chain(["-Qunused-arguments"]).rev().collect();
    add("CCC_OVERRIDE_OPTIONS", format!("# ^{}", options.join(" ^")).into(), " ");
    environment.insert(VARIABLE.into(), folder.into());
}

/// How `file` was linked, if a build recorded that in `folder`.
pub fn link_record(folder: &Path, file: &Path) -> Option<Record> {
    let (directory, mut words): (PathBuf, Vec<String>) =
        serde_json::from_slice(&fs::read(record_file(folder, file)?).ok()?).ok()?;
    // An installer may have changed the run path since.
    let mut is_value = false;
    words.retain(|word| {
        let is_option = matches!(word.as_str(), "-rpath" | "--rpath");
        !std::mem::replace(&mut is_value, is_option)
            && !is_option
            && !word.trim_start_matches('-').starts_with("rpath=")
    });
    words.extend(Dynamic::read(file).unwrap_or_default().run_path);
    Some(Record {
        command: Parsed { variables: Vec::new(), words },
        caller: Caller::Linker,
        // pip removes the folder that it built in.
        directory: if directory.is_dir() { directory } else { folder.to_owned() },
        lld: super::lld(),
    })
}

/// A record goes by what its link made, since a build may copy or install that.
fn record_file(folder: &Path, file: &Path) -> Option<PathBuf> {
    Some(folder.join(link_digest(file)?).with_extension("json"))
}

/// Plays the tool that this program was started as, if it was started as one.
pub fn stand_in() -> Option<Result<ExitCode>> {
    let (folder, own_name) = (std::env::var_os(VARIABLE)?, PathBuf::from(std::env::args_os().next()?));
    let (name, tool) = TOOLS.into_iter().find(|(name, _)| own_name.ends_with(name))?;
    Some(run(name, tool, Path::new(&folder)))
}

fn run(name: &str, tool: Tool, folder: &Path) -> Result<ExitCode> {
    let search = std::env::var_os(SEARCH_PATH).unwrap_or_default();
    let others = std::env::join_paths(std::env::split_paths(&search).filter(|other| !other.starts_with(folder)))?;
    let mut real = Command::new(real(name, &others).with_context(|| format!("cannot find `{name}`; install it"))?);
    real.args(std::env::args_os().skip(1)).env(SEARCH_PATH, others);
    let status = match tool {
        Tool::Compiler => {
            // Under LTO, gcc would keep the tables in objects of their own, which only its own link joins.
            let decides = |word: &str| word == "-E" || word.starts_with("-g") || word.starts_with("-flto");
            let takes_lines = !real.get_args().any(|word| word.to_str().is_some_and(decides));
            real.env(EPOCH, std::env::var_os(EPOCH).unwrap_or("0".into()));
            real.args(SECTIONS).args(LINES.iter().filter(|_| takes_lines)).status()?
        }
        Tool::Linker => link(real, folder)?,
        Tool::LtoCompiler => compile_at_link_time(real)?,
    };
    Ok(ExitCode::from(status.code().unwrap_or(1) as u8))
}

/// The tool that the compiler would have found, with this `search` path.
fn real(tool: &str, search: &OsStr) -> Option<PathBuf> {
    let Some(gcc) = std::env::var_os("COLLECT_GCC") else { return executable::on_path(tool) };
    let mut ask = Command::new(gcc);
    ask.arg(format!("-print-prog-name={tool}")).env(SEARCH_PATH, search);
    executable::on_path(process::read(&mut ask).ok()?.trim())
}

/// The arguments, with those of response files. `None` if they make no program or shared library.
fn words(linker: &Command) -> Option<Vec<String>> {
    let mut words = Vec::new();
    for argument in linker.get_args() {
        match argument.to_str()?.strip_prefix('@') {
            Some(file) => words.extend(shlex::split(&fs::read_to_string(file).ok()?)?),
            None => words.push(argument.to_str()?.to_owned()),
        }
    }
    (!words.iter().any(|word| word == "-r" || word == "--relocatable")).then_some(words)
}

fn link(mut linker: Command, folder: &Path) -> Result<ExitStatus> {
    let Some(words) = words(&linker) else { return Ok(linker.status()?) };
    let output = words.iter().skip_while(|word| *word != "-o").nth(1).map_or("a.out", String::as_str);
    let kept = folder.join(digest::stable(&std::path::absolute(output)?.to_string_lossy()));
    let (_, lto) = (fs::remove_dir_all(&kept), kept.join("lto"));
    fs::create_dir_all(&lto)?;
    // clang gives LLVM's part of the linker an option of this form, whichever linker that is.
    if words.iter().any(|word| word.starts_with("-plugin-opt=mcpu=")) {
        linker.arg(format!("-plugin-opt=obj-path={}", lto.join("compiled.o").display()));
    }
    let status = linker.env(LTO_FOLDER, &lto).status()?;
    let record = || {
        let compiled = binary::files(&lto).filter(|object| object.metadata().is_ok_and(|file| file.len() > 0));
        let words = inputs::keep(&words, &kept.join("inputs"), compiled.collect())?;
        let text = serde_json::to_vec(&(std::env::current_dir().ok()?, words)).ok()?;
        flagcost_reports::write_atomically(&record_file(folder, output.as_ref())?, &text).ok()
    };
    // Without a record, the rows say that they have one layout.
    status.success().then(record);
    Ok(status)
}

/// gcc's tool takes its options from a variable, and prints the objects that it has made. The linker then removes those.
fn compile_at_link_time(mut tool: Command) -> Result<ExitStatus> {
    const OPTIONS: &str = "COLLECT_GCC_OPTIONS";
    let mut options = OsString::from(SECTIONS.map(|option| format!("'{option}' ")).concat());
    options.extend(std::env::var_os(OPTIONS));
    let output = tool.env(OPTIONS, options).stderr(Stdio::inherit()).output()?;
    if let Some(folder) = std::env::var_os(LTO_FOLDER) {
        for (place, object) in String::from_utf8_lossy(&output.stdout).lines().enumerate() {
            let _ = super::link_or_copy(object.as_ref(), &Path::new(&folder).join(format!("{place:04}.o")));
        }
    }
    std::io::stdout().write_all(&output.stdout)?;
    Ok(output.status)
}

//! Runs whole programs once, and reports what they used.
//!
//! A fresh copy of flagcost does the starting and the timing. A child's peak memory begins at that of the
//! process that it was forked from, so flagcost's own would hide a small program's.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::supervise::{self, Mode, Usage};
use crate::executable::Executable;
use crate::fault::Fault;
use process::{Log, Output, os, system};

/// The first argument that makes this program the launcher.
pub const ARGUMENT: &str = "__launch";

/// Where programs run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cores {
    All,
    /// On the one that the scheduler gives the launcher, which is the quietest.
    One,
}

#[derive(Serialize, Deserialize)]
struct Order {
    programs: Vec<Start>,
    mode: Mode,
    cores: Cores,
    sums_memory: bool,
}

#[derive(Serialize, Deserialize)]
struct Start {
    path: OsString,
    own_name: OsString,
    arguments: Vec<OsString>,
    directory: PathBuf,
    environment: Vec<(OsString, OsString)>,
    stdout: PathBuf,
    stderr: PathBuf,
}

/// What one run left.
pub struct Finished {
    pub usage: Usage,
    pub output: Output,
}

/// Runs `programs`, of which there are two only if they take turns. Any ending but success is that one's fault.
pub fn launch(
    programs: &[&Executable],
    mode: Mode,
    cores: Cores,
    sums_memory: bool,
    timeout: Duration,
    scratch: &Path,
) -> Result<Vec<Result<Finished, Fault>>> {
    programs.iter().try_for_each(|program| program.prepare(timeout))?;
    let programs: Vec<Executable> = programs.iter().map(|executable| executable.outermost()).collect();
    let start = |(place, executable): (usize, &Executable)| Start {
        path: executable.path.clone().into(),
        own_name: executable.own_name(),
        arguments: executable.arguments.clone(),
        directory: executable.directory.clone(),
        environment: executable.environment.clone().into_iter().collect(),
        stdout: scratch.join(format!("stdout-{place}")),
        stderr: scratch.join(format!("stderr-{place}")),
    };
    let order = Order { programs: programs.iter().enumerate().map(start).collect(), mode, cores, sums_memory };
    let logs = order.programs.iter().map(|start| Ok((Log::at(&start.stdout)?, Log::at(&start.stderr)?)));
    let logs: Vec<(Log, Log)> = logs.collect::<Result<_>>()?;
    for program in programs {
        log::info!("launching {} ({:?})", process::describe(&program.command()), order.mode);
    }
    // The order holds the environment, so only its owner may read the file. The answer replaces it.
    let file = tempfile::NamedTempFile::new_in(scratch)?;
    std::fs::write(&file, serde_json::to_vec(&order)?)?;
    let launcher = process::run(Command::new(std::env::current_exe()?).arg(ARGUMENT).arg(file.path()), Some(timeout))?;
    let usages: Vec<Usage> =
        if launcher.exit.success() { serde_json::from_slice(&std::fs::read(&file)?)? } else { Vec::new() };
    let mut usages = usages.into_iter();
    let finished = |(stdout, stderr)| {
        let usage = usages.next();
        let output = Output { exit: usage.as_ref().map_or(launcher.exit, |usage| usage.exit), stdout, stderr };
        match usage.filter(|_| output.exit.success()) {
            Some(usage) => Ok(Finished { usage, output }),
            None => Err(Fault::new(format!("the program {}", output.exit), output.tail() + &launcher.tail())),
        }
    };
    Ok(logs.into_iter().map(finished).collect())
}

/// The launcher's whole life.
pub fn main(file: &Path) -> Result<()> {
    let Order { programs, mode, cores, sums_memory } = serde_json::from_slice(&std::fs::read(file)?)?;
    let core = system::current_core().filter(|_| cores == Cores::One);
    let command = |start: Start| -> Result<Command> {
        let mut command = os::command(Path::new(&start.path), &start.own_name, &start.arguments);
        command.current_dir(&start.directory).env_clear().envs(start.environment);
        let log = |path: &Path| File::options().write(true).open(path).context("cannot open a log");
        command.stdout(log(&start.stdout)?).stderr(log(&start.stderr)?);
        system::without_aslr(&mut command);
        core.into_iter().for_each(|core| system::on_core(&mut command, core));
        Ok(command)
    };
    let usages = supervise::run(programs.into_iter().map(command).collect::<Result<_>>()?, mode, sums_memory)?;
    Ok(std::fs::write(file, serde_json::to_vec(&usages)?)?)
}

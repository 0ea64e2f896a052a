//! Runs a whole program once and reports what it used.
//!
//! A fresh copy of flagcost does the starting and the timing. A child's peak memory begins at that of the
//! process that it was forked from, so flagcost's own would hide a small program's.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use flagcost_reports::model::{MemoryOverTime, Metric};
use serde::{Deserialize, Serialize};

use crate::executable::Executable;
use crate::fault::Fault;
use crate::instruments::counters::{Counters, Tally};
use crate::process::{self, Exit, Output};

/// The first argument that makes this program the launcher.
pub const ARGUMENT: &str = "__launch";
const MOST_MEMORY_POINTS: usize = 240;

/// What to do besides timing.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Extras {
    pub counters: Vec<Metric>,
    pub watch_memory: bool,
}

#[derive(Serialize, Deserialize)]
struct Order {
    path: OsString,
    own_name: OsString,
    arguments: Vec<OsString>,
    directory: PathBuf,
    environment: Vec<(OsString, OsString)>,
    extras: Extras,
}

/// What one run used, with the children that it waited for. Times are nanoseconds.
#[derive(Default, Serialize, Deserialize)]
pub struct Usage {
    status: i32,
    pub wall: f64,
    pub cpu: f64,
    pub page_faults: f64,
    pub context_switches: f64,
    pub max_rss: f64,
    pub tallies: Vec<Tally>,
    pub memory: MemoryOverTime,
}

/// Runs `executable` once. Any ending but success is a fault, with the program's output.
pub fn launch(executable: &Executable, extras: Extras, timeout: Duration, scratch: &Path) -> Result<(Usage, Output)> {
    let order = Order {
        path: executable.path.clone().into(),
        own_name: executable.own_name(),
        arguments: executable.arguments.clone(),
        directory: executable.directory.clone(),
        environment: executable.environment.clone().into_iter().collect(),
        extras,
    };
    // The order holds the environment, so only its owner may read the file. The answer replaces it.
    let file = tempfile::NamedTempFile::new_in(scratch)?;
    std::fs::write(&file, serde_json::to_vec(&order)?)?;
    let output = process::run(Command::new(std::env::current_exe()?).arg(ARGUMENT).arg(file.path()), Some(timeout))?;
    let usage: Usage =
        if output.exit.success() { serde_json::from_slice(&std::fs::read(&file)?)? } else { Usage::default() };
    let exit = if output.exit.success() { Exit::from(ExitStatus::from_raw(usage.status)) } else { output.exit };
    if !exit.success() {
        return Err(Fault::new(format!("the program {exit}"), output.tail()).into());
    }
    Ok((usage, output))
}

/// The launcher's whole life.
pub fn main(file: &Path) -> Result<()> {
    let order: Order = serde_json::from_slice(&std::fs::read(file)?)?;
    let mut command = Command::new(&order.path);
    command
        .arg0(&order.own_name)
        .args(&order.arguments)
        .current_dir(&order.directory)
        .env_clear()
        .envs(order.environment);
    process::system::without_aslr(&mut command);
    let mut counters = Counters::open(&order.extras.counters, true)?;

    let started = Instant::now();
    let pid = command.spawn().with_context(|| format!("cannot start {}", order.path.display()))?.id() as i32;
    let mut memory = MemoryOverTime::new();
    let mut pause = Duration::from_millis(1);
    let (status, used) = loop {
        if let Some(ended) = wait(pid, !order.extras.watch_memory)? {
            break ended;
        }
        memory.extend(resident_bytes(pid).map(|bytes| [started.elapsed().as_secs_f64(), bytes]));
        if memory.len() == MOST_MEMORY_POINTS {
            memory = memory.into_iter().step_by(2).collect();
            pause *= 2;
        }
        std::thread::sleep(pause);
    };
    let wall = started.elapsed().as_nanos() as f64;

    let nanoseconds = |time: libc::timeval| time.tv_sec as f64 * 1e9 + time.tv_usec as f64 * 1e3;
    let usage = Usage {
        status,
        wall,
        cpu: nanoseconds(used.ru_utime) + nanoseconds(used.ru_stime),
        page_faults: (used.ru_minflt + used.ru_majflt) as f64,
        context_switches: (used.ru_nvcsw + used.ru_nivcsw) as f64,
        max_rss: used.ru_maxrss as f64 * if cfg!(target_os = "macos") { 1.0 } else { 1024.0 },
        tallies: counters.read()?,
        memory,
    };
    Ok(std::fs::write(file, serde_json::to_vec(&usage)?)?)
}

/// The child's status and usage; `None` if it is still running and the call is not to `block`.
fn wait(pid: i32, block: bool) -> std::io::Result<Option<(i32, libc::rusage)>> {
    let mut status = 0;
    // SAFETY: a rusage is all integers.
    let mut used: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to locals of the right types.
    match unsafe { libc::wait4(pid, &mut status, if block { 0 } else { libc::WNOHANG }, &mut used) } {
        0 => Ok(None),
        -1 => Err(std::io::Error::last_os_error()),
        _ => Ok(Some((status, used))),
    }
}

/// The resident memory of a process and its descendants; `None` once it is ending.
fn resident_bytes(pid: i32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes: f64 =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?.parse().ok()?;
    let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    Some(
        kibibytes * 1024.0
            + children.split_whitespace().filter_map(|child| resident_bytes(child.parse().ok()?)).sum::<f64>(),
    )
}

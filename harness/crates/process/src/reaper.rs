//! The reaper: a small process that outlives flagcost, even after SIGKILL, kills its children and puts files back.
//!
//! It reads process groups from a pipe, positive as they start and negative as they end. After a 1 comes a line of JSON
//! that names a file. When the pipe closes, flagcost is gone.

use std::collections::{HashMap, HashSet};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result};

use crate::{accounts, os, strays};

/// The first argument that makes this program the reaper.
pub const ARGUMENT: &str = "__reap";

static PIPE: OnceLock<ChildStdin> = OnceLock::new();

/// Starts the reaper, in a group of its own so that Ctrl-C does not reach it.
pub fn start() -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args([ARGUMENT, &strays::MARK])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0);
    let pipe = command.spawn().context("cannot start a helper process")?.stdin.context("the helper has no input")?;
    PIPE.get_or_init(|| pipe);
    Ok(())
}

/// Makes the child report itself before it runs, so that there is no moment in which it could be orphaned.
pub(super) fn enrol(command: &mut Command) {
    let Some(pipe) = PIPE.get().map(AsRawFd::as_raw_fd) else { return };
    let report = move || {
        let group = (std::process::id() as i32).to_ne_bytes();
        // SAFETY: the pointer and the length describe `group`.
        unsafe { libc::write(pipe, group.as_ptr().cast(), group.len()) };
        Ok(())
    };
    // SAFETY: the closure calls only getpid and write, which may be called between fork and exec.
    unsafe { command.pre_exec(report) };
}

pub(super) fn release(group: i32) {
    if let Some(mut pipe) = PIPE.get() {
        let _ = pipe.write_all(&(-group).to_ne_bytes());
    }
}

/// A child that failed to start has reported itself and is gone. Its number must not be killed once it is another's.
pub(super) fn release_the_gone() {
    release(0);
}

/// How a file gets back to what it was.
#[derive(serde::Serialize, serde::Deserialize)]
pub enum Restore {
    /// It is as it was.
    Nothing,
    /// From this copy.
    CopyFrom(PathBuf),
    /// From where it was moved to, if it is still there.
    MoveFrom(PathBuf),
    /// It was not there.
    Remove,
}

/// Says how to put `file` back if flagcost is killed, in place of what was said of it before.
pub fn restore_if_killed(file: &Path, restore: Restore) {
    if let (Some(mut pipe), Ok(line)) = (PIPE.get(), serde_json::to_vec(&(file, restore))) {
        let _ = pipe.write_all(&[&1i32.to_ne_bytes()[..], &line, b"\n"].concat());
    }
}

/// The reaper's whole life, for the run with this `mark`.
pub fn main(mark: &str) {
    let (mut groups, mut files) = (HashSet::new(), HashMap::<PathBuf, Restore>::new());
    let mut bytes = [0; 4];
    while std::io::stdin().read_exact(&mut bytes).is_ok() {
        match i32::from_ne_bytes(bytes) {
            0 => groups.retain(|group| os::has_group(*group)),
            1 => files.extend(
                std::io::stdin()
                    .lines()
                    .next()
                    .and_then(|line| serde_json::from_str::<(PathBuf, Restore)>(&line.ok()?).ok()),
            ),
            group @ 2.. => _ = groups.insert(group),
            ended => _ = groups.remove(&ended.wrapping_neg()),
        }
    }
    for group in groups {
        // A family is found through its living members, so it comes first.
        accounts::family(group).into_iter().skip(1).for_each(os::kill);
        os::signal_group(group, rustix::process::Signal::KILL);
    }
    strays::kill_marked(mark);
    for (file, restore) in files {
        let _ = match restore {
            Restore::Nothing => Ok(()),
            Restore::CopyFrom(copy) => std::fs::copy(copy, file).map(drop),
            Restore::MoveFrom(aside) => std::fs::rename(aside, file),
            Restore::Remove => std::fs::remove_file(file),
        };
    }
}

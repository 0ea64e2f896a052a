//! The reaper: a small process that outlives flagcost and kills its children, even after SIGKILL.
//!
//! It reads process groups from a pipe, positive as they start and negative as they end. When the pipe
//! closes, flagcost is gone.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result};

/// The first argument that makes this program the reaper.
pub const ARGUMENT: &str = "__reap";

static PIPE: OnceLock<ChildStdin> = OnceLock::new();

/// Starts the reaper, in a group of its own so that Ctrl-C does not reach it.
pub fn start() -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(ARGUMENT).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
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

/// The reaper's whole life.
pub fn main() {
    let mut groups = HashSet::new();
    let mut bytes = [0; 4];
    while std::io::stdin().read_exact(&mut bytes).is_ok() {
        match i32::from_ne_bytes(bytes) {
            0 => groups.retain(|group| super::os::has_group(*group)),
            group @ 2.. => _ = groups.insert(group),
            ended => _ = groups.remove(&ended.wrapping_neg()),
        }
    }
    for group in groups {
        super::os::signal_group(group, rustix::process::Signal::KILL);
    }
}

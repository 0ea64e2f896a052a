//! Processes on Unix: each child leads a process group.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
pub use std::os::unix::fs::symlink;
pub use std::os::unix::net::UnixStream as Channel;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, test_kill_process_group, waitid,
};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::accounts::Resources;
use crate::{Exit, reaper};

/// The signals that ask a run to stop.
pub const INTERRUPTS: [i32; 3] = [SIGINT, SIGTERM, SIGHUP];
/// What parts the items of a list such as PATH.
pub const PATH_SEPARATOR: &str = ":";
/// The characters that give a command line more meaning than its words.
pub const SHELL_SYNTAX: &str = "|&;<>()$`*?[~#\n";
/// The probe's descriptors start here: clear of ours, and the same on both sides.
const FIRST_DESCRIPTOR: i32 = 200;

/// A child and all that it starts. Dropping it kills them.
pub struct Group(i32);

impl Group {
    /// Starts `command` in a group of its own.
    pub fn spawn(command: &mut Command) -> io::Result<(std::process::Child, Group)> {
        reaper::enrol(command.process_group(0));
        let child = command.spawn().inspect_err(|_| reaper::release_the_gone())?;
        let group = Group(child.id() as i32);
        Ok((child, group))
    }

    /// Stops all of it, or lets it go on.
    pub fn set_stopped(&self, stopped: bool) {
        signal_group(self.0, if stopped { Signal::STOP } else { Signal::CONT });
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        signal_group(self.0, Signal::KILL);
        reaper::release(self.0);
    }
}

/// Whether a group is still there.
pub(crate) fn has_group(group: i32) -> bool {
    Pid::from_raw(group).is_some_and(|group| test_kill_process_group(group).is_ok())
}

pub(crate) fn signal_group(group: i32, signal: Signal) {
    let _ = Pid::from_raw(group).map(|group| kill_process_group(group, signal));
}

fn signal(pid: i32, signal: Signal) {
    let _ = Pid::from_raw(pid).map(|pid| kill_process(pid, signal));
}

/// Stops one process, or lets it go on.
pub fn set_stopped(pid: i32, stopped: bool) {
    signal(pid, if stopped { Signal::STOP } else { Signal::CONT });
}

/// Ends one process at once.
pub fn kill(pid: i32) {
    signal(pid, Signal::KILL);
}

/// How a child with this `status` ended.
pub fn exit(status: ExitStatus) -> Exit {
    status.code().map_or(Exit::Signal(status.signal().unwrap_or(0)), Exit::Code)
}

/// A child whose use of the machine is read when it ends.
pub struct Accounted(std::process::Child);

impl Accounted {
    /// Starts `command`.
    pub fn spawn(command: &mut Command) -> io::Result<Accounted> {
        command.spawn().map(Accounted)
    }

    /// Its number.
    pub fn pid(&self) -> i32 {
        self.0.id() as i32
    }

    /// Whether it has ended, waiting for that if `block`. Its accounts can still be read afterwards.
    pub fn has_ended(&self, block: bool) -> io::Result<bool> {
        let mut options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        options.set(WaitIdOptions::NOHANG, !block);
        Ok(waitid(WaitId::Pid(Pid::from_child(&self.0)), options)?.is_some())
    }

    /// Waits for it, and closes its accounts.
    pub fn reap(self) -> io::Result<(Exit, Resources)> {
        reap(self.pid(), 0)?.ok_or_else(|| io::Error::other("a wait ended before its child"))
    }
}

/// Closes the accounts of the child `pid`, or of any for -1. `None` if the `options` say not to wait for one to end.
pub(crate) fn reap(pid: i32, options: i32) -> io::Result<Option<(Exit, Resources)>> {
    let mut status = 0;
    // SAFETY: a rusage is all integers.
    let mut used: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to locals of the right types.
    match unsafe { libc::wait4(pid, &mut status, options, &mut used) } {
        -1 => return Err(io::Error::last_os_error()),
        0 => return Ok(None),
        _ => {}
    }
    let nanoseconds = |time: libc::timeval| time.tv_sec as f64 * 1e9 + time.tv_usec as f64 * 1e3;
    let resources = Resources {
        cpu: nanoseconds(used.ru_utime) + nanoseconds(used.ru_stime),
        page_faults: (used.ru_minflt + used.ru_majflt) as f64,
        yields: used.ru_nvcsw as f64,
        preemptions: used.ru_nivcsw as f64,
        max_rss: used.ru_maxrss as f64 * if cfg!(target_os = "macos") { 1.0 } else { 1024.0 },
    };
    Ok(Some((exit(ExitStatus::from_raw(status)), resources)))
}

/// The command for a program that sees `own_name` as its name.
pub fn command(program: &Path, own_name: &OsStr, arguments: &[OsString]) -> Command {
    let mut command = Command::new(program);
    command.arg0(own_name).args(arguments);
    command
}

/// The shell, and the arguments that make it run `line`.
pub fn shell(line: &str) -> (PathBuf, Vec<OsString>) {
    ("/bin/sh".into(), vec!["-c".into(), line.into()])
}

/// `word` as the shell reads it back, whatever is in it.
pub fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// The words that the shell makes of `line`.
pub fn words(line: &str) -> Option<Vec<String>> {
    shlex::split(line)
}

/// The one spelling of a variable's name.
pub fn variable_name(name: &OsStr) -> OsString {
    name.to_owned()
}

/// Lets everyone run the file.
pub fn make_executable(path: &Path) -> io::Result<()> {
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755))
}

/// Our end of the probe's channel, until the probe is there.
pub struct Listener(Channel);

/// The probe's end, until its process is started.
pub struct Invitation(Channel);

/// Both ends of a new channel to a probe.
pub fn channel() -> io::Result<(Listener, Invitation)> {
    Channel::pair().map(|(ours, theirs)| (Listener(ours), Invitation(theirs)))
}

impl Listener {
    /// The channel, once the probe has taken it.
    pub fn accept(&self) -> io::Result<Option<Channel>> {
        self.0.try_clone().map(Some)
    }
}

impl Invitation {
    /// Gives it to `command`, with the `counters`' descriptors. Returns the numbers by which the probe finds them.
    pub fn give_to(self, command: &mut Command, counters: Vec<i32>) -> Vec<i32> {
        let numbers: Vec<i32> = (FIRST_DESCRIPTOR..).take(1 + counters.len()).collect();
        inherit(command, self.0, counters, FIRST_DESCRIPTOR);
        numbers
    }
}

/// Gives `command` this `end` of a socket as the descriptor `first`, and `more` as those that follow.
fn inherit(command: &mut Command, end: Channel, more: Vec<i32>, first: i32) {
    // The command owns this end, and closes it when it is dropped. The end of the process then ends the channel.
    let place = move || {
        for (from, to) in [end.as_raw_fd()].iter().chain(&more).zip(first..) {
            // SAFETY: dup2 takes no pointer.
            if unsafe { libc::dup2(*from, to) } < 0 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    };
    // SAFETY: the closure calls only dup2, which may be called between fork and exec.
    unsafe { command.pre_exec(place) };
}

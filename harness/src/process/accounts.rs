//! What the system knows of other processes: their usage, threads, descendants and memory.
//!
//! Where the system does not tell, the answer is `None` or empty.

use std::io;
use std::ops::Range;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};

use super::Exit;
use platform::children;
pub use platform::{bytes_written, is_waiting, main_thread, mappings, resident_bytes, threads};

/// What a process used, with the children that it waited for. Times are nanoseconds.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Resources {
    pub cpu: f64,
    pub page_faults: f64,
    /// The times that it gave up its core, and that its core was taken from it.
    pub yields: f64,
    pub preemptions: f64,
    pub max_rss: f64,
}

/// The scheduler's account of one thread, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Scheduled {
    pub running: f64,
    /// Able to run, and waiting for a core.
    pub queued: f64,
}

/// A file in a process's memory.
pub struct Mapping {
    pub range: Range<u64>,
    pub offset: u64,
    pub path: String,
}

/// Whether a child of this process has ended, waiting for that if `block`. Its accounts can still be read afterwards.
pub fn has_ended(pid: i32, block: bool) -> io::Result<bool> {
    // SAFETY: a siginfo_t is plain data, for which zeros are valid.
    let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
    let options = libc::WEXITED | libc::WNOWAIT | if block { 0 } else { libc::WNOHANG };
    // SAFETY: the pointer is to a local of the right type.
    match unsafe { libc::waitid(libc::P_PID, pid as libc::id_t, &mut info, options) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(info.si_signo != 0),
    }
}

/// Waits for a child of this process, and closes its accounts.
pub fn reap(pid: i32) -> io::Result<(Exit, Resources)> {
    let mut status = 0;
    // SAFETY: a rusage is all integers.
    let mut used: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to locals of the right types.
    if unsafe { libc::wait4(pid, &mut status, 0, &mut used) } == -1 {
        return Err(io::Error::last_os_error());
    }
    let nanoseconds = |time: libc::timeval| time.tv_sec as f64 * 1e9 + time.tv_usec as f64 * 1e3;
    let resources = Resources {
        cpu: nanoseconds(used.ru_utime) + nanoseconds(used.ru_stime),
        page_faults: (used.ru_minflt + used.ru_majflt) as f64,
        yields: used.ru_nvcsw as f64,
        preemptions: used.ru_nivcsw as f64,
        max_rss: used.ru_maxrss as f64 * if cfg!(target_os = "macos") { 1.0 } else { 1024.0 },
    };
    Ok((ExitStatus::from_raw(status).into(), resources))
}

/// A process and all its descendants, whatever their process groups, each before its children.
pub fn family(pid: i32) -> Vec<i32> {
    [pid].into_iter().chain(children(pid).into_iter().flat_map(family)).collect()
}

/// Processes that are stopped until this is dropped.
pub struct Stopped(Vec<i32>);

impl Stopped {
    pub fn new(pids: Vec<i32>) -> Stopped {
        pids.iter().for_each(|pid| signal(*pid, libc::SIGSTOP));
        Stopped(pids)
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        self.0.iter().for_each(|pid| signal(*pid, libc::SIGCONT));
    }
}

fn signal(pid: i32, signal: i32) {
    // SAFETY: kill takes no pointer.
    unsafe { libc::kill(pid, signal) };
}

#[cfg(target_os = "linux")]
mod platform {
    use procfs::process::{MMapPath, Process, Task};

    use super::{Mapping, Scheduled};

    fn tasks(pid: i32) -> impl Iterator<Item = Task> {
        Process::new(pid).and_then(|process| process.tasks()).into_iter().flatten().flatten()
    }

    pub fn threads(pid: i32) -> Vec<i32> {
        tasks(pid).map(|task| task.tid).collect()
    }

    pub fn children(pid: i32) -> Vec<i32> {
        tasks(pid).flat_map(|task| task.children().unwrap_or_default()).map(|child| child as i32).collect()
    }

    pub fn main_thread(pid: i32) -> Option<Scheduled> {
        let account = Process::new(pid).ok()?.schedstat().ok()?;
        // A kernel that keeps no such account writes zeros.
        (account.sum_exec_runtime > 0)
            .then_some(Scheduled { running: account.sum_exec_runtime as f64, queued: account.run_delay as f64 })
    }

    /// Whether all its threads are asleep or waiting for a device.
    pub fn is_waiting(pid: i32) -> bool {
        let states: Vec<char> = tasks(pid).filter_map(|task| Some(task.stat().ok()?.state)).collect();
        !states.is_empty() && states.iter().all(|state| matches!(state, 'S' | 'D'))
    }

    /// `None` once the process is ending.
    pub fn resident_bytes(pid: i32) -> Option<f64> {
        Some(Process::new(pid).ok()?.status().ok()?.vmrss? as f64 * 1024.0)
    }

    /// What this process and the children that it has reaped have written, to anything.
    pub fn bytes_written() -> Option<u64> {
        Some(Process::myself().ok()?.io().ok()?.wchar)
    }

    pub fn mappings(pid: i32) -> Vec<Mapping> {
        let maps = Process::new(pid).and_then(|process| process.maps()).into_iter().flatten();
        let mapping = |map: procfs::process::MemoryMap| {
            let path = match map.pathname {
                MMapPath::Path(path) => path.display().to_string(),
                MMapPath::Vdso => "[vdso]".into(),
                _ => "memory without a file".into(),
            };
            Mapping { range: map.address.0..map.address.1, offset: map.offset, path }
        };
        maps.map(mapping).collect()
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::{Mapping, Scheduled};

    pub fn threads(_: i32) -> Vec<i32> {
        Vec::new()
    }

    pub fn children(_: i32) -> Vec<i32> {
        Vec::new()
    }

    pub fn main_thread(_: i32) -> Option<Scheduled> {
        None
    }

    pub fn is_waiting(_: i32) -> bool {
        false
    }

    pub fn resident_bytes(_: i32) -> Option<f64> {
        None
    }

    pub fn bytes_written() -> Option<u64> {
        None
    }

    pub fn mappings(_: i32) -> Vec<Mapping> {
        Vec::new()
    }
}

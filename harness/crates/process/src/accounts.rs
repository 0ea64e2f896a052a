//! What the system knows of other processes: their usage, threads, descendants and memory.
//!
//! Where the system does not tell, the answer is `None` or empty.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::os;
use platform::children;
pub use platform::{
    activities, available_memory, bytes_written, family_memory, forget_peak, forget_touches, has_gpu_open,
    is_undisturbed, is_waiting, main_thread, mappings, own_cpu_time, resident_bytes, so_far, thread_count, threads,
    touched_bytes, wait_for_end, with_variable,
};

/// What a process used, with the children that it waited for. Times are nanoseconds.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Resources {
    /// In its own code and in the kernel.
    pub cpu: f64,
    /// Minor and major.
    pub page_faults: f64,
    /// The times that it gave up its core.
    pub yields: f64,
    /// The times that its core was taken from it.
    pub preemptions: f64,
    /// Its peak memory, in bytes.
    pub max_rss: f64,
}

impl Resources {
    /// With what a process used beside it. Their peaks need not have been at one time, so the larger stands.
    pub fn with(self, more: Resources) -> Resources {
        Resources {
            cpu: self.cpu + more.cpu,
            page_faults: self.page_faults + more.page_faults,
            yields: self.yields + more.yields,
            preemptions: self.preemptions + more.preemptions,
            max_rss: self.max_rss.max(more.max_rss),
        }
    }
}

/// The scheduler's account of one thread, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Scheduled {
    /// On a core.
    pub running: f64,
    /// Able to run, and waiting for a core.
    pub queued: f64,
}

/// What a thread is doing.
#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    /// It runs, or could.
    Running,
    /// It waits for another thread, or for a file.
    Blocked,
    /// It sleeps for a set time.
    Sleeping,
    /// It goes on with a wait that a stop cut short, and that has a time limit.
    Restarted,
}

/// A file in a process's memory.
#[derive(PartialEq)]
pub struct Mapping {
    /// Its addresses.
    pub range: Range<u64>,
    /// Where in the file they begin.
    pub offset: u64,
    /// The file, or what stands for one.
    pub path: String,
}

/// A process and all its descendants, whatever their process groups, each before its children.
pub fn family(pid: i32) -> Vec<i32> {
    [pid].into_iter().chain(children(pid).into_iter().flat_map(family)).collect()
}

/// What a living process and all its descendants have used.
pub fn family_so_far(pid: i32) -> Option<Resources> {
    family(pid)
        .into_iter()
        .filter_map(so_far)
        .reduce(|sum, more| Resources { max_rss: sum.max_rss + more.max_rss, ..sum.with(more) })
}

/// Processes that are stopped until this is dropped.
pub struct Stopped(Vec<i32>);

impl Stopped {
    /// Stops them.
    pub fn new(pids: Vec<i32>) -> Stopped {
        pids.iter().for_each(|pid| os::set_stopped(*pid, true));
        Stopped(pids)
    }

    /// Stops those of `pids` that it does not hold yet.
    pub fn add(&mut self, pids: &[i32]) {
        for pid in pids {
            if !self.0.contains(pid) {
                os::set_stopped(*pid, true);
                self.0.push(*pid);
            }
        }
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        self.0.iter().for_each(|pid| os::set_stopped(*pid, false));
    }
}

#[cfg(target_os = "linux")]
mod platform {
    use std::time::Duration;

    use procfs::process::{ClearRefs, FDTarget, MMapPath, Process, Syscall, Task};
    use procfs::{Current, Meminfo};
    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::process::{Pid, PidfdFlags, pidfd_open};

    use super::{Activity, Mapping, Resources, Scheduled};

    fn tasks(pid: i32) -> impl Iterator<Item = Task> {
        Process::new(pid).and_then(|process| process.tasks()).into_iter().flatten().flatten()
    }

    /// The numbers of a process's threads.
    pub fn threads(pid: i32) -> Vec<i32> {
        tasks(pid).map(|task| task.tid).collect()
    }

    pub fn children(pid: i32) -> Vec<i32> {
        tasks(pid).flat_map(|task| task.children().unwrap_or_default()).map(|child| child as i32).collect()
    }

    /// The processes that were started with this variable, wherever they have gone since.
    pub fn with_variable(name: &str, value: &str) -> Vec<i32> {
        let has_it = |process: &Process| {
            process.environ().is_ok_and(|all| all.get(std::ffi::OsStr::new(name)).is_some_and(|own| own == value))
        };
        procfs::process::all_processes().into_iter().flatten().flatten().filter(has_it).map(|it| it.pid).collect()
    }

    /// The account of a process's first thread.
    pub fn main_thread(pid: i32) -> Option<Scheduled> {
        let account = Process::new(pid).ok()?.schedstat().ok()?;
        // A kernel that keeps no such account writes zeros.
        (account.sum_exec_runtime > 0)
            .then_some(Scheduled { running: account.sum_exec_runtime as f64, queued: account.run_delay as f64 })
    }

    /// What the threads of a living process have used. Its own clock is exact, where /proc counts in ticks.
    pub fn own_cpu_time(pid: i32) -> Option<Duration> {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: both pointers are to locals of the right types.
        let is_read =
            unsafe { libc::clock_getcpuclockid(pid, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0 };
        is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }

    /// What a living process has used, with the children that it waited for. Switches are not known.
    pub fn so_far(pid: i32) -> Option<Resources> {
        let process = Process::new(pid).ok()?;
        let stat = process.stat().ok()?;
        let children = (stat.cutime + stat.cstime) as f64 / procfs::ticks_per_second() as f64;
        Some(Resources {
            cpu: own_cpu_time(pid)?.as_nanos() as f64 + children * 1e9,
            page_faults: (stat.minflt + stat.majflt + stat.cminflt + stat.cmajflt) as f64,
            max_rss: process.status().ok()?.vmhwm.unwrap_or(0) as f64 * 1024.0,
            ..Resources::default()
        })
    }

    /// Whether all its threads are asleep or waiting for a device.
    pub fn is_waiting(pid: i32) -> bool {
        let mut states = tasks(pid).filter_map(|task| Some(task.stat().ok()?.state)).peekable();
        states.peek().is_some() && states.all(|state| matches!(state, 'S' | 'D'))
    }

    /// How many threads a process has.
    pub fn thread_count(pid: i32) -> Option<i64> {
        Some(Process::new(pid).ok()?.stat().ok()?.num_threads)
    }

    /// Each living thread of a process, by its number.
    pub fn activities(pid: i32) -> Vec<(i32, Activity)> {
        let activity = |task: &Task| match task.stat().ok()?.state {
            'Z' | 'X' => None,
            'S' | 'D' => Some(match task.syscall() {
                Ok(Syscall::Blocked { syscall_number, .. }) => match syscall_number as libc::c_long {
                    libc::SYS_nanosleep | libc::SYS_clock_nanosleep => Activity::Sleeping,
                    libc::SYS_restart_syscall => Activity::Restarted,
                    _ => Activity::Blocked,
                },
                _ => Activity::Blocked,
            }),
            _ => Some(Activity::Running),
        };
        tasks(pid).filter_map(|task| Some((task.tid, activity(&task)?))).collect()
    }

    /// Whether a process has the device of a GPU open: NVIDIA's, AMD's, any other's for rendering, or that of WSL.
    pub fn has_gpu_open(pid: i32) -> bool {
        let devices = ["/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/dxg"];
        let is_gpu = |path: &str| devices.iter().any(|device| path.starts_with(device));
        let mut files = Process::new(pid).and_then(|process| process.fd()).into_iter().flatten().flatten();
        files.any(|file| matches!(&file.target, FDTarget::Path(path) if path.to_str().is_some_and(is_gpu)))
    }

    /// The bytes that new processes can have without swapping.
    pub fn available_memory() -> Option<f64> {
        Some(Meminfo::current().ok()?.mem_available? as f64)
    }

    /// Returns when a child ends, or after `time`. Before Linux 5.3 it always takes all of that.
    pub fn wait_for_end(pid: i32, time: Duration) {
        let child = Pid::from_raw(pid).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        match child.zip(time.try_into().ok()) {
            Some((child, time)) => _ = poll(&mut [PollFd::new(&child, PollFlags::IN)], Some(&time)),
            None => std::thread::sleep(time),
        }
    }

    /// `None` once the process is ending.
    pub fn resident_bytes(pid: i32) -> Option<f64> {
        Some(Process::new(pid).ok()?.status().ok()?.vmrss? as f64 * 1024.0)
    }

    /// The memory of a process and its descendants that is in no file, with each page counted once. `None` if it is alone.
    pub fn family_memory(pid: i32) -> Option<f64> {
        let family = Some(super::family(pid)).filter(|family| family.len() > 1)?;
        let held = |pid: i32| {
            let process = Process::new(pid).ok()?;
            let size = |process: &Process| process.statm().ok().map(|pages| (pages.size, pages.resident));
            // A child of `vfork` has its parent's very memory.
            if Process::new(process.stat().ok()?.ppid).is_ok_and(|parent| size(&parent) == size(&process)) {
                return None;
            }
            let shares = process.smaps_rollup().ok()?.memory_map_rollup.0.pop()?.extension.map;
            Some(["Pss_Anon", "Pss_Shmem"].iter().filter_map(|kind| shares.get(*kind)).sum::<u64>() as f64)
        };
        Some(family.into_iter().filter_map(held).sum())
    }

    /// What this process and the children that it has reaped have written, to anything.
    pub fn bytes_written() -> Option<u64> {
        Some(Process::myself().ok()?.io().ok()?.wchar)
    }

    /// Whether only its own code can change what a process does: it has one thread, no child, and handles no signal but
    /// those of a stack overflow.
    pub fn is_undisturbed(pid: i32) -> bool {
        let overflow = 1 << (libc::SIGSEGV - 1) | 1 << (libc::SIGBUS - 1);
        let status = Process::new(pid).and_then(|process| process.status());
        status.is_ok_and(|status| status.threads == 1 && status.sigcgt & !overflow == 0) && children(pid).is_empty()
    }

    /// Lowers a process's peak of resident memory to what it has now.
    pub fn forget_peak(pid: i32) {
        let _ = Process::new(pid).and_then(|process| process.clear_refs(ClearRefs::PeakRSS));
    }

    /// Marks all pages of a process as untouched. `None` if that is refused.
    pub fn forget_touches(pid: i32) -> Option<()> {
        let process = Process::new(pid).ok()?;
        process.clear_refs(ClearRefs::PGReferencedAll).ok()?;
        // A core marks a page again only when it looks up its address again. This makes it forget the addresses.
        process.clear_refs(ClearRefs::SoftDirty).ok()
    }

    /// The bytes in the pages that a process has touched since they were marked as untouched.
    pub fn touched_bytes(pid: i32) -> Option<f64> {
        let all = Process::new(pid).ok()?.smaps_rollup().ok()?.memory_map_rollup;
        Some(*all.iter().next()?.extension.map.get("Referenced")? as f64)
    }

    /// All that a living process has in its memory.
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
#[allow(missing_docs)] // Each item stands in for the one of its name above.
mod platform {
    #[cfg(windows)]
    pub use super::os::{children, resident_bytes};
    use super::{Activity, Mapping, Resources, Scheduled};

    pub fn forget_peak(_: i32) {}

    pub fn thread_count(_: i32) -> Option<i64> {
        None
    }

    pub fn activities(_: i32) -> Vec<(i32, Activity)> {
        Vec::new()
    }

    pub fn has_gpu_open(_: i32) -> bool {
        false
    }

    pub fn available_memory() -> Option<f64> {
        None
    }

    pub fn wait_for_end(_: i32, time: std::time::Duration) {
        std::thread::sleep(time);
    }

    pub fn own_cpu_time(_: i32) -> Option<std::time::Duration> {
        None
    }

    pub fn so_far(_: i32) -> Option<Resources> {
        None
    }

    pub fn threads(_: i32) -> Vec<i32> {
        Vec::new()
    }

    #[cfg(unix)]
    pub fn children(_: i32) -> Vec<i32> {
        Vec::new()
    }

    pub fn with_variable(_: &str, _: &str) -> Vec<i32> {
        Vec::new()
    }

    pub fn main_thread(_: i32) -> Option<Scheduled> {
        None
    }

    pub fn is_waiting(_: i32) -> bool {
        false
    }

    #[cfg(unix)]
    pub fn resident_bytes(_: i32) -> Option<f64> {
        None
    }

    pub fn family_memory(_: i32) -> Option<f64> {
        None
    }

    pub fn bytes_written() -> Option<u64> {
        None
    }

    pub fn is_undisturbed(_: i32) -> bool {
        false
    }

    pub fn forget_touches(_: i32) -> Option<()> {
        None
    }

    pub fn touched_bytes(_: i32) -> Option<f64> {
        None
    }

    pub fn mappings(_: i32) -> Vec<Mapping> {
        Vec::new()
    }
}

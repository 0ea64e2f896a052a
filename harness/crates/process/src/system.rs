//! Control of the machine: cores, pinning and address randomisation. What cannot be had is done without.

use std::process::Command;

use flagcost_reports::model::Machine;

pub use platform::{Pinned, current_core, on_core, without_aslr};

/// How many cores this process may use.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// A compiler that runs out of room removes what it had begun, so a full disk is seldom found with nothing left.
const LEAST_ROOM_MIB: u64 = 16;

/// Fails if the disk that holds `path`, or that of temporary files, is full. It explains failures that name no cause.
pub fn check_room(path: &std::path::Path) -> anyhow::Result<()> {
    #[cfg(unix)]
    let room = |path: &std::path::Path| {
        rustix::fs::statvfs(path)
            .ok()
            .filter(|disk| disk.f_blocks > 0 && !disk.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY))
            .map(|disk| disk.f_bavail * disk.f_frsize)
    };
    // Windows names a full disk in every error that it causes.
    #[cfg(windows)]
    let room = |_: &std::path::Path| None::<u64>;
    for path in [path, &std::env::temp_dir()] {
        let is_full = room(path).is_some_and(|bytes| bytes >> 20 < LEAST_ROOM_MIB);
        anyhow::ensure!(
            !is_full,
            "the disk that holds {} is full. Free some space, such as with `cargo flagcost clean`",
            path.display()
        );
    }
    Ok(())
}

/// Makes all threads reuse each other's freed memory, where glibc would keep a heap for each.
///
/// Starting a child copies the page tables of all that this process holds, and a run starts thousands.
pub fn share_one_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: mallopt takes no pointer, and only steers later allocations.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Gives freed memory back to the system, so that children start sooner.
pub fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: malloc_trim takes no pointer, and releases only what is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

impl Pinned {
    /// On the core that this thread is on.
    pub fn together(threads: &[i32]) -> Option<Pinned> {
        Pinned::on(current_core()?, threads)
    }
}

/// Describes this machine, and tries what it allows.
pub fn machine() -> Machine {
    let ask = |program: &str, arguments: &[&str]| {
        super::read(Command::new(program).args(arguments)).ok().map(|text| text.trim().to_owned())
    };
    let cpu = platform::processor().or_else(|| ask("sysctl", &["-n", "machdep.cpu.brand_string"]));
    Machine {
        cpu: cpu.unwrap_or_else(|| std::env::consts::ARCH.into()),
        cores: cores(),
        system: ask("uname", &["-srm"]).unwrap_or_else(|| std::env::consts::OS.into()),
        toolchain: ask("rustc", &["--version"]),
        aslr_off: platform::can_turn_aslr_off(),
        pinning: Pinned::together(&[]).is_some(),
    }
}

#[cfg(target_os = "linux")]
mod platform {
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    use procfs::{CpuInfo, Current};
    use rustix::process::Pid;
    use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

    pub fn processor() -> Option<String> {
        CpuInfo::current().ok()?.model_name(0).map(String::from)
    }

    /// The core that the scheduler has chosen for this thread, which is the quieter one.
    pub fn current_core() -> Option<usize> {
        Some(sched_getcpu()).filter(|core| *core < CpuSet::MAX_CPU)
    }

    /// Makes `command` run only on `core`, where that is allowed.
    pub fn on_core(command: &mut Command, core: usize) {
        let cores = only(core);
        let attempt = move || {
            let _ = sched_setaffinity(None, &cores);
            Ok(())
        };
        // SAFETY: the closure makes only the sched_setaffinity system call.
        unsafe { command.pre_exec(attempt) };
    }

    /// The argument to `personality` that only asks.
    const QUERY: libc::c_ulong = 0xffff_ffff;

    fn personality(value: libc::c_ulong) -> Option<libc::c_ulong> {
        // SAFETY: personality takes no pointer, and may be called between fork and exec.
        libc::c_ulong::try_from(unsafe { libc::personality(value) }).ok()
    }

    /// Returns the personality from before.
    fn turn_aslr_off() -> Option<libc::c_ulong> {
        personality(personality(QUERY)? | libc::ADDR_NO_RANDOMIZE as libc::c_ulong)
    }

    pub fn can_turn_aslr_off() -> bool {
        turn_aslr_off().and_then(personality).is_some()
    }

    /// Makes `command` start with address randomisation off, where that is allowed.
    pub fn without_aslr(command: &mut Command) {
        let attempt = || {
            turn_aslr_off();
            Ok(())
        };
        // SAFETY: the closure makes only the personality system call.
        unsafe { command.pre_exec(attempt) };
    }

    /// This thread and some others, held on one core until this is dropped.
    pub struct Pinned {
        before: Vec<(Option<Pid>, CpuSet)>,
    }

    impl Pinned {
        /// On `core`. `None` if that is refused.
        pub fn on(core: usize, threads: &[i32]) -> Option<Pinned> {
            let one = only(core);
            let mut pinned = Pinned { before: Vec::new() };
            for thread in [None].into_iter().chain(threads.iter().map(|thread| Pid::from_raw(*thread))) {
                let before = sched_getaffinity(thread).ok()?;
                sched_setaffinity(thread, &one).ok()?;
                pinned.before.push((thread, before));
            }
            Some(pinned)
        }
    }

    impl Drop for Pinned {
        fn drop(&mut self) {
            for (thread, before) in &self.before {
                let _ = sched_setaffinity(*thread, before);
            }
        }
    }

    fn only(core: usize) -> CpuSet {
        let mut cores = CpuSet::new();
        cores.set(core);
        cores
    }
}

#[cfg(not(target_os = "linux"))]
#[allow(missing_docs)] // Each item stands in for the one of its name above.
mod platform {
    #[cfg(windows)]
    pub use crate::affinity::{Pinned, current_core};

    pub fn processor() -> Option<String> {
        std::env::var("PROCESSOR_IDENTIFIER").ok()
    }

    #[cfg(unix)]
    pub fn current_core() -> Option<usize> {
        None
    }

    pub fn on_core(_: &mut std::process::Command, _: usize) {}

    pub fn can_turn_aslr_off() -> bool {
        false
    }

    pub fn without_aslr(_: &mut std::process::Command) {}

    #[cfg(unix)]
    pub struct Pinned;

    #[cfg(unix)]
    impl Pinned {
        pub fn on(_: usize, _: &[i32]) -> Option<Pinned> {
            None
        }
    }
}

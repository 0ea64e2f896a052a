//! Control of the machine: cores, pinning and address randomisation. What cannot be had is done without.

use std::collections::HashSet;
use std::process::Command;

use flagcost_reports::model::Machine;

use platform::allowed_cores;
pub use platform::{Pinned, current_core, on_core, without_aslr};

/// The bytes of data that all lanes may work on together: the last-level cache of a usual server.
pub const SHARED_CACHE: f64 = 32.0 * 1024.0 * 1024.0;

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// How many cores may each have a measurement pinned to them.
pub fn lanes() -> usize {
    lane_cores().len().max(1)
}

/// A core for each lane, from this thread's on, so that two runs on one large machine keep apart.
///
/// No two are threads of one physical core, where each would change how the other's code performs.
pub fn lane_cores() -> Vec<usize> {
    /// More would crowd the caches that they share.
    const MOST_LANES: usize = 4;
    let mut allowed = allowed_cores();
    let own = allowed.iter().position(|core| Some(*core) == current_core());
    allowed.rotate_left(own.unwrap_or(0));
    let mut taken = HashSet::new();
    let is_apart = |core: &usize| platform::siblings(*core).is_none_or(|siblings| taken.insert(siblings));
    allowed.into_iter().filter(is_apart).take(cores().min(MOST_LANES)).collect()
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

    pub fn processor() -> Option<String> {
        CpuInfo::current().ok()?.model_name(0).map(String::from)
    }

    /// The core that the scheduler has chosen for this thread, which is the quieter one.
    pub fn current_core() -> Option<usize> {
        // SAFETY: sched_getcpu takes no argument.
        usize::try_from(unsafe { libc::sched_getcpu() }).ok().filter(|core| *core < libc::CPU_SETSIZE as usize)
    }

    /// The cores that this thread may run on.
    pub fn allowed_cores() -> Vec<usize> {
        let cores = allowed_to(0).unwrap_or_else(no_cores);
        // SAFETY: every number is within the set.
        (0..libc::CPU_SETSIZE as usize).filter(|core| unsafe { libc::CPU_ISSET(*core, &cores) }).collect()
    }

    /// The kernel's list of the threads of the physical core that `core` is one of.
    pub fn siblings(core: usize) -> Option<String> {
        std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")).ok()
    }

    fn allowed_to(thread: i32) -> Option<libc::cpu_set_t> {
        let mut cores = no_cores();
        // SAFETY: the pointer and the size describe `cores`.
        (unsafe { libc::sched_getaffinity(thread, size_of_val(&cores), &mut cores) } == 0).then_some(cores)
    }

    /// Makes `command` run only on `core`, where that is allowed.
    pub fn on_core(command: &mut Command, core: usize) {
        let cores = only(core);
        let attempt = move || {
            allow(0, &cores);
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
        before: Vec<(i32, libc::cpu_set_t)>,
    }

    impl Pinned {
        pub fn on(core: usize, threads: &[i32]) -> Option<Pinned> {
            let one = only(core);
            let mut pinned = Pinned { before: Vec::new() };
            for &thread in [0].iter().chain(threads) {
                let before = allowed_to(thread).filter(|_| allow(thread, &one))?;
                pinned.before.push((thread, before));
            }
            Some(pinned)
        }
    }

    impl Drop for Pinned {
        fn drop(&mut self) {
            for (thread, before) in &self.before {
                allow(*thread, before);
            }
        }
    }

    fn no_cores() -> libc::cpu_set_t {
        // SAFETY: a cpu_set_t is an array of integers, and all zeros is the empty set.
        unsafe { std::mem::zeroed() }
    }

    fn only(core: usize) -> libc::cpu_set_t {
        let mut cores = no_cores();
        // SAFETY: the remainder is within the set.
        unsafe { libc::CPU_SET(core % libc::CPU_SETSIZE as usize, &mut cores) };
        cores
    }

    fn allow(thread: i32, cores: &libc::cpu_set_t) -> bool {
        // SAFETY: the pointer and the size describe `cores`.
        unsafe { libc::sched_setaffinity(thread, size_of_val(cores), cores) == 0 }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    #[cfg(windows)]
    pub use crate::process::affinity::{Pinned, current_core};

    pub fn processor() -> Option<String> {
        std::env::var("PROCESSOR_IDENTIFIER").ok()
    }

    #[cfg(unix)]
    pub fn current_core() -> Option<usize> {
        None
    }

    pub fn allowed_cores() -> Vec<usize> {
        Vec::new()
    }

    pub fn siblings(_: usize) -> Option<String> {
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

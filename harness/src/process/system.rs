//! Control of the machine: cores, pinning and address randomisation. What cannot be had is done without.

use std::process::Command;

use flagcost_reports::model::Machine;

pub use platform::{Pinned, without_aslr};

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Describes this machine, and tries what it allows.
pub fn machine() -> Machine {
    let ask = |program: &str, arguments: &[&str]| {
        super::read(Command::new(program).args(arguments)).ok().map(|text| text.trim().to_owned())
    };
    let listed = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = listed.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == "model name");
    let cpu =
        model.map(|(_, name)| name.trim().to_owned()).or_else(|| ask("sysctl", &["-n", "machdep.cpu.brand_string"]));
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
        /// Uses the core that the scheduler has chosen for this thread, which is the quieter one.
        pub fn together(threads: &[i32]) -> Option<Pinned> {
            // SAFETY: sched_getcpu takes no argument.
            let core = usize::try_from(unsafe { libc::sched_getcpu() })
                .ok()
                .filter(|core| *core < libc::CPU_SETSIZE as usize)?;
            let mut one = no_cores();
            // SAFETY: `core` is within the set, as checked above.
            unsafe { libc::CPU_SET(core, &mut one) };
            let mut pinned = Pinned { before: Vec::new() };
            for &thread in [0].iter().chain(threads) {
                let mut before = no_cores();
                // SAFETY: the pointer and the size describe `before`.
                let known = unsafe { libc::sched_getaffinity(thread, size_of_val(&before), &mut before) } == 0;
                if !known || !allow(thread, &one) {
                    return None;
                }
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

    fn allow(thread: i32, cores: &libc::cpu_set_t) -> bool {
        // SAFETY: the pointer and the size describe `cores`.
        unsafe { libc::sched_setaffinity(thread, size_of_val(cores), cores) == 0 }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    pub fn can_turn_aslr_off() -> bool {
        false
    }

    pub fn without_aslr(_: &mut std::process::Command) {}

    pub struct Pinned;

    impl Pinned {
        pub fn together(_: &[i32]) -> Option<Pinned> {
            None
        }
    }
}

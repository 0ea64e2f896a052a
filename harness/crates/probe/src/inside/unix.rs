//! What the probe needs of Unix: a channel, clocks, usage and counters.

use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::raw::{c_char, c_int, c_long, c_ulong, c_void};
use std::os::unix::fs::FileExt;
use std::os::unix::io::{FromRawFd, IntoRawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};

const LINUX: bool = cfg!(target_os = "linux");
const CLOCK_MONOTONIC: c_int = if LINUX { 1 } else { 8 };
const CLOCK_PROCESS: c_int = if LINUX { 2 } else { 12 };
const CLOCK_THREAD: c_int = if LINUX { 3 } else { 16 };
const USAGE_SELF: c_int = 0;
const USAGE_CHILDREN: c_int = -1;
const USAGE_THREAD: c_int = 1;
const F_SETFD: c_int = 2;
const FD_CLOEXEC: c_int = 1;
const PERF_ENABLE: c_ulong = 0x2400;
const PERF_DISABLE: c_ulong = 0x2401;

/// `struct rusage`: two times of two words each, then fourteen counts.
type Usage = [c_long; 18];
const FAULTS: [usize; 2] = [8, 9];
const YIELDS: usize = 16;
const PREEMPTIONS: usize = 17;

extern "C" {
    fn clock_gettime(clock: c_int, time: *mut [c_long; 2]) -> c_int;
    fn getrusage(who: c_int, usage: *mut Usage) -> c_int;
    fn fcntl(descriptor: c_int, command: c_int, ...) -> c_int;
    fn ioctl(descriptor: c_int, request: c_ulong, ...) -> c_int;
    fn pthread_self() -> usize;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

fn clock(which: c_int) -> u64 {
    let mut time = [0; 2];
    // SAFETY: `time` has the layout of a timespec.
    unsafe { clock_gettime(which, &mut time) };
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

fn rusage(who: c_int) -> Usage {
    let mut usage = [0; 18];
    // SAFETY: `usage` has the layout of a rusage. Where the call fails, it stays 0.
    unsafe { getrusage(who, &mut usage) };
    usage
}

fn cpu_time(usage: &Usage) -> u64 {
    // The microseconds are 32 bits wide on macOS.
    usage[..4].chunks(2).map(|time| time[0] as u64 * 1_000_000_000 + u64::from(time[1] as u32) * 1000).sum()
}

/// flagcost has passed the channel as this descriptor.
pub fn connect(descriptor: u64) -> i32 {
    keep_from_children(descriptor as i32)
}

pub fn channel(descriptor: i32) -> ManuallyDrop<File> {
    // SAFETY: flagcost passed this descriptor for the probe alone, and it is never closed.
    ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) })
}

pub fn thread() -> usize {
    // SAFETY: it takes nothing, and cannot fail.
    unsafe { pthread_self() }
}

pub fn now() -> u64 {
    clock(CLOCK_MONOTONIC)
}

/// CPU time, page faults and context switches so far, over all threads and all children that have ended.
pub fn usage() -> [u64; 3] {
    let (own, children) = (rusage(USAGE_SELF), rusage(USAGE_CHILDREN));
    let sum = |fields: [usize; 2]| fields.iter().map(|&field| (own[field] + children[field]) as u64).sum();
    [clock(CLOCK_PROCESS) + cpu_time(&children), sum(FAULTS), sum([YIELDS, PREEMPTIONS])]
}

/// What other threads and children have done so far.
#[derive(Clone, Copy, Default)]
pub struct Family {
    /// Their CPU time.
    pub others: u64,
    /// The page faults of the children that have ended, of which each has some.
    pub children: u64,
}

impl Family {
    pub fn read() -> Family {
        let threads = clock(CLOCK_PROCESS).saturating_sub(clock(CLOCK_THREAD));
        let children = rusage(USAGE_CHILDREN);
        Family { others: threads + cpu_time(&children), children: children[FAULTS[0]] as u64 }
    }
}

/// Whether a batch has slept. Until one has, the time in the run queue is not read, which saves a system call a batch.
static SLEEPS: AtomicBool = AtomicBool::new(false);
/// The two clocks are read a moment apart, so a gap of up to this many nanoseconds is none.
const NO_GAP: u64 = 2000;

/// The clocks of the measuring thread at the start of a batch.
#[derive(Clone, Copy, Default)]
pub struct Clocks {
    pub wall: u64,
    running: u64,
    queued: Option<u64>,
    yields: c_long,
}

impl Clocks {
    pub fn at_start() -> Clocks {
        let queued = if SLEEPS.load(Relaxed) { Some(run_queue_wait()) } else { None };
        Clocks { queued, yields: yields(), running: clock(CLOCK_THREAD), wall: now() }
    }

    /// The time since, and the part of it that the machine took from this thread, as opposed to time that it slept.
    pub fn until_now(&self) -> (u64, u64) {
        let running = clock(CLOCK_THREAD).saturating_sub(self.running);
        let wall = now() - self.wall;
        let off_core = wall.saturating_sub(running);
        if !LINUX || off_core <= NO_GAP {
            return (wall, 0);
        }
        if yields() == self.yields {
            // It never slept, so all time off the core was lost, including what a hypervisor took.
            return (wall, off_core);
        }
        SLEEPS.store(true, Relaxed);
        (wall, self.queued.map_or(0, |queued| run_queue_wait().saturating_sub(queued)))
    }
}

fn yields() -> c_long {
    rusage(if LINUX { USAGE_THREAD } else { USAGE_SELF })[YIELDS]
}

fn run_queue_wait() -> u64 {
    const UNOPENED: i32 = -2;
    static FILE: AtomicI32 = AtomicI32::new(UNOPENED);
    if FILE.load(Relaxed) == UNOPENED {
        FILE.store(File::open("/proc/thread-self/schedstat").map_or(-1, IntoRawFd::into_raw_fd), Relaxed);
    }
    if FILE.load(Relaxed) < 0 {
        return 0;
    }
    // SAFETY: the descriptor was opened above and is never closed.
    let file = ManuallyDrop::new(unsafe { File::from_raw_fd(FILE.load(Relaxed)) });
    let mut bytes = [0; 80];
    let length = file.read_at(&mut bytes, 0).unwrap_or(0);
    let fields = std::str::from_utf8(&bytes[..length]).unwrap_or("");
    fields.split(' ').nth(1).and_then(|wait| wait.parse().ok()).unwrap_or(0)
}

pub fn keep_from_children(descriptor: i32) -> i32 {
    // SAFETY: this command takes no pointer.
    unsafe { fcntl(descriptor, F_SETFD, FD_CLOEXEC) };
    descriptor
}

pub fn switch_counter(descriptor: i32, on: bool) {
    // SAFETY: these requests take no pointer.
    unsafe { ioctl(descriptor, if on { PERF_ENABLE } else { PERF_DISABLE }, 0) };
}

/// The address of a preloaded function, or 0. The name ends with a NUL.
pub fn find(name: &[u8]) -> usize {
    if cfg!(target_feature = "crt-static") || !LINUX {
        return 0;
    }
    // SAFETY: a null library is the default search order, and the caller's name is a C string.
    unsafe { dlsym(std::ptr::null_mut(), name.as_ptr().cast()) as usize }
}

//! The library that follows Google Benchmark's timer, whose loop is compiled into the benchmark and takes no probe.
//!
//! The timer reads the wall clock and then a CPU clock, both when it starts and when it stops. So every second reading
//! of that CPU clock ends a timed region. There the library can give up the core, so that the other side's turn lies
//! outside the region, or switch counting on and off. It can also script the clocks, by which Google Benchmark chooses
//! its iterations.

#![no_std]

#[path = "../inside/callgrind.rs"]
mod callgrind;
mod next;
mod order;
mod slots;

use core::ffi::{c_char, c_int, c_long, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use callgrind::{Callgrind, callgrind};
use next::{original, variable};
use order::Order;
use slots::{JUMP, SLOTS, Slot, VARIABLE};

const CLOCK_WALL: c_int = 1;
const CLOCK_PROCESS: c_int = 2;
const CLOCK_THREAD: c_int = 3;
const RUSAGE_CHILDREN: c_int = -1;
const RUSAGE_THREAD: c_int = 1;
const O_RDWR: c_int = 2;
const PROT_READ_WRITE: c_int = 3;
const MAP_SHARED: c_int = 1;
const NANOSECONDS: u64 = 1_000_000_000;

/// Seconds and nanoseconds.
type Timespec = [c_long; 2];
type Slots = [AtomicU64; SLOTS];

#[link(name = "c")]
unsafe extern "C" {
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn mmap(at: *mut c_void, size: usize, access: c_int, flags: c_int, file: c_int, offset: c_long) -> *mut c_void;
    fn close(file: c_int) -> c_int;
    fn pread(file: c_int, bytes: *mut u8, room: usize, offset: c_long) -> isize;
    safe fn getrusage(who: c_int, usage: &mut [c_long; 18]) -> c_int;
    safe fn sched_yield() -> c_int;
    safe fn abort() -> !;
}

/// Stands in for the file until that is mapped.
static UNMAPPED: Slots = [const { AtomicU64::new(0) }; SLOTS];
static MAPPED: AtomicPtr<Slots> = AtomicPtr::new(null_mut());
static HEAP_HOOK: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static IS_TIMING: AtomicBool = AtomicBool::new(false);
/// The seconds on the scripted CPU clock.
static SCRIPTED: AtomicU64 = AtomicU64::new(0);
static CHILDREN_AT_FIRST: AtomicU64 = AtomicU64::new(0);
static SLEEPS_AT_FIRST: AtomicU64 = AtomicU64::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = before_main;
#[used]
#[unsafe(link_section = ".fini_array")]
static AFTER_MAIN: extern "C" fn() = after_main;

/// Leaves the peak of resident memory. That of `getrusage` would begin at flagcost's own.
extern "C" fn after_main() {
    const KEY: &[u8] = b"VmHWM:";
    let mut status = [0; 4096];
    // SAFETY: the path is a C string, the pointer and the room describe `status`, and the descriptor is this function's own.
    unsafe {
        let file = open(c"/proc/self/status".as_ptr(), 0);
        pread(file, status.as_mut_ptr(), status.len(), 0);
        close(file);
    }
    let line = status.split(|byte| *byte == b'\n').find(|line| line.starts_with(KEY)).unwrap_or_default();
    let kibibytes =
        line.iter().filter(|byte| byte.is_ascii_digit()).fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'));
    slots()[Slot::Resident as usize].fetch_max(kibibytes * 1024, Relaxed);
}

extern "C" fn before_main() {
    let Some(path) = variable(VARIABLE) else { return };
    // SAFETY: the path is a C string, the kernel chooses the address, and the descriptor is this function's own.
    let mapped = unsafe {
        let file = open(path, O_RDWR);
        let mapped = mmap(null_mut(), size_of::<Slots>(), PROT_READ_WRITE, MAP_SHARED, file, 0);
        close(file);
        mapped
    };
    if mapped as isize != -1 {
        MAPPED.store(mapped.cast(), Relaxed);
    }
    original(c"flagcost_heap", &HEAP_HOOK);
}

fn slots() -> &'static Slots {
    // SAFETY: it is null, or a mapping of a file of that size which is never undone.
    unsafe { MAPPED.load(Relaxed).as_ref() }.unwrap_or(&UNMAPPED)
}

fn get(slot: Slot) -> u64 {
    slots()[slot as usize].load(Relaxed)
}

fn set(slot: Slot, value: u64) {
    slots()[slot as usize].store(value, Relaxed);
}

/// Whether a `region` is the one that `from` names, or a later one.
fn has_reached(from: Slot, region: u64) -> bool {
    (1..=region).contains(&get(from))
}

/// # Safety
///
/// As for the C library's `clock_gettime`.
unsafe fn read(clock: c_int, time: *mut Timespec) -> c_int {
    type Original = unsafe extern "C" fn(c_int, *mut Timespec) -> c_int;
    static FOUND: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    // SAFETY: the C library has this function with this signature, and the caller's arguments are passed on.
    unsafe { core::mem::transmute::<*mut c_void, Original>(original(c"clock_gettime", &FOUND))(clock, time) }
}

fn nanoseconds(clock: c_int) -> u64 {
    let mut time = [0; 2];
    // SAFETY: the pointer is to a local of the right type.
    unsafe { read(clock, &mut time) };
    time[0] as u64 * NANOSECONDS + time[1] as u64
}

fn usage(who: c_int) -> [c_long; 18] {
    let mut usage = [0; 18];
    getrusage(who, &mut usage);
    usage
}

/// How often this thread has given up its core to wait.
fn sleeps() -> u64 {
    usage(RUSAGE_THREAD)[16] as u64
}

/// The CPU time of the children that have ended.
fn children() -> u64 {
    let usage = usage(RUSAGE_CHILDREN);
    (usage[0] + usage[2]) as u64 * NANOSECONDS + (usage[1] + usage[3]) as u64 * 1000
}

fn heap(order: Order) {
    let hook = HEAP_HOOK.load(Relaxed);
    if !hook.is_null() {
        // SAFETY: the address is that of `flagcost_heap`, which has this signature.
        unsafe { core::mem::transmute::<*mut c_void, unsafe extern "C" fn(Order) -> u64>(hook)(order) };
    }
}

fn cpu_time(clock: c_int, region: u64) -> Timespec {
    if get(Slot::JumpFrom) != 0 {
        let jump = if has_reached(Slot::JumpFrom, region) { JUMP } else { 0 };
        return [(SCRIPTED.fetch_add(jump, Relaxed) + jump) as c_long, 0];
    }
    let time = if get(Slot::OfFamily) != 0 { nanoseconds(CLOCK_PROCESS) + children() } else { nanoseconds(clock) };
    let time = u128::from(time) * u128::from(get(Slot::Haste).max(1));
    [time / u128::from(NANOSECONDS), time % u128::from(NANOSECONDS)].map(|part| part as c_long)
}

fn start(clock: c_int, time: &mut Timespec) {
    let region = slots()[Slot::Regions as usize].fetch_add(1, Relaxed) + 1;
    if region == 1 {
        SLEEPS_AT_FIRST.store(sleeps(), Relaxed);
        CHILDREN_AT_FIRST.store(children(), Relaxed);
    }
    *time = cpu_time(clock, region);
    if region == get(Slot::CountFrom) {
        callgrind(Callgrind::Instrument);
        set(Slot::Began, nanoseconds(CLOCK_WALL));
    }
    if has_reached(Slot::CountFrom, region) {
        heap(if get(Slot::WithSites) != 0 { Order::StartWithSites } else { Order::Start });
        callgrind(Callgrind::Toggle);
    }
}

fn stop(clock: c_int, time: &mut Timespec) {
    let region = get(Slot::Regions);
    if has_reached(Slot::CountFrom, region) {
        callgrind(Callgrind::Toggle);
        set(Slot::Ended, nanoseconds(CLOCK_WALL));
        heap(Order::Stop);
    }
    *time = cpu_time(clock, region);
    if get(Slot::JumpFrom) != 0 && children() != CHILDREN_AT_FIRST.load(Relaxed) {
        set(Slot::HasFamily, 1);
    }
    if get(Slot::HasSlept) == 0 && sleeps() != SLEEPS_AT_FIRST.load(Relaxed) {
        set(Slot::HasSlept, 1);
    }
    if get(Slot::TakesTurns) != 0 {
        sched_yield();
    }
}

/// # Safety
///
/// As for the C library's function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clock_gettime(clock: c_int, time: &mut Timespec) -> c_int {
    if clock == if get(Slot::OfProcess) != 0 { CLOCK_PROCESS } else { CLOCK_THREAD } {
        if IS_TIMING.fetch_xor(true, Relaxed) {
            stop(clock, time)
        } else {
            start(clock, time)
        }
        return 0;
    }
    // SAFETY: the caller's arguments are passed on.
    let failed = unsafe { read(clock, time) };
    // It is set back before a region, and not forward after it, so that no deadline comes to lie in the far future.
    let is_before_jump = || !IS_TIMING.load(Relaxed) && has_reached(Slot::JumpFrom, get(Slot::Regions) + 1);
    if clock == CLOCK_WALL && get(Slot::JumpsWall) != 0 && is_before_jump() {
        time[0] -= JUMP as c_long;
    }
    failed
}

/// Leaves a mark, since threads must not be kept to one core.
///
/// # Safety
///
/// As for the C library's function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pthread_create(thread: usize, options: usize, start: usize, argument: usize) -> c_int {
    type Original = unsafe extern "C" fn(usize, usize, usize, usize) -> c_int;
    static FOUND: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    set(Slot::HasFamily, 1);
    // SAFETY: the original takes four pointers, which are passed on as they came.
    unsafe {
        core::mem::transmute::<*mut c_void, Original>(original(c"pthread_create", &FOUND))(
            thread, options, start, argument,
        )
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    abort()
}

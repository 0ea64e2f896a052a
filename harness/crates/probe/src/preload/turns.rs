//! The library that makes two processes of Google Benchmark on one core take turns, a repetition each.
//!
//! Google Benchmark reads its thread's CPU clock when a timer starts, and again just after it has stopped. At every
//! second reading this gives up the core, so the other side's turn lies outside the timed region.

#![no_std]

mod next;

use core::ffi::{c_char, c_int, c_long, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicI64, AtomicPtr};

use next::{original, variable};

const CLOCK_THREAD: c_int = 3;
const NANOSECONDS: c_long = 1_000_000_000;

#[link(name = "c")]
unsafe extern "C" {
    fn atol(digits: *const c_char) -> c_long;
    fn mkdir(path: *const c_char, mode: u32) -> c_int;
    safe fn sched_yield() -> c_int;
    safe fn abort() -> !;
}

static TAKES_TURNS: AtomicBool = AtomicBool::new(false);
/// How many times too fast the CPU clock runs, which cuts short the times that a source asks for.
static HASTE: AtomicI64 = AtomicI64::new(1);
static IS_TIMING: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = before_main;

extern "C" fn before_main() {
    TAKES_TURNS.store(variable(c"FLAGCOST_TURNS").is_some(), Relaxed);
    // SAFETY: getenv returned a C string.
    HASTE.store(variable(c"FLAGCOST_HASTE").map_or(1, |digits| unsafe { atol(digits) }), Relaxed);
}

/// # Safety
///
/// As for the C library's function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clock_gettime(clock: c_int, time: *mut [c_long; 2]) -> c_int {
    type Original = unsafe extern "C" fn(c_int, *mut [c_long; 2]) -> c_int;
    static FOUND: AtomicPtr<c_void> = AtomicPtr::new(core::ptr::null_mut());
    // SAFETY: the C library has this function with this signature, and the caller's arguments are passed on.
    let failed =
        unsafe { core::mem::transmute::<*mut c_void, Original>(original(c"clock_gettime", &FOUND))(clock, time) };
    if clock == CLOCK_THREAD && failed == 0 {
        // SAFETY: the call has just written a timespec there, which has this layout.
        let time = unsafe { &mut *time };
        let haste = HASTE.load(Relaxed).clamp(1, NANOSECONDS);
        *time = [time[0] * haste + time[1] * haste / NANOSECONDS, time[1] * haste % NANOSECONDS];
        if IS_TIMING.fetch_xor(true, Relaxed) && TAKES_TURNS.load(Relaxed) {
            sched_yield();
        }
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
    static FOUND: AtomicPtr<c_void> = AtomicPtr::new(core::ptr::null_mut());
    // SAFETY: the path is a C string from getenv. The original takes four pointers, which are passed on as they came.
    unsafe {
        variable(c"FLAGCOST_THREADS_MARK").map(|path| mkdir(path, 0o700));
        core::mem::transmute::<*mut c_void, Original>(original(c"pthread_create", &FOUND))(
            thread, options, start, argument,
        )
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    abort()
}

//! The library that counts allocations, by standing in front of glibc's malloc.
//!
//! A benchmark's probe starts and stops it through `flagcost_heap`. With `FLAGCOST_HEAP_WHOLE` set it counts
//! a whole program. Either way its report is appended to the file that `FLAGCOST_HEAP_REPORT` names.

#![no_std]

mod ledger;
mod order;

use core::ffi::{c_char, c_int, c_long, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicUsize};

use order::Order;

#[link(name = "c")]
unsafe extern "C" {
    safe fn __libc_malloc(size: usize) -> *mut c_void;
    safe fn __libc_calloc(count: usize, size: usize) -> *mut c_void;
    safe fn __libc_memalign(alignment: usize, size: usize) -> *mut c_void;
    fn __libc_realloc(chunk: *mut c_void, size: usize) -> *mut c_void;
    fn __libc_free(chunk: *mut c_void);
    fn getenv(name: *const c_char) -> *const c_char;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn __register_atfork(
        before: extern "C" fn(),
        parent: extern "C" fn(),
        child: extern "C" fn(),
        owner: *mut c_void,
    ) -> c_int;
    safe fn abort() -> !;
    safe fn getpid() -> c_int;
    safe fn _Exit(status: c_int) -> !;
}

const EINVAL: c_int = 22;
const ENOMEM: c_int = 12;
const MAP_ANONYMOUS: c_int = 0x20;
const MAP_STACK: c_int = 0x20000;
const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;

static STATE: AtomicU32 = AtomicU32::new(Order::Stop as u32);
/// Whether the program has mapped memory itself, as every allocator other than malloc does.
static MAPS_MEMORY: AtomicBool = AtomicBool::new(false);
static WHOLE: AtomicBool = AtomicBool::new(false);
/// The process that the counts are of. A child of `vfork` shares them with its parent.
static OWNER: AtomicI32 = AtomicI32::new(0);

fn counted(chunk: *mut c_void, size: usize) -> *mut c_void {
    let state = STATE.load(Relaxed);
    if state != Order::Stop as u32 && !chunk.is_null() {
        ledger::allocated(chunk as usize, size as u64, state == Order::StartWithSites as u32);
    }
    chunk
}

fn uncounted(chunk: *mut c_void) {
    if STATE.load(Relaxed) != Order::Stop as u32 && !chunk.is_null() {
        ledger::freed(chunk as usize);
    }
}

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> *mut c_void {
    counted(__libc_malloc(size), size)
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    counted(__libc_calloc(count, size), count.saturating_mul(size))
}

#[unsafe(no_mangle)]
extern "C" fn memalign(alignment: usize, size: usize) -> *mut c_void {
    counted(__libc_memalign(alignment, size), size)
}

#[unsafe(no_mangle)]
extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    memalign(alignment, size)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(place: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        return EINVAL;
    }
    let chunk = memalign(alignment, size);
    if chunk.is_null() {
        return ENOMEM;
    }
    // SAFETY: posix_memalign's caller passes a place for a pointer.
    unsafe { place.write(chunk) };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(chunk: *mut c_void, size: usize) -> *mut c_void {
    uncounted(chunk);
    // SAFETY: the caller's promises are passed on as they are.
    counted(unsafe { __libc_realloc(chunk, size) }, size)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(chunk: *mut c_void) {
    uncounted(chunk);
    // SAFETY: the caller's promises are passed on as they are.
    unsafe { __libc_free(chunk) }
}

type Mmap = unsafe extern "C" fn(*mut c_void, usize, c_int, c_int, c_int, c_long) -> *mut c_void;

fn next_mmap() -> Mmap {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    if NEXT.load(Relaxed) == 0 {
        // SAFETY: the name is a C string.
        NEXT.store(unsafe { dlsym(RTLD_NEXT, c"mmap".as_ptr()) } as usize, Relaxed);
    }
    // SAFETY: glibc has an mmap, with this signature.
    unsafe { core::mem::transmute::<usize, Mmap>(NEXT.load(Relaxed)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    at: *mut c_void,
    size: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: c_long,
) -> *mut c_void {
    // Rust's runtime maps a stack for signals in every thread, which is no heap.
    if flags & (MAP_ANONYMOUS | MAP_STACK) == MAP_ANONYMOUS {
        MAPS_MEMORY.store(true, Relaxed);
    }
    // SAFETY: the caller's promises are passed on as they are.
    unsafe { next_mmap()(at, size, access, flags, file, offset) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    at: *mut c_void,
    size: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: c_long,
) -> *mut c_void {
    // SAFETY: on a 64-bit system this is the same function.
    unsafe { mmap(at, size, access, flags, file, offset) }
}

/// Obeys an order, and gives the allocations, bytes and peak since the start, and whether some may be unseen.
#[unsafe(no_mangle)]
extern "C" fn flagcost_heap(order: Order, counts: &mut [u64; 4]) {
    STATE.store(Order::Stop as u32, Relaxed);
    let [allocations, bytes, peak] = ledger::take_totals();
    *counts = [allocations, bytes, peak, u64::from(MAPS_MEMORY.load(Relaxed))];
    match order {
        Order::Stop => {}
        Order::Start | Order::StartWithSites => STATE.store(order as u32, Relaxed),
        // SAFETY: the name is a C string. getenv gives null or a C string, which is what `report` takes.
        Order::DumpSites => unsafe { ledger::report(getenv(c"FLAGCOST_HEAP_REPORT".as_ptr()), *counts) },
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = before_main;
#[used]
#[unsafe(link_section = ".fini_array")]
static AFTER_MAIN: extern "C" fn() = after_main;

extern "C" fn before_main() {
    ledger::prepare();
    OWNER.store(getpid(), Relaxed);
    // SAFETY: the handlers live as long as the process.
    unsafe { __register_atfork(ledger::before_fork, ledger::after_fork, in_forked_child, core::ptr::null_mut()) };
    // SAFETY: the name is a C string.
    let whole = unsafe { getenv(c"FLAGCOST_HEAP_WHOLE".as_ptr()) };
    if !whole.is_null() {
        WHOLE.store(true, Relaxed);
        // SAFETY: a C string has at least one byte.
        STATE.store(
            if unsafe { whole.read() } as u8 == b's' { Order::StartWithSites as u32 } else { Order::Start as u32 },
            Relaxed,
        );
    }
}

extern "C" fn in_forked_child() {
    OWNER.store(getpid(), Relaxed);
    ledger::in_forked_child();
}

/// Forked children usually end this way, which runs no exit handler.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    after_main();
    _Exit(status)
}

extern "C" fn after_main() {
    if OWNER.load(Relaxed) == getpid() && WHOLE.swap(false, Relaxed) {
        flagcost_heap(Order::DumpSites, &mut [0; 4]);
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    abort()
}

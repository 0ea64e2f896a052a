//! The library that counts allocations where a program asks for them, whichever allocator answers.
//!
//! It follows every block from the start of its process. The totals grow only inside regions, which a benchmark's probe
//! marks through `flagcost_heap`. A whole program is one region. All processes of a side share the totals.

#![no_std]
// A C compiler's knowledge of `malloc` and `free` would let it drop or merge the calls that are passed on.
#![no_builtins]

mod entries;
mod fronts;
mod ledger;
mod next;
mod order;
mod sites;
mod totals;

use core::ffi::{c_char, c_int, c_long, c_uint, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU32, AtomicU64};

use entries::Function;
use next::{original, variable};
use order::Order;
use totals::{TOTALS, Total, VARIABLE};

#[link(name = "c")]
unsafe extern "C" {
    static environ: *const *const c_char;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
    fn __register_atfork(
        before: extern "C" fn(),
        parent: extern "C" fn(),
        child: extern "C" fn(),
        owner: usize,
    ) -> c_int;
    safe fn close(file: c_int) -> c_int;
    safe fn pthread_key_create(key: &mut c_uint, destructor: usize) -> c_int;
    safe fn pthread_getspecific(key: c_uint) -> usize;
    safe fn pthread_setspecific(key: c_uint, value: usize) -> c_int;
    safe fn abort() -> !;
    safe fn getpid() -> c_int;
    safe fn _Exit(status: c_int) -> !;
}

const O_RDWR: c_int = 2;
const MAP_SHARED: c_int = 1;
const MAP_ANONYMOUS: c_int = 0x20;
const MAP_STACK: c_int = 0x20000;
const SYS_MMAP: c_long = if cfg!(target_arch = "x86_64") { 9 } else { 222 };

type Totals = [AtomicU64; TOTALS];

static IS_OPENED: AtomicBool = AtomicBool::new(false);
static SHARED: AtomicPtr<Totals> = AtomicPtr::new(null_mut());
/// The key of a thread's mark that it is inside an allocator.
static INSIDE: AtomicU32 = AtomicU32::new(0);
/// The process that the ledger is of. A child of `vfork` shares it with its parent.
static OWNER: AtomicI32 = AtomicI32::new(0);

/// Memory to read and write, straight from the kernel, since an allocator may stand in front of `mmap`.
fn map(size: usize, flags: c_int, file: c_int) -> Option<*mut u8> {
    // SAFETY: the kernel chooses the address, so nothing is replaced.
    let start = unsafe { syscall(SYS_MMAP, 0usize, size, 3usize, flags as c_long, file as c_long, 0usize) };
    (start != -1).then_some(start as *mut u8)
}

/// The totals, once the process has an environment to name them. Other libraries allocate before this one is started.
fn totals() -> Option<&'static Totals> {
    // SAFETY: it reads a pointer that the C library owns.
    if !IS_OPENED.load(Relaxed) && !unsafe { environ }.is_null() && !IS_OPENED.swap(true, Relaxed) {
        let mut key = 0;
        pthread_key_create(&mut key, 0);
        INSIDE.store(key, Relaxed);
        // SAFETY: the path is a C string.
        let file = unsafe { open(variable(VARIABLE)?, O_RDWR) };
        SHARED.store(map(size_of::<Totals>(), MAP_SHARED, file)?.cast(), Release);
        close(file);
        add(Total::Arrived, 1);
    }
    // SAFETY: it is null, or a mapping of a file of that size which is never undone.
    unsafe { SHARED.load(Acquire).as_ref() }
}

fn add(total: Total, more: u64) {
    totals().map(|totals| totals[total as usize].fetch_add(more, Relaxed));
}

fn state() -> u64 {
    totals().map_or(Order::Stop as u64, |totals| totals[Total::State as usize].load(Relaxed))
}

/// Takes in a request, which may free a block. Returns whether it is the program's own, and then `flagcost_leave` is due.
#[unsafe(no_mangle)]
extern "C" fn flagcost_enter(freed: usize) -> bool {
    let is_outermost = totals().is_some() && pthread_getspecific(INSIDE.load(Relaxed)) == 0;
    if is_outermost {
        pthread_setspecific(INSIDE.load(Relaxed), 1);
        // Another thread may get the same address as soon as it is free.
        (freed != 0).then(|| ledger::freed(freed));
    }
    is_outermost
}

/// Ends a request that gave this `block`, or 0.
#[unsafe(no_mangle)]
extern "C" fn flagcost_leave(block: usize, size: usize) {
    if let Some(totals) = totals().filter(|_| block != 0) {
        let (state, region) = (state(), totals[Total::Regions as usize].load(Relaxed));
        let stack = (state == Order::StartWithSites as u64).then(sites::stack).flatten();
        let held = ledger::allocated(block, size as u64, region, stack);
        if state != Order::Stop as u64 {
            add(Total::Allocations, 1);
            add(Total::Bytes, size as u64);
            totals[Total::Peak as usize].fetch_max(held, Relaxed);
        }
    }
    pthread_setspecific(INSIDE.load(Relaxed), 0);
}

/// Does the library's own `work`, whose allocations are not counted.
fn uncounted(work: impl FnOnce()) {
    if flagcost_enter(0) {
        work();
        flagcost_leave(0, 0);
    }
}

#[unsafe(no_mangle)]
extern "C" fn flagcost_heap(order: Order) -> u64 {
    let Some(totals) = totals() else { return 0 };
    match order {
        Order::Start | Order::StartWithSites => {
            add(Total::Regions, 1);
            totals[Total::State as usize].store(order as u64, Relaxed);
        }
        Order::Stop => totals[Total::State as usize].store(order as u64, Relaxed),
        Order::DumpSites => uncounted(ledger::dump_sites),
        Order::Ask => {}
    }
    let live = ledger::live();
    totals[Total::Live as usize].store(live, Relaxed);
    live
}

/// Defines each function as the C library's own, between `$before` on its arguments and `$after` on its result.
macro_rules! around {
    ($before:expr, $after:expr; $($name:ident $symbol:literal),+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
            static FOUND: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
            // A child of `vfork` must not look anything up.
            #[used]
            #[unsafe(link_section = ".init_array")]
            static FIND: extern "C" fn() = {
                extern "C" fn find() {
                    original($symbol, &FOUND);
                }
                find
            };
            let (before, after): (fn([usize; 6]), fn(usize)) = ($before, $after);
            before([a, b, c, d, e, f]);
            // SAFETY: the C library has this function, and it gets the caller's arguments.
            let result = unsafe { core::mem::transmute::<*mut c_void, Function>(original($symbol, &FOUND))(a, b, c, d, e, f) };
            after(result);
            result
        }
    )+};
}

fn starting(_: [usize; 6]) {
    add(Total::Started, 1);
}

fn not_started_if(has_failed: bool) {
    add(Total::Started, if has_failed { u64::MAX } else { 0 });
}

around!(starting, |_| not_started_if(true); execve c"execve", execv c"execv", execvp c"execvp", execvpe c"execvpe");
around!(starting, |error| not_started_if(error as c_int != 0); posix_spawn c"posix_spawn", posix_spawnp c"posix_spawnp");
around!(starting, drop; system c"system", popen c"popen");

/// An allocator may call this as it is looked up, so the kernel is asked directly.
#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(at: usize, size: usize, access: c_int, flags: c_int, file: c_int, offset: c_long) -> c_long {
    // Rust's runtime maps a stack for signals in every thread, and addresses may be only reserved.
    if flags & (MAP_ANONYMOUS | MAP_STACK) == MAP_ANONYMOUS && access != 0 && state() != Order::Stop as u64 {
        uncounted(|| add(Total::Mapped, size as u64));
    }
    // SAFETY: the caller's promises are passed on as they are.
    unsafe { syscall(SYS_MMAP, at, size, access as c_long, flags as c_long, file as c_long, offset) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    at: usize,
    size: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: c_long,
) -> c_long {
    // SAFETY: on a 64-bit system this is the same function.
    unsafe { mmap(at, size, access, flags, file, offset) }
}

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = before_main;
#[used]
#[unsafe(link_section = ".fini_array")]
static AFTER_MAIN: extern "C" fn() = after_main;

extern "C" fn before_main() {
    OWNER.store(getpid(), Relaxed);
    uncounted(|| {
        sites::prepare();
        // SAFETY: the handlers live as long as the process.
        unsafe { __register_atfork(ledger::before_fork, ledger::after_fork, in_forked_child, 0) };
    });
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
    if OWNER.load(Relaxed) == getpid() {
        uncounted(ledger::dump_sites);
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    abort()
}

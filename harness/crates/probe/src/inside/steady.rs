//! Proves that a benchmark is steady: that every batch is the same work, for ever.
//!
//! A copy of the process is sealed, so that it ends if it calls the kernel or reads a clock. All that it does then
//! follows from its memory and its registers. If those are the same after two batches, they will be after all.

use std::cell::Cell;
use std::ops::Range;
use std::os::raw::{c_int, c_ulong, c_void};
use std::time::Instant;

extern "C" {
    fn fork() -> c_int;
    fn waitpid(process: c_int, status: *mut c_int, options: c_int) -> c_int;
    fn _exit(code: c_int) -> !;
    fn signal(signal: c_int, handler: extern "C" fn(c_int)) -> usize;
    fn munmap(start: *mut c_void, bytes: usize) -> c_int;
    fn mincore(start: *mut c_void, bytes: usize, is_resident: *mut u8) -> c_int;
    fn prctl(option: c_int, ...) -> c_int;
}

/// Linux's numbers on x86-64.
enum Signal {
    BadAddress = 11,
    BadSystemCall = 31,
}

enum Setting {
    Seccomp = 22,
    TimeStampCounter = 26,
    NoNewPrivileges = 38,
}

/// An instruction of a seccomp filter, and a whole filter.
#[repr(C)]
struct Step(u16, u8, u8, u32);
#[repr(C)]
struct Filter(u16, *const Step);

/// Loads the call's number, lets `mincore` and `exit_group` through, and raises a signal on any other.
static STEPS: [Step; 5] = [
    Step(0x20, 0, 0, 0),
    Step(0x15, 2, 0, 27),
    Step(0x15, 1, 0, 231),
    Step(6, 0, 0, 0x3_0000),
    Step(6, 0, 0, 0x7fff_0000),
];

thread_local! {
    static FROZEN: Cell<Option<Instant>> = const { Cell::new(None) };
    static WRITABLE: Cell<&'static [Range<usize>]> = const { Cell::new(&[]) };
    /// The stack pointer, and the registers that a call preserves. They may hold a benchmark's state.
    static REGISTERS: Cell<[usize; 7]> = const { Cell::new([0; 7]) };
    /// How many batches have run, and the digest after the last.
    static DIGESTS: Cell<(u64, u64)> = const { Cell::new((0, 0)) };
}

/// The harness's clock. In the sealed copy it stands still, so that only the benchmark can leave a trace or be caught.
#[inline]
pub fn now() -> Instant {
    FROZEN.with(Cell::get).unwrap_or_else(Instant::now)
}

/// Gives `None` in the sealed copy, which goes on to run batches. In the process itself, gives what the copy found.
pub fn fork_and_seal() -> Option<bool> {
    // SAFETY: flagcost asks only a process that has one thread, so the copy may do whatever the process could.
    let copy = unsafe { fork() };
    if copy == 0 {
        return seal().map_or_else(|| end(false), |()| None);
    }
    let mut status = -1;
    // SAFETY: the pointer is to a local of the right type.
    let has_ended = copy > 0 && unsafe { waitpid(copy, &mut status, 0) } == copy;
    // A benchmark that exits by itself cannot be taken for a proof.
    Some(has_ended && status == i32::from(b'=') << 8)
}

fn end(is_steady: bool) -> ! {
    // SAFETY: it takes no pointer. Nothing is flushed, since the process itself will do that.
    unsafe { _exit(if is_steady { b'=' } else { b'!' }.into()) }
}

extern "C" fn caught(_: c_int) {
    end(false)
}

fn seal() -> Option<()> {
    FROZEN.with(|frozen| frozen.set(Some(Instant::now())));
    // All memory is taken before the map is read, and none is given back, so that the map stays true.
    let (mut text, mut writable) = (String::with_capacity(1 << 16), Vec::with_capacity(1 << 10));
    std::io::Read::read_to_string(&mut std::fs::File::open("/proc/self/maps").ok()?, &mut text).ok()?;
    let (room, mut has_no_clock) = (writable.capacity(), false);
    for line in text.lines() {
        let mut words = line.split(['-', ' ']);
        let mut address = || usize::from_str_radix(words.next()?, 16).ok();
        let (range, access) = (address()?..address()?, words.next()?);
        // Another process can change what is shared.
        if access.ends_with('s') && access.contains('w') || writable.len() == room || text.len() > 1 << 16 {
            return None;
        } else if line.contains("[vvar") {
            // SAFETY: only the C library's clocks read these pages, and the handler below ends the copy if they do.
            has_no_clock = (unsafe { munmap(range.start as *mut c_void, range.len()) } == 0).then_some(true)?;
        } else if access.contains('w') {
            // Looking through a reservation of terabytes would take longer than a watch.
            (range.len() <= 1 << 36).then_some(())?;
            writable.push(range);
        }
    }
    std::mem::forget(text);
    WRITABLE.with(|kept| kept.set(writable.leak()));
    let (filter, none) = (Filter(STEPS.len() as u16, STEPS.as_ptr()), 0 as c_ulong);
    // SAFETY: the handler only ends the process. The filter is valid during the call, and the other arguments are numbers:
    // 2 makes the counter raise a signal, and 2 chooses a filter as the kind of seccomp.
    let is_sealed = unsafe {
        signal(Signal::BadAddress as c_int, caught);
        signal(Signal::BadSystemCall as c_int, caught);
        prctl(Setting::TimeStampCounter as c_int, 2 as c_ulong) == 0
            && prctl(Setting::NoNewPrivileges as c_int, 1 as c_ulong, none, none, none) == 0
            && prctl(Setting::Seccomp as c_int, 2 as c_ulong, &filter) == 0
    };
    (is_sealed && has_no_clock).then_some(())
}

/// To be called after each batch of the sealed copy. The third call ends it.
#[inline(never)]
pub fn checkpoint() {
    let registers = REGISTERS.with(Cell::as_ptr);
    // SAFETY: it writes seven words to an array of seven, and changes no register.
    unsafe {
        std::arch::asm!(
            "mov [rdi], rsp", "mov [rdi + 8], rbx", "mov [rdi + 16], rbp", "mov [rdi + 24], r12",
            "mov [rdi + 32], r13", "mov [rdi + 40], r14", "mov [rdi + 48], r15", in("rdi") registers,
        );
    }
    compare();
    // A tail call would put the comparison's own frame into the part of the stack that counts.
    // SAFETY: it does nothing.
    unsafe { std::arch::asm!("") };
}

/// The first batch may still be warming up, so the second and the third are compared.
#[inline(never)]
fn compare() {
    // These are out of the way meanwhile, since they are in memory too.
    let (batches, earlier) = DIGESTS.with(Cell::take);
    let digest = digest().unwrap_or_else(|| end(false));
    if batches == 2 {
        end(digest == earlier);
    }
    DIGESTS.with(|kept| kept.set((batches + 1, digest)));
}

/// Of all writable memory that has been touched, less the part of the stack that is not in use.
fn digest() -> Option<u64> {
    let (stack, page, mut digest) = (REGISTERS.with(Cell::get)[0], super::SMALLEST_PAGE, 0u64);
    let mut is_resident = [0; 1 << 10];
    for range in WRITABLE.with(Cell::get) {
        let first = if range.contains(&stack) { stack } else { range.start };
        for start in (first / page * page..range.end).step_by(is_resident.len() * page) {
            let end = range.end.min(start + is_resident.len() * page);
            // SAFETY: the pages are mapped, and the array has a byte for each.
            (unsafe { mincore(start as *mut c_void, end - start, is_resident.as_mut_ptr()) } == 0).then_some(())?;
            for (start, _) in (start..end).step_by(page).zip(&is_resident).filter(|(_, state)| **state & 1 == 1) {
                let mut at = start.max(first);
                while at < start + page {
                    // SAFETY: the word is mapped, aligned and readable, and nothing else runs.
                    let word = unsafe { (at as *const u64).read_volatile() };
                    // Each step can be undone, so a change of one word always shows.
                    digest = (digest ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
                    at += 8;
                }
            }
        }
    }
    Some(digest)
}

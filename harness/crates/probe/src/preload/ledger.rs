//! The heap library's books: totals, the size of each live chunk, and bytes by call stack.
//!
//! They are kept in memory that glibc hands out directly, so keeping them is not counted.

use core::cell::UnsafeCell;
use core::ffi::{c_char, c_int, c_ulong, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::{__libc_calloc, __libc_free, abort};

#[link(name = "c")]
unsafe extern "C" {
    safe fn pthread_self() -> usize;
    safe fn sched_yield() -> c_int;
    safe fn getauxval(key: c_ulong) -> c_ulong;
    safe fn close(descriptor: c_int) -> c_int;
    fn backtrace(frames: *mut usize, most: c_int) -> c_int;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn write(descriptor: c_int, bytes: *const c_void, length: usize) -> isize;
}

const DEPTH: usize = 20;
/// Stacks beyond this many still count in the totals.
const SITES: usize = 1 << 13;
const AT_ENTRY: c_ulong = 9;
const APPEND_OR_CREATE: c_int = 0o2101;

/// One record of the report: a count, bytes, and a call stack. The first record holds the totals instead.
type Record = [u64; 2 + DEPTH];

#[derive(Clone, Copy)]
struct Chunk {
    address: usize,
    size: u64,
}

struct Books {
    allocations: u64,
    bytes: u64,
    live: u64,
    peak: u64,
    /// An open-addressed table whose length is a power of two. Address 0 is a free place.
    chunks: &'static mut [Chunk],
    held: usize,
    /// The totals, then an open-addressed table of stacks.
    records: &'static mut [Record],
}

struct Locked(UnsafeCell<Books>);

// SAFETY: the books are reached only through `with_books`, which holds `HOLDER`.
unsafe impl Sync for Locked {}

static BOOKS: Locked = Locked(UnsafeCell::new(Books {
    allocations: 0,
    bytes: 0,
    live: 0,
    peak: 0,
    chunks: &mut [],
    held: 0,
    records: &mut [],
}));
static HOLDER: AtomicUsize = AtomicUsize::new(0);

fn lock() {
    while HOLDER.compare_exchange(0, pthread_self(), Acquire, Relaxed).is_err() {
        sched_yield();
    }
}

/// Does nothing if this thread is already at the books, as when the unwinder allocates.
fn with_books(work: impl FnOnce(&mut Books)) {
    if HOLDER.load(Relaxed) != pthread_self() {
        lock();
        // SAFETY: this thread holds the lock, and the check above keeps it from getting here twice.
        work(unsafe { &mut *BOOKS.0.get() });
        HOLDER.store(0, Release);
    }
}

pub extern "C" fn before_fork() {
    lock();
}

pub extern "C" fn after_fork() {
    HOLDER.store(0, Release);
}

/// The parent reports what was counted before the fork.
pub extern "C" fn in_forked_child() {
    after_fork();
    take_totals();
}

fn stack() -> [usize; DEPTH] {
    let mut frames = [0; DEPTH];
    // SAFETY: the pointer and the length describe `frames`.
    unsafe { backtrace(frames.as_mut_ptr(), DEPTH as c_int) };
    frames
}

/// Must be called before anything is counted.
pub fn prepare() {
    // The first backtrace loads the unwinder, which must not happen inside an allocation.
    stack();
    // SAFETY: a record is an array of integers.
    with_books(|books| books.records = unsafe { zeroed(SITES + 1) });
}

/// # Safety
/// All zeros is a valid `T`.
unsafe fn zeroed<T>(length: usize) -> &'static mut [T] {
    let table = __libc_calloc(length, size_of::<T>()).cast::<T>();
    if table.is_null() {
        abort();
    }
    // SAFETY: calloc gave room for `length` values, all zero, and nothing else refers to it.
    unsafe { core::slice::from_raw_parts_mut(table, length) }
}

fn spread(value: u64) -> usize {
    (value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize
}

impl Books {
    /// The place of `address`, or the free one where it would go.
    fn place(&self, address: usize) -> usize {
        let mask = self.chunks.len() - 1;
        let mut place = spread(address as u64) & mask;
        while ![0, address].contains(&self.chunks[place].address) {
            place = (place + 1) & mask;
        }
        place
    }

    fn replace_chunks(&mut self, length: usize) {
        // SAFETY: a chunk is two integers.
        let old = core::mem::replace(&mut self.chunks, unsafe { zeroed(length) });
        for chunk in old.iter().filter(|chunk| chunk.address != 0) {
            let place = self.place(chunk.address);
            self.chunks[place] = *chunk;
        }
        if !old.is_empty() {
            // SAFETY: it came from calloc in an earlier call, and is no longer referred to.
            unsafe { __libc_free(old.as_mut_ptr().cast()) };
        }
    }

    fn forget(&mut self, address: usize) {
        if self.held == 0 {
            return;
        }
        let mask = self.chunks.len() - 1;
        let mut place = self.place(address);
        if self.chunks[place].address == 0 {
            return;
        }
        self.live -= self.chunks[place].size;
        self.held -= 1;
        self.chunks[place].address = 0;
        // The entries after the gap may have been pushed past it, so they are placed again.
        loop {
            place = (place + 1) & mask;
            let chunk = self.chunks[place];
            if chunk.address == 0 {
                return;
            }
            self.chunks[place].address = 0;
            let again = self.place(chunk.address);
            self.chunks[again] = chunk;
        }
    }

    fn note_site(&mut self, size: u64) {
        let frames = stack().map(|frame| frame as u64);
        let first = frames.iter().fold(0, |sum, frame| spread(sum as u64 ^ frame));
        for step in 0..SITES {
            let record = &mut self.records[1 + (first + step) % SITES];
            if record[0] == 0 || record[2..] == frames {
                record[0] += 1;
                record[1] += size;
                record[2..].copy_from_slice(&frames);
                return;
            }
        }
    }
}

pub fn allocated(address: usize, size: u64, with_site: bool) {
    with_books(|books| {
        if books.held * 2 >= books.chunks.len() {
            books.replace_chunks((books.chunks.len() * 4).max(256));
        }
        let place = books.place(address);
        books.chunks[place] = Chunk { address, size };
        books.held += 1;
        books.allocations += 1;
        books.bytes += size;
        books.live += size;
        books.peak = books.peak.max(books.live);
        if with_site {
            books.note_site(size);
        }
    });
}

pub fn freed(address: usize) {
    with_books(|books| books.forget(address));
}

/// Allocations, bytes and peak since the last call.
pub fn take_totals() -> [u64; 3] {
    let mut totals = [0; 3];
    with_books(|books| {
        totals = [books.allocations, books.bytes, books.peak];
        (books.allocations, books.bytes, books.live, books.peak) = (0, 0, 0, 0);
        if books.held > 0 {
            books.held = 0;
            books.chunks.fill(Chunk { address: 0, size: 0 });
        }
    });
    totals
}

/// Appends the totals and the call stacks to the file at `path`, and forgets the stacks.
///
/// The first record is: 0, the four `counts`, and the address of the program's entry point.
///
/// # Safety
/// `path` is null or a C string.
pub unsafe fn report(path: *const c_char, counts: [u64; 4]) {
    if path.is_null() {
        return;
    }
    with_books(|books| {
        books.records[0][1..5].copy_from_slice(&counts);
        books.records[0][5] = getauxval(AT_ENTRY);
        let mut used = 1;
        for place in 1..=SITES {
            if books.records[place][0] != 0 {
                books.records.swap(used, place);
                used += 1;
            }
        }
        // SAFETY: the caller promises a C string, and the pointer and the length describe the records in use.
        unsafe {
            let file = open(path, APPEND_OR_CREATE, 0o644);
            write(file, books.records.as_ptr().cast(), used * size_of::<Record>());
            close(file);
        }
        books.records[..used].fill([0; 2 + DEPTH]);
    });
}

//! One process's live blocks, with their sizes.
//!
//! They are kept in memory from the kernel, so keeping them disturbs no allocator.

use core::cell::UnsafeCell;
use core::ffi::c_int;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sites::{Sites, Stack};
use crate::{MAP_ANONYMOUS, abort, map};

#[link(name = "c")]
unsafe extern "C" {
    safe fn pthread_self() -> usize;
    safe fn sched_yield() -> c_int;
    fn munmap(start: *mut Block, size: usize) -> c_int;
}

const MAP_PRIVATE: c_int = 2;

#[derive(Clone, Copy)]
#[repr(C)]
struct Block {
    address: usize,
    size: u64,
    /// The ledger's generation when it was allocated.
    generation: u32,
    /// One more than the place of its site, or 0.
    site: u32,
}

struct Books {
    live: u64,
    /// The region of the last allocation.
    region: u64,
    /// It counts regions, forks and dumps. Only the blocks of the present one are in `held`.
    generation: u32,
    held: u64,
    /// The first generation whose blocks are in the sites.
    sites_from: u32,
    /// An open-addressed table whose length is a power of two. Address 0 is a free place.
    blocks: &'static mut [Block],
    count: usize,
    sites: Sites,
}

struct Locked(UnsafeCell<Books>);

// SAFETY: the books are reached only through `with_books`, which holds `HOLDER`.
unsafe impl Sync for Locked {}

static BOOKS: Locked = Locked(UnsafeCell::new(Books {
    live: 0,
    region: 0,
    generation: 0,
    held: 0,
    sites_from: 0,
    blocks: &mut [],
    count: 0,
    sites: Sites(&mut []),
}));
static HOLDER: AtomicUsize = AtomicUsize::new(0);

pub extern "C" fn before_fork() {
    while HOLDER.compare_exchange(0, pthread_self(), Acquire, Relaxed).is_err() {
        sched_yield();
    }
}

pub extern "C" fn after_fork() {
    HOLDER.store(0, Release);
}

/// Does nothing if this thread is already at the books, as it is when other handlers of a fork allocate.
fn with_books<T: Default>(work: impl FnOnce(&mut Books) -> T) -> T {
    if HOLDER.load(Relaxed) == pthread_self() {
        return T::default();
    }
    before_fork();
    // SAFETY: this thread holds the lock, and the check above keeps it from getting here twice.
    let done = work(unsafe { &mut *BOOKS.0.get() });
    after_fork();
    done
}

/// What was allocated before the fork is the parent's.
pub extern "C" fn in_forked_child() {
    after_fork();
    with_books(Books::forget_sites);
}

/// # Safety
/// All zeros is a valid `T`.
pub unsafe fn zeroed<T>(length: usize) -> &'static mut [T] {
    let Some(table) = map(length * size_of::<T>(), MAP_PRIVATE | MAP_ANONYMOUS, -1) else { abort() };
    // SAFETY: the kernel gave room for `length` values, all zero, and nothing else refers to it.
    unsafe { core::slice::from_raw_parts_mut(table.cast(), length) }
}

pub fn spread(value: usize) -> usize {
    value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
}

impl Books {
    fn next_generation(&mut self) {
        (self.generation, self.held) = (self.generation + 1, 0);
    }

    fn forget_sites(&mut self) {
        self.next_generation();
        (self.sites, self.sites_from) = (Sites(&mut []), self.generation);
    }

    /// The place of `address`, or the free one where it would go.
    fn place(&self, address: usize) -> usize {
        let mask = self.blocks.len() - 1;
        let mut place = spread(address) & mask;
        while ![0, address].contains(&self.blocks[place].address) {
            place = (place + 1) & mask;
        }
        place
    }

    fn grow(&mut self) {
        let length = (self.blocks.len() * 2).max(1024);
        // SAFETY: a block is all integers.
        let old = core::mem::replace(&mut self.blocks, unsafe { zeroed(length) });
        for block in old.iter().filter(|block| block.address != 0) {
            let place = self.place(block.address);
            self.blocks[place] = *block;
        }
        // SAFETY: it is empty or was mapped in an earlier call, and is no longer referred to.
        (!old.is_empty()).then(|| unsafe { munmap(old.as_mut_ptr(), size_of_val(old)) });
    }

    fn forget(&mut self, address: usize) {
        if self.count == 0 {
            return;
        }
        let (mask, mut place) = (self.blocks.len() - 1, self.place(address));
        let Block { address: 1.., size, generation, site } = self.blocks[place] else { return };
        (self.live, self.count) = (self.live - size, self.count - 1);
        self.held -= if generation == self.generation { size } else { 0 };
        if site > 0 && generation >= self.sites_from {
            self.sites.0[site as usize - 1].live -= size;
        }
        self.blocks[place].address = 0;
        // The entries after the gap may have been pushed past it, so they are placed again.
        loop {
            place = (place + 1) & mask;
            let block = self.blocks[place];
            if block.address == 0 {
                return;
            }
            self.blocks[place].address = 0;
            let again = self.place(block.address);
            self.blocks[again] = block;
        }
    }
}

/// Notes a block, and returns the bytes that were allocated since this `region` began and are not freed yet.
pub fn allocated(address: usize, size: u64, region: u64, stack: Option<Stack>) -> u64 {
    with_books(|books| {
        if core::mem::replace(&mut books.region, region) != region {
            books.next_generation();
        }
        // An allocator may free many blocks at once, by a function that names none of them.
        books.forget(address);
        if books.count * 2 >= books.blocks.len() {
            books.grow();
        }
        let site = stack.and_then(|stack| books.sites.note(stack, size)).map_or(0, |place| place as u32 + 1);
        let place = books.place(address);
        books.blocks[place] = Block { address, size, generation: books.generation, site };
        (books.count, books.live, books.held) = (books.count + 1, books.live + size, books.held + size);
        books.held
    })
}

pub fn freed(address: usize) {
    with_books(|books| books.forget(address));
}

/// The bytes in all blocks.
pub fn live() -> u64 {
    with_books(|books| books.live)
}

/// Writes the sites to their file, and forgets them.
pub fn dump_sites() {
    // The loader has a lock of its own, under which another thread may allocate. So the books are not held meanwhile.
    let sites = with_books(|books| {
        let sites = core::mem::take(&mut books.sites.0);
        books.forget_sites();
        sites
    });
    Sites(sites).dump();
}

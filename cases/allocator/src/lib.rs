//! Storage for tensors: 64-byte aligned buffers behind one interface, whatever the flags put beneath it.

#[cfg(all(feature = "mimalloc", feature = "jemalloc"))]
compile_error!("the features `mimalloc` and `jemalloc` each choose the back end; turn on only one");

#[cfg(any(feature = "arena", test))]
mod arena;
mod backend;
#[cfg(feature = "hooking")]
pub mod hooking;
pub mod tracking;

use std::alloc::Layout;
use std::ptr::NonNull;

#[cfg(feature = "arena")]
use arena::shared as source;
#[cfg(not(feature = "arena"))]
use backend as source;
pub use backend::NAME as BACK_END;

/// Every buffer starts on a cache line, which also suits the widest vector loads.
pub const ALIGNMENT: usize = 64;

/// Why a buffer could not be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Its size does not fit in an address.
    #[error("the buffer is too large to address; use a smaller shape")]
    Overflow,
    /// The back end has no memory for it.
    #[error("out of memory for {0} bytes; release the cache or use a smaller shape")]
    OutOfMemory(usize),
}

/// Uninitialised memory, which is given back when this is dropped.
#[derive(Debug)]
pub struct Buffer {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: a buffer owns its memory, and gives out only a raw pointer, whose users answer for their accesses.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Room for `count` values of `T`. An empty buffer takes no memory.
    #[inline]
    pub fn new<T>(count: usize) -> Result<Buffer, Error> {
        let layout =
            Layout::array::<T>(count).and_then(|layout| layout.align_to(ALIGNMENT)).map_err(|_| Error::Overflow)?;
        if layout.size() == 0 {
            let start = NonNull::new(std::ptr::without_provenance_mut(layout.align())).ok_or(Error::Overflow)?;
            return Ok(Buffer { start, layout });
        }
        let buffer = Buffer { start: source::allocate(layout).ok_or(Error::OutOfMemory(layout.size()))?, layout };
        tracking::allocated(&buffer);
        Ok(buffer)
    }

    /// The first byte.
    #[inline]
    pub fn start(&self) -> NonNull<u8> {
        self.start
    }

    /// The size in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.layout.size()
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if self.size() > 0 {
            tracking::freed(self);
            // SAFETY: `new` got this memory from the same source with this layout, and it is freed once.
            unsafe { source::free(self.start, self.layout) };
        }
    }
}

/// Gives the memory that is cached for reuse back to the system.
pub fn release_cache() {
    #[cfg(feature = "arena")]
    arena::shared::release();
    backend::release();
}

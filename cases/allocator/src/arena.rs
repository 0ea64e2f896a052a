//! A best-fit arena over the back end. It splits free blocks, joins them again, and keeps them until it is told to release.

use std::alloc::Layout;
use std::collections::{BTreeMap, BTreeSet};
use std::ptr::NonNull;

use crate::{ALIGNMENT, backend};

/// Smaller requests share a chunk of this size.
const SMALLEST_CHUNK: usize = 256 << 10;

pub struct Arena {
    /// What the back end gave, by address.
    chunks: BTreeMap<usize, (NonNull<u8>, Layout)>,
    /// The free blocks' sizes by address, and the same blocks by size and address.
    free: BTreeMap<usize, usize>,
    by_size: BTreeSet<(usize, usize)>,
}

// SAFETY: the arena owns its chunks, and the back ends let any thread free them.
unsafe impl Send for Arena {}

impl Arena {
    pub const fn new() -> Arena {
        Arena { chunks: BTreeMap::new(), free: BTreeMap::new(), by_size: BTreeSet::new() }
    }

    /// A block of `size` bytes, which is not 0.
    pub fn allocate(&mut self, size: usize) -> Option<NonNull<u8>> {
        let size = size.checked_next_multiple_of(ALIGNMENT)?;
        let (room, address) = match self.by_size.range((size, 0)..).next() {
            Some(&(room, address)) => (self.take(address).unwrap_or(room), address),
            None => self.grow(size)?,
        };
        if room > size {
            self.put(address + size, room - size);
        }
        let (start, (chunk, _)) = self.chunks.range(..=address).next_back()?;
        // SAFETY: every block lies inside the chunk that starts at or before it.
        Some(unsafe { chunk.add(address - start) })
    }

    /// Takes back a block that [`Arena::allocate`] gave for `size`, and joins it with free neighbours in its chunk.
    pub fn free(&mut self, block: NonNull<u8>, size: usize) {
        let (mut start, mut size) = (block.addr().get(), size.next_multiple_of(ALIGNMENT));
        if !self.chunks.contains_key(&(start + size)) {
            size += self.take(start + size).unwrap_or(0);
        }
        if let Some((&before, &room)) = self.free.range(..start).next_back()
            && before + room == start
            && !self.chunks.contains_key(&start)
        {
            self.take(before);
            (start, size) = (before, size + room);
        }
        self.put(start, size);
    }

    /// Gives every chunk that is wholly free back to the back end.
    pub fn release(&mut self) {
        for (address, (chunk, layout)) in std::mem::take(&mut self.chunks) {
            if self.free.get(&address) == Some(&layout.size()) {
                self.take(address);
                // SAFETY: the back end gave the chunk with this layout, and no block in it is in use.
                unsafe { backend::free(chunk, layout) };
            } else {
                self.chunks.insert(address, (chunk, layout));
            }
        }
    }

    fn grow(&mut self, size: usize) -> Option<(usize, usize)> {
        let layout = Layout::from_size_align(size.max(SMALLEST_CHUNK), ALIGNMENT).ok()?;
        let chunk = backend::allocate(layout)?;
        self.chunks.insert(chunk.addr().get(), (chunk, layout));
        Some((layout.size(), chunk.addr().get()))
    }

    fn put(&mut self, address: usize, size: usize) {
        self.free.insert(address, size);
        self.by_size.insert((size, address));
    }

    /// Removes the free block at `address`, if there is one, and gives its size.
    fn take(&mut self, address: usize) -> Option<usize> {
        self.free.remove(&address).inspect(|size| _ = self.by_size.remove(&(*size, address)))
    }
}

/// The one arena that all buffers share.
#[cfg(feature = "arena")]
pub mod shared {
    use std::sync::{Mutex, MutexGuard, PoisonError};

    use super::{ALIGNMENT, Arena, Layout, NonNull, backend};

    fn arena() -> MutexGuard<'static, Arena> {
        static ARENA: Mutex<Arena> = Mutex::new(Arena::new());
        ARENA.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn allocate(layout: Layout) -> Option<NonNull<u8>> {
        if layout.align() > ALIGNMENT { backend::allocate(layout) } else { arena().allocate(layout.size()) }
    }

    /// # Safety
    /// `start` came from [`allocate`] with this layout, and is not used again.
    pub unsafe fn free(start: NonNull<u8>, layout: Layout) {
        if layout.align() > ALIGNMENT {
            // SAFETY: a block of this alignment came from the back end.
            unsafe { backend::free(start, layout) }
        } else {
            arena().free(start, layout.size())
        }
    }

    pub fn release() {
        arena().release();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn the_smallest_free_block_that_fits_is_used_again() {
        let mut arena = Arena::new();
        let blocks = [1024, 64, 256, 64].map(|size| arena.allocate(size).unwrap());
        arena.free(blocks[0], 1024);
        arena.free(blocks[2], 256);
        assert_eq!(arena.allocate(200), Some(blocks[2]));
        assert_eq!(arena.allocate(usize::MAX), None);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn blocks_never_overlap_stay_aligned_and_all_coalesce(steps in prop::collection::vec((0..5u8, prop_oneof![1..2000usize, 1..600_000usize]), 1..150)) {
            let mut arena = Arena::new();
            let mut live: Vec<(NonNull<u8>, usize)> = Vec::new();
            for (action, number) in steps {
                match action {
                    0 => arena.release(),
                    1 | 2 if !live.is_empty() => {
                        let (block, size) = live.swap_remove(number % live.len());
                        arena.free(block, size);
                    }
                    _ => {
                        let block = arena.allocate(number).unwrap();
                        let start = block.addr().get();
                        prop_assert_eq!(start % ALIGNMENT, 0);
                        prop_assert!(live.iter().all(|(other, size)| other.addr().get() + size <= start || start + number <= other.addr().get()));
                        live.push((block, number));
                    }
                }
                let is_in_a_chunk = |(block, size): &(NonNull<u8>, usize)| {
                    arena.chunks.iter().any(|(start, (_, layout))| *start <= block.addr().get() && block.addr().get() + size <= start + layout.size())
                };
                prop_assert!(live.iter().all(is_in_a_chunk));
            }
            live.into_iter().for_each(|(block, size)| arena.free(block, size));
            prop_assert_eq!(arena.free.len(), arena.chunks.len());
            arena.release();
            prop_assert!(arena.chunks.is_empty() && arena.free.is_empty() && arena.by_size.is_empty());
        }
    }
}

//! Stirs the heap from a seed, so that where a benchmark's data lands is drawn afresh in each block.
//!
//! On a fresh heap, one more allocation at start-up moves everything after it, the same way in every process.

const CHUNKS: usize = 256;
/// The largest chunks: of a whole heap, and of the lists in which allocators keep small ones at hand.
pub const LARGE: usize = 64 << 10;
#[allow(dead_code)] // Only the probe is there when a benchmark begins.
pub const SMALL: usize = 1 << 10;

/// Allocates a pad, then chunks of 16 B up to the `largest`, and frees half of the chunks.
pub fn stir(seed: u64, largest: usize, allocate: impl Fn(usize) -> *mut u8, free: impl Fn(*mut u8, usize)) {
    let mut state = seed;
    let mut below = |limit: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        ((state >> 33) % limit) as usize
    };
    // SAFETY: it reads a local. The read keeps the allocation from being optimised away.
    let keep = |chunk: *mut u8| unsafe { core::ptr::read_volatile(&chunk) };
    keep(allocate(16 + below(largest as u64)));
    let mut chunks = [(core::ptr::null_mut(), 0); CHUNKS];
    for chunk in &mut chunks {
        let octave = 16 << below(u64::from((largest / 16).trailing_zeros()));
        let size = octave + below(octave as u64);
        *chunk = (keep(allocate(size)), size);
    }
    for &(chunk, size) in &chunks {
        if below(2) == 0 {
            free(chunk, size);
        }
    }
}

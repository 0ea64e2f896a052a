//! Draws the distances between the frames above a benchmark's loop.
//!
//! A load can be slowed by a store whose address is a multiple of 4,096 bytes away. If an input in an outer frame lies
//! so from a slot that the loop writes, it does in every launch of that side, however far the whole stack is shifted.

use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A byte for each gap that is still to be left: the first above the benchmark's closure, the next above its loop.
static GAPS: AtomicU64 = AtomicU64::new(0);

type Frame = fn(&mut dyn FnMut());

/// Beyond the smallest frame, these add 16 bytes, 32, and so on. Together they reach every place in a page.
const FRAMES: [Frame; 8] =
    [frame::<32>, frame::<48>, frame::<80>, frame::<144>, frame::<272>, frame::<528>, frame::<1040>, frame::<2064>];

pub fn draw(seed: u64) {
    // The leading 1 marks where the gaps end.
    GAPS.store(1 << 16 | seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48, Relaxed);
}

/// Whether a gap is still to be left.
pub fn is_to_be_lowered() -> bool {
    GAPS.load(Relaxed) > 1
}

/// Does `work` below the next gap, if there is one.
pub fn lowered(work: impl FnOnce()) {
    let (gaps, mut work) = (GAPS.load(Relaxed), Some(work));
    let mut work = || work.take().map_or((), |work| work());
    if gaps <= 1 {
        return work();
    }
    GAPS.store(gaps >> 8, Relaxed);
    descend(gaps as u8, &FRAMES, &mut work);
    // A closure may call `iter` again, and gets the same gap. Outside a closure there are none.
    GAPS.store(if gaps >> 16 == 0 { gaps } else { 0 }, Relaxed);
}

fn descend(bits: u8, frames: &[Frame], work: &mut dyn FnMut()) {
    match frames.split_first() {
        Some((large, rest)) => {
            (if bits & 1 == 1 { *large } else { frame::<16> })(&mut || descend(bits >> 1, rest, work))
        }
        None => work(),
    }
}

#[inline(never)]
fn frame<const BYTES: usize>(work: &mut dyn FnMut()) {
    let room = MaybeUninit::<[u8; BYTES]>::uninit();
    // SAFETY: it reads a local pointer, and not what that points to. The read keeps the room from being optimised away.
    let keep = || unsafe { std::ptr::read_volatile(&room.as_ptr()) };
    keep();
    work();
    keep();
}

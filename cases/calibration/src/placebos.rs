//! What the placebo flags add: code, data and an allocation that the kernels never use.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};

static UNUSED_CONSTANTS: [u8; 1234] = [7; 1234];
static UNUSED_STATE: [AtomicBool; 333] = [const { AtomicBool::new(true) }; 333];
/// Never set, which the compiler cannot know.
static TRACING: AtomicBool = AtomicBool::new(false);
static MARKS: [AtomicBool; 16] = [const { AtomicBool::new(false) }; 16];

/// Call it first in `main`. It keeps the linker from removing what the placebos add.
// Were it inlinable under some flags only, the kernels would reach the statics by one more instruction under those.
#[inline(never)]
pub fn start_up() {
    black_box((&TRACING, &MARKS));
    if cfg!(feature = "placebo-code") {
        black_box(never_called as fn(&[u64]) -> String);
    }
    if cfg!(feature = "placebo-static") {
        black_box((&UNUSED_CONSTANTS, &UNUSED_STATE));
    }
    if cfg!(feature = "placebo-heap") {
        black_box(Vec::<u8>::with_capacity(1000).leak());
    }
}

#[inline(never)]
fn never_called(values: &[u64]) -> String {
    let sorted: std::collections::BTreeSet<u64> = values.iter().map(|value| value.rotate_left(7) ^ 0x55).collect();
    format!("{sorted:x?}")
}

/// A branch that is never taken. `placebo-hot` grows it, by another amount in each kernel, which moves the code after it.
#[inline(always)]
pub fn trace(kernel: usize) {
    if TRACING.load(Ordering::Relaxed) {
        let marks = if cfg!(feature = "placebo-hot") { 3 + kernel } else { 1 };
        MARKS[..marks].iter().for_each(|mark| mark.store(true, Ordering::Relaxed));
    }
}

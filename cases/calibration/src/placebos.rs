//! What the placebo flags add: code, data and an allocation that the kernels never use.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};

static UNUSED_CONSTANTS: [u8; 1234] = [7; 1234];
static UNUSED_STATE: [AtomicBool; 333] = [const { AtomicBool::new(true) }; 333];
/// Never set, which the compiler cannot know.
static TRACING: AtomicBool = AtomicBool::new(false);

/// Call it first in `main`. It keeps the linker from removing what the placebos add.
pub fn start_up() {
    black_box(&TRACING);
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

/// Under `placebo-hot`, a branch that is never taken, and that moves the rest of the kernel's code.
#[inline(always)]
pub fn trace(kernel: u64) {
    if cfg!(feature = "placebo-hot") && TRACING.load(Ordering::Relaxed) {
        black_box(never_called(&[kernel, black_box(kernel) * 3]));
    }
}

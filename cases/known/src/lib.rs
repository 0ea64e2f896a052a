//! One loop, which the features make 5% or 20% longer.

const PERCENT: u64 = 100 + 5 * cfg!(feature = "plus-5") as u64 + 20 * cfg!(feature = "plus-20") as u64;

/// Goes round a hundred times for each of `hundreds`, and more with a feature.
#[inline(never)]
pub fn spin(hundreds: u64) {
    for turn in 0..std::hint::black_box(hundreds * PERCENT) {
        std::hint::black_box(turn);
    }
}

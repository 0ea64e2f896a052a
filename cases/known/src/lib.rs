//! One loop, which the features make 5% or 20% longer.

const PERCENT: u64 = 100 + 5 * cfg!(feature = "plus-5") as u64 + 20 * cfg!(feature = "plus-20") as u64;

/// Goes round a hundred times for each of `hundreds`, and more with a feature.
#[inline(never)]
pub fn spin(hundreds: u64) {
    let mut state = 1u64;
    for turn in 0..std::hint::black_box(hundreds * PERCENT) {
        // An emulator runs a long stretch of arithmetic far quicker than as many branches and loads.
        let mix = |state: u64| state.wrapping_add(turn).rotate_left(7);
        let mix_more = |state| mix(mix(mix(mix(state))));
        let mix_most = |state| mix_more(mix_more(mix_more(mix_more(state))));
        state = mix_most(mix_most(state));
    }
    std::hint::black_box(state);
}

//! How long the stack's benchmarks run for.

use std::time::Duration;

use criterion::Criterion;

/// A quarter of criterion's default times. Nothing in the stack builds up from call to call, and its rarest cost, a pause
/// in malloc, comes hundreds of times a second.
pub fn criterion() -> Criterion {
    let brief =
        Criterion::default().warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_millis(1500));
    brief.configure_from_args()
}

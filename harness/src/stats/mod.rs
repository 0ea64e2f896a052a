//! Intervals, looks and verdicts. Numbers go in and readings come out; nothing here does I/O.

mod estimate;
mod looks;
mod rare;
mod reading;
mod series;
#[cfg(test)]
mod simulations;
pub mod unpaired;

pub use estimate::median;
pub use looks::{Alpha, FIRST_LOOK, STRATA};
pub use reading::{Limit, Reading, Scale};
pub use series::{Caveat, Goal, Judged, Method, Need, Series};

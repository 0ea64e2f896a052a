//! Intervals, looks and verdicts. Numbers go in and readings come out; nothing here does I/O.

mod estimate;
mod goal;
mod long_block;
mod looks;
mod margins;
mod rare;
mod reading;
mod series;
#[cfg(test)]
mod simulations;
mod steady;
pub mod ticks;
pub mod unpaired;
mod whole;

pub use estimate::{Estimate, mean, median};
pub use goal::Goal;
pub use long_block::{STRETCHES_IN_START, Stretch};
pub use looks::{Alpha, EARLY_LOOK, FIRST_FULL_LOOK, MOST_BLOCKS, STRATA};
pub use reading::{Limit, Reading, Scale};
pub use series::{Judged, Need, Series, Status};
pub use steady::{Centre, FEWEST_RUNS, Method};

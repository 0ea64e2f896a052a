//! Samples to intervals, and rows to a verdict. Numbers go in and answers come out: there is no I/O and no clock here.
//!
//! A [`Series`] collects one row's launches, and assesses them against a [`Requirement`]. [`verdict()`] is the one rule
//! for a row, and [`gate`] the one for a run.

mod alphas;
mod change;
mod estimate;
pub mod gate;
pub mod ladder;
mod method;
mod overall;
mod series;
#[cfg(test)]
mod simulations;
mod stopping;
pub mod unpaired;
mod verdict;
mod watch;

pub use alphas::Alphas;
pub use change::{Change, Scale};
pub use estimate::{Alpha, Estimate, Looks, mean, median};
pub use method::{Centre, LAYOUT_BIAS, Method};
pub use series::Series;
pub use stopping::{
    Assessment, FEWEST_BLOCKS, FEWEST_LAUNCHES, MOST_BLOCKS, Measure, Requirement, Urgency, fewest_launches,
};
pub use verdict::{Limit, verdict};
pub use watch::Stretch;

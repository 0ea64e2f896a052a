//! One comparison: build, list, count, then measure and judge until it is settled. The commands are made of these.

mod advice;
mod assembly;
pub mod comparison;
mod coverage;
mod explain;
pub mod folder;
mod inventory;
pub mod listing;
mod pending;
mod places;
mod record;
mod requirements;
mod round;
pub mod rows;
mod same_work;
pub mod samples;
mod settle;
mod statics;
mod target;
#[cfg(test)]
pub mod tests;
mod work_or_speed;

use flagcost_reports::model::{Instrument, Metric, Noise};
use judge::Alpha;

use self::folder::Folder;
use crate::build::Builder;
use crate::home::Home;

/// What all comparisons of a run share.
pub struct Context<'a> {
    pub home: &'a Home,
    pub builder: Builder<'a>,
    pub folder: Folder,
    /// Each comparison's share of the false alarms.
    pub alpha: Alpha,
    /// How many comparisons were planned.
    pub planned: usize,
}

/// Whether `metric` comes from blocks, and not from a few launches or from the build.
pub fn is_in_blocks(metric: &Metric) -> bool {
    metric.description().noise != Noise::Exact && is_measured_by_running(metric)
}

/// Whether `metric` needs a benchmark or a program to run.
pub fn is_measured_by_running(metric: &Metric) -> bool {
    metric.instrument() != Instrument::Build
}

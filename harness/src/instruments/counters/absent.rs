//! Stands in for perf-event on the systems that lack it.

use std::io;

use flagcost_reports::model::Metric;

use super::{Setup, Tally};

pub struct Counters;

impl Counters {
    pub(super) fn open_with(metrics: &[Metric], _: &Setup, _from_exec: bool) -> io::Result<Counters> {
        if metrics.is_empty() { Ok(Counters) } else { Err(io::ErrorKind::Unsupported.into()) }
    }

    pub fn descriptors(&self) -> Vec<i32> {
        Vec::new()
    }

    pub fn selection(&self, _: &[Metric]) -> u64 {
        0
    }

    pub(super) fn enable(&mut self) -> io::Result<()> {
        Ok(())
    }

    pub fn read(&self) -> io::Result<Vec<Tally>> {
        Ok(Vec::new())
    }
}

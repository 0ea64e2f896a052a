//! Opens and reads counters with Linux's perf-event.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::Path;
use std::sync::LazyLock;

use flagcost_reports::model::Metric;
use perf_event::events::{Cache, CacheId, CacheOp, CacheResult, Hardware, Software};
use perf_event::{Builder, Counter};

use super::{Setup, Tally, units};

static UNITS: LazyLock<Vec<u32>> = LazyLock::new(|| units::of_hybrid(Path::new("/sys/bus/event_source/devices")));

struct Opened {
    metric: Metric,
    unit: Option<u32>,
    counter: Counter,
    /// The place of the counter that switches it, which is its own if it leads a group.
    leader: usize,
}

/// Counters that every thread and process inherits which this thread starts from now on.
pub struct Counters {
    metrics: Vec<Metric>,
    opened: Vec<Opened>,
}

fn event(metric: &Metric) -> io::Result<Builder<'static>> {
    let misses = |which| Builder::new(Cache { which, operation: CacheOp::READ, result: CacheResult::MISS });
    Ok(match metric {
        Metric::Cycles => Builder::new(Hardware::CPU_CYCLES),
        Metric::HwInstructions => Builder::new(Hardware::INSTRUCTIONS),
        Metric::Branches => Builder::new(Hardware::BRANCH_INSTRUCTIONS),
        Metric::BranchMisses => Builder::new(Hardware::BRANCH_MISSES),
        Metric::CacheMisses => Builder::new(Hardware::CACHE_MISSES),
        Metric::L1dMisses => misses(CacheId::L1D),
        Metric::L1iMisses => misses(CacheId::L1I),
        Metric::LlcMisses => misses(CacheId::LL),
        Metric::DtlbMisses => misses(CacheId::DTLB),
        Metric::ItlbMisses => misses(CacheId::ITLB),
        Metric::CpuTime => Builder::new(Software::TASK_CLOCK),
        _ => return Err(io::ErrorKind::Unsupported.into()),
    })
}

impl Counters {
    pub(super) fn open_with(metrics: &[Metric], setup: &Setup, from_exec: bool) -> io::Result<Counters> {
        let mut opened: Vec<Opened> = Vec::new();
        for metric in metrics {
            let is_on_one_unit = UNITS.is_empty() || *metric == Metric::CpuTime;
            for unit in if is_on_one_unit { vec![None] } else { UNITS.iter().copied().map(Some).collect() } {
                let mut builder = event(metric)?;
                builder.inherit(true).exclude_kernel(!setup.counts_kernel);
                let config = &mut builder.attrs_mut().config;
                *config = unit.map_or(*config, |unit| units::config_on(unit, *config));
                let leader =
                    opened.iter().position(|other| other.unit == unit && setup.are_grouped(&other.metric, metric));
                let counter = match leader {
                    // A member runs whenever its leader does.
                    Some(leader) => builder.enabled(true).build_with_group(&mut opened[leader].counter)?,
                    None => builder.enable_on_exec(from_exec).build()?,
                };
                opened.push(Opened { metric: metric.clone(), unit, counter, leader: leader.unwrap_or(opened.len()) });
            }
        }
        Ok(Counters { metrics: metrics.to_vec(), opened })
    }

    fn leaders(&self) -> impl Iterator<Item = usize> {
        (0..self.opened.len()).filter(|at| self.opened[*at].leader == *at)
    }

    /// The descriptors that switch them all.
    pub fn descriptors(&self) -> Vec<i32> {
        self.leaders().map(|at| self.opened[at].counter.as_raw_fd()).collect()
    }

    /// A bit for each of [`Counters::descriptors`] that switches any of `metrics`.
    pub fn selection(&self, metrics: &[Metric]) -> u64 {
        let is_needed = |at: usize| self.opened.iter().any(|one| one.leader == at && metrics.contains(&one.metric));
        self.leaders().enumerate().map(|(bit, at)| u64::from(is_needed(at)) << bit).sum()
    }

    pub(super) fn enable(&mut self) -> io::Result<()> {
        self.leaders().collect::<Vec<_>>().into_iter().try_for_each(|at| self.opened[at].counter.enable())
    }

    /// A tally for each of its metrics.
    pub fn read(&self) -> io::Result<Vec<Tally>> {
        // The crate's own `read` assumes that it gets every byte.
        let read = |opened: &Opened| -> io::Result<Tally> {
            // SAFETY: the counter owns the descriptor, and outlives this borrow.
            let descriptor = unsafe { BorrowedFd::borrow_raw(opened.counter.as_raw_fd()) };
            let mut bytes = [0; 24];
            let length = File::from(descriptor.try_clone_to_owned()?).read(&mut bytes)?;
            Ok(Tally::read(&bytes[..length]))
        };
        let of = |metric: &Metric| {
            let mut on_units = self.opened.iter().filter(|opened| opened.metric == *metric);
            on_units.try_fold(Tally::default(), |sum, opened| Ok(sum.beside(read(opened)?)))
        };
        self.metrics.iter().map(of).collect()
    }
}

//! Whole programs, and benchmarks whose harness is not known.

mod blocks;
pub mod clock;
mod counting;
mod first_runs;
pub mod launcher;
mod running;
mod runs;
mod schedule;
mod study;
pub mod supervise;
mod working_set;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{Caveat, Instrument, Metric, Side, Sides};

use self::runs::{Run, Runs};
use self::schedule::Scheduler;
use self::supervise::Mode;
use super::{BlockRequest, Harness, Listed, Listing, Prepared, Runner, Settings};
use crate::executable::{Executable, Role};
use crate::fault::Fault;
use crate::instruments::{counters, printed};
use crate::observation::{Concurrency, Observation};
use crate::randomiser::Randomiser;

pub const HARNESS: Harness = Harness {
    name: "program",
    recognises: |_| true,
    instruments: &[
        Instrument::Clock,
        Instrument::Usage,
        Instrument::PeakMemory,
        Instrument::Counters,
        Instrument::Callgrind,
        Instrument::Heap,
        Instrument::Printed,
    ],
    open: |randomiser, settings| {
        let Sides { off, on } = &randomiser.sides;
        let (name, runs) = (on.name.clone(), Runs { settings, has_own_paths: off.path != on.path, sums_memory: false });
        let (listed, successor, hardware, scheduler, is_long, allowance) = Default::default();
        Box::new(Program { name, randomiser, runs, listed, successor, hardware, scheduler, is_long, allowance })
    },
};

struct Program {
    name: String,
    randomiser: Randomiser,
    runs: Runs,
    /// Each side's first run.
    listed: Sides<Option<Run>>,
    /// The harness whose output one of those had.
    successor: Option<&'static Harness>,
    hardware: Vec<Metric>,
    allowance: counters::Allowance,
    scheduler: Option<Scheduler>,
    /// Whether its runs are so long that it passes on fewer.
    is_long: bool,
}

impl Program {
    fn settings(&self) -> &Settings {
        &self.runs.settings
    }

    /// Whether it goes without `metric` if that takes runs of its own.
    fn spares(&self, metric: &Metric) -> bool {
        self.is_long && !self.settings().criteria.metrics.named.contains(metric)
    }

    /// What a `pair` of runs shows of whether the sides do the same work, and of what their times leave out.
    fn same_work(&self, pair: Sides<&Run>) -> Vec<Observation> {
        let usages = [&pair.off.usage, &pair.on.usage];
        let mut observed = Vec::from_iter(printed::other_work(pair.map(|run| &run.printed), &self.settings().on_side));
        let is_concurrent = usages.iter().any(|usage| usage.main_thread.is_some() && schedule::uses_threads(usage));
        if is_concurrent {
            observed.push(Observation::Concurrent(self.name.clone(), Concurrency::Threads));
            observed.push(Observation::caveat(Some(&self.name), Some(Metric::Time), Caveat::Threads));
        }
        let partial = Instrument::Usage.metrics().chain([Metric::MaxRss]).chain(Instrument::Counters.metrics());
        let partial = partial.chain([Metric::Instructions]).chain(Instrument::Heap.metrics());
        let partial = partial.filter(|_| usages.iter().any(|usage| usage.leaves_children));
        // The heap's peak is that of one process.
        let partial = partial.chain(self.runs.sums_memory.then_some(Metric::PeakHeap));
        observed.extend(partial.map(|metric| Observation::caveat(Some(&self.name), Some(metric), Caveat::Partial)));
        observed
    }

    /// Roughly the nanoseconds of a run on the slower side.
    fn slower_time(&self) -> f64 {
        self.listed.off.iter().chain(&self.listed.on).map(|run| run.usage.wall).fold(0.0, f64::max)
    }

    /// The wanted metrics that only some programs have, and that either side does: figures, and GPU memory.
    fn figures(&self) -> BTreeSet<Metric> {
        let names = self.listed.off.iter().chain(&self.listed.on).flat_map(|run| run.printed.figures.keys());
        let gpu =
            self.listed.off.iter().chain(&self.listed.on).find_map(|run| run.gpu_memory.map(|_| Metric::GpuMemory));
        names.cloned().map(Metric::Figure).chain(gpu).filter(|it| self.settings().criteria.metrics.wants(it)).collect()
    }

    fn gpu_memory(&self, pair: Sides<&Run>) -> Option<Observation> {
        let peaks = pair.map(|run| run.gpu_memory.unwrap_or(0.0));
        self.figures().contains(&Metric::GpuMemory).then(|| Observation::count(&self.name, Metric::GpuMemory, peaks))
    }

    /// Whether anything is wanted of runs that have no counters.
    fn wants_plain_runs(&self) -> bool {
        let from_each_run = [Instrument::Clock, Instrument::Usage, Instrument::PeakMemory];
        from_each_run.into_iter().any(|instrument| !self.settings().wanted(instrument).is_empty())
            || self.figures().iter().any(|metric| matches!(metric, Metric::Figure(_)))
    }

    fn caveat(&self, scheduler: &Scheduler) -> Option<Observation> {
        scheduler.schedule.caveat().map(|caveat| Observation::caveat(Some(&self.name), Some(Metric::Time), caveat))
    }

    /// Puts an error down to this program.
    fn fault(&self, error: anyhow::Error) -> Fault {
        Fault::from_error(error).in_benchmark(&self.name)
    }
}

impl Runner for Program {
    fn list(&mut self, side: Side) -> Result<Listing> {
        let mut listing = Listing::default();
        let (executable, is_selected) = (&self.randomiser.sides[side], self.settings().criteria.selects(&self.name));
        // The filter may be meant for the benchmarks that it prints.
        let may_be_suite = self.settings().criteria.harness.is_none()
            && (executable.role == Role::Bench || executable.line().to_lowercase().contains("bench"));
        if !is_selected && !may_be_suite {
            return Ok(listing);
        }
        let mode = if [Metric::MaxRss, Metric::PeakHeap].iter().any(|it| self.settings().wants(it)) {
            Mode::Watched
        } else {
            Mode::Alone(Vec::new())
        };
        let run = self.runs.witnessed(executable, side, mode);
        let run = run.map_err(|error| listing.faults.push(self.fault(error))).ok();
        self.successor = self.successor.or_else(|| first_runs::harness(run.as_ref()?));
        self.runs.sums_memory |= run.as_ref().is_some_and(|run| run.usage.peak_memory() > run.usage.resources.max_rss);
        self.listed[side] = run;
        let time = self.listed[side].as_ref().map(|run| run.usage.wall);
        listing.benchmarks.push(Listed { figures: Vec::from_iter(self.figures()), ..Listed::new(&self.name, time) });
        Ok(if is_selected { listing } else { Listing::default() })
    }

    fn successor(&self) -> Option<&'static Harness> {
        // Times that agree to the last digit were not measured. They are data that the program passes on.
        let is_data = matches!(&self.listed, Sides { off: Some(off), on: Some(on) } if off.printed == on.printed);
        self.successor.filter(|harness| {
            self.settings().criteria.harness.is_none() && (!is_data || harness.name != super::printed::HARNESS.name)
        })
    }

    fn names(&mut self, _: Side) -> Result<Option<Vec<String>>> {
        Ok(None)
    }

    fn prepare(&mut self, _: &[String]) -> Result<Prepared> {
        self.study().map_err(|error| self.fault(error).into())
    }

    fn count(&mut self, _: &[String]) -> Result<Vec<Observation>> {
        Ok([self.count_gpu_memory()?, self.count_heap()?, self.count_instructions()?].into_iter().flatten().collect())
    }

    fn block(&mut self, request: BlockRequest<'_>) -> Result<Vec<Observation>> {
        let mut scheduler = self.scheduler.take();
        let only = Side::BOTH.into_iter().find(|side| !request.one_sided[*side].is_empty());
        let measured = match (&mut scheduler, only) {
            (Some(scheduler), _) => self.measure(request.block, scheduler),
            (None, Some(side)) => self.measure_one_side(request.block, side),
            (None, None) => Ok(Vec::new()),
        };
        self.scheduler = scheduler;
        Ok(measured.unwrap_or_else(|error| vec![Observation::Failure(self.fault(error))]))
    }

    fn sides(&mut self) -> Option<&mut Sides<Executable>> {
        Some(&mut self.randomiser.sides)
    }

    fn laying_out(&self) -> Duration {
        self.randomiser.laying_out
    }

    fn sample(&mut self, _: &[String]) -> Result<Vec<Observation>> {
        self.sample_time()
    }
}

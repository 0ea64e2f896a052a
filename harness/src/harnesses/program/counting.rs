//! What is counted or sampled on a whole program in runs of its own: instructions, the heap, and time by function.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use flagcost_reports::model::{Instrument, Metric, Side, Sides};

use super::Program;
use super::supervise::Mode;
use crate::executable::Executable;
use crate::fault::{Fault, unless_sporadic};
use crate::instruments::callgrind::{self, Reach};
use crate::instruments::profile::Code;
use crate::instruments::sampling::{self, Hits, Sampler};
use crate::instruments::{attribution, repeat};
use crate::observation::Observation;
use probe::order::Order;
use process::{Child, Exit, accounts};

/// By default, Callgrind is spared the programs that take more nanoseconds than this.
const SLOWEST_BY_DEFAULT: f64 = 50e6;
/// By default it is also given up after this long, since it runs some code, such as fused multiply-adds, a thousand
/// times slower.
const PATIENCE: Duration = Duration::from_secs(3);

/// Runs both sides to their ends, one after the other, since they may write the same files. `read` follows each.
/// A run has `limit`, and its preparation `timeout`.
///
/// Inside the result is why a side gave nothing, with how it ended.
fn run_both<T>(
    sides: &Sides<Executable>,
    limit: Duration,
    timeout: Duration,
    before: impl Fn(Side) -> Result<()>,
    mut read: impl FnMut(Side) -> Result<T>,
) -> Result<Result<Sides<T>, (Fault, Exit)>> {
    let mut exit = Exit::Code(0);
    let mut run = |side: Side| {
        // A tool that is too slow would only be so again.
        ensure!(!matches!(exit, Exit::TimedOut(_)), "the program {exit}");
        sides[side].prepare(timeout)?;
        before(side)?;
        let mut command = sides[side].command();
        process::system::without_aslr(&mut command);
        let output = process::run(&mut command, Some(limit))?;
        exit = output.exit;
        ensure!(exit.success(), Fault::new(format!("the program {exit}"), output.tail()).on(side));
        read(side)
    };
    let done = unless_sporadic(|| Sides::try_new(&mut run))?;
    Ok(done.map_err(|error| (Fault::from_error(error), exit)))
}

impl Program {
    fn counting_timeout(&self) -> Duration {
        self.settings().criteria.timeout * callgrind::SLOWDOWN
    }

    pub(super) fn count_instructions(&self) -> Result<Vec<Observation>> {
        let callgrind = match self.settings().callgrind(&self.randomiser) {
            Ok(callgrind) => callgrind,
            Err(instead) => return Ok(instead),
        };
        let unavailable = |reason: &str| vec![callgrind::unavailable(Some(&self.name), reason)];
        let is_asked_for = callgrind::is_asked_for(&self.settings().criteria, &self.name);
        if !is_asked_for && self.slower_time() > SLOWEST_BY_DEFAULT {
            return Ok(unavailable(callgrind::TOO_SLOW));
        }
        let plain = self.randomiser.for_counting()?;
        let limit = if is_asked_for { self.counting_timeout() } else { PATIENCE };
        repeat::until_settled(std::slice::from_ref(&self.name), &self.settings().criteria, |launch, _| {
            let sides = Sides::new(|side| callgrind.around(&plain[side], side, Reach::Descendants, launch == 0));
            Ok(
                match run_both(
                    &sides,
                    limit,
                    self.settings().criteria.timeout,
                    |_| Ok(()),
                    |side| callgrind.take_all(side),
                )? {
                    Ok(profiles) => attribution::instructions(
                        &self.name,
                        profiles,
                        launch == 0,
                        self.settings().one_codegen_unit,
                        &self.settings().on_side,
                    ),
                    Err((_, Exit::TimedOut(_))) if !is_asked_for => unavailable(callgrind::TOO_SLOW),
                    Err((fault, _)) => unavailable(&callgrind::explain(&fault)),
                },
            )
        })
    }

    pub(super) fn count_heap(&self) -> Result<Vec<Observation>> {
        if Instrument::Heap.metrics().all(|metric| self.spares(&metric)) {
            return Ok(Vec::new());
        }
        let heap = match self.settings().heap(&self.randomiser, false) {
            Ok(heap) => heap,
            Err(instead) => return Ok(instead),
        };
        let (timeout, on_side) = (self.settings().criteria.timeout, &self.settings().on_side);
        let count = |order| {
            let read = |side| Ok((heap.take(side)?, heap.sites(side)?));
            run_both(&heap.sides, self.counting_timeout(), timeout, |side| heap.reset(side, order), read)
        };
        repeat::until_settled(std::slice::from_ref(&self.name), &self.settings().criteria, |launch, _| {
            let counts = match count(Order::Start)? {
                Ok(found) => found.map(|(counts, _)| *counts),
                Err((fault, _)) => return Ok(vec![heap.unavailable(Some(&self.name), fault.0.reason)]),
            };
            let mut observed = heap.observe(&self.name, counts, launch == 0);
            if launch == 0
                && counts.off.bytes != counts.on.bytes
                && let Ok(found) = count(Order::StartWithSites)?
            {
                let sites = found.map(|(counts, sites)| sites.allocated_of(counts.bytes));
                observed.push(attribution::allocation_sites(&self.name, &sites, on_side));
            }
            Ok(observed)
        })
    }

    /// The first two runs have given two launches. A budget takes more.
    pub(super) fn count_gpu_memory(&self) -> Result<Vec<Observation>> {
        let criteria = &self.settings().criteria;
        if !self.figures().contains(&Metric::GpuMemory) || !criteria.is_gated(&Metric::GpuMemory, &self.name) {
            return Ok(Vec::new());
        }
        repeat::until_settled(std::slice::from_ref(&self.name), criteria, |_, _| {
            let runs = Sides::try_new(|side| {
                self.runs.witnessed(&self.randomiser.sides[side], side, Mode::Alone(Vec::new()))
            })?;
            Ok(Vec::from_iter(self.gpu_memory(runs.map(|run| run))))
        })
    }

    /// One run's samples, and its nanoseconds.
    fn sampled_run(&self, executable: &Executable) -> Result<(Hits, f64)> {
        executable.prepare(self.settings().criteria.timeout)?;
        let mut child = Child::spawn(executable.command().stdout(Stdio::null()).stderr(Stdio::null()))?;
        let sampler = Sampler::attach(child.pid())?;
        let (started, mut queued) = (Instant::now(), 0.0);
        let exit = loop {
            if let Some(exit) = child.poll(Duration::from_millis(10))? {
                break exit;
            }
            ensure!(started.elapsed() < self.settings().criteria.timeout, "it timed out");
            queued = accounts::main_thread(child.pid()).map_or(queued, |main| main.queued);
        };
        ensure!(exit.success(), "it {exit}");
        // Waiting for a core is the machine's doing, and no part of the program's time.
        let wall = started.elapsed().as_nanos() as f64 - queued;
        Ok((sampler.finish(), wall))
    }

    pub(super) fn sample_time(&self) -> Result<Vec<Observation>> {
        let mut wall = Sides::new(|_| 0.0);
        let mut sample = |side| -> Result<Hits> {
            let hits;
            (hits, wall[side]) = self.sampled_run(&self.randomiser.sides[side])?;
            Ok(hits)
        };
        Ok(match unless_sporadic(|| Sides::try_new(&mut sample))? {
            Ok(hits) => sampling::observe(&self.name, &hits, &self.randomiser.sides.map(Code::of), wall, 1.0),
            Err(error) => Vec::from_iter(sampling::failure(self.fault(error))),
        })
    }
}

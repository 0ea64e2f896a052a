//! What is counted or sampled on a whole program in runs of its own: instructions, the heap, and time by function.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use flagcost_reports::model::{Instrument, Side, Sides};

use super::Program;
use crate::executable::{Executable, Role};
use crate::fault::{Fault, unless_sporadic};
use crate::instruments::callgrind::{self, Reach};
use crate::instruments::heap;
use crate::instruments::sampling::{self, Sampler};
use crate::instruments::{attribution, repeat};
use crate::observation::Observation;
use layout::binary::symbols::Traits;
use process::{Child, Exit, accounts};

/// By default, Callgrind is spared the programs that take more nanoseconds than this.
const SLOWEST_BY_DEFAULT: f64 = 50e6;
/// By default it is also given up after this long, since it runs some code, such as fused multiply-adds, a thousand
/// times slower.
const PATIENCE: Duration = Duration::from_secs(3);

/// Runs both sides to their ends, one after the other, since they may write the same files. `read` is called after each.
/// A run has `limit`, and its preparation `timeout`.
///
/// Inside the result is why a side gave nothing, with how it ended.
fn run_both<T>(
    sides: &Sides<Executable>,
    limit: Duration,
    timeout: Duration,
    mut read: impl FnMut(Side) -> Result<T>,
) -> Result<Result<Sides<T>, (Fault, Exit)>> {
    let mut exit = Exit::Code(0);
    let mut run = |side: Side| {
        // A tool that is too slow would only be so again.
        ensure!(!matches!(exit, Exit::TimedOut(_)), "the program {exit}");
        sides[side].prepare(timeout)?;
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
        let callgrind = match self.settings().callgrind() {
            Ok(callgrind) => callgrind,
            Err(instead) => return Ok(instead),
        };
        let unavailable = |reason: &str| vec![callgrind::unavailable(Some(&self.name), reason)];
        let is_asked_for = callgrind::is_asked_for(&self.settings().criteria, &self.name);
        if !is_asked_for && self.slower_time() > SLOWEST_BY_DEFAULT {
            return Ok(unavailable(callgrind::TOO_SLOW));
        }
        let plain = self.randomiser.for_counting()?;
        let sides = Sides::new(|side| callgrind.around(&plain[side], side, Reach::Descendants));
        let limit = if is_asked_for { self.counting_timeout() } else { PATIENCE };
        repeat::until_settled(std::slice::from_ref(&self.name), &self.settings().criteria, |launch, _| {
            Ok(match run_both(&sides, limit, self.settings().criteria.timeout, |side| callgrind.take_all(side))? {
                Ok(stacks) => attribution::instructions(
                    &self.name,
                    &stacks,
                    launch == 0,
                    self.settings().one_codegen_unit,
                    &self.settings().on_side,
                ),
                Err((_, Exit::TimedOut(_))) if !is_asked_for => unavailable(callgrind::TOO_SLOW),
                Err((fault, _)) => unavailable(&callgrind::explain(&fault)),
            })
        })
    }

    pub(super) fn count_heap(&self) -> Result<Vec<Observation>> {
        if Instrument::Heap.metrics().all(|metric| self.spares(&metric)) {
            return Ok(Vec::new());
        }
        let sides = &self.randomiser.sides;
        let heap = match self.settings().heap(sides) {
            Ok(heap) => heap,
            Err(instead) => return Ok(instead),
        };
        // Without the probe there is no way to test where a replaced allocator gets its memory, or to see into a shell's programs.
        let obstacle = |side: Side| match Traits::read(&sides[side].path) {
            Some(traits) if traits.replaces_global_allocator => Some(format!(
                "{} the global allocator is replaced, so a count could be partial",
                self.settings().on_side[side]
            )),
            Some(_) if sides[side].role != Role::Shell => None,
            _ => Some(
                "allocations are counted only where the command is one executable, without a shell or a script".into(),
            ),
        };
        if let Some(reason) = Side::BOTH.into_iter().find_map(obstacle) {
            return Ok(vec![heap.unavailable(Some(&self.name), reason)]);
        }
        let plain = self.randomiser.for_counting()?;
        let count = |with_sites| {
            let sides = Sides::new(|side| heap.throughout(&plain[side], side, with_sites));
            run_both(&sides, self.counting_timeout(), self.settings().criteria.timeout, |side| {
                heap.report(side, &plain[side])
            })
        };
        repeat::until_settled(std::slice::from_ref(&self.name), &self.settings().criteria, |launch, _| {
            let counts = match count(false)? {
                Ok(reports) => reports.map(|report| report.counts),
                Err((fault, _)) => return Ok(vec![heap.unavailable(Some(&self.name), fault.0.reason)]),
            };
            let mut observed = heap.observe(&self.name, counts);
            if launch == 0
                && heap::differs(counts)
                && let Ok(reports) = count(true)?
            {
                let sites = reports.map(|report| report.sites.clone());
                observed.extend(attribution::allocation_sites(&self.name, &sites, &self.settings().on_side));
            }
            Ok(observed)
        })
    }

    /// One run's samples, and its nanoseconds.
    fn sampled_run(&self, executable: &Executable) -> Result<(Sampler, f64)> {
        executable.prepare(self.settings().criteria.timeout)?;
        let mut child = Child::spawn(executable.command().stdout(Stdio::null()).stderr(Stdio::null()))?;
        let mut sampler = Sampler::attach(child.pid())?;
        let (started, mut queued) = (Instant::now(), 0.0);
        let exit = loop {
            if let Some(exit) = child.poll(Duration::from_millis(10))? {
                break exit;
            }
            ensure!(started.elapsed() < self.settings().criteria.timeout, "it timed out");
            sampler.collect();
            queued = accounts::main_thread(child.pid()).map_or(queued, |main| main.queued);
        };
        ensure!(exit.success(), "it {exit}");
        // Waiting for a core is the machine's doing, and no part of the program's time.
        let wall = started.elapsed().as_nanos() as f64 - queued;
        sampler.collect();
        Ok((sampler, wall))
    }

    pub(super) fn sample_time(&self) -> Result<Vec<Observation>> {
        // A shell's own threads do none of the work.
        if self.randomiser.sides.on.role == Role::Shell {
            return Ok(Vec::new());
        }
        let mut wall = Sides::new(|_| 0.0);
        let mut sample = |side| -> Result<Sampler> {
            let sampler;
            (sampler, wall[side]) = self.sampled_run(&self.randomiser.sides[side])?;
            Ok(sampler)
        };
        Ok(Vec::from_iter(match unless_sporadic(|| Sides::try_new(&mut sample))? {
            Ok(samplers) => sampling::changes(&self.name, &samplers, wall, 1.0),
            Err(error) => sampling::failure(self.fault(error)),
        }))
    }
}

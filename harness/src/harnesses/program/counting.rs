//! What is counted or sampled on a whole program in runs of its own: instructions, the heap, and time by function.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use flagcost_reports::model::{Metric, Side, Sides};

use super::Program;
use crate::binary::symbols::Traits;
use crate::executable::{Executable, Role};
use crate::fault::Fault;
use crate::harnesses::Findings;
use crate::instruments::attribution;
use crate::instruments::callgrind::{self, Callgrind};
use crate::instruments::heap::{self, Heap};
use crate::instruments::sampling::{self, Sampler};
use crate::process::{self, Child};

/// By default, Callgrind is spared the programs that take more nanoseconds than this.
const SLOWEST_BY_DEFAULT: f64 = 50e6;
/// By default it is also given up after this long, since it runs some code, such as fused multiply-adds, a thousand
/// times slower.
const PATIENCE: Duration = Duration::from_secs(3);

impl Program {
    /// Runs both sides to their ends, one after the other, since they may write the same files.
    fn run_both<T>(
        &self,
        sides: &Sides<Executable>,
        limit: Duration,
        mut read: impl FnMut(Side) -> Result<T>,
    ) -> Result<Result<Sides<T>, Fault>> {
        let done = Sides::try_new(|side| {
            let mut command = sides[side].command();
            process::system::without_aslr(&mut command);
            let output = process::run(&mut command, Some(limit))?;
            ensure!(output.exit.success(), Fault::new(format!("the program {}", output.exit), output.tail()));
            read(side)
        });
        process::check_interrupt()?;
        Ok(done.map_err(Fault::from_error))
    }

    fn counting_timeout(&self) -> Duration {
        self.settings.criteria.timeout * callgrind::SLOWDOWN
    }

    pub(super) fn count_instructions(&mut self, found: &mut Findings) -> Result<()> {
        let Some(callgrind) = Callgrind::for_settings(&self.settings, found) else { return Ok(()) };
        if !callgrind::affordable(&self.settings, &self.name, self.time / SLOWEST_BY_DEFAULT, found) {
            return Ok(());
        }
        let plain = self.randomiser.for_counting(&self.settings.scratch);
        let sides = Sides::new(|side| callgrind.throughout(&plain[side], side));
        let is_asked_for = callgrind::is_asked_for(&self.settings, &self.name);
        let limit = if is_asked_for { self.counting_timeout() } else { PATIENCE };
        found.count_in_launches(std::slice::from_ref(&self.name), &[Metric::Instructions], |launch, _, found| {
            let started = Instant::now();
            match self.run_both(&sides, limit, |side| callgrind.take_all(side))? {
                Ok(stacks) => attribution::record_instructions(&self.name, &stacks, launch == 0, &self.settings, found),
                Err(_) if !is_asked_for && started.elapsed() > PATIENCE => {
                    found.lack(Some(&self.name), [Metric::Instructions], callgrind::TOO_SLOW)
                }
                Err(fault) => found.lack(Some(&self.name), [Metric::Instructions], &callgrind::explain(&fault)),
            }
            Ok(())
        })
    }

    pub(super) fn count_heap(&mut self, found: &mut Findings) -> Result<()> {
        let Some(heap) = Heap::for_settings(&self.settings, &self.randomiser.sides, found) else { return Ok(()) };
        // Without the probe there is no way to test where a replaced allocator gets its memory, or to see into a shell's programs.
        let obstacle = |side: Side| match Traits::read(&self.randomiser.sides[side].path) {
            Some(traits) if traits.replaces_global_allocator => {
                Some(format!("with the flag {side} the global allocator is replaced, so a count could be partial"))
            }
            Some(_) if self.randomiser.sides[side].role != Role::Shell => None,
            _ => Some(
                "allocations are counted only where the command is one executable, without a shell or a script".into(),
            ),
        };
        if let Some(reason) = Side::BOTH.into_iter().find_map(obstacle) {
            found.lack(Some(&self.name), heap.metrics.iter().cloned(), &reason);
            return Ok(());
        }
        let plain = self.randomiser.for_counting(&self.settings.scratch);
        let count = |with_sites| {
            let sides = Sides::new(|side| heap.throughout(&plain[side], side, with_sites));
            self.run_both(&sides, self.counting_timeout(), |side| heap.report(side, &plain[side]))
        };
        found.count_in_launches(std::slice::from_ref(&self.name), &heap::METRICS, |launch, _, found| {
            match count(false)? {
                Ok(reports) => {
                    if heap.record(&self.name, reports.map(|report| report.counts), found)
                        && launch == 0
                        && let Ok(reports) = count(true)?
                    {
                        attribution::record_sites(&self.name, &reports.map(|report| report.sites.clone()), found);
                    }
                }
                Err(fault) => found.lack(Some(&self.name), heap.metrics.iter().cloned(), &fault.0.reason),
            }
            Ok(())
        })
    }

    pub(super) fn sample_time(&mut self, found: &mut Findings) -> Result<()> {
        // A shell's own threads do none of the work.
        if self.randomiser.sides.on.role == Role::Shell {
            return Ok(());
        }
        let mut wall = Sides::new(|_| 0.0);
        let samplers = Sides::try_new(|side| -> Result<Sampler> {
            let started = Instant::now();
            let mut child =
                Child::spawn(self.randomiser.sides[side].command().stdout(Stdio::null()).stderr(Stdio::null()))?;
            let mut sampler = Sampler::attach(child.pid())?;
            while child.poll(Duration::from_millis(10))?.is_none() {
                ensure!(started.elapsed() < self.settings.criteria.timeout, "it timed out");
                sampler.collect();
            }
            wall[side] = started.elapsed().as_nanos() as f64;
            sampler.collect();
            Ok(sampler)
        });
        process::check_interrupt()?;
        match samplers {
            Ok(samplers) => sampling::record(&self.name, &samplers, wall, 1.0, found),
            Err(error) => sampling::record_failure(&Fault::from_error(error).in_benchmark(&self.name), found),
        }
        Ok(())
    }
}

//! Runs the sides of a program, alone or in turns, and reads what they print.

use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{Metric, Side, Sides};
use process::Output;

use super::launcher::{self, Cores, Finished};
use super::supervise::{Mode, Usage};
use crate::executable::Executable;
use crate::fault::{Fault, OnSide};
use crate::harnesses::{Settings, in_order};
use crate::instruments::gpu;
use crate::instruments::printed::Printed;
use crate::instruments::witness::Witness;
use crate::randomiser::Draw;

/// A run that is throttled or takes turns gets this many times the time-out.
const SLOWDOWN: u32 = 3;

pub struct Run {
    pub usage: Usage,
    pub printed: Printed,
    /// It holds only until the next run.
    pub output: Output,
    /// Whether it wrote to anything but its standard streams.
    pub writes: bool,
    /// 0 unless they were counted.
    pub clock_reads: u64,
    /// The most bytes that it held on GPUs, if it was watched and used any.
    pub gpu_memory: Option<f64>,
}

#[derive(Clone)]
pub struct Runs {
    pub settings: Settings,
    /// Whether each side is a file of its own, whose path it may print.
    pub has_own_paths: bool,
    /// Whether its processes hold more memory together than the largest does. Every run then adds it up.
    pub sums_memory: bool,
}

impl Runs {
    fn launch(&self, programs: &[(Side, &Executable)], mode: Mode, cores: Cores) -> Result<Vec<Run>> {
        let Settings { criteria, scratch, .. } = &self.settings;
        let slowdown = if matches!(mode, Mode::Alone(_) | Mode::Watched) { 1 } else { SLOWDOWN };
        let executables: Vec<&Executable> = programs.iter().map(|(_, executable)| *executable).collect();
        let finished =
            launcher::launch(&executables, mode, cores, self.sums_memory, criteria.timeout * slowdown, scratch)?;
        let read = |executable: &Executable, finished: Result<Finished, Fault>| {
            let Finished { usage, output } = finished?;
            let own_path = executable.path.parent().filter(|_| self.has_own_paths).map(|it| it.display().to_string());
            let writes =
                usage.written.is_none_or(|bytes| bytes > output.stdout.bytes_written() + output.stderr.bytes_written());
            let printed = Printed::of(&output, own_path.as_deref(), &criteria.figures)?;
            Ok(Run { usage, printed, output, writes, clock_reads: 0, gpu_memory: None })
        };
        programs.iter().zip(finished).map(|((side, executable), it)| read(executable, it).on_side(*side)).collect()
    }

    pub fn one(&self, executable: &Executable, side: Side, mode: Mode, cores: Cores) -> Result<Run> {
        Ok(self.launch(&[(side, executable)], mode, cores)?.remove(0))
    }

    /// A run on all cores, with its reads of the clock counted and its GPU memory watched.
    pub fn witnessed(&self, executable: &Executable, side: Side, mode: Mode) -> Result<Run> {
        let (witness, mut executable) = (Witness::new(&self.settings.scratch)?, executable.clone());
        witness.iter().for_each(|witness| witness.watch_clock(&mut executable));
        let (run, gpu_memory) = gpu::peak_during(|| self.one(&executable, side, mode, Cores::All));
        Ok(Run { clock_reads: witness.map_or(Ok(0), |witness| witness.clock_reads())?, gpu_memory, ..run? })
    }

    pub fn one_after_the_other(&self, draw: &Draw, cores: Cores, counters: &[Metric]) -> Result<Sides<Run>> {
        in_order(draw.first, |side| self.one(&draw.sides[side], side, Mode::Alone(counters.to_vec()), cores))
    }

    pub fn in_turns(&self, draw: &Draw, cores: Cores, turn: Duration) -> Result<Sides<Run>> {
        let order = [draw.first, draw.first.other()].map(|side| (side, &draw.sides[side]));
        let mut runs = self.launch(&order, Mode::Turns(turn), cores).map_err(|error| {
            let mut fault = Fault::from_error(error);
            fault.0.reason += ", while the sides took turns. If two copies cannot run at once, use --turns never";
            fault
        })?;
        in_order(draw.first, |_| Ok(runs.remove(0)))
    }
}

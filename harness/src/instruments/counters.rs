//! Counters from perf-event. Hardware and software events take the same path, so that it runs on every machine.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use flagcost_reports::model::Metric;
use serde::{Deserialize, Serialize};

use crate::harnesses::Findings;
pub use platform::Counters;

pub const HARDWARE: [Metric; 4] = [Metric::Cycles, Metric::HwInstructions, Metric::BranchMisses, Metric::CacheMisses];
/// Where perf-event is refused, `getrusage` gives these instead.
pub const SOFTWARE: [Metric; 2] = [Metric::CpuTime, Metric::PageFaults];

/// A counter's count, and the nanoseconds for which it was meant to run and did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    pub enabled: u64,
    pub running: u64,
}

impl Tally {
    pub fn since(self, earlier: Tally) -> Tally {
        Tally {
            count: self.count.saturating_sub(earlier.count),
            enabled: self.enabled.saturating_sub(earlier.enabled),
            running: self.running.saturating_sub(earlier.running),
        }
    }

    /// The count, scaled up and marked if the counter had to share its register. `None` if it never ran.
    pub fn value(self, benchmark: &str, metric: &Metric, found: &mut Findings) -> Option<f64> {
        if self.running == 0 {
            let reason = "the counter never ran, because other programs held the registers. Stop them, or ask for fewer counters with --metrics";
            found.lack(Some(benchmark), [metric.clone()], reason);
            return None;
        }
        let scale = self.enabled as f64 / self.running as f64;
        if scale > 1.01 {
            found.note(
                Some(benchmark),
                Some(metric.clone()),
                "The counter was multiplexed, so its count is scaled up. Ask for fewer counters with --metrics.",
            );
            return Some(self.count as f64 * scale);
        }
        Some(self.count as f64)
    }
}

/// Why this machine cannot count `metric`, with a remedy; `None` if it can.
pub fn obstacle(metric: &Metric) -> Option<&'static str> {
    static OBSTACLES: OnceLock<Vec<(Metric, Option<&'static str>)>> = OnceLock::new();
    let tried = |metric: Metric| (metric.clone(), Counters::open(&[metric], false).err().map(|error| explain(&error)));
    let obstacles = OBSTACLES.get_or_init(|| HARDWARE.into_iter().chain(SOFTWARE).map(tried).collect());
    obstacles.iter().find(|(tried, _)| tried == metric).and_then(|(_, obstacle)| *obstacle)
}

fn explain(error: &std::io::Error) -> &'static str {
    match error.raw_os_error() {
        Some(libc::EACCES | libc::EPERM) => {
            "counters are not permitted. Run `sysctl kernel.perf_event_paranoid=2`, or allow perf_event_open in the container"
        }
        Some(libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP | libc::EINVAL) => {
            "this machine has no hardware counters, as is usual in a VM. Use `instructions`, or a physical machine"
        }
        _ => "this system has no perf-event counters. Use `instructions`, or Linux on a physical machine",
    }
}

/// Those of `wanted` that this machine can count. The hardware events that it cannot are marked unavailable.
pub fn available(wanted: &BTreeSet<Metric>, found: &mut Findings) -> Vec<Metric> {
    for metric in HARDWARE.iter().filter(|metric| wanted.contains(metric)) {
        obstacle(metric).into_iter().for_each(|reason| found.lack(None, [metric.clone()], reason));
    }
    // Hardware events come last, so that they are switched on last and see the least of the switching.
    SOFTWARE
        .into_iter()
        .chain(HARDWARE)
        .filter(|metric| wanted.contains(metric) && obstacle(metric).is_none())
        .collect()
}

#[cfg(target_os = "linux")]
mod platform {
    use std::io;
    use std::os::fd::{AsRawFd, RawFd};

    use flagcost_reports::model::Metric;
    use perf_event::events::{Event, Hardware, Software};
    use perf_event::{Builder, Counter};

    use super::Tally;

    /// Counters that every thread and process inherits which this thread starts from now on.
    pub struct Counters(Vec<Counter>);

    impl Counters {
        /// They are off until a child switches them on, or, with `from_exec`, until it starts its program.
        pub fn open(metrics: &[Metric], from_exec: bool) -> io::Result<Counters> {
            let open = |metric: &Metric| {
                let event: Event = match metric {
                    Metric::Cycles => Hardware::CPU_CYCLES.into(),
                    Metric::HwInstructions => Hardware::INSTRUCTIONS.into(),
                    Metric::BranchMisses => Hardware::BRANCH_MISSES.into(),
                    Metric::CacheMisses => Hardware::CACHE_MISSES.into(),
                    Metric::CpuTime => Software::TASK_CLOCK.into(),
                    Metric::PageFaults => Software::PAGE_FAULTS.into(),
                    _ => return Err(io::ErrorKind::Unsupported.into()),
                };
                let mut builder = Builder::new().kind(event);
                builder.inherit(true).enable_on_exec(from_exec);
                builder.build()
            };
            metrics.iter().map(open).collect::<io::Result<_>>().map(Counters)
        }

        pub fn descriptors(&self) -> Vec<RawFd> {
            self.0.iter().map(AsRawFd::as_raw_fd).collect()
        }

        pub fn read(&mut self) -> io::Result<Vec<Tally>> {
            let read = |counter: &mut Counter| {
                let read = counter.read_count_and_time()?;
                Ok(Tally { count: read.count, enabled: read.time_enabled, running: read.time_running })
            };
            self.0.iter_mut().map(read).collect()
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::io;

    use flagcost_reports::model::Metric;

    pub struct Counters;

    impl Counters {
        pub fn open(metrics: &[Metric], _from_exec: bool) -> io::Result<Counters> {
            if metrics.is_empty() { Ok(Counters) } else { Err(io::ErrorKind::Unsupported.into()) }
        }

        pub fn descriptors(&self) -> Vec<std::os::fd::RawFd> {
            Vec::new()
        }

        pub fn read(&mut self) -> io::Result<Vec<super::Tally>> {
            Ok(Vec::new())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harnesses::Label;

    #[test]
    fn a_multiplexed_count_is_scaled_and_marked() {
        let mut found = Findings::default();
        assert_eq!(Tally { count: 100, enabled: 40, running: 40 }.value("b", &Metric::Cycles, &mut found), Some(100.0));
        assert!(found.notes(&Label::new("b", Metric::Cycles)).is_empty());
        assert_eq!(Tally { count: 100, enabled: 40, running: 10 }.value("b", &Metric::Cycles, &mut found), Some(400.0));
        assert!(found.notes(&Label::new("b", Metric::Cycles))[0].contains("multiplexed"));
    }

    #[test]
    fn a_counter_that_never_ran_is_unavailable_and_not_zero() {
        let mut found = Findings::default();
        assert_eq!(Tally { count: 0, enabled: 40, running: 0 }.value("b", &Metric::Cycles, &mut found), None);
        assert!(found.lacks(&Label::new("b", Metric::Cycles)));
    }

    #[test]
    fn a_refusal_and_missing_hardware_have_different_remedies() {
        assert!(explain(&std::io::Error::from_raw_os_error(libc::EACCES)).contains("perf_event_paranoid"));
        assert!(explain(&std::io::Error::from_raw_os_error(libc::ENOENT)).contains("no hardware counters"));
    }
}

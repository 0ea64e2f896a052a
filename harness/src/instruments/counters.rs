//! Counters from perf-event. Hardware and software events take the same path, so that it runs on every machine.

use std::sync::OnceLock;

use flagcost_reports::model::{Caveat, Instrument, Metric, Sides};
use serde::{Deserialize, Serialize};

use crate::observation::Observation;
pub use platform::Counters;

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

    /// How many times as long the counter was meant to run as it did.
    fn scale(self) -> f64 {
        self.enabled as f64 / self.running as f64
    }

    fn is_multiplexed(self) -> bool {
        self.scale() > 1.01
    }

    /// The count, scaled up if the counter had to share its register. `None` if it never ran.
    pub fn value(self) -> Option<f64> {
        (self.running > 0).then(|| self.count as f64 * if self.is_multiplexed() { self.scale() } else { 1.0 })
    }
}

/// What there is to say about the tallies of one row: that they were scaled, or that the counter never ran.
pub fn caveat(benchmark: &str, metric: &Metric, tallies: &[Sides<Tally>]) -> Option<Observation> {
    let mut all = tallies.iter().flat_map(|pair| [pair.off, pair.on]);
    if all.clone().any(|tally| tally.running == 0) {
        let reason = "the counter never ran, because other programs held the registers. Stop them, or ask for fewer counters with --metrics";
        return Some(Observation::unavailable(Some(benchmark), [metric.clone()], reason));
    }
    all.any(Tally::is_multiplexed)
        .then(|| Observation::caveat(Some(benchmark), Some(metric.clone()), Caveat::Multiplexed))
}

/// Why this machine cannot count `metric`, with a remedy; `None` if it can.
pub fn obstacle(metric: &Metric) -> Option<&'static str> {
    static OBSTACLES: OnceLock<Vec<(Metric, Option<&'static str>)>> = OnceLock::new();
    let tried = |metric: Metric| (metric.clone(), Counters::open(&[metric], false).err().map(|error| explain(&error)));
    let obstacles =
        OBSTACLES.get_or_init(|| Instrument::Counters.metrics().chain([Metric::CpuTime]).map(tried).collect());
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

/// Those of the `wanted` hardware events that this machine can count, and why it cannot count the others.
pub fn available(mut wanted: Vec<Metric>) -> (Vec<Metric>, Vec<Observation>) {
    let missing = |metric: &Metric| Some(Observation::unavailable(None, [metric.clone()], obstacle(metric)?));
    let unavailable = wanted.iter().filter_map(missing).collect();
    wanted.retain(|metric| obstacle(metric).is_none());
    (wanted, unavailable)
}

#[cfg(target_os = "linux")]
mod platform {
    use std::io;
    use std::os::fd::{AsRawFd, RawFd};

    use flagcost_reports::model::Metric;
    use perf_event::events::{Hardware, Software};
    use perf_event::{Builder, Counter};

    use super::Tally;

    /// Counters that every thread and process inherits which this thread starts from now on.
    pub struct Counters(Vec<Counter>);

    impl Counters {
        /// They are off until a child switches them on, or, with `from_exec`, until it starts its program.
        pub fn open(metrics: &[Metric], from_exec: bool) -> io::Result<Counters> {
            let open = |metric: &Metric| {
                let mut builder = match metric {
                    Metric::Cycles => Builder::new(Hardware::CPU_CYCLES),
                    Metric::HwInstructions => Builder::new(Hardware::INSTRUCTIONS),
                    Metric::BranchMisses => Builder::new(Hardware::BRANCH_MISSES),
                    Metric::CacheMisses => Builder::new(Hardware::CACHE_MISSES),
                    Metric::CpuTime => Builder::new(Software::TASK_CLOCK),
                    _ => return Err(io::ErrorKind::Unsupported.into()),
                };
                builder.inherit(true).enable_on_exec(from_exec).build()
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

    fn read(running: u64) -> (Option<f64>, Option<Observation>) {
        let tally = Tally { count: 100, enabled: 40, running };
        (tally.value(), caveat("b", &Metric::Cycles, &[Sides { off: tally, on: tally }]))
    }

    #[test]
    fn a_multiplexed_count_is_scaled_and_marked() {
        assert!(matches!(read(40), (Some(100.0), None)));
        assert!(matches!(read(10), (Some(400.0), Some(Observation::Caveat { caveat: Caveat::Multiplexed, .. }))));
    }

    #[test]
    fn a_counter_that_never_ran_is_unavailable_and_not_zero() {
        assert!(matches!(read(0), (None, Some(Observation::Unavailable { .. }))));
    }

    #[test]
    fn a_refusal_and_missing_hardware_have_different_remedies() {
        assert!(explain(&std::io::Error::from_raw_os_error(libc::EACCES)).contains("perf_event_paranoid"));
        assert!(explain(&std::io::Error::from_raw_os_error(libc::ENOENT)).contains("no hardware counters"));
    }
}

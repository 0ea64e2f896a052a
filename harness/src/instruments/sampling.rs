//! Samples a process on the CPU clock, which needs no hardware counters, to find the functions whose time changed.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use flagcost_reports::model::{Evidence, Row, Share, Sides};

use self::platform::Thread;
use super::attribution::{self, Amounts};
use crate::fault::Fault;
use crate::observation::Observation;
use layout::binary::symbols::Functions;
use process::accounts::{self, Mapping};

/// Nanoseconds of CPU time between samples.
const PERIOD: f64 = 200e3;
const OUTSIDE: &str = "the kernel or in waiting";
/// A function's time has changed if the difference is this many standard deviations of the sampling.
const CLEARLY: f64 = 3.0;

pub struct Sampler {
    pid: i32,
    threads: HashMap<i32, Thread>,
    hits: HashMap<u64, usize>,
    /// The process's memory map when it was last seen alive.
    maps: Vec<Mapping>,
}

/// Why this machine cannot sample, if it cannot.
pub fn obstacle() -> Option<String> {
    Thread::attach(std::process::id() as i32, PERIOD).err().map(|error| error.to_string())
}

impl Sampler {
    pub fn attach(pid: i32) -> Result<Sampler> {
        let threads = [(pid, Thread::attach(pid, PERIOD)?)].into();
        let mut sampler = Sampler { pid, threads, hits: HashMap::new(), maps: Vec::new() };
        sampler.collect();
        Ok(sampler)
    }

    /// Takes the samples so far, and attaches to new threads. Call it at least once in 5,000 periods.
    pub fn collect(&mut self) {
        for address in self.threads.values_mut().flat_map(Thread::addresses) {
            *self.hits.entry(address).or_default() += 1;
        }
        for thread in accounts::threads(self.pid) {
            if !self.threads.contains_key(&thread) {
                self.threads.extend(Thread::attach(thread, PERIOD).ok().map(|sampled| (thread, sampled)));
            }
        }
        let maps = accounts::mappings(self.pid);
        if !maps.is_empty() {
            self.maps = maps;
        }
    }

    /// Each mapped file that has samples, with their offsets in it and their counts.
    fn by_file(&self) -> impl Iterator<Item = (&str, Vec<(u64, usize)>)> {
        self.maps.iter().filter_map(|Mapping { range, offset, path }| {
            let inside = self.hits.iter().filter(|(address, _)| range.contains(address));
            let hits: Vec<_> = inside.map(|(address, count)| (address - range.start + offset, *count)).collect();
            (!hits.is_empty()).then_some((path.as_str(), hits))
        })
    }

    /// Nanoseconds by function. What no sample accounts for of `wall` was spent outside user code.
    fn times(&self, wall: f64) -> Amounts {
        let mut times = Amounts::new();
        for (path, hits) in self.by_file() {
            let functions = Functions::read(Path::new(path)).ok();
            let file =
                path.rsplit('/').next().unwrap_or(path).split(crate::executable::COPY_MARK).next().unwrap_or(path);
            for (offset, count) in hits {
                let function = functions.as_ref().and_then(|functions| functions.at_offset(offset));
                *times
                    .entry(function.map_or_else(|| format!("(unnamed, in {file})"), attribution::shown))
                    .or_default() += count as f64 * PERIOD;
            }
        }
        let outside = (wall - attribution::total(&times)).max(0.0);
        times.insert(OUTSIDE.into(), outside);
        times
    }
}

/// The functions whose time changed, over `iterations` that took `wall` nanoseconds on each side.
pub fn changes(benchmark: &str, samplers: &Sides<Sampler>, wall: Sides<f64>, iterations: f64) -> Option<Observation> {
    let mut shares =
        attribution::changed(&Sides::new(|side| attribution::divided(&samplers[side].times(wall[side]), iterations)));
    let sample = PERIOD / iterations;
    let deviation = |share: &Share| ((share.off.unwrap_or(0.0) + share.on.unwrap_or(0.0)) * sample).sqrt().max(sample);
    shares.retain(|share| share.difference().abs() > CLEARLY * deviation(share));
    let evidence = Evidence { benchmark: benchmark.to_owned(), sampled: shares, ..Evidence::default() };
    (!evidence.sampled.is_empty()).then_some(Observation::Evidence(evidence))
}

/// Names the function that moved furthest the way that the row did. Sampling sees one layout, so the row says which way.
pub fn sentence(sampled: &[Share], time: &Row) -> Option<String> {
    let leading = sampled.iter().find(|share| share.difference() * time.difference > 0.0)?;
    Some(format!(
        "By sampling, the time {} most in {}, by {:.0}% of the benchmark.",
        if time.difference > 0.0 { "rose" } else { "fell" },
        attribution::brief(&leading.name),
        leading.difference().abs() / time.off * 100.0
    ))
}

/// Says why a benchmark could not be sampled. No row depends on it.
pub fn failure(Fault(failure): Fault) -> Option<Observation> {
    let findings = vec![format!("It could not be sampled: {}.", failure.reason)];
    Some(Observation::Evidence(Evidence { benchmark: failure.benchmark?, findings, ..Evidence::default() }))
}

#[cfg(target_os = "linux")]
mod platform {
    use anyhow::{Context, Result};
    use perf_event::data::Record;
    use perf_event::events::Software;
    use perf_event::{Builder, SampleFlag, Sampler};

    /// Room for 8,000 samples, and well within what an ordinary user may lock.
    const BUFFER_BYTES: usize = 1 << 17;

    pub struct Thread(Sampler);

    impl Thread {
        pub fn attach(thread: i32, period: f64) -> Result<Thread> {
            let mut builder = Builder::new(Software::CPU_CLOCK);
            builder.observe_pid(thread).sample(SampleFlag::IP).sample_period(period as u64).enabled(true);
            let sampler = builder.build().and_then(|counter| counter.sampled(BUFFER_BYTES));
            Ok(Thread(sampler.context("sampling is not permitted; run `sysctl kernel.perf_event_paranoid=2`")?))
        }

        pub fn addresses(&mut self) -> Vec<u64> {
            let mut addresses = Vec::new();
            while let Some(record) = self.0.next_record() {
                if let Ok(Record::Sample(sample)) = record.parse_record() {
                    addresses.extend(sample.ip());
                }
            }
            addresses
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    pub struct Thread;

    impl Thread {
        pub fn attach(_: i32, _: f64) -> anyhow::Result<Thread> {
            anyhow::bail!("sampling needs Linux")
        }

        pub fn addresses(&mut self) -> Vec<u64> {
            Vec::new()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sentence_goes_the_way_of_the_row() {
        let share = |name: &str, on| Share { name: name.into(), off: Some(50.0), on: Some(on) };
        let (sampled, time) =
            ([share("a", 20.0), share("b", 60.0)], Row { off: 200.0, difference: 4.0, ..Row::default() });
        assert_eq!(sentence(&sampled, &time).unwrap(), "By sampling, the time rose most in b, by 5% of the benchmark.");
        assert_eq!(sentence(&sampled[..1], &time), None);
    }
}

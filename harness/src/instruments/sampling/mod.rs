//! Samples processes on the CPU clock, which needs no hardware counters, to find the functions and lines whose time changed.

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#[path = "perf.rs"]
mod platform;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{Evidence, Metric, Row, Share, Sides};

use self::platform::Family;
use super::attribution::{self, Amounts};
use super::profile::{Code, Profile};
use crate::executable::COPY_MARK;
use crate::fault::Fault;
use crate::observation::Observation;

/// Nanoseconds of CPU time between samples.
const PERIOD: f64 = 200e3;
/// Samples are fetched this often, which is long before their buffer is full.
const FETCH_EVERY: Duration = Duration::from_millis(4);
const OUTSIDE: &str = "the kernel or in waiting";
/// A time has changed if the difference is this many standard deviations of the sampling.
const CLEARLY: f64 = 3.0;

/// How often each call stack was seen. A frame is a file and an offset in it, and the innermost comes first.
pub type Hits = HashMap<Vec<(Arc<str>, u64)>, usize>;

/// Samples a process with all its threads and descendants, until it is finished or dropped.
pub struct Sampler {
    running: mpsc::Sender<()>,
    fetcher: JoinHandle<Hits>,
}

/// Why this machine cannot sample, if it cannot.
pub fn obstacle() -> Option<String> {
    Family::attach(std::process::id() as i32).err().map(|error| error.to_string())
}

impl Sampler {
    pub fn attach(pid: i32) -> Result<Sampler> {
        let (mut family, (running, ended)) = (Family::attach(pid)?, mpsc::channel());
        let fetcher = std::thread::spawn(move || {
            let mut hits = Hits::new();
            loop {
                let is_over = ended.recv_timeout(FETCH_EVERY) != Err(RecvTimeoutError::Timeout);
                family.fetch(&mut hits);
                if is_over {
                    return hits;
                }
            }
        });
        Ok(Sampler { running, fetcher })
    }

    pub fn finish(self) -> Hits {
        drop(self.running);
        self.fetcher.join().unwrap_or_default()
    }
}

/// In nanoseconds. What no sample accounts for of `wall` was spent outside user code.
fn profile(hits: &Hits, code: &Code, wall: f64) -> Profile {
    let mut profile = Profile::default();
    for (frames, count) in hits {
        let time = *count as f64 * PERIOD;
        let located = frames.iter().map(|(path, offset)| {
            let found = code.running(path).and_then(|functions| Some((functions.address_of(*offset)?, functions)));
            let file = path.rsplit('/').next().and_then(|name| name.split(COPY_MARK).next()).unwrap_or(path);
            let name = found.as_ref().and_then(|(address, functions)| functions.at(*address));
            let name = name.map_or_else(|| format!("(unnamed, in {file})"), attribution::shown);
            (name, found.and_then(|(address, _)| code.instruction(path, address)))
        });
        let (mut names, instructions): (Vec<String>, Vec<_>) = located.unzip();
        let innermost = instructions.first().copied().flatten();
        innermost.into_iter().for_each(|at| *profile.instructions.entry(at).or_default() += time);
        let line = instructions.into_iter().flatten().find_map(|at| code.line(at));
        line.into_iter().for_each(|line| *profile.lines.entry(line).or_default() += time);
        names.reverse();
        *profile.stacks.entry((names.join("\n").into(), innermost.and_then(|at| code.line(at)))).or_default() += time;
    }
    profile.stacks.insert((OUTSIDE.into(), None), (wall - profile.total()).max(0.0));
    profile
}

/// The names whose sampled `times` clearly differ, where one sample is worth `grain`.
pub fn clearly_changed(times: &Sides<Amounts>, grain: f64) -> Vec<Share> {
    let deviation = |share: &Share| ((share.off.unwrap_or(0.0) + share.on.unwrap_or(0.0)) * grain).sqrt().max(grain);
    let mut shares = attribution::changed(times);
    shares.retain(|share| share.difference().abs() > CLEARLY * deviation(share));
    shares
}

/// What the `hits` show, over `iterations` that took `wall` nanoseconds on each side.
pub fn observe(
    name: &str,
    hits: &Sides<Hits>,
    code: &Sides<Code>,
    wall: Sides<f64>,
    iterations: f64,
) -> Vec<Observation> {
    let profiles =
        Sides::new(|side| Profile { grain: PERIOD, ..profile(&hits[side], &code[side], wall[side]) }.each(iterations));
    let sampled = clearly_changed(&profiles.map(|it| attribution::by_function(&it.by_stack())), profiles.on.grain);
    vec![
        Observation::Evidence(Evidence { benchmark: name.to_owned(), sampled, ..Evidence::default() }),
        Observation::Profiles { benchmark: name.to_owned(), metric: Metric::Time, profiles },
    ]
}

/// Names the function that moved furthest the way that the row did. Sampling sees one layout, so the row says which way.
pub fn sentence(sampled: &[Share], time: &Row) -> Option<String> {
    let leading = sampled.iter().find(|share| share.difference() * time.difference > 0.0)?;
    Some(format!(
        "By sampling, the time {} most in {}.",
        if time.difference > 0.0 { "rose" } else { "fell" },
        attribution::brief(&leading.name)
    ))
}

/// Says why a benchmark could not be sampled. No row depends on it.
pub fn failure(Fault(failure): Fault) -> Option<Observation> {
    let findings = vec![format!("It could not be sampled: {}.", failure.reason)];
    Some(Observation::Evidence(Evidence { benchmark: failure.benchmark?, findings, ..Evidence::default() }))
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod platform {
    pub enum Family {}

    impl Family {
        pub fn attach(_: i32) -> anyhow::Result<Family> {
            anyhow::bail!("sampling needs Linux on x86-64 or AArch64")
        }

        pub fn fetch(&mut self, _: &mut super::Hits) {
            match *self {}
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
        assert_eq!(sentence(&sampled, &time).unwrap(), "By sampling, the time rose most in b.");
        assert_eq!(sentence(&sampled[..1], &time), None);
    }
}

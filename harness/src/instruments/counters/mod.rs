//! The processor's counters: which this machine has, which run together, and the samples that their tallies give.

#[cfg_attr(target_os = "linux", path = "perf.rs")]
#[cfg_attr(not(target_os = "linux"), path = "absent.rs")]
mod platform;
mod tally;
#[cfg(any(target_os = "linux", test))]
mod units;

use std::cell::Cell;
use std::io;
use std::process::Command;
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use flagcost_reports::model::{Caveat, Instrument, Metric, Sides};

pub use self::platform::Counters;
pub use self::tally::Tally;
use crate::observation::{Block, Label, Observation};
use process::Child;

/// Events that are read against each other. Each pair is one group, so that both count over the very same time.
const RELATED: [[Metric; 2]; 5] = [
    [Metric::Cycles, Metric::HwInstructions],
    [Metric::Branches, Metric::BranchMisses],
    [Metric::L1dMisses, Metric::L1iMisses],
    [Metric::CacheMisses, Metric::LlcMisses],
    [Metric::DtlbMisses, Metric::ItlbMisses],
];
/// How long counters are tried for, to see whether they get registers.
const TRIAL: Duration = Duration::from_micros(300);

/// What counters without a budget may take, as a share of the timing's time.
const UNGATED_SHARE: f64 = 0.2;

/// What this machine allows, as found by trying.
#[derive(Default)]
struct Setup {
    counts_kernel: bool,
    /// The events that cannot be opened, with the error's number.
    refused: Vec<(Metric, Option<i32>)>,
    /// The events that open and count nothing, as on some cloud machines.
    dead: Vec<Metric>,
    /// The related events that get registers at once. A group that does not would never run.
    groups: Vec<Vec<Metric>>,
    /// Sets of events that fit together.
    turns: Vec<Vec<Metric>>,
}

static SETUP: LazyLock<Setup> = LazyLock::new(Setup::find);

impl Setup {
    fn find() -> Setup {
        let mut setup = Setup { counts_kernel: true, ..Setup::default() };
        setup.counts_kernel = Counters::open_with(&[Metric::CpuTime], &setup, false).is_ok();
        for metric in Instrument::Counters.metrics().chain([Metric::CpuTime]) {
            let refusal = Counters::open_with(std::slice::from_ref(&metric), &setup, false).err();
            setup.refused.extend(refusal.map(|error| (metric, error.raw_os_error())));
        }
        let dead =
            Instrument::Counters.metrics().filter(|metric| setup.refusal(metric).is_none() && !setup.counts(metric));
        setup.dead = dead.collect();
        for related in RELATED {
            let group: Vec<Metric> = related.into_iter().filter(|metric| setup.obstacle(metric).is_none()).collect();
            if group.is_empty() {
                continue;
            }
            setup.groups.push(group.clone());
            if !setup.fit(&group) {
                setup.groups.pop();
            }
            match setup.turns.iter().position(|turn| setup.fit(&[&turn[..], &group].concat())) {
                Some(at) => setup.turns[at].extend(group),
                None => setup.turns.push(group),
            }
        }
        setup
    }

    /// Whether `metric` counts anything while it runs. A program's start has misses of every kind.
    fn counts(&self, metric: &Metric) -> bool {
        let tallies = Counters::open_with(std::slice::from_ref(metric), self, true).and_then(|counters| {
            Command::new(std::env::current_exe()?).arg("--version").output()?;
            counters.read()
        });
        tallies.is_ok_and(|tallies| tallies.iter().all(|tally| tally.value() != Some(0.0)))
    }

    /// Whether `metrics` all run throughout when they are on together.
    fn fit(&self, metrics: &[Metric]) -> bool {
        let tallies = Counters::open_with(metrics, self, false).and_then(|mut counters| {
            counters.enable()?;
            let started = Instant::now();
            while started.elapsed() < TRIAL {}
            counters.read()
        });
        tallies.is_ok_and(|tallies| tallies.iter().all(|tally| tally.ran_throughout()))
    }

    #[cfg(target_os = "linux")]
    fn are_grouped(&self, one: &Metric, other: &Metric) -> bool {
        self.groups.iter().any(|group| group.contains(one) && group.contains(other))
    }

    fn refusal(&self, metric: &Metric) -> Option<Option<i32>> {
        self.refused.iter().find(|(refused, _)| refused == metric).map(|(_, number)| *number)
    }

    fn obstacle(&self, metric: &Metric) -> Option<String> {
        if self.dead.contains(metric) {
            return Some("the event opens and counts nothing, as on some cloud machines. Use `instructions`, or a physical machine".into());
        }
        let has_any = Instrument::Counters.metrics().any(|metric| self.refusal(&metric).is_none());
        Some(match self.refusal(metric)?.map(|number| io::Error::from_raw_os_error(number).kind()) {
            _ if has_any => format!("this processor has other counters, and no event for {metric}"),
            Some(io::ErrorKind::PermissionDenied) => {
                "counters are not permitted. Run `sysctl kernel.perf_event_paranoid=2`, or allow perf_event_open in the container".into()
            }
            Some(_) => {
                "this machine has no hardware counters, as is usual in a VM. Use `instructions`, or a physical machine".into()
            }
            None => "counters need Linux".into(),
        })
    }
}

impl Counters {
    /// They are off until a child switches them on, or, with `from_exec`, until it starts its program.
    pub fn open(metrics: &[Metric], from_exec: bool) -> Result<Counters> {
        let none = Setup::default();
        let setup = if metrics.is_empty() { &none } else { &*SETUP };
        Counters::open_with(metrics, setup, from_exec).context("cannot open the counters")
    }
}

/// A child with counters that no other child inherits.
pub struct Counted {
    pub child: Child,
    pub counters: Counters,
    /// The thread that opened the counters must live as long as they are read. It ends when this is dropped.
    _keeper: mpsc::Sender<()>,
}

impl Counted {
    /// Counters are inherited from the thread that opens them, so the child is started by a thread of its own.
    pub fn spawn(
        metrics: &[Metric],
        from_exec: bool,
        command: impl FnOnce(&Counters) -> Command + Send + 'static,
    ) -> Result<Counted> {
        let metrics = metrics.to_vec();
        let ((started, start), (keeper, kept)) = (mpsc::channel(), mpsc::channel::<()>());
        std::thread::spawn(move || {
            let spawn = |counters| Ok((Child::spawn(&mut command(&counters))?, counters));
            let _ = started.send(Counters::open(&metrics, from_exec).and_then(spawn));
            let _ = kept.recv();
        });
        let (child, counters) = start.recv()??;
        Ok(Counted { child, counters, _keeper: keeper })
    }
}

/// Why this machine cannot count `metric`, with a remedy; `None` if it can.
pub fn obstacle(metric: &Metric) -> Option<String> {
    SETUP.obstacle(metric)
}

/// Those of the `wanted` hardware events that this machine can count, with what there is to say of each.
pub fn available(mut wanted: Vec<Metric>) -> (Vec<Metric>, Vec<Observation>) {
    let observe = |metric: &Metric| match obstacle(metric) {
        Some(reason) => Observation::unavailable(None, [metric.clone()], reason),
        None if SETUP.counts_kernel => Observation::caveat(None, Some(metric.clone()), Caveat::UserAndKernelMode),
        None => Observation::caveat(None, Some(metric.clone()), Caveat::UserMode),
    };
    let observed = wanted.iter().map(observe).collect();
    wanted.retain(|metric| obstacle(metric).is_none());
    (wanted, observed)
}

/// The hardware events among `metrics`, in sets that fit the registers. Each set is counted in runs of its own.
pub fn turns(metrics: &[Metric]) -> Vec<Vec<Metric>> {
    let wanted =
        |turn: &Vec<Metric>| turn.iter().filter(|metric| metrics.contains(metric)).cloned().collect::<Vec<_>>();
    SETUP.turns.iter().map(wanted).filter(|turn| !turn.is_empty()).collect()
}

/// Keeps the counters that no verdict waits for to a small share of the time.
#[derive(Default)]
pub struct Allowance {
    timing: Cell<Duration>,
    counting: Cell<Duration>,
}

impl Allowance {
    /// Does `work` that times.
    pub fn timing<T>(&self, work: impl FnOnce() -> T) -> T {
        let (started, done) = (Instant::now(), work());
        self.timing.set(self.timing.get() + started.elapsed());
        done
    }

    /// Does `work` that counts, if it `is_needed` or the share is not used up.
    pub fn counting<T: Default>(&self, is_needed: bool, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if is_needed {
            return work();
        }
        if self.counting.get() > self.timing.get().mul_f64(UNGATED_SHARE) {
            return Ok(T::default());
        }
        let (started, done) = (Instant::now(), work());
        self.counting.set(self.counting.get() + started.elapsed());
        done
    }
}

/// A value from a counter. `None` if the counter never ran.
#[derive(Clone, Copy, Default)]
pub struct Count {
    pub value: Option<f64>,
    /// Whether the counter had to share its register.
    pub is_scaled: bool,
}

impl From<Tally> for Count {
    fn from(tally: Tally) -> Count {
        Count { value: tally.value(), is_scaled: !tally.ran_throughout() }
    }
}

/// One block of a row. A pair in which a counter never ran is dropped.
pub fn observe(block: Block, label: Label, pairs: &[Sides<Count>]) -> Vec<Observation> {
    let (values, benchmark) = (values(pairs), Some(label.benchmark.as_str()));
    if values.is_empty() && block == Block(0) {
        let reason = "the counter never ran, because other programs held the registers. Stop them";
        return vec![Observation::unavailable(benchmark, [label.metric.clone()], reason)];
    }
    let is_scaled = pairs.iter().any(|pair| pair.off.is_scaled || pair.on.is_scaled);
    let caveat = is_scaled.then(|| Observation::caveat(benchmark, Some(label.metric.clone()), Caveat::Multiplexed));
    caveat.into_iter().chain([block.pairs(label, values)]).collect()
}

/// The `pairs` in which the counter ran on both sides.
pub fn values(pairs: &[Sides<Count>]) -> Vec<Sides<f64>> {
    pairs.iter().filter_map(|pair| Some(Sides { off: pair.off.value?, on: pair.on.value? })).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::observation::{Sample, Values};

    fn observed(block: usize, running: &[u64]) -> Vec<Observation> {
        let pair = |running: &u64| Sides::new(|_| Tally { count: 100, enabled: 40, running: *running }.into());
        observe(Block(block), Label::new("b", Metric::Cycles), &running.iter().map(pair).collect::<Vec<_>>())
    }

    #[test]
    fn a_sample_that_was_not_scheduled_is_dropped_and_the_row_is_kept_and_marked() {
        let [Observation::Caveat { caveat: Caveat::Multiplexed, .. }, Observation::Sample(Sample { values, .. })] =
            &observed(0, &[40, 0, 10])[..]
        else {
            panic!("no marked sample")
        };
        assert!(matches!(values, Values::Pairs(pairs) if pairs.iter().map(|pair| pair.on).eq([100.0, 400.0])));
        assert!(matches!(observed(0, &[40])[..], [Observation::Sample(_)]));
        assert!(matches!(observed(0, &[0])[..], [Observation::Unavailable { .. }]));
        assert!(matches!(observed(5, &[0])[..], [Observation::Caveat { .. }, Observation::Sample(_)]));
    }

    #[test]
    #[cfg(unix)]
    fn a_refusal_a_missing_event_and_missing_hardware_are_told_apart() {
        let said = |refused: Vec<Metric>, number| {
            let refused = refused.into_iter().map(|metric| (metric, Some(number))).collect();
            Setup { refused, ..Setup::default() }.obstacle(&Metric::Branches).unwrap()
        };
        let all = || Instrument::Counters.metrics().collect();
        assert!(said(all(), libc::EACCES).contains("perf_event_paranoid"));
        assert!(said(all(), libc::ENOENT).contains("no hardware counters"));
        assert!(said(vec![Metric::Branches], libc::ENOENT).ends_with("no event for branches"));
    }

    #[test]
    fn every_hardware_event_has_a_relative() {
        assert!(Instrument::Counters.metrics().all(|metric| RELATED.as_flattened().contains(&metric)));
    }
}

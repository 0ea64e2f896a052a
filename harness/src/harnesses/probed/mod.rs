//! Drives any harness that has the probe: a living process on each side serves batches of the sizes asked for.

mod batches;
mod blocks;
mod clash;
mod counting;
mod interleave;
mod memory;
mod pace;
mod registry;
mod session;
mod survey;
mod watch;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{Caveat, Instrument, Metric, NoTurns, Side, Sides};

use self::pace::Pace;
use self::registry::{Registry, Route};
use self::session::{Session, Start};
use super::{BlockRequest, Design, Listing, Prepared, Runner, Settings, WatchRequest};
use crate::executable::{Executable, Role};
use crate::instruments::counters;
use crate::observation::Observation;
use crate::randomiser::{Draw, Randomiser};
use judge::Centre;
use probe::protocol::{self, Style};

/// What the probe can work with.
pub const INSTRUMENTS: &[Instrument] = &[
    Instrument::Clock,
    Instrument::Usage,
    Instrument::PeakMemory,
    Instrument::Counters,
    Instrument::Callgrind,
    Instrument::Heap,
    Instrument::Retention,
];

pub fn has_probe(executable: &Executable) -> bool {
    // One that `cargo flagcost build` made elsewhere comes as a command.
    let is_bench = executable.role == Role::Bench || executable.arguments.iter().any(|word| word == "--bench");
    is_bench && layout::binary::holds(&executable.path, protocol::VARIABLE)
}

pub fn open(randomiser: Randomiser, settings: Settings) -> Box<dyn Runner> {
    let (registry, paces, threaded, clashing, counters, allowance) = Default::default();
    Box::new(Probed {
        randomiser,
        settings,
        registry,
        paces,
        threaded,
        clashing,
        counters,
        allowance,
        followed: RefCell::default(),
    })
}

struct Probed {
    randomiser: Randomiser,
    settings: Settings,
    registry: Registry,
    /// Each is chosen in its benchmark's first block.
    paces: HashMap<String, Pace>,
    /// The benchmarks whose threads turned up only after their listing.
    threaded: HashSet<String>,
    /// The benchmarks whose sides cannot be alive at once.
    clashing: HashSet<String>,
    /// The metrics that perf-event counts.
    counters: Vec<Metric>,
    allowance: counters::Allowance,
    /// The benchmarks whose heap has been followed for as long as a watch.
    followed: RefCell<HashSet<String>>,
}

impl Probed {
    fn start(&self, heap_seed: u64) -> Start<'static> {
        Start { heap_seed, ..Start::plain(self.settings.criteria.timeout) }
    }

    /// Whether a command prepares each launch, which could undo what the other side's did.
    fn is_prepared(&self) -> bool {
        self.randomiser.sides.on.companions.prepare.is_some()
    }

    /// What a benchmark's way of marking its work means for its rows.
    fn style_caveats(&self, name: &str) -> Vec<Observation> {
        let surveyed = self.registry.get(name).on;
        let caveat = |metric, caveat| Observation::caveat(Some(name), metric, caveat);
        let mut observed =
            Vec::from_iter((!surveyed.wall_time).then(|| caveat(Some(Metric::Time), Caveat::OwnMeasurement)));
        observed.extend(surveyed.set.map(|_| caveat(Some(Metric::Time), Caveat::SetCount)));
        if surveyed.style == Style::Custom {
            // Instructions and allocations are slopes, which leave the set-up out.
            let whole = Instrument::Usage.metrics().chain(Instrument::Counters.metrics()).chain([Metric::PeakHeap]);
            let whole = whole.chain((!surveyed.wall_time).then_some(Metric::Time));
            observed.extend(whole.map(|metric| caveat(Some(metric), Caveat::IncludesSetUp)));
        }
        observed
    }

    /// Times the benchmarks that only `side` has, on the block's layout and heap.
    fn time_one_sided(&mut self, draw: &Draw, side: Side, request: BlockRequest<'_>) -> Result<Vec<Observation>> {
        let route =
            Route { sides: &draw.sides, order: &[side], start: self.start(draw.heap_seed), deadline: request.deadline };
        let (observed, faults) = self.registry.walk(route, &request.one_sided[side], |sessions, name| {
            let pace = Pace::alone(&Sides::new(|_| self.registry.on(side, name)));
            let times = batches::alone(&mut sessions[side], pace, pace.pairs())?;
            Ok(vec![request.block.one_sided(name, side, times)])
        })?;
        Ok(self.take_in(observed, faults))
    }
}

/// Fails unless both sides get as far as a benchmark.
fn starts(sides: &Sides<Executable>, timeout: Duration) -> Result<()> {
    for side in Side::BOTH {
        let mut session = Session::start(&sides[side], side, Start::plain(timeout))?;
        session.next()?;
        session.finish()?;
    }
    Ok(())
}

impl Runner for Probed {
    fn list(&mut self, side: Side) -> Result<Listing> {
        self.registry.list(&self.randomiser.sides[side], side, &self.settings)
    }

    fn names(&mut self, side: Side) -> Result<Option<Vec<String>>> {
        let mut session = Session::start(&self.randomiser.sides[side], side, self.start(0))?;
        let skipping: Result<Vec<String>> =
            std::iter::from_fn(|| session.next().transpose()).map(|arrival| Ok(arrival?.name)).collect();
        drop(session);
        // A later benchmark may not even register unless an earlier one has run.
        skipping.or_else(|_| self.list(side)?.into_names()).map(Some)
    }

    fn prepare(&mut self, benchmarks: &[String]) -> Result<Prepared> {
        let (hardware, mut observed) = counters::available(self.settings.wanted(Instrument::Counters));
        observed.extend(benchmarks.iter().flat_map(|name| self.style_caveats(name)));
        if self.is_prepared() {
            observed.extend(self.keep_apart(benchmarks, Caveat::OneAfterTheOther(NoTurns::Prepared)));
        }
        let on_gpu: Vec<String> =
            benchmarks.iter().filter(|name| self.registry.on_gpu.contains(*name)).cloned().collect();
        observed.extend(self.keep_apart(&on_gpu, Caveat::OneAfterTheOther(NoTurns::Gpu)));
        if cfg!(windows) {
            let reason = "Windows does not count it finely enough for a batch";
            observed.push(Observation::unavailable(None, self.settings.wanted(Instrument::Usage), reason));
        }
        if !self.settings.wants(&Metric::Time)
            && self.settings.wanted(Instrument::Usage).is_empty()
            && !self.settings.wants(&Metric::MaxRss)
            && hardware.is_empty()
        {
            return Ok(Prepared { design: None, observed });
        }
        // The task clock also counts children that are still running. Where it is refused, `getrusage` stands in.
        let clock =
            Some(Metric::CpuTime).filter(|clock| self.settings.wants(clock) && counters::obstacle(clock).is_none());
        // Hardware events come last, so that they are switched on last and see the least of the switching.
        self.counters = clock.into_iter().chain(hardware).collect();
        let timeout = self.settings.criteria.timeout;
        observed.extend(self.randomiser.match_layouts(|draw| starts(&draw.sides, timeout))?);
        Ok(Prepared { design: Some(Design::new(&self.randomiser, Centre::Trimmed)), observed })
    }

    fn count(&mut self, benchmarks: &[String]) -> Result<Vec<Observation>> {
        let mut observed = self.count_gpu_memory(benchmarks)?;
        let metrics = [Instrument::Heap, Instrument::Retention, Instrument::Callgrind]
            .map(|it| self.settings.wanted(it))
            .concat();
        let (apart, together): (Vec<String>, Vec<String>) =
            benchmarks.iter().cloned().partition(|name| self.is_prepared() || self.registry.on_gpu.contains(name));
        observed.extend(apart.iter().map(|name| Observation::unavailable(Some(name), metrics.clone(), clash::APART)));
        if !together.is_empty() {
            observed.extend(self.count_heap(&together)?.into_iter().chain(self.count_instructions(&together)?));
        }
        Ok(observed)
    }

    fn block(&mut self, request: BlockRequest<'_>) -> Result<Vec<Observation>> {
        let draw = self.randomiser.draw(request.block)?;
        let mut observed = self.time_together(&draw, request)?;
        observed.extend(self.time_clashing(&draw, request)?);
        for side in Side::BOTH {
            observed.extend(self.time_one_sided(&draw, side, request)?);
        }
        Ok(observed.into_iter().map(|found| found.whole_if(|name| self.registry.is_set(name))).collect())
    }

    fn watch(&mut self, request: WatchRequest<'_>) -> Result<Vec<Observation>> {
        let draw = self.randomiser.draw(request.block)?;
        match self.clashing.contains(request.benchmark) {
            true => Ok(vec![self.watch_clashing(&draw, request)?]),
            false => self.watch_together(&draw, request),
        }
    }

    fn watch_length(&self, benchmark: &str) -> Duration {
        let on = self.registry.get(benchmark).on;
        let by_iterations = on.plain_run.iterations as f64 * on.rough.wall.max(on.rough.timed);
        self.settings.watch_length(Duration::from_nanos(on.plain_run.nanoseconds.max(by_iterations as u64)))
    }

    fn sides(&mut self) -> Option<&mut Sides<Executable>> {
        Some(&mut self.randomiser.sides)
    }

    fn laying_out(&self) -> Duration {
        self.randomiser.laying_out
    }

    fn sample(&mut self, benchmarks: &[String]) -> Result<Vec<Observation>> {
        let can_be_sampled = |name: &&String| !self.registry.is_set(name) && !self.clashing.contains(*name);
        self.sample_time(&benchmarks.iter().filter(can_be_sampled).cloned().collect::<Vec<_>>())
    }
}

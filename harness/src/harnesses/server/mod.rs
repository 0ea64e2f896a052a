//! Servers: each block starts a fresh one for each side in turn, warms it up, and runs the user's load against it.

mod generators;
mod running;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{Caveat, Instrument, MemoryOverTime, Metric, Side, Sides};

use self::generators::Report;
use self::running::{Loaded, Running};
use super::program::clock;
use super::{BlockRequest, Design, Harness, Listed, Listing, Prepared, Runner, Settings, amounts, in_order};
use crate::executable::Executable;
use crate::fault::{Fault, OnSide};
use crate::instruments::memory::{self, Growth, Watcher};
use crate::instruments::{counters, printed};
use crate::observation::{Block, Concurrency, Label, Observation};
use crate::randomiser::Randomiser;
use judge::Centre;
use judge::ladder::Rung;
use process::Child;
use process::accounts::Resources;

pub const HARNESS: Harness = Harness {
    name: "server",
    recognises: |executable| executable.companions.load.is_some(),
    instruments: &[
        Instrument::Clock,
        Instrument::Usage,
        Instrument::PeakMemory,
        Instrument::Counters,
        Instrument::Printed,
    ],
    open: |randomiser, settings| {
        let name = randomiser.sides.on.name.clone();
        Box::new(Server {
            name,
            randomiser,
            settings,
            listed: Sides::default(),
            hardware: Vec::new(),
            allowance: Default::default(),
            has_warned: false,
        })
    },
};

/// A known generator is cut short after this much warming up. Any other load runs whole, as it may not bear being killed.
const WARM_UP: Duration = Duration::from_millis(400);
/// The load is repeated on one warm server for this long, to see whether its memory grows.
const LEAK_WATCH: Duration = Duration::from_secs(2);

struct Server {
    name: String,
    randomiser: Randomiser,
    settings: Settings,
    /// Each side's first loads, and its memory during them.
    listed: Sides<Option<(Vec<Loaded>, MemoryOverTime)>>,
    hardware: Vec<Metric>,
    allowance: counters::Allowance,
    has_warned: bool,
}

fn undisturbed(_: &Child) -> Duration {
    process::HEARTBEAT
}

impl Server {
    fn first_loads(&self) -> impl Iterator<Item = &Loaded> {
        self.listed.off.iter().chain(&self.listed.on).flat_map(|(loads, _)| loads)
    }

    /// Whether the load says how many requests it made.
    fn counts_requests(&self) -> bool {
        self.first_loads().all(|load| load.report.is_some())
    }

    fn figures(&self) -> BTreeSet<Metric> {
        let names = self.first_loads().flat_map(|load| load.printed.figures.keys());
        names.cloned().map(Metric::Figure).filter(|figure| self.settings.wants(figure)).collect()
    }

    fn warm(&self, server: &Executable, counters: &[Metric]) -> Result<Running> {
        let mut running = Running::start(server, counters, &self.settings.criteria)?;
        if self.first_loads().next().is_some() && self.counts_requests() {
            running.warm_up(WARM_UP)?;
        } else {
            running.load(undisturbed)?;
        }
        Ok(running)
    }

    fn study(&self, side: Side) -> Result<(Vec<Loaded>, MemoryOverTime)> {
        let mut running = self.warm(&self.randomiser.sides[side], &[])?;
        let (began, mut loads) = (Instant::now(), Vec::new());
        let mut watcher = Watcher::new(running.child().pid(), began);
        let longest = self.settings.criteria.time_limit.map_or(LEAK_WATCH, |limit| limit.min(LEAK_WATCH));
        while loads.is_empty() || (began.elapsed() < longest && self.settings.wants(&Metric::MaxRss)) {
            loads.push(running.load(|_| {
                watcher.look();
                watcher.pause
            })?);
        }
        Ok((loads, watcher.memory))
    }

    /// Whether every pair of loads `shows` something, of which the first meets a server that is stopped half of the time.
    fn when_throttled(&self, shows: impl Fn(&Loaded, &Loaded) -> bool) -> Result<bool> {
        // A request that mostly waits goes on during a stop, so each is several requests long.
        let latencies = self.first_loads().filter_map(|load| load.report.as_ref()?.latencies.values().next());
        let stop =
            latencies.map(|time| Duration::from_nanos(*time as u64) * 4).fold(Rung::Long.length(), Duration::max);
        let mut running = self.warm(&self.randomiser.sides.off, &[])?;
        clock::always(|_| {
            let mut is_stopped = false;
            let throttled = running.load(|server| {
                is_stopped = !is_stopped;
                if is_stopped {
                    server.pause()
                } else {
                    server.resume()
                }
                stop.min(process::HEARTBEAT)
            })?;
            Ok(shows(&throttled, &running.load(undisturbed)?))
        })
    }

    /// The caveats on the rows of a load that counts its requests. Its time says nothing if it keeps its own pace.
    fn of_counted_load(&self) -> Result<Vec<(Metric, Caveat)>> {
        let rate = |load: &Loaded| load.report.as_ref().map_or(0.0, |report| report.throughput);
        let rates = [Metric::Time, Metric::Figure("throughput".into())];
        let is_paced = rates.iter().any(|metric| self.settings.criteria.is_gated(metric, &self.name))
            && self.when_throttled(|throttled, plain| !clock::has_shrunk(rate(throttled) / rate(plain)))?;
        let paced = rates.into_iter().filter(|_| is_paced).map(|metric| (metric, Caveat::PacedLoad));
        Ok(amounts().map(|metric| (metric, Caveat::PerRequest)).chain(paced).collect())
    }

    /// The caveats on the rows of any other load. They say nothing if it gives a slower server less to do.
    fn of_whole_load(&self) -> Result<Vec<(Metric, Caveat)>> {
        let shrinks = self.when_throttled(|throttled, plain| {
            // With half of its core, work that keeps its size takes twice as long.
            let by_time = throttled.wall / plain.wall / 2.0;
            clock::has_shrunk(throttled.used.zip(plain.used).map_or(by_time, |(less, plain)| less.cpu / plain.cpu))
        })?;
        Ok(amounts().filter(|_| shrinks).map(|metric| (metric, Caveat::RunsToTheClock)).collect())
    }

    fn measure(&mut self, block: Block) -> Result<Vec<Observation>> {
        let draw = self.randomiser.draw_stirred(block)?;
        let mut sets = counters::turns(&self.hardware).into_iter();
        let load = |counters: &[Metric]| {
            in_order(draw.first, |side| {
                self.warm(&draw.sides[side], counters).and_then(|mut server| server.load(undisturbed)).on_side(side)
            })
        };
        let first_set = sets.next().unwrap_or_default();
        let mut counted = vec![(self.allowance.timing(|| load(&first_set))?, first_set)];
        for metrics in sets {
            let is_gated = metrics.iter().any(|metric| self.settings.criteria.is_gated(metric, &self.name));
            let is_needed = is_gated || block == Block(0) || !self.settings.wants(&Metric::Time);
            counted
                .extend(self.allowance.counting(is_needed, || load(&metrics).map(Some))?.map(|pair| (pair, metrics)));
        }

        let requests = |load: &Loaded| load.report.as_ref().map_or(1.0, |report| report.served);
        let pair = &counted[0].0;
        let amount = |value: fn(&Resources) -> f64| pair.map(|load| Some(value(&load.used?) / requests(load)));
        let values = [
            (
                Metric::Time,
                pair.map(|load| Some(load.report.as_ref().map_or(load.wall, |report| 1e9 / report.throughput))),
            ),
            (Metric::CpuTime, amount(|used| used.cpu)),
            (Metric::PageFaults, amount(|used| used.page_faults)),
            (Metric::MaxRss, pair.map(|load| Some(load.used?.max_rss))),
        ];
        let mut observed = Vec::new();
        for (metric, Sides { off, on }) in values.into_iter().filter(|(metric, _)| self.settings.wants(metric)) {
            observed.push(match off.zip(on) {
                Some((off, on)) => block.pairs(Label::new(&self.name, metric), vec![Sides { off, on }]),
                None => {
                    Observation::unavailable(Some(&self.name), [metric], "a server's own use is read only on Linux")
                }
            });
        }
        observed.extend(printed::samples(block, &self.name, self.figures(), pair.map(|load| &load.printed)));
        observed.extend(printed::other_work(pair.map(|load| &load.printed), &self.settings.on_side));
        for (pair, metrics) in &counted {
            for (at, metric) in metrics.iter().enumerate() {
                let counts = pair.map(|load| {
                    let count = counters::Count::from(load.tallies[at]);
                    counters::Count { value: count.value.map(|value| value / requests(load)), ..count }
                });
                observed.extend(counters::observe(block, Label::new(&self.name, metric.clone()), &[counts]));
            }
        }
        let is_failing = pair.map(|load| load.report.as_ref().is_some_and(Report::is_failing));
        observed.extend((is_failing.on && !is_failing.off).then(|| {
            Observation::OtherWork(format!(
                "more than one request in a hundred fails {}, and not {}. Mend the flag, or lighten the load",
                self.settings.on_side.on, self.settings.on_side.off
            ))
        }));
        let has_failures = |side: &Side| pair[*side].report.as_ref().is_some_and(|report| report.failed > 0.0);
        if let Some(side) = Side::BOTH.into_iter().find(has_failures).filter(|_| !self.has_warned) {
            let warning =
                format!("{}: {}, some of the load's requests failed.", self.name, self.settings.on_side[side]);
            observed.push(Observation::Warning(warning));
            self.has_warned = true;
        }
        Ok(observed)
    }

    fn fault(&self, error: anyhow::Error) -> Fault {
        Fault::from_error(error).in_benchmark(&self.name)
    }
}

impl Runner for Server {
    fn list(&mut self, side: Side) -> Result<Listing> {
        let mut listing = Listing::default();
        if self.settings.criteria.selects(&self.name) {
            self.listed[side] = self.study(side).map_err(|error| listing.faults.push(self.fault(error).on(side))).ok();
            listing
                .benchmarks
                .push(Listed { figures: Vec::from_iter(self.figures()), ..Listed::new(&self.name, None) });
        }
        Ok(listing)
    }

    fn prepare(&mut self, _: &[String]) -> Result<Prepared> {
        let (hardware, mut observed) = counters::available(self.settings.wanted(Instrument::Counters));
        self.hardware = hardware;
        let name = Some(self.name.as_str());
        let switches = Some(Metric::ContextSwitches).filter(|metric| self.settings.wants(metric));
        observed.push(Observation::unavailable(name, switches, "the system does not count them for a living server"));
        let memory = self.listed.map(|listed| listed.as_ref().map(|(_, memory)| memory.clone()).unwrap_or_default());
        observed.extend(memory::observe(&self.name, memory, Growth::OF_A_SERVER, &self.settings.on_side));

        let caveats = if self.counts_requests() { self.of_counted_load() } else { self.of_whole_load() };
        let caveats = caveats.map_err(|error| self.fault(error))?;
        observed.extend(caveats.into_iter().map(|(metric, caveat)| Observation::caveat(name, Some(metric), caveat)));
        observed.push(Observation::Concurrent(self.name.clone(), Concurrency::Server));
        let criteria = &self.settings.criteria;
        let starts =
            |sides: &Sides<Executable>| Sides::try_new(|side| Running::start(&sides[side], &[], criteria).map(drop));
        observed.extend(self.randomiser.match_layouts(|draw| starts(&draw.sides).map(drop))?);
        Ok(Prepared { design: Some(Design::new(&self.randomiser, Centre::Mean)), observed })
    }

    fn block(&mut self, request: BlockRequest<'_>) -> Result<Vec<Observation>> {
        Ok(self.measure(request.block).unwrap_or_else(|error| vec![Observation::Failure(self.fault(error))]))
    }

    fn sides(&mut self) -> Option<&mut Sides<Executable>> {
        Some(&mut self.randomiser.sides)
    }

    fn laying_out(&self) -> Duration {
        self.randomiser.laying_out
    }
}

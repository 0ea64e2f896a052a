//! What is counted of memory through the probe, in launches of its own: the heap, what it retains, and a GPU's memory.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use flagcost_reports::model::{Metric, Side, Sides};
use probe::order::Order;
use probe::protocol::{Mode, SetCount, Style};

use super::Probed;
use super::counting::{longest_batch, warm_up};
use super::registry::Route;
use super::session::{Sessions, Start};
use super::survey::Surveyed;
use crate::harnesses::Runner;
use crate::instruments::heap::retention::{self, Horizon, Pause, Point};
use crate::instruments::heap::{Counts, Heap, Sites};
use crate::instruments::repeat::{self, round_down};
use crate::instruments::{attribution, gpu};
use crate::observation::{Label, Observation};

/// Backtraces are slow, so call sites come from at most this many iterations.
const MOST_SITE_ITERATIONS: u64 = 100;
/// A leak may be rare, so its site is looked for in as many iterations as make this many allocations.
const MOST_SITE_ALLOCATIONS: f64 = 20_000.0;
const CHILDREN: &str = "it has children that live on, and what they retain is not counted. max-rss covers them";

/// Both sides of one benchmark, with the heap library.
struct Counter<'a> {
    pair: &'a mut Sessions,
    heap: &'a Heap,
    surveyed: Sides<Surveyed>,
    /// How many it has run.
    iterations: u64,
}

impl Counter<'_> {
    /// Nothing is timed, so both sides run at once.
    fn batch(&mut self, mode: Mode, iterations: Sides<u64>) -> Result<Sides<Counts>> {
        Sides::try_new(|side| self.pair[side].begin_batch(mode, iterations[side]))?;
        self.iterations += iterations.on;
        Sides::try_new(|side| {
            let is_blind = self.pair[side].end_batch()?.counts[0] != 0;
            ensure!(!is_blind, self.pair[side].fault("has a global allocator whose requests are not seen"));
            self.heap.take(side).map_err(|error| self.pair[side].fault(format!("was not counted: {error:#}")))
        })
    }

    fn count(&mut self, iterations: u64) -> Result<Sides<Counts>> {
        self.batch(Mode::Heap, Sides::new(|_| iterations))
    }

    /// The counts an iteration, from batches of this `size`, and the heap before and after the first that counts.
    fn counts(&mut self, size: u64) -> Result<(Sides<Counts>, Option<[Point; 2]>)> {
        if let Ok(set) = Sides::try_new(|side| self.surveyed[side].set.map(SetCount::iterations).ok_or(())) {
            let all = self.batch(Mode::Heap, set)?;
            return Ok((Sides::new(|side| all[side].each(set[side] as f64)), None));
        }
        let warm = self.count(size).map(|counts| self.point(counts))?;
        let mut all = self.count(size)?;
        let points = [warm, self.point(all)];
        // Only under `iter_custom` is set-up inside the region, where a slope takes it out.
        if self.surveyed.on.style == Style::Custom {
            let more = self.count(2 * size)?;
            all = Sides::new(|side| more[side].less(all[side]));
        }
        let one = self.count(1)?;
        Ok((Sides::new(|side| Counts { peak: one[side].peak, ..all[side].each(size as f64) }), Some(points)))
    }

    fn point(&self, counts: Sides<Counts>) -> Point {
        Point { iterations: self.iterations as f64, live: counts.map(|counts| counts.live) }
    }

    /// Follows the heap from its first two `points`, in batches of this `size` where each holds all its inputs at once.
    fn retained(
        &mut self,
        [first, second]: [Point; 2],
        size: u64,
        horizon: Horizon,
        pause: Pause,
    ) -> Result<(Sides<f64>, f64)> {
        let mut known = Some(second);
        retention::follow(first, horizon, pause, |_| {
            if let Some(second) = known.take() {
                return Ok(second);
            }
            let (goal, mut counts) = (2 * self.iterations, Sides::default());
            while self.iterations < goal {
                counts =
                    self.count(if self.surveyed.on.style == Style::Batched { size } else { goal - self.iterations })?;
            }
            Ok(self.point(counts))
        })
    }

    /// Those of one among this many `iterations`.
    fn sites(&mut self, iterations: u64) -> Result<Sides<Sites>> {
        self.batch(Mode::HeapSites, Sides::new(|_| iterations))?;
        Sides::try_new(|side| self.heap.sites(side).map(|sites| sites.each(iterations as f64)))
    }

    fn has_children(&self) -> bool {
        Side::BOTH.into_iter().any(|side| process::accounts::family(self.pair[side].pid()).len() > 1)
    }
}

impl Probed {
    pub(super) fn count_heap(&self, benchmarks: &[String]) -> Result<Vec<Observation>> {
        self.count_heap_with(benchmarks, Pause::of(&self.settings.criteria), true)
    }

    /// Counts the retained bytes again, and for longer, since a watch has seen the memory of `benchmark` grow.
    pub(super) fn follow_leak(&self, benchmark: &str) -> Result<Vec<Observation>> {
        let is_due = Pause::of(&self.settings.criteria) == Pause::End && self.settings.wants(&Metric::RetainedBytes);
        if !is_due || !self.followed.borrow_mut().insert(benchmark.to_owned()) {
            return Ok(Vec::new());
        }
        let mut counted = self.count_heap_with(&[benchmark.to_owned()], Pause::Gap, false)?;
        counted.retain(|found| matches!(found, Observation::Count(..) | Observation::Evidence(_)));
        let recount = (!counted.is_empty()).then(|| Observation::Recount(Label::new(benchmark, Metric::RetainedBytes)));
        Ok(recount.into_iter().chain(counted).collect())
    }

    /// Gives the retained bytes, and the other counts too if it `is_all`.
    fn count_heap_with(&self, benchmarks: &[String], pause: Pause, is_all: bool) -> Result<Vec<Observation>> {
        let heap = match self.settings.heap(&self.randomiser, true) {
            Ok(heap) => heap,
            Err(instead) => return Ok(instead),
        };
        let reset = |side| heap.reset(side, Order::Stop);
        let start = Start { before: Some(&reset), ..self.start(0) };
        let route = Route { sides: &heap.sides, order: &Side::BOTH, start, deadline: None };
        // A difference is confirmed in further launches, which go as far as the first, unless the second agrees with it.
        let mut to_confirm: HashMap<String, (Sides<f64>, f64)> = HashMap::new();
        let on_side = &self.settings.on_side;
        repeat::until_settled(benchmarks, &self.settings.criteria, |launch, open| {
            let (mut observed, faults) = self.registry.walk_unless_sporadic(route, open, |pair, name| {
                let surveyed = self.registry.get(name);
                warm_up(pair, &surveyed)?;
                let (size, mut counter) =
                    (round_down(longest_batch(&surveyed)), Counter { pair, heap: &heap, surveyed, iterations: 1 });
                let (counts, points) = counter.counts(size)?;
                let mut observed = if is_all { heap.observe(name, counts, launch == 0) } else { Vec::new() };
                let horizon = match to_confirm.get(name) {
                    _ if !heap.wants(&Metric::RetainedBytes) => None,
                    Some((_, reached)) => Some(Horizon::Iterations(*reached)),
                    None => (launch == 0).then(|| Horizon::Time(self.watch_length(name))),
                };
                let Some(points) = points else {
                    return Ok(observed.into_iter().chain(horizon.map(|_| retention::unavailable(name))).collect());
                };
                let followed = horizon.map(|horizon| counter.retained(points, size, horizon, pause)).transpose()?;
                if launch == 0 && is_all && counts.off.bytes != counts.on.bytes {
                    let sites = counter.sites(size.min(MOST_SITE_ITERATIONS))?.map(|it| it.allocated.clone());
                    observed.push(attribution::allocation_sites(name, &sites, on_side));
                }
                let Some((retained, reached)) = followed else { return Ok(observed) };
                let has_risen = retained.on > retained.off;
                if launch == 0 && !has_risen && counter.has_children() {
                    observed.push(Observation::unavailable(Some(name), [Metric::RetainedBytes], CHILDREN));
                    return Ok(observed);
                }
                observed.push(Observation::count(name, Metric::RetainedBytes, retained));
                if launch == 0 && retained.on != retained.off {
                    to_confirm.insert(name.to_owned(), (retained, reached));
                } else if launch == 1 && to_confirm.get(name).is_some_and(|(first, _)| *first == retained) {
                    to_confirm.remove(name);
                }
                if launch == 0 && has_risen {
                    self.followed.borrow_mut().insert(name.to_owned());
                    let most = if surveyed.on.style == Style::Batched { size as f64 } else { reached };
                    let affordable = MOST_SITE_ALLOCATIONS / counts.on.allocations.max(counts.off.allocations);
                    let sites = counter.sites(affordable.min(most).max(1.0) as u64)?.map(|it| it.live.clone());
                    observed.push(attribution::retained_sites(name, &sites, on_side));
                }
                Ok(observed)
            })?;
            observed.extend(faults.iter().map(|fault| {
                heap.unavailable(fault.0.benchmark.as_deref(), format!("with allocations counted, {}", fault.0.reason))
            }));
            Ok(observed)
        })
    }

    /// One side is alive at a time, since a device may not hold both.
    pub(super) fn count_gpu_memory(&self, benchmarks: &[String]) -> Result<Vec<Observation>> {
        let is_due = |name: &&String| {
            self.registry.on_gpu.contains(*name) && self.settings.criteria.metrics.wants(&Metric::GpuMemory)
        };
        let due: Vec<String> = benchmarks.iter().filter(is_due).cloned().collect();
        repeat::until_settled(&due, &self.settings.criteria, |_, open| {
            let mut peaks: HashMap<String, Sides<f64>> = HashMap::new();
            let mut observed = Vec::new();
            for side in Side::BOTH {
                let route =
                    Route { sides: &self.randomiser.sides, order: &[side], start: self.start(0), deadline: None };
                let (_, faults) = self.registry.walk(route, open, |sessions, name| {
                    let surveyed = self.registry.get(name);
                    let iterations =
                        surveyed[side].set.map_or(round_down(longest_batch(&surveyed)), SetCount::iterations);
                    let (batch, peak) = gpu::peak_during(|| sessions[side].batch(Mode::Time, iterations));
                    peaks.entry(name.to_owned()).or_default()[side] = peak.unwrap_or(0.0);
                    batch.map(|_| Vec::<()>::new())
                })?;
                observed.extend(faults.into_iter().map(Observation::Failure));
            }
            // In a container, the driver may know its processes by other numbers.
            peaks.retain(|_, peaks| *peaks != Sides::default());
            observed.extend(peaks.into_iter().map(|(name, peaks)| Observation::count(&name, Metric::GpuMemory, peaks)));
            Ok(observed)
        })
    }
}

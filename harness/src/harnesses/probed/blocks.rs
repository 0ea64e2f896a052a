//! Measures one launch of the benchmarks that both sides have, with the sides alive together.

use anyhow::Result;
use flagcost_reports::model::{Caveat, Instrument, Metric, Side, Sides};

use super::Probed;
use super::batches::{Batches, USAGE};
use super::interleave::Interleaver;
use super::pace::Pace;
use super::registry::Route;
use super::session::{Sessions, Start};
use crate::fault::Fault;
use crate::harnesses::BlockRequest;
use crate::instruments::counters;
use crate::observation::{Block, Concurrency, Label, Observation};
use crate::plan::budget::own_measurement;
use crate::randomiser::Draw;

/// Counts that have no budget get this many pairs a launch.
const UNGATED_PAIRS: usize = 2;

impl Probed {
    pub(super) fn time_together(&mut self, draw: &Draw, request: BlockRequest<'_>) -> Result<Vec<Observation>> {
        let mut observed = self.choose_paces(draw, request)?;
        let paced: Vec<String> =
            request.benchmarks.iter().filter(|name| self.paces.contains_key(*name)).cloned().collect();
        let (mut rng, mut learnt) = (draw.rng.clone(), Vec::new());
        let (found, faults) = self.walk(draw, &paced, request.deadline, |pair, name| {
            let mut batches = Batches::start(pair, self.paces[name], draw.first, &mut rng, &self.counters)?;
            let samples = self.samples(&mut batches, request.block, name)?;
            learnt.push((name.to_owned(), batches.pace));
            Ok(if batches.turns.has_met_threads() { vec![Observation::Restart(name.to_owned())] } else { samples })
        })?;
        self.paces.extend(learnt);
        observed.extend(self.take_in(found, faults));
        Ok(observed)
    }

    /// Calls `visit` inside each of `benchmarks`, with both sides alive under the conditions of `draw`.
    pub(super) fn walk<T>(
        &self,
        draw: &Draw,
        benchmarks: &[String],
        deadline: Option<std::time::Instant>,
        visit: impl FnMut(&mut Sessions, &str) -> Result<Vec<T>>,
    ) -> Result<(Vec<T>, Vec<Fault>)> {
        let start = Start { counters: &self.counters, ..self.start(draw.heap_seed) };
        let route = Route { sides: &draw.sides, order: &[draw.first, draw.first.other()], start, deadline };
        self.registry.walk(route, benchmarks, visit)
    }

    /// All that a walk has `found`, with its `faults`. A restart means that threads turned up, which need another pace.
    pub(super) fn take_in(&mut self, found: Vec<Observation>, faults: Vec<Fault>) -> Vec<Observation> {
        for observation in &found {
            if let Observation::Restart(name) = observation {
                self.paces.remove(name);
                self.threaded.insert(name.clone());
            }
        }
        self.registry.give_up(&faults);
        found.into_iter().chain(faults.into_iter().map(Observation::Failure)).collect()
    }

    /// Gives a pace to each benchmark that has none, and finds out whether it is steady.
    ///
    /// Each step has a launch of its own, since the proof and the blocks must both meet the benchmark at its start.
    fn choose_paces(&mut self, draw: &Draw, request: BlockRequest<'_>) -> Result<Vec<Observation>> {
        let is_new = |name: &&String| !self.paces.contains_key(*name) && !self.clashing.contains(*name);
        let new: Vec<String> = request.benchmarks.iter().filter(is_new).cloned().collect();
        let (paces, mut faults) = self.walk(draw, &new, request.deadline, |pair, name| {
            Ok(vec![(name.to_owned(), Pace::choose(pair, &self.registry.get(name), self.threaded.contains(name))?)])
        })?;
        let mut observed = self.find_clashes(&mut faults, draw)?;
        observed.extend(self.take_in(Vec::new(), faults));
        self.paces.extend(paces.iter().cloned());

        let single: Vec<String> =
            paces.iter().filter(|(_, pace)| !pace.threaded && !pace.is_afresh).map(|(name, _)| name.clone()).collect();
        let (steady, faults) = self.walk(draw, &single, None, |pair, name| {
            let turns = Interleaver::start(pair, draw.first, false)?;
            let mut is_steady = |side: Side| turns.pair[side].is_steady(self.paces[name].iterations);
            Ok(Vec::from_iter((is_steady(Side::On)? && is_steady(Side::Off)?).then(|| name.to_owned())))
        })?;
        for (name, pace) in paces {
            let pace = Pace { is_steady: steady.contains(&name), ..pace };
            log::info!("{name} gets {pace:?}");
            observed
                .extend(pace.threaded.then(|| Observation::caveat(Some(&name), Some(Metric::Time), Caveat::Threads)));
            observed.extend(pace.threaded.then(|| Observation::Concurrent(name.clone(), Concurrency::Threads)));
            self.paces.insert(name, pace);
        }
        self.paces.retain(|name, _| faults.iter().all(|fault| fault.0.benchmark.as_ref() != Some(name)));
        observed.extend(self.take_in(Vec::new(), faults));
        Ok(observed)
    }

    fn samples(&self, batches: &mut Batches<'_>, block: Block, name: &str) -> Result<Vec<Observation>> {
        let (pace, mut observed) = (self.paces[name], Vec::new());
        if self.settings.wants(&Metric::Time) {
            let (timed, Sides { off, on }) = (batches.time()?, self.registry.get(name));
            observed.push(block.pairs(Label::new(name, Metric::Time), timed.times()));
            let own = || block.pairs(Label::new(name, own_measurement()), timed.measurements());
            observed.extend((!off.wall_time || !on.wall_time).then(own));
        }
        let is_wanted = |metric: &Metric| self.settings.wants(metric) || (pace.threaded && *metric == Metric::CpuTime);
        let hardware = self.counters.iter().filter(|metric| metric.instrument() == Instrument::Counters).cloned();
        let counted: Vec<Metric> = Instrument::Usage.metrics().chain(hardware).filter(is_wanted).collect();
        for metrics in sets(&counted) {
            let by_default = pace.threaded && self.settings.criteria.default_cpu_limit(name).is_some();
            let is_gated = metrics.iter().any(|metric| {
                self.settings.criteria.budgets.gates(metric) || (by_default && *metric == Metric::CpuTime)
            });
            let pairs = if is_gated { pace.pairs() } else { UNGATED_PAIRS.min(pace.pairs().div_ceil(2)) };
            for (metric, counts) in metrics.iter().zip(batches.count(&metrics, pairs)?) {
                observed.extend(counters::observe(block, Label::new(name, metric.clone()), &counts));
            }
        }
        Ok(observed.into_iter().map(|found| found.proved(pace.is_steady)).collect())
    }
}

/// Those of `metrics` that are counted, in sets that can be counted together.
pub(super) fn sets(metrics: &[Metric]) -> Vec<Vec<Metric>> {
    let mut sets = counters::turns(metrics);
    sets.resize(sets.len().max(1), Vec::new());
    sets[0].extend(metrics.iter().filter(|metric| USAGE.contains(metric)).cloned());
    sets.retain(|set| !set.is_empty());
    sets
}

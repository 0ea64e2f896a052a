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
use crate::harnesses::{BlockRequest, resident};
use crate::instruments::counters;
use crate::observation::{Block, Concurrency, Label, Observation};
use crate::plan::budget::own_measurement;
use crate::randomiser::Draw;
use judge::FEWEST_BLOCKS;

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
            let mut samples = self.allowance.timing(|| self.times(&mut batches, request.block, name))?;
            if self.settings.wants(&Metric::MaxRss) {
                samples.push(resident(request.block, name, Sides::new(|side| batches.turns.pair[side].peak())));
            }
            for metrics in self.counted(name).iter().filter(|_| self.paces[name].set.is_none()) {
                let is_needed = self.is_needed(metrics, request.block, name);
                samples.extend(
                    self.allowance.counting(is_needed, || self.counts(&mut batches, metrics, request.block, name))?,
                );
            }
            let samples = samples.into_iter().map(|found| found.proved(self.paces[name].is_steady)).collect();
            learnt.push((name.to_owned(), batches.pace));
            Ok(if batches.turns.has_met_threads() { vec![Observation::Restart(name.to_owned())] } else { samples })
        })?;
        self.paces.extend(learnt);
        observed.extend(self.take_in(found, faults));
        observed.extend(self.count_apart(draw, request)?);
        Ok(observed)
    }

    /// A set count is used up by one run, so each set of counts takes a launch of its own.
    fn count_apart(&mut self, draw: &Draw, request: BlockRequest<'_>) -> Result<Vec<Observation>> {
        let (mut observed, mut rng) = (Vec::new(), draw.rng.clone());
        for at in 0..=self.counters.len() {
            let is_due = |name: &&String| {
                let is_set = self.paces.get(*name).is_some_and(|pace| pace.set.is_some());
                is_set
                    && self.counted(name).get(at).is_some_and(|metrics| {
                        request.block.0 < FEWEST_BLOCKS
                            || self.is_gated(metrics, name)
                            || !self.settings.wants(&Metric::Time)
                    })
            };
            let due: Vec<String> = request.benchmarks.iter().filter(is_due).cloned().collect();
            let (found, faults) = self.walk(draw, &due, None, |pair, name| {
                let mut batches = Batches::start(pair, self.paces[name], draw.first, &mut rng, &self.counters)?;
                self.counts(&mut batches, &self.counted(name)[at], request.block, name)
            })?;
            observed.extend(self.take_in(found, faults));
        }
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

        let single: Vec<String> = paces
            .iter()
            .filter(|(_, pace)| !pace.threaded && !pace.is_afresh && pace.set.is_none())
            .map(|(name, _)| name.clone())
            .collect();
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

    fn times(&self, batches: &mut Batches<'_>, block: Block, name: &str) -> Result<Vec<Observation>> {
        if !self.settings.wants(&Metric::Time) {
            // A peak of memory needs the work to have run.
            self.settings.wants(&Metric::MaxRss).then(|| batches.time()).transpose()?;
            return Ok(Vec::new());
        }
        let (timed, Sides { off, on }) = (batches.time()?, self.registry.get(name));
        let own = (!off.wall_time || !on.wall_time)
            .then(|| block.pairs(Label::new(name, own_measurement()), timed.measurements()));
        Ok([block.pairs(Label::new(name, Metric::Time), timed.times())].into_iter().chain(own).collect())
    }

    /// The metrics that are counted in the blocks of `name`, in their [`sets`].
    fn counted(&self, name: &str) -> Vec<Vec<Metric>> {
        let is_wanted =
            |metric: &Metric| self.settings.wants(metric) || (self.paces[name].threaded && *metric == Metric::CpuTime);
        let hardware = self.counters.iter().filter(|metric| metric.instrument() == Instrument::Counters).cloned();
        sets(&Instrument::Usage.metrics().chain(hardware).filter(is_wanted).collect::<Vec<_>>())
    }

    /// Whether a set is counted however long that takes. The system's own accounts cost little.
    fn is_needed(&self, metrics: &[Metric], block: Block, name: &str) -> bool {
        block == Block(0)
            || !self.settings.wants(&Metric::Time)
            || self.is_gated(metrics, name)
            || metrics.iter().any(|it| USAGE.contains(it))
    }

    fn is_gated(&self, metrics: &[Metric], name: &str) -> bool {
        let by_default =
            self.paces[name].threaded && self.settings.criteria.default_limit(&Metric::CpuTime, name).is_some();
        let gates = |metric| self.settings.criteria.budgets.gates(metric) || (by_default && *metric == Metric::CpuTime);
        metrics.iter().any(gates)
    }

    fn counts(
        &self,
        batches: &mut Batches<'_>,
        metrics: &[Metric],
        block: Block,
        name: &str,
    ) -> Result<Vec<Observation>> {
        let pairs = match batches.pace {
            Pace { set: Some(_), .. } => 1,
            pace if self.is_gated(metrics, name) => pace.pairs(),
            pace => UNGATED_PAIRS.min(pace.pairs().div_ceil(2)),
        };
        let observe =
            |(metric, counts): (&Metric, Vec<_>)| counters::observe(block, Label::new(name, metric.clone()), &counts);
        Ok(metrics.iter().zip(batches.count(metrics, pairs)?).flat_map(observe).collect())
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

//! Measures one block of the benchmarks that both sides have, with the sides alive together.

use std::collections::HashMap;

use anyhow::Result;
use fastrand::Rng;
use flagcost_reports::model::{Caveat, Instrument, Metric};

use super::Probed;
use super::pace::Pace;
use super::registry::Route;
use super::session::Start;
use super::timing::Timing;
use crate::fault::Fault;
use crate::harnesses::BlockRequest;
use crate::layout::Draw;
use crate::observation::Observation;
use crate::process::{self, system};

/// Counts that have no budget get this many pairs a block.
const UNGATED_PAIRS: usize = 2;

/// Benchmarks that one pair of processes measures, one after the other.
struct Lane {
    benchmarks: Vec<String>,
    core: Option<usize>,
}

#[derive(Default)]
struct Walked {
    observed: Vec<Observation>,
    faults: Vec<Fault>,
    paces: HashMap<String, Pace>,
}

impl Probed {
    pub(super) fn time_shared(&mut self, draw: &Draw, request: BlockRequest<'_>) -> Result<Vec<Observation>> {
        let mut waiting: Vec<String> =
            request.benchmarks.iter().filter(|name| !self.apart.contains(*name)).cloned().collect();
        let lanes = self.lanes(&mut waiting, request);
        let mut walks: Vec<Walked> =
            process::in_parallel(&lanes, |lane| self.walk(lane, draw, request)).into_iter().collect::<Result<_>>()?;
        walks.push(self.walk(&Lane { benchmarks: waiting, core: None }, draw, request)?);

        let (mut observed, mut faults) = (Vec::new(), Vec::new());
        for walked in walks {
            observed.extend(walked.observed);
            faults.extend(walked.faults);
            self.paces.extend(walked.paces);
        }
        observed.extend(self.set_apart(&mut faults, draw)?);
        self.registry.give_up(&faults);
        observed.extend(faults.into_iter().map(Observation::Failure));
        Ok(observed)
    }

    /// Takes from `waiting` the benchmarks that can be watched side by side, each lane on a core of its own.
    ///
    /// Only long blocks do this. They are held against their own start, so a neighbour adds noise to them and no bias.
    fn lanes(&self, waiting: &mut Vec<String>, request: BlockRequest<'_>) -> Vec<Lane> {
        let keeps_to_a_core = |name: &String| self.paces.get(name).is_some_and(|pace| pace.fine.is_some());
        let mut cores = system::lane_cores();
        cores.truncate(waiting.iter().filter(|name| keeps_to_a_core(name)).count());
        // A lane passes through other lanes' benchmarks, which must not clash with themselves.
        if !request.block.is_long() || cores.len() < 2 || !self.apart.is_empty() {
            return Vec::new();
        }
        let taken: Vec<String> = waiting.extract_if(.., |name| keeps_to_a_core(name)).collect();
        let lane = |(place, core): (usize, &usize)| Lane {
            benchmarks: taken.iter().skip(place).step_by(cores.len()).cloned().collect(),
            core: Some(*core),
        };
        cores.iter().enumerate().map(lane).collect()
    }

    fn walk(&self, lane: &Lane, draw: &Draw, request: BlockRequest<'_>) -> Result<Walked> {
        let start = Start { counters: &self.counters, ..self.start(draw.heap_seed) };
        let route =
            Route { sides: &draw.sides, order: &[draw.first, draw.first.other()], start, deadline: request.deadline };
        let (mut paces, mut rng): (_, Rng) = (HashMap::new(), draw.rng.clone());
        let (observed, faults) = self.registry.walk(route, &lane.benchmarks, |pair, name| {
            let (surveyed, mut observed) = (self.registry.get(name), Vec::new());
            let mut before = self.paces.get(name).copied();
            let mut pace = before.map_or_else(|| Pace::choose(pair, &surveyed, false), Ok)?;
            loop {
                paces.insert(name.to_owned(), pace);
                if before.replace(pace).is_none_or(|before| before.threaded != pace.threaded) {
                    log::info!("{name} gets {pace:?}");
                    observed.extend(
                        pace.threaded.then(|| Observation::caveat(Some(name), Some(Metric::Time), Caveat::Threads)),
                    );
                }
                let (counted, counted_pairs) = self.counted(pace, request.block.is_long());
                let timing = Timing {
                    benchmark: name,
                    pace,
                    block: request.block,
                    first: draw.first,
                    core: lane.core,
                    timed: self.settings.wants(&Metric::Time),
                    has_own_measurement: !surveyed.off.wall_time || !surveyed.on.wall_time,
                    shifts_phase: request.has_rare_cost,
                    counted: &counted,
                    counted_pairs,
                    counters: &self.counters,
                };
                if let Some(samples) = timing.run(pair, &mut rng)? {
                    // Threads that were started on one core stay there, so this launch is no good either.
                    if !observed.iter().any(|observation| matches!(observation, Observation::Restart(_))) {
                        observed.extend(samples);
                    }
                    return Ok(observed);
                }
                // What was measured on one core is void now that the benchmark has shown that it uses more.
                observed.push(Observation::Restart(name.to_owned()));
                pace = Pace::choose(pair, &surveyed, true)?;
            }
        })?;
        Ok(Walked { observed, faults, paces })
    }

    /// The metrics to count in a block, besides time, and for how many pairs.
    fn counted(&self, pace: Pace, long: bool) -> (Vec<Metric>, usize) {
        let is_gated = |metric: &Metric| self.settings.criteria.budgets.gates(metric);
        let is_wanted = |metric: &Metric| match long {
            true => is_gated(metric),
            false => self.settings.wants(metric) || (pace.threaded && *metric == Metric::CpuTime),
        };
        let hardware = self.counters.iter().filter(|metric| metric.instrument() == Instrument::Counters).cloned();
        let counted: Vec<Metric> = Instrument::Usage.metrics().chain(hardware).filter(is_wanted).collect();
        let pairs = match counted.iter().any(is_gated) {
            true if long => pace.long_pairs,
            true => pace.pairs,
            false => UNGATED_PAIRS.min(pace.pairs.div_ceil(2)),
        };
        (counted, pairs)
    }
}

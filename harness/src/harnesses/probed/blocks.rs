//! Measures one block of the benchmarks that both sides have, with the sides alive together.

use std::collections::HashMap;

use anyhow::Result;
use fastrand::Rng;
use flagcost_reports::model::{Caveat, Instrument, Metric, Side};

use super::Probed;
use super::lanes::{self, Footprint};
use super::pace::Pace;
use super::pair::Sessions;
use super::registry::Route;
use super::session::Start;
use super::timing::Timing;
use crate::fault::Fault;
use crate::harnesses::BlockRequest;
use crate::layout::Draw;
use crate::observation::{Block, Observation};
use crate::plan::Turns;
use crate::process::{self, accounts, system};

/// Counts that have no budget get this many pairs a block.
const UNGATED_PAIRS: usize = 2;

/// Benchmarks that one pair of processes measures, one after the other.
struct Lane<'a> {
    benchmarks: &'a [String],
    core: Option<usize>,
    draw: &'a Draw,
    block: Block,
}

#[derive(Default)]
struct Walked {
    observed: Vec<Observation>,
    faults: Vec<Fault>,
    paces: HashMap<String, Pace>,
    footprints: HashMap<String, Footprint>,
}

impl Probed {
    pub(super) fn time_shared(&mut self, draw: &Draw, request: BlockRequest<'_>) -> Result<Vec<Observation>> {
        let mut waiting: Vec<String> =
            request.benchmarks.iter().filter(|name| !self.apart.contains(*name)).cloned().collect();
        let mut walks = self.walk_in_lanes(&mut waiting, draw, request)?;
        walks.push(self.walk(&Lane { benchmarks: &waiting, core: None, draw, block: request.block }, request)?);

        let (mut observed, mut faults) = (Vec::new(), Vec::<Fault>::new());
        for walked in walks {
            observed.extend(walked.observed);
            for fault in walked.faults {
                if faults.iter().all(|earlier| earlier.0.benchmark != fault.0.benchmark) {
                    faults.push(fault);
                }
            }
            self.paces.extend(walked.paces);
            self.footprints.extend(walked.footprints);
        }
        observed.extend(self.set_apart(&mut faults, draw)?);
        self.registry.give_up(&faults);
        observed.extend(faults.into_iter().map(Observation::Failure));
        Ok(observed)
    }

    /// Measures the benchmarks of `waiting` that are fit for lanes, and takes them from it.
    fn walk_in_lanes(
        &mut self,
        waiting: &mut Vec<String>,
        draw: &Draw,
        request: BlockRequest<'_>,
    ) -> Result<Vec<Walked>> {
        if self.copies_clash || !self.apart.is_empty() || self.settings.criteria.turns != Turns::Auto {
            return Ok(Vec::new());
        }
        let (cores, mut rest) = (system::lane_cores(), waiting.clone());
        let shares = lanes::share_out(&mut rest, &self.footprints, cores.len(), request.block.is_long());
        let copies = self.draw_copies(request.block, shares.last().map_or(0, |share| share.copy))?;
        let lanes: Vec<Lane<'_>> = (shares.iter().zip(cores))
            .map(|(share, core)| {
                let copy = share.copy.checked_sub(1).map(|copy| (copies[copy].0, &copies[copy].1));
                let (block, draw) = copy.unwrap_or((request.block, draw));
                Lane { benchmarks: &share.benchmarks, core: Some(core), draw, block }
            })
            .collect();
        let walks = self.walk_at_once(&lanes, request)?;
        if self.fails_again(&walks, &lanes, request)? {
            // If the lanes were not the cause, it fails without them too.
            log::info!("a benchmark fails beside its copies, so one pair runs at a time from now on");
            self.copies_clash = true;
            return Ok(Vec::new());
        }
        *waiting = rest;
        Ok(walks.into_iter().map(Walked::beside_copies).collect())
    }

    fn walk_at_once(&self, lanes: &[Lane<'_>], request: BlockRequest<'_>) -> Result<Vec<Walked>> {
        process::in_parallel(lanes, |lane| self.walk(lane, request)).into_iter().collect()
    }

    /// Whether what failed in `walks` does so again when all `lanes` run it. A crash that comes only now and then is no
    /// clash, and stays a failure.
    fn fails_again(&self, walks: &[Walked], lanes: &[Lane<'_>], request: BlockRequest<'_>) -> Result<bool> {
        let has_failed = |name: &&String| {
            walks.iter().flat_map(|walked| &walked.faults).any(|fault| fault.0.benchmark.as_ref() == Some(*name))
        };
        let failed: Vec<String> = self.footprints.keys().filter(has_failed).cloned().collect();
        if failed.is_empty() {
            return Ok(false);
        }
        let lanes: Vec<Lane<'_>> = lanes.iter().map(|lane| Lane { benchmarks: &failed, ..*lane }).collect();
        let again = self.walk_at_once(&lanes, BlockRequest { deadline: None, ..request })?;
        Ok(again.iter().any(|walked| !walked.faults.is_empty()))
    }

    /// The conditions for this many more launches beside `block`. Those beside a long block are the long blocks that
    /// follow it, since each needs a layout of its own.
    fn draw_copies(&mut self, block: Block, copies: usize) -> Result<Vec<(Block, Draw)>> {
        let draw = |copy: usize| {
            let block = if block.is_long() { Block::Long(block.number() + copy) } else { block };
            Ok((block, self.randomiser.draw(block)?))
        };
        (1..=copies).map(draw).collect()
    }

    fn walk(&self, lane: &Lane<'_>, request: BlockRequest<'_>) -> Result<Walked> {
        let Lane { draw, block, .. } = *lane;
        let start = Start { counters: &self.counters, ..self.start(draw.heap_seed) };
        let route =
            Route { sides: &draw.sides, order: &[draw.first, draw.first.other()], start, deadline: request.deadline };
        let (mut paces, mut footprints, mut rng): (_, _, Rng) = (HashMap::new(), HashMap::new(), draw.rng.clone());
        let (observed, faults) = self.registry.walk(route, lane.benchmarks, |pair, name| {
            let (surveyed, mut observed) = (self.registry.get(name), Vec::new());
            let mut before = self.paces.get(name).copied();
            if before.is_none() {
                Side::BOTH.into_iter().for_each(|side| accounts::forget_peak(pair[side].pid()));
            }
            let mut pace = before.map_or_else(|| Pace::choose(pair, &surveyed, false), Ok)?;
            loop {
                if before.replace(pace).is_none_or(|before| before.threaded != pace.threaded) {
                    let footprint = footprint(pair, pace);
                    log::info!("{name} gets {pace:?}, and has {footprint:?}");
                    paces.insert(name.to_owned(), pace);
                    footprints.insert(name.to_owned(), footprint);
                    observed.extend(
                        pace.threaded.then(|| Observation::caveat(Some(name), Some(Metric::Time), Caveat::Threads)),
                    );
                }
                let (counted, counted_pairs) = self.counted(pace, block.is_long());
                let timing = Timing {
                    benchmark: name,
                    pace,
                    block,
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
        Ok(Walked { observed, faults, paces, footprints })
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

impl Walked {
    /// Adds to each fault that it may be a clash between lanes.
    fn beside_copies(mut self) -> Walked {
        for fault in &mut self.faults {
            fault.0.reason += ", while other copies ran. If copies cannot run at once, use --turns never";
        }
        self
    }
}

/// What the sides of `pair` have shown so far. Where the system does not tell, the worst must be assumed.
fn footprint(pair: &Sessions, pace: Pace) -> Footprint {
    let data = Side::BOTH.map(|side| accounts::peak_data(pair[side].pid()).unwrap_or(f64::INFINITY));
    Footprint {
        data: data[0].max(data[1]),
        writes: Side::BOTH.into_iter().any(|side| pair[side].writes_elsewhere()),
        threaded: pace.threaded,
        has_fine_batches: pace.fine.is_some(),
    }
}

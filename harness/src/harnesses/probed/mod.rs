//! Criterion benchmarks, driven through the probe.

mod counting;
mod pace;
mod registry;
mod session;
mod timing;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{Metric, Side, Sides};

use self::pace::Pace;
use self::registry::Registry;
use self::session::Start;
use self::timing::{Timing, USAGE};
use super::{Block, Blocks, Findings, Listed, Runner, Settings};
use crate::instruments::counters;
use crate::layout::Randomiser;
use crate::probe::protocol::Style;

/// Counts that have no budget get this many pairs a block.
const UNGATED_PAIRS: usize = 2;

pub struct Criterion {
    randomiser: Randomiser,
    settings: Settings,
    registry: Registry,
    paces: HashMap<String, Pace>,
    /// The metrics that perf-event counts.
    counters: Vec<Metric>,
}

impl Criterion {
    pub fn new(mut randomiser: Randomiser, settings: Settings) -> Criterion {
        for side in Side::BOTH {
            // Criterion would otherwise ask cargo where the target directory is, in every launch.
            randomiser.sides[side].set("CRITERION_HOME", settings.scratch.join("criterion"));
        }
        Criterion { randomiser, settings, registry: Registry::default(), paces: HashMap::new(), counters: Vec::new() }
    }

    fn start(&self, heap_seed: u64) -> Start<'static> {
        Start { heap_seed, counters: &[], timeout: self.settings.criteria.timeout }
    }

    fn set_paces(&mut self, benchmarks: &[String], threaded: bool, found: &mut Findings) -> Result<()> {
        let draw = self.randomiser.draw(Block::Short(0))?;
        let start = self.start(draw.heap_seed);
        let faults = self.registry.walk(&draw.sides, draw.first, start, benchmarks, |pair, name| {
            let pace = Pace::choose(pair, &self.registry.get(name), threaded)?;
            if pace.threaded {
                found.note(
                    Some(name),
                    Some(Metric::Time),
                    "It uses threads or child processes, so it ran on all cores. See cpu-time too.",
                );
            }
            self.paces.insert(name.to_owned(), pace);
            Ok(())
        })?;
        self.registry.give_up(faults, found);
        Ok(())
    }

    /// The metrics to count in a block, besides time.
    fn counted(&self, pace: Pace, long: bool) -> Vec<Metric> {
        let is_wanted = |metric: &Metric| match long {
            true => self.settings.criteria.budgets.gates(metric),
            false => self.settings.wants(metric) || (pace.threaded && *metric == Metric::CpuTime),
        };
        let hardware = self.counters.iter().filter(|metric| !USAGE.contains(metric)).cloned();
        USAGE.into_iter().chain(hardware).filter(is_wanted).collect()
    }
}

impl Runner for Criterion {
    fn survey(&mut self, found: &mut Findings) -> Result<Sides<Vec<Listed>>> {
        Sides::try_new(|side| self.registry.survey(&self.randomiser.sides[side], side, &self.settings.criteria, found))
    }

    fn prepare(&mut self, benchmarks: &[String], found: &mut Findings) -> Result<Option<Blocks>> {
        for name in benchmarks {
            let surveyed = self.registry.get(name).on;
            match (surveyed.style, surveyed.wall_time) {
                (Style::Custom, false) => found.note(
                    Some(name),
                    None,
                    "Its own measurement is not used. The whole of `iter_custom` is measured, with any set-up inside.",
                ),
                (_, false) => found.note(
                    Some(name),
                    Some(Metric::Time),
                    "Its own measurement is not used. This is the wall time of the same region.",
                ),
                (Style::Custom, true) => {
                    for metric in USAGE.into_iter().chain(counters::HARDWARE).chain([Metric::PeakHeap]) {
                        found.note(
                            Some(name),
                            Some(metric),
                            "It covers the whole of `iter_custom`, with any set-up inside.",
                        );
                    }
                }
                _ => {}
            }
        }
        let wanted = self.settings.wanted(&[&USAGE[..], &counters::HARDWARE, &[Metric::Time]].concat());
        self.counters = counters::available(&wanted, found);
        if !wanted.iter().any(|metric| !counters::HARDWARE.contains(metric) || self.counters.contains(metric)) {
            return Ok(None);
        }
        let timeout = self.settings.criteria.timeout;
        let strata = self.randomiser.match_layouts(|draw| Registry::starts(&draw.sides, timeout), found)?;
        self.set_paces(benchmarks, false, found)?;
        Ok(Some(Blocks { strata, long: true }))
    }

    fn count(&mut self, benchmarks: &[String], found: &mut Findings) -> Result<()> {
        self.count_heap(benchmarks, found)?;
        self.count_instructions(benchmarks, found)
    }

    fn block(&mut self, block: Block, benchmarks: &[String], found: &mut Findings) -> Result<()> {
        let mut draw = self.randomiser.draw(block)?;
        let long = matches!(block, Block::Long(_));
        let start = Start { counters: &self.counters, ..self.start(draw.heap_seed) };
        let mut threaded = Vec::new();
        let faults = self.registry.walk(&draw.sides, draw.first, start, benchmarks, |pair, name| {
            let pace = self.paces[name];
            let counted = self.counted(pace, long);
            let counted_pairs = match counted.iter().any(|metric| self.settings.criteria.budgets.gates(metric)) {
                true if long => pace.long_pairs,
                true => pace.pairs,
                false => UNGATED_PAIRS.min(pace.pairs.div_ceil(2)),
            };
            let timed = self.settings.wants(&Metric::Time);
            let timing = Timing {
                benchmark: name,
                pace,
                long,
                first: draw.first,
                timed,
                counted: &counted,
                counted_pairs,
                counters: &self.counters,
            };
            if timing.run(pair, &mut draw.rng, found)? {
                threaded.push(name.to_owned());
            }
            Ok(())
        })?;
        self.registry.give_up(faults, found);
        // What was measured on one core is void now that the benchmark has shown that it uses more.
        if !threaded.is_empty() {
            self.set_paces(&threaded, true, found)?;
            found.restarted.extend(threaded);
        }
        Ok(())
    }

    fn linking(&self) -> Duration {
        self.randomiser.linking
    }

    fn sample(&mut self, benchmarks: &[String], found: &mut Findings) -> Result<()> {
        self.sample_time(benchmarks, found)
    }
}

//! Measures one round of a target's blocks, and takes in their samples.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{Metric, Sides};

use super::samples::{self, Saved};
use super::target::Target;
use crate::harnesses::{BlockRequest, Harness};
use crate::observation::{Block, Label, Observation, Sample, Values};
use crate::plan::Criteria;
use crate::stats::{MOST_BLOCKS, STRATA};

/// The most launches on one layout.
const MOST_LAUNCHES: usize = 8;
/// A block that may repeat its launch does so until measuring has taken this many times as long as making its layout.
const MEASURING_PER_LAYOUT: u32 = 2;
/// The same for a whole program. Its time is spread over many functions, so its heap matters more than its layout.
const RUNNING_PER_LAYOUT: u32 = 4;
/// From this many blocks on, rounds are drawn out, so that a row does not use up its blocks while there is time left.
const SPARING_FROM: usize = MOST_BLOCKS / 3;

/// A round of short blocks, or one long block.
pub struct Round<'a> {
    pub benchmarks: &'a [String],
    pub is_long: bool,
    /// Whether earlier long blocks suggest a rare cost in these benchmarks.
    pub has_rare_cost: bool,
    /// Whether a block may launch the sides several times.
    pub may_repeat: bool,
    /// This target's share of the time that is left.
    pub share: Duration,
    pub with_one_sided: bool,
    /// No benchmark is begun after this.
    pub deadline: Option<Instant>,
    /// The same, for one that has no block yet.
    pub first_deadline: Option<Instant>,
}

/// A block whose launches are not taken in yet.
struct OpenBlock {
    block: Block,
    benchmarks: Vec<String>,
    observed: Vec<Observation>,
    was_cut_short: bool,
    took: Duration,
}

impl OpenBlock {
    /// The most launches that any of its rows has had.
    fn launches(&self) -> usize {
        let mut launches: HashMap<(&str, &Metric), usize> = HashMap::new();
        for observation in &self.observed {
            if let Observation::Sample(Sample { label, .. }) = observation {
                *launches.entry((&label.benchmark, &label.metric)).or_default() += 1;
            }
        }
        launches.into_values().max().unwrap_or(0)
    }
}

fn is_late(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() > deadline)
}

fn is_upset(observed: &[Observation]) -> bool {
    observed.iter().any(|found| matches!(found, Observation::Failure(_) | Observation::Restart(_)))
}

impl Target {
    /// Measures one long block, or one short block in each stratum.
    pub fn measure(&mut self, round: &Round<'_>, criteria: &Criteria) -> Result<()> {
        let (started, laid_out) = (Instant::now(), self.laying_out());
        let mut benchmarks = round.benchmarks.to_vec();
        let mut open: Vec<OpenBlock> = Vec::new();
        for _ in 0..if round.is_long { 1 } else { STRATA } {
            let block = if round.is_long { Block::Long(self.long.blocks) } else { Block::Short(self.short.blocks) };
            benchmarks.retain(|name| !self.record.has_failed(name));
            let is_first = benchmarks.iter().any(|name| self.attended(name) == 0);
            if is_late(round.deadline) {
                benchmarks.retain(|name| self.attended(name) == 0);
            }
            let mut one_sided: Sides<Vec<String>> = Sides::default();
            if round.with_one_sided && !is_late(round.deadline) {
                self.one_sided_to_time().for_each(|(side, name)| one_sided[side].push(name.clone()));
            }
            if !benchmarks.is_empty() || one_sided != Sides::default() {
                let deadline = if is_first { round.first_deadline } else { round.deadline };
                let has_rare_cost = round.has_rare_cost;
                let request =
                    BlockRequest { block, benchmarks: &benchmarks, one_sided: &one_sided, has_rare_cost, deadline };
                let launched = Instant::now();
                let observed = self.attempt(|runner| runner.block(request))?;
                let is_upset = is_upset(&observed);
                open.push(OpenBlock {
                    block,
                    benchmarks: benchmarks.clone(),
                    observed,
                    was_cut_short: is_late(deadline),
                    took: launched.elapsed(),
                });
                if is_upset || !round.may_repeat {
                    open.drain(..).for_each(|block| self.absorb(block, criteria));
                }
            }
            self.short.blocks += usize::from(!round.is_long);
        }
        if open.len() == STRATA {
            let measured = started.elapsed().saturating_sub(self.laying_out().saturating_sub(laid_out));
            self.launch_again(&mut open, self.length_of(round).saturating_sub(measured), round.deadline)?;
        }
        // A restart voids the first launches of the later blocks too, so it is taken in last.
        open.sort_by_key(|block| is_upset(&block.observed));
        open.into_iter().for_each(|block| self.absorb(block, criteria));
        if round.is_long { &mut self.long } else { &mut self.short }.time += started.elapsed();
        Ok(())
    }

    fn laying_out(&self) -> Duration {
        self.runner.as_ref().map_or(Duration::ZERO, |runner| runner.laying_out())
    }

    /// How long a round that may repeat its launches should measure for.
    fn length_of(&self, round: &Round<'_>) -> Duration {
        let layouts = self.laying_out() / self.short.blocks as u32 * STRATA as u32;
        let is_program = self.harness.is_some_and(Harness::is_whole_runs);
        let worth_layouts = layouts * if is_program { RUNNING_PER_LAYOUT } else { MEASURING_PER_LAYOUT };
        let blocks = round.benchmarks.iter().map(|name| self.attended(name)).max().unwrap_or(0);
        let rounds_left = (MOST_BLOCKS.saturating_sub(blocks) / STRATA).max(1) as u32;
        if blocks < SPARING_FROM { worth_layouts } else { worth_layouts.max(round.share / rounds_left) }
    }

    /// Adds launches to a round's blocks for about this much `more` time.
    ///
    /// Two processes of one layout differ too. The blocks take their launches in turn, so that each meets more states of
    /// the machine, and all strata meet the same.
    fn launch_again(&mut self, blocks: &mut [OpenBlock], more: Duration, deadline: Option<Instant>) -> Result<()> {
        let until = Instant::now() + more;
        for _ in 1..MOST_LAUNCHES {
            if Instant::now() >= until || is_late(deadline) || blocks[0].launches() >= MOST_LAUNCHES {
                break;
            }
            for OpenBlock { block, benchmarks, observed, took, .. } in &mut *blocks {
                let (launched, one_sided) = (Instant::now(), &Sides::default());
                let request = BlockRequest { block: *block, benchmarks, one_sided, has_rare_cost: false, deadline };
                observed.extend(self.attempt(|runner| runner.block(request))?);
                *took += launched.elapsed();
                if is_upset(observed) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Takes in one block, with the pairs of all its launches pooled.
    fn absorb(
        &mut self,
        OpenBlock { block, benchmarks, observed, was_cut_short, took }: OpenBlock,
        criteria: &Criteria,
    ) {
        let Some(design) = self.design else { return };
        let mut pooled: BTreeMap<(String, Metric, usize), Sample> = BTreeMap::new();
        let mut restarted = HashSet::new();
        for observation in observed {
            match observation {
                Observation::Sample(sample) => {
                    let key = (sample.label.benchmark.clone(), sample.label.metric.clone(), sample.block);
                    match (pooled.get_mut(&key).map(|earlier| &mut earlier.values), &sample.values) {
                        (Some(Values::Pairs(earlier)), Values::Pairs(more)) => earlier.extend(more),
                        _ => _ = pooled.insert(key, sample),
                    }
                }
                Observation::Restart(name) => _ = restarted.insert(name),
                other => self.record.add(other),
            }
        }
        let sampled: HashSet<&String> = pooled.keys().map(|(name, ..)| name).collect();
        if block.is_long() {
            let last = pooled.keys().map(|(.., number)| *number).max();
            self.long.blocks = last.unwrap_or(block.number()) + 1;
        }
        let attending: Vec<&String> =
            benchmarks.iter().filter(|name| !block.is_long() && (!was_cut_short || sampled.contains(name))).collect();
        for name in &attending {
            let spent = self.attended.entry(name.to_string()).or_default();
            spent.blocks += 1;
            spent.time += took / attending.len() as u32;
        }
        self.attended.retain(|name, _| !restarted.contains(name));
        let mut saved: Vec<Saved> =
            restarted.iter().flat_map(|name| self.samples.voiding(name, block.number())).collect();
        saved.extend(pooled.into_values().filter(|sample| !restarted.contains(&sample.label.benchmark)).map(
            |sample| {
                let Label { benchmark, metric, .. } = &sample.label;
                Saved { method: samples::method(&sample, design, criteria.is_gated(metric, benchmark)), sample }
            },
        ));
        saved.iter().for_each(|saved| self.samples.add(saved));
        self.unsaved.extend(saved);
    }
}

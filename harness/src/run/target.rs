//! One executable under measurement: its runner, and all that the stages have returned for it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{ExpectedRows, Metric, Noise, Side, Sides};

use super::inventory::Inventory;
use super::record::Record;
use super::samples::{self, Samples, Saved};
use crate::fault::Fault;
use crate::harnesses::{BlockRequest, Design, Harness, Listing, Runner};
use crate::observation::{Block, Label, Observation, Sample, Values};
use crate::plan::Criteria;
use crate::process;
use crate::stats::{FIRST_FULL_LOOK, STRATA, Series};

/// The most launches on one layout.
const MOST_LAUNCHES: usize = 8;
/// A block that may repeat its launch does so until measuring has taken this many times as long as linking.
const MEASURING_PER_LINK: u32 = 2;

#[derive(Default)]
pub struct Target {
    pub name: String,
    /// `None` for what is counted without running.
    pub harness: Option<&'static Harness>,
    /// `None` too once it has failed as a whole.
    runner: Option<Box<dyn Runner>>,
    pub inventory: Inventory,
    pub expected: Vec<ExpectedRows>,
    pub record: Record,
    pub samples: Samples,
    /// Samples that are not saved yet.
    pub unsaved: Vec<Saved>,
    /// Both sides are one program, so nothing is timed.
    pub is_identical: bool,
    /// Whether this run times its one-sided benchmarks. Of several shards, only one does.
    pub times_one_sided: bool,
    design: Option<Design>,
    /// How many short blocks each benchmark has had since it last started afresh.
    attended: HashMap<String, usize>,
    pub short: Spent,
    pub long: Spent,
}

/// The blocks of one kind so far.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub blocks: usize,
    pub time: Duration,
}

/// A round of short blocks, or one long block.
pub struct Round<'a> {
    pub benchmarks: &'a [String],
    pub is_long: bool,
    /// Whether earlier long blocks suggest a rare cost in these benchmarks.
    pub has_rare_cost: bool,
    /// Whether a block may launch the sides several times.
    pub may_repeat: bool,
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
}

fn is_late(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() > deadline)
}

fn is_upset(observed: &[Observation]) -> bool {
    observed.iter().any(|found| matches!(found, Observation::Failure(_) | Observation::Restart(_)))
}

impl Target {
    pub fn new(name: &str, harness: &'static Harness, runner: Box<dyn Runner>) -> Target {
        Target { name: name.to_owned(), harness: Some(harness), runner: Some(runner), ..Target::default() }
    }

    /// A target that runs nothing, with rows that are already counted.
    pub fn counted(name: &str, expected: Vec<ExpectedRows>, observed: Vec<Observation>) -> Target {
        let mut target = Target { name: name.to_owned(), expected, ..Target::default() };
        target.record.extend(observed);
        target
    }

    /// Lets the runner do `work`. If that fails, the target is given up and the others go on.
    pub fn attempt<T: Default>(&mut self, work: impl FnOnce(&mut dyn Runner) -> Result<T>) -> Result<T> {
        let done = self.runner.as_mut().map(|runner| work(runner.as_mut())).transpose();
        process::check_interrupt()?;
        Ok(done.map(Option::unwrap_or_default).unwrap_or_else(|error| {
            self.record.add(Observation::Failure(Fault::from_error(error)));
            self.runner = None;
            T::default()
        }))
    }

    /// Lists the sides that are `present`, and works out which rows to expect.
    pub fn list(
        &mut self,
        present: Sides<bool>,
        criteria: &Criteria,
        places: &mut dyn Iterator<Item = bool>,
    ) -> Result<()> {
        let (Some(runner), Some(harness)) = (&mut self.runner, self.harness) else { return Ok(()) };
        let listings = Sides::try_new(|side| {
            let listed = if present[side] { runner.list(side) } else { Ok(Listing::default()) };
            let cut_short = |error| Listing { faults: vec![Fault::from_error(error).on(side)], ..Listing::default() };
            process::check_interrupt().map(|()| listed.unwrap_or_else(cut_short))
        })?;
        self.inventory = Inventory::new(&self.name, listings.map(|listing| listing), places);
        for Listing { faults, observed, .. } in [listings.off, listings.on] {
            self.record.extend(faults.into_iter().map(Observation::Failure).chain(observed));
        }
        // A harness that cannot even list its benchmarks without an instrument still owes that instrument's rows.
        let unlisted = self.record.unavailable.keys().filter(|_| self.inventory.shared() == 0);
        let owed = |(metric, _): &(Metric, String)| ExpectedRows {
            target: self.name.clone(),
            metric: metric.clone(),
            gated: criteria.budgets.gates(metric),
            ..ExpectedRows::default()
        };
        self.expected =
            unlisted.map(owed).chain(self.inventory.expected(&self.name, harness.instruments, criteria)).collect();
        self.record.extend(self.inventory.unavailable(harness.name, harness.instruments, criteria));
        Ok(())
    }

    /// Gets ready for blocks, and takes the counts that need none.
    pub fn prepare(&mut self) -> Result<()> {
        let benchmarks = self.working();
        let has_work = !benchmarks.is_empty() || self.one_sided_to_time().next().is_some();
        if has_work && !self.is_identical {
            let prepared = self.attempt(|runner| runner.prepare(&benchmarks))?;
            self.design = prepared.design;
            self.record.extend(prepared.observed);
        }
        if !benchmarks.is_empty() {
            let counted = self.attempt(|runner| runner.count(&benchmarks))?;
            self.record.extend(counted);
        }
        Ok(())
    }

    /// Whether it can still measure blocks.
    pub fn has_blocks(&self) -> bool {
        self.design.is_some() && self.runner.is_some()
    }

    /// This run's benchmarks that have not failed.
    pub fn working(&self) -> Vec<String> {
        self.inventory.ours.iter().filter(|name| !self.record.has_failed(name)).cloned().collect()
    }

    pub fn attended(&self, benchmark: &str) -> usize {
        self.attended.get(benchmark).copied().unwrap_or(0)
    }

    fn one_sided_to_time(&self) -> impl Iterator<Item = (Side, &String)> {
        let all = self.inventory.one_sided.iter().filter(|alone| self.times_one_sided && alone.time.is_some());
        all.map(|alone| (alone.side, &alone.benchmark)).filter(|(_, name)| !self.record.has_failed(name))
    }

    /// The fewest blocks that any of its one-sided benchmarks has.
    pub fn one_sided_blocks(&self) -> Option<usize> {
        self.one_sided_to_time().map(|(_, name)| self.samples.one_sided_blocks(name)).min()
    }

    /// The series whose rows stand.
    pub fn series(&self) -> impl Iterator<Item = (&Label, &Series)> {
        self.samples.series().filter(|(label, _)| self.record.stands(&label.benchmark, &label.metric))
    }

    /// The rows that will have an interval, measured yet or not. They share alpha from the start.
    pub fn with_intervals(&self) -> HashSet<(&str, &Metric)> {
        let in_blocks = |rows: &&ExpectedRows| !rows.elsewhere && rows.metric.description().noise != Noise::Exact;
        let expected = self.expected.iter().filter(in_blocks);
        let expected = expected.flat_map(|rows| rows.benchmarks.iter().map(|name| (name.as_str(), &rows.metric)));
        let varying = self.record.counts().filter(|count| !count.is_exact()).map(|count| &count.label);
        let measured =
            self.series().map(|(label, _)| label).chain(varying).map(|label| (label.benchmark.as_str(), &label.metric));
        expected
            .filter(|(name, metric)| self.design.is_some() && self.record.stands(name, metric))
            .chain(measured)
            .collect()
    }

    /// Measures one long block, or one short block in each stratum.
    pub fn measure(&mut self, round: &Round<'_>, criteria: &Criteria) -> Result<()> {
        let (started, linked) = (Instant::now(), self.linking());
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
                let observed = self.attempt(|runner| runner.block(request))?;
                let is_upset = is_upset(&observed);
                open.push(OpenBlock {
                    block,
                    benchmarks: benchmarks.clone(),
                    observed,
                    was_cut_short: is_late(deadline),
                });
                if is_upset || !round.may_repeat {
                    open.drain(..).for_each(|block| self.absorb(block, criteria));
                }
            }
            if round.is_long { &mut self.long } else { &mut self.short }.blocks += 1;
        }
        if open.len() == STRATA {
            let measured = started.elapsed().saturating_sub(self.linking().saturating_sub(linked));
            self.launch_again(&mut open, measured, round.deadline)?;
        }
        // A restart voids the first launches of the later blocks too, so it is taken in last.
        open.sort_by_key(|block| is_upset(&block.observed));
        open.into_iter().for_each(|block| self.absorb(block, criteria));
        if round.is_long { &mut self.long } else { &mut self.short }.time += started.elapsed();
        Ok(())
    }

    fn linking(&self) -> Duration {
        self.runner.as_ref().map_or(Duration::ZERO, |runner| runner.linking())
    }

    /// Adds launches to a round's blocks, whose first ones took the time `measured`.
    ///
    /// Two processes of one layout differ too, and a launch costs less than a link. The blocks take their launches in
    /// turn, so that each meets more states of the machine, and all strata meet the same.
    fn launch_again(&mut self, blocks: &mut [OpenBlock], measured: Duration, deadline: Option<Instant>) -> Result<()> {
        let links = self.linking() / (self.short.blocks + self.long.blocks) as u32 * blocks.len() as u32;
        let until = Instant::now() + (links * MEASURING_PER_LINK).saturating_sub(measured);
        for _ in 1..MOST_LAUNCHES {
            if Instant::now() >= until || is_late(deadline) {
                break;
            }
            for OpenBlock { block, benchmarks, observed, .. } in &mut *blocks {
                let one_sided = &Sides::default();
                let request = BlockRequest { block: *block, benchmarks, one_sided, has_rare_cost: false, deadline };
                observed.extend(self.attempt(|runner| runner.block(request))?);
                if is_upset(observed) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Takes in one block, with the pairs of all its launches pooled.
    fn absorb(&mut self, OpenBlock { block, benchmarks, observed, was_cut_short }: OpenBlock, criteria: &Criteria) {
        let Some(design) = self.design else { return };
        let mut pooled: BTreeMap<(String, Metric), Sample> = BTreeMap::new();
        let mut restarted = HashSet::new();
        for observation in observed {
            match observation {
                Observation::Sample(sample) => {
                    let key = (sample.label.benchmark.clone(), sample.label.metric.clone());
                    match (pooled.get_mut(&key).map(|earlier| &mut earlier.values), &sample.values) {
                        (Some(Values::Pairs(earlier)), Values::Pairs(more)) => earlier.extend(more),
                        _ => _ = pooled.insert(key, sample),
                    }
                }
                Observation::Restart(name) => _ = restarted.insert(name),
                other => self.record.add(other),
            }
        }
        let sampled: HashSet<&String> = pooled.keys().map(|(name, _)| name).collect();
        for name in benchmarks.iter().filter(|name| !block.is_long() && (!was_cut_short || sampled.contains(name))) {
            *self.attended.entry(name.clone()).or_default() += 1;
        }
        self.attended.retain(|name, _| !restarted.contains(name));
        let mut saved: Vec<Saved> =
            restarted.iter().flat_map(|name| self.samples.voiding(name, block.number())).collect();
        saved.extend(pooled.into_values().filter(|sample| !restarted.contains(&sample.label.benchmark)).map(
            |sample| {
                let Label { benchmark, metric, .. } = &sample.label;
                Saved { method: samples::method(metric, design, criteria.is_gated(metric, benchmark)), sample }
            },
        ));
        saved.iter().for_each(|saved| self.samples.add(saved));
        self.unsaved.extend(saved);
    }

    /// Roughly how long its blocks will take until the first full look.
    pub fn until_full_look(&self) -> Duration {
        self.short.time / self.short.blocks.max(1) as u32 * FIRST_FULL_LOOK.saturating_sub(self.short.blocks) as u32
    }

    /// Whether its one-sided benchmarks should join the next round. Once they have an interval, they join only now and
    /// then, so that they still see the same stretch of the machine's time as the others.
    pub fn one_sided_are_due(&self) -> bool {
        self.one_sided_blocks().is_some_and(|blocks| blocks < FIRST_FULL_LOOK.max(self.short.blocks / STRATA))
    }
}

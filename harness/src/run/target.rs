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
        let started = Instant::now();
        let mut benchmarks = round.benchmarks.to_vec();
        for _ in 0..if round.is_long { 1 } else { STRATA } {
            let block = if round.is_long { Block::Long(self.long.blocks) } else { Block::Short(self.short.blocks) };
            benchmarks.retain(|name| !self.record.has_failed(name));
            let is_late = |deadline: Option<Instant>| deadline.is_some_and(|deadline| Instant::now() > deadline);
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
                let request = BlockRequest {
                    block,
                    benchmarks: &benchmarks,
                    one_sided: &one_sided,
                    has_rare_cost: round.has_rare_cost,
                    deadline,
                };
                let observed = self.launch(request, round.may_repeat)?;
                self.absorb(observed, request, is_late(deadline), criteria);
            }
            if round.is_long { &mut self.long } else { &mut self.short }.blocks += 1;
        }
        if round.is_long { &mut self.long } else { &mut self.short }.time += started.elapsed();
        Ok(())
    }

    /// Launches the sides for one block. Two processes of one layout differ too, and a launch costs less than a link.
    fn launch(&mut self, request: BlockRequest<'_>, may_repeat: bool) -> Result<Vec<Observation>> {
        let linking = |target: &Target| target.runner.as_ref().map_or(Duration::ZERO, |runner| runner.linking());
        let (started, linked) = (Instant::now(), linking(self));
        let mut observed = self.attempt(|runner| runner.block(request))?;
        let again = BlockRequest { one_sided: &Sides::default(), ..request };
        for _ in 1..if may_repeat { MOST_LAUNCHES } else { 1 } {
            let measuring = started.elapsed().saturating_sub(linking(self).saturating_sub(linked));
            let one_link = linking(self) / (self.short.blocks + self.long.blocks + 1) as u32;
            let is_upset =
                observed.iter().any(|found| matches!(found, Observation::Failure(_) | Observation::Restart(_)));
            if is_upset || measuring >= one_link * MEASURING_PER_LINK {
                break;
            }
            observed.extend(self.attempt(|runner| runner.block(again))?);
        }
        Ok(observed)
    }

    /// Takes in one block, with the pairs of all its launches pooled.
    fn absorb(
        &mut self,
        observed: Vec<Observation>,
        request: BlockRequest<'_>,
        was_cut_short: bool,
        criteria: &Criteria,
    ) {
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
        for name in request
            .benchmarks
            .iter()
            .filter(|name| !request.block.is_long() && (!was_cut_short || sampled.contains(name)))
        {
            *self.attended.entry(name.clone()).or_default() += 1;
        }
        self.attended.retain(|name, _| !restarted.contains(name));
        let mut saved: Vec<Saved> =
            restarted.iter().flat_map(|name| self.samples.voiding(name, request.block.number())).collect();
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

//! One executable under measurement: its runner, and all that the stages have returned for it.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{ExpectedRows, Metric, Noise, Side, Sides};

use super::inventory::Inventory;
use super::record::Record;
use super::samples::{Samples, Saved};
use crate::executable::Product;
use crate::fault::Fault;
use crate::harnesses::{Design, Harness, Listing, Runner};
use crate::instruments::witness::Witness;
use crate::observation::{Label, Observation};
use crate::plan::Criteria;
use judge::{FEWEST_BLOCKS, FEWEST_LAUNCHES, Series};
use layout::STRATA;

#[derive(Default)]
pub struct Target {
    pub name: String,
    /// `None` for what is counted without running.
    pub harness: Option<&'static Harness>,
    /// `None` too once it has failed as a whole.
    pub(super) runner: Option<Box<dyn Runner>>,
    pub inventory: Inventory,
    /// What was built for each side, and runs in its processes.
    pub products: Sides<Vec<Product>>,
    pub for_heap: Sides<Option<Product>>,
    pub expected: Vec<ExpectedRows>,
    pub record: Record,
    pub samples: Samples,
    /// Samples that are not saved yet.
    pub unsaved: Vec<Saved>,
    /// Both sides are one program, so nothing is timed.
    pub is_identical: bool,
    /// Whether this run times its one-sided benchmarks. Of several shards, only one does.
    pub times_one_sided: bool,
    pub(super) design: Option<Design>,
    /// The launches that each benchmark has had since it last started afresh, and its share of their time.
    pub(super) launches: HashMap<String, Spent>,
    pub(super) blocks: Spent,
    pub(super) watches: Spent,
    pub(super) watched: HashSet<String>,
    /// The rows of which a watch gave nothing whole, and which another would not help.
    pub(super) unwatchable: HashSet<(String, Metric)>,
}

/// How many of something there have been, and what they took.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub count: usize,
    pub time: Duration,
    pub last: Duration,
}

impl Spent {
    pub fn add(&mut self, took: Duration) {
        *self = Spent { count: self.count + 1, time: self.time + took, last: took };
    }

    pub fn each(self) -> Duration {
        self.time / self.count.max(1) as u32
    }
}

fn list(runner: &mut dyn Runner, present: Sides<bool>, witnesses: Sides<Option<&Witness>>) -> Result<Sides<Listing>> {
    let plain = runner.sides().cloned();
    for side in Side::BOTH {
        witnesses[side]
            .zip(runner.sides())
            .into_iter()
            .for_each(|(witness, sides)| witness.watch_files(&mut sides[side]));
    }
    let listings = Sides::try_new(|side| {
        let listed = if present[side] { runner.list(side) } else { Ok(Listing::default()) };
        let cut_short = |error| Listing { faults: vec![Fault::from_error(error).on(side)], ..Listing::default() };
        process::check_interrupt().map(|()| listed.unwrap_or_else(cut_short))
    });
    runner.sides().zip(plain).into_iter().for_each(|(sides, plain)| *sides = plain);
    listings
}

impl Target {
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

    /// The target for an executable, with the sides that are `present` listed before their `witnesses`, and the rows to
    /// expect of it. Its `harness`, or the one that the listing shows it to need, gets its runner from `open`.
    pub fn listed(
        name: &str,
        harness: &'static Harness,
        mut open: impl FnMut(&Harness) -> Result<Box<dyn Runner>>,
        present: Sides<bool>,
        witnesses: Sides<Option<&Witness>>,
        criteria: &Criteria,
        places: &mut dyn Iterator<Item = bool>,
    ) -> Result<Target> {
        let mut runner = open(harness)?;
        let listings = list(runner.as_mut(), present, witnesses)?;
        // A fault stands, whatever the harness.
        if let Some(next) =
            runner.successor().filter(|_| listings.off.faults.is_empty() && listings.on.faults.is_empty())
        {
            log::info!("{name} is run as `{}` after all, by what its listing showed", next.name);
            return Target::listed(name, next, open, present, witnesses, criteria, places);
        }
        let (inventory, mut record) =
            (Inventory::new(name, listings.map(|listing| listing), places), Record::default());
        for Listing { faults, observed, .. } in [listings.off, listings.on] {
            record.extend(faults.into_iter().map(Observation::Failure).chain(observed));
        }
        // A harness that cannot even list its benchmarks without an instrument still owes that instrument's rows.
        let unlisted = record.unavailable.keys().filter(|_| inventory.shared() == 0);
        let owed = |(metric, _): &(Metric, String)| ExpectedRows {
            target: name.to_owned(),
            metric: metric.clone(),
            gated: criteria.budgets.gates(metric),
            ..ExpectedRows::default()
        };
        let expected = unlisted.map(owed).chain(inventory.expected(name, harness.instruments, criteria)).collect();
        record.extend(inventory.unavailable(harness.name, harness.instruments, criteria));
        let (name, harness, runner) = (name.to_owned(), Some(harness), Some(runner));
        Ok(Target { name, harness, runner, inventory, expected, record, ..Target::default() })
    }

    /// Gets ready for blocks, and takes the counts that need none.
    pub fn prepare(&mut self) -> Result<()> {
        if let Some(sides) = self.runner.as_mut().and_then(|runner| runner.sides()) {
            for side in Side::BOTH {
                (sides[side].products, sides[side].for_heap) =
                    (self.products[side].clone(), self.for_heap[side].clone());
            }
        }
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

    /// The launches a side without which none of its rows passes.
    pub fn fewest_launches(&self) -> usize {
        self.design.map_or(FEWEST_LAUNCHES, |design| design.fewest_launches)
    }

    /// Whether it can still measure blocks.
    pub fn has_blocks(&self) -> bool {
        self.design.is_some() && self.runner.is_some()
    }

    /// This run's benchmarks that have not failed.
    pub fn working(&self) -> Vec<String> {
        self.inventory.ours.iter().filter(|name| !self.record.has_failed(name)).cloned().collect()
    }

    /// How many launches `benchmark` has had.
    pub fn attended(&self, benchmark: &str) -> usize {
        self.launches.get(benchmark).map_or(0, |spent| spent.count)
    }

    pub(super) fn one_sided_to_time(&self) -> impl Iterator<Item = (Side, &String)> {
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

    /// Roughly how long a watch of `benchmark` takes, for both sides.
    pub fn watch_time(&self, benchmark: &str) -> Duration {
        self.runner.as_ref().map_or(Duration::ZERO, |runner| 2 * runner.watch_length(benchmark))
    }

    /// Whether its one-sided benchmarks should join the next round. Once they have an interval, they join only now and
    /// then, so that they still see the same stretch of the machine's time as the others.
    pub fn one_sided_are_due(&self) -> bool {
        self.one_sided_blocks().is_some_and(|blocks| blocks < FEWEST_BLOCKS.max(self.blocks.count / STRATA))
    }
}

//! One executable under measurement: its runner, and all that the stages have returned for it.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{ExpectedRows, Metric, Noise, Side, Sides};

use super::inventory::Inventory;
use super::record::Record;
use super::samples::{Samples, Saved};
use crate::fault::Fault;
use crate::harnesses::{Design, Harness, Listing, Runner};
use crate::observation::{Label, Observation};
use crate::plan::Criteria;
use crate::process;
use crate::stats::{FIRST_FULL_LOOK, STRATA, Series};

#[derive(Default)]
pub struct Target {
    pub name: String,
    /// `None` for what is counted without running.
    pub harness: Option<&'static Harness>,
    /// `None` too once it has failed as a whole.
    pub(super) runner: Option<Box<dyn Runner>>,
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
    pub(super) design: Option<Design>,
    /// The short blocks that each benchmark has had since it last started afresh, and its share of their time.
    pub(super) attended: HashMap<String, Spent>,
    pub short: Spent,
    pub long: Spent,
}

/// The blocks of one kind so far.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub blocks: usize,
    pub time: Duration,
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
        self.attended.get(benchmark).map_or(0, |spent| spent.blocks)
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

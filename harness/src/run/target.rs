//! One executable under measurement: its runner, and the series that its samples have grown into.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{Metric, Row, Sides};

use super::rows;
use super::terms::Terms;
use crate::fault::Fault;
use crate::harnesses::{Block, Blocks, Findings, Label, Runner, Sample, Values};
use crate::plan::Criteria;
use crate::process;
use crate::stats::{Caveat, FIRST_LOOK, Judged, Method, Need, STRATA, Scale, Series};

/// No interval of a measured ratio is narrower than this on either side.
const RESOLUTION: f64 = 0.001;
/// The most launches on one layout.
const MOST_LAUNCHES: usize = 8;

pub struct Target {
    pub name: String,
    /// `None` once it has failed as a whole, and for what is counted without running.
    runner: Option<Box<dyn Runner>>,
    pub found: Findings,
    /// Those that both sides have, and that are this run's to measure.
    pub benchmarks: Vec<String>,
    blocks: Option<Blocks>,
    /// The benchmarks that are waiting for their first block.
    unstarted: Vec<String>,
    series: BTreeMap<(String, Metric), (Label, Series)>,
    /// Samples that are not saved yet.
    pub unsaved: Vec<Sample>,
    short_blocks: usize,
    long_blocks: usize,
    pub spent_on_short: Duration,
    pub spent_on_long: Duration,
}

/// The benchmarks of a target that are not settled.
#[derive(Default)]
pub struct Needs {
    pub blocks: Vec<String>,
    pub long_block: Vec<String>,
    /// Whether any lacks its first look or its first long block, without which it has no verdict.
    pub is_essential: bool,
    /// Whether any has a rare cost that is suspected and not yet measured.
    pub is_suspected: bool,
    pub open_rows: usize,
    /// How many times the blocks so far it would take to settle all.
    pub shortfall: f64,
}

impl Target {
    pub fn new(name: &str, runner: Option<Box<dyn Runner>>, found: Findings) -> Target {
        Target {
            name: name.to_owned(),
            runner,
            found,
            benchmarks: Vec::new(),
            blocks: None,
            unstarted: Vec::new(),
            series: BTreeMap::new(),
            unsaved: Vec::new(),
            short_blocks: 0,
            long_blocks: 0,
            spent_on_short: Duration::ZERO,
            spent_on_long: Duration::ZERO,
        }
    }

    /// Lets the runner do `work`. If that fails, the target is given up and the others go on.
    pub fn attempt<T>(&mut self, work: impl FnOnce(&mut dyn Runner, &mut Findings) -> Result<T>) -> Result<Option<T>> {
        let done = self.runner.as_deref_mut().map(|runner| work(runner, &mut self.found)).transpose();
        process::check_interrupt()?;
        Ok(done.unwrap_or_else(|error| {
            self.found.fail(Fault::from_error(error));
            self.runner = None;
            None
        }))
    }

    /// Gets ready for blocks, and takes the counts that need none.
    pub fn prepare(&mut self) -> Result<()> {
        self.unstarted = self.working();
        if !self.unstarted.is_empty() {
            let benchmarks = self.working();
            self.blocks = self.attempt(|runner, found| runner.prepare(&benchmarks, found))?.flatten();
            let benchmarks = self.working();
            self.attempt(|runner, found| runner.count(&benchmarks, found))?;
        }
        Ok(())
    }

    /// Whether its rows were watched for rare costs.
    pub fn was_watched(&self) -> bool {
        self.long_blocks > 0
    }

    /// Whether a benchmark is still without a block, and so without a row.
    pub fn has_unstarted(&self) -> bool {
        self.blocks.is_some() && self.runner.is_some() && self.unstarted.iter().any(|name| !self.found.has_failed(name))
    }

    /// The benchmarks that have not failed.
    fn working(&self) -> Vec<String> {
        self.benchmarks.iter().filter(|name| !self.found.has_failed(name)).cloned().collect()
    }

    /// Measures one round of short blocks, which is one block in each stratum. Stops at `deadline`, once each has a block.
    pub fn short_round(&mut self, benchmarks: &[String], criteria: &Criteria, deadline: Option<Instant>) -> Result<()> {
        let mut benchmarks = benchmarks.to_vec();
        for _ in 0..STRATA {
            let is_first = benchmarks.iter().any(|name| self.unstarted.contains(name));
            if !benchmarks.is_empty() && (is_first || deadline.is_none_or(|deadline| Instant::now() < deadline)) {
                let (spent, restarted) = self.measure(Block::Short(self.short_blocks), &benchmarks, criteria)?;
                self.spent_on_short += spent;
                // One that starts afresh waits for the next round, so that its first block is in the first stratum.
                benchmarks.retain(|name| !self.found.has_failed(name) && !restarted.contains(name));
            }
            self.short_blocks += 1;
        }
        Ok(())
    }

    pub fn long_block(&mut self, benchmarks: &[String], criteria: &Criteria) -> Result<()> {
        let (spent, _) = self.measure(Block::Long(self.long_blocks), benchmarks, criteria)?;
        self.spent_on_long += spent;
        self.long_blocks += 1;
        Ok(())
    }

    fn measure(&mut self, block: Block, benchmarks: &[String], criteria: &Criteria) -> Result<(Duration, Vec<String>)> {
        let started = Instant::now();
        self.launch(block, benchmarks)?;
        for sample in self.found.take_block() {
            self.absorb(&sample, criteria);
            self.unsaved.push(sample);
        }
        let restarted = std::mem::take(&mut self.found.restarted);
        self.series.retain(|(name, _), (label, _)| {
            !restarted.contains(name) && !self.found.has_failed(name) && !self.found.lacks(label)
        });
        self.unstarted.retain(|name| !benchmarks.contains(name));
        self.unstarted.extend(restarted.iter().cloned());
        Ok((started.elapsed(), restarted))
    }

    /// Launches both sides for one block. Rows that are open after their first look are noisy ones, and two processes
    /// of one layout differ too, so they get more launches until those have taken as long as linking a layout does.
    fn launch(&mut self, block: Block, benchmarks: &[String]) -> Result<()> {
        let linking = |target: &Target| target.runner.as_ref().map_or(Duration::ZERO, |runner| runner.linking());
        let (started, linked, failures) = (Instant::now(), linking(self), self.found.failed.len());
        let is_past_first_look = self.series.values().all(|(_, series)| series.blocks().len() >= FIRST_LOOK);
        let may_repeat = matches!(block, Block::Short(_)) && is_past_first_look && !self.has_unstarted();
        for _ in 0..if may_repeat { MOST_LAUNCHES } else { 1 } {
            self.attempt(|runner, found| runner.block(block, benchmarks, found))?;
            let measuring = started.elapsed().saturating_sub(linking(self).saturating_sub(linked));
            let layouts = (self.short_blocks + self.long_blocks + 1) as u32;
            let is_upset = self.found.failed.len() > failures || !self.found.restarted.is_empty();
            if is_upset || measuring >= linking(self) / layouts {
                break;
            }
        }
        Ok(())
    }

    fn absorb(&mut self, Sample { label, values }: &Sample, criteria: &Criteria) {
        let Some(blocks) = self.blocks else { return };
        let is_count = matches!(
            label.metric,
            Metric::PageFaults | Metric::ContextSwitches | Metric::BranchMisses | Metric::CacheMisses
        );
        let method = Method {
            scale: if is_count { Scale::Difference } else { Scale::Ratio },
            strata: blocks.strata,
            watched: blocks.long
                && (label.metric == Metric::Time || criteria.budgets.limit(&label.metric, &label.benchmark).is_some()),
            resolution: if matches!(label.metric, Metric::Figure(_)) { 0.0 } else { RESOLUTION },
        };
        let (_, series) = self
            .series
            .entry((label.benchmark.clone(), label.metric.clone()))
            .or_insert_with(|| (label.clone(), Series::new(method)));
        match values {
            Values::Pairs(pairs) => {
                series.add_block(&pairs.iter().map(|pair| rows::as_cost(label, *pair)).collect::<Vec<_>>())
            }
            Values::LongPairs(pairs) if method.watched => series.add_long_block(pairs),
            Values::LongAverages { median, mean } if method.watched => series.add_averages(*median, *mean),
            _ => {}
        }
    }

    /// Its rows that have intervals, and so take a share of the error rate.
    pub fn with_intervals(&self) -> impl Iterator<Item = &Label> {
        let varying = self.found.counts.iter().filter(|count| !count.is_exact());
        self.series.values().map(|(label, _)| label).chain(varying.map(|count| &count.label))
    }

    /// How long its blocks have taken.
    pub fn spent(&self) -> Duration {
        self.spent_on_short + self.spent_on_long
    }

    fn judged(&self, terms: Terms<'_>) -> impl Iterator<Item = (&Label, &Series, Judged)> {
        let started = self.series.values().filter(|(_, series)| !series.blocks().is_empty());
        started.map(move |(label, series)| (label, series, series.judge(terms.goal(label))))
    }

    pub fn needs(&self, terms: Terms<'_>) -> Needs {
        let mut needs = Needs::default();
        if self.runner.is_none() || self.blocks.is_none() {
            return needs;
        }
        let add =
            |list: &mut Vec<String>, name: &String| list.extend((list.last() != Some(name)).then(|| name.clone()));
        for (label, _, judged) in self.judged(terms) {
            judged.need.blocks.then(|| add(&mut needs.blocks, &label.benchmark));
            judged.need.long_block.then(|| add(&mut needs.long_block, &label.benchmark));
            needs.open_rows += usize::from(judged.need != Need::default());
            match judged.caveat {
                Some(Caveat::NoLook | Caveat::Unwatched) => needs.is_essential = true,
                Some(Caveat::Suspected(_)) => needs.is_suspected = true,
                Some(Caveat::Open(times)) if judged.need.blocks => needs.shortfall = needs.shortfall.max(times),
                _ => {}
            }
        }
        for name in self.unstarted.iter().filter(|name| !self.found.has_failed(name)) {
            needs.blocks.push(name.clone());
            (needs.is_essential, needs.open_rows) = (true, needs.open_rows + 1);
        }
        needs
    }

    pub fn short_blocks(&self) -> usize {
        self.short_blocks
    }

    /// Its rows, metric by metric within each benchmark, in the benchmarks' own order.
    pub fn rows(&self, terms: Terms<'_>) -> Vec<Row> {
        let timed = self.judged(terms).map(|(label, series, judged)| {
            let limit = terms.goal(label).limit;
            let blocks = series.blocks()[..judged.blocks]
                .iter()
                .map(|block| rows::as_cost(label, *block))
                .map(|Sides { off, on }| [off, on])
                .collect();
            let notes = judged.caveat.map(|caveat| rows::note(caveat, terms.spent)).into_iter().collect();
            (
                label,
                Row { verdict: judged.verdict, blocks, notes, ..rows::row(&self.name, label, &judged.reading, limit) },
            )
        });
        let counts = self.found.counts.iter().filter(|count| !self.found.has_failed(&count.label.benchmark));
        let counted = counts.map(|count| (&count.label, rows::counted(&self.name, count, terms.goal(&count.label))));
        let mut rows: Vec<Row> = timed
            .chain(counted)
            .map(|(label, row)| Row { notes: [row.notes.clone(), self.found.notes(label)].concat(), ..row })
            .collect();
        rows.sort_by_cached_key(|row| {
            (self.benchmarks.iter().position(|name| *name == row.benchmark), row.metric.clone())
        });
        rows
    }
}

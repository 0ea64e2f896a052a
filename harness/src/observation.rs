//! What a runner has found on one executable: numbers for the run to judge, and all that goes with them.

use std::collections::BTreeMap;

use flagcost_reports::model::{Evidence, Failure, Metric, Share, Sides, Unit};
use serde::Serialize;

use crate::fault::Fault;

#[derive(Default)]
pub struct Findings {
    /// New samples, until the run takes them.
    pub samples: Vec<Sample>,
    /// Benchmarks whose samples so far are void, until the run takes them.
    pub restarted: Vec<String>,
    pub counts: Vec<Count>,
    pub failed: Vec<Failure>,
    /// By metric and reason, the benchmarks that lack it. `None` is all of them.
    pub unavailable: BTreeMap<(Metric, String), Vec<Option<String>>>,
    pub warnings: Vec<String>,
    pub evidence: BTreeMap<String, Evidence>,
    /// Every call stack's instructions, by benchmark.
    pub stacks: BTreeMap<String, Vec<Share>>,
    notes: BTreeMap<Option<String>, Vec<(Option<Metric>, String)>>,
}

/// What a row is of.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Label {
    pub benchmark: String,
    pub metric: Metric,
    pub unit: Unit,
    pub higher_is_better: bool,
}

impl Label {
    pub fn new(benchmark: &str, metric: Metric) -> Label {
        Label { benchmark: benchmark.to_owned(), unit: metric.unit(), metric, higher_is_better: false }
    }
}

/// One block of one row.
#[derive(Clone, Debug, Serialize)]
pub struct Sample {
    #[serde(flatten)]
    pub label: Label,
    #[serde(flatten)]
    pub values: Values,
}

/// The values of a block, per iteration.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Values {
    Pairs(Vec<Sides<f64>>),
    LongPairs(Vec<Sides<f64>>),
    /// A long block from a harness that gives only summaries.
    LongAverages {
        median: Sides<f64>,
        mean: Sides<f64>,
    },
}

/// A row that was counted in a few launches, and not in blocks.
#[derive(Clone, Debug)]
pub struct Count {
    pub label: Label,
    pub launches: Vec<Sides<f64>>,
}

impl Count {
    /// This many fresh launches must agree for a count to be exact.
    pub const LAUNCHES_TO_AGREE: usize = 2;
    /// Where they do not, this many give it an interval.
    pub const LAUNCHES_FOR_INTERVAL: usize = 8;

    pub fn is_exact(&self) -> bool {
        self.launches.iter().all(|launch| *launch == self.launches[0])
    }
}

impl Findings {
    pub fn add(&mut self, benchmark: &str, metric: Metric, values: Values) {
        self.samples.push(Sample { label: Label::new(benchmark, metric), values });
    }

    /// Takes the samples of one block, with the pairs of all its launches pooled.
    pub fn take_block(&mut self) -> Vec<Sample> {
        let mut rows: BTreeMap<(String, Metric), Sample> = BTreeMap::new();
        for sample in std::mem::take(&mut self.samples) {
            let key = (sample.label.benchmark.clone(), sample.label.metric.clone());
            match (rows.get_mut(&key).map(|earlier| &mut earlier.values), &sample.values) {
                (Some(Values::Pairs(earlier)), Values::Pairs(more)) => earlier.extend(more),
                _ => _ = rows.insert(key, sample),
            }
        }
        rows.into_values().collect()
    }

    /// Adds one launch to a count.
    pub fn count(&mut self, benchmark: &str, metric: Metric, values: Sides<f64>) {
        match self.counts.iter_mut().rfind(|count| count.label.benchmark == benchmark && count.label.metric == metric) {
            Some(count) => count.launches.push(values),
            None => self.counts.push(Count { label: Label::new(benchmark, metric), launches: vec![values] }),
        }
    }

    /// Calls `launch` until every benchmark's `metrics` are exact, have enough launches for an interval, or are unavailable.
    pub fn count_in_launches(
        &mut self,
        benchmarks: &[String],
        metrics: &[Metric],
        mut launch: impl FnMut(usize, &[String], &mut Findings) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut open = benchmarks.to_vec();
        for number in 0..Count::LAUNCHES_FOR_INTERVAL {
            open.retain(|name| !self.has_failed(name));
            if open.is_empty() {
                break;
            }
            launch(number, &open, self)?;
            let is_open = |count: &&Count| number + 1 < Count::LAUNCHES_TO_AGREE || !count.is_exact();
            open.retain(|name| {
                self.counts
                    .iter()
                    .filter(is_open)
                    .any(|count| count.label.benchmark == *name && metrics.contains(&count.label.metric))
            });
        }
        Ok(())
    }

    /// A caveat on the rows of one benchmark or all, and of one metric or all.
    pub fn note(&mut self, benchmark: Option<&str>, metric: Option<Metric>, text: impl Into<String>) {
        let (notes, note) = (self.notes.entry(benchmark.map(String::from)).or_default(), (metric, text.into()));
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub fn notes(&self, label: &Label) -> Vec<String> {
        let notes = [None, Some(label.benchmark.clone())]
            .into_iter()
            .filter_map(|benchmark| self.notes.get(&benchmark))
            .flatten();
        notes
            .filter(|(metric, _)| metric.as_ref().is_none_or(|metric| *metric == label.metric))
            .map(|(_, text)| text.clone())
            .collect()
    }

    /// Marks metrics as not to be had for one benchmark or all, and voids what was counted of them.
    pub fn lack(&mut self, benchmark: Option<&str>, metrics: impl IntoIterator<Item = Metric>, reason: &str) {
        for metric in metrics {
            self.counts.retain(|count| {
                count.label.metric != metric || benchmark.is_some_and(|name| name != count.label.benchmark)
            });
            let (lacking, benchmark) =
                (self.unavailable.entry((metric, reason.to_owned())).or_default(), benchmark.map(String::from));
            if !lacking.contains(&benchmark) {
                lacking.push(benchmark);
            }
        }
    }

    pub fn lacks(&self, label: &Label) -> bool {
        let covers = |name: &Option<String>| name.as_ref().is_none_or(|name| *name == label.benchmark);
        self.unavailable.iter().any(|((metric, _), names)| *metric == label.metric && names.iter().any(covers))
    }

    pub fn fail(&mut self, fault: Fault) {
        self.failed.push(fault.0);
    }

    pub fn has_failed(&self, benchmark: &str) -> bool {
        self.failed.iter().any(|failure| failure.benchmark.as_deref() == Some(benchmark))
    }

    pub fn evidence(&mut self, benchmark: &str) -> &mut Evidence {
        self.evidence
            .entry(benchmark.to_owned())
            .or_insert_with(|| Evidence { benchmark: benchmark.to_owned(), ..Evidence::default() })
    }
}

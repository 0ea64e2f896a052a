//! All that the stages have observed of one target, apart from its samples.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use flagcost_reports::model::{Caveat, CodeSize, Evidence, Failure, Metric, Sides};

use crate::instruments::profile::Profile;
use crate::observation::{Concurrency, Label, Observation};

/// A benchmark's name. `None` stands for all of them.
type Scope = Option<String>;

#[derive(Default)]
pub struct Record {
    /// In the order that they were first counted.
    counts: Vec<Count>,
    places: HashMap<(String, Metric), usize>,
    pub failures: Vec<Failure>,
    failed: HashSet<String>,
    /// By metric and reason, the benchmarks that lack it.
    pub unavailable: BTreeMap<(Metric, String), BTreeSet<Scope>>,
    caveats: HashMap<Scope, Vec<(Option<Metric>, Caveat)>>,
    pub warnings: Vec<String>,
    /// The first sign that the sides did not do the same work.
    pub other_work: Option<String>,
    pub concurrent: HashMap<String, Concurrency>,
    pub evidence: HashMap<String, Evidence>,
    /// By benchmark and metric, until they are explained and saved.
    pub profiles: BTreeMap<(String, Metric), Sides<Profile>>,
    pub code_size: Vec<CodeSize>,
}

/// A row that was counted in a few launches, and not in blocks.
pub struct Count {
    pub label: Label,
    pub launches: Vec<Sides<f64>>,
}

impl Count {
    pub fn is_exact(&self) -> bool {
        self.launches.iter().all(|launch| *launch == self.launches[0])
    }
}

impl Extend<Observation> for Record {
    fn extend<I: IntoIterator<Item = Observation>>(&mut self, observed: I) {
        observed.into_iter().for_each(|observation| self.add(observation));
    }
}

impl Record {
    pub fn add(&mut self, observation: Observation) {
        match observation {
            // These go to the series. One that went astray would leave a row missing, which the gate does not pass.
            Observation::Sample(_) | Observation::Restart(_) => {}
            Observation::Count(label, values) => {
                let place =
                    *self.places.entry((label.benchmark.clone(), label.metric.clone())).or_insert(self.counts.len());
                if place == self.counts.len() {
                    self.counts.push(Count { label, launches: Vec::new() });
                }
                self.counts[place].launches.push(values);
            }
            Observation::Recount(Label { benchmark, metric, .. }) => {
                self.places.get(&(benchmark, metric)).into_iter().for_each(|at| self.counts[*at].launches.clear());
            }
            Observation::Failure(fault) => {
                self.failed.extend(fault.0.benchmark.clone());
                self.failures.push(fault.0);
            }
            Observation::Unavailable { benchmark, metrics, reason } => {
                for metric in metrics {
                    self.unavailable.entry((metric, reason.clone())).or_default().insert(benchmark.clone());
                }
            }
            Observation::Caveat { benchmark, metric, caveat } => {
                let is_schedule =
                    |caveat: &Caveat| matches!(caveat, Caveat::TookTurns(_) | Caveat::OneAfterTheOther(_));
                let caveats = self.caveats.entry(benchmark).or_default();
                // A program runs one way at a time, so only the latest holds.
                caveats.retain(|(of, earlier)| {
                    *of != metric || !(*earlier == caveat || (is_schedule(earlier) && is_schedule(&caveat)))
                });
                caveats.push((metric, caveat));
            }
            Observation::OtherWork(reason) => _ = self.other_work.get_or_insert(reason),
            Observation::Concurrent(benchmark, how) => _ = self.concurrent.insert(benchmark, how),
            Observation::Warning(warning) => self.warnings.push(warning),
            Observation::Evidence(more) => {
                let evidence = self.evidence.entry(more.benchmark.clone()).or_default();
                evidence.benchmark = more.benchmark;
                evidence.findings.extend(more.findings);
                evidence.functions.extend(more.functions);
                evidence.stacks.extend(more.stacks);
                evidence.sampled.extend(more.sampled);
                evidence.allocation_sites.extend(more.allocation_sites);
                evidence.retained_sites.extend(more.retained_sites);
                evidence.memory = more.memory.or(evidence.memory.take());
                evidence.threads = more.threads.or(evidence.threads);
                evidence.figures.extend(more.figures);
            }
            Observation::Profiles { benchmark, metric, profiles } => {
                _ = self.profiles.insert((benchmark, metric), profiles)
            }
            Observation::CodeSize(breakdown) => self.code_size.push(breakdown),
        }
    }

    pub fn has_failed(&self, benchmark: &str) -> bool {
        self.failed.contains(benchmark)
    }

    /// Whether a row can stand: its benchmark has not failed, and its metric has not turned out to be unavailable.
    pub fn stands(&self, benchmark: &str, metric: &Metric) -> bool {
        let lacks = |((of, _), scopes): (&(Metric, String), &BTreeSet<Scope>)| {
            of == metric && (scopes.contains(&None) || scopes.contains(&Some(benchmark.to_owned())))
        };
        !self.has_failed(benchmark) && !self.unavailable.iter().any(lacks)
    }

    /// The counts that stand.
    pub fn counts(&self) -> impl Iterator<Item = &Count> {
        self.counts.iter().filter(|count| self.stands(&count.label.benchmark, &count.label.metric))
    }

    pub fn caveats<'a>(&'a self, label: &'a Label) -> impl Iterator<Item = &'a Caveat> {
        let caveats =
            [None, Some(label.benchmark.clone())].into_iter().filter_map(|scope| self.caveats.get(&scope)).flatten();
        caveats
            .filter(|(metric, _)| metric.as_ref().is_none_or(|metric| *metric == label.metric))
            .map(|(_, caveat)| caveat)
    }
}

//! What the two sides of one executable have, and so which rows to expect of it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use flagcost_reports::model::{ExpectedRows, Instrument, Metric, OneSided, Side, Sides};

use crate::harnesses::{Listed, Listing};
use crate::observation::Observation;
use crate::plan::Criteria;
use crate::plan::budget::own_measurement;

#[derive(Default)]
pub struct Inventory {
    /// The benchmarks that both sides have, and that are this run's to measure.
    pub ours: Vec<String>,
    /// Those that both sides have, and that other shards measure.
    pub elsewhere: Vec<String>,
    pub one_sided: Vec<OneSided>,
    pub filtered_out: Vec<String>,
    listed: Sides<HashMap<String, Listed>>,
}

impl Inventory {
    /// `places` says, for one shared benchmark after another, whether it is this run's.
    pub fn new(target: &str, listings: Sides<&Listing>, places: &mut dyn Iterator<Item = bool>) -> Inventory {
        let by_name =
            |listing: &Listing| listing.benchmarks.iter().map(|listed| (listed.name.clone(), listed.clone())).collect();
        let mut inventory = Inventory {
            listed: listings.map(|listing| by_name(listing)),
            filtered_out: listings.on.filtered_out.clone(),
            ..Inventory::default()
        };
        for side in Side::BOTH {
            // A side that died early may have benchmarks that it never got to.
            let other_is_cut_short = listings[side.other()].faults.iter().any(|fault| fault.0.benchmark.is_none());
            for Listed { name, time, .. } in &listings[side].benchmarks {
                match inventory.listed[side.other()].contains_key(name) {
                    true if side == Side::On => {}
                    true if places.next() == Some(true) => inventory.ours.push(name.clone()),
                    true => inventory.elsewhere.push(name.clone()),
                    false if other_is_cut_short => {}
                    false => inventory.one_sided.push(OneSided {
                        target: target.to_owned(),
                        benchmark: name.clone(),
                        side,
                        time: *time,
                        interval: None,
                    }),
                }
            }
        }
        inventory
    }

    pub fn shared(&self) -> usize {
        self.ours.len() + self.elsewhere.len()
    }

    /// Roughly each side's nanoseconds an iteration, from the listing.
    pub fn rough_times(&self, benchmark: &str) -> Option<Sides<f64>> {
        Sides::try_new(|side| self.listed[side].get(benchmark).and_then(|listed| listed.time).ok_or(())).ok()
    }

    /// The rows to expect from a harness that has these `instruments`.
    ///
    /// A budget on a metric that it cannot give is expected too, so that the gate refuses it. The exceptions are
    /// budgets that are plainly meant for other work: those for all benchmarks on time, or on what only some work has.
    pub fn expected(&self, target: &str, instruments: &[Instrument], criteria: &Criteria) -> Vec<ExpectedRows> {
        let mut groups: BTreeMap<(Metric, bool, bool), Vec<String>> = BTreeMap::new();
        let wanted: Vec<Metric> = Metric::built_in().filter(|metric| criteria.metrics.wants(metric)).collect();
        let all = self.ours.iter().map(|name| (name, false)).chain(self.elsewhere.iter().map(|name| (name, true)));
        for (name, elsewhere) in all {
            let figures = Side::BOTH.into_iter().flat_map(|side| &self.listed[side][name].figures);
            let metrics: BTreeSet<&Metric> = wanted.iter().chain(figures).chain(&criteria.metrics.named).collect();
            for metric in metrics.into_iter().filter(|metric| metric.instrument() != Instrument::Build) {
                let is_gated = criteria.is_gated(metric, name);
                let is_general = matches!(
                    metric.instrument(),
                    Instrument::Clock
                        | Instrument::PeakMemory
                        | Instrument::Retention
                        | Instrument::Gpu
                        | Instrument::Printed
                );
                let is_owed = if is_general { criteria.budgets.singles_out(metric, name) } else { is_gated };
                if self.has(name, metric, instruments) || is_owed {
                    groups.entry((metric.clone(), is_gated, elsewhere)).or_default().push(name.clone());
                }
            }
        }
        let rows = |((metric, gated, elsewhere), benchmarks)| ExpectedRows {
            target: target.to_owned(),
            metric,
            benchmarks,
            gated,
            elsewhere,
        };
        groups.into_iter().map(rows).collect()
    }

    fn has(&self, benchmark: &str, metric: &Metric, instruments: &[Instrument]) -> bool {
        let reports = |metric| Side::BOTH.into_iter().any(|side| self.listed[side][benchmark].figures.contains(metric));
        // A benchmark may report a measurement of its own in place of a time, and that is gated instead.
        let own = own_measurement();
        let is_replaced = *metric == Metric::Time && reports(&own) && self.rough_times(benchmark).is_none();
        reports(metric)
            || (!matches!(metric, Metric::Figure(_)) && !is_replaced && instruments.contains(&metric.instrument()))
    }

    /// Names the metrics that were asked for by name, and that `harness` cannot give.
    pub fn unavailable(&self, harness: &str, instruments: &[Instrument], criteria: &Criteria) -> Vec<Observation> {
        let named = criteria.metrics.named.iter().filter(|metric| metric.instrument() != Instrument::Build);
        let lacking = named.flat_map(|metric| self.ours.iter().map(move |name| (name, metric)));
        let unavailable = |(name, metric): (&String, &Metric)| {
            let reason = match instruments.contains(&metric.instrument()) {
                _ if *metric == Metric::GpuMemory => {
                    "NVIDIA's driver lists none of its processes, or is not there".to_owned()
                }
                true => "the program does not print it".to_owned(),
                false => {
                    format!("the harness `{harness}` cannot give it. See docs/harnesses.md, or try --harness program")
                }
            };
            Observation::unavailable(Some(name), [metric.clone()], reason)
        };
        lacking.filter(|(name, metric)| !self.has(name, metric, instruments)).map(unavailable).collect()
    }
}

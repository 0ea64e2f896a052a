//! The series that one target's samples grow into. A run and its replay build them the same way.

use std::collections::{BTreeMap, HashMap};

use flagcost_reports::model::Metric;
use serde::{Deserialize, Serialize};

use crate::observation::{Label, Sample, Values};
use judge::{Alpha, Estimate, Looks, Method, Series, Stretch, median};
use layout::STRATA;

/// A sample with all that is needed to judge it again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Saved {
    #[serde(flatten)]
    pub sample: Sample,
    pub method: Method,
}

#[derive(Default)]
pub struct Samples {
    series: BTreeMap<(String, Metric), (Label, Method, Series)>,
    /// Each launch's time, for the benchmarks that only one side has.
    one_sided: HashMap<String, Vec<f64>>,
}

impl Samples {
    pub fn add(&mut self, Saved { sample: Sample { label, block, values, steady, .. }, method }: &Saved) {
        let key = (label.benchmark.clone(), label.metric.clone());
        let (stretches, is_whole) = match values {
            Values::Pairs(pairs) if !pairs.is_empty() => {
                let (.., series) =
                    self.series.entry(key).or_insert_with(|| (label.clone(), *method, Series::new(*method)));
                series.add_pairs(*block, &pairs.iter().map(|pair| label.as_cost(*pair)).collect::<Vec<_>>());
                if *steady {
                    series.prove_steady();
                }
                return;
            }
            Values::OneSided { times, .. } if !times.is_empty() => {
                return self.one_sided.entry(key.0).or_default().push(median(times));
            }
            Values::Void {} => return drop(self.series.remove(&key)),
            Values::Pairs(_) | Values::OneSided { .. } => return,
            Values::Watch { stretches, is_whole } => (stretches.clone(), *is_whole),
            Values::LongPairs(pairs) => (Stretch::cut(pairs, pairs.len().isqrt()), false),
            Values::LongStretches(stretches) => (stretches.clone(), false),
            Values::LongAverages { median, mean } => (vec![Stretch { typical: *median, mean: *mean }], false),
        };
        if let Some((.., series)) = self.series.get_mut(&key).filter(|_| !stretches.is_empty()) {
            series.add_watch(stretches, is_whole);
        }
    }

    /// The samples that void all rows of `benchmark`.
    pub fn voiding(&self, benchmark: &str, block: usize) -> Vec<Saved> {
        let rows = self.series.values().filter(|(label, ..)| label.benchmark == benchmark);
        rows.map(|(label, method, _)| Saved {
            sample: Sample {
                label: label.clone(),
                block,
                values: Values::Void {},
                taken: Default::default(),
                steady: false,
            },
            method: *method,
        })
        .collect()
    }

    pub fn series(&self) -> impl Iterator<Item = (&Label, &Series)> {
        self.series.values().map(|(label, _, series)| (label, series))
    }

    pub fn one_sided_blocks(&self, benchmark: &str) -> usize {
        self.one_sided.get(benchmark).map_or(0, Vec::len)
    }

    /// The time of a one-sided benchmark and its 95% interval, once it has a whole round of blocks.
    pub fn one_sided_time(&self, benchmark: &str) -> Option<(f64, [f64; 2])> {
        let estimate = Estimate::mean(self.one_sided.get(benchmark).filter(|blocks| blocks.len() >= STRATA)?);
        Some((estimate.centre, estimate.interval(Alpha::RUN, Looks::One).map(|bound| bound.max(0.0))))
    }
}

#[cfg(test)]
mod tests {
    use flagcost_reports::model::Verdict;
    use judge::{Limit, Requirement};

    use super::*;

    /// The verdict at 30% on 40 blocks without a change, and then these values, in the form of format 1's first release.
    fn verdict(values: &str) -> Option<Verdict> {
        let line = |block: usize, values: &str| {
            let method = r#"{"scale":"ratio","centre":"trimmed","strata":4,"watched":true,"resolution":0.001}"#;
            format!(
                r#"{{"benchmark":"a","metric":"time","unit":"ns","higher_is_better":false,"block":{block},{values},"method":{method}}}"#
            )
        };
        let (mut samples, blocks) =
            (Samples::default(), (0..40).map(|block| line(block, r#""pairs":[{"off":1,"on":1}]"#)));
        blocks.chain([line(0, values)]).for_each(|line| samples.add(&serde_json::from_str(&line).unwrap()));
        let asked = Requirement { limit: Some(Limit::Relative(0.3)), precision: None, alpha: Alpha::RUN };
        samples.series().next().and_then(|(_, series)| series.assess(asked).verdict)
    }

    #[test]
    fn the_long_blocks_of_a_saved_run_show_their_cost_and_rule_none_out() {
        for (on, expected) in [(2, Verdict::Over), (1, Verdict::Unclear)] {
            let (same, mean) = (r#"{"off":1,"on":1}"#, format!(r#"{{"off":1,"on":{on}}}"#));
            for values in [
                format!(r#""long_pairs":[{mean}]"#),
                format!(r#""long_stretches":[{{"typical":{same},"mean":{mean}}}]"#),
                format!(r#""long_averages":{{"median":{same},"mean":{mean}}}"#),
            ] {
                assert_eq!(verdict(&values), Some(expected), "{values}");
            }
        }
    }
}

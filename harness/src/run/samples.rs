//! The series that one target's samples grow into. A run and its replay build them the same way.

use std::collections::{BTreeMap, HashMap};

use flagcost_reports::model::{Metric, Noise};
use serde::{Deserialize, Serialize};

use crate::harnesses::Design;
use crate::observation::{Label, Sample, Values};
use crate::stats::{Alpha, Centre, Estimate, Method, STRATA, Scale, Series, median};

/// No interval of a measured ratio is narrower than this on either side.
const RESOLUTION: f64 = 0.001;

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
    /// The log of each block's time, for the benchmarks that only one side has.
    one_sided: HashMap<String, Vec<f64>>,
}

/// How the row of `sample` is judged, given how its blocks are made.
pub fn method(sample: &Sample, design: Design, is_gated: bool) -> Method {
    let metric = &sample.label.metric;
    Method {
        scale: if metric.description().noise == Noise::Sparse { Scale::Difference } else { Scale::Ratio },
        centre: design.centre,
        strata: design.strata,
        watched: design.centre == Centre::Trimmed && (*metric == Metric::Time || is_gated),
        resolution: if matches!(metric, Metric::Figure(_)) { 0.0 } else { RESOLUTION },
        dilution: sample.dilution,
    }
}

impl Samples {
    pub fn add(&mut self, Saved { sample: Sample { label, block, values, .. }, method }: &Saved) {
        let key = (label.benchmark.clone(), label.metric.clone());
        let long = self.series.get_mut(&key).filter(|_| method.watched).map(|(.., series)| series);
        match values {
            Values::Pairs(pairs) if !pairs.is_empty() => {
                let (.., series) =
                    self.series.entry(key).or_insert_with(|| (label.clone(), *method, Series::new(*method)));
                series.add_block(*block, &pairs.iter().map(|pair| label.as_cost(*pair)).collect::<Vec<_>>());
            }
            Values::LongPairs(pairs) if !pairs.is_empty() => {
                long.into_iter().for_each(|series| series.add_long_block(*block, pairs))
            }
            Values::LongStretches(stretches) if !stretches.is_empty() => {
                long.into_iter().for_each(|series| series.add_stretches(*block, stretches))
            }
            Values::LongAverages { median, mean } => {
                long.into_iter().for_each(|series| series.add_averages(*block, *median, *mean))
            }
            Values::OneSided { times, .. } if !times.is_empty() => {
                self.one_sided.entry(key.0).or_default().push(median(times).ln())
            }
            Values::Void {} => _ = self.series.remove(&key),
            Values::Pairs(_) | Values::LongPairs(_) | Values::LongStretches(_) | Values::OneSided { .. } => {}
        }
    }

    /// The samples that void all rows of `benchmark`.
    pub fn voiding(&self, benchmark: &str, block: usize) -> Vec<Saved> {
        let rows = self.series.values().filter(|(label, ..)| label.benchmark == benchmark);
        rows.map(|(label, method, _)| Saved {
            sample: Sample { label: label.clone(), block, values: Values::Void {}, dilution: method.dilution },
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
        let estimate = Estimate::trimmed(self.one_sided.get(benchmark).filter(|blocks| blocks.len() >= STRATA)?);
        Some((estimate.centre.exp(), estimate.interval(Alpha::RUN).map(f64::exp)))
    }
}

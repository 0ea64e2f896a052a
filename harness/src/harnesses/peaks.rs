//! A benchmark's peak of resident memory: in a block's short launch, and after a watch, in which it may have grown.

use anyhow::Result;
use flagcost_reports::model::{Metric, Sides};
use judge::Stretch;

use super::{Settings, WatchRequest};
use crate::observation::{Block, Label, Observation};
use crate::plan::budget::NOTABLE_BYTES;

/// One watch says nothing of its own noise. So a peak that would decide a row must come back in this many.
const WATCHES: usize = 3;

/// One launch's peaks.
pub fn resident(block: Block, benchmark: &str, peaks: Sides<Option<f64>>) -> Observation {
    match peaks.off.zip(peaks.on).filter(|(off, on)| off.min(*on) > 0.0) {
        Some((off, on)) => {
            block.pairs(Label::new(benchmark, Metric::MaxRss), vec![Sides { off, on }]).whole_if(|_| true)
        }
        None => {
            Observation::unavailable(Some(benchmark), [Metric::MaxRss], "this system does not tell it for a benchmark")
        }
    }
}

/// The peaks after as long as a block's launch, and after a whole watch.
#[derive(Clone, Copy, Default)]
pub struct Peaks {
    pub early: Sides<f64>,
    pub late: Sides<f64>,
}

impl Peaks {
    /// Whether the on side has gained on the other.
    pub fn have_parted(self) -> bool {
        (self.late.on - self.early.on) - (self.late.off - self.early.off) > NOTABLE_BYTES
    }

    /// The samples of `max-rss`, if these peaks have parted by more than its budget, and do so `again`.
    pub fn confirmed(
        self,
        settings: &Settings,
        request: WatchRequest<'_>,
        mut again: impl FnMut() -> Result<Peaks>,
    ) -> Result<Vec<Observation>> {
        let (criteria, name) = (&settings.criteria, request.benchmark);
        let limit = criteria.budgets.limit(&Metric::MaxRss, name).or(criteria.default_limit(&Metric::MaxRss, name));
        let is_over = |peaks: Sides<f64>| peaks.on - peaks.off > limit.map_or(0.0, |limit| limit.allowed(peaks.off));
        let mut all = vec![self];
        while let Some(last) = all.last().filter(|_| settings.wants(&Metric::MaxRss)) {
            if !last.have_parted() || !is_over(last.late) {
                break;
            }
            if all.len() == WATCHES || limit.is_none() {
                let stretch = |peaks: Peaks| vec![Stretch { typical: peaks.late, mean: peaks.late }];
                return Ok(all.into_iter().map(|peaks| request.sample(Metric::MaxRss, stretch(peaks), true)).collect());
            }
            all.push(again()?);
        }
        Ok(Vec::new())
    }
}

//! What is asked of a row, and how far a reading is from that.

use flagcost_reports::model::{Direction, Verdict};

use super::margins::Bound;
use super::{Alpha, Limit, Reading};

#[derive(Clone, Copy, Debug)]
pub struct Goal {
    pub limit: Option<Limit>,
    /// The largest half-width of the change.
    pub precision: Option<f64>,
    /// This row's share of the run's false alarms.
    pub alpha: Alpha,
}

impl Goal {
    pub(super) fn verdict(&self, reading: &Reading) -> Option<Verdict> {
        self.limit.map(|limit| reading.verdict(limit))
    }

    /// The bound that keeps `reading` from its verdict, or, if it has no budget, from a direction that the precision
    /// could still show.
    pub(super) fn undecided_by(&self, reading: &Reading) -> Option<Bound> {
        let [low, high] = reading.bounds?;
        if let Some(limit) = self.limit {
            let bound = if reading.difference < reading.allowed(limit) { Bound::ToPass } else { Bound::Lower };
            return (reading.verdict(limit) == Verdict::Unclear).then_some(bound);
        }
        let could_show = |precision: f64| high.max(-low) > 2.0 * precision * reading.off.abs();
        let is_open = reading.direction() == Direction::None && self.precision.is_some_and(could_show);
        is_open.then_some(if reading.difference > 0.0 { Bound::Lower } else { Bound::Upper })
    }

    /// If `reading` does not meet this goal, how many times its blocks that would take.
    pub(super) fn shortfall(&self, reading: &Reading) -> Option<f64> {
        let [low, high] = reading.bounds?;
        let for_verdict = self.limit.filter(|limit| reading.verdict(*limit) == Verdict::Unclear).map(|limit| {
            let gap = reading.allowed(limit) - reading.difference;
            if gap >= 0.0 { (high - reading.difference) / gap } else { (low - reading.difference) / gap }
        });
        let wanted = self.precision.map(|precision| precision * reading.off.abs()).filter(|wanted| *wanted > 0.0);
        let for_precision = wanted.map(|wanted| (high - low) / 2.0 / wanted).filter(|times| *times > 1.0);
        // An interval narrows with the square root of the blocks.
        for_verdict.into_iter().chain(for_precision).max_by(f64::total_cmp).map(|times| times * times)
    }
}

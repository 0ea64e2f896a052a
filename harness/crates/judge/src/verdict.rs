//! The one rule that gives a row its verdict.

use flagcost_reports::model::{Caveat, Verdict};
use serde::Serialize;

use crate::Change;
use crate::change::ROUNDING;

/// The largest acceptable change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Limit {
    /// A share of the value with the flag off.
    Relative(f64),
    /// A difference, in the row's unit.
    Absolute(f64),
    /// Whichever of such a share and such a difference allows more.
    Larger(f64, f64),
}

impl Limit {
    /// The largest difference that it allows from the value `off`. From 0, a relative limit allows none.
    pub fn allowed(self, off: f64) -> f64 {
        match self {
            Limit::Relative(share) => share * off.abs(),
            Limit::Absolute(difference) => difference,
            Limit::Larger(share, difference) => difference.max(share * off.abs()),
        }
    }
}

/// The verdict on a row with this `change`. `has` tells which kinds of caveat the row has.
pub fn verdict(change: &Change, limit: Limit, has: impl Fn(&Caveat) -> bool) -> Verdict {
    let allowed = limit.allowed(change.off) + change.off.abs() * ROUNDING;
    let lacks_evidence = [Caveat::FewRuns(0), Caveat::Unwatched].iter().chain(&Caveat::FUTILE).any(&has);
    match change.bounds {
        // The rest of a count could outweigh the part, either way.
        _ if has(&Caveat::Partial) => Verdict::Unclear,
        Some([_, high]) if high <= allowed && !lacks_evidence => Verdict::Within,
        Some([low, _]) if low > allowed => Verdict::Over,
        _ => Verdict::Unclear,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(off: f64, bounds: Option<[f64; 2]>, limit: Limit, caveats: &[Caveat]) -> Verdict {
        verdict(&Change { off, difference: 2.0, bounds }, limit, |caveat| caveats.contains(caveat))
    }

    #[test]
    fn the_verdict_follows_the_whole_interval() {
        let bounds = [Some([1.0, 2.0]), Some([1.9, 2.1]), Some([2.0, 3.0]), Some([2.1, 3.0]), None];
        assert_eq!(
            bounds.map(|bounds| with(100.0, bounds, Limit::Relative(0.02), &[])),
            [Verdict::Within, Verdict::Unclear, Verdict::Unclear, Verdict::Over, Verdict::Unclear]
        );
    }

    #[test]
    fn from_zero_to_more_is_over_any_relative_budget() {
        assert_eq!(with(0.0, Some([1.0; 2]), Limit::Relative(100.0), &[]), Verdict::Over);
        assert_eq!(with(0.0, Some([1.0; 2]), Limit::Absolute(1.0), &[]), Verdict::Within);
        assert_eq!(with(0.0, Some([0.0; 2]), Limit::Relative(0.0), &[]), Verdict::Within);
    }

    #[test]
    fn missing_evidence_withholds_a_pass_and_a_partial_count_withholds_all() {
        let both = |caveat: Caveat| {
            [0.0, 9.0].map(|at| with(100.0, Some([at; 2]), Limit::Relative(0.02), std::slice::from_ref(&caveat)))
        };
        for caveat in [Caveat::FewRuns(0), Caveat::Unwatched, Caveat::RunsToTheClock, Caveat::PacedLoad] {
            assert_eq!(both(caveat), [Verdict::Unclear, Verdict::Over]);
        }
        assert_eq!(both(Caveat::Partial), [Verdict::Unclear; 2]);
    }
}

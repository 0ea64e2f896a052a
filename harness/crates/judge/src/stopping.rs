//! The one stopping rule: a row is measured until its interval meets what is required of it.

use std::time::Duration;

use flagcost_reports::model::{Caveat, Verdict};

use crate::{Alpha, Change, Limit, Series, verdict};

/// No row stops on fewer blocks, unless it is over or needs fewer launches.
pub const FEWEST_BLOCKS: usize = 16;
/// No row passes on fewer launches a side, unless they are long. A cost in one launch of ten escapes this many about once in seventy.
pub const FEWEST_LAUNCHES: usize = 40;
/// Long runs are launched until a side has had this time, and this often, which is the least that gives an interval.
const EVIDENCE: (Duration, usize) = (Duration::from_secs(20), 6);
/// No row gets more, so that results stay small.
pub const MOST_BLOCKS: usize = 2000;
/// A row can be clearly over while its cost is known only within a factor of ten. So it goes on until the half-width
/// is at most this share of the cost, unless the user has said how narrow is enough.
const WIDEST_SHARE_OF_COST: f64 = 0.25;

/// The launches a side that a pass takes, if each is a whole run of this `length`.
pub fn fewest_launches(length: Duration) -> usize {
    (EVIDENCE.0.div_duration_f64(length).ceil() as usize).clamp(EVIDENCE.1, FEWEST_LAUNCHES)
}

/// What is asked of a row.
#[derive(Clone, Copy, Debug)]
pub struct Requirement {
    /// Its budget.
    pub limit: Option<Limit>,
    /// The largest half-width of the change.
    pub precision: Option<f64>,
    /// Its share of the run's false alarms.
    pub alpha: Alpha,
}

/// Why a row is to be measured further. The most urgent comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Urgency {
    /// It has no interval yet.
    FirstLook,
    /// It lacks the blocks or the launches without which no row passes.
    Evidence,
    /// It may be about to pass, and has not been watched.
    BeforePass,
    /// It lacks its verdict.
    Decide,
    /// It lacks its precision.
    Refine,
    /// No pass is at stake, but a watch could still change what it says.
    Confirm,
    /// It is over, by an amount that is known only roughly.
    Polish,
}

/// What to measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    /// A round of them.
    Blocks,
    /// One more.
    Watch,
}

/// A row as it stands.
#[derive(Clone, Debug)]
pub struct Assessment {
    /// With its interval, if it has one yet.
    pub change: Change,
    /// `None` without a budget.
    pub verdict: Option<Verdict>,
    /// What it lacks, and what its watches found.
    pub caveats: Vec<Caveat>,
    /// `None` once it is settled, or can get no more.
    pub next: Option<(Urgency, Measure)>,
    /// If its interval is too wide, how many times its samples would be enough.
    pub shortfall: Option<f64>,
    /// Whether it is neither steady nor watched yet.
    pub lacks_watch: bool,
    /// How many it rests on.
    pub blocks: usize,
}

impl Series {
    /// Assesses one or more blocks. The interval holds at any moment, so this may be asked at will.
    pub fn assess(&self, Requirement { limit, precision, alpha }: Requirement) -> Assessment {
        let (summary, blocks) = (self.summary(alpha, limit.is_some()), self.blocks().len());
        let change = summary.change;
        let by_interval = limit.map(|limit| verdict(&change, limit, |_| false));
        let is_over = by_interval == Some(Verdict::Over);
        let (launches, fewest) = (self.launches(), self.fewest_launches());
        let has_few = blocks < FEWEST_BLOCKS.min(fewest) || (limit.is_some() && launches < fewest);
        let lacking = match change.bounds {
            None => Some(Caveat::NoLook),
            Some(_) if has_few && limit.is_some() && !is_over => Some(Caveat::FewRuns(fewest)),
            Some(_) if by_interval == Some(Verdict::Within) && launches < FEWEST_LAUNCHES => {
                Some(Caveat::FewLongRuns(launches))
            }
            Some(_) => self.lacks_watch().then_some(Caveat::Unwatched),
        };

        let [low, high] = change.bounds.unwrap_or_default();
        // No number of blocks tells a change from what the layout may add.
        let is_in_reach = |limit: &Limit| {
            let allowed = limit.allowed(change.off);
            (change.difference > allowed) == (summary.beyond_layout > allowed) || !summary.shows_change
        };
        let for_verdict =
            limit.filter(|limit| by_interval == Some(Verdict::Unclear) && is_in_reach(limit)).map(|limit| {
                let gap = limit.allowed(change.off) - change.difference;
                (if gap >= 0.0 { high } else { low } - change.difference) / gap
            });
        let times_wider_than = |wanted: f64| {
            Some((high - low) / 2.0 / wanted.max(summary.narrowest)).filter(|times| *times > 1.0 && times.is_finite())
        };
        let for_precision = precision.and_then(|precision| times_wider_than(precision * change.off.abs()));
        // An interval narrows with the square root of the samples.
        let shortfall = for_verdict.into_iter().chain(for_precision).reduce(f64::max).map(|times| times * times);
        let is_vague = precision.is_none() && times_wider_than(change.difference * WIDEST_SHARE_OF_COST).is_some();

        let narrowing = if summary.is_watch_in_doubt { Measure::Watch } else { Measure::Blocks };
        let next = match () {
            () if change.bounds.is_none() => Some((Urgency::FirstLook, Measure::Blocks)),
            () if has_few && !is_over => Some((Urgency::Evidence, Measure::Blocks)),
            () if self.lacks_watch() && limit.is_some() && !is_over => Some((Urgency::BeforePass, Measure::Watch)),
            () if shortfall.is_some() && !is_over && blocks < MOST_BLOCKS => {
                Some((if for_verdict.is_some() { Urgency::Decide } else { Urgency::Refine }, narrowing))
            }
            () if self.lacks_watch() => Some((Urgency::Confirm, Measure::Watch)),
            () if is_over && (is_vague || shortfall.is_some()) && blocks < MOST_BLOCKS => {
                Some((Urgency::Polish, narrowing))
            }
            () => None,
        };
        Assessment {
            change,
            verdict: limit
                .map(|limit| verdict(&change, limit, |kind| lacking.iter().any(|own| own.code() == kind.code()))),
            shortfall: shortfall.filter(|_| change.bounds.is_some()),
            caveats: lacking.into_iter().chain(summary.rare_cost).collect(),
            next,
            lacks_watch: self.lacks_watch(),
            blocks,
        }
    }
}

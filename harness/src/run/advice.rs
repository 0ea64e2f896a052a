//! The one time limit that a comparison suggests for all its open rows.

use std::time::Duration;

use flagcost_reports::model::{Caveat, Verdict};

use super::target::Target;
use crate::stats::{FIRST_FULL_LOOK, Judged, Limit, Status};

/// The limits that are ever suggested, in seconds. A row that needs more is too noisy, or too near its budget.
const LIMITS: [u64; 8] = [30, 60, 120, 300, 600, 1200, 1800, 3600];
/// What one benchmark's long block takes.
const LONG_BLOCK: Duration = Duration::from_millis(600);
/// An estimate is rough, so it is raised by this much.
const MARGIN: f64 = 1.5;

/// What a comparison's measuring has taken.
#[derive(Clone, Copy)]
pub struct Taken {
    /// By one short block of one benchmark.
    pub block: Duration,
    /// By all the blocks that count.
    pub counted: Duration,
    /// By the rest, such as blocks that a restart voided. A longer run pays that again, but no more often.
    pub lost: Duration,
}

impl Taken {
    pub fn by(targets: &[Target]) -> Taken {
        let attended = || targets.iter().flat_map(|target| target.attended.values());
        let (blocks, short): (usize, Duration) =
            (attended().map(|spent| spent.blocks).sum(), attended().map(|spent| spent.time).sum());
        Taken {
            block: short / blocks.max(1) as u32,
            counted: short + targets.iter().map(|target| target.long.time).sum::<Duration>(),
            lost: targets.iter().map(|target| target.short.time).sum::<Duration>().saturating_sub(short),
        }
    }
}

pub struct Advice {
    /// What the blocks that count have taken.
    spent: Duration,
    limit: Duration,
}

fn is_only_imprecise(judged: &Judged) -> bool {
    judged.verdict.is_some_and(|verdict| verdict != Verdict::Unclear)
}

impl Advice {
    /// From the rows that measuring waited for, and the number of benchmarks that had no block.
    pub fn new<'a>(judged: impl Iterator<Item = &'a Judged>, unstarted: usize, taken: Taken) -> Advice {
        let Taken { block, counted: spent, lost } = taken;
        let mut advice = Advice { spent, limit: Duration::ZERO };
        let (mut missing, mut times) = ((block * FIRST_FULL_LOOK as u32 + LONG_BLOCK) * unstarted as u32, 1f64);
        for judged in judged {
            match (judged.status, &judged.caveat) {
                (Status::Incomplete, Some(Caveat::FewRuns(runs))) => {
                    missing += block * runs.saturating_sub(judged.blocks) as u32
                }
                (Status::Incomplete, _) => {
                    missing += block * FIRST_FULL_LOOK.saturating_sub(judged.blocks) as u32 + LONG_BLOCK
                }
                (Status::Suspect, _) => missing += LONG_BLOCK * 8,
                (Status::Open(more), _) if advice.is_in_reach(judged) && !is_only_imprecise(judged) => {
                    times = times.max(more)
                }
                _ => {}
            }
        }
        let seconds = (spent.as_secs_f64() * times + (missing + lost).as_secs_f64()) * MARGIN;
        let limit = LIMITS.into_iter().find(|limit| *limit as f64 >= seconds).unwrap_or(LIMITS[LIMITS.len() - 1]);
        advice.limit = Duration::from_secs(limit);
        advice
    }

    fn is_in_reach(&self, judged: &Judged) -> bool {
        let could_go_on = judged.need.blocks || judged.need.long_block;
        let longest = LIMITS[LIMITS.len() - 1] as f64;
        !matches!(judged.status, Status::Open(times) if !could_go_on || times > 100.0 || times * self.spent.as_secs_f64() > longest)
    }

    /// For a row that had no block.
    pub fn more_time(&self) -> Caveat {
        Caveat::NeedsTime(self.limit)
    }

    /// `None` for a row that has met its goal.
    pub fn for_row(&self, judged: &Judged, limit: Option<Limit>) -> Option<Caveat> {
        // An interval that is wider than the budget itself cannot tell whether the change lies near it.
        let is_narrow = |(limit, [low, high]): (Limit, [f64; 2])| high - low <= judged.reading.allowed(limit);
        match judged.status {
            Status::Decided => None,
            Status::Open(_) if is_only_imprecise(judged) => Some(Caveat::Imprecise),
            _ if self.is_in_reach(judged) => Some(self.more_time()),
            _ if limit.zip(judged.reading.bounds).is_some_and(is_narrow) => Some(Caveat::NearBudget),
            _ => Some(Caveat::TooNoisy),
        }
    }
}

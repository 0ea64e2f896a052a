//! The one time limit that a comparison suggests for all its open rows.

use std::time::Duration;

use flagcost_reports::model::{Caveat, Counting, Verdict};
use judge::{Assessment, Limit, Urgency};

/// The limits that are ever suggested, in seconds. A row that needs more is too noisy, or too near its budget.
const LIMITS: [u64; 8] = [30, 60, 120, 300, 600, 1200, 1800, 3600];
/// An estimate is rough, so it is raised by this much.
const MARGIN: f64 = 1.5;

/// What a comparison's measuring takes.
#[derive(Clone, Copy)]
pub struct Taken {
    /// By the launches that count. More of them narrow an interval.
    pub launches: Duration,
    /// By watches, by evidence that is still owed, and by launches that a restart voided. A longer run pays that once.
    pub once: Duration,
}

pub struct Advice {
    taken: Taken,
    limit: Duration,
}

fn is_only_imprecise(row: &Assessment) -> bool {
    row.verdict.is_some_and(|verdict| verdict != Verdict::Unclear)
}

/// How many times its launches a row needs. It is known only once the row has all its evidence.
fn shortfall(row: &Assessment) -> Option<f64> {
    row.shortfall.filter(|_| row.next.is_none_or(|(urgency, _)| urgency >= Urgency::Decide))
}

impl Advice {
    /// From the `rows` that measuring waited for.
    pub fn new<'a>(rows: impl Iterator<Item = &'a Assessment>, taken: Taken) -> Advice {
        let advice = Advice { taken, limit: Duration::ZERO };
        let open = rows.filter(|row| advice.is_in_reach(row) && !is_only_imprecise(row));
        let times = open.filter_map(shortfall).fold(1.0, f64::max);
        let seconds = (taken.launches.as_secs_f64() * times + taken.once.as_secs_f64()) * MARGIN;
        // The watches of a large suite can take longer than any of the usual limits.
        let limit = LIMITS.into_iter().find(|limit| *limit as f64 >= seconds);
        let beyond = taken.once.mul_f64(MARGIN).as_secs().max(1).next_multiple_of(LIMITS[LIMITS.len() - 1]);
        Advice { limit: Duration::from_secs(limit.unwrap_or(beyond)), ..advice }
    }

    fn is_in_reach(&self, row: &Assessment) -> bool {
        let longest = LIMITS[LIMITS.len() - 1] as f64;
        let fits =
            |times: f64| row.next.is_some() && times <= 100.0 && times * self.taken.launches.as_secs_f64() <= longest;
        shortfall(row).is_none_or(fits)
    }

    /// For a row that had no block.
    pub fn more_time(&self) -> Caveat {
        Caveat::NeedsTime(self.limit)
    }

    /// `None` for a row that has all that is required of it.
    pub fn for_row(&self, row: &Assessment, limit: Option<Limit>, counting: Counting) -> Option<Caveat> {
        // An interval that is wider than the budget itself cannot tell whether the change lies near it.
        let is_narrow = |(limit, [low, high]): (Limit, [f64; 2])| high - low <= limit.allowed(row.change.off);
        match shortfall(row) {
            None if row.next.is_none() => None,
            Some(_) if is_only_imprecise(row) => Some(Caveat::Imprecise),
            _ if self.is_in_reach(row) => Some(self.more_time()),
            _ if limit.zip(row.change.bounds).is_some_and(is_narrow) => Some(Caveat::NearBudget(counting)),
            _ => Some(Caveat::TooNoisy(counting)),
        }
    }
}

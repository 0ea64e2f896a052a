//! Measures round after round, until every row is settled or the time is up.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::target::{Needs, Target};
use super::terms::Terms;
use crate::plan::Criteria;
use crate::stats::{Alpha, FIRST_LOOK};

/// Without --time-limit, measuring gets this long, and this much more for each benchmark.
const DEFAULT_LIMIT: (Duration, Duration) = (Duration::from_secs(20), Duration::from_secs(3));
/// Slow benchmarks and large executables get at least this many times as long as their first look took.
const FIRST_LOOKS_IN_DEFAULT_LIMIT: u32 = 4;
/// What one benchmark's long block takes, for the estimate.
const LONG_BLOCK: Duration = Duration::from_millis(550);

/// Where the measuring stands after a round.
pub struct Status {
    pub open_rows: usize,
    /// An estimate of the time still needed.
    pub remaining: Duration,
}

/// Calls `after_round` before the first round and after each.
pub fn settle(
    targets: &mut [Target],
    criteria: &Criteria,
    rate: Alpha,
    mut after_round: impl FnMut(&mut [Target], Status) -> Result<()>,
) -> Result<()> {
    let benchmarks: usize = targets.iter().map(|target| target.benchmarks.len()).sum();
    let began = Instant::now();
    let mut deadline = began + criteria.time_limit.unwrap_or(DEFAULT_LIMIT.0 + DEFAULT_LIMIT.1 * benchmarks as u32);
    let mut first_look = Duration::ZERO;
    loop {
        let terms = Terms::of(targets, criteria, rate);
        let needs: Vec<Needs> = targets.iter().map(|target| target.needs(terms)).collect();
        let left = deadline.saturating_duration_since(Instant::now());
        // The default limit gives way until every row has a verdict and its rare cost; any limit does until it exists.
        let is_due = |at: &usize| {
            let is_unfinished = needs[*at].is_essential || needs[*at].is_suspected;
            let outlasts = targets[*at].has_unstarted() || (is_unfinished && criteria.time_limit.is_none());
            needs[*at].open_rows > 0 && (!left.is_zero() || outlasts)
        };
        let spent = |at: usize| targets[at].spent() / needs[at].open_rows as u32;
        let Some(next) = (0..targets.len()).filter(is_due).min_by_key(|at| (!needs[*at].is_essential, spent(*at)))
        else {
            return Ok(());
        };
        let remaining =
            targets.iter().zip(&needs).map(|(target, needs)| estimate(target, needs)).sum::<Duration>().min(left);
        after_round(targets, Status { open_rows: needs.iter().map(|needs| needs.open_rows).sum(), remaining })?;

        let (target, needs) = (&mut targets[next], &needs[next]);
        let (started, failures) = (Instant::now(), target.found.failed.len());
        // Each kind of block gets time in proportion to the benchmarks that wait for it.
        let is_longs_turn =
            target.spent_on_long * needs.blocks.len() as u32 <= target.spent_on_short * needs.long_block.len() as u32;
        let is_overtime = left.is_zero() && !needs.is_essential;
        if !needs.long_block.is_empty() && !target.has_unstarted() && (is_longs_turn || is_overtime) {
            target.long_block(&needs.long_block, criteria)?;
        } else {
            target.short_round(
                &needs.blocks,
                criteria,
                Some(deadline).filter(|_| criteria.time_limit.is_some() || !needs.is_essential),
            )?;
        }
        // Waiting for a benchmark that hung is not measuring, and must not cost the others their time.
        if target.found.failed.len() > failures {
            deadline += started.elapsed();
        } else if needs.is_essential && criteria.time_limit.is_none() {
            first_look += started.elapsed();
            deadline = deadline.max(began + first_look * FIRST_LOOKS_IN_DEFAULT_LIMIT);
        }
    }
}

fn estimate(target: &Target, needs: &Needs) -> Duration {
    let done = target.short_blocks().max(1) as f64;
    let wanted = if needs.blocks.is_empty() {
        done
    } else {
        (done * needs.shortfall.min(1e3)).max(FIRST_LOOK as f64).max(done * 1.2)
    };
    let unwatched = if needs.is_essential && !target.was_watched() {
        needs.blocks.len().max(needs.long_block.len())
    } else {
        4 * needs.long_block.len()
    };
    target.spent_on_short.mul_f64(wanted / done - 1.0) + LONG_BLOCK * unwatched as u32
}

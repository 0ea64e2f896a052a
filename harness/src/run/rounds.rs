//! Measures round after round, the most urgent first, until every row is settled or the time is up.

use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{Metric, Row};

use super::alphas::Alphas;
use super::needs::{Needs, Urgency};
use super::round::Round;
use super::target::Target;
use crate::plan::Criteria;
use crate::process::system;
use crate::stats::Alpha;

/// Without --time-limit, measuring gets this long, and this much more for each benchmark.
const DEFAULT_LIMIT: (Duration, Duration) = (Duration::from_secs(20), Duration::from_secs(3));
/// Slow benchmarks and large executables get at least this many times as long as their first full look took.
const FIRST_LOOKS_IN_DEFAULT_LIMIT: u32 = 4;
/// Every benchmark gets one block whatever the limit. In a target with more than these, that could overrun it by far.
const LARGE_TARGET: usize = 200;
/// Rows that only lack precision get at most a quarter of the time while others are undecided, which may be for good.
const DECIDING_PER_SHARPENING: u32 = 3;

/// Where the measuring stands before a round.
pub struct Standing {
    pub open_rows: usize,
    pub settled: Vec<Row>,
    /// The time until the limit, or that which the first looks still need, if the limit gives way to them.
    pub left: Duration,
}

/// The alphas of the rows of `targets`, which share the comparison's `alpha`.
pub fn alphas<'a>(targets: &[Target], criteria: &'a Criteria, alpha: Alpha) -> Alphas<'a> {
    Alphas::new(targets.iter().flat_map(Target::with_intervals), criteria, alpha)
}

/// Calls `before_round` before each round.
pub fn settle(
    targets: &mut [Target],
    criteria: &Criteria,
    alpha: Alpha,
    mut before_round: impl FnMut(&mut [Target], Standing) -> Result<()>,
) -> Result<()> {
    let benchmarks: usize = targets.iter().map(|target| target.inventory.ours.len()).sum();
    let began = Instant::now();
    let mut deadline = began + criteria.time_limit.unwrap_or(DEFAULT_LIMIT.0 + DEFAULT_LIMIT.1 * benchmarks as u32);
    let mut first_looks = Duration::ZERO;
    let (mut deciding, mut sharpening, mut longest_round) = (Duration::ZERO, Duration::ZERO, Duration::ZERO);
    loop {
        let may_sharpen = deciding > (sharpening + longest_round) * DECIDING_PER_SHARPENING;
        let sharpen = if may_sharpen { Urgency::Refine } else { Urgency::Sharpen };
        let alphas = alphas(targets, criteria, alpha);
        let needs: Vec<Needs> = targets.iter().map(|target| Needs::of(target, alphas, sharpen)).collect();
        let left = deadline.saturating_duration_since(Instant::now());
        // The default limit gives way to all but refining.
        let is_limited = |urgency: Urgency| criteria.time_limit.is_some() || urgency >= Urgency::Refine;
        let owes_a_block = |at: usize| needs[at].has_unstarted && !may_leave_unstarted(&targets[at], criteria);
        let due = |at: usize| {
            let urgency =
                needs[at].urgency().filter(|urgency| !left.is_zero() || !is_limited(*urgency) || owes_a_block(at))?;
            let spent = (targets[at].short.time + targets[at].long.time) / needs[at].open_rows.max(1) as u32;
            Some((urgency, spent, at))
        };
        let Some((urgency, _, next)) = (0..targets.len()).filter_map(due).min() else { return Ok(()) };
        let first_deadline = Some(deadline).filter(|_| is_limited(urgency) && !owes_a_block(next));
        let owed: Duration =
            targets.iter().filter(|_| criteria.time_limit.is_none()).map(Target::until_full_look).sum();
        let standing = Standing {
            open_rows: needs.iter().map(|needs| needs.open_rows).sum(),
            settled: needs.iter().flat_map(|needs| needs.settled.clone()).collect(),
            left: left.max(owed),
        };
        before_round(targets, standing)?;

        let share = left / needs.iter().filter(|needs| needs.urgency().is_some()).count() as u32;
        let (target, needs) = (&mut targets[next], &needs[next]);
        let is_long = takes_a_long_block(target, needs, urgency);
        // Once every benchmark has had its early look, those that are less urgent ride along, and share a launch. Past
        // the limit, all that are owed a block get it at once.
        let rides = |own: Urgency| own != Urgency::Sharpen && (urgency > Urgency::EarlyLook || left.is_zero());
        let joins = |own: Urgency| own == urgency || (!is_long && rides(own));
        let waiting = if is_long { &needs.long_block } else { &needs.blocks };
        let (mut joined, mut others): (Vec<_>, Vec<_>) = waiting.iter().partition(|(own, _)| joins(*own));
        // A lane that would stand idle takes the next most urgent.
        let idle = if is_long { joined.len().next_multiple_of(system::lanes()) - joined.len() } else { 0 };
        others.sort_by_key(|(own, _)| *own);
        joined.extend(others.into_iter().take(idle));
        let benchmarks: Vec<String> = joined.into_iter().map(|(_, name)| name.clone()).collect();
        let round = Round {
            benchmarks: &benchmarks,
            is_long,
            has_rare_cost: is_long && benchmarks.iter().any(|name| needs.rare_costs.contains(name)),
            may_repeat: !is_long && urgency >= Urgency::Refine,
            share,
            with_one_sided: !is_long && urgency != Urgency::Suspects && target.one_sided_are_due(),
            deadline: Some(deadline).filter(|_| is_limited(urgency)),
            first_deadline,
        };
        let kind = if is_long { "a long block" } else { "a round" };
        log::info!("{}: {kind} of {} benchmarks, for {urgency:?}", target.name, benchmarks.len());
        let (started, failures) = (Instant::now(), target.record.failures.len());
        target.measure(&round, criteria)?;
        longest_round = longest_round.max(started.elapsed());
        if urgency == Urgency::Refine {
            *if may_sharpen { &mut sharpening } else { &mut deciding } += started.elapsed();
        }
        // Waiting for a benchmark that hung is not measuring, and must not cost the others their time.
        if target.record.failures.len() > failures {
            deadline += started.elapsed();
        } else if !is_limited(urgency) && urgency < Urgency::RareCost {
            first_looks += started.elapsed();
            deadline = deadline.max(began + first_looks * FIRST_LOOKS_IN_DEFAULT_LIMIT);
        }
    }
}

/// The listing's times can stand in for a first block, but for no other metric that was asked for.
fn may_leave_unstarted(target: &Target, criteria: &Criteria) -> bool {
    target.inventory.ours.len() > LARGE_TARGET
        && criteria.metrics.named.iter().all(|metric| *metric == Metric::Time || !super::is_in_blocks(metric))
}

/// Where both kinds of block are equally urgent, each gets time in proportion to the benchmarks that wait for it.
fn takes_a_long_block(target: &Target, needs: &Needs, urgency: Urgency) -> bool {
    let is_its_turn = target.long.time * needs.blocks.len() as u32 <= target.short.time * needs.long_block.len() as u32;
    needs.for_long_block() == Some(urgency) && (needs.for_blocks() != Some(urgency) || is_its_turn)
}

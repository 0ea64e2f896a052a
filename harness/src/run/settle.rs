//! The one measuring loop: the most urgent work first, until every row is settled or the time is up.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{Metric, Row};
use judge::{Alpha, Measure, Urgency};

use super::pending::{Pending, Task};
use super::requirements::Requirements;
use super::round::Round;
use super::target::Target;
use crate::plan::Criteria;

/// Without --time-limit, refining gets this long, and this much more for each benchmark.
const DEFAULT_LIMIT: (Duration, Duration) = (Duration::from_secs(20), Duration::from_secs(3));
/// Every benchmark gets one block whatever the limit. In a target with more than these, that could overrun it by far.
const LARGE_TARGET: usize = 200;

/// Where the measuring stands before a step.
pub struct Standing {
    pub open_rows: usize,
    pub settled: Vec<Row>,
    /// The time until the limit, with that of the evidence that the limit gives way to.
    pub left: Duration,
}

/// A round of one target's blocks, or the watch of one benchmark.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Step {
    target: usize,
    watched: Option<String>,
}

/// Calls `before_step` before each round and each watch.
pub fn settle(
    targets: &mut [Target],
    criteria: &Criteria,
    alpha: Alpha,
    mut before_step: impl FnMut(&mut [Target], Standing) -> Result<()>,
) -> Result<()> {
    let benchmarks: usize = targets.iter().map(|target| target.inventory.ours.len()).sum();
    let mut deadline =
        Instant::now() + criteria.time_limit.unwrap_or(DEFAULT_LIMIT.0 + DEFAULT_LIMIT.1 * benchmarks as u32);
    // The default limit is for refining. It gives way to the evidence without which no row passes.
    let is_limited = |urgency| {
        criteria.time_limit.is_some() || matches!(urgency, Urgency::Decide | Urgency::Refine | Urgency::Polish)
    };
    let mut spent: HashMap<(Urgency, Step), Duration> = HashMap::new();
    loop {
        let (requirements, left) =
            (Requirements::new(targets, criteria, alpha), deadline.saturating_duration_since(Instant::now()));
        let pending: Vec<Pending> = targets.iter().map(|target| Pending::of(target, requirements, left)).collect();
        let owes_a_block = |at: usize| pending[at].has_unstarted && !may_leave_unstarted(&targets[at], criteria);
        let is_due = |(urgency, _, step): &(Urgency, bool, Step)| {
            !left.is_zero() || !is_limited(*urgency) || (*urgency == Urgency::FirstLook && owes_a_block(step.target))
        };
        // Of equally urgent steps, the one goes next that has had the least time.
        let due = (pending.iter().enumerate().flat_map(|(at, pending)| steps(at, pending)).filter(is_due)).map(
            |(urgency, is_suspect, step)| (urgency, !is_suspect, spent.get(&(urgency, step.clone())).copied(), step),
        );
        let Some((urgency, is_for_all, _, step)) = due.min() else { return Ok(()) };
        let limit = Some(deadline).filter(|_| is_limited(urgency));
        let first_deadline = limit.filter(|_| !owes_a_block(step.target));
        let owed: Duration = pending.iter().filter(|_| criteria.time_limit.is_none()).map(|pending| pending.owed).sum();
        let standing = Standing {
            open_rows: pending.iter().map(|pending| pending.open_rows).sum(),
            settled: pending.iter().flat_map(|pending| pending.settled.clone()).collect(),
            left: left + owed,
        };
        before_step(targets, standing)?;

        let (target, tasks) = (&mut targets[step.target], &pending[step.target].tasks);
        let (started, failures) = (Instant::now(), target.record.failures.len());
        if let Some(task) = tasks.iter().find(|task| Some(&task.benchmark) == step.watched.as_ref()) {
            log::info!("{}: a watch of {}, for {urgency:?}", target.name, task.benchmark);
            target.watch(&task.benchmark, &task.metrics, limit)?;
        } else {
            // Those that are less urgent ride along and share a launch, unless a first look or a verdict is waiting.
            let joins = |task: &&Task| match urgency {
                Urgency::FirstLook => task.urgency == urgency && (is_for_all || task.is_suspect || left.is_zero()),
                Urgency::Decide => task.urgency == urgency && task.measure == Measure::Blocks,
                _ => task.measure == Measure::Blocks,
            };
            let benchmarks: Vec<String> = tasks.iter().filter(joins).map(|task| task.benchmark.clone()).collect();
            log::info!("{}: a round of {} benchmarks, for {urgency:?}", target.name, benchmarks.len());
            let with_one_sided = is_for_all && target.one_sided_are_due();
            target.measure(&Round { benchmarks: &benchmarks, with_one_sided, deadline: limit, first_deadline })?;
        }
        *spent.entry((urgency, step.clone())).or_default() += started.elapsed();
        // Waiting for a benchmark that hung is not measuring, and must not cost the others their time.
        if target.record.failures.len() > failures || !is_limited(urgency) {
            // Slow benchmarks and large executables also need longer to be refined.
            deadline += started.elapsed() * if limit.is_none() && step.watched.is_none() { 2 } else { 1 };
        }
    }
}

/// The steps that a target's `pending` work asks for, each with its urgency and whether it is for a suspect.
fn steps(target: usize, pending: &Pending) -> impl Iterator<Item = (Urgency, bool, Step)> {
    let for_task = move |task: &Task| {
        let watched = (task.measure == Measure::Watch).then(|| task.benchmark.clone());
        (task.urgency, task.is_suspect, Step { target, watched })
    };
    let one_sided = pending.one_sided.then_some((Urgency::Evidence, false, Step { target, watched: None }));
    pending.tasks.iter().map(for_task).chain(one_sided)
}

/// The listing's times can stand in for a first block, but for no other metric that was asked for.
fn may_leave_unstarted(target: &Target, criteria: &Criteria) -> bool {
    target.inventory.ours.len() > LARGE_TARGET
        && criteria.metrics.named.iter().all(|metric| *metric == Metric::Time || !super::is_in_blocks(metric))
}

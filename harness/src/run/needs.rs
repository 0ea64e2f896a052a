//! What a target's rows still need, and which of that is the most urgent.

use std::collections::HashMap;

use flagcost_reports::model::{Caveat, Direction, Metric, Row, Verdict};

use super::alphas::Alphas;
use super::rows;
use super::target::Target;
use crate::stats::{EARLY_LOOK, FIRST_FULL_LOOK, Need, Status};

/// In a larger target, this many benchmarks that seem to have changed get their early look before the rest.
const MOST_SUSPECTS: usize = 16;
/// What seems a change: in an exact count, and in the listing's times, which are rough.
const COUNT_MOVED: f64 = 0.01;
const ROUGH_TIME_MOVED: f64 = 0.3;

/// The most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// The early look at what the counts or the listing point to.
    Suspects,
    EarlyLook,
    /// The rest of the blocks without which no row is `within`.
    FullLook,
    /// The first long block.
    Watch,
    /// Long blocks for a rare cost that is suspected.
    RareCost,
    Refine,
    /// Narrowing a row that only lacks the precision that was asked for.
    Sharpen,
    /// Narrowing the cost of a row that is over already.
    Polish,
}

#[derive(Default)]
pub struct Needs {
    /// The benchmarks that need short blocks, in their own order.
    pub blocks: Vec<(Urgency, String)>,
    pub long_block: Vec<(Urgency, String)>,
    /// The benchmarks in which long blocks suggest a rare cost.
    pub rare_costs: Vec<String>,
    /// How urgently its one-sided benchmarks need blocks.
    pub one_sided: Option<Urgency>,
    pub open_rows: usize,
    /// The rows that need nothing more, and that are over or show a change.
    pub settled: Vec<Row>,
    /// Whether a benchmark has no block yet, and so no row.
    pub has_unstarted: bool,
}

#[derive(Clone, Copy, Default)]
struct Wants {
    blocks: Option<Urgency>,
    long_block: Option<Urgency>,
}

impl Needs {
    /// Rows that only lack precision are as urgent as `sharpen`.
    pub fn of(target: &Target, alphas: Alphas<'_>, sharpen: Urgency) -> Needs {
        let mut needs = Needs::default();
        if !target.has_blocks() {
            return needs;
        }
        let mut wants: HashMap<&str, Wants> = HashMap::new();
        for (label, series) in target.series().filter(|(label, _)| alphas.is_awaited(label)) {
            let judged = series.judge(alphas.goal(label));
            // No number of blocks makes the time of such work mean anything.
            let is_futile = judged.blocks >= EARLY_LOOK
                && target.record.caveats(label).any(|caveat| *caveat == Caveat::RunsToTheClock);
            if judged.need == Need::default() || is_futile {
                let row = rows::row(&target.name, label, &judged.reading, alphas.goal(label).limit);
                let stands_out = row.direction != Direction::None && row.verdict == judged.verdict && !is_futile;
                needs.settled.extend(stands_out.then_some(row));
                continue;
            }
            needs.open_rows += 1;
            if matches!(judged.caveat, Some(Caveat::SuspectedRareCost(_) | Caveat::RareCost(_))) {
                needs.rare_costs.push(label.benchmark.clone());
            }
            let (for_blocks, for_long) = match judged.status {
                _ if judged.verdict == Some(Verdict::Over) && judged.status != Status::Suspect => {
                    (Urgency::Polish, Urgency::Polish)
                }
                Status::Incomplete if judged.blocks < EARLY_LOOK => (Urgency::EarlyLook, Urgency::Watch),
                Status::Incomplete if judged.caveat == Some(Caveat::Unwatched) && judged.blocks >= FIRST_FULL_LOOK => {
                    (Urgency::Refine, Urgency::Watch)
                }
                Status::Incomplete => (Urgency::FullLook, Urgency::Watch),
                Status::Suspect => (Urgency::Refine, Urgency::RareCost),
                Status::Open(_) | Status::Decided if judged.is_undecided => (Urgency::Refine, Urgency::Refine),
                Status::Open(_) | Status::Decided => (sharpen, sharpen),
            };
            // A row that is over is watched too, before anything is refined: a rare saving could outweigh its cost.
            let for_long =
                if judged.caveat == Some(Caveat::Unwatched) { for_long.min(Urgency::RareCost) } else { for_long };
            let wants = wants.entry(&label.benchmark).or_default();
            wants.blocks = wants.blocks.into_iter().chain(judged.need.blocks.then_some(for_blocks)).min();
            wants.long_block = wants.long_block.into_iter().chain(judged.need.long_block.then_some(for_long)).min();
        }
        let suspects = suspects(target);
        for name in target.working() {
            let mut wants = wants.get(name.as_str()).copied().unwrap_or_default();
            if target.attended(&name) == 0 {
                (wants.blocks, needs.has_unstarted, needs.open_rows) =
                    (Some(Urgency::EarlyLook), true, needs.open_rows + 1);
            }
            let is_suspect = wants.blocks == Some(Urgency::EarlyLook) && suspects.contains(&name);
            needs.blocks.extend(
                wants.blocks.map(|urgency| (if is_suspect { Urgency::Suspects } else { urgency }, name.clone())),
            );
            needs.long_block.extend(wants.long_block.map(|urgency| (urgency, name)));
        }
        needs.one_sided =
            target.one_sided_blocks().filter(|blocks| *blocks < FIRST_FULL_LOOK).map(|_| Urgency::FullLook);
        needs
    }

    /// How urgent its short blocks are, if it needs any.
    pub fn for_blocks(&self) -> Option<Urgency> {
        self.blocks.iter().map(|(urgency, _)| *urgency).chain(self.one_sided).min()
    }

    pub fn for_long_block(&self) -> Option<Urgency> {
        self.long_block.iter().map(|(urgency, _)| *urgency).min()
    }

    pub fn urgency(&self) -> Option<Urgency> {
        self.for_blocks().into_iter().chain(self.for_long_block()).min()
    }
}

/// The benchmarks that seem to cost the most more. This only orders the work: the blocks that judge them are fresh.
fn suspects(target: &Target) -> Vec<String> {
    if target.inventory.ours.len() <= MOST_SUSPECTS {
        return Vec::new();
    }
    let counts =
        target.record.counts().filter(|count| matches!(count.label.metric, Metric::Instructions | Metric::Allocations));
    let counted = counts.map(|count| (&count.label.benchmark, count.launches[0], COUNT_MOVED));
    let listed = target
        .inventory
        .ours
        .iter()
        .filter_map(|name| Some((name, target.inventory.rough_times(name)?, ROUGH_TIME_MOVED)));
    let rise = |(name, values, least): (&String, flagcost_reports::model::Sides<f64>, f64)| {
        Some((values.on / values.off - 1.0, name.clone())).filter(|(rise, _)| *rise > least)
    };
    let mut rises: Vec<(f64, String)> = counted.chain(listed).filter_map(rise).collect();
    rises.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut suspects = Vec::new();
    for (_, name) in rises {
        if suspects.len() < MOST_SUSPECTS && !suspects.contains(&name) {
            suspects.push(name);
        }
    }
    suspects
}

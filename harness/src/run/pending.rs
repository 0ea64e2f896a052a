//! What a target's rows still need, and how urgently.

use std::collections::HashMap;
use std::time::Duration;

use flagcost_reports::model::{Caveat, Direction, Metric, Row, Sides};
use judge::{Assessment, FEWEST_BLOCKS, Measure, Urgency};

use super::requirements::Requirements;
use super::rows;
use super::target::Target;

/// In a larger target, this many benchmarks that seem to have changed get their first look before the rest.
const MOST_SUSPECTS: usize = 16;

/// What one benchmark needs next.
pub struct Task {
    pub benchmark: String,
    pub urgency: Urgency,
    pub measure: Measure,
    /// The metrics of the rows that ask for this kind of measuring.
    pub metrics: Vec<Metric>,
    /// Whether its counts or its listing point to a change, and it has had no look yet.
    pub is_suspect: bool,
}

#[derive(Default)]
pub struct Pending {
    /// In the benchmarks' own order.
    pub tasks: Vec<Task>,
    /// Whether its one-sided benchmarks lack blocks.
    pub one_sided: bool,
    pub open_rows: usize,
    /// The rows that need nothing more, and that show a change.
    pub settled: Vec<Row>,
    /// Whether a benchmark has no block yet, and so no row.
    pub has_unstarted: bool,
    /// Roughly how long it will take to give every benchmark its launches and its first watch.
    pub owed: Duration,
}

impl Pending {
    /// No further watch is asked for that would take longer than is `left`.
    pub fn of(target: &Target, requirements: Requirements<'_>, left: Duration) -> Pending {
        let mut pending = Pending::default();
        if !target.has_blocks() {
            return pending;
        }
        let mut wants: HashMap<&str, Vec<(Urgency, Measure, Metric)>> = HashMap::new();
        let mut owed: HashMap<&str, Duration> = HashMap::new();
        for (label, series) in target.series().filter(|(label, _)| requirements.is_awaited(target, label)) {
            let (name, asked) = (label.benchmark.as_str(), requirements.of(target, label));
            let assessed = series.assess(asked);
            // No number of blocks gives such a row a pass.
            let is_futile =
                assessed.change.bounds.is_some() && target.record.caveats(label).any(|it| Caveat::FUTILE.contains(it));
            let is_unwatchable = target.unwatchable.contains(&(name.to_owned(), label.metric.clone()));
            let next = assessed.next.filter(|_| !is_futile).and_then(|(urgency, measure)| match (measure, urgency) {
                (Measure::Watch, Urgency::Decide | Urgency::Refine)
                    if is_unwatchable || target.watch_time(name) > left =>
                {
                    Some((urgency, Measure::Blocks))
                }
                (Measure::Watch, Urgency::Polish) if target.watch_time(name) > left => None,
                (Measure::Watch, _) if is_unwatchable => None,
                _ => Some((urgency, measure)),
            });
            if let Some((urgency, measure)) = next {
                pending.open_rows += 1;
                wants.entry(name).or_default().push((urgency, measure, label.metric.clone()));
                // A benchmark's rows share their launches.
                let longest = owed.entry(name).or_default();
                *longest = owed_to(target, name, &assessed).max(*longest);
            } else if assessed.change.direction() != Direction::None && !is_futile {
                pending.settled.push(rows::measured(&target.name, label, series, &assessed, asked));
            }
        }
        let suspects = suspects(target);
        for benchmark in target.working() {
            let mut wants = wants.remove(benchmark.as_str()).unwrap_or_default();
            if target.attended(&benchmark) == 0 {
                wants.push((Urgency::FirstLook, Measure::Blocks, Metric::Time));
                (pending.has_unstarted, pending.open_rows) = (true, pending.open_rows + 1);
            }
            let Some((urgency, measure, _)) = wants.iter().min().cloned() else { continue };
            let metrics = wants.into_iter().filter(|want| want.1 == measure).map(|want| want.2).collect();
            let is_suspect = urgency == Urgency::FirstLook && suspects.contains(&benchmark);
            pending.tasks.push(Task { benchmark, urgency, measure, metrics, is_suspect });
        }
        pending.one_sided =
            target.one_sided_blocks().is_some_and(|blocks| blocks < FEWEST_BLOCKS.min(target.fewest_launches()));
        Pending { owed: owed.into_values().sum(), ..pending }
    }
}

/// Roughly how long it will take to get the evidence that an `assessed` row lacks, whatever its interval.
pub fn owed_to(target: &Target, benchmark: &str, assessed: &Assessment) -> Duration {
    let launches = target.launches.get(benchmark).copied().unwrap_or_default();
    let lacks_launches = assessed.next.is_some_and(|(urgency, _)| urgency <= Urgency::Evidence);
    let more = if lacks_launches { target.fewest_launches().saturating_sub(launches.count) } else { 0 };
    launches.each() * more as u32 + target.watch_time(benchmark) * u32::from(assessed.lacks_watch)
}

/// The benchmarks that seem to cost the most more. This only orders the work: the blocks that judge them are fresh.
fn suspects(target: &Target) -> Vec<String> {
    if target.inventory.ours.len() <= MOST_SUSPECTS {
        return Vec::new();
    }
    let counts =
        target.record.counts().filter(|count| matches!(count.label.metric, Metric::Instructions | Metric::Allocations));
    let counted = counts.map(|count| (&count.label.benchmark, count.launches[0]));
    let listed = target.inventory.ours.iter().filter_map(|name| Some((name, target.inventory.rough_times(name)?)));
    let rise = |(name, values): (&String, Sides<f64>)| {
        Some((values.on / values.off - 1.0, name.clone())).filter(|(rise, _)| *rise > 0.0)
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

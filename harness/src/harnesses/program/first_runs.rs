//! What a program's first runs show: whether it is a suite, whether the sides compute the same result, and what the system does not count.

use flagcost_reports::model::{Caveat, Evidence, Metric, Side, Sides, Threads};

use super::runs::Run;
use super::supervise::Usage;
use crate::harnesses::{Harness, Settings, printed, pytest};
use crate::instruments::printed::Printed;
use crate::observation::Observation;
use process::accounts::Resources;

/// The harness that the output of a `run` shows it to have.
pub fn harness(run: &Run) -> Option<&'static Harness> {
    // One that has figures was written, or is meant, to be a program.
    let may_be_suite = run.printed.figures.is_empty() && run.printed.checksums.is_empty();
    let output = may_be_suite.then(|| run.output.stdout.text().ok())??;
    match import::printed(&output) {
        _ if pytest::has_run(&output) => Some(&pytest::HARNESS),
        Ok(Some(recording)) if !recording.benchmarks.is_empty() => Some(&printed::HARNESS),
        _ => None,
    }
}

/// Each side's threads and their waits, if the runs that were looked at had several.
pub fn threads(name: &str, runs: Sides<&Usage>, on_side: &Sides<String>) -> Option<Observation> {
    let threads = runs.map(|Usage { watched, .. }| Threads {
        count: watched.most_threads,
        waiting: watched.waiting_looks as f64 / watched.thread_looks.max(1) as f64,
    });
    let finding = format!(
        "Its threads number up to {} {} and {} {}, and wait for {:.0}% and {:.0}% of their time.",
        threads.on.count,
        on_side.on,
        threads.off.count,
        on_side.off,
        threads.on.waiting * 100.0,
        threads.off.waiting * 100.0
    );
    let has_several = threads.off.count.min(threads.on.count) > 0 && threads.off.count.max(threads.on.count) > 1;
    let evidence =
        Evidence { benchmark: name.into(), findings: vec![finding], threads: Some(threads), ..Evidence::default() };
    has_several.then_some(Observation::Evidence(evidence))
}

/// Compares what two runs of each side printed.
pub fn results(
    name: &str,
    first: Sides<&Printed>,
    second: Sides<&Printed>,
    on_side: &Sides<String>,
) -> Vec<Observation> {
    let (results, mut observed) = (first.map(|printed| printed.result()), Vec::new());
    if results != second.map(|printed| printed.result()) {
        observed.push(Observation::caveat(Some(name), Some(Metric::Time), Caveat::UnstableOutput));
    } else if results.off != results.on && first.off.checksums == first.on.checksums {
        observed.push(Observation::Warning(format!(
            "{name}: the sides' standard output differs, so they may not be doing the same work."
        )));
    }
    for side in Side::BOTH {
        let alone = first[side].figures.keys().filter(|figure| !first[side.other()].figures.contains_key(*figure));
        let reason = format!("it is reported only {}", on_side[side]);
        observed.push(Observation::unavailable(Some(name), alone.cloned().map(Metric::Figure), reason));
    }
    observed
}

/// Names the wanted metrics that the system left at 0 in a run, which would read as no change.
pub fn untold(name: &str, used: Sides<Resources>, settings: &Settings) -> Option<Observation> {
    let is_zero = |value: fn(&Resources) -> f64| value(&used.off) == 0.0 || value(&used.on) == 0.0;
    let untold = [
        (Metric::CpuTime, is_zero(|used| used.cpu)),
        (Metric::PageFaults, is_zero(|used| used.page_faults)),
        (Metric::MaxRss, is_zero(|used| used.max_rss)),
        (Metric::ContextSwitches, cfg!(windows)),
    ];
    let metrics: Vec<Metric> = untold
        .into_iter()
        .filter(|(metric, is_untold)| *is_untold && settings.wants(metric))
        .map(|(metric, _)| metric)
        .collect();
    (!metrics.is_empty())
        .then(|| Observation::unavailable(Some(name), metrics, "this system does not count it for this program"))
}

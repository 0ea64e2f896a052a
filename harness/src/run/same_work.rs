//! Gathers the evidence that the sides did the same work: they have the same benchmarks, and compute the same results.

use flagcost_reports::model::{Claim, Comparison, Side, Sides};
use judge::gate::few;

use super::target::Target;

/// Adds a proof for each of `targets` that was run. The `comparison` already lists their one-sided benchmarks.
pub fn prove(comparison: &mut Comparison, targets: &[Target]) {
    let alone = Sides::new(|side: Side| {
        let own = comparison.one_sided.iter().filter(|alone| alone.side == side);
        own.map(|alone| format!("`{}`", alone.benchmark)).collect::<Vec<_>>()
    });
    // A benchmark may be added, or removed. Where both happen, it may be one benchmark, and the one that costs more.
    let renamed = comparison.one_sided.first().filter(|_| !alone.off.is_empty() && !alone.on.is_empty()).map(|first| {
        let reason = format!(
            "the names differ by side, so they were not compared: {} {}, and {} {}. Join them with --pair OFF=ON, or leave them out with --filter",
            few(&alone.off),
            comparison.on_side(Side::Off),
            few(&alone.on),
            comparison.on_side(Side::On)
        );
        Claim::SameWork.of(&first.target, Some(reason))
    });
    let run = targets.iter().filter(|target| target.harness.is_some());
    let proofs = run.map(|target| Claim::SameWork.of(&target.name, target.record.other_work.clone()));
    comparison.proofs.extend(proofs.chain(renamed));
    if !alone.off.is_empty() {
        let removed = format!(
            "These are gone {}, and were not compared: {}.",
            comparison.on_side(Side::On),
            alone.off.join(", ")
        );
        comparison.warnings.push(removed);
    }
}

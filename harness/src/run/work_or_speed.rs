//! Says, from the counters, whether a change in time is more work or the same work done more slowly.

use std::collections::HashMap;

use flagcost_reports::model::{Direction, Metric, Row, Sides};

/// Instructions explain a change if they moved the same way by the first share of it, and all of it from the second on.
const EXPLAINED: (f64, f64) = (0.25, 0.75);
const MISSES: [Metric; 6] = [
    Metric::L1dMisses,
    Metric::L1iMisses,
    Metric::LlcMisses,
    Metric::CacheMisses,
    Metric::DtlbMisses,
    Metric::ItlbMisses,
];

/// Sentences on one benchmark, from its `rows`. There are none unless its time or its cycles changed.
pub fn sentences(rows: &HashMap<&Metric, &Row>) -> Vec<String> {
    let changed = |metric: &Metric| rows.get(metric).copied().filter(|row| row.direction != Direction::None);
    let Some(moved) = changed(&Metric::Time).or(changed(&Metric::Cycles)).and_then(|row| row.change) else {
        return Vec::new();
    };
    let Some(work) = rows.get(&Metric::HwInstructions).and_then(|row| row.change) else { return Vec::new() };
    let kind = match (moved > 0.0, work / moved) {
        (true, share) if share >= EXPLAINED.1 => "more work",
        (true, share) if share >= EXPLAINED.0 => "more work, and does it more slowly",
        (true, share) if share > -EXPLAINED.0 => "the same work more slowly",
        (true, _) => "less work, and does it more slowly",
        (false, share) if share >= EXPLAINED.1 => "less work",
        (false, share) if share >= EXPLAINED.0 => "less work, and does it more quickly",
        (false, share) if share > -EXPLAINED.0 => "the same work more quickly",
        (false, _) => "more work, and does it more quickly",
    };
    let ratio = |over: &Metric, under: &Metric, times: f64| {
        let (over, under) = (rows.get(over)?, rows.get(under)?);
        let Sides { off, on } = Sides { off: over.off / under.off * times, on: over.on / under.on * times };
        (off.is_finite() && on.is_finite()).then(|| format!("{off:.2} to {on:.2}"))
    };
    let mut rates = Vec::from_iter(
        ratio(&Metric::HwInstructions, &Metric::Cycles, 1.0).map(|ratio| format!("instructions per cycle {ratio}")),
    );
    rates.extend(
        ratio(&Metric::BranchMisses, &Metric::Branches, 100.0).map(|ratio| format!("misses per 100 branches {ratio}")),
    );
    for metric in &MISSES {
        rates.extend(
            ratio(metric, &Metric::HwInstructions, 1000.0)
                .map(|ratio| format!("{metric} per 1,000 instructions {ratio}")),
        );
    }
    let verdict = format!("The flag does {kind}: instructions {:+.1}%.", work * 100.0);
    [verdict]
        .into_iter()
        .chain((!rates.is_empty()).then(|| format!("By the counters, {}.", rates.join("; "))))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn said(values: &[(Metric, f64, f64)]) -> Vec<String> {
        let row = |(metric, off, on): &(Metric, f64, f64)| Row {
            metric: metric.clone(),
            off: *off,
            on: *on,
            change: Some(on / off - 1.0),
            direction: if on == off { Direction::None } else { Direction::Costs },
            ..Row::default()
        };
        let rows: Vec<Row> = values.iter().map(row).collect();
        sentences(&rows.iter().map(|row| (&row.metric, row)).collect())
    }

    #[test]
    fn more_work_is_told_from_slower_work() {
        let cycles = (Metric::Cycles, 1000.0, 1250.0);
        assert_eq!(
            said(&[cycles.clone(), (Metric::HwInstructions, 2000.0, 2000.0), (Metric::L1dMisses, 2.0, 40.0)]),
            [
                "The flag does the same work more slowly: instructions +0.0%.",
                "By the counters, instructions per cycle 2.00 to 1.60; l1d-misses per 1,000 instructions 1.00 to 20.00."
            ]
        );
        assert_eq!(
            said(&[cycles, (Metric::HwInstructions, 2000.0, 2500.0)])[0],
            "The flag does more work: instructions +25.0%."
        );
        assert_eq!(said(&[(Metric::Time, 5.0, 5.0), (Metric::HwInstructions, 1.0, 2.0)]), [""; 0]);
    }
}

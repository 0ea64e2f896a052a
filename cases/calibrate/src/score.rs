//! Scores what a tool said against the truth.

use std::fmt;
use std::time::Duration;

/// What a tool said of one benchmark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Said {
    pub change: f64,
    /// Tango gives none.
    pub interval: Option<[f64; 2]>,
    /// Whether the tool, by its own rule, calls it a change.
    pub is_change: bool,
    /// Whether the tool would fail a gate on it: `over` for flagcost, and any slowdown for the others.
    pub is_blamed: bool,
}

/// One comparison of all benchmarks.
#[derive(Clone)]
pub struct Trial {
    pub truth: f64,
    pub rows: Vec<Said>,
    pub time: Duration,
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0} s", self.time.as_secs_f64())?;
        self.rows
            .iter()
            .try_for_each(|row| write!(f, " {:+.1}%{}", row.change * 100.0, if row.is_change { "*" } else { "" }))?;
        let widest =
            self.rows.iter().filter_map(|row| row.interval).map(|[low, high]| (high - low) * 50.0).reduce(f64::max);
        widest.map_or(Ok(()), |widest| write!(f, ", at most ±{widest:.2}"))
    }
}

const COLUMNS: [&str; 11] = [
    "tool",
    "placebo rows called a change",
    "placebo runs with any",
    "placebo rows blamed",
    "+0.5% found",
    "+1% found",
    "+2% found",
    "median error",
    "worst error",
    "interval holds the truth",
    "median time",
];

/// A Markdown table with a row for each tool.
pub fn table<'a>(tools: impl Iterator<Item = (String, &'a Vec<Trial>)>) -> String {
    let rows = tools.map(|(name, trials)| format!("| {name} | {} |\n", scores(trials).join(" | ")));
    format!("| {} |\n{}|\n{}", COLUMNS.join(" | "), "|---".repeat(COLUMNS.len()), rows.collect::<String>())
}

fn scores(trials: &[Trial]) -> [String; 10] {
    let with = |truth: f64| trials.iter().filter(move |trial| trial.truth == truth);
    let rows = |truth| with(truth).flat_map(|trial| &trial.rows);
    let all = || trials.iter().flat_map(|trial| trial.rows.iter().map(|row| (row, trial.truth)));
    let found = |truth| share(rows(truth).map(|row| row.is_change && row.change > 0.0));
    let errors = sorted(all().map(|(row, truth)| (row.change - truth).abs() * 100.0));
    let times = sorted(trials.iter().map(|trial| trial.time.as_secs_f64()));
    let at = |values: &[f64], place: usize| values.get(place).copied().unwrap_or(f64::NAN);
    [
        share(rows(0.0).map(|row| row.is_change)),
        share(with(0.0).map(|trial| trial.rows.iter().any(|row| row.is_change))),
        share(rows(0.0).map(|row| row.is_blamed)),
        found(0.005),
        found(0.01),
        found(0.02),
        format!("{:.2} points", at(&errors, errors.len() / 2)),
        format!("{:.1} points", at(&errors, errors.len().saturating_sub(1))),
        share(all().filter_map(|(row, truth)| row.interval.map(|[low, high]| (low..=high).contains(&truth)))),
        format!("{:.1} s", at(&times, times.len() / 2)),
    ]
}

fn share(cases: impl Iterator<Item = bool>) -> String {
    match cases.fold((0, 0), |(yes, all), case| (yes + usize::from(case), all + 1)) {
        (_, 0) => "n/a".into(),
        (yes, all) => format!("{yes} of {all}"),
    }
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_in_the_wrong_direction_is_not_found() {
        let said = |change: f64, is_change| Said {
            change,
            interval: Some([change - 0.005, change + 0.005]),
            is_change,
            is_blamed: false,
        };
        let trial = |truth, rows| Trial { truth, rows, time: Duration::from_secs(3) };
        let trials = [
            trial(0.0, vec![said(0.0, false), said(0.1, true)]),
            trial(0.01, vec![said(0.01, true), said(-0.02, true), said(0.0, false)]),
        ];
        assert_eq!(
            scores(&trials),
            ["1 of 2", "1 of 1", "0 of 2", "n/a", "1 of 3", "n/a", "1.00 points", "10.0 points", "2 of 5", "3.0 s"]
        );
    }
}

//! The search, on histories whose times are scripted.

use flagcost_reports::model::{Comparison, Failure, FindingKind, Metric, Row};

use super::search::{Purpose, Search, Subject};
use crate::observation::Label;
use crate::run::rows;
use judge::{Change, Limit};

const LAST: usize = 32;

struct Script {
    /// The time at each commit: of the benchmark, or with the flag on, where off is 1.
    time: fn(usize) -> f64,
    instructions: fn(usize) -> f64,
    broken: Vec<usize>,
    /// The half-width of a time's interval, which each retry halves.
    noise: f64,
}

const QUIET: Script = Script { time: |_| 1.0, instructions: |_| 1.0, broken: Vec::new(), noise: 0.005 };

/// What was found, and the metrics that steps measured.
fn search(script: Script, with_flag: bool) -> (Vec<(FindingKind, [usize; 2])>, Vec<Metric>) {
    let mut stepped = Vec::new();
    let mut measure = |subject, purpose: Purpose<'_>, retries: u32| {
        let (from, to) = match subject {
            Subject::Change(from, to) => (Some(from), to),
            Subject::Cost(at) => (None, at),
        };
        if from.iter().chain([&to]).any(|commit| script.broken.contains(commit)) {
            return Ok(Comparison { failed: vec![Failure::default()], ..Comparison::default() });
        }
        let row = |metric: &Metric, limit: Option<Limit>| -> Row {
            let (value, noise) =
                if *metric == Metric::Time { (script.time, script.noise) } else { (script.instructions, 0.0) };
            let (difference, noise) = (value(to) / from.map_or(1.0, value) - 1.0, noise / f64::from(1 << retries));
            let reading = Change { off: 1.0, difference, bounds: Some([difference - noise, difference + noise]) };
            rows::judged(rows::row("t", &Label::new("b", metric.clone()), &reading, limit), [])
        };
        let rows = match purpose {
            Purpose::Step(followed) => {
                judge::gate::add_new(&mut stepped, followed.iter().map(|row| row.metric.clone()).collect());
                followed.iter().map(|followed| row(&followed.metric, Some(followed.limit))).collect()
            }
            _ => vec![row(&Metric::Time, Some(Limit::Relative(0.02))), row(&Metric::Instructions, None)],
        };
        Ok(Comparison { rows, ..Comparison::default() })
    };
    let undoing = |at| Ok((at + 1..LAST).filter(|later| (script.time)(*later) < (script.time)(later - 1)).collect());
    let mut search = Search::new(&mut measure, &undoing, LAST);
    if with_flag { search.crossing() } else { search.slowdown() }.unwrap();
    (search.found.into_iter().map(|found| (found.kind, found.range)).collect(), stepped)
}

fn step_at_21(commit: usize) -> f64 {
    if commit >= 21 { 1.05 } else { 1.0 }
}

#[test]
fn one_step_is_found_past_a_broken_commit_and_through_noise() {
    for (with_flag, noise) in [(false, 0.005), (true, 0.005), (false, 0.06), (true, 0.06)] {
        let script = Script { time: step_at_21, broken: vec![16, 24], noise, ..QUIET };
        assert_eq!(search(script, with_flag), (vec![(FindingKind::Culprit, [20, 21])], vec![Metric::Time]));
    }
}

#[test]
fn a_slowdown_that_was_taken_back_is_not_the_culprit() {
    for with_flag in [false, true] {
        let script = Script { time: |commit| if matches!(commit, 5..20 | 27..) { 1.5 } else { 1.0 }, ..QUIET };
        assert_eq!(search(script, with_flag).0, [(FindingKind::Culprit, [26, 27])]);
    }
}

#[test]
fn nothing_is_guessed() {
    assert_eq!(search(QUIET, false).0, []);
    assert_eq!(search(Script { time: step_at_21, noise: 1.0, ..QUIET }, false).0, []);
    for with_flag in [false, true] {
        assert_eq!(
            search(Script { time: step_at_21, broken: vec![20], ..QUIET }, with_flag).0,
            [(FindingKind::Skipped, [19, 21])]
        );
    }
    assert_eq!(search(Script { time: |_| 1.1, ..QUIET }, true).0, []);
}

#[test]
fn two_culprits_and_a_creep_are_reported_as_such() {
    let two = Script { time: |commit| step_at_21(commit) * if commit >= 3 { 1.3 } else { 1.0 }, ..QUIET };
    assert_eq!(search(two, false).0, [(FindingKind::Culprit, [2, 3]), (FindingKind::Culprit, [20, 21])]);
    assert_eq!(
        search(Script { time: |commit| 1.004f64.powi(commit as i32), ..QUIET }, false).0,
        [(FindingKind::Creep, [0, LAST])]
    );
}

#[test]
fn counts_are_followed_where_they_show_the_change_and_time_has_the_last_word() {
    let culprit = vec![(FindingKind::Culprit, [20, 21])];
    assert_eq!(
        search(Script { time: step_at_21, instructions: step_at_21, ..QUIET }, false),
        (culprit.clone(), vec![Metric::Instructions])
    );
    let misleading = Script { time: step_at_21, instructions: |commit| if commit >= 7 { 1.05 } else { 1.0 }, ..QUIET };
    assert_eq!(search(misleading, false), (culprit, vec![Metric::Instructions, Metric::Time]));
}

//! What the opening of a report says, and what it never folds away.

use flagcost_reports::model::*;
use flagcost_reports::{Colour, annotations, html, terminal};

use crate::{HOSTILE, results, row};

fn shown(results: &Results) -> String {
    terminal(results, Colour::Off)
}

fn blamed(name: &str) -> Evidence {
    let listed = vec![Listed { text: HOSTILE.into(), is_marked: true, ..Listed::default() }];
    let machine_code = Sides::new(|_| listed.clone());
    Evidence {
        benchmark: "a".into(),
        lines: vec![Share { name: name.into(), off: None, on: Some(9.0) }],
        lines_metric: Some(Metric::Time),
        excerpt: Some(Box::new(Excerpt { name: name.into(), source: listed, machine_code })),
        ..Evidence::default()
    }
}

#[test]
fn a_small_suite_shows_its_gated_rows_and_a_large_one_a_row_of_each_named_metric() {
    let suite = |count: usize| {
        let mut rows: Vec<Row> = (0..count).map(|at| row(&format!("bench-{at}"), 0.0, Verdict::Within)).collect();
        rows.push(Row { metric: Metric::PageFaults, verdict: None, ..row("bench-0", 0.0, Verdict::Within) });
        let mut results = results(Outcome::Within, rows);
        results.comparisons[0].named_metrics = vec![Metric::PageFaults];
        let text = shown(&results);
        (text.lines().filter(|line| line.starts_with("bench-")).count(), text.contains("page-faults"))
    };
    assert_eq!([suite(5), suite(50)], [(6, true), (2, true)]);
}

#[test]
fn a_change_without_an_interval_is_shown_and_a_gain_leads_a_doubt() {
    let rough = Row {
        verdict: None,
        interval: None,
        difference_interval: None,
        direction: Direction::None,
        ..row("rough", 9.3, Verdict::Within)
    };
    let gain = Row { direction: Direction::Saves, ..row("gain", -0.6, Verdict::Within) };
    let text = shown(&results(Outcome::Unclear, vec![rough, gain, row("open", 0.015, Verdict::Unclear)]));
    assert!(text.starts_with("UNCLEAR: x saves most on gain (time -60"), "{text}");
    assert!(text.contains("+930.0%") && !text.contains("no change"), "{text}");
}

#[test]
fn a_regression_under_two_flags_is_shown_and_annotated_once() {
    let mut results = results(Outcome::Over, vec![row("a", 0.5, Verdict::Over)]);
    let first = &mut results.comparisons[0];
    (first.labels, first.evidence) = (Some(change_labels()), vec![blamed("src/a,b%.rs:7")]);
    let second = Comparison { flag: "y".into(), ..first.clone() };
    results.comparisons.push(second);
    let text = shown(&results);
    assert_eq!(text.lines().filter(|line| line.contains("  over  ")).count(), 1, "{text}");
    let commands = annotations(&results);
    assert!(
        commands.starts_with("::error file=src/a%2Cb%25.rs,line=7,") && commands.lines().count() == 1,
        "{commands}"
    );
    assert!(!html(&results).contains("<th>off</th>"));
}

#[test]
fn source_and_names_stay_text() {
    let mut results = results(Outcome::Over, vec![row("a", 0.5, Verdict::Over)]);
    let names = vec![HOSTILE.to_owned()];
    results.comparisons[0].evidence = vec![blamed(&format!("{HOSTILE}:7"))];
    results.comparisons[0].coverage = Some(Coverage {
        reaching: names.clone(),
        missing: names.clone(),
        untraced: Vec::new(),
        unreached_functions: names,
    });
    assert!(!html(&results).contains("<script>") && !shown(&results).contains('\u{1b}'));
    assert_eq!(annotations(&results).lines().count(), 1);
}

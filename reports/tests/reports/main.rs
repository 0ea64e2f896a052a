//! The reports, drawn from hand-built results and from a saved one of format 1.

mod answers;
mod browser;
mod runs;

use std::path::Path;

use expect_test::expect_file;
use flagcost_reports::model::*;
use flagcost_reports::{Colour, StoreError, html, json, junit, load, markdown, terminal, terminal_in_full};

const HOSTILE: &str = "<script>alert(1)</script>|`*[a](b)@all\u{1}\u{1b}[2J\n::error::&\"名";

fn saved() -> Results {
    load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1.json")).unwrap()
}

fn row(benchmark: &str, change: f64, verdict: Verdict) -> Row {
    Row {
        benchmark: benchmark.into(),
        off: 100.0,
        on: 100.0 * (1.0 + change),
        change: Some(change),
        interval: Some([change - 0.01, change + 0.01]),
        difference: 100.0 * change,
        difference_interval: Some([100.0 * change - 1.0, 100.0 * change + 1.0]),
        budget: Some(0.02),
        direction: if change > 0.01 { Direction::Costs } else { Direction::None },
        verdict: Some(verdict),
        blocks: vec![[100.0, 101.0], [99.0, 103.0]],
        ..Row::default()
    }
}

fn results(verdict: Outcome, rows: Vec<Row>) -> Results {
    Results {
        verdict,
        comparisons: vec![Comparison { flag: "x".into(), verdict, rows, ..Comparison::default() }],
        ..saved()
    }
}

/// The saved result as a sweep of two comparisons, with every text replaced.
fn with_all_text(text: &str) -> Results {
    fn replace(value: &mut serde_json::Value, text: &str) {
        const ENUMS: [&str; 5] = ["verdict", "metric", "direction", "side", "kind"];
        match value {
            serde_json::Value::String(string) => *string = text.into(),
            serde_json::Value::Array(items) => items.iter_mut().for_each(|item| replace(item, text)),
            serde_json::Value::Object(fields) => fields
                .iter_mut()
                .filter(|(key, _)| !ENUMS.contains(&key.as_str()))
                .for_each(|(_, field)| replace(field, text)),
            _ => {}
        }
    }
    let mut results = saved();
    results.run.kind = RunKind::Sweep;
    results.comparisons[0].warnings.push(String::new());
    results.comparisons[0].rows[0].notes.push(String::new());
    results.comparisons[0].failed.push(Failure { benchmark: Some(String::new()), ..Failure::default() });
    results.comparisons[0].labels = Some(Sides::default());
    results.run.bisection = Some(Bisection { skipped: vec![Skipped::default()], ..Bisection::default() });
    results.comparisons.push(results.comparisons[0].clone());
    let mut value = serde_json::to_value(results).unwrap();
    replace(&mut value, text);
    serde_json::from_value(value).unwrap()
}

#[test]
fn a_result_of_format_1_opens_whole() {
    let original: serde_json::Value = serde_json::from_str(include_str!("../fixtures/format-1.json")).unwrap();
    fn is_kept(original: &serde_json::Value, now: &serde_json::Value) -> bool {
        match original {
            serde_json::Value::Object(fields) => fields.iter().all(|(key, field)| is_kept(field, &now[key])),
            serde_json::Value::Array(items) => items.iter().enumerate().all(|(at, item)| is_kept(item, &now[at])),
            _ => original == now,
        }
    }
    assert!(is_kept(&original, &serde_json::from_str(&json(&saved())).unwrap()));
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("results.json"), r#"{"format": 2, "all": "different"}"#).unwrap();
    let error = load(folder.path()).unwrap_err();
    assert!(matches!(error, StoreError::Format(_, 2)) && error.to_string().contains("format 2"));
}

#[test]
fn every_report_opens_with_the_same_verdict_and_the_worst_row() {
    let over = results(
        Outcome::Over,
        vec![row("a", 0.0, Verdict::Within), row("b", 0.05, Verdict::Over), row("c", 0.3, Verdict::Over)],
    );
    let sentence = "x is over budget on 2 of 3 gated rows, most on c (time +30.0%).";
    assert!(terminal(&over, Colour::Off).starts_with(&format!("OVER: {sentence}")));
    assert!(markdown(&over).starts_with(&format!("## ❌ {sentence}")));
    assert!(html(&over).contains(&format!("<h1>{sentence}</h1>")));
    let unclear = results(Outcome::Unclear, vec![row("a", 0.02, Verdict::Unclear)]);
    assert!(
        terminal(&unclear, Colour::Off)
            .starts_with("UNCLEAR: x is not shown to be over budget, but 1 of 1 gated row could not be decided.")
    );
}

#[test]
fn the_headline_names_other_flags_that_are_over_or_counts_them() {
    let headline = |flags: [&str; 3]| {
        let mut over = results(Outcome::Over, vec![row("a", 0.3, Verdict::Over)]);
        let lesser = Comparison { rows: vec![row("a", 0.1, Verdict::Over)], ..over.comparisons[0].clone() };
        over.comparisons.extend(flags.map(|flag| Comparison { flag: flag.into(), ..lesser.clone() }));
        terminal(&over, Colour::Off).lines().next().unwrap().to_owned()
    };
    assert!(headline(["p", "q", "r"]).ends_with("(time +30.0%). Also over: p, q, r."));
    assert!(headline(["the change since main with serde on"; 3]).ends_with(" 3 more comparisons are over."));
}

/// `UPDATE_EXPECT=1 cargo test --package flagcost-reports` writes the snapshots anew.
#[test]
fn every_report_is_as_in_its_snapshot() {
    let snapshot = |name: &str, text: &str| expect_file![format!("snapshots/{name}")].assert_eq(text);
    for (kind, results) in runs::all() {
        snapshot(&format!("{kind}.txt"), &terminal(&results, Colour::Off));
        snapshot(&format!("{kind}.md"), &markdown(&results));
    }
    let (check, folder) = (runs::check(2), tempfile::tempdir().unwrap());
    snapshot("verbose.txt", &terminal_in_full(&check, Colour::Off));
    snapshot("junit.xml", &junit(&check));
    snapshot("page.html", &html(&check).split_once("</head>").unwrap().1.replace("<details", "\n<details"));
    flagcost_reports::save_reports(folder.path(), &runs::all()[2].1).unwrap();
    snapshot("prices.md", &std::fs::read_to_string(folder.path().join("prices.md")).unwrap());
}

#[test]
fn one_regression_among_60_leads_both_short_reports_although_another_flag_failed() {
    let (text, comment) = (terminal(&runs::check(60), Colour::Off), markdown(&runs::check(60)));
    for report in [&text, &comment] {
        let first = report.lines().next().unwrap();
        assert!(["+64.0%", "lexer", "failed: nightly"].iter().all(|part| first.contains(part)), "{first}");
    }
    assert!(text.lines().count() <= 60 && comment.split("<details>").next().unwrap().lines().count() <= 30);
}

#[test]
fn the_short_report_shows_the_cause_of_a_failure_and_not_what_surrounds_it() {
    let noise = "noise\n".repeat(9);
    for output in [
        format!("{noise}thread 'main' panicked at a.rs:1:1:\nthe cause\n{noise}"),
        format!("error: the cause\n{noise}error: a consequence"),
        format!("{noise}the cause"),
    ] {
        let mut results = results(Outcome::Error, Vec::new());
        let (target, benchmark, side, reason) = (None, None, None, "it exited with code 1".into());
        results.comparisons[0].failed.push(Failure { target, benchmark, side, reason, output });
        let text = terminal(&results, Colour::Off);
        assert!(text.contains("the cause") && text.matches("noise").count() < 4, "{text}");
    }
}

#[test]
fn a_name_with_colons_does_not_become_an_emoji() {
    let comment = markdown(&results(Outcome::Over, vec![row("a::smile::b", 0.3, Verdict::Over)]));
    assert!(!comment.contains(":smile:") && comment.replace("&#8288;", "").contains("a::smile::b"));
}

#[test]
fn a_page_breaks_a_long_path_between_its_parts() {
    assert!(
        html(&results(Outcome::Over, vec![row("a::b<c>::d", 0.3, Verdict::Over)]))
            .contains("a::<wbr>b&lt;c&gt;::<wbr>d")
    );
}

#[test]
fn junit_fails_what_is_over_and_skips_what_is_unclear() {
    let xml = junit(&results(
        Outcome::Over,
        vec![row("a", 0.0, Verdict::Within), row("b", 0.02, Verdict::Unclear), row("c", 0.3, Verdict::Over)],
    ));
    let document = roxmltree::Document::parse(&xml).unwrap();
    let case_with =
        |tag| document.descendants().find(|node| node.has_tag_name(tag)).unwrap().parent().unwrap().attribute("name");
    assert_eq!([case_with("failure"), case_with("skipped")], [Some("c (time)"), Some("b (time)")]);
}

#[test]
fn users_text_stays_text_in_every_report() {
    let results = with_all_text(HOSTILE);
    let (page, summary, text, xml) =
        (html(&results), markdown(&results), terminal(&results, Colour::Off), junit(&results));
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
    let outside_code: String = summary.split("```").step_by(2).collect();
    assert!(["<script", "[a](b)", "@all", ">|`"].iter().all(|markup| !outside_code.contains(markup)));
    assert!(roxmltree::Document::parse(&xml).unwrap().descendants().all(|node| !node.has_tag_name("script")));
    for report in [&page, &summary, &text, &xml] {
        assert!(!report.contains(['\u{1}', '\u{1b}']));
    }
    assert!(text.lines().chain(summary.lines()).all(|line| !line.trim_start().starts_with("::")));
}

#[test]
fn the_summary_fits_a_comment_however_much_there_is() {
    let mut many = results(
        Outcome::Over,
        (0..5000).map(|number| row(&format!("{number}{}", "@名".repeat(200)), 0.3, Verdict::Over)).collect(),
    );
    assert!(markdown(&many).len() < 65_536 && markdown(&many).contains("more in the full report"));
    many = with_all_text(&"@".repeat(5000));
    many.comparisons = vec![many.comparisons[0].clone(); 20];
    assert!((100..65_536).contains(&markdown(&many).len()));
}

#[test]
fn a_frame_on_one_side_only_is_in_the_flame_graph() {
    let stack = |name: &str, off, on| Share { name: name.into(), off, on };
    let mut results = results(Outcome::Within, Vec::new());
    let stacks = vec![
        stack("main", Some(9000.0), Some(9000.0)),
        stack("main\nold", Some(1.0), None),
        stack("main\nnew", None, Some(1.0)),
    ];
    results.comparisons[0].evidence.push(Evidence { stacks, ..Evidence::default() });
    let page = html(&results);
    assert!(page.contains(r#"class="gone" title="old: 1 → 0""#) && page.contains(r#"class="new" title="new: 0 → 1""#));
}

//! The reports, drawn from hand-built results and from a saved one of format 1.

use std::path::Path;
use std::process::Command;

use flagcost_reports::model::*;
use flagcost_reports::{Colour, StoreError, html, json, junit, load, markdown, terminal};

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
    results.comparisons.push(results.comparisons[0].clone());
    let mut value = serde_json::to_value(results).unwrap();
    replace(&mut value, text);
    serde_json::from_value(value).unwrap()
}

#[test]
fn a_result_of_format_1_opens_whole() {
    let original: serde_json::Value = serde_json::from_str(include_str!("fixtures/format-1.json")).unwrap();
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
fn the_table_has_both_values_the_interval_the_difference_and_the_budget() {
    let text = terminal(&results(Outcome::Over, vec![row("add/1", 0.25, Verdict::Over)]), Colour::Off);
    let cells: Vec<&str> = text
        .lines()
        .find(|line| line.starts_with("add/1"))
        .unwrap()
        .split("  ")
        .map(str::trim)
        .filter(|cell| !cell.is_empty())
        .collect();
    assert_eq!(cells, ["add/1", "100 ns", "125 ns", "+25.0%", "[+24.0%, +26.0%]", "+25 ns", "2%", "over"]);
}

#[test]
fn the_terminal_shows_every_gated_row_and_only_the_largest_ungated_changes() {
    let gated = (1..=9).map(|size| row(&format!("b{size}"), f64::from(size), Verdict::Over));
    let counted = gated.clone().map(|row| Row { metric: Metric::Allocations, verdict: None, budget: None, ..row });
    let text = terminal(&results(Outcome::Over, gated.chain(counted).collect()), Colour::Off);
    let names: Vec<&str> = text.lines().filter(|line| line.starts_with('b')).map(|line| &line[1..2]).collect();
    assert_eq!(names.concat(), "1234567896789");
    assert!(text.contains("More rows in the report: allocations (5)"));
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

/// The page is opened in a frame as wide as a phone. Its own policy blocks any request, and Chromium logs each that it blocks.
#[test]
fn in_chromium_the_page_asks_for_nothing_logs_nothing_and_fits_a_phone() {
    if Command::new("chromium").arg("--version").output().is_err() {
        assert!(std::env::var_os("FLAGCOST_REQUIRE_TOOLS").is_none(), "chromium is missing");
        return eprintln!("skipped: chromium is missing");
    }
    let folder = tempfile::tempdir().unwrap();
    let pages = [html(&saved()), html(&with_all_text(&"w".repeat(300))), html(&with_all_text(HOSTILE))];
    let mut frames = String::new();
    for (number, page) in pages.iter().enumerate() {
        assert!(page.contains("default-src 'none'") && !page.contains("url(") && !page.contains(" src="));
        std::fs::write(folder.path().join(format!("{number}.html")), page).unwrap();
        frames += &format!("<iframe width=390 height=800 src={number}.html></iframe>");
    }
    let script = "onload = () => document.body.textContent = 'overflow ' + Array.from(frames, ({document: page}) => {
        page.querySelectorAll('details').forEach(part => part.open = true);
        return page.documentElement.scrollWidth - page.documentElement.clientWidth;
    })";
    std::fs::write(folder.path().join("phone.html"), format!("<!doctype html>{frames}<script>{script}</script>"))
        .unwrap();
    let is_root = std::os::unix::fs::MetadataExt::uid(&folder.path().metadata().unwrap()) == 0;
    let quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
    let output = Command::new("chromium")
        .args(quiet.split(' ').chain(is_root.then_some("--no-sandbox")))
        .args(["--headless", "--allow-file-access-from-files", "--enable-logging=stderr", "--dump-dom"])
        .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
        .arg(folder.path().join("phone.html"))
        .output()
        .unwrap();
    let (page, log) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(page.contains("overflow 0,0,0"), "{page}");
    assert!(!log.contains("CONSOLE"), "{log}");
}

//! The report for other CI systems: a JUnit test case for each gated row and each failure.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::model::{Comparison, Results, Row, Verdict};
use crate::table::{self, COLUMNS};
use crate::text::{line, lines};
use crate::words;

/// The report as JUnit XML. `over` is a failure, `unclear` is skipped, and a broken run is an error.
pub fn junit(results: &Results) -> String {
    let mut report = Report::new("flagcost");
    report.add_test_suites(results.comparisons.iter().map(suite));
    let mut errors = results.errors.clone();
    if results.incomplete {
        errors.push(words::headline(results));
    }
    if !errors.is_empty() {
        let mut run = TestSuite::new("run");
        run.add_test_cases(errors.iter().map(|error| in_class(broken("run", error, ""), "flagcost", "run")));
        report.add_test_suite(run);
    }
    report.to_string().expect("writing XML to memory cannot fail")
}

fn suite(comparison: &Comparison) -> TestSuite {
    let mut suite = TestSuite::new(line(&comparison.flag));
    for row in &comparison.rows {
        if let Some(verdict) = row.verdict {
            suite.add_test_case(in_class(gated(row, verdict), &comparison.flag, &row.target));
        }
    }
    for failure in &comparison.failed {
        let name = failure.benchmark.as_ref().or(failure.target.as_ref()).map_or("comparison", String::as_str);
        let case = broken(name, &words::failure(comparison, failure), &failure.output);
        suite.add_test_case(in_class(case, &comparison.flag, failure.target.as_deref().unwrap_or("comparison")));
    }
    if !comparison.warnings.is_empty() {
        suite.set_system_err(lines(&comparison.warnings.join("\n")));
    }
    suite
}

/// Viewers group by the parts of a class name between its dots, so a name's own dots must go.
fn in_class(mut case: TestCase, flag: &str, target: &str) -> TestCase {
    case.set_classname([flag, target].map(|name| line(name).replace('.', "_")).join("."));
    case
}

fn gated(row: &Row, verdict: Verdict) -> TestCase {
    let figures: Vec<String> =
        COLUMNS.iter().zip(table::cells(row)).map(|(column, cell)| format!("{column} {cell}")).collect();
    let figures = figures.join(", ");
    let mut status = match verdict {
        Verdict::Within => TestCaseStatus::success(),
        Verdict::Unclear => TestCaseStatus::skipped(),
        Verdict::Over => TestCaseStatus::non_success(NonSuccessKind::Failure),
    };
    status.set_message(&figures);
    let mut case = TestCase::new(line(&format!("{} ({})", row.benchmark, row.metric)), status);
    case.set_system_out(lines(&format!("{figures}\n{}", row.notes.join("\n"))));
    case
}

fn broken(name: &str, reason: &str, output: &str) -> TestCase {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status.set_message(lines(reason)).set_description(lines(output));
    TestCase::new(line(name), status)
}

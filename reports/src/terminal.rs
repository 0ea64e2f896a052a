//! The report for a terminal: the verdict first, then the rows that matter, then the caveats.

use unicode_width::UnicodeWidthStr;

use crate::model::{Comparison, Direction, Metric, Outcome, Results, Row};
use crate::table::{self, COLUMNS, Footnotes, Labels, RANKED};
use crate::text::{line, lines, without_commands};
use crate::words;

/// Whether the report may use ANSI colours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colour {
    /// For a terminal.
    On,
    /// For a pipe or a file.
    Off,
}

/// A name wider than this pushes its own row out of line instead of widening every row.
const WIDEST_COLUMN: usize = 60;
const MOST_FEATURE_CHANGES: usize = 12;

#[derive(Clone, Copy)]
enum Style {
    Plain,
    Dim,
    Bold,
    Outcome(Outcome),
}

struct Page {
    text: String,
    colour: Colour,
}

/// The report as text for a terminal.
pub fn terminal(results: &Results, colour: Colour) -> String {
    let mut page = Page { text: String::new(), colour };
    page.verdict(results.verdict, &words::headline(results));
    page.write(Style::Plain, words::advice(results));
    page.list("Errors", &results.errors);
    for ranking in table::rankings(results) {
        let mut rows =
            vec![(Style::Bold, [ranking.benchmark].into_iter().chain(RANKED.iter().map(Metric::to_string)).collect())];
        for place in &ranking.places {
            rows.push((
                Style::Plain,
                [place.name.clone()].into_iter().chain((0..RANKED.len()).map(|i| place.cell(i))).collect(),
            ));
        }
        page.table(&rows, usize::MAX);
    }
    page.list("Interactions", &results.interactions.iter().map(words::interaction).collect::<Vec<_>>());
    for comparison in &results.comparisons {
        if results.comparisons.len() > 1 {
            page.text.push('\n');
            page.verdict(comparison.verdict, &words::comparison_headline(comparison));
        }
        page.comparison(comparison);
    }
    page.list("Notes on the run", &results.notes);
    page.text
}

impl Page {
    fn write(&mut self, style: Style, text: &str) {
        let code = match style {
            Style::Plain => "",
            Style::Dim => "2",
            Style::Bold => "1",
            Style::Outcome(Outcome::Within) => "32",
            Style::Outcome(Outcome::Unclear) => "33",
            Style::Outcome(Outcome::Over | Outcome::Error) => "31",
        };
        let text = without_commands(text.trim_end());
        if self.colour == Colour::On && !code.is_empty() {
            self.text += &format!("\x1b[{code}m{text}\x1b[0m\n");
        } else {
            self.text += &format!("{text}\n");
        }
    }

    fn verdict(&mut self, outcome: Outcome, sentence: &str) {
        self.write(Style::Outcome(outcome), &format!("{}: {sentence}", outcome.to_string().to_uppercase()));
    }

    fn list(&mut self, heading: &str, items: &[String]) {
        if items.is_empty() {
            return;
        }
        self.text.push('\n');
        self.write(Style::Bold, heading);
        for item in items {
            for (index, text) in lines(item).lines().enumerate() {
                self.write(Style::Plain, &format!("{}{text}", if index == 0 { "  " } else { "    " }));
            }
        }
    }

    /// The first column and the one at `text_column` are flush left; numbers are flush right.
    fn table(&mut self, rows: &[(Style, Vec<String>)], text_column: usize) {
        let columns = rows.iter().map(|(_, cells)| cells.len()).max().unwrap_or(0);
        let width = |column: usize| {
            let widths = rows.iter().filter_map(|(_, cells)| cells.get(column)).map(|cell| cell.width());
            widths.filter(|width| *width <= WIDEST_COLUMN).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..columns).map(width).collect();
        self.text.push('\n');
        for (style, cells) in rows {
            let mut text = String::new();
            for (column, cell) in cells.iter().enumerate() {
                let gap = " ".repeat(widths[column].saturating_sub(cell.width()));
                text += &if column == 0 || column == text_column {
                    format!("{cell}{gap}  ")
                } else {
                    format!("{gap}{cell}  ")
                };
            }
            self.write(*style, &text);
        }
    }

    fn comparison(&mut self, comparison: &Comparison) {
        self.list("Warnings", &comparison.warnings);
        let failures =
            comparison.failed.iter().map(|failure| format!("{}\n{}", words::failure(failure), failure.output));
        self.list("Failed", &failures.collect::<Vec<_>>());

        let labels = Labels::new(&comparison.rows);
        let mut footnotes = Footnotes::default();
        let mut folded = Vec::new();
        let mut shown: Vec<(Style, Vec<String>)> = Vec::new();
        for (index, (heading, rows)) in table::by_metric(comparison).into_iter().enumerate() {
            let (kept, rest): (Vec<&Row>, Vec<&Row>) = rows.into_iter().partition(|row| index == 0 || tells_more(row));
            if !rest.is_empty() {
                folded.push(format!("{heading} ({})", rest.len()));
            }
            if kept.is_empty() {
                continue;
            }
            if !shown.is_empty() {
                shown.push((Style::Plain, Vec::new()));
            }
            shown.push((Style::Bold, [heading].into_iter().chain(COLUMNS.map(String::from)).collect()));
            for row in kept {
                let mut cells = vec![labels.under_heading(row)];
                cells.extend(table::cells(row));
                cells[COLUMNS.len()] = format!("{}{}", cells[COLUMNS.len()], footnotes.marks(row)).trim().to_owned();
                shown.push((style(row), cells));
            }
        }
        if !shown.is_empty() {
            self.table(&shown, COLUMNS.len());
        }
        if !folded.is_empty() {
            self.text.push('\n');
            self.write(Style::Dim, &format!("More rows in the report: {}", folded.join(", ")));
        }

        let findings = comparison.evidence.iter().flat_map(|evidence| {
            let label = labels.of(&evidence.target, &evidence.benchmark);
            evidence.findings.iter().map(move |finding| format!("{label}: {}", line(finding)))
        });
        self.list("Where it comes from", &findings.collect::<Vec<_>>());
        self.list("On one side only", &comparison.one_sided.iter().map(words::one_sided).collect::<Vec<_>>());
        self.list("Unavailable", &words::unavailable(comparison));

        let mut notes: Vec<String> =
            footnotes.notes.iter().zip(1..).map(|(note, number)| format!("[{number}] {note}")).collect();
        notes.extend(comparison.notes.iter().cloned());
        if !comparison.features.is_empty() {
            let mut changes: Vec<String> =
                comparison.features.iter().take(MOST_FEATURE_CHANGES).map(words::feature_change).collect();
            if let Some(more @ 1..) = comparison.features.len().checked_sub(MOST_FEATURE_CHANGES) {
                changes.push(format!("and {more} more"));
            }
            notes.push(format!("The builds differ in {}.", changes.join(", ")));
        }
        self.list("Notes", &notes);
    }
}

/// Whether a row of a secondary metric deserves a line. CPU time and cycles mostly repeat the time.
fn tells_more(row: &Row) -> bool {
    let repeats_time =
        matches!(row.metric, Metric::CpuTime | Metric::Cycles) && row.change.is_some_and(|change| change.abs() < 0.02);
    row.verdict.is_some() || matches!(row.metric, Metric::Figure(_)) || (table::stands_out(row) && !repeats_time)
}

fn style(row: &Row) -> Style {
    match row.verdict.map(Outcome::from) {
        Some(outcome @ (Outcome::Over | Outcome::Unclear)) => Style::Outcome(outcome),
        _ if row.direction == Direction::None => Style::Dim,
        _ => Style::Plain,
    }
}

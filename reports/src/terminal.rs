//! The report for a terminal: the verdict first, then the rows that matter, then the caveats.

use anstyle::AnsiColor;
use comfy_table::{CellAlignment, Table, presets};
use unicode_width::UnicodeWidthStr;

use crate::model::{Comparison, Direction, Evidence, Metric, Outcome, Results, Row, Verdict};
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

/// A name wider than this gets a line of its own instead of widening every row.
const WIDEST_COLUMN: usize = 60;
const MOST_FEATURE_CHANGES: usize = 12;
/// A terminal is for the answer, so only this many ungated rows of a secondary metric, and findings, are shown.
const MOST_DETAILS: usize = 4;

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
        let plain = anstyle::Style::new();
        let style = match style {
            _ if self.colour == Colour::Off => plain,
            Style::Plain => plain,
            Style::Dim => plain.dimmed(),
            Style::Bold => plain.bold(),
            Style::Outcome(Outcome::Within) => AnsiColor::Green.on_default(),
            Style::Outcome(Outcome::Unclear) => AnsiColor::Yellow.on_default(),
            Style::Outcome(Outcome::Over | Outcome::Error) => AnsiColor::Red.on_default(),
        };
        self.text += &format!("{style}{}{style:#}\n", without_commands(text.trim_end()));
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
        let long_name = |cells: &[String]| cells.first().filter(|name| name.width() > WIDEST_COLUMN).cloned();
        let mut table = Table::new();
        table.load_preset(presets::NOTHING);
        for (_, cells) in rows {
            let name = cells.first().filter(|_| long_name(cells).is_none()).map_or("", String::as_str);
            table.add_row([name].into_iter().chain(cells.iter().skip(1).map(String::as_str)));
        }
        for (index, column) in table.column_iter_mut().enumerate() {
            let is_text = index == 0 || index == text_column;
            column.set_padding((0, 2));
            column.set_cell_alignment(if is_text { CellAlignment::Left } else { CellAlignment::Right });
        }
        self.text.push('\n');
        for ((style, cells), text) in rows.iter().zip(table.lines()) {
            long_name(cells).into_iter().for_each(|name| self.write(*style, &name));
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
        let by_key = table::index(comparison);
        let mut folded = Vec::new();
        let mut shown: Vec<(Style, Vec<String>)> = Vec::new();
        for (index, (heading, rows)) in table::by_metric(comparison).into_iter().enumerate() {
            let details = largest(rows.iter().copied().filter(|row| tells_more(row, &by_key)));
            let is_kept = |row: &&Row| {
                let is_figure = matches!(row.metric, Metric::Figure(_));
                index == 0 || row.verdict.is_some() || is_figure || details.iter().any(|kept| std::ptr::eq(*kept, *row))
            };
            let (kept, rest): (Vec<&Row>, Vec<&Row>) = rows.into_iter().partition(is_kept);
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

        self.list("Where it comes from", &findings(comparison, &labels));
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

/// Whether an ungated row of a secondary metric deserves a line. CPU time and cycles mostly repeat the time.
fn tells_more(row: &Row, rows: &table::Index<'_>) -> bool {
    let time = rows.get(&(&row.target, &row.benchmark, Metric::Time)).and_then(|time| time.interval);
    let overlaps = time.zip(row.interval).is_some_and(|(time, own)| own[0] <= time[1] && time[0] <= own[1]);
    let repeats_time = matches!(row.metric, Metric::CpuTime | Metric::Cycles) && overlaps;
    row.verdict.is_none() && table::stands_out(row) && !repeats_time
}

/// How far a row moved, as a share. From 0 is the furthest.
fn size(row: &Row) -> f64 {
    row.change.map_or(f64::INFINITY, f64::abs)
}

fn largest<'a>(rows: impl Iterator<Item = &'a Row>) -> Vec<&'a Row> {
    let mut rows: Vec<&Row> = rows.collect();
    rows.sort_by(|a, b| size(b).total_cmp(&size(a)).then(b.difference.abs().total_cmp(&a.difference.abs())));
    rows.truncate(MOST_DETAILS);
    rows
}

/// The findings on the benchmarks that matter most: those over their budget, and then those whose time moved furthest.
fn findings(comparison: &Comparison, labels: &Labels<'_>) -> Vec<String> {
    let mut ranked: Vec<&Row> = comparison.rows.iter().filter(|row| table::stands_out(row)).collect();
    let rank = |row: &Row| (row.verdict == Some(Verdict::Over), row.metric == Metric::Time);
    ranked.sort_by(|a, b| rank(b).cmp(&rank(a)).then(size(b).total_cmp(&size(a))));
    let mut explained: Vec<&Evidence> = comparison.evidence.iter().collect();
    explained.sort_by_cached_key(|evidence| {
        let is_its = |row: &&Row| row.benchmark == evidence.benchmark && row.target == evidence.target;
        ranked.iter().position(is_its).unwrap_or(usize::MAX)
    });
    let shown = explained.iter().take(MOST_DETAILS).flat_map(|evidence| {
        let label = labels.of(&evidence.target, &evidence.benchmark);
        evidence.findings.iter().map(move |finding| format!("{label}: {}", line(finding)))
    });
    let rest = explained.len().saturating_sub(MOST_DETAILS);
    shown.chain((rest > 0).then(|| format!("The report has {rest} more."))).collect()
}

fn style(row: &Row) -> Style {
    match row.verdict.map(Outcome::from) {
        Some(outcome @ (Outcome::Over | Outcome::Unclear)) => Style::Outcome(outcome),
        _ if row.direction == Direction::None => Style::Dim,
        _ => Style::Plain,
    }
}

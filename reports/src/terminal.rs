//! The report for a terminal: the verdict first, then the rows that matter, then the caveats.

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, Table, presets};
use unicode_width::UnicodeWidthStr;

use crate::grid::{Cell, Grid, Tone};
use crate::model::{Comparison, Failure, Outcome, Results};
use crate::summary::{Room, Summary};
use crate::table::{self, Footnotes, Labels};
use crate::text::{lines, without_commands};
use crate::{extent, prices, revisions, words};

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
const ROOM: Room = Room([12, 6, 4, 6, 2, 4]);
/// A price list or a history has said the rest.
const ROOM_BELOW_A_TABLE: Room = Room([6, 3, 0, 0, 0, 0]);
/// The most entries of a list, lines of a failure's output, and rankings in the short report.
const MOST_ITEMS: usize = 4;
const MOST_OUTPUT_LINES: usize = 4;
const MOST_RANKINGS: usize = 2;
/// The most rows and revisions of a history.
const HISTORY: (usize, usize) = (15, 8);

struct Page {
    text: String,
    colour: Colour,
    /// The most entries that a list may show.
    most: usize,
}

/// The answer as text for a terminal: what is over, what failed or is unclear, the largest savings, and a count of the rest.
pub fn terminal(results: &Results, colour: Colour) -> String {
    let mut page = Page { text: String::new(), colour, most: MOST_ITEMS };
    let (summary, mut notes) = page.opening(results);
    let failures = |comparison: &Comparison| {
        let in_brief = |failure| format!("{}\n{}", words::failure(comparison, failure), cause(failure));
        comparison.failed.iter().map(in_brief).collect()
    };
    page.list("Failed", &words::of_each(results, failures));
    page.list("Warnings", &words::of_each(results, |comparison| comparison.warnings.clone()));
    page.list("Where it comes from", &summary.findings(MOST_ITEMS));
    page.list("On one side only", &words::of_each(results, words::one_sided));
    page.list("Unavailable", &words::of_each(results, words::unavailable));
    // A mark in the table must have its note.
    page.most = notes.len() + MOST_ITEMS;
    notes.extend(results.notes.iter().cloned().chain(words::of_each(results, |comparison| comparison.notes.clone())));
    page.list("Notes", &notes);
    page.text
}

/// The same answer, and then every row and every note.
pub fn terminal_in_full(results: &Results, colour: Colour) -> String {
    let mut page = Page { text: String::new(), colour, most: usize::MAX };
    let (_, notes) = page.opening(results);
    page.list("Notes", &[notes, results.notes.clone()].concat());
    for comparison in &results.comparisons {
        page.text.push('\n');
        page.verdict(comparison.verdict, &words::comparison_headline(comparison));
        page.comparison(comparison);
    }
    page.text
}

/// The few lines of a failure's output that tell why: from the first error or panic on, or else the last.
fn cause(failure: &Failure) -> String {
    let lines: Vec<_> = failure.output.lines().collect();
    let start = match lines.iter().position(|line| line.starts_with("error") || line.contains(" panicked at ")) {
        Some(place) => place,
        None => lines.len().saturating_sub(MOST_OUTPUT_LINES),
    };
    lines[start..lines.len().min(start + MOST_OUTPUT_LINES)].join("\n")
}

fn failure_with_output(comparison: &Comparison, failure: &Failure) -> String {
    format!("{}\n{}", words::failure(comparison, failure), failure.output)
}

impl Page {
    /// Writes the verdict and the tables. Returns the summary, and the notes that its table points to.
    fn opening<'a>(&mut self, results: &'a Results) -> (Summary<'a>, Vec<String>) {
        self.verdict(results.verdict, &words::headline(results));
        extent::sentences(results).iter().for_each(|sentence| self.write(Style::new(), sentence));
        self.write(Style::new(), words::advice(results));
        let overview = prices::grid(results).or_else(|| revisions::history_grid(results, HISTORY.0, HISTORY.1));
        overview.iter().for_each(|grid| self.grid(grid));
        let (summary, mut footnotes) =
            (Summary::of(results, if overview.is_some() { ROOM_BELOW_A_TABLE } else { ROOM }), Footnotes::default());
        self.grid(&summary.grid(Some(&mut footnotes)));
        if let Some(rest) = &summary.rest {
            self.text.push('\n');
            self.write(
                Style::new().dimmed(),
                &format!("{rest}{}", if self.most == MOST_ITEMS { " --verbose shows all." } else { "" }),
            );
        }
        let rankings = table::rankings(results);
        if rankings.len() <= MOST_RANKINGS || self.most > MOST_ITEMS {
            rankings.iter().for_each(|ranking| self.grid(&ranking.grid()));
        }
        self.list("Errors", &results.errors);
        revisions::lists(results).iter().for_each(|(heading, items)| self.list(heading, items));
        self.list("Interactions", &results.interactions.iter().map(words::interaction).collect::<Vec<_>>());
        (summary, footnotes.numbered())
    }

    fn write(&mut self, style: Style, text: &str) {
        let style = if self.colour == Colour::Off { Style::new() } else { style };
        self.text += &format!("{style}{}{style:#}\n", without_commands(text.trim_end()));
    }

    fn verdict(&mut self, outcome: Outcome, sentence: &str) {
        let style = if outcome == Outcome::Within { AnsiColor::Green.on_default() } else { style(outcome.into()) };
        self.write(style, &format!("{}: {sentence}", outcome.to_string().to_uppercase()));
    }

    fn list(&mut self, heading: &str, items: &[String]) {
        if items.is_empty() {
            return;
        }
        self.text.push('\n');
        self.write(Style::new().bold(), heading);
        for item in items.iter().take(self.most) {
            for (index, text) in lines(item).lines().enumerate() {
                self.write(Style::new(), &format!("{}{text}", if index == 0 { "  " } else { "    " }));
            }
        }
        if items.len() > self.most {
            self.write(Style::new().dimmed(), &format!("  and {} more", items.len() - self.most));
        }
    }

    fn grid(&mut self, grid: &Grid) {
        if grid.lines.is_empty() {
            return;
        }
        let long_name =
            |cells: &[Cell]| cells.first().map(|name| name.text.clone()).filter(|name| name.width() > WIDEST_COLUMN);
        let mut table = Table::new();
        table.load_preset(presets::NOTHING).add_row(grid.columns.iter().map(|column| &column.heading));
        for cells in &grid.lines {
            let is_shown = |at: usize| at > 0 || long_name(cells).is_none();
            table.add_row(cells.iter().enumerate().map(|(at, cell)| if is_shown(at) { &cell.text } else { "" }));
        }
        for (drawn, column) in table.column_iter_mut().zip(&grid.columns) {
            drawn.set_padding((0, 2));
            drawn.set_cell_alignment(if column.is_numeric { CellAlignment::Right } else { CellAlignment::Left });
        }
        self.text.push('\n');
        let mut drawn = table.lines();
        self.write(Style::new().bold(), &drawn.next().unwrap_or_default());
        for (cells, text) in grid.lines.iter().zip(drawn) {
            let style =
                style(cells.iter().map(|cell| cell.tone).rfind(|tone| *tone != Tone::Quiet).unwrap_or_default());
            long_name(cells).into_iter().for_each(|name| self.write(style, &name));
            self.write(style, &text);
        }
    }

    fn comparison(&mut self, comparison: &Comparison) {
        self.list("Warnings", &comparison.warnings);
        self.list(
            "Failed",
            &comparison.failed.iter().map(|failure| failure_with_output(comparison, failure)).collect::<Vec<_>>(),
        );
        let (labels, mut footnotes) = (Labels::new(&comparison.rows), Footnotes::default());
        for (heading, rows) in table::by_metric(comparison) {
            self.grid(&table::in_full(comparison, &heading, &rows, &labels, &mut footnotes));
        }
        words::details(comparison, &labels, &footnotes).iter().for_each(|(heading, items)| self.list(heading, items));
    }
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Over | Tone::Error => AnsiColor::Red.on_default(),
        Tone::Unclear => AnsiColor::Yellow.on_default(),
        Tone::Saves => AnsiColor::Green.on_default(),
        Tone::Costs | Tone::Within | Tone::Quiet => Style::new(),
    }
}

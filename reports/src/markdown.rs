//! The summary for a pull-request comment: the answer, and the rest folded away. Also a price list for a README.

use crate::grid::{Grid, Tone};
use crate::model::{Comparison, Outcome, Results};
use crate::summary::{Room, Summary};
use crate::table::{self, Footnotes, Labels};
use crate::text::{line, lines, shortened, without_commands};
use crate::{extent, prices, revisions, words};

/// GitHub refuses a comment of more than 65,536 characters. The rest is room for a marker and a link.
const LARGEST_BYTES: usize = 60_000;
const LONGEST_TEXT: usize = 600;
const ROOM: Room = Room([8, 3, 3, 3, 1, 0]);
/// The most entries of a list before the first fold.
const MOST_UNFOLDED: usize = 3;
const MOST_REVISIONS: usize = 12;

/// The report as GitHub-flavoured Markdown, short enough for one comment.
pub fn markdown(results: &Results) -> String {
    // Each attempt shows fewer entries of every list. The last shows none, and so always fits.
    let attempts = [400, 100, 50, 20, 10, 5, 2, 1, 0].into_iter();
    attempts.map(|most| Document::write(results, most)).find(|text| text.len() <= LARGEST_BYTES).unwrap_or_default()
}

/// A sweep's price list by itself, to paste elsewhere. `None` for another kind of run.
pub(crate) fn price_list(results: &Results) -> Option<String> {
    let mut document = Document { text: String::new(), most: usize::MAX };
    document.grid(&prices::grid(results)?);
    let machine =
        results.run.machines.first().map(|machine| format!("Measured on {}, {}.", machine.cpu, machine.system));
    for note in [prices::LEGEND.to_owned()].into_iter().chain(results.notes.iter().cloned()).chain(machine) {
        document.text += &format!("{}\n\n", escaped(&note));
    }
    document.code(&results.run.command);
    Some(document.text)
}

struct Document {
    text: String,
    /// The most entries that any one list or table may show.
    most: usize,
}

impl Document {
    fn write(results: &Results, most: usize) -> String {
        let headline = escaped(&words::headline(results));
        let extent: String = extent::sentences(results).iter().map(|sentence| escaped(sentence) + " ").collect();
        let text = format!("## {} {headline}\n\n{extent}{}\n\n", mark(results.verdict), words::advice(results));
        let mut document = Document { text, most };
        let overview = prices::grid(results).or_else(|| revisions::history_grid(results, most, MOST_REVISIONS));
        overview.iter().for_each(|grid| document.grid(grid));
        let summary = Summary::of(results, ROOM);
        document.grid(&summary.grid(None));
        summary.rest.iter().for_each(|rest| document.text += &format!("{}\n\n", escaped(rest)));

        document.most = most.min(MOST_UNFOLDED);
        let causes = |comparison: &Comparison| {
            comparison.failed.iter().map(|failure| words::cause(comparison, failure)).collect()
        };
        document.list("Failed", &[results.errors.clone(), words::of_each(results, causes)].concat());
        document.list("Warnings", &words::of_each(results, |comparison| comparison.warnings.clone()));
        document.most = most;
        revisions::lists(results).iter().for_each(|(heading, items)| document.list(heading, items));
        document.list("Interactions", &results.interactions.iter().map(words::interaction).collect::<Vec<_>>());

        document.folded("Rankings", |document| {
            table::rankings(results).iter().take(most).for_each(|ranking| document.grid(&ranking.grid()))
        });
        let comparisons = words::worst_first(results);
        for comparison in comparisons.iter().take(most * 10) {
            let title = format!("{} {}", mark(comparison.verdict), in_html(&words::comparison_headline(comparison)));
            let title = if comparisons.len() > 1 { &title } else { "Every row, the evidence and the notes" };
            document.folded(title, |document| document.comparison(comparison));
        }
        document.rest(comparisons.len(), most * 10);
        document.folded("The run", |document| {
            document.list("Notes", &results.notes);
            [&results.run.command]
                .into_iter()
                .filter(|command| !command.is_empty())
                .for_each(|command| document.code(command));
        });
        document.text
    }

    fn comparison(&mut self, comparison: &Comparison) {
        self.list("Warnings", &comparison.warnings);
        for failure in comparison.failed.iter().take(self.most) {
            self.code(format!("{}\n{}", words::failure(comparison, failure), failure.output).trim_end());
        }
        self.rest(comparison.failed.len(), self.most);
        let (labels, mut footnotes) = (Labels::new(&comparison.rows), Footnotes::default());
        for (heading, mut rows) in table::by_metric(comparison) {
            // Of a metric without a budget, only what changed is worth a comment's room.
            rows.retain(|row| row.verdict.is_some() || table::stands_out(row));
            rows.sort_by_key(|row| (std::cmp::Reverse(row.verdict), !table::stands_out(row)));
            self.grid(&table::in_full(
                comparison,
                &heading,
                &rows[..rows.len().min(self.most)],
                &labels,
                &mut footnotes,
            ));
            self.rest(rows.len(), self.most);
        }
        words::details(comparison, &labels, &footnotes).iter().for_each(|(heading, items)| self.list(heading, items));
    }

    fn grid(&mut self, grid: &Grid) {
        let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        if !grid.lines.is_empty() && self.most > 0 {
            self.text += &row(grid.columns.iter().map(|column| escaped(&column.heading)).collect());
            self.text +=
                &row(grid.columns.iter().map(|column| if column.is_numeric { "--:" } else { ":--" }.into()).collect());
            for cells in grid.lines.iter().take(self.most) {
                let stressed = |tone: Tone, text: String| {
                    if tone == Tone::Over && !text.is_empty() { format!("**{text}**") } else { text }
                };
                self.text += &row(cells.iter().map(|cell| stressed(cell.tone, escaped(&cell.text))).collect());
            }
            self.text.push('\n');
        }
        self.rest(grid.lines.len(), self.most);
    }

    fn list(&mut self, heading: &str, items: &[String]) {
        if !items.is_empty() {
            self.text += &format!("**{heading}**\n\n");
            self.text.extend(items.iter().take(self.most).map(|item| format!("- {}\n", escaped(item))));
            self.text.push('\n');
            self.rest(items.len(), self.most);
        }
    }

    fn rest(&mut self, total: usize, shown: usize) {
        if total > shown {
            self.text += &format!("{} more in the full report.\n\n", total - shown);
        }
    }

    fn folded(&mut self, title: &str, fill: impl FnOnce(&mut Self)) {
        let before = self.text.len();
        self.text += &format!("<details><summary>{title}</summary>\n\n");
        let opened = self.text.len();
        fill(self);
        if self.text.len() == opened {
            self.text.truncate(before);
        } else {
            self.text += "</details>\n\n";
        }
    }

    /// A fence longer than any run of backticks inside, so that the text cannot close it.
    fn code(&mut self, text: &str) {
        let text = shortened(&lines(text), 4 * LONGEST_TEXT);
        let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(longest.max(2) + 1);
        let text: Vec<String> = text.lines().map(without_commands).collect();
        self.text += &format!("{fence}text\n{}\n{fence}\n\n", text.join("\n"));
    }
}

fn mark(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Within => "✅",
        Outcome::Unclear => "❔",
        Outcome::Over => "❌",
        Outcome::Error => "⛔",
    }
}

/// Text that Markdown shows as it is, and in which GitHub finds no mention, reference, link or emoji.
fn escaped(text: &str) -> String {
    escaped_with(text, |c| format!("\\{c}"))
}

/// The same inside an HTML tag, where a backslash escapes nothing.
fn in_html(text: &str) -> String {
    escaped_with(text, |c| format!("&#{};", u32::from(c)))
}

fn escaped_with(text: &str, literal: fn(char) -> String) -> String {
    let text = shortened(&line(text), LONGEST_TEXT);
    let mut safe = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let starts_link = text[at..].starts_with("://") || (c == '.' && text[..at].ends_with("www"));
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_+-".contains(c);
        let starts_emoji = c == ':'
            && text[at + 1..].split_once(':').is_some_and(|(name, _)| !name.is_empty() && name.chars().all(is_in_name));
        match c {
            _ if starts_emoji => safe += ":&#8288;",
            '<' => safe += "&lt;",
            '>' => safe += "&gt;",
            '&' => safe += "&amp;",
            // An entity alone would still become a mention; the word joiner after it prevents that.
            '@' | '#' => safe += &format!("&#{};&#8288;", u32::from(c)),
            _ if starts_link => safe += &format!("&#8288;{c}"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '!' => safe += &literal(c),
            _ => safe.push(c),
        }
    }
    safe
}

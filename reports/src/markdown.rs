//! The summary for a pull-request comment: the verdict, the changed rows, and the rest folded away.

use crate::model::{Comparison, Metric, Outcome, Results, Row, Verdict};
use crate::table::{self, COLUMNS, Footnotes, Labels, RANKED};
use crate::text::{line, lines, shortened, without_commands};
use crate::words;

/// GitHub refuses a comment of more than 65,536 characters. The rest is room for a marker and a link.
const LARGEST_BYTES: usize = 60_000;
const LONGEST_TEXT: usize = 600;

/// The report as GitHub-flavoured Markdown, short enough for one comment.
pub fn markdown(results: &Results) -> String {
    // Each attempt shows fewer entries of every list. The last shows none, and so always fits.
    let attempts = [2000, 400, 200, 100, 50, 20, 10, 5, 2, 1, 0].into_iter();
    attempts.map(|most| Summary::write(results, most)).find(|text| text.len() <= LARGEST_BYTES).unwrap_or_default()
}

struct Summary {
    text: String,
    /// The most entries that any one list or table may show.
    most: usize,
}

impl Summary {
    fn write(results: &Results, most: usize) -> String {
        let mut summary = Summary { text: String::new(), most };
        summary.text += &format!(
            "## {} {}\n\n{}\n\n",
            mark(results.verdict),
            escaped(&words::headline(results)),
            words::advice(results)
        );
        summary.list("Errors", results.errors.iter().cloned());
        for ranking in table::rankings(results).into_iter().take(most) {
            let header = [ranking.benchmark].into_iter().chain(RANKED.iter().map(Metric::to_string));
            let rows = ranking
                .places
                .iter()
                .map(|place| [place.name.clone(), place.cell(0), place.cell(1), place.cell(2)].to_vec());
            summary.table(header.collect(), rows.take(most).collect(), ranking.places.len());
        }
        summary.list("Interactions", results.interactions.iter().map(words::interaction));

        let mut comparisons: Vec<&Comparison> = results.comparisons.iter().collect();
        comparisons.sort_by_key(|comparison| std::cmp::Reverse(comparison.verdict));
        for comparison in comparisons.iter().take(most * 10) {
            if comparisons.len() > 1 {
                summary.text += &format!(
                    "### {} {}\n\n",
                    mark(comparison.verdict),
                    escaped(&words::comparison_headline(comparison))
                );
            }
            summary.comparison(comparison);
        }
        summary.rest(comparisons.len(), most * 10);
        summary.list("Notes on the run", results.notes.iter().cloned());
        if !results.run.command.is_empty() {
            summary.text += "To repeat the run:\n\n";
            summary.code(&results.run.command);
        }
        summary.text
    }

    fn comparison(&mut self, comparison: &Comparison) {
        self.list("Warnings", comparison.warnings.iter().cloned());
        for failure in comparison.failed.iter().take(self.most) {
            self.text += "**Failed**\n\n";
            self.code(format!("{}\n{}", words::failure(failure), failure.output).trim_end());
        }
        self.rest(comparison.failed.len(), self.most);

        let labels = Labels::new(&comparison.rows);
        let mut footnotes = Footnotes::default();
        let (mut changed, quiet): (Vec<&Row>, Vec<&Row>) =
            comparison.rows.iter().partition(|row| table::stands_out(row));
        changed.sort_by_key(|row| (std::cmp::Reverse(row.verdict), &row.metric));
        // Where something is gated, ungated changes are detail.
        let gates = comparison.rows.iter().any(|row| row.verdict.is_some());
        let (first, other): (Vec<&Row>, Vec<&Row>) =
            changed.into_iter().partition(|row| !gates || row.verdict.is_some());
        self.rows(&first, &labels, &mut footnotes);
        for (rows, what) in [(other, "changed without a budget"), (quiet, "with no change shown")] {
            if !rows.is_empty() {
                self.folded(&format!("{} {what}", words::counted(rows.len(), "row")), |summary| {
                    summary.rows(&rows, &labels, &mut footnotes)
                });
            }
        }
        self.list("On one side only", comparison.one_sided.iter().map(words::one_sided));
        self.folded("Evidence and notes", |summary| {
            let findings = comparison.evidence.iter().flat_map(|evidence| {
                let label = labels.of(&evidence.target, &evidence.benchmark);
                evidence.findings.iter().map(move |finding| format!("{label}: {finding}"))
            });
            summary.list("Where it comes from", findings);
            summary.list("Unavailable", words::unavailable(comparison).into_iter());
            summary.list("The builds differ in", comparison.features.iter().map(words::feature_change));
            let numbered = footnotes.notes.iter().zip(1..).map(|(note, number)| format!("[{number}] {note}"));
            summary.list("Notes", numbered.chain(comparison.notes.iter().cloned()));
        });
    }

    fn rows<'a>(&mut self, rows: &[&'a Row], labels: &Labels<'_>, footnotes: &mut Footnotes<'a>) {
        let header = ["benchmark", "metric"].into_iter().chain(COLUMNS).map(String::from).collect();
        let shown = rows.iter().take(self.most).map(|row| {
            let mut cells = vec![labels.of(&row.target, &row.benchmark), row.metric.to_string()];
            cells.extend(table::cells(row));
            let sign =
                row.verdict.filter(|verdict| *verdict != Verdict::Within).map_or("", |verdict| mark(verdict.into()));
            let last = cells.len() - 1;
            cells[last] = format!("{sign} {}{}", cells[last], footnotes.marks(row)).trim().to_owned();
            cells
        });
        let shown = shown.collect();
        self.table(header, shown, rows.len());
    }

    fn table(&mut self, header: Vec<String>, rows: Vec<Vec<String>>, total: usize) {
        if !rows.is_empty() {
            let row = |cells: &[String]| {
                format!("| {} |\n", cells.iter().map(|cell| escaped(cell)).collect::<Vec<_>>().join(" | "))
            };
            self.text += &row(&header);
            self.text += &format!("|:--{}|\n", "|--:".repeat(header.len() - 1));
            self.text.extend(rows.iter().map(|cells| row(cells)));
            self.text.push('\n');
        }
        self.rest(total, rows.len());
    }

    fn list(&mut self, heading: &str, items: impl Iterator<Item = String>) {
        let items: Vec<String> = items.collect();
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

/// Text that Markdown shows as it is, and in which GitHub finds no mention, reference or link.
fn escaped(text: &str) -> String {
    let text = shortened(&line(text), LONGEST_TEXT);
    let mut safe = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let starts_link = text[at..].starts_with("://") || (c == '.' && text[..at].ends_with("www"));
        match c {
            '<' => safe += "&lt;",
            '>' => safe += "&gt;",
            '&' => safe += "&amp;",
            // An entity alone would still become a mention; the word joiner after it prevents that.
            '@' | '#' => safe += &format!("&#{};&#8288;", u32::from(c)),
            _ if starts_link => safe += &format!("&#8288;{c}"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '!' => safe.extend(['\\', c]),
            _ => safe.push(c),
        }
    }
    safe
}

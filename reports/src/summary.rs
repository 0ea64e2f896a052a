//! What every report opens with: the rows that matter, over all flags and worst first, and a count of the rest.

use std::cmp::Reverse;

use crate::grid::{Cell, Column, Grid, Tone};
use crate::model::{Caveat, Comparison, Direction, Evidence, Metric, Results, Row, Share, Verdict};
use crate::table::{self, Footnotes, Labels};
use crate::text::{line, shortened};
use crate::{numbers, words};

const LONGEST_NAME: usize = 56;
/// Instructions place a change in time only if they moved the same way by this share of it.
const PLACES_TIME: f64 = 0.25;

/// A row with the comparison that it is of.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub comparison: &'a Comparison,
    pub row: &'a Row,
}

/// Why a row is shown, the weightiest reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    Over,
    Unclear,
    Saves,
    Costs,
    /// It changed, and is neither gated, nor of time, nor a program's own figure.
    Secondary,
}

/// How many rows to show for each [`Reason`], in its order.
#[derive(Clone, Copy)]
pub(crate) struct Room(pub [usize; 5]);

pub(crate) struct Summary<'a> {
    pub shown: Vec<Entry<'a>>,
    /// A sentence on the rows that are not shown.
    pub rest: Option<String>,
    has_several: bool,
}

pub(crate) fn entries(comparisons: &[Comparison]) -> impl Iterator<Item = Entry<'_>> {
    comparisons.iter().flat_map(|comparison| comparison.rows.iter().map(move |row| Entry { comparison, row }))
}

/// The entry with this verdict that moved furthest.
pub(crate) fn worst(comparisons: &[Comparison], verdict: Verdict) -> Option<Entry<'_>> {
    entries(comparisons).filter(|entry| entry.row.verdict == Some(verdict)).max_by(|a, b| a.size().total_cmp(&b.size()))
}

/// The largest saving in a row that is gated or of time.
pub(crate) fn best(comparisons: &[Comparison]) -> Option<Entry<'_>> {
    let savings = entries(comparisons).filter(|entry| entry.is_primary() && entry.row.direction == Direction::Saves);
    savings.filter(|entry| table::stands_out(entry.row)).max_by(|a, b| a.size().total_cmp(&b.size()))
}

impl<'a> Entry<'a> {
    /// How far it moved, as a share. From 0 is the furthest.
    fn size(self) -> f64 {
        self.row.change.map_or(if self.row.difference == 0.0 { 0.0 } else { f64::INFINITY }, f64::abs)
    }

    fn is_primary(self) -> bool {
        self.row.verdict.is_some() || matches!(self.row.metric, Metric::Time | Metric::Figure(_))
    }

    fn beside(self, metric: Metric) -> Option<&'a Row> {
        let is_it =
            |row: &&Row| row.metric == metric && row.benchmark == self.row.benchmark && row.target == self.row.target;
        self.comparison.rows.iter().find(is_it)
    }

    fn reason(self) -> Option<Reason> {
        Some(match (self.row.verdict, self.row.direction) {
            (Some(Verdict::Over), _) => Reason::Over,
            (Some(Verdict::Unclear), _) => Reason::Unclear,
            // Its note says how little such a pass rules out.
            (_, Direction::None) if self.row.has_caveat(&Caveat::FewLongRuns(0)) => Reason::Costs,
            _ if !table::stands_out(self.row) => return None,
            _ if !self.is_primary() => Reason::Secondary,
            (_, Direction::Saves) => Reason::Saves,
            _ => Reason::Costs,
        })
    }

    /// CPU time and cycles mostly say what the time does.
    fn repeats_the_time(self) -> bool {
        let overlaps = |(time, own): ([f64; 2], [f64; 2])| own[0] <= time[1] && time[0] <= own[1];
        self.row.verdict.is_none()
            && matches!(self.row.metric, Metric::CpuTime | Metric::Cycles)
            && self.beside(Metric::Time).and_then(|time| time.interval).zip(self.row.interval).is_some_and(overlaps)
    }

    pub fn evidence(self) -> Option<&'a Evidence> {
        self.comparison
            .evidence
            .iter()
            .find(|found| found.benchmark == self.row.benchmark && found.target == self.row.target)
    }

    /// The function that moved furthest the way that the row did.
    pub fn function(self) -> Option<String> {
        let leading = |shares: &'a [Share]| shares.iter().find(|share| share.difference() * self.row.difference > 0.0);
        let share = match self.row.metric {
            _ if self.row.direction == Direction::None => None,
            Metric::CodeSize => {
                leading(&self.comparison.code_size.iter().find(|size| size.target == self.row.benchmark)?.functions)
            }
            Metric::Allocations | Metric::AllocatedBytes | Metric::PeakHeap => {
                leading(&self.evidence()?.allocation_sites)
            }
            Metric::RetainedBytes => leading(&self.evidence()?.retained_sites),
            Metric::Instructions | Metric::HwInstructions => leading(&self.evidence()?.functions),
            Metric::Time | Metric::CpuTime | Metric::Cycles => leading(&self.evidence()?.sampled).or_else(|| {
                let explained = self.beside(Metric::Instructions)?.change? / self.row.change?;
                leading(&self.evidence()?.functions).filter(|_| explained >= PLACES_TIME)
            }),
            _ => None,
        };
        share.map(|share| shortened(&line(&share.name), LONGEST_NAME))
    }

    /// Such as `parse (time +64%, in lexer::next)`.
    pub fn in_brief(self) -> String {
        let function = self.function().map_or(String::new(), |function| format!(", in {function}"));
        let (name, metric) = (shortened(&line(&self.row.benchmark), 80), line(&self.row.metric.to_string()));
        format!("{name} ({metric} {}{function})", numbers::change_or_difference(self.row))
    }
}

impl<'a> Summary<'a> {
    pub fn of(results: &'a Results, Room(mut room): Room) -> Summary<'a> {
        let (mut changed, mut unchanged) = (Vec::new(), Vec::new());
        for entry in entries(&results.comparisons) {
            match entry.reason() {
                Some(reason) => changed.push((reason, entry)),
                None => unchanged.push(entry),
            }
        }
        changed.sort_by(|(a, one), (b, other)| a.cmp(b).then(other.size().total_cmp(&one.size())));
        let (mut shown, mut left) = (Vec::new(), Vec::new());
        for (reason, entry) in changed {
            if room[reason as usize] > 0 && !entry.repeats_the_time() {
                room[reason as usize] -= 1;
                shown.push(entry);
            } else {
                left.push(reason);
            }
        }
        Summary { rest: rest(&left, &unchanged, shown.is_empty()), shown, has_several: results.comparisons.len() > 1 }
    }

    /// The table of the rows that are shown. Their notes are added to `footnotes`, if there are any to add to.
    pub fn grid(&self, mut footnotes: Option<&mut Footnotes<'a>>) -> Grid {
        let mut labels: Vec<[String; 2]> =
            self.shown.iter().map(|entry| words::side_labels(entry.comparison)).collect();
        labels.sort_by_key(|labels| Reverse(labels[0] == "off"));
        labels.dedup();
        let [off, on] =
            [0, 1].map(|side| labels.iter().take(2).map(|labels| labels[side].as_str()).collect::<Vec<_>>().join("/"));
        let [off, on] = if labels.len() > 2 { ["off".into(), "on".into()] } else { [off, on] };
        let change = if on.ends_with("change") { "by" } else { "change" };
        let mut columns = ["flag", "benchmark", "metric"].map(Column::text).to_vec();
        columns.extend([&off, &on, change, "interval", "difference", "budget"].map(Column::numeric));
        columns.extend(["verdict", "most in"].map(Column::text));

        let names = Labels::new(self.shown.iter().map(|entry| entry.row));
        let line_of = |entry: &Entry<'a>| {
            let (row, [off, on, change, interval, difference, budget, verdict]) = (entry.row, table::cells(entry.row));
            let flag =
                if self.has_several { shortened(&line(&entry.comparison.flag), LONGEST_NAME) } else { String::new() };
            let difference =
                if row.absolute_budget.is_some() || row.change.is_none() { difference } else { String::new() };
            let marks = footnotes.as_mut().map_or(String::new(), |footnotes| footnotes.marks(row));
            let (name, verdict) =
                (names.of(&row.target, &row.benchmark), format!("{verdict}{marks}").trim().to_owned());
            let toned = |text| Cell { text, tone: Tone::of(row) };
            let metric = line(&row.metric.to_string());
            let mut cells: Vec<Cell> = [flag, shortened(&name, LONGEST_NAME), metric, off, on].map(Cell::from).to_vec();
            cells.extend([toned(change), interval.into(), difference.into(), budget.into(), toned(verdict)]);
            cells.push(entry.function().unwrap_or_default().into());
            cells
        };
        Grid::new(columns, self.shown.iter().map(line_of).collect())
    }

    /// What the evidence says of the first few benchmarks that are shown.
    pub fn findings(&self, most: usize) -> Vec<String> {
        let mut explained: Vec<(&Comparison, &Evidence)> = Vec::new();
        for entry in
            self.shown.iter().filter(|it| it.row.direction != Direction::None || it.row.has_caveat(&Caveat::Threads))
        {
            let is_new = |evidence: &&Evidence| explained.iter().all(|(_, known)| !std::ptr::eq(*known, *evidence));
            explained.extend(entry.evidence().filter(is_new).map(|evidence| (entry.comparison, evidence)));
        }
        let sentences = explained.into_iter().flat_map(|(comparison, evidence)| {
            let flag = if self.has_several { format!("{}, ", comparison.flag) } else { String::new() };
            evidence.findings.iter().map(move |finding| line(&format!("{flag}{}: {finding}", evidence.benchmark)))
        });
        sentences.take(most).collect()
    }
}

fn rest(left: &[Reason], unchanged: &[Entry<'_>], is_all: bool) -> Option<String> {
    let count = |is_it: fn(&Reason) -> bool| left.iter().filter(|reason| is_it(reason)).count();
    let counts = [
        (count(|reason| *reason == Reason::Over), "more over"),
        (count(|reason| *reason == Reason::Unclear), "more unclear"),
        (count(|reason| *reason > Reason::Unclear), "more changed"),
        (unchanged.len(), "with no change shown"),
    ];
    let parts: Vec<String> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect();
    // No change shown is not the same as none.
    let timed = unchanged.iter().filter(|entry| entry.row.metric == Metric::Time && !entry.row.exact);
    let widest = timed.filter_map(|entry| Some((entry.row.interval?[1], entry.row))).max_by(|a, b| a.0.total_cmp(&b.0));
    let bound = widest.map_or(String::new(), |(high, row)| {
        format!(
            " Their times rose by at most {} ({}).",
            numbers::percent(high, 1),
            shortened(&line(&row.benchmark), LONGEST_NAME)
        )
    });
    (!parts.is_empty()).then(|| format!("{}: {}.{bound}", if is_all { "Rows" } else { "Other rows" }, parts.join(", ")))
}

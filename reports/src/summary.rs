//! What every report opens with: the rows that matter, over all flags and worst first, and a count of the rest.

use std::cmp::Reverse;
use std::collections::HashSet;

use crate::grid::{Cell, Column, Grid, Tone};
use crate::model::{Caveat, Comparison, Direction, Evidence, Metric, PLACES_TIME, Results, Row, Share, Verdict};
use crate::table::{self, Footnotes, Labels};
use crate::text::{line, shortened};
use crate::{numbers, words};

const LONGEST_NAME: usize = 56;
/// A suite of at most this many benchmarks shows every row that was asked for.
const SMALL_SUITE: usize = 20;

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
    /// Its sides differ, and it has no interval to say whether that is more than noise.
    Rough,
    /// It changed, and is neither gated, nor of time, nor a program's own figure.
    Secondary,
    /// It shows no change.
    Unchanged,
}

/// How many rows to show for each [`Reason`] but the last, in its order.
#[derive(Clone, Copy)]
pub(crate) struct Room(pub [usize; 6]);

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
    pub fn size(self) -> f64 {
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

    /// Whether its metric was named, or is gated otherwise than by the defaults for memory.
    fn was_asked_for(self) -> bool {
        let is_gated = self.row.verdict.is_some() && !matches!(self.row.metric, Metric::MaxRss | Metric::RetainedBytes);
        is_gated || self.comparison.named_metrics.contains(&self.row.metric)
    }

    fn reason(self) -> Reason {
        match (self.row.verdict, self.row.direction) {
            (Some(Verdict::Over), _) => Reason::Over,
            (Some(Verdict::Unclear), _) => Reason::Unclear,
            // Its note says how little such a pass rules out.
            (_, Direction::None) if self.row.has_caveat(&Caveat::FewLongRuns(0)) => Reason::Costs,
            _ if self.row.difference_interval.is_none() && self.row.difference != 0.0 => Reason::Rough,
            _ if !table::stands_out(self.row) => Reason::Unchanged,
            _ if !self.is_primary() => Reason::Secondary,
            (_, Direction::Saves) => Reason::Saves,
            _ => Reason::Costs,
        }
    }

    fn overlaps(self, other: &Row) -> bool {
        self.row.interval.zip(other.interval).is_some_and(|(own, other)| own[0] <= other[1] && other[0] <= own[1])
    }

    /// CPU time and cycles mostly say what the time does.
    fn repeats_the_time(self) -> bool {
        self.row.verdict.is_none()
            && matches!(self.row.metric, Metric::CpuTime | Metric::Cycles)
            && self.beside(Metric::Time).is_some_and(|time| self.overlaps(time))
    }

    /// A change is compared under each flag, and mostly does the same under all.
    fn repeats(self, other: Entry<'_>) -> bool {
        let key = |entry: Entry<'_>| (entry.row.target.clone(), entry.row.benchmark.clone(), entry.row.metric.clone());
        [self, other].iter().all(|entry| entry.comparison.is_of_a_change())
            && self.reason() == other.reason()
            && (self.overlaps(other.row) || self.row.difference == other.row.difference)
            && key(self) == key(other)
    }

    pub fn evidence(self) -> Option<&'a Evidence> {
        self.comparison
            .evidence
            .iter()
            .find(|found| found.benchmark == self.row.benchmark && found.target == self.row.target)
    }

    /// The line that moved furthest the way that the row did.
    pub fn line(self) -> Option<&'a str> {
        let evidence = self.evidence().filter(|_| self.row.direction != Direction::None)?;
        let applies = match (evidence.lines_metric.as_ref()?, &self.row.metric) {
            (Metric::Time, Metric::Time | Metric::CpuTime | Metric::Cycles) => true,
            (Metric::Instructions, Metric::Instructions | Metric::HwInstructions) => true,
            (Metric::Instructions, Metric::Time | Metric::CpuTime | Metric::Cycles) => self.is_more_or_less_work(),
            _ => false,
        };
        let leading = evidence.lines.iter().find(|share| share.difference() * self.row.difference > 0.0);
        leading.filter(|_| applies).map(|share| share.name.as_str())
    }

    fn is_more_or_less_work(self) -> bool {
        let counted = self.beside(Metric::Instructions).and_then(|row| row.change);
        counted.zip(self.row.change).is_some_and(|(counted, own)| counted / own >= PLACES_TIME)
    }

    /// That line, or else the function.
    fn place(self) -> Option<String> {
        self.line().map(|name| shortened(&line(name), 2 * LONGEST_NAME)).or_else(|| self.function())
    }

    /// The function that moved furthest the way that the row did.
    fn function(self) -> Option<String> {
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
            Metric::Time | Metric::CpuTime | Metric::Cycles => leading(&self.evidence()?.sampled)
                .or_else(|| leading(&self.evidence()?.functions).filter(|_| self.is_more_or_less_work())),
            _ => None,
        };
        share.map(|share| shortened(&line(&share.name), LONGEST_NAME))
    }

    /// Such as `parse (time +64%, at src/lexer.rs:12)`.
    pub fn in_brief(self) -> String {
        let preposition = if self.line().is_some() { "at" } else { "in" };
        let place = self.place().map_or(String::new(), |place| format!(", {preposition} {place}"));
        let (name, metric) = (shortened(&line(&self.row.benchmark), 80), line(&self.row.metric.to_string()));
        format!("{name} ({metric} {}{place})", numbers::change_or_difference(self.row))
    }
}

impl<'a> Summary<'a> {
    pub fn of(results: &'a Results, Room(mut room): Room) -> Summary<'a> {
        let mut all: Vec<(Reason, Entry<'_>)> = entries(&results.comparisons).map(|it| (it.reason(), it)).collect();
        let size =
            |(reason, entry): &(Reason, Entry<'_>)| if *reason == Reason::Unchanged { 0.0 } else { entry.size() };
        // A row that was asked for is the price, even where it shows no change. So it comes before those that ride along.
        let rank =
            |(reason, entry): &(Reason, Entry<'_>)| (*reason >= Reason::Rough && !entry.was_asked_for(), *reason);
        all.sort_by(|a, b| rank(a).cmp(&rank(b)).then(size(b).total_cmp(&size(a))));
        let asked = all.iter().map(|(_, entry)| entry).filter(|entry| entry.was_asked_for());
        let suite: HashSet<_> = asked.map(|it| (&it.comparison.flag, &it.row.target, &it.row.benchmark)).collect();
        // A table of prices or revisions leaves no room for costs, since it has given them.
        let gives_prices = room[Reason::Costs as usize] > 0;
        let (mut shown, mut left): (Vec<Entry<'_>>, Vec<_>) = Default::default();
        for (reason, entry) in all.iter().copied() {
            let is_first = || shown.iter().all(|other| other.row.metric != entry.row.metric);
            let is_due = gives_prices && entry.was_asked_for() && (suite.len() <= SMALL_SUITE || is_first());
            let has_room = room.get(reason as usize).is_some_and(|room| *room > 0) && !entry.repeats_the_time();
            let is_repeat = (is_due || has_room) && shown.iter().any(|other| entry.repeats(*other));
            if (is_due || has_room) && !is_repeat {
                room.get_mut(reason as usize).into_iter().for_each(|room| *room = room.saturating_sub(1));
                shown.push(entry);
            } else {
                left.push((Some(reason).filter(|_| !is_repeat), entry));
            }
        }
        Summary { rest: rest(&left, shown.is_empty()), shown, has_several: results.comparisons.len() > 1 }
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
            cells.push(entry.place().unwrap_or_default().into());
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
        let mut said = HashSet::new();
        explained.retain(|(_, evidence)| said.insert((&evidence.benchmark, &evidence.findings)));
        let sentences = explained.into_iter().flat_map(|(comparison, evidence)| {
            let flag = if self.has_several { format!("{}, ", comparison.flag) } else { String::new() };
            evidence.findings.iter().map(move |finding| line(&format!("{flag}{}: {finding}", evidence.benchmark)))
        });
        sentences.take(most).collect()
    }
}

/// A row that repeats one that is shown has no reason.
fn rest(left: &[(Option<Reason>, Entry<'_>)], is_all: bool) -> Option<String> {
    let with = |reasons: &'static [Reason]| {
        left.iter().filter(|(reason, _)| reason.is_some_and(|it| reasons.contains(&it))).map(|(_, entry)| entry)
    };
    let counts = [
        (with(&[Reason::Over]).count(), "more over"),
        (with(&[Reason::Unclear]).count(), "more unclear"),
        (with(&[Reason::Saves, Reason::Costs, Reason::Secondary]).count(), "more changed"),
        (left.iter().filter(|(reason, _)| reason.is_none()).count(), "the same under another flag"),
        (with(&[Reason::Rough]).count(), "without an interval"),
        (with(&[Reason::Unchanged]).count(), "with no change shown"),
    ];
    let parts: Vec<String> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect();
    // No change shown is not the same as none.
    let timed = with(&[Reason::Unchanged]).filter(|entry| entry.row.metric == Metric::Time && !entry.row.exact);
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

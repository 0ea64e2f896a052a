//! The tables that the reports share: which rows to show, their cells, footnotes, and a sweep's ranking.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::grid::{Cell, Column, Grid, Tone};
use crate::model::{Comparison, Direction, Metric, Results, Row, RunKind, Verdict};
use crate::text::line;
use crate::{numbers, words};

pub(crate) const COLUMNS: [&str; 7] = ["off", "on", "change", "interval", "difference", "budget", "verdict"];

/// The cells of a row under [`COLUMNS`].
pub(crate) fn cells(row: &Row) -> [String; 7] {
    let [off, on] = numbers::off_and_on(row);
    let difference = numbers::row_difference(row);
    [off, on, numbers::change(row), numbers::interval(row), difference, numbers::budget(row), words::judgement(row)]
        .map(|cell| line(&cell))
}

/// A smaller change would be written as 0.0%.
const SMALLEST_CHANGE: f64 = 0.0005;

/// Whether a row shows a change, or fails to show that it is within budget.
pub(crate) fn stands_out(row: &Row) -> bool {
    let has_changed =
        row.direction != Direction::None && row.change.is_none_or(|change| change.abs() >= SMALLEST_CHANGE);
    has_changed || matches!(row.verdict, Some(Verdict::Over | Verdict::Unclear))
}

/// A comparison's rows under a heading for each metric, in the metrics' order. Programs' own figures share one.
pub(crate) fn by_metric(comparison: &Comparison) -> Vec<(String, Vec<&Row>)> {
    let mut groups = BTreeMap::<Metric, Vec<&Row>>::new();
    for row in &comparison.rows {
        let is_figure = matches!(row.metric, Metric::Figure(_));
        groups.entry(if is_figure { Metric::Figure(String::new()) } else { row.metric.clone() }).or_default().push(row);
    }
    let heading = |metric| if let Metric::Figure(_) = metric { "figures".to_owned() } else { metric.to_string() };
    groups.into_iter().map(|(metric, rows)| (heading(metric), rows)).collect()
}

/// Names benchmarks, with their target only where two targets share a name under one metric.
pub(crate) struct Labels<'a> {
    shared: HashSet<&'a str>,
}

impl<'a> Labels<'a> {
    pub fn new(rows: impl IntoIterator<Item = &'a Row>) -> Self {
        let mut owners = HashMap::new();
        let is_shared =
            |row: &&'a Row| *owners.entry((&row.benchmark, &row.metric)).or_insert(&row.target) != &row.target;
        Labels { shared: rows.into_iter().filter(is_shared).map(|row| row.benchmark.as_str()).collect() }
    }

    pub fn of(&self, target: &str, benchmark: &str) -> String {
        if self.shared.contains(benchmark) { line(&format!("{target}: {benchmark}")) } else { line(benchmark) }
    }

    /// A row's name under its heading from [`by_metric`].
    pub fn under_heading(&self, row: &Row) -> String {
        let label = self.of(&row.target, &row.benchmark);
        if let Metric::Figure(name) = &row.metric { format!("{label}: {}", line(name)) } else { label }
    }
}

/// Numbers the rows' notes, so that a note which many rows share is written once.
#[derive(Default)]
pub(crate) struct Footnotes<'a> {
    notes: Vec<&'a str>,
    numbers: HashMap<&'a str, usize>,
}

impl<'a> Footnotes<'a> {
    /// The notes so far, each with its number.
    pub fn numbered(&self) -> Vec<String> {
        self.notes.iter().zip(1..).map(|(note, number)| format!("[{number}] {note}")).collect()
    }

    /// The marks for a row, such as ` [1][3]`.
    pub fn marks(&mut self, row: &'a Row) -> String {
        let mut marks = String::new();
        for note in &row.notes {
            let number = self.numbers.entry(note).or_insert_with(|| {
                self.notes.push(note);
                self.notes.len()
            });
            marks += &format!("[{number}]");
        }
        if marks.is_empty() { marks } else { format!(" {marks}") }
    }
}

/// The metrics that a sweep's ranking shows, the first deciding the order.
pub(crate) const RANKED: [Metric; 5] =
    [Metric::Time, Metric::PageFaults, Metric::MaxRss, Metric::Allocations, Metric::PeakHeap];

/// A sweep's variants on one benchmark, quickest first.
pub(crate) struct Ranking<'a> {
    pub benchmark: String,
    pub places: Vec<Place<'a>>,
}

/// One variant of a sweep, or its baseline.
pub(crate) struct Place<'a> {
    pub name: String,
    pub baseline: bool,
    /// Its row under each of [`RANKED`]. The baseline borrows the first variant's.
    pub rows: [Option<&'a Row>; RANKED.len()],
}

impl Place<'_> {
    /// Its change against the baseline under one of [`RANKED`].
    pub fn change(&self, column: usize) -> Option<f64> {
        self.rows[column].and_then(|row| if self.baseline { Some(0.0) } else { row.change })
    }

    pub fn cell(&self, column: usize) -> String {
        match self.rows[column] {
            None => String::new(),
            Some(row) if self.baseline => numbers::amount(&row.unit, row.off),
            Some(row) if row.exact => numbers::amount(&row.unit, row.on),
            Some(row) => format!("{} {}", numbers::change(row), numbers::interval(row)),
        }
    }
}

impl Ranking<'_> {
    pub fn grid(&self) -> Grid {
        let metrics = RANKED.iter().map(|metric| Column::numeric(&metric.to_string()));
        let line = |(place, number): (&Place<'_>, usize)| {
            let cells = (0..RANKED.len()).map(|column| place.cell(column));
            [format!("{number}. {}", place.name)].into_iter().chain(cells).map(Cell::from).collect()
        };
        let columns = [Column::text(&self.benchmark)].into_iter().chain(metrics).collect();
        Grid::new(columns, self.places.iter().zip(1..).map(line).collect())
    }
}

/// A table of all these rows of `comparison`, under `heading`.
pub(crate) fn in_full<'a>(
    comparison: &Comparison,
    heading: &str,
    rows: &[&'a Row],
    labels: &Labels<'_>,
    footnotes: &mut Footnotes<'a>,
) -> Grid {
    let [off, on] = words::side_labels(comparison);
    let mut columns = vec![Column::text(heading)];
    columns.extend(
        [off.as_str(), &on, if on == "change" { "by" } else { COLUMNS[2] }, COLUMNS[3], COLUMNS[4], COLUMNS[5]]
            .map(Column::numeric),
    );
    columns.push(Column::text(COLUMNS[6]));
    let line = |row: &&'a Row| {
        let [figures @ .., verdict] = cells(row);
        let verdict =
            Cell { text: format!("{verdict}{}", footnotes.marks(row)).trim().to_owned(), tone: Tone::of(row) };
        [labels.under_heading(row)].into_iter().chain(figures).map(Cell::from).chain([verdict]).collect()
    };
    Grid::new(columns, rows.iter().map(line).collect())
}

/// What the off sides of all these comparisons share, as a name. `None` if their features differ, as they do where a
/// price list removes a default feature: changes from different baselines cannot be ranked.
fn baseline_name(comparisons: &[&Comparison]) -> Option<String> {
    let mut features = HashMap::new();
    for change in comparisons.iter().flat_map(|comparison| &comparison.features) {
        if *features.entry(&change.package).or_insert(&change.off) != &change.off {
            return None;
        }
    }
    let is_shared = |part: &&str| comparisons.iter().all(|other| other.sides.off.split(", ").any(|own| own == *part));
    let shared: Vec<_> = comparisons.first()?.sides.off.split(", ").filter(is_shared).collect();
    Some(if shared.is_empty() { "baseline".into() } else { format!("baseline ({})", shared.join(", ")) })
}

/// A ranking for each timed benchmark of a sweep; none for another kind of run.
pub(crate) fn rankings(results: &Results) -> Vec<Ranking<'_>> {
    let measured: Vec<_> = results.comparisons.iter().filter(|comparison| !comparison.rows.is_empty()).collect();
    let Some(baseline_name) = baseline_name(&measured).filter(|_| results.run.kind == RunKind::Sweep) else {
        return Vec::new();
    };
    let first = measured[0];
    let indexes: Vec<HashMap<_, _>> = results.comparisons.iter().map(index).collect();
    let baseline = index(first);
    let labels = Labels::new(&first.rows);
    let timed = first.rows.iter().filter(|row| row.metric == Metric::Time);
    timed
        .map(|timed| {
            let place = |name: &str, baseline, rows: &HashMap<_, _>| Place {
                name: line(name),
                baseline,
                rows: RANKED
                    .map(|metric| rows.get(&(timed.target.as_str(), timed.benchmark.as_str(), metric)).copied()),
            };
            let mut places = vec![place(&baseline_name, true, &baseline)];
            places.extend(
                results.comparisons.iter().zip(&indexes).map(|(comparison, rows)| place(&comparison.flag, false, rows)),
            );
            places.retain(|place| place.change(0).is_some());
            places.sort_by(|a, b| a.change(0).unwrap_or(0.0).total_cmp(&b.change(0).unwrap_or(0.0)));
            Ranking { benchmark: labels.of(&timed.target, &timed.benchmark), places }
        })
        .collect()
}

/// A comparison's rows by target, benchmark and metric.
pub(crate) type Index<'a> = HashMap<(&'a str, &'a str, Metric), &'a Row>;

pub(crate) fn index(comparison: &Comparison) -> Index<'_> {
    comparison.rows.iter().map(|row| ((row.target.as_str(), row.benchmark.as_str(), row.metric.clone()), row)).collect()
}

//! CSV, TSV and Markdown tables, as people and spreadsheets write them.

mod cells;
mod columns;
mod numbers;

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use flagcost_reports::model::{Side, Sides, Unit};

use self::cells::{Cell, LeftOut};
use self::columns::{Layout, bare};
pub use self::numbers::Decimal;
use self::numbers::Marks;
use super::{
    Contents, FEWEST_VALUES, Format, Hints, Imported, MOST_BENCHMARKS, Measured, Recording, is_json_with, units,
};
use judge::unpaired::Runs;

pub const FORMAT: Format = Format { name: "tables", recognises: |text| !is_json_with(text, &[]), read };

const MOST_LINES: usize = 4_000_000;
/// The most lines that a note names one by one.
const MOST_NAMED: usize = 20;

/// One benchmark's values so far.
struct Gathered {
    name: String,
    unit: Unit,
    first_line: u64,
    runs: Sides<Runs>,
    /// Each run's place in `runs`.
    places: Sides<HashMap<Box<str>, usize>>,
}

impl Gathered {
    fn add(&mut self, cell: &Cell<'_>, value: f64, unit: &Unit) -> Result<()> {
        ensure!(
            self.unit == *unit,
            "line {}: `{}` is not in the unit of line {}. Give every value of a benchmark a unit of one kind, or none",
            cell.line,
            cell.text,
            self.first_line
        );
        let (runs, places) = (&mut self.runs[cell.side], &mut self.places[cell.side]);
        match places.get(cell.run) {
            Some(place) => runs[*place].push(value),
            None => {
                places.insert(cell.run.into(), runs.len());
                runs.push(vec![value]);
            }
        }
        Ok(())
    }

    fn check_count(&self, side: Side) -> Result<()> {
        let count: usize = self.runs[side].iter().map(Vec::len).sum();
        let of = if self.name.is_empty() { String::new() } else { format!(" for `{}`", self.name) };
        ensure!(
            count >= FEWEST_VALUES,
            "line {}: too few values{of}: {count} with the flag {side}, where at least {FEWEST_VALUES} are needed",
            self.first_line
        );
        Ok(())
    }
}

fn read(text: &str, hints: &Hints) -> Result<Contents> {
    let lines = memchr::memchr_iter(b'\n', text.as_bytes()).count();
    ensure!(
        lines <= MOST_LINES,
        "it has {lines} lines, and the limit is {MOST_LINES}. Split it, or keep every tenth value"
    );
    let columns = columns::find(text, hints)?;
    let decimal = match hints.decimal {
        Some(decimal) => decimal,
        None => {
            let mut marks = Marks::default();
            cells::visit(text, &columns, hints, |cell| marks.see(cell.text, cell.line))?;
            marks.decide(columns.delimiter)?
        }
    };
    let (mut gathered, mut places): (Vec<Gathered>, HashMap<String, usize>) = Default::default();
    let mut left_out = cells::visit(text, &columns, hints, |cell| {
        let (value, written) = numbers::read(cell.text, decimal).with_context(|| format!("line {}", cell.line))?;
        let (factor, unit) = units::base(if written.is_empty() { cell.unit } else { written });
        if !places.contains_key(cell.benchmark) {
            ensure!(
                gathered.len() < MOST_BENCHMARKS,
                "line {}: it has more than the limit of {MOST_BENCHMARKS} benchmarks. Split it",
                cell.line
            );
            places.insert(cell.benchmark.to_owned(), gathered.len());
            let (runs, places) = Default::default();
            gathered.push(Gathered {
                name: cell.benchmark.to_owned(),
                unit: unit.clone(),
                first_line: cell.line,
                runs,
                places,
            });
        }
        gathered[places[cell.benchmark]].add(&cell, value * factor, &unit)
    })?;
    ensure!(!gathered.is_empty(), "line {}: there are no values under the header", columns.line);
    // Among benchmarks of many rows, one row that is called a total is one.
    let is_total =
        |found: &Gathered| cells::sums_up(&found.name) && found.runs.map(|runs| runs.concat().len()).off <= 1;
    if !gathered.iter().all(is_total) {
        let totals = gathered.extract_if(.., |found| is_total(found));
        left_out.lines.extend(totals.map(|found| (found.first_line, format!("`{}`", found.name))));
    }
    let sides = if let Layout::OneSide(side, _) = columns.layout { vec![side] } else { Side::BOTH.to_vec() };
    gathered.iter().try_for_each(|found| sides.iter().try_for_each(|side| found.check_count(*side)))?;

    left_out.benchmarks.retain(|name| !places.contains_key(name));
    let (notes, warnings) = describe(&left_out);
    let sides = match columns.layout {
        Layout::Wide(at) => at.map(|at| bare(&columns.header[*at]).to_owned()),
        Layout::Long { .. } => Sides::new(|side| hints.sides[side].clone().unwrap_or_else(|| side.to_string())),
        Layout::OneSide(side, _) => {
            let measured = |mut found: Gathered| {
                Measured::new(found.name, found.unit, std::mem::take(&mut found.runs[side]), "more rows")
            };
            let warnings = [warnings, notes].concat();
            return Ok(Contents::Unpaired(Recording {
                benchmarks: gathered.into_iter().map(measured).collect(),
                warnings,
                failed: Vec::new(),
            }));
        }
    };
    let benchmarks =
        gathered.into_iter().map(|found| Measured::new(found.name, found.unit, found.runs, "more rows")).collect();
    Ok(Contents::Paired(vec![Imported { sides, benchmarks, warnings, notes, ..Imported::default() }]))
}

/// A note on the lines that were left out, and a warning for each benchmark.
fn describe(LeftOut { lines, benchmarks }: &LeftOut) -> (Vec<String>, Vec<String>) {
    let named: Vec<String> = lines.iter().take(MOST_NAMED).map(|(line, why)| format!("line {line} ({why})")).collect();
    let rest =
        if lines.len() > MOST_NAMED { format!(", and {} more", lines.len() - MOST_NAMED) } else { String::new() };
    let note = (!lines.is_empty()).then(|| format!("Left out, as no measurements: {}{rest}.", named.join(", ")));
    (
        Vec::from_iter(note),
        benchmarks
            .iter()
            .take(MOST_BENCHMARKS)
            .map(|name| format!("`{name}` was left out: it has no values."))
            .collect(),
    )
}

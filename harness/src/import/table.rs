//! Reads a CSV or TSV file's measurements.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use flagcost_reports::model::{Side, Sides, Unit};

use unicode_normalization::UnicodeNormalization;

use super::columns::{self, Columns, Values, bare};
use super::numbers::{self, Marks};
use super::{FEWEST_VALUES, Hints, Imported};
use crate::quantity;
use crate::stats::unpaired::Runs;

const MOST_BENCHMARKS: usize = 10_000;
/// What a spreadsheet's user calls a row that sums up the others.
const SUMMARIES: [&str; 13] = [
    "total",
    "totals",
    "subtotal",
    "grand total",
    "sum",
    "average",
    "avg",
    "mean",
    "median",
    "min",
    "max",
    "stdev",
    "stddev",
];

/// One cell that holds a value.
struct Cell<'a> {
    line: u64,
    side: Side,
    text: &'a str,
    /// The unit that its column or row gives it.
    unit: &'a str,
    benchmark: &'a str,
    run: &'a str,
}

/// One benchmark's values so far.
#[derive(Default)]
struct Gathered {
    name: String,
    first_line: u64,
    runs: Sides<Runs>,
    /// Each run's place in `runs`.
    places: Sides<HashMap<Box<str>, usize>>,
}

pub fn parse(text: &str, hints: &Hints) -> Result<Imported> {
    let columns = columns::find(text, hints)?;
    let decimal = match hints.decimal {
        Some(decimal) => decimal,
        None => {
            let mut marks = Marks::default();
            visit(text, &columns, hints, |cell| marks.see(cell.text, cell.line))?;
            marks.decide(columns.delimiter)?
        }
    };
    let mut gathered: Vec<Gathered> = Vec::new();
    let mut places: HashMap<String, usize> = HashMap::new();
    let mut unit: Option<(Unit, u64)> = None;
    let skipped = visit(text, &columns, hints, |cell| {
        let (value, written) = numbers::read(cell.text, decimal).with_context(|| format!("line {}", cell.line))?;
        let (factor, found) = base_unit(if written.is_empty() { cell.unit } else { written });
        let (first, first_line) = unit.get_or_insert_with(|| (found.clone(), cell.line));
        ensure!(
            *first == found,
            "line {}: `{}` is not in the unit of line {first_line}. Give every value a unit of one kind, or none",
            cell.line,
            cell.text
        );
        if !places.contains_key(cell.benchmark) {
            ensure!(
                gathered.len() < MOST_BENCHMARKS,
                "line {}: it has more than the limit of {MOST_BENCHMARKS} benchmarks. Split it",
                cell.line
            );
            places.insert(cell.benchmark.to_owned(), gathered.len());
            gathered.push(Gathered { name: cell.benchmark.to_owned(), first_line: cell.line, ..Gathered::default() });
        }
        let Gathered { runs, places, .. } = &mut gathered[places[cell.benchmark]];
        match places[cell.side].get(cell.run) {
            Some(place) => runs[cell.side][*place].push(value * factor),
            None => {
                places[cell.side].insert(cell.run.into(), runs[cell.side].len());
                runs[cell.side].push(vec![value * factor]);
            }
        }
        Ok(())
    })?;
    let (unit, _) = unit.with_context(|| format!("line {}: there are no values under the header", columns.line))?;
    for Gathered { name, first_line, runs, .. } in &gathered {
        for side in Side::BOTH {
            let count: usize = runs[side].iter().map(Vec::len).sum();
            let of = if name.is_empty() { String::new() } else { format!(" for `{name}`") };
            ensure!(
                count >= FEWEST_VALUES,
                "line {first_line}: too few values{of}: {count} with the flag {side}, where at least {FEWEST_VALUES} are needed"
            );
        }
    }
    let sides = Sides::new(|side| match columns.values {
        Values::Wide(at) => bare(&columns.header[at[side]]).to_owned(),
        Values::Long { .. } => hints.sides[side].clone().unwrap_or_else(|| side.to_string()),
    });
    let notes = skipped
        .first()
        .map(|line| format!("{} rows that sum up the others were left out, the first on line {line}.", skipped.len()));
    Ok(Imported {
        sides,
        unit,
        benchmarks: gathered.into_iter().map(|found| (found.name, found.runs)).collect(),
        notes: notes.into_iter().collect(),
    })
}

/// Times become nanoseconds and sizes bytes, so that a file may mix their units.
fn base_unit(unit: &str) -> (f64, Unit) {
    let known = quantity::nanoseconds_in(unit)
        .map(|factor| (factor, Unit::Nanoseconds))
        .or_else(|| quantity::bytes_in(unit).map(|factor| (factor, Unit::Bytes)));
    known.unwrap_or_else(|| (1.0, Unit::Other(unit.to_owned())))
}

/// Such as `#DIV/0!`, `#NAME?` or `#N/A`, which stand where a value should.
fn is_spreadsheet_error(cell: &str) -> bool {
    !cell.contains(|c: char| c.is_lowercase() || c == ' ') && (cell.ends_with(['!', '?']) || cell == "#N/A")
}

/// Calls `see` with every value, and returns the lines that were left out as summaries.
fn visit(
    text: &str,
    columns: &Columns,
    hints: &Hints,
    mut see: impl FnMut(Cell<'_>) -> Result<()>,
) -> Result<Vec<u64>> {
    let header_units: Vec<&str> = columns
        .header
        .iter()
        .map(|cell| if columns::heading(cell).0 == "seconds" { "s" } else { columns::heading(cell).1 })
        .collect();
    let mut reader = columns::reader(text, columns.delimiter);
    let mut record = StringRecord::new();
    let mut sides: HashMap<String, Side> = HashMap::new();
    let mut benchmark = String::new();
    let mut skipped = Vec::new();
    while reader.read_record(&mut record)? {
        // The reader's position is from before the empty lines that it skips.
        let (line, start) = record.position().map_or((0, 0), |position| (position.line(), position.byte() as usize));
        if line <= columns.line {
            continue;
        }
        let line = line + text.as_bytes()[start..].iter().take_while(|byte| **byte == b'\n').count() as u64;
        let get = |at: usize| bare(record.get(at).unwrap_or_default());
        let is_rule = || record.iter().all(|cell| cell.chars().all(|c| "-=: ".contains(c)));
        let is_comment = get(0).starts_with('#') && columns.benchmark != Some(0) && !is_spreadsheet_error(get(0));
        if is_comment || record == columns.header || is_rule() {
            continue;
        }
        // A benchmark may be called `max`, but then its rows name a side.
        let lacks_side = matches!(columns.values, Values::Long { side, .. } if get(side).is_empty());
        let sums_up = |at: usize| {
            (Some(at) != columns.benchmark || lacks_side)
                && SUMMARIES.iter().any(|word| word.eq_ignore_ascii_case(get(at).trim_end_matches(':')))
        };
        if (0..record.len()).any(sums_up) {
            skipped.push(line);
            continue;
        }
        if (columns.header.len()..record.len()).any(|at| !get(at).is_empty()) {
            bail!(
                "line {line}: it has {} cells and the header has {}. If numbers have decimal commas, separate the cells with semicolons",
                record.len(),
                columns.header.len()
            );
        }
        // A spreadsheet's merged cell names the benchmark only on its first row.
        if let Some(name) = columns.benchmark.map(get).filter(|name| !name.is_empty() && *name != benchmark) {
            benchmark = name.nfc().collect();
        }
        let mut see_at = |side: Side, at: usize| {
            let unit = columns.unit.map(get).filter(|unit| !unit.is_empty()).unwrap_or(header_units[at]);
            let cell =
                Cell { line, side, text: get(at), unit, benchmark: &benchmark, run: columns.run.map_or("", get) };
            if cell.text.is_empty() { Ok(()) } else { see(cell) }
        };
        match columns.values {
            Values::Wide(at) => Side::BOTH.into_iter().try_for_each(|side| see_at(side, at[side]))?,
            Values::Long { value, .. } if get(value).is_empty() => {}
            Values::Long { side, value } => {
                if !sides.contains_key(get(side)) {
                    let unknown = || {
                        format!(
                            "line {line}: `{}` is neither off nor on. Say what the sides are called with --off and --on",
                            get(side)
                        )
                    };
                    let numbered = Side::BOTH.into_iter().find(|which| get(side) == (*which as usize).to_string());
                    sides.insert(
                        get(side).to_owned(),
                        columns::side_called(get(side), hints).or(numbered).with_context(unknown)?,
                    );
                }
                see_at(sides[get(side)], value)?;
            }
        }
    }
    Ok(skipped)
}

//! Goes through a table's rows, and tells the values from comments, totals and empty cells.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use flagcost_reports::model::Side;
use unicode_normalization::UnicodeNormalization;

use super::columns::{self, Columns, Layout, bare};
use crate::{FEWEST_VALUES, Hints};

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
pub struct Cell<'a> {
    pub line: u64,
    pub side: Side,
    pub text: &'a str,
    /// The unit that its column or row gives it.
    pub unit: &'a str,
    pub benchmark: &'a str,
    pub run: &'a str,
}

#[derive(Default)]
pub struct LeftOut {
    /// Each line that had something in it and gave no value, with the reason.
    pub lines: Vec<(u64, String)>,
    /// The benchmarks that those lines name.
    pub benchmarks: BTreeSet<String>,
}

pub fn sums_up(cell: &str) -> bool {
    SUMMARIES.iter().any(|word| word.eq_ignore_ascii_case(cell.trim_end_matches(':')))
}

/// Such as `#DIV/0!`, `#NAME?` or `#N/A`, which stand where a value should.
fn is_spreadsheet_error(cell: &str) -> bool {
    !cell.contains(|c: char| c.is_lowercase() || c == ' ') && (cell.ends_with(['!', '?']) || cell == "#N/A")
}

/// Calls `see` with every value.
pub fn visit(
    text: &str,
    columns: &Columns,
    hints: &Hints,
    mut see: impl FnMut(Cell<'_>) -> Result<()>,
) -> Result<LeftOut> {
    let header_units: Vec<&str> = columns.header.iter().map(columns::unit_of).collect();
    let mut reader = columns::reader(text, columns.delimiter);
    let (mut record, mut benchmark, mut left_out) = (StringRecord::new(), String::new(), LeftOut::default());
    let mut sides: HashMap<String, Side> = HashMap::new();
    let mut summaries: HashMap<(String, String), usize> = HashMap::new();
    while reader.read_record(&mut record)? {
        // The reader's position is from before the empty lines that it skips.
        let (line, start) = record.position().map_or((0, 0), |position| (position.line(), position.byte() as usize));
        if line <= columns.line
            || record == columns.header
            || record.iter().all(|cell| cell.chars().all(|c| "-=: ".contains(c)))
        {
            continue;
        }
        let line = line + text.as_bytes()[start..].iter().take_while(|byte| **byte == b'\n').count() as u64;
        let get = |at: usize| bare(record.get(at).unwrap_or_default());
        if is_comment(get(0), columns) {
            left_out.lines.push((line, "a comment".into()));
            continue;
        }
        if let Some(word) = summary_word(&record, columns) {
            // A table may sum up each side of each benchmark. Any more often, the word is likelier to be data.
            let times =
                summaries.entry((word.to_owned(), benchmark.clone())).and_modify(|times| *times += 1).or_insert(1);
            ensure!(
                *times < FEWEST_VALUES || columns.run.is_some(),
                "line {line}: `{word}` starts several rows, which could be summaries or measurements. Remove them, or head that column `benchmark`"
            );
            left_out.lines.push((line, format!("`{word}`")));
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
        let places = match columns.layout {
            Layout::Wide(at) => [Some((Side::Off, at.off)), Some((Side::On, at.on))],
            Layout::OneSide(side, at) => [Some((side, at)), None],
            Layout::Long { value, .. } if get(value).is_empty() => [None; 2],
            Layout::Long { side, value } => {
                if !sides.contains_key(get(side)) {
                    sides.insert(get(side).to_owned(), side_of(get(side), line, hints)?);
                }
                [Some((sides[get(side)], value)), None]
            }
        };
        let mut filled = places.into_iter().flatten().filter(|(_, at)| !get(*at).is_empty()).peekable();
        if filled.peek().is_none() {
            left_out.lines.push((line, "no value".into()));
            left_out.benchmarks.extend(Some(benchmark.clone()).filter(|name| !name.is_empty()));
        }
        for (side, at) in filled {
            let unit = columns.unit.map(get).filter(|unit| !unit.is_empty()).unwrap_or(header_units[at]);
            see(Cell { line, side, text: get(at), unit, benchmark: &benchmark, run: columns.run.map_or("", get) })?;
        }
    }
    Ok(left_out)
}

fn is_comment(first: &str, columns: &Columns) -> bool {
    let Some(rest) = first.strip_prefix('#') else { return false };
    // People number their runs as #1, #2.
    let is_number = !columns.layout.holds_values(0) && rest.parse::<u64>().is_ok();
    columns.benchmark != Some(0) && !is_number && !is_spreadsheet_error(first)
}

/// The word by which a row says that it sums up others. It stands where a row's label does: before the values.
fn summary_word<'a>(record: &'a StringRecord, columns: &Columns) -> Option<&'a str> {
    let get = |at: usize| bare(record.get(at).unwrap_or_default());
    // A benchmark may be called `max`, but then its rows name a side. In the column of units, `min` is minutes.
    let lacks_side = matches!(columns.layout, Layout::Long { side, .. } if get(side).is_empty());
    let is_label = |at: &usize| Some(*at) != columns.unit && (Some(*at) != columns.benchmark || lacks_side);
    let first_value = (0..record.len()).find(|at| columns.layout.holds_values(*at))?;
    let has_leading_label = (0..first_value).any(|at| is_label(&at));
    (0..if has_leading_label { first_value + 1 } else { record.len() })
        .filter(is_label)
        .map(get)
        .find(|cell| sums_up(cell))
}

fn side_of(cell: &str, line: u64, hints: &Hints) -> Result<Side> {
    let numbered = Side::BOTH.into_iter().find(|side| cell == (*side as usize).to_string());
    let unknown =
        || format!("line {line}: `{cell}` is neither off nor on. Say what the sides are called with --off and --on");
    columns::side_called(cell, hints).or(numbered).with_context(unknown)
}

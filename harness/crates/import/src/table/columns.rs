//! Finds a table's delimiter and header, and what each column holds.

use anyhow::{Result, bail, ensure};
use csv::StringRecord;
use flagcost_reports::model::{Side, Sides};

use crate::pairing::SIDE_WORDS;
use crate::quantity;
use crate::{Hints, units};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How many rows of titles and notes may come before the header.
const MOST_TITLE_ROWS: usize = 50;

#[derive(Debug)]
pub struct Columns {
    pub delimiter: u8,
    pub header: StringRecord,
    /// The number of the header's line.
    pub line: u64,
    pub layout: Layout,
    pub benchmark: Option<usize>,
    pub run: Option<usize>,
    pub unit: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum Layout {
    /// A column a side.
    Wide(Sides<usize>),
    /// A row a measurement.
    Long { side: usize, value: usize },
    /// The whole file is of one side, and this column has its values.
    OneSide(Side, usize),
}

impl Layout {
    pub fn holds_values(self, column: usize) -> bool {
        match self {
            Layout::Wide(at) => at.off == column || at.on == column,
            Layout::Long { value, .. } | Layout::OneSide(_, value) => value == column,
        }
    }
}

pub fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// A cell without the spaces, quotes and invisible marks around it.
pub fn bare(cell: &str) -> &str {
    let cell =
        cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}' | '\u{200b}' | '“' | '”'));
    cell.strip_prefix("=\"").unwrap_or(cell)
}

/// A heading's name in lower case, and the unit that follows it, as in `Time (ms)` or `time_ms`.
pub fn heading(cell: &str) -> (String, &str) {
    let cell = bare(cell).trim_start_matches('#').trim_end_matches([':', '*']).trim();
    let is_unit = |unit: &str| quantity::nanoseconds_in(unit).or(quantity::bytes_in(unit)).is_some();
    let bracketed = cell.split_once(['(', '[']).map(|(name, unit)| (name, unit.trim_end_matches([')', ']']).trim()));
    let mut splits = cell.match_indices(['_', ' ']).map(|(at, _)| (&cell[..at], &cell[at + 1..]));
    let rate = splits.find(|(_, unit)| units::is_rate(unit) && !unit.starts_with('/') && !is_side_word(unit));
    let (name, unit) = bracketed
        .or(rate)
        .or(cell.rsplit_once(['_', ' ', '/']).filter(|(_, unit)| is_unit(unit)))
        .unwrap_or((cell, ""));
    (
        name.split(|c: char| c.is_whitespace() || c == '_' || c == '-')
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" ")
            .to_lowercase(),
        unit,
    )
}

fn is_side_word(text: &str) -> bool {
    let first = text.split(['_', ' ', '/']).next().unwrap_or(text).to_lowercase();
    Side::BOTH.into_iter().any(|side| SIDE_WORDS[side].contains(&first.as_str()))
}

/// The unit that a heading gives its column.
pub fn unit_of(cell: &str) -> &str {
    match heading(cell) {
        (name, _) if name == "seconds" => "s",
        (name, "") if name == "throughput" => "throughput",
        (_, unit) => unit,
    }
}

/// The side that a heading or a cell names.
pub fn side_called(text: &str, hints: &Hints) -> Option<Side> {
    let is = |name: &str| name.trim().eq_ignore_ascii_case(bare(text)) || heading(name).0 == heading(text).0;
    let hinted = Side::BOTH.into_iter().find(|side| hints.sides[*side].as_deref().is_some_and(is));
    hinted.or(Side::BOTH
        .into_iter()
        .find(|side| hints.sides[*side].is_none() && SIDE_WORDS[*side].contains(&heading(text).0.as_str())))
}

pub fn find(text: &str, hints: &Hints) -> Result<Columns> {
    for delimiter in DELIMITERS {
        for record in reader(text, delimiter).records().take(MOST_TITLE_ROWS).map_while(Result::ok) {
            if let Some(columns) = of_header(record, delimiter, hints)? {
                return Ok(columns);
            }
        }
    }
    let Some((first, number)) = text.lines().zip(1..).find(|(line, _)| !line.trim().is_empty()) else {
        bail!("it is empty")
    };
    let unknown = crate::unknown_format();
    ensure!(
        hints.only.is_none(),
        "{unknown}. If it is a table, line {number}: no header was found. A table of one side needs a column `value`"
    );
    bail!(
        "{unknown}. If it is a table, line {number}: no header was found from `{}` on. It needs columns `off` and `on`, or `side` and `value`; give other names for the sides with --off and --on",
        first.chars().take(80).collect::<String>()
    )
}

fn of_header(header: StringRecord, delimiter: u8, hints: &Hints) -> Result<Option<Columns>> {
    let line = header.position().map_or(1, csv::Position::line);
    let matching =
        |is: &dyn Fn(&str) -> bool| -> Vec<usize> { (0..header.len()).filter(|at| is(&header[*at])).collect() };
    // An earlier name wins over a later one, which may then mean something else.
    let called = |names: &[&str]| {
        names
            .iter()
            .map(|name| matching(&|cell| heading(cell).0 == *name))
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    };
    let only = |found: &[usize]| match *found {
        [first, second, ..] => bail!(
            "line {line}: the columns `{}` and `{}` could mean the same. Remove or rename one",
            &header[first],
            &header[second]
        ),
        _ => Ok(found.first().copied()),
    };
    let wide = Sides::new(|side| matching(&|cell| side_called(cell, hints) == Some(side)));
    let (side, value) = (
        called(&["side", "flag", "variant"]),
        called(&["value", "time", "duration", "elapsed", "seconds", "measurement", "throughput"]),
    );
    let layout = match (wide.off.is_empty() || wide.on.is_empty(), side.is_empty() || value.is_empty()) {
        (true, true) => match hints.only.map(|side| only(&value).map(|value| (side, value))).transpose()? {
            Some((side, Some(value))) => Layout::OneSide(side, value),
            _ => return Ok(None),
        },
        (false, false) => {
            bail!("line {line}: it has both a column a side and a column `side`. Remove one or the other")
        }
        (false, true) => Layout::Wide(Sides::try_new(|side| only(&wide[side]).map(Option::unwrap_or_default))?),
        (true, false) => {
            Layout::Long { side: only(&side)?.unwrap_or_default(), value: only(&value)?.unwrap_or_default() }
        }
    };
    let benchmark = only(&called(&["benchmark", "benchmark name", "bench", "name", "test", "case"]))?;
    let (run, unit) = (only(&called(&["run", "run id", "run number"]))?, only(&called(&["unit", "units"]))?);
    Ok(Some(Columns { delimiter, header, line, layout, benchmark, run, unit }))
}

//! Numbers as spreadsheets write them: with a decimal point or comma, grouped digits and a unit.

use anyhow::{Result, bail};

use crate::quantity;

/// The mark before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Decimal {
    /// As in 1,234.5
    Point,
    /// As in 1.234,5
    Comma,
}

impl Decimal {
    fn mark(self) -> char {
        if self == Decimal::Point { '.' } else { ',' }
    }

    fn other(self) -> Decimal {
        if self == Decimal::Point { Decimal::Comma } else { Decimal::Point }
    }
}

/// The digits and marks that a cell starts with, after any sign, and the rest.
fn digits(cell: &str) -> (&str, &str) {
    let cell = cell.trim_start_matches(['+', '-', '−']);
    let end = cell.find(|c: char| !c.is_ascii_digit() && !is_gap(c) && c != '.' && c != ',').unwrap_or(cell.len());
    cell.split_at(cell[..end].trim_end_matches(is_gap).len())
}

/// What may stand between groups of digits, besides a point or a comma.
fn is_gap(c: char) -> bool {
    matches!(c, ' ' | '\u{a0}' | '\u{202f}' | '\u{2009}' | '\'' | '’' | '_')
}

/// Works out a file's decimal mark from its numbers.
#[derive(Default)]
pub struct Marks {
    /// A number that can be read only one way, with its line.
    certain: Option<(Decimal, u64, String)>,
    /// A number such as `1,234`, by the mark that it has.
    doubtful: Option<(Decimal, u64, String)>,
    has_whole_numbers: bool,
}

impl Marks {
    pub fn see(&mut self, cell: &str, line: u64) -> Result<()> {
        let (number, rest) = digits(cell);
        let Some(at) = number.rfind(['.', ',']) else {
            self.has_whole_numbers = true;
            return Ok(());
        };
        let last = if number[at..].starts_with('.') { Decimal::Point } else { Decimal::Comma };
        let (whole, fraction) = (&number[..at], &number[at + 1..]);
        let could_group = fraction.len() == 3
            && (1..=3).contains(&whole.len())
            && !whole.starts_with('0')
            && !rest.starts_with(['e', 'E']);
        let decimal = match whole.contains(last.mark()) {
            true => last.other(),
            false if could_group => {
                self.doubtful.get_or_insert_with(|| (last, line, cell.to_owned()));
                return Ok(());
            }
            false => last,
        };
        match self.certain.get_or_insert_with(|| (decimal, line, cell.to_owned())) {
            (earlier, earlier_line, other) if *earlier != decimal => {
                bail!(
                    "line {line}: `{cell}` and `{other}` on line {earlier_line} have different decimal marks. Use one throughout"
                )
            }
            _ => Ok(()),
        }
    }

    /// The decimal mark of a file with this delimiter.
    pub fn decide(self, delimiter: u8) -> Result<Decimal> {
        match (self.certain, self.doubtful, delimiter) {
            (Some((decimal, ..)), ..) => Ok(decimal),
            (None, None, _) | (None, Some((Decimal::Point, ..)), b',') => Ok(Decimal::Point),
            // Semicolons are what a spreadsheet uses where the comma is taken.
            (None, Some((Decimal::Comma, ..)), b';') => Ok(Decimal::Comma),
            (None, Some((Decimal::Point, ..)), _) if !self.has_whole_numbers => Ok(Decimal::Point),
            (None, Some((_, line, cell)), _) => bail!(
                "line {line}: the mark in `{cell}` could start a fraction or group thousands. Say which with --decimal point or --decimal comma"
            ),
        }
    }
}

/// The number in a cell, and its unit.
pub fn read(cell: &str, decimal: Decimal) -> Result<(f64, &str)> {
    let (number, rest) = digits(cell);
    let (whole, fraction) = number.split_once(decimal.mark()).unwrap_or((number, ""));
    let mut groups = whole.split(|c: char| !c.is_ascii_digit()).skip(1).map(str::len).peekable();
    let is_grouped = groups.peek().is_some();
    // Lakhs and crores are groups of two, before a last group of three.
    let well_grouped = groups.all(|length| length == 2 || length == 3)
        && whole.rsplit(|c: char| !c.is_ascii_digit()).next().is_some_and(|last| last.len() == 3);
    let plain = format!("{}.{fraction}{rest}", whole.replace(|c: char| !c.is_ascii_digit(), ""));
    let Some((value, unit)) = quantity::split(&plain).filter(|_| !is_grouped || well_grouped) else {
        bail!("`{cell}` is not a number. Correct it, or leave the cell empty")
    };
    if cell.starts_with(['-', '−']) && value != 0.0 {
        bail!("`{cell}` is negative, and a measurement cannot be. Correct it, or leave the cell empty");
    }
    if value > 1e100 || unit.len() > rest.len() {
        bail!("`{cell}` is not a number that could have been measured. Correct it, or leave the cell empty");
    }
    Ok((value, &cell[cell.len() - unit.len()..]))
}

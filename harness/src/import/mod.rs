//! Measurements that were taken elsewhere: tables, and hyperfine's JSON.

mod columns;
mod hyperfine;
mod numbers;
mod table;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Context, Result};
use flagcost_reports::model::{Sides, Unit};

pub use self::numbers::Decimal;
use crate::stats::unpaired::Runs;

const LARGEST_MIB: u64 = 64;
/// Fewer values than this on a side say nothing about its noise.
const FEWEST_VALUES: usize = 3;

/// What the user says of a file where it does not speak for itself.
#[derive(Default)]
pub struct Hints {
    /// What the file calls each side.
    pub sides: Sides<Option<String>>,
    pub decimal: Option<Decimal>,
}

/// One comparison's measurements.
#[derive(Debug, PartialEq)]
pub struct Imported {
    /// What the file calls the sides.
    pub sides: Sides<String>,
    pub unit: Unit,
    /// Each benchmark's values, in the file's order. A file that names none has one, without a name.
    pub benchmarks: Vec<(String, Sides<Runs>)>,
    pub notes: Vec<String>,
}

pub fn read(path: &Path, hints: &Hints) -> Result<Vec<Imported>> {
    let text = crate::text_file::read(path, LARGEST_MIB)?;
    parse(&text, hints).with_context(|| path.display().to_string())
}

fn parse(text: &str, hints: &Hints) -> Result<Vec<Imported>> {
    if text.trim_start().starts_with(['{', '[']) {
        hyperfine::parse(text)
    } else {
        Ok(vec![table::parse(text, hints)?])
    }
}

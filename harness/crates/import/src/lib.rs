//! Measurements that were taken elsewhere. Each format has a module and a line in [`FORMATS`].

mod criterion;
mod go;
pub mod google;
mod hyperfine;
mod jmh;
mod pairing;
mod pyperf;
mod pytest;
pub mod quantity;
mod summaries;
mod table;
#[cfg(test)]
mod tests;
pub mod text_file;
mod units;

use std::path::Path;

use anyhow::{Context, Result, bail};
use flagcost_reports::model::{Failure, Metric, OneSided, Side, Sides, Unit};

pub use self::table::Decimal;
use judge::unpaired::Runs;

const LARGEST_MIB: u64 = 64;
/// Fewer values than this on a side say nothing about its noise.
pub const FEWEST_VALUES: usize = 3;
const MOST_BENCHMARKS: usize = 10_000;

/// The first that recognises a file reads it.
const FORMATS: [Format; 9] = [
    hyperfine::FORMAT,
    pytest::FORMAT,
    pyperf::FORMAT,
    jmh::FORMAT,
    google::FORMAT,
    go::FORMAT,
    summaries::LIBTEST,
    summaries::CRITERION,
    table::FORMAT,
];

/// What other tools write that holds too little to judge: a mark of each, and what to give instead.
const UNUSABLE: [(&str, &str); 4] = [
    ("command,mean,stddev,median", "hyperfine's CSV, which has only summaries. Use --export-json"),
    ("\"Benchmark\",\"Mode\",\"Threads\"", "JMH's CSV, which has only summaries. Use -rf json"),
    (
        "\"median_abs_dev\"",
        "criterion's estimates, which are only summaries. Give its folder, such as target/criterion",
    ),
    ("\"sampling_mode\"", "one of criterion's samples. Give its folder, such as target/criterion"),
];

struct Format {
    name: &'static str,
    recognises: fn(&str) -> bool,
    read: fn(&str, &Hints) -> Result<Contents>,
}

/// What the user says of a file where it does not speak for itself.
#[derive(Clone, Default)]
pub struct Hints {
    /// What the file calls each side.
    pub sides: Sides<Option<String>>,
    /// What comes before a number's fraction.
    pub decimal: Option<Decimal>,
    /// The side that the whole file is of, where there is a file for each.
    pub only: Option<Side>,
    /// Whether it is known to be one run of a suite, in which benchmarks of one name are not repeats.
    pub is_one_run: bool,
}

/// What a file holds.
enum Contents {
    /// It says itself which values are of which side.
    Paired(Vec<Imported>),
    Unpaired(Recording),
}

/// What a tool measured, with no sides told apart.
#[derive(Debug, Default)]
pub struct Recording {
    /// In the file's order.
    pub benchmarks: Vec<Measured<Runs>>,
    /// What the tool says went wrong.
    pub failed: Vec<Failure>,
    /// What was left out.
    pub warnings: Vec<String>,
}

/// The values of one benchmark and one metric.
#[derive(Clone, Debug, PartialEq)]
pub struct Measured<V> {
    /// Empty if the file names none.
    pub name: String,
    /// The package that it is in, where the format tells that apart from its name.
    pub package: Option<String>,
    /// `None` for the file's main figure, which the user may name.
    pub metric: Option<Metric>,
    /// That of the values.
    pub unit: Unit,
    /// Those of one side, or of both.
    pub values: V,
    /// What one in their last digit is worth, if the tool rounds them coarsely. Otherwise 0.
    pub step: f64,
    /// The tool's option that records repeats.
    pub repeat_with: &'static str,
}

/// One comparison's measurements.
#[derive(Debug, Default)]
pub struct Imported {
    /// What the file calls the sides.
    pub sides: Sides<String>,
    /// In the file's order.
    pub benchmarks: Vec<Measured<Sides<Runs>>>,
    /// The benchmarks that only one side has.
    pub one_sided: Vec<OneSided>,
    /// What the tool says went wrong.
    pub failed: Vec<Failure>,
    /// What was left out.
    pub warnings: Vec<String>,
    /// How the file was read.
    pub notes: Vec<String>,
}

impl<V> Measured<V> {
    fn new(name: impl Into<String>, unit: Unit, values: V, repeat_with: &'static str) -> Measured<V> {
        Measured { name: name.into(), package: None, metric: None, unit, values, step: 0.0, repeat_with }
    }

    fn put_package_in_name(&mut self) {
        if let Some(package) = self.package.take() {
            self.name = format!("{package}.{}", self.name);
        }
    }

    /// Whether its unit is one of speed, of which more is better.
    pub fn is_rate(&self) -> bool {
        matches!(&self.unit, Unit::Other(unit) if units::is_rate(unit))
    }
}

/// Reads a file or a folder that holds both sides.
pub fn read(path: &Path, hints: &Hints) -> Result<Vec<Imported>> {
    let paired = match contents(path, hints)? {
        Contents::Paired(imported) => Ok(imported),
        Contents::Unpaired(recording) => pairing::by_words(recording, hints).map(|imported| vec![imported]),
    };
    paired.with_context(|| path.display().to_string())
}

/// Reads a file or a folder for each side.
pub fn read_both(paths: Sides<&Path>, hints: &Hints) -> Result<Vec<Imported>> {
    let recordings =
        Sides::try_new(|side| match contents(paths[side], &Hints { only: Some(side), ..hints.clone() })? {
            Contents::Unpaired(recording) => Ok(recording),
            Contents::Paired(_) => bail!("{} holds both sides already. Give it alone", paths[side].display()),
        })?;
    Ok(vec![pairing::by_name(recordings, paths.map(|path| path.display().to_string()))?])
}

/// What one run of a suite has printed. `None` if that is in no tool's format, since any program may print a table.
pub fn printed(text: &str) -> Result<Option<Recording>> {
    let text = without_colours(text);
    let Some(format) = format_of(&text).filter(|format| format.name != table::FORMAT.name) else { return Ok(None) };
    let hints = Hints { only: Some(Side::Off), is_one_run: true, ..Hints::default() };
    let Contents::Unpaired(mut recording) = (format.read)(&text, &hints)? else { return Ok(None) };
    // The other side may have more packages, and must have the same names.
    recording.benchmarks.iter_mut().for_each(Measured::put_package_in_name);
    pairing::check(&mut recording.benchmarks)?;
    Ok(Some(recording))
}

fn without_colours(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

fn format_of(text: &str) -> Option<&'static Format> {
    FORMATS.iter().find(|format| (format.recognises)(text))
}

/// Says that a file is in no known format, and which those are.
fn unknown_format() -> String {
    let names = FORMATS.map(|format| format.name).join(", ");
    format!("its format is unknown. These are known: criterion's folder, {names}")
}

fn contents(path: &Path, hints: &Hints) -> Result<Contents> {
    let read =
        if path.is_dir() { criterion::read(path, hints) } else { parse(&text_file::read(path, LARGEST_MIB)?, hints) };
    read.with_context(|| path.display().to_string())
}

fn parse(text: &str, hints: &Hints) -> Result<Contents> {
    // A lost character could be the µ of a unit, or all that tells two names apart.
    if let Some(line) = text.lines().position(|line| line.contains(['\u{fffd}', '\0'])) {
        let remedy =
            "Unpack it if it is compressed, or save it as plain text in UTF-8, such as a spreadsheet's CSV UTF-8";
        bail!("line {} is not UTF-8 text. {remedy}", line + 1);
    }
    let text = &without_colours(text);
    let format = format_of(text).with_context(unknown_format);
    format.and_then(|format| (format.read)(text, hints)).map_err(|error| {
        let known = UNUSABLE.iter().find(|(mark, _)| text.contains(mark));
        known.map_or(error, |(_, what)| anyhow::anyhow!("it is {what}"))
    })
}

/// Whether `text` is JSON that has all of these `keys`.
fn is_json_with(text: &str, keys: &[&str]) -> bool {
    let start = text.trim_start();
    let is_json =
        start.starts_with('{') || start.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', ']']));
    is_json && keys.iter().all(|key| text.contains(&format!("\"{key}\"")))
}

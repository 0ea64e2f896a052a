//! Reads a program's standard output: the figures and the checksum that it reports, and a digest of the rest.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, bail, ensure};
use flagcost_reports::model::{Metric, Sides, Unit};
use memchr::memmem::Finder;
use xxhash_rust::xxh3::Xxh3Default;

use crate::observation::{Block, Label, Observation};
use judge::mean;

const PREFIX: &[u8] = b"flagcost:";
/// Longer lines are digested in pieces.
const LONGEST_LINE: u64 = 1 << 16;
const MOST_FIGURES: usize = 100;

#[derive(Debug, Default, PartialEq)]
pub struct Printed {
    pub figures: BTreeMap<String, Figure>,
    pub checksums: Vec<String>,
    /// A digest of all other lines.
    pub rest: u64,
}

#[derive(Debug, PartialEq)]
pub struct Figure {
    /// One for each time that it was printed.
    pub values: Vec<f64>,
    pub unit: Unit,
    pub higher_is_better: bool,
}

impl Printed {
    /// An `own_path` differs between the sides, and is left out of the digest.
    pub fn read(output: impl Read, own_path: Option<&str>) -> Result<Printed> {
        let mut output = BufReader::new(output);
        let mut printed = Printed::default();
        let (mut line, mut rest) = (Vec::new(), Xxh3Default::new());
        let own_path = own_path.map(Finder::new);
        // Output can be megabytes of binary data in every run, so only reports are turned into text.
        while output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
            if line.starts_with(PREFIX) {
                let text = String::from_utf8_lossy(&line);
                let form = "`flagcost: NAME=VALUE [UNIT] [higher-is-better]`";
                printed
                    .add(text[PREFIX.len()..].trim())
                    .with_context(|| format!("the program printed `{}`, which is not {form}", text.trim()))?;
            } else {
                let mut from = 0;
                if let Some(path) = &own_path {
                    for start in path.find_iter(&line) {
                        rest.update(&line[from..start]);
                        from = start + path.needle().len();
                    }
                }
                rest.update(&line[from..]);
            }
            line.clear();
        }
        Ok(Printed { rest: rest.digest(), ..printed })
    }

    fn add(&mut self, report: &str) -> Result<()> {
        let (name, rest) =
            report.split_once('=').map(|(name, rest)| (name.trim(), rest.trim())).context("it has no `=`")?;
        ensure!(!name.is_empty(), "it has no name");
        if name == "checksum" {
            self.checksums.push(rest.to_owned());
            return Ok(());
        }
        let (rest, higher_is_better) =
            rest.strip_suffix("higher-is-better").map_or((rest, false), |rest| (rest.trim(), true));
        let Some((value, unit)) = import::quantity::split(rest) else { bail!("its value is not a finite number") };
        let unit = Unit::Other(unit.to_owned());
        self.figures
            .entry(name.to_owned())
            .or_insert(Figure { values: Vec::new(), unit, higher_is_better })
            .values
            .push(value);
        ensure!(self.figures.len() <= MOST_FIGURES, "it is beyond the limit of {MOST_FIGURES} figures");
        Ok(())
    }

    /// What stands for the program's result: its checksums if it reports any, or else its output.
    pub fn result(&self) -> String {
        if self.checksums.is_empty() { format!("{:016x}", self.rest) } else { self.checksums.join(" ") }
    }
}

/// Says so if the checksums of a `pair` of runs differ.
pub fn other_work(pair: Sides<&Printed>, on_side: &Sides<String>) -> Option<Observation> {
    let shown = pair.map(|printed| if printed.checksums.is_empty() { "missing".into() } else { printed.result() });
    (pair.off.checksums != pair.on.checksums).then(|| {
        Observation::OtherWork(format!(
            "the sides compute different results: the checksum is {} {} and {} {}. Mend the flag, or print a checksum only of what must stay the same",
            shown.off, on_side.off, shown.on, on_side.on
        ))
    })
}

/// One block of each of `figures`, from what pairs of runs printed.
pub fn samples(
    block: Block,
    benchmark: &str,
    figures: impl IntoIterator<Item = Metric>,
    pairs: &[Sides<&Printed>],
) -> Vec<Observation> {
    let sample = |metric: Metric| {
        let Metric::Figure(name) = &metric else { return None };
        let figures: Option<Vec<_>> = pairs
            .iter()
            .map(|pair| Some(Sides { off: pair.off.figures.get(name)?, on: pair.on.figures.get(name)? }))
            .collect();
        let Some(figures) = figures else {
            return Some(Observation::unavailable(Some(benchmark), [metric], "it is not reported in every run"));
        };
        let first = figures.first()?.on;
        let label = Label {
            unit: first.unit.clone(),
            higher_is_better: first.higher_is_better,
            ..Label::new(benchmark, metric)
        };
        Some(block.pairs(label, figures.iter().map(|pair| pair.map(|figure| mean(&figure.values))).collect()))
    };
    figures.into_iter().filter_map(sample).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Printed> {
        Printed::read(text.as_bytes(), Some("/own/path"))
    }

    #[test]
    fn figures_are_read_and_left_out_of_the_digest() {
        let printed =
            read("a\nflagcost: epoch=1.5 s\r\nflagcost: epoch = 2.5s\nflagcost:rate=9e2 req/s higher-is-better\n")
                .unwrap();
        assert_eq!(
            printed.figures["epoch"],
            Figure { values: vec![1.5, 2.5], unit: Unit::Other("s".into()), higher_is_better: false }
        );
        assert_eq!(
            printed.figures["rate"],
            Figure { values: vec![900.0], unit: Unit::Other("req/s".into()), higher_is_better: true }
        );
        assert_eq!(printed.result(), read("/own/patha\n").unwrap().result());
        assert_ne!(printed.result(), read("b\n").unwrap().result());
    }

    #[test]
    fn binary_output_counts_byte_for_byte_around_a_sides_own_path() {
        let result = |bytes: &[u8]| Printed::read(bytes, Some("/own/path")).unwrap().result();
        assert_eq!(result(b"\xff/own/path\n\0/own/path/own/path\xfe"), result(b"\xff\n\0\xfe"));
        assert_ne!(result(b"\xff/own/path"), result(b"\xfe/own/path"));
    }

    #[test]
    fn a_checksum_stands_for_the_whole_output() {
        assert_eq!(read("took 3 s\nflagcost: checksum=ab 1\n").unwrap().result(), "ab 1");
    }

    #[test]
    fn a_bad_report_is_quoted() {
        assert!(format!("{:#}", read("flagcost: loss=NaN\n").unwrap_err()).contains("`flagcost: loss=NaN`"));
    }
}

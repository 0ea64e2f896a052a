//! Reads a program's output: the figures and the checksum that it reports, and a digest of the rest.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, bail, ensure};
use flagcost_reports::model::{Course, Evidence, Metric, Sides, Unit};
use memchr::memmem::Finder;
use xxhash_rust::xxh3::Xxh3Default;

use super::figures::Figure;
use crate::observation::{Block, Label, Observation};
use crate::plan::figure::FigurePattern;
use judge::mean;
use process::Output;

const PREFIX: &[u8] = b"flagcost:";
/// Longer lines are digested in pieces.
const LONGEST_LINE: u64 = 1 << 16;
const MOST_FIGURES: usize = 100;
/// The most values of a figure that are kept for its plot.
const MOST_PLOTTED: usize = 120;

#[derive(Debug, Default, PartialEq)]
pub struct Printed {
    pub figures: BTreeMap<String, Figure>,
    pub checksums: Vec<String>,
    /// A digest of all other lines.
    pub rest: u64,
}

impl Printed {
    /// Reads a command's `output`. Logs often go to standard error, so `patterns` are looked for there too.
    pub fn of(output: &Output, own_path: Option<&str>, patterns: &[FigurePattern]) -> Result<Printed> {
        let mut printed = Printed::read(output.stdout.reader()?, own_path, patterns)?;
        if !patterns.is_empty() {
            let logged = Printed::read(output.stderr.reader()?, None, patterns)?.figures.into_iter();
            let mut logged = logged.filter(|(name, _)| patterns.iter().any(|pattern| pattern.name == *name));
            logged.try_for_each(|(name, figure)| printed.add_figure(&name, figure))?;
        }
        Ok(printed)
    }

    /// An `own_path` differs between the sides, and is left out of the digest. So are the lines that hold figures.
    fn read(output: impl Read, own_path: Option<&str>, patterns: &[FigurePattern]) -> Result<Printed> {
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
            } else if patterns.is_empty() || !printed.find(&line, patterns)? {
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
        self.add_figure(name, Figure { values: vec![value], unit, higher_is_better, step: 0.0 })
    }

    /// Takes the figures that `patterns` find in a `line`, and returns whether there were any.
    fn find(&mut self, line: &[u8], patterns: &[FigurePattern]) -> Result<bool> {
        let (text, mut has_any) = (String::from_utf8_lossy(line), false);
        // A progress bar draws itself again after each carriage return.
        for part in text.split(['\r', '\n']).map(|part| anstream::adapter::strip_str(part).to_string()) {
            for pattern in patterns {
                for found in pattern.pattern.captures_iter(&part).filter_map(|groups| groups.get(1)) {
                    let figure = Figure::found(pattern, &part, found.range());
                    figure.and_then(|figure| self.add_figure(&pattern.name, figure)).with_context(|| {
                        format!("--figure {} finds `{}` in `{}`", pattern.name, found.as_str(), part.trim())
                    })?;
                    has_any = true;
                }
            }
        }
        Ok(has_any)
    }

    fn add_figure(&mut self, name: &str, figure: Figure) -> Result<()> {
        match self.figures.get_mut(name) {
            Some(earlier) => earlier.extend(figure)?,
            None => _ = self.figures.insert(name.to_owned(), figure),
        }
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

/// One block of each of `figures`, from what a `pair` of runs printed.
pub fn samples(
    block: Block,
    benchmark: &str,
    figures: impl IntoIterator<Item = Metric>,
    pair: Sides<&Printed>,
) -> Vec<Observation> {
    let sample = |metric: Metric| {
        let Metric::Figure(name) = &metric else { return None };
        let unavailable = |reason: &str| Some(Observation::unavailable(Some(benchmark), [metric.clone()], reason));
        let Ok(figures @ Sides { off, on }) = Sides::try_new(|side| pair[side].figures.get(name).ok_or(())) else {
            return unavailable("it is not reported in every run");
        };
        if off.unit != on.unit {
            return unavailable("the sides print it in different units");
        }
        // What is printed as 0 lies within the first step, and each side may be off by half of that in every run alike.
        let values = figures.map(|it| Some(mean(&it.values)).filter(|mean| *mean != 0.0).unwrap_or(it.step / 2.0));
        let rounding = Sides::new(|side| figures[side].step / 2.0 / values[side].abs().max(f64::MIN_POSITIVE));
        let label =
            Label { unit: on.unit.clone(), higher_is_better: on.higher_is_better, ..Label::new(benchmark, metric) };
        Some(block.pairs(label, vec![values]).rounded_to(rounding.off + rounding.on))
    };
    figures.into_iter().filter_map(sample).collect()
}

/// The figures that a `pair` of runs printed several times, for their plots.
pub fn courses(benchmark: &str, pair: Sides<&Printed>) -> Option<Observation> {
    let course = |name: &String| {
        let figures =
            Sides::try_new(|side| pair[side].figures.get(name).filter(|it| it.values.len() > 1).ok_or(())).ok()?;
        let values = figures.map(|it| it.values.chunks(it.values.len().div_ceil(MOST_PLOTTED)).map(mean).collect());
        (figures.off.unit == figures.on.unit).then(|| Course {
            name: name.clone(),
            unit: figures.on.unit.clone(),
            values,
        })
    };
    let figures: Vec<Course> = pair.on.figures.keys().filter_map(course).collect();
    (!figures.is_empty())
        .then(|| Observation::Evidence(Evidence { benchmark: benchmark.into(), figures, ..Evidence::default() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Printed> {
        Printed::read(text.as_bytes(), Some("/own/path"), &[])
    }

    #[test]
    fn figures_are_read_and_left_out_of_the_digest() {
        let printed =
            read("a\nflagcost: epoch=1.5 s\r\nflagcost: epoch = 2.5s\nflagcost:rate=9e2 req/s higher-is-better\n")
                .unwrap();
        assert_eq!(
            printed.figures["epoch"],
            Figure { values: vec![1.5, 2.5], unit: Unit::Other("s".into()), higher_is_better: false, step: 0.0 }
        );
        assert_eq!(
            printed.figures["rate"],
            Figure { values: vec![900.0], unit: Unit::Other("req/s".into()), higher_is_better: true, step: 0.0 }
        );
        assert_eq!(printed.result(), read("/own/patha\n").unwrap().result());
        assert_ne!(printed.result(), read("b\n").unwrap().result());
    }

    #[test]
    fn binary_output_counts_byte_for_byte_around_a_sides_own_path() {
        let result = |bytes: &[u8]| Printed::read(bytes, Some("/own/path"), &[]).unwrap().result();
        assert_eq!(result(b"\xff/own/path\n\0/own/path/own/path\xfe"), result(b"\xff\n\0\xfe"));
        assert_ne!(result(b"\xff/own/path"), result(b"\xfe/own/path"));
    }

    #[test]
    fn a_checksum_stands_for_the_whole_output() {
        assert_eq!(read("took 3 s\nflagcost: checksum=ab 1\n").unwrap().result(), "ab 1");
    }

    fn found(pattern: &str, text: &str) -> Result<Figure> {
        let printed = Printed::read(text.as_bytes(), None, &[format!("x={pattern}").parse().unwrap()])?;
        printed.figures.into_values().next().context("nothing matches")
    }

    #[test]
    fn a_pattern_finds_times_in_any_unit_behind_colours_and_carriage_returns() {
        let text = "took 900 ms\r\n\x1b[1mtook\x1b[0m 1.25s.\rtook 2 s, and took 3 s\n";
        let expected =
            Figure { values: vec![9e8, 1.25e9, 2e9, 3e9], unit: Unit::Nanoseconds, higher_is_better: false, step: 1e6 };
        for pattern in ["took ([0-9.]+ ?m?s)", "took ([0-9.]+)"] {
            assert_eq!(found(pattern, text).unwrap(), expected);
        }
    }

    #[test]
    fn a_number_that_could_be_misread_is_refused() {
        let refused = [
            ("([0-9.]+) ms", "1,234.5 ms"),
            ("took ([0-9]+)", "took 1.5 s"),
            ("took (\\S+)", "took 1,5"),
            ("([0-9.]+)", "2it/s 3s/it"),
        ];
        for (pattern, text) in refused {
            assert!(found(pattern, text).is_err_and(|error| error.to_string().contains(text)), "{text}");
        }
    }

    #[test]
    fn a_bad_report_is_quoted() {
        assert!(format!("{:#}", read("flagcost: loss=NaN\n").unwrap_err()).contains("`flagcost: loss=NaN`"));
    }
}

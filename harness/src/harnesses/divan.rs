//! Benchmarks written with divan: through the probe, or from the tree that it prints where it could not take one.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use judge::ladder::Rung;

use super::launches::{Averages, CommandLine, Errand, Launch, Launches};
use super::{Harness, probed};
use crate::executable::Role;
use flagcost_reports::model::Instrument;
use import::quantity;
use layout::binary::holds;

const MARK: &str = "DIVAN_SAMPLE_COUNT";

pub const PROBED: Harness = Harness {
    name: "divan",
    recognises: |executable| probed::has_probe(executable) && holds(&executable.path, MARK),
    instruments: probed::INSTRUMENTS,
    open: probed::open,
};

pub const LAUNCHED: Harness = Harness {
    name: "divan",
    recognises: |executable| executable.role == Role::Bench && holds(&executable.path, MARK),
    instruments: &[Instrument::Clock, Instrument::PeakMemory],
    open: |randomiser, settings| Launches::open(Divan, randomiser, settings),
};

struct Divan;

impl CommandLine for Divan {
    const TITLE: &'static str = "divan";
    const PLAIN_RUN: Duration = Duration::ZERO;

    fn list(&self, launch: Launch<'_>) -> Result<Vec<String>> {
        // Its own list leaves out arguments and thread counts, so everything is run for one iteration instead.
        let once = ["--sample-count=1", "--sample-size=1", "--min-time=0", "--color=never"].map(String::from);
        let printed = launch(&once, &[])?;
        let is_of_the_tree = |line: &str| line.is_empty() || line.contains('│');
        ensure!(
            printed.lines().all(is_of_the_tree),
            "a benchmark prints into divan's table, which could hide it. Make it print to standard error"
        );
        Ok(table(&printed).into_iter().map(|(name, _)| name).collect())
    }

    fn time(&self, launch: Launch<'_>, errand: Errand<'_>) -> Result<Averages> {
        // A row for a thread count cannot be selected by itself.
        let selected = errand.benchmark.rsplit_once("::t=").map_or(errand.benchmark, |(name, _)| name);
        let mut arguments =
            ["--exact", selected, "--color=never", "--min-time=0", "--max-time=1000"].map(String::from).to_vec();
        arguments.extend(match errand.rough {
            None => vec!["--sample-count=5".into()],
            Some(rough) => {
                let size = (Rung::Short.length().as_nanos() as f64 / rough.max(0.2)).ceil();
                let count = (errand.length.as_nanos() as f64 / (size * rough.max(0.2))).max(3.0).round();
                vec![format!("--sample-size={size}"), format!("--sample-count={count}")]
            }
        });
        let rows = table(&launch(&arguments, &[])?);
        rows.into_iter()
            .find(|(name, _)| name == errand.benchmark)
            .map(|(_, timing)| timing)
            .context("divan reported no time for it")
    }
}

/// The rows that have times, each under its full path.
fn table(text: &str) -> Vec<(String, Averages)> {
    let mut path: Vec<&str> = Vec::new();
    let mut rows = Vec::new();
    for line in text.lines() {
        // The last five columns are slowest, median, mean, samples and iterations.
        let columns: Vec<&str> = line.rsplitn(6, '│').collect();
        let [_, _, mean, median, _, first] = columns[..] else { continue };
        let (depth, label) = match first.split_once("─ ") {
            Some((branch, label)) => (branch.chars().count().div_ceil(3), label),
            None if median.trim() == "median" => (0, first),
            None => continue,
        };
        let timing = nanoseconds(median).zip(nanoseconds(mean)).map(|(median, mean)| Averages { median, mean });
        // The name shares its column with the fastest time, or with the heading.
        let words = if timing.is_some() { 2 } else { usize::from(depth == 0) };
        let name = (0..words)
            .fold(label.trim_end(), |label, _| label.rsplit_once(' ').map_or("", |(label, _)| label.trim_end()));
        path.truncate(depth);
        path.push(name);
        rows.extend(timing.map(|timing| (path.join("::"), timing)));
    }
    rows
}

fn nanoseconds(cell: &str) -> Option<f64> {
    let (value, unit) = quantity::split(cell)?;
    Some(value * quantity::nanoseconds_in(unit)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_gives_full_names_and_leaves_out_counters() {
        let text = "\
top          fastest  │ slowest │ median  │ mean    │ samples │ iters
├─ a         4 ns     │ 3 µs    │ 5 ns    │ 1.5 µs  │ 7       │ 7
├─ skipped   (ignored)│         │         │         │         │
╰─ m                  │         │         │         │         │
   ├─ x y    2 ms     │ 3 ms    │ 2 ms    │ 3 ms    │ 7       │ 7
   │         9 Mitem/s│ 1 item/s│ 2 item/s│ 3 item/s│         │
   ╰─ z               │         │         │         │         │
      ╰─ t=2 1 ns     │ 1 ns    │ 1 ns    │ 1 ns    │ 7       │ 7
";
        let row = |name: &str, median, mean| (name.to_owned(), Averages { median, mean });
        assert_eq!(
            table(text),
            [row("top::a", 5.0, 1500.0), row("top::m::x y", 2e6, 3e6), row("top::m::z::t=2", 1.0, 1.0)]
        );
    }
}

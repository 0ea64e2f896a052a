//! The baselines that criterion saves: under its folder, a `BENCHMARK/BASELINE/sample.json` for each.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flagcost_reports::model::{Side, Sides, Unit};
use serde::Deserialize;

use super::pairing::{self, SIDE_WORDS};
use super::{Contents, Hints, LARGEST_MIB, Measured, Recording};

/// Every run is saved under this name, whatever other it is given.
const LATEST: &str = "new";

#[derive(Deserialize)]
struct Benchmark {
    full_id: String,
}

/// Each sample's iterations, and its nanoseconds in all.
#[derive(Deserialize)]
struct Samples {
    iters: Vec<f64>,
    times: Vec<f64>,
}

pub fn read(folder: &Path, hints: &Hints) -> Result<Contents> {
    let saved: Vec<PathBuf> = (walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten())
        .map(walkdir::DirEntry::into_path)
        .filter(|file| file.ends_with("sample.json"))
        .map(|file| file.with_file_name(""))
        .collect();
    let name = |baseline: &PathBuf| baseline.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let names: BTreeSet<String> = saved.iter().map(name).collect();
    ensure!(
        !names.is_empty(),
        "it is a folder with neither a run's results.json nor criterion's baselines. Give a file, or target/criterion"
    );
    let choose = |side: Side| -> Result<String> {
        let mut usual = names.iter().filter(|name| *name != LATEST && SIDE_WORDS[side].contains(&name.as_str()));
        let chosen = match (&hints.sides[side], hints.only) {
            (Some(name), _) => names.get(name),
            (None, Some(_)) => names.get(LATEST).or(names.first().filter(|_| names.len() == 1)),
            (None, None) => usual
                .clone()
                .find(|name| *name != "base")
                .or(usual.next())
                .or(names.get(LATEST).filter(|_| side == Side::On)),
        };
        let Some(chosen) = chosen else {
            bail!(
                "its baselines are {}. Say which is {side} with --{side}",
                Vec::from_iter(names.iter().cloned()).join(", ")
            )
        };
        Ok(chosen.clone())
    };
    let recording = |baseline: &String| -> Result<Recording> {
        let benchmarks =
            saved.iter().filter(|path| name(path) == *baseline).map(|path| measured(path)).collect::<Result<_>>()?;
        Ok(Recording { benchmarks, ..Recording::default() })
    };
    if let Some(side) = hints.only {
        return recording(&choose(side)?).map(Contents::Unpaired);
    }
    let chosen = Sides::try_new(choose)?;
    let paired = pairing::by_name(Sides::try_new(|side| recording(&chosen[side]))?, chosen);
    Ok(Contents::Paired(vec![
        paired
            .context("save each side with `cargo bench -- --save-baseline NAME`, and name them with --off and --on")?,
    ]))
}

fn measured(baseline: &Path) -> Result<Measured<Vec<Vec<f64>>>> {
    let text = |name: &str| crate::text_file::read(&baseline.join(name), LARGEST_MIB);
    let unknown = || format!("{} is not a baseline that criterion 0.3 or later saved", baseline.display());
    let Benchmark { full_id } = serde_json::from_str(&text("benchmark.json")?).with_context(unknown)?;
    let Samples { iters, times } = serde_json::from_str(&text("sample.json")?).with_context(unknown)?;
    let each = times.iter().zip(iters).map(|(time, iterations)| time / iterations).collect();
    Ok(Measured::new(full_id, Unit::Nanoseconds, vec![each], "a run without `--quick`"))
}

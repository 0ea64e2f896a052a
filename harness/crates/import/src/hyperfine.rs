//! The JSON that `hyperfine --export-json` writes, in its first and second layouts.
//!
//! In one file, the first command is off and each other one is compared with it. In a parameter scan, that holds
//! among the commands that have the same parameters.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use flagcost_reports::model::{Sides, Unit};
use serde::Deserialize;
use serde_json::Value;

use super::{Contents, Format, Hints, Imported, Measured, Recording, is_json_with, pairing};
use crate::quantity;
use judge::unpaired::Runs;

pub const FORMAT: Format =
    Format { name: "hyperfine's JSON", recognises: |text| is_json_with(text, &["results", "command"]), read };

#[derive(Deserialize)]
struct Export {
    results: Vec<Timed>,
}

#[derive(Deserialize)]
struct Timed {
    command: String,
    name: Option<String>,
    /// Seconds, in the first layout.
    #[serde(default)]
    times: Vec<f64>,
    #[serde(default)]
    exit_codes: Vec<Option<i32>>,
    /// The second layout.
    #[serde(default)]
    measurements: Vec<Measurement>,
    #[serde(default)]
    parameters: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct Measurement {
    time_wall_clock: Amount,
    exit_code: Option<i32>,
}

#[derive(Deserialize)]
struct Amount {
    value: f64,
    unit: String,
}

impl Timed {
    fn title(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.command)
    }

    /// Such as `size=1, threads=2`. The second layout puts each value in an object.
    fn parameters(&self) -> String {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let each =
            self.parameters.iter().map(|(name, value)| format!("{name}={}", text(value.get("value").unwrap_or(value))));
        each.collect::<Vec<_>>().join(", ")
    }

    fn has_failed(&self) -> bool {
        let mut codes = self.exit_codes.iter().copied().chain(self.measurements.iter().map(|run| run.exit_code));
        codes.any(|code| code != Some(0))
    }

    fn measured(&self, name: String) -> Result<Measured<Runs>> {
        let nanoseconds = |Amount { value, unit }: &Amount| {
            Ok(value * quantity::nanoseconds_in(unit).with_context(|| format!("`{unit}` is not a unit of time"))?)
        };
        let second = self.measurements.iter().map(|run| nanoseconds(&run.time_wall_clock));
        let times = self.times.iter().map(|seconds| Ok(seconds * 1e9)).chain(second).collect::<Result<_>>()?;
        Ok(Measured::new(name, Unit::Nanoseconds, vec![times], "`hyperfine --runs 10`"))
    }
}

fn read(text: &str, hints: &Hints) -> Result<Contents> {
    let Export { results } = serde_json::from_str(text).context("it is not what `hyperfine --export-json` writes")?;
    if let Some(failed) = results.iter().find(|timed| timed.has_failed()) {
        bail!("`{}` failed in some runs, so its times are not those of its work", failed.title());
    }
    let mut scans: Vec<(String, Vec<&Timed>)> = Vec::new();
    for timed in &results {
        match scans.iter_mut().find(|(parameters, _)| *parameters == timed.parameters()) {
            Some((_, commands)) => commands.push(timed),
            None => scans.push((timed.parameters(), vec![timed])),
        }
    }
    // The commands of two files usually differ, as the sides do. So a lone one goes by its parameters alone.
    let is_one_command = scans.iter().all(|(_, commands)| commands.len() == 1);
    let name = |timed: &Timed| if is_one_command { timed.parameters() } else { timed.title().to_owned() };
    let has_sides = is_one_command && results.iter().all(|timed| pairing::side_in(&name(timed), hints).is_some());
    if hints.only.is_some() || has_sides || hints.sides.off.is_some() {
        let name =
            |timed: &Timed| if hints.only.is_some() || has_sides { name(timed) } else { timed.title().to_owned() };
        let benchmarks = results.iter().map(|timed| timed.measured(name(timed))).collect::<Result<_>>()?;
        return Ok(Contents::Unpaired(Recording { benchmarks, ..Recording::default() }));
    }
    if is_one_command {
        scans = vec![(String::new(), results.iter().collect())];
    }
    let commands = scans.iter().map(|(_, commands)| commands.len()).max().unwrap_or(0);
    ensure!(
        commands > 1,
        "it has fewer than two commands. Give hyperfine two, off and then on, or give a file for each"
    );
    let compare = |place: usize| -> Result<Imported> {
        let places = Sides { off: 0, on: place };
        let recordings = Sides::try_new(|side| -> Result<Recording> {
            let timed = scans
                .iter()
                .filter_map(|(parameters, commands)| Some(commands.get(places[side])?.measured(parameters.clone())));
            Ok(Recording { benchmarks: timed.collect::<Result<_>>()?, ..Recording::default() })
        })?;
        let title = |place: &usize| {
            scans.iter().find_map(|(_, commands)| commands.get(*place)).map_or("", |timed| timed.title()).to_owned()
        };
        pairing::by_name(recordings, places.map(title))
    };
    (1..commands).map(compare).collect::<Result<_>>().map(Contents::Paired)
}

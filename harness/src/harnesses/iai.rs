//! Benchmarks written with iai-callgrind or its successor gungraun, whose own runner counts their instructions.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flagcost_reports::model::{Caveat, Instrument, Metric, Side, Sides};
use serde_json::Value;

use super::{BlockRequest, Harness, Listed, Listing, Prepared, Runner, Settings};
use crate::executable::{self, Executable, Role};
use crate::fault::Fault;
use crate::instruments::{callgrind, repeat};
use crate::observation::Observation;
use crate::randomiser::Randomiser;
use layout::binary::holds;

pub const IAI_CALLGRIND: Harness = Harness {
    name: "iai-callgrind",
    recognises: |executable| executable.role == Role::Bench && holds(&executable.path, "iai-callgrind-runner"),
    instruments: &[Instrument::Callgrind],
    open: |randomiser, settings| Iai::open("iai-callgrind", randomiser, settings),
};

pub const GUNGRAUN: Harness = Harness {
    name: "gungraun",
    recognises: |executable| executable.role == Role::Bench && holds(&executable.path, "gungraun-runner"),
    instruments: &[Instrument::Callgrind],
    open: |randomiser, settings| Iai::open("gungraun", randomiser, settings),
};

/// Where a benchmark's instructions are in its JSON: from the oldest schema to the newest.
const INSTRUCTIONS: [&str; 5] = [
    "/callgrind_summary/summaries/0/events/Ir/new",
    "/callgrind_summary/callgrind_run/total/summary/Ir/metrics/Left",
    "/profiles/0/summaries/total/summary/Callgrind/Ir/metrics/Left",
    "/profiles/0/summaries/total/summary/Callgrind/Ir/metrics/Left/Int",
    "/profiles/0/data/total/metrics/Ir/values/new",
];

type Counts = BTreeMap<String, Option<f64>>;

struct Iai {
    package: &'static str,
    randomiser: Randomiser,
    settings: Settings,
    /// Each side with its runner on PATH, and what its listing counted.
    listed: Sides<Option<(Executable, Counts)>>,
}

impl Iai {
    fn open(package: &'static str, randomiser: Randomiser, settings: Settings) -> Box<dyn Runner> {
        Box::new(Iai { package, randomiser, settings, listed: Sides::default() })
    }

    /// The folder of a runner whose version equals the library's, as it must, and a caveat if it is flagcost's own.
    fn runner(&self, executable: &Executable) -> Result<(PathBuf, Option<Caveat>)> {
        let version =
            executable.libraries.get(self.package).with_context(|| format!("the build has no {}", self.package))?;
        let name = format!("{}-runner", self.package);
        let fits = |runner: &PathBuf| {
            let told = process::run(Command::new(runner).arg("--version"), None).map(|output| output.tail());
            told.is_ok_and(|told| {
                told.split(|c: char| !c.is_ascii_digit() && c != '.').any(|word| word.trim_end_matches('.') == version)
            })
        };
        if let Some(runner) = executable::on_path(&name).filter(fits) {
            return Ok((runner.with_file_name(""), None));
        }
        let root = self.settings.tools.join(format!("{name}-{version}"));
        if !root.join("bin").join(&name).exists() {
            let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
            cargo
                .args([
                    "install",
                    "--debug",
                    "--config",
                    "profile.dev.debug=false",
                    &name,
                    "--version",
                    &format!("={version}"),
                    "--root",
                ])
                .arg(&root);
            cargo
                .args(self.settings.offline.then_some("--offline"))
                .env_remove("CARGO_TARGET_DIR")
                .current_dir(&self.settings.tools);
            process::read(&mut cargo)
                .with_context(|| format!("cannot install {name} {version}; put it on PATH yourself"))?;
        }
        Ok((root.join("bin"), Some(Caveat::InstalledRunner(format!("{name} {version}")))))
    }

    /// The folder of a `valgrind` that gives the benchmark the variables of its side, which the runner clears.
    fn valgrind_with_the_flag(&self, side: Side) -> Result<PathBuf> {
        let (own, other) = (&self.randomiser.sides[side].environment, &self.randomiser.sides[side.other()].environment);
        // These differ only in naming each side's own folder.
        let is_from_cargo =
            |name: &str| name.starts_with("CARGO") || ["OUT_DIR", executable::LIBRARY_PATH].contains(&name);
        let differing = own
            .iter()
            .filter(|(name, value)| other.get(*name) != Some(value) && !is_from_cargo(&name.to_string_lossy()));
        let mut words: Vec<OsString> = vec!["/usr/bin/env".into()];
        words.extend(differing.map(|(name, value)| [name.as_os_str(), value].join("=".as_ref())));
        words.extend([callgrind::valgrind().map_err(anyhow::Error::msg)?.into(), "--command-line-only=yes".into()]);
        let script = self.settings.scratch.join(format!("tools-{}/valgrind", side as usize));
        flagcost_reports::write_atomically(
            &script,
            format!("#!/bin/sh\nexec {} \"$@\"\n", process::shell_line(words)).as_bytes(),
        )?;
        process::os::make_executable(&script)?;
        Ok(script.with_file_name(""))
    }

    fn launch(&self, executable: &Executable, side: Side) -> Result<Counts> {
        // Results from before would be compared with, and change the form of the output.
        let home = self.settings.scratch.join(format!("home-{}", side as usize));
        let _ = std::fs::remove_dir_all(&home);
        let prefix = self.package.to_uppercase().replace('-', "_");
        executable.prepare(self.settings.criteria.timeout)?;
        let mut command = executable.command();
        command.env(format!("{prefix}_HOME"), home).env(format!("{prefix}_OUTPUT_FORMAT"), "json");
        let output = process::run(&mut command, Some(self.settings.criteria.timeout * callgrind::SLOWDOWN))?;
        ensure!(
            output.exit.success(),
            Fault::new(format!("the runner {}", output.exit), output.stderr.tail()).on(side)
        );
        let counts = parse(&output.stdout.text()?).into_iter();
        Ok(counts.map(|(name, count)| (executable::paired_name(&executable.pairs, &name), count)).collect())
    }
}

fn parse(text: &str) -> Counts {
    let count = |summary: Value| {
        let name = summary["module_path"].as_str()?;
        let name = summary["id"].as_str().map_or(name.to_owned(), |id| format!("{name}::{id}"));
        // The runner reports 0 where it never found the benchmark's function.
        Some((
            name,
            INSTRUCTIONS.iter().find_map(|place| summary.pointer(place)?.as_f64()).filter(|count| *count > 0.0),
        ))
    };
    text.lines().filter_map(|line| count(serde_json::from_str(line).ok()?)).collect()
}

/// The runner starts the benchmark again by the name that it was started with, so that name must be its path.
fn under_own_name(executable: &Executable, original: &Path, side: Side, scratch: &Path) -> Result<Executable> {
    let path = scratch.join(format!("side-{}", side as usize)).join(original.file_name().unwrap_or_default());
    std::fs::create_dir_all(path.with_file_name(""))?;
    std::fs::copy(&executable.path, &path)?;
    Ok(executable.at(&path))
}

impl Runner for Iai {
    fn list(&mut self, side: Side) -> Result<Listing> {
        // Only a run under Callgrind gives its benchmarks' full names.
        if !self.settings.wants(&Metric::Instructions) {
            return Ok(Listing::default());
        }
        if let Err(reason) = callgrind::valgrind() {
            return Ok(Listing { observed: vec![callgrind::unavailable(None, reason)], ..Listing::default() });
        }
        let plain = &self.randomiser.for_counting()?[side];
        let mut executable = under_own_name(plain, &self.randomiser.sides[side].path, side, &self.settings.scratch)?;
        let (folder, caveat) = self.runner(&executable)?;
        executable.prepend("PATH", folder);
        executable.prepend("PATH", self.valgrind_with_the_flag(side)?);
        let counts = self.launch(&executable, side)?;
        let (selected, filtered_out): (Vec<_>, _) =
            counts.keys().cloned().partition(|name| self.settings.criteria.selects(name));
        let listing = Listing {
            benchmarks: selected.iter().map(|name| Listed::new(name, None)).collect(),
            filtered_out,
            observed: caveat.map(|caveat| Observation::caveat(None, None, caveat)).into_iter().collect(),
            ..Listing::default()
        };
        self.listed[side] = Some((executable, counts));
        Ok(listing)
    }

    fn prepare(&mut self, _: &[String]) -> Result<Prepared> {
        Ok(Prepared::default())
    }

    fn count(&mut self, benchmarks: &[String]) -> Result<Vec<Observation>> {
        let Ok(listed) = Sides::try_new(|side| self.listed[side].as_ref().ok_or(())) else { return Ok(Vec::new()) };
        repeat::until_settled(benchmarks, &self.settings.criteria, |launch, open| {
            let counts = match launch {
                0 => listed.map(|(_, counts)| counts.clone()),
                _ => process::on_both_sides(|side| self.launch(&listed[side].0, side))?,
            };
            let observe =
                |name: &String| match Sides::try_new(|side| counts[side].get(name).copied().flatten().ok_or(())) {
                    Ok(values) => Observation::count(name, Metric::Instructions, values),
                    Err(()) => callgrind::unavailable(
                        Some(name),
                        "the runner counted no instructions. Use Callgrind as its tool, and keep the symbols",
                    ),
                };
            Ok(open.iter().map(observe).collect())
        })
    }

    fn block(&mut self, _: BlockRequest<'_>) -> Result<Vec<Observation>> {
        Ok(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_schemas_are_read_and_zero_is_no_count() {
        let text = r#"{"module_path":"b::g::f","id":"x","profiles":[{"summaries":{"total":{"summary":{"Callgrind":{"Ir":{"metrics":{"Left":{"Int":415}}}}}}}}]}
a line that a benchmark printed
{"module_path":"b::g::h","id":null,"profiles":[{"data":{"total":{"metrics":{"Ir":{"values":{"new":7}}}}}}]}
{"module_path":"b::g::z","id":null,"profiles":[{"data":{"total":{"metrics":{"Ir":{"values":{"new":0}}}}}}]}"#;
        assert_eq!(
            parse(text),
            [("b::g::f::x".into(), Some(415.0)), ("b::g::h".into(), Some(7.0)), ("b::g::z".into(), None)].into()
        );
    }
}

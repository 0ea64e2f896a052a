//! Benchmarks written with iai-callgrind or its successor gungraun, whose own runner counts their instructions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flagcost_reports::model::{Metric, Side, Sides};
use serde_json::Value;

use super::{Block, Blocks, Findings, Listed, Runner, Settings};
use crate::executable::{self, Executable};
use crate::fault::{Fault, OnSide};
use crate::instruments::callgrind;
use crate::layout::Randomiser;
use crate::process;

/// One of the two libraries.
#[derive(Clone, Copy)]
pub struct Family {
    package: &'static str,
    /// What its variables' names begin with.
    variables: &'static str,
}

pub const IAI_CALLGRIND: Family = Family { package: "iai-callgrind", variables: "IAI_CALLGRIND" };
pub const GUNGRAUN: Family = Family { package: "gungraun", variables: "GUNGRAUN" };

/// Where a benchmark's instructions are in its JSON: in schema 6, then in schema 7.
const INSTRUCTIONS: [&str; 2] = [
    "/profiles/0/summaries/total/summary/Callgrind/Ir/metrics/Left/Int",
    "/profiles/0/data/total/metrics/Ir/values/new",
];

type Counts = BTreeMap<String, Option<f64>>;

pub struct Iai {
    family: Family,
    randomiser: Randomiser,
    settings: Settings,
    /// The sides with their runners on PATH, and what their first launch counted.
    surveyed: Option<(Sides<Executable>, Sides<Counts>)>,
}

impl Iai {
    pub fn new(family: Family, randomiser: Randomiser, settings: Settings) -> Iai {
        Iai { family, randomiser, settings, surveyed: None }
    }

    /// The folder of a runner whose version equals the library's, as it must.
    fn runner(&self, executable: &Executable, found: &mut Findings) -> Result<PathBuf> {
        let version = executable
            .libraries
            .get(self.family.package)
            .with_context(|| format!("the build has no {}", self.family.package))?;
        let name = format!("{}-runner", self.family.package);
        let fits = |runner: &PathBuf| {
            let told = process::run(Command::new(runner).arg("--version"), None).map(|output| output.tail());
            told.is_ok_and(|told| {
                told.split(|c: char| !c.is_ascii_digit() && c != '.').any(|word| word.trim_end_matches('.') == version)
            })
        };
        if let Some(runner) = executable::on_path(&name).filter(fits) {
            return Ok(runner.with_file_name(""));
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
        found.note(
            None,
            None,
            format!("There is no {name} {version} on PATH, so flagcost installed one into its own folder."),
        );
        Ok(root.join("bin"))
    }

    fn launch(&self, sides: &Sides<Executable>) -> Result<Sides<Counts>> {
        let mut counts = process::in_parallel(&Side::BOTH, |&side| {
            // Results from before would be compared with, and change the form of the output.
            let home = self.settings.scratch.join(format!("home-{}", side as usize));
            let _ = std::fs::remove_dir_all(&home);
            let mut command = sides[side].command();
            command
                .env(format!("{}_HOME", self.family.variables), home)
                .env(format!("{}_OUTPUT_FORMAT", self.family.variables), "json");
            let output = process::run(&mut command, Some(self.settings.criteria.timeout * callgrind::SLOWDOWN))?;
            ensure!(
                output.exit.success(),
                Fault::new(format!("the runner {}", output.exit), output.stderr.tail()).on(side)
            );
            Ok(parse(&output.stdout.text()?))
        });
        Ok(Sides { on: counts.remove(1)?, off: counts.remove(0)? })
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
    fn survey(&mut self, found: &mut Findings) -> Result<Sides<Vec<Listed>>> {
        if callgrind::Callgrind::for_settings(&self.settings, found).is_none() {
            return Ok(Sides::default());
        }
        let plain = self.randomiser.for_counting(&self.settings.scratch);
        let sides = Sides::try_new(|side| -> Result<Executable> {
            let mut executable =
                under_own_name(&plain[side], &self.randomiser.sides[side].path, side, &self.settings.scratch)?;
            executable.prepend("PATH", self.runner(&executable, found).on_side(side)?);
            Ok(executable)
        })?;
        let counts = self.launch(&sides)?;
        let selected = |counts: &Counts| {
            counts
                .keys()
                .filter(|name| self.settings.criteria.selects(name))
                .map(|name| Listed { name: name.clone(), time: None })
                .collect()
        };
        let listed = counts.map(selected);
        self.surveyed = Some((sides, counts));
        Ok(listed)
    }

    fn prepare(&mut self, _: &[String], _: &mut Findings) -> Result<Option<Blocks>> {
        Ok(None)
    }

    fn count(&mut self, benchmarks: &[String], found: &mut Findings) -> Result<()> {
        let Some((sides, first)) = &self.surveyed else { return Ok(()) };
        found.count_in_launches(benchmarks, &[Metric::Instructions], |launch, open, found| {
            let counts = if launch == 0 { first.clone() } else { self.launch(sides)? };
            for name in open {
                match Sides::try_new(|side| counts[side].get(name).copied().flatten().ok_or(())) {
                    Ok(values) => found.count(name, Metric::Instructions, values),
                    Err(()) => found.lack(
                        Some(name),
                        [Metric::Instructions],
                        "the runner counted no instructions. Use Callgrind as its tool, and keep the symbols",
                    ),
                }
            }
            Ok(())
        })
    }

    fn block(&mut self, _: Block, _: &[String], _: &mut Findings) -> Result<()> {
        Ok(())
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

//! A run's folder, kept up to date as the run goes: results, reports, raw samples, profiles and logs.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use flagcost_reports::model::{Comparison, FORMAT, Metric, Outcome, Results, Run, RunKind, Share, Side};
use flagcost_reports::write_atomically;
use serde::{Deserialize, Serialize};

use super::samples::Saved;
use super::target::Target;
use crate::secrets;
use judge::gate;

/// A folder that a run fills, with the ending of its files.
#[derive(Clone, Copy)]
pub struct Part {
    pub folder: &'static str,
    ending: &'static str,
}

pub const SAMPLES: Part = Part { folder: "samples", ending: "jsonl" };
const STACKS: Part = Part { folder: "stacks", ending: "folded" };
const PROFILES: Part = Part { folder: "profiles", ending: "pprof" };
const LOGS: Part = Part { folder: "logs", ending: "log" };

pub struct Folder {
    path: PathBuf,
    pub results: Results,
    /// How many files it has added to its parts. Their numbers keep them in order.
    files: usize,
}

/// One line of a file of samples.
#[derive(Serialize, Deserialize)]
pub struct Line {
    pub flag: String,
    pub target: String,
    #[serde(flatten)]
    pub saved: Saved,
}

/// Results that hold nothing yet.
pub fn begin(kind: RunKind, command: &str) -> Results {
    let started = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let run =
        Run { kind, command: command.to_owned(), version: env!("CARGO_PKG_VERSION").into(), started, ..Run::default() };
    Results {
        format: FORMAT,
        verdict: Outcome::Error,
        incomplete: false,
        comparisons: Vec::new(),
        errors: Vec::new(),
        notes: Vec::new(),
        interactions: Vec::new(),
        run,
    }
}

/// Saves `results` and their reports in `folder`, without secrets, and returns what it saved.
pub fn publish(folder: &Path, results: Results) -> Result<Results> {
    let results = secrets::masked_in(results)?;
    flagcost_reports::save(folder, &results)?;
    flagcost_reports::save_reports(folder, &results)?;
    Ok(results)
}

impl Part {
    /// Whether a run wrote this file. The folder may hold the user's own too.
    pub fn holds(self, file: &Path) -> bool {
        let name = file.file_name().and_then(|name| name.to_str());
        name.is_some_and(|name| name.starts_with("flagcost-") && name.ends_with(self.ending))
    }
}

impl Folder {
    /// Saves `results` at once, so that those of an earlier run cannot be taken for this one's.
    pub fn new(path: PathBuf, results: Results) -> Result<Folder> {
        for part in [SAMPLES, STACKS, PROFILES, LOGS] {
            let files =
                std::fs::read_dir(path.join(part.folder)).into_iter().flatten().flatten().map(|entry| entry.path());
            files.filter(|file| part.holds(file)).for_each(|file| drop(std::fs::remove_file(file)));
        }
        publish(&path, results.clone())?;
        Ok(Folder { path, results, files: 0 })
    }

    /// Saves the comparison with this index, finished or not.
    pub fn save(&mut self, index: usize, comparison: Comparison) -> Result<()> {
        self.results.comparisons.truncate(index);
        self.results.comparisons.push(comparison);
        Ok(flagcost_reports::save(&self.path, &secrets::masked_in(gate::decide(self.results.clone()))?)?)
    }

    fn add(&mut self, Part { folder, ending }: Part, about: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        self.files += 1;
        let about: String = secrets::masked(about)
            .chars()
            .take(100)
            .map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' })
            .collect();
        let path = self.path.join(folder).join(format!("flagcost-{:06}-{about}.{ending}", self.files));
        Ok(write_atomically(&path, contents.as_ref())?)
    }

    /// Takes the samples of `target` that are not saved yet.
    pub fn add_samples(&mut self, flag: &str, target: &mut Target) -> Result<()> {
        let line = |mut saved: Saved| {
            saved.sample.label.benchmark = secrets::masked(&saved.sample.label.benchmark);
            Ok(serde_json::to_string(&Line {
                flag: secrets::masked(flag),
                target: secrets::masked(&target.name),
                saved,
            })? + "\n")
        };
        let lines: String = std::mem::take(&mut target.unsaved).into_iter().map(line).collect::<Result<_>>()?;
        if lines.is_empty() { Ok(()) } else { self.add(SAMPLES, &format!("{flag}-{}", target.name), &lines) }
    }

    /// Writes `frame;frame OFF ON` lines, which is what differential flame graph tools read.
    pub fn add_stacks(&mut self, flag: &str, benchmark: &str, stacks: &[Share]) -> Result<()> {
        let line = |stack: &Share| {
            let [off, on] = [stack.off, stack.on].map(|count| count.unwrap_or(0.0).max(0.0).round());
            format!("{} {off} {on}\n", stack.name.replace(';', ",").replace('\n', ";"))
        };
        self.add(STACKS, &format!("{flag}-{benchmark}"), stacks.iter().map(line).collect::<String>())
    }

    pub fn add_profiles(&mut self, about: &str, metric: &Metric, encoded: Vec<u8>) -> Result<()> {
        self.add(PROFILES, &format!("{metric}-{about}"), encoded)
    }

    pub fn add_log(&mut self, flag: &str, side: Side, log: &str) -> Result<()> {
        self.add(LOGS, &format!("{flag}-build-{side}"), secrets::masked(log))
    }

    /// Puts the results through the gate, and saves them with their reports.
    pub fn finish(self) -> Result<(Results, PathBuf)> {
        Ok((publish(&self.path, gate::decide(self.results))?, self.path))
    }
}

//! A run's folder, kept up to date as the run goes: results, reports, raw samples, folded stacks and logs.

use std::path::PathBuf;

use anyhow::Result;
use flagcost_reports::model::{Comparison, Results, Share, Side};
use flagcost_reports::write_atomically;
use serde::Serialize;

use crate::harnesses::Sample;

/// The folders that a run fills, with the ending of their files.
const PARTS: [(&str, &str); 3] = [("samples", "jsonl"), ("stacks", "folded"), ("logs", "log")];

pub struct Folder {
    path: PathBuf,
    pub results: Results,
    /// How many files of each part there are.
    files: [usize; 3],
}

#[derive(Serialize)]
struct Line<'a> {
    flag: &'a str,
    target: &'a str,
    #[serde(flatten)]
    sample: &'a Sample,
}

impl Folder {
    /// Saves `results` at once, so that those of an earlier run cannot be taken for this one's.
    pub fn new(path: PathBuf, results: Results) -> Result<Folder> {
        for (part, ending) in PARTS {
            let files = std::fs::read_dir(path.join(part)).into_iter().flatten().flatten().map(|entry| entry.path());
            let is_ours = |file: &PathBuf| {
                file.file_name()
                    .and_then(|name| name.to_str())
                    .is_some_and(|name| name.starts_with("flagcost-") && name.ends_with(ending))
            };
            files.filter(is_ours).for_each(|file| drop(std::fs::remove_file(file)));
        }
        flagcost_reports::save(&path, &results)?;
        flagcost_reports::save_reports(&path, &results)?;
        Ok(Folder { path, results, files: [0; 3] })
    }

    /// Saves the comparison with this index, finished or not.
    pub fn save(&mut self, index: usize, comparison: Comparison) -> Result<()> {
        self.results.comparisons.truncate(index);
        self.results.comparisons.push(comparison);
        Ok(flagcost_reports::save(&self.path, &self.results)?)
    }

    fn add(&mut self, part: usize, about: &str, contents: &str) -> Result<()> {
        let (folder, ending) = PARTS[part];
        self.files[part] += 1;
        let about: String =
            about.chars().take(100).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect();
        Ok(write_atomically(
            &self.path.join(folder).join(format!("flagcost-{:04}-{about}.{ending}", self.files[part])),
            contents.as_bytes(),
        )?)
    }

    pub fn add_samples(&mut self, flag: &str, target: &str, samples: &[Sample]) -> Result<()> {
        let lines = samples.iter().map(|sample| Ok(serde_json::to_string(&Line { flag, target, sample })? + "\n"));
        self.add(0, &format!("{flag}-{target}"), &lines.collect::<Result<String>>()?)
    }

    /// Writes `frame;frame OFF ON` lines, which is what differential flame graph tools read.
    pub fn add_stacks(&mut self, flag: &str, benchmark: &str, stacks: &[Share]) -> Result<()> {
        let line = |stack: &Share| {
            let [off, on] = [stack.off, stack.on].map(|count| count.unwrap_or(0.0).max(0.0).round());
            format!("{} {off} {on}\n", stack.name.replace(';', ",").replace('\n', ";"))
        };
        self.add(1, &format!("{flag}-{benchmark}"), &stacks.iter().map(line).collect::<String>())
    }

    pub fn add_log(&mut self, flag: &str, side: Side, log: &str) -> Result<()> {
        self.add(2, &format!("{flag}-build-{side}"), log)
    }

    pub fn finish(self) -> Result<(Results, PathBuf)> {
        flagcost_reports::save(&self.path, &self.results)?;
        flagcost_reports::save_reports(&self.path, &self.results)?;
        Ok((self.results, self.path))
    }
}

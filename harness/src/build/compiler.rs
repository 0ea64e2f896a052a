//! Proves a switched compiler setting from the command lines that rustc got.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

use anyhow::{Result, ensure};
use flagcost_reports::model::{Side, Sides};

use super::cargo::Messages;
use super::sources;
use crate::plan::Plan;

/// The ending of the file beside a crate's output that holds its settings.
pub const RECORD: &str = "settings";
/// The codegen options that only name files.
const NAMING: [&str; 3] = ["metadata", "extra-filename", "incremental"];
/// The codegen options that add up. Of any other, the last one counts.
const ADDING: [&str; 5] = ["target-feature", "link-arg", "link-args", "llvm-args", "passes"];

/// By crate, the settings that decide what the compiler generates.
pub type Settings = BTreeMap<String, BTreeSet<String>>;

/// The settings among rustc's `arguments`, each in one spelling.
pub fn settings(arguments: &[OsString]) -> BTreeSet<String> {
    let mut words = arguments.iter().map(|argument| argument.to_string_lossy());
    let mut found = BTreeMap::new();
    while let Some(word) = words.next() {
        let word = match &*word {
            "-O" => "-Copt-level=3".to_owned(),
            "-g" => "-Cdebuginfo=2".to_owned(),
            "-C" | "-Z" | "-l" => format!("{word}{}", words.next().unwrap_or_default()),
            "--codegen" | "--cfg" | "--target" => format!("{word}={}", words.next().unwrap_or_default()),
            other => other.to_owned(),
        };
        let word = word.replacen("--codegen=", "-C", 1);
        match word.strip_prefix("-C").map(|option| option.split('=').next().unwrap_or(option).replace('_', "-")) {
            Some(name) if NAMING.contains(&name.as_str()) => {}
            Some(name) if !ADDING.contains(&name.as_str()) => _ = found.insert(name, word),
            // A patched dependency differs in its source.
            _ if ["-C", "-Z", "-l", "--cfg=", "--target="].iter().any(|start| word.starts_with(start))
                || word.ends_with(".rs") =>
            {
                found.insert(word.clone(), word);
            }
            _ => {}
        }
    }
    found.into_values().collect()
}

/// Adds the settings that the wrapper recorded in one build.
pub fn add_recorded(messages: &Messages, settings: &mut Settings) {
    for artifact in messages.linked() {
        let record =
            sources::dependency_file(artifact).and_then(|file| std::fs::read(file.with_extension(RECORD)).ok());
        let recorded: BTreeSet<String> =
            record.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        settings.entry(artifact.target.name.clone()).or_default().extend(recorded);
    }
}

/// Fails if the plan switches compiler settings, and no command line shows it. Returns a note on what does.
pub fn prove(plan: &Plan, settings: Sides<&Settings>) -> Result<Option<String>> {
    let Sides { off, on } = &plan.sides;
    if (&off.rustflags, &off.cargo_config) == (&on.rustflags, &on.cargo_config) {
        return Ok(None);
    }
    let mut differences: BTreeMap<(Side, &String), usize> = BTreeMap::new();
    for side in Side::BOTH {
        for (name, own) in settings[side] {
            let other = settings[side.other()].get(name);
            let only = own.iter().filter(|setting| other.is_none_or(|other| !other.contains(*setting)));
            only.for_each(|setting| *differences.entry((side, setting)).or_default() += 1);
        }
    }
    ensure!(
        !differences.is_empty(),
        "`{}` changes nothing in the compiler's command lines, so both sides are the same. Check its spelling, and that it is not set already. Benchmarks use profile.bench, and programs profile.release",
        plan.name
    );
    let named = differences
        .iter()
        .rev()
        .map(|((side, setting), crates)| format!("{setting} ({side}, {crates} of {} crates)", settings[*side].len()));
    Ok(Some(format!("The compiler's command lines differ in {}.", judge::gate::few(&named.collect::<Vec<_>>()))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(line: &str) -> Vec<String> {
        settings(&line.split(' ').map(OsString::from).collect::<Vec<_>>()).into_iter().collect()
    }

    #[test]
    fn only_what_decides_the_code_counts_and_the_last_value_wins() {
        assert_eq!(
            of(
                "rustc -C opt-level=1 -C metadata=ab --out-dir x -W unused -O --codegen target-feature=+a -Ctarget-feature=+b --cfg k"
            ),
            ["--cfg=k", "-Copt-level=3", "-Ctarget-feature=+a", "-Ctarget-feature=+b"]
        );
    }
}

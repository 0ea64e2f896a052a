//! Python benchmarks written with pytest-benchmark, which take the probe as a plugin.

use std::path::Path;

use anyhow::Result;
use flagcost_reports::model::{Instrument, Side};

use super::{Harness, probed};
use crate::executable::{Executable, Role};
use crate::plan::options::DEFAULT_TIMEOUT;

const PLUGIN: &str = "flagcost_probe";

pub const HARNESS: Harness = Harness {
    name: "pytest-benchmark",
    // Tests without benchmarks are measured as one whole program.
    recognises: |executable| runs_pytest(executable) && has_benchmarks(executable).unwrap_or(false),
    instruments: &[Instrument::Clock, Instrument::Usage, Instrument::Counters],
    open: |mut randomiser, settings| {
        for side in Side::BOTH {
            // If it cannot be written, pytest fails for lack of the plugin, and says so.
            let _ = add_plugin(&mut randomiser.sides[side], &settings.scratch);
        }
        probed::open(randomiser, settings)
    },
};

fn runs_pytest(executable: &Executable) -> bool {
    let words = executable.arguments.iter().map(AsRef::as_ref).chain(executable.path.file_name());
    executable.role != Role::Bench
        && words.map(|word| word.to_string_lossy()).any(|word| word.contains("pytest") || word.contains("py.test"))
}

fn add_plugin(executable: &mut Executable, scratch: &Path) -> Result<()> {
    let folder = scratch.join("python");
    flagcost_reports::write_atomically(&folder.join(PLUGIN).with_extension("py"), probe::PYTEST_PLUGIN.as_bytes())?;
    executable.prepend("PYTHONPATH", folder);
    let mut options = executable.environment.get(std::ffi::OsStr::new("PYTEST_ADDOPTS")).cloned().unwrap_or_default();
    options.push(format!(" -p {PLUGIN}"));
    executable.set("PYTEST_ADDOPTS", options);
    Ok(())
}

fn has_benchmarks(executable: &Executable) -> Result<bool> {
    let (scratch, mut asked) = (tempfile::tempdir()?, executable.clone());
    let answer = scratch.path().join("answer");
    add_plugin(&mut asked, scratch.path())?;
    process::run(asked.command().env("FLAGCOST_HAS_BENCHMARKS", &answer), Some(DEFAULT_TIMEOUT))?;
    Ok(answer.exists())
}

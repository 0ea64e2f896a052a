//! Python benchmarks written with pytest-benchmark, which take the probe as a plugin.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use flagcost_reports::model::Side;
use regex::Regex;

use super::{Harness, probed};
use crate::executable::{Executable, Role};

/// If a script replaces PYTHONPATH, pytest says that it cannot import this, and the name gives the remedy.
const PLUGIN: &str = "flagcost_needs_you_to_add_to_PYTHONPATH_and_not_replace_it";

pub const HARNESS: Harness = Harness {
    name: "pytest-benchmark",
    recognises: |executable| executable.role != Role::Bench && runs_pytest(&executable.line()),
    instruments: probed::INSTRUMENTS,
    open: |mut randomiser, settings| {
        for side in Side::BOTH {
            // If it cannot be written, pytest fails for lack of the plugin, and says so.
            let _ = add_plugin(&mut randomiser.sides[side], side, &settings.scratch);
        }
        probed::open(randomiser, settings)
    },
};

fn runs_pytest(line: &str) -> bool {
    static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
        let program = r"(^|[;&|(\n])\s*(\w+=\S*\s+)*(\S*[/\\])?";
        Regex::new(&format!(r"({program}|\s-m\s*|\s(run|exec)\s+)py\.?test(-3|\.exe)?(\s|$)"))
            .expect("the pattern is well formed")
    });
    COMMAND.is_match(line)
}

/// Whether `output` has the last line of a run of pytest, as that of a script which starts it does.
pub fn has_run(output: &str) -> bool {
    static SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^(=+ )?\d+ (passed|skipped|deselected)(, \d+ \w+)* in [\d.]+s")
            .expect("the pattern is well formed")
    });
    SUMMARY.is_match(&anstream::adapter::strip_str(output).to_string())
}

fn add_plugin(executable: &mut Executable, side: Side, scratch: &Path) -> Result<()> {
    let (folder, plain_tests) = (scratch.join("python"), scratch.join(format!("plain-tests-{}", side as usize)));
    executable.prepend("PYTHONPATH", &folder);
    let others = executable.environment.get(std::ffi::OsStr::new("PYTEST_PLUGINS")).filter(|it| !it.is_empty());
    executable.set("PYTEST_PLUGINS", others.map_or(PLUGIN.into(), |others| format!("{PLUGIN},{}", others.display())));
    executable.starts_tools = true;
    executable.set("FLAGCOST_PLAIN_TESTS", &plain_tests);
    executable.keep_at_front("PYTHONPATH")?;
    flagcost_reports::write_atomically(&folder.join(PLUGIN).with_extension("py"), probe::PYTEST_PLUGIN.as_bytes())?;
    // Where there is no such library, there is no Callgrind either.
    let _ = probe::Library::Requests.install(&folder);
    Ok(flagcost_reports::write_atomically(&plain_tests, &[])?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn pytest_is_found_as_a_command_and_not_as_an_argument() {
        let commands =
            ["/v/bin/pytest -q", "python3 -m pytest", "python -mpytest a", "make && A=1 py.test", "uv run pytest"];
        assert!(commands.into_iter().all(super::runs_pytest));
        assert!(!["grep pytest log", "/pytest/run", "./parse pytest.ini"].into_iter().any(super::runs_pytest));
    }
}

//! How each tool is built and run, and how its answer is read. The peers run with their defaults.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cargo_metadata::Message;
use clap::ValueEnum;
use flagcost_reports::model::{Direction, Results, Verdict};
use regex::Regex;

use crate::score::Said;
use crate::{Flag, outside};

const KERNELS: usize = 10;
/// How flagcost ends when it has measured: within, over or unclear.
const VERDICT_CODES: [i32; 3] = [0, 1, 3];
/// What flagcost and hyperfine each get for a whole program.
const PROGRAM_TIME: Duration = Duration::from_secs(30);
/// flagcost's limit leaves this much more than a rehearsal took, since the machine's speed varies.
const MARGIN: Duration = Duration::from_secs(1);
/// The runs that tell how many hyperfine can make in its time.
const TRIAL_RUNS: u32 = 5;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Tool {
    Flagcost,
    Criterion,
    Tango,
    Hyperfine,
    Google,
}

/// The form that the ten kernels take.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Work {
    Criterion,
    /// The second set of kernels, on crates from the registry, under criterion.
    Registry,
    Divan,
    Google,
    /// Under Google Benchmark, with the kernels in a shared library.
    Shared,
    /// One whole program.
    Program,
}

impl Work {
    /// The package that has the flags, and its bench target for criterion.
    fn package_and_bench(self) -> (&'static str, &'static str) {
        if self == Work::Registry { ("registry-kernels", "registry-kernels") } else { ("calibration", "kernels") }
    }
}

/// A tool with all that it needs built.
pub struct Runner {
    tool: Tool,
    work: Work,
    /// flagcost itself, or the peer's benchmark with no flag.
    plain: PathBuf,
    flagged: Vec<(Flag, PathBuf)>,
    folder: PathBuf,
    /// How long criterion's baseline took. It is saved once, and counted in the time of every comparison.
    baseline: Option<Duration>,
    /// What the last rehearsal took: flagcost's run with a single block, or one run of hyperfine's program.
    rehearsal: Duration,
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Runs cargo, and gives the executable that it built last.
fn build(arguments: &[&str]) -> Result<PathBuf> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    let output = cargo
        .args(arguments)
        .args(["--quiet", "--message-format=json-render-diagnostics"])
        .current_dir(root())
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "cargo {} failed", arguments.join(" "));
    let executable = |message| match message {
        Ok(Message::CompilerArtifact(artifact)) if arguments[0] == "build" || artifact.target.is_bench() => {
            artifact.executable
        }
        _ => None,
    };
    Ok(Message::parse_stream(&output.stdout[..])
        .filter_map(executable)
        .last()
        .context("cargo built no executable")?
        .into())
}

/// What `command` prints, if it succeeds.
pub fn printed(command: &mut Command) -> Result<String> {
    printed_with(command, &[0])
}

/// What `command` prints, if it ends with one of these exit `codes`.
fn printed_with(command: &mut Command, codes: &[i32]) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.current_dir(root()).output().with_context(|| format!("cannot start {program}; install it"))?;
    ensure!(
        output.status.code().is_some_and(|code| codes.contains(&code)),
        "{program} ended with {}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

impl Tool {
    pub fn prepare(self, work: Work, flags: &[Flag], folder: &Path) -> Result<Runner> {
        let bench = |flag: Option<Flag>| {
            let (own_package, target) = work.package_and_bench();
            let features = flag.map_or(String::new(), |flag| format!("{own_package}/{}", flag.feature()));
            let package: &[&str] = match self {
                Tool::Tango => {
                    &["--manifest-path", "cases/calibration/tango/Cargo.toml", "--target-dir", "target/tango"]
                }
                Tool::Google => return outside::build_with_cmake(flag, folder),
                Tool::Hyperfine => {
                    let built = build(&[
                        "build",
                        "--release",
                        "--package=calibration",
                        "--bin=all-kernels",
                        "--features",
                        &features,
                    ])?;
                    let kept = folder.join(flag.map_or("none".into(), Flag::feature));
                    return Ok(std::fs::copy(built, &kept).map(|_| kept)?);
                }
                _ => &["--package", own_package],
            };
            build(&[&["bench", "--no-run", "--bench", target, "--features", &features], package].concat())
        };
        let mut runner = Runner {
            tool: self,
            work,
            plain: PathBuf::new(),
            flagged: Vec::new(),
            folder: folder.to_owned(),
            baseline: None,
            rehearsal: Duration::ZERO,
        };
        if self == Tool::Flagcost {
            runner.plain = build(&["build", "--release", "--package", "cargo-flagcost"])?;
            flags.iter().try_for_each(|flag| runner.flagcost(*flag, &["--time-limit=1ms"]).map(drop))?;
            return Ok(runner);
        }
        runner.plain = bench(None)?;
        for flag in flags {
            let flagged = bench(Some(*flag))?;
            ensure!(
                std::fs::read(&flagged)? != std::fs::read(&runner.plain)?,
                "{} does not change the executable",
                flag.feature()
            );
            runner.flagged.push((*flag, flagged));
        }
        Ok(runner)
    }
}

impl Runner {
    /// Finds how much of a whole program fits in its time, beside the neighbours that there are now.
    pub fn rehearse(&mut self, flag: Flag) -> Result<()> {
        let started = Instant::now();
        self.rehearsal = match self.tool {
            Tool::Flagcost if self.work == Work::Program => {
                self.flagcost(flag, &["--time-limit=1ms"])?;
                started.elapsed()
            }
            Tool::Hyperfine => {
                (0..TRIAL_RUNS).try_for_each(|_| printed(&mut Command::new(&self.plain)).map(drop))?;
                started.elapsed() / TRIAL_RUNS
            }
            _ => Duration::ZERO,
        };
        Ok(())
    }

    /// What the tool says of each kernel, and the time of work that an earlier comparison did for this one.
    pub fn compare(&mut self, flag: Flag) -> Result<(Vec<Said>, Duration)> {
        let flagged =
            self.flagged.iter().find(|(built, _)| *built == flag).map(|(_, path)| path.clone()).unwrap_or_default();
        let reused = self.baseline.unwrap_or_default();
        let rows = match self.tool {
            Tool::Flagcost if self.work == Work::Program => {
                let limit = PROGRAM_TIME.saturating_sub(self.rehearsal + MARGIN).as_millis().max(1);
                self.flagcost(flag, &["--precision=0.1%", &format!("--time-limit={limit}ms"), "--budget=none"])?
            }
            Tool::Hyperfine => {
                let runs = PROGRAM_TIME.div_duration_f64(2 * self.rehearsal) as u32;
                outside::hyperfine([&self.plain, &flagged], runs, &self.folder)?
            }
            Tool::Google => outside::google([&self.plain, &flagged], &self.folder)?,
            Tool::Flagcost if flag == Flag::PlusHalf => {
                self.flagcost(flag, &["--precision=0.25%", "--time-limit=10s", "--budget=none"])?
            }
            // Under a budget alone, a row stops as soon as it is within it, which need not show a change of 1%.
            Tool::Flagcost if flag.true_change() > 0.0 => {
                self.flagcost(flag, &["--precision=0.5%", "--time-limit=20s", "--budget=none"])?
            }
            Tool::Flagcost => self.flagcost(flag, &[])?,
            Tool::Criterion => {
                let run = |path: &Path, option| {
                    printed(
                        Command::new(path)
                            .args(["--bench", "--noplot", "--color=never", option, "off"])
                            .env("CRITERION_HOME", &self.folder),
                    )
                };
                if self.baseline.is_none() {
                    let started = Instant::now();
                    run(&self.plain, "--save-baseline")?;
                    self.baseline = Some(started.elapsed());
                }
                read_criterion(&run(&flagged, "--baseline")?)?
            }
            Tool::Tango => read_tango(&printed(
                Command::new(flagged).args(["--color=never", "compare", "--time=1"]).arg(&self.plain),
            )?)?,
        };
        let expected = if self.work == Work::Program { 1 } else { KERNELS };
        ensure!(rows.len() == expected, "{} gave {} rows, and not {expected}", crate::name(&self.tool), rows.len());
        Ok((rows, reused))
    }

    fn flagcost(&self, flag: Flag, options: &[&str]) -> Result<Vec<Said>> {
        let mut flagcost = Command::new(&self.plain);
        flagcost.args(["compare", "--metrics=time", "--format=json"]).args(options);
        let feature = ["--package", self.work.package_and_bench().0, "--feature", &flag.feature()];
        match self.work {
            Work::Criterion | Work::Registry => flagcost.args(feature),
            Work::Divan => flagcost.args(feature).arg("--bench=divan-kernels"),
            Work::Program => flagcost.args(feature).arg("--bin=all-kernels"),
            Work::Google | Work::Shared => flagcost.args([
                "--build",
                &outside::CMAKE
                    .replace("-B", if self.work == Work::Shared { "-DBUILD_SHARED_LIBS=ON -B" } else { "-B" }),
                "--run={dir}/kernels",
                &format!("--values=none,{}", flag.feature()),
            ]),
        };
        let results: Results = serde_json::from_str(&printed_with(
            flagcost.arg("--out").arg(self.folder.join("flagcost")),
            &VERDICT_CODES,
        )?)?;
        let said = |row: &flagcost_reports::model::Row| {
            Some(Said {
                change: row.change?,
                interval: row.interval,
                is_change: row.direction != Direction::None,
                is_blamed: row.verdict == Some(Verdict::Over),
            })
        };
        Ok(results.comparisons.iter().flat_map(|comparison| &comparison.rows).filter_map(said).collect())
    }
}

fn share(percent: &str) -> Result<f64> {
    Ok(percent.replace('−', "-").parse::<f64>()? / 100.0)
}

fn read_criterion(text: &str) -> Result<Vec<Said>> {
    let row = Regex::new(r"change:\s*\[(\S+)% (\S+)% (\S+)%\].*\n\s*(.*)")?;
    let said = |found: regex::Captures<'_>| {
        let (is_change, is_blamed) = (found[4].starts_with("Performance has"), found[4].contains("regressed"));
        Ok(Said {
            change: share(&found[2])?,
            interval: Some([share(&found[1])?, share(&found[3])?]),
            is_change,
            is_blamed,
        })
    };
    row.captures_iter(text).map(said).collect()
}

fn read_tango(text: &str) -> Result<Vec<Said>> {
    let row = Regex::new(r"\]\s+([-+][\d.]+)%(\*?)")?;
    let said = |found: regex::Captures<'_>| {
        let (change, is_change) = (share(&found[1])?, !found[2].is_empty());
        Ok(Said { change, interval: None, is_change, is_blamed: is_change && change > 0.0 })
    };
    row.captures_iter(text).map(said).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_peers_own_verdicts_are_read() {
        let criterion = read_criterion("a time: [1 ns]\n change: [−2.0% −1.0% +1.0%] (p = 0.2)\n No change.\nb\n change: [+25% +50% +75%] (p = 0.00)\n Performance has regressed.\n").unwrap();
        assert_eq!(
            (criterion[0].change, criterion[0].is_change, criterion[1].interval, criterion[1].is_blamed),
            (-0.01, false, Some([0.25, 0.75]), true)
        );
        let tango = read_tango("a [ 1 us ... 2 us ]   -50.00%*\nb [ 1 us ... 1 us ]   +0.10%\n").unwrap();
        assert_eq!(
            (tango[0].change, tango[0].is_change, tango[0].is_blamed, tango[1].is_change),
            (-0.5, true, false, false)
        );
    }
}

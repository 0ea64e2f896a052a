//! Exact instruction counts from Valgrind's Callgrind.

mod parse;

use std::ffi::OsString;
use std::fs;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flagcost_reports::model::{Metric, Side, Sides};

use super::profile::{Code, Profile};
use crate::executable::{self, Executable};
use crate::fault::Fault;
use crate::observation::Observation;
use crate::plan::Criteria;

/// How much longer than usual a process may take under Callgrind before it counts as hung.
pub const SLOWDOWN: u32 = 20;
/// By default, it is spared the benchmarks that take more nanoseconds an iteration than this.
pub const SLOWEST_ITERATION: f64 = 2e6;
pub const TOO_SLOW: &str = "too slow under Callgrind to count by default. Name `instructions` in --metrics";

/// A forked child begins with its parent's count, and `exec` loses its own. A dump before each starts from 0 again.
const STARTS_A_PROCESS: [&str; 7] = ["fork", "_Fork", "vfork", "__vfork", "posix_spawn*", "daemon", "execve"];

/// What Callgrind counts.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// One process, and only when its probe asks.
    Process,
    /// One thread, between the requests of the timer library.
    Thread,
    /// A process from its start, and each descendant that has ended.
    Descendants,
}

pub struct Callgrind {
    valgrind: PathBuf,
    folder: PathBuf,
    code: Sides<Code>,
}

/// Valgrind, or why instructions cannot be counted here.
pub fn valgrind() -> Result<PathBuf, &'static str> {
    if !cfg!(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))) {
        return Err("counting instructions needs Linux on x86-64 or AArch64");
    }
    executable::on_path("valgrind").ok_or("Valgrind is not installed. Install it, such as with `apt install valgrind`")
}

/// Whether the user named `instructions` or gave them a budget, so that they are counted however slowly.
pub fn is_asked_for(criteria: &Criteria, benchmark: &str) -> bool {
    !criteria.metrics.defaults || criteria.is_gated(&Metric::Instructions, benchmark)
}

/// Says that instructions cannot be had for `benchmark`, or for any.
pub fn unavailable(benchmark: Option<&str>, reason: impl Into<String>) -> Observation {
    Observation::unavailable(benchmark, [Metric::Instructions], reason)
}

/// Why a process failed under Callgrind.
pub fn explain(fault: &Fault) -> String {
    if fault.0.output.contains("unhandled instruction") || fault.0.output.contains("Unrecognised instruction") {
        return "Valgrind does not know an instruction, such as those of AVX-512. Build without `target-cpu=native`, or use a newer Valgrind".into();
    }
    if fault.0.output.contains("debuginfo") {
        return "Valgrind cannot read the debug information, such as DWARF 5. Build without it, or use a newer Valgrind".into();
    }
    format!("under Callgrind, {}. {}", fault.0.reason, fault.0.output.lines().last().unwrap_or_default())
}

impl Callgrind {
    /// Keeps its files in `scratch`. Fails if instructions cannot be counted here.
    pub fn new(scratch: &Path, sides: &Sides<Executable>) -> Result<Callgrind, Box<Observation>> {
        Ok(Callgrind {
            valgrind: valgrind().map_err(|reason| Box::new(unavailable(None, reason)))?,
            folder: scratch.to_owned(),
            code: sides.map(Code::of),
        })
    }

    fn prefix(side: Side) -> String {
        format!("callgrind-{}.", side as usize)
    }

    fn under(&self, executable: &Executable, side: Side, more: Vec<String>) -> Executable {
        let folder = self.folder.to_string_lossy().replace('%', "%%");
        let file = format!("--callgrind-out-file={folder}/{}%p", Callgrind::prefix(side));
        let options = [
            // The user's .valgrindrc and VALGRIND_OPTS could change what is counted.
            "--command-line-only=yes",
            "--tool=callgrind",
            "--demangle=no",
            "--compress-strings=no",
            "--compress-pos=no",
            "--separate-callers=24",
            "--separate-recs=1",
        ];
        executable.under(
            &self.valgrind,
            options
                .into_iter()
                .chain(["--vgdb=no", "--fair-sched=try", &file])
                .map(OsString::from)
                .chain(more.into_iter().map(OsString::from)),
        )
    }

    /// The executable under Callgrind. Only the `first` launch gives evidence, so only its dumps have addresses.
    pub fn around(&self, executable: &Executable, side: Side, reach: Reach, first: bool) -> Executable {
        let mut options: Vec<String> = match reach {
            Reach::Process => vec!["--instr-atstart=no".into()],
            Reach::Thread => vec!["--instr-atstart=no".into(), "--collect-atstart=no".into()],
            Reach::Descendants => {
                let dumps = STARTS_A_PROCESS.map(|function| format!("--dump-before={function}"));
                [&dumps[..], &["--trace-children=yes".into()]].concat()
            }
        };
        options.extend(first.then(|| "--dump-instr=yes".into()));
        self.under(executable, side, options)
    }

    /// Reads and removes the `expected` dumps that the probe in process `pid` has asked for.
    pub fn take_dumps(&self, side: Side, pid: i32, expected: u64) -> Result<Profile> {
        let (profile, dumps) = self.take(side, &format!("{pid}."))?;
        ensure!(dumps == expected, "Callgrind wrote {dumps} of {expected} dumps");
        Ok(profile)
    }

    /// Reads and removes what all processes of a side have written.
    pub fn take_all(&self, side: Side) -> Result<Profile> {
        Ok(self.take(side, "")?.0)
    }

    fn take(&self, side: Side, process: &str) -> Result<(Profile, u64)> {
        let (mut profile, mut files, code) = (Profile::default(), 0, &self.code[side]);
        let locate = |file: &str, address| code.instruction(file, address).map(|at| (at, code.line(at)));
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(&(Callgrind::prefix(side) + process)) {
                parse::add(BufReader::new(fs::File::open(entry.path())?), locate, &mut profile)
                    .context("Callgrind's output is of an unknown form")?;
                fs::remove_file(entry.path())?;
                files += 1;
            }
        }
        ensure!(profile.total() > 0.0, "Callgrind counted nothing");
        Ok((profile, files))
    }
}

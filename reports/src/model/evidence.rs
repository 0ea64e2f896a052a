//! Evidence of where a change comes from: functions, call sites, sections and memory over time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Metric, Sides, Unit};

/// Instructions place a change in time only if they moved the same way by this share of it.
pub const PLACES_TIME: f64 = 0.25;

/// Where one benchmark's change comes from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Evidence {
    /// The executable that holds the benchmark.
    pub target: String,
    /// The benchmark's name.
    pub benchmark: String,
    /// What the evidence says, in sentences.
    pub findings: Vec<String>,
    /// The project's lines whose cost an iteration changed, largest change first. A name is `FILE:LINE`, followed by
    /// ` (removed)` for a line that only the base has.
    pub lines: Vec<Share>,
    /// What `lines` are in: `instructions`, or `time` by sampling.
    pub lines_metric: Option<Metric>,
    /// The source and the machine code at the line that moved furthest the way that the benchmark did.
    pub excerpt: Option<Box<Excerpt>>,
    /// Instructions an iteration in the functions that changed, largest change first.
    pub functions: Vec<Share>,
    /// Instructions an iteration in the largest call stacks. A name is frames joined by newlines, outermost first.
    pub stacks: Vec<Share>,
    /// Nanoseconds an iteration in the functions whose time changed, by sampling.
    pub sampled: Vec<Share>,
    /// Bytes an iteration at the call sites whose allocations changed.
    pub allocation_sites: Vec<Share>,
    /// Bytes an iteration at the call sites whose blocks were still held after a batch, where `retained-bytes` rose.
    pub retained_sites: Vec<Share>,
    /// A program's resident memory while it ran.
    pub memory: Option<Sides<MemoryOverTime>>,
    /// A program's threads, if it has several.
    pub threads: Option<Sides<Threads>>,
    /// The figures that a program prints more than once.
    pub figures: Vec<Course>,
}

/// One line in its surroundings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Excerpt {
    /// Its name in `lines`.
    pub name: String,
    /// It and its neighbours.
    pub source: Vec<Listed>,
    /// The instructions that ran around it on each side. Empty without `objdump`.
    pub machine_code: Sides<Vec<Listed>>,
}

/// A line of source, or an instruction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Listed {
    /// The line's number, or the instruction's offset in its function.
    pub place: u64,
    /// What it says.
    pub text: String,
    /// Whether it is the excerpt's line, or was compiled from that.
    pub is_marked: bool,
    /// An instruction's cost an iteration, in the unit of `lines`.
    pub cost: Option<f64>,
}

/// Which benchmarks run the machine code that differs between the sides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Coverage {
    /// The benchmarks that run some of it.
    pub reaching: Vec<String>,
    /// Those that run none of it.
    pub missing: Vec<String>,
    /// Those whose instructions were not counted, so that it is not known.
    pub untraced: Vec<String>,
    /// The project's functions that differ, and that no traced benchmark runs.
    pub unreached_functions: Vec<String>,
}

/// The threads of a program and its children, in one run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Threads {
    /// The most that were seen at once.
    pub count: usize,
    /// The share of their time in which they slept or were blocked. A thread that spins does not count as waiting.
    pub waiting: f64,
}

/// A program's own figure, over the first run of each side.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Course {
    /// The figure's name.
    pub name: String,
    /// The unit of its values.
    pub unit: Unit,
    /// In the order that they were printed. Where there are many, each is the mean of some neighbours.
    pub values: Sides<Vec<f64>>,
}

/// One named part of a total. A side that lacks the part has null.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Share {
    /// The line, function, call site, section or crate.
    pub name: String,
    /// Its amount with the flag off.
    pub off: Option<f64>,
    /// Its amount with the flag on.
    pub on: Option<f64>,
}

/// Pairs of seconds since the start and resident bytes.
pub type MemoryOverTime = Vec<[f64; 2]>;

/// Where the bytes of one executable or library are. Only what changed is listed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CodeSize {
    /// The executable or library.
    pub target: String,
    /// Bytes by section.
    pub sections: Vec<Share>,
    /// Bytes by crate.
    pub crates: Vec<Share>,
    /// Bytes by function or static.
    pub functions: Vec<Share>,
    /// The crates that only the build with the flag on compiles.
    pub added_crates: Vec<String>,
}

impl Evidence {
    /// Whether it holds nothing but its names.
    pub fn is_empty(&self) -> bool {
        *self == Evidence { target: self.target.clone(), benchmark: self.benchmark.clone(), ..Evidence::default() }
    }
}

impl Coverage {
    /// Adds that of a shard with other benchmarks.
    pub fn join(&mut self, other: Coverage) {
        self.reaching.extend(other.reaching);
        self.missing.extend(other.missing);
        self.untraced.extend(other.untraced);
        self.unreached_functions.retain(|function| other.unreached_functions.contains(function));
    }
}

impl Share {
    /// On less off, where a missing side counts as 0.
    pub fn difference(&self) -> f64 {
        self.on.unwrap_or(0.0) - self.off.unwrap_or(0.0)
    }
}

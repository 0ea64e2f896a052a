//! The saved results: what `results.json` holds, and all that a report may draw from.

mod caveat;
mod evidence;
mod expected;
mod metric;
mod proof;
mod revisions;
mod row;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use caveat::{Caveat, Counting, NoTurns};
pub use evidence::{
    CodeSize, Course, Coverage, Evidence, Excerpt, Listed, MemoryOverTime, PLACES_TIME, Share, Threads,
};
pub use expected::{Expected, ExpectedBudget, ExpectedRows, Stage};
pub use metric::{Better, Description, Extent, Instrument, Metric, Noise, Unit};
pub use proof::{Claim, Proof};
pub use revisions::{Bisection, Commit, Finding, FindingKind, History, Skipped, Step};
pub use row::{Direction, Row, Verdict};

/// The version of the results format that this crate writes.
pub const FORMAT: u32 = 1;

/// Everything that one run of flagcost found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Results {
    /// The version of this format.
    pub format: u32,
    /// The worst verdict of any comparison; `error` if the run was not completed.
    pub verdict: Outcome,
    /// True while the run is under way, and if it was interrupted.
    #[serde(default)]
    pub incomplete: bool,
    /// One entry for each flag that was compared.
    pub comparisons: Vec<Comparison>,
    /// Faults of the run as a whole.
    #[serde(default)]
    pub errors: Vec<String>,
    /// Remarks on the run as a whole.
    #[serde(default)]
    pub notes: Vec<String>,
    /// In a sweep, the rows where flags together cost more or less than their sum.
    #[serde(default)]
    pub interactions: Vec<Interaction>,
    /// How and where the run was made.
    #[serde(default)]
    pub run: Run,
}

/// The verdict on a comparison or a whole run. Later variants outrank earlier ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// Nothing gated is over or unclear.
    Within,
    /// Nothing is over, and something is unclear.
    Unclear,
    /// Something is over its budget.
    Over,
    /// The run could not be made, or was not completed.
    #[default]
    Error,
}

/// One flag, off against on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    /// The flag's name.
    pub flag: String,
    /// The worst verdict of any row; `error` if anything failed.
    pub verdict: Outcome,
    /// One row for each benchmark and metric.
    pub rows: Vec<Row>,
    /// Benchmarks that only one side has.
    pub one_sided: Vec<OneSided>,
    /// What could not be built, run or gated.
    pub failed: Vec<Failure>,
    /// Metrics that could not be had.
    pub unavailable: Vec<Unavailable>,
    /// Findings to read whatever the verdict, such as sides whose output differs.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// Remarks on how the comparison was made.
    #[serde(default)]
    pub notes: Vec<String>,
    /// What `off` and `on` stand for.
    #[serde(default)]
    pub sides: Sides<String>,
    /// What the sides are called, such as base and change. Null where they are off and on.
    #[serde(default)]
    pub labels: Option<Sides<String>>,
    /// The full hash of the commit that `on` was built from. Null for the working tree.
    #[serde(default)]
    pub revision: Option<String>,
    /// The commands that built the sides.
    #[serde(default)]
    pub commands: Vec<String>,
    /// Every crate whose features differ between the builds.
    #[serde(default)]
    pub features: Vec<FeatureChange>,
    /// Where each benchmark's change comes from.
    #[serde(default)]
    pub evidence: Vec<Evidence>,
    /// Where the bytes of each `code-size` row are.
    #[serde(default)]
    pub code_size: Vec<CodeSize>,
    /// Seconds spent measuring, with linking and without compiling.
    #[serde(default)]
    pub measuring_seconds: f64,
    /// What it set out to measure. Null in results from before this was recorded.
    #[serde(default)]
    pub expected: Option<Expected>,
    /// The evidence for each executable that was run.
    #[serde(default)]
    pub proofs: Vec<Proof>,
    /// The geometric mean of its times. Null where it has none.
    #[serde(default)]
    pub overall: Option<Overall>,
    /// Null where no function is known to differ, or nothing was traced.
    #[serde(default)]
    pub coverage: Option<Coverage>,
    /// The metrics that were asked for by name, or given a budget.
    #[serde(default)]
    pub named_metrics: Vec<Metric>,
}

/// One figure for a suite. It has no budget.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Overall {
    /// The geometric mean of `on / off`, less 1.
    pub change: f64,
    /// The same mean of the rows' bounds. Null if a row has none.
    pub interval: Option<[f64; 2]>,
    /// How many rows it is of.
    pub rows: usize,
}

/// The project with the flag off, or on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    /// The flag is off.
    Off,
    /// The flag is on.
    On,
}

/// One value for each side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Sides<T> {
    /// With the flag off.
    pub off: T,
    /// With the flag on.
    pub on: T,
}

/// A benchmark that only one side has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OneSided {
    /// The executable that holds it.
    pub target: String,
    /// Its name.
    pub benchmark: String,
    /// The side that has it.
    pub side: Side,
    /// Nanoseconds an iteration, if it is a benchmark that is timed.
    pub time: Option<f64>,
    /// The interval of `time`, in nanoseconds. Null where `time` is only the listing's rough one.
    #[serde(default)]
    pub interval: Option<[f64; 2]>,
}

/// Something that could not be built, run or gated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// The executable, if the fault lies in one.
    pub target: Option<String>,
    /// The benchmark, if the fault lies in one.
    pub benchmark: Option<String>,
    /// The side, if the fault lies in one.
    pub side: Option<Side>,
    /// The cause, and a remedy where one is known.
    pub reason: String,
    /// The end of what the process printed.
    pub output: String,
}

/// A metric that could not be had.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Unavailable {
    /// The metric.
    pub metric: Metric,
    /// The cause, and a remedy where one is known.
    pub reason: String,
    /// The benchmarks that lack it. Empty means all of them.
    #[serde(default)]
    pub benchmarks: Vec<String>,
}

/// A crate whose features differ between the builds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FeatureChange {
    /// The package's name.
    pub package: String,
    /// Its features with the flag off; null if that side does not build it.
    pub off: Option<Vec<String>>,
    /// Its features with the flag on; null if that side does not build it.
    pub on: Option<Vec<String>>,
}

/// A row on which flags together differ from the sum of each alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Interaction {
    /// The flags.
    pub flags: Vec<String>,
    /// The row's target.
    pub target: String,
    /// The row's benchmark.
    pub benchmark: String,
    /// The row's metric.
    pub metric: Metric,
    /// The change with all of the flags on.
    pub together: f64,
    /// The sum of their changes alone.
    pub sum: f64,
    /// The interval of `together - sum`, which excludes zero.
    pub interval: [f64; 2],
}

/// How and where a run was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Run {
    /// The subcommand.
    pub kind: RunKind,
    /// A shell command that repeats the run.
    pub command: String,
    /// The seed of every layout and order.
    pub seed: u64,
    /// The version of flagcost.
    pub version: String,
    /// When the run began (RFC 3339, UTC).
    pub started: String,
    /// The machines that measured: several after a merge, none for imported data.
    pub machines: Vec<Machine>,
    /// Which part of a split run this is.
    pub shard: Option<Shard>,
    /// The name of every comparison that was planned.
    pub planned: Vec<String>,
    /// The commit that the working tree was at; null outside a git repository.
    pub commit: Option<String>,
    /// Whether the tracked files were those of `commit`.
    pub clean: Option<bool>,
    /// What `history` found.
    pub history: Option<History>,
    /// What `bisect` found.
    pub bisection: Option<Bisection>,
}

/// The subcommand that made a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunKind {
    /// One flag.
    #[default]
    Compare,
    /// Every flag of flagcost.toml.
    Check,
    /// Several variants against one baseline.
    Sweep,
    /// Measurements taken elsewhere.
    Analyze,
    /// One flag at several revisions.
    History,
    /// The search for a commit.
    Bisect,
}

/// A machine that measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Machine {
    /// The processor's name.
    pub cpu: String,
    /// The cores that flagcost could use.
    pub cores: usize,
    /// The operating system and its release.
    pub system: String,
    /// The compiler's version, if there is one.
    pub toolchain: Option<String>,
    /// Whether address randomisation could be turned off.
    pub aslr_off: bool,
    /// Whether a process could be pinned to a core.
    pub pinning: bool,
}

/// One part of a split run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Shard {
    /// Which part, from 1.
    pub index: usize,
    /// How many parts there are.
    pub count: usize,
    /// A digest of the sources, configuration and options. The parts of one run share it.
    pub plan: String,
}

impl Comparison {
    /// Whether its sides are two revisions.
    pub fn is_of_a_change(&self) -> bool {
        self.labels == Some(change_labels())
    }

    /// One of its sides, as a sentence names it.
    pub fn side(&self, side: Side) -> String {
        self.labels.as_ref().map_or_else(|| format!("flag {side}"), |labels| labels[side].clone())
    }

    /// Where something happened: "with the flag on", or "on the change side".
    pub fn on_side(&self, side: Side) -> String {
        on_side(self.labels.as_ref(), side)
    }
}

/// What the sides are called where they are two revisions.
pub fn change_labels() -> Sides<String> {
    Sides { off: "base".into(), on: "change".into() }
}

/// [`Comparison::on_side`], for a comparison with these `labels`.
pub fn on_side(labels: Option<&Sides<String>>, side: Side) -> String {
    labels.map_or_else(|| format!("with the flag {side}"), |labels| format!("on the {} side", labels[side]))
}

impl Side {
    /// Off, then on.
    pub const BOTH: [Side; 2] = [Side::Off, Side::On];

    /// The opposite side.
    pub fn other(self) -> Side {
        match self {
            Side::Off => Side::On,
            Side::On => Side::Off,
        }
    }
}

impl std::fmt::Display for Side {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Side::Off => "off",
            Side::On => "on",
        })
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Outcome::Within => "within",
            Outcome::Unclear => "unclear",
            Outcome::Over => "over",
            Outcome::Error => "error",
        })
    }
}

impl From<Verdict> for Outcome {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Within => Outcome::Within,
            Verdict::Unclear => Outcome::Unclear,
            Verdict::Over => Outcome::Over,
        }
    }
}

impl<T> Sides<T> {
    /// Makes the value of each side, off first.
    pub fn new(mut make: impl FnMut(Side) -> T) -> Self {
        Sides { off: make(Side::Off), on: make(Side::On) }
    }

    /// Like [`Sides::new`], but stops at the first error.
    pub fn try_new<E>(mut make: impl FnMut(Side) -> Result<T, E>) -> Result<Self, E> {
        Ok(Sides { off: make(Side::Off)?, on: make(Side::On)? })
    }

    /// Derives a value from that of each side.
    pub fn map<'a, U>(&'a self, mut derive: impl FnMut(&'a T) -> U) -> Sides<U> {
        Sides::new(|side| derive(&self[side]))
    }
}

impl<T> std::ops::Index<Side> for Sides<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        match side {
            Side::Off => &self.off,
            Side::On => &self.on,
        }
    }
}

impl<T> std::ops::IndexMut<Side> for Sides<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        match side {
            Side::Off => &mut self.off,
            Side::On => &mut self.on,
        }
    }
}

//! What a comparison set out to measure. The gate holds it against what arrived.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Claim, Metric};

/// The rows that a comparison should end with, and the budgets that should each match one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Expected {
    /// How far the comparison got.
    pub stage: Stage,
    /// The rows, from the plan and the listing.
    pub rows: Vec<ExpectedRows>,
    /// The budgets that the user gave.
    pub budgets: Vec<ExpectedBudget>,
    /// What must be proved of each executable that is run.
    pub claims: Vec<Claim>,
}

/// How far a comparison got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Stage {
    /// It is under way, or was interrupted.
    #[default]
    Unfinished,
    /// It ran to its end.
    Finished,
    /// The flag is newer than the base revision, so there was nothing to compare.
    NewFlag,
}

/// One metric's rows in one target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ExpectedRows {
    /// The executable.
    pub target: String,
    /// The metric.
    pub metric: Metric,
    /// Empty where the names are known only after measuring, as for sizes. One row or more is then expected.
    pub benchmarks: Vec<String>,
    /// Whether these rows have a budget.
    pub gated: bool,
    /// Whether a shard left these rows to the other shards.
    pub elsewhere: bool,
}

/// A budget, which is probably misspelt or stale if it matches no row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ExpectedBudget {
    /// Its metric.
    pub metric: Metric,
    /// Its regular expression on benchmarks' names, if it has one.
    pub pattern: Option<String>,
    /// The flags that it was given for. Empty means all.
    pub flags: Vec<String>,
    /// Whether the run fails if it matches no row. If not, the run covers only part of what it is for.
    pub required: bool,
}

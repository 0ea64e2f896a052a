//! A row: one benchmark and one metric, off against on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Metric, Unit};

/// One benchmark and one metric. Values are per iteration, except peaks and sizes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Row {
    /// The executable that holds the benchmark.
    pub target: String,
    /// The benchmark's name; for `type-size`, the type's path.
    pub benchmark: String,
    /// What was measured.
    pub metric: Metric,
    /// The unit of `off`, `on` and the differences.
    pub unit: Unit,
    /// The value with the flag off.
    pub off: f64,
    /// The value with the flag on.
    pub on: f64,
    /// `on / off - 1`, or `off / on - 1` where higher is better. Null where the divisor is 0.
    pub change: Option<f64>,
    /// The interval of `change`. Null where `change` is, and where too little was measured.
    pub interval: Option<[f64; 2]>,
    /// The largest acceptable change. Null on a row that is not gated.
    pub budget: Option<f64>,
    /// Whether the interval excludes zero.
    pub direction: Direction,
    /// The interval against the budget. Null on a row that is not gated.
    pub verdict: Option<Verdict>,
    /// Caveats, with remedies.
    pub notes: Vec<String>,
    /// `on - off`, or `off - on` where higher is better.
    #[serde(default)]
    pub difference: f64,
    /// The interval of `difference`. Null where too little was measured.
    #[serde(default)]
    pub difference_interval: Option<[f64; 2]>,
    /// The largest acceptable difference, if the budget was given in the row's unit.
    #[serde(default)]
    pub absolute_budget: Option<f64>,
    /// True if the values are counts on which fresh launches agreed.
    #[serde(default)]
    pub exact: bool,
    /// True for a figure of which more is better.
    #[serde(default)]
    pub higher_is_better: bool,
    /// Off and on in each block that the row was decided on.
    #[serde(default)]
    pub blocks: Vec<[f64; 2]>,
    /// The harness that ran the benchmark, as `--harness` names it. Null where nothing was run.
    #[serde(default)]
    pub harness: Option<String>,
    /// The stable code of each of `notes`, in the same order.
    #[serde(default)]
    pub caveats: Vec<String>,
    /// The row's share of the run's chance of a false alarm. Null on an exact row.
    #[serde(default)]
    pub alpha: Option<f64>,
}

/// Where a row's interval lies against its budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Wholly at or under the budget.
    Within,
    /// On both sides of the budget, or not known.
    Unclear,
    /// Wholly above the budget.
    Over,
}

/// Where a row's interval lies against zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// Wholly above zero.
    Costs,
    /// Wholly below zero.
    Saves,
    /// No change is shown.
    #[default]
    None,
}

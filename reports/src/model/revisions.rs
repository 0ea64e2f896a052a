//! What a history and a bisection found among a project's commits.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Metric;

/// How many digits of a hash stand for it.
const SHORT_HASH: usize = 9;

/// One commit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Commit {
    /// Its full hash.
    pub hash: String,
    /// The tag or branch that it was asked for as, or the start of its hash.
    pub name: String,
    /// The first line of its message.
    pub subject: String,
}

/// A flag's cost over several revisions, each of which has a comparison.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct History {
    /// Oldest first.
    pub revisions: Vec<Commit>,
    /// Where a cost moved.
    pub steps: Vec<Step>,
}

/// A row whose intervals at two revisions do not overlap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Step {
    /// The row's target.
    pub target: String,
    /// The row's benchmark.
    pub benchmark: String,
    /// The row's metric.
    pub metric: Metric,
    /// The hash of the earlier revision: that of the row's last step, or its first.
    pub since: String,
    /// The hash of the later revision.
    pub at: String,
    /// The flag's cost at the earlier revision.
    pub before: f64,
    /// The flag's cost at the later revision.
    pub after: f64,
}

/// The search for the commit that made benchmarks slower, or put a flag over its budget.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Bisection {
    /// The earlier end.
    pub good: Commit,
    /// The later end.
    pub bad: Commit,
    /// The flag whose cost was followed, if any.
    pub flag: Option<String>,
    /// How many comparisons it took. Only those of the ends and the confirmations are kept.
    pub comparisons: usize,
    /// Oldest first. Empty if no row was shown to go over its budget between the ends.
    pub findings: Vec<Finding>,
    /// The commits that could not be measured.
    pub skipped: Vec<Skipped>,
}

/// Where some of a change lies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Finding {
    /// How far it was narrowed.
    pub kind: FindingKind,
    /// It lies after this commit.
    pub after: Commit,
    /// It lies in this commit or before it.
    pub until: Commit,
    /// How many commits that is.
    pub commits: usize,
    /// The benchmarks that it is of.
    pub benchmarks: Vec<String>,
}

/// How far a change was narrowed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FindingKind {
    /// To one commit, which was confirmed against its parent.
    Culprit,
    /// It is spread over several commits, and no part of them is over the budget by itself.
    Creep,
    /// The commits between could not be measured.
    Skipped,
    /// Measuring for longer did not tell.
    #[default]
    Undecided,
}

/// A commit that could not be measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Skipped {
    /// The commit.
    pub commit: Commit,
    /// Why not.
    pub reason: String,
}

impl Commit {
    /// A commit that is named by the start of its hash.
    pub fn new(hash: &str, subject: &str) -> Commit {
        Commit { hash: hash.to_owned(), name: hash.chars().take(SHORT_HASH).collect(), subject: subject.to_owned() }
    }
}

impl Bisection {
    /// The one commit that holds the whole change, if there is one.
    pub fn culprit(&self) -> Option<&Commit> {
        match &self.findings[..] {
            [Finding { kind: FindingKind::Culprit, until, .. }] => Some(until),
            _ => None,
        }
    }
}

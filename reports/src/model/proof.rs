//! The evidence that a pass needs, beside its rows.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What must be shown of each executable before its rows can pass a flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Claim {
    /// Each side ran its own code, and they differed in the flag alone.
    SidesDiffered,
    /// Both sides did the same work.
    SameWork,
}

/// How a claim stands for one executable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Proof {
    /// What was to be shown.
    pub claim: Claim,
    /// The executable.
    pub target: String,
    /// What is missing, and how to supply it. Null if the claim holds.
    pub missing: Option<String>,
}

impl Claim {
    /// All that a run has to show.
    pub const ALL: [Claim; 2] = [Claim::SidesDiffered, Claim::SameWork];

    /// Its proof for `target`.
    pub fn of(self, target: &str, missing: Option<String>) -> Proof {
        Proof { claim: self, target: target.to_owned(), missing }
    }
}

impl std::fmt::Display for Claim {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Claim::SidesDiffered => "the sides differed as they should",
            Claim::SameWork => "the sides did the same work",
        })
    }
}

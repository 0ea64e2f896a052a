//! The metrics and their units, with the names that they have in files and on the command line.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A kind of cost.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Metric {
    /// Wall time.
    #[default]
    Time,
    /// Processor time, over all threads and children.
    CpuTime,
    /// Page faults.
    PageFaults,
    /// Context switches.
    ContextSwitches,
    /// A program's peak resident memory.
    MaxRss,
    /// Cycles, by hardware counter.
    Cycles,
    /// Instructions, by hardware counter.
    HwInstructions,
    /// Mispredicted branches, by hardware counter.
    BranchMisses,
    /// Last-level cache misses, by hardware counter.
    CacheMisses,
    /// Instructions, by Callgrind.
    Instructions,
    /// Calls to the allocator.
    Allocations,
    /// Bytes asked of the allocator.
    AllocatedBytes,
    /// The most bytes allocated at once.
    PeakHeap,
    /// Bytes of machine code and data.
    CodeSize,
    /// The size of a type.
    TypeSize,
    /// The time of a clean build.
    BuildTime,
    /// A figure that a program reports itself, written `figure:NAME`.
    Figure(String),
}

const FIGURE: &str = "figure:";

const NAMES: [(Metric, &str); 16] = [
    (Metric::Time, "time"),
    (Metric::CpuTime, "cpu-time"),
    (Metric::PageFaults, "page-faults"),
    (Metric::ContextSwitches, "context-switches"),
    (Metric::MaxRss, "max-rss"),
    (Metric::Cycles, "cycles"),
    (Metric::HwInstructions, "hw-instructions"),
    (Metric::BranchMisses, "branch-misses"),
    (Metric::CacheMisses, "cache-misses"),
    (Metric::Instructions, "instructions"),
    (Metric::Allocations, "allocations"),
    (Metric::AllocatedBytes, "allocated-bytes"),
    (Metric::PeakHeap, "peak-heap"),
    (Metric::CodeSize, "code-size"),
    (Metric::TypeSize, "type-size"),
    (Metric::BuildTime, "build-time"),
];

impl Metric {
    /// Every metric but the figures.
    pub fn built_in() -> impl Iterator<Item = Metric> {
        NAMES.into_iter().map(|(metric, _)| metric)
    }

    /// The unit of its rows. A figure's rows have the unit that the program gave.
    pub fn unit(&self) -> Unit {
        match self {
            Metric::Time | Metric::CpuTime | Metric::BuildTime => Unit::Nanoseconds,
            Metric::MaxRss | Metric::AllocatedBytes | Metric::PeakHeap | Metric::CodeSize | Metric::TypeSize => {
                Unit::Bytes
            }
            _ => Unit::Count,
        }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Metric::Figure(name) = self {
            return f.pad(&format!("{FIGURE}{name}"));
        }
        f.pad(NAMES.iter().find(|(metric, _)| metric == self).map_or("", |(_, name)| name))
    }
}

impl FromStr for Metric {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Some(name) = text.strip_prefix(FIGURE).filter(|name| !name.is_empty()) {
            return Ok(Metric::Figure(name.to_owned()));
        }
        let plain = text.to_lowercase().replace('_', "-");
        let known = NAMES.into_iter().find(|(_, name)| *name == plain);
        known.map(|(metric, _)| metric).ok_or_else(|| {
            let names = NAMES.map(|(_, name)| name).join(", ");
            format!("`{text}` is not a metric; use one of {names}, or {FIGURE}NAME for a figure that a program reports")
        })
    }
}

impl TryFrom<String> for Metric {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Metric> for String {
    fn from(metric: Metric) -> String {
        metric.to_string()
    }
}

impl JsonSchema for Metric {
    fn schema_name() -> Cow<'static, str> {
        "Metric".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A kind of cost, or `figure:NAME` for a figure that a program reports.",
            "type": "string",
            "anyOf": [{ "enum": NAMES.map(|(_, name)| name) }, { "pattern": "^figure:." }],
        })
    }
}

/// What a row's values are measured in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Unit {
    /// `ns`.
    #[default]
    Nanoseconds,
    /// `bytes`.
    Bytes,
    /// `count`.
    Count,
    /// The unit of a figure or of imported data; empty if none was given.
    Other(String),
}

impl From<String> for Unit {
    fn from(text: String) -> Self {
        match text.as_str() {
            "ns" => Unit::Nanoseconds,
            "bytes" => Unit::Bytes,
            "count" => Unit::Count,
            _ => Unit::Other(text),
        }
    }
}

impl From<Unit> for String {
    fn from(unit: Unit) -> String {
        match unit {
            Unit::Nanoseconds => "ns".into(),
            Unit::Bytes => "bytes".into(),
            Unit::Count => "count".into(),
            Unit::Other(text) => text,
        }
    }
}

impl JsonSchema for Unit {
    fn schema_name() -> Cow<'static, str> {
        "Unit".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "`ns`, `bytes`, `count`, or the unit of a figure or of imported data.",
            "type": "string",
        })
    }
}

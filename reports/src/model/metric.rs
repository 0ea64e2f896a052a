//! The metrics, each with its one description, and their units.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoEnumIterator};

/// A kind of cost.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, EnumIter)]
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
    /// Peak resident memory.
    MaxRss,
    /// Cycles, by hardware counter.
    Cycles,
    /// Instructions, by hardware counter.
    HwInstructions,
    /// Mispredicted branches, by hardware counter.
    BranchMisses,
    /// Cache misses, at the level that the processor's maker chose, by hardware counter.
    CacheMisses,
    /// Branches, by hardware counter.
    Branches,
    /// Reads that miss the first-level data cache, by hardware counter.
    L1dMisses,
    /// Fetches that miss the first-level instruction cache, by hardware counter.
    L1iMisses,
    /// Reads that miss the last-level cache, by hardware counter.
    LlcMisses,
    /// Reads that miss the data TLB, by hardware counter.
    DtlbMisses,
    /// Fetches that miss the instruction TLB, by hardware counter.
    ItlbMisses,
    /// Instructions, by Callgrind.
    Instructions,
    /// Calls to the allocator.
    Allocations,
    /// Bytes asked of the allocator.
    AllocatedBytes,
    /// The most bytes allocated at once.
    PeakHeap,
    /// Bytes that an iteration adds to the heap for good.
    RetainedBytes,
    /// The most bytes held on GPUs at once.
    GpuMemory,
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

/// All that flagcost needs to know of a metric to measure and judge it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// Its name in files and on the command line.
    pub name: &'static str,
    /// The unit of its rows.
    pub unit: Unit,
    /// What reads it.
    pub instrument: Instrument,
    /// How it varies between launches.
    pub noise: Noise,
    /// Which way is better.
    pub better: Better,
    /// What it is an amount of.
    pub extent: Extent,
}

/// What reads a metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Instrument {
    /// The wall clock.
    Clock,
    /// The system's accounts of a process: `getrusage`, or perf-event's software events.
    Usage,
    /// The system's record of a process's largest resident size.
    PeakMemory,
    /// The processor's counters.
    Counters,
    /// Valgrind's Callgrind.
    Callgrind,
    /// The library in front of the allocators.
    Heap,
    /// The same library, over ever more iterations.
    Retention,
    /// The GPU driver's library.
    Gpu,
    /// The build and its files. Nothing has to run.
    Build,
    /// The program's own standard output.
    Printed,
}

/// How a metric varies between launches, which chooses its statistics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Noise {
    /// Launches usually agree, and then it needs no interval.
    Exact,
    /// Its noise grows with it, so the sides are compared by their ratio.
    Proportional,
    /// It counts events that may not happen at all, so the sides are compared by their difference.
    Sparse,
}

/// Which way a metric is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Better {
    /// It is a cost.
    Lower,
    /// Whoever reports it says which.
    AsReported,
}

/// What a metric is an amount of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Extent {
    /// Work done, at a speed that the layout of the code can move.
    Speed,
    /// Work done, wherever the code lies.
    Work,
    /// A size, a peak or a result, which more work need not raise.
    Level,
}

impl Metric {
    /// Every metric but the figures.
    pub fn built_in() -> impl Iterator<Item = Metric> {
        Metric::iter().filter(|metric| !matches!(metric, Metric::Figure(_)))
    }

    /// The one description of each metric. There is no catch-all arm, so a new metric does not compile without its own.
    pub fn description(&self) -> Description {
        use Better::{AsReported, Lower};
        use Extent::{Level, Speed, Work};
        use Instrument::{Build, Callgrind, Clock, Counters, Gpu, Heap, PeakMemory, Printed, Retention, Usage};
        use Noise::{Exact, Proportional, Sparse};
        use Unit::{Bytes, Count, Nanoseconds};

        let (name, unit, instrument, noise, better, extent) = match self {
            Metric::Time => ("time", Nanoseconds, Clock, Proportional, Lower, Speed),
            Metric::CpuTime => ("cpu-time", Nanoseconds, Usage, Proportional, Lower, Speed),
            Metric::PageFaults => ("page-faults", Count, Usage, Sparse, Lower, Work),
            Metric::ContextSwitches => ("context-switches", Count, Usage, Sparse, Lower, Work),
            Metric::MaxRss => ("max-rss", Bytes, PeakMemory, Proportional, Lower, Level),
            Metric::Cycles => ("cycles", Count, Counters, Proportional, Lower, Speed),
            Metric::HwInstructions => ("hw-instructions", Count, Counters, Proportional, Lower, Work),
            Metric::BranchMisses => ("branch-misses", Count, Counters, Sparse, Lower, Speed),
            Metric::CacheMisses => ("cache-misses", Count, Counters, Sparse, Lower, Speed),
            Metric::Branches => ("branches", Count, Counters, Proportional, Lower, Work),
            Metric::L1dMisses => ("l1d-misses", Count, Counters, Sparse, Lower, Speed),
            Metric::L1iMisses => ("l1i-misses", Count, Counters, Sparse, Lower, Speed),
            Metric::LlcMisses => ("llc-misses", Count, Counters, Sparse, Lower, Speed),
            Metric::DtlbMisses => ("dtlb-misses", Count, Counters, Sparse, Lower, Speed),
            Metric::ItlbMisses => ("itlb-misses", Count, Counters, Sparse, Lower, Speed),
            Metric::Instructions => ("instructions", Count, Callgrind, Exact, Lower, Work),
            Metric::Allocations => ("allocations", Count, Heap, Exact, Lower, Work),
            Metric::AllocatedBytes => ("allocated-bytes", Bytes, Heap, Exact, Lower, Work),
            Metric::PeakHeap => ("peak-heap", Bytes, Heap, Exact, Lower, Level),
            Metric::RetainedBytes => ("retained-bytes", Bytes, Retention, Exact, Lower, Level),
            Metric::GpuMemory => ("gpu-memory", Bytes, Gpu, Exact, Lower, Level),
            Metric::CodeSize => ("code-size", Bytes, Build, Exact, Lower, Level),
            Metric::TypeSize => ("type-size", Bytes, Build, Exact, Lower, Level),
            Metric::BuildTime => ("build-time", Nanoseconds, Build, Proportional, Lower, Level),
            Metric::Figure(_) => (FIGURE, Count, Printed, Proportional, AsReported, Level),
        };
        Description { name, unit, instrument, noise, better, extent }
    }

    /// The unit of its rows. A figure's rows have the unit that the program gave.
    pub fn unit(&self) -> Unit {
        self.description().unit
    }

    /// What reads it.
    pub fn instrument(&self) -> Instrument {
        self.description().instrument
    }
}

impl Instrument {
    /// The built-in metrics that it reads.
    pub fn metrics(self) -> impl Iterator<Item = Metric> {
        Metric::built_in().filter(move |metric| metric.instrument() == self)
    }
}

fn names() -> Vec<&'static str> {
    Metric::built_in().map(|metric| metric.description().name).collect()
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Metric::Figure(name) = self {
            return f.pad(&format!("{FIGURE}{name}"));
        }
        f.pad(self.description().name)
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
        Metric::built_in().find(|metric| metric.description().name == plain).ok_or_else(|| {
            let names = names().join(", ");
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
            "anyOf": [{ "enum": names() }, { "pattern": "^figure:." }],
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

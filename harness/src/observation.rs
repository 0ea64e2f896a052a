//! What the stages of measuring return: numbers for the run to judge, and all that goes with them.

use flagcost_reports::model::{Caveat, CodeSize, Evidence, Metric, Side, Sides, Unit};
use serde::{Deserialize, Serialize};

use crate::fault::Fault;
use crate::instruments::profile::Profile;
use judge::Stretch;

/// One thing that a harness or an instrument found. A `benchmark` or `metric` of `None` means all of them.
#[derive(Debug)]
pub enum Observation {
    /// One launch of a block.
    Sample(Sample),
    /// The way that this benchmark is measured has changed, so its samples so far are void.
    Restart(String),
    /// One launch's count, which needs no blocks.
    Count(Label, Sides<f64>),
    /// A better count of this row follows, so its launches so far are void.
    Recount(Label),
    Failure(Fault),
    Unavailable {
        benchmark: Option<String>,
        metrics: Vec<Metric>,
        reason: String,
    },
    Caveat {
        benchmark: Option<String>,
        metric: Option<Metric>,
        caveat: Caveat,
    },
    /// The sides of this benchmark did not do the same work, for this reason.
    OtherWork(String),
    /// A benchmark can spend CPU time that its time does not show.
    Concurrent(String, Concurrency),
    /// Something to read whatever the verdict.
    Warning(String),
    /// More evidence on one benchmark.
    Evidence(Evidence),
    /// Where an iteration's instructions lie, or its time.
    Profiles {
        benchmark: String,
        metric: Metric,
        profiles: Sides<Profile>,
    },
    CodeSize(CodeSize),
}

/// How work comes to run beside that which is timed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Concurrency {
    /// It has threads or children.
    Threads,
    /// It is a server, whose time is that of its load.
    Server,
}

/// What a row is of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub benchmark: String,
    pub metric: Metric,
    pub unit: Unit,
    pub higher_is_better: bool,
}

/// A block, by its number. That also gives its layout and its stratum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Block(pub usize);

/// One launch of one row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    #[serde(flatten)]
    pub label: Label,
    /// The number of its block. A watch has that of the block whose layout it took.
    pub block: usize,
    #[serde(flatten)]
    pub values: Values,
    /// It is saved with the row's method.
    #[serde(skip)]
    pub taken: Taken,
    /// Whether the benchmark was proved steady on both sides.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub steady: bool,
}

/// What sets a sample apart from the others of its target.
#[derive(Clone, Copy, Debug, Default)]
pub struct Taken {
    /// How much larger than it reads the difference between the sides may be, as a share of it.
    pub dilution: f64,
    /// What one in the last digit is worth, as a share of the value, where a harness has rounded it.
    pub rounding: f64,
    /// Whether each pair is all that the benchmark's harness would run, so that a watch has nothing to add.
    pub is_whole: bool,
}

/// The values of a launch, per iteration.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Values {
    Pairs(Vec<Sides<f64>>),
    Watch {
        stretches: Vec<Stretch>,
        /// False if the time limit cut it short.
        is_whole: bool,
    },
    /// These three are in saved runs only. Each is a watch of 0.25 s.
    LongPairs(Vec<Sides<f64>>),
    LongStretches(Vec<Stretch>),
    LongAverages {
        median: Sides<f64>,
        mean: Sides<f64>,
    },
    /// The batches of a benchmark that only one side has.
    OneSided {
        side: Side,
        times: Vec<f64>,
    },
    /// The row's earlier samples do not count.
    Void {},
}

impl Label {
    pub fn new(benchmark: &str, metric: Metric) -> Label {
        Label { benchmark: benchmark.to_owned(), unit: metric.unit(), metric, higher_is_better: false }
    }

    /// Where higher is better, the sides change places for the statistics, so that plus still means more cost.
    pub fn as_cost(&self, values: Sides<f64>) -> Sides<f64> {
        if self.higher_is_better { Sides { off: values.on, on: values.off } } else { values }
    }
}

impl Block {
    /// The observation of `values` in this block.
    pub fn sample(self, label: Label, values: Values) -> Observation {
        Observation::Sample(Sample { label, block: self.0, values, taken: Taken::default(), steady: false })
    }

    /// The observation of pairs of batches in this block.
    pub fn pairs(self, label: Label, pairs: Vec<Sides<f64>>) -> Observation {
        self.sample(label, Values::Pairs(pairs))
    }

    /// The observation of a one-sided benchmark's times in this block.
    pub fn one_sided(self, benchmark: &str, side: Side, times: Vec<f64>) -> Observation {
        self.sample(Label::new(benchmark, Metric::Time), Values::OneSided { side, times })
    }
}

impl Observation {
    fn with(mut self, change: impl FnOnce(&mut Sample)) -> Observation {
        if let Observation::Sample(sample) = &mut self {
            change(sample);
        }
        self
    }

    /// The same, where the difference between a sample's sides may be larger by this share than it reads.
    pub fn diluted_by(self, dilution: f64) -> Observation {
        self.with(|sample| sample.taken.dilution = dilution)
    }

    /// The same, where a sample's values are known only to this share.
    pub fn rounded_to(self, rounding: f64) -> Observation {
        self.with(|sample| sample.taken.rounding = rounding)
    }

    /// The same, where a sample is of whole runs if its benchmark `is_whole`.
    pub fn whole_if(self, is_whole: impl FnOnce(&str) -> bool) -> Observation {
        self.with(|sample| sample.taken.is_whole |= is_whole(&sample.label.benchmark))
    }

    /// The same, of a benchmark that is known to be `steady` or not.
    pub fn proved(self, steady: bool) -> Observation {
        self.with(|sample| sample.steady = steady)
    }

    pub fn count(benchmark: &str, metric: Metric, values: Sides<f64>) -> Observation {
        Observation::Count(Label::new(benchmark, metric), values)
    }

    pub fn caveat(benchmark: Option<&str>, metric: Option<Metric>, caveat: Caveat) -> Observation {
        Observation::Caveat { benchmark: benchmark.map(String::from), metric, caveat }
    }

    pub fn unavailable(
        benchmark: Option<&str>,
        metrics: impl IntoIterator<Item = Metric>,
        reason: impl Into<String>,
    ) -> Observation {
        let metrics = metrics.into_iter().collect();
        Observation::Unavailable { benchmark: benchmark.map(String::from), metrics, reason: reason.into() }
    }
}

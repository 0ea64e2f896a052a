//! Measures: a file or folder for each kind of benchmark, and for each kind of metric.

mod attribution;
pub mod callgrind;
pub mod counters;
mod criterion;
mod findings;
mod heap;
mod iai;
pub mod imported;
mod launches;
pub mod program;
pub mod sampling;
pub mod sizes;
mod subject;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{Metric, Sides};

pub use self::findings::{Count, Findings, Label, Sample, Taken};
use self::subject::Subject;
use crate::binary;
use crate::executable::{Executable, Role};
use crate::plan::Answer;

/// One kind of benchmark. A fault in one benchmark goes into the findings; an error gives up the whole executable.
pub trait Measurer {
    /// Runs the selected benchmarks of each side once, and lists them.
    fn survey(&mut self, found: &mut Findings) -> Result<Sides<Vec<Listed>>>;

    /// Gets ready to measure `benchmarks`, and says how its blocks are made. `None` if it has nothing to time.
    fn prepare(&mut self, benchmarks: &[String], found: &mut Findings) -> Result<Option<Blocks>>;

    /// Takes the counts that need no timing.
    fn count(&mut self, benchmarks: &[String], found: &mut Findings) -> Result<()>;

    /// Measures one launch of a block. Another call for the same block keeps its layout, and draws the rest afresh.
    fn block(&mut self, block: Block, benchmarks: &[String], found: &mut Findings) -> Result<()>;

    /// How long it has spent linking the blocks' layouts.
    fn linking(&self) -> Duration {
        Duration::ZERO
    }

    /// Finds the functions whose share of the time changed.
    fn sample(&mut self, _benchmarks: &[String], _found: &mut Findings) -> Result<()> {
        Ok(())
    }
}

/// A benchmark that one side has.
#[derive(Clone, Debug)]
pub struct Listed {
    pub name: String,
    /// Roughly its nanoseconds an iteration.
    pub time: Option<f64>,
}

/// How a measurer's blocks are made.
#[derive(Clone, Copy, Debug)]
pub struct Blocks {
    pub strata: usize,
    /// Whether it can run long blocks.
    pub long: bool,
}

/// Which block to measure. Short and long blocks are each numbered from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Block {
    Short(usize),
    Long(usize),
}

/// What every measurer is told.
#[derive(Clone)]
pub struct Settings {
    pub answer: Answer,
    pub seed: u64,
    /// An empty folder for its files.
    pub scratch: PathBuf,
    /// A folder that is kept between runs, for the tools that it has to install.
    pub tools: PathBuf,
    pub offline: bool,
    pub one_codegen_unit: bool,
    /// Libraries that one side preloads.
    pub preloaded: Vec<String>,
}

impl Settings {
    fn wants(&self, metric: &Metric) -> bool {
        self.answer.metrics.wants(metric)
    }

    /// Those of `metrics` that are to be measured.
    fn wanted(&self, metrics: &[Metric]) -> BTreeSet<Metric> {
        metrics.iter().filter(|metric| self.wants(metric)).cloned().collect()
    }
}

/// The measurer that suits what the executables hold.
pub fn open(sides: Sides<Executable>, settings: Settings, found: &mut Findings) -> Result<Box<dyn Measurer>> {
    let marks = [
        crate::probe::protocol::VARIABLE,
        "CRITERION_HOME",
        "DIVAN_SAMPLE_COUNT",
        "_ZN9benchmark22RunSpecifiedBenchmarks",
        "benchmark_list_tests",
        "iai-callgrind-runner",
        "gungraun-runner",
    ];
    let held = Sides::try_new(|side| binary::holds(&sides[side].path, marks))?;
    let [probe, criterion, divan, google, google_linked_in, iai, gungraun] =
        std::array::from_fn(|mark| held.off[mark] && held.on[mark]);
    let role = sides.on.role;
    let subject = Subject::new(sides, settings.seed);
    Ok(match role {
        Role::Bench if probe && criterion => Box::new(criterion::Criterion::new(subject, settings)),
        Role::Bench if criterion => {
            Box::new(launches::Launches::new(launches::UnprobedCriterion::new(&settings), subject, settings))
        }
        Role::Bench if divan => Box::new(launches::Launches::new(launches::Divan, subject, settings)),
        Role::Bench if iai || gungraun => {
            Box::new(iai::Iai::new(if gungraun { iai::GUNGRAUN } else { iai::IAI_CALLGRIND }, subject, settings))
        }
        Role::Program if google || google_linked_in => {
            Box::new(launches::Launches::new(launches::Google::new(&settings), subject, settings))
        }
        _ => {
            if role == Role::Bench {
                found.note(
                    None,
                    None,
                    "It uses no harness that flagcost knows, so the whole executable is timed, set-up included.",
                );
            }
            Box::new(program::Program::new(subject, settings))
        }
    })
}

//! Measures: a file or folder for each kind of benchmark, and for each kind of metric.

mod iai;
mod launches;
mod probed;
pub mod program;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{Metric, Sides};

use crate::binary;
use crate::executable::{Executable, Role};
use crate::layout::Randomiser;
pub use crate::observation::{Count, Findings, Label, Sample, Values};
use crate::plan::Criteria;

/// One kind of benchmark. A fault in one benchmark goes into the findings; an error gives up the whole executable.
pub trait Runner {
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

/// How a runner's blocks are made.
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

/// What every runner is told.
#[derive(Clone)]
pub struct Settings {
    pub criteria: Criteria,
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
    pub fn wants(&self, metric: &Metric) -> bool {
        self.criteria.metrics.wants(metric)
    }

    /// Those of `metrics` that are to be measured.
    pub fn wanted(&self, metrics: &[Metric]) -> BTreeSet<Metric> {
        metrics.iter().filter(|metric| self.wants(metric)).cloned().collect()
    }
}

/// The runner that suits what the executables hold.
pub fn open(sides: Sides<Executable>, settings: Settings, found: &mut Findings) -> Result<Box<dyn Runner>> {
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
    let randomiser = Randomiser::new(sides, settings.seed);
    Ok(match role {
        Role::Bench if probe && criterion => Box::new(probed::Criterion::new(randomiser, settings)),
        Role::Bench if criterion => {
            Box::new(launches::Launches::new(launches::UnprobedCriterion::new(&settings), randomiser, settings))
        }
        Role::Bench if divan => Box::new(launches::Launches::new(launches::Divan, randomiser, settings)),
        Role::Bench if iai || gungraun => {
            Box::new(iai::Iai::new(if gungraun { iai::GUNGRAUN } else { iai::IAI_CALLGRIND }, randomiser, settings))
        }
        Role::Program if google || google_linked_in => {
            Box::new(launches::Launches::new(launches::Google::new(&settings), randomiser, settings))
        }
        _ => {
            if role == Role::Bench {
                found.note(
                    None,
                    None,
                    "It uses no harness that flagcost knows, so the whole executable is timed, set-up included.",
                );
            }
            Box::new(program::Program::new(randomiser, settings))
        }
    })
}

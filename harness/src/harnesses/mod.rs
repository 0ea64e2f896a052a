//! Harnesses: what runs a benchmark. Each has a module and a line in [`HARNESSES`].
//!
//! `probed` and `launches` are not harnesses, but the two ways of driving one that harnesses share.

mod criterion;
mod divan;
mod google;
mod iai;
mod launches;
mod libtest;
mod peaks;
mod printed;
mod probed;
pub mod program;
mod pytest;
mod server;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{Extent, Instrument, Metric, Side, Sides};

use self::peaks::resident;
use crate::executable::Executable;
use crate::fault::Fault;
use crate::instruments::callgrind::Callgrind;
use crate::instruments::heap::Heap;
use crate::instruments::heap::wrapping::Wrapper;
use crate::observation::{Block, Label, Observation, Values};
use crate::plan::Criteria;
use crate::randomiser::Randomiser;
use judge::{Centre, FEWEST_LAUNCHES, Stretch};

/// The first that recognises both sides is used. Of two with one name, the later is the fallback of the earlier.
const HARNESSES: &[Harness] = &[
    criterion::PROBED,
    criterion::LAUNCHED,
    divan::PROBED,
    divan::LAUNCHED,
    libtest::HARNESS,
    iai::GUNGRAUN,
    iai::IAI_CALLGRIND,
    server::HARNESS,
    google::HARNESS,
    pytest::HARNESS,
    printed::HARNESS,
    program::HARNESS,
];

/// What a launch spends on one side of a benchmark that may not be steady. The start of a watch is held against such
/// launches, and must be long enough to be precise.
const LAUNCH_LENGTH: Duration = Duration::from_millis(20);
/// With its set-up, a batch may take this many times its length.
const SET_UP_ALLOWANCE: u32 = 8;
/// By default, divan runs a quick benchmark for less time than a block does.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

/// One way of running benchmarks.
pub struct Harness {
    /// Its name for `--harness`, and in the results.
    pub name: &'static str,
    recognises: fn(&Executable) -> bool,
    /// What can measure its benchmarks. The metrics of any other instrument are unavailable.
    pub instruments: &'static [Instrument],
    open: fn(Randomiser, Settings) -> Box<dyn Runner>,
}

/// A harness at work on the two sides of one executable.
///
/// A fault in one benchmark is returned as an observation. An error gives up the whole executable.
pub trait Runner {
    /// Runs the selected benchmarks of one side briefly, and lists them.
    fn list(&mut self, side: Side) -> Result<Listing>;

    /// The executables that the listing starts, if it starts them itself, so that a witness can go with them.
    fn sides(&mut self) -> Option<&mut Sides<Executable>> {
        None
    }

    /// The harness that the work turns out to need, by what the listings showed.
    fn successor(&self) -> Option<&'static Harness> {
        None
    }

    /// The names of one side's benchmarks, for which a harness need not run them. `None` if only the whole suite tells.
    fn names(&mut self, side: Side) -> Result<Option<Vec<String>>> {
        self.list(side)?.into_names().map(Some)
    }

    /// Gets ready to measure `benchmarks`, which both sides have, in blocks.
    fn prepare(&mut self, benchmarks: &[String]) -> Result<Prepared>;

    /// Takes the counts that need no blocks.
    fn count(&mut self, _benchmarks: &[String]) -> Result<Vec<Observation>> {
        Ok(Vec::new())
    }

    /// Measures one launch of a block. Another call for the same block keeps its layout, and draws the rest afresh.
    fn block(&mut self, request: BlockRequest<'_>) -> Result<Vec<Observation>>;

    /// Runs one benchmark for long, to find what blocks miss. Whole runs miss nothing, and are never watched.
    fn watch(&mut self, _request: WatchRequest<'_>) -> Result<Vec<Observation>> {
        Ok(Vec::new())
    }

    /// How long each side of `benchmark` is watched for.
    fn watch_length(&self, _benchmark: &str) -> Duration {
        Duration::ZERO
    }

    /// How long it has spent making layouts.
    fn laying_out(&self) -> Duration {
        Duration::ZERO
    }

    /// Finds the functions whose share of the time changed.
    fn sample(&mut self, _benchmarks: &[String]) -> Result<Vec<Observation>> {
        Ok(Vec::new())
    }
}

/// What one side has.
#[derive(Default)]
pub struct Listing {
    pub benchmarks: Vec<Listed>,
    /// The names that the filter does not match, which show a user what it could match.
    pub filtered_out: Vec<String>,
    /// A fault that names no benchmark has cut the listing short.
    pub faults: Vec<Fault>,
    pub observed: Vec<Observation>,
}

/// A benchmark that one side has.
#[derive(Clone, Debug, Default)]
pub struct Listed {
    pub name: String,
    /// Roughly its nanoseconds an iteration.
    pub time: Option<f64>,
    /// The figures that it reports itself.
    pub figures: Vec<Metric>,
}

#[derive(Default)]
pub struct Prepared {
    /// `None` if there is nothing to measure in blocks.
    pub design: Option<Design>,
    pub observed: Vec<Observation>,
}

/// How a runner's blocks are made.
#[derive(Clone, Copy, Debug)]
pub struct Design {
    pub strata: usize,
    pub centre: Centre,
    /// Whether the sides were built apart and keep one layout each.
    pub has_layout_bias: bool,
    /// The launches a side without which no row passes.
    pub fewest_launches: usize,
}

impl Design {
    fn new(randomiser: &Randomiser, centre: Centre) -> Design {
        let (strata, has_layout_bias) = (randomiser.strata(), randomiser.has_layout_bias);
        Design { strata, centre, has_layout_bias, fewest_launches: FEWEST_LAUNCHES }
    }

    /// For launches that are whole runs of this `length`.
    fn of_runs(randomiser: &Randomiser, length: Duration) -> Design {
        Design { fewest_launches: judge::fewest_launches(length), ..Design::new(randomiser, Centre::Mean) }
    }
}

/// What to measure in one launch of a block.
#[derive(Clone, Copy)]
pub struct BlockRequest<'a> {
    pub block: Block,
    pub benchmarks: &'a [String],
    /// The benchmarks that only one side has.
    pub one_sided: &'a Sides<Vec<String>>,
    /// No benchmark is begun after this.
    pub deadline: Option<Instant>,
}

/// What to watch.
#[derive(Clone, Copy)]
pub struct WatchRequest<'a> {
    /// The block whose layout it takes.
    pub block: Block,
    pub benchmark: &'a str,
    pub metrics: &'a [Metric],
    /// It is cut short at this moment.
    pub deadline: Option<Instant>,
}

/// What every runner is told.
#[derive(Clone)]
pub struct Settings {
    pub criteria: Criteria,
    /// What can measure the harness's benchmarks.
    pub instruments: &'static [Instrument],
    /// Whether the sides come from one build, so that they have one layout.
    pub has_one_build: bool,
    /// An empty folder for its files.
    pub scratch: PathBuf,
    /// A folder that is kept between runs, for the tools that it has to install.
    pub tools: PathBuf,
    pub offline: bool,
    pub one_codegen_unit: bool,
    /// How a sentence says that something happened on a side: "with the flag on", or "on the change side".
    pub on_side: Sides<String>,
}

impl Listing {
    fn into_names(self) -> Result<Vec<String>> {
        match self.faults.into_iter().find(|fault| fault.0.benchmark.is_none()) {
            Some(fault) => Err(fault.into()),
            None => Ok(self.benchmarks.into_iter().map(|benchmark| benchmark.name).collect()),
        }
    }
}

impl Listed {
    fn new(name: &str, time: Option<f64>) -> Listed {
        Listed { name: name.to_owned(), time, figures: Vec::new() }
    }
}

/// Whether there is a `deadline`, and it is past.
pub fn is_late(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() > deadline)
}

impl WatchRequest<'_> {
    /// As much of this `length` as both sides can have before the deadline.
    fn affordable(&self, length: Duration) -> Duration {
        self.deadline.map_or(length, |deadline| length.min(deadline.saturating_duration_since(Instant::now()) / 2))
    }

    /// The observation of a watch of one metric.
    fn sample(&self, metric: Metric, stretches: Vec<Stretch>, is_whole: bool) -> Observation {
        self.block.sample(Label::new(self.benchmark, metric), Values::Watch { stretches, is_whole })
    }
}

impl Settings {
    /// How long to watch a benchmark that its own harness would run for this long.
    fn watch_length(&self, plain_run: Duration) -> Duration {
        self.criteria.watch.unwrap_or(plain_run.max(SHORTEST_WATCH))
    }

    /// The warning that a benchmark chose not to run on `side`.
    fn skipped(&self, name: &str, side: Side, why: &str) -> Observation {
        Observation::Warning(format!("`{name}` was skipped {}: {why}.", self.on_side[side]))
    }

    /// Gets ready to count the wanted metrics of the heap. The error is all that is to be observed instead.
    fn heap(&self, randomiser: &Randomiser, has_probe: bool) -> Result<Heap, Vec<Observation>> {
        let metrics = [Instrument::Heap, Instrument::Retention].map(|instrument| self.wanted(instrument)).concat();
        let metrics = Some(metrics).filter(|metrics| !metrics.is_empty()).ok_or(Vec::new())?;
        let heap = Wrapper::new(&self.scratch).and_then(|wrapper| {
            Heap::new(metrics.clone(), randomiser.for_heap(&wrapper, has_probe)?, &wrapper.library, &self.scratch)
        });
        heap.map_err(|error| vec![Observation::unavailable(None, metrics, crate::fault::in_brief(&error))])
    }

    /// The same, for instructions.
    fn callgrind(&self, randomiser: &Randomiser) -> Result<Callgrind, Vec<Observation>> {
        self.wants(&Metric::Instructions).then_some(()).ok_or(Vec::new())?;
        Callgrind::new(&self.scratch, &randomiser.sides).map_err(|unavailable| vec![*unavailable])
    }

    fn wants(&self, metric: &Metric) -> bool {
        self.criteria.metrics.wants(metric) && self.instruments.contains(&metric.instrument())
    }

    fn wanted(&self, instrument: Instrument) -> Vec<Metric> {
        self.criteria.metrics.read_by(instrument).into_iter().filter(|metric| self.wants(metric)).collect()
    }
}

impl Harness {
    /// The harness that the user `named`, or else the one that the executables show.
    pub fn choose(sides: &Sides<Executable>, named: Option<&str>) -> &'static Harness {
        let mut candidates = HARNESSES.iter().filter(|harness| named.is_none_or(|name| name == harness.name));
        let recognised =
            candidates.clone().find(|harness| (harness.recognises)(&sides.off) && (harness.recognises)(&sides.on));
        let harness = recognised.or(candidates.next_back()).unwrap_or(&program::HARNESS);
        log::info!(
            "{} is run as `{}`, {}",
            sides.on.name,
            harness.name,
            if named.is_some() { "as asked" } else { "by what it holds" }
        );
        harness
    }

    pub fn open(&self, sides: Sides<Executable>, seed: u64, settings: Settings) -> Box<dyn Runner> {
        (self.open)(
            Randomiser::new(sides, seed, settings.has_one_build, settings.scratch.clone()),
            Settings { instruments: self.instruments, ..settings },
        )
    }
}

/// Does `work` for `leader`, and then for the other side.
fn in_order<T, E>(leader: Side, mut work: impl FnMut(Side) -> Result<T, E>) -> Result<Sides<T>, E> {
    let (first, second) = (work(leader)?, work(leader.other())?);
    Ok(if leader == Side::Off { Sides { off: first, on: second } } else { Sides { off: second, on: first } })
}

/// The metrics that grow with the work that is done.
fn amounts() -> impl Iterator<Item = Metric> {
    Metric::built_in().filter(|metric| metric.description().extent != Extent::Level)
}

/// The observation that `error` has ended the benchmark `name`.
fn failure(error: anyhow::Error, name: &str) -> Vec<Observation> {
    vec![Observation::Failure(Fault::from_error(error).in_benchmark(name))]
}

/// Each side's times, paired in their order.
fn paired(times: Sides<&[f64]>) -> Vec<Sides<f64>> {
    times.off.iter().zip(times.on).map(|(&off, &on)| Sides { off, on }).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_plan_can_name_every_harness() {
        let mut names: Vec<&str> = super::HARNESSES.iter().map(|harness| harness.name).collect();
        names.dedup();
        assert_eq!(names, crate::plan::options::HARNESS_NAMES);
    }
}

//! Harnesses without a probe, measured in short launches that alternate between the sides.

mod divan;
mod google;
mod unprobed;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use flagcost_reports::model::{Metric, Side, Sides};

pub use self::divan::Divan;
pub use self::google::Google;
pub use self::unprobed::UnprobedCriterion;
use super::{Block, Blocks, Findings, Listed, Runner, Settings, Values};
use crate::executable::Executable;
use crate::fault::{Fault, OnSide};
use crate::layout::Randomiser;
use crate::process;

const SHORT: Duration = Duration::from_millis(10);
const LONG: Duration = Duration::from_millis(250);
const PAIRS: usize = 2;

/// Nanoseconds an iteration, over the samples of one launch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    pub median: f64,
    pub mean: f64,
}

/// What to ask of one launch.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub benchmark: &'a str,
    /// How long to measure for.
    pub length: Duration,
    /// Nanoseconds an iteration, once that is known. It is the same for both sides.
    pub rough: Option<f64>,
}

/// Starts the executable with further arguments and variables, and gives what it prints.
pub type Launch<'a> = &'a dyn Fn(&[String], &[(&str, &std::ffi::OsStr)]) -> Result<String>;

/// A benchmark harness's command line and output.
pub trait Harness {
    /// Said on every row.
    const NOTE: &'static str;

    fn list(&self, launch: Launch<'_>) -> Result<Vec<String>>;

    fn time(&self, launch: Launch<'_>, request: Request<'_>) -> Result<Timing>;
}

pub struct Launches<H> {
    harness: H,
    randomiser: Randomiser,
    settings: Settings,
    rough: HashMap<String, f64>,
}

fn launch(
    executable: &Executable,
    timeout: Duration,
) -> impl Fn(&[String], &[(&str, &std::ffi::OsStr)]) -> Result<String> {
    move |arguments, variables| {
        let mut command = executable.command();
        process::system::without_aslr(command.args(arguments).envs(variables.iter().copied()));
        let output = process::run(&mut command, Some(timeout))?;
        ensure!(output.exit.success(), Fault::new(format!("the benchmark {}", output.exit), output.tail()));
        output.stdout.text()
    }
}

impl<H: Harness> Launches<H> {
    pub fn new(harness: H, randomiser: Randomiser, settings: Settings) -> Self {
        Launches { harness, randomiser, settings, rough: HashMap::new() }
    }

    /// `None` after a fault, which is recorded.
    fn time(
        &self,
        executable: &Executable,
        side: Side,
        benchmark: &str,
        length: Duration,
        found: &mut Findings,
    ) -> Result<Option<Timing>> {
        let request = Request { benchmark, length, rough: self.rough.get(benchmark).copied() };
        let timing = self.harness.time(&launch(executable, self.settings.criteria.timeout), request);
        process::check_interrupt()?;
        Ok(timing.map_err(|error| found.fail(Fault::from_error(error).on(side).in_benchmark(benchmark))).ok())
    }

    fn pair(
        &self,
        sides: &Sides<Executable>,
        leader: Side,
        benchmark: &str,
        length: Duration,
        found: &mut Findings,
    ) -> Result<Option<Sides<Timing>>> {
        let Some(led) = self.time(&sides[leader], leader, benchmark, length, found)? else { return Ok(None) };
        let followed = self.time(&sides[leader.other()], leader.other(), benchmark, length, found)?;
        Ok(followed.map(|followed| Sides::new(|side| if side == leader { led } else { followed })))
    }
}

impl<H: Harness> Runner for Launches<H> {
    fn survey(&mut self, found: &mut Findings) -> Result<Sides<Vec<Listed>>> {
        let listed = Sides::try_new(|side| -> Result<Vec<Listed>> {
            let executable = &self.randomiser.sides[side];
            let names = self.harness.list(&launch(executable, self.settings.criteria.timeout)).on_side(side)?;
            let selected = names.into_iter().filter(|name| self.settings.criteria.selects(name));
            selected
                .map(|name| {
                    Ok(Listed {
                        time: self.time(executable, side, &name, SHORT, found)?.map(|timing| timing.median),
                        name,
                    })
                })
                .collect()
        })?;
        self.rough = listed
            .off
            .iter()
            .chain(&listed.on)
            .filter_map(|listed| Some((listed.name.clone(), listed.time?)))
            .collect();
        Ok(listed)
    }

    fn prepare(&mut self, benchmarks: &[String], found: &mut Findings) -> Result<Option<Blocks>> {
        let others = self.settings.criteria.metrics.named.iter().filter(|metric| {
            !matches!(
                metric,
                Metric::Time
                    | Metric::CodeSize
                    | Metric::TypeSize
                    | Metric::BuildTime
                    | Metric::MaxRss
                    | Metric::Figure(_)
            )
        });
        for benchmark in benchmarks {
            found.lack(
                Some(benchmark),
                others.clone().cloned(),
                "only time can be had from this harness. Measure it as a whole program with --run",
            );
        }
        if !self.settings.wants(&Metric::Time) {
            return Ok(None);
        }
        found.note(None, None, H::NOTE);
        let (harness, timeout) = (&self.harness, self.settings.criteria.timeout);
        let lists = |draw: &crate::layout::Draw| {
            Sides::try_new(|side| harness.list(&launch(&draw.sides[side], timeout))).map(drop)
        };
        Ok(Some(Blocks { strata: self.randomiser.match_layouts(lists, found)?, long: true }))
    }

    fn count(&mut self, _: &[String], _: &mut Findings) -> Result<()> {
        Ok(())
    }

    fn linking(&self) -> Duration {
        self.randomiser.linking
    }

    fn block(&mut self, block: Block, benchmarks: &[String], found: &mut Findings) -> Result<()> {
        let mut draw = self.randomiser.draw(block)?;
        draw.stir_by_preload(&self.settings.scratch);
        'benchmarks: for benchmark in benchmarks {
            if let Block::Long(_) = block {
                if let Some(pair) = self.pair(&draw.sides, draw.first, benchmark, LONG, found)? {
                    found.add(
                        benchmark,
                        Metric::Time,
                        Values::LongAverages {
                            median: pair.map(|timing| timing.median),
                            mean: pair.map(|timing| timing.mean),
                        },
                    );
                }
                continue;
            }
            let mut pairs = Vec::new();
            for leader in [draw.first, draw.first.other()].into_iter().cycle().take(PAIRS) {
                let Some(pair) = self.pair(&draw.sides, leader, benchmark, SHORT, found)? else { continue 'benchmarks };
                pairs.push(pair.map(|timing| timing.median));
            }
            found.add(benchmark, Metric::Time, Values::Pairs(pairs));
        }
        Ok(())
    }
}

impl Timing {
    /// From the time an iteration of each of one or more samples of equal size.
    fn of(samples: &[f64]) -> Result<Timing> {
        ensure!(!samples.is_empty(), "the harness reported no time for it");
        Ok(Timing { median: crate::stats::median(samples), mean: samples.iter().sum::<f64>() / samples.len() as f64 })
    }
}

//! C++ benchmarks written with Google Benchmark.
//!
//! Its loop is compiled into the benchmark, so it cannot take the probe. Instead each launch makes many short
//! repetitions of one benchmark, and where that is sound the two sides take turns, a repetition each.

mod launch;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{Caveat, Instrument, Metric, Side, Sides};

use self::launch::{Benchmark, Launcher, Order, Outcome, Repetitions};
use super::{BlockRequest, Design, Harness, Listed, Listing, Prepared, Runner, Settings, in_order, paired};
use crate::binary::holds;
use crate::executable::{Executable, Role};
use crate::fault::{Fault, OnSide};
use crate::layout::{Draw, Randomiser};
use crate::observation::{Block, Label, Observation, Values};
use crate::process;
use crate::stats::{Centre, median};

/// An executable calls one of these in a shared library, or holds this option of the static one.
const MARKS: [&str; 3] =
    ["_ZN9benchmark22RunSpecifiedBenchmarks", "_ZN9benchmark5State16StartKeepRunning", "benchmark_list_tests"];

pub const HARNESS: Harness = Harness {
    name: "google-benchmark",
    recognises: |executable| executable.role == Role::Program && MARKS.iter().any(|mark| holds(&executable.path, mark)),
    instruments: &[Instrument::Clock],
    open: |randomiser, settings| {
        let launcher = Launcher::new(&settings.scratch, settings.criteria.timeout);
        Box::new(Google { randomiser, settings, launcher, surveyed: Sides::default(), paces: HashMap::new() })
    },
};

/// Few interrupts hit a repetition this short.
const SHORTEST: Duration = Duration::from_micros(100);
/// Repetitions that run alone are at least this long, and those that take turns at most, or the kernel would step in.
const ALONE: Duration = Duration::from_millis(1);
const SHORT_BLOCK: Duration = Duration::from_millis(3);
const LONG_BLOCK: Duration = Duration::from_millis(250);
/// Every repetition sets up afresh, which may take this many times its length.
const SET_UP_ALLOWANCE: u32 = 4;
/// Turns disturb a benchmark if they move its time by more than this share.
const TOLERANCE: f64 = 0.1;

struct Google {
    randomiser: Randomiser,
    settings: Settings,
    launcher: Launcher,
    surveyed: Sides<HashMap<String, Surveyed>>,
    /// Each is chosen in its benchmark's first block.
    paces: HashMap<String, Pace>,
}

/// A benchmark as one side's listing found it.
struct Surveyed {
    benchmark: Benchmark,
    iteration: Duration,
    /// What a repetition takes beyond its timed region.
    set_up: Duration,
    is_threaded: bool,
}

#[derive(Clone, Copy, Debug)]
struct Pace {
    repetition: Duration,
    takes_turns: bool,
}

impl Pace {
    fn order(self, block: Duration) -> Order {
        Order { length: self.repetition, repetitions: block.div_duration_f64(self.repetition).max(2.0) as usize }
    }
}

impl Google {
    fn survey(&self, side: Side, benchmark: Benchmark) -> Result<Outcome<Surveyed>> {
        let timed = |repetitions| -> Result<(Outcome, Duration)> {
            let (started, order) = (Instant::now(), Order { length: SHORTEST, repetitions });
            Ok((self.launcher.alone(&self.randomiser.sides[side], side, &benchmark, order)?, started.elapsed()))
        };
        let (few, took) = match timed(2)? {
            (Outcome::Skipped(message), _) => return Ok(Outcome::Skipped(message)),
            (Outcome::Timed(repetitions), took) => (repetitions, took),
        };
        // A launch that is quick is mostly start-up, which a second one with more repetitions takes out.
        let each = if took > LONG_BLOCK { took / 4 } else { timed(18)?.1.saturating_sub(took) / 16 };
        let iteration = Duration::from_secs_f64(median(&few.times) / 1e9);
        let set_up = each.saturating_sub(iteration.max(SHORTEST));
        Ok(Outcome::Timed(Surveyed { benchmark, iteration, set_up, is_threaded: few.is_threaded }))
    }

    fn alone(&self, sides: &Sides<Executable>, side: Side, name: &str, order: Order) -> Result<Repetitions> {
        self.launcher.alone(&sides[side], side, &self.surveyed[side][name].benchmark, order)?.timed().on_side(side)
    }

    fn both(&self, draw: &Draw, name: &str, pace: Pace, block: Duration) -> Result<Sides<Repetitions>> {
        let order = pace.order(block);
        if !pace.takes_turns {
            return in_order(draw.first, |side| self.alone(&draw.sides, side, name, order));
        }
        self.launcher.in_turns(draw, Sides::new(|side| &self.surveyed[side][name].benchmark), order)
    }

    fn choose_pace(&self, draw: &Draw, name: &str) -> Result<Pace> {
        let surveyed = Sides::new(|side| &self.surveyed[side][name]);
        let least = |side: &Surveyed| side.iteration.max(side.set_up / SET_UP_ALLOWANCE);
        let repetition = least(surveyed.off).max(least(surveyed.on)).max(SHORTEST);
        let (alone, turns) =
            (Pace { repetition: repetition.max(ALONE), takes_turns: false }, Pace { repetition, takes_turns: true });
        if repetition > ALONE || surveyed.off.is_threaded || surveyed.on.is_threaded || !self.launcher.can_take_turns()
        {
            return Ok(alone);
        }
        let typical = |pace| -> Result<Sides<f64>> {
            Ok(self.both(draw, name, pace, SHORT_BLOCK)?.map(|repetitions| median(&repetitions.times)))
        };
        // The machine's speed varies too, so only a gap that stays counts. Two copies may also fail to run at once.
        for _ in 0..3 {
            let Ok(in_turns) = typical(turns) else { break };
            let by_itself = typical(alone)?;
            if Side::BOTH.into_iter().all(|side| in_turns[side] / by_itself[side] < 1.0 + TOLERANCE) {
                return Ok(turns);
            }
        }
        Ok(alone)
    }

    fn measure(&mut self, draw: &Draw, block: Block, name: &str) -> Result<Vec<Observation>> {
        let mut observed = Vec::new();
        if !self.paces.contains_key(name) {
            let pace = self.choose_pace(draw, name)?;
            log::info!("{name} gets {pace:?}");
            self.paces.insert(name.to_owned(), pace);
            observed.extend(
                (!pace.takes_turns)
                    .then(|| Observation::caveat(Some(name), None, Caveat::WholeLaunches("Google Benchmark"))),
            );
        }
        let Sides { off, on } =
            self.both(draw, name, self.paces[name], if block.is_long() { LONG_BLOCK } else { SHORT_BLOCK })?;
        let label = Label::new(name, Metric::Time);
        let pairs = paired(Sides { off: &off.times, on: &on.times });
        observed.push(match (block, off.mean.zip(on.mean)) {
            (Block::Long(_), Some((off_mean, on_mean))) => {
                let median = Sides { off: off.times[0], on: on.times[0] };
                block.sample(label, Values::LongAverages { median, mean: Sides { off: off_mean, on: on_mean } })
            }
            _ => block.pairs(label, pairs),
        });
        Ok(observed)
    }
}

impl Runner for Google {
    fn list(&mut self, side: Side) -> Result<Listing> {
        let mut listing = Listing::default();
        for benchmark in self.launcher.list(&self.randomiser.sides[side])? {
            let name = benchmark.title();
            if !self.settings.criteria.selects(&name) {
                listing.filtered_out.push(name);
                continue;
            }
            let surveyed = self.survey(side, benchmark);
            process::check_interrupt()?;
            match surveyed {
                Ok(Outcome::Timed(surveyed)) => {
                    listing.benchmarks.push(Listed::new(&name, Some(surveyed.iteration.as_secs_f64() * 1e9)));
                    self.surveyed[side].insert(name, surveyed);
                }
                Ok(Outcome::Skipped(message)) => listing.observed.push(Observation::Warning(format!(
                    "`{name}` was skipped {}: {message}",
                    self.settings.on_side[side]
                ))),
                Err(error) => {
                    listing.faults.push(Fault::from_error(error).on(side).in_benchmark(&name));
                    listing.benchmarks.push(Listed::new(&name, None));
                }
            }
        }
        Ok(listing)
    }

    fn prepare(&mut self, _: &[String]) -> Result<Prepared> {
        if !self.settings.wants(&Metric::Time) {
            return Ok(Prepared::default());
        }
        let launcher = &self.launcher;
        let observed =
            self.randomiser.match_layouts(|draw| Sides::try_new(|side| launcher.list(&draw.sides[side])).map(drop))?;
        Ok(Prepared { design: Some(Design { strata: self.randomiser.strata(), centre: Centre::Trimmed }), observed })
    }

    fn block(&mut self, request: BlockRequest<'_>) -> Result<Vec<Observation>> {
        let mut draw = self.randomiser.draw(request.block)?;
        draw.stir_by_preload(&self.settings.scratch);
        let failure = |error, name: &str| Observation::Failure(Fault::from_error(error).in_benchmark(name));
        let mut observed = Vec::new();
        for name in request.benchmarks.iter().take_while(|_| !request.is_late()) {
            observed
                .extend(self.measure(&draw, request.block, name).unwrap_or_else(|error| vec![failure(error, name)]));
        }
        for side in Side::BOTH {
            for name in request.one_sided[side].iter().take_while(|_| !request.is_late()) {
                let pace = Pace { repetition: self.surveyed[side][name].iteration.max(ALONE), takes_turns: false };
                observed.push(match self.alone(&draw.sides, side, name, pace.order(SHORT_BLOCK)) {
                    Ok(repetitions) => request.block.one_sided(name, side, repetitions.times),
                    Err(error) => failure(error, name),
                });
            }
        }
        Ok(observed)
    }

    fn laying_out(&self) -> Duration {
        self.randomiser.laying_out
    }
}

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
use super::{
    BlockRequest, Design, Harness, LAUNCH_LENGTH, Listed, Listing, Prepared, Runner, SET_UP_ALLOWANCE, Settings,
    WatchRequest, in_order, is_late, paired,
};
use crate::executable::{Executable, Role, paired_name};
use crate::fault::{Fault, OnSide, unless_sporadic};
use crate::observation::{Block, Label, Observation};
use crate::randomiser::{Draw, Randomiser};
use judge::ladder::{self, Misreading, Rung, Trial};
use judge::{Centre, Stretch, median};
use layout::binary::holds;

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
    /// The shortest repetition that it can have, and that is worth its set-up.
    least: Duration,
    is_threaded: bool,
}

#[derive(Clone, Copy, Debug)]
struct Pace {
    repetition: Duration,
    takes_turns: bool,
}

impl Pace {
    /// One after the other, for a benchmark whose repetitions cannot be shorter than `least`.
    fn alone(least: Duration) -> Pace {
        Pace { repetition: least.max(Rung::Long.length()), takes_turns: false }
    }

    fn order(self, length: Duration) -> Order {
        Order { length: self.repetition, repetitions: length.div_duration_f64(self.repetition).max(2.0) as usize }
    }
}

impl Google {
    fn survey(&self, side: Side, benchmark: Benchmark) -> Result<Outcome<Surveyed>> {
        let timed = |repetitions| -> Result<(Outcome, Duration)> {
            let (started, order) = (Instant::now(), Order { length: Rung::Short.length(), repetitions });
            Ok((self.launcher.alone(&self.randomiser.sides[side], side, &benchmark, order)?, started.elapsed()))
        };
        let (few, took) = match timed(2)? {
            (Outcome::Skipped(message), _) => return Ok(Outcome::Skipped(message)),
            (Outcome::Timed(repetitions), took) => (repetitions, took),
        };
        // A launch that is quick is mostly start-up, which a second one with more repetitions takes out.
        let each = if took > Rung::Longest.length() * 16 { took / 4 } else { timed(18)?.1.saturating_sub(took) / 16 };
        let iteration = Duration::from_secs_f64(median(&few.times) / 1e9);
        let least = iteration.mul_f64(benchmark.setting("iterations").unwrap_or(1.0)).max(Rung::Short.length());
        let least = least.max(each.saturating_sub(least) / SET_UP_ALLOWANCE);
        Ok(Outcome::Timed(Surveyed { benchmark, iteration, least, is_threaded: few.is_threaded }))
    }

    fn alone(&self, sides: &Sides<Executable>, side: Side, name: &str, order: Order) -> Result<Repetitions> {
        self.launcher.alone(&sides[side], side, &self.surveyed[side][name].benchmark, order)?.timed().on_side(side)
    }

    fn both(&self, draw: &Draw, name: &str, takes_turns: bool, order: Order) -> Result<Sides<Repetitions>> {
        if !takes_turns {
            return in_order(draw.first, |side| self.alone(&draw.sides, side, name, order));
        }
        self.launcher.in_turns(draw, Sides::new(|side| &self.surveyed[side][name].benchmark), order)
    }

    fn launch(&self, draw: &Draw, name: &str, pace: Pace) -> Result<Sides<Repetitions>> {
        self.both(draw, name, pace.takes_turns, pace.order(LAUNCH_LENGTH))
    }

    fn choose_pace(&self, draw: &Draw, name: &str) -> Result<Pace> {
        let Sides { off, on } = Sides::new(|side| &self.surveyed[side][name]);
        let repetition = off.least.max(on.least);
        // The kernel would step into a longer turn.
        let may_take_turns = repetition <= Rung::Long.length() / 2
            && !off.is_threaded
            && !on.is_threaded
            && self.launcher.can_take_turns();
        let turns = may_take_turns.then_some(Pace { repetition, takes_turns: true });
        let [alone, longest, plain] = [Duration::ZERO, Rung::Longest.length(), on.benchmark.min_time()]
            .map(|length| Pace::alone(repetition.max(length)));
        let typical = |pace| self.launch(draw, name, pace).map(|both| both.map(|side| median(&side.times)));
        // Each repetition sets up afresh, and a short one can overstate what that leaves to its first iterations.
        for (pace, control) in turns.into_iter().chain([alone]).map(|pace| (pace, longest)).chain([(longest, plain)]) {
            // Two copies may always fail to run at once, which is the error `None`.
            let trial =
                || Ok(Trial { control: typical(control)?, rung: unless_sporadic(|| typical(pace))?.or(Err(None))? });
            if pace.repetition >= control.repetition
                || ladder::reads_alike(&Misreading::BY_CACHES, trial)
                    .or_else(|error: Option<_>| error.map_or(Ok(false), Err))?
            {
                return Ok(pace);
            }
        }
        Ok(plain)
    }

    fn set_pace(&mut self, name: &str, pace: Pace) -> Option<Observation> {
        log::info!("{name} gets {pace:?}");
        self.paces.insert(name.to_owned(), pace);
        (!pace.takes_turns).then(|| Observation::caveat(Some(name), None, Caveat::WholeLaunches("Google Benchmark")))
    }

    fn measure(&mut self, draw: &Draw, block: Block, name: &str) -> Result<Vec<Observation>> {
        let caveat =
            if self.paces.contains_key(name) { None } else { self.set_pace(name, self.choose_pace(draw, name)?) };
        let Sides { off, on } = self.launch(draw, name, self.paces[name])?;
        let pairs = paired(Sides { off: &off.times, on: &on.times });
        Ok(caveat.into_iter().chain([block.pairs(Label::new(name, Metric::Time), pairs)]).collect())
    }

    fn watch_on(&mut self, draw: &Draw, request: WatchRequest<'_>) -> Result<Vec<Observation>> {
        let (name, pace) = (request.benchmark, self.paces[request.benchmark]);
        let whole = self.watch_length(name);
        let length = request.affordable(whole);
        let both = self.both(draw, name, pace.takes_turns, pace.order(length))?;
        let (pairs, means) = (paired(both.map(|side| &side.times[..])), both.map(Repetitions::mean));
        let stretches = match pairs[..] {
            [typical] => vec![Stretch { typical, mean: means }],
            _ => Stretch::cut(&pairs, (pairs.len() as f64 * LAUNCH_LENGTH.div_duration_f64(length)) as usize),
        };
        let limit = self.settings.criteria.budgets.limit(&Metric::Time, name);
        let may_pass = length == whole && limit.is_some_and(|limit| means.on - means.off <= limit.allowed(means.off));
        // Each repetition calls the function afresh, so only those of the source's own length show what builds up in it.
        let plain = Order { length: self.surveyed.on[name].benchmark.min_time().min(whole), repetitions: 1 };
        let trial =
            || anyhow::Ok(Trial { rung: means, control: self.both(draw, name, false, plain)?.map(Repetitions::mean) });
        if may_pass && pace.repetition < plain.length && !ladder::reads_alike(&[Misreading::MissesCost], trial)? {
            let caveat = self.set_pace(name, Pace::alone(plain.length));
            return Ok([Observation::Restart(name.to_owned())].into_iter().chain(caveat).collect());
        }
        Ok(vec![request.sample(Metric::Time, stretches, length == whole)])
    }
}

fn failure(error: anyhow::Error, name: &str) -> Observation {
    Observation::Failure(Fault::from_error(error).in_benchmark(name))
}

impl Runner for Google {
    fn list(&mut self, side: Side) -> Result<Listing> {
        let mut listing = Listing::default();
        for benchmark in self.launcher.list(&self.randomiser.sides[side])? {
            let name = paired_name(&self.randomiser.sides[side].pairs, &benchmark.title());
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
        let draw = self.randomiser.draw_stirred(request.block, &self.settings.scratch)?;
        let mut observed = Vec::new();
        for name in request.benchmarks.iter().take_while(|_| !is_late(request.deadline)) {
            observed
                .extend(self.measure(&draw, request.block, name).unwrap_or_else(|error| vec![failure(error, name)]));
        }
        for side in Side::BOTH {
            for name in request.one_sided[side].iter().take_while(|_| !is_late(request.deadline)) {
                let pace = Pace::alone(self.surveyed[side][name].least);
                observed.push(match self.alone(&draw.sides, side, name, pace.order(LAUNCH_LENGTH)) {
                    Ok(repetitions) => request.block.one_sided(name, side, repetitions.times),
                    Err(error) => failure(error, name),
                });
            }
        }
        Ok(observed)
    }

    fn watch(&mut self, request: WatchRequest<'_>) -> Result<Vec<Observation>> {
        let draw = self.randomiser.draw_stirred(request.block, &self.settings.scratch)?;
        Ok(self.watch_on(&draw, request).unwrap_or_else(|error| vec![failure(error, request.benchmark)]))
    }

    fn watch_length(&self, name: &str) -> Duration {
        self.settings.watch_length(self.surveyed.on.get(name).map_or(Duration::ZERO, |it| it.benchmark.plain_run()))
    }

    fn sides(&mut self) -> Option<&mut Sides<Executable>> {
        Some(&mut self.randomiser.sides)
    }

    fn laying_out(&self) -> Duration {
        self.randomiser.laying_out
    }
}

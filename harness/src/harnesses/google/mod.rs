//! C++ benchmarks written with Google Benchmark.
//!
//! Its loop is compiled into the benchmark, so it cannot take the probe. Instead each launch makes many short
//! repetitions of one benchmark, and where that is sound the two sides take turns, a repetition each.

mod benchmark;
mod counting;
mod launch;
mod pace;
mod suite;
mod survey;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{Caveat, Instrument, Metric, Side, Sides};

use self::benchmark::Clock;
use self::launch::{Launched, Launcher, Outcome, OwnMain};
use self::pace::Pace;
use self::suite::Suite;
use self::survey::{Subject, Surveyed};
use super::peaks::Peaks;
use super::{
    BlockRequest, Design, Harness, LAUNCH_LENGTH, Listed, Listing, Prepared, Runner, Settings, WatchRequest, failure,
    in_order, is_late, paired, printed,
};
use crate::executable::{Executable, Role, paired_name};
use crate::fault::{Fault, OnSide, unless_sporadic};
use crate::observation::{Block, Concurrency, Label, Observation};
use crate::plan::budget::NOTABLE_BYTES;
use crate::plan::budget::own_measurement;
use crate::randomiser::{Draw, Randomiser};
use import::google::measures_process;
use judge::ladder::{self, Misreading, Trial};
use judge::{Centre, Stretch};
use layout::binary::holds;
use probe::slots::Slot;

/// An executable calls one of these in a shared library, or holds this option of the static one.
const MARKS: [&str; 3] =
    ["_ZN9benchmark22RunSpecifiedBenchmarks", "_ZN9benchmark5State16StartKeepRunning", "benchmark_list_tests"];

pub const HARNESS: Harness = Harness {
    name: "google-benchmark",
    recognises: |executable| executable.role == Role::Program && MARKS.iter().any(|mark| holds(&executable.path, mark)),
    instruments: &[
        Instrument::Clock,
        Instrument::Usage,
        Instrument::PeakMemory,
        Instrument::Callgrind,
        Instrument::Heap,
        Instrument::Retention,
    ],
    open: |randomiser, settings| {
        let (launcher, (surveyed, suite, paces)) =
            (Launcher::new(&settings.scratch, settings.criteria.timeout), Default::default());
        Box::new(Google { randomiser, settings, launcher, surveyed, suite, paces, has_own_main: false })
    },
};

/// For a `main` that cannot be steered. Each launch is the whole suite, as it was given.
const WHOLE_SUITE: Harness = Harness {
    name: HARNESS.name,
    open: |randomiser, settings| printed::open(randomiser, settings, Some("BENCHMARK_OUT")),
    ..printed::HARNESS
};

struct Google {
    randomiser: Randomiser,
    settings: Settings,
    launcher: Launcher,
    surveyed: Sides<HashMap<String, Surveyed>>,
    suite: Suite,
    /// Each is chosen in its benchmark's first block.
    paces: HashMap<String, Pace>,
    has_own_main: bool,
}

impl Google {
    fn subject<'a>(&'a self, executable: &'a Executable, side: Side, name: &str) -> Subject<'a> {
        Subject { launcher: &self.launcher, executable, side, benchmark: &self.surveyed[side][name].benchmark }
    }

    /// A launch of each side, whose loops take this `length`.
    fn both(&self, draw: &Draw, name: &str, pace: Pace, length: Duration) -> Result<Sides<Launched>> {
        let (order, benchmarks) = (pace.order(length), Sides::new(|side| &self.surveyed[side][name].benchmark));
        let both = match pace.takes_turns {
            true => self.launcher.in_turns(draw, benchmarks, &order)?,
            false => in_order(draw.first, |side| {
                let order = if pace.follows_others { &self.suite.up_to(side, name, &order) } else { &order };
                self.subject(&draw.sides[side], side, name).launch(order).on_side(side)
            })?,
        };
        // On a busy machine, waiting for a core can be most of the real time. Both sides must go by one clock.
        let goes_by_cpu = benchmarks.on.clock() != Clock::Manual && both.off.never_waited() && both.on.never_waited();
        Ok(if goes_by_cpu { both.map(Launched::on_core) } else { both })
    }

    /// The CPU time of a whole process, where its author has asked for that, has the budget of time.
    fn figures(&self, name: &str) -> Option<Metric> {
        (measures_process(name) && self.settings.wants(&Metric::Time)).then(own_measurement)
    }

    fn set_pace(&mut self, name: &str, pace: Pace) -> Vec<Observation> {
        log::info!("{name} gets {pace:?}");
        self.paces.insert(name.to_owned(), pace);
        let caveat =
            if pace.repetition.is_some() { Caveat::WholeLaunches("Google Benchmark") } else { Caveat::SetCount };
        let caveat = (!pace.takes_turns).then(|| Observation::caveat(Some(name), Some(Metric::Time), caveat));
        caveat
            .into_iter()
            .chain(pace.is_threaded.then(|| Observation::Concurrent(name.to_owned(), Concurrency::Threads)))
            .collect()
    }

    fn restart(&mut self, name: &str, pace: Pace) -> Vec<Observation> {
        [Observation::Restart(name.to_owned())].into_iter().chain(self.set_pace(name, pace)).collect()
    }

    fn measure(&mut self, draw: &Draw, block: Block, name: &str) -> Result<Vec<Observation>> {
        let mut observed =
            if self.paces.contains_key(name) { Vec::new() } else { self.set_pace(name, self.choose_pace(draw, name)?) };
        let pace = self.paces[name];
        let (both, is_whole) = (self.both(draw, name, pace, LAUNCH_LENGTH)?, pace.repetition.is_none());
        let peaks = both.map(|launched| Some(launched.slot(Slot::Resident) as f64));
        observed.extend(self.settings.wants(&Metric::MaxRss).then(|| super::resident(block, name, peaks)));
        let is_wanted =
            |metric: &Metric| self.settings.wants(metric) || (pace.is_threaded && *metric == Metric::CpuTime);
        for metric in [Metric::Time, Metric::CpuTime].into_iter().filter(is_wanted).chain(self.figures(name)) {
            let times = both.map(|side| side.of(&metric));
            let pairs =
                if is_whole { vec![times.map(|side| side.mean)] } else { paired(times.map(|side| &side.each[..])) };
            observed.push(
                block
                    .pairs(Label { unit: Metric::Time.unit(), ..Label::new(name, metric) }, pairs)
                    .whole_if(|_| is_whole),
            );
        }
        Ok(observed)
    }

    fn watch_on(&mut self, draw: &Draw, request: WatchRequest<'_>) -> Result<Vec<Observation>> {
        let (name, pace) = (request.benchmark, self.paces[request.benchmark]);
        let whole = self.watch_length(name);
        let length = request.affordable(whole);
        let is_as_written = pace.is_mostly_untimed() && length == whole && self.settings.criteria.watch.is_none();
        let both = self.both(draw, name, if is_as_written { pace.as_written() } else { pace }, length)?;
        let means = |both: &Sides<Launched>, metric: &Metric| both.map(|side| side.of(metric).mean);
        let (times, limit) = (means(&both, &Metric::Time), self.settings.criteria.budgets.limit(&Metric::Time, name));
        let may_pass = length == whole && limit.is_some_and(|limit| times.on - times.off <= limit.allowed(times.off));
        // Each repetition calls the function afresh, so only those of the source's own length show what builds up in it.
        let plain = pace.alone(self.surveyed.on[name].benchmark.min_time().mul_f64(pace.stretch).min(whole));
        let control = || self.both(draw, name, plain, Duration::ZERO);
        let trial = || anyhow::Ok(Trial { rung: times, control: means(&control()?, &Metric::Time) });
        if may_pass
            && !is_as_written
            && pace.repetition < plain.repetition
            && !ladder::reads_alike(&[Misreading::MissesCost], trial)?
        {
            return Ok(self.restart(name, plain));
        }
        if may_pass && !pace.follows_others && !self.stands_alone(draw, name, times)? {
            return Ok(self.restart(name, pace.after_others()));
        }
        let sample = |metric: &Metric| {
            let pairs = paired(both.map(|side| &side.of(metric).each[..]));
            let stretches = match pairs[..] {
                [typical] => vec![Stretch { typical, mean: means(&both, metric) }],
                // Such a run has no start that is like a block's launch.
                _ if is_as_written => vec![Stretch::new(&pairs, &pairs)],
                _ => Stretch::cut(&pairs, (pairs.len() as f64 * LAUNCH_LENGTH.div_duration_f64(length)) as usize),
            };
            request.sample(metric.clone(), stretches, length == whole)
        };
        let resident = |both: &Sides<Launched>| both.map(|launched| launched.slot(Slot::Resident) as f64);
        let (late, mut observed) = (resident(&both), request.metrics.iter().map(sample).collect::<Vec<_>>());
        if late.on - late.off > NOTABLE_BYTES {
            let early = resident(&self.both(draw, name, pace, LAUNCH_LENGTH)?);
            let again = || Ok(Peaks { early, late: resident(&self.both(draw, name, pace, length)?) });
            observed.extend(Peaks { early, late }.confirmed(&self.settings, request, again)?);
        }
        Ok(observed)
    }
}

impl Runner for Google {
    fn list(&mut self, side: Side) -> Result<Listing> {
        let (mut listing, executable) = (Listing::default(), &self.randomiser.sides[side]);
        // A `main` may refuse the options that list its benchmarks. If it fails without them too, that shows later.
        let listed = unless_sporadic(|| self.launcher.list(executable))?;
        self.has_own_main |= listed.is_err();
        for benchmark in listed.unwrap_or_default() {
            let name = paired_name(&executable.pairs, &benchmark.title());
            if self.has_own_main || !self.settings.criteria.selects(&name) {
                listing.filtered_out.push(name);
                continue;
            }
            let surveyed = Subject { launcher: &self.launcher, executable, side, benchmark: &benchmark }.survey();
            process::check_interrupt()?;
            self.suite.members[side].extend(surveyed.is_ok().then(|| (name.clone(), benchmark.clone())));
            match surveyed {
                Ok(Outcome::Timed(surveyed)) => {
                    let listed = Listed::new(&name, Some(surveyed.iteration.as_secs_f64() * 1e9));
                    listing.benchmarks.push(Listed { figures: Vec::from_iter(self.figures(&name)), ..listed });
                    self.surveyed[side].insert(name, surveyed);
                }
                Ok(Outcome::Skipped(message)) => listing.observed.push(self.settings.skipped(&name, side, &message)),
                Err(error) if error.is::<OwnMain>() => self.has_own_main = true,
                Err(error) => {
                    listing.faults.push(Fault::from_error(error).on(side).in_benchmark(&name));
                    listing.benchmarks.push(Listed::new(&name, None));
                }
            }
        }
        self.suite.is_whole[side] = listing.filtered_out.is_empty() && listing.faults.is_empty();
        Ok(listing)
    }

    fn successor(&self) -> Option<&'static Harness> {
        self.has_own_main.then_some(&WHOLE_SUITE)
    }

    fn prepare(&mut self, _: &[String]) -> Result<Prepared> {
        let lacking = self.settings.wanted(Instrument::Usage).into_iter().filter(|metric| *metric != Metric::CpuTime);
        let mut observed = vec![Observation::unavailable(None, lacking, "Google Benchmark does not report it")];
        if ![Metric::Time, Metric::CpuTime, Metric::MaxRss].iter().any(|metric| self.settings.wants(metric)) {
            return Ok(Prepared { design: None, observed });
        }
        let launcher = &self.launcher;
        observed.extend(
            self.randomiser.match_layouts(|draw| Sides::try_new(|side| launcher.list(&draw.sides[side])).map(drop))?,
        );
        Ok(Prepared { design: Some(Design::new(&self.randomiser, Centre::Trimmed)), observed })
    }

    fn count(&mut self, benchmarks: &[String]) -> Result<Vec<Observation>> {
        self.count_all(benchmarks)
    }

    fn block(&mut self, request: BlockRequest<'_>) -> Result<Vec<Observation>> {
        let draw = self.randomiser.draw_stirred(request.block)?;
        let mut observed = Vec::new();
        for name in request.benchmarks.iter().take_while(|_| !is_late(request.deadline)) {
            observed.extend(self.measure(&draw, request.block, name).unwrap_or_else(|error| failure(error, name)));
        }
        for side in Side::BOTH {
            for name in request.one_sided[side].iter().take_while(|_| !is_late(request.deadline)) {
                let pace = Pace::least(Sides::new(|_| &self.surveyed[side][name])).alone(Duration::ZERO);
                observed.extend(
                    match self.subject(&draw.sides[side], side, name).launch(&pace.order(LAUNCH_LENGTH)).on_side(side) {
                        Ok(launched) => {
                            vec![request.block.one_sided(name, side, launched.of(&Metric::Time).each.clone())]
                        }
                        Err(error) => failure(error, name),
                    },
                );
            }
        }
        Ok(observed)
    }

    fn watch(&mut self, request: WatchRequest<'_>) -> Result<Vec<Observation>> {
        let draw = self.randomiser.draw_stirred(request.block)?;
        Ok(self.watch_on(&draw, request).unwrap_or_else(|error| failure(error, request.benchmark)))
    }

    fn watch_length(&self, name: &str) -> Duration {
        let plain_run = |found: &Surveyed| found.benchmark.plain_run().mul_f64(found.stretch);
        self.settings.watch_length(self.surveyed.on.get(name).map_or(Duration::ZERO, plain_run))
    }

    fn sides(&mut self) -> Option<&mut Sides<Executable>> {
        Some(&mut self.randomiser.sides)
    }

    fn laying_out(&self) -> Duration {
        self.randomiser.laying_out
    }
}

//! What is counted or sampled through the probe in launches of its own: instructions, the heap, and time by function.

use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{Caveat, Metric, Side, Sides};

use super::Probed;
use super::interleave::Interleaver;
use super::registry::Route;
use super::session::Sessions;
use super::session::Start;
use super::survey::Surveyed;
use crate::executable::Role;
use crate::instruments::attribution;
use crate::instruments::callgrind::{self, Callgrind, Reach, SLOWEST_ITERATION};
use crate::instruments::profile::{Code, Profile};
use crate::instruments::repeat::{self, round_down};
use crate::instruments::sampling::{self, Sampler};
use crate::observation::{Block, Observation};
use judge::ladder::Rung;
use probe::protocol::{Mode, SetCount, Style};
use process::accounts;

/// The instructions that a counted batch should stay under, unless one iteration has more.
const BATCH_INSTRUCTIONS: f64 = 3e6;
/// By default, Callgrind is spared a command, such as pytest, that takes longer to reach its first benchmark.
const SLOWEST_START_UP: Duration = Duration::from_secs(2);
const SAMPLED_PAIRS: usize = 10;

/// The nanoseconds of the least that can be run on the slower side: an iteration, or all of a set count.
fn slower(surveyed: &Sides<Surveyed>) -> f64 {
    let Sides { off, on } = surveyed.map(|side| side.rough.wall * side.set.map_or(1, SetCount::iterations) as f64);
    off.max(on)
}

/// Has both sides run an iteration, if they have one to spare. Under Valgrind that can take a second, so they do it at once.
pub(super) fn warm_up(pair: &mut Sessions, surveyed: &Sides<Surveyed>) -> Result<()> {
    Sides::try_new(|side| pair[side].begin_batch(Mode::Time, surveyed[side].set.map_or(1, |_| 0)))?;
    Sides::try_new(|side| pair[side].end_batch()).map(drop)
}

/// The iterations that fit in a batch on the ladder's last rung.
pub(super) fn longest_batch(surveyed: &Sides<Surveyed>) -> f64 {
    Rung::Longest.length().as_nanos() as f64 / slower(surveyed)
}

fn starts_children(surveyed: &Sides<Surveyed>) -> bool {
    surveyed.off.rough.starts_children || surveyed.on.rough.starts_children
}

/// The descendants that outlive a batch, each with its CPU time. What they do is in no count.
struct Elsewhere(Vec<(i32, f64)>);

impl Elsewhere {
    /// To be taken after an iteration, so that the benchmark has started what it starts.
    fn now(pair: &Sessions) -> Elsewhere {
        let living = Side::BOTH.into_iter().flat_map(|side| accounts::family(pair[side].pid()).split_off(1));
        Elsewhere(living.map(|pid| (pid, accounts::so_far(pid).map_or(0.0, |used| used.cpu))).collect())
    }

    fn has_worked(&self, pair: &Sessions) -> bool {
        Elsewhere::now(pair).0 != self.0
    }
}

fn partial(name: &str, metrics: impl IntoIterator<Item = Metric>, is_partial: bool) -> Vec<Observation> {
    let metrics = metrics.into_iter().filter(|_| is_partial);
    metrics.map(|metric| Observation::caveat(Some(name), Some(metric), Caveat::Partial)).collect()
}

impl Probed {
    pub(super) fn count_instructions(&self, benchmarks: &[String]) -> Result<Vec<Observation>> {
        let callgrind = match self.settings.callgrind(&self.randomiser) {
            Ok(callgrind) => callgrind,
            Err(instead) => return Ok(instead),
        };
        let starts_quickly = self.randomiser.sides.on.role == Role::Bench || self.registry.start_up <= SLOWEST_START_UP;
        let (affordable, slow): (Vec<String>, Vec<String>) = benchmarks.iter().cloned().partition(|name| {
            (slower(&self.registry.get(name)) <= SLOWEST_ITERATION && starts_quickly)
                || callgrind::is_asked_for(&self.settings.criteria, name)
        });
        let (parents, single): (Vec<String>, Vec<String>) =
            affordable.into_iter().partition(|name| starts_children(&self.registry.get(name)));
        let plain = self.randomiser.for_counting()?;
        let start = Start::plain(self.settings.criteria.timeout * callgrind::SLOWDOWN);
        let mut observed = Vec::new();
        for (benchmarks, reach) in [(single, Reach::Process), (parents, Reach::Descendants)] {
            observed.extend(repeat::until_settled(&benchmarks, &self.settings.criteria, |launch, open| {
                let sides = Sides::new(|side| callgrind.around(&plain[side], side, reach, launch == 0));
                let route = Route { sides: &sides, order: &Side::BOTH, start, deadline: None };
                let (mut observed, faults) =
                    self.registry.walk_unless_sporadic(route, open, |pair, name| {
                        warm_up(pair, &self.registry.get(name))?;
                        let (surveyed, elsewhere) = (self.registry.get(name), Elsewhere::now(pair));
                        let profiles = instructions(pair, &surveyed, &callgrind, reach)?;
                        let mut observed = attribution::instructions(
                            name,
                            profiles,
                            launch == 0,
                            self.settings.one_codegen_unit,
                            &self.settings.on_side,
                        );
                        let has_set_up = reach == Reach::Descendants && surveyed.on.style == Style::Batched;
                        observed.extend(partial(name, [Metric::Instructions], elsewhere.has_worked(pair)));
                        observed.extend(has_set_up.then(|| {
                            Observation::caveat(Some(name), Some(Metric::Instructions), Caveat::IncludesSetUp)
                        }));
                        Ok(observed)
                    })?;
                let unavailable = faults
                    .iter()
                    .map(|fault| callgrind::unavailable(fault.0.benchmark.as_deref(), callgrind::explain(fault)));
                observed.extend(unavailable);
                Ok(observed)
            })?);
        }
        observed.extend(slow.iter().map(|name| callgrind::unavailable(Some(name), callgrind::TOO_SLOW)));
        Ok(observed)
    }

    pub(super) fn sample_time(&mut self, benchmarks: &[String]) -> Result<Vec<Observation>> {
        let code = self.randomiser.sides.map(Code::of);
        let draw = self.randomiser.draw(Block(0))?;
        let route = Route { sides: &draw.sides, order: &Side::BOTH, start: self.start(draw.heap_seed), deadline: None };
        let (mut observed, faults) = self.registry.walk_unless_sporadic(route, benchmarks, |pair, name| {
            let iterations = longest_batch(&self.registry.get(name)).max(1.0) as u64;
            let samplers =
                Sides::try_new(|side| pair[side].batch(Mode::Time, 1).and_then(|_| Sampler::attach(pair[side].pid())))?;
            let mut turns =
                Interleaver::start(pair, Side::Off, self.paces.get(name).is_some_and(|pace| pace.threaded))?;
            let mut wall = Sides::new(|_| 0.0);
            for side in Side::BOTH.into_iter().cycle().take(2 * SAMPLED_PAIRS) {
                let batch = turns.batch(side, Mode::Time, iterations)?;
                wall[side] += batch.wall.saturating_sub(batch.lost) as f64;
            }
            let hits = Sides { off: samplers.off.finish(), on: samplers.on.finish() };
            Ok(sampling::observe(name, &hits, &code, wall, (iterations * SAMPLED_PAIRS as u64) as f64))
        })?;
        observed.extend(faults.into_iter().filter_map(sampling::failure));
        Ok(observed)
    }
}

/// Where an iteration's instructions lie: the slope between two batches, which leaves out the harness's share.
fn instructions(
    pair: &mut Sessions,
    surveyed: &Sides<Surveyed>,
    callgrind: &Callgrind,
    reach: Reach,
) -> Result<Sides<Profile>> {
    // Nothing is timed, so both sides run at once.
    let mut batches = |iterations: Sides<u64>| -> Result<Sides<Profile>> {
        Sides::try_new(|side| pair[side].begin_batch(Mode::Callgrind, iterations[side]))?;
        Sides::try_new(|side| {
            let regions = pair[side].end_batch()?.regions;
            let profile = match reach {
                Reach::Process => callgrind.take_dumps(side, pair[side].pid(), regions),
                Reach::Thread | Reach::Descendants => callgrind.take_all(side),
            };
            profile.map_err(|error| pair[side].fault(format!("was not counted: {error:#}")))
        })
    };
    if let Ok(set) = Sides::try_new(|side| surveyed[side].set.map(SetCount::iterations).ok_or(())) {
        let all = batches(set)?;
        return Ok(Sides::new(|side| all[side].each(set[side] as f64)));
    }
    let mut batch = |iterations: u64| batches(Sides::new(|_| iterations));
    batch(1)?;
    let one = batch(1)?;
    let each = one.off.total().max(one.on.total());
    let more = round_down(BATCH_INSTRUCTIONS / each);
    // Criterion cuts 20 or more batched iterations into the same ten regions, and takes another path for fewer.
    let is_batched = surveyed.on.style == Style::Batched && more >= 10 && slower(surveyed) < SLOWEST_ITERATION / 10.0;
    let (few, more) = match surveyed.on.style {
        Style::Batched if is_batched => (20, 20),
        Style::Batched => (1, 1),
        _ => (1, more),
    };
    // The allocator reaches its steady state only in a batch of this size.
    if more > 1 {
        batch(few + more)?;
    }
    let base = if more > 1 { batch(few)? } else { one };
    let full = batch(few + more)?;
    Ok(Sides::new(|side| full[side].beyond(&base[side], more as f64)))
}

//! Times benchmarks whose two sides cannot be alive at once, as with a fixed port, a lock file, or `--prepare`.

use anyhow::Result;
use flagcost_reports::model::{Caveat, Instrument, Metric, Side, Sides};

use judge::Stretch;

use super::pace::Pace;
use super::registry::Route;
use super::{Probed, batches};
use crate::fault::Fault;
use crate::harnesses::{BlockRequest, Runner, WatchRequest, in_order, is_late, paired, resident};
use crate::observation::{Label, Observation};
use crate::plan::budget::own_measurement;
use crate::randomiser::Draw;
use probe::protocol::Mode;

pub const APART: &str = "its two sides cannot be alive at once";

/// What a launch of each side gave.
struct Apart {
    pairs: Vec<Sides<f64>>,
    peaks: Sides<Option<f64>>,
}

impl Probed {
    /// Takes from `faults` those of benchmarks that can never begin beside the other side, although each side's listing
    /// ran them. From now on their sides run apart. If that fails too, it is a failure.
    pub(super) fn find_clashes(&mut self, faults: &mut Vec<Fault>, draw: &Draw) -> Result<Vec<Observation>> {
        let mut names: Vec<String> = faults.iter().filter_map(|fault| fault.0.benchmark.clone()).collect();
        // A crash that comes only now and then is no clash, and stays a failure.
        let route = Route { sides: &draw.sides, order: &Side::BOTH, start: self.start(draw.heap_seed), deadline: None };
        let (ran, _) = self.registry.walk(route, &names, |pair, name| {
            Sides::try_new(|side| pair[side].batch(Mode::Time, 1)).map(|_| vec![name.to_owned()])
        })?;
        names.retain(|name| !ran.contains(name));
        faults.retain(|fault| !fault.0.benchmark.as_ref().is_some_and(|name| names.contains(name)));
        Ok(self.keep_apart(&names, Caveat::SidesApart))
    }

    /// From now on, only one side of these benchmarks is alive at a time, for the reason in the `caveat`.
    pub(super) fn keep_apart(&mut self, names: &[String], caveat: Caveat) -> Vec<Observation> {
        let mut observed = Vec::new();
        for name in names {
            let counted = [Instrument::Usage, Instrument::Counters].map(|instrument| self.settings.wanted(instrument));
            observed.push(Observation::unavailable(
                Some(name),
                counted.concat().into_iter().chain((!self.registry.get(name).on.wall_time).then(own_measurement)),
                APART,
            ));
            observed.push(Observation::caveat(Some(name), Some(Metric::Time), caveat.clone()));
        }
        self.clashing.extend(names.iter().cloned());
        observed
    }

    pub(super) fn time_clashing(&mut self, draw: &Draw, request: BlockRequest<'_>) -> Result<Vec<Observation>> {
        let mut observed = Vec::new();
        let names = request.benchmarks.iter().filter(|name| {
            self.clashing.contains(*name) && [Metric::Time, Metric::MaxRss].iter().any(|it| self.settings.wants(it))
        });
        // A launch for each benchmark keeps its two sides close in time.
        for name in names.take_while(|_| !is_late(request.deadline)) {
            let pace = Pace::alone(&self.registry.get(name));
            match self.one_after_the_other(draw, name, pace, pace.pairs())? {
                Ok(Apart { pairs, peaks }) => {
                    observed.extend(
                        self.settings
                            .wants(&Metric::Time)
                            .then(|| request.block.pairs(Label::new(name, Metric::Time), pairs)),
                    );
                    observed.extend(self.settings.wants(&Metric::MaxRss).then(|| resident(request.block, name, peaks)));
                }
                Err(fault) => observed.push(Observation::Failure(fault)),
            }
        }
        Ok(observed)
    }

    pub(super) fn watch_clashing(&mut self, draw: &Draw, request: WatchRequest<'_>) -> Result<Observation> {
        let (pace, whole) = (Pace::alone(&self.registry.get(request.benchmark)), self.watch_length(request.benchmark));
        let length = request.affordable(whole);
        let count = (length.div_duration_f64(pace.batch) as usize).max(pace.pairs());
        let sample =
            |Apart { pairs, .. }| request.sample(Metric::Time, Stretch::cut(&pairs, pace.pairs()), length == whole);
        Ok(self.one_after_the_other(draw, request.benchmark, pace, count)?.map_or_else(Observation::Failure, sample))
    }

    /// This many pairs of batches, from a launch of each side.
    fn one_after_the_other(&self, draw: &Draw, name: &str, pace: Pace, count: usize) -> Result<Result<Apart, Fault>> {
        let (start, mut peaks) = (self.start(draw.heap_seed), Sides::default());
        let Sides { off, on } = in_order(draw.first, |side| {
            let route = Route { sides: &draw.sides, order: &[side], start, deadline: None };
            self.registry.walk(route, &[name.to_owned()], |sessions, _| {
                batches::alone(&mut sessions[side], pace, count).inspect(|_| peaks[side] = sessions[side].peak())
            })
        })?;
        Ok(off
            .1
            .into_iter()
            .chain(on.1)
            .next()
            .map_or_else(|| Ok(Apart { pairs: paired(Sides { off: &off.0, on: &on.0 }), peaks }), Err))
    }
}

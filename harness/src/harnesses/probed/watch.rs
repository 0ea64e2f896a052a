//! Watches a benchmark that is not steady: runs it in one process a side, for as long as its own harness would.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use flagcost_reports::model::{Metric, Side, Sides};
use judge::Stretch;

use super::Probed;
use super::batches::Batches;
use super::blocks::sets;
use crate::fault::Fault;
use crate::harnesses::peaks::Peaks;
use crate::harnesses::{LAUNCH_LENGTH, Runner, SHORTEST_WATCH, WatchRequest, is_late};
use crate::instruments::counters::{self, Count};
use crate::observation::Observation;
use crate::plan::budget::own_measurement;
use crate::randomiser::Draw;

impl Probed {
    /// Each set of metrics has a launch of its own, since each must see the benchmark from its start.
    pub(super) fn watch_together(&mut self, draw: &Draw, request: WatchRequest<'_>) -> Result<Vec<Observation>> {
        let timed: Vec<Metric> =
            [Metric::Time, own_measurement()].into_iter().filter(|metric| request.metrics.contains(metric)).collect();
        let (mut observed, mut rng, mut peaks) = (Vec::new(), draw.rng.clone(), None);
        for metrics in [timed].into_iter().filter(|timed| !timed.is_empty()).chain(sets(request.metrics)) {
            let (found, faults, seen) = self.launch_to_watch(draw, &mut rng, &metrics, request)?;
            observed.extend(self.take_in(found, faults));
            peaks.get_or_insert(seen);
        }
        if let Some(peaks) = peaks.filter(|peaks| peaks.have_parted()) {
            let again = || Ok(self.launch_to_watch(draw, &mut rng, &[Metric::Time], request)?.2);
            observed.extend(peaks.confirmed(&self.settings, request, again)?);
            observed.extend(self.follow_leak(request.benchmark)?);
        }
        Ok(observed)
    }

    fn launch_to_watch(
        &self,
        draw: &Draw,
        rng: &mut Rng,
        metrics: &[Metric],
        request: WatchRequest<'_>,
    ) -> Result<(Vec<Observation>, Vec<Fault>, Peaks)> {
        let (Some(&pace), mut peaks) = (self.paces.get(request.benchmark), Peaks::default()) else {
            return Ok(Default::default());
        };
        let (found, faults) = self.walk(draw, &[request.benchmark.to_owned()], request.deadline, |pair, _| {
            self.follow(&mut Batches::start(pair, pace, draw.first, rng, &self.counters)?, metrics, request, &mut peaks)
        })?;
        Ok((found, faults, peaks))
    }

    fn follow(
        &self,
        batches: &mut Batches<'_>,
        metrics: &[Metric],
        request: WatchRequest<'_>,
        peaks: &mut Peaks,
    ) -> Result<Vec<Observation>> {
        let resident = |batches: &Batches<'_>| Sides::new(|side| batches.turns.pair[side].peak().unwrap_or(0.0));
        let (pace, length) = (self.paces[request.benchmark], self.watch_length(request.benchmark));
        let mut watches: Vec<Vec<Stretch>> = vec![Vec::new(); metrics.len()];
        let is_entered_afresh = self.registry.get(request.benchmark).on.plain_run.sample > 0;
        let (mut count, mut all, mut entered) = (0, usize::MAX, Duration::ZERO);
        // A harness fixes its iterations early, and so sees a late cost for longer. That must still end some time.
        let is_whole = |count: usize, all: usize, spent: Sides<Duration>| {
            (count >= all && spent.on >= length) || spent.on.max(spent.off) >= 4 * length.max(LAUNCH_LENGTH)
        };
        while !is_whole(count, all, batches.spent) && !is_late(request.deadline) {
            // What a closure builds up would otherwise grow far beyond what it does under its harness.
            if is_entered_afresh && batches.spent.on > entered + SHORTEST_WATCH {
                Side::BOTH.into_iter().try_for_each(|side| batches.turns.enter_afresh(side))?;
                entered = batches.spent.on;
            }
            count += 1;
            watches
                .iter_mut()
                .zip(stretches(batches, metrics, pace.pairs())?)
                .for_each(|(watch, one)| watch.extend(one));
            if batches.turns.has_met_threads() {
                return Ok(vec![Observation::Restart(request.benchmark.to_owned())]);
            }
            if count == 1 {
                *peaks = Peaks { early: resident(batches), late: resident(batches) };
            }
            // Its harness would give a far quicker side more iterations, and a late cost may wait for those.
            if count == 1 && !batches.spent.on.is_zero() {
                batches.iterations.on *= (batches.spent.off.div_duration_f64(batches.spent.on) as u64).max(1);
            }
            if batches.spent.on >= length / 2 {
                all = all.min(2 * count);
            }
        }
        // More iterations would let a leak that both sides have look like the flag's.
        if count > 0 && batches.iterations.on == batches.iterations.off {
            peaks.late = resident(batches);
        }
        let is_whole = is_whole(count, all, batches.spent);
        Ok(metrics.iter().zip(watches).map(|(metric, watch)| request.sample(metric.clone(), watch, is_whole)).collect())
    }
}

/// One more stretch of each of `metrics`, which are all timed or all counted. `None` where a counter never ran.
fn stretches(batches: &mut Batches<'_>, metrics: &[Metric], pairs: usize) -> Result<Vec<Option<Stretch>>> {
    if sets(metrics).is_empty() {
        let timed = batches.time()?;
        let stretch = |metric: &Metric| match metric {
            Metric::Time => Stretch::new(&timed.times(), &timed.own_times()),
            _ => Stretch::new(&timed.measurements(), &timed.measurements()),
        };
        return Ok(metrics.iter().map(stretch).map(Some).collect());
    }
    let stretch = |counts: Vec<Sides<Count>>| {
        let values = counters::values(&counts);
        Stretch::cut(&values, values.len()).pop()
    };
    Ok(batches.count(metrics, pairs)?.into_iter().map(stretch).collect())
}

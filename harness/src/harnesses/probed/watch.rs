//! Watches a benchmark that is not steady: runs it in one process a side, for as long as its own harness would.

use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{Metric, Sides};
use judge::Stretch;

use super::Probed;
use super::batches::Batches;
use super::blocks::sets;
use crate::harnesses::WatchRequest;
use crate::instruments::counters::Count;
use crate::observation::Observation;
use crate::plan::budget::own_measurement;
use crate::randomiser::Draw;

impl Probed {
    /// Each set of metrics has a launch of its own, since each must see the benchmark from its start.
    pub(super) fn watch_together(&mut self, draw: &Draw, request: WatchRequest<'_>) -> Result<Vec<Observation>> {
        let timed: Vec<Metric> =
            [Metric::Time, own_measurement()].into_iter().filter(|metric| request.metrics.contains(metric)).collect();
        let (mut observed, mut rng) = (Vec::new(), draw.rng.clone());
        for metrics in [timed].into_iter().filter(|timed| !timed.is_empty()).chain(sets(request.metrics)) {
            let Some(&pace) = self.paces.get(request.benchmark) else { break };
            let (found, faults) = self.walk(draw, &[request.benchmark.to_owned()], request.deadline, |pair, _| {
                self.follow(&mut Batches::start(pair, pace, draw.first, &mut rng, &self.counters)?, &metrics, request)
            })?;
            observed.extend(self.take_in(found, faults));
        }
        Ok(observed)
    }

    fn follow(
        &self,
        batches: &mut Batches<'_>,
        metrics: &[Metric],
        request: WatchRequest<'_>,
    ) -> Result<Vec<Observation>> {
        let (pace, length) = (self.paces[request.benchmark], self.length_of_watch(request.benchmark));
        let mut watches: Vec<Vec<Stretch>> = vec![Vec::new(); metrics.len()];
        // A side that is off and has become far slower would otherwise hold the watch for ever.
        let is_whole = |spent: Sides<Duration>| spent.on >= length || spent.off >= 4 * length;
        while !is_whole(batches.spent) && request.deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let is_first = batches.spent.on.is_zero();
            watches.iter_mut().zip(stretches(batches, metrics, pace.pairs())?).for_each(|(all, one)| all.extend(one));
            if batches.turns.has_met_threads() {
                return Ok(vec![Observation::Restart(request.benchmark.to_owned())]);
            }
            // Its harness would give a far quicker side more iterations, and a late cost may wait for those.
            if is_first && !batches.spent.on.is_zero() {
                batches.iterations.on *= (batches.spent.off.div_duration_f64(batches.spent.on) as u64).max(1);
            }
        }
        let is_whole = is_whole(batches.spent);
        Ok(metrics.iter().zip(watches).map(|(metric, all)| request.sample(metric.clone(), all, is_whole)).collect())
    }

    pub(super) fn length_of_watch(&self, name: &str) -> Duration {
        let on = self.registry.get(name).on;
        let by_iterations = on.plain_run.iterations as f64 * on.rough.wall.max(on.rough.timed);
        self.settings.watch_length(Duration::from_nanos(on.plain_run.nanoseconds.max(by_iterations as u64)))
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
        let values: Vec<_> =
            counts.iter().filter_map(|pair| Some(Sides { off: pair.off.value?, on: pair.on.value? })).collect();
        Stretch::cut(&values, values.len()).pop()
    };
    Ok(batches.count(metrics, pairs)?.into_iter().map(stretch).collect())
}

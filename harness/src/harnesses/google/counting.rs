//! Instructions and allocations in Google Benchmark's timed regions, which the timer library marks.
//!
//! Scripted clocks fix the iterations, so that a count is the same in every launch. The first run, of one iteration, is
//! left out, unless the source has set the count.

use anyhow::{Context, Result, ensure};
use flagcost_reports::model::{Instrument, Metric, Side, Sides};
use judge::ladder::Rung;
use probe::slots::Slot;

use super::Google;
use super::benchmark::Clock;
use super::launch::{Order, Size};
use crate::executable::Executable;
use crate::fault::{Fault, OnSide, unless_sporadic};
use crate::harnesses::{Runner, failure};
use crate::instruments::attribution;
use crate::instruments::callgrind::{self, Reach};
use crate::instruments::heap::retention::{self, Horizon, Pause, Point};
use crate::instruments::repeat::{self, round_down};
use crate::observation::Observation;

impl Google {
    /// Why a benchmark cannot be counted, if it cannot.
    fn obstacle(&self, name: &str) -> Option<&'static str> {
        Side::BOTH.map(|side| &self.surveyed[side][name]).into_iter().find_map(|found| match found.regions {
            _ if found.is_threaded => Some("under Google Benchmark, threads and children are not counted"),
            None => {
                Some("its timer cannot be followed, as in a static executable, or where it reads a CPU clock itself")
            }
            Some(_) => None,
        })
    }

    /// The nanoseconds of the least that can be run on the slower side.
    fn least_run(&self, name: &str) -> f64 {
        let each =
            Side::BOTH.map(|side| &self.surveyed[side][name]).map(|it| it.set_up + it.iteration.mul_f64(it.stretch));
        each[0].max(each[1]).as_nanos() as f64
    }

    /// Whether its runs can be made as long as is wanted. Pauses and manual times throw the script off.
    fn can_be_stretched(&self, name: &str) -> bool {
        Side::BOTH.map(|side| &self.surveyed[side][name]).iter().all(|found| {
            found.regions == Some(1)
                && found.benchmark.clock() != Clock::Manual
                && found.benchmark.set_count().is_none()
        })
    }

    /// Enough iterations for the timer's own share to vanish. A pause has a share in every one anyway.
    fn iterations(&self, name: &str) -> u64 {
        let Sides { off, on } = self.surveyed.map(|side| &side[name]);
        match round_down(Rung::Long.length().div_duration_f64(off.iteration.max(on.iteration))) {
            _ if on.benchmark.clock() == Clock::Manual => 1,
            wanted if off.regions != Some(1) || on.regions != Some(1) => wanted.min(10),
            wanted => wanted,
        }
    }

    /// Launches `executable`, tells it `more`, and lets its runs grow to the `wanted` iterations. Returns all that were counted.
    fn counted(&self, executable: &Executable, side: Side, name: &str, more: &Order, wanted: u64) -> Result<f64> {
        let (found, subject) = (&self.surveyed[side][name], self.subject(executable, side, name));
        let ((rehearsal, repetitions), first) = (subject.rehearsal(), found.regions.unwrap_or(1));
        let launch = |order: Order| {
            subject.launch(&Order {
                slots: [order.slots, more.slots.clone()].concat(),
                size: order.size,
                ..more.clone()
            })
        };
        if let Some(iterations) = found.benchmark.set_count() {
            return launch(rehearsal.with(Slot::CountFrom, 1)).map(|_| iterations * repetitions as f64);
        }
        let order = Order { size: Size::Scripted { jump_from: first * u64::from(wanted.ilog10()) + 1 }, ..rehearsal };
        let skipped = u64::from(wanted > 1 || repetitions > 1);
        let launched = launch(order.with(Slot::CountFrom, skipped * first + 1))?;
        let last =
            launched.iterations.context("its source has only aggregates reported, which lack the iterations")? as u64;
        let is_scripted = last > 0 && last == 10u64.pow(last.ilog10()) && last <= wanted;
        ensure!(
            is_scripted && found.benchmark.setting("min_warmup_time").is_none(),
            "its source's own times choose its iterations"
        );
        let tried: u64 = (0..last.ilog10()).map(|power| 10u64.pow(power)).sum();
        Ok((tried + last * repetitions - skipped) as f64)
    }

    /// Has `count` observe each of `benchmarks` until it is settled. Where it always fails, `lacking` says so.
    fn settle(
        &self,
        benchmarks: &[String],
        count: impl Fn(&str, bool) -> Result<Vec<Observation>>,
        lacking: impl Fn(&str, Fault) -> Observation,
    ) -> Result<Vec<Observation>> {
        repeat::until_settled(benchmarks, &self.settings.criteria, |launch, open| {
            let observe = |name: &String| match unless_sporadic(|| count(name, launch == 0)) {
                Ok(counted) => counted.unwrap_or_else(|error| vec![lacking(name, Fault::from_error(error))]),
                Err(error) => failure(error, name),
            };
            Ok(open.iter().flat_map(observe).collect())
        })
    }

    pub(super) fn count_all(&self, benchmarks: &[String]) -> Result<Vec<Observation>> {
        let metrics = [Instrument::Heap, Instrument::Retention, Instrument::Callgrind]
            .map(|instrument| self.settings.wanted(instrument))
            .concat();
        let unavailable =
            |name: &String| Some(Observation::unavailable(Some(name), metrics.clone(), self.obstacle(name)?));
        let countable: Vec<String> = benchmarks.iter().filter(|name| self.obstacle(name).is_none()).cloned().collect();
        let counted = self.count_heap(&countable)?.into_iter().chain(self.count_instructions(&countable)?);
        Ok(benchmarks.iter().filter_map(unavailable).chain(counted).collect())
    }

    fn count_instructions(&self, benchmarks: &[String]) -> Result<Vec<Observation>> {
        let callgrind = match self.settings.callgrind(&self.randomiser) {
            Ok(callgrind) => callgrind,
            Err(instead) => return Ok(instead),
        };
        let (affordable, slow): (Vec<String>, Vec<String>) = benchmarks.iter().cloned().partition(|name| {
            self.least_run(name) <= callgrind::SLOWEST_ITERATION
                || callgrind::is_asked_for(&self.settings.criteria, name)
        });
        let plain = self.randomiser.for_counting()?;
        let order = Order { patience: self.settings.criteria.timeout * callgrind::SLOWDOWN, ..Order::default() };
        let count = |name: &str, is_first| {
            let profiles = Sides::try_new(|side| {
                let counted = self.counted(
                    &callgrind.around(&plain[side], side, Reach::Thread, is_first),
                    side,
                    name,
                    &order,
                    self.iterations(name),
                );
                // What a failed launch has left must not join the next one's count.
                let profile = callgrind.take_all(side);
                counted.and_then(|iterations| Ok(profile?.each(iterations))).on_side(side)
            })?;
            Ok(attribution::instructions(
                name,
                profiles,
                is_first,
                self.settings.one_codegen_unit,
                &self.settings.on_side,
            ))
        };
        let lacking = |name: &str, fault: Fault| callgrind::unavailable(Some(name), callgrind::explain(&fault));
        let too_slow = slow.iter().map(|name| callgrind::unavailable(Some(name), callgrind::TOO_SLOW));
        Ok(self.settle(&affordable, count, lacking)?.into_iter().chain(too_slow).collect())
    }

    fn count_heap(&self, benchmarks: &[String]) -> Result<Vec<Observation>> {
        let heap = match self.settings.heap(&self.randomiser, false) {
            Ok(heap) => heap,
            Err(instead) => return Ok(instead),
        };
        let both = |name: &str, order: &Order, wanted: u64| {
            Sides::try_new(|side| {
                heap.reset(side, probe::order::Order::Stop)?;
                let iterations = self.counted(&heap.sides[side], side, name, order, wanted).on_side(side)?;
                anyhow::Ok((iterations, heap.take(side)?.each(iterations)))
            })
        };
        let retained = |name: &str| {
            let mut wanted = (self.iterations(name) / 10).max(1);
            let mut point = || {
                let found = both(name, &Order::default(), wanted)?;
                wanted *= 10;
                anyhow::Ok(Point { iterations: found.on.0, live: found.map(|(_, counts)| counts.live) })
            };
            retention::follow(
                point()?,
                Horizon::Time(self.watch_length(name)),
                Pause::of(&self.settings.criteria),
                |_| point(),
            )
            .map(|(retained, _)| retained)
        };
        let count = |name: &str, is_first| {
            let counts = both(name, &Order::default(), self.iterations(name))?.map(|(_, counts)| *counts);
            let (mut observed, mut has_risen) = (heap.observe(name, counts, is_first), false);
            if is_first && heap.wants(&Metric::RetainedBytes) {
                let found = self.can_be_stretched(name).then(|| retained(name)).transpose()?;
                has_risen = found.is_some_and(|found| found.on > found.off);
                observed.push(found.map_or_else(
                    || retention::unavailable(name),
                    |it| Observation::count(name, Metric::RetainedBytes, it),
                ));
            }
            if is_first && (has_risen || counts.off.bytes != counts.on.bytes) {
                let found = both(name, &Order::default().with(Slot::WithSites, 1), self.iterations(name))?;
                let sites = Sides::try_new(|side| heap.sites(side).map(|sites| sites.each(found[side].0)))?;
                let on_side = &self.settings.on_side;
                observed.extend(
                    has_risen.then(|| attribution::retained_sites(name, &sites.map(|it| it.live.clone()), on_side)),
                );
                observed.push(attribution::allocation_sites(name, &sites.map(|it| it.allocated.clone()), on_side));
            }
            Ok(observed)
        };
        self.settle(benchmarks, count, |name, fault| heap.unavailable(Some(name), fault.0.reason))
    }
}

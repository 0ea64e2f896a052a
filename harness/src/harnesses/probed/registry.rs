//! The benchmarks of an executable, and the walk through them.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{Metric, Side, Sides};

use super::session::{Session, Sessions, Start};
use super::survey::{self, Surveyed};
use crate::executable::Executable;
use crate::fault::Fault;
use crate::harnesses::{Listed, Listing, Settings, is_late};
use crate::instruments::gpu;
use crate::observation::Observation;
use crate::plan::budget::own_measurement;

#[derive(Default)]
pub struct Registry {
    surveyed: Sides<HashMap<String, Surveyed>>,
    /// The selected benchmarks that work on each side. A later one may rely on their having run.
    relied_on: Sides<HashSet<String>>,
    /// The benchmarks whose process had a GPU open, on either side.
    pub on_gpu: HashSet<String>,
    /// How long the last listing took to reach its first benchmark.
    pub start_up: Duration,
}

/// Which processes a walk starts, and how.
#[derive(Clone, Copy)]
pub struct Route<'a> {
    pub sides: &'a Sides<Executable>,
    /// The sides that take part, in the order that they start.
    pub order: &'a [Side],
    pub start: Start<'a>,
    /// No benchmark is begun after this.
    pub deadline: Option<Instant>,
}

impl Registry {
    /// Runs one side's selected benchmarks briefly. After a fault it starts again, and goes past the faulty one.
    pub fn list(&mut self, executable: &Executable, side: Side, settings: &Settings) -> Result<Listing> {
        let mut listing = Listing::default();
        while let Err(error) = self.list_launch(executable, side, settings, &mut listing) {
            process::check_interrupt()?;
            let fault = Fault::from_error(error).on(side);
            let is_new =
                |name: &String| listing.faults.iter().all(|earlier| earlier.0.benchmark.as_ref() != Some(name));
            let lies_in = fault.0.benchmark.clone().filter(is_new);
            listing.faults.push(fault);
            let Some(name) = lies_in else { break };
            self.relied_on[side].remove(&name);
        }
        Ok(listing)
    }

    fn list_launch(
        &mut self,
        executable: &Executable,
        side: Side,
        settings: &Settings,
        listing: &mut Listing,
    ) -> Result<()> {
        let (Listing { benchmarks: listed, filtered_out, observed, .. }, criteria) = (listing, &settings.criteria);
        let mut session = Session::start(executable, side, Start::plain(criteria.timeout))?;
        let known: HashSet<String> = listed.iter().map(|benchmark| benchmark.name.clone()).collect();
        let mut started = Some(Instant::now());
        while let Some(arrival) = session.next()? {
            self.start_up = started.take().map_or(self.start_up, |started| started.elapsed());
            if self.relied_on[side].contains(&arrival.name) {
                session.once()?;
            } else if !criteria.selects(&arrival.name) {
                filtered_out.push(arrival.name);
            } else if !known.contains(&arrival.name) {
                // It stays in the list if it fails.
                let place = listed.len();
                listed.push(Listed::new(&arrival.name, None));
                let (surveyed, gpu_memory) = gpu::peak_during(|| survey::survey(&mut session, &arrival));
                let Some(surveyed) = surveyed? else {
                    listed.pop();
                    observed.push(settings.skipped(&arrival.name, side, "it returns without running its loop"));
                    continue;
                };
                if gpu_memory.is_some() || process::accounts::has_gpu_open(session.pid()) {
                    self.on_gpu.insert(arrival.name.clone());
                }
                listed[place]
                    .figures
                    .extend(gpu_memory.map(|_| Metric::GpuMemory).filter(|it| criteria.metrics.wants(it)));
                listed[place].time = Some(surveyed.rough.timed);
                listed[place]
                    .figures
                    .extend((!arrival.wall_time && criteria.metrics.wants(&Metric::Time)).then(own_measurement));
                self.surveyed[side].insert(arrival.name.clone(), surveyed);
                self.relied_on[side].insert(arrival.name);
            }
        }
        Ok(())
    }

    /// A benchmark that this side's listing ran.
    pub fn on(&self, side: Side, name: &str) -> Surveyed {
        let own = self.surveyed[side][name];
        // The sides must be run alike, although only one may be slow enough for a sample to be one call.
        Surveyed { set: own.set.or_else(|| self.surveyed[side.other()].get(name)?.set), ..own }
    }

    /// A benchmark that both sides' listings ran.
    pub fn get(&self, name: &str) -> Sides<Surveyed> {
        Sides::new(|side| self.on(side, name))
    }

    /// Whether the author of a benchmark has set its count.
    pub fn is_set(&self, name: &str) -> bool {
        Side::BOTH.into_iter().any(|side| self.surveyed[side].get(name).is_some_and(|found| found.set.is_some()))
    }

    /// Calls `visit` inside each of `benchmarks`, in as few launches as the sides' orders allow.
    ///
    /// Returns what the visits gave, and the faults. Each costs one benchmark, and the rest are visited in fresh processes.
    pub fn walk<T>(
        &self,
        route: Route<'_>,
        benchmarks: &[String],
        mut visit: impl FnMut(&mut Sessions, &str) -> Result<Vec<T>>,
    ) -> Result<(Vec<T>, Vec<Fault>)> {
        let mut waiting: HashSet<&String> = benchmarks.iter().collect();
        let first_of = |names: &HashSet<&String>| benchmarks.iter().find(|name| names.contains(name));
        let mut relied_on = self.relied_on.clone();
        let (mut found, mut faults) = (Vec::new(), Vec::new());
        while let Some(mut heading_for) = first_of(&waiting).filter(|_| !is_late(route.deadline)) {
            let mut launch = || -> Result<()> {
                let mut sessions = Sessions::start(route.sides, route.order, route.start)?;
                // The order may differ by side and by launch. Those that a side has gone past wait for another launch.
                let mut ahead = waiting.clone();
                while let Some(expected) = first_of(&ahead).filter(|_| !is_late(route.deadline)) {
                    heading_for = expected;
                    let leader = route.order[0];
                    let name = sessions[leader].advance(expected, &relied_on[leader], |name| ahead.remove(name))?;
                    for &side in route.order {
                        if side != leader {
                            sessions[side].advance(&name, &relied_on[side], |other| {
                                ahead.remove(other);
                                *other == name
                            })?;
                        }
                        let Surveyed { call, set, .. } = self.on(side, &name);
                        sessions[side].enter(call)?;
                        set.into_iter().try_for_each(|set| sessions[side].cut(set.size))?;
                    }
                    let visited = visit(&mut sessions, &name)?;
                    sessions.each().try_for_each(Session::leave)?;
                    found.extend(visited);
                    waiting.remove(&name);
                }
                let crashes: Vec<_> = sessions.each().filter_map(|session| session.finish().err()).collect();
                // Such a crash lies in no one benchmark, and so in all that have run.
                for fault in crashes.into_iter().map(Fault::from_error) {
                    faults.extend(benchmarks.iter().map(|name| Fault(fault.0.clone()).in_benchmark(name)));
                }
                Ok(())
            };
            let Err(error) = launch() else { continue };
            process::check_interrupt()?;
            let mut fault = Fault::from_error(error);
            // A fault outside any benchmark stands between the process and all that are left.
            let Some(name) = fault.0.benchmark.clone() else {
                let left = benchmarks.iter().filter(|name| waiting.contains(name));
                faults.extend(left.map(|name| Fault(fault.0.clone()).in_benchmark(name)));
                break;
            };
            // One that has failed before is in the way of the benchmark that was next.
            if !Side::BOTH.map(|side| relied_on[side].remove(&name)).contains(&true) {
                fault = fault.in_benchmark(heading_for);
            }
            waiting.retain(|other| Some(*other) != fault.0.benchmark.as_ref());
            faults.push(fault);
        }
        Ok((found, faults))
    }

    /// A walk under a condition of flagcost's own making. Only the faults that come again are returned, as its doing.
    /// The others are failures, as under [`crate::fault::unless_sporadic`].
    pub fn walk_unless_sporadic(
        &self,
        route: Route<'_>,
        benchmarks: &[String],
        mut visit: impl FnMut(&mut Sessions, &str) -> Result<Vec<Observation>>,
    ) -> Result<(Vec<Observation>, Vec<Fault>)> {
        let (mut observed, faults) = self.walk(route, benchmarks, &mut visit)?;
        let is_among =
            |faults: &[Fault], name: Option<&String>| faults.iter().any(|it| it.0.benchmark.as_ref() == name);
        let faulty: Vec<String> = benchmarks.iter().filter(|name| is_among(&faults, Some(name))).cloned().collect();
        let (_, again) = self.walk(route, &faulty, visit)?;
        let is_sporadic = |fault: &Fault| {
            fault.0.benchmark.as_ref().is_some_and(|name| faulty.contains(name) && !is_among(&again, Some(name)))
        };
        let (sporadic, repeated): (Vec<Fault>, _) = faults.into_iter().partition(is_sporadic);
        observed.extend(sporadic.into_iter().map(Observation::Failure));
        Ok((observed, repeated))
    }

    /// Keeps the benchmarks of these faults from running again.
    pub fn give_up(&mut self, faults: &[Fault]) {
        for name in faults.iter().filter_map(|fault| fault.0.benchmark.as_ref()) {
            Side::BOTH.into_iter().for_each(|side| _ = self.relied_on[side].remove(name));
        }
    }
}

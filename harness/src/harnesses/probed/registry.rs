//! The benchmarks of an executable in the order that they register, and the walk through them.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Instant;

use anyhow::Result;
use flagcost_reports::model::{Metric, Side, Sides};

use super::session::Sessions;
use super::session::{Session, Start};
use super::survey::{self, Surveyed};
use crate::executable::Executable;
use crate::fault::Fault;
use crate::harnesses::{Listed, Listing, is_late};
use crate::observation::Observation;
use crate::plan::Criteria;
use crate::plan::budget::own_measurement;

#[derive(Default)]
pub struct Registry {
    surveyed: Sides<HashMap<String, Surveyed>>,
    /// The selected benchmarks that work on each side. A later one may rely on their having run.
    relied_on: Sides<HashSet<String>>,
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
    pub fn list(&mut self, executable: &Executable, side: Side, criteria: &Criteria) -> Result<Listing> {
        let mut listing = Listing::default();
        while let Err(error) = self.list_launch(executable, side, criteria, &mut listing) {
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
        criteria: &Criteria,
        listing: &mut Listing,
    ) -> Result<()> {
        let Listing { benchmarks: listed, filtered_out, .. } = listing;
        let mut session = Session::start(executable, side, Start::plain(criteria.timeout))?;
        let known: HashSet<String> = listed.iter().map(|benchmark| benchmark.name.clone()).collect();
        while let Some(arrival) = session.next()? {
            if self.relied_on[side].contains(&arrival.name) {
                session.once()?;
            } else if !criteria.selects(&arrival.name) {
                filtered_out.push(arrival.name);
            } else if !known.contains(&arrival.name) {
                let place = listed.len();
                listed.push(Listed::new(&arrival.name, None));
                let (call, style) = session.once()?;
                session.enter(call)?;
                let rough = survey::rough(&mut session)?;
                session.leave()?;
                listed[place].time = Some(rough.timed);
                listed[place]
                    .figures
                    .extend((!arrival.wall_time && criteria.metrics.wants(&Metric::Time)).then(own_measurement));
                let surveyed =
                    Surveyed { place, call, style, wall_time: arrival.wall_time, plain_run: arrival.plain_run, rough };
                self.surveyed[side].insert(arrival.name.clone(), surveyed);
                self.relied_on[side].insert(arrival.name);
            }
        }
        Ok(())
    }

    /// A benchmark that this side's listing ran.
    pub fn on(&self, side: Side, name: &str) -> Surveyed {
        self.surveyed[side][name]
    }

    /// A benchmark that both sides' listings ran.
    pub fn get(&self, name: &str) -> Sides<Surveyed> {
        Sides::new(|side| self.on(side, name))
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
        let mut waiting: VecDeque<&String> = benchmarks.iter().collect();
        waiting.make_contiguous().sort_by_key(|name| self.on(route.order[0], name).place);
        let mut relied_on = self.relied_on.clone();
        let (mut found, mut faults) = (Vec::new(), Vec::new());
        while !waiting.is_empty() && !is_late(route.deadline) {
            // Those that the last side registers out of order wait for another launch.
            let mut passed = Vec::new();
            let mut launch = || -> Result<()> {
                let mut sessions = Sessions::start(route.sides, route.order, route.start)?;
                let mut reached = None;
                while let Some(&name) = waiting.front().filter(|_| !is_late(route.deadline)) {
                    let place = Some(self.on(route.order[route.order.len() - 1], name).place);
                    if reached > place {
                        passed.push(name);
                    } else {
                        reached = place;
                        for &side in route.order {
                            sessions[side].advance_to(name, &relied_on[side])?;
                            sessions[side].enter(self.on(side, name).call)?;
                        }
                        let visited = visit(&mut sessions, name)?;
                        sessions.each().try_for_each(Session::leave)?;
                        found.extend(visited);
                    }
                    waiting.pop_front();
                }
                let crashes: Vec<_> = sessions.each().filter_map(|session| session.finish().err()).collect();
                // Such a crash lies in no one benchmark, and so in all that have run.
                for fault in crashes.into_iter().map(Fault::from_error) {
                    faults.extend(benchmarks.iter().map(|name| Fault(fault.0.clone()).in_benchmark(name)));
                }
                Ok(())
            };
            let ended = launch();
            let heading_for = waiting.front().copied();
            passed.into_iter().rev().for_each(|name| waiting.push_front(name));
            let (Err(error), Some(heading_for)) = (ended, heading_for) else { continue };
            process::check_interrupt()?;
            let mut fault = Fault::from_error(error);
            // A fault outside any benchmark stands between the process and all that are left.
            let Some(name) = fault.0.benchmark.clone() else {
                faults.extend(waiting.iter().map(|name| Fault(fault.0.clone()).in_benchmark(name)));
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

//! The benchmarks of an executable in the order that they register, and the walk through them on both sides.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{Side, Sides};

use super::pace::{self, Rough};
use super::session::{Session, Start};
use crate::executable::Executable;
use crate::fault::Fault;
use crate::harnesses::{Findings, Listed};
use crate::plan::Criteria;
use crate::probe::protocol::Style;
use crate::process;

/// A benchmark as one side's survey found it.
#[derive(Clone, Copy)]
pub struct Surveyed {
    /// Its place among the side's benchmarks.
    place: usize,
    /// Criterion measures the last call of `iter`, and this is its number.
    pub call: u64,
    pub style: Style,
    pub wall_time: bool,
    pub rough: Rough,
}

#[derive(Default)]
pub struct Registry {
    surveyed: Sides<HashMap<String, Surveyed>>,
    /// The selected benchmarks that work on each side.
    relied_on: Sides<HashSet<String>>,
}

/// Both sides' processes, each inside the same benchmark's closure.
pub type Pair = Sides<Session>;

impl Registry {
    /// Runs one side's selected benchmarks briefly. After a fault it starts again, and goes past the faulty one.
    pub fn survey(
        &mut self,
        executable: &Executable,
        side: Side,
        criteria: &Criteria,
        found: &mut Findings,
    ) -> Result<Vec<Listed>> {
        let mut listed: Vec<Listed> = Vec::new();
        loop {
            let Err(error) = self.survey_launch(executable, side, criteria, &mut listed) else { return Ok(listed) };
            process::check_interrupt()?;
            let fault = Fault::from_error(error).on(side);
            let lies_in = fault.0.benchmark.clone();
            found.fail(fault);
            match lies_in {
                Some(name) => self.relied_on[side].remove(&name),
                None => return Ok(listed),
            };
        }
    }

    fn survey_launch(
        &mut self,
        executable: &Executable,
        side: Side,
        criteria: &Criteria,
        listed: &mut Vec<Listed>,
    ) -> Result<()> {
        let mut session =
            Session::start(executable, side, Start { heap_seed: 0, counters: &[], timeout: criteria.timeout })?;
        let known: HashSet<String> = listed.iter().map(|benchmark| benchmark.name.clone()).collect();
        while let Some(arrival) = session.next()? {
            if self.relied_on[side].contains(&arrival.name) {
                session.once()?;
            } else if criteria.selects(&arrival.name) && !known.contains(&arrival.name) {
                let place = listed.len();
                listed.push(Listed { name: arrival.name.clone(), time: None });
                let (call, style) = session.once()?;
                session.enter(call)?;
                let rough = pace::rough(&mut session)?;
                session.leave()?;
                listed[place].time = Some(rough.timed);
                self.surveyed[side]
                    .insert(arrival.name.clone(), Surveyed { place, call, style, wall_time: arrival.wall_time, rough });
                self.relied_on[side].insert(arrival.name);
            }
        }
        Ok(())
    }

    /// A benchmark that both sides' surveys ran.
    pub fn get(&self, name: &str) -> Sides<Surveyed> {
        self.surveyed.map(|surveyed| surveyed[name])
    }

    /// Calls `visit` inside each of `benchmarks`, in as few launches as the sides' orders allow.
    ///
    /// Returns the faults. Each costs one benchmark, and the rest are visited in fresh processes.
    pub fn walk(
        &self,
        sides: &Sides<Executable>,
        first: Side,
        start: Start<'_>,
        benchmarks: &[String],
        mut visit: impl FnMut(&mut Pair, &str) -> Result<()>,
    ) -> Result<Vec<Fault>> {
        let mut waiting: Vec<&String> = benchmarks.iter().collect();
        waiting.sort_by_key(|name| self.get(name).off.place);
        let mut relied_on = self.relied_on.clone();
        let mut faults = Vec::new();
        while let Some(&earliest) = waiting.first() {
            let mut heading_for = earliest;
            let mut launch = || -> Result<()> {
                let leader = Session::start(&sides[first], first, start)?;
                let follower = Session::start(&sides[first.other()], first.other(), start)?;
                let mut pair = if first == Side::Off {
                    Sides { off: leader, on: follower }
                } else {
                    Sides { off: follower, on: leader }
                };
                let mut reached = None;
                for name in waiting.clone() {
                    let surveyed = self.get(name);
                    if reached > Some(surveyed.on.place) {
                        continue;
                    }
                    (reached, heading_for) = (Some(surveyed.on.place), name);
                    for side in [first, first.other()] {
                        pair[side].advance_to(name, &relied_on[side])?;
                        pair[side].enter(surveyed[side].call)?;
                    }
                    visit(&mut pair, name)?;
                    pair[first].leave()?;
                    pair[first.other()].leave()?;
                    waiting.retain(|other| *other != name);
                }
                Side::BOTH.into_iter().for_each(|side| pair[side].finish());
                Ok(())
            };
            if let Err(error) = launch() {
                process::check_interrupt()?;
                let mut fault = Fault::from_error(error);
                // A fault outside any benchmark stands between the process and all that are left.
                let Some(name) = fault.0.benchmark.clone() else {
                    let failure = |name: &&String| Fault(fault.0.clone()).in_benchmark(name);
                    faults.extend(waiting.iter().map(failure));
                    break;
                };
                let was_new = Side::BOTH.map(|side| relied_on[side].remove(&name)).contains(&true);
                if !was_new {
                    fault = fault.in_benchmark(heading_for);
                }
                waiting.retain(|other| Some(*other) != fault.0.benchmark.as_ref());
                faults.push(fault);
            }
        }
        Ok(faults)
    }

    /// Records faults as failures, and keeps their benchmarks from running again.
    pub fn give_up(&mut self, faults: Vec<Fault>, found: &mut Findings) {
        for fault in faults {
            if let Some(name) = &fault.0.benchmark {
                Side::BOTH.into_iter().for_each(|side| _ = self.relied_on[side].remove(name));
            }
            found.fail(fault);
        }
    }

    /// Fails unless both sides get as far as a benchmark.
    pub fn starts(sides: &Sides<Executable>, timeout: Duration) -> Result<()> {
        for side in Side::BOTH {
            let mut session = Session::start(&sides[side], side, Start { heap_seed: 0, counters: &[], timeout })?;
            session.next()?;
            session.finish();
        }
        Ok(())
    }
}

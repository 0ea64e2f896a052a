//! Runs benchmarks in one process, as the plain harness does. One of them may cost more after what the others leave.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{Metric, Side, Sides};
use judge::ladder::{self, Misreading, Rung, Trial};

use super::Google;
use super::benchmark::Benchmark;
use super::launch::{Order, Outcome, Size};
use crate::fault::OnSide;
use crate::harnesses::in_order;
use crate::randomiser::Draw;

#[derive(Default)]
pub struct Suite {
    /// The chosen benchmarks that did not fail, in their order, each with the name of its rows.
    pub members: Sides<Vec<(String, Benchmark)>>,
    /// Whether those are all that were listed.
    pub is_whole: Sides<bool>,
    /// The times in each run of them all. These serve every benchmark.
    runs: Vec<Sides<HashMap<String, f64>>>,
}

impl Suite {
    /// The `order` for the benchmark of this `name`, with those before it.
    pub fn up_to(&self, side: Side, name: &str, order: &Order) -> Order {
        let earlier: Vec<_> = self.members[side].iter().take_while(|it| it.0 != name).map(|it| it.1.clone()).collect();
        let patience = earlier.iter().map(|it| it.plain_run() + order.patience).sum::<Duration>() + order.patience;
        Order { earlier, patience, ..order.clone() }
    }
}

impl Google {
    /// Whether the times of a benchmark `alone` show as much of its cost as it has after the others.
    pub(super) fn stands_alone(&mut self, draw: &Draw, name: &str, alone: Sides<f64>) -> Result<bool> {
        if Side::BOTH.into_iter().all(|side| self.suite.members[side][0].0 == name) {
            return Ok(true);
        }
        let mut used = 0;
        ladder::reads_alike(&[Misreading::MissesCost], || {
            if used == self.suite.runs.len() {
                let run = in_order(draw.first, |side| self.run_briefly(draw, side).on_side(side))?;
                self.suite.runs.push(run);
            }
            let times = self.suite.runs[used].map(|times| times.get(name).copied());
            used += 1;
            // One that skips itself after the others has no cost there.
            Ok(Trial { rung: alone, control: times.off.zip(times.on).map_or(alone, |(off, on)| Sides { off, on }) })
        })
    }

    fn run_briefly(&self, draw: &Draw, side: Side) -> Result<HashMap<String, f64>> {
        let members = &self.suite.members[side];
        let (name, last) = &members[members.len() - 1];
        let size = Size::Timed { repetitions: 1, length: Rung::Long.length(), warm_up: Duration::ZERO };
        let order = self.suite.up_to(side, name, &Order { size, patience: last.plain_run(), ..Order::default() });
        let order = Order { is_unfiltered: self.suite.is_whole[side], ..order };
        let time = |((name, _), outcome): (&(String, _), Outcome)| {
            Some((name.clone(), outcome.timed().ok()?.of(&Metric::Time).mean))
        };
        Ok(members.iter().zip(self.launcher.all(&draw.sides[side], side, last, &order)?).filter_map(time).collect())
    }
}

//! Samples the benchmarks briefly before their first block, so that layouts can match their hot loops.

use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{Side, Sides};

use super::Probed;
use super::registry::Route;
use super::survey::MOST_ITERATIONS;
use crate::instruments::sampling::{self, Sampler};
use crate::layout::Draw;
use crate::observation::{Block, Observation};
use crate::probe::protocol::Mode;

/// The nanoseconds that a benchmark is sampled for.
const SAMPLED_BATCH: f64 = 3e6;
/// No benchmark of a side is begun after this long, since the match only narrows intervals.
const TIME_FOR_A_SIDE: Duration = Duration::from_secs(1);

impl Probed {
    /// Returns the failures that it met.
    pub(super) fn match_hot_loops(&mut self, benchmarks: &[String]) -> Result<Vec<Observation>> {
        if sampling::obstacle().is_some() {
            return Ok(Vec::new());
        }
        let Some(changed) = self.randomiser.changed_code() else {
            return Ok(Vec::new());
        };
        let draw = self.randomiser.draw(Block::Short(0))?;
        let (mut samples, mut failures) = (Sides::<Vec<u64>>::default(), Vec::new());
        let mut wanted = benchmarks.to_vec();
        for side in Side::BOTH {
            let sampled = self.sample_side(&draw, side, &wanted, &mut failures)?;
            let in_changed_code = sampled.iter().filter(|(_, own)| changed.holds_any(side, own));
            wanted = in_changed_code.map(|(name, _)| name.clone()).collect();
            samples[side] = sampled.into_iter().flat_map(|(_, own)| own).collect();
        }
        self.randomiser.match_hot_loops(&changed, &samples);
        Ok(failures)
    }

    /// Each benchmark with its samples. The side runs alone, since the two may clash.
    fn sample_side(
        &mut self,
        draw: &Draw,
        side: Side,
        benchmarks: &[String],
        failures: &mut Vec<Observation>,
    ) -> Result<Vec<(String, Vec<u64>)>> {
        let (start, deadline) = (self.start(draw.heap_seed), Some(Instant::now() + TIME_FOR_A_SIDE));
        let route = Route { sides: &draw.sides, order: &[side], start, deadline };
        let (sampled, faults) = self.registry.walk(route, benchmarks, |sessions, name| {
            let session = &mut sessions[side];
            let Ok(mut sampler) = Sampler::attach(session.pid(), sampling::BRIEF_PERIOD) else { return Ok(Vec::new()) };
            let iterations = SAMPLED_BATCH / self.registry.on(side, name).rough.wall;
            session.batch(Mode::Time, 0, iterations.clamp(1.0, MOST_ITERATIONS) as u64)?;
            sampler.collect();
            Ok(vec![(name.to_owned(), sampler.offsets_in(&draw.sides[side].path))])
        })?;
        self.registry.give_up(&faults);
        failures.extend(faults.into_iter().map(Observation::Failure));
        Ok(sampled)
    }
}

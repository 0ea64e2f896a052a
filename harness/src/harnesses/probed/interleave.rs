//! Has the two sides' processes run their batches in turn.

use anyhow::Result;
use fastrand::Rng;
use flagcost_reports::model::{Side, Sides};
use probe::protocol::{Batch, Mode};
use process::system::Pinned;

use super::session::Sessions;
use super::survey::uses_threads;
use crate::harnesses::in_order;

/// Without threads the sides share one core; with threads, the one that waits is stopped.
pub struct Interleaver<'a> {
    pub pair: &'a mut Sessions,
    threaded: bool,
    /// The batches since threads were last looked for.
    recent: Sides<Vec<Batch>>,
    _pinned: Option<Pinned>,
}

impl<'a> Interleaver<'a> {
    /// Runs one iteration a side first. That may start a pool of threads, which must not inherit one core.
    pub fn start(pair: &'a mut Sessions, first: Side, threaded: bool) -> Result<Interleaver<'a>> {
        in_order(first, |side| pair[side].batch(Mode::Time, 1))?;
        Ok(Interleaver::cold(pair, threaded))
    }

    /// Runs nothing first.
    pub fn cold(pair: &'a mut Sessions, threaded: bool) -> Interleaver<'a> {
        let pinned = if threaded { None } else { Pinned::together(&Side::BOTH.map(|side| pair[side].pid())) };
        Interleaver { pair, threaded, recent: Sides::default(), _pinned: pinned }
    }

    /// Lets only `side` run.
    pub fn give_turn(&mut self, side: Side) {
        if self.threaded {
            self.pair[side.other()].child().pause();
            self.pair[side].child().resume();
        }
    }

    /// Starts the benchmark's closure again on one side.
    pub fn enter_afresh(&mut self, side: Side) -> Result<()> {
        self.give_turn(side);
        self.pair[side].enter_afresh()
    }

    pub fn batch(&mut self, side: Side, mode: Mode, iterations: u64) -> Result<Batch> {
        self.give_turn(side);
        let batch = self.pair[side].batch(mode, iterations)?;
        self.recent[side].extend((mode != Mode::Blank).then_some(batch));
        Ok(batch)
    }

    /// `count` pairs of whatever `turn` measures. Each side goes first in half of them, in random order.
    pub fn pairs<T>(
        &mut self,
        count: usize,
        rng: &mut Rng,
        mut turn: impl FnMut(&mut Self, Side) -> Result<T>,
    ) -> Result<Vec<Sides<T>>> {
        let mut leaders: Vec<Side> = Side::BOTH.into_iter().cycle().skip(rng.usize(..2)).take(count).collect();
        rng.shuffle(&mut leaders);
        leaders.into_iter().map(|leader| in_order(leader, |side| turn(self, side))).collect()
    }

    /// Whether threads have turned up where none were expected, since this was last asked.
    pub fn has_met_threads(&mut self) -> bool {
        let mut has_met = |side: Side| {
            let last = self.recent[side].last().copied();
            uses_threads(&std::mem::replace(&mut self.recent[side], Vec::from_iter(last)))
        };
        Side::BOTH.map(&mut has_met).contains(&true) && !self.threaded
    }
}

impl Drop for Interleaver<'_> {
    fn drop(&mut self) {
        if self.threaded {
            Side::BOTH.into_iter().for_each(|side| self.pair[side].child().resume());
        }
    }
}

//! Has the two sides' processes run their batches in turn.

use anyhow::Result;
use fastrand::Rng;
use flagcost_reports::model::{Side, Sides};

use super::session::Sessions;
use crate::harnesses::in_order;
use crate::probe::protocol::{Batch, Mode};
use crate::process::system::{Pinned, current_core};

/// Without threads the sides share one core; with threads, the one that waits is stopped.
pub struct Interleaver<'a> {
    pub pair: &'a mut Sessions,
    threaded: bool,
    _pinned: Option<Pinned>,
}

impl<'a> Interleaver<'a> {
    pub fn new(pair: &'a mut Sessions, threaded: bool, core: Option<usize>) -> Interleaver<'a> {
        let core = core.or_else(current_core).filter(|_| !threaded);
        let pinned = core.and_then(|core| Pinned::on(core, &Side::BOTH.map(|side| pair[side].pid())));
        Interleaver { pair, threaded, _pinned: pinned }
    }

    pub fn batch(&mut self, side: Side, mode: Mode, lead: u64, iterations: u64) -> Result<Batch> {
        if self.threaded {
            self.pair[side.other()].child().pause();
            self.pair[side].child().resume();
        }
        self.pair[side].batch(mode, lead, iterations)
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
}

impl Drop for Interleaver<'_> {
    fn drop(&mut self) {
        if self.threaded {
            Side::BOTH.into_iter().for_each(|side| self.pair[side].child().resume());
        }
    }
}

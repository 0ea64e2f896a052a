//! Has the two sides' processes run their batches in turn.

use std::time::Instant;

use anyhow::Result;
use fastrand::Rng;
use flagcost_reports::model::{Side, Sides};

use super::pace::Batches;
use super::pair::Sessions;
use crate::harnesses::in_order;
use crate::probe::protocol::{Batch, MOST_BATCHES_IN_RELAY, Mode};
use crate::process::system::{Pinned, current_core};
use crate::stats::ticks::Span;

/// Without threads the sides share one core; with threads, the one that waits is stopped.
pub struct Interleaver<'a> {
    pub pair: &'a mut Sessions,
    threaded: bool,
    began: Instant,
    _pinned: Option<Pinned>,
}

impl<'a> Interleaver<'a> {
    pub fn new(pair: &'a mut Sessions, threaded: bool, core: Option<usize>) -> Interleaver<'a> {
        let core = core.or_else(current_core).filter(|_| !threaded);
        let pinned = core.and_then(|core| Pinned::on(core, &Side::BOTH.map(|side| pair[side].pid())));
        Interleaver { pair, threaded, began: Instant::now(), _pinned: pinned }
    }

    pub fn batch(&mut self, side: Side, mode: Mode, lead: u64, iterations: u64) -> Result<Batch> {
        if self.threaded {
            self.pair[side.other()].child().pause();
            self.pair[side].child().resume();
        }
        self.pair[side].batch(mode, lead, iterations)
    }

    /// `count` pairs of whatever `turn` measures.
    pub fn pairs<T>(
        &mut self,
        count: usize,
        rng: &mut Rng,
        mut turn: impl FnMut(&mut Self, Side) -> Result<T>,
    ) -> Result<Vec<Sides<T>>> {
        leaders(count, rng).into_iter().map(|leader| in_order(leader, |side| turn(self, side))).collect()
    }

    /// Times pairs of batches, and says when each ran.
    pub fn time(&mut self, size: Batches, rng: &mut Rng) -> Result<Vec<Sides<(Batch, Span)>>> {
        self.time_led_by(&leaders(size.pairs, rng), size)
    }

    /// The same, with a pair for each of `leaders`, which is the side that goes first in it.
    pub fn time_led_by(&mut self, leaders: &[Side], size: Batches) -> Result<Vec<Sides<(Batch, Span)>>> {
        let with_span = |batch: Batch, start: f64| (batch, Span { start, length: batch.wall as f64 });
        if !self.relays(size) {
            let mut turn = |side| {
                let start = self.began.elapsed().as_nanos() as f64;
                Ok(with_span(self.batch(side, Mode::Time, size.lead, size.iterations)?, start))
            };
            return leaders.iter().map(|leader| in_order(*leader, &mut turn)).collect();
        }
        let mut pairs = Vec::new();
        for leaders in leaders.chunks(MOST_BATCHES_IN_RELAY) {
            pairs.extend(self.pair.relay(leaders, size.lead, size.iterations)?);
        }
        Ok(pairs.iter().map(|pair| pair.map(|batch| with_span(*batch, batch.counts[0] as f64))).collect())
    }

    /// Whether the sides hand the core straight to each other between batches of this `size`. Those without a lead are
    /// slow: they gain nothing from that, and each needs a time-out of its own.
    pub fn relays(&self, size: Batches) -> bool {
        !self.threaded && size.lead > 0 && self.pair.can_relay()
    }
}

/// The side that goes first in each of `count` pairs. Each does in half of them, in random order.
fn leaders(count: usize, rng: &mut Rng) -> Vec<Side> {
    let mut leaders: Vec<Side> = Side::BOTH.into_iter().cycle().skip(rng.usize(..2)).take(count).collect();
    rng.shuffle(&mut leaders);
    leaders
}

impl Drop for Interleaver<'_> {
    fn drop(&mut self) {
        if self.threaded {
            Side::BOTH.into_iter().for_each(|side| self.pair[side].child().resume());
        }
    }
}

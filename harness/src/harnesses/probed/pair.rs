//! The processes of one launch, and the relays that they run together.

use std::ops::{Index, IndexMut};
use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{Side, Sides};

use super::session::{Session, Start};
use crate::executable::Executable;
use crate::probe::protocol::{Batch, Legs};
use crate::process::{Exit, os};

/// flagcost waits this much longer than a side waits for the baton, so that it learns which of them hangs.
const GRACE: Duration = Duration::from_secs(1);

/// One running process for each side that takes part.
pub struct Sessions {
    all: Vec<Session>,
    timeout: Duration,
}

impl Index<Side> for Sessions {
    type Output = Session;

    fn index(&self, side: Side) -> &Session {
        &self.all[self.place(side)]
    }
}

impl IndexMut<Side> for Sessions {
    fn index_mut(&mut self, side: Side) -> &mut Session {
        let place = self.place(side);
        &mut self.all[place]
    }
}

impl Sessions {
    /// Starts these `sides` in this `order`.
    pub fn start(sides: &Sides<Executable>, order: &[Side], start: Start<'_>) -> Result<Sessions> {
        let mut batons = if order.len() > 1 { os::Baton::ends(start.timeout)? } else { Vec::new() };
        let all = order.iter().map(|side| Session::start_with(&sides[*side], *side, start, batons.pop()));
        Ok(Sessions { all: all.collect::<Result<_>>()?, timeout: start.timeout })
    }

    fn place(&self, side: Side) -> usize {
        usize::from(self.all[0].side != side)
    }

    pub fn each(&mut self) -> impl Iterator<Item = &mut Session> {
        self.all.iter_mut()
    }

    pub fn can_relay(&self) -> bool {
        self.all.iter().all(|session| session.has_baton)
    }

    /// Times a pair of batches for each of `leaders`, which is the side that goes first in it.
    pub fn relay(&mut self, leaders: &[Side], lead: u64, iterations: u64) -> Result<Vec<Sides<Batch>>> {
        let Some(&first) = leaders.first() else { return Ok(Vec::new()) };
        for side in [first.other(), first] {
            let runners = leaders.iter().flat_map(|leader| [*leader, leader.other()]);
            self[side].begin_relay(Legs::new(runners.map(|runner| runner == side)), lead, iterations)?;
        }
        let deadline = Instant::now() + self.timeout + GRACE;
        let batches = Sides::try_new(|side| self[side].end_relay(leaders.len(), deadline))?;
        // A side that ended is a fault by now, so one that was waited for in vain was too slow.
        let batches = Sides::try_new(|side| {
            batches[side].as_ref().ok_or_else(|| self[side.other()].fault(Exit::TimedOut(self.timeout)))
        })?;
        Ok((0..leaders.len()).map(|pair| batches.map(|batches| batches[pair])).collect())
    }
}

//! One side's part in a relay: batches for which the two processes hand the core straight to each other.
//!
//! Going through flagcost takes two switches a batch, and in a VM that is a third of a fine batch's length. It also
//! parts the two batches of a pair, which then meet different states of the machine.

use std::io::{self, Read, Write};

use super::protocol::{BATON, Batch, Legs, MOST_BATCHES_IN_RELAY, Reply, SHORTEST};
use super::system::{self, Family};

pub struct Relay {
    legs: Legs,
    /// The first leg that this side has neither run nor waited out.
    next: u32,
    others: u64,
    /// They are sent at the end, since each would wake flagcost.
    replies: [u8; MOST_BATCHES_IN_RELAY * SHORTEST],
    filled: usize,
}

impl Relay {
    pub fn new(legs: Legs) -> Relay {
        let replies = [0; MOST_BATCHES_IN_RELAY * SHORTEST];
        Relay { legs, next: 0, others: Family::read().others, replies, filled: 0 }
    }

    /// Waits out the other side's legs. Returns whether this side has another, and fails if the baton never comes.
    pub fn wait(&mut self) -> io::Result<bool> {
        let own = (self.next..self.legs.count).find(|leg| self.legs.is_own(*leg));
        if own.unwrap_or(self.legs.count) > self.next {
            let mut baton = &*system::channel(BATON);
            if self.next > 0 {
                baton.write_all(&[0])?;
            }
            baton.read_exact(&mut [0])?;
        } else if own.is_none() {
            // The other side waits for the end, so that its replies disturb no batch.
            (&*system::channel(BATON)).write_all(&[0])?;
        }
        self.next = own.map_or(self.legs.count, |leg| leg + 1);
        Ok(own.is_some())
    }

    /// Other threads' time is read only before the first batch and after the last.
    pub fn keep(&mut self, batch: Batch) -> io::Result<()> {
        let is_last = !(self.next..self.legs.count).any(|leg| self.legs.is_own(leg));
        let others = if is_last { Family::read().others } else { self.others };
        Reply::Batch(Batch { others, ..batch }).send(&mut self.replies[self.filled..])?;
        self.filled += SHORTEST;
        Ok(())
    }

    pub fn replies(&self) -> &[u8] {
        &self.replies[..self.filled]
    }
}

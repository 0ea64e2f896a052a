//! The messages between flagcost and the probe: a length, then numbers, then text.
//!
//! Both ends compile this file, the probe with the user's compiler, so it keeps to the 2018 edition.

use std::io::{self, Read, Write};

/// Holds the heap's seed, the socket's descriptor or port, and the counters' descriptors, separated by commas.
pub const VARIABLE: &str = "FLAGCOST_PROBE_1";
/// Ends that list if the process has been given [`BATON`].
pub const WITH_BATON: &str = "baton";
/// The descriptor of the socket between the two sides' processes. In a relay, a byte on it hands over the core.
pub const BATON: i32 = 199;
/// For each side. [`Legs`] has a bit for those of both.
pub const MOST_BATCHES_IN_RELAY: usize = 32;
/// The most bytes in one message, which bounds the length of a benchmark's name.
pub const LONGEST: usize = 1 << 16;
/// The bytes of a message without text.
pub const SHORTEST: usize = 4 + NUMBERS * 8;
const NUMBERS: usize = 13;

/// What happens at the edges of a batch's timed regions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Nothing but reading the clock.
    Time,
    /// CPU time, faults and switches are read, and the counters run.
    Usage,
    /// As `Usage`, on empty regions: one for each iteration.
    Blank,
    /// Callgrind dumps each region.
    Callgrind,
    /// Allocations are counted.
    Heap,
    /// Allocations are counted by call stack.
    HeapSites,
}

/// How a benchmark marks what is to be measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// One region holds all iterations.
    Plain,
    /// Regions alternate with set-up.
    Batched,
    /// The benchmark does its own timing, so the one region holds its set-up too.
    Custom,
}

/// The batches of both sides in a relay, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Legs {
    pub count: u32,
    /// A bit for each that is this side's.
    own: u64,
}

#[allow(dead_code)] // Each end uses some.
impl Legs {
    pub fn new(are_own: impl Iterator<Item = bool>) -> Legs {
        let add = |Legs { count, own }, is_own| Legs { count: count + 1, own: own | u64::from(is_own) << count };
        are_own.fold(Legs { count: 0, own: 0 }, add)
    }

    pub fn is_own(self, leg: u32) -> bool {
        self.own >> leg & 1 == 1
    }

    /// How often this side sends the baton: after each leg of its own that another of its own does not follow.
    pub fn handovers(self) -> u64 {
        u64::from((self.own & !(self.own >> 1)).count_ones())
    }
}

/// What flagcost asks of the probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Go past the benchmark without running it.
    Skip,
    /// Run one iteration, and answer `Ran`. The probe stays at the benchmark.
    Once,
    /// Run the benchmark's closure up to its `call`th call of `iter`, and serve batches from there.
    Enter { call: u64 },
    /// Run `lead` iterations to warm the caches, then a batch, and answer `Batch`.
    Batch { mode: Mode, lead: u64, iterations: u64 },
    /// Let the closure end, and answer `Ran`.
    Leave,
    /// From now on, switch only the counters that have a bit here. There is no answer.
    Select { counters: u64 },
    /// Time a batch in each of its own legs. Then answer `Batch` for each, or `Abandoned` once.
    Relay { legs: Legs, lead: u64, iterations: u64 },
}

/// What a batch took. Times are nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    /// In the timed regions.
    pub timed: u64,
    /// In the timed regions of the lead.
    pub lead: u64,
    /// From before the lead to the end.
    pub wall: u64,
    /// The part of `wall` in which the thread could run but had no core.
    pub lost: u64,
    /// The CPU time of all other threads and children since the process began.
    pub others: u64,
    /// Not 0 if a child process ended during the batch. A relay does not tell.
    pub children: u64,
    /// The bits of the `f64` that the harness's own measurement gave.
    pub own: u64,
    pub regions: u64,
    /// For `Time`: the system's clock at the start of `wall`, where the probe can relay.
    /// For `Usage`: CPU time, faults, switches. For `Heap`: allocations, bytes, peak, and blind spots.
    pub counts: [u64; 4],
}

/// What the probe tells flagcost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The process has reached a benchmark.
    Arrived {
        id: String,
        wall_time: bool,
        /// Not the process that flagcost started, if that is a shell or a runner.
        process: u32,
        /// Whether it can run a relay. The probe in an executable that an earlier flagcost built cannot.
        has_baton: bool,
    },
    /// The closure has ended, after this many calls of `iter`, the last in this style.
    Ran {
        calls: u64,
        style: Style,
    },
    Batch(Batch),
    /// The other side ended during a relay, or kept the baton beyond the time-out.
    Abandoned,
}

pub const MODES: [Mode; 6] = [Mode::Time, Mode::Usage, Mode::Blank, Mode::Callgrind, Mode::Heap, Mode::HeapSites];
pub const STYLES: [Style; 3] = [Style::Plain, Style::Batched, Style::Custom];

fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a malformed message")
}

/// Without text this does not allocate, so that talking leaves the measured heap alone.
fn send(mut to: impl Write, numbers: &[u64], text: &str) -> io::Result<()> {
    let mut head = [0; SHORTEST];
    head[..4].copy_from_slice(&((NUMBERS * 8 + text.len()) as u32).to_le_bytes());
    for (place, number) in head[4..].chunks_exact_mut(8).zip(numbers) {
        place.copy_from_slice(&number.to_le_bytes());
    }
    to.write_all(&head)?;
    to.write_all(text.as_bytes())
}

fn receive(mut from: impl Read) -> io::Result<([u64; NUMBERS], String)> {
    let mut head = [0; SHORTEST];
    from.read_exact(&mut head)?;
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
    let length = number(&head[..4]) as usize;
    if !(NUMBERS * 8..=LONGEST).contains(&length) {
        return Err(malformed());
    }
    let mut numbers = [0; NUMBERS];
    for (place, bytes) in numbers.iter_mut().zip(head[4..].chunks_exact(8)) {
        *place = number(bytes);
    }
    let mut text = vec![0; length - NUMBERS * 8];
    from.read_exact(&mut text)?;
    Ok((numbers, String::from_utf8(text).map_err(|_| malformed())?))
}

#[allow(dead_code)] // Each end uses one direction.
impl Request {
    pub fn send(self, to: impl Write) -> io::Result<()> {
        match self {
            Request::Skip => send(to, &[0], ""),
            Request::Once => send(to, &[1], ""),
            Request::Enter { call } => send(to, &[2, call], ""),
            Request::Batch { mode, lead, iterations } => send(to, &[3, mode as u64, lead, iterations], ""),
            Request::Leave => send(to, &[4], ""),
            Request::Select { counters } => send(to, &[5, counters], ""),
            Request::Relay { legs, lead, iterations } => {
                send(to, &[6, u64::from(legs.count), legs.own, lead, iterations], "")
            }
        }
    }

    pub fn receive(from: impl Read) -> io::Result<Request> {
        let (n, _) = receive(from)?;
        Ok(match n[0] {
            0 => Request::Skip,
            1 => Request::Once,
            2 => Request::Enter { call: n[1] },
            3 => {
                Request::Batch { mode: *MODES.get(n[1] as usize).ok_or_else(malformed)?, lead: n[2], iterations: n[3] }
            }
            4 => Request::Leave,
            5 => Request::Select { counters: n[1] },
            6 => Request::Relay { legs: Legs { count: n[1] as u32, own: n[2] }, lead: n[3], iterations: n[4] },
            _ => return Err(malformed()),
        })
    }
}

#[allow(dead_code)] // Each end uses one direction.
impl Reply {
    pub fn send(&self, to: impl Write) -> io::Result<()> {
        match self {
            Reply::Arrived { id, wall_time, process, has_baton } => {
                send(to, &[0, u64::from(*wall_time), u64::from(*process), u64::from(*has_baton)], id)
            }
            Reply::Abandoned => send(to, &[3], ""),
            Reply::Ran { calls, style } => send(to, &[1, *calls, *style as u64], ""),
            Reply::Batch(b) => {
                let c = b.counts;
                send(
                    to,
                    &[
                        2, b.timed, b.lead, b.wall, b.lost, b.others, b.regions, c[0], c[1], c[2], c[3], b.children,
                        b.own,
                    ],
                    "",
                )
            }
        }
    }

    pub fn receive(from: impl Read) -> io::Result<Reply> {
        let (n, text) = receive(from)?;
        Ok(match n[0] {
            0 => Reply::Arrived { id: text, wall_time: n[1] != 0, process: n[2] as u32, has_baton: n[3] != 0 },
            1 => Reply::Ran { calls: n[1], style: *STYLES.get(n[2] as usize).ok_or_else(malformed)? },
            2 => {
                let counts = [n[7], n[8], n[9], n[10]];
                Reply::Batch(Batch {
                    timed: n[1],
                    lead: n[2],
                    wall: n[3],
                    lost: n[4],
                    others: n[5],
                    regions: n[6],
                    children: n[11],
                    own: n[12],
                    counts,
                })
            }
            3 => Reply::Abandoned,
            _ => return Err(malformed()),
        })
    }
}

//! The messages between flagcost and the probe: a length, then numbers, then text.
//!
//! Both ends compile this file, the probe with the user's compiler, so it keeps to the 2018 edition.

use std::io::{self, Read, Write};

/// Holds the heap's seed, the socket's descriptor or port, and the counters' descriptors, separated by commas.
pub const VARIABLE: &str = "FLAGCOST_PROBE_2";
/// The most bytes in one message, which bounds the length of a benchmark's name.
const LONGEST: usize = 1 << 16;
const NUMBERS: usize = 12;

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

/// What flagcost asks of the probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Go past the benchmark without running it.
    Skip,
    /// Run one iteration, and answer `Ran`. The probe stays at the benchmark.
    Once,
    /// Run the benchmark's closure up to its `call`th call of `iter`, and serve batches from there.
    Enter {
        /// Counted from 1.
        call: u64,
    },
    /// Run a batch, and answer `Batch`.
    Batch {
        /// What to take of it.
        mode: Mode,
        /// Its size.
        iterations: u64,
    },
    /// Let the closure end, and answer `Ran`.
    Leave,
    /// From now on, switch only the counters that have a bit here. There is no answer.
    Select {
        /// In the order of their descriptors.
        counters: u64,
    },
    /// Until the closure ends, make each batch of samples of this size. There is no answer.
    Cut {
        /// In iterations.
        size: u64,
    },
    /// Find out whether every batch of this size is the same work, and answer `Steady`. The process must have one thread.
    Prove {
        /// The size.
        iterations: u64,
    },
}

/// What a batch took. Times are nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    /// In the timed regions.
    pub timed: u64,
    /// With set-up.
    pub wall: u64,
    /// The part of `wall` in which the thread could run but had no core.
    pub lost: u64,
    /// The CPU time of all other threads and children since the process began.
    pub others: u64,
    /// Not 0 if a child process ended during the batch.
    pub children: u64,
    /// The bits of the `f64` that the harness's own measurement gave.
    pub own: u64,
    /// How many timed regions it had, unless it was only timed.
    pub regions: u64,
    /// For `Usage`: CPU time, faults, switches. For `Heap`: allocations, bytes, peak, and blind spots.
    pub counts: [u64; 4],
}

/// How long a harness runs a benchmark by itself: until it has had both of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PlainRun {
    /// With its warm-up.
    pub nanoseconds: u64,
    /// However slow they are.
    pub iterations: u64,
    /// The nanoseconds of a sample, if the harness calls the benchmark's closure afresh for each. Otherwise 0.
    pub sample: u64,
    /// What its author has fixed, if anything.
    pub set: Option<SetCount>,
}

/// The calls that a benchmark's author has asked for. It may have no input for more, or do other work in them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SetCount {
    /// Samples, or rounds. Not 0.
    pub samples: u64,
    /// The iterations of each. With 0, the harness takes as many as its timer needs.
    pub size: u64,
}

/// What the probe tells flagcost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The process has reached a benchmark.
    Arrived {
        /// Its name.
        id: String,
        /// Whether its harness measures by the wall clock.
        wall_time: bool,
        /// Not the process that flagcost started, if that is a shell or a runner.
        process: u32,
        /// How long its harness would run it.
        plain_run: PlainRun,
    },
    /// The closure has ended.
    Ran {
        /// How often it called `iter`.
        calls: u64,
        /// That of the last call.
        style: Style,
    },
    /// A batch has ended.
    Batch(Batch),
    /// Whether the proof succeeded.
    Steady(bool),
}

/// Each at its number.
pub const MODES: [Mode; 6] = [Mode::Time, Mode::Usage, Mode::Blank, Mode::Callgrind, Mode::Heap, Mode::HeapSites];
/// Each at its number.
pub const STYLES: [Style; 3] = [Style::Plain, Style::Batched, Style::Custom];

impl SetCount {
    /// `None` for no `samples`, which means that the harness chooses.
    pub fn new(samples: u64, size: u64) -> Option<SetCount> {
        Some(SetCount { samples, size }).filter(|_| samples > 0)
    }

    /// Those of all its samples.
    #[allow(dead_code)] // Only flagcost's end counts them.
    pub fn iterations(self) -> u64 {
        self.samples.saturating_mul(self.size)
    }
}

fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a malformed message")
}

/// Without text this does not allocate, so that talking leaves the measured heap alone.
fn send(mut to: impl Write, numbers: &[u64], text: &str) -> io::Result<()> {
    let mut head = [0; 4 + NUMBERS * 8];
    head[..4].copy_from_slice(&((NUMBERS * 8 + text.len()) as u32).to_le_bytes());
    for (place, number) in head[4..].chunks_exact_mut(8).zip(numbers) {
        place.copy_from_slice(&number.to_le_bytes());
    }
    to.write_all(&head)?;
    to.write_all(text.as_bytes())
}

fn receive(mut from: impl Read) -> io::Result<([u64; NUMBERS], String)> {
    let mut head = [0; 4 + NUMBERS * 8];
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
    /// Writes it.
    pub fn send(self, to: impl Write) -> io::Result<()> {
        match self {
            Request::Skip => send(to, &[0], ""),
            Request::Once => send(to, &[1], ""),
            Request::Enter { call } => send(to, &[2, call], ""),
            Request::Batch { mode, iterations } => send(to, &[3, mode as u64, iterations], ""),
            Request::Leave => send(to, &[4], ""),
            Request::Select { counters } => send(to, &[5, counters], ""),
            Request::Prove { iterations } => send(to, &[6, iterations], ""),
            Request::Cut { size } => send(to, &[7, size], ""),
        }
    }

    /// Reads the next one.
    pub fn receive(from: impl Read) -> io::Result<Request> {
        let (n, _) = receive(from)?;
        Ok(match n[0] {
            0 => Request::Skip,
            1 => Request::Once,
            2 => Request::Enter { call: n[1] },
            3 => Request::Batch { mode: *MODES.get(n[1] as usize).ok_or_else(malformed)?, iterations: n[2] },
            4 => Request::Leave,
            5 => Request::Select { counters: n[1] },
            6 => Request::Prove { iterations: n[1] },
            7 => Request::Cut { size: n[1] },
            _ => return Err(malformed()),
        })
    }
}

#[allow(dead_code)] // Each end uses one direction.
impl Reply {
    /// Writes it.
    pub fn send(&self, to: impl Write) -> io::Result<()> {
        match self {
            Reply::Arrived { id, wall_time, process, plain_run } => send(
                to,
                &[
                    0,
                    u64::from(*wall_time),
                    u64::from(*process),
                    plain_run.nanoseconds,
                    plain_run.iterations,
                    plain_run.sample,
                    plain_run.set.map_or(0, |set| set.samples),
                    plain_run.set.map_or(0, |set| set.size),
                ],
                id,
            ),
            Reply::Steady(is_steady) => send(to, &[3, u64::from(*is_steady)], ""),
            Reply::Ran { calls, style } => send(to, &[1, *calls, *style as u64], ""),
            Reply::Batch(b) => {
                let c = b.counts;
                send(
                    to,
                    &[2, b.timed, b.wall, b.lost, b.others, b.regions, c[0], c[1], c[2], c[3], b.children, b.own],
                    "",
                )
            }
        }
    }

    /// Reads the next one.
    pub fn receive(from: impl Read) -> io::Result<Reply> {
        let (n, text) = receive(from)?;
        Ok(match n[0] {
            0 => Reply::Arrived {
                id: text,
                wall_time: n[1] != 0,
                process: n[2] as u32,
                plain_run: PlainRun {
                    nanoseconds: n[3],
                    iterations: n[4],
                    sample: n[5],
                    set: SetCount::new(n[6], n[7]),
                },
            },
            1 => Reply::Ran { calls: n[1], style: *STYLES.get(n[2] as usize).ok_or_else(malformed)? },
            2 => {
                let counts = [n[6], n[7], n[8], n[9]];
                Reply::Batch(Batch {
                    timed: n[1],
                    wall: n[2],
                    lost: n[3],
                    others: n[4],
                    regions: n[5],
                    counts,
                    children: n[10],
                    own: n[11],
                })
            }
            3 => Reply::Steady(n[1] != 0),
            _ => return Err(malformed()),
        })
    }
}

//! The live tracker and the one that does nothing, the switch between them, and the records as CSV.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::io::Write;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use super::{Event, Kind};

/// Only the newest of this many tasks, freed blocks and users of a block are kept, so that a long run stays bounded.
const MOST_RECORDS: usize = 1 << 16;

pub(super) trait Tracker: Sync {
    fn note(&self, event: Event);
}

struct Dormant;
struct Live;

static RECORDING: LazyLock<AtomicBool> =
    LazyLock::new(|| std::env::var_os("TENSOR_TRACKING").is_some_and(|value| value == "record").into());

thread_local! {
    static GRAPH: Cell<&'static str> = const { Cell::new("") };
    static TASK: Cell<Option<u64>> = const { Cell::new(None) };
}

#[inline]
pub(super) fn current() -> &'static dyn Tracker {
    if RECORDING.load(Ordering::Relaxed) { &Live } else { &Dormant }
}

fn records() -> MutexGuard<'static, Records> {
    static RECORDS: LazyLock<Mutex<Records>> = LazyLock::new(Mutex::default);
    RECORDS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts recording.
pub fn start() {
    RECORDING.store(true, Ordering::Relaxed);
}

/// Stops recording, and gives what was recorded.
pub fn stop() -> Records {
    RECORDING.store(false, Ordering::Relaxed);
    std::mem::take(&mut records())
}

/// Tasks and blocks. Times count events, so that records are the same in every run.
#[derive(Default)]
pub struct Records {
    now: u64,
    tasks: VecDeque<Task>,
    live: HashMap<usize, Block>,
    freed: VecDeque<Block>,
    in_use: usize,
    peak: usize,
}

struct Task {
    time: u64,
    operation: &'static str,
    graph: &'static str,
    location: &'static Location<'static>,
}

struct Block {
    size: usize,
    kind: Kind,
    /// Tasks are known by their times.
    producer: Option<u64>,
    users: VecDeque<u64>,
    start: u64,
    end: Option<u64>,
    /// Of all blocks together, just after this one was allocated.
    in_use: usize,
    peak: usize,
}

fn keep<T>(list: &mut VecDeque<T>, item: T) {
    if list.len() == MOST_RECORDS {
        list.pop_front();
    }
    list.push_back(item);
}

impl Tracker for Dormant {
    fn note(&self, _: Event) {}
}

impl Tracker for Live {
    fn note(&self, event: Event) {
        let records = &mut *records();
        records.now += 1;
        let now = records.now;
        match event {
            Event::Graph(name) => GRAPH.set(name),
            Event::Task(operation, location) => {
                TASK.set(Some(now));
                keep(&mut records.tasks, Task { time: now, operation, graph: GRAPH.get(), location });
            }
            Event::Allocated { address, size } => {
                records.in_use += size;
                records.peak = records.peak.max(records.in_use);
                let Records { in_use, peak, .. } = *records;
                records.live.insert(
                    address,
                    Block {
                        size,
                        kind: Kind::Output,
                        producer: TASK.get(),
                        users: VecDeque::new(),
                        start: now,
                        end: None,
                        in_use,
                        peak,
                    },
                );
            }
            Event::Marked { address, kind } => _ = records.live.entry(address).and_modify(|block| block.kind = kind),
            Event::Used { address } => {
                if let (Some(block), Some(task)) = (records.live.get_mut(&address), TASK.get()) {
                    keep(&mut block.users, task);
                }
            }
            Event::Freed { address } => {
                // A block from before the recording began is not known.
                if let Some(block) = records.live.remove(&address) {
                    records.in_use -= block.size;
                    keep(&mut records.freed, Block { end: Some(now), ..block });
                }
            }
        }
    }
}

impl Records {
    /// The most bytes that were in use at once.
    pub fn peak(&self) -> usize {
        self.peak
    }

    /// Writes a row for each task.
    pub fn write_tasks(&self, to: impl Write) -> csv::Result<()> {
        let mut table = csv::Writer::from_writer(to);
        table.write_record(["task", "operation", "graph", "file", "line"])?;
        for Task { time, operation, graph, location } in &self.tasks {
            table.serialize((time, operation, graph, location.file(), location.line()))?;
        }
        Ok(table.flush()?)
    }

    /// Writes a row for each block, in the order that they were allocated.
    pub fn write_blocks(&self, to: impl Write) -> csv::Result<()> {
        let mut blocks: Vec<&Block> = self.freed.iter().chain(self.live.values()).collect();
        blocks.sort_by_key(|block| block.start);
        let mut table = csv::Writer::from_writer(to);
        table.write_record(["start", "end", "bytes", "kind", "producer", "users", "in_use", "peak"])?;
        for Block { size, kind, producer, users, start, end, in_use, peak } in blocks {
            let users: Vec<String> = users.iter().map(u64::to_string).collect();
            table.serialize((
                start,
                end,
                size,
                format!("{kind:?}").to_lowercase(),
                producer,
                users.join(" "),
                in_use,
                peak,
            ))?;
        }
        Ok(table.flush()?)
    }
}

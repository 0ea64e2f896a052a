//! The probe: serves batches of exactly the size that flagcost asks for, from inside the harness.
//!
//! Batches are served from within one call of `iter`, so the benchmark's closure sets up once a block and its
//! state lives as long as the block. This is compiled by the user's compiler, as part of a crate of any
//! edition, with nothing but std.

#![allow(dead_code, missing_docs)]

mod callgrind;
pub mod names;
#[path = "../protocol.rs"]
mod protocol;
mod regions;
mod relay;
#[path = "../preload/stirring.rs"]
mod stirring;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};

use self::protocol::{BATON, Batch, Mode, Reply, Request, STYLES, Style, VARIABLE, WITH_BATON};
pub use self::regions::{enter, leave};
use self::relay::Relay;
use self::system::{Clocks, Family};

const SMALLEST_PAGE: usize = 4096;

static SOCKET: AtomicI32 = AtomicI32::new(-1);
static HAS_BATON: AtomicBool = AtomicBool::new(false);
/// Whether the harness's measurement is its own wall clock. If not, the probe reads the clock itself.
static WALL_TIME: AtomicBool = AtomicBool::new(true);
/// The calls of `iter` in the running closure, and the one of them that is to serve batches.
static CALLS: AtomicU64 = AtomicU64::new(0);
static SERVING_CALL: AtomicU64 = AtomicU64::new(0);
static STYLE: AtomicU64 = AtomicU64::new(0);

#[used]
#[cfg_attr(target_os = "linux", link_section = ".init_array")]
#[cfg_attr(target_os = "macos", link_section = "__DATA,__mod_init_func")]
#[cfg_attr(windows, link_section = ".CRT$XCU")]
static BEFORE_MAIN: extern "C" fn() = before_main;

extern "C" fn before_main() {
    let settings = std::env::var(VARIABLE).unwrap_or_default();
    let mut numbers = settings.split(',').filter_map(|number| number.parse::<u64>().ok());
    if let (Some(seed), Some(socket)) = (numbers.next(), numbers.next()) {
        // The benchmark's own children are not to talk to flagcost.
        std::env::remove_var(VARIABLE);
        SOCKET.store(system::connect(socket), Relaxed);
        if settings.ends_with(WITH_BATON) {
            system::keep_from_children(BATON);
            HAS_BATON.store(true, Relaxed);
        }
        regions::use_counters(numbers.map(|counter| system::keep_from_children(counter as i32)));
        if seed != 0 {
            stir(seed);
        }
    }
}

/// Stirs through the global allocator, which may not be malloc.
fn stir(seed: u64) {
    let allocate = |size| Vec::<u8>::with_capacity(size).leak().as_mut_ptr();
    // A benchmark that works its way through the holes would otherwise start with a millisecond of page faults.
    let free = |chunk: *mut u8, size: usize| {
        for offset in (0..size).step_by(SMALLEST_PAGE).chain(Some(size - 1)) {
            // SAFETY: the offset is inside the chunk, which nothing else uses.
            unsafe { chunk.add(offset).write_volatile(0) };
        }
        // SAFETY: `stirring` frees only what `allocate` gave it, once, with the same size.
        drop(unsafe { Vec::from_raw_parts(chunk, 0, size) });
    };
    stirring::stir(seed, allocate, free);
}

fn tell(reply: &Reply) {
    reply.send(&*system::channel(SOCKET.load(Relaxed))).unwrap_or_else(|_| flagcost_is_gone());
}

fn listen() -> Request {
    Request::receive(&*system::channel(SOCKET.load(Relaxed))).unwrap_or_else(|_| flagcost_is_gone())
}

fn flagcost_is_gone() -> ! {
    std::process::exit(2)
}

/// Whether the process was started by flagcost.
pub fn is_serving() -> bool {
    SOCKET.load(Relaxed) >= 0
}

/// Does with one benchmark what flagcost asks. Returns false if the process was not started by flagcost.
pub fn serve(id: &str, wall_time: bool, closure: &mut dyn FnMut()) -> bool {
    if !is_serving() {
        return false;
    }
    WALL_TIME.store(wall_time, Relaxed);
    tell(&Reply::Arrived {
        id: id.to_owned(),
        wall_time,
        process: std::process::id(),
        has_baton: HAS_BATON.load(Relaxed),
    });
    loop {
        let call = match listen() {
            Request::Once => 0,
            Request::Enter { call } => call,
            _ => return true,
        };
        CALLS.store(0, Relaxed);
        SERVING_CALL.store(call, Relaxed);
        closure();
        tell(&Reply::Ran { calls: CALLS.load(Relaxed), style: STYLES[STYLE.load(Relaxed) as usize] });
    }
}

/// Where one call of `iter` is in its loop.
#[derive(Clone, Copy)]
enum Turn {
    /// It serves no batches, and has yet to run as it would without the probe.
    Plain,
    Ended,
    Waiting,
    Lead {
        mode: Mode,
        iterations: u64,
    },
    Batch {
        mode: Mode,
    },
}

/// The loop that the patch puts around the body of each of a harness's `iter` methods.
pub struct BatchLoop {
    turn: Turn,
    /// The nanoseconds of the lead.
    lead: u64,
    began: Clocks,
    family: Family,
    /// With the iterations of each lead, and of each batch.
    relay: Option<(Relay, u64, u64)>,
}

impl BatchLoop {
    #[inline(never)]
    pub fn new(style: u64) -> BatchLoop {
        STYLE.store(style, Relaxed);
        let serves = CALLS.fetch_add(1, Relaxed) + 1 == SERVING_CALL.load(Relaxed);
        BatchLoop {
            turn: if serves { Turn::Waiting } else { Turn::Plain },
            lead: 0,
            began: Clocks::default(),
            family: Family::default(),
            relay: None,
        }
    }

    /// Sets the iterations of the next turn, or returns false if there is none.
    #[inline(never)]
    pub fn next(&mut self, iters: &mut u64) -> bool {
        let (turn, count) = match self.turn {
            Turn::Plain => (Turn::Ended, *iters),
            Turn::Ended => return false,
            Turn::Lead { mode, iterations } => (Turn::Batch { mode }, iterations),
            Turn::Waiting | Turn::Batch { .. } => match self.wait() {
                Some((mode, lead, iterations)) => {
                    self.lead = 0;
                    self.began = Clocks::at_start();
                    if lead > 0 { (Turn::Lead { mode, iterations }, lead) } else { (Turn::Batch { mode }, iterations) }
                }
                None => return false,
            },
        };
        self.turn = turn;
        *iters = count;
        regions::begin(if let Turn::Batch { mode } = turn { mode } else { Mode::Time }, !WALL_TIME.load(Relaxed));
        true
    }

    /// Waits until a batch is due, and gives its mode, its lead and its iterations. `None` if the closure is to end.
    fn wait(&mut self) -> Option<(Mode, u64, u64)> {
        loop {
            if let Some((relay, lead, iterations)) = &mut self.relay {
                match relay.wait() {
                    Ok(true) => return Some((Mode::Time, *lead, *iterations)),
                    Ok(false) => (&*system::channel(SOCKET.load(Relaxed)))
                        .write_all(relay.replies())
                        .unwrap_or_else(|_| flagcost_is_gone()),
                    Err(_) => tell(&Reply::Abandoned),
                }
                self.relay = None;
            }
            match listen() {
                Request::Select { counters } => regions::select_counters(counters),
                Request::Batch { mode: Mode::Blank, iterations, .. } => tell(&Reply::Batch(regions::blank(iterations))),
                Request::Batch { mode, lead, iterations } => {
                    self.family = Family::read();
                    return Some((mode, lead, iterations));
                }
                Request::Relay { legs, lead, iterations } => self.relay = Some((Relay::new(legs), lead, iterations)),
                _ => return None,
            }
        }
    }

    /// Ends a turn, given the value of the harness's measurement.
    #[inline(never)]
    pub fn done(&mut self, measured: f64) {
        let mut found = Batch { own: measured.to_bits(), ..regions::end() };
        let timed = if WALL_TIME.load(Relaxed) { measured as u64 } else { found.timed };
        match self.turn {
            Turn::Lead { .. } => self.lead = timed,
            Turn::Batch { mode } => {
                let (wall, lost) = self.began.until_now();
                if mode == Mode::Time {
                    found.counts[0] = self.began.wall;
                }
                let batch = Batch { timed, lead: self.lead, wall, lost, ..found };
                if let Some((relay, ..)) = &mut self.relay {
                    relay.keep(batch).unwrap_or_else(|_| flagcost_is_gone());
                } else {
                    let Family { others, children } = Family::read();
                    tell(&Reply::Batch(Batch { others, children: children - self.family.children, ..batch }));
                }
            }
            _ => {}
        }
    }
}

pub const PLAIN: u64 = Style::Plain as u64;
pub const BATCHED: u64 = Style::Batched as u64;
pub const CUSTOM: u64 = Style::Custom as u64;

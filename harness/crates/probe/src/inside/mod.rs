//! The probe: serves batches of exactly the size that flagcost asks for, from inside the harness.
//!
//! Batches are served from within one call of `iter`, so the benchmark's closure sets up once a block and its
//! state lives as long as the block. This is compiled by the user's compiler, as part of a crate of any
//! edition, with nothing but std.

#![allow(dead_code, missing_docs)]

mod callgrind;
pub mod names;
#[path = "../preload/order.rs"]
mod order;
#[path = "../protocol.rs"]
mod protocol;
mod regions;
mod stack;
#[cfg_attr(all(target_os = "linux", target_arch = "x86_64"), path = "steady.rs")]
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), path = "unproved.rs")]
mod steady;
#[path = "../preload/stirring.rs"]
mod stirring;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};
use std::time::Duration;

use self::protocol::{Batch, Mode, PlainRun, Reply, Request, STYLES, VARIABLE};
pub use self::protocol::{SetCount, Style};
pub use self::regions::{enter, leave};
pub use self::stack::{is_to_be_lowered, lowered};
pub use self::steady::now;
use self::system::{Clocks, Family};

const SMALLEST_PAGE: usize = 4096;

static SOCKET: AtomicI32 = AtomicI32::new(-1);
/// What the conditions of each benchmark are drawn from. With 0, none are.
static SEED: AtomicU64 = AtomicU64::new(0);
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
        SEED.store(seed, Relaxed);
        regions::use_counters(numbers.map(|counter| system::keep_from_children(counter as i32)));
        if seed != 0 {
            stir(seed, stirring::LARGE);
        }
    }
}

/// Stirs through the global allocator, which may not be malloc.
fn stir(seed: u64, largest: usize) {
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
    stirring::stir(seed, largest, allocate, free);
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

/// Does with one benchmark what flagcost asks. The four values are those of a [`PlainRun`].
///
/// Returns false if the process was not started by flagcost.
pub fn serve(
    id: &str,
    wall_time: bool,
    (time, iterations, sample, set): (Duration, u64, Duration, Option<SetCount>),
    closure: &mut dyn FnMut(),
) -> bool {
    if !is_serving() {
        return false;
    }
    WALL_TIME.store(wall_time, Relaxed);
    tell(&Reply::Arrived {
        id: id.to_owned(),
        wall_time,
        process: std::process::id(),
        plain_run: PlainRun { nanoseconds: time.as_nanos() as u64, iterations, sample: sample.as_nanos() as u64, set },
    });
    loop {
        let call = match listen() {
            Request::Once => 0,
            Request::Enter { call } => call,
            Request::Skip => return true,
            // It was meant for a call of `iter` that the closure never made.
            _ => continue,
        };
        CALLS.store(0, Relaxed);
        SERVING_CALL.store(call, Relaxed);
        // Both sides draw the same for one benchmark, whichever others they have.
        let seed = id.bytes().fold(SEED.load(Relaxed), |seed, byte| seed.wrapping_mul(31) ^ u64::from(byte));
        if call != 0 && SEED.load(Relaxed) != 0 {
            // The harness and earlier benchmarks leave the lists of small free chunks in one state in every launch.
            stir(seed, stirring::SMALL);
            stack::draw(seed);
        }
        lowered(&mut *closure);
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
    Batch,
    /// It is in the sealed copy of the process, and repeats one batch until that ends.
    Sealed,
}

/// The loop that the patch puts around the body of each of a harness's `iter` methods.
pub struct BatchLoop {
    turn: Turn,
    began: Clocks,
    family: Family,
    /// The most iterations in one turn.
    size: u64,
    /// The batch's iterations that have had no turn yet, and what the harness has measured of the others.
    left: u64,
    measured: f64,
}

impl BatchLoop {
    #[inline(never)]
    pub fn new(style: Style) -> BatchLoop {
        STYLE.store(style as u64, Relaxed);
        let serves = CALLS.fetch_add(1, Relaxed) + 1 == SERVING_CALL.load(Relaxed);
        let turn = if serves { Turn::Waiting } else { Turn::Plain };
        BatchLoop { turn, began: Clocks::default(), family: Family::default(), size: u64::MAX, left: 0, measured: 0.0 }
    }

    /// Sets the iterations of the next turn, or returns false if there is none.
    #[inline(never)]
    pub fn next(&mut self, iters: &mut u64) -> bool {
        match self.turn {
            Turn::Plain => self.turn = Turn::Ended,
            Turn::Ended => return false,
            Turn::Sealed => steady::checkpoint(),
            Turn::Waiting | Turn::Batch if self.left == 0 => return self.wait(iters),
            Turn::Waiting | Turn::Batch => self.take(iters),
        }
        true
    }

    fn take(&mut self, iters: &mut u64) {
        *iters = self.left.min(self.size);
        self.left -= *iters;
    }

    /// Waits until a batch is due, and sets its iterations. Returns false if the closure is to end.
    fn wait(&mut self, iters: &mut u64) -> bool {
        loop {
            match listen() {
                Request::Cut { size } => self.size = size,
                Request::Select { counters } => regions::select_counters(counters),
                Request::Batch { mode: Mode::Blank, iterations } => tell(&Reply::Batch(regions::blank(iterations))),
                Request::Batch { mode, iterations } => {
                    let (family, began) = (Family::read(), Clocks::at_start());
                    *self = BatchLoop { turn: Turn::Batch, family, began, left: iterations, measured: 0.0, ..*self };
                    self.take(iters);
                    regions::begin(mode, !WALL_TIME.load(Relaxed));
                    if iterations > 0 {
                        return true;
                    }
                    self.done(0.0);
                }
                Request::Prove { iterations } => match steady::fork_and_seal() {
                    Some(is_steady) => tell(&Reply::Steady(is_steady)),
                    None => {
                        self.turn = Turn::Sealed;
                        *iters = iterations;
                        return true;
                    }
                },
                _ => return false,
            }
        }
    }

    /// Ends a turn, given the value of the harness's measurement.
    #[inline(never)]
    pub fn done(&mut self, measured: f64) {
        if let Turn::Batch = self.turn {
            self.measured += measured;
        }
        if let (Turn::Batch, 0) = (self.turn, self.left) {
            let (found, measured) = (regions::end(), self.measured);
            let timed = if WALL_TIME.load(Relaxed) { measured as u64 } else { found.timed };
            let ((wall, lost), Family { others, children }) = (self.began.until_now(), Family::read());
            let children = children - self.family.children;
            tell(&Reply::Batch(Batch { timed, wall, lost, others, children, own: measured.to_bits(), ..found }));
        }
    }
}

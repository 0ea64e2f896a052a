//! The edges of a harness's timed regions, where counting starts and stops.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};

use super::callgrind::{Callgrind, callgrind};
use super::order::Order;
use super::protocol::{Batch, MODES, Mode};
use super::system;

#[allow(clippy::declare_interior_mutable_const)] // It only fills the arrays below.
const ZERO: AtomicU64 = AtomicU64::new(0);
#[allow(clippy::declare_interior_mutable_const)] // It only fills the array below.
const NONE: AtomicI32 = AtomicI32::new(-1);

static ACTIVE: AtomicBool = AtomicBool::new(false);
static MODE: AtomicUsize = AtomicUsize::new(0);
/// A harness may run a region on several threads at once. Only the one that serves the batch marks its edges.
static SERVING_THREAD: AtomicUsize = AtomicUsize::new(0);
static REGIONS: AtomicU64 = ZERO;
static TIMED: AtomicU64 = ZERO;
static COUNTS: [AtomicU64; 4] = [ZERO; 4];
static COUNTERS: [AtomicI32; 32] = [NONE; 32];
/// A bit for each counter that is to run.
static SELECTED: AtomicU64 = AtomicU64::new(u64::MAX);
static HEAP_HOOK: AtomicUsize = AtomicUsize::new(0);

/// `flagcost_heap` in the heap library.
type HeapHook = unsafe extern "C" fn(Order) -> u64;

pub fn use_counters(descriptors: impl Iterator<Item = i32>) {
    for (place, descriptor) in COUNTERS.iter().zip(descriptors) {
        place.store(descriptor, Relaxed);
    }
}

pub fn select_counters(selection: u64) {
    SELECTED.store(selection, Relaxed);
}

/// Marks the start of a timed region. In a timed batch this is one load and one branch.
#[inline(always)]
pub fn enter() {
    if ACTIVE.load(Relaxed) {
        flagcost_region_start();
    }
}

/// Marks the end of a timed region.
#[inline(always)]
pub fn leave() {
    if ACTIVE.load(Relaxed) {
        flagcost_region_end();
    }
}

pub fn begin(mode: Mode, own_clock: bool) {
    for total in COUNTS.iter().chain([&REGIONS, &TIMED]) {
        total.store(0, Relaxed);
    }
    match mode {
        Mode::Callgrind => callgrind(Callgrind::Instrument),
        Mode::Heap | Mode::HeapSites if HEAP_HOOK.load(Relaxed) == 0 => {
            HEAP_HOOK.store(system::find(b"flagcost_heap\0"), Relaxed)
        }
        _ => {}
    }
    SERVING_THREAD.store(system::thread(), Relaxed);
    MODE.store(mode as usize, Relaxed);
    ACTIVE.store(mode != Mode::Time || own_clock, Relaxed);
}

pub fn end() -> Batch {
    ACTIVE.store(false, Relaxed);
    let mut counts = [0; 4];
    for (count, total) in counts.iter_mut().zip(&COUNTS) {
        *count = total.load(Relaxed);
    }
    match mode() {
        Mode::HeapSites => _ = heap(Order::DumpSites),
        Mode::Heap => {
            counts[0] = u64::from(!global_allocator_is_counted());
            heap(Order::Ask);
        }
        _ => {}
    }
    Batch { timed: TIMED.load(Relaxed), regions: REGIONS.load(Relaxed), counts, ..Batch::default() }
}

/// Counts `regions` empty regions: the share of the counting itself.
pub fn blank(regions: u64) -> Batch {
    begin(Mode::Usage, false);
    for _ in 0..regions {
        enter();
        leave();
    }
    end()
}

fn mode() -> Mode {
    MODES[MODE.load(Relaxed)]
}

fn switch_counters(on: bool) {
    let open = COUNTERS.iter().map(|counter| counter.load(Relaxed)).take_while(|counter| *counter >= 0);
    let selected = open.enumerate().filter(|(bit, _)| SELECTED.load(Relaxed) >> bit & 1 == 1);
    selected.for_each(|(_, counter)| system::switch_counter(counter, on));
}

#[cold]
#[inline(never)]
fn flagcost_region_start() {
    if system::thread() != SERVING_THREAD.load(Relaxed) {
        return;
    }
    REGIONS.fetch_add(1, Relaxed);
    match mode() {
        Mode::Time => _ = TIMED.fetch_sub(system::now(), Relaxed),
        Mode::Usage | Mode::Blank => {
            for (total, used) in COUNTS.iter().zip(system::usage()) {
                total.fetch_sub(used, Relaxed);
            }
            switch_counters(true);
        }
        Mode::Callgrind => callgrind(Callgrind::Zero),
        Mode::Heap => _ = heap(Order::Start),
        Mode::HeapSites => _ = heap(Order::StartWithSites),
    }
}

#[cold]
#[inline(never)]
fn flagcost_region_end() {
    if system::thread() != SERVING_THREAD.load(Relaxed) {
        return;
    }
    match mode() {
        Mode::Time => _ = TIMED.fetch_add(system::now(), Relaxed),
        Mode::Usage | Mode::Blank => {
            switch_counters(false);
            for (total, used) in COUNTS.iter().zip(system::usage()) {
                total.fetch_add(used, Relaxed);
            }
        }
        Mode::Callgrind => callgrind(Callgrind::Dump),
        Mode::Heap | Mode::HeapSites => _ = heap(Order::Stop),
    }
}

fn heap(order: Order) -> u64 {
    match HEAP_HOOK.load(Relaxed) {
        0 => 0,
        // SAFETY: the address is that of `flagcost_heap`, which has this signature.
        hook => unsafe { std::mem::transmute::<usize, HeapHook>(hook)(order) },
    }
}

/// Whether the heap library sees requests to the global allocator, small and large, as they are made.
fn global_allocator_is_counted() -> bool {
    let is_seen = |size: usize| {
        let before = heap(Order::Ask);
        let chunk = Vec::<u8>::with_capacity(size);
        // SAFETY: it reads a local. The read keeps the allocation from being optimised away.
        unsafe { std::ptr::read_volatile(&chunk.as_ptr()) };
        heap(Order::Ask).wrapping_sub(before) == size as u64
    };
    // Other threads may allocate meanwhile.
    [8, 100, 5000, 1 << 20].iter().all(|&size| (0..1000).any(|_| is_seen(size)))
}

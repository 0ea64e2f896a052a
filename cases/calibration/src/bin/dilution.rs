//! Programs whose cost lies where taking turns could dilute it. The argument picks one, and `COSTLY` switches the cost on.

use std::hint::black_box;
use std::process::ExitCode;
use std::sync::Barrier;
use std::time::Duration;

const MEBIBYTE: usize = 1 << 20;
const CHASE_STEPS: usize = 6_000_000;
const SPIN_STEPS: u64 = 60_000_000;
/// Two threads meet this often, after this many steps each time. That takes about 2 s.
const ROUNDS: usize = 400;
const ROUND_STEPS: u64 = 4_500_000;

/// Follows a cycle through the first `used` bytes of a 16 MiB table. All of it is filled either way, so that only the
/// cache misses differ.
fn chase(used: usize) {
    let places = used / size_of::<u32>();
    // This step visits every place once, since their count is a power of two.
    let next = |place: usize| (place.wrapping_mul(1_664_525).wrapping_add(1_013_904_223) & (places - 1)) as u32;
    let table: Vec<u32> = (0..16 * MEBIBYTE / size_of::<u32>()).map(next).collect();
    black_box((0..CHASE_STEPS).fold(0, |place, _| table[place] as usize));
}

fn spin(steps: u64) {
    black_box((0..steps).fold(1u64, |value, step| black_box(value.wrapping_mul(31) ^ step)));
}

fn main() -> ExitCode {
    let is_costly = std::env::var_os("COSTLY").is_some();
    match std::env::args().nth(1).as_deref() {
        Some("cache") => chase(if is_costly { 16 } else { 4 } * MEBIBYTE),
        Some("threads") => {
            let steps = SPIN_STEPS + if is_costly { SPIN_STEPS / 10 } else { 0 };
            std::thread::scope(|scope| (0..2).for_each(|_| drop(scope.spawn(|| spin(steps)))));
        }
        Some("barrier") => {
            let (steps, barrier) = (ROUND_STEPS + if is_costly { ROUND_STEPS / 50 } else { 0 }, Barrier::new(2));
            let work = || (0..ROUNDS).for_each(|_| _ = (spin(steps), barrier.wait()));
            std::thread::scope(|scope| (0..2).for_each(|_| drop(scope.spawn(work))));
        }
        Some("sleep") => {
            spin(SPIN_STEPS);
            std::thread::sleep(Duration::from_millis(if is_costly { 30 } else { 0 }));
        }
        _ => {
            eprintln!("error: give one of cache, threads, barrier and sleep");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

//! Ten small kernels, and flags whose true cost is known: the yardstick for any tool that compares builds.

mod kernels;
mod placebos;

use std::hint::black_box;

pub use kernels::{Input, KERNELS};
pub use placebos::{start_up, trace};

/// How often an iteration calls its kernel with no flag, so that one more call is 1% more.
const PLAIN_CALLS: u32 = 100;
const CALLS: u32 = PLAIN_CALLS
    + cfg!(feature = "plus-1") as u32
    + 2 * cfg!(feature = "plus-2") as u32
    + 20 * cfg!(feature = "plus-20") as u32;

/// The iterations from one spike to the next.
const SPIKE_PERIOD: Option<u32> = match (cfg!(feature = "spikes"), cfg!(feature = "spikes-rare")) {
    (true, _) => Some(200),
    (_, true) => Some(5000),
    _ => None,
};

/// A kernel, which gives a digest of what it computed.
pub type Kernel<I = Input> = fn(&I) -> u64;

/// One kernel with its input.
pub struct Workload<I = Input> {
    kernel: Kernel<I>,
    input: I,
    iterations: u32,
    is_odd: bool,
}

impl<I: Default> Workload<I> {
    /// Makes the input, which is the same every time.
    pub fn new(kernel: Kernel<I>) -> Workload<I> {
        Workload { kernel, input: I::default(), iterations: 0, is_odd: false }
    }

    /// One iteration of a benchmark.
    #[inline(never)]
    pub fn iterate(&mut self) -> u64 {
        #[cfg(feature = "contention")]
        contention::take_turn();
        let mut calls = CALLS;
        if cfg!(feature = "plus-half") {
            self.is_odd = !self.is_odd;
            calls += u32::from(self.is_odd);
        }
        if let Some(period) = SPIKE_PERIOD {
            self.iterations = (self.iterations + 1) % period;
            calls += if self.iterations == 0 { period * PLAIN_CALLS / 10 } else { 0 };
        }
        (0..black_box(calls)).fold(0, |_, _| black_box((self.kernel)(black_box(&self.input))))
    }
}

#[cfg(feature = "contention")]
mod contention {
    use std::sync::{Mutex, Once};
    use std::time::{Duration, Instant};

    static LOCK: Mutex<()> = Mutex::new(());
    static RIVAL: Once = Once::new();

    fn spin() {
        let started = Instant::now();
        while started.elapsed() < Duration::from_micros(5) {}
    }

    /// Alone, the lock costs a thousandth of an iteration. The cost is in waiting for the rival, who holds it half of the time.
    pub fn take_turn() {
        RIVAL.call_once(|| {
            std::thread::spawn(|| {
                loop {
                    drop(LOCK.lock().inspect(|_| spin()));
                    spin();
                }
            });
        });
        drop(LOCK.lock());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[test]
    fn the_flags_add_the_work_that_they_claim() {
        static CALLED: AtomicU32 = AtomicU32::new(0);
        let mut workload = Workload::<Input>::new(|_| u64::from(CALLED.fetch_add(1, Ordering::Relaxed)));
        (0..5000).for_each(|_| _ = workload.iterate());
        let claims = [
            (cfg!(feature = "plus-1"), 1),
            (cfg!(feature = "plus-2"), 2),
            (cfg!(feature = "plus-20"), 20),
            (SPIKE_PERIOD.is_some(), 10),
        ];
        let percent: u32 = claims.iter().filter(|(on, _)| *on).map(|(_, percent)| percent).sum();
        assert_eq!(
            CALLED.load(Ordering::Relaxed),
            5000 * (100 + percent) + 2500 * u32::from(cfg!(feature = "plus-half"))
        );
    }

    #[test]
    fn every_kernel_gives_its_own_result_every_time() {
        let results = || KERNELS.map(|(_, kernel)| Workload::new(kernel).iterate());
        assert_eq!(results(), results());
        assert_eq!(std::collections::BTreeSet::from(results()).len(), KERNELS.len());
    }
}

//! Stands in for the crate `test`, and hands each `#[bench]` to the probe.
//!
//! The code that rustc writes for `#[bench]` names the items below. All else is the real crate's.

#![feature(test)]
#![allow(non_snake_case, missing_docs)]

extern crate test as real;

#[path = "inside/mod.rs"]
mod probe;

use std::time::Duration;

pub use real::*;

pub mod bench {
    pub use crate::Bencher;
    pub use crate::real::bench::black_box;
}

#[derive(Clone, Default)]
pub struct Bencher {
    pub bytes: u64,
}

impl Bencher {
    #[inline(never)]
    pub fn iter<T, F: FnMut() -> T>(&mut self, mut inner: F) {
        if probe::is_to_be_lowered() {
            return probe::lowered(move || self.iter(inner));
        }
        let (mut turns, mut batch) = (probe::BatchLoop::new(probe::Style::Plain), 1);
        while turns.next(&mut batch) {
            let started = probe::now();
            probe::enter();
            for _ in 0..batch {
                std::hint::black_box(inner());
            }
            probe::leave();
            turns.done((probe::now() - started).as_nanos() as f64);
        }
    }

    /// The real one also gives the statistics of its samples.
    pub fn bench<F: FnMut(&mut Bencher) -> Result<(), String>>(
        &mut self,
        mut inner: F,
    ) -> Result<Option<stats::Summary>, String> {
        inner(self).map(|()| None)
    }
}

type Benchmark = fn(&mut Bencher) -> Result<(), String>;

pub struct TestDescAndFn {
    pub desc: real::TestDesc,
    pub testfn: Option<Benchmark>,
}

pub const fn StaticBenchFn(benchmark: Benchmark) -> Option<Benchmark> {
    Some(benchmark)
}

pub const fn StaticTestFn(_: fn() -> Result<(), String>) -> Option<Benchmark> {
    None
}

pub fn test_main_static(tests: &[&TestDescAndFn]) {
    // flagcost knows the harness by this text.
    assert!(probe::is_serving(), "flagcost's stand-in for libtest runs only under flagcost");
    for test in tests.iter().filter(|test| !test.desc.ignore) {
        if let Some(benchmark) = test.testfn {
            // The real crate samples for up to 3 s, and never fewer than 300 iterations.
            let plain_run = (Duration::from_secs(3), 300, Duration::ZERO, None);
            probe::serve(test.desc.name.as_slice(), true, plain_run, &mut || {
                benchmark(&mut Bencher::default()).unwrap()
            });
        }
    }
}

pub use test_main_static as test_main_static_abort;
pub use test_main_static as test_main_env_args;

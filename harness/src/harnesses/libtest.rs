//! Benchmarks written with `#[bench]`, which are compiled against a stand-in for the crate `test`.

use super::{Harness, probed};
use layout::binary::holds;

pub const HARNESS: Harness = Harness {
    name: "libtest",
    recognises: |executable| probed::has_probe(executable) && holds(&executable.path, "stand-in for libtest"),
    instruments: probed::INSTRUMENTS,
    open: probed::open,
};

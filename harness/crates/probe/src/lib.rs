//! The code that runs inside the measured process, and how it gets there.
//!
//! Only its public modules are compiled into flagcost. The files in `inside/` are added to the user's
//! harness, `libtest.rs` and `pytest_plugin.py` bring the probe to theirs, and those in `preload/` become libraries
//! that a measured process loads.

#[path = "preload/order.rs"]
pub mod order;
pub mod patch;
pub mod protocol;
#[path = "preload/slots.rs"]
pub mod slots;
#[cfg(test)]
mod tests;
#[path = "preload/totals.rs"]
pub mod totals;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

/// The source of the plugin that is the probe for pytest-benchmark.
pub const PYTEST_PLUGIN: &str = include_str!("pytest_plugin.py");

/// The source of the module that makes Python import a side's own extension.
pub const IMPORT_HOOK: &str = include_str!("sitecustomize.py");

/// A library that flagcost carries and preloads into a measured process.
#[derive(Clone, Copy)]
pub enum Library {
    /// Stirs the heap of a whole program.
    Stir,
    /// Counts allocations.
    Heap,
    /// No library, but the object that brings it the requests to an allocator inside a program.
    Wraps,
    /// Follows Google Benchmark's timer, to make the sides take turns, and to count.
    Timer,
    /// Tells which files are opened, and how often a clock is read.
    Witness,
    /// Makes Callgrind's requests for Python, which loads it itself.
    Requests,
}

impl Library {
    /// Writes the library into `folder`, and returns its path.
    pub fn install(self, folder: &Path) -> Result<PathBuf> {
        let (name, bytes): (_, &[u8]) = match self {
            Library::Stir => ("stir.so", include_bytes!(concat!(env!("OUT_DIR"), "/libstir.so"))),
            Library::Heap => ("heap.so", include_bytes!(concat!(env!("OUT_DIR"), "/libheap.so"))),
            Library::Wraps => ("wraps.o", include_bytes!(concat!(env!("OUT_DIR"), "/wraps.o"))),
            Library::Timer => ("timer.so", include_bytes!(concat!(env!("OUT_DIR"), "/libtimer.so"))),
            Library::Witness => ("witness.so", include_bytes!(concat!(env!("OUT_DIR"), "/libwitness.so"))),
            Library::Requests => ("requests.so", include_bytes!(concat!(env!("OUT_DIR"), "/librequests.so"))),
        };
        if bytes.is_empty() {
            bail!("it needs Linux with glibc");
        }
        let path = folder.join(name);
        if !path.exists() {
            flagcost_reports::write_atomically(&path, bytes)?;
        }
        Ok(path)
    }
}

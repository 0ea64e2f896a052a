//! Allocations, their bytes, the peak heap and the call sites, from the heap library.
//!
//! The library sees only what goes through malloc. Where anything may not, the metrics are unavailable,
//! since a count that misses an allocator would read as a saving.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flagcost_reports::model::{Metric, Side, Sides};

use super::attribution::Amounts;
use crate::executable::Executable;
use crate::observation::Observation;
use layout::binary::symbols::{Functions, Traits};
use probe::Library;

/// The numbers in one record of the library's report.
const RECORD: usize = 22;
/// The starts of the names of functions that only pass an allocation on.
const PLUMBING: [&str; 8] =
    ["alloc::", "core::", "std::", "hashbrown::", "__rust", "__rdl", "operator new", "__gnu_cxx::"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub allocations: f64,
    pub bytes: f64,
    pub peak: f64,
    /// Some allocations may have gone unseen.
    pub blind: bool,
}

impl Counts {
    /// For one of this many `iterations`, from the four numbers that the library gives.
    pub fn each([allocations, bytes, peak, blind]: [u64; 4], iterations: f64) -> Counts {
        let [allocations, bytes] = [allocations, bytes].map(|all| all as f64 / iterations);
        Counts { allocations, bytes, peak: peak as f64, blind: blind != 0 }
    }
}

/// Whether the sides allocate differently, so that their call sites are worth finding.
pub fn differs(counts: Sides<Counts>) -> bool {
    !counts.off.blind && !counts.on.blind && counts.off.bytes != counts.on.bytes
}

/// What the library wrote for one side.
#[derive(Default)]
pub struct Report {
    pub counts: Counts,
    pub sites: Amounts,
}

pub struct Heap {
    metrics: Vec<Metric>,
    library: PathBuf,
    folder: PathBuf,
    on_side: Sides<String>,
}

impl Heap {
    /// Gets ready to count `metrics` on `sides`, one of which may have `preloaded` libraries. Fails if it cannot.
    pub fn new(
        metrics: Vec<Metric>,
        sides: &Sides<Executable>,
        preloaded: &[String],
        scratch: &Path,
        on_side: &Sides<String>,
    ) -> Result<Heap, Box<Observation>> {
        match countable(preloaded, sides, on_side).and_then(|()| Library::Heap.install(scratch)) {
            Ok(library) => Ok(Heap { metrics, library, folder: scratch.to_owned(), on_side: on_side.clone() }),
            Err(error) => Err(Box::new(Observation::unavailable(None, metrics, format!("{error:#}")))),
        }
    }

    /// Says that none of its metrics can be had for `benchmark`, or for any.
    pub fn unavailable(&self, benchmark: Option<&str>, reason: impl Into<String>) -> Observation {
        Observation::unavailable(benchmark, self.metrics.clone(), reason)
    }

    fn file(&self, side: Side) -> PathBuf {
        self.folder.join(format!("heap-{}", side as usize))
    }

    /// The executable with the library, which counts only when the probe asks.
    pub fn on_request(&self, executable: &Executable, side: Side) -> Executable {
        let mut counted = executable.clone();
        counted.preload(&self.library);
        counted.set("FLAGCOST_HEAP_REPORT", self.file(side));
        counted
    }

    /// The executable with the library, which counts all of it and its children.
    pub fn throughout(&self, executable: &Executable, side: Side, with_sites: bool) -> Executable {
        let mut counted = self.on_request(executable, side);
        counted.set("FLAGCOST_HEAP_WHOLE", if with_sites { "s" } else { "t" });
        counted
    }

    /// One launch's counts.
    pub fn observe(&self, benchmark: &str, counts: Sides<Counts>) -> Vec<Observation> {
        if let Some(side) = Side::BOTH.into_iter().find(|side| counts[*side].blind) {
            let reason = format!(
                "{}, memory also comes from an allocator other than malloc, so a count would be partial. See page-faults",
                self.on_side[side]
            );
            return vec![self.unavailable(Some(benchmark), reason)];
        }
        let values = [
            (Metric::Allocations, counts.map(|counts| counts.allocations)),
            (Metric::AllocatedBytes, counts.map(|counts| counts.bytes)),
            (Metric::PeakHeap, counts.map(|counts| counts.peak)),
        ];
        let wanted = values.into_iter().filter(|(metric, _)| self.metrics.contains(metric));
        wanted.map(|(metric, values)| Observation::count(benchmark, metric, values)).collect()
    }

    /// Reads and removes a side's report. With several processes, counts are summed and the largest peak is taken.
    pub fn report(&self, side: Side, executable: &Executable) -> Result<Report> {
        let bytes = std::fs::read(self.file(side))
            .context("the program ended without running its exit handlers, so nothing was counted")?;
        std::fs::remove_file(self.file(side))?;
        let numbers: Vec<u64> = bytes.as_chunks().0.iter().map(|bytes| u64::from_ne_bytes(*bytes)).collect();
        let functions = Functions::read(&executable.path).ok();
        let mut report = Report::default();
        let mut entry = 0;
        for record in numbers.as_chunks::<RECORD>().0 {
            if let [0, allocations, bytes, peak, blind, entry_point, ..] = *record {
                report.counts.allocations += allocations as f64;
                report.counts.bytes += bytes as f64;
                report.counts.peak = report.counts.peak.max(peak as f64);
                report.counts.blind |= blind != 0;
                entry = entry_point;
                continue;
            }
            // A return address is just past its call.
            let name = |frame: &u64| {
                functions
                    .as_ref()
                    .and_then(|functions| functions.at(frame.wrapping_sub(entry + 1).wrapping_add(functions.entry)))
            };
            let site = record[2..].iter().filter_map(name).find(|name| !is_plumbing(name));
            *report
                .sites
                .entry(site.map_or("(outside the executable)".into(), super::attribution::shown))
                .or_default() += record[1] as f64;
        }
        Ok(report)
    }
}

fn is_plumbing(name: &str) -> bool {
    let name = name.trim_start_matches('<').trim_start_matches("T as ");
    PLUMBING.iter().any(|start| name.starts_with(start)) || name.contains("GlobalAlloc") || name.contains(" as alloc::")
}

fn countable(preloaded: &[String], sides: &Sides<Executable>, on_side: &Sides<String>) -> Result<()> {
    for side in Side::BOTH {
        let Some(traits) = Traits::read(&sides[side].path) else { continue };
        ensure!(
            traits.dynamic,
            "allocations are counted by preloading, which needs a dynamically linked executable on Linux"
        );
        if let Some(allocator) = traits.allocator {
            bail!(
                "{} the executable holds {allocator}, whose allocations cannot be seen. See page-faults and max-rss",
                on_side[side]
            );
        }
    }
    let is_allocator =
        |library: &&String| Traits::read(Path::new(library)).is_none_or(|traits| traits.allocator.is_some());
    match preloaded.iter().find(is_allocator) {
        Some(library) => bail!("counting would bypass the preloaded {library}. See page-faults and max-rss"),
        None => Ok(()),
    }
}

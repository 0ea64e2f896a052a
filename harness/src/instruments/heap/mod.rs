//! Allocations, their bytes, the peak heap and what is retained, from the heap library.
//!
//! A request is counted where the program makes it, whichever allocator answers. Where one could go unseen, the metrics
//! are partial or unavailable, since a count that misses an allocator would read as a saving.

pub mod retention;
mod sites;
pub mod wrapping;

use std::ffi::OsStr;
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use flagcost_reports::model::{Caveat, Instrument, Metric, Side, Sides};
use probe::order::Order;
use probe::totals::{self, TOTALS, Total};

pub use self::sites::Sites;
use crate::executable::{Executable, level_stacks};
use crate::observation::Observation;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub allocations: f64,
    pub bytes: f64,
    pub peak: f64,
    /// What the program mapped for itself.
    pub mapped: f64,
    /// What the process with the probe holds in all.
    pub live: f64,
    /// Whether it started a program that was not counted.
    pub is_partial: bool,
}

impl Counts {
    /// For one of this many `iterations`.
    pub fn each(self, iterations: f64) -> Counts {
        let [allocations, bytes, mapped] = [self.allocations, self.bytes, self.mapped].map(|all| all / iterations);
        Counts { allocations, bytes, mapped, ..self }
    }

    /// Without what an `earlier` and shorter batch had.
    pub fn less(self, earlier: Counts) -> Counts {
        let more = |amount: fn(&Counts) -> f64| (amount(&self) - amount(&earlier)).max(0.0);
        Counts {
            allocations: more(|it| it.allocations),
            bytes: more(|it| it.bytes),
            mapped: more(|it| it.mapped),
            ..self
        }
    }
}

pub struct Heap {
    metrics: Vec<Metric>,
    /// With the library.
    pub sides: Sides<Executable>,
    files: Sides<PathBuf>,
}

impl Heap {
    /// Gets ready to count `metrics` on `sides`, whose own allocators are wrapped.
    pub fn new(metrics: Vec<Metric>, mut sides: Sides<Executable>, library: &Path, scratch: &Path) -> Result<Heap> {
        let files = Sides::new(|side| scratch.join(format!("heap-{}", side as usize)));
        for side in Side::BOTH {
            let executable = &mut sides[side];
            executable.preload(library);
            executable.keep_at_front("LD_PRELOAD")?;
            executable.set(totals::VARIABLE.to_str()?, &files[side]);
            // Python's own allocator has no name that a library could stand in front of.
            let is_debug = executable
                .environment
                .get(OsStr::new("PYTHONMALLOC"))
                .is_some_and(|it| it.to_string_lossy().contains("debug"));
            executable.set("PYTHONMALLOC", if is_debug { "malloc_debug" } else { "malloc" });
        }
        level_stacks(&mut sides, 0);
        Ok(Heap { metrics, sides, files })
    }

    pub fn wants(&self, metric: &Metric) -> bool {
        self.metrics.contains(metric)
    }

    /// Says that none of its metrics can be had for `benchmark`.
    pub fn unavailable(&self, benchmark: Option<&str>, reason: impl Into<String>) -> Observation {
        Observation::unavailable(benchmark, self.metrics.clone(), reason)
    }

    /// Comes before each launch of `side`. A whole program is one region, which the `first` order begins.
    pub fn reset(&self, side: Side, first: Order) -> Result<()> {
        let mut totals = [0; TOTALS];
        (totals[Total::State as usize], totals[Total::Started as usize]) = (first as u64, 1);
        self.sites(side)?;
        // A new file, since a process of the last launch may still have that one mapped.
        Ok(flagcost_reports::write_atomically(&self.files[side], totals.map(u64::to_ne_bytes).as_flattened())?)
    }

    /// Reads and clears what the regions of `side` have added up to.
    pub fn take(&self, side: Side) -> Result<Counts> {
        let bytes = std::fs::read(&self.files[side])?;
        let total =
            |total: Total| bytes.as_chunks().0.get(total as usize).map_or(0, |it| u64::from_ne_bytes(*it)) as f64;
        ensure!(
            total(Total::Arrived) > 0.0,
            "it did not load the library that counts, as a static executable does not"
        );
        let (mut file, cleared) =
            (std::fs::File::options().write(true).open(&self.files[side])?, Total::Allocations as usize);
        file.seek(SeekFrom::Start((cleared * size_of::<u64>()) as u64))?;
        file.write_all([[0; size_of::<u64>()]; TOTALS][cleared..].as_flattened())?;
        Ok(Counts {
            allocations: total(Total::Allocations),
            bytes: total(Total::Bytes),
            peak: total(Total::Peak),
            mapped: total(Total::Mapped),
            live: total(Total::Live),
            is_partial: total(Total::Started) > total(Total::Arrived),
        })
    }

    /// Reads and removes the call sites that the processes of `side` have written.
    pub fn sites(&self, side: Side) -> Result<Sites> {
        Sites::take(&self.files[side], &self.sides[side])
    }

    /// One launch's counts. The first also says what they leave out.
    pub fn observe(&self, benchmark: &str, counts: Sides<Counts>, is_first: bool) -> Vec<Observation> {
        let values = [
            (Metric::Allocations, counts.map(|counts| counts.allocations)),
            (Metric::AllocatedBytes, counts.map(|counts| counts.bytes)),
            (Metric::PeakHeap, counts.map(|counts| counts.peak)),
        ];
        let wanted = values.into_iter().filter(|(metric, _)| self.wants(metric));
        let mut observed: Vec<_> =
            wanted.map(|(metric, values)| Observation::count(benchmark, metric, values)).collect();
        let mapped = Some([counts.off.mapped, counts.on.mapped]).filter(|mapped| is_first && *mapped != [0.0; 2]);
        let partial = (counts.off.is_partial || counts.on.is_partial).then_some(Caveat::Partial);
        for caveat in mapped.map(Caveat::MapsMemory).into_iter().chain(partial) {
            observed.extend(
                Instrument::Heap.metrics().map(|it| Observation::caveat(Some(benchmark), Some(it), caveat.clone())),
            );
        }
        observed
    }
}

//! The numbers that flagcost shares with the timer library, through a file that the library maps.

/// Names that file.
pub const VARIABLE: &core::ffi::CStr = c"FLAGCOST_TIMER";
/// The file holds this many `u64`s.
pub const SLOTS: usize = Slot::Resident as usize + 1;
/// The seconds by which a scripted clock jumps: more than any benchmark asks to be run for.
pub const JUMP: u64 = 1_000_000;

/// A number's place in the file. A region lasts from a start of the timer to its next stop, and they are counted from 1.
#[derive(Clone, Copy)]
pub enum Slot {
    /// Not 0 if the timer reads the CPU clock of the process, and not that of its thread.
    OfProcess,
    /// Not 0 if it is to get the CPU time of all threads and children, whichever it asks for.
    OfFamily,
    /// How many times too fast the CPU clock runs, which cuts short the times that a source asks for.
    Haste,
    /// Not 0 if the core is given up after each region.
    TakesTurns,
    /// If not 0, the CPU clock stands still until this region, and from then on jumps at each reading.
    JumpFrom,
    /// Not 0 if the wall clock jumps in those regions too.
    JumpsWall,
    /// If not 0, the first region that is counted.
    CountFrom,
    /// Not 0 if allocations are noted with their call stacks.
    WithSites,
    /// From here on, the library fills them in. How many regions there have been.
    Regions,
    /// Not 0 if a thread was started, or a child has ended since the first region began.
    HasFamily,
    /// Not 0 if the timer's thread has waited for anything since the first region began.
    HasSlept,
    /// The wall clock's nanoseconds when the first counted region began.
    Began,
    /// The same, when the last one ended.
    Ended,
    /// The most bytes that were resident in one process.
    Resident,
}

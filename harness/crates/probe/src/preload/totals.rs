//! The numbers that flagcost shares with the heap library, through a file that every process of a side maps.

/// Names that file. A process writes its call sites beside it, with its own number as the ending.
pub const VARIABLE: &core::ffi::CStr = c"FLAGCOST_HEAP";
/// The file holds this many `u64`s.
pub const TOTALS: usize = Total::Mapped as usize + 1;

/// A number's place in the file.
#[derive(Clone, Copy)]
pub enum Total {
    /// The last order that began or ended a region.
    State,
    /// How many regions have begun.
    Regions,
    /// How many programs were started.
    Started,
    /// How many of those have loaded the library. The allocations of the rest are unseen.
    Arrived,
    /// The bytes that the process with the probe held when it last gave an order.
    Live,
    /// From here on, they cover the regions since flagcost last cleared them.
    Allocations,
    /// Their sizes.
    Bytes,
    /// The most that one process has allocated in one region and not yet freed.
    Peak,
    /// The bytes that the program has mapped for itself, outside any allocator.
    Mapped,
}

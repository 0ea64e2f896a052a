//! What the probe can ask of the heap library.

/// Each is answered with the bytes that the process holds.
#[derive(Clone, Copy)]
#[repr(u32)]
#[allow(dead_code)] // The library makes only some itself.
pub enum Order {
    /// Ends a region.
    Stop,
    /// Begins one, for this process and all its relatives.
    Start,
    /// Also notes the call stack of each allocation.
    StartWithSites,
    /// Writes those call stacks to a file.
    DumpSites,
    /// Only asks.
    Ask,
}

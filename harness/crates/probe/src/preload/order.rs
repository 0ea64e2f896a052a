//! What the probe can ask of the heap library.

/// Each also stops the counting, and gives the counts since the start.
#[derive(Clone, Copy)]
#[repr(u32)]
#[allow(dead_code)] // The library makes only some itself.
pub enum Order {
    Stop,
    Start,
    /// Also notes the call stack of each allocation.
    StartWithSites,
    /// Writes those call stacks to the report.
    DumpSites,
}

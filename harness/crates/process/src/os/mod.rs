//! What differs between Unix and Windows: groups of processes, their accounts, the shell, and the probe's channel.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
#[cfg_attr(windows, allow(missing_docs))] // Its items are the twins of those for Unix.
mod platform;

pub use platform::*;

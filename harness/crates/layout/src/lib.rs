//! Reads executables, links them again, and lays out two of them in one random order.

mod arrange;
pub mod binary;
pub mod digest;
mod image;
mod layouts;
pub mod link;
mod map;
mod mover;
mod pads;
mod references;
mod same_code;
mod unwinding;

pub use arrange::{PAGE, STRATA};
pub use layouts::Layouts;

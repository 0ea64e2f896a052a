//! Matched layouts: both sides laid out in one random order, and all else that is drawn afresh for a block.

mod arrange;
mod hot_loops;
mod image;
mod layouts;
pub mod link;
mod map;
mod mover;
mod pads;
mod randomiser;
mod references;
mod same_code;
mod unwinding;

pub use randomiser::{Draw, Randomiser};

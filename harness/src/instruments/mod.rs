//! Instruments: what reads a metric. Each module serves every harness that can use it.

pub mod attribution;
pub mod callgrind;
pub mod counters;
pub mod figures;
pub mod gpu;
pub mod heap;
pub mod memory;
pub mod printed;
pub mod profile;
pub mod repeat;
pub mod sampling;
pub mod sizes;
pub mod witness;

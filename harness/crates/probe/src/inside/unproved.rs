//! Stands in for the proof of steadiness where it cannot be made. Every benchmark is then watched.

use std::time::Instant;

pub fn now() -> Instant {
    Instant::now()
}

pub fn fork_and_seal() -> Option<bool> {
    Some(false)
}

pub fn checkpoint() {}

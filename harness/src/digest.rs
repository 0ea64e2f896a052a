//! Digests that name cache folders and tell whether two things are the same.

use std::hash::{DefaultHasher, Hash, Hasher};

/// The same for equal values in every run of one build of flagcost.
pub fn of(value: &(impl Hash + ?Sized)) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

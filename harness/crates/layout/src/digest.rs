//! Digests that name cache folders and tell whether two things are the same.

use std::hash::{Hash, Hasher};

use serde::Serialize;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

/// For comparing values within one run. What `Hash` feeds it may change with the compiler, so it is never saved.
pub fn of(value: &(impl Hash + ?Sized)) -> u64 {
    let mut hasher = Xxh3Default::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// For identifiers that are saved. It depends only on the value's JSON, and so not on the compiler or the machine.
pub fn stable(value: &(impl Serialize + ?Sized)) -> String {
    format!("{:016x}", xxh3_64(&serde_json::to_vec(value).expect("identifiers are made of text and numbers")))
}

#[cfg(test)]
mod tests {
    // The expected value is XXH3 of the text `["a",1]`, from Python's xxhash.
    #[test]
    fn a_stable_digest_is_that_of_the_json() {
        assert_eq!(super::stable(&("a", 1)), "f185331ef0584728");
    }
}

//! The calibration's second set: ten kernels that spend their time in crates from the registry.
//!
//! They were written before the method was measured on them. They show whether it holds on code that it did not grow up
//! with, so no rule or kernel is to be changed for the sake of their figures.

use std::hint::black_box;

use calibration::{Kernel, trace};
use regex::Regex;
use unicode_normalization::UnicodeNormalization;

/// Every kernel, under the name of its crate.
pub const KERNELS: [(&str, Kernel<Input>); 10] = [
    ("serde_json", json),
    ("regex", find_address),
    ("memchr", find_word),
    ("xxhash", hash),
    ("humantime", duration),
    ("strsim", distance),
    ("shlex", words),
    ("rustc-demangle", demangle),
    ("unicode-normalization", normalise),
    ("semver", version),
];

/// What the kernels read.
pub struct Input {
    text: String,
    address: Regex,
}

impl Default for Input {
    fn default() -> Input {
        Input {
            text: "a flag costs what its users pay, and no less; ".repeat(40) + "write to 192.0.2.17 about it",
            address: Regex::new(r"\d+\.\d+\.\d+\.\d+").expect("the pattern is valid"),
        }
    }
}

fn json(_: &Input) -> u64 {
    trace(0);
    let value: Option<serde_json::Value> = serde_json::from_str(black_box(r#"{"id": 7, "tags": ["a", "bc"]}"#)).ok();
    value.and_then(|value| value["id"].as_u64()).unwrap_or(0)
}

fn find_address(input: &Input) -> u64 {
    trace(1);
    input.address.find(&input.text[input.text.len() - 90..]).map_or(0, |found| found.start() as u64)
}

fn find_word(input: &Input) -> u64 {
    trace(2);
    memchr::memmem::find(input.text.as_bytes(), black_box(b"about")).unwrap_or(0) as u64
}

fn hash(input: &Input) -> u64 {
    trace(3);
    xxhash_rust::xxh3::xxh3_64(input.text.as_bytes())
}

fn duration(_: &Input) -> u64 {
    trace(4);
    humantime::parse_duration(black_box("2 days 5h 17min 40s 250ms")).map_or(0, |duration| duration.as_secs())
}

fn distance(_: &Input) -> u64 {
    trace(5);
    strsim::levenshtein(black_box("named-tensor"), black_box("nameless-vector")) as u64 + 100
}

fn words(_: &Input) -> u64 {
    trace(6);
    shlex::split(black_box("cc -O2 'a b.c' -o \"out\"")).map_or(0, |words| words.len() as u64)
}

fn demangle(_: &Input) -> u64 {
    trace(7);
    rustc_demangle::demangle(black_box("_ZN6tensor5shape4View3len17h0123456789abcdefE")).to_string().len() as u64
}

fn normalise(_: &Input) -> u64 {
    trace(8);
    black_box("cafe\u{301} A\u{30a}ngstro\u{308}m").nfc().map(u64::from).sum()
}

fn version(_: &Input) -> u64 {
    trace(9);
    let wanted = semver::VersionReq::parse(black_box(">=1.2, <1.9")).ok();
    let found = semver::Version::parse(black_box("1.8.33")).ok();
    wanted.zip(found).filter(|(wanted, found)| wanted.matches(found)).map_or(0, |(_, found)| found.patch)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kernel_gives_a_result_of_its_own() {
        let results = std::collections::BTreeSet::from(KERNELS.map(|(_, kernel)| kernel(&Input::default())));
        assert!(results.len() == KERNELS.len() && !results.contains(&0), "{results:?}");
    }
}

//! Finds a Rust program that has a global allocator of its own, and says how to build it so that each request is a call.
//!
//! The compiler inlines an allocator into its callers, where nothing can count it. So the workspace's crates are compiled
//! once more, for counting only, with that forbidden. Their dependencies are shared with the build that is timed.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use layout::binary::{self, symbols::Traits};
use regex::bytes::Regex;

use super::Built;
use crate::executable::Executable;

/// Cargo keeps apart what it compiles through a workspace's own wrapper. This one changes nothing.
pub const WORKSPACE_WRAPPER: &str = "/usr/bin/env";

impl Built {
    /// Whether cargo built `executable` with a global allocator that is not the default one.
    pub fn replaces_allocator(&self, executable: &Executable) -> bool {
        static DECLARED: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^[^/\n]*#\[[^\]]*\bglobal_allocator\b").expect("the pattern is well formed")
        });
        let Some(traits) = Traits::read(&executable.path).filter(|_| executable.link.is_some()) else { return false };
        let declares = |file: &Path| {
            binary::bytes(file).is_ok_and(|text| {
                memchr::memmem::find(&text, b"global_allocator").is_some() && DECLARED.is_match(&text)
            })
        };
        // LTO leaves no symbol of either.
        !self.sources.is_empty()
            && !traits.has_default_allocator
            && (traits.replaces_global_allocator || self.sources.iter().any(|file| declares(file)))
    }
}

/// The symbols of the global allocator's functions, which hold a hash of the compiler with this `toolchain`.
pub fn symbols(toolchain: &Path) -> Result<Vec<String>> {
    let pattern = Regex::new(r"(?-u)(_RNv\w+?_)?__rust_(alloc_zeroed|alloc|realloc|dealloc)\x00")?;
    let is_alloc = |file: &std::path::PathBuf| {
        file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"liballoc-"))
    };
    let mut symbols = BTreeSet::new();
    for library in binary::files(&toolchain.join("lib")).filter(is_alloc) {
        let bytes = binary::bytes(&library)?;
        symbols.extend(
            pattern
                .find_iter(&bytes)
                .map(|it| String::from_utf8_lossy(it.as_bytes()).trim_end_matches('\0').to_owned()),
        );
    }
    Ok(symbols.into_iter().collect())
}

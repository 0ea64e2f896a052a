//! What is read from executables: symbols, sizes and types.

pub mod sizes;
pub mod symbols;
pub mod types;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use memmap2::Mmap;
use object::{Object, ObjectKind, ObjectSection};
use xxhash_rust::xxh3::Xxh3Default;

/// The bytes of a file, without reading all of them into memory.
pub fn bytes(path: &Path) -> Result<Mmap> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    // SAFETY: these are build products, which nothing changes while flagcost holds its folder's lock.
    unsafe { Mmap::map(&file) }.with_context(|| format!("cannot read {}", path.display()))
}

/// Whether the file holds `text`. One that cannot be read holds nothing.
pub fn holds(path: &Path, text: &str) -> bool {
    bytes(path).is_ok_and(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
}

/// A digest of the file's contents.
pub fn digest(path: &Path) -> Result<u64> {
    let mut hasher = Xxh3Default::new();
    let read = File::open(path).and_then(|mut file| std::io::copy(&mut file, &mut hasher));
    read.map(|_| hasher.digest()).with_context(|| format!("cannot read {}", path.display()))
}

/// A digest of the code and data of every executable and shared library under `folder`, wherever it was built.
pub fn code_digests(folder: &Path) -> BTreeSet<u64> {
    let code = |path: &Path| {
        let bytes = bytes(path).ok()?;
        let file = object::File::parse(&*bytes).ok().filter(|file| file.kind() != ObjectKind::Relocatable)?;
        let counts = |section: &object::Section<'_, '_>| {
            matches!(section.name(), Ok(".text" | ".rodata" | ".data" | "__text" | "__const" | "__data"))
        };
        Some(crate::digest::of(&file.sections().filter(counts).map(|section| section.data().ok()).collect::<Vec<_>>()))
    };
    files(folder).filter_map(|path| code(&path)).collect()
}

/// A digest of the name and the contents of every file under `folder`.
pub fn folder_digest(folder: &Path) -> Result<u64> {
    let named = |path: PathBuf| Ok((path.strip_prefix(folder)?.to_owned(), digest(&path)?));
    Ok(crate::digest::of(&files(folder).map(named).collect::<Result<Vec<_>>>()?))
}

/// Every file under `folder`, in the order of their names.
pub fn files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path)
}

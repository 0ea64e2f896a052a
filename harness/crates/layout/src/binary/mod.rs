//! What is read from executables: symbols, sizes, types and lines.

pub mod changes;
pub mod dynamic;
pub mod inputs;
pub mod lines;
pub mod sizes;
pub mod symbols;
pub mod types;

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

/// A digest of all that decides how an executable or a shared library runs. `None` for any other file.
///
/// The name of the `folder` that it was built in is left out, as are symbols and debug information.
pub fn code_digest(path: &Path, folder: &Path) -> Option<u64> {
    loaded_digest(path, Some(folder.file_name().unwrap_or(folder.as_os_str()).as_encoded_bytes()))
}

/// A digest of a file as it counts when a program runs: that of an executable or a library is without its debug information.
pub fn run_time_digest(path: &Path) -> Result<u64> {
    loaded_digest(path, None).map_or_else(|| digest(path), Ok)
}

fn loaded_digest(path: &Path, left_out: Option<&[u8]>) -> Option<u64> {
    let bytes = bytes(path).ok()?;
    let file = object::File::parse(&*bytes).ok().filter(|file| file.kind() != ObjectKind::Relocatable)?;
    let describes =
        |name: &str| ["debug", ".note", ".comment", ".symtab", "strtab"].iter().any(|word| name.contains(word));
    let mut hasher = Xxh3Default::new();
    for section in file.sections().filter(|section| !section.name().is_ok_and(describes)) {
        let (data, mut from) = (section.data().unwrap_or_default(), 0);
        if let Some(left_out) = left_out {
            for start in memchr::memmem::find_iter(data, left_out) {
                hasher.update(&data[from..start]);
                from = start + left_out.len();
            }
        }
        hasher.update(&data[from..]);
        hasher.update(&[section.address(), section.size()].map(u64::to_ne_bytes).concat());
    }
    Some(hasher.digest())
}

/// A digest of the name and the [`run_time_digest`] of every file under `folder`.
pub fn folder_digest(folder: &Path) -> Result<u64> {
    let named = |path: PathBuf| Ok((path.strip_prefix(folder)?.to_owned(), run_time_digest(&path)?));
    Ok(crate::digest::of(&files(folder).map(named).collect::<Result<Vec<_>>>()?))
}

/// Every file under `folder`, in the order of their names.
pub fn files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path)
}

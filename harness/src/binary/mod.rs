//! What is read from executables: symbols, sizes and types.

pub mod sizes;
pub mod symbols;
pub mod types;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use memmap2::Mmap;
use object::{Object, ObjectKind, ObjectSection};

/// The bytes of a file, without reading all of them into memory.
pub fn bytes(path: &Path) -> Result<Mmap> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    // SAFETY: these are build products, which nothing changes while flagcost holds its folder's lock.
    unsafe { Mmap::map(&file) }.with_context(|| format!("cannot read {}", path.display()))
}

/// The size of the pieces in which a whole file is read, so that a large one does not take as much memory.
const PIECE: usize = 1 << 20;

fn read_in_pieces(path: &Path, overlap: usize, mut visit: impl FnMut(&[u8])) -> Result<()> {
    use std::io::Read;
    let mut file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut piece = Vec::with_capacity(PIECE + overlap);
    while (&mut file).take(PIECE as u64).read_to_end(&mut piece)? > 0 {
        visit(&piece);
        piece.drain(..piece.len().saturating_sub(overlap));
    }
    Ok(())
}

/// Which of `texts` the file holds.
pub fn holds<const N: usize>(path: &Path, texts: [&str; N]) -> Result<[bool; N]> {
    let mut held = [false; N];
    read_in_pieces(path, texts.iter().map(|text| text.len()).max().unwrap_or(0), |piece| {
        for (held, text) in held.iter_mut().zip(texts) {
            *held = *held || memchr::memmem::find(piece, text.as_bytes()).is_some();
        }
    })?;
    Ok(held)
}

/// A digest of the file's contents.
pub fn digest(path: &Path) -> Result<u64> {
    let mut digest = 0;
    read_in_pieces(path, 0, |piece| digest = crate::digest::of(&(digest, piece)))?;
    Ok(digest)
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
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let digests = |entry: std::fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => code_digests(&entry.path()),
        Ok(kind) if kind.is_file() => code(&entry.path()).into_iter().collect(),
        _ => BTreeSet::new(),
    };
    entries.flat_map(digests).collect()
}

//! Keeps the index by which the unwinder finds a function's entry in the order of the functions.
//!
//! The unwinder searches it by halves. Out of order, a panic or an exception aborts the program.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection};

use super::references::{Elf, Width};

/// How lld begins the unwinder's index: version 1, with numbers of four bytes. Two more numbers follow, then its entries.
const INDEX_HEADER: ([u8; 4], u64) = ([1, 0x1b, 0x03, 0x3b], 12);
/// How far into a function's unwinding entry its address is.
const FUNCTION_IN_ENTRY: u64 = 8;

/// Where an executable's index is.
pub struct Unwinding {
    address: u64,
    bytes: Range<usize>,
    /// What to add to an entry's address to get its place in the file.
    to_offset: u64,
}

impl Unwinding {
    pub fn find(file: &Elf<'_>) -> Result<Option<Unwinding>> {
        let [index, entries] = [".eh_frame_hdr", ".eh_frame"].map(|name| file.section_by_name(name));
        let (Some(index), Some(entries)) = (index, entries) else { return Ok(None) };
        let unknown = "its unwinding tables are of an unknown form";
        ensure!(index.data()?.starts_with(&INDEX_HEADER.0), unknown);
        let count = Width::Short.read(index.data()?, INDEX_HEADER.1 - Width::Short as u64).context(unknown)?;
        let start = (index.file_range().context(unknown)?.0 + INDEX_HEADER.1) as usize;
        let unwinding = Unwinding {
            address: index.address(),
            bytes: start..start + count as usize * size_of::<[i32; 2]>(),
            to_offset: entries.file_range().context(unknown)?.0.wrapping_sub(entries.address()),
        };
        let linked = file.data().get(unwinding.bytes.clone()).context(unknown)?;
        ensure!(linked == as_bytes(unwinding.pairs(file.data()).context(unknown)?), unknown);
        Ok(Some(unwinding))
    }

    /// Pairs of a function and its entry, counted from the index, as the entries in `file` give them. They are in the
    /// order that the index has.
    fn pairs(&self, file: &[u8]) -> Option<Vec<[i32; 2]>> {
        let pair = |offset: usize| {
            let entry = Width::Short.read(file, offset as u64 + Width::Short as u64)?;
            let field = (self.address + FUNCTION_IN_ENTRY).wrapping_add_signed(entry).wrapping_add(self.to_offset);
            Some([entry + FUNCTION_IN_ENTRY as i64 + Width::Short.read(file, field)?, entry].map(|at| at as i32))
        };
        self.bytes.clone().step_by(size_of::<[i32; 2]>()).map(pair).collect()
    }

    /// Makes the index suit the entries in `file`.
    pub fn sort(&self, file: &mut [u8]) {
        if let Some(mut pairs) = self.pairs(file) {
            pairs.sort_unstable();
            file[self.bytes.clone()].copy_from_slice(&as_bytes(pairs));
        }
    }
}

fn as_bytes(pairs: Vec<[i32; 2]>) -> Vec<u8> {
    pairs.into_iter().flatten().flat_map(i32::to_le_bytes).collect()
}

/// Sorts the index of an executable that lld has linked. It gets the order wrong where code lies on both sides of the
/// index, as in a layout of a program that has code in sections of its own.
pub fn mend(executable: &Path) -> Result<()> {
    let linked = crate::binary::bytes(executable)?;
    // An index of a form that is not known here stays as the linker made it.
    let Some(unwinding) = Elf::parse(&*linked).ok().and_then(|file| Unwinding::find(&file).ok()?) else {
        return Ok(());
    };
    if unwinding.pairs(&linked).is_some_and(|pairs| !pairs.is_sorted()) {
        let mut file = linked.to_vec();
        drop(linked);
        unwinding.sort(&mut file);
        std::fs::write(executable, file).with_context(|| format!("cannot write {}", executable.display()))?;
    }
    Ok(())
}

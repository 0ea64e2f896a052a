//! The source lines that an instruction was compiled from, through inlining.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use gimli::{EndianRcSlice, RunTimeEndian};
use object::{Object, ObjectSection};

use super::symbols::plain_name;

/// The debug information of one executable or library.
pub struct LineTable(addr2line::Context<EndianRcSlice<RunTimeEndian>>);

/// One of the functions that an instruction is part of.
pub struct Frame {
    /// Its name, which may lack the module.
    pub function: String,
    /// Its source, as the compiler named it.
    pub file: String,
    /// The line that it is at. `None` for code that the compiler made from several.
    pub line: Option<u32>,
}

impl LineTable {
    /// That of a file without debug information is empty.
    pub fn read(path: &Path) -> Result<LineTable> {
        let bytes = super::bytes(path)?;
        let file = object::File::parse(&*bytes)?;
        let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        let dwarf = gimli::Dwarf::load(|id| -> Result<_> {
            let data = file.section_by_name(id.name()).map(|section| section.uncompressed_data()).transpose()?;
            Ok(EndianRcSlice::new(Rc::from(data.unwrap_or_default()), endian))
        })?;
        Ok(LineTable(addr2line::Context::from_dwarf(dwarf)?))
    }

    /// The frames at `address`: the function that was inlined last comes first, and each caller follows it.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let Ok(mut found) = self.0.find_frames(address).skip_all_loads() else { return Vec::new() };
        let frames = std::iter::from_fn(|| found.next().ok().flatten()).map(|frame| {
            let function = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            let (file, line) = frame.location.map(|location| (location.file, location.line)).unwrap_or_default();
            Frame {
                function: plain_name(&function.unwrap_or_default()),
                file: file.unwrap_or_default().to_owned(),
                line: line.filter(|line| *line > 0),
            }
        });
        frames.collect()
    }
}

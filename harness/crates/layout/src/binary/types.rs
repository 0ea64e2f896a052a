//! The sizes of types, from debug information.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use gimli::{EndianSlice, Reader, RelocateReader, RunTimeEndian};
use object::{Object, ObjectSection};

/// A library's objects are not linked yet, so the offsets in their debug information need relocating.
#[derive(Debug, Default)]
struct Relocations(object::read::RelocationMap);

impl gimli::Relocate for &Relocations {
    fn relocate_address(&self, offset: usize, value: u64) -> gimli::Result<u64> {
        Ok(self.0.relocate(offset as u64, value))
    }

    fn relocate_offset(&self, offset: usize, value: usize) -> gimli::Result<usize> {
        Ok(self.0.relocate(offset as u64, value as u64) as usize)
    }
}

/// Adds the size of every type of `crates` that the executable or library at `path` describes.
pub fn add_sizes(path: &Path, crates: &BTreeSet<String>, sizes: &mut BTreeMap<String, f64>) -> Result<()> {
    super::sizes::for_each_object(path, |file| {
        let sections = gimli::DwarfSections::load(|id| -> Result<(Cow<'_, [u8]>, Relocations)> {
            let Some(section) = file.section_by_name(id.name()) else { return Ok(Default::default()) };
            // Only these two hold offsets that lead to names. Others may have relocations that cannot be applied here.
            let needed = matches!(id, gimli::SectionId::DebugInfo | gimli::SectionId::DebugStrOffsets);
            Ok((
                section.uncompressed_data()?,
                if needed { relocations(file, &section) } else { Relocations::default() },
            ))
        })?;
        let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        let dwarf =
            sections.borrow(|(bytes, relocations)| RelocateReader::new(EndianSlice::new(bytes, endian), relocations));
        let mut units = dwarf.units();
        while let Some(header) = units.next()? {
            let unit = dwarf.unit(header)?;
            let mut tree = unit.entries_tree(None)?;
            visit(unit.unit_ref(&dwarf), tree.root()?, "", crates, sizes)?;
        }
        Ok(())
    })
}

/// Skips the relocations that have no meaning before linking, such as those of thread-locals.
fn relocations(file: &object::File<'_>, section: &object::Section<'_, '_>) -> Relocations {
    let mut map = object::read::RelocationMap::default();
    for (offset, relocation) in section.relocations() {
        let _ = map.add(file, offset, relocation);
    }
    Relocations(map)
}

fn visit<R: Reader>(
    unit: gimli::UnitRef<'_, R>,
    node: gimli::EntriesTreeNode<'_, '_, '_, R>,
    path: &str,
    crates: &BTreeSet<String>,
    sizes: &mut BTreeMap<String, f64>,
) -> Result<()> {
    let mut children = node.children();
    while let Some(child) = children.next()? {
        let entry = child.entry();
        let is_type = matches!(
            entry.tag(),
            gimli::DW_TAG_structure_type | gimli::DW_TAG_union_type | gimli::DW_TAG_enumeration_type
        );
        let Some(name) =
            entry.attr_value(gimli::DW_AT_name)?.filter(|_| is_type || entry.tag() == gimli::DW_TAG_namespace)
        else {
            continue;
        };
        let name = unit.attr_string(name)?.to_string_lossy()?.into_owned();
        if path.is_empty() {
            if !is_type && crates.contains(&name) {
                visit(unit, child, &name, crates, sizes)?;
            }
        } else if !is_type {
            visit(unit, child, &format!("{path}::{name}"), crates, sizes)?;
        // The numbers in the names of closures shift when a flag adds one, so they cannot be matched.
        } else if let Some(size) = entry.attr_value(gimli::DW_AT_byte_size)?.and_then(|size| size.udata_value())
            && !name.contains("{closure_env")
            && !name.contains("{async_block_env")
        {
            sizes.insert(format!("{path}::{name}"), size as f64);
        }
    }
    Ok(())
}

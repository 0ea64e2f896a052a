//! Writes the object file of empty sections with which a link leaves gaps.

use std::path::Path;

use anyhow::Result;
use object::write::{Object, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, SectionFlags, SectionKind, SymbolFlags, SymbolKind, SymbolScope, elf,
};

use super::arrange::PAGE;
use super::map::Region;

pub struct Pads {
    file: Object<'static>,
    count: usize,
}

impl Pads {
    pub fn new(architecture: Architecture) -> Pads {
        let mut file = Object::new(BinaryFormat::Elf, architecture, Endianness::default());
        file.add_section(Vec::new(), b".note.GNU-stack".to_vec(), SectionKind::Other);
        Pads { file, count: 0 }
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        Ok(std::fs::write(path, self.file.write()?)?)
    }

    /// Adds a section of `size` bytes that survives garbage collection, and returns its symbol.
    pub fn add(&mut self, region: Region, size: u64) -> String {
        self.add_named(&format!("{}.pad", region.section()), region, size, 1)
    }

    /// Moves the linker's own tables by `steps` entries. It also parts them from their neighbours, so that an address
    /// near the edge of one is known for its own.
    pub fn move_tables(&mut self, steps: u64) {
        self.add_named(".plt", Region::Code, 16 * steps, 16);
        self.add_named(".got", Region::Tables, 8 * steps, 8);
        self.add_named(".got.plt", Region::Tables, 0, PAGE);
    }

    fn add_named(&mut self, section: &str, region: Region, size: u64, alignment: u64) -> String {
        let (kind, access) = match region {
            Region::Constants => (SectionKind::ReadOnlyData, 0),
            Region::Code => (SectionKind::Text, elf::SHF_EXECINSTR),
            Region::Data | Region::Tables => (SectionKind::Data, elf::SHF_WRITE),
            Region::Zeroed => (SectionKind::UninitializedData, elf::SHF_WRITE),
        };
        let section = self.file.add_section(Vec::new(), section.into(), kind);
        self.file.section_mut(section).flags =
            SectionFlags::Elf { sh_flags: u64::from(elf::SHF_ALLOC | elf::SHF_GNU_RETAIN | access) };
        if region == Region::Zeroed {
            self.file.append_section_bss(section, size, alignment);
        } else {
            self.file.set_section_data(section, vec![0; size as usize], alignment);
        }
        self.count += 1;
        let name = format!("flagcost.pad.{}", self.count);
        self.file.add_symbol(Symbol {
            name: name.clone().into_bytes(),
            value: 0,
            size: 0,
            kind: SymbolKind::Label,
            scope: SymbolScope::Compilation,
            weak: false,
            section: SymbolSection::Section(section),
            flags: SymbolFlags::None,
        });
        name
    }
}

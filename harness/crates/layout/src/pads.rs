//! Writes the object file of empty sections with which a link leaves gaps.

use std::path::Path;

use anyhow::Result;
use object::write::{Object, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, SectionFlags, SectionKind, SymbolFlags, SymbolKind, SymbolScope, elf,
};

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
        let (kind, access) = match region {
            Region::Constants => (SectionKind::ReadOnlyData, 0),
            Region::Code => (SectionKind::Text, elf::SHF_EXECINSTR),
            Region::Data | Region::Tables => (SectionKind::Data, elf::SHF_WRITE),
            Region::Zeroed => (SectionKind::UninitializedData, elf::SHF_WRITE),
        };
        let section = self.file.add_section(Vec::new(), format!("{}.pad", region.section()).into_bytes(), kind);
        self.file.section_mut(section).flags =
            SectionFlags::Elf { sh_flags: u64::from(elf::SHF_ALLOC | elf::SHF_GNU_RETAIN | access) };
        if region == Region::Zeroed {
            self.file.append_section_bss(section, size, 1);
        } else {
            self.file.set_section_data(section, vec![0; size as usize], 1);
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

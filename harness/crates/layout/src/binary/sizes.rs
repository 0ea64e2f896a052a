//! The bytes of machine code and data in executables and libraries, by section and by symbol.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection, ObjectSymbol, SectionFlags, SectionKind, elf};

use super::symbols::{crate_of, plain_name};

/// Sizes by name.
pub type Bytes = BTreeMap<String, f64>;

/// The bytes of code and data in a file, split in three ways.
#[derive(Default)]
pub struct Sizes {
    /// By section.
    pub sections: Bytes,
    /// By the crate that a symbol is from.
    pub crates: Bytes,
    /// By symbol.
    pub symbols: Bytes,
}

impl Sizes {
    /// Adds what is loaded from an executable, or from the objects of a library. Zeroed data takes no bytes.
    pub fn add(&mut self, path: &Path) -> Result<()> {
        for_each_object(path, |file| {
            let mut loaded = HashSet::new();
            for section in file.sections().filter(is_loaded) {
                loaded.insert(section.index());
                *self.sections.entry(output_name(section.name()?)).or_default() += section.size() as f64;
            }
            // Merged functions share their bytes, which go to the first name.
            let mut places = BTreeMap::<_, (String, u64)>::new();
            for symbol in file.symbols().filter(|symbol| symbol.size() > 0) {
                let Some(section) = symbol.section_index().filter(|section| loaded.contains(section)) else { continue };
                let named = (plain_name(symbol.name()?), symbol.size());
                let place = places.entry((section.0, symbol.address())).or_insert_with(|| named.clone());
                *place = named.min(place.clone());
            }
            for (name, size) in places.into_values() {
                *self.crates.entry(crate_of(&name).unwrap_or("(not Rust)").to_owned()).or_default() += size as f64;
                *self.symbols.entry(name).or_default() += size as f64;
            }
            Ok(())
        })
    }

    /// All its bytes.
    pub fn total(&self) -> f64 {
        self.sections.values().sum()
    }
}

fn is_loaded(section: &object::Section<'_, '_>) -> bool {
    match (section.kind(), section.flags()) {
        (SectionKind::UninitializedData | SectionKind::UninitializedTls, _) => false,
        (_, SectionFlags::Elf { sh_flags }) => sh_flags & u64::from(elf::SHF_ALLOC) != 0,
        (kind, _) => matches!(
            kind,
            SectionKind::Text | SectionKind::Data | SectionKind::ReadOnlyData | SectionKind::ReadOnlyString
        ),
    }
}

/// The section of an executable that an object's section, such as `.text.f`, would go into.
fn output_name(name: &str) -> String {
    let outputs = [".text", ".rodata", ".data.rel.ro", ".data", ".tdata", ".gcc_except_table"];
    outputs.into_iter().find(|output| name.starts_with(output)).unwrap_or(name).to_owned()
}

/// Visits an executable, or each object in an archive.
pub(super) fn for_each_object(path: &Path, mut visit: impl FnMut(&object::File<'_>) -> Result<()>) -> Result<()> {
    let bytes = super::bytes(path)?;
    let mut visit_all = || {
        let Ok(archive) = ArchiveFile::parse(&*bytes) else { return visit(&object::File::parse(&*bytes)?) };
        for member in archive.members() {
            let member = member?;
            if member.name().ends_with(b".o") {
                visit(&object::File::parse(member.data(&*bytes)?)?)?;
            }
        }
        Ok(())
    };
    visit_all().with_context(|| format!("cannot read the objects in {}", path.display()))
}

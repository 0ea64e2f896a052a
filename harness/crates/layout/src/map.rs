//! Reads lld's map of a link: which input sections went where, and the symbols in each.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result};

use crate::digest;

/// A part of an executable whose contents are laid out anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Region {
    Constants,
    Code,
    Data,
    Zeroed,
    /// Constants that hold addresses. The linker chooses where this region starts, so it is only shuffled.
    Tables,
}

impl Region {
    /// Those whose contents are placed by name, in the order of their addresses.
    pub const MATCHED: [Region; 4] = [Region::Constants, Region::Code, Region::Data, Region::Zeroed];
    pub const ALL: [Region; 5] = [Region::Constants, Region::Code, Region::Data, Region::Zeroed, Region::Tables];

    /// The region in which the contents of an output section are laid out.
    ///
    /// The linker's tables of addresses and of stubs join those of their kind. Where it puts them, they would lie in one
    /// place in all of a side's layouts, and a flag that calls one more function would move the entries.
    pub fn named(section: &str) -> Option<Region> {
        match section {
            ".got" => Some(Region::Tables),
            ".plt" => Some(Region::Code),
            _ => Region::ALL.into_iter().find(|region| region.section() == section),
        }
    }

    pub fn section(self) -> &'static str {
        match self {
            Region::Constants => ".rodata",
            Region::Code => ".text",
            Region::Data => ".data",
            Region::Zeroed => ".bss",
            Region::Tables => ".data.rel.ro",
        }
    }
}

/// An input section: the smallest thing that the linker can move.
#[derive(Debug, PartialEq)]
pub struct Section {
    pub region: Region,
    /// A digest of its name and its object file's.
    pub name: u64,
    pub address: u64,
    pub size: u64,
    pub alignment: u64,
    /// Whether the linker puts it outside its region.
    pub is_outside: bool,
    /// Whether it is room for data that the loader copies from a shared library. The linker puts those last, in one order.
    pub is_copy: bool,
    /// The symbols by which it can be moved, with their addresses.
    pub symbols: Vec<(String, u64)>,
}

impl Section {
    /// What it is known by in another link.
    pub fn identity(&self) -> u64 {
        digest::of(&(self.region, self.name, self.size, self.alignment))
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Map {
    /// The address of the first thing in the executable.
    pub start: u64,
    pub sections: Vec<Section>,
}

impl Map {
    pub fn read(path: &Path) -> Result<Map> {
        parse(BufReader::new(File::open(path)?))
    }

    /// The address of the executable's first page.
    pub fn base(&self) -> u64 {
        self.start & !0xfff
    }
}

fn parse(text: impl BufRead) -> Result<Map> {
    let mut map = Map::default();
    let mut region = None;
    let (mut movable, mut is_outside) = (false, false);
    for line in text.split(b'\n').skip(1) {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        let (address, size, alignment, rest) = columns(&line).context("lld's map is of an unknown form")?;
        if map.start == 0 {
            map.start = address;
        }
        // Indentation tells an output section from an input section, and that from a symbol.
        let name = rest.trim_start();
        match (rest.len() - name.len(), region) {
            (0, _) => {
                region = Region::named(name);
                is_outside = region.is_some_and(|region| region.section() != name);
            }
            (8, Some(region)) => {
                movable = region != Region::Tables && !name.starts_with("<internal>");
                let is_copy = region == Region::Zeroed && name.starts_with("<internal>");
                let (name, alignment) = (digest::of(name), alignment.max(1));
                map.sections.push(Section {
                    region,
                    name,
                    address,
                    size,
                    alignment,
                    is_outside,
                    is_copy,
                    symbols: Vec::new(),
                });
            }
            // `$x` and `$d` mark code and data in every section on Arm; `#` would start a comment in the ordering file.
            (16, Some(_)) if movable && !name.is_empty() && !name.starts_with(['$', '#']) => {
                map.sections
                    .last_mut()
                    .into_iter()
                    .for_each(|section| section.symbols.push((name.to_owned(), address)));
            }
            _ => {}
        }
    }
    Ok(map)
}

fn columns(line: &str) -> Option<(u64, u64, u64, &str)> {
    let mut rest = line;
    let mut number = |radix| {
        let (digits, after) = rest.trim_start().split_once(' ')?;
        rest = after;
        u64::from_str_radix(digits, radix).ok()
    };
    let (address, _, size, alignment) = (number(16)?, number(16)?, number(16)?, number(10)?);
    Some((address, size, alignment, rest))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn sections_come_with_their_symbols() {
        let text = "VMA LMA Size Align Out In Symbol
   2e0    2e0   1c   1 .interp
   2e0    2e0   1c   1         <internal>:(.interp)
  1000   1000   40  16 .text
  1000   1000   22  16         a b.o:(.text.f)
  1000   1000   22   1                 f
";
        let section = Section {
            region: Region::Code,
            name: digest::of("a b.o:(.text.f)"),
            address: 0x1000,
            size: 0x22,
            alignment: 16,
            is_outside: false,
            is_copy: false,
            symbols: vec![("f".into(), 0x1000)],
        };
        assert_eq!(parse(text.as_bytes()).unwrap(), Map { start: 0x2e0, sections: vec![section] });
    }

    proptest! {
        #[test]
        fn any_text_gives_a_map_or_an_error(text in "(( +[0-9a-f]{1,3}){0,4} {1,17}(\\.text|x|é)\n){0,8}") {
            prop_assert!(parse(text.as_bytes()).map_or(true, |map| map.sections.iter().all(|section| section.alignment > 0)));
        }
    }
}

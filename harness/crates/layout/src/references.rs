//! Finds every address that an x86-64 executable holds, and the input section that each points to.
//!
//! Relocations say where the addresses are, but not whose they are: an entry of a jump table can point far beyond its
//! function. So the executable is linked twice, the second time in reverse order. Every section is then displaced by a
//! distance of its own, and the distance by which an address differs names its section. Any other difference between the
//! two links is an error, so nothing is moved on a guess.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use object::read::elf::{ElfFile64, ElfSection64, SectionHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, elf, pod};

use super::map::{Map, Region};

pub type Elf<'a> = ElfFile64<'a, LittleEndian>;

/// An instruction counts from its end, which is at most this many bytes after the start of the address in it.
const REACH: u64 = 8;
/// The opcode of a direct jump, whose address follows at once.
const JUMP: u8 = 0xe9;
/// The opcodes of arithmetic, a test and a move that hold a constant.
const WITH_CONSTANT: [u8; 3] = [0x81, 0xf7, 0xc7];

/// One thing in both links of an executable.
#[derive(Clone, Copy)]
pub struct Links<T> {
    /// In the usual order, with its relocations kept.
    pub plain: T,
    pub reversed: T,
}

impl<T> Links<T> {
    fn map<U>(self, change: impl Fn(T) -> U) -> Links<U> {
        Links { plain: change(self.plain), reversed: change(self.reversed) }
    }
}

impl Links<u64> {
    fn distance(self) -> i64 {
        self.reversed.wrapping_sub(self.plain) as i64
    }

    fn plus(self, bytes: u64) -> Links<u64> {
        self.map(|start| start + bytes)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Width {
    Short = 4,
    Long = 8,
}

impl Width {
    pub fn read(self, file: &[u8], offset: u64) -> Option<i64> {
        let bytes = file.get(offset as usize..)?;
        Some(match self {
            Width::Short => i32::from_le_bytes(*bytes.first_chunk()?).into(),
            Width::Long => i64::from_le_bytes(*bytes.first_chunk()?),
        })
    }

    pub fn write(self, file: &mut [u8], offset: u64, value: i64) {
        file[offset as usize..][..self as usize].copy_from_slice(&value.to_le_bytes()[..self as usize]);
    }
}

/// An address in the reversed link. Sections go by their index in the plain link's map, and `None` never moves.
pub struct Reference {
    /// Where it is in the file.
    pub offset: u64,
    pub width: Width,
    pub value: i64,
    pub is_relative: bool,
    pub holder: Option<usize>,
    pub target: Option<usize>,
}

/// An input section that can be moved, or a whole output section that cannot.
pub struct Part {
    pub index: Option<usize>,
    pub address: Links<u64>,
    /// Where it is in the files. Zeroed data is not there.
    pub offset: Option<Links<u64>>,
    pub size: u64,
    pub alignment: u64,
}

impl Part {
    /// How far an address of the reversed link is from it.
    fn gap(&self, address: u64) -> u64 {
        address.abs_diff(address.clamp(self.address.reversed, self.address.reversed + self.size))
    }
}

/// Bytes that may hold an address.
#[derive(Clone, Copy)]
struct Field {
    address: Links<u64>,
    offset: Links<u64>,
    holder: Option<usize>,
    width: Width,
    is_relative: bool,
    /// Whether they surely do. Otherwise they count as one only if they point right at something.
    is_certain: bool,
}

pub struct Comparison<'a> {
    files: Links<&'a Elf<'a>>,
    /// By their plain addresses.
    pub parts: Vec<Part>,
    /// The places in `parts`, by the distance between the links.
    displaced: HashMap<i64, Vec<usize>>,
}

fn is_loaded(section: &ElfSection64<'_, '_, LittleEndian>) -> bool {
    let flags = section.elf_section_header().sh_flags(LittleEndian);
    // Thread-local zeroes take no addresses of their own.
    flags & u64::from(elf::SHF_ALLOC) != 0 && section.name() != Ok(".tbss")
}

fn holds_relocations(section: &ElfSection64<'_, '_, LittleEndian>) -> bool {
    section.elf_section_header().sh_type(LittleEndian) == elf::SHT_RELA
}

fn file_offset(section: &ElfSection64<'_, '_, LittleEndian>) -> Option<u64> {
    section.file_range().map(|(offset, _)| offset)
}

impl<'a> Comparison<'a> {
    pub fn new(files: Links<&'a Elf<'a>>, maps: Links<&Map>) -> Result<Comparison<'a>> {
        let mut parts = input_sections(files, maps)?;
        let is_fixed =
            |section: &ElfSection64<'_, '_, _>| section.name().is_ok_and(|name| Region::named(name).is_none());
        for plain in files.plain.sections().filter(is_loaded).filter(is_fixed) {
            let name = plain.name()?;
            let reversed = files.reversed.section_by_name(name).with_context(|| format!("one link has no {name}"))?;
            let address = Links { plain: plain.address(), reversed: reversed.address() };
            let offset = file_offset(&plain).zip(file_offset(&reversed));
            ensure!(offset.is_none() || plain.size() == reversed.size(), "the size of {name} depends on the order");
            let offset = offset.map(|(plain, reversed)| Links { plain, reversed });
            parts.push(Part { index: None, address, offset, size: plain.size(), alignment: plain.align() });
        }
        // Null pointers and the file's own header stay where they are.
        for address in [0, maps.plain.base()] {
            let address = Links { plain: address, reversed: address };
            parts.push(Part { index: None, address, offset: None, size: 0, alignment: 1 });
        }
        parts.sort_by_key(|part| (part.address.plain, part.size));

        let mut displaced: HashMap<i64, Vec<usize>> = HashMap::new();
        for (place, part) in parts.iter().enumerate() {
            let alike = displaced.entry(part.address.distance()).or_default();
            let section = |part: &Part| part.index.filter(|_| part.size > 0).map(|at| &maps.plain.sections[at]);
            // An address can point far beyond a section, but not into another region, nor far beyond a linker's table.
            let is_confused = |earlier: &Part| match [earlier, part].map(section) {
                [Some(a), Some(b)] if a.is_copy && b.is_copy => false,
                [Some(a), Some(b)] if !a.is_outside && !b.is_outside => a.region == b.region,
                both => both.iter().flatten().any(|it| it.is_outside) && earlier.gap(part.address.reversed) <= REACH,
            };
            ensure!(!alike.iter().any(|at| is_confused(&parts[*at])), "the linker keeps some of its sections together");
            alike.push(place);
        }
        Ok(Comparison { files, parts, displaced })
    }

    /// Every address that changes when sections move.
    pub fn references(&self) -> Result<Vec<Reference>> {
        let fields = self.linked_fields()?.into_iter().chain(self.table_fields()).chain(self.unlisted_fields());
        let (mut references, mut explained) = (Vec::new(), self.files.plain.data().to_vec());
        for (field, reference) in fields.filter_map(|field| Some((field, self.explain(&field)?))) {
            field.width.write(&mut explained, field.offset.plain, reference.value);
            references.push(reference);
        }
        self.ensure_explained(&explained)?;
        references.extend(self.loader_references()?);
        references.retain(|found| found.target != if found.is_relative { found.holder } else { None });
        Ok(references)
    }

    /// The part at an address of the plain link, and how far into it that is.
    fn part_at(&self, address: u64) -> Option<(&Part, u64)> {
        let part = self.parts[..self.parts.partition_point(|part| part.address.plain <= address)].last()?;
        Some((part, address - part.address.plain)).filter(|(_, inside)| *inside < part.size)
    }

    fn field(&self, address: u64, width: Width, is_relative: bool, is_certain: bool) -> Option<Field> {
        let (part, inside) = self.part_at(address)?;
        let (address, offset) = (part.address.plus(inside), part.offset?.plus(inside));
        let field = Field { address, offset, holder: part.index, width, is_relative, is_certain };
        (inside + width as u64 <= part.size).then_some(field)
    }

    /// Those that the linker filled in for a relocation.
    fn linked_fields(&self) -> Result<Vec<Field>> {
        let (file, mut fields) = (self.files.plain, Vec::new());
        let finder = file.symbols().find(|symbol| symbol.name_bytes() == Ok(b"__tls_get_addr"));
        let finder = finder.map(|symbol| RelocationTarget::Symbol(symbol.index()));
        for section in file.sections().filter(is_loaded).filter(|section| section.name() != Ok(".eh_frame")) {
            for (address, relocation) in section.relocations() {
                let RelocationFlags::Elf { r_type } = relocation.flags() else { continue };
                // The linker replaces most code that finds a thread-local with code that holds no address.
                let is_certain = Some(relocation.target()) != finder;
                fields.extend(match r_type {
                    elf::R_X86_64_64 => self.field(address, Width::Long, false, is_certain),
                    elf::R_X86_64_32 | elf::R_X86_64_32S => self.field(address, Width::Short, false, is_certain),
                    elf::R_X86_64_PC64 => self.field(address, Width::Long, true, is_certain),
                    elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 | elf::R_X86_64_GOTPC32 | elf::R_X86_64_GOTPCREL => {
                        self.field(address, Width::Short, true, is_certain)
                    }
                    elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => {
                        // The linker may have changed the instruction, so that it does without the global offset table.
                        match section.data_range(address.saturating_sub(2), 1)? {
                            Some([JUMP]) => self.field(address - 1, Width::Short, true, is_certain),
                            Some([opcode]) if WITH_CONSTANT.contains(opcode) => {
                                self.field(address, Width::Short, false, is_certain)
                            }
                            _ => self.field(address, Width::Short, true, is_certain),
                        }
                    }
                    elf::R_X86_64_TLSGD
                    | elf::R_X86_64_TLSLD
                    | elf::R_X86_64_GOTTPOFF
                    | elf::R_X86_64_GOTPC32_TLSDESC => self.field(address, Width::Short, true, false),
                    _ => None,
                });
            }
        }
        Ok(fields)
    }

    /// The words of the tables that the linker writes by itself.
    fn table_fields(&self) -> impl Iterator<Item = Field> {
        let tables =
            [".got", ".got.plt", ".dynamic"].into_iter().filter_map(|name| self.files.plain.section_by_name(name));
        let words = tables.flat_map(|table| addresses(&table).step_by(Width::Long as usize));
        words.filter_map(|address| self.field(address, Width::Long, false, false))
    }

    /// Every place in the unwinding entries and in the stubs. lld lists no relocations for them, or not the right ones.
    fn unlisted_fields(&self) -> impl Iterator<Item = Field> {
        let sections = [".eh_frame", ".plt"].into_iter().filter_map(|name| self.files.plain.section_by_name(name));
        let places = sections.flat_map(|entries| addresses(&entries));
        places
            .flat_map(|at| [true, false].map(|is_relative| self.field(at, Width::Short, is_relative, false)))
            .flatten()
    }

    /// The part that `address` belongs to, given what it is in both links.
    fn target(&self, address: Links<u64>, is_certain: bool) -> Option<&Part> {
        let alike = self.displaced.get(&address.distance())?.iter().map(|place| &self.parts[*place]);
        // Empty sections can share an address, and the most strictly aligned can stand for them all.
        let nearest = alike.min_by_key(|part| {
            // One of them may lie just before a section, where an instruction seems to point, and be displaced as that is.
            let gap = part.gap(address.reversed);
            (part.size == 0 || gap > REACH, gap, std::cmp::Reverse(part.alignment))
        })?;
        (is_certain || nearest.gap(address.reversed) <= REACH).then_some(nearest)
    }

    fn explain(&self, field: &Field) -> Option<Reference> {
        let Field { offset, holder, width, is_relative, .. } = *field;
        let plain = width.read(self.files.plain.data(), offset.plain)?;
        let value = width.read(self.files.reversed.data(), offset.reversed)?;
        let from = field.address.map(|address| if is_relative { address } else { 0 });
        let address =
            Links { plain: from.plain.wrapping_add_signed(plain), reversed: from.reversed.wrapping_add_signed(value) };
        let target = self.target(address, field.is_certain)?.index;
        Some(Reference { offset: offset.reversed, width, value, is_relative, holder, target })
    }

    /// Fails unless `explained`, the plain link with the reversed link's addresses, has all of that link's bytes.
    fn ensure_explained(&self, explained: &[u8]) -> Result<()> {
        // The first two are brought up to date after a move. The last points only to a table that stays.
        let is_exempt = |section: &ElfSection64<'_, '_, _>| {
            holds_relocations(section) || matches!(section.name(), Ok(".eh_frame_hdr" | ".dynsym" | ".iplt"))
        };
        let exempt: Vec<Range<u64>> =
            self.files.plain.sections().filter(is_loaded).filter(is_exempt).map(|it| addresses(&it)).collect();
        for part in self.parts.iter().filter(|part| !exempt.iter().any(|range| range.contains(&part.address.plain))) {
            let Some(offset) = part.offset else { continue };
            let bytes = offset.map(|offset| offset as usize..(offset + part.size) as usize);
            let is_explained = explained.get(bytes.plain) == self.files.reversed.data().get(bytes.reversed);
            ensure!(is_explained, "the section at {:#x} holds an address of an unknown kind", part.address.plain);
        }
        Ok(())
    }

    /// Both addresses in each relocation that is left to the loader: where it writes, and what.
    fn loader_references(&self) -> Result<Vec<Reference>> {
        let (mut references, unknown) = (Vec::new(), "the loader's relocations depend on the order");
        for plain in self.files.plain.sections().filter(is_loaded).filter(holds_relocations) {
            let reversed = self.files.reversed.section_by_name(plain.name()?).context(unknown)?;
            let offsets = (file_offset(&reversed).context(unknown)?..).step_by(size_of::<elf::Rela64<LittleEndian>>());
            let entries = relocations(&reversed)?.iter().zip(offsets);
            let by_place: HashMap<u64, _> = entries.map(|entry| (entry.0.r_offset.get(LittleEndian), entry)).collect();
            for entry in relocations(&plain)? {
                let (holder, inside) = self.part_at(entry.r_offset.get(LittleEndian)).context(unknown)?;
                let place = holder.address.reversed + inside;
                let (other, offset) = by_place.get(&place).context(unknown)?;
                let addend =
                    Links { plain: entry, reversed: other }.map(|entry| entry.r_addend.get(LittleEndian) as u64);
                let target = match entry.r_type(LittleEndian, false) {
                    elf::R_X86_64_RELATIVE | elf::R_X86_64_IRELATIVE => {
                        self.target(addend, true).context(unknown)?.index
                    }
                    _ => None,
                };
                let absolute = |offset, value: u64, target| {
                    let (width, value) = (Width::Long, value as i64);
                    Reference { offset, width, value, is_relative: false, holder: None, target }
                };
                let addend_offset = offset + std::mem::offset_of!(elf::Rela64<LittleEndian>, r_addend) as u64;
                references
                    .extend([absolute(*offset, place, holder.index), absolute(addend_offset, addend.reversed, target)]);
            }
        }
        Ok(references)
    }
}

pub fn addresses(section: &ElfSection64<'_, '_, LittleEndian>) -> Range<u64> {
    section.address()..section.address() + section.size()
}

fn relocations<'a>(section: &ElfSection64<'a, '_, LittleEndian>) -> Result<&'a [elf::Rela64<LittleEndian>]> {
    pod::slice_from_all_bytes(section.data()?).ok().context("its relocations are cut short")
}

/// Pairs the input sections of the two links by name. Namesakes come in the opposite order, unless they are copies.
fn input_sections(files: Links<&Elf<'_>>, maps: Links<&Map>) -> Result<Vec<Part>> {
    let mut named: HashMap<u64, Vec<u64>> = HashMap::new();
    let (copies, others): (Vec<_>, Vec<_>) = maps.reversed.sections.iter().partition(|section| section.is_copy);
    for section in others.into_iter().chain(copies.into_iter().rev()) {
        named.entry(section.identity()).or_default().push(section.address);
    }
    let outputs = files.map(|file| file.sections().filter(is_loaded).collect::<Vec<_>>());
    let in_file = |outputs: &[ElfSection64<'_, '_, LittleEndian>], address: u64| {
        let output = outputs.iter().find(|output| addresses(output).contains(&address))?;
        Some(file_offset(output)? + address - output.address())
    };
    let part = |(index, section): (usize, &super::map::Section)| {
        let reversed =
            named.get_mut(&section.identity()).and_then(Vec::pop).context("its sections depend on the order")?;
        let offset = in_file(&outputs.plain, section.address).zip(in_file(&outputs.reversed, reversed));
        let offset = offset.filter(|_| section.size > 0).map(|(plain, reversed)| Links { plain, reversed });
        let address = Links { plain: section.address, reversed };
        Ok(Part { index: Some(index), address, offset, size: section.size, alignment: section.alignment })
    };
    maps.plain.sections.iter().enumerate().map(part).collect()
}

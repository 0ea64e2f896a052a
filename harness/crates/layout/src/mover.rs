//! Makes a layout without the linker, by moving the sections of one link and mending the addresses in them.
//!
//! That is many times quicker than a link. The executable that it starts from has room in each region for any order.

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use memmap2::Mmap;
use object::read::elf::FileHeader;
use object::{Architecture, LittleEndian, Object, ObjectSection, ObjectSymbol, elf, pod};

use super::arrange::Entry;
use super::image::Image;
use super::map::{Map, Region};
use super::references::{Comparison, Elf, Links, Part, Reference, Width, addresses};
use super::unwinding::Unwinding;

/// A larger executable is left to the linker, since each move holds one in memory.
const MOST_BYTES: u64 = 128 << 20;
/// Beyond this many bytes of addresses, a move could put something out of an instruction's reach.
const MOST_ADDRESSES: u64 = 1 << 30;

pub struct Mover {
    template: Mmap,
    regions: [Range<u64>; Region::ALL.len()],
    /// By their index in the plain link's map.
    sections: Vec<Section>,
    references: Vec<Reference>,
    unwinding: Option<Unwinding>,
    /// Where the file gives the size of the last segment, after which the heap begins.
    last_size: u64,
}

/// An input section, as it lies in the template.
struct Section {
    /// Both links have the loader's copies side by side, so nothing tells which of them an address belongs to.
    stays: bool,
    region: Region,
    address: u64,
    offset: Option<u64>,
    /// How much further it moves in the file than in memory. That is not 0 if it lies outside its region's segment.
    drift: i64,
    size: u64,
    alignment: u64,
}

impl Mover {
    /// Why an executable cannot be moved, where that shows without linking it again.
    pub fn ensure_suits(image: &Image, plain: &Path) -> Result<()> {
        ensure!(image.architecture == Architecture::X86_64, "it is not for x86-64");
        ensure!(std::fs::metadata(plain)?.len() <= MOST_BYTES, "it is larger than {} MiB", MOST_BYTES >> 20);
        Ok(())
    }

    /// Learns from two links of one executable. The reversed one, with its room, is the template of all layouts.
    pub fn new(paths: Links<&Path>, maps: Links<&Map>) -> Result<Mover> {
        let (plain, template) = (crate::binary::bytes(paths.plain)?, crate::binary::bytes(paths.reversed)?);
        let (plain, file) = (Elf::parse(&*plain)?, Elf::parse(&*template)?);
        let comparison = Comparison::new(Links { plain: &plain, reversed: &file }, maps)?;
        let mut references = comparison.references()?;

        let mut parts: Vec<_> = comparison.parts.iter().filter_map(|part| Some((part.index?, part))).collect();
        parts.sort_by_key(|(index, _)| *index);
        let to_offset = Region::ALL.map(|region| {
            let output = file.section_by_name(region.section())?;
            Some(output.file_range()?.0 as i64 - output.address() as i64)
        });
        let drift = |index: usize, part: &Part| {
            let own = part.offset?.reversed as i64 - part.address.reversed as i64;
            Some(to_offset[maps.plain.sections[index].region as usize]? - own)
        };
        let sections = parts.into_iter().map(|(index, part)| Section {
            drift: drift(index, part).unwrap_or(0),
            region: maps.plain.sections[index].region,
            stays: maps.plain.sections[index].is_copy,
            address: part.address.reversed,
            offset: part.offset.map(|offset| offset.reversed),
            size: part.size,
            alignment: part.alignment,
        });
        let sections: Vec<Section> = sections.collect();
        references.extend(symbol_references(&file, &sections)?);
        let mut regions =
            Region::ALL.map(|region| file.section_by_name(region.section()).map_or(0..0, |it| addresses(&it)));
        let zeroed = &mut regions[Region::Zeroed as usize];
        zeroed.end = sections.iter().filter(|it| it.stays).map(|it| it.address).fold(zeroed.end, u64::min);
        let (unwinding, last_size) = (Unwinding::find(&file)?, last_size(&file)?);
        Ok(Mover { template, regions, sections, references, unwinding, last_size })
    }

    /// Writes the executable in which the pieces of `image` lie as `entries` say, and all else follows in the order that
    /// `seed` gives. Its heap begins `gap` bytes after it.
    pub fn write(&self, image: &Image, entries: &[Entry], seed: u64, gap: u64, output: &Path) -> Result<()> {
        let mut file = self.moved(&self.addresses(image, entries, seed)?);
        let size = Width::Long.read(&file, self.last_size).context("its headers are cut short")?;
        Width::Long.write(&mut file, self.last_size, size + gap as i64);
        // A new file, since the last one may still be running.
        let mut new = tempfile::NamedTempFile::new_in(output.parent().context("it is in no folder")?)?;
        new.write_all(&file).with_context(|| format!("cannot write {}", output.display()))?;
        process::os::make_executable(new.path())?;
        std::fs::remove_file(output).ok();
        Ok(new.into_temp_path().persist(output)?)
    }

    /// The new address of each section.
    fn addresses(&self, image: &Image, entries: &[Entry], seed: u64) -> Result<Vec<u64>> {
        let mut addresses: Vec<_> = self.sections.iter().map(|it| it.stays.then_some(it.address)).collect();
        let mut ends = self.regions.clone().map(|region| region.start);
        let mut place = |index: usize, earliest: u64| {
            let Section { region, size, alignment, .. } = self.sections[index];
            let address = earliest.max(ends[region as usize]).next_multiple_of(alignment);
            ends[region as usize] = address + size;
            Some(address)
        };
        for entry in entries {
            let Entry::Piece(piece, address) = *entry else { continue };
            image.pieces[piece].sections.iter().for_each(|index| addresses[*index] = place(*index, address));
        }
        for region in Region::ALL {
            let is_loose = |index: &usize| self.sections[*index].region == region && addresses[*index].is_none();
            let mut loose: Vec<usize> = (0..addresses.len()).filter(is_loose).collect();
            Rng::with_seed(seed).shuffle(&mut loose);
            loose.into_iter().for_each(|index| addresses[index] = place(index, 0));
        }
        ensure!(ends.iter().zip(&self.regions).all(|(end, region)| *end <= region.end), "a layout outgrew its room");
        Ok(addresses.into_iter().flatten().collect())
    }

    /// The template with its sections at these `addresses`.
    fn moved(&self, addresses: &[u64]) -> Vec<u8> {
        let shift =
            |index: Option<usize>| index.map_or(0, |at| addresses[at] as i64 - self.sections[at].address as i64);
        let shift_in_file = |index: Option<usize>| shift(index) + index.map_or(0, |at| self.sections[at].drift);
        let in_file =
            |section: &Section| section.offset.map(|offset| offset as usize..(offset + section.size) as usize);
        let mut file = self.template.to_vec();
        self.sections.iter().filter_map(in_file).for_each(|old| file[old].fill(0));
        for (index, old) in self.sections.iter().enumerate().filter_map(|(index, it)| Some((index, in_file(it)?))) {
            let start = old.start.wrapping_add_signed(shift_in_file(Some(index)) as isize);
            file[start..start + old.len()].copy_from_slice(&self.template[old]);
        }
        for &Reference { offset, width, value, is_relative, holder, target } in &self.references {
            let from = if is_relative { shift(holder) } else { 0 };
            width.write(&mut file, offset.wrapping_add_signed(shift_in_file(holder)), value + shift(target) - from);
        }
        self.unwinding.iter().for_each(|unwinding| unwinding.sort(&mut file));
        file
    }
}

/// The entry point, and the addresses of symbols: for the loader, for backtraces and for sampling.
fn symbol_references(file: &Elf<'_>, sections: &[Section]) -> Result<Vec<Reference>> {
    let mut in_order: Vec<usize> = (0..sections.len()).filter(|index| sections[*index].size > 0).collect();
    in_order.sort_by_key(|index| sections[*index].address);
    let reference = |field: &[u8], address: u64| {
        let index = *in_order[..in_order.partition_point(|index| sections[*index].address <= address)].last()?;
        let (offset, value) = (offset_in(file, field), address as i64);
        let reference =
            Reference { offset, width: Width::Long, value, is_relative: false, holder: None, target: Some(index) };
        (address < sections[index].address + sections[index].size).then_some(reference)
    };
    // A thread-local's value is no address. That of an undefined function may be its stub's.
    let placed = file.symbols().chain(file.dynamic_symbols()).filter(|symbol| {
        (symbol.section_index().is_some() || symbol.is_undefined()) && symbol.elf_symbol().st_type() != elf::STT_TLS
    });
    let symbols = placed.filter_map(|symbol| reference(pod::bytes_of(&symbol.elf_symbol().st_value), symbol.address()));
    Ok(symbols.chain(reference(pod::bytes_of(&file.elf_header().e_entry), file.entry())).collect())
}

fn last_size(file: &Elf<'_>) -> Result<u64> {
    let segments = file.elf_header().program_headers(LittleEndian, file.data())?.iter();
    let loaded = segments.filter(|segment| segment.p_type.get(LittleEndian) == elf::PT_LOAD);
    let last = loaded.max_by_key(|segment| segment.p_vaddr.get(LittleEndian)).context("it has no segments")?;
    ensure!(last.p_flags.get(LittleEndian) & elf::PF_W != 0, "its last segment cannot grow");
    let end = last.p_vaddr.get(LittleEndian) + last.p_memsz.get(LittleEndian);
    ensure!(end <= MOST_ADDRESSES, "it spans more than {} GiB", MOST_ADDRESSES >> 30);
    Ok(offset_in(file, pod::bytes_of(&last.p_memsz)))
}

/// Where a `field` that was read from `file` is in it.
fn offset_in(file: &Elf<'_>, field: &[u8]) -> u64 {
    (field.as_ptr().addr() - file.data().as_ptr().addr()) as u64
}

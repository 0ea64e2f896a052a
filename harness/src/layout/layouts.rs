//! Links matched layouts of one executable's two sides, a fresh pair for each block.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use flagcost_reports::model::{Side, Sides};
use object::write::{Object as Written, Symbol, SymbolSection};
use object::{
    BinaryFormat, Endianness, Object, ObjectSection, ObjectSymbol, SectionFlags, SectionKind, SymbolFlags, SymbolKind,
    SymbolScope, elf,
};

use super::arrange::{Arrangement, Entry, Placed, arrange};
use super::hot_loops::{Changed, ChangedCode};
use super::image::{self, Image};
use super::link::{Linker, Record};
use super::map::Region;
use super::same_code;
use crate::binary::symbols::plain_name;
use crate::process;
use crate::stats::STRATA;

/// A layout counts as matched if this share of its pieces lie where they were meant to.
const LEAST_IN_PLACE: f64 = 0.95;

pub struct Layouts {
    linkers: Sides<Linker>,
    images: Sides<Image>,
    slots: Vec<Placed>,
    /// What the names of each side's files begin with.
    stems: Sides<PathBuf>,
    /// Both sides are one executable, so one link serves both.
    identical: bool,
    seed: u64,
}

fn file(stem: &Path, ending: &str) -> PathBuf {
    let mut name = stem.as_os_str().to_owned();
    name.push(format!(".{ending}"));
    name.into()
}

impl Layouts {
    /// Links each side once in its usual order, to learn its pieces and to check it against the executable that was
    /// `built`. New files are named after `stems`.
    pub fn new(records: Sides<&Record>, built: Sides<&Path>, stems: Sides<PathBuf>, seed: u64) -> Result<Layouts> {
        let Sides { off, on } = process::on_both_sides(|side| {
            let linker = Linker::new(records[side], file(&stems[side], "arguments"))?;
            let (plain, map) = (file(&stems[side], "plain"), file(&stems[side], "map"));
            linker
                .link(&plain, &["--emit-relocs".into(), "--no-demangle".into(), format!("--Map={}", map.display())])?;
            same_code::check(built[side], &plain)?;
            Ok((linker, Image::read(&plain, &map)?))
        })?;
        let images = Sides { off: off.1, on: on.1 };
        let mut rng = Rng::with_seed(seed);
        let slots = image::slots(&images).into_iter().map(|slot| Placed::at_random(slot, &mut rng)).collect();
        let identical = records.off == records.on;
        Ok(Layouts { linkers: Sides { off: off.0, on: on.0 }, images, slots, stems, identical, seed })
    }

    /// Each side in its usual order, with symbols and without debug information.
    pub fn plain(&self) -> Sides<PathBuf> {
        self.stems.map(|stem| file(stem, "plain"))
    }

    /// Links the layouts with these numbers, on all cores. Layout `n` is in stratum `n % STRATA`.
    ///
    /// Each replaces the files of the last layout in its stratum.
    pub fn link(&self, numbers: &[usize]) -> Result<Vec<Sides<PathBuf>>> {
        let arrangements: Vec<Arrangement> = numbers.iter().map(|number| self.arrangement(*number)).collect();
        let sides = if self.identical { &Side::BOTH[..1] } else { &Side::BOTH };
        let path = |place: usize, side| file(&self.stems[side], &(numbers[place] % STRATA).to_string());
        let jobs: Vec<(usize, Side)> =
            (0..numbers.len()).flat_map(|place| sides.iter().map(move |side| (place, *side))).collect();
        let linked = process::in_parallel(&jobs, |&(place, side)| {
            self.link_side(&arrangements[place], side, numbers[place], &path(place, side))
        });
        linked.into_iter().collect::<Result<()>>()?;
        let shared = |side| if self.identical { Side::Off } else { side };
        Ok((0..numbers.len()).map(|place| Sides::new(|side| path(place, shared(side)))).collect())
    }

    /// Fails unless the pieces of layout `number`, linked at `paths`, are where they were meant to be.
    pub fn check(&self, number: usize, paths: &Sides<PathBuf>) -> Result<()> {
        let arrangement = self.arrangement(number);
        for side in Side::BOTH {
            let bytes = crate::binary::bytes(&paths[side])?;
            let file = object::File::parse(&*bytes)?;
            let found: HashSet<(&str, u64)> =
                file.symbols().filter_map(|symbol| Some((symbol.name().ok()?, symbol.address()))).collect();
            let in_place: Vec<bool> = arrangement.entries[side]
                .iter()
                .filter_map(|entry| match *entry {
                    Entry::Piece(index, address) => {
                        let piece = &self.images[side].pieces[index];
                        // The linker moves a C compiler's `.L` labels, and then leaves them out of the symbols.
                        let is_kept = !piece.symbol.starts_with(".L");
                        is_kept.then(|| found.contains(&(piece.symbol.as_str(), address + piece.offset)))
                    }
                    Entry::Pad(..) => None,
                })
                .collect();
            let share = in_place.iter().filter(|is| **is).count() as f64 / in_place.len().max(1) as f64;
            ensure!(
                share >= LEAST_IN_PLACE,
                "the linker put only {:.0}% of the symbols where they were asked for",
                share * 100.0
            );
        }
        Ok(())
    }

    /// The functions that differ between the sides, in layout `number`, which is linked at `paths`.
    pub fn changed_code(&self, number: usize, paths: &Sides<PathBuf>) -> Result<ChangedCode> {
        let arrangement = self.arrangement(number);
        let in_file = Sides::try_new(|side| -> Result<HashMap<usize, u64>> {
            let bytes = crate::binary::bytes(&paths[side])?;
            let file = object::File::parse(&*bytes)?;
            let code = file.section_by_name(Region::Code.section());
            let (start, (offset, _)) =
                code.and_then(|code| Some((code.address(), code.file_range()?))).context("it has no code")?;
            let in_file = |entry: &Entry| match *entry {
                Entry::Piece(index, address) => Some((index, address.checked_sub(start)? + offset)),
                Entry::Pad(..) => None,
            };
            Ok(arrangement.entries[side].iter().filter_map(in_file).collect())
        })?;
        let changed = |(slot, placed): (usize, &Placed)| {
            let indexes = Sides { off: placed.slot.off?, on: placed.slot.on? };
            let pieces = Sides::new(|side| &self.images[side].pieces[indexes[side]]);
            let starts = Sides { off: in_file.off.get(&indexes.off)?, on: in_file.on.get(&indexes.on)? };
            (pieces.on.region == Region::Code && pieces.on.differs_from(pieces.off)).then(|| Changed {
                slot,
                alignment: pieces.off.alignment.max(pieces.on.alignment),
                bytes: Sides::new(|side| *starts[side]..starts[side] + pieces[side].size),
            })
        };
        Ok(ChangedCode(self.slots.iter().enumerate().filter_map(changed).collect()))
    }

    /// In all later layouts, the function in `slot` starts this many `bytes` later with the flag on.
    pub fn shift(&mut self, slot: usize, bytes: u64) {
        let Placed { slot, shift, .. } = &mut self.slots[slot];
        *shift = bytes;
        if let Some(index) = slot.on {
            let name = plain_name(&self.images.on.pieces[index].symbol);
            log::info!("{name} starts {bytes} bytes later with the flag on, to match its hot loop");
        }
    }

    fn arrangement(&self, number: usize) -> Arrangement {
        let mut rng = Rng::with_seed(crate::digest::of(&(self.seed, number)));
        arrange(&self.images, &self.slots, number % STRATA, &mut rng)
    }

    fn link_side(&self, arrangement: &Arrangement, side: Side, number: usize, output: &Path) -> Result<()> {
        let image = &self.images[side];
        let mut pads = Written::new(BinaryFormat::Elf, image.architecture, Endianness::default());
        pads.add_section(Vec::new(), b".note.GNU-stack".to_vec(), SectionKind::Other);
        let mut order = String::new();
        for (place, entry) in arrangement.entries[side].iter().enumerate() {
            match *entry {
                Entry::Piece(index, _) => order += &image.pieces[index].symbol,
                Entry::Pad(region, size) => order += &add_pad(&mut pads, region, size, place),
            }
            order.push('\n');
        }
        let (order_file, pads_file) = (file(output, "order"), file(output, "pads.o"));
        std::fs::write(&order_file, order)?;
        std::fs::write(&pads_file, pads.write()?)?;

        let mut arguments =
            vec![pads_file.display().to_string(), format!("--symbol-ordering-file={}", order_file.display())];
        arguments.extend(["--no-warn-symbol-ordering", "-zseparate-code"].map(String::from));
        // What has no name cannot be matched, so it is shuffled. To lld, a seed of 0 or below means something else.
        let shuffle = crate::digest::of(&(self.seed, number)) % 0x7fff_fff0 + 1;
        for region in Region::ALL {
            arguments.push(format!("--section-start={}={:#x}", region.section(), arrangement.starts[region as usize]));
            arguments.push(format!("--shuffle-sections={}*={shuffle}", region.section()));
        }
        self.linkers[side].link(output, &arguments)
    }
}

/// Adds a section of `size` bytes that survives garbage collection, and returns its symbol.
fn add_pad(pads: &mut Written<'_>, region: Region, size: u64, number: usize) -> String {
    let (kind, access) = match region {
        Region::Constants => (SectionKind::ReadOnlyData, 0),
        Region::Code => (SectionKind::Text, elf::SHF_EXECINSTR),
        Region::Data => (SectionKind::Data, elf::SHF_WRITE),
        Region::Zeroed => (SectionKind::UninitializedData, elf::SHF_WRITE),
    };
    let section = pads.add_section(Vec::new(), format!("{}.pad", region.section()).into_bytes(), kind);
    pads.section_mut(section).flags =
        SectionFlags::Elf { sh_flags: u64::from(elf::SHF_ALLOC | elf::SHF_GNU_RETAIN | access) };
    if region == Region::Zeroed {
        pads.append_section_bss(section, size, 1);
    } else {
        pads.set_section_data(section, vec![0; size as usize], 1);
    }
    let name = format!("flagcost.pad.{number}");
    pads.add_symbol(Symbol {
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

//! Makes matched layouts of one executable's two sides, a fresh pair for each block: by moving sections, or else by linking.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fastrand::Rng;
use flagcost_reports::model::{Side, Sides};
use object::{Object, ObjectSymbol};

use super::arrange::{Bounds, Entry, PAGE, Placed, STRATA, arrange, bounds, heap_gap};
use super::image::{self, Image};
use super::link::{Linker, Record};
use super::map::{Map, Region};
use super::mover::Mover;
use super::pads::Pads;
use super::references::Links;
use super::{same_code, unwinding};
use crate::digest;

/// A layout counts as matched if this share of its pieces lie where they were meant to.
const LEAST_IN_PLACE: f64 = 0.95;
/// The seed with which lld reverses sections, where others shuffle them.
const REVERSED: i32 = -1;

/// The two sides of one executable, ready to be laid out again and again.
pub struct Layouts {
    linkers: Sides<Linker>,
    /// Both sides have one or neither does, so that they are made the same way.
    movers: Option<Sides<Mover>>,
    images: Sides<Image>,
    slots: Vec<Placed>,
    bounds: Bounds,
    /// What the names of each side's files begin with.
    stems: Sides<PathBuf>,
    /// Both sides are one executable, so one file serves both.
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
            let map = Map::read(&map)?;
            Ok((linker, Image::read(&plain, &map)?, map))
        })?;
        let (linkers, images) = (Sides { off: off.0, on: on.0 }, Sides { off: off.1, on: on.1 });
        let mut rng = Rng::with_seed(seed);
        let slots: Vec<Placed> =
            image::slots(&images).into_iter().map(|slot| Placed::at_random(&images, slot, &mut rng)).collect();
        let (bounds, identical) = (bounds(&images, &slots), records.off == records.on);
        let layouts = Layouts { linkers, movers: None, images, slots, bounds, stems, identical, seed };
        let maps = Sides { off: off.2, on: on.2 };
        let movers = process::on_both_sides(|side| layouts.mover(side, &maps[side]));
        process::check_interrupt()?;
        let name = built.on.display();
        match &movers {
            Ok(_) => log::info!("{name} gets its layouts by moving sections"),
            Err(error) => log::info!("{name} is linked again for each layout: {error:#}"),
        }
        Ok(Layouts { movers: movers.ok(), ..layouts })
    }

    /// Whether it does without the linker.
    pub fn moves(&self) -> bool {
        self.movers.is_some()
    }

    /// The same layouts, each made by the linker.
    pub fn by_linking(self) -> Layouts {
        Layouts { movers: None, ..self }
    }

    /// Each side in its usual order, with symbols and without debug information.
    pub fn plain(&self) -> Sides<PathBuf> {
        self.stems.map(|stem| file(stem, "plain"))
    }

    /// Makes the layouts with these numbers, on all cores. Layout `n` is in stratum `n % STRATA`.
    ///
    /// Each replaces the files of the last layout in its stratum.
    pub fn make(&self, numbers: &[usize]) -> Result<Vec<Sides<PathBuf>>> {
        let arrangements: Vec<_> = numbers.iter().map(|number| self.arrangement(*number)).collect();
        let sides = if self.identical { &Side::BOTH[..1] } else { &Side::BOTH };
        let path = |place: usize, side| file(&self.stems[side], &(numbers[place] % STRATA).to_string());
        let jobs: Vec<(usize, Side)> =
            (0..numbers.len()).flat_map(|place| sides.iter().map(move |side| (place, *side))).collect();
        let made = process::in_parallel(&jobs, |&(place, side)| {
            self.make_side(&arrangements[place][side], side, numbers[place], &path(place, side))
        });
        made.into_iter().collect::<Result<()>>()?;
        let shared = |side| if self.identical { Side::Off } else { side };
        Ok((0..numbers.len()).map(|place| Sides::new(|side| path(place, shared(side)))).collect())
    }

    /// Fails unless the pieces of layout `number`, at `paths`, are where they were meant to be.
    pub fn check(&self, number: usize, paths: &Sides<PathBuf>) -> Result<()> {
        let arrangement = self.arrangement(number);
        for side in Side::BOTH {
            let bytes = crate::binary::bytes(&paths[side])?;
            let file = object::File::parse(&*bytes)?;
            let found: HashSet<(&str, u64)> =
                file.symbols().filter_map(|symbol| Some((symbol.name().ok()?, symbol.address()))).collect();
            let in_place: Vec<bool> = arrangement[side]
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

    fn arrangement(&self, number: usize) -> Sides<Vec<Entry>> {
        let mut rng = Rng::with_seed(digest::of(&(self.seed, number)));
        arrange(&self.bounds, &self.slots, number % STRATA, &mut rng)
    }

    /// Links a side in reverse order, with room for any other, and learns from that how to move its sections.
    fn mover(&self, side: Side, plain_map: &Map) -> Result<Mover> {
        let (image, [plain, reversed]) =
            (&self.images[side], ["plain", "reversed"].map(|it| file(&self.stems[side], it)));
        Mover::ensure_suits(image, &plain)?;
        let mut pads = Pads::new(image.architecture);
        for region in Region::ALL {
            let room = self.bounds.get(region as usize).map_or(image.room[region as usize], |it| it.end - it.start);
            let inside = plain_map.sections.iter().filter(|section| section.region == region && !section.is_outside);
            let sizes = inside.map(|section| section.size);
            pads.add(region, (room - sizes.sum::<u64>()).max(1));
        }
        pads.move_tables(2);
        let map = file(&reversed, "map");
        self.link_in_bounds(
            side,
            &pads,
            REVERSED,
            &["--no-demangle".into(), format!("--Map={}", map.display())],
            &reversed,
        )?;
        Mover::new(
            Links { plain: &plain, reversed: &reversed },
            Links { plain: plain_map, reversed: &Map::read(&map)? },
        )
    }

    fn make_side(&self, entries: &[Entry], side: Side, number: usize, output: &Path) -> Result<()> {
        let image = &self.images[side];
        let gap = heap_gap(&mut Rng::with_seed(digest::of(&(self.seed, number, side as usize))));
        // What has no name cannot be matched, so it is shuffled. To lld, a seed of 0 or below means something else.
        let mut rng = Rng::with_seed(digest::of(&(number, self.seed)));
        let shuffle = rng.i32(1..);
        if let Some(movers) = &self.movers {
            return movers[side].write(image, entries, shuffle as u64, gap, output);
        }
        let (mut pads, mut order) = (Pads::new(image.architecture), String::new());
        pads.move_tables(rng.u64(1..=PAGE / 8));
        for entry in entries.iter().chain([&Entry::Pad(Region::Zeroed, gap)]) {
            match *entry {
                Entry::Piece(index, _) => order += &image.pieces[index].symbol,
                Entry::Pad(region, size) => order += &pads.add(region, size),
            }
            order.push('\n');
        }
        let order_file = file(output, "order");
        std::fs::write(&order_file, order)?;
        let ordering = [format!("--symbol-ordering-file={}", order_file.display()), "--no-warn-symbol-ordering".into()];
        self.link_in_bounds(side, &pads, shuffle, &ordering, output)?;
        unwinding::mend(output)
    }

    /// Links with each matched region at its start, and with lld's seed `shuffle` for the order.
    fn link_in_bounds(&self, side: Side, pads: &Pads, shuffle: i32, more: &[String], output: &Path) -> Result<()> {
        let pads_file = file(output, "pads.o");
        pads.save(&pads_file)?;
        let mut arguments = vec![pads_file.display().to_string(), "-zseparate-code".into()];
        for (region, bounds) in Region::MATCHED.into_iter().zip(&self.bounds) {
            arguments.push(format!("--section-start={}={:#x}", region.section(), bounds.start));
            // The pattern for data takes in the tables too.
            arguments.push(format!("--shuffle-sections={}*={shuffle}", region.section()));
        }
        self.linkers[side].link(output, &[&arguments, more].concat())
    }
}

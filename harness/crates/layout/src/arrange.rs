//! Draws one matched layout: an order, and the padding that makes both sides' pieces start at the same addresses.
//!
//! Where a loop lies in its cache line can change its speed by half, and a flag moves the loops inside the
//! functions that it changes. So every function takes each of the four offsets in a line once in four blocks,
//! and the effect of the offset cancels instead of being left to chance.

use std::ops::Range;

use fastrand::Rng;
use flagcost_reports::model::{Side, Sides};

use super::image::{Image, Slot};
use super::map::Region;

/// Layouts go in rounds of this many, in which every function starts once at each offset in a cache line.
pub const STRATA: usize = 4;
const LINE: u64 = 64;
const STEP: u64 = LINE / STRATA as u64;
/// The bytes of a page. The nearest caches see no difference between places that are this far apart.
pub const PAGE: u64 = 4096;
/// Regions start at a multiple of the largest page size in use.
const REGION_ALIGNMENT: u64 = 65536;

/// One thing in a side's order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    /// The piece with this index, and the address that it will get.
    Piece(usize, u64),
    Pad(Region, u64),
}

/// The addresses that each matched region has in every layout, on both sides.
pub type Bounds = [Range<u64>; Region::MATCHED.len()];

/// A slot, with what it keeps in all layouts.
#[derive(Clone, Copy)]
pub struct Placed {
    pub slot: Slot,
    region: Region,
    /// Each side's size and alignment. A side without the piece has nothing there.
    shapes: Sides<(u64, u64)>,
    /// The offset that it takes in stratum 0.
    phase: usize,
}

impl Placed {
    pub fn at_random(images: &Sides<Image>, slot: Slot, rng: &mut Rng) -> Placed {
        let pieces = Sides::new(|side| slot[side].map(|index| &images[side].pieces[index]));
        let region = pieces.off.or(pieces.on).map_or(Region::Code, |piece| piece.region);
        let shapes = pieces.map(|piece| piece.map_or((0, 1), |piece| (piece.size, piece.alignment)));
        Placed { slot, region, shapes, phase: rng.usize(..STRATA) }
    }

    /// The weaker of the alignments that its sides ask for.
    fn least_alignment(&self) -> u64 {
        Side::BOTH
            .into_iter()
            .filter(|side| self.slot[*side].is_some())
            .map(|side| self.shapes[side].1)
            .min()
            .unwrap_or(1)
    }

    /// The most bytes that it can take, with the gap before it.
    fn room(&self) -> u64 {
        let for_offsets = if self.region == Region::Code { 2 * LINE } else { 0 };
        self.shapes.off.0.max(self.shapes.on.0) + self.shapes.off.1.max(self.shapes.on.1) + for_offsets
    }
}

pub fn bounds(images: &Sides<Image>, slots: &[Placed]) -> Bounds {
    // The first page is for the file's headers.
    let mut start = images.off.base + PAGE;
    Region::MATCHED.map(|region| {
        let larger =
            |room: fn(&Image) -> &[u64]| room(&images.off)[region as usize].max(room(&images.on)[region as usize]);
        // Data without a partner is in no slot, and lies among the loose sections.
        let unplaced =
            if region == Region::Code { larger(|image| &image.loose_room) } else { larger(|image| &image.room) };
        let placed: u64 = slots.iter().filter(|placed| placed.region == region).map(Placed::room).sum();
        let bounds = start..start + placed + unplaced + LINE;
        // The linker may add code or data of its own.
        start = (bounds.end + larger(|image| &image.room)).next_multiple_of(REGION_ALIGNMENT);
        bounds
    })
}

/// The bytes to leave between an executable and its heap, which begins right after it. The sides' sizes differ, so a fixed
/// distance would be a bias; a drawn one is noise.
pub fn heap_gap(rng: &mut Rng) -> u64 {
    PAGE * rng.u64(1..=16)
}

/// Each side's order.
pub fn arrange(bounds: &Bounds, slots: &[Placed], stratum: usize, rng: &mut Rng) -> Sides<Vec<Entry>> {
    let mut entries: Sides<Vec<Entry>> = Sides::default();
    for region in Region::MATCHED {
        // A queue for each offset. Taking the next slot from the queue that suits the address leaves few gaps.
        let mut queues: [Vec<&Placed>; STRATA] = Default::default();
        for placed in slots.iter().filter(|placed| placed.region == region) {
            queues[if region == Region::Code { (placed.phase + stratum) % STRATA } else { 0 }].push(placed);
        }
        queues.iter_mut().for_each(|queue| rng.shuffle(queue));

        let mut ends = Sides::new(|_| bounds[region as usize].start);
        loop {
            let free = ends.off.max(ends.on);
            let mut nearest = (0..STRATA).map(|step| (free.div_ceil(STEP) as usize + step) % STRATA);
            let Some((offset, placed)) = nearest.find_map(|offset| Some((offset as u64, queues[offset].pop()?))) else {
                break;
            };
            let alignment = placed.least_alignment();
            let mut address = free.next_multiple_of(alignment);
            if region == Region::Code && alignment < LINE {
                // Code that asks for less than a step gets no more than it asks for.
                let within_step = rng.u64(..STEP) / alignment * alignment;
                address += (offset * alignment.max(STEP) + within_step).wrapping_sub(address) % LINE;
            }
            for (side, index) in Side::BOTH.into_iter().filter_map(|side| Some((side, placed.slot[side]?))) {
                let (size, alignment) = placed.shapes[side];
                // A side that asks for a stricter alignment keeps it, and the other does not share in it.
                let address = address.next_multiple_of(alignment);
                if ends[side].next_multiple_of(alignment) != address {
                    entries[side].push(Entry::Pad(region, address - ends[side]));
                }
                entries[side].push(Entry::Piece(index, address));
                ends[side] = address + size;
            }
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::super::image::{Piece, slots};
    use super::*;

    /// Where a linker that follows `entries` puts each symbol.
    fn addresses(image: &Image, start: u64, entries: &[Entry]) -> BTreeMap<String, u64> {
        let mut end = start;
        let mut found = BTreeMap::new();
        for entry in entries {
            match *entry {
                Entry::Pad(_, size) => end += size,
                Entry::Piece(index, _) => {
                    let piece = &image.pieces[index];
                    found.insert(piece.symbol.clone(), end.next_multiple_of(16));
                    end = end.next_multiple_of(16) + piece.size;
                }
            }
        }
        found
    }

    #[test]
    fn shared_functions_start_together_and_take_every_offset_in_turn() {
        let images = Sides::new(|side| {
            let grown = if side == Side::On { 37 } else { 0 };
            let mut pieces: Vec<Piece> =
                (0..50).map(|n| Piece::code(&format!("f{n}"), 10 + n * 7 + grown * (n % 3))).collect();
            pieces.push(Piece::code(&format!("only_{side}"), 100));
            Image { architecture: object::Architecture::X86_64, base: 0, pieces, room: [0; 5], loose_room: [0; 5] }
        });
        let mut rng = Rng::with_seed(1);
        let slots: Vec<Placed> =
            slots(&images).into_iter().map(|slot| Placed::at_random(&images, slot, &mut rng)).collect();
        let bounds = bounds(&images, &slots);
        let code = &bounds[Region::Code as usize];
        let mut offsets: BTreeMap<(usize, String), BTreeSet<u64>> = BTreeMap::new();
        for stratum in 0..STRATA {
            let layout = arrange(&bounds, &slots, stratum, &mut rng);
            let found = Sides::new(|side| addresses(&images[side], code.start, &layout[side]));
            assert!(found.on.values().all(|address| code.contains(address)));
            assert_eq!(found.off.iter().filter(|(symbol, address)| found.on.get(*symbol) == Some(address)).count(), 50);
            for side in Side::BOTH {
                for (symbol, address) in &found[side] {
                    offsets.entry((side as usize, symbol.clone())).or_default().insert(address % LINE);
                }
            }
        }
        assert_eq!(offsets.len(), 102);
        assert!(offsets.values().all(|offsets| offsets.iter().eq(&[0, 16, 32, 48])));
    }

    #[test]
    fn each_side_keeps_its_own_alignment_and_gets_no_more() {
        for (alignments, expected) in [((64, 16), [1, 4]), ((1, 32), [64, 2])] {
            let images = Sides { off: alignments.0, on: alignments.1 }.map(|alignment| {
                let mut piece = Piece::code("f", 100);
                piece.alignment = *alignment;
                Image {
                    architecture: object::Architecture::X86_64,
                    base: 0,
                    pieces: vec![piece],
                    room: [0; 5],
                    loose_room: [0; 5],
                }
            });
            let mut rng = Rng::with_seed(1);
            let slots = [Placed::at_random(&images, slots(&images)[0], &mut rng)];
            let mut offsets = Sides::<BTreeSet<u64>>::default();
            for number in 0..1000 {
                let layout = arrange(&bounds(&images, &slots), &slots, number % STRATA, &mut rng);
                for side in Side::BOTH {
                    let Some(Entry::Piece(_, address)) = layout[side].last() else { panic!("{layout:?}") };
                    offsets[side].insert(address % LINE);
                }
            }
            assert_eq!([offsets.off.len(), offsets.on.len()], expected);
        }
    }
}

//! Draws one matched layout: an order, and the padding that makes both sides' pieces start at the same addresses.
//!
//! Where a loop lies in its cache line can change its speed by half, and a flag moves the loops inside the
//! functions that it changes. So every function takes each of the four offsets in a line once in four blocks,
//! and the effect of the offset cancels instead of being left to chance.

use fastrand::Rng;
use flagcost_reports::model::{Side, Sides};

use super::image::{Image, Slot};
use super::map::Region;
use crate::stats::STRATA;

pub const LINE: u64 = 64;
pub const STEP: u64 = LINE / STRATA as u64;
const PAGE: u64 = 4096;
/// Regions start at a multiple of the largest page size in use.
const REGION_ALIGNMENT: u64 = 65536;

/// One thing in a side's order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    /// The piece with this index, and the address that it will get.
    Piece(usize, u64),
    Pad(Region, u64),
}

pub struct Arrangement {
    /// The address of each region, on both sides.
    pub starts: [u64; 4],
    pub entries: Sides<Vec<Entry>>,
}

/// A slot, with what it keeps in all layouts.
#[derive(Clone, Copy)]
pub struct Placed {
    pub slot: Slot,
    /// The offset that it takes in stratum 0.
    pub phase: usize,
    /// The bytes by which it starts later with the flag on.
    pub shift: u64,
}

impl Placed {
    pub fn at_random(slot: Slot, rng: &mut Rng) -> Placed {
        Placed { slot, phase: rng.usize(..STRATA), shift: 0 }
    }
}

pub fn arrange(images: &Sides<Image>, slots: &[Placed], stratum: usize, rng: &mut Rng) -> Arrangement {
    let pieces = |slot: Slot| {
        Side::BOTH.into_iter().filter_map(move |side| Some((side, slot[side]?, &images[side].pieces[slot[side]?])))
    };
    let mut arrangement = Arrangement { starts: [0; 4], entries: Sides::default() };
    // The first page is for the file's headers.
    let mut start = images.off.base + PAGE;
    for region in Region::ALL {
        arrangement.starts[region as usize] = start;
        // A queue for each offset. Taking the next slot from the queue that suits the address leaves few gaps.
        let mut queues: [Vec<Placed>; STRATA] = Default::default();
        for placed in slots.iter().filter(|placed| pieces(placed.slot).any(|(.., piece)| piece.region == region)) {
            queues[if region == Region::Code { (placed.phase + stratum) % STRATA } else { 0 }].push(*placed);
        }
        queues.iter_mut().for_each(|queue| rng.shuffle(queue));

        let mut ends = Sides::new(|_| start);
        loop {
            let free = ends.off.max(ends.on);
            let nearest = (0..STRATA).map(|step| (free.div_ceil(STEP) as usize + step) % STRATA);
            let Some((offset, Placed { slot, shift, .. })) =
                nearest.into_iter().find_map(|offset| Some((offset as u64, queues[offset].pop()?)))
            else {
                break;
            };
            let alignment = pieces(slot).map(|(.., piece)| piece.alignment).max().unwrap_or(1);
            let mut address = free.next_multiple_of(alignment);
            if region == Region::Code && alignment < LINE {
                address += (offset * alignment.max(STEP)).wrapping_sub(address) % LINE;
            }
            for (side, index, piece) in pieces(slot) {
                let address = if side == Side::On { address + shift } else { address };
                if ends[side].next_multiple_of(piece.alignment) != address {
                    arrangement.entries[side].push(Entry::Pad(region, address - ends[side]));
                }
                arrangement.entries[side].push(Entry::Piece(index, address));
                ends[side] = address + piece.size;
            }
        }
        if region == Region::Zeroed {
            // The heap begins after the executable, whose size differs. A fixed distance would be a bias; a drawn one is noise.
            Side::BOTH
                .into_iter()
                .for_each(|side| arrangement.entries[side].push(Entry::Pad(region, PAGE * rng.u64(1..=16))));
        }
        let end = ends.off.max(ends.on) + images.off.room[region as usize].max(images.on.room[region as usize]);
        start = end.next_multiple_of(REGION_ALIGNMENT);
    }
    arrangement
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
    fn shared_functions_start_together_unless_shifted_and_take_every_offset_in_turn() {
        let images = Sides::new(|side| {
            let grown = if side == Side::On { 37 } else { 0 };
            let mut pieces: Vec<Piece> =
                (0..50).map(|n| Piece::code(&format!("f{n}"), 10 + n * 7 + grown * (n % 3))).collect();
            pieces.push(Piece::code(&format!("only_{side}"), 100));
            Image { architecture: object::Architecture::X86_64, base: 0, pieces, room: [0; 4] }
        });
        let mut rng = Rng::with_seed(1);
        let mut slots: Vec<Placed> = slots(&images).into_iter().map(|slot| Placed::at_random(slot, &mut rng)).collect();
        slots[7].shift = 48;
        let shifted = &images.on.pieces[slots[7].slot.on.unwrap()].symbol;
        let mut offsets: BTreeMap<(usize, String), BTreeSet<u64>> = BTreeMap::new();
        for stratum in 0..STRATA {
            let layout = arrange(&images, &slots, stratum, &mut rng);
            let found = Sides::new(|side| {
                addresses(&images[side], layout.starts[Region::Code as usize], &layout.entries[side])
            });
            assert_eq!(found.off.iter().filter(|(symbol, address)| found.on.get(*symbol) == Some(address)).count(), 49);
            assert_eq!(found.on[shifted], found.off[shifted] + 48);
            for side in Side::BOTH {
                for (symbol, address) in &found[side] {
                    offsets.entry((side as usize, symbol.clone())).or_default().insert(address % LINE);
                }
            }
        }
        assert_eq!(offsets.len(), 102);
        assert!(offsets.values().all(|offsets| offsets.iter().eq(&[0, 16, 32, 48])));
    }
}

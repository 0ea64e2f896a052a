//! One side's executable as pieces that can be moved, and the matching of pieces across the sides.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::Result;
use flagcost_reports::model::{Side, Sides};
use object::{Architecture, Object, ObjectSection, ObjectSymbol, RelocationTarget};

use super::map::{Map, Region, Section};
use crate::binary::symbols::plain_name;
use crate::digest;

/// The sections that move together when one symbol is named.
pub struct Piece {
    pub symbol: String,
    /// Their places in the map.
    pub sections: Vec<usize>,
    /// How far into the piece the symbol is.
    pub offset: u64,
    pub region: Region,
    pub size: u64,
    pub alignment: u64,
    likeness: Likeness,
}

/// Digests by which the same function is known on the other side, where its symbol's hash differs.
#[derive(Clone, Copy, Default)]
struct Likeness {
    name: u64,
    /// Its bytes, without the addresses in them.
    contents: u64,
    /// The names of what it calls, directly and three calls deep. They tell the instances of a generic function apart.
    callees: u64,
    deep_callees: u64,
}

pub struct Image {
    pub architecture: Architecture,
    /// The address of its first page.
    pub base: u64,
    pub pieces: Vec<Piece>,
    /// For each region, room enough for all of its sections in any order, and for those that are in no piece.
    pub room: [u64; Region::ALL.len()],
    pub loose_room: [u64; Region::ALL.len()],
}

/// The pieces, by index, that are to start at one address. A side that lacks the piece has a hole there.
pub type Slot = Sides<Option<usize>>;

impl Image {
    /// Reads an executable that was linked with its relocations kept, and the map of that link.
    pub fn read(executable: &Path, map: &Map) -> Result<Image> {
        let bytes = crate::binary::bytes(executable)?;
        let file = object::File::parse(&*bytes)?;
        let likenesses = likenesses(&file, &map.sections)?;

        let mut holders: HashMap<&str, Vec<usize>> = HashMap::new();
        for (index, section) in map.sections.iter().enumerate() {
            for (symbol, _) in &section.symbols {
                let holders = holders.entry(symbol).or_default();
                if holders.last() != Some(&index) {
                    holders.push(index);
                }
            }
        }
        // Naming a symbol moves every section that has it, in no fixed order. So a shared name serves only if all
        // of them are alike and still free.
        let mut taken = vec![false; map.sections.len()];
        let mut pieces = Vec::new();
        for shared in [false, true] {
            for section in &map.sections {
                let shape = |section: &Section| (section.region, section.size, section.alignment);
                let is_free = |other: &usize| !taken[*other] && shape(&map.sections[*other]) == shape(section);
                let usable = |(symbol, _): &&(String, u64)| {
                    (shared || holders[symbol.as_str()].len() == 1) && holders[symbol.as_str()].iter().all(is_free)
                };
                let Some((symbol, address)) = section.symbols.iter().find(usable) else { continue };
                let holders = &holders[symbol.as_str()];
                holders.iter().for_each(|holder| taken[*holder] = true);
                let size = section.size.next_multiple_of(section.alignment) * (holders.len() as u64 - 1) + section.size;
                pieces.push(Piece {
                    symbol: symbol.clone(),
                    sections: holders.clone(),
                    offset: address - section.address,
                    region: section.region,
                    size,
                    alignment: section.alignment,
                    likeness: likenesses[holders[0]],
                });
            }
        }
        let (mut room, mut loose_room) = ([0; Region::ALL.len()], [0; Region::ALL.len()]);
        for (section, is_taken) in map.sections.iter().zip(taken) {
            room[section.region as usize] += section.size + section.alignment;
            loose_room[section.region as usize] += if is_taken { 0 } else { section.size + section.alignment };
        }
        Ok(Image { architecture: file.architecture(), base: map.base(), pieces, room, loose_room })
    }
}

fn likenesses(file: &object::File<'_>, sections: &[Section]) -> Result<Vec<Likeness>> {
    // Merged functions have several names, in no fixed order.
    let name = |section: &Section| digest::of(&section.symbols.iter().map(|(symbol, _)| plain_name(symbol)).min());
    let mut likenesses: Vec<Likeness> = sections
        .iter()
        .map(|section| Likeness { name: name(section), contents: section.size, ..Likeness::default() })
        .collect();
    let Some(text) = file.section_by_name(Region::Code.section()) else { return Ok(likenesses) };
    let code: Vec<usize> = (0..sections.len()).filter(|index| sections[*index].region == Region::Code).collect();
    let holder = |address: u64| {
        let index = code[code.partition_point(|index| sections[*index].address <= address).checked_sub(1)?];
        (address < sections[index].address + sections[index].size).then_some(index)
    };

    let mut references: Vec<Vec<(u64, Option<usize>)>> = vec![Vec::new(); sections.len()];
    for (address, relocation) in text.relocations() {
        let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
        let target = file
            .symbol_by_index(symbol)
            .ok()
            .map(|symbol| symbol.address().wrapping_add_signed(relocation.addend() + 4));
        if let Some(from) = holder(address) {
            references[from].push((address - sections[from].address, target.and_then(holder)));
        }
    }
    for &index in &code {
        let mut bytes = text.data_range(sections[index].address, sections[index].size)?.unwrap_or_default().to_vec();
        for (offset, _) in &references[index] {
            bytes.iter_mut().skip(*offset as usize).take(4).for_each(|byte| *byte = 0);
        }
        likenesses[index].contents = digest::of(&(bytes, sections[index].size));
    }
    let deepen = |names: &[u64]| -> Vec<u64> {
        let callees = |index: usize| {
            references[index].iter().filter_map(|(_, callee)| callee.map(|callee| names[callee])).collect::<Vec<u64>>()
        };
        (0..names.len()).map(|index| digest::of(&(names[index], callees(index)))).collect()
    };
    let callees = deepen(&likenesses.iter().map(|likeness| likeness.name).collect::<Vec<_>>());
    let deep_callees = deepen(&deepen(&callees));
    for (index, likeness) in likenesses.iter_mut().enumerate() {
        (likeness.callees, likeness.deep_callees) = (callees[index], deep_callees[index]);
    }
    Ok(likenesses)
}

/// Pairs the sides' pieces by name, the most alike first. Code without a partner gets a slot of its own.
///
/// A wrong pairing does not bias a result, since every slot is placed at random. It only widens intervals.
pub fn slots(images: &Sides<Image>) -> Vec<Slot> {
    let tests: [fn(&Likeness) -> [u64; 2]; 6] = [
        |like| [like.contents, like.deep_callees],
        |like| [like.contents, like.callees],
        |like| [like.deep_callees, 0],
        |like| [like.callees, 0],
        |like| [like.contents, 0],
        |_| [0, 0],
    ];
    let mut single = images.map(|image| (0..image.pieces.len()).collect::<Vec<usize>>());
    let mut slots = Vec::new();
    for test in tests {
        let mut alike: BTreeMap<_, Sides<Vec<usize>>> = BTreeMap::new();
        for side in Side::BOTH {
            for index in std::mem::take(&mut single[side]) {
                let piece = &images[side].pieces[index];
                alike.entry((piece.region as usize, piece.likeness.name, test(&piece.likeness))).or_default()[side]
                    .push(index);
            }
        }
        for group in alike.into_values() {
            let pairs = group.off.len().min(group.on.len());
            slots.extend((0..pairs).map(|pair| group.map(|indexes| Some(indexes[pair]))));
            Side::BOTH.into_iter().for_each(|side| single[side].extend(&group[side][pairs..]));
        }
    }
    for side in Side::BOTH {
        let code = single[side].iter().filter(|index| images[side].pieces[**index].region == Region::Code);
        slots.extend(code.map(|index| Sides::new(|which| (which == side).then_some(*index))));
    }
    slots
}

#[cfg(test)]
impl Piece {
    pub fn code(symbol: &str, size: u64) -> Piece {
        let likeness = Likeness { name: digest::of(symbol), contents: size, ..Likeness::default() };
        Piece {
            symbol: symbol.into(),
            sections: Vec::new(),
            offset: 0,
            region: Region::Code,
            size,
            alignment: 16,
            likeness,
        }
    }
}

//! The functions whose machine code differs between two links.
//!
//! They are compared in the links' objects, where no address is filled in yet, and where those are too that the linker dropped.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use flagcost_reports::model::{Side, Sides};
use object::{Object, ObjectSection, ObjectSymbol, Relocation, RelocationTarget, SectionKind, SymbolKind};

use super::inputs::Input;
use super::symbols::plain_name;
use crate::digest;
use crate::link::Record;

/// Each side's symbols for which the other side has no function of the same name and code.
pub fn changed_functions(links: Sides<&[&Record]>) -> Sides<BTreeSet<String>> {
    let inputs = links.map(|links| links.iter().flat_map(|link| inputs(link)).collect::<BTreeSet<PathBuf>>());
    let functions = Sides::new(|side| {
        let mut functions = Vec::new();
        for input in inputs[side].difference(&inputs[side.other()]) {
            // What holds no machine code, such as an input of LTO, has no function to compare.
            let _ = super::sizes::for_each_object(input, |file| {
                add_functions(file, &mut functions);
                Ok(())
            });
        }
        functions
    });
    Sides::new(|side: Side| {
        let others: HashSet<u64> = functions[side.other()].iter().map(|(_, digest)| *digest).collect();
        let changed = functions[side].iter().filter(|(_, digest)| !others.contains(digest));
        changed.map(|(symbol, _)| symbol.clone()).collect()
    })
}

/// The objects and archives that a link names, by their paths or with `-l`.
fn inputs(link: &Record) -> Vec<PathBuf> {
    let words = &link.command.words;
    let folders: Vec<PathBuf> = words.iter().filter_map(|word| Some(word.strip_prefix("-L")?.into())).collect();
    let named = words.iter().filter_map(|word| match word.strip_prefix("-l") {
        Some(name) => folders.iter().map(|folder| folder.join(format!("lib{name}.a"))).find(|file| file.is_file()),
        None => [".o", ".a", ".rlib"].iter().any(|ending| word.ends_with(ending)).then(|| link.directory.join(word)),
    });
    let members =
        |file: PathBuf| if let Some(Input::ThinArchive(members)) = Input::read(&file) { members } else { vec![file] };
    named.flat_map(members).collect()
}

/// Adds each function's symbol, with a digest of its name, its bytes and the names that it refers to.
fn add_functions(file: &object::File<'_>, functions: &mut Vec<(String, u64)>) {
    let target = |relocation: Relocation| match relocation.target() {
        // The compiler numbers what has no name, and the numbers move with any edit.
        RelocationTarget::Symbol(index) => file
            .symbol_by_index(index)
            .and_then(|symbol| symbol.name())
            .ok()
            .filter(|name| !name.starts_with('.') && !name.starts_with("anon."))
            .map(plain_name),
        _ => None,
    };
    let mut references = BTreeMap::new();
    for section in file.sections().filter(|section| section.kind() == SectionKind::Text) {
        references.extend(section.relocations().map(|(at, relocation)| ((section.index().0, at), target(relocation))));
    }
    let described = |symbol: object::Symbol<'_, '_>| {
        let (section, name, start) = (symbol.section_index()?, symbol.name().ok()?, symbol.address());
        let bytes = file.section_by_index(section).ok()?.data_range(start, symbol.size()).ok()??;
        let inside = references.range((section.0, start)..(section.0, start + symbol.size()));
        let named: Vec<&Option<String>> = inside.map(|(_, name)| name).collect();
        Some((name.to_owned(), digest::of(&(plain_name(name), bytes, named))))
    };
    functions.extend(file.symbols().filter(|it| it.kind() == SymbolKind::Text && it.size() > 0).filter_map(described));
}

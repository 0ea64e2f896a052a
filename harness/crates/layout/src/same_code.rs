//! Checks that a relinked executable holds the code and data of the one that was built, and not another side's.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use object::{Architecture, Object, ObjectSection, ObjectSymbol, RelocationFlags, SectionKind, elf};

use crate::binary::symbols::plain_name;

/// Linkers differ a little in what they keep, so this share of the symbols is enough to have in common.
const LEAST_IN_COMMON: f64 = 0.9;

/// For erratum 843419 of the Cortex-A53, a linker may move any instruction from this many bytes at the start of a page.
const ERRATUM_BYTES: u64 = 12;

/// Fails unless the symbols that both files have hold the same bytes, apart from the addresses in them.
///
/// `relinked` must have been linked with its relocations kept.
pub fn check(built: &Path, relinked: &Path) -> Result<()> {
    let bytes = [crate::binary::bytes(built)?, crate::binary::bytes(relinked)?];
    let (built, relinked) = (object::File::parse(&*bytes[0])?, object::File::parse(&*bytes[1])?);
    let (expected, found) = (contents(&built), contents(&relinked));
    let patched = patched_by_the_linker(&relinked);
    let is_patched = |address: u64| {
        let before = patched.partition_point(|range| range.start <= address);
        patched[..before].iter().rev().take(4).any(|range| range.contains(&address))
    };
    let may_be_moved = |address: u64| built.architecture() == Architecture::Aarch64 && address % 4096 < ERRATUM_BYTES;
    let mut common = 0;
    for (name, (start, original)) in &expected {
        let Some((address, copy)) = found.get(name) else { continue };
        common += 1;
        let mut differing = original.iter().zip(*copy).zip(0..).filter(|((a, b), _)| a != b);
        let is_excused = |at: u64| is_patched(address + at) || may_be_moved(start + at) || may_be_moved(address + at);
        if original.len() != copy.len() || differing.any(|(_, at)| !is_excused(at)) {
            bail!("linked again, it differs from what was built, in {}", plain_name(name));
        }
    }
    ensure!(
        common as f64 >= expected.len() as f64 * LEAST_IN_COMMON,
        "linked again, it has only {common} of the {} symbols that were built",
        expected.len()
    );
    Ok(())
}

/// The address and the bytes of each function and static whose name is its own.
fn contents<'a>(file: &object::File<'a>) -> HashMap<&'a str, (u64, &'a [u8])> {
    let mut named: HashMap<&str, Option<(u64, &[u8])>> = HashMap::new();
    // The loader copies these from a shared library. Linkers differ in where they leave room for them, and in their names.
    let is_copy = |flags| matches!(flags, RelocationFlags::Elf { r_type: elf::R_X86_64_COPY | elf::R_AARCH64_COPY });
    let relocations = file.dynamic_relocations().into_iter().flatten();
    let copied: HashSet<u64> = relocations.filter(|(_, it)| is_copy(it.flags())).map(|(address, _)| address).collect();
    for symbol in file.symbols().filter(|symbol| symbol.size() > 0 && !copied.contains(&symbol.address())) {
        let section = symbol.section_index().and_then(|index| file.section_by_index(index).ok());
        let is_loaded = |section: &object::Section<'_, '_>| {
            matches!(
                section.kind(),
                SectionKind::Text | SectionKind::Data | SectionKind::ReadOnlyData | SectionKind::ReadOnlyString
            ) && section
                .name()
                .is_ok_and(|name| [".text", ".rodata", ".data"].iter().any(|kind| name.starts_with(kind)))
        };
        let bytes =
            section.filter(is_loaded).and_then(|section| section.data_range(symbol.address(), symbol.size()).ok()?);
        if let (Ok(name), Some(bytes)) = (symbol.name(), bytes) {
            named.entry(name).and_modify(|twice| *twice = None).or_insert(Some((symbol.address(), bytes)));
        }
    }
    named.into_iter().filter_map(|(name, contents)| Some((name, contents?))).collect()
}

/// The addresses that a linker may have rewritten, in order.
fn patched_by_the_linker(file: &object::File<'_>) -> Vec<std::ops::Range<u64>> {
    let mut patched = Vec::new();
    for section in file.sections() {
        for (address, relocation) in section.relocations() {
            let is_thread_local = matches!(
                relocation.flags(),
                RelocationFlags::Elf { r_type: elf::R_X86_64_TLSGD | elf::R_X86_64_TLSLD }
            );
            // Linkers shorten the instruction around an address, and the whole sequence that finds a thread-local.
            patched.push(match section.kind() {
                SectionKind::Text if is_thread_local => address.saturating_sub(4)..address + 12,
                SectionKind::Text => address.saturating_sub(3)..address + u64::from(relocation.size() / 8).max(4),
                _ => address..address + 8,
            });
        }
    }
    patched.sort_by_key(|range| range.start);
    patched
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn another_order_is_the_same_code_and_another_constant_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let link = |name: &str, first: &str, second: &str| {
            let (source, output) = (folder.path().join(format!("{name}.c")), folder.path().join(name));
            std::fs::write(&source, format!("int cost(void); {first} {second}")).unwrap();
            let options = ["-ffunction-sections", "-Wl,--emit-relocs", "-o"];
            process::read(Command::new("cc").args(options).arg(&output).arg(source)).unwrap();
            output
        };
        let (main, cost) = ("int main(void) { return cost(); }", "int cost(void) { return 1000; }");
        let built = link("built", main, cost);
        check(&built, &link("reordered", cost, main)).unwrap();
        let error = check(&built, &link("other", main, &cost.replace('1', "3"))).unwrap_err();
        assert!(error.to_string().ends_with("in cost"), "{error}");
    }
}

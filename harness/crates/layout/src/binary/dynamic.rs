//! What an executable or a shared library tells the loader, and what it is known by once it is installed.

use std::path::Path;

use object::read::elf::{Dyn, ElfFile64};
use object::{Endianness, Object, ObjectSection, elf};

/// The entries of a file's dynamic section that hold names.
#[derive(Default)]
pub struct Dynamic {
    /// The name that a library is asked for by.
    pub soname: Option<String>,
    /// The libraries that it asks for.
    pub needed: Vec<String>,
    /// The linker's options that give it its search path.
    pub run_path: Vec<String>,
}

impl Dynamic {
    /// `None` for a file that has no such section.
    pub fn read(path: &Path) -> Option<Dynamic> {
        let bytes = super::bytes(path).ok()?;
        let file = ElfFile64::<Endianness>::parse(&*bytes).ok()?;
        let (sections, endian) = (file.elf_section_table(), file.endian());
        let (entries, strings) = sections.dynamic(endian, &*bytes).ok()??;
        let (strings, mut dynamic) = (sections.strings(endian, &*bytes, strings).ok()?, Dynamic::default());
        for entry in entries.iter().filter(|entry| entry.is_string(endian)) {
            let text = String::from_utf8_lossy(entry.string(endian, strings).ok()?).into_owned();
            match entry.tag32(endian)? {
                elf::DT_SONAME => dynamic.soname = Some(text),
                elf::DT_NEEDED => dynamic.needed.push(text),
                elf::DT_RUNPATH => dynamic.run_path = vec!["--enable-new-dtags".into(), format!("--rpath={text}")],
                elf::DT_RPATH => dynamic.run_path = vec!["--disable-new-dtags".into(), format!("--rpath={text}")],
                _ => {}
            }
        }
        Some(dynamic)
    }
}

/// A digest of what a link made. Installers strip a file and change its run path, and neither changes this.
pub fn link_digest(path: &Path) -> Option<String> {
    let bytes = super::bytes(path).ok()?;
    let file = object::File::parse(&*bytes).ok()?;
    let is_contents = |name: &str| [".text", ".rodata", ".data"].iter().any(|kind| name.starts_with(kind));
    let sections = file.sections().filter(|section| section.name().is_ok_and(is_contents));
    let contents: Vec<u64> = sections.map(|it| xxhash_rust::xxh3::xxh3_64(it.data().unwrap_or_default())).collect();
    // The same objects may be linked once for each of several libraries.
    let Dynamic { soname, needed, .. } = Dynamic::read(path).unwrap_or_default();
    Some(crate::digest::stable(&(contents, soname, needed)))
}

//! Tells apart the kinds of file that a linker is given.

use std::path::{Path, PathBuf};

use object::read::archive::ArchiveFile;
use object::{Object, ObjectKind, ObjectSection};

use super::dynamic::Dynamic;

/// What a file is to the linker.
#[derive(PartialEq)]
pub enum Input {
    /// An object, an archive of them, or a shared library with a name of its own.
    Code,
    /// An archive that only names its members, which are these files.
    ThinArchive(Vec<PathBuf>),
    /// An object whose machine code is made during the link, under LTO.
    Intermediate,
}

impl Input {
    /// `None` for any other file, and for a shared library that is known by its path.
    pub fn read(path: &Path) -> Option<Input> {
        let bytes = super::bytes(path).ok()?;
        if let Ok(archive) = ArchiveFile::parse(&*bytes) {
            let names = archive.members().filter_map(|member| str::from_utf8(member.ok()?.name()).ok());
            let members = names.map(|name| path.with_file_name("").join(name));
            return Some(if archive.is_thin() { Input::ThinArchive(members.collect()) } else { Input::Code });
        }
        if bytes.starts_with(b"BC\xc0\xde") {
            return Some(Input::Intermediate);
        }
        let file = object::File::parse(&*bytes).ok()?;
        let is_gccs = file.sections().any(|section| section.name().is_ok_and(|name| name.starts_with(".gnu.lto_")));
        match file.kind() {
            ObjectKind::Relocatable => Some(if is_gccs { Input::Intermediate } else { Input::Code }),
            _ => Dynamic::read(path)?.soname.map(|_| Input::Code),
        }
    }
}

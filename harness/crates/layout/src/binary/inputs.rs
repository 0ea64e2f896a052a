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
    /// An object whose machine code is made during the link, under LTO, or an archive of only those.
    Intermediate,
}

impl Input {
    /// `None` for any other file, and for a shared library that is known by its path.
    pub fn read(path: &Path) -> Option<Input> {
        let bytes = super::bytes(path).ok()?;
        if let Ok(archive) = ArchiveFile::parse(&*bytes) {
            let mut members = archive.members().flatten();
            if archive.is_thin() {
                let names = members.filter_map(|member| str::from_utf8(member.name()).ok());
                return Some(Input::ThinArchive(names.map(|name| path.with_file_name("").join(name)).collect()));
            }
            let has_code = members.any(|member| !member.data(&*bytes).is_ok_and(is_intermediate));
            return Some(if has_code { Input::Code } else { Input::Intermediate });
        }
        if is_intermediate(&bytes) {
            return Some(Input::Intermediate);
        }
        match object::File::parse(&*bytes).ok()?.kind() {
            ObjectKind::Relocatable => Some(Input::Code),
            _ => Dynamic::read(path)?.soname.map(|_| Input::Code),
        }
    }
}

/// Whether an object is LLVM's bitcode, or has gcc's sections for LTO.
fn is_intermediate(bytes: &[u8]) -> bool {
    let is_gccs =
        |file: object::File<'_>| file.sections().any(|it| it.name().is_ok_and(|it| it.starts_with(".gnu.lto_")));
    bytes.starts_with(b"BC\xc0\xde") || object::File::parse(bytes).is_ok_and(is_gccs)
}

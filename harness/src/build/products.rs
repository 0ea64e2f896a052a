//! Finds the machine code that was built for a side and that its work runs: programs, shared libraries and extensions.

use std::collections::BTreeSet;
use std::env::consts::DLL_EXTENSION;
use std::path::{Path, PathBuf};

use layout::binary;
use layout::link::Record;

use super::{Built, command_line, native};
use crate::executable::{self, Executable, Product, Used};

impl Used {
    /// The programs and libraries that `executable` has run, by their real paths.
    pub(super) fn code(&self, executable: &Executable) -> BTreeSet<PathBuf> {
        let find = |name: &PathBuf| executable::find(name.to_str()?, &executable.directory, &executable.environment);
        let programs = command_line::programs(executable).into_iter().chain(self.programs.iter().filter_map(find));
        programs.chain(self.libraries.iter().cloned()).filter_map(|file| dunce::canonicalize(file).ok()).collect()
    }
}

impl Built {
    /// How `file` was linked, if this build recorded that.
    pub(super) fn link_record(&self, file: &Path) -> Option<Record> {
        let program =
            self.programs.iter().find(|program| same_file::is_same_file(&program.path, file).unwrap_or(false));
        program.map_or_else(|| native::link_record(self.links.as_ref()?, file), |program| program.link.clone())
    }

    /// The shared libraries in its folder.
    pub fn libraries(&self) -> impl Iterator<Item = PathBuf> {
        let is_library = |file: &PathBuf| {
            Used::library_name(file).is_some() || file.extension().is_some_and(|it| it == DLL_EXTENSION || it == "pyd")
        };
        binary::files(&self.folder).filter(is_library)
    }

    /// Those that `executable` was seen to have `used`. Without that, it may use any library that was built.
    pub fn products(&self, executable: &Executable, used: Option<&Used>) -> Vec<Product> {
        let any_library = || Used { libraries: self.libraries().collect(), ..Used::default() }.code(executable);
        let files = used.map_or_else(any_library, |used| used.code(executable));
        let folders = self.own_folders.iter().chain(&self.checkout).filter_map(|it| dunce::canonicalize(it).ok());
        let folders: Vec<PathBuf> = folders.collect();
        let product = |path: PathBuf| {
            let link = self.link_record(&path);
            let folder = folders.iter().find(|folder| path.starts_with(folder));
            // A build may also leave its products among the sources of the working tree.
            let folder = folder.or(link.as_ref().map(|_| &executable.directory))?;
            let is_script = binary::bytes(&path).ok()?.starts_with(b"#!");
            let code =
                binary::code_digest(&path, folder).or_else(|| binary::digest(&path).ok().filter(|_| !is_script))?;
            Some(Product { path, link, code })
        };
        files.into_iter().filter(|_| !self.commands.is_empty()).filter_map(product).collect()
    }
}

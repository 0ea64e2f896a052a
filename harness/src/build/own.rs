//! Gives a side its own copies of what it is linked from and what it loads.
//!
//! Both sides are built in one folder, and some products have no hash in their names: those of a library that is also
//! a `cdylib` or a `dylib`. Building one side replaces the other's.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::cargo::Messages;
use super::link_or_copy;
use crate::executable::{Executable, LIBRARY_PATH};

/// One build's copies, which are hard links where that is possible. The compiler replaces files and never rewrites them.
pub struct OwnInputs<'a> {
    /// The folder that cargo built in.
    shared: &'a Path,
    folder: PathBuf,
    has_libraries: bool,
}

impl<'a> OwnInputs<'a> {
    /// Copies the shared libraries of a build that has just ended into `folder`.
    pub fn keep(messages: &Messages, shared: &'a Path, folder: PathBuf) -> Result<OwnInputs<'a>> {
        let mut own = OwnInputs { shared, folder, has_libraries: false };
        std::fs::create_dir_all(own.libraries())?;
        for (_, library) in messages.shared_libraries() {
            link_or_copy(&library, &own.libraries().join(library.file_name().unwrap_or_default()))?;
            own.has_libraries = true;
        }
        Ok(own)
    }

    /// The folder of its shared libraries.
    pub fn libraries(&self) -> PathBuf {
        self.folder.join("lib")
    }

    /// Puts the shared libraries where a command looks for them: beside the programs.
    pub fn place_libraries(&self, folder: &Path) -> Result<()> {
        layout::binary::files(&self.libraries())
            .try_for_each(|library| link_or_copy(&library, &folder.join(library.file_name().unwrap_or_default())))
    }

    /// Makes `executable` load these copies, and link again from copies of its inputs.
    pub fn give_to(&self, executable: &mut Executable) -> Result<()> {
        if self.has_libraries {
            executable.prepend(LIBRARY_PATH, self.libraries());
        }
        let Some(record) = &mut executable.link else { return Ok(()) };
        let words = &mut record.command.words;
        for at in 1..words.len() {
            let input = Path::new(&words[at]);
            if let Ok(inside) = input.strip_prefix(self.shared)
                && input.is_file()
                && words[at - 1] != "-o"
            {
                let copy = self.folder.join(inside);
                link_or_copy(input, &copy)?;
                words[at] = copy.display().to_string();
            }
        }
        let first_search = words.iter().position(|word| word.starts_with("-L")).filter(|_| self.has_libraries);
        first_search.into_iter().for_each(|at| words.insert(at, format!("-L{}", self.libraries().display())));
        Ok(())
    }
}

/// The files and folders of the build that cargo points a running executable to.
pub fn run_time_inputs(executable: &Executable) -> impl Iterator<Item = PathBuf> {
    let is_input = |name: &str| name == "OUT_DIR" || name.starts_with("CARGO_BIN_EXE_");
    executable
        .environment
        .iter()
        .filter(move |(name, _)| name.to_str().is_some_and(is_input))
        .map(|(_, path)| path.into())
}

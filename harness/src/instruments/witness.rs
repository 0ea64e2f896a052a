//! Finds out what a side's processes really load and open, and how often they read a clock.
//!
//! glibc's loader says what it loads, and a preloaded library tells the rest. Neither sees into a static executable.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use probe::Library;
use tempfile::TempDir;

use crate::executable::{Executable, Used};

const OPENED: &str = "opened";
const CLOCK_READS: &str = "clock-reads";
const LOADER: &str = "loader";

/// The witness of one launch or more.
pub struct Witness {
    library: PathBuf,
    folder: TempDir,
}

impl Witness {
    /// `None` where no library can be preloaded.
    pub fn new(scratch: &Path) -> Result<Option<Witness>> {
        if !cfg!(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64")) {
            return Ok(None);
        }
        let witness = Witness { library: Library::Witness.install(scratch)?, folder: tempfile::tempdir_in(scratch)? };
        fs::write(witness.file(OPENED), [])?;
        fs::write(witness.file(CLOCK_READS), 0u64.to_ne_bytes())?;
        Ok(Some(witness))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Makes `executable` tell what it uses.
    pub fn watch_files(&self, executable: &mut Executable) {
        executable.preload(&self.library);
        executable.set("FLAGCOST_OPENED", self.file(OPENED));
        executable.set("LD_DEBUG", "files");
        executable.set("LD_DEBUG_OUTPUT", self.file(LOADER));
    }

    /// Makes `executable` count its reads of the clock.
    pub fn watch_clock(&self, executable: &mut Executable) {
        // A second copy of the library would count each read again.
        if !executable.environment.contains_key(std::ffi::OsStr::new("FLAGCOST_OPENED")) {
            executable.preload(&self.library);
        }
        executable.set("FLAGCOST_CLOCK_READS", self.file(CLOCK_READS));
    }

    pub fn clock_reads(&self) -> Result<u64> {
        Ok(fs::read(self.file(CLOCK_READS))?.try_into().map_or(0, u64::from_ne_bytes))
    }

    /// What `executable` has used.
    pub fn used(&self, executable: &Executable) -> Result<Used> {
        let text = |path: &Path| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let opened = text(&self.file(OPENED))?.split_terminator('\0').map(PathBuf::from).collect();
        let mut used = Used { opened, ..Used::default() };
        // The loader writes a file for each process.
        let is_loaders = |path: &PathBuf| path.file_stem().is_some_and(|stem| stem == LOADER);
        for log in layout::binary::files(self.folder.path()).filter(is_loaders) {
            let log = text(&log)?;
            used.programs
                .extend(log.lines().filter_map(|line| Some(line.split_once("initialize program: ")?.1.into())));
            let (loaded, ignored) = read_loader(&log);
            used.libraries.extend(loaded.iter().filter_map(|path| executable.directory.join(path).canonicalize().ok()));
            used.ignored_preloads.extend(ignored);
        }
        Ok(used)
    }
}

/// The libraries that the loader's `log` shows to be loaded, and those that it was asked for and went on without.
///
/// Only a preload can be of the second kind, since any other that is missing ends the process.
fn read_loader(log: &str) -> (BTreeSet<String>, BTreeSet<String>) {
    let lines = || log.lines().filter_map(|line| Some(line.split_once(":\t")?.1));
    let loaded: BTreeSet<String> =
        lines().filter_map(|line| Some(line.strip_prefix("calling init: ")?.into())).collect();
    let with = |event: &'static str| {
        let files = lines().filter_map(|line| line.strip_prefix("file=")?.split_once(" [0];  "));
        files.filter(move |(_, what)| what.starts_with(event)).map(|(name, _)| name)
    };
    let mapped: BTreeSet<&str> = with("generating link map").collect();
    // One file under a second name is not mapped again.
    let stems: BTreeSet<_> = loaded.iter().filter_map(|path| Used::library_name(path.as_ref())).collect();
    let is_loaded = |name: &str| Used::library_name(name.as_ref()).is_some_and(|stem| stems.contains(stem));
    let ignored =
        with("needed by").filter(|name| !mapped.contains(name) && !is_loaded(name)).map(String::from).collect();
    (loaded, ignored)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_library_that_is_needed_and_never_mapped_was_ignored() {
        let lines = [
            "file=/a/gone.so [0];  needed by ./p [0]",
            "file=libm.so.6 [0];  needed by ./p [0]",
            "file=libm.so.6 [0];  generating link map",
            "file=libm.so [0];  needed by ./p [0]",
            "file=optional.so [0];  dynamically loaded by ./p [0]",
            "calling init: /lib/libm.so.6",
        ];
        let (loaded, ignored) = super::read_loader(&lines.map(|line| format!("   12:\t{line}\n")).concat());
        assert_eq!((loaded, ignored), (["/lib/libm.so.6".into()].into(), ["/a/gone.so".into()].into()));
    }
}

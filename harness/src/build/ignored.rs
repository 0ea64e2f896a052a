//! What git ignores in the working tree. Its data belongs to every revision, and what was built from it to none.
//!
//! Nothing tells data from a cache that a program derives. So a revision first has its chance to make its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use walkdir::{DirEntry, WalkDir};

use super::revision::untracked;

/// A revision gets copies of no more than this. The smallest entries come first.
const MOST_MIB: u64 = 256;
/// The endings of code, of what is made from it, and of what tools keep about that.
const BUILT: [&str; 19] = [
    ".a",
    ".class",
    ".dll",
    ".dylib",
    ".exe",
    ".jar",
    ".js",
    ".lock",
    ".mjs",
    ".o",
    ".py",
    ".pyc",
    ".pyd",
    ".rlib",
    ".so",
    ".wasm",
    ".gitignore",
    "CACHEDIR.TAG",
    "CMakeCache.txt",
];

/// The files and folders that git ignores, as paths from the root of the repository.
pub struct Ignored {
    repository: PathBuf,
    /// A folder's ends in a slash.
    pub entries: Vec<String>,
    /// Those that hold only data, until they are copied.
    data: Vec<String>,
    pub copied: Vec<String>,
}

/// Whether a revision's `file` is a copy of the working tree's, by the date that those get.
pub fn is_copy(file: &Path) -> bool {
    file.metadata().and_then(|file| file.modified()).is_ok_and(|date| date == SystemTime::UNIX_EPOCH)
}

fn files(entry: &Path) -> impl Iterator<Item = DirEntry> {
    WalkDir::new(entry).follow_links(true).into_iter().flatten().filter(|file| file.file_type().is_file())
}

/// The bytes of an `entry` that holds only data, and not too much of it.
fn size_of_data(entry: &Path) -> Option<u64> {
    files(entry).try_fold(0, |sum, file| {
        let is_built = which::which(file.path()).is_ok()
            || BUILT.iter().any(|end| file.file_name().to_string_lossy().ends_with(end));
        Some(sum + file.metadata().ok()?.len()).filter(|sum| !is_built && sum >> 20 < MOST_MIB)
    })
}

impl Ignored {
    pub fn in_tree(repository: &Path) -> Result<Ignored> {
        let entries = untracked(repository, &["--ignored", "--directory"])?;
        let mut sized: Vec<(u64, &String)> =
            entries.iter().filter_map(|entry| Some((size_of_data(&repository.join(entry))?, entry))).collect();
        sized.sort();
        let mut sum = 0;
        sized.retain(|(size, _)| {
            sum += size;
            sum >> 20 < MOST_MIB
        });
        let data = sized.into_iter().map(|(_, entry)| entry.clone()).collect();
        Ok(Ignored { repository: repository.to_owned(), entries, data, copied: Vec::new() })
    }

    /// Whether there is data that a revision's `tree` lacks.
    pub fn has_more_for(&self, tree: &Path) -> bool {
        self.data.iter().any(|entry| !self.lacking(entry, tree).is_empty())
    }

    /// The files of `entry` that `tree` has not made for itself, each with its place there.
    fn lacking(&self, entry: &str, tree: &Path) -> Vec<(PathBuf, PathBuf)> {
        let with_place =
            |file: DirEntry| Some((tree.join(file.path().strip_prefix(&self.repository).ok()?), file.into_path()));
        // A database is made empty by trying to open it.
        let is_lacking = |(copy, file): &(PathBuf, PathBuf)| {
            let [own, theirs] = [copy, file].map(|path| path.metadata().map(|file| file.len()).ok());
            own.is_none() || (own == Some(0) && theirs != own)
        };
        files(&self.repository.join(entry))
            .filter_map(with_place)
            .filter(is_lacking)
            .map(|(copy, file)| (file, copy))
            .collect()
    }

    /// Copies that data. A link would let the revision write into the working tree.
    pub fn copy_to(&mut self, tree: &Path) -> Result<()> {
        for entry in std::mem::take(&mut self.data) {
            let lacking = self.lacking(&entry, tree);
            for (file, copy) in &lacking {
                let copied = fs::create_dir_all(copy.with_file_name("")).and_then(|()| fs::copy(file, copy));
                copied.with_context(|| format!("cannot copy {} for the revision", file.display()))?;
                // Whatever goes by dates makes a derived file again from the revision's own sources.
                let _ = fs::File::open(copy).and_then(|copy| copy.set_modified(SystemTime::UNIX_EPOCH));
            }
            self.copied.extend((!lacking.is_empty()).then_some(entry));
        }
        Ok(())
    }
}

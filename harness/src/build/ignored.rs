//! What git ignores in the working tree. Its data belongs to every revision, and what was built from it to none.

use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::revision::untracked;

/// The endings of code, of what is made from it, and of what tools keep about that.
const BUILT: [&str; 18] = [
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
    "CACHEDIR.TAG",
    "CMakeCache.txt",
];

/// The files and folders that git ignores, as paths from the root of the repository.
pub struct Ignored {
    repository: PathBuf,
    /// A folder's ends in a slash.
    pub entries: Vec<String>,
    /// Those that hold only data.
    data: Vec<String>,
    /// Those that a revision has links to, each with its link.
    links: Vec<(String, PathBuf)>,
}

impl Ignored {
    pub fn in_tree(repository: &Path) -> Result<Ignored> {
        let entries = untracked(repository, &["--ignored", "--directory"])?;
        let is_built = |file: walkdir::DirEntry| {
            let is_program = file.file_type().is_file() && which::which(file.path()).is_ok();
            is_program
                || file.file_name() == ".gitignore"
                || BUILT.iter().any(|end| file.file_name().to_string_lossy().ends_with(end))
        };
        let is_data = |entry: &&String| !WalkDir::new(repository.join(entry)).into_iter().flatten().any(is_built);
        let data = entries.iter().filter(is_data).cloned().collect();
        Ok(Ignored { repository: repository.to_owned(), entries, data, links: Vec::new() })
    }

    /// Links the data into a revision's `tree`, wherever its own build has not made the same.
    pub fn lend(&mut self, tree: &Path) {
        for entry in &self.data {
            let path = entry.trim_end_matches('/');
            let link = tree.join(path);
            let _ = std::fs::create_dir_all(link.with_file_name(""));
            if process::os::symlink(self.repository.join(path), &link).is_ok() {
                self.links.push((entry.clone(), link));
            }
        }
    }

    /// Removes those links, so that a build cannot write through them.
    pub fn take_back(&mut self) {
        for (_, link) in self.links.drain(..).filter(|(_, link)| link.is_symlink()) {
            let _ = std::fs::remove_file(&link).or_else(|_| std::fs::remove_dir(&link));
        }
    }

    /// The entries that a revision has links to.
    pub fn lent(&self) -> Vec<String> {
        self.links.iter().map(|(entry, _)| entry.clone()).collect()
    }
}

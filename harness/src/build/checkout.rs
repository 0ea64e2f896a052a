//! A revision's own copy of the project, with all that the working tree has and that is no part of any change.

use std::fs::File;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::extract::extract;
use super::ignored::Ignored;
use super::revision::{commit, top, untracked};

/// The files of one revision, removed when this is dropped.
///
/// They are outside the user's project, so that the configuration which git tracks there does not apply to them.
pub struct Checkout {
    /// Held for as long as its run lives. It is dropped first, since Windows removes no file that is open.
    _lock: File,
    folder: TempDir,
    repository: PathBuf,
    /// The files of the working tree that it was given, since git does not track them.
    borrowed: Vec<String>,
    pub ignored: Ignored,
    /// Its submodules that this clone does not have.
    pub lacking: Vec<String>,
}

const PREFIX: &str = "flagcost-checkout-";
const LOCK: &str = "flagcost.lock";

/// What cargo and rustup read in a folder or above it.
const BUILD_CONFIGURATION: [&str; 4] = [".cargo/config.toml", ".cargo/config", "rust-toolchain.toml", "rust-toolchain"];
/// The endings of other configuration files. One that git ignores is local, and no part of any change.
const CONFIGURATION: [&str; 11] =
    [".mk", ".bazelrc", ".toml", ".json", ".yaml", ".yml", ".ini", ".cfg", ".conf", ".config", ".env"];

/// Removes the checkouts of runs that were killed. Nothing holds their locks.
pub fn remove_abandoned_checkouts() {
    let entries = std::fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten();
    for folder in
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)).map(|entry| entry.path())
    {
        if File::open(folder.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
            let _ = std::fs::remove_dir_all(folder);
        }
    }
}

impl Checkout {
    pub fn new(directory: &Path, revision: &str) -> Result<Checkout> {
        let commit = commit(directory, revision)?;
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir()?;
        // The lock gets its name only once it is held, so that no other run can take it first.
        let (unnamed, named) = (folder.path().join("locking"), folder.path().join(LOCK));
        let lock = File::create(&unnamed)?;
        if lock.try_lock().is_ok() {
            std::fs::rename(unnamed, named)?;
        }
        let (repository, (borrowed, lacking)) = (top(directory)?, Default::default());
        let mut checkout =
            Checkout { _lock: lock, folder, ignored: Ignored::in_tree(&repository)?, repository, borrowed, lacking };
        let tree = checkout.tree()?;
        checkout.lacking = extract(&checkout.repository, &commit, &tree)?;
        checkout.borrowed = checkout.borrow_configuration(&tree)?;
        checkout.mirror_surroundings(&tree);
        Ok(checkout)
    }

    /// The root of its files.
    pub fn tree(&self) -> Result<PathBuf> {
        self.locate(&self.repository)
    }

    /// What a reader should know about how it was made.
    pub fn note(&self) -> Option<String> {
        let names = judge::gate::few(&[&self.borrowed[..], &self.ignored.copied].concat());
        (!names.is_empty()).then(|| format!("Git does not track {names}, so both sides have the working tree's."))
    }

    /// Copies the configuration that git does not track. Only the working tree would have it, and it would be blamed.
    fn borrow_configuration(&self, tree: &Path) -> Result<Vec<String>> {
        let is_for_builds = |path: &String| BUILD_CONFIGURATION.iter().any(|name| Path::new(path).ends_with(name));
        let mut wanted: Vec<String> = untracked(&self.repository, &[])?.into_iter().filter(is_for_builds).collect();
        for ignored in self.ignored.entries.iter().cloned() {
            match ignored.strip_suffix(".cargo/") {
                Some(folder) => wanted.extend(BUILD_CONFIGURATION.map(|name| format!("{folder}{name}"))),
                None if is_for_builds(&ignored) || CONFIGURATION.iter().any(|end| ignored.ends_with(end)) => {
                    wanted.push(ignored)
                }
                None => {}
            }
        }
        wanted.sort();
        wanted.dedup();
        wanted.retain(|path| self.repository.join(path).is_file() && !tree.join(path).exists());
        for path in &wanted {
            let copy = tree.join(path);
            std::fs::create_dir_all(copy.with_file_name(""))?;
            std::fs::copy(self.repository.join(path), copy).with_context(|| format!("cannot copy {path}"))?;
        }
        Ok(wanted)
    }

    /// Links in what lies around the repository: the configuration above it, and path dependencies beside it.
    fn mirror_surroundings(&self, tree: &Path) {
        let cargo_home =
            std::env::var_os("CARGO_HOME").map(PathBuf::from).or(std::env::home_dir().map(|home| home.join(".cargo")));
        // Cargo reads its home wherever it runs, and would read a link to it a second time.
        let link = |original: PathBuf, copy: PathBuf| {
            if original.exists() && Some(&original) != cargo_home.as_ref() {
                let _ = process::os::symlink(original, copy);
            }
        };
        for (original, copy) in self.repository.ancestors().zip(tree.ancestors()).skip(1) {
            [".cargo", "rust-toolchain.toml", "rust-toolchain"]
                .into_iter()
                .for_each(|name| link(original.join(name), copy.join(name)));
        }
        let neighbours =
            self.repository.parent().and_then(|parent| std::fs::read_dir(parent).ok()).into_iter().flatten().flatten();
        for neighbour in neighbours.filter(|neighbour| neighbour.path().is_dir()) {
            link(neighbour.path(), tree.with_file_name(neighbour.file_name()));
        }
    }

    /// Where `path`, which is in the working tree, is in this revision.
    pub fn locate(&self, path: &Path) -> Result<PathBuf> {
        let path = dunce::canonicalize(path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(path.starts_with(&self.repository), "{} is outside the git repository", path.display());
        // The copy keeps the whole path, so that each folder above the repository has a place in it.
        let folders = path.components().filter(|part| matches!(part, Component::Normal(_)));
        Ok(dunce::canonicalize(self.folder.path())?.join("tree").join(PathBuf::from_iter(folders)))
    }
}

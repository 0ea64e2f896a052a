//! Git revisions, copied out of the repository without touching its checkout, index or references.

use std::fs::File;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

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
}

const PREFIX: &str = "flagcost-checkout-";
const LOCK: &str = "flagcost.lock";

/// What cargo and rustup read in a folder or above it.
const BUILD_CONFIGURATION: [&str; 4] = [".cargo/config.toml", ".cargo/config", "rust-toolchain.toml", "rust-toolchain"];
/// The endings of other configuration files. One that git ignores is local, and no part of any change.
const CONFIGURATION: [&str; 9] = [".toml", ".json", ".yaml", ".yml", ".ini", ".cfg", ".conf", ".config", ".env"];

pub(super) fn git(directory: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(directory).env("GIT_OPTIONAL_LOCKS", "0");
    git
}

/// The root of the repository around `directory`.
pub fn top(directory: &Path) -> Result<PathBuf> {
    let top = process::read(git(directory).args(["rev-parse", "--show-toplevel"]));
    Ok(top
        .with_context(|| format!("revisions need a git repository, and {} is in none", directory.display()))?
        .trim_end_matches('\n')
        .into())
}

/// The commit that `revision` names in the repository around `directory`.
pub fn commit(directory: &Path, revision: &str) -> Result<String> {
    let repository = top(directory)?;
    let found = process::read(git(&repository).args([
        "rev-parse",
        "--verify",
        "--end-of-options",
        &format!("{revision}^{{commit}}"),
    ]));
    if let Ok(commit) = found {
        return Ok(commit.trim().to_owned());
    }
    process::check_interrupt()?;
    if process::read(git(&repository).args(["rev-parse", "--is-shallow-repository"]))?.trim() == "true" {
        bail!(
            "this is a shallow clone, and it lacks `{revision}`. Run `git fetch --unshallow`, or check out with `fetch-depth: 0` on GitHub or `GIT_DEPTH: 0` on GitLab"
        );
    }
    bail!("git knows no commit `{revision}`. Check its spelling, or fetch it with `git fetch origin`")
}

/// The text that the working tree's `file` had in `revision`, if it was there.
pub fn file_at(file: &Path, revision: &str) -> Option<String> {
    let object = format!("{}:./{}", commit(file.parent()?, revision).ok()?, file.file_name()?.display());
    process::read(git(file.parent()?).args(["cat-file", "blob", &object])).ok()
}

/// The commit that the working tree is at, and whether its tracked files are that commit's. `None` outside a repository.
pub fn head(directory: &Path) -> Option<(String, bool)> {
    let commit = process::read(git(directory).args(["rev-parse", "--verify", "HEAD"])).ok()?;
    let changes = process::read(git(directory).args(["status", "--porcelain", "--untracked-files=no"])).ok()?;
    Some((commit.trim().to_owned(), changes.is_empty()))
}

/// The address that the repository around `directory` was cloned from, as a URL, if it tracks the manifest there.
pub fn origin(directory: &Path) -> Option<String> {
    process::read(git(directory).args(["ls-files", "--error-unmatch", "Cargo.toml"])).ok()?;
    let address = process::read(git(directory).args(["remote", "get-url", "origin"])).ok()?.trim().to_owned();
    // Cargo does not take the short form `user@host:path`.
    let short = address.split_once(':').filter(|(host, path)| host.contains('@') && !path.starts_with("//"));
    Some(short.map_or(address.clone(), |(host, path)| format!("ssh://{host}/{path}")))
}

/// A digest of the working tree's tracked files; `None` outside a repository.
pub fn fingerprint(directory: &Path) -> Option<String> {
    let head = commit(directory, "HEAD").ok()?;
    let changes = process::read(git(directory).args(["diff-index", "--patch", "--binary", "HEAD"])).ok()?;
    Some(layout::digest::stable(&(head, changes)))
}

/// Whether all that changed from `revision` to a `later` one, or to the working tree, is what compilers and people read.
pub fn only_sources_changed(directory: &Path, revision: &str, later: Option<&str>) -> bool {
    let changed = || -> Result<Vec<String>> {
        let repository = top(directory)?;
        let tracked = paths(
            git(&repository).args(["diff", "--name-only", "-z", &commit(directory, revision)?]).args(later).arg("--"),
        )?;
        Ok(if later.is_some() { tracked } else { [tracked, untracked(&repository, &[])?].concat() })
    };
    let is_source = |path: &String| {
        path.starts_with(".github/")
            || [".rs", ".md", "Cargo.toml", "Cargo.lock", "flagcost.toml"].iter().any(|end| path.ends_with(end))
    };
    changed().is_ok_and(|paths| paths.iter().all(is_source))
}

fn paths(git: &mut Command) -> Result<Vec<String>> {
    Ok(process::read(git)?.split_terminator('\0').map(String::from).collect())
}

fn untracked(repository: &Path, options: &[&str]) -> Result<Vec<String>> {
    paths(git(repository).args(["ls-files", "--others", "--exclude-standard", "-z"]).args(options))
}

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
        let mut checkout = Checkout { _lock: lock, folder, repository: top(directory)?, borrowed: Vec::new() };
        let tree = checkout.tree()?;
        checkout.extract(&checkout.repository, &commit, &tree)?;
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
        let names = self.borrowed.join(", ");
        (!names.is_empty()).then(|| format!("Git does not track {names}, so both sides have the working tree's."))
    }

    /// Copies the configuration that git does not track. Only the working tree would have it, and it would be blamed.
    fn borrow_configuration(&self, tree: &Path) -> Result<Vec<String>> {
        let is_for_builds = |path: &String| BUILD_CONFIGURATION.iter().any(|name| Path::new(path).ends_with(name));
        let mut wanted: Vec<String> = untracked(&self.repository, &[])?.into_iter().filter(is_for_builds).collect();
        for ignored in untracked(&self.repository, &["--ignored", "--directory"])? {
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

    fn extract(&self, repository: &Path, commit: &str, to: &Path) -> Result<()> {
        let index = self.folder.path().join("index");
        let with_own_index = |arguments: &[&str]| {
            let mut git = git(repository);
            process::read(
                git.env("GIT_INDEX_FILE", &index)
                    .args(["-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"])
                    .args(arguments),
            )
        };
        std::fs::create_dir_all(to)?;
        with_own_index(&["read-tree", commit])?;
        with_own_index(&["checkout-index", "--all", "--force", &format!("--prefix={}/", to.display())])?;
        let entries = with_own_index(&["ls-files", "--stage", "-z"])?;
        std::fs::remove_file(&index)?;
        for (details, path) in entries.split('\0').filter_map(|entry| entry.strip_prefix("160000 ")?.split_once('\t')) {
            // A submodule that the working tree does without is not needed to build either.
            if repository.join(path).join(".git").exists() {
                let commit = details.split(' ').next().unwrap_or_default();
                self.extract(&repository.join(path), commit, &to.join(path))
                    .with_context(|| format!("submodule {path} lacks {commit}; fetch it there"))?;
            }
        }
        Ok(())
    }
}

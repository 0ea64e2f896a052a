//! Git revisions, copied out of the repository without touching its checkout, index or references.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use crate::process;

/// The files of one revision, removed when this is dropped.
///
/// They are outside the user's project, so that the working tree's cargo configuration does not apply to them.
pub struct Checkout {
    folder: TempDir,
    repository: PathBuf,
}

fn git(directory: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(directory).env("GIT_OPTIONAL_LOCKS", "0");
    git
}

/// The root of the repository around `directory`.
pub fn top(directory: &Path) -> Result<PathBuf> {
    let top = process::read(git(directory).args(["rev-parse", "--show-toplevel"]));
    Ok(top
        .with_context(|| format!("--base needs a git repository, and {} is in none", directory.display()))?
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

/// A digest of the working tree's tracked files; `None` outside a repository.
pub fn fingerprint(directory: &Path) -> Option<u64> {
    let head = commit(directory, "HEAD").ok()?;
    let changes = process::read(git(directory).args(["diff-index", "--patch", "--binary", "HEAD"])).ok()?;
    Some(crate::digest::of(&(head, changes)))
}

impl Checkout {
    pub fn new(directory: &Path, revision: &str) -> Result<Checkout> {
        let commit = commit(directory, revision)?;
        let checkout =
            Checkout { folder: tempfile::Builder::new().prefix("flagcost-").tempdir()?, repository: top(directory)? };
        let tree = checkout.locate(&checkout.repository)?;
        checkout.extract(&checkout.repository, &commit, &tree)?;
        // Path dependencies beside the repository are found beside the copy too.
        for neighbour in checkout
            .repository
            .parent()
            .and_then(|parent| std::fs::read_dir(parent).ok())
            .into_iter()
            .flatten()
            .flatten()
        {
            if neighbour.path().is_dir() {
                let _ = std::os::unix::fs::symlink(neighbour.path(), tree.with_file_name(neighbour.file_name()));
            }
        }
        Ok(checkout)
    }

    /// Where `path`, which is in the working tree, is in this revision.
    pub fn locate(&self, path: &Path) -> Result<PathBuf> {
        let path = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
        let inside = path
            .strip_prefix(&self.repository)
            .with_context(|| format!("{} is outside the git repository", path.display()))?;
        Ok(self
            .folder
            .path()
            .canonicalize()?
            .join("tree")
            .join(self.repository.file_name().unwrap_or("root".as_ref()))
            .join(inside))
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

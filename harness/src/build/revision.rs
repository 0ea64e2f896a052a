//! Asks git about revisions and the working tree, without touching its checkout, index or references.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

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

/// That root, if the repository tracks any file in `directory`.
pub fn tracking(directory: &Path) -> Option<PathBuf> {
    process::read(git(directory).args(["ls-files", "--error-unmatch", "."])).and_then(|_| top(directory)).ok()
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
    ensure_deep(&repository, &format!("`{revision}`"))?;
    bail!("git knows no commit `{revision}`. Check its spelling, or fetch it with `git fetch origin`")
}

/// Fails if the repository around `directory` is a shallow clone, which would explain why it lacks `what`.
pub(super) fn ensure_deep(directory: &Path, what: &str) -> Result<()> {
    ensure!(
        process::read(git(directory).args(["rev-parse", "--is-shallow-repository"]))?.trim() != "true",
        "this is a shallow clone, and it lacks {what}. Run `git fetch --unshallow`, or check out with `fetch-depth: 0` on GitHub or `GIT_DEPTH: 0` on GitLab"
    );
    Ok(())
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

pub(super) fn paths(git: &mut Command) -> Result<Vec<String>> {
    Ok(process::read(git)?.split_terminator('\0').map(String::from).collect())
}

pub(super) fn untracked(repository: &Path, options: &[&str]) -> Result<Vec<String>> {
    paths(git(repository).args(["ls-files", "--others", "--exclude-standard", "-z"]).args(options))
}

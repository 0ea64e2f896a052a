//! Writes a commit's files into a folder, with its submodules, as a repository that a build can ask.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::revision::git;

/// Returns the submodules that the clone at `repository` does not have. Their folders are left empty.
pub fn extract(repository: &Path, commit: &str, to: &Path) -> Result<Vec<String>> {
    let store = process::read(git(repository).args(["rev-parse", "--absolute-git-dir"]))?;
    extract_from(Path::new(store.trim_end_matches('\n')), repository, commit, to)
}

/// `store` is the git directory, and `working` is where its working tree would be.
fn extract_from(store: &Path, working: &Path, commit: &str, to: &Path) -> Result<Vec<String>> {
    let own = to.join(".git");
    fs::create_dir_all(own.join("refs"))?;
    // The user's repository does the work, so that its filters apply, but with an index and a tree that are not its own.
    let command = || -> Command {
        let mut git = git(to);
        git.env("GIT_DIR", store).env("GIT_WORK_TREE", to).env("GIT_INDEX_FILE", own.join("index"));
        git.args(
            ["core.sparseCheckout", "core.splitIndex", "core.fsmonitor"]
                .into_iter()
                .flat_map(|setting| ["-c".into(), format!("{setting}=false")]),
        );
        git
    };
    let ask = |arguments: &[&str]| process::read(command().args(arguments));
    let place = |name: &str| ask(&["rev-parse", "--git-path", name]).map(|path| to.join(path.trim_end_matches('\n')));
    ask(&["read-tree", commit])?;
    ask(&["checkout-index", "--all", "--force", "--index"])?;

    // It borrows the objects, and has a copy of the references, so `git describe` says what it would in a clone.
    let format = if commit.len() > 40 { "1\n[extensions]\nobjectformat = sha256" } else { "0" };
    let files = [
        ("HEAD", commit.to_owned()),
        ("config", format!("[core]\nrepositoryformatversion = {format}")),
        ("objects/info/alternates", place("objects")?.display().to_string()),
    ];
    for (name, text) in files {
        flagcost_reports::write_atomically(&own.join(name), format!("{text}\n").as_bytes())?;
    }
    fs::write(own.join("packed-refs"), ask(&["for-each-ref", "--format=%(objectname) %(refname)"])?)?;
    let _ = fs::copy(place("shallow")?, own.join("shallow"));

    let (entries, mut lacking) = (ask(&["ls-files", "--stage", "-z"])?, Vec::new());
    for (details, path) in entries.split('\0').filter_map(|entry| entry.strip_prefix("160000 ")?.split_once('\t')) {
        let (commit, working) = (details.split(' ').next().unwrap_or_default(), working.join(path));
        // Git keeps a submodule under its name, even once it is moved or removed.
        let paths = ask(&["config", "--file=.gitmodules", "--null", "--get-regexp", r"^submodule\..*\.path$"])
            .unwrap_or_default();
        let name = paths
            .split('\0')
            .find_map(|entry| entry.strip_prefix("submodule.")?.strip_suffix(&format!(".path\n{path}")));
        let kept = name.map(|name| place(&format!("modules/{name}"))).transpose()?.filter(|store| store.is_dir());
        let embedded = || -> Option<PathBuf> {
            let store =
                process::read(git(to).args(["rev-parse", "--resolve-git-dir"]).arg(working.join(".git"))).ok()?;
            Some(store.trim_end_matches('\n').into())
        };
        let Some(store) = kept.or_else(embedded) else {
            lacking.push(path.to_owned());
            continue;
        };
        let inner = extract_from(&store, &working, commit, &to.join(path));
        let inner = inner.with_context(|| format!("the submodule {path} lacks {commit}; fetch it there"))?;
        lacking.extend(inner.iter().map(|inner| format!("{path}/{inner}")));
    }
    Ok(lacking)
}

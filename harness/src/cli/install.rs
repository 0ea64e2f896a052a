//! Where this flagcost came from, so that a workflow can install the same one.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::build::revision;

const PACKAGE: &str = env!("CARGO_PKG_NAME");

#[derive(Debug, PartialEq)]
pub enum Source {
    Registry,
    Git { url: String, commit: Option<String> },
    Folder(PathBuf),
}

impl Source {
    pub fn of_this_program() -> Source {
        let list = std::env::current_exe().ok().and_then(|path| Some(path.parent()?.with_file_name(".crates.toml")));
        let installed = list.and_then(|list| Source::listed_in(&std::fs::read_to_string(list).ok()?));
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
        // A remote that is a folder helps another machine no more than this folder does.
        let remote = || revision::origin(folder).filter(|url| !url.starts_with("file:") && !Path::new(url).exists());
        installed
            .or_else(|| Some(Source::Git { url: remote()?, commit: None }))
            .unwrap_or_else(|| Source::Folder(folder.into()))
    }

    /// What the list that `cargo install` keeps says, unless that is a folder.
    fn listed_in(list: &str) -> Option<Source> {
        let list: toml::Table = list.parse().ok()?;
        let entry = list.get("v1")?.as_table()?.keys().find(|entry| entry.split(' ').next() == Some(PACKAGE))?;
        match entry.split_once('(')?.1.strip_suffix(')')?.split_once('+')? {
            ("registry" | "sparse", _) => Some(Source::Registry),
            ("git", place) => {
                let (url, commit) = place.rsplit_once('#')?;
                Some(Source::Git { url: url.split('?').next()?.to_owned(), commit: Some(commit.to_owned()) })
            }
            _ => None,
        }
    }

    /// The shell command that installs it.
    pub fn command(&self) -> String {
        let credentials = Regex::new("^(https?://)[^/]*@").expect("the pattern is well formed");
        let mut words: Vec<String> = ["cargo", "install", "--locked"].map(String::from).to_vec();
        match self {
            Source::Registry => words.extend([PACKAGE, "--version", env!("CARGO_PKG_VERSION")].map(String::from)),
            Source::Git { url, commit } => {
                words.extend([PACKAGE.into(), "--git".into(), credentials.replace(url, "$1").into_owned()]);
                words.extend(commit.iter().flat_map(|commit| ["--rev".into(), commit.clone()]));
            }
            Source::Folder(folder) => words.extend(["--path".into(), folder.display().to_string()]),
        }
        process::shell_line(words)
    }

    /// What to tell the user if another machine cannot reach it.
    pub fn limit(&self) -> Option<String> {
        let is_local =
            matches!(self, Source::Folder(_)) || matches!(self, Source::Git { url, .. } if url.starts_with("file:"));
        is_local.then(|| {
            "The workflow installs flagcost from a folder of this machine. For a hosted runner, remove it and run `cargo flagcost init --install-from GIT-URL`.".into()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_installed_commit_is_installed_again_without_its_credentials() {
        let listed = |source: &str| {
            Source::listed_in(&format!("[v1]\n'other 1.0.0 (path+file:///o)' = []\n'{PACKAGE} 0.1.0 ({source})' = []"))
        };
        assert_eq!(
            listed("git+https://me:secret@example.org/f.git?branch=x#abc").unwrap().command(),
            "cargo install --locked cargo-flagcost --git https://example.org/f.git --rev abc"
        );
        assert_eq!([listed("registry+https://example.org"), listed("path+file:///f")], [Some(Source::Registry), None]);
    }
}

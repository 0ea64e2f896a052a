//! Copies compiled dependencies from one build folder to another, so that a revision and the working tree compile them once.
//!
//! The two need folders of their own, since cargo takes their packages for the same ones. A package from a registry or
//! from git is the same in both, and cargo still checks each copy before it uses it.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

#[derive(Deserialize)]
struct Lock {
    package: Vec<Locked>,
}

#[derive(Deserialize)]
struct Locked {
    name: String,
    source: Option<String>,
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Gives the folder `to` those packages of `lock_file` that it lacks and that `from` has.
pub fn share(from: &Path, to: &Path, lock_file: &Path) -> Result<()> {
    let Lock { package } = toml::from_str(&fs::read_to_string(lock_file)?)?;
    let (foreign, own): (Vec<Locked>, Vec<Locked>) = package.into_iter().partition(|it| it.source.is_some());
    let mut names: HashSet<String> = foreign.into_iter().map(|it| it.name).collect();
    own.iter().for_each(|it| _ = names.remove(&it.name));
    for profile in children(from).flat_map(|folder| children(&folder).chain([folder])) {
        let outputs: Vec<PathBuf> = ["deps", "build"].iter().flat_map(|it| children(&profile.join(it))).collect();
        for fingerprint in children(&profile.join(".fingerprint")) {
            let unit = fingerprint.file_name().and_then(|name| name.to_str()?.rsplit_once('-'));
            let Some((_, hash)) = unit.filter(|(name, _)| names.contains(*name)) else { continue };
            if !to.join(fingerprint.strip_prefix(from)?).exists() {
                let its_own =
                    outputs.iter().filter(|it| it.file_name().is_some_and(|it| it.to_string_lossy().contains(hash)));
                // The fingerprint comes last, so that a copy which was cut short is not trusted.
                its_own.chain([&fingerprint]).try_for_each(|path| copy(path, from, to))?;
            }
        }
    }
    Ok(())
}

/// Cargo goes by the times of files, so those are kept.
fn copy(path: &Path, from: &Path, to: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(path) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from)?);
        fs::create_dir_all(if entry.file_type().is_dir() { &copy } else { copy.parent().unwrap_or(to) })?;
        if entry.path_is_symlink() {
            process::os::symlink(fs::read_link(entry.path())?, &copy)?;
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), &copy)?;
            let file = fs::File::options().write(true).open(&copy).or_else(|_| fs::File::open(&copy))?;
            file.set_modified(entry.metadata()?.modified()?)?;
        }
    }
    Ok(())
}

//! Keeps what a link was made from. Its inputs may be temporary, or be replaced by the other side's.

use std::path::{Path, PathBuf};

use layout::binary::inputs::Input;

use crate::build::link_or_copy;

/// The options whose value is a file of text that steers the link.
const SCRIPTS: [&str; 5] = ["--version-script", "-version-script", "--dynamic-list", "--script", "-T"];
/// The options whose value may name an object or a library, and is no input.
const NO_INPUTS: [&str; 6] = ["-o", "-plugin", "-dynamic-linker", "-soname", "--soname", "-h"];

/// The linker's `words`, pointing to copies in `folder`. What LTO has `compiled` stands in for what it was made from.
pub fn keep(words: &[String], folder: &Path, mut compiled: Vec<PathBuf>) -> Option<Vec<String>> {
    let (mut kept, has_lto) = (Vec::new(), !compiled.is_empty());
    let text = |path: &Path| path.display().to_string();
    for (at, word) in words.iter().enumerate() {
        let option = at.checked_sub(1).map_or("", |before| &words[before]);
        let script = word.split_once('=').filter(|(option, _)| SCRIPTS.contains(option));
        let searched = word.strip_prefix("-L").filter(|folder| !folder.is_empty());
        let input = Input::read(word.as_ref()).filter(|_| !NO_INPUTS.contains(&option) && is_own(word.as_ref()));
        // It goes before the archives, in which the linker would otherwise look for what it has compiled.
        if input.is_some() || word.starts_with("-l") {
            kept.extend(compiled.drain(..).map(|object| text(&object)));
        }
        if let Some((option, file)) = script {
            kept.push(format!("{option}={}", text(&copy(file.as_ref(), folder)?)));
        } else if let Some(searched) = searched.map(Path::new).filter(|searched| is_own(searched)) {
            libraries(words, searched).try_for_each(|library| copy(&library, folder).map(drop))?;
            kept.extend([format!("-L{}", text(&mirror(searched, folder)?)), word.clone()]);
        } else if has_lto && input == Some(Input::Intermediate) {
            continue;
        } else if input.is_some() || SCRIPTS.contains(&option) {
            kept.push(text(&copy(word.as_ref(), folder)?));
        } else {
            kept.push(word.clone());
        }
    }
    Some(kept)
}

/// Whether `path` is there, and is no part of the system, a toolchain or an installed package. Those stay as they are.
fn is_own(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|path| {
        !["/usr/lib", "/usr/lib64", "/lib", "/lib64"].iter().any(|folder| path.starts_with(folder))
            && !path.iter().any(|name| name == "rustlib" || name == "site-packages")
    })
}

/// The files in `folder` that the `-l` options among `words` may stand for.
fn libraries(words: &[String], folder: &Path) -> impl Iterator<Item = PathBuf> {
    let names = words.iter().filter_map(|word| word.strip_prefix("-l"));
    let files = names.flat_map(|name| match name.strip_prefix(':') {
        Some(file) => vec![file.to_owned()],
        None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
    });
    files.map(|file| folder.join(file)).filter(|file| file.is_file())
}

/// The copies lie as their originals do, so that a thin archive finds its members.
fn mirror(original: &Path, folder: &Path) -> Option<PathBuf> {
    Some(folder.join(original.canonicalize().ok()?.strip_prefix("/").ok()?))
}

fn copy(file: &Path, folder: &Path) -> Option<PathBuf> {
    let file = std::path::absolute(file).ok()?;
    if let Some(Input::ThinArchive(members)) = Input::read(&file) {
        members.iter().try_for_each(|member| copy(member, folder).map(drop))?;
    }
    let copy = mirror(file.parent()?, folder)?.join(file.file_name()?);
    link_or_copy(&file.canonicalize().ok()?, &copy).ok().map(|()| copy)
}

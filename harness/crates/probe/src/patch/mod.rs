//! Adds the probe to a private copy of the user's own harness.

mod criterion;
mod criterion_0_2;
mod divan;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use regex::Regex;

/// The probe's files, at their places under the copy's `src/flagcost/`.
const FILES: [(&str, &str); 13] = [
    ("inside/callgrind.rs", include_str!("../inside/callgrind.rs")),
    ("inside/mod.rs", include_str!("../inside/mod.rs")),
    ("inside/names.rs", include_str!("../inside/names.rs")),
    ("inside/regions.rs", include_str!("../inside/regions.rs")),
    ("inside/stack.rs", include_str!("../inside/stack.rs")),
    ("inside/steady.rs", include_str!("../inside/steady.rs")),
    ("inside/unproved.rs", include_str!("../inside/unproved.rs")),
    ("inside/unix.rs", include_str!("../inside/unix.rs")),
    ("inside/windows.rs", include_str!("../inside/windows.rs")),
    ("preload/order.rs", include_str!("../preload/order.rs")),
    ("preload/stirring.rs", include_str!("../preload/stirring.rs")),
    ("protocol.rs", include_str!("../protocol.rs")),
    ("libtest.rs", include_str!("../libtest.rs")),
];

/// What the 2024 edition wants marked as unsafe. Compilers from before it refuse the marks.
const UNSAFE_SINCE_2024: [(&str, &str); 6] = [
    ("\nextern \"system\" {", "\nunsafe extern \"system\" {"),
    ("link_section = \".CRT$XCU\"", "unsafe(link_section = \".CRT$XCU\")"),
    ("\nextern \"C\" {", "\nunsafe extern \"C\" {"),
    ("link_section = \".init_array\"", "unsafe(link_section = \".init_array\")"),
    ("link_section = \"__DATA,__mod_init_func\"", "unsafe(link_section = \"__DATA,__mod_init_func\")"),
    ("std::env::remove_var(VARIABLE)", "unsafe { std::env::remove_var(VARIABLE) }"),
];

/// Adds the probe to one kind of harness.
pub type Patch = fn(&mut Sources) -> Result<()>;

/// The patch for the package of this name and version, if it is a harness.
pub fn for_package(name: &str, version: &str) -> Option<Patch> {
    match name {
        "criterion" if version.starts_with("0.2.") => Some(criterion_0_2::patch),
        "criterion" | "criterion2" | "codspeed-criterion-compat-walltime" => Some(criterion::patch),
        "divan" | "codspeed-divan-compat-walltime" => Some(divan::patch),
        _ => None,
    }
}

/// A harness's `src/` folder, and the files of it that have been changed.
pub struct Sources {
    folder: PathBuf,
    changed: BTreeMap<&'static str, String>,
}

impl Sources {
    /// Changes the first of `names` that this version has.
    fn edit(&mut self, names: &[&'static str], edit: impl Fn(&str) -> Result<String>) -> Result<()> {
        let name = names.iter().find(|name| self.folder.join(name).exists());
        let name = name.with_context(|| format!("it has no src/{}", names[0]))?;
        let text = self.changed.remove(name).map_or_else(|| fs::read_to_string(self.folder.join(name)), Ok)?;
        self.changed.insert(name, edit(&text)?);
        Ok(())
    }
}

/// `text`, with the probe's clock in place of the system's. That is the same, except during the proof of steadiness.
fn with_own_clock(text: &str) -> Result<String> {
    let now = Regex::new(r"(?m)^([^/\n]*?)(?:std::time::)?\bInstant::now\(\)")?
        .replace_all(text, "${1}crate::flagcost_probe::now()");
    let elapsed = Regex::new(r"\b(i|start|time_start)\.elapsed\(\)")?;
    Ok(elapsed.replace_all(&now, "(crate::flagcost_probe::now() - $1)").into_owned())
}

/// The sources of the probe and of the patches. A change in them is one that cargo's cache would not notice.
pub fn version() -> Vec<&'static str> {
    let patches = [
        include_str!("mod.rs"),
        include_str!("criterion.rs"),
        include_str!("criterion_0_2.rs"),
        include_str!("divan.rs"),
    ];
    FILES.iter().map(|(_, text)| *text).chain(patches).collect()
}

/// Copies the harness whose root file is `root` into `copy`, adds the probe, and returns the new root file.
pub fn copy_with_probe(patch: Patch, root: &Path, edition: u32, copy: &Path) -> Result<PathBuf> {
    let mut sources = Sources { folder: root.with_file_name(""), changed: BTreeMap::new() };
    patch(&mut sources)?;
    sources
        .edit(&["lib.rs"], |text| Ok(format!("{text}\n#[path = \"flagcost/inside/mod.rs\"]\nmod flagcost_probe;\n")))?;
    let (package, copy) = (copy, &copy.join("src"));
    copy_folder(&sources.folder, copy)?;
    // Its documentation may include files from beside `src/`, such as the README.
    for entry in fs::read_dir(sources.folder.join(".."))? {
        let beside = entry?.path();
        if beside.is_file() {
            write_backdated(&package.join(beside.file_name().unwrap_or_default()), &fs::read(&beside)?)?;
        }
    }
    for (name, text) in sources.changed {
        write_backdated(&copy.join(name), text.as_bytes())?;
    }
    write_probe(&copy.join("flagcost"), edition)?;
    Ok(copy.join("lib.rs"))
}

/// Writes the stand-in for the crate `test` into `folder`, and returns its root file. It is of the 2018 edition.
pub fn write_libtest(folder: &Path) -> Result<PathBuf> {
    write_probe(folder, 2018).map(|()| folder.join("libtest.rs"))
}

fn write_probe(folder: &Path, edition: u32) -> Result<()> {
    for (name, text) in FILES {
        let marks = UNSAFE_SINCE_2024.iter().filter(|_| edition >= 2024);
        let text = marks.fold(text.to_owned(), |text, (plain, marked)| text.replace(plain, marked));
        write_backdated(&folder.join(name), text.as_bytes())?;
    }
    Ok(())
}

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(from).follow_links(true) {
        let entry = entry?;
        if entry.file_type().is_file() {
            write_backdated(&to.join(entry.path().strip_prefix(from)?), &fs::read(entry.path())?)?;
        }
    }
    Ok(())
}

/// A source that is newer than the start of its compilation would make cargo compile it again next time.
fn write_backdated(path: &Path, contents: &[u8]) -> Result<()> {
    flagcost_reports::write_atomically(path, contents)?;
    File::options()
        .write(true)
        .open(path)?
        .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000))?;
    Ok(())
}

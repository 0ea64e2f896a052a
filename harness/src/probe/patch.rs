//! Adds the probe to a private copy of the user's own criterion.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use regex::{Captures, Regex};

/// The probe's files, at their places under the copy's `src/flagcost/`.
const FILES: [(&str, &str); 5] = [
    ("inside/mod.rs", include_str!("inside/mod.rs")),
    ("inside/regions.rs", include_str!("inside/regions.rs")),
    ("inside/system.rs", include_str!("inside/system.rs")),
    ("preload/stirring.rs", include_str!("preload/stirring.rs")),
    ("protocol.rs", include_str!("protocol.rs")),
];

/// Changes whenever the probe or the patch does, which cargo's cache would not notice.
pub fn version() -> String {
    crate::digest::stable(&(FILES, include_str!("patch.rs")))
}

/// Copies the criterion whose root file is `root` into `copy`, adds the probe, and returns the new root file.
pub fn copy_with_probe(root: &Path, copy: &Path) -> Result<PathBuf> {
    let source = root.parent().context("criterion's root file has no folder")?;
    let read =
        |name: &str| fs::read_to_string(source.join(name)).with_context(|| format!("criterion has no src/{name}"));
    let patched = [
        ("analysis/mod.rs", analysis(&read("analysis/mod.rs")?)?),
        ("bencher.rs", bencher(&read("bencher.rs")?)?),
        ("lib.rs", read("lib.rs")? + "\n#[path = \"flagcost/inside/mod.rs\"]\nmod flagcost_probe;\n"),
    ];
    copy_folder(source, copy)?;
    for (name, text) in patched {
        write_backdated(&copy.join(name), text.as_bytes())?;
    }
    for (name, text) in FILES {
        write_backdated(&copy.join("flagcost").join(name), text.as_bytes())?;
    }
    Ok(copy.join("lib.rs"))
}

/// Hands each benchmark to the probe where criterion would begin to sample it, whatever its settings.
fn analysis(text: &str) -> Result<String> {
    let start = Regex::new(r"(?s)fn common<M\b[^{]*\broutine:[^{]*\bcriterion:[^{]*\bparameter:[^{]*\{")?;
    let found = start.find(text).context("criterion has no `analysis::common`")?;
    let call = "if crate::flagcost_probe::serve(id.id(), ::std::any::type_name::<M>(), \
                &mut || { routine.bench(&criterion.measurement, &[1], parameter); }) { return; }";
    Ok(format!("{} {call}{}", &text[..found.end()], &text[found.end()..]))
}

/// Puts the body of every `iter` method in a loop over the probe's turns, and marks its timed regions.
///
/// The routine keeps its single call site, so it is inlined as it is without the probe.
fn bencher(text: &str) -> Result<String> {
    let body = Regex::new(r"(?s)\b(self|b)\.iterated = true;(.*?\.elapsed_time = time_start\.elapsed\(\);)")?;
    let start = Regex::new(r"let start = \w+\.measurement\.start\(\);")?;
    let end = Regex::new(r"\w+\.measurement\.end\(start\)")?;
    let custom = Regex::new(r"\w+\.value = routine\(\w+\.iters\)(\.await)?;")?;
    let (mut methods, mut understood) = (0, true);
    let patched = body.replace_all(text, |found: &Captures<'_>| {
        let (bencher, body) = (&found[1], &found[2]);
        methods += 1;
        let style = match (custom.is_match(body), start.find_iter(body).count()) {
            (true, _) => "CUSTOM",
            (false, 1) => "PLAIN",
            (false, _) => "BATCHED",
        };
        understood &= custom.is_match(body) || (start.is_match(body) && start.find_iter(body).count() == end.find_iter(body).count());
        let body = start.replace_all(body, "$0 crate::flagcost_probe::enter();");
        let body = end.replace_all(&body, "{ crate::flagcost_probe::leave(); $0 }");
        let body = custom.replace_all(&body, "crate::flagcost_probe::enter(); $0 crate::flagcost_probe::leave();");
        format!(
            "{bencher}.iterated = true; let mut turns = crate::flagcost_probe::BatchLoop::new(crate::flagcost_probe::{style}); \
             while turns.next(&mut {bencher}.iters) {{ {body} turns.done({bencher}.measurement.to_f64(&{bencher}.value)); }}"
        )
    });
    ensure!(
        understood && methods > 0 && methods == text.matches(".iterated = true;").count(),
        "criterion's `iter` methods are of an unknown form"
    );
    Ok(patched.into_owned())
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

//! Links a program or a library again so that calls of an allocator inside it are counted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use layout::binary::symbols::{Names, Traits};
use layout::link::Linker;
use probe::Library;

use crate::executable::Product;

const WRAPPER: &str = "__wrap_";
const REAL: &str = "__real_";
const RUST: &str = "__rust_";

pub struct Wrapper {
    pub library: PathBuf,
    object: PathBuf,
    /// The functions that the object can count.
    entries: BTreeSet<String>,
}

impl Wrapper {
    pub fn new(scratch: &Path) -> Result<Wrapper> {
        let (library, object) = (Library::Heap.install(scratch)?, Library::Wraps.install(scratch)?);
        let entries =
            Names::read(&object)?.defined.into_iter().filter_map(|name| Some(name.strip_prefix(WRAPPER)?.into()));
        Ok(Wrapper { library, entries: entries.collect(), object })
    }

    /// Writes a copy of `file` to `output` if it needs one, and returns whether it did. Fails if it cannot be counted.
    ///
    /// Rust's global allocator is wrapped only in a build that `keeps_calls` of it. In any other, a probe can still show
    /// that it passes each request on, if the file `has_probe`.
    pub fn wrap(&self, file: &Product, keeps_calls: bool, has_probe: bool, output: &Path) -> Result<bool> {
        let (Some(traits), Ok(names)) = (Traits::read(&file.path), Names::read(&file.path)) else { return Ok(false) };
        let name = file.path.file_name().unwrap_or_default().display();
        ensure!(
            !traits.is_go,
            "{name} is written in Go, whose heap is its own. Print its counts with -benchmem, or see max-rss"
        );
        // The loader brings the calls of what a library exports to the heap library.
        let is_inside = |symbol: &&String| traits.dynamic || !names.exported.contains(*symbol);
        let inside = self.entries.intersection(&names.defined).filter(|name| !name.starts_with(RUST)).filter(is_inside);
        let mut wrapped: Vec<(&String, &String)> = inside.map(|name| (name, name)).collect();
        for entry in self.entries.iter().filter(|entry| entry.starts_with(RUST) && keeps_calls) {
            wrapped.extend(names.defined.iter().find(|symbol| symbol.ends_with(entry)).map(|symbol| (symbol, entry)));
        }
        if wrapped.is_empty() {
            let is_unseen = traits.replaces_global_allocator && !has_probe;
            ensure!(
                !is_unseen,
                "{name} has a global allocator of its own, which is counted only in a program that cargo builds"
            );
            return Ok(false);
        }
        let record = file
            .link
            .as_ref()
            .with_context(|| format!("{name} holds an allocator, and its link is not known. Build it with --build"))?;
        let mut options = vec![self.object.display().to_string(), self.library.display().to_string()];
        let mut hidden = String::new();
        for (symbol, entry) in &wrapped {
            options.push(format!("--wrap={symbol}"));
            if symbol != entry {
                options.extend([
                    format!("--defsym={WRAPPER}{symbol}={WRAPPER}{entry}"),
                    format!("--defsym={REAL}{entry}={REAL}{symbol}"),
                ]);
            } else if names.exported.contains(*symbol) {
                // Shared libraries would call the program's own `malloc`. Now they get there through the heap library.
                options.extend([
                    format!("--defsym=flagcost_own_{symbol}={REAL}{symbol}"),
                    format!("--export-dynamic-symbol=flagcost_own_{symbol}"),
                ]);
                hidden += &format!("{symbol};");
            }
        }
        let [script, arguments] = ["hidden", "arguments"].map(|ending| self.object.with_extension(ending));
        std::fs::write(&script, format!("{{ local: {hidden} }};"))?;
        options.extend((!hidden.is_empty()).then(|| format!("--version-script={}", script.display())));
        Linker::new(record, arguments)?.link(output, &options)?;
        // LTO makes a function local, and the linker can then no longer tell who calls it.
        let lacking = Names::read(output)?.undefined;
        let is_local = wrapped.iter().any(|(_, entry)| lacking.contains(&format!("{REAL}{entry}")));
        ensure!(!is_local, "the allocator in {name} was merged with its callers. Build it without LTO");
        Ok(true)
    }
}

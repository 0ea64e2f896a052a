//! Symbols: names that match across builds, the function at an address, and what an executable links to.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

/// A symbol demangled, without the hashes and suffixes that differ between builds.
pub fn plain_name(symbol: &str) -> String {
    let symbol = symbol.split(".llvm.").next().unwrap_or(symbol);
    let symbol = symbol.split('@').next().unwrap_or(symbol);
    // LTO numbers the local symbols that it merges.
    let unnumbered = symbol.rsplit_once('.').filter(|(_, number)| number.parse::<u32>().is_ok());
    let symbol = unnumbered.map_or(symbol, |(symbol, _)| symbol);
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return format!("{rust:#}");
    }
    let cpp = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok());
    cpp.flatten().unwrap_or_else(|| symbol.to_owned())
}

/// The crate that a plain name belongs to: the first one that it mentions.
pub fn crate_of(name: &str) -> Option<&str> {
    let (before, _) = name.split_once("::")?;
    before.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next().filter(|name| !name.is_empty())
}

/// The functions of one executable or library, by address.
pub struct Functions {
    /// In order of address.
    functions: Vec<Function>,
    /// The offset in the file, the size there, and the address of each segment.
    segments: Vec<(u64, u64, u64)>,
    /// The address at which it starts to run.
    pub entry: u64,
}

/// Where a function lies.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Function {
    /// Its first address.
    pub start: u64,
    /// The address after its last.
    pub end: u64,
    /// Its name, as the linker spells it.
    pub symbol: String,
}

impl Functions {
    /// Reads the symbols of an executable or a library.
    pub fn read(path: &Path) -> Result<Functions> {
        let bytes = super::bytes(path)?;
        let file = object::File::parse(&*bytes)?;
        let symbols = file
            .symbols()
            .chain(file.dynamic_symbols())
            .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0);
        let mut functions: Vec<_> = symbols
            .filter_map(|symbol| {
                let (start, end) = (symbol.address(), symbol.address() + symbol.size());
                Some(Function { start, end, symbol: symbol.name().ok()?.to_owned() })
            })
            .collect();
        functions.sort();
        functions.dedup();
        let segments = file
            .segments()
            .map(|segment| (segment.file_range().0, segment.file_range().1, segment.address()))
            .collect();
        Ok(Functions { functions, segments, entry: file.entry() })
    }

    /// All of them, in order of address.
    pub fn all(&self) -> &[Function] {
        &self.functions
    }

    /// The function that holds `address`.
    pub fn holding(&self, address: u64) -> Option<&Function> {
        let before = &self.functions[..self.functions.partition_point(|function| function.start <= address)];
        before.last().filter(|function| address < function.end)
    }

    /// The plain name of that function.
    pub fn at(&self, address: u64) -> Option<String> {
        self.holding(address).map(|function| plain_name(&function.symbol))
    }

    /// The address of this offset in the file.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (start, _, address) =
            self.segments.iter().find(|(start, size, _)| (*start..start + size).contains(&offset))?;
        Some(offset - start + address)
    }
}

/// The symbols of a file, as the linker spells them.
pub struct Names {
    /// Its functions.
    pub defined: BTreeSet<String>,
    /// What it offers to other files as it runs.
    pub exported: BTreeSet<String>,
    /// What it lacks.
    pub undefined: BTreeSet<String>,
}

impl Names {
    /// Reads those of an object, an executable or a library.
    pub fn read(path: &Path) -> Result<Names> {
        let bytes = super::bytes(path)?;
        let file = object::File::parse(&*bytes)?;
        let named = |symbol: object::Symbol<'_, '_>| symbol.name().ok().map(String::from);
        let all = || file.symbols().chain(file.dynamic_symbols());
        Ok(Names {
            defined: all().filter(|it| it.kind() == SymbolKind::Text && !it.is_undefined()).filter_map(named).collect(),
            exported: file.dynamic_symbols().filter(|it| !it.is_undefined()).filter_map(named).collect(),
            undefined: all().filter(ObjectSymbol::is_undefined).filter_map(named).collect(),
        })
    }
}

/// What an executable or library shows of how it gets its code and its memory.
#[derive(Debug, Default)]
pub struct Traits {
    /// The system's loader starts it, so libraries can be preloaded.
    pub dynamic: bool,
    /// An allocator other than the C library's that it holds.
    pub allocator: Option<&'static str>,
    /// A Rust program whose global allocator is not the default one.
    pub replaces_global_allocator: bool,
    /// A Rust program that is seen to have the default one.
    pub has_default_allocator: bool,
    /// It calls the C library to start other programs.
    pub starts_programs: bool,
    /// It has Go's runtime, which gets its memory from the kernel by itself.
    pub is_go: bool,
}

impl Traits {
    /// `None` for a file that is no object, such as a script.
    pub fn read(path: &Path) -> Option<Traits> {
        const ALLOCATORS: [(&str, &str); 6] = [
            ("mi_malloc", "mimalloc"),
            ("_rjem_", "jemalloc"),
            ("mallocx", "jemalloc"),
            ("tc_malloc", "tcmalloc"),
            ("sn_rust_alloc", "snmalloc"),
            ("rpmalloc", "rpmalloc"),
        ];
        let bytes = super::bytes(path).ok()?;
        let file = object::File::parse(&*bytes).ok()?;
        let dynamic = file.section_by_name(".interp").is_some_and(|section| section.size() > 0);
        let mut traits =
            Traits { dynamic, is_go: file.section_by_name(".go.buildinfo").is_some(), ..Traits::default() };
        let (mut rust_allocator, mut default_allocator) = (false, false);
        for name in file
            .symbols()
            .chain(file.dynamic_symbols())
            .filter(|symbol| !symbol.is_undefined())
            .filter_map(|symbol| symbol.name().ok())
        {
            let known = ALLOCATORS.iter().find(|(start, _)| name.starts_with(start)).map(|(_, allocator)| *allocator);
            traits.allocator = known.or(traits.allocator).or((name == "malloc").then_some("a malloc of its own"));
            rust_allocator |= name.ends_with("__rust_alloc");
            default_allocator |= name.ends_with("__rdl_alloc");
        }
        let starts =
            |name: &str| ["exec", "posix_spawn", "system", "popen"].iter().any(|start| name.starts_with(start));
        traits.starts_programs = file.dynamic_symbols().any(|symbol| symbol.name().is_ok_and(starts));
        traits.has_default_allocator = default_allocator;
        traits.replaces_global_allocator = rust_allocator && !default_allocator;
        Some(traits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_what_differs_between_builds() {
        assert_eq!(plain_name("_ZN1a4main17h1854dee5fd9945b4E.llvm.1234"), "a::main");
        assert_eq!(plain_name("_ZN1a4main17h0000dee5fd9945b4E.12"), "a::main");
        assert_eq!(plain_name("_RNvCs1234_7mycrate3foo"), "mycrate::foo");
        assert_eq!(plain_name("_Z3addii"), "add(int, int)");
        assert_eq!(plain_name("clock_gettime@@GLIBC_2.17"), "clock_gettime");
    }

    #[test]
    fn a_name_belongs_to_the_first_crate_in_it() {
        assert_eq!(crate_of("<&mut tensor::Tensor as core::ops::Add>::add"), Some("tensor"));
        assert_eq!(crate_of("memcpy"), None);
    }
}

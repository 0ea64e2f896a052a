//! Leads from an address in a running process to the project's line.
//!
//! What runs is a copy in another layout, without debug information. A function is the same in it as in the file that was
//! built, so its symbol and an offset lead from the one to the other.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use layout::binary::lines::{Frame, LineTable};
use layout::binary::symbols::{Function, Functions};

use super::{Instruction, Line};
use crate::executable::{COPY_MARK, Executable, Project};

/// A folder with one of these files holds what was generated, downloaded or vendored.
const FOREIGN: [&str; 3] = ["CACHEDIR.TAG", "pyvenv.cfg", ".cargo-checksum.json"];

/// One side's programs and libraries, as they were built.
pub struct Code {
    project: Project,
    files: Vec<BuiltFile>,
    /// These three are remembered, since a profile asks for each many times.
    running: RefCell<HashMap<String, Option<Rc<Functions>>>>,
    sources: RefCell<HashMap<String, Option<Arc<str>>>>,
    lines: RefCell<HashMap<Instruction, Option<Line>>>,
}

struct BuiltFile {
    path: PathBuf,
    functions: Functions,
    /// Each function's start, by its symbol and size. Static functions in C can share both, and then have none.
    starts: HashMap<(String, u64), Option<u64>>,
    table: Option<LineTable>,
}

impl BuiltFile {
    fn read(path: &Path) -> Option<BuiltFile> {
        let (functions, mut starts) = (Functions::read(path).ok()?, HashMap::new());
        for Function { start, end, symbol } in functions.all() {
            starts.entry((symbol.clone(), end - start)).and_modify(|twice| *twice = None).or_insert(Some(*start));
        }
        Some(BuiltFile { path: path.to_owned(), functions, starts, table: LineTable::read(path).ok() })
    }
}

impl Code {
    /// It is to be read while no layout stands in for a file.
    pub fn of(executable: &Executable) -> Code {
        let mut paths: Vec<PathBuf> = executable.products.iter().map(|product| product.path.clone()).collect();
        paths.extend(dunce::canonicalize(&executable.path).ok().filter(|path| !paths.contains(path)));
        let real = |path: &PathBuf| dunce::canonicalize(path).unwrap_or_else(|_| path.clone());
        let Project { root, generated, crates } = &executable.project;
        let project =
            Project { root: real(root), generated: generated.iter().map(real).collect(), crates: crates.clone() };
        let (running, sources, lines) = Default::default();
        Code {
            project,
            files: paths.iter().filter_map(|path| BuiltFile::read(path)).collect(),
            running,
            sources,
            lines,
        }
    }

    pub fn project(&self) -> &Project {
        &self.project
    }

    /// The functions of the file that a process has mapped at `path`.
    pub fn running(&self, path: &str) -> Option<Rc<Functions>> {
        let read = || Functions::read(path.as_ref()).ok().map(Rc::new);
        self.running.borrow_mut().entry(path.to_owned()).or_insert_with(read).clone()
    }

    /// The instruction at `address` in that file, if it is one of the side's own.
    pub fn instruction(&self, path: &str, address: u64) -> Option<Instruction> {
        let name = path.rsplit('/').next()?.split(COPY_MARK).next()?;
        let mut namesakes = self.files.iter().enumerate().filter(|(_, built)| built.path.ends_with(name));
        namesakes.find_map(|(file, built)| {
            let running = self.running(path)?;
            let Function { start, end, symbol } = running.holding(address)?;
            let built = (*built.starts.get(&(symbol.clone(), end - start))?)?;
            Some(Instruction { file, address: built + address - start })
        })
    }

    /// The file and the function that hold it.
    pub fn function(&self, Instruction { file, address }: Instruction) -> Option<(&Path, &Function)> {
        Some((&self.files[file].path, self.files[file].functions.holding(address)?))
    }

    /// Every name of that function. It has several if it has aliases, or if the compiler merged equal ones.
    pub fn symbols(&self, Instruction { file, address }: Instruction) -> impl Iterator<Item = &String> {
        let all = self.files[file].functions.all();
        let before = all[..all.partition_point(|function| function.start <= address)].iter().rev();
        before.take_while(move |function| address < function.end).map(|function| &function.symbol)
    }

    /// The first instruction of each function.
    pub fn entries(&self) -> impl Iterator<Item = (Instruction, &Function)> {
        self.files.iter().enumerate().flat_map(|(file, built)| {
            built.functions.all().iter().map(move |function| (Instruction { file, address: function.start }, function))
        })
    }

    pub fn frames(&self, Instruction { file, address }: Instruction) -> Vec<Frame> {
        self.files[file].table.as_ref().map(|table| table.frames(address)).unwrap_or_default()
    }

    /// The project's innermost line in it. That is the line of the call, for what was inlined from elsewhere.
    pub fn line(&self, instruction: Instruction) -> Option<Line> {
        let own = |address| {
            let frames = self.frames(Instruction { address, ..instruction });
            frames.into_iter().find_map(|frame| Some((self.source(&frame.file)?, frame.line)))
        };
        let find = || {
            // Code that the compiler made from several lines has none, and counts for the code before it.
            let before = (self.function(instruction)?.1.start..=instruction.address).rev();
            before.map_while(own).find_map(|(file, number)| Some(Line { file, number: number? }))
        };
        self.lines.borrow_mut().entry(instruction).or_insert_with(find).clone()
    }

    /// The path of `file` inside the project, if it is one of the project's own sources.
    fn source(&self, file: &str) -> Option<Arc<str>> {
        let Project { root, generated, .. } = &self.project;
        let find = || {
            let file = dunce::canonicalize(root.join(file)).ok().filter(|file| file.is_file())?;
            let inside = file.strip_prefix(root).ok()?;
            let is_foreign = |folder: &Path| {
                generated.iter().any(|it| it == folder) || FOREIGN.iter().any(|mark| folder.join(mark).exists())
            };
            let mut folders = file.ancestors().skip(1).take_while(|folder| folder != root);
            (!folders.any(is_foreign)).then(|| inside.to_string_lossy().into())
        };
        self.sources.borrow_mut().entry(file.to_owned()).or_insert_with(find).clone()
    }
}

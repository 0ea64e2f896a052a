//! The two executables under measurement, and what is drawn afresh for each block: layout, stack, thread-locals, heap, hash seed and order.

mod files;
mod in_place;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use flagcost_reports::model::{Caveat, Extent, Metric, Side, Sides};

use self::files::{LaidOut, Pair};
pub use self::in_place::InPlace;
use crate::executable::{self, COPY_MARK, Executable, Product, level_stacks};
use crate::fault::{in_brief, unless_sporadic};
use crate::instruments::heap::wrapping::Wrapper;
use crate::observation::{Block, Observation};
use layout::digest;
use layout::{PAGE, STRATA};
use probe::Library;

const HASH_SEED: &str = "PYTHONHASHSEED";

pub struct Randomiser {
    /// As they were built.
    pub sides: Sides<Executable>,
    laid_out: Vec<LaidOut>,
    seed: u64,
    has_one_build: bool,
    scratch: PathBuf,
    /// How often each block has been drawn.
    launches: HashMap<Block, usize>,
    /// The time spent on making layouts.
    pub laying_out: Duration,
    /// Whether flagcost built code that differs by side, and cannot lay it out.
    pub has_layout_bias: bool,
}

/// The conditions of one launch of a block.
pub struct Draw {
    pub sides: Sides<Executable>,
    /// Not 0, which means no stirring.
    pub heap_seed: u64,
    /// The side that starts and warms up first.
    pub first: Side,
    pub rng: Rng,
}

impl Randomiser {
    pub fn new(sides: Sides<Executable>, seed: u64, has_one_build: bool, scratch: PathBuf) -> Randomiser {
        let (laid_out, launches, laying_out) = Default::default();
        Randomiser { sides, laid_out, seed, has_one_build, scratch, launches, laying_out, has_layout_bias: false }
    }

    /// Sets up matched layouts, where they can be made and the first `works`. If not, the caveats say so.
    pub fn match_layouts(&mut self, mut works: impl FnMut(&Draw) -> Result<()>) -> Result<Vec<Observation>> {
        let mut left: Vec<(Pair, String)> = Vec::new();
        for (pair, relinked) in self.relinked() {
            match relinked.and_then(LaidOut::checked) {
                Ok(laid_out) => self.laid_out.push(laid_out),
                Err(error) => left.push((pair, in_brief(&error))),
            }
        }
        while !self.laid_out.is_empty() {
            let tried = match self.draw(Block(0)) {
                Ok(draw) => unless_sporadic(|| works(&draw))?,
                Err(error) => Err(error),
            };
            let Err(error) = tried else { break };
            let (error, failed) = (error.context("linked again, it does not run"), std::mem::take(&mut self.laid_out));
            if failed.iter().any(LaidOut::moves) {
                self.laid_out = failed.into_iter().map(|laid_out| laid_out.by_linking(&error)).collect();
            } else {
                left.extend(failed.into_iter().map(|laid_out| (laid_out.pair, in_brief(&error))));
            }
        }
        self.laying_out = Duration::ZERO;
        process::check_interrupt()?;
        left.retain(|(pair, _)| self.may_bias(pair));
        self.has_layout_bias = left.iter().any(|(pair, _)| pair.is_built_apart);
        let Some((pair, cause)) = left.first() else { return Ok(Vec::new()) };
        process::system::check_room(&self.sides.on.path)?;
        let cause = if pair.is_started { cause.clone() } else { format!("{}: {cause}", pair.name()) };
        log::info!("{} gets no matched layouts: {cause}", self.sides.on.name);
        let caveat = Caveat::OneLayout { cause, is_allowed_for: self.has_layout_bias };
        let moved = Metric::built_in().filter(|metric| metric.description().extent == Extent::Speed);
        Ok(moved.map(|metric| Observation::caveat(None, Some(metric), caveat.clone())).collect())
    }

    /// Whether it can set the sides apart that `pair` stays as it lies. The same code lies the same way on both.
    fn may_bias(&self, pair: &Pair) -> bool {
        let Sides { off, on } = &self.sides;
        // One interpreter or shell may run other code on each side, unless that is known to be what was built.
        let runs_known_code = !on.products.is_empty() || (self.has_one_build && off.arguments == on.arguments);
        pair.is_built_apart || (pair.is_started && !(off.path == on.path && runs_known_code))
    }

    /// The number of strata that its blocks take in turn.
    pub fn strata(&self) -> usize {
        if self.laid_out.is_empty() { 1 } else { STRATA }
    }

    /// What follows the original's name in those of its copies. Other work may run the same executable.
    fn mark(&self) -> String {
        format!("{COPY_MARK}{}-", self.scratch.file_name().unwrap_or_default().display())
    }

    fn relinked(&self) -> Vec<(Pair, Result<LaidOut>)> {
        let relink = |(place, pair): (usize, Pair)| {
            let folder = self.scratch.join(format!("layouts-{place}"));
            let relinked = pair.relinked(&folder, &self.mark(), self.seed.wrapping_add(place as u64));
            (pair, relinked)
        };
        files::pairs(&self.sides).into_iter().enumerate().map(relink).collect()
    }

    pub fn draw(&mut self, block @ Block(number): Block) -> Result<Draw> {
        let (mut sides, started) = (self.sides.clone(), Instant::now());
        for laid_out in &mut self.laid_out {
            let files = laid_out.layout(number)?;
            laid_out.give(&files, &mut sides)?;
        }
        self.laying_out += started.elapsed();
        let launch = *self.launches.entry(block).and_modify(|launches| *launches += 1).or_insert(0);
        let mut rng = Rng::with_seed(digest::of(&(self.seed, block, launch)));
        // glibc puts thread-locals after a spare room of this size, which is 512 bytes by default.
        let room = format!("glibc.rtld.optional_static_tls={}", 512 + rng.usize(..PAGE as usize));
        Side::BOTH.into_iter().for_each(|side| sides[side].prepend("GLIBC_TUNABLES", &room));
        // Python would draw a seed for each process, which moves the time of a dict and the order of a set.
        let hash_seed = digest::of(&rng.get_seed()) as u32 | 1;
        for side in Side::BOTH {
            sides[side].environment.entry(HASH_SEED.into()).or_insert(hash_seed.to_string().into());
        }
        level_stacks(&mut sides, rng.usize(..PAGE as usize));
        // It alternates from block to block, within each stratum, and within a block.
        let first = Side::BOTH[(number + number / STRATA + launch) % 2];
        Ok(Draw { sides, heap_seed: rng.u64(1 << 62..1 << 63), first, rng })
    }

    /// A draw for executables that have no probe to stir their heap. A preloaded library does it, where there is one.
    pub fn draw_stirred(&mut self, block: Block) -> Result<Draw> {
        let mut draw = self.draw(block)?;
        let Ok(library) = Library::Stir.install(&self.scratch) else { return Ok(draw) };
        for side in Side::BOTH {
            draw.sides[side].preload(&library);
            draw.sides[side].set("FLAGCOST_STIR", draw.heap_seed.to_string());
        }
        level_stacks(&mut draw.sides, draw.rng.usize(..PAGE as usize));
        Ok(draw)
    }

    /// The sides for counting: the same in every run, and without the debug information that Valgrind can die on.
    pub fn for_counting(&self) -> Result<Sides<Executable>> {
        let relinked = if self.laid_out.is_empty() { self.relinked() } else { Vec::new() };
        let mut sides = self.sides.clone();
        for laid_out in self.laid_out.iter().chain(relinked.iter().filter_map(|(_, relinked)| relinked.as_ref().ok())) {
            laid_out.give(&laid_out.plain(), &mut sides)?;
        }
        for side in Side::BOTH {
            sides[side].environment.entry(HASH_SEED.into()).or_insert("1".into());
            if let Some(copy) = without_debug_information(&sides[side], side, &self.scratch) {
                sides[side] = sides[side].at(&copy);
            }
        }
        level_stacks(&mut sides, 0);
        Ok(sides)
    }

    /// The sides for counting their heap, in which every allocator that a file holds is wrapped.
    pub fn for_heap(&self, wrapper: &Wrapper, has_probe: bool) -> Result<Sides<Executable>> {
        Sides::try_new(|side| {
            let mut executable = self.sides[side].clone();
            executable.environment.entry(HASH_SEED.into()).or_insert("1".into());
            let is_started = |it: &Product| same_file::is_same_file(&it.path, &self.sides[side].path).unwrap_or(false);
            for (place, product) in self.sides[side].products.iter().filter(|it| !is_started(it)).enumerate() {
                let copy = self.scratch.join(format!("wrapped-{}-{place}", side as usize));
                if wrapper.wrap(product, false, false, &copy)? {
                    executable.in_place.push(std::sync::Arc::new(InPlace::new(&product.path, &copy)?));
                }
            }
            let Executable { path, link, for_heap, .. } = executable.clone();
            let copy = PathBuf::from(format!("{}{}heap{}", path.display(), self.mark(), side as usize));
            let keeps_calls = for_heap.is_some();
            let is_wrapped =
                wrapper.wrap(&for_heap.unwrap_or(Product { path, link, code: 0 }), keeps_calls, has_probe, &copy)?;
            Ok(if is_wrapped { executable.at(&copy) } else { executable })
        })
    }
}

impl Drop for Randomiser {
    /// Removes the copies beside the executables, which may lie among the user's own files.
    fn drop(&mut self) {
        for executable in [&self.sides.off, &self.sides.on].into_iter().filter(|it| it.link.is_some()) {
            let start = format!("{}{}", executable.path.display(), self.mark());
            let beside =
                executable.path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
            let copies = beside.map(|entry| entry.path()).filter(|path| path.to_string_lossy().starts_with(&start));
            copies.for_each(|copy| _ = std::fs::remove_file(copy));
        }
    }
}

/// A copy, if the executable has debug information and objcopy can remove it.
fn without_debug_information(executable: &Executable, side: Side, scratch: &Path) -> Option<PathBuf> {
    let holds = |text| layout::binary::holds(&executable.path, text);
    // Python looks for its standard library and its environment beside itself.
    let (has_any, needs_its_place) = (holds(".debug_info"), holds("$ORIGIN") || holds("Py_BytesMain"));
    let objcopy = executable::on_path("objcopy").filter(|_| has_any && !needs_its_place)?;
    let copy = scratch.join(format!("{}{COPY_MARK}{}", executable.path.file_name()?.display(), side as usize));
    process::read(Command::new(objcopy).arg("--strip-debug").arg(&executable.path).arg(&copy)).ok().map(|_| copy)
}

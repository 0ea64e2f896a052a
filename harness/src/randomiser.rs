//! The two executables under measurement, and what is drawn afresh for each block: layout, stack, thread-locals, heap, hash seed and order.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;
use flagcost_reports::model::{Caveat, Extent, Metric, Side, Sides};

use crate::executable::{self, COPY_MARK, Executable, level_stacks};
use crate::fault::unless_sporadic;
use crate::observation::{Block, Observation};
use layout::digest;
use layout::{Layouts, PAGE, STRATA};
use probe::Library;

pub struct Randomiser {
    /// As they were built.
    pub sides: Sides<Executable>,
    layouts: Option<Layouts>,
    /// The last layout that was made in each stratum, by number.
    ready: HashMap<usize, Sides<PathBuf>>,
    seed: u64,
    has_one_build: bool,
    /// How often each block has been drawn.
    launches: HashMap<Block, usize>,
    /// The time spent on making layouts.
    pub laying_out: Duration,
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
    pub fn new(sides: Sides<Executable>, seed: u64, has_one_build: bool) -> Randomiser {
        Randomiser {
            sides,
            layouts: None,
            ready: HashMap::new(),
            seed,
            has_one_build,
            launches: HashMap::new(),
            laying_out: Duration::ZERO,
        }
    }

    /// Sets up matched layouts, if one can be made and `works`. If not, the caveats say so.
    pub fn match_layouts(&mut self, mut works: impl FnMut(&Draw) -> Result<()>) -> Result<Vec<Observation>> {
        let mut tried = self.try_first(self.read_layouts(), &mut works)?;
        if let (Err(error), Some(layouts)) = (&tried, self.layouts.take_if(|it| tried.is_err() && it.moves())) {
            log::info!("{} is linked for each layout after all: {error:#}", self.sides.on.name);
            tried = self.try_first(Ok(layouts.by_linking()), &mut works)?;
        }
        let Err(error) = tried else { return Ok(Vec::new()) };
        process::check_interrupt()?;
        process::system::check_room(&self.sides.on.path)?;
        log::info!("{} gets no matched layouts: {error:#}", self.sides.on.name);
        self.layouts = None;
        // One file on both sides has the same layout on both, unless it loads something that each side built.
        let Sides { off, on } = &self.sides;
        if self.has_one_build && off.path == on.path && off.arguments == on.arguments {
            return Ok(Vec::new());
        }
        let caveat = Caveat::OneLayout(crate::fault::in_brief(&error));
        let moved = Metric::built_in().filter(|metric| metric.description().extent == Extent::Speed);
        Ok(moved.map(|metric| Observation::caveat(None, Some(metric), caveat.clone())).collect())
    }

    /// The number of strata that its blocks take in turn.
    pub fn strata(&self) -> usize {
        if self.layouts.is_some() { STRATA } else { 1 }
    }

    /// Takes on `layouts`. Inside the result is whether the first of them is as it was meant to be, and `works`.
    fn try_first(
        &mut self,
        layouts: Result<Layouts>,
        mut works: impl FnMut(&Draw) -> Result<()>,
    ) -> Result<Result<()>> {
        let first = layouts.and_then(|layouts| {
            let layouts = self.layouts.insert(layouts);
            let paths = layouts.make(&[0])?.remove(0);
            layouts.check(0, &paths)?;
            self.ready.insert(0, paths);
            self.draw(Block(0))
        });
        match first {
            Ok(draw) => Ok(unless_sporadic(|| works(&draw))?.context("the relinked executable does not run")),
            Err(error) => Ok(Err(error)),
        }
    }

    fn read_layouts(&self) -> Result<Layouts> {
        let records = Sides::try_new(|side| self.sides[side].link.as_ref().context("its link command is not known"))?;
        Layouts::new(records, self.sides.map(|side| side.path.as_path()), Sides::new(|side| self.stem(side)), self.seed)
    }

    fn stem(&self, side: Side) -> PathBuf {
        format!("{}{COPY_MARK}{}", self.sides[side].path.display(), side as usize).into()
    }

    pub fn draw(&mut self, block @ Block(number): Block) -> Result<Draw> {
        let mut sides = self.sides.clone();
        if let Some(layouts) = &self.layouts {
            if !self.ready.contains_key(&number) {
                // Each stratum has one pair of files.
                let numbers: Vec<usize> = (number..number + (process::system::cores() / 2).clamp(1, STRATA)).collect();
                let started = Instant::now();
                self.ready.retain(|earlier, _| numbers.iter().all(|number| number % STRATA != earlier % STRATA));
                self.ready.extend(numbers.iter().copied().zip(layouts.make(&numbers)?));
                self.laying_out += started.elapsed();
            }
            sides = Sides::new(|side| self.sides[side].at(&self.ready[&number][side]));
        }
        let launch = *self.launches.entry(block).and_modify(|launches| *launches += 1).or_insert(0);
        let mut rng = Rng::with_seed(digest::of(&(self.seed, block, launch)));
        // glibc puts thread-locals after a spare room of this size, which is 512 bytes by default.
        let room = format!("glibc.rtld.optional_static_tls={}", 512 + rng.usize(..PAGE as usize));
        Side::BOTH.into_iter().for_each(|side| sides[side].prepend("GLIBC_TUNABLES", &room));
        // Python would draw a seed for each process, which moves the time of a dict and the order of a set.
        let hash_seed = digest::of(&rng.get_seed()) as u32 | 1;
        for side in Side::BOTH {
            sides[side].environment.entry("PYTHONHASHSEED".into()).or_insert(hash_seed.to_string().into());
        }
        level_stacks(&mut sides, rng.usize(..PAGE as usize));
        // It alternates from block to block, within each stratum, and within a block.
        let first = Side::BOTH[(number + number / STRATA + launch) % 2];
        Ok(Draw { sides, heap_seed: rng.u64(1 << 62..1 << 63), first, rng })
    }

    /// A draw for executables that have no probe to stir their heap. A preloaded library does it, where there is one.
    pub fn draw_stirred(&mut self, block: Block, scratch: &Path) -> Result<Draw> {
        let mut draw = self.draw(block)?;
        let Ok(library) = Library::Stir.install(scratch) else { return Ok(draw) };
        for side in Side::BOTH {
            draw.sides[side].preload(&library);
            draw.sides[side].set("FLAGCOST_STIR", draw.heap_seed.to_string());
        }
        level_stacks(&mut draw.sides, draw.rng.usize(..PAGE as usize));
        Ok(draw)
    }

    /// The sides for counting: the same in every run, and without the debug information that Valgrind can die on.
    pub fn for_counting(&self, scratch: &Path) -> Sides<Executable> {
        let relinked = self
            .layouts
            .as_ref()
            .map(Layouts::plain)
            .or_else(|| self.read_layouts().ok().map(|layouts| layouts.plain()));
        let mut sides = Sides::new(|side| {
            let path = relinked
                .as_ref()
                .map(|paths| paths[side].clone())
                .or_else(|| without_debug_information(&self.sides[side], side, scratch));
            self.sides[side].at(&path.unwrap_or_else(|| self.sides[side].path.clone()))
        });
        level_stacks(&mut sides, 0);
        sides
    }
}

/// A copy, if the executable has debug information and objcopy can remove it.
fn without_debug_information(executable: &Executable, side: Side, scratch: &Path) -> Option<PathBuf> {
    let [has_any, needs_its_place] =
        [".debug_info", "$ORIGIN"].map(|text| layout::binary::holds(&executable.path, text));
    let objcopy = executable::on_path("objcopy").filter(|_| has_any && !needs_its_place)?;
    let copy = scratch.join(format!("{}{COPY_MARK}{}", executable.path.file_name()?.display(), side as usize));
    process::read(Command::new(objcopy).arg("--strip-debug").arg(&executable.path).arg(&copy)).ok().map(|_| copy)
}

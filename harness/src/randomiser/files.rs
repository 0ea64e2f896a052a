//! The files that hold the work's machine code, paired across the sides, and the layouts of each pair.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use flagcost_reports::model::{Side, Sides};
use layout::link::Record;
use layout::{Layouts, STRATA};

use super::in_place::InPlace;
use crate::executable::{Executable, Product};

/// One program or library on both sides, or on the one that has it.
#[derive(Clone)]
pub struct Pair {
    pub paths: Sides<Option<PathBuf>>,
    links: Sides<Option<Record>>,
    /// Whether it is what flagcost starts, and not what that loads or starts in turn.
    pub is_started: bool,
    /// Whether flagcost built it, to code that is not the same on both sides.
    pub is_built_apart: bool,
}

/// A pair that gets a fresh layout for each block.
pub struct LaidOut {
    pub pair: Pair,
    layouts: Layouts,
    /// The last layout that was made in each stratum, by number.
    ready: HashMap<usize, Sides<PathBuf>>,
}

/// The executables themselves, and then their other products. A flag may rename one, so those left over are paired too.
pub fn pairs(sides: &Sides<Executable>) -> Vec<Pair> {
    let are_apart = |products: Sides<Option<&Product>>| products.off.map(|it| it.code) != products.on.map(|it| it.code);
    let is_itself = |side: Side, it: &Product| same_file::is_same_file(&it.path, &sides[side].path).unwrap_or(false);
    let mut pairs = vec![Pair {
        paths: sides.map(|side| Some(side.path.clone())),
        links: sides.map(|side| side.link.clone()),
        is_started: true,
        is_built_apart: are_apart(Sides::new(|side| sides[side].products.iter().find(|it| is_itself(side, it)))),
    }];
    let others = |side: Side| sides[side].products.iter().filter(move |it| !is_itself(side, it));
    let mut unpaired: Vec<&Product> = others(Side::On).collect();
    let mut take = |is_it: &dyn Fn(&&Product) -> bool| unpaired.iter().position(is_it).map(|at| unpaired.remove(at));
    let namesake = |off: &Product| take(&|on| on.path.file_name() == off.path.file_name());
    let partners: Vec<Option<&Product>> = others(Side::Off).map(namesake).collect();
    let partners: Vec<_> = partners.into_iter().map(|on| on.or_else(|| take(&|_| true))).collect();
    let found = others(Side::Off).map(Some).zip(partners).chain(unpaired.into_iter().map(|on| (None, Some(on))));
    pairs.extend(found.map(|(off, on)| Sides { off, on }).map(|products| Pair {
        paths: products.map(|product| product.map(|product| product.path.clone())),
        links: products.map(|product| product.and_then(|product| product.link.clone())),
        is_started: false,
        is_built_apart: are_apart(products),
    }));
    pairs
}

impl Pair {
    /// The side whose file serves `side`. One that is alone is matched with itself.
    fn serving(&self, side: Side) -> Side {
        if self.paths[side].is_some() { side } else { side.other() }
    }

    fn path(&self, side: Side) -> &Path {
        self.paths[self.serving(side)].as_deref().unwrap_or(Path::new(""))
    }

    pub fn name(&self) -> String {
        self.path(Side::On).file_name().unwrap_or_default().display().to_string()
    }

    /// Links it again. The new files have `mark` in their names. They go into `folder`, unless it is started.
    pub fn relinked(&self, folder: &Path, mark: &str, seed: u64) -> Result<LaidOut> {
        let records = Sides::try_new(|side| self.links[self.serving(side)].as_ref().context("its link is not known"))?;
        std::fs::create_dir_all(folder)?;
        // A program may look for other files beside itself.
        let stem = |side: Side| {
            let start = if self.is_started { self.path(side).to_owned() } else { folder.join(self.name()) };
            format!("{}{mark}{}", start.display(), side as usize).into()
        };
        let layouts = Layouts::new(records, Sides::new(|side| self.path(side)), Sides::new(stem), seed)?;
        Ok(LaidOut { pair: self.clone(), layouts, ready: HashMap::new() })
    }
}

impl LaidOut {
    /// Itself, once its first layout is as it was meant to be. If moving sections does not give that, linking may.
    pub fn checked(mut self) -> Result<LaidOut> {
        match self.layout(0).and_then(|paths| self.layouts.check(0, &paths)) {
            Err(error) if self.moves() => self.by_linking(&error).checked(),
            checked => checked.map(|()| self),
        }
    }

    pub fn moves(&self) -> bool {
        self.layouts.moves()
    }

    /// The same layouts, each made by the linker because of `error`.
    pub fn by_linking(self, error: &anyhow::Error) -> LaidOut {
        log::info!("{} is linked for each layout after all: {error:#}", self.pair.name());
        LaidOut { layouts: self.layouts.by_linking(), ready: HashMap::new(), ..self }
    }

    /// The files of the layout with this number.
    pub fn layout(&mut self, number: usize) -> Result<Sides<PathBuf>> {
        if !self.ready.contains_key(&number) {
            // Each stratum has one pair of files.
            let numbers: Vec<usize> = (number..number + (process::system::cores() / 2).clamp(1, STRATA)).collect();
            self.ready.retain(|earlier, _| numbers.iter().all(|number| number % STRATA != earlier % STRATA));
            self.ready.extend(numbers.iter().copied().zip(self.layouts.make(&numbers)?));
        }
        Ok(self.ready[&number].clone())
    }

    /// The files in their usual order, without debug information.
    pub fn plain(&self) -> Sides<PathBuf> {
        self.layouts.plain()
    }

    /// Makes the `sides` run these `files` of it.
    pub fn give(&self, files: &Sides<PathBuf>, sides: &mut Sides<Executable>) -> Result<()> {
        for side in Side::BOTH {
            match &self.pair.paths[side] {
                _ if self.pair.is_started => sides[side] = sides[side].at(&files[side]),
                Some(path) => sides[side].in_place.push(Arc::new(InPlace::new(path, &files[side])?)),
                None => {}
            }
        }
        Ok(())
    }
}

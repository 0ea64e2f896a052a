//! Reads the call stacks that the heap library wrote, and names each by the project's own function that asked.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use layout::binary::symbols::{Functions, crate_of};

use crate::executable::Executable;
use crate::instruments::attribution::{self, Amounts};

/// The starts of the names of functions that only pass an allocation on.
const PLUMBING: [&str; 9] =
    ["alloc::", "core::", "std::", "hashbrown::", "__rust", "__rdl", "__wrap_", "operator new", "__gnu_cxx::"];

const OUTSIDE: &str = "code outside the project";

/// Bytes by function.
#[derive(Default)]
pub struct Sites {
    pub allocated: Amounts,
    /// Those that are not freed yet.
    pub live: Amounts,
}

fn is_plumbing(name: &str) -> bool {
    let name = name.trim_start_matches('<').trim_start_matches("T as ").trim_start_matches("void ");
    PLUMBING.iter().any(|start| name.starts_with(start)) || name.contains("GlobalAlloc") || name.contains(" as alloc::")
}

impl Sites {
    /// Reads and removes the files beside the `totals` of `executable`.
    pub(super) fn take(totals: &Path, executable: &Executable) -> Result<Sites> {
        let own = executable.products.iter().map(|product| &product.path).chain([&executable.path]);
        let own: Vec<&PathBuf> = own.collect();
        let (mut sites, mut files) = (Sites::default(), HashMap::new());
        let mut name = |frame: &str| {
            let (address, file) = frame.split_once(' ')?;
            let read = || {
                let file = executable.directory.join(file);
                own.iter()
                    .any(|own| same_file::is_same_file(own, &file).unwrap_or(false))
                    .then(|| Functions::read(&file).ok())?
            };
            files.entry(file.to_owned()).or_insert_with(read).as_ref()?.at(address.parse().ok()?)
        };
        let beside = std::fs::read_dir(totals.with_file_name(""))?.flatten().map(|entry| entry.path());
        for file in beside.filter(|file| file.extension().is_some() && file.with_extension("") == totals) {
            for line in String::from_utf8_lossy(&std::fs::read(&file)?).lines() {
                let mut fields = line.split('\t');
                let [allocated, live] = [(); 2].map(|()| fields.next().and_then(|it| it.parse().ok()).unwrap_or(0.0));
                let names: Vec<String> = fields.filter_map(&mut name).filter(|name| !is_plumbing(name)).collect();
                let is_own = |name: &&String| crate_of(name).is_some_and(|it| executable.project.crates.contains(it));
                let site = names.iter().find(is_own).or(names.first()).cloned();
                let site = site.map_or(OUTSIDE.into(), attribution::shown);
                *sites.allocated.entry(site.clone()).or_default() += allocated;
                *sites.live.entry(site).or_default() += live;
            }
            std::fs::remove_file(file)?;
        }
        Ok(sites)
    }

    /// The allocated bytes, with those of `all` for whose call stacks the library had no room.
    pub fn allocated_of(&self, all: f64) -> Amounts {
        let (mut allocated, rest) = (self.allocated.clone(), all - attribution::total(&self.allocated));
        if rest > 0.0 {
            *allocated.entry(OUTSIDE.into()).or_default() += rest;
        }
        allocated
    }

    /// For one of this many `iterations`.
    pub fn each(&self, iterations: f64) -> Sites {
        Sites {
            allocated: attribution::divided(&self.allocated, iterations),
            live: attribution::divided(&self.live, iterations),
        }
    }
}

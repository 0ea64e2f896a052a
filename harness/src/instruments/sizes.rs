//! The metrics that are read from files and need no run: code size and type sizes.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use flagcost_reports::model::{Caveat, CodeSize, Metric, Sides};

use super::attribution;
use crate::build::{Described, Shipped};
use crate::observation::Observation;
use crate::plan::budget::Budgets;
use layout::binary::sizes::Sizes;
use layout::binary::types;

/// Counts each product that both sides have, and says where its bytes changed.
pub fn code_size(shipped: &Sides<Shipped>) -> Result<Vec<Observation>> {
    let mut observed = Vec::new();
    for name in shipped.on.products.keys().filter(|name| shipped.off.products.contains_key(*name)) {
        let sizes = Sides::try_new(|side| -> Result<Sizes> {
            let mut sizes = Sizes::default();
            shipped[side].products[name].iter().try_for_each(|file| sizes.add(file))?;
            Ok(sizes)
        })?;
        ensure!(
            sizes.off.total() + sizes.on.total() > 0.0,
            "{name} has no machine code of its own, as all of it is generic or inlined. Measure a program that uses it"
        );
        observed.push(Observation::count(name, Metric::CodeSize, sizes.map(Sizes::total)));
        if shipped.on.unlinked {
            observed.push(Observation::caveat(Some(name), Some(Metric::CodeSize), Caveat::Unlinked));
        }
        let changed = |amounts: fn(&Sizes) -> &attribution::Amounts| {
            attribution::changed(&sizes.map(|sizes| amounts(sizes).clone()))
        };
        let breakdown = CodeSize {
            target: name.clone(),
            sections: changed(|sizes| &sizes.sections),
            crates: changed(|sizes| &sizes.crates),
            functions: changed(|sizes| &sizes.symbols),
            added_crates: shipped.on.crates.difference(&shipped.off.crates).cloned().collect(),
        };
        if !breakdown.sections.is_empty() || !breakdown.added_crates.is_empty() {
            observed.push(Observation::CodeSize(breakdown));
        }
    }
    ensure!(!observed.is_empty(), "the sides have no program or library in common");
    Ok(observed)
}

/// Counts every type that both sides have with different sizes, or that a budget names. If there is none, one row says so.
pub fn type_sizes(described: &Sides<Described>, budgets: &Budgets) -> Result<Vec<Observation>> {
    let sizes = Sides::try_new(|side| -> Result<BTreeMap<String, f64>> {
        let mut sizes = BTreeMap::new();
        described[side]
            .files
            .iter()
            .try_for_each(|file| types::add_sizes(file, &described[side].crates, &mut sizes))?;
        Ok(sizes)
    })?;
    let shared: Vec<(&String, Sides<f64>)> = sizes
        .off
        .iter()
        .filter_map(|(name, off)| Some((name, Sides { off: *off, on: *sizes.on.get(name)? })))
        .collect();
    ensure!(!shared.is_empty(), "the debug information shows no type of the project's own on both sides");
    let shown =
        shared.iter().filter(|(name, sizes)| sizes.off != sizes.on || budgets.singles_out(&Metric::TypeSize, name));
    let mut observed: Vec<_> = shown.map(|(name, sizes)| Observation::count(name, Metric::TypeSize, *sizes)).collect();
    if observed.is_empty() {
        let totals = Sides::new(|side| shared.iter().map(|(_, sizes)| sizes[side]).sum());
        observed.push(Observation::count("(all types)", Metric::TypeSize, totals));
    }
    Ok(observed)
}

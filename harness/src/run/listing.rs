//! Runs what was built for the first time: to list its benchmarks, and to see that each side is what it should be.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use flagcost_reports::model::{Claim, Instrument, Metric, Side, Sides, on_side};
use layout::digest;

use super::Context;
use super::comparison::Underway;
use super::target::Target;
use crate::build::used::Witnessed;
use crate::build::{self, Built, reach};
use crate::executable::{Executable, Role, Used};
use crate::fault::{OnSide, unless_sporadic};
use crate::harnesses::{Harness, Settings};
use crate::home::Home;
use crate::instruments::witness::Witness;
use crate::plan::{Plan, Source};
use crate::progress;

impl Underway<'_> {
    /// Gives each revision the data that git ignores, but for what a first run of its own makes.
    pub(super) fn complete_revisions(&mut self, context: &mut Context<'_>, built: &Sides<Built>) -> Result<()> {
        for side in Side::BOTH {
            let lacks_data = context.builder.lacks_data(self.plan, side)?;
            for executable in built[side].executables.iter().filter(|_| lacks_data) {
                progress::stage(&format!("trying {} without the data that git ignores", executable.name));
                let sides = Sides::new(|_| executable.clone());
                let harness = Harness::choose(&sides, self.plan.criteria.harness.as_deref());
                let list = || {
                    let listing = harness.open(sides.clone(), 0, settings(self.plan, context.home)?).list(side)?;
                    listing.faults.into_iter().next().map_or(Ok(()), |fault| Err(fault.into()))
                };
                // It may well fail every time without the data, and is listed again with it.
                let _ = unless_sporadic(list).on_side(side)?;
            }
            let note = context.builder.give_data(self.plan, side)?;
            judge::gate::add_new(&mut self.base.notes, Vec::from_iter(note));
        }
        Ok(())
    }

    /// The target for one executable, with its benchmarks listed.
    pub(super) fn list(
        &mut self,
        context: &mut Context<'_>,
        built: &Sides<Built>,
        sides: Sides<Option<&Executable>>,
        places: &mut dyn Iterator<Item = bool>,
    ) -> Result<Option<Target>> {
        let (plan, Some(present)) = (self.plan, sides.on.or(sides.off)) else { return Ok(None) };
        progress::stage(&format!("listing {}", present.name));
        // An executable that one side lacks stands in for it, so that the other side gets layouts too. It is never run.
        let executables = sides.map(|side| side.unwrap_or(present).clone());
        let is_identical = sides.off.is_some()
            && sides.on.is_some()
            && self.may_skip_timing()
            && build::identical::are(plan, built, &executables);
        let harness = Harness::choose(&executables, plan.criteria.harness.as_deref());
        let watch = reach::OwnFiles::watch(plan, built, &executables);
        let seed = digest::of(&(context.folder.results.run.seed, &plan.name, self.targets.len()));
        let open = |harness: &Harness| Ok(harness.open(executables.clone(), seed, settings(plan, context.home)?));
        // What cargo builds from the working tree is one file, unless it has libraries.
        let is_command = plan.work.programs.iter().any(|program| matches!(program.source, Source::Command(_)));
        let has_libraries = || Side::BOTH.into_iter().any(|side| built[side].libraries().next().is_some());
        let needs_witness = is_command || plan.sides.off.revision.is_some() || has_libraries();
        let witnesses =
            Sides::try_new(|_| if needs_witness { Witness::new(&context.home.scratch()?) } else { Ok(None) })?;
        let mut target = Target::listed(
            &present.name,
            harness,
            open,
            sides.map(Option::is_some),
            witnesses.map(Option::as_ref),
            &plan.criteria,
            places,
        )?;
        // From here on, flagcost reads the sides' files itself.
        let unused = watch.and_then(reach::OwnFiles::unused);
        let used = Sides::try_new(|side| {
            witnesses[side].as_ref().map_or(Ok(Used::default()), |it| it.used(&executables[side]))
        })?;
        target.products = Sides::new(|side| {
            // What stands in for a missing executable is the other side's.
            let side = if sides[side].is_some() { side } else { side.other() };
            built[side].products(&executables[side], witnesses[side].as_ref().map(|_| &used[side]))
        });
        let counts_heap = target.harness.into_iter().flat_map(|harness| harness.instruments).any(|instrument| {
            matches!(instrument, Instrument::Heap | Instrument::Retention)
                && !plan.criteria.metrics.read_by(*instrument).is_empty()
        });
        for side in
            Side::BOTH.into_iter().filter(|_| counts_heap && cfg!(target_os = "linux") && target.inventory.shared() > 0)
        {
            if built[side].replaces_allocator(&executables[side]) {
                progress::stage(&format!("building {} to count its allocations", self.base.side(side)));
                target.for_heap[side] = context.builder.for_heap(plan, side, &executables[side])?;
            }
        }
        let has_run = target.inventory.shared() > 0 && target.record.failures.is_empty();
        let doubt = || Witnessed { plan, built, executables: &executables, used: &used }.doubt();
        let doubt = has_run.then(|| unused.or_else(doubt)).flatten();
        self.base.proofs.push(Claim::SidesDiffered.of(&target.name, doubt));
        log::info!(
            "{} has {} benchmarks on both sides; identical: {is_identical}",
            target.name,
            target.inventory.shared()
        );
        Ok(Some(Target { is_identical, ..target }))
    }

    /// The listing gives identical sides a time, and nothing else that comes from blocks.
    fn may_skip_timing(&self) -> bool {
        let metrics = &self.plan.criteria.metrics;
        metrics.wants(&Metric::Time)
            && metrics.named.iter().all(|metric| *metric == Metric::Time || !super::is_in_blocks(metric))
    }

    /// Says which targets give no row, and fails if none gives any.
    pub(super) fn name_what_has_no_benchmarks(&mut self) -> Result<()> {
        let criteria = &self.plan.criteria;
        let listed = || self.targets.iter().filter_map(|target| Some((target, target.harness?)));
        let has_reason = |target: &Target| !target.record.failures.is_empty() || !target.record.unavailable.is_empty();
        if listed().all(|(target, _)| target.inventory.shared() == 0 && !has_reason(target)) {
            bail!(match &criteria.filter {
                _ if listed().any(|(target, _)| !target.inventory.one_sided.is_empty()) => {
                    "no benchmark exists on both sides: do all require the flag? Add one that builds with it off and on".into()
                }
                Some(filter) => {
                    let names = listed().flat_map(|(target, _)| &target.inventory.filtered_out);
                    let examples = names.take(3).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
                    let examples = if examples.is_empty() { examples } else { format!(". Names look like {examples}") };
                    format!("no benchmark matches `{filter}`{examples}. See all names with `cargo flagcost list`")
                }
                None => "there are no benchmarks to measure. Check that the bench targets register some, and that --metrics suits them".to_owned(),
            });
        }
        let mut filtered = Vec::new();
        for (target, harness) in listed() {
            let is_wanted =
                harness.instruments.iter().any(|instrument| !criteria.metrics.read_by(*instrument).is_empty());
            match &criteria.filter {
                _ if target.inventory.shared() + target.inventory.one_sided.len() > 0 || has_reason(target) => {}
                _ if !is_wanted => self.base.warnings.push(format!(
                    "{} was not measured: {} gives none of the metrics that were asked for.",
                    target.name, harness.name
                )),
                Some(_) => filtered.push(target.name.as_str()),
                None => self
                    .base
                    .warnings
                    .push(format!("{} was not measured: it registers no benchmark on either side.", target.name)),
            }
        }
        self.base
            .notes
            .extend((!filtered.is_empty()).then(|| format!("The filter leaves nothing of {}.", filtered.join(", "))));
        Ok(())
    }
}

pub fn settings(plan: &Plan, home: &Home) -> Result<Settings> {
    Ok(Settings {
        criteria: plan.criteria.clone(),
        instruments: &[],
        has_one_build: plan.sides.off.at_build_time() == plan.sides.on.at_build_time()
            || (plan.build.command.is_none() && !crate::build::uses_cargo(plan)),
        scratch: home.scratch()?,
        tools: home.cache("tools")?,
        offline: plan.build.offline,
        one_codegen_unit: plan.build.codegen_units == Some(1),
        on_side: Sides::new(|side| on_side(plan.labels().as_ref(), side)),
    })
}

/// The sides' executables, matched by name.
pub(super) fn pairs(built: &Sides<Built>) -> Vec<Sides<Option<&Executable>>> {
    let key = |executable: &Executable| (executable.role == Role::Bench, executable.name.clone());
    let mut seen = BTreeSet::new();
    let keys =
        built.on.executables.iter().chain(&built.off.executables).map(key).filter(|key| seen.insert(key.clone()));
    keys.map(|wanted| built.map(|built| built.executables.iter().find(|executable| key(executable) == wanted)))
        .collect()
}

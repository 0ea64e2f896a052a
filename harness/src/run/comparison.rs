//! One comparison from start to end: build, survey, count, time, explain.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Result, bail};
use flagcost_reports::model::{Comparison, Metric, OneSided, Side, Sides, Unavailable};

use super::assembly::assemble;
use super::target::Target;
use super::terms::Terms;
use super::{Context, explain, rounds, statics};
use crate::build::{self, Built};
use crate::executable::{Executable, Role};
use crate::fault::{Fault, OnSide};
use crate::harnesses::{self, Findings, Listed, Settings};
use crate::home::Home;
use crate::plan::Plan;
use crate::stats::Alpha;
use crate::{binary, digest, process};

/// Makes the comparison with this index, and saves it. Only a failure to save is an error.
pub fn compare(context: &mut Context<'_>, plan: &Plan, index: usize) -> Result<()> {
    let count = context.job.plans.len();
    context.progress.subject =
        if count > 1 { format!("[{}/{count}] {}: ", index + 1, plan.name) } else { format!("{}: ", plan.name) };
    let sides = Sides::new(|side| plan.sides[side].describe(&plan.sides[side.other()]));
    let mut work = Work {
        plan,
        index,
        base: Comparison { flag: plan.name.clone(), sides, ..Comparison::default() },
        targets: Vec::new(),
    };
    let ended = work.run(context);
    let mut comparison = work.assemble(context.rate);
    match ended {
        Ok(()) => comparison.verdict = super::outcome(&comparison),
        Err(_) if process::interrupted() => {}
        Err(error) => comparison.failed.insert(0, Fault::from_error(error).0),
    }
    work.save_samples(context)?;
    context.folder.save(index, comparison)
}

struct Work<'a> {
    plan: &'a Plan,
    index: usize,
    /// The comparison without what its targets hold.
    base: Comparison,
    targets: Vec<Target>,
}

impl Work<'_> {
    fn run(&mut self, context: &mut Context<'_>) -> Result<()> {
        let plan = self.plan;
        if plan.may_be_new && !context.builder.has_flag(plan, Side::Off)? {
            self.base
                .notes
                .push("The flag or its package is new, so the earlier revision has nothing to compare with.".into());
            return Ok(());
        }
        let built = self.build(context)?;
        // The whole comparison has one place in the shards' rotation, and each benchmark has one after it.
        let shard = context.job.shard.as_ref();
        let mut places = (self.index..).map(|place| shard.is_none_or(|shard| place % shard.count == shard.index - 1));
        if places.next() == Some(true) {
            let (target, code_size) = statics::measure(context, plan)?;
            self.base.code_size = code_size;
            self.targets.push(target);
        }

        let started = Instant::now();
        let mut shared = 0;
        if needs_running(plan) {
            for sides in pairs(&built) {
                shared += self.survey(context, sides, &mut places)?;
            }
            if shared == 0
                && self.targets.iter().all(|target| {
                    target.found.failed.is_empty()
                        && target.found.unavailable.keys().all(|(metric, _)| *metric != Metric::Instructions)
                })
            {
                bail!(nothing_to_compare(plan, !self.base.one_sided.is_empty()));
            }
        }
        for target in &mut self.targets {
            context.progress.show(&format!("preparing and counting {}", target.name));
            target.prepare()?;
        }
        self.time(context)?;
        self.explain(context)?;
        self.base.measuring_seconds = started.elapsed().as_secs_f64();
        if shard.is_some() {
            return Ok(());
        }
        let Comparison { rows, failed, unavailable, .. } = self.assemble(context.rate);
        let is_missing = |metric: &&Metric| {
            !rows.iter().any(|row| row.metric == **metric) && !unavailable.iter().any(|entry| entry.metric == **metric)
        };
        let missing = |metric: &Metric| Unavailable {
            metric: metric.clone(),
            reason: "nothing that was measured has it".into(),
            benchmarks: Vec::new(),
        };
        self.base
            .unavailable
            .extend(plan.criteria.metrics.named.iter().filter(|_| failed.is_empty()).filter(is_missing).map(missing));
        if rows.is_empty() && failed.is_empty() {
            bail!(
                "nothing was measured: none of the metrics can be had here. Run `cargo flagcost doctor`, or choose other --metrics"
            );
        }
        Ok(())
    }

    fn build(&mut self, context: &mut Context<'_>) -> Result<Sides<Built>> {
        let plan = self.plan;
        let built = Sides::try_new(|side| -> Result<Built> {
            context.progress.show(&format!("building with the flag {side}"));
            // Sizes and build times need no benchmark, so a crate without any can still be measured.
            let runs = needs_running(plan) || !build::uses_cargo(plan);
            let built = if runs { context.builder.side(plan, side) } else { context.builder.as_shipped(plan, side) }
                .on_side(side)?;
            context.folder.add_log(&plan.name, side, &built.log)?;
            Ok(built)
        })?;
        self.base.commands = [built.off.commands.clone(), built.on.commands.clone()].concat();
        self.base.commands.dedup();
        self.base.features = build::differences(built.map(|built| &built.units));
        if plan.build.command.as_ref().is_some_and(|command| command.contains("{flag}"))
            && built.off.folder != built.on.folder
        {
            let code = built.map(|built| binary::code_digests(&built.folder));
            if !code.off.is_empty() && code.off == code.on {
                self.base
                    .warnings
                    .push("The two sides' executables are identical. That usually means a misspelt option.".into());
            }
        }
        Ok(built)
    }

    /// Adds the target for one executable, and returns how many benchmarks both sides have.
    fn survey(
        &mut self,
        context: &mut Context<'_>,
        sides: Sides<Option<&Executable>>,
        places: &mut impl Iterator<Item = bool>,
    ) -> Result<usize> {
        // An executable that one side lacks stands in for both, to be listed and timed.
        let Some(present) = sides.on.or(sides.off) else { return Ok(0) };
        context.progress.show(&format!("listing {}", present.name));
        let settings =
            settings(self.plan, context.home, digest::of(&(context.job.seed, self.index, self.targets.len())))?;
        let mut found = Findings::default();
        let runner = harnesses::open(sides.map(|side| side.unwrap_or(present).clone()), settings, &mut found)?;
        let mut target = Target::new(&present.name, Some(runner), found);
        let mut listed: Sides<Vec<Listed>> = target.attempt(|runner, found| runner.survey(found))?.unwrap_or_default();
        for side in Side::BOTH.into_iter().filter(|side| sides[*side].is_none()) {
            listed[side].clear();
            target.found.failed.retain(|failure| failure.side != Some(side));
            target.found.failed.iter_mut().for_each(|failure| failure.side = Some(side.other()));
        }
        let names = listed.map(|listed| listed.iter().map(|benchmark| &benchmark.name).collect::<BTreeSet<_>>());
        for side in Side::BOTH {
            // A side that died early may have benchmarks that it never got to.
            let other_is_cut_short = target
                .found
                .failed
                .iter()
                .any(|failure| failure.benchmark.is_none() && failure.side == Some(side.other()));
            let alone = listed[side]
                .iter()
                .filter(|benchmark| !names[side.other()].contains(&benchmark.name) && !other_is_cut_short);
            self.base.one_sided.extend(alone.map(|Listed { name, time }| OneSided {
                target: present.name.clone(),
                benchmark: name.clone(),
                side,
                time: *time,
            }));
        }
        let shared: Vec<&String> =
            listed.off.iter().map(|benchmark| &benchmark.name).filter(|name| names.on.contains(name)).collect();
        target.benchmarks =
            shared.iter().zip(places).filter(|(_, is_ours)| *is_ours).map(|(name, _)| (*name).clone()).collect();
        self.targets.push(target);
        Ok(shared.len())
    }

    fn time(&mut self, context: &mut Context<'_>) -> Result<()> {
        let mut targets = std::mem::take(&mut self.targets);
        let mut saved_at = usize::MAX;
        let ended = rounds::settle(&mut targets, &self.plan.criteria, context.rate, |targets, status| {
            context.progress.show(&format!(
                "measuring, {} rows open, about {:.0} s to go",
                status.open_rows,
                status.remaining.as_secs_f64().ceil()
            ));
            if status.open_rows != saved_at {
                saved_at = status.open_rows;
                context.folder.save(self.index, assemble(&self.base, self.plan, targets, context.rate))?;
            }
            targets
                .iter_mut()
                .filter(|target| target.unsaved.len() > 2000)
                .try_for_each(|target| save_samples(context, &self.plan.name, target))
        });
        self.targets = targets;
        if self.targets.iter().any(Target::was_watched) {
            self.base.notes.push("Each benchmark was watched for rare costs for 0.25 s a side or more. A cost that starts later is unseen.".into());
        }
        ended
    }

    fn explain(&mut self, context: &mut Context<'_>) -> Result<()> {
        if !self.plan.criteria.metrics.wants(&Metric::Instructions) {
            return Ok(());
        }
        context.folder.save(self.index, self.assemble(context.rate))?;
        let terms = Terms::of(&self.targets, &self.plan.criteria, context.rate);
        for target in &mut self.targets {
            context.progress.show(&format!("sampling {}", target.name));
            explain::explain(target, &target.rows(terms))?;
            std::mem::take(&mut target.found.stacks)
                .iter()
                .try_for_each(|(benchmark, stacks)| context.folder.add_stacks(&self.plan.name, benchmark, stacks))?;
        }
        Ok(())
    }

    fn assemble(&self, rate: Alpha) -> Comparison {
        assemble(&self.base, self.plan, &self.targets, rate)
    }

    fn save_samples(&mut self, context: &mut Context<'_>) -> Result<()> {
        self.targets
            .iter_mut()
            .filter(|target| !target.unsaved.is_empty())
            .try_for_each(|target| save_samples(context, &self.plan.name, target))
    }
}

pub fn settings(plan: &Plan, home: &Home, seed: u64) -> Result<Settings> {
    Ok(Settings {
        criteria: plan.criteria.clone(),
        seed,
        scratch: home.scratch()?,
        tools: home.cache("tools")?,
        offline: plan.build.offline,
        one_codegen_unit: plan.build.codegen_units == Some(1),
        preloaded: [plan.sides.off.preload.clone(), plan.sides.on.preload.clone()].concat(),
    })
}

fn save_samples(context: &mut Context<'_>, flag: &str, target: &mut Target) -> Result<()> {
    context.folder.add_samples(flag, &target.name, &std::mem::take(&mut target.unsaved))
}

/// Whether any metric of the plan needs a benchmark or program to run.
fn needs_running(plan: &Plan) -> bool {
    let metrics = &plan.criteria.metrics;
    metrics.defaults
        || metrics.named.iter().any(|metric| !matches!(metric, Metric::CodeSize | Metric::TypeSize | Metric::BuildTime))
}

/// The sides' executables, matched by name.
fn pairs(built: &Sides<Built>) -> Vec<Sides<Option<&Executable>>> {
    let key = |executable: &Executable| (executable.role == Role::Bench, executable.name.clone());
    let mut seen = BTreeSet::new();
    let keys =
        built.on.executables.iter().chain(&built.off.executables).map(key).filter(|key| seen.insert(key.clone()));
    keys.map(|wanted| built.map(|built| built.executables.iter().find(|executable| key(executable) == wanted)))
        .collect()
}

fn nothing_to_compare(plan: &Plan, has_one_sided: bool) -> String {
    match &plan.criteria.filter {
        _ if has_one_sided => "no benchmark exists on both sides, so there is nothing to compare. Add one that builds with the flag off and on".into(),
        Some(filter) => format!("no benchmark matches `{filter}`. See their names with `cargo flagcost list`"),
        None => "there are no benchmarks to measure. Check that the bench targets register some, and that --metrics suits them".into(),
    }
}

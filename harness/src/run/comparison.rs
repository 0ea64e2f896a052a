//! One comparison from start to end: build, list, count, time, explain.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{Comparison, Metric, Row, Side, Sides, Stage};

use super::assembly::{all_rows, assemble};
use super::coverage::Tally;
use super::listing::pairs;
use super::target::Target;
use super::{Context, explain, places, settle, statics};
use crate::build::{self, Built, UntestedCfg, reach};
use crate::fault::{Fault, OnSide};
use crate::instruments::profile::Code;
use crate::instruments::profile::lines::Follower;
use crate::plan::Plan;
use crate::progress;

/// Results and samples are saved at most this often while rows settle, since a large run's take a while to write.
const SAVE_EVERY: Duration = Duration::from_secs(3);

/// Makes the comparison with this index, and saves it. Only a failure to save is an error.
pub fn compare(context: &mut Context<'_>, plan: &Plan, index: usize) -> Result<()> {
    let count = context.planned;
    progress::subject(&if count > 1 { format!("[{}/{count}] {}", index + 1, plan.name) } else { plan.name.clone() });
    let base = Comparison {
        flag: plan.name.clone(),
        sides: Sides::new(|side| plan.sides[side].describe(&plan.sides[side.other()])),
        labels: plan.labels(),
        named_metrics: plan.criteria.metrics.named.iter().cloned().collect(),
        revision: plan.sides.on.revision.clone(),
        ..Comparison::default()
    };
    let mut underway = Underway { plan, index, base, targets: Vec::new() };
    let stage = underway.run(context).unwrap_or_else(|error| {
        if process::interrupted() {
            return Stage::Unfinished;
        }
        underway.base.failed.push(Fault::from_error(error).0);
        Stage::Finished
    });
    let has_failed =
        !underway.base.failed.is_empty() || underway.targets.iter().any(|it| !it.record.failures.is_empty());
    if let (true, Err(full)) = (has_failed, process::system::check_room(context.home.path())) {
        underway.base.failed.insert(0, Fault::from_error(full).0);
    }
    underway.targets.iter_mut().try_for_each(|target| context.folder.add_samples(&plan.name, target))?;
    underway.save(context, stage)
}

/// A comparison that is being made.
pub(super) struct Underway<'a> {
    pub plan: &'a Plan,
    index: usize,
    /// The comparison without what its targets hold.
    pub base: Comparison,
    pub targets: Vec<Target>,
}

impl Underway<'_> {
    fn run(&mut self, context: &mut Context<'_>) -> Result<Stage> {
        let plan = self.plan;
        let has_sizes = statics::SIZES.iter().any(|metric| statics::is_built_for(plan, metric));
        let steps = &["first runs", "counts", "timing", "builds for sizes"][..3 + usize::from(has_sizes)];
        progress::ahead(steps);
        let Some(built) = self.build(context)? else {
            let note = "The flag or its package is new, so the earlier revision has nothing to compare with.";
            self.base.notes.push(note.into());
            return Ok(Stage::NewFlag);
        };
        // The whole comparison has one place in the shards' rotation, and each benchmark has one after it.
        let shard = context.folder.results.run.shard.clone();
        let mut places =
            (self.index..).map(|place| shard.as_ref().is_none_or(|shard| place % shard.count == shard.index - 1));
        let has_the_whole = places.next() == Some(true);
        let measure_statics = |context: &mut Context<'_>, targets: &mut Vec<Target>, metrics: &[Metric]| {
            let subject = statics::Subject { plan, built: &built, targets, is_ours: has_the_whole };
            statics::measure(context, subject, metrics).map(|target| targets.push(target))
        };

        progress::ahead(&steps[1..]);
        let started = Instant::now();
        if plan.criteria.metrics.need_running() {
            self.complete_revisions(context, &built)?;
            for sides in pairs(&built) {
                let target = self.list(context, &built, sides, &mut places)?;
                let times_one_sided = has_the_whole && plan.criteria.metrics.wants(&Metric::Time);
                self.targets.extend(target.map(|target| Target { times_one_sided, ..target }));
            }
            if self.base.proofs.iter().any(|proof| proof.missing.is_some()) {
                self.targets.clear();
                return Ok(Stage::Finished);
            }
            self.name_what_has_no_benchmarks()?;
            // A mistake that leaves nothing to run is not worth any further build.
            if self.targets.iter().any(|target| !target.record.failures.is_empty())
                && self.targets.iter().all(|target| target.working().is_empty())
            {
                return Ok(Stage::Finished);
            }
        }
        let listing = started.elapsed();
        // Its row has an interval, and so must have its share of the false alarms before others settle on theirs.
        measure_statics(context, &mut self.targets, &[Metric::BuildTime])?;
        progress::ahead(&steps[2..]);
        let started = Instant::now();
        for target in self.targets.iter_mut().filter(|target| target.harness.is_some()) {
            progress::stage(&format!("preparing and counting {}", target.name));
            target.prepare()?;
        }
        process::system::release_memory();
        progress::ahead(&steps[3..]);
        self.time(context)?;
        self.explain(context)?;
        self.base.measuring_seconds = (listing + started.elapsed()).as_secs_f64();
        // These may take builds of their own, which a mistake or a reader of the times should not have to wait for.
        self.save(context, Stage::Unfinished)?;
        progress::ahead(&[]);
        if let Some(so_far) = context.folder.results.comparisons.last().filter(|it| has_sizes && it.overall.is_some()) {
            progress::say(&format!("before sizes: {}", flagcost_reports::rows_in_brief(so_far)));
        }
        measure_statics(context, &mut self.targets, &statics::SIZES)?;
        Ok(Stage::Finished)
    }

    /// `None` if the flag is newer than the revision.
    fn build(&mut self, context: &mut Context<'_>) -> Result<Option<Sides<Built>>> {
        let plan = self.plan;
        if plan.may_be_new && !context.builder.has_flag(plan)? {
            return Ok(None);
        }
        let mut built: Sides<Built> = Sides::default();
        for side in Side::BOTH {
            progress::stage(&format!("building {}", self.base.side(side)));
            // Sizes and build times need no benchmark, so a crate without any can still be measured.
            let runs = plan.criteria.metrics.need_running() || !build::uses_cargo(plan);
            let may_be_new = plan.may_be_new && plan.sides[side].revision.is_some();
            built[side] =
                match if runs { context.builder.side(plan, side) } else { context.builder.as_shipped(plan, side) } {
                    Err(error) if may_be_new && error.is::<UntestedCfg>() => return Ok(None),
                    built => built.on_side(side)?,
                };
            context.folder.add_log(&plan.name, side, &built[side].log)?;
        }
        self.base.warnings.extend(reach::drop_unbuilt(&mut built)?);
        self.base.notes.extend(build::compiler::prove(plan, built.map(|built| &built.settings))?);
        self.base.commands = [built.off.commands.clone(), built.on.commands.clone()].concat();
        self.base.commands.dedup();
        // Against a side that has no target, every crate would seem to be the flag's.
        if !built.off.units.is_empty() && !built.on.units.is_empty() {
            self.base.features = build::differences(built.map(|built| &built.units));
        }
        self.base.notes.extend(built.off.notes.iter().cloned().chain(reach::left_out(&built)?));
        reach::variables(plan, &built.on)?;
        Ok(Some(built))
    }

    fn time(&mut self, context: &mut Context<'_>) -> Result<()> {
        let Underway { plan, index, base, targets } = self;
        let (mut saved, mut shown) = (Instant::now(), BTreeSet::new());
        progress::stage("measuring");
        let ended = settle::settle(targets, &plan.criteria, context.alpha, |targets, standing| {
            progress::standing(format!("{} still open", standing.open_rows), standing.left);
            let is_new = |row: &&Row| shown.insert((row.target.clone(), row.benchmark.clone(), row.metric.clone()));
            standing
                .settled
                .iter()
                .filter(is_new)
                .for_each(|row| progress::settled(&flagcost_reports::row_in_brief(row)));
            if saved.elapsed() > SAVE_EVERY {
                context
                    .folder
                    .save(*index, assemble(base, &plan.criteria, targets, context.alpha, Stage::Unfinished))?;
                targets.iter_mut().try_for_each(|target| context.folder.add_samples(&plan.name, target))?;
                saved = Instant::now();
            }
            Ok(())
        });
        let watched: usize = targets.iter().map(|target| target.watched.len()).sum();
        let seconds = targets.iter().map(|target| target.watches.time).sum::<Duration>().as_secs_f64();
        base.notes.extend((watched > 0).then(|| {
            format!("Watching for rare and late costs took {seconds:.0} s. Benchmarks that were not proved steady: {watched}.")
        }));
        ended
    }

    fn explain(&mut self, context: &mut Context<'_>) -> Result<()> {
        let rows = all_rows(&self.plan.criteria, &self.targets, context.alpha);
        self.targets.iter_mut().for_each(|target| explain::by_counters(target, &rows));
        if !self.plan.criteria.metrics.wants(&Metric::Instructions) {
            return Ok(());
        }
        self.save(context, Stage::Unfinished)?;
        progress::stage("explaining the changes");
        let mut tally = Tally::default();
        for target in &mut self.targets {
            explain::explain(target, &rows)?;
            let Some(sides) = target.runner.as_mut().and_then(|runner| runner.sides().cloned()) else { continue };
            let code = sides.map(Code::of);
            let rows: Vec<&Row> = rows.iter().filter(|row| row.target == target.name).collect();
            tally.add(target, &rows, &sides, &code);
            let mut follower = Follower::new(code.map(|code| code.project().root.as_path()));
            places::add_lines(&mut target.record, &rows, &code, &mut follower);
            places::save_profiles(&mut target.record, &mut context.folder, &self.plan.name, &mut follower)?;
        }
        self.base.coverage = tally.finish();
        Ok(())
    }

    fn save(&self, context: &mut Context<'_>, stage: Stage) -> Result<()> {
        context.folder.save(self.index, assemble(&self.base, &self.plan.criteria, &self.targets, context.alpha, stage))
    }
}

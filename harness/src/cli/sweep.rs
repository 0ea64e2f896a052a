//! `sweep`: the job for several variants against one baseline.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use flagcost_reports::model::{RunKind, Shard, Side, Sides};

use super::arguments::Sweep;
use super::prices;
use super::request::Request;
use crate::build::workspace::{self, Workspace};
use crate::build::{self, revision};
use crate::commands::{Combination, Job};
use crate::plan::config::FILE_NAME;
use crate::plan::{Build, Flag, Plan};
use layout::digest;

/// The most comparisons in one sweep.
pub const MOST_VARIANTS: usize = 64;

pub fn job(arguments: &Sweep) -> Result<Job> {
    let request = Request::of(&arguments.common)?;
    let mut job =
        if arguments.all_features { prices::job(arguments, &request) } else { of_variants(arguments, &request) }?;
    job.shard = arguments.shard.map(|(index, count)| {
        let asked: Vec<_> =
            job.plans.iter().map(|plan| (&plan.name, &plan.sides, &plan.work, &plan.criteria)).collect();
        let build = Build { directory: PathBuf::new(), manifest_path: None, ..job.plans[0].build.clone() };
        let sources = revision::fingerprint(&job.plans[0].build.directory);
        Shard { index, count, plan: digest::stable(&(env!("CARGO_PKG_VERSION"), asked, build, sources)) }
    });
    Ok(job)
}

/// The features that the work's bench targets require. A baseline without them would have nothing to measure.
fn required_features(plan: &Plan, switched: &[String]) -> Result<Vec<String>> {
    let workspace = Workspace::load(&workspace::manifest(&plan.build)?)?;
    let package = workspace.package(plan.build.package.as_deref(), &Vec::from_iter(switched), &plan.work)?;
    let targets = workspace::bench_targets(package, plan.work.benches.as_deref())?;
    let is_required = |feature: &&String| {
        let mut required = targets.iter().flat_map(|target| &target.required_features);
        required.any(|required| build::turns_on(package, required, feature))
    };
    Ok(switched.iter().filter(is_required).cloned().collect())
}

fn of_variants(arguments: &Sweep, request: &Request) -> Result<Job> {
    let mut options = request.options(None);
    // At most one flag of an axis is on at a time.
    let mut axes: Vec<Vec<Flag>> = arguments
        .feature
        .iter()
        .cloned()
        .map(Flag::Feature)
        .chain(arguments.cfg.iter().cloned().map(Flag::Cfg))
        .map(|flag| vec![flag])
        .collect();
    for library in &arguments.preload {
        axes.push(vec![request.library(library)?]);
    }
    axes.extend(arguments.rustflags.iter().map(|flags| vec![Flag::Rustflags(flags.clone())]));
    let key = |setting: &String| setting.split('=').next().map(String::from);
    for settings in arguments.cargo_config.chunk_by(|a, b| key(a) == key(b)) {
        axes.push(settings.iter().map(|setting| Flag::CargoConfig(vec![setting.clone()])).collect());
    }
    for (name, values) in &arguments.env {
        let mut values: Vec<&str> = values.split(',').collect();
        if values.len() > 1 {
            options.environment.push((name.clone(), values.remove(0).into()));
        }
        axes.push(values.into_iter().map(|value| Flag::Env { name: name.clone(), value: value.into() }).collect());
    }
    if let Some(values) = &arguments.values {
        let (baseline, others) =
            values.split_once(',').context("--values takes two or more, of which the first is the baseline")?;
        axes.push(
            others.split(',').map(|value| Flag::Values(Sides { off: baseline.into(), on: value.into() })).collect(),
        );
    }

    let flags: Vec<&Flag> = axes.iter().flatten().collect();
    let name = |flag: &Flag| if let Flag::Values(values) = flag { values.on.clone() } else { flag.name() };
    let too_many =
        || anyhow!("a sweep has at most {MOST_VARIANTS} variants. Split it, or rule some out with `never-together`");
    let mut variants: Vec<Vec<&Flag>> = vec![Vec::new()];
    let mut notes = Vec::new();
    for axis in &axes {
        let bases = if arguments.combine { variants.clone() } else { vec![Vec::new()] };
        for variant in bases.iter().flat_map(|base| axis.iter().map(move |flag| [&base[..], &[flag]].concat())) {
            let is_called = |flag: &Flag, text: &String| {
                name(flag) == *text
                    || request.config.flags.iter().any(|listed| listed.flag == *flag && listed.name == *text)
            };
            let names: Vec<String> = variant.iter().map(|flag| name(flag)).collect();
            if request
                .config
                .never_together
                .iter()
                .any(|set| variant.iter().filter(|flag| set.iter().any(|text| is_called(flag, text))).count() > 1)
            {
                notes.push(format!("{} was skipped, as {FILE_NAME} rules it out.", names.join(" + ")));
            } else {
                variants.push(variant);
            }
            ensure!(variants.len() <= MOST_VARIANTS + 1, too_many());
        }
    }
    variants.remove(0);
    variants.sort_by_key(Vec::len);

    // A project that cannot be read says so when it is built.
    let plain = options.plan_one_side(&request.here);
    let required = if arguments.feature.is_empty() {
        Vec::new()
    } else {
        required_features(&plain, &arguments.feature).unwrap_or_default()
    };
    let is_left_alone = |flag: &Flag| matches!(flag, Flag::Feature(name) if required.contains(name));
    let plan = |variant: &Vec<&Flag>| {
        options.plan_variants(
            variant.iter().map(|flag| name(flag)).collect::<Vec<_>>().join(" + "),
            &request.here,
            |state, side| {
                flags
                    .iter()
                    .filter(|flag| variant.contains(flag) || !is_left_alone(flag))
                    .for_each(|flag| flag.apply(state, Side::Off));
                variant.iter().filter(|_| side == Side::On).for_each(|flag| flag.apply(state, Side::On));
            },
        )
    };
    let mut job = request.job(
        RunKind::Sweep,
        variants.iter().map(plan).collect::<Result<_>>()?,
        &arguments.common.criteria,
        &arguments.common.output,
    );
    let alone = |flag: &&Flag| variants.iter().position(|variant| variant[..] == [*flag]);
    let combination = |(together, variant): (usize, &Vec<&Flag>)| Combination {
        together,
        alone: variant.iter().filter_map(alone).collect(),
    };
    job.combinations = variants.iter().enumerate().filter(|(_, variant)| variant.len() > 1).map(combination).collect();
    job.notes = notes;
    Ok(job)
}

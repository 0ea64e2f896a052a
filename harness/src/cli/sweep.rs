//! `sweep`: the job for several variants against one baseline.

use anyhow::{Context, Result, anyhow, ensure};
use flagcost_reports::model::{RunKind, Side, Sides};

use super::arguments::Sweep;
use super::request::Request;
use crate::plan::Flag;
use crate::plan::config::FILE_NAME;
use crate::run::{Combination, Job};

/// The most comparisons in one sweep.
const MOST_VARIANTS: usize = 64;

pub fn job(arguments: &Sweep) -> Result<Job> {
    let request = Request::of(&arguments.common)?;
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

    let plan = |variant: &Vec<&Flag>| {
        options.plan_variants(
            variant.iter().map(|flag| name(flag)).collect::<Vec<_>>().join(" + "),
            &request.here,
            |state, side| {
                flags.iter().for_each(|flag| flag.apply(state, Side::Off));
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

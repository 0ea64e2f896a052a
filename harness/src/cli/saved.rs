//! The commands that work on saved files and measure nothing: `analyze`, `merge`, `report` and `clean`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use flagcost_reports::model::{Results, RunKind, Sides};

use super::arguments::{Analyze, Merge, Output, Project, Report};
use super::request::{Request, command_line};
use crate::build::workspace;
use crate::commands;
use crate::commands::analyze::Analysis;
use crate::home::{self, Home};
use crate::plan::options::Options;
use import::Hints;

pub fn analyze(arguments: &Analyze) -> Result<(Results, PathBuf)> {
    if arguments.file.join("results.json").is_file() {
        ensure!(arguments.on_file.is_none(), "a run's folder holds both sides already. Give it alone");
        let is_itself = |out: &PathBuf| out.canonicalize().ok() == arguments.file.canonicalize().ok();
        ensure!(
            !arguments.output.out.as_ref().is_some_and(is_itself),
            "that would replace the run's own results. Choose another --out"
        );
        let budget = arguments.budget.as_deref().map(str::parse).transpose().map_err(anyhow::Error::msg)?;
        return save(commands::replay::replay(&arguments.file, budget.as_ref())?, &arguments.output);
    }
    let sides = Sides { off: arguments.off.clone(), on: arguments.on.clone() };
    let hints = Hints { sides, decimal: arguments.decimal, ..Hints::default() };
    let imported = match &arguments.on_file {
        Some(on) => import::read_both(Sides { off: &arguments.file, on }, &hints)?,
        None => import::read(&arguments.file, &hints)?,
    };
    let budget = arguments.budget.as_deref().map(|text| match text.rsplit_once('=') {
        Some((metric, limit)) => metric.parse().map(|metric| (Some(metric), limit.to_owned())),
        None => Ok((None, text.to_owned())),
    });
    let analysis = Analysis {
        name: arguments
            .on_file
            .as_ref()
            .unwrap_or(&arguments.file)
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        metric: arguments.metric.clone(),
        budget: budget.transpose().map_err(anyhow::Error::msg)?,
        higher_is_better: (arguments.higher_is_better || arguments.lower_is_better)
            .then_some(arguments.higher_is_better),
    };
    let results = commands::begin(RunKind::Analyze, &command_line(Vec::new()));
    save(commands::analyze::analyze(imported, &analysis, results)?, &arguments.output)
}

pub fn merge(arguments: &Merge) -> Result<(Results, PathBuf)> {
    let parts = arguments
        .shards
        .iter()
        .map(|folder| Ok((folder.clone(), flagcost_reports::load(folder)?)))
        .collect::<Result<_>>()?;
    save(commands::merge::merge(parts)?, &arguments.output)
}

fn save(results: Results, output: &Output) -> Result<(Results, PathBuf)> {
    let folder = match &output.out {
        Some(folder) => folder.clone(),
        None => home::new_run(
            &workspace::target_directory(&Options::default().to_build(&std::env::current_dir()?))?,
            &results.run.started,
        )?,
    };
    Ok((commands::publish(&folder, results)?, folder))
}

pub fn report(arguments: &Report) -> Result<(Results, PathBuf)> {
    let results = crate::secrets::masked_in(flagcost_reports::load(&arguments.folder)?)?;
    let beside = if arguments.folder.is_file() {
        arguments.folder.parent().unwrap_or(Path::new("."))
    } else {
        &arguments.folder
    };
    let folder = arguments.out.clone().unwrap_or_else(|| beside.to_owned());
    flagcost_reports::save_reports(&folder, &results)?;
    Ok((results, folder))
}

pub fn clean(project: &Project) -> Result<String> {
    let request = Request::of_project(project)?;
    process::catch_interrupts()?;
    let freed =
        Home::lock(&workspace::target_directory(&request.options(None).to_build(&request.here))?, || ())?.trim_to(0)?;
    Ok(format!("Removed {} MiB of builds and tools. Results are kept.", freed >> 20))
}

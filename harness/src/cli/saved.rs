//! The commands that work on saved files and measure nothing: `analyze`, `merge`, `report` and `clean`.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use flagcost_reports::model::{Metric, Results, RunKind, Sides, Unit};

use super::arguments::{Analyze, Merge, Output, Project, Report};
use super::request::{Request, command_line};
use crate::build::workspace;
use crate::home::{self, Home};
use crate::import::{self, Hints};
use crate::plan::budget::{self, Budgets, Rule};
use crate::plan::options::Options;
use crate::run::analyze::Analysis;
use crate::{process, run};

pub fn analyze(arguments: &Analyze) -> Result<(Results, PathBuf)> {
    let hints =
        Hints { sides: Sides { off: arguments.off.clone(), on: arguments.on.clone() }, decimal: arguments.decimal };
    let imported = import::read(&arguments.file, &hints)?;
    let is_time = !arguments.higher_is_better
        && imported
            .iter()
            .all(|imported| imported.unit == Unit::Nanoseconds || imported.unit == Unit::Other(String::new()));
    let given = arguments.budget.as_deref().unwrap_or("2%");
    let (named, given) = given
        .rsplit_once('=')
        .map_or(Ok((None, given)), |(metric, limit)| metric.parse().map(|metric| (Some(metric), limit)))
        .map_err(|message: String| anyhow!(message))?;
    let metric = arguments
        .metric
        .clone()
        .or(named)
        .unwrap_or_else(|| if is_time { Metric::Time } else { Metric::Figure("value".into()) });
    let rule = Rule {
        limit: budget::limit(&metric, given).map_err(|message| anyhow!(message))?,
        metric: metric.clone(),
        benchmark: None,
    };
    let name = arguments.file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let mut results = run::begin(RunKind::Analyze, &command_line(Vec::new()));
    run::analyze::analyze(
        imported,
        &Analysis {
            name,
            metric,
            higher_is_better: arguments.higher_is_better,
            budgets: Budgets { rules: vec![rule] },
        },
        &mut results,
    )?;
    save(results, &arguments.output)
}

pub fn merge(arguments: &Merge) -> Result<(Results, PathBuf)> {
    let parts = arguments
        .shards
        .iter()
        .map(|folder| Ok((folder.clone(), flagcost_reports::load(folder)?)))
        .collect::<Result<_>>()?;
    save(run::merge::merge(parts)?, &arguments.output)
}

fn save(results: Results, output: &Output) -> Result<(Results, PathBuf)> {
    let folder = match &output.out {
        Some(folder) => folder.clone(),
        None => home::new_run(
            &workspace::target_directory(&Options::default().to_build(&std::env::current_dir()?))?,
            &results.run.started,
        )?,
    };
    flagcost_reports::save(&folder, &results)?;
    flagcost_reports::save_reports(&folder, &results)?;
    Ok((results, folder))
}

pub fn report(arguments: &Report) -> Result<(Results, PathBuf)> {
    let results = flagcost_reports::load(&arguments.folder)?;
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

//! What the commands that measure share in turning their arguments, with flagcost.toml, into a job.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use flagcost_reports::model::RunKind;

use super::arguments::{Build, Common, Criteria, Output, Project, Work};
use crate::commands::Job;
use crate::plan::config::{Config, FlagEntry};
use crate::plan::options::{self, Options};
use crate::plan::{Flag, Plan, Program, Source};

/// The project's configuration, and what the command line puts over it.
pub struct Request {
    pub here: PathBuf,
    pub config: Config,
    pub given: Options,
}

impl Request {
    pub fn new(project: &Project, build: &Build, work: &Work, criteria: &Criteria) -> Result<Request> {
        let here = std::env::current_dir().context("the current directory is gone; change to another")?;
        let manifest_path = project
            .manifest_path
            .as_ref()
            .map(|path| here.join(path))
            .map(|path| if path.is_dir() { path.join("Cargo.toml") } else { path });
        let manifest_path = manifest_path
            .map(|path| {
                dunce::canonicalize(&path)
                    .with_context(|| format!("cannot read {}; check --manifest-path", path.display()))
            })
            .transpose()?;
        let start = manifest_path.as_deref().and_then(Path::parent).unwrap_or(&here);
        let config = project
            .config
            .clone()
            .or_else(|| Config::find(start))
            .map(|path| Config::load(&path))
            .transpose()?
            .unwrap_or_default();

        let arguments = work.arguments.clone();
        let own = |name: &String, source: fn(String) -> Source| Program {
            arguments: arguments.clone(),
            ..Program::new(source(name.clone()))
        };
        let mut programs = work.program.iter().map(|name| config.program(name)).collect::<Result<Vec<_>>>()?;
        programs.extend(
            work.bin
                .iter()
                .map(|name| own(name, Source::Bin))
                .chain(work.example.iter().map(|name| own(name, Source::Example))),
        );
        programs.extend(work.run.iter().map(|line| own(line, Source::Command)));
        let server = work
            .serve
            .as_ref()
            .zip(work.load.as_ref())
            .map(|(serve, load)| Program::server(serve, load, work.ready.as_deref()));
        programs.extend(server.map(|server| Program { arguments, ..server }));
        // Paths in what is typed are relative to where it is typed, and those in the file to the file.
        let is_typed =
            [&work.bin, &work.example, &work.run, &work.serve, &build.build].iter().any(|given| given.is_some());
        // Work that is typed replaces all that the file names.
        let names_work = !programs.is_empty() || !work.bench.is_empty();
        let given = Options {
            directory: (is_typed || config.source.is_none()).then(|| here.clone()),
            manifest_path,
            package: project.package.clone(),
            features: (!build.features.is_empty()).then(|| options::names(&build.features)),
            no_default_features: build.no_default_features.then_some(true),
            profile: build.profile.clone(),
            codegen_units: build.codegen_units,
            locked: project.locked.then_some(true),
            offline: project.offline.then_some(true),
            build: build.build.clone(),
            environment: Vec::new(),
            benches: names_work.then(|| work.bench.clone()),
            programs: names_work.then_some(programs),
            run: names_work.then(Vec::new),
            prepare: work.prepare.clone(),
            harness: work.harness.clone(),
            turns: work.turns,
            filter: criteria.filter.clone(),
            pairs: criteria.pair.clone(),
            figures: criteria.figure.clone(),
            metrics: (!criteria.metrics.is_empty()).then(|| criteria.metrics.clone()),
            budgets: criteria.budget.clone(),
            precision: criteria.precision,
            time_limit: criteria.time_limit,
            watch: criteria.watch,
            timeout: criteria.timeout,
        };
        let mut request = Request { here, config, given };
        // In a member's own folder, that member is meant unless the file names a package.
        if request.config.defaults.package.is_none() && request.config.defaults.manifest_path.is_none() {
            request.config.defaults.manifest_path =
                crate::build::workspace::manifest(&Options::default().to_build(&request.here)).ok();
        }
        Ok(request)
    }

    pub fn of_project(project: &Project) -> Result<Request> {
        Request::new(project, &Build::default(), &Work::default(), &Criteria::default())
    }

    pub fn of(common: &Common) -> Result<Request> {
        Request::new(&common.project, &common.build, &common.work, &common.criteria)
    }

    /// The command line's settings over a listed flag's, over the defaults.
    pub fn options(&self, listed: Option<&FlagEntry>) -> Options {
        let own = listed.map(|listed| listed.options.clone()).unwrap_or_default();
        self.given.clone().over(&own.over(&self.config.defaults))
    }

    pub fn library(&self, text: &str) -> Result<Flag> {
        options::library(text, &self.here).map(Flag::Preload).map_err(|message| anyhow!(message))
    }

    pub fn job(&self, kind: RunKind, plans: Vec<Plan>, criteria: &Criteria, output: &Output) -> Job {
        // Small enough for every JSON reader to keep whole.
        let seed = criteria.seed.unwrap_or_else(|| u64::from(fastrand::u32(..)));
        let seeded = if criteria.seed.is_some() { Vec::new() } else { vec!["--seed".to_owned(), seed.to_string()] };
        Job { kind, command: command_line(seeded), plans, seed, out: output.out.clone(), ..Job::default() }
    }
}

/// This run's own command, with `more` options and without its --out, so that repeating it replaces nothing.
pub fn command_line(more: Vec<String>) -> String {
    let words: Vec<String> = super::words().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let (ours, programs) = words.split_at(words.iter().position(|word| word == "--").unwrap_or(words.len()));
    let is_out =
        |at: usize| ours[at] == "--out" || ours[at].starts_with("--out=") || (at > 0 && ours[at - 1] == "--out");
    let kept = (0..ours.len()).filter(|at| !is_out(*at)).map(|at| ours[at].clone());
    let name = if std::env::var("CARGO_PKG_NAME").is_ok_and(|name| name == env!("CARGO_PKG_NAME")) {
        "xtask"
    } else {
        "flagcost"
    };
    process::shell_line(
        ["cargo".into(), name.into()].into_iter().chain(kept).chain(more).chain(programs.iter().cloned()),
    )
}

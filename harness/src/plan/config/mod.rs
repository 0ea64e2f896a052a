//! flagcost.toml: found, read and checked.

mod file;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use flagcost_reports::model::{Metric, Sides};
use toml::Spanned;

use self::file::{BudgetEntry, Entry, ProgramEntry, Value};
use super::budget::{self, Rule};
use super::options::{self, Options};
use crate::fault::nearest;
use crate::plan::{Flag, Program, Source};
use import::quantity;

pub const FILE_NAME: &str = "flagcost.toml";
const LARGEST_MIB: u64 = 1;

#[derive(Default)]
pub struct Config {
    /// With the budgets that hold for every flag.
    pub defaults: Options,
    pub flags: Vec<FlagEntry>,
    pub programs: Vec<Program>,
    /// Sets of flags, of each of which a sweep turns on at most one.
    pub never_together: Vec<Vec<String>>,
    /// The file, and its text.
    pub source: Option<(PathBuf, String)>,
}

/// One `[[flag]]`.
pub struct FlagEntry {
    pub name: String,
    pub flag: Flag,
    /// Its own settings, without the defaults.
    pub options: Options,
}

impl Config {
    /// The nearest flagcost.toml from `start` up to the root of its workspace or repository.
    pub fn find(start: &Path) -> Option<PathBuf> {
        for folder in start.ancestors() {
            if folder.join(FILE_NAME).is_file() {
                return Some(folder.join(FILE_NAME));
            }
            let is_workspace = std::fs::read_to_string(folder.join("Cargo.toml"))
                .is_ok_and(|text| text.lines().any(|line| line.trim() == "[workspace]"));
            // A project that was unpacked into a target directory does not belong to the one around it.
            if is_workspace || folder.join(".git").exists() || folder.join("CACHEDIR.TAG").exists() {
                break;
            }
        }
        None
    }

    pub fn load(path: &Path) -> Result<Config> {
        let path = std::path::absolute(path)?;
        Config::parse(&path, import::text_file::read(&path, LARGEST_MIB)?)
    }

    pub fn parse(path: &Path, text: String) -> Result<Config> {
        let file: file::File =
            toml::from_str(&text).map_err(|error| anyhow!("{}: {}", path.display(), error.to_string().trim_end()))?;
        let reader = Reader { path, text: &text };
        let mut config = Config { never_together: file.never_together, ..Config::default() };
        for entry in &file.program {
            let program = reader.program(entry)?;
            if config.programs.iter().any(|other| other.name == program.name) {
                return Err(reader.error(
                    entry.span(),
                    format!("there are two programs called `{}`; give one another `name`", program.name),
                ));
            }
            config.programs.push(program);
        }
        if let Some(entry) = &file.defaults {
            if !reader.flags(entry.get_ref())?.is_empty() || entry.get_ref().name.is_some() {
                return Err(reader.error(entry.span(), "[defaults] cannot name a flag; move that to a [[flag]]"));
            }
            config.defaults = reader.options(entry.get_ref(), &config.programs)?;
        }
        config.defaults.directory = Some(reader.directory().to_owned());
        for entry in &file.flag {
            let Ok([flag]) = <[Flag; 1]>::try_from(reader.flags(entry.get_ref())?) else {
                return Err(reader.error(
                    entry.span(),
                    "a [[flag]] needs exactly one of `feature`, `cfg`, `env`, `preload`, `rustflags`, `cargo-config` and `values`",
                ));
            };
            let name = entry.get_ref().name.clone().unwrap_or_else(|| flag.name());
            if config.flags.iter().any(|other| other.name == name) {
                return Err(
                    reader.error(entry.span(), format!("there are two flags called `{name}`; give one another `name`"))
                );
            }
            let mut options = reader.options(entry.get_ref(), &config.programs)?;
            options.budgets.iter_mut().for_each(|rule| rule.flags = vec![name.clone()]);
            config.flags.push(FlagEntry { name, flag, options });
        }
        for entry in &file.budget {
            let rule = reader.rule(entry)?;
            let Some(names) = &entry.flag else {
                config.defaults.budgets.push(rule);
                continue;
            };
            for name in &names.get_ref().0 {
                let hint = nearest(name, config.flags.iter().map(|listed| listed.name.as_str()));
                let listed = config.flags.iter_mut().find(|listed| listed.name == *name);
                listed
                    .ok_or_else(|| reader.error(names.span(), format!("the file has no flag `{name}`. {hint}")))?
                    .options
                    .budgets
                    .push(rule.clone());
            }
        }
        config.source = Some((path.to_owned(), text));
        Ok(config)
    }

    pub fn program(&self, name: &str) -> Result<Program> {
        program_called(&self.programs, name).map_err(|error| anyhow!(error))
    }
}

fn program_called(programs: &[Program], name: &str) -> Result<Program, String> {
    let found = programs.iter().find(|program| program.name == name).cloned();
    found.ok_or_else(|| {
        format!(
            "{FILE_NAME} has no [[program]] called `{name}`. {}",
            nearest(name, programs.iter().map(|program| program.name.as_str()))
        )
    })
}

/// Checks a file's entries, and says on which line one is wrong.
struct Reader<'a> {
    path: &'a Path,
    text: &'a str,
}

impl Reader<'_> {
    fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(self.path)
    }

    fn error(&self, place: Range<usize>, message: impl std::fmt::Display) -> anyhow::Error {
        let number = self.text.get(..place.start).unwrap_or_default().matches('\n').count();
        let line = self.text.lines().nth(number).unwrap_or_default();
        anyhow!("{}, line {}: {message}\n{:>4} | {line}", self.path.display(), number + 1, number + 1)
    }

    fn checked<T>(&self, value: &Option<Value>, check: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>> {
        value
            .as_ref()
            .map(|value| check(&value.get_ref().0).map_err(|message| self.error(value.span(), message)))
            .transpose()
    }

    fn each<T>(
        &self,
        place: Range<usize>,
        items: &[String],
        check: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Vec<T>> {
        items.iter().map(|item| check(item).map_err(|message| self.error(place.clone(), message))).collect()
    }

    fn flags(&self, entry: &Entry) -> Result<Vec<Flag>> {
        let values = entry.values.as_ref().map(|values| match &values.get_ref().0[..] {
            [off, on] => Ok(Flag::Values(Sides { off: off.0.clone(), on: on.0.clone() })),
            _ => Err(self.error(values.span(), "`values` takes two: the one for off, then the one for on")),
        });
        // A library that is not there yet is an error only once its flag is compared.
        let library = |text: &str| {
            Ok(options::library(text, self.directory())
                .unwrap_or_else(|_| self.directory().join(text).display().to_string()))
        };
        let rustflags = entry.rustflags.as_ref().map(|flags| {
            options::rustflags(&flags.get_ref().0.join(" ")).map_err(|message| self.error(flags.span(), message))
        });
        let settings =
            entry.cargo_config.as_ref().map(|list| self.each(list.span(), &list.get_ref().0, options::cargo_setting));
        let flags = [
            rustflags.transpose()?.map(Flag::Rustflags),
            settings.transpose()?.map(Flag::CargoConfig),
            entry.feature.clone().map(Flag::Feature),
            self.checked(&entry.cfg, options::cfg)?.map(Flag::Cfg),
            self.checked(&entry.env, options::variable)?.map(|(name, value)| Flag::Env { name, value }),
            self.checked(&entry.preload, library)?.map(Flag::Preload),
            values.transpose()?,
        ];
        Ok(flags.into_iter().flatten().collect())
    }

    fn options(&self, entry: &Entry, programs: &[Program]) -> Result<Options> {
        let named = entry
            .programs
            .as_ref()
            .map(|names| self.each(names.span(), &names.get_ref().0, |name| program_called(programs, name)));
        let metrics = entry
            .metrics
            .as_ref()
            .map(|names| self.each(names.span(), &options::names(&names.get_ref().0), str::parse));
        let budgets = entry.budget.as_ref().map(|rules| {
            let texts: Vec<String> = rules.get_ref().0.iter().map(|rule| rule.0.clone()).collect();
            self.each(rules.span(), &texts, |text| Ok(Rule { required: false, ..text.parse()? }))
        });
        let pairs = entry.pair.as_ref().map(|pairs| self.each(pairs.span(), &pairs.get_ref().0, options::pair));
        let figures = entry.figure.as_ref().map(|list| self.each(list.span(), &list.get_ref().0, str::parse));
        let commands = entry.run.clone().map(Source::Command).map(Program::new).into_iter();
        let commands: Vec<Program> = commands.chain(self.server([&entry.serve, &entry.load, &entry.ready])?).collect();
        Ok(Options {
            directory: None,
            manifest_path: entry.manifest_path.as_ref().map(|path| self.directory().join(path)),
            package: entry.package.clone(),
            features: entry.features.as_ref().map(|features| options::names(&features.0)),
            no_default_features: entry.no_default_features,
            profile: entry.profile.clone(),
            codegen_units: entry.codegen_units.map(u32::from),
            locked: entry.locked,
            offline: entry.offline,
            build: entry.build.clone(),
            environment: entry.environment.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect(),
            benches: entry.benches.as_ref().map(|names| names.0.clone()),
            programs: named.transpose()?,
            run: Some(commands).filter(|commands| !commands.is_empty()),
            prepare: entry.prepare.clone(),
            harness: self.checked(&entry.harness, options::harness)?,
            turns: entry.turns,
            filter: self.checked(&entry.filter, options::pattern)?,
            pairs: pairs.transpose()?.unwrap_or_default(),
            figures: figures.transpose()?.unwrap_or_default(),
            metrics: metrics.transpose()?,
            budgets: budgets.transpose()?.unwrap_or_default(),
            precision: self.checked(&entry.precision, quantity::percentage)?,
            time_limit: self.checked(&entry.time_limit, quantity::duration)?,
            watch: self.checked(&entry.watch, quantity::duration)?,
            timeout: self.checked(&entry.timeout, quantity::duration)?,
        })
    }

    fn program(&self, spanned: &Spanned<ProgramEntry>) -> Result<Program> {
        let entry = spanned.get_ref();
        let sources = [
            entry.bin.clone().map(Source::Bin),
            entry.example.clone().map(Source::Example),
            entry.run.clone().map(Source::Command),
        ];
        let programs = sources.into_iter().flatten().map(Program::new).chain(self.server([
            &entry.serve,
            &entry.load,
            &entry.ready,
        ])?);
        let Ok([program]) = <[Program; 1]>::try_from(programs.collect::<Vec<_>>()) else {
            return Err(
                self.error(spanned.span(), "a [[program]] needs exactly one of `bin`, `example`, `run` and `serve`")
            );
        };
        Ok(Program {
            name: entry.name.clone().unwrap_or(program.name),
            arguments: entry.args.iter().map(|argument| argument.0.clone()).collect(),
            prepare: entry.prepare.clone(),
            ..program
        })
    }

    fn server(&self, keys @ [serve, load, ready]: [&Option<Spanned<String>>; 3]) -> Result<Option<Program>> {
        match (serve, load, keys.into_iter().flatten().next()) {
            (Some(serve), Some(load), _) => Ok(Some(Program::server(
                serve.get_ref(),
                load.get_ref(),
                ready.as_ref().map(|ready| ready.get_ref().as_str()),
            ))),
            (_, _, Some(key)) => Err(self.error(key.span(), "a server needs both `serve` and `load`")),
            _ => Ok(None),
        }
    }

    fn rule(&self, entry: &BudgetEntry) -> Result<Rule> {
        let metric: Metric = self.checked(&entry.metric, str::parse)?.unwrap_or_default();
        let limit = budget::limit(&metric, &entry.limit.get_ref().0)
            .map_err(|message| self.error(entry.limit.span(), message))?;
        let flags = entry.flag.as_ref().map(|names| names.get_ref().0.clone()).unwrap_or_default();
        let benchmark = self.checked(&entry.benchmark, options::pattern)?;
        let precision = self.checked(&entry.precision, quantity::percentage)?;
        Ok(Rule { metric, benchmark, limit, precision, flags, required: false })
    }
}

//! The settings of one comparison as flagcost.toml or the command line gives them, and how they become a plan.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use flagcost_reports::model::{Metric, Side, Sides};
use regex::Regex;

use super::budget::{Budgets, Rule};
use super::figure::FigurePattern;
use crate::executable::Pair;
use crate::plan::{Build, Criteria, Flag, Metrics, Plan, Program, Source, Turns, Variant, Work};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
pub const SHORTEST_DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// What `--harness` takes.
pub const HARNESS_NAMES: [&str; 10] = [
    "criterion",
    "divan",
    "libtest",
    "gungraun",
    "iai-callgrind",
    "server",
    "google-benchmark",
    "pytest-benchmark",
    "printed",
    "program",
];

/// Settings, each of which may be left to a more general source.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub directory: Option<PathBuf>,
    pub manifest_path: Option<PathBuf>,
    pub package: Option<String>,
    pub features: Option<Vec<String>>,
    pub no_default_features: Option<bool>,
    pub profile: Option<String>,
    pub codegen_units: Option<u32>,
    pub locked: Option<bool>,
    pub offline: Option<bool>,
    pub build: Option<String>,
    /// Variables for both sides.
    pub environment: Vec<(String, String)>,
    pub benches: Option<Vec<String>>,
    pub programs: Option<Vec<Program>>,
    /// The commands of the keys `run` and `serve`, if any.
    pub run: Option<Vec<Program>>,
    /// For the programs that have none of their own.
    pub prepare: Option<String>,
    pub harness: Option<String>,
    pub turns: Option<Turns>,
    pub filter: Option<Regex>,
    pub pairs: Vec<Pair>,
    pub figures: Vec<FigurePattern>,
    pub metrics: Option<Vec<Metric>>,
    pub budgets: Vec<Rule>,
    pub precision: Option<f64>,
    pub time_limit: Option<Duration>,
    pub watch: Option<Duration>,
    pub timeout: Option<Duration>,
}

impl Options {
    /// These settings, with `general` filling in what they leave out.
    pub fn over(self, general: &Options) -> Options {
        let mut general = general.clone();
        // What is said of one package does not hold for another.
        if self.package.is_some() && general.package.is_some() && self.package != general.package {
            (general.features, general.no_default_features, general.filter) = (None, None, None);
            (general.benches, general.programs, general.run, general.harness) = (None, None, None, None);
        }
        // A build command or a value reaches only the commands that have a placeholder.
        if self.build.is_some() || self.run.iter().flatten().any(|program| program.mentions("{flag}")) {
            general.benches = None;
            let names_own_work = self.run.is_some();
            for programs in general.programs.iter_mut() {
                programs.retain(|program| {
                    matches!(program.source, Source::Command(_))
                        && (!names_own_work || program.mentions("{flag}") || program.mentions("{dir}"))
                });
            }
        }
        // A list of metrics leaves out the more general budgets on other metrics.
        if let Some(metrics) = &self.metrics {
            general.budgets.retain(|rule| metrics.contains(&rule.metric));
        }
        if self.precision.is_some() {
            general.budgets.iter_mut().for_each(|rule| rule.precision = None);
        }
        Options {
            directory: self.directory.or(general.directory),
            manifest_path: self.manifest_path.or(general.manifest_path),
            package: self.package.or(general.package),
            features: self.features.or(general.features),
            no_default_features: self.no_default_features.or(general.no_default_features),
            profile: self.profile.or(general.profile),
            codegen_units: self.codegen_units.or(general.codegen_units),
            locked: self.locked.or(general.locked),
            offline: self.offline.or(general.offline),
            build: self.build.or(general.build),
            environment: [general.environment, self.environment].concat(),
            benches: self.benches.or(general.benches),
            programs: self.programs.or(general.programs),
            run: self.run.or(general.run),
            prepare: self.prepare.or(general.prepare),
            harness: self.harness.or(general.harness),
            turns: self.turns.or(general.turns),
            filter: self.filter.or(general.filter),
            pairs: if self.pairs.is_empty() { general.pairs } else { self.pairs },
            figures: if self.figures.is_empty() { general.figures } else { self.figures },
            metrics: self.metrics.or(general.metrics),
            budgets: [general.budgets, self.budgets].concat(),
            precision: self.precision.or(general.precision),
            time_limit: self.time_limit.or(general.time_limit),
            watch: self.watch.or(general.watch),
            timeout: self.timeout.or(general.timeout),
        }
    }

    /// The build that these settings describe, for a run started in `here`.
    pub fn to_build(&self, here: &Path) -> Build {
        Build {
            directory: self.directory.clone().unwrap_or_else(|| here.to_owned()),
            manifest_path: self.manifest_path.clone(),
            package: self.package.clone(),
            features: self.features.clone().unwrap_or_default(),
            no_default_features: self.no_default_features.unwrap_or(false),
            profile: self.profile.clone(),
            codegen_units: self.codegen_units,
            locked: self.locked.unwrap_or(false),
            offline: self.offline.unwrap_or(false),
            command: self.build.clone(),
        }
    }

    /// The work that is named, or else every bench target.
    fn work(&self) -> Work {
        let programs: Vec<Program> = self
            .programs
            .iter()
            .chain(&self.run)
            .flatten()
            .map(|program| Program { prepare: program.prepare.clone().or(self.prepare.clone()), ..program.clone() })
            .collect();
        let benches = self.benches.clone().or((!programs.is_empty()).then(Vec::new));
        let prepare = self.prepare.clone().filter(|_| benches.as_ref().is_none_or(|names| !names.is_empty()));
        Work { benches, programs, prepare }
    }

    /// The plan for `flag`, off against on.
    pub fn plan(&self, name: String, flag: &Flag, here: &Path) -> Result<Plan> {
        self.plan_variants(name, here, |variant, side| flag.apply(variant, side))
    }

    /// The plan for two sides that `switch` sets apart.
    pub fn plan_variants(&self, name: String, here: &Path, switch: impl Fn(&mut Variant, Side)) -> Result<Plan> {
        let mut plan = self.plan_one_side(here);
        Side::BOTH.into_iter().for_each(|side| switch(&mut plan.sides[side], side));
        ensure!(plan.sides.off != plan.sides.on, "`{name}` is the same on both sides. Give the sides different values");
        super::commands::check(&plan)?;
        Ok(Plan { name, ..plan })
    }

    /// A plan that switches nothing.
    pub fn plan_one_side(&self, here: &Path) -> Plan {
        let budgets = Budgets { rules: self.budgets.clone() };
        let figures = self.figures.iter().map(|figure| Metric::Figure(figure.name.clone()));
        let named = self.metrics.iter().flatten().cloned().chain(budgets.metrics()).chain(figures).collect();
        let timeout =
            self.time_limit.map_or(DEFAULT_TIMEOUT, |limit| limit.clamp(SHORTEST_DEFAULT_TIMEOUT, DEFAULT_TIMEOUT));
        let criteria = Criteria {
            filter: self.filter.clone(),
            pairs: self.pairs.clone(),
            figures: self.figures.clone(),
            metrics: Metrics { named, defaults: self.metrics.is_none() },
            budgets,
            precision: self.precision,
            time_limit: self.time_limit,
            watch: self.watch,
            timeout: self.timeout.unwrap_or(timeout),
            harness: self.harness.clone(),
            turns: self.turns.unwrap_or_default(),
        };
        let sides = Sides::new(|_| Variant { env: self.environment.iter().cloned().collect(), ..Variant::default() });
        Plan {
            name: String::new(),
            sides,
            build: self.to_build(here),
            work: self.work(),
            criteria,
            may_be_new: false,
            own_features: Vec::new(),
        }
    }
}

/// `text`, if it is the name of a harness.
pub fn harness(text: &str) -> Result<String, String> {
    let name = text.trim().to_lowercase().replace('_', "-");
    if HARNESS_NAMES.contains(&name.as_str()) {
        Ok(name)
    } else {
        Err(format!("`{text}` is not a harness; use one of {}", HARNESS_NAMES.join(", ")))
    }
}

/// `NAME=VALUE`.
pub fn variable(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() && !text.contains('\0') => Ok((name.into(), value.into())),
        _ => Err(format!("`{text}` does not set a variable; write NAME=VALUE")),
    }
}

/// `name` or `name="value"`, where the quotes may be left out.
pub fn cfg(text: &str) -> Result<String, String> {
    let (name, value) =
        text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value.trim().trim_matches('"'))));
    let name = name.trim();
    if name.is_empty()
        || name.starts_with(|c: char| c.is_ascii_digit())
        || !name.chars().all(|c| c.is_alphanumeric() || c == '_')
    {
        return Err(format!("`{text}` is not a cfg; write `name` or `name=value`, with underscores and no hyphens"));
    }
    Ok(value.map_or(name.to_owned(), |value| format!("{name}={value:?}")))
}

/// Options for rustc, as `RUSTFLAGS` would hold them.
pub fn rustflags(text: &str) -> Result<String, String> {
    let words: Vec<&str> = text.split_whitespace().collect();
    match words.first() {
        Some(first) if first.starts_with('-') => Ok(words.join(" ")),
        _ => Err(format!("`{text}` holds no option for rustc; write one such as -Ctarget-cpu=native")),
    }
}

/// `KEY=VALUE` as cargo reads it. A shell takes the quotes from a string, so they may be left out.
pub fn cargo_setting(text: &str) -> Result<String, String> {
    let is_setting = |text: &String| text.parse::<toml::Table>().is_ok() && !text.contains('\n');
    let spellings =
        text.split_once('=').map(|(key, value)| (key.trim(), value.trim())).filter(|(_, value)| !value.is_empty());
    let spellings =
        spellings.map(|(key, value)| [format!("{key}={value}"), format!("{key}={}", toml::Value::from(value))]);
    spellings
        .into_iter()
        .flatten()
        .find(is_setting)
        .ok_or_else(|| format!("`{text}` is not a setting of cargo; write KEY=VALUE, such as profile.bench.lto=fat"))
}

/// A library's path, made absolute from `directory`. A bare name that is no file there is left to the loader.
pub fn library(text: &str, directory: &Path) -> Result<String, String> {
    match directory.join(text) {
        path if path.is_file() => Ok(path.display().to_string()),
        _ if !text.contains('/') && !text.is_empty() => Ok(text.to_owned()),
        path => Err(format!("there is no library at {}; check the path", path.display())),
    }
}

pub fn pattern(text: &str) -> Result<Regex, String> {
    Regex::new(text).map_err(|error| {
        format!("`{text}` is not a regular expression: {}", error.to_string().lines().last().unwrap_or_default())
    })
}

/// `OFF=ON`. Where names hold `=` themselves, both halves have as many, and the one in the middle parts them.
pub fn pair(text: &str) -> Result<Pair, String> {
    let signs: Vec<usize> = text.match_indices('=').map(|(at, _)| at).collect();
    match signs.get(signs.len() / 2).filter(|_| signs.len() % 2 == 1) {
        Some(&at) if at > 0 => Ok(Pair { off: pattern(&text[..at])?, on: text[at + 1..].to_owned() }),
        _ => Err(format!(
            "`{text}` is not a pair; write OFF=ON, such as cpu_=mkl_, with any other `=` in both or neither"
        )),
    }
}

/// The names in lists such as `a,b c`.
pub fn names(lists: &[String]) -> Vec<String> {
    lists.iter().flat_map(|list| list.split([',', ' '])).filter(|name| !name.is_empty()).map(String::from).collect()
}

//! A plan: one comparison as checked data, complete before any work starts.

pub mod budget;
mod commands;
pub mod config;
pub mod figure;
pub mod options;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use flagcost_reports::model::{Commit, Instrument, Metric, Side, Sides, change_labels};
use regex::Regex;
use serde::Serialize;

use self::budget::Budgets;
use self::figure::FigurePattern;
use crate::executable::Pair;

/// What is switched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flag {
    Feature(String),
    /// `name` or `name="value"`.
    Cfg(String),
    Env {
        name: String,
        value: String,
    },
    Preload(String),
    /// Options for rustc, after the user's own.
    Rustflags(String),
    /// Settings of cargo, each as `KEY=VALUE`.
    CargoConfig(Vec<String>),
    /// What `{flag}` stands for in the build and run commands.
    Values(Sides<String>),
    /// A git revision, against the working tree.
    Base(String),
}

/// The project in one state of its flags.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Variant {
    /// Features that must be on or off.
    pub features: BTreeMap<String, bool>,
    /// Cfgs that must be set or not.
    pub cfgs: BTreeMap<String, bool>,
    pub rustflags: Vec<String>,
    pub cargo_config: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub preload: Vec<String>,
    pub value: Option<String>,
    /// `None` is the working tree.
    pub revision: Option<String>,
}

/// How the project is built.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Build {
    /// Where commands run, and where the search for a manifest starts.
    pub directory: PathBuf,
    pub manifest_path: Option<PathBuf>,
    pub package: Option<String>,
    pub features: Vec<String>,
    pub no_default_features: bool,
    pub profile: Option<String>,
    pub codegen_units: Option<u32>,
    pub locked: bool,
    pub offline: bool,
    /// A command that builds a side, in place of cargo.
    pub command: Option<String>,
}

/// A whole program to measure.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Program {
    pub name: String,
    pub source: Source,
    pub arguments: Vec<String>,
    /// A command that runs before each run, untimed.
    pub prepare: Option<String>,
    /// The command that runs against it, if it is a server.
    pub load: Option<String>,
    /// A command that succeeds once that server is ready.
    pub ready: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Source {
    Bin(String),
    Example(String),
    Command(String),
}

/// What is measured.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Work {
    /// Bench targets; `None` is all of the package's.
    pub benches: Option<Vec<String>>,
    pub programs: Vec<Program>,
    /// A command that runs before each launch of a bench target, untimed.
    pub prepare: Option<String>,
}

/// Which rows are measured, how, and against what.
#[derive(Clone, Debug, Serialize)]
pub struct Criteria {
    #[serde(serialize_with = "budget::pattern_as_text")]
    pub filter: Option<Regex>,
    // Kept history points are found by a digest of these criteria, so what most runs lack is left out of it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pairs: Vec<Pair>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub figures: Vec<FigurePattern>,
    pub metrics: Metrics,
    pub budgets: Budgets,
    pub precision: Option<f64>,
    pub time_limit: Option<Duration>,
    /// How long an unsteady benchmark is watched, in place of the time that its harness would run it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch: Option<Duration>,
    /// How long one batch or one run of a program may take.
    pub timeout: Duration,
    /// The harness to use in place of the one that is recognised.
    pub harness: Option<String>,
    pub turns: Turns,
}

/// Whether the sides of a whole program take turns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, serde::Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Turns {
    /// Where the guards allow it
    #[default]
    Auto,
    /// Whatever the guards say
    Always,
    /// Always one after the other
    Never,
}

/// The metrics to measure.
#[derive(Clone, Debug, Serialize)]
pub struct Metrics {
    /// Named in a list or in a budget, and so measured even where that is slow.
    pub named: BTreeSet<Metric>,
    /// Whether all that are cheap and available are measured too.
    pub defaults: bool,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub name: String,
    pub sides: Sides<Variant>,
    pub build: Build,
    pub work: Work,
    pub criteria: Criteria,
    /// The flag may be newer than the revision that it is compared with, and then there is nothing to compare.
    pub may_be_new: bool,
    /// Those of the build's features without which there is no such flag.
    pub own_features: Vec<String>,
}

impl Program {
    /// It is named after its target, or is its own name if it is a command.
    pub fn new(source: Source) -> Program {
        let (Source::Bin(name) | Source::Example(name) | Source::Command(name)) = &source;
        Program { name: name.clone(), source, arguments: Vec::new(), prepare: None, load: None, ready: None }
    }

    pub fn server(serve: &str, load: &str, ready: Option<&str>) -> Program {
        Program {
            load: Some(load.to_owned()),
            ready: ready.map(String::from),
            ..Program::new(Source::Command(serve.to_owned()))
        }
    }

    /// The commands that can change its work.
    pub fn lines(&self) -> impl Iterator<Item = &String> {
        let own = if let Source::Command(line) = &self.source { Some(line) } else { None };
        own.into_iter().chain(&self.prepare).chain(&self.load)
    }

    /// Whether a placeholder is in any of those.
    pub fn mentions(&self, placeholder: &str) -> bool {
        self.lines().any(|line| line.contains(placeholder))
    }
}

impl Plan {
    /// The same comparison at another revision, which may be older than the flag.
    pub fn at(&self, commit: &Commit) -> Plan {
        let sides = self.sides.map(|side| Variant { revision: Some(commit.hash.clone()), ..side.clone() });
        Plan { name: format!("{} at {}", self.name, commit.name), sides, may_be_new: true, ..self.clone() }
    }

    /// What the sides are called, where that is not off and on.
    pub fn labels(&self) -> Option<Sides<String>> {
        let Sides { off, on } = &self.sides;
        if off.revision != on.revision {
            return Some(change_labels());
        }
        let variables = off.env.iter().filter_map(|(name, value)| Some((value, on.env.get(name)?)));
        let mut values =
            off.value.as_ref().zip(on.value.as_ref()).into_iter().chain(variables).filter(|(off, on)| off != on);
        values
            .next()
            .filter(|(off, on)| !off.is_empty() && !on.is_empty())
            .map(|(off, on)| Sides { off: off.clone(), on: on.clone() })
    }
}

impl Flag {
    /// Puts the flag into `variant`, as it is on `side`.
    pub fn apply(&self, variant: &mut Variant, side: Side) {
        let on = side == Side::On;
        match self {
            Flag::Feature(name) => _ = variant.features.insert(name.clone(), on),
            Flag::Cfg(name) => _ = variant.cfgs.insert(name.clone(), on),
            Flag::Env { name, value } if on => _ = variant.env.insert(name.clone(), value.clone()),
            Flag::Preload(library) if on => variant.preload.push(library.clone()),
            Flag::Rustflags(flags) if on => variant.rustflags.extend(flags.split_whitespace().map(String::from)),
            Flag::CargoConfig(settings) if on => variant.cargo_config.extend(settings.iter().cloned()),
            Flag::Values(values) => variant.value = Some(values[side].clone()),
            Flag::Base(revision) if !on => variant.revision = Some(revision.clone()),
            Flag::Env { .. } | Flag::Preload(_) | Flag::Rustflags(_) | Flag::CargoConfig(_) | Flag::Base(_) => {}
        }
    }

    pub fn name(&self) -> String {
        match self {
            Flag::Feature(name) | Flag::Cfg(name) | Flag::Rustflags(name) => name.clone(),
            Flag::CargoConfig(settings) => settings.join(" "),
            Flag::Env { name, value } => format!("{name}={value}"),
            Flag::Preload(library) => library.rsplit('/').next().unwrap_or(library).to_owned(),
            Flag::Values(values) => format!("{} against {}", values.on, values.off),
            Flag::Base(revision) => format!("the change since {revision}"),
        }
    }
}

impl Variant {
    /// This variant without what is switched only at run time.
    pub fn at_build_time(&self) -> Variant {
        Variant { env: BTreeMap::new(), preload: Vec::new(), ..self.clone() }
    }

    /// Whether it switches something that only cargo's own build can.
    pub fn needs_cargo(&self) -> bool {
        !(self.features.is_empty() && self.cfgs.is_empty() && self.rustflags.is_empty() && self.cargo_config.is_empty())
    }

    /// What sets it apart from `other`, in words.
    pub fn describe(&self, other: &Variant) -> String {
        let state = |(name, on): (&String, &bool)| format!("{} {name}", if *on { "with" } else { "without" });
        let mut parts: Vec<String> = self.features.iter().chain(&self.cfgs).map(state).collect();
        parts.extend(self.env.iter().map(|(name, value)| format!("{name}={value}")));
        parts.extend(other.env.keys().filter(|name| !self.env.contains_key(*name)).map(|name| {
            match std::env::var(name) {
                Ok(_) => format!("{name} as inherited"),
                Err(_) => format!("{name} unset"),
            }
        }));
        parts.extend(self.preload.iter().map(|library| format!("{library} preloaded")));
        parts.extend((self.preload.is_empty() && !other.preload.is_empty()).then(|| "nothing preloaded".into()));
        let settings = |variant: &Variant| [&variant.rustflags[..], &variant.cargo_config].concat().join(" ");
        match (settings(self), settings(other)) {
            (own, others) if own == others => {}
            (own, others) if own.is_empty() => parts.push(format!("without {others}")),
            (own, _) => parts.push(format!("with {own}")),
        }
        parts.extend(self.value.clone());
        if self.revision != other.revision {
            parts.push(self.revision.clone().unwrap_or_else(|| "the working tree".into()));
        }
        parts.join(", ")
    }
}

impl Metrics {
    pub fn wants(&self, metric: &Metric) -> bool {
        self.named.contains(metric) || (self.defaults && *metric != Metric::BuildTime)
    }

    /// The built-in metrics that are wanted of `instrument`.
    pub fn read_by(&self, instrument: Instrument) -> Vec<Metric> {
        instrument.metrics().filter(|metric| self.wants(metric)).collect()
    }

    /// Whether any of them needs a benchmark or a program to run.
    pub fn need_running(&self) -> bool {
        self.defaults || self.named.iter().any(|metric| metric.instrument() != Instrument::Build)
    }
}

impl Criteria {
    pub fn is_gated(&self, metric: &Metric, benchmark: &str) -> bool {
        self.budgets.limit(metric, benchmark).is_some()
    }

    /// The budget on `metric` where the time of `benchmark` is gated and no rule says otherwise. CPU time has it only if
    /// the work is concurrent.
    pub fn default_limit(&self, metric: &Metric, benchmark: &str) -> Option<judge::Limit> {
        let has_rule = || self.budgets.rules.iter().any(|rule| rule.matches(metric, benchmark));
        let is_measured = self.metrics.wants(metric) && self.metrics.wants(&Metric::Time);
        budget::beside_time(metric).filter(|_| is_measured && !has_rule() && self.is_gated(&Metric::Time, benchmark))
    }

    pub fn selects(&self, benchmark: &str) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.is_match(benchmark))
    }
}

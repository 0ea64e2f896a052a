//! The command line, as clap reads it.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use flagcost_reports::model::Metric;
use regex::Regex;

use crate::executable::Pair;
use crate::plan::budget::Rule;
use crate::plan::{Turns, options};
use import::Decimal;
use import::quantity;

const EXAMPLES: &str = "\
Examples:
  cargo flagcost compare --feature tracing
  cargo flagcost compare --base main --budget 1%
  cargo flagcost check

Exit codes:
  0  nothing gated is over or unclear    2  the run could not be made, or is incomplete
  1  something is over its budget        3  nothing is over, but something is unclear";

const COMPARE_EXAMPLES: &str = "\
Examples:
  cargo flagcost compare --feature tracing --filter '^parse/' --budget allocations=0
  cargo flagcost compare --env RUST_LOG=info --bin server -- --requests 1000
  cargo flagcost compare --preload libtcmalloc_minimal.so.4 --run './server --once'
  cargo flagcost compare --rustflags=-Ctarget-cpu=native
  cargo flagcost compare --feature tracing --serve '{dir}/server {port}' --load 'wrk -d1s http://127.0.0.1:{port}'
  cargo flagcost compare --values OFF,ON --run '{dir}/app' \\
      --build 'cmake -B {dir} -DCHECKS={flag} && cmake --build {dir}'";

const CHECK_EXAMPLES: &str = "\
Examples:
  cargo flagcost check --base origin/main
  cargo flagcost check --metrics instructions,allocations
  cargo flagcost check --shard 2/4 --out shard-2";

const BUILD_EXAMPLE: &str = "\
Example, here and then there:
  cargo flagcost build --feature tracing --bench parse --out sides
  cargo flagcost compare --values off,on --run 'sides/{flag}/parse --bench'";

const SWEEP_EXAMPLES: &str = "\
Examples:
  cargo flagcost sweep --all-features
  cargo flagcost sweep --env THREADS=1,2,4 --bin server
  cargo flagcost sweep --feature mimalloc --feature jemalloc --preload libtcmalloc_minimal.so.4
  cargo flagcost sweep --feature tracing --feature metrics --combine";

/// What does this flag cost, and may it ship?
#[derive(Parser)]
#[command(name = "cargo-flagcost", bin_name = "cargo flagcost", version, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print every row, every command that is run, and why each choice was made
    #[arg(short, long, global = true, help_heading = "The output")]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Measure one flag, off against on
    #[command(after_help = COMPARE_EXAMPLES)]
    Compare(Compare),
    /// Make every comparison that flagcost.toml lists: the pull-request gate
    #[command(after_help = CHECK_EXAMPLES)]
    Check(Check),
    /// Compare several values of one setting, or several flags, with one baseline
    #[command(after_help = SWEEP_EXAMPLES)]
    Sweep(Sweep),
    /// Measure a flag's cost at several revisions, and plot it
    #[command(after_help = "Example:\n  cargo flagcost history --feature tracing v1.0 v1.1 v1.2 HEAD")]
    History(History),
    /// Find the commit that made a benchmark slower, or that put a flag over its budget
    #[command(
        after_help = "Examples:\n  cargo flagcost bisect v1.0..HEAD\n  cargo flagcost bisect v1.0..HEAD --feature tracing"
    )]
    Bisect(Bisect),
    /// Build both sides into --out, to measure them on another machine
    #[command(after_help = BUILD_EXAMPLE)]
    Build(Compare),
    /// Judge measurements that another tool took, of up to 64 MiB, or a saved run again
    #[command(after_help = "Example:\n  cargo flagcost analyze times.csv --budget 1% --out report")]
    Analyze(Analyze),
    /// Join the shards of a split check or sweep into one verdict and report
    Merge(Merge),
    /// Draw a run's reports again from its results.json
    Report(Report),
    /// Show the flags and benchmarks of a project
    List(List),
    /// Show what this machine can measure, and how noisy it is
    Doctor(Doctor),
    /// Write a first flagcost.toml and CI workflow; overwrites nothing
    Init(Init),
    /// Remove flagcost's builds and tools; results are kept
    Clean(Project),
    /// Print the JSON schema of results.json
    Schema,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

/// The options that each name one flag.
const SWITCHES: [&str; 7] = ["feature", "cfg", "env", "preload", "rustflags", "cargo_config", "values"];

#[derive(Args)]
#[command(next_help_heading = "The flag")]
pub struct Switch {
    /// A Cargo feature, or DEPENDENCY/FEATURE
    #[arg(long, value_name = "NAME")]
    pub feature: Option<String>,
    /// A cfg to set for every crate
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = options::cfg)]
    pub cfg: Option<String>,
    /// A variable to set at run time
    #[arg(long, value_name = "NAME=VALUE", value_parser = options::variable)]
    pub env: Option<(String, String)>,
    /// A shared library to preload
    #[arg(long, value_name = "LIB")]
    pub preload: Option<String>,
    /// Options for rustc, added to your own
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true, value_parser = options::rustflags)]
    pub rustflags: Option<String>,
    /// A setting of cargo, such as profile.bench.lto=fat; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = options::cargo_setting)]
    pub cargo_config: Vec<String>,
    /// What {flag} stands for in --build and --run
    #[arg(long, value_name = "OFF,ON", allow_hyphen_values = true)]
    pub values: Option<String>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("flag").required(true).args(SWITCHES).arg("base")))]
pub struct Compare {
    #[command(flatten)]
    pub switch: Switch,
    /// A git revision, to compare the working tree with
    #[arg(long, value_name = "REV", help_heading = "The flag")]
    pub base: Option<String>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
#[command(group(ArgGroup::new("flag").required(true).args(SWITCHES)))]
pub struct History {
    /// Tags, branches or commits; or A..B for the commits after A up to B
    #[arg(required = true, value_name = "REV")]
    pub revisions: Vec<String>,
    /// The folder that keeps the points, to commit or cache [default: target/flagcost/history]
    #[arg(long, value_name = "DIR")]
    pub points: Option<PathBuf>,
    #[command(flatten)]
    pub switch: Switch,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
#[command(group(ArgGroup::new("flag").args(SWITCHES)))]
pub struct Bisect {
    /// The commits to search
    #[arg(value_name = "GOOD..BAD")]
    pub range: String,
    #[command(flatten)]
    pub switch: Switch,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
#[command(group(ArgGroup::new("flags").required(true).multiple(true).args(SWITCHES).arg("all_features")), next_help_heading = "The flags")]
pub struct Sweep {
    /// A Cargo feature; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub feature: Vec<String>,
    /// A cfg; may be repeated
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = options::cfg)]
    pub cfg: Vec<String>,
    /// A variable; of several values, the first is the baseline
    #[arg(long, value_name = "NAME=VALUE[,VALUE...]", value_parser = options::variable)]
    pub env: Vec<(String, String)>,
    /// A shared library to preload; may be repeated
    #[arg(long, value_name = "LIB")]
    pub preload: Vec<String>,
    /// Options for rustc, added to your own; may be repeated, for a variant each
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true, value_parser = options::rustflags)]
    pub rustflags: Vec<String>,
    /// A setting of cargo; may be repeated, for a variant each
    #[arg(long, value_name = "KEY=VALUE", value_parser = options::cargo_setting)]
    pub cargo_config: Vec<String>,
    /// Each feature of the package by itself; a default one is priced by removing it
    #[arg(long, conflicts_with_all = SWITCHES, conflicts_with = "combine")]
    pub all_features: bool,
    /// What {flag} stands for; the first is the baseline
    #[arg(long, value_name = "A,B,...", allow_hyphen_values = true)]
    pub values: Option<String>,
    /// Also measure the flags together, but for the sets that flagcost.toml rules out
    #[arg(long)]
    pub combine: bool,
    /// Do only part I of N; join the parts with `merge`
    #[arg(long, value_name = "I/N", value_parser = shard, conflicts_with = "combine")]
    pub shard: Option<(usize, usize)>,
    #[command(flatten)]
    pub common: Common,
}

/// What the commands that measure a flag share.
#[derive(Args)]
pub struct Common {
    #[command(flatten)]
    pub project: Project,
    #[command(flatten)]
    pub build: Build,
    #[command(flatten)]
    pub work: Work,
    #[command(flatten)]
    pub criteria: Criteria,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Check {
    /// Also ask whether the change since REV slowed the build with each flag off, or on
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,
    /// Do only part I of N; join the parts with `merge`
    #[arg(long, value_name = "I/N", value_parser = shard)]
    pub shard: Option<(usize, usize)>,
    /// Check only this flag of flagcost.toml; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub flag: Vec<String>,
    #[command(flatten)]
    pub project: Project,
    #[command(flatten)]
    pub criteria: Criteria,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
#[command(next_help_heading = "The project")]
pub struct Project {
    /// The project's Cargo.toml [default: the nearest]
    #[arg(long, value_name = "PATH")]
    pub manifest_path: Option<PathBuf>,
    /// The configuration [default: the nearest flagcost.toml, if any]
    #[arg(long, value_name = "PATH")]
    pub config: Option<PathBuf>,
    /// The package whose benchmarks or programs are measured
    #[arg(short, long, value_name = "PKG")]
    pub package: Option<String>,
    /// Fail if Cargo.lock is not up to date
    #[arg(long)]
    pub locked: bool,
    /// Do not use the network
    #[arg(long)]
    pub offline: bool,
}

#[derive(Args, Default)]
#[command(next_help_heading = "The build")]
pub struct Build {
    /// Features for both sides
    #[arg(long, value_name = "LIST")]
    pub features: Vec<String>,
    /// Leave out the default features on both sides
    #[arg(long)]
    pub no_default_features: bool,
    /// Cargo's profile [default: bench for benchmarks, release for programs]
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// Compile both sides in this many codegen units
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub codegen_units: Option<u32>,
    /// A shell command that builds a side into {dir}, in place of cargo
    #[arg(long, value_name = "CMD")]
    pub build: Option<String>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "The work [default: the package's benchmarks]")]
pub struct Work {
    /// A bench target; may be repeated
    #[arg(long, value_name = "TARGET")]
    pub bench: Vec<String>,
    /// A program of the package
    #[arg(long, value_name = "NAME", group = "takes_arguments")]
    pub bin: Option<String>,
    /// An example of the package
    #[arg(long, value_name = "NAME", group = "takes_arguments")]
    pub example: Option<String>,
    /// A shell command; {dir} is the side's folder
    #[arg(long, value_name = "CMD", group = "takes_arguments")]
    pub run: Option<String>,
    /// A shell command that starts a server; {port} is a free loopback port
    #[arg(long, value_name = "CMD", group = "takes_arguments", requires = "load")]
    pub serve: Option<String>,
    /// A shell command that loads that server, such as wrk or oha
    #[arg(long, value_name = "CMD", requires = "serve")]
    pub load: Option<String>,
    /// A shell command that succeeds once the server is ready [default: {port} accepts a connection]
    #[arg(long, value_name = "CMD", requires = "serve")]
    pub ready: Option<String>,
    /// A shell command to run before each launch of the work, untimed
    #[arg(long, value_name = "CMD")]
    pub prepare: Option<String>,
    /// A [[program]] of flagcost.toml; may be repeated
    #[arg(long, value_name = "NAME")]
    pub program: Vec<String>,
    /// The harness to treat the work as [default: recognised from the executable]
    #[arg(long, value_name = "NAME", value_parser = options::harness)]
    pub harness: Option<String>,
    /// Whether the sides of a whole program take turns [default: auto]
    #[arg(long, value_enum, value_name = "WHEN")]
    pub turns: Option<Turns>,
    /// Arguments for the program
    #[arg(last = true, requires = "takes_arguments")]
    pub arguments: Vec<String>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "The answer")]
pub struct Criteria {
    /// Measure only the benchmarks whose names match
    #[arg(long, value_name = "REGEX", value_parser = options::pattern)]
    pub filter: Option<Regex>,
    /// Join benchmarks whose names differ by side: ON replaces the expression OFF in the off side's; may be repeated
    #[arg(long, value_name = "OFF=ON", allow_hyphen_values = true, value_parser = options::pair)]
    pub pair: Vec<Pair>,
    /// Take figure:NAME from a program's output: the group of each match is a number, with or without a unit; may be repeated
    #[arg(long, value_name = "NAME=REGEX")]
    pub figure: Vec<crate::plan::figure::FigurePattern>,
    /// The metrics to measure [default: all that are cheap and available]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub metrics: Vec<Metric>,
    /// The largest acceptable change: 2%, allocations=0, time=5ns or none; may be repeated [default: 2% on time]
    #[arg(long, value_name = "[METRIC=]LIMIT", allow_hyphen_values = true)]
    pub budget: Vec<Rule>,
    /// Go on until the intervals are this narrow on either side
    #[arg(long, value_name = "PERCENT", value_parser = quantity::percentage)]
    pub precision: Option<f64>,
    /// How long to time each comparison for [default: 20s and 3s a benchmark; more for slow or watched ones]
    #[arg(long, value_name = "TIME", value_parser = quantity::duration)]
    pub time_limit: Option<Duration>,
    /// How long to watch each side of a benchmark that is not steady [default: as long as its harness runs it]
    #[arg(long, value_name = "TIME", value_parser = quantity::duration)]
    pub watch: Option<Duration>,
    /// How long one batch or one run of a program may take [default: the time limit, from 10s to 120s]
    #[arg(long, value_name = "TIME", value_parser = quantity::duration)]
    pub timeout: Option<Duration>,
    /// The seed of the layouts and orders [default: drawn afresh]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

#[derive(Args)]
#[command(next_help_heading = "The output")]
pub struct Output {
    /// The folder for results and reports [default: a new one under target/flagcost/runs]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Terminal,
    Json,
    Markdown,
}

#[derive(Args)]
pub struct Analyze {
    /// A table with columns off and on, or side and value; what another tool saved; or the folder of a run
    pub file: PathBuf,
    /// The same for the flag on, where FILE has only the flag off
    pub on_file: Option<PathBuf>,
    /// The largest acceptable change [default: 2%]
    #[arg(long, value_name = "LIMIT", allow_hyphen_values = true)]
    pub budget: Option<String>,
    /// What the file calls the side with the flag off
    #[arg(long, value_name = "NAME")]
    pub off: Option<String>,
    /// What the file calls the side with the flag on
    #[arg(long, value_name = "NAME")]
    pub on: Option<String>,
    /// What the values are [default: time, unless their unit is another]
    #[arg(long)]
    pub metric: Option<Metric>,
    /// More is better [default: if the unit is a rate, such as ops/s]
    #[arg(long)]
    pub higher_is_better: bool,
    /// Less is better, although the unit is a rate
    #[arg(long, conflicts_with = "higher_is_better")]
    pub lower_is_better: bool,
    /// The decimal mark, where the file leaves it in doubt
    #[arg(long, value_enum, value_name = "MARK")]
    pub decimal: Option<Decimal>,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Merge {
    /// The shards' folders
    #[arg(required = true, value_name = "DIR")]
    pub shards: Vec<PathBuf>,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Report {
    /// A run's folder
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// Write the reports here instead
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

#[derive(Args)]
pub struct List {
    /// Show the targets without building them to find their benchmarks
    #[arg(long)]
    pub no_build: bool,
    #[command(flatten)]
    pub project: Project,
}

#[derive(Args)]
pub struct Init {
    /// The git URL that the workflow installs flagcost from [default: where this flagcost came from]
    #[arg(long, value_name = "URL")]
    pub install_from: Option<String>,
    #[command(flatten)]
    pub project: Project,
}

#[derive(Args)]
pub struct Doctor {
    /// Do not measure the noise
    #[arg(long)]
    pub quick: bool,
}

fn shard(text: &str) -> Result<(usize, usize), String> {
    let numbers = text.split_once('/').and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)));
    numbers
        .filter(|(index, count)| (1..=*count).contains(index) && *count <= 1000)
        .ok_or_else(|| "write it as I/N, where I is from 1 to N and N is at most 1000".into())
}

//! The commands: arguments go in; a report and an exit code come out.

mod arguments;
mod check;
mod compare;
mod doctor;
mod init;
mod install;
mod list;
mod prices;
mod request;
mod revisions;
mod saved;
mod sweep;

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use flagcost_reports::model::{Outcome, Results, RunKind};
use flagcost_reports::{Colour, terminal_text};

use self::arguments::{Arguments, Command, Format};
use crate::{commands, secrets};
use judge::gate;

/// The command line, without the name that cargo puts first when it runs a subcommand.
fn words() -> impl Iterator<Item = OsString> {
    std::env::args_os().enumerate().filter(|(at, word)| *at != 1 || word != "flagcost").map(|(_, word)| word)
}

pub fn main() -> Result<ExitCode> {
    let Arguments { command, verbose } = Arguments::parse_from(words());
    std::env::vars_os()
        .for_each(|(name, value)| secrets::learn_variable(&name.to_string_lossy(), &value.to_string_lossy()));
    words().for_each(|word| secrets::learn(&word.to_string_lossy()));
    if verbose {
        log_to_stderr();
    }
    #[cfg(unix)]
    process::reaper::start()?;
    let measure = |job: Result<commands::Job>| {
        job.and_then(|job| process::catch_interrupts().and_then(|()| commands::execute(&job)))
    };
    match command {
        Command::Compare(compare) => {
            judge(measure(compare::job(&compare)), RunKind::Compare, compare.common.output.format)
        }
        Command::Check(check) => judge(measure(check::job(&check)), RunKind::Check, check.output.format),
        Command::Sweep(sweep) => judge(measure(sweep::job(&sweep)), RunKind::Sweep, sweep.common.output.format),
        Command::History(history) => {
            judge(measure(revisions::history(&history)), RunKind::History, history.common.output.format)
        }
        Command::Bisect(bisect) => {
            judge(measure(revisions::bisect(&bisect)), RunKind::Bisect, bisect.common.output.format)
        }
        Command::Build(build) => print_text(compare::build(&build)),
        Command::Analyze(analyze) => judge(saved::analyze(&analyze), RunKind::Analyze, analyze.output.format),
        Command::Merge(merge) => judge(saved::merge(&merge), RunKind::Check, merge.output.format),
        Command::Report(report) => saved::report(&report)
            .and_then(|(results, folder)| show(&results, &folder, report.format))
            .map(|()| ExitCode::SUCCESS),
        Command::List(list) => print_text(list::list(&list)),
        Command::Doctor(doctor) => print_text(doctor::doctor(&doctor)),
        Command::Init(init) => print_text(init::init(&init)),
        Command::Clean(project) => print_text(saved::clean(&project)),
        Command::Schema => print_text(Ok(flagcost_reports::schema())),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "cargo-flagcost", &mut script);
            print(&String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
        }
    }
}

fn log_to_stderr() {
    let started = std::time::Instant::now();
    let mut logger = env_logger::Builder::new();
    // The first name is how those of all its own crates begin.
    logger.filter_module("flagcost_", log::LevelFilter::Info);
    logger.filter_module(env!("CARGO_CRATE_NAME"), log::LevelFilter::Info).format(move |to, record| {
        writeln!(
            to,
            "[{:7.2} s] {}",
            started.elapsed().as_secs_f64(),
            terminal_text(&secrets::masked(&record.args().to_string()))
        )
    });
    logger.init();
}

/// Shows a run, and turns its verdict into the exit code. A program that asked for JSON gets it even for an error.
fn judge(run: Result<(Results, PathBuf)>, kind: RunKind, format: Format) -> Result<ExitCode> {
    if let (Err(error), Format::Json) = (&run, format) {
        print(&flagcost_reports::json(&secrets::masked_in(Results {
            errors: vec![format!("{error:#}")],
            ..commands::begin(kind, &request::command_line(Vec::new()))
        })?))?;
    }
    let (results, folder) = run?;
    show(&results, &folder, format)?;
    Ok(ExitCode::from(gate::exit_code(results.verdict)))
}

fn show(results: &Results, folder: &Path, format: Format) -> Result<()> {
    let report = folder.join("report.html");
    let shown = std::env::current_dir()
        .ok()
        .and_then(|here| report.strip_prefix(here).ok().map(Path::to_owned))
        .unwrap_or(report);
    let pointer = terminal_text(&format!("Report: {}", shown.display()));
    let wants_colour = anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never;
    let draw = if log::log_enabled!(log::Level::Info) {
        flagcost_reports::terminal_in_full
    } else {
        flagcost_reports::terminal
    };
    let for_terminal = |colour| format!("{}\n{pointer}\n", draw(results, colour));
    // Whoever reads standard error learns of a broken run even when standard output goes to a program.
    if results.verdict == Outcome::Error && !(format == Format::Terminal && std::io::stdout().is_terminal()) {
        let failures = results
            .comparisons
            .iter()
            .flat_map(|comparison| comparison.failed.iter().map(move |failure| (comparison, failure)));
        let causes = failures.map(|(comparison, failure)| {
            format!(
                "{}{}\n{}",
                failure.side.map_or(String::new(), |side| format!("{}: ", comparison.side(side))),
                failure.reason,
                failure.output
            )
        });
        let cause =
            results.errors.iter().cloned().chain(causes).next().unwrap_or_else(|| "the run is incomplete".into());
        let _ = writeln!(std::io::stderr(), "error: {}", terminal_text(cause.trim_end()));
    }
    print(&match format {
        Format::Terminal => for_terminal(if wants_colour { Colour::On } else { Colour::Off }),
        Format::Json => flagcost_reports::json(results),
        Format::Markdown => flagcost_reports::markdown(results),
    })
}

fn print_text(text: Result<String>) -> Result<ExitCode> {
    print(&(terminal_text(&secrets::masked(&text?)) + "\n")).map(|()| ExitCode::SUCCESS)
}

/// A reader that has seen enough, such as `head`, is no error.
fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

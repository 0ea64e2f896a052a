//! `doctor`: what this machine can measure, with remedies, and how noisy it is.

use std::path::Path;

use anyhow::{Context, Result};
use flagcost_reports::model::{Instrument, Metric, Row};

use super::arguments::Doctor;
use crate::commands;
use crate::executable;
use crate::home::{self, Home};
use crate::instruments::{callgrind, counters, sampling};
use crate::plan::Flag;
use crate::plan::options::Options;
use probe::Library;

const BUDGETS: [f64; 4] = [0.05, 0.02, 0.01, 0.005];

pub fn doctor(arguments: &Doctor) -> Result<String> {
    process::catch_interrupts()?;
    let machine = process::system::machine();
    let scratch = tempfile::tempdir()?;
    let needs = |met: bool, remedy: &str| (!met).then(|| remedy.to_owned());
    let cargo = needs(executable::on_path("cargo").is_some(), "install Rust; only --run works without it");
    let has_lld = crate::build::has_lld();
    let checks = [
        ("time, cpu-time, page-faults, context-switches, max-rss", None),
        ("instructions", callgrind::valgrind().err().map(String::from)),
        (
            "allocations, allocated-bytes, peak-heap",
            Library::Heap.install(scratch.path()).err().map(|error| format!("{error:#}")),
        ),
        ("code-size, type-size, build-time", cargo.clone()),
        ("time by function", sampling::obstacle()),
        (
            "matched layouts",
            needs(
                has_lld && cfg!(target_os = "linux"),
                "they need Linux and lld; without them rows are open to layout bias",
            ),
        ),
        (
            "address randomisation off",
            needs(machine.aslr_off, "allow the personality call in the container; intervals are wider without it"),
        ),
        ("pinning to a core", needs(machine.pinning, "allow sched_setaffinity; intervals are wider without it")),
        ("--base", needs(executable::on_path("git").is_some(), "install git")),
    ];
    let mut text = format!("{}, {} cores, {}\n\n", machine.cpu, machine.cores, machine.system);
    let events = |is_there: bool| {
        let metrics: Vec<Metric> =
            Instrument::Counters.metrics().filter(|metric| counters::obstacle(metric).is_none() == is_there).collect();
        let names = metrics.iter().map(Metric::to_string).collect::<Vec<_>>().join(", ");
        metrics.first().map(|first| (names, counters::obstacle(first)))
    };
    let mut checks = checks.map(|(what, obstacle)| (what.to_owned(), obstacle)).to_vec();
    checks.splice(1..1, [true, false].into_iter().filter_map(events));
    for (what, obstacle) in checks {
        text += &obstacle.map_or(format!("yes  {what}\n"), |obstacle| format!("no   {what}\n       {obstacle}\n"));
    }
    if !arguments.quick && cargo.is_none() {
        text += &noise().or_else(|error| {
            process::check_interrupt().map(|()| format!("\nThe noise could not be measured: {error:#}"))
        })?;
    }
    Ok(text)
}

/// Compares a small project with itself, and works out what that means for budgets.
fn noise() -> Result<String> {
    let target = crate::build::workspace::target_directory(&Options::default().to_build(&std::env::current_dir()?))?;
    let project = Home::lock(&target, || ())?.cache("doctor")?;
    for (name, text) in
        [("Cargo.toml", include_str!("templates/noise.toml")), ("noise.rs", include_str!("templates/noise.rs"))]
    {
        // Writing the same text again would make cargo build it again.
        if std::fs::read_to_string(project.join(name)).ok().as_deref() != Some(text) {
            flagcost_reports::write_atomically(&project.join(name), text.as_bytes())?;
        }
    }
    let options = Options {
        metrics: Some(vec![Metric::Time]),
        budgets: "none".parse().into_iter().collect(),
        ..Options::default()
    };
    let plan = options.plan("noise".into(), &Flag::Feature("nothing".into()), Path::new(&project))?;
    let out = Some(home::new_run(&target, "doctor")?);
    let (results, folder) = commands::execute(&commands::Job {
        plans: vec![plan],
        seed: fastrand::u64(..1 << 32),
        out,
        ..commands::Job::default()
    })?;
    std::fs::remove_dir_all(folder)?;
    let comparison = results.comparisons.first().context("it was interrupted")?;
    anyhow::ensure!(comparison.failed.is_empty(), "{}\n{}", comparison.failed[0].reason, comparison.failed[0].output);
    Ok(advice(&comparison.rows, comparison.measuring_seconds))
}

/// An interval narrows with the square root of the blocks, and a free flag is settled once it is narrower than the budget.
fn advice(rows: &[Row], seconds: f64) -> String {
    let halves: Vec<f64> = rows.iter().filter_map(|row| row.interval).map(|[low, high]| (high - low) / 2.0).collect();
    let Some(widest) = halves.iter().copied().max_by(f64::total_cmp) else {
        return "\nThe noise could not be measured.".into();
    };
    let (usual, count) = (judge::median(&halves) * 100.0, rows.len());
    let mut text = format!(
        "\nOff against off, {count} benchmarks, {seconds:.0} s: usually ±{usual:.1}%, at worst ±{:.1}%.\n",
        widest * 100.0
    );
    text += "To settle as many benchmarks under a flag that costs nothing:\n";
    for budget in BUDGETS {
        let times = (1.2 * widest / budget).powi(2).max(1.0);
        let time = if times > 25.0 {
            "out of reach; gate on instructions".into()
        } else {
            format!("about {:.0} s", seconds * times)
        };
        text += &format!("  a budget of {:>3}%: {time}\n", budget * 100.0);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_the_budget_takes_four_times_as_long() {
        let text = advice(&[Row { interval: Some([-0.02, 0.02]), ..Row::default() }], 10.0);
        assert!(
            ["5%: about 10 s", "2%: about 14 s", "1%: about 58 s", "0.5%: about 230 s"]
                .iter()
                .all(|line| text.contains(line)),
            "{text}"
        );
    }
}

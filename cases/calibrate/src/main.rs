//! Runs the calibration flags through flagcost and its peers in one sitting, and scores each.

mod outside;
mod score;
mod tools;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use score::Trial;
use tools::{Tool, Work};

/// Scores flagcost and its peers on flags whose true cost is known.
#[derive(Parser)]
struct Arguments {
    /// The tools to run
    #[arg(long, value_enum, value_delimiter = ',', default_value = "flagcost,criterion,tango")]
    tools: Vec<Tool>,
    /// What flagcost measures. Each peer measures what it can
    #[arg(long, value_enum, default_value = "criterion")]
    work: Work,
    /// The flags to run
    #[arg(
        long,
        value_enum,
        value_delimiter = ',',
        default_value = "placebo-code,placebo-static,placebo-heap,plus-1,plus-2"
    )]
    flags: Vec<Flag>,
    /// How often to run each
    #[arg(long, default_value_t = 1)]
    rounds: usize,
    /// Keep this many threads busy meanwhile, with arithmetic and a large buffer
    #[arg(long, default_value_t = 0, num_args = 0..=1, default_missing_value = "1")]
    busy: usize,
}

/// A feature of the calibration package.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Flag {
    PlaceboCode,
    PlaceboStatic,
    PlaceboHeap,
    PlaceboHot,
    PlusHalf,
    #[value(name = "plus-1")]
    Plus1,
    #[value(name = "plus-2")]
    Plus2,
}

impl Flag {
    fn feature(self) -> String {
        name(&self)
    }

    fn true_change(self) -> f64 {
        match self {
            Flag::PlusHalf => 0.005,
            Flag::Plus1 => 0.01,
            Flag::Plus2 => 0.02,
            _ => 0.0,
        }
    }
}

fn name(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let folder = tempfile::tempdir()?;
    // Everything is built before anything is timed.
    let mut runners = arguments
        .tools
        .iter()
        .map(|tool| tool.prepare(arguments.work, &arguments.flags, folder.path()))
        .collect::<Result<Vec<_>>>()?;
    let mut trials: Vec<Vec<Trial>> = vec![Vec::new(); runners.len()];
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        (0..arguments.busy).for_each(|_| _ = scope.spawn(|| neighbour(&is_done)));
        let mut flags = (0..arguments.rounds).flat_map(|_| &arguments.flags);
        let ended = flags.try_for_each(|flag| {
            for ((tool, runner), trials) in arguments.tools.iter().zip(&mut runners).zip(&mut trials) {
                runner.rehearse(*flag)?;
                let started = Instant::now();
                let (rows, reused) = runner.compare(*flag)?;
                let trial = Trial { truth: flag.true_change(), rows, time: started.elapsed() + reused };
                eprintln!("{} on {}: {trial}", name(tool), flag.feature());
                trials.push(trial);
            }
            anyhow::Ok(())
        });
        is_done.store(true, Ordering::Relaxed);
        ended
    })?;
    print!("{}", score::table(arguments.tools.iter().map(name).zip(&trials)));
    Ok(())
}

fn neighbour(is_done: &AtomicBool) {
    let mut buffer = vec![1u64; 4 << 20];
    while !is_done.load(Ordering::Relaxed) {
        std::hint::black_box(&mut buffer)
            .iter_mut()
            .for_each(|word| *word = word.wrapping_mul(6_364_136_223_846_793_005) >> 1);
    }
}

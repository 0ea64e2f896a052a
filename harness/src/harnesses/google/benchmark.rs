//! What is asked of one of Google Benchmark's benchmarks: by its source, which shows in its name, or by the user's options.

use std::time::Duration;

use crate::executable::Executable;

/// A benchmark by its name and its place among those of that name.
#[derive(Clone, Default)]
pub struct Benchmark {
    pub name: String,
    pub place: usize,
    pub options: Options,
}

/// What the user's command asks of the benchmarks whose source does not say.
#[derive(Clone, Copy, Default)]
pub struct Options {
    min_time: Option<f64>,
    iterations: Option<f64>,
    repetitions: Option<f64>,
    pub warm_up: Option<f64>,
}

/// The time by which Google Benchmark chooses the iterations.
#[derive(Clone, Copy, PartialEq)]
pub enum Clock {
    Cpu,
    Wall,
    Manual,
}

impl Options {
    pub fn of(executable: &Executable) -> Options {
        let option = |name: &str| {
            let start = format!("--benchmark_{name}=");
            let given = executable.arguments.iter().rev().find_map(|word| word.to_str()?.strip_prefix(&start));
            let variable = format!("BENCHMARK_{}", name.to_uppercase());
            given.or_else(|| executable.environment.get(std::ffi::OsStr::new(&variable))?.to_str())
        };
        let number = |name: &str| option(name)?.trim_end_matches('s').parse().ok();
        Options {
            min_time: number("min_time"),
            iterations: option("min_time").and_then(|count| count.strip_suffix('x')?.parse().ok()),
            repetitions: number("repetitions"),
            warm_up: number("min_warmup_time"),
        }
    }
}

impl Benchmark {
    pub fn title(&self) -> String {
        if self.place == 0 { self.name.clone() } else { format!("{} #{}", self.name, self.place + 1) }
    }

    /// The regular expression for just its name. Those of POSIX and of C++ agree on little but brackets.
    pub fn filter(&self) -> String {
        let literal = |c: char| match c {
            '\\' | '^' => format!("\\{c}"),
            _ if ".$|()[]{}*+?".contains(c) => format!("[{c}]"),
            _ => c.into(),
        };
        format!("^{}$", self.name.chars().map(literal).collect::<String>())
    }

    /// A setting of the source, which Google Benchmark adds to the name.
    pub fn setting(&self, key: &str) -> Option<f64> {
        self.name.rsplit('/').find_map(|part| part.strip_prefix(key)?.strip_prefix(':')?.parse().ok())
    }

    pub fn clock(&self) -> Clock {
        let clock =
            |part| [("real_time", Clock::Wall), ("manual_time", Clock::Manual)].into_iter().find(|it| it.0 == part);
        self.name.rsplit('/').find_map(clock).map_or(Clock::Cpu, |(_, clock)| clock)
    }

    /// The iterations of a repetition, if they are set.
    pub fn set_count(&self) -> Option<f64> {
        self.setting("iterations").or(self.options.iterations)
    }

    /// How many repetitions it has if flagcost would ask for `wanted`, or for none.
    pub fn repetitions(&self, wanted: Option<usize>) -> f64 {
        let wanted = wanted.map(|count| count as f64);
        self.setting("repeats").or(wanted).or(self.options.repetitions).unwrap_or(1.0).max(1.0)
    }

    /// How long a repetition is at least, without flagcost.
    pub fn min_time(&self) -> Duration {
        Duration::try_from_secs_f64(self.setting("min_time").or(self.options.min_time).unwrap_or(0.5))
            .unwrap_or_default()
    }

    /// How long it is timed without flagcost. Finding the iterations takes about as long as one more repetition.
    pub fn plain_run(&self) -> Duration {
        self.min_time().mul_f64(self.repetitions(None) + 1.0)
    }

    /// The seconds of a repetition, so that all are as long as `repetitions` of this `length`, and how many times too fast
    /// the CPU clock must run for it. No option overrides the source's own settings, but most go by that clock.
    pub fn cut_to(&self, length: Duration, repetitions: usize) -> (f64, f64) {
        let length = length.as_secs_f64() * (repetitions as f64 / self.repetitions(Some(repetitions))).max(1.0);
        let own = self.setting("min_time").filter(|_| self.clock() == Clock::Cpu);
        (length, own.map_or(1.0, |own| (own / length).max(1.0).round()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_times_that_a_source_asks_for_are_cut_to_the_block() {
        let cut =
            |name: &str| Benchmark { name: name.into(), ..Benchmark::default() }.cut_to(Duration::from_millis(1), 250);
        assert_eq!(cut("a/8/min_time:1.000/repeats:10"), (0.025, 40.0));
        assert_eq!(cut("a/min_time:1.000/real_time"), (0.001, 1.0));
    }
}

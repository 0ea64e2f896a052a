//! A first idea of one side of a benchmark: what an iteration takes, and what its timer leaves out.

use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{Metric, Side};
use judge::ladder::Rung;
use judge::median;
use probe::slots::{JUMP, Slot};

use super::benchmark::{Benchmark, Clock};
use super::launch::{Launched, Launcher, Order, Outcome, Size};
use crate::executable::Executable;

/// A benchmark as one side's listing found it.
pub struct Surveyed {
    pub benchmark: Benchmark,
    /// The time that it reports for an iteration.
    pub iteration: Duration,
    /// How many times longer its loop takes than it reports, as under `PauseTiming` or a manual time.
    pub stretch: f64,
    /// What each repetition takes outside its loop.
    pub set_up: Duration,
    /// Whether it has threads or children.
    pub is_threaded: bool,
    /// The timed regions in a repetition of one iteration, or of its set count. `None` if the library cannot follow them.
    pub regions: Option<u64>,
}

/// One side of one benchmark, ready to be launched.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub launcher: &'a Launcher,
    pub executable: &'a Executable,
    pub side: Side,
    pub benchmark: &'a Benchmark,
}

impl Subject<'_> {
    pub fn launch(self, order: &Order) -> Result<Launched> {
        self.launcher.alone(self.executable, self.side, self.benchmark, order)?.timed()
    }

    /// The order for the fewest iterations that it can have, under a scripted CPU clock, and its repetitions.
    pub fn rehearsal(self) -> (Order, u64) {
        match self.benchmark.set_count() {
            Some(_) => (Order::default().with(Slot::JumpFrom, 1), self.benchmark.repetitions(None) as u64),
            None => {
                let order = Order { size: Size::Scripted { jump_from: 1 }, ..Order::default() };
                (order, self.benchmark.repetitions(Some(2)) as u64)
            }
        }
    }

    pub fn survey(self) -> Result<Outcome<Surveyed>> {
        let ((order, repetitions), started) = (self.rehearsal(), Instant::now());
        let first = match self.launcher.alone(self.executable, self.side, self.benchmark, &order)? {
            Outcome::Timed(first) => first,
            Outcome::Skipped(message) => return Ok(Outcome::Skipped(message)),
        };
        // The clock jumps at each reading. If the benchmark reads it too, its own sum has other jumps than there are regions.
        let jumps = first.of(&Metric::CpuTime).mean / 1e9 / JUMP as f64 * self.benchmark.set_count().unwrap_or(1.0);
        let (all, is_threaded) = (first.slot(Slot::Regions), first.slot(Slot::HasFamily) != 0);
        let regions =
            (all > 0 && !is_threaded && (jumps * repetitions as f64).round() == all as f64).then(|| all / repetitions);
        let found = Surveyed {
            benchmark: self.benchmark.clone(),
            iteration: iteration(&first),
            stretch: 1.0,
            set_up: started.elapsed() / repetitions as u32,
            is_threaded,
            regions,
        };
        if self.benchmark.set_count().is_some() {
            return Ok(Outcome::Timed(found));
        }

        let may_be_stretched = |regions: &u64| *regions > 1 || self.benchmark.clock() == Clock::Manual;
        let of_last = |regions: u64| self.launch(&order.with(Slot::CountFrom, regions * (repetitions - 1) + 1));
        let last = regions.filter(may_be_stretched).map(of_last).transpose()?;
        let looped =
            last.map(|last| Duration::from_nanos(last.slot(Slot::Ended).saturating_sub(last.slot(Slot::Began))));
        let length = if looped.is_some() { Rung::Fine } else { Rung::Short }.length();
        let (few, each) = self.repeat(length, found.set_up)?;
        let iteration = iteration(&few);
        let timed = iteration.mul_f64(few.iterations.unwrap_or(1.0)).max(length);
        // The one iteration may have had a pause that most do not. No loop takes longer than its repetition.
        let stretch =
            looped.map_or(1.0, |looped| looped.div_duration_f64(iteration).min(each.div_duration_f64(timed)).max(1.0));
        Ok(Outcome::Timed(Surveyed {
            iteration,
            stretch,
            set_up: each.saturating_sub(timed.mul_f64(stretch)),
            is_threaded: is_threaded || few.slot(Slot::HasFamily) != 0,
            ..found
        }))
    }

    /// A launch with repetitions of this `length`, and what each takes in all. With one iteration it took at most `least`.
    fn repeat(self, length: Duration, least: Duration) -> Result<(Launched, Duration)> {
        let timed = |repetitions| -> Result<(Launched, Duration)> {
            let (started, size) = (Instant::now(), Size::Timed { repetitions, length, warm_up: Duration::ZERO });
            Ok((self.launch(&Order { size, ..Order::default() })?, started.elapsed()))
        };
        let (few, took) = timed(2)?;
        // A launch that is quick is mostly start-up, which a second one with more repetitions takes out.
        let each = match took > Rung::Longest.length() * 16 {
            true => least.max(took / 8),
            false => timed(18)?.1.saturating_sub(took) / 16,
        };
        Ok((few, each))
    }
}

fn iteration(launched: &Launched) -> Duration {
    Duration::from_secs_f64(median(&launched.of(&Metric::Time).each) / 1e9).max(Duration::from_nanos(1))
}

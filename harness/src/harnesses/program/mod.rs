//! Whole programs, run one after the other with a matched pair of layouts to a block.

mod counting;
pub mod launcher;
mod printed;

use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{MemoryOverTime, Metric, Side, Sides};

use self::launcher::{Extras, Usage};
use self::printed::Printed;
use super::{Block, Blocks, Findings, Label, Listed, Runner, Sample, Settings, Values};
use crate::executable::Executable;
use crate::fault::{Fault, OnSide};
use crate::instruments::counters;
use crate::layout::Randomiser;
use crate::process;

/// A launch repeats a shorter program up to about this many nanoseconds a side.
const SHORT: f64 = 50e6;
/// The heap of a program of fewer nanoseconds is not stirred, since the stirring would be a share of its time.
const WORTH_STIRRING: f64 = 10e6;
/// A run of fewer seconds is mostly start-up, in which memory grows anyway.
const LONGER_THAN_START_UP: f64 = 0.1;
const MOST_PAIRS: f64 = 5.0;

type Used = fn(&Usage) -> f64;
const USAGE: [(Metric, Used); 5] = [
    (Metric::Time, |usage| usage.wall),
    (Metric::CpuTime, |usage| usage.cpu),
    (Metric::PageFaults, |usage| usage.page_faults),
    (Metric::ContextSwitches, |usage| usage.context_switches),
    (Metric::MaxRss, |usage| usage.max_rss),
];

pub struct Program {
    randomiser: Randomiser,
    settings: Settings,
    name: String,
    /// Roughly the nanoseconds of a run on the slower side.
    time: f64,
    hardware: Vec<Metric>,
}

impl Program {
    pub fn new(randomiser: Randomiser, settings: Settings) -> Program {
        Program { name: randomiser.sides.on.name.clone(), randomiser, settings, time: 0.0, hardware: Vec::new() }
    }

    fn run(&self, executable: &Executable, side: Side, extras: Extras) -> Result<(Usage, Printed)> {
        let run = || {
            let (usage, output) =
                launcher::launch(executable, extras, self.settings.criteria.timeout, &self.settings.scratch)?;
            let own_path = executable
                .path
                .parent()
                .map(|folder| folder.display().to_string())
                .filter(|_| self.randomiser.sides.off.path != self.randomiser.sides.on.path);
            Ok((usage, Printed::read(output.stdout.reader()?, own_path.as_slice())?))
        };
        run().on_side(side)
    }

    /// Does `work`, and puts a fault in it down to this program.
    fn attempt<T>(
        &mut self,
        found: &mut Findings,
        work: impl FnOnce(&mut Self, &mut Findings) -> Result<T>,
    ) -> Result<Option<T>> {
        match work(self, found) {
            Ok(done) => Ok(Some(done)),
            Err(error) => {
                process::check_interrupt()?;
                found.fail(Fault::from_error(error).in_benchmark(&self.name));
                Ok(None)
            }
        }
    }

    /// Runs each side twice: to compare their results, and to watch their memory.
    fn first_runs(&mut self, found: &mut Findings) -> Result<Sides<f64>> {
        let watch_memory = self.settings.wants(&Metric::MaxRss);
        let first = Sides::try_new(|side| {
            self.run(&self.randomiser.sides[side], side, Extras { watch_memory, ..Extras::default() })
        })?;
        let second = Sides::try_new(|side| self.run(&self.randomiser.sides[side], side, Extras::default()))?;
        self.compare_results(first.map(|(_, printed)| printed), second.map(|(_, printed)| printed), found);
        let memory = first.map(|(usage, _)| usage.memory.clone());
        for side in Side::BOTH.into_iter().filter(|side| keeps_growing(&memory[*side])) {
            found.warnings.push(format!(
                "{}: with the flag {side}, memory keeps growing until the program ends. It may leak.",
                self.name
            ));
        }
        if memory.off.len().min(memory.on.len()) > 2 {
            found.evidence(&self.name).memory = Some(memory);
        }
        Ok(second.map(|(usage, _)| usage.wall))
    }

    fn compare_results(&self, first: Sides<&Printed>, second: Sides<&Printed>, found: &mut Findings) {
        let (name, results) = (&self.name, first.map(|printed| printed.result()));
        if results != second.map(|printed| printed.result()) {
            let text = "Its output differs from run to run, so the sides' results were not compared. Print a stable `flagcost: checksum=...` line.";
            found.note(Some(name), Some(Metric::Time), text);
        } else if results.off != results.on {
            let what = match first.off.checksums.is_empty() && first.on.checksums.is_empty() {
                true => "their standard output differs".into(),
                false => format!("the checksum is {} off and {} on", results.off, results.on),
            };
            found.warnings.push(format!(
                "{name}: the two sides compute different results ({what}), so they may not be doing the same work."
            ));
        }
        for side in Side::BOTH {
            for figure in first[side].figures.keys().filter(|figure| !first[side.other()].figures.contains_key(*figure))
            {
                found.lack(
                    Some(name),
                    [Metric::Figure(figure.clone())],
                    &format!("it is reported only with the flag {side}"),
                );
            }
        }
    }

    fn pairs(&self, sides: &Sides<Executable>, first: Side, extras: &Extras) -> Result<Vec<Sides<(Usage, Printed)>>> {
        let count = (SHORT / self.time).clamp(1.0, MOST_PAIRS) as usize;
        let pair = |leader: Side| {
            let led = self.run(&sides[leader], leader, extras.clone())?;
            let followed = self.run(&sides[leader.other()], leader.other(), extras.clone())?;
            Ok(if leader == Side::Off { Sides { off: led, on: followed } } else { Sides { off: followed, on: led } })
        };
        [first, first.other()].into_iter().cycle().take(count).map(pair).collect()
    }

    fn measure(&mut self, block: Block, found: &mut Findings) -> Result<()> {
        let mut draw = self.randomiser.draw(block)?;
        if self.time >= WORTH_STIRRING {
            draw.stir_by_preload(&self.settings.scratch);
        }
        let pairs = self.pairs(&draw.sides, draw.first, &Extras::default())?;
        for (metric, used) in USAGE.into_iter().filter(|(metric, _)| self.settings.wants(metric)) {
            found.add(
                &self.name,
                metric,
                Values::Pairs(pairs.iter().map(|pair| pair.map(|(usage, _)| used(usage))).collect()),
            );
        }
        for (name, figure) in
            pairs[0].on.1.figures.iter().filter(|(name, _)| self.settings.wants(&Metric::Figure(name.to_string())))
        {
            let mean = |printed: &Printed| {
                printed.figures.get(name).map(|figure| figure.values.iter().sum::<f64>() / figure.values.len() as f64)
            };
            let label = Label {
                unit: figure.unit.clone(),
                higher_is_better: figure.higher_is_better,
                ..Label::new(&self.name, Metric::Figure(name.clone()))
            };
            match pairs.iter().map(|pair| Some(Sides { off: mean(&pair.off.1)?, on: mean(&pair.on.1)? })).collect() {
                Some(values) => found.samples.push(Sample { label, values: Values::Pairs(values) }),
                None if found.lacks(&label) => {}
                None => found.lack(Some(&self.name), [label.metric], "it is not reported in every run"),
            }
        }
        if !self.hardware.is_empty() {
            let pairs =
                self.pairs(&draw.sides, draw.first, &Extras { counters: self.hardware.clone(), ..Extras::default() })?;
            for (at, metric) in self.hardware.iter().enumerate() {
                let mut value = |(usage, _): &(Usage, Printed)| usage.tallies[at].value(&self.name, metric, found);
                if let Some(values) =
                    pairs.iter().map(|pair| Some(Sides { off: value(&pair.off)?, on: value(&pair.on)? })).collect()
                {
                    found.add(&self.name, metric.clone(), Values::Pairs(values));
                }
            }
        }
        Ok(())
    }
}

/// Whether memory rises in every fifth of a run after the first, by enough to matter.
fn keeps_growing(memory: &MemoryOverTime) -> bool {
    if memory.len() < 20 || memory[memory.len() - 1][0] < LONGER_THAN_START_UP {
        return false;
    }
    let peaks: Vec<f64> = memory
        .chunks(memory.len().div_ceil(5))
        .map(|fifth| fifth.iter().map(|point| point[1]).fold(0.0, f64::max))
        .collect();
    let growth = peaks[peaks.len() - 1] - peaks[0];
    growth > (0.2 * peaks[0]).max(2e6) && peaks.windows(2).all(|two| two[1] - two[0] > 0.1 * growth)
}

impl Runner for Program {
    fn survey(&mut self, found: &mut Findings) -> Result<Sides<Vec<Listed>>> {
        if !self.settings.criteria.selects(&self.name) {
            return Ok(Sides::default());
        }
        let times = self.attempt(found, Program::first_runs)?;
        self.time = times.map_or(0.0, |times| times.off.max(times.on));
        Ok(Sides::new(|side| vec![Listed { name: self.name.clone(), time: times.map(|times| times[side]) }]))
    }

    fn prepare(&mut self, _: &[String], found: &mut Findings) -> Result<Option<Blocks>> {
        self.hardware = counters::available(&self.settings.wanted(&counters::HARDWARE), found);
        let metrics = &self.settings.criteria.metrics;
        let wants_figures = metrics.named.iter().any(|metric| matches!(metric, Metric::Figure(_)));
        if !wants_figures && self.hardware.is_empty() && !metrics.wants_any(&USAGE.map(|(metric, _)| metric)) {
            return Ok(None);
        }
        let (timeout, scratch) = (self.settings.criteria.timeout, &self.settings.scratch);
        let runs = |draw: &crate::layout::Draw| {
            Sides::try_new(|side| launcher::launch(&draw.sides[side], Extras::default(), timeout, scratch)).map(drop)
        };
        Ok(Some(Blocks { strata: self.randomiser.match_layouts(runs, found)?, long: false }))
    }

    fn count(&mut self, _: &[String], found: &mut Findings) -> Result<()> {
        self.count_heap(found)?;
        self.count_instructions(found)
    }

    fn block(&mut self, block: Block, _: &[String], found: &mut Findings) -> Result<()> {
        self.attempt(found, |program, found| program.measure(block, found)).map(drop)
    }

    fn linking(&self) -> Duration {
        self.randomiser.linking
    }

    fn sample(&mut self, _: &[String], found: &mut Findings) -> Result<()> {
        self.sample_time(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_growth_is_told_from_a_start_up_and_from_one_step() {
        let memory = |megabytes: fn(f64) -> f64| (0..100).map(f64::from).map(|at| [at, megabytes(at) * 1e6]).collect();
        assert!(keeps_growing(&memory(|at| 10.0 + at)));
        assert!(!keeps_growing(&memory(|at| 10.0 + at.min(30.0))));
        assert!(!keeps_growing(&memory(|at| if at > 50.0 { 90.0 } else { 10.0 })));
        assert!(!keeps_growing(&(0..25).map(f64::from).map(|at| [at / 1e3, at * 1e6]).collect()));
    }
}

//! Measures one round of a target's blocks, or one watch, and takes in the samples.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{Extent, Metric, Sides, Unit};
use judge::{Centre, FEWEST_LAUNCHES, Method};
use layout::STRATA;

use super::samples::Saved;
use super::target::Target;
use crate::harnesses::{BlockRequest, WatchRequest, is_late};
use crate::observation::{Block, Label, Observation, Taken, Values};

/// Two launches of one layout differ too, and need no new layout. So a block launches its sides up to this often, if
/// they take less than its layout did, or less than this long.
const MOST_LAUNCHES: (f64, Duration) = (5.0, Duration::from_millis(100));

/// One block in each stratum, or one block of a long job.
pub struct Round<'a> {
    pub benchmarks: &'a [String],
    pub with_one_sided: bool,
    /// No benchmark is begun after this.
    pub deadline: Option<Instant>,
    /// The same, for one that has no block yet.
    pub first_deadline: Option<Instant>,
}

impl Target {
    pub fn measure(&mut self, round: &Round<'_>) -> Result<()> {
        // This is fixed beforehand. Otherwise a slow launch would end its block, and weigh more than the others.
        let (started, launches) = (Instant::now(), self.launches_in_block(round.benchmarks));
        let mut benchmarks = round.benchmarks.to_vec();
        let blocks = if self.fewest_launches() < FEWEST_LAUNCHES { 1 } else { STRATA };
        for (block, launch) in
            (self.blocks.count..).take(blocks).flat_map(|at| (0..launches).map(move |launch| (at, launch)))
        {
            benchmarks
                .retain(|name| !self.record.has_failed(name) && (self.attended(name) == 0 || !is_late(round.deadline)));
            let mut one_sided: Sides<Vec<String>> = Sides::default();
            if round.with_one_sided && launch == 0 && !is_late(round.deadline) {
                self.one_sided_to_time().for_each(|(side, name)| one_sided[side].push(name.clone()));
            }
            if !benchmarks.is_empty() || one_sided != Sides::default() {
                let is_first = benchmarks.iter().any(|name| self.attended(name) == 0);
                let deadline = if is_first { round.first_deadline } else { round.deadline };
                self.launch(BlockRequest {
                    block: Block(block),
                    benchmarks: &benchmarks,
                    one_sided: &one_sided,
                    deadline,
                })?;
            }
        }
        self.blocks.count += blocks;
        self.blocks.time += started.elapsed();
        Ok(())
    }

    fn laying_out(&self) -> Duration {
        self.runner.as_ref().map_or(Duration::ZERO, |runner| runner.laying_out())
    }

    fn launches_in_block(&self, benchmarks: &[String]) -> usize {
        let last: Option<Duration> = benchmarks.iter().map(|name| Some(self.launches.get(name)?.last)).sum();
        let layout = self.laying_out() / self.blocks.count.max(1) as u32;
        last.map_or(1.0, |last| layout.max(MOST_LAUNCHES.1).div_duration_f64(last).round().clamp(1.0, MOST_LAUNCHES.0))
            as usize
    }

    fn launch(&mut self, request: BlockRequest<'_>) -> Result<()> {
        let (started, laid_out) = (Instant::now(), self.laying_out());
        let observed = self.attempt(|runner| runner.block(request))?;
        let took = started.elapsed().saturating_sub(self.laying_out().saturating_sub(laid_out));
        let sampled: HashSet<&String> = (observed.iter())
            .filter_map(
                |found| if let Observation::Sample(sample) = found { Some(&sample.label.benchmark) } else { None },
            )
            .collect();
        let attending: Vec<&String> =
            request.benchmarks.iter().filter(|name| !is_late(request.deadline) || sampled.contains(name)).collect();
        for name in &attending {
            self.launches.entry(name.to_string()).or_default().add(took / attending.len() as u32);
        }
        self.take_in(request.block, observed);
        Ok(())
    }

    /// Watches these `metrics` of one benchmark, on a layout of its own.
    pub fn watch(&mut self, benchmark: &str, metrics: &[Metric], deadline: Option<Instant>) -> Result<()> {
        let (started, block) = (Instant::now(), Block(usize::MAX / 2 + self.watches.count));
        let observed = self.attempt(|runner| runner.watch(WatchRequest { block, benchmark, metrics, deadline }))?;
        let gives = |metric: &Metric, found: &Observation| match found {
            Observation::Sample(sample) if sample.label.metric == *metric => {
                matches!(&sample.values, Values::Watch { stretches, is_whole: true } if !stretches.is_empty())
            }
            _ => matches!(found, Observation::Restart(_)),
        };
        let in_vain = metrics.iter().filter(|metric| !observed.iter().any(|found| gives(metric, found)));
        self.unwatchable.extend(in_vain.map(|metric| (benchmark.to_owned(), metric.clone())));
        self.take_in(block, observed);
        self.watched.insert(benchmark.to_owned());
        self.watches.add(started.elapsed());
        Ok(())
    }

    fn take_in(&mut self, Block(number): Block, observed: Vec<Observation>) {
        let Some(design) = self.design else { return };
        for observation in observed {
            let saved = match observation {
                Observation::Sample(sample) => {
                    let Taken { dilution, rounding, is_whole } = sample.taken;
                    let centre = if is_whole { Centre::Mean } else { design.centre };
                    let method = Method::new(&sample.label.metric, centre, design.strata, dilution);
                    let Label { metric, unit, .. } = &sample.label;
                    let is_of_speed = metric.description().extent == Extent::Speed || *unit == Unit::Nanoseconds;
                    let method = Method {
                        resolution: method.resolution.max(rounding),
                        has_layout_bias: design.has_layout_bias && is_of_speed,
                        fewest_launches: design.fewest_launches,
                        ..method
                    };
                    vec![Saved { sample, method }]
                }
                Observation::Restart(name) => {
                    self.launches.remove(&name);
                    self.samples.voiding(&name, number)
                }
                other => {
                    self.record.add(other);
                    continue;
                }
            };
            saved.iter().for_each(|saved| self.samples.add(saved));
            self.unsaved.extend(saved);
        }
    }
}

//! Any suite that prints its results in a format that `analyze` reads, such as the bencher crate or `go test -bench`.
//!
//! Each launch is the whole suite, just as it was given, and its own harness does the timing.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use flagcost_reports::model::{Caveat, Instrument, Metric, Noise, Side, Sides, Unit};
use import::Recording;
use judge::mean;

use super::{BlockRequest, Design, Harness, Listed, Listing, Prepared, Runner, Settings, in_order, launches};
use crate::executable::{Executable, paired_name};
use crate::fault::{Fault, OnSide};
use crate::observation::{Block, Label, Observation};
use crate::plan::budget::own_measurement;
use crate::randomiser::Randomiser;

pub const HARNESS: Harness = Harness {
    name: "printed",
    // Only a run shows it, so a program hands over to this.
    recognises: |_| false,
    instruments: &[Instrument::Clock, Instrument::PeakMemory, Instrument::Printed],
    open: |randomiser, settings| open(randomiser, settings, None),
};

/// A runner that also reads the file which it names in the variable `file_variable`.
pub fn open(randomiser: Randomiser, settings: Settings, file_variable: Option<&'static str>) -> Box<dyn Runner> {
    Box::new(Printed { randomiser, settings, file_variable, length: Duration::MAX })
}

struct Printed {
    randomiser: Randomiser,
    settings: Settings,
    file_variable: Option<&'static str>,
    /// How long the quicker side took to list.
    length: Duration,
}

/// What one launch reported.
#[derive(Default)]
struct Report {
    /// In the order that they were printed.
    names: Vec<String>,
    values: HashMap<String, Vec<Value>>,
    faults: Vec<Fault>,
    warnings: Vec<String>,
    /// Of the whole launch's resident memory.
    peak: f64,
}

struct Value {
    label: Label,
    value: f64,
    /// What one in its last digit is worth.
    step: f64,
}

impl Report {
    fn new(Recording { benchmarks, failed, warnings }: Recording, executable: &Executable, side: Side) -> Report {
        let faults = failed.into_iter().map(|failure| Fault(failure).on(side)).collect();
        let mut report = Report { faults, warnings, ..Report::default() };
        for measured in benchmarks {
            let name = if measured.name.is_empty() { &executable.name } else { &measured.name };
            let (name, step, is_rate) = (paired_name(&executable.pairs, name), measured.step, measured.is_rate());
            // What is printed as 0 lies within the first step.
            let value = mean(&measured.values.concat()).max(step / 2.0);
            let figure =
                |metric| Label { unit: measured.unit.clone(), higher_is_better: is_rate, ..Label::new(&name, metric) };
            let (label, value) = match (measured.metric.clone(), &measured.unit) {
                (None, Unit::Nanoseconds) => (Label::new(&name, Metric::Time), value),
                (None, _) if is_rate => (Label::new(&name, Metric::Time), 1e9 / value),
                (None | Some(Metric::CpuTime), _) => (figure(own_measurement()), value),
                (Some(metric), _) => (figure(metric), value),
            };
            report.names.extend((!report.values.contains_key(&name)).then(|| name.clone()));
            report.values.entry(name).or_default().push(Value { label, value, step });
        }
        report
    }

    fn time(&self, name: &str) -> Option<f64> {
        self.values.get(name)?.iter().find(|found| found.label.metric == Metric::Time).map(|found| found.value)
    }
}

impl Printed {
    fn launch(&self, executable: &Executable, side: Side) -> Result<Report> {
        let (timeout, file) = (self.settings.criteria.timeout, self.settings.scratch.join("results"));
        std::fs::write(&file, [])?;
        let variable = self.file_variable.map(|name| (name, file.as_os_str()));
        let (output, peak) =
            launches::run_for_peak(executable, &[], variable.as_slice(), timeout, &self.settings.scratch)?;
        // A file has more digits. It has fewer benchmarks if the suite wrote it several times over.
        let [shown, saved] = [output.stdout.text()?, String::from_utf8_lossy(&std::fs::read(file)?).into_owned()]
            .map(|text| import::printed(&text));
        let recording = shown?.into_iter().chain(saved?).max_by_key(|recording| recording.benchmarks.len());
        let reason = "it prints no results in a format that `analyze` reads. To time all of it, add --harness program";
        Ok(Report {
            peak,
            ..Report::new(recording.ok_or_else(|| Fault::new(reason, output.tail()))?, executable, side)
        })
    }

    fn wants(&self, metric: &Metric) -> bool {
        let metrics = &self.settings.criteria.metrics;
        metrics.wants(metric) || (*metric == own_measurement() && metrics.wants(&Metric::Time))
    }

    fn samples(&self, block: Block, name: &str, reports: &Sides<Report>) -> Result<Vec<Observation>> {
        let gone = "it was there in the first launch and not in a later one";
        let values = Sides::try_new(|side| reports[side].values.get(name).context(gone).on_side(side))?;
        let sample = |on: &Value| {
            let Some(off) = values.off.iter().find(|off| off.label == on.label) else {
                return Observation::unavailable(Some(name), [on.label.metric.clone()], "only one side reports it");
            };
            let pair = Sides { off: off.value, on: on.value };
            if on.label.metric.description().noise == Noise::Exact {
                return Observation::Count(on.label.clone(), pair);
            }
            // Each side may be off by half of its step, in every launch alike.
            let rounding = [off, on].map(|side| if side.step > 0.0 { side.step / 2.0 / side.value } else { 0.0 });
            block.pairs(on.label.clone(), vec![pair]).rounded_to(rounding[0] + rounding[1])
        };
        let peak = self.wants(&Metric::MaxRss).then(|| super::resident(block, name, reports.map(|it| Some(it.peak))));
        Ok(values.on.iter().filter(|on| self.wants(&on.label.metric)).map(sample).chain(peak).collect())
    }
}

impl Runner for Printed {
    fn list(&mut self, side: Side) -> Result<Listing> {
        let started = Instant::now();
        let mut report = self.launch(&self.randomiser.sides[side], side)?;
        self.length = self.length.min(started.elapsed());
        let (names, filtered_out): (Vec<_>, _) =
            report.names.iter().cloned().partition(|name| self.settings.criteria.selects(name));
        let listed = |name: &String| {
            let metrics = report.values[name].iter().map(|found| found.label.metric.clone());
            Listed { figures: metrics.filter(|it| self.wants(it)).collect(), ..Listed::new(name, report.time(name)) }
        };
        let benchmarks = names.iter().map(listed).collect();
        report
            .faults
            .retain(|fault| fault.0.benchmark.as_ref().is_none_or(|name| self.settings.criteria.selects(name)));
        let observed = report.warnings.into_iter().map(Observation::Warning).collect();
        Ok(Listing { benchmarks, filtered_out, faults: report.faults, observed })
    }

    fn names(&mut self, _: Side) -> Result<Option<Vec<String>>> {
        Ok(None)
    }

    fn prepare(&mut self, _: &[String]) -> Result<Prepared> {
        let timeout = self.settings.criteria.timeout;
        let runs = |executable: &Executable| launches::run(executable, &[], &[], timeout).map(drop);
        let mut observed =
            self.randomiser.match_layouts(|draw| runs(&draw.sides.off).and_then(|()| runs(&draw.sides.on)))?;
        observed.push(Observation::caveat(None, Some(Metric::Time), Caveat::WholeLaunches("its harness")));
        observed.push(Observation::caveat(None, Some(Metric::MaxRss), Caveat::WholeSuite));
        Ok(Prepared { design: Some(Design::of_runs(&self.randomiser, self.length)), observed })
    }

    fn block(&mut self, request: BlockRequest<'_>) -> Result<Vec<Observation>> {
        let draw = self.randomiser.draw_stirred(request.block)?;
        let reports = in_order(draw.first, |side| {
            let is_due = !request.benchmarks.is_empty() || !request.one_sided[side].is_empty();
            if is_due { self.launch(&draw.sides[side], side).on_side(side) } else { Ok(Report::default()) }
        })?;
        let mut observed = Vec::new();
        for name in request.benchmarks {
            observed.extend(
                self.samples(request.block, name, &reports).unwrap_or_else(|error| super::failure(error, name)),
            );
        }
        for side in Side::BOTH {
            let timed = |name: &String| request.block.one_sided(name, side, Vec::from_iter(reports[side].time(name)));
            observed.extend(request.one_sided[side].iter().map(timed));
        }
        // A benchmark that fails has no values, and has its failure above.
        let faults = reports.off.faults.into_iter().chain(reports.on.faults);
        observed.extend(faults.filter(|fault| fault.0.benchmark.is_none()).map(Observation::Failure));
        Ok(observed)
    }

    fn sides(&mut self) -> Option<&mut Sides<Executable>> {
        Some(&mut self.randomiser.sides)
    }

    fn laying_out(&self) -> Duration {
        self.randomiser.laying_out
    }
}

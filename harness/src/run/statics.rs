//! The metrics of a side as a whole: code size, type sizes and build time.

use anyhow::{Result, ensure};
use flagcost_reports::model::{ExpectedRows, Metric, Side, Sides};

use super::Context;
use super::target::Target;
use crate::build::{self, Built, Shipped};
use crate::fault::{self, OnSide};
use crate::instruments::sizes;
use crate::observation::Observation;
use crate::plan::Plan;
use crate::progress;

const TARGET: &str = "build";
/// Clean builds are slow, so there are few: enough for an interval, with each side first in half of them.
const BUILD_PAIRS: usize = 6;

pub const SIZES: [Metric; 2] = [Metric::CodeSize, Metric::TypeSize];

fn are_two_builds(plan: &Plan) -> bool {
    plan.sides.off.at_build_time() != plan.sides.on.at_build_time()
}

/// Whether cargo will make builds for `metric`.
pub fn is_built_for(plan: &Plan, metric: &Metric) -> bool {
    plan.criteria.metrics.wants(metric) && build::uses_cargo(plan) && are_two_builds(plan)
}

/// What they are measured on.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub plan: &'a Plan,
    pub built: &'a Sides<Built>,
    /// Those that have been listed.
    pub targets: &'a [Target],
    /// Whether this run measures them. Otherwise they are only expected.
    pub is_ours: bool,
}

/// Those of `metrics` that are wanted, as the rows of a target that runs nothing.
pub fn measure(context: &mut Context<'_>, subject: Subject<'_>, metrics: &[Metric]) -> Result<Target> {
    let Subject { plan, is_ours, .. } = subject;
    let (criteria, mut expected, mut observed) = (&plan.criteria, Vec::new(), Vec::new());
    for metric in metrics.iter().filter(|metric| criteria.metrics.wants(metric)).cloned() {
        // By default they are measured only where they could differ.
        let is_known = build::uses_cargo(plan) || (metric == Metric::CodeSize && !subject.run().on.products.is_empty());
        if !((is_known && are_two_builds(plan)) || criteria.metrics.named.contains(&metric)) {
            continue;
        }
        if is_ours {
            progress::stage(&format!("building for {metric}"));
            let measured = measure_one(context, subject, &metric);
            process::check_interrupt()?;
            observed.extend(measured.unwrap_or_else(|error| {
                vec![Observation::unavailable(None, [metric.clone()], fault::in_brief(&error))]
            }));
        }
        let gated = criteria.budgets.gates(&metric);
        expected.push(ExpectedRows {
            target: TARGET.into(),
            metric,
            benchmarks: Vec::new(),
            gated,
            elsewhere: !is_ours,
        });
    }
    Ok(Target::counted(TARGET, expected, observed))
}

impl Subject<'_> {
    /// For each piece of work, the files that were built for it and that it runs.
    fn run(self) -> Sides<Shipped> {
        Sides::new(|side| {
            let products = self.built[side].executables.iter().filter_map(|executable| {
                let listed =
                    self.targets.iter().find(|target| target.name == executable.name && target.harness.is_some());
                let products =
                    listed.map_or_else(|| self.built[side].products(executable, None), |it| it.products[side].clone());
                (!products.is_empty())
                    .then(|| (executable.name.clone(), products.into_iter().map(|it| it.path).collect()))
            });
            Shipped { products: products.collect(), ..Shipped::default() }
        })
    }
}

fn measure_one(context: &mut Context<'_>, subject: Subject<'_>, metric: &Metric) -> Result<Vec<Observation>> {
    let (builder, plan) = (&mut context.builder, subject.plan);
    match metric {
        Metric::CodeSize if plan.build.command.is_some() || subject.built.on.extension.is_some() => {
            let run = subject.run();
            ensure!(!run.on.products.is_empty(), "the work runs no program or library from `{{dir}}`");
            sizes::code_size(&run)
        }
        Metric::CodeSize => sizes::code_size(&Sides::try_new(|side| builder.shipped(plan, side))?),
        Metric::TypeSize => {
            sizes::type_sizes(&Sides::try_new(|side| builder.described(plan, side))?, &plan.criteria.budgets)
        }
        _ => {
            let pair = |first: Side| {
                let mut times = Sides::default();
                for side in [first, first.other()] {
                    times[side] = builder.clean_build_time(plan, side).on_side(side)?.as_nanos() as f64;
                }
                Ok(Observation::count("clean build", Metric::BuildTime, times))
            };
            Side::BOTH.into_iter().cycle().take(BUILD_PAIRS).map(pair).collect()
        }
    }
}

//! The metrics of a side as a whole: code size, type sizes and build time.

use anyhow::Result;
use flagcost_reports::model::{ExpectedRows, Instrument, Metric, Side, Sides};

use super::Context;
use super::target::Target;
use crate::build;
use crate::fault::{self, OnSide};
use crate::instruments::sizes;
use crate::observation::Observation;
use crate::plan::Plan;
use crate::progress;

const TARGET: &str = "build";
/// Clean builds are slow, so there are few: enough for an interval, with each side first in half of them.
const BUILD_PAIRS: usize = 6;

/// Those that are wanted, as the rows of a target that runs nothing. They are only expected unless they are `ours`.
pub fn measure(context: &mut Context<'_>, plan: &Plan, ours: bool) -> Result<Target> {
    // By default they are measured only where they could differ.
    let could_differ = build::uses_cargo(plan) && plan.sides.off.at_build_time() != plan.sides.on.at_build_time();
    let criteria = &plan.criteria;
    let (mut expected, mut observed) = (Vec::new(), Vec::new());
    for metric in criteria.metrics.read_by(Instrument::Build) {
        if !(could_differ || criteria.metrics.named.contains(&metric)) {
            continue;
        }
        if ours {
            progress::stage(&format!("building for {metric}"));
            let measured = measure_one(context, plan, &metric);
            process::check_interrupt()?;
            observed.extend(measured.unwrap_or_else(|error| {
                vec![Observation::unavailable(None, [metric.clone()], fault::in_brief(&error))]
            }));
        }
        let gated = criteria.budgets.gates(&metric);
        expected.push(ExpectedRows { target: TARGET.into(), metric, benchmarks: Vec::new(), gated, elsewhere: !ours });
    }
    Ok(Target::counted(TARGET, expected, observed))
}

fn measure_one(context: &mut Context<'_>, plan: &Plan, metric: &Metric) -> Result<Vec<Observation>> {
    let builder = &mut context.builder;
    match metric {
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

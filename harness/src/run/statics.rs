//! The metrics of a side as a whole: code size, type sizes and build time.

use anyhow::Result;
use flagcost_reports::model::{CodeSize, Metric, Side, Sides};

use super::Context;
use super::target::Target;
use crate::fault::OnSide;
use crate::harnesses::Findings;
use crate::instruments::sizes;
use crate::plan::Plan;
use crate::{build, process};

/// Clean builds are slow, so there are few: enough for an interval, with each side first in half of them.
const BUILD_PAIRS: usize = 6;

/// Measures those that are wanted, as the rows of a target that runs nothing.
pub fn measure(context: &mut Context<'_>, plan: &Plan) -> Result<(Target, Vec<CodeSize>)> {
    let mut found = Findings::default();
    let mut breakdowns = Vec::new();
    // By default they are measured only where they could differ.
    let could_differ = build::uses_cargo(plan) && plan.sides.off.at_build_time() != plan.sides.on.at_build_time();
    let metrics = &plan.criteria.metrics;
    for metric in [Metric::CodeSize, Metric::TypeSize, Metric::BuildTime] {
        if !(metrics.named.contains(&metric) || (metrics.wants(&metric) && could_differ)) {
            continue;
        }
        context.progress.show(&format!("building for {metric}"));
        let builder = &mut context.builder;
        let measured = match metric {
            Metric::CodeSize => Sides::try_new(|side| builder.shipped(plan, side))
                .and_then(|shipped| sizes::code_size(&shipped, &mut found))
                .map(|found| breakdowns = found),
            Metric::TypeSize => Sides::try_new(|side| builder.described(plan, side))
                .and_then(|described| sizes::type_sizes(&described, &mut found)),
            _ => Side::BOTH.into_iter().cycle().take(BUILD_PAIRS).try_for_each(|first| {
                let mut times = Sides::default();
                for side in [first, first.other()] {
                    times[side] = builder.clean_build_time(plan, side).on_side(side)?.as_nanos() as f64;
                }
                found.count("clean build", Metric::BuildTime, times);
                Ok(())
            }),
        };
        process::check_interrupt()?;
        if let Err(error) = measured {
            found.lack(None, [metric], &format!("{error:#}").lines().take(2).collect::<Vec<_>>().join(": "));
        }
    }
    Ok((Target::new("build", None, found), breakdowns))
}

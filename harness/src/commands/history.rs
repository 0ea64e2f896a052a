//! A flag's cost at several revisions: the points that are kept between runs, and the steps from one to the next.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use flagcost_reports::model::{Commit, Comparison, History, Metric, Outcome, Results, Row, Step};

use crate::build::revision;
use crate::plan::Plan;
use crate::run::{Context, comparison};
use layout::digest;

/// A smaller move is no step, however exact the count.
const SMALLEST_STEP: f64 = 0.005;

/// The revisions of a job's plans, in their order.
pub struct Points {
    pub revisions: Vec<Commit>,
    /// Where the points are kept. `None` is flagcost's own folder.
    pub folder: Option<PathBuf>,
}

pub fn run(context: &mut Context<'_>, plans: &[Plan], points: &Points) -> Result<()> {
    let folder = points.folder.clone().unwrap_or_else(|| context.home.history());
    context.folder.results.run.history = Some(History { revisions: points.revisions.clone(), steps: Vec::new() });
    let mut kept = 0;
    for (index, (plan, commit)) in plans.iter().zip(&points.revisions).enumerate() {
        let file = folder.join(format!("{}-{}.json", commit.hash, question(plan)?));
        match saved(&file, &mut context.folder.results) {
            Some(point) => {
                context.folder.save(index, Comparison { flag: plan.name.clone(), measuring_seconds: 0.0, ..point })?;
                kept += 1;
            }
            None if process::interrupted() => break,
            None => {
                comparison::compare(context, plan, index)?;
                save(&file, &context.folder.results, index)?;
            }
        }
    }
    let results = &mut context.folder.results;
    let (all, shown) = (points.revisions.len(), std::env::current_dir()?);
    let shown = folder.strip_prefix(shown).unwrap_or(&folder).display();
    results.notes.push(format!("{kept} of {all} points were measured before. All are kept in {shown}."));
    results.run.history.iter_mut().for_each(|history| history.steps = steps(&results.comparisons));
    Ok(())
}

/// A digest of what is asked at each revision, which is the same wherever the repository lies.
fn question(plan: &Plan) -> Result<String> {
    let top = revision::top(&plan.build.directory)?;
    let inside = |path: &Path| path.strip_prefix(&top).unwrap_or(path).to_owned();
    let mut build = plan.build.clone();
    (build.directory, build.manifest_path) = (inside(&build.directory), build.manifest_path.as_deref().map(inside));
    (build.locked, build.offline) = (false, false);
    let sides = plan.sides.map(|side| crate::plan::Variant { revision: None, ..side.clone() });
    let (asked, around) = ((sides, build, &plan.work, &plan.criteria), settings_around(&top));
    Ok(if around.is_empty() { digest::stable(&asked) } else { digest::stable(&(asked, around)) })
}

/// What steers the compilers from outside the repository at `top`: variables, and cargo's configuration above it.
fn settings_around(top: &Path) -> Vec<String> {
    let steers = |name: &str| {
        name.starts_with("CARGO_PROFILE_")
            || name.ends_with("FLAGS") && name != "CARGO_MAKEFLAGS" && name != "MAKEFLAGS"
            || ["CC", "CXX", "RUSTC", "CARGO_BUILD_TARGET"].contains(&name)
    };
    let variables = crate::executable::inherited()
        .into_iter()
        .filter(|(name, value)| name.to_str().is_some_and(steers) && !value.is_empty());
    let config = cargo_config2::Config::load_with_cwd(top.parent().unwrap_or(top)).ok();
    let configured = config.and_then(|config| config.rustflags(config.host_triple().ok()?).ok()?).unwrap_or_default();
    variables.map(|(name, value)| format!("{}={}", name.display(), value.display())).chain(configured.flags).collect()
}

/// The point in `file`, if it holds one. The machine that measured it joins those of `results`.
fn saved(file: &Path, results: &mut Results) -> Option<Comparison> {
    let mut point = flagcost_reports::load(file).ok()?;
    judge::gate::add_new(&mut results.run.machines, point.run.machines);
    point.comparisons.pop()
}

/// A point that failed is not kept, so that it is tried again.
fn save(file: &Path, results: &Results, index: usize) -> Result<()> {
    let mut point =
        Results { comparisons: vec![results.comparisons[index].clone()], incomplete: false, ..results.clone() };
    (point.run.planned, point.run.history) = (Vec::new(), None);
    point.run.machines.truncate(1);
    let point = crate::secrets::masked_in(judge::gate::decide(point))?;
    if point.comparisons[0].verdict != Outcome::Error {
        flagcost_reports::write_atomically(file, flagcost_reports::json(&point).as_bytes())?;
    }
    Ok(())
}

/// Where a row's interval leaves that of the point at which it last stepped, or of its first.
///
/// Holding each point only against the one before would miss a slow creep.
fn steps(comparisons: &[Comparison]) -> Vec<Step> {
    let mut levels: HashMap<(&String, &String, &Metric), (&String, &Row)> = HashMap::new();
    let mut steps = Vec::new();
    for comparison in comparisons {
        let Some(revision) = &comparison.revision else { continue };
        for row in comparison.rows.iter().filter(|row| row.verdict.is_some() || row.metric == Metric::Time) {
            let (Some([low, high]), Some(after)) = (row.interval, row.change) else { continue };
            let level = levels.entry((&row.target, &row.benchmark, &row.metric)).or_insert((revision, row));
            let (Some([was_low, was_high]), Some(before)) = (level.1.interval, level.1.change) else { continue };
            if (low > was_high || high < was_low) && (after - before).abs() >= SMALLEST_STEP {
                let Row { target, benchmark, metric, .. } = row.clone();
                steps.push(Step {
                    target,
                    benchmark,
                    metric,
                    since: level.0.clone(),
                    at: revision.clone(),
                    before,
                    after,
                });
                *level = (revision, row);
            }
        }
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stepped(costs: &[f64]) -> Vec<(String, String)> {
        let point = |(at, cost): (usize, &f64)| Comparison {
            revision: Some(at.to_string()),
            rows: vec![Row { change: Some(*cost), interval: Some([cost - 0.01, cost + 0.01]), ..Row::default() }],
            ..Comparison::default()
        };
        let points: Vec<Comparison> = costs.iter().enumerate().map(point).collect();
        steps(&points).into_iter().map(|step| (step.since, step.at)).collect()
    }

    #[test]
    fn a_jump_a_fall_and_a_creep_are_steps_and_noise_is_none() {
        let span = |since: &str, at: &str| (since.to_owned(), at.to_owned());
        assert_eq!(stepped(&[0.0, 0.01, -0.005, 0.015]), []);
        assert_eq!(stepped(&[0.0, 0.1, 0.1, 0.0]), [span("0", "1"), span("1", "3")]);
        assert_eq!(stepped(&[0.0, 0.008, 0.016, 0.024]), [span("0", "3")]);
    }
}

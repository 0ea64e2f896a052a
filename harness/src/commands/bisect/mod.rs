//! A bisection: turns what the search asks into plans for the usual loop, and what it finds into results.

mod search;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{Bisection, Commit, Comparison, Finding, Metric, Side, Skipped};
use regex::Regex;

use self::search::{Followed, Purpose, Search, Subject};
use crate::build::commits::that_may_undo;
use crate::plan::budget::{Budgets, Rule};
use crate::plan::{Metrics, Plan};
use crate::run::{Context, comparison};
use judge::gate;

/// Each retry has this many times as long as the try before, and the first is taken to have had at least the second.
const LONGER: (u32, Duration) = (3, Duration::from_secs(20));

/// The commits to search, each a parent of the next. The job's one plan is what to measure at each.
pub struct Range {
    pub commits: Vec<Commit>,
    /// Whether that plan switches a flag.
    pub has_flag: bool,
}

pub fn run(context: &mut Context<'_>, template: &Plan, Range { commits, has_flag }: &Range) -> Result<()> {
    let last = commits.len() - 1;
    context.folder.results.run.planned.clear();
    let (mut comparisons, mut took) = (0, Duration::ZERO);
    let mut measure = |subject: Subject, purpose: Purpose<'_>, retries: u32| -> Result<Comparison> {
        comparisons += 1;
        let mut plan = plan(template, commits, subject, purpose)?;
        if retries > 0 {
            plan.name += &format!(", try {}", retries + 1);
            plan.criteria.time_limit =
                Some(template.criteria.time_limit.unwrap_or(LONGER.1).max(took) * LONGER.0.pow(retries));
        }
        // A retry takes the place of its first try, and so does a confirmation that is made again.
        let kept = &mut context.folder.results.comparisons;
        let stem = |name: &str| name.split(", try ").next().map(String::from);
        kept.retain(|earlier| stem(&earlier.flag) != stem(&plan.name));
        let index = kept.len();
        comparison::compare(context, &plan, index)?;
        let kept = &mut context.folder.results.comparisons;
        let made = if let Purpose::Step(_) = purpose { kept.remove(index) } else { kept[index].clone() };
        took = if retries == 0 { Duration::from_secs_f64(made.measuring_seconds) } else { took };
        process::check_interrupt()?;
        Ok(gate::decide_one(made))
    };
    let undoing = |at: usize| {
        let places = that_may_undo(&template.build.directory, &commits[at - 1], &commits[at], &commits[at + 1..])?;
        Ok(places.into_iter().map(|place| at + 1 + place).collect())
    };
    let mut search = Search::new(&mut measure, &undoing, last);
    let ended = if *has_flag { search.crossing() } else { search.slowdown() };
    let Search { mut found, skipped, .. } = search;
    found.sort_by_key(|found| found.range);
    let finding = |found: search::Found| Finding {
        kind: found.kind,
        after: commits[found.range[0]].clone(),
        until: commits[found.range[1]].clone(),
        commits: found.range[1] - found.range[0],
        benchmarks: found.benchmarks,
    };
    context.folder.results.run.bisection = Some(Bisection {
        good: commits[0].clone(),
        bad: commits[last].clone(),
        flag: has_flag.then(|| template.name.clone()),
        comparisons,
        findings: found.into_iter().map(finding).collect(),
        skipped: skipped.into_iter().map(|(at, reason)| Skipped { commit: commits[at].clone(), reason }).collect(),
    });
    if process::interrupted() { Ok(()) } else { ended }
}

fn plan(template: &Plan, commits: &[Commit], subject: Subject, purpose: Purpose<'_>) -> Result<Plan> {
    let mut plan = match subject {
        Subject::Cost(at) => template.at(&commits[at]),
        Subject::Change(from, to) => {
            let mut plan =
                Plan { name: format!("{} against {}", commits[to].name, commits[from].name), ..template.clone() };
            for (side, commit) in Side::BOTH.into_iter().zip([from, to]) {
                plan.sides[side].revision = Some(commits[commit].hash.clone());
            }
            plan
        }
    };
    match purpose {
        Purpose::End => {}
        Purpose::Confirmation(rows) => {
            plan.name = format!("{} (confirmation)", plan.name);
            keep_to(&mut plan, rows)?;
        }
        Purpose::Step(rows) => {
            plan.name = format!("{} (step)", plan.name);
            keep_to(&mut plan, rows)?;
            let rule = |row: &Followed| {
                let benchmark = Some(exactly([row])?);
                Ok(Rule { benchmark, required: false, ..Rule::new(row.metric.clone(), Some(row.limit)) })
            };
            let rules = [Ok(Rule::new(Metric::Time, None))].into_iter().chain(rows.iter().map(rule));
            plan.criteria.budgets = Budgets { rules: rules.collect::<Result<_>>()? };
            plan.criteria.metrics =
                Metrics { named: rows.iter().map(|row| row.metric.clone()).collect(), defaults: false };
            plan.criteria.precision = None;
        }
    }
    Ok(plan)
}

/// Leaves out the benchmarks and targets that `rows` are not of. Sizes belong to no target, and need none.
fn keep_to(plan: &mut Plan, rows: &[Followed]) -> Result<()> {
    let running: Vec<&Followed> = rows.iter().filter(|row| crate::run::is_measured_by_running(&row.metric)).collect();
    if running.is_empty() {
        return Ok(());
    }
    plan.criteria.filter = Some(exactly(running.iter().copied())?);
    plan.work.programs.retain(|program| running.iter().any(|row| row.target == program.name));
    let mut benches: Vec<String> = running.iter().map(|row| row.target.clone()).collect();
    benches.retain(|target| plan.work.programs.iter().all(|program| program.name != *target));
    benches.sort();
    benches.dedup();
    plan.work.benches = Some(benches);
    Ok(())
}

fn exactly<'a>(rows: impl IntoIterator<Item = &'a Followed>) -> Result<Regex> {
    let names: Vec<String> = rows.into_iter().map(|row| regex::escape(&row.benchmark)).collect();
    Ok(Regex::new(&format!("^(?:{})$", names.join("|")))?)
}

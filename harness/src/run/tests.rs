//! The loop of rounds, driven by a scripted runner.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use flagcost_reports::model::{Comparison, Metric, Outcome, Sides, Verdict};

use super::assembly::assemble;
use super::target::Target;
use super::{outcome, rounds};
use crate::fault::Fault;
use crate::harnesses::{Block, Blocks, Findings, Listed, Runner, Values};
use crate::plan::options::Options;
use crate::stats::{Alpha, FIRST_LOOK, STRATA};

type Calls = Rc<RefCell<Vec<(Block, String)>>>;

/// A benchmark's name says how it behaves.
struct Scripted {
    rng: fastrand::Rng,
    calls: Calls,
}

impl Runner for Scripted {
    fn survey(&mut self, _: &mut Findings) -> Result<Sides<Vec<Listed>>> {
        Ok(Sides::default())
    }

    fn prepare(&mut self, _: &[String], _: &mut Findings) -> Result<Option<Blocks>> {
        Ok(Some(Blocks { strata: STRATA, long: true }))
    }

    fn count(&mut self, _: &[String], _: &mut Findings) -> Result<()> {
        Ok(())
    }

    fn block(&mut self, block: Block, benchmarks: &[String], found: &mut Findings) -> Result<()> {
        for name in benchmarks {
            self.calls.borrow_mut().push((block, name.clone()));
            let (on, noise) = match (name.as_str(), block) {
                ("dies", Block::Short(6)) => {
                    found.fail(Fault::new("it died", String::new()).in_benchmark(name));
                    continue;
                }
                ("restarts", Block::Short(5)) => {
                    found.restarted.push(name.clone());
                    continue;
                }
                ("restarts", Block::Short(..5)) => (500.0, 0.0),
                ("costly", _) => (120.0, 1.0),
                ("noisy", _) => (100.0, 12.0),
                ("at the budget", _) => (102.0, 4.0),
                _ => (100.0, 1.0),
            };
            let pairs = vec![Sides { off: 100.0, on: on + noise * (self.rng.f64() - 0.5) }];
            found.add(
                name,
                Metric::Time,
                if matches!(block, Block::Long(_)) { Values::LongPairs(pairs) } else { Values::Pairs(pairs) },
            );
        }
        Ok(())
    }
}

fn run(benchmarks: &[&str]) -> (Comparison, Calls) {
    let calls = Calls::default();
    let plan = Options { time_limit: Some(std::time::Duration::from_secs(100_000)), ..Options::default() }
        .plan_one_side(Path::new("/"));
    let mut target = Target::new(
        "t",
        Some(Box::new(Scripted { rng: fastrand::Rng::with_seed(1), calls: Rc::clone(&calls) })),
        Findings::default(),
    );
    target.benchmarks = benchmarks.iter().map(|name| name.to_string()).collect();
    target.prepare().unwrap();
    let mut targets = [target];
    rounds::settle(&mut targets, &plan.criteria, Alpha::RUN, |_, _| Ok(())).unwrap();
    (assemble(&Comparison::default(), &plan, &targets, Alpha::RUN), calls)
}

#[test]
fn a_settled_row_is_measured_no_further() {
    let (comparison, calls) = run(&["free", "noisy"]);
    let blocks = |name: &str| calls.borrow().iter().filter(|(_, called)| called == name).count();
    assert_eq!((blocks("free"), outcome(&comparison)), (FIRST_LOOK + 1, Outcome::Within));
    assert!(blocks("noisy") > FIRST_LOOK + 1);
}

#[test]
fn over_outranks_unclear_and_a_failure_outranks_both() {
    assert_eq!(outcome(&run(&["free", "at the budget"]).0), Outcome::Unclear);
    assert_eq!(outcome(&run(&["costly", "at the budget"]).0), Outcome::Over);
    let (comparison, _) = run(&["dies", "costly"]);
    assert_eq!(
        (outcome(&comparison), comparison.rows.len(), comparison.rows[0].verdict),
        (Outcome::Error, 1, Some(Verdict::Over))
    );
}

#[test]
fn a_restart_voids_the_blocks_before_it_and_begins_in_the_first_stratum() {
    let (comparison, calls) = run(&["restarts"]);
    assert!(comparison.rows[0].blocks.iter().all(|[_, on]| *on < 101.0));
    assert_eq!(calls.borrow()[6].0, Block::Short(2 * STRATA));
}

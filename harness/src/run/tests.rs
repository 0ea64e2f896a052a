//! The loop of rounds, driven by a scripted runner.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{Caveat, Comparison, Metric, Outcome, Results, RunKind, Side, Sides, Stage, Verdict};

use super::advice::{Advice, Taken};
use super::assembly::assemble;
use super::folder::Folder;
use super::target::{Spent, Target};
use super::{replay, rounds};
use crate::fault::Fault;
use crate::harnesses::{BlockRequest, Design, Listed, Listing, Prepared, Runner, program};
use crate::observation::{Block, Label, Observation};
use crate::plan::options::Options;
use crate::stats::{
    Alpha, Centre, EARLY_LOOK, FIRST_FULL_LOOK, Judged, Limit, MOST_BLOCKS, Need, Reading, STRATA, Status,
};

type Calls = Rc<RefCell<Vec<(Block, String)>>>;

/// A benchmark's name says how it behaves.
struct Scripted {
    names: Vec<String>,
    rng: fastrand::Rng,
    calls: Calls,
}

impl Runner for Scripted {
    fn list(&mut self, side: Side) -> Result<Listing> {
        let listed = |name: &String| {
            let time = Some(if name == "gross" && side == Side::On { 900.0 } else { 100.0 });
            Listed { name: name.clone(), time, figures: Vec::new() }
        };
        let names = self.names.iter().filter(|name| *name != "new" || side == Side::On);
        Ok(Listing { benchmarks: names.map(listed).collect(), ..Listing::default() })
    }

    fn prepare(&mut self, _: &[String]) -> Result<Prepared> {
        Ok(Prepared { design: Some(Design { strata: STRATA, centre: Centre::Trimmed }), observed: Vec::new() })
    }

    fn block(
        &mut self,
        BlockRequest { block, benchmarks, one_sided, .. }: BlockRequest<'_>,
    ) -> Result<Vec<Observation>> {
        let mut observed = Vec::new();
        for name in benchmarks {
            self.calls.borrow_mut().push((block, name.clone()));
            let (on, noise) = match (name.as_str(), block) {
                ("dies", Block::Short(6)) => {
                    observed.push(Observation::Failure(Fault::new("it died", String::new()).in_benchmark(name)));
                    continue;
                }
                ("restarts", Block::Short(5)) => {
                    observed.push(Observation::Restart(name.clone()));
                    continue;
                }
                ("vanishes", _) => continue,
                ("restarts", Block::Short(..5)) => (110.0, 0.0),
                ("costly", _) => (120.0, 1.0),
                ("gross", _) => (900.0, 1.0),
                ("noisy", _) => (100.0, 12.0),
                ("at the budget", _) => (if block.number() % 8 < 4 { 101.0 } else { 103.0 }, 0.1),
                _ => (100.0, 1.0),
            };
            let pairs = vec![Sides { off: 100.0, on: on + noise * (self.rng.f64() - 0.5) }];
            observed.push(block.pairs(Label::new(name, Metric::Time), pairs));
        }
        observed.extend(one_sided.on.iter().map(|name| block.one_sided(name, Side::On, vec![70.0 + self.rng.f64()])));
        Ok(observed)
    }
}

struct Ran {
    results: Results,
    calls: Vec<(Block, String)>,
    folder: tempfile::TempDir,
}

impl Ran {
    fn comparison(&self) -> &Comparison {
        &self.results.comparisons[0]
    }

    fn blocks(&self, name: &str) -> usize {
        self.calls.iter().filter(|(block, called)| called == name && !block.is_long()).count()
    }
}

fn run(benchmarks: &[&str]) -> Ran {
    let (calls, folder) = (Calls::default(), tempfile::tempdir().unwrap());
    let options = Options {
        time_limit: Some(Duration::from_secs(100_000)),
        metrics: Some(vec![Metric::Time]),
        ..Options::default()
    };
    let criteria = options.plan_one_side(Path::new("/")).criteria;
    let names = benchmarks.iter().map(|name| name.to_string()).collect();
    let mut target = Target::new(
        "t",
        &program::HARNESS,
        Box::new(Scripted { names, rng: fastrand::Rng::with_seed(1), calls: Rc::clone(&calls) }),
    );
    target.times_one_sided = true;
    target.list(Sides::new(|_| true), &criteria, &mut std::iter::repeat(true)).unwrap();
    target.prepare().unwrap();
    let mut targets = [target];
    rounds::settle(&mut targets, &criteria, Alpha::RUN, |_, _| Ok(())).unwrap();
    let mut saved = Folder::new(folder.path().to_owned(), super::begin(RunKind::Compare, "")).unwrap();
    saved.save(0, assemble(&Comparison::default(), &criteria, &targets, Alpha::RUN, Stage::Finished)).unwrap();
    saved.add_samples("", &mut targets[0]).unwrap();
    Ran { results: saved.finish().unwrap().0, calls: calls.take(), folder }
}

#[test]
fn a_settled_row_is_measured_no_further() {
    let ran = run(&["free", "noisy"]);
    assert_eq!((ran.blocks("free"), ran.results.verdict), (FIRST_FULL_LOOK, Outcome::Within));
    assert!(ran.blocks("noisy") > FIRST_FULL_LOOK);
}

#[test]
fn a_row_that_would_use_up_its_blocks_gets_more_launches_in_the_later_ones() {
    let ran = run(&["at the budget"]);
    let launches = |number| ran.calls.iter().filter(|(block, _)| *block == Block::Short(number)).count();
    assert_eq!([FIRST_FULL_LOOK, MOST_BLOCKS - 1, MOST_BLOCKS].map(launches), [1, 8, 0]);
}

#[test]
fn over_outranks_unclear_and_a_failure_outranks_both() {
    assert_eq!(run(&["free", "at the budget"]).results.verdict, Outcome::Unclear);
    assert_eq!(run(&["costly", "at the budget"]).results.verdict, Outcome::Over);
    let ran = run(&["dies", "costly"]);
    let rows = &ran.comparison().rows;
    assert_eq!((ran.results.verdict, rows.len(), rows[0].verdict), (Outcome::Error, 1, Some(Verdict::Over)));
}

#[test]
fn a_benchmark_that_a_harness_loses_fails_the_run() {
    let ran = run(&["free", "vanishes"]);
    assert_eq!(ran.results.verdict, Outcome::Error);
    assert_eq!(ran.comparison().failed[0].reason, "time was expected, and was not measured. Run it again (vanishes)");
}

#[test]
fn a_restart_voids_the_blocks_before_it() {
    let ran = run(&["restarts"]);
    assert!(ran.comparison().rows[0].blocks.iter().all(|[_, on]| *on < 101.0));
    assert_eq!(ran.results.verdict, Outcome::Within);
}

#[test]
fn in_a_large_suite_the_suspect_comes_first_and_all_get_an_early_look_before_any_gets_more() {
    let names: Vec<String> =
        (0..40).map(|number| if number == 25 { "gross".into() } else { format!("b{number}") }).collect();
    let ran = run(&names.iter().map(String::as_str).collect::<Vec<_>>());
    assert!(ran.calls[..STRATA].iter().all(|(_, name)| name == "gross"));
    assert!(ran.blocks("gross") <= EARLY_LOOK && ran.results.verdict == Outcome::Over);
    let others: Vec<&String> = ran.calls.iter().map(|(_, name)| name).filter(|name| *name != "gross").collect();
    assert_eq!(others[..39 * EARLY_LOOK].iter().filter(|name| **name == "b39").count(), EARLY_LOOK);
}

#[test]
fn a_one_sided_benchmark_gets_a_time_from_the_blocks() {
    let ran = run(&["free", "new"]);
    let (alone, [low, high]) = (&ran.comparison().one_sided[0], ran.comparison().one_sided[0].interval.unwrap());
    assert!(70.0 < low && low < alone.time.unwrap() && alone.time.unwrap() < high && high < 71.0);
}

#[test]
fn saved_samples_judged_again_give_the_saved_rows() {
    let ran = run(&["free", "noisy", "costly", "restarts", "at the budget", "new"]);
    assert_eq!(replay::replay(ran.folder.path(), None).unwrap(), ran.results);
    assert_eq!(replay::replay(ran.folder.path(), Some(&"30%".parse().unwrap())).unwrap().verdict, Outcome::Within);
    std::fs::remove_dir_all(ran.folder.path().join("samples")).unwrap();
    assert!(replay::replay(ran.folder.path(), None).unwrap_err().to_string().contains("no samples of `free`"));
}

const TWO_MINUTES: Taken = Taken { block: Duration::ZERO, counted: Duration::from_secs(120), lost: Duration::ZERO };

/// A row at +1.9% with this half-width, which needs so many `times` its blocks.
fn open(half_width: f64, times: f64) -> Judged {
    Judged {
        is_undecided: true,
        reading: Reading { off: 100.0, difference: 1.9, bounds: Some([1.9 - half_width, 1.9 + half_width]) },
        verdict: Some(Verdict::Unclear),
        status: Status::Open(times),
        need: Need { blocks: true, long_block: false },
        caveat: None,
        blocks: 24,
    }
}

#[test]
fn all_open_rows_get_one_piece_of_advice_that_can_be_followed() {
    let rows = [open(0.11, 1.2), open(0.17, 3.0), open(0.95, 90.0)];
    let advice = Advice::new(rows.iter(), 0, TWO_MINUTES);
    let said = rows.map(|row| advice.for_row(&row, Some(Limit::Relative(0.02))).unwrap().to_string());
    assert_eq!(said[..2], ["A --time-limit of about 10m may settle it."; 2]);
    assert!(said[2].contains("too near its budget"));
}

#[test]
fn a_row_that_only_lacks_precision_says_so_and_does_not_lengthen_the_advice() {
    let rows = [open(0.11, 1.2), Judged { verdict: Some(Verdict::Within), ..open(0.05, 9.0) }];
    let advice = Advice::new(rows.iter(), 0, TWO_MINUTES);
    let said = rows.map(|row| advice.for_row(&row, Some(Limit::Relative(0.02))));
    assert_eq!(said, [Some(Caveat::NeedsTime(Duration::from_secs(300))), Some(Caveat::Imprecise)]);
}

#[test]
fn a_wide_interval_is_put_down_to_noise_and_not_to_the_budget() {
    let advice = Advice::new([].iter(), 0, TWO_MINUTES);
    let (budget, exhausted) = (Some(Limit::Relative(0.02)), Judged { need: Need::default(), ..open(2.4, 2.0) });
    assert_eq!(advice.for_row(&open(8.0, 6400.0), budget), Some(Caveat::TooNoisy));
    assert_eq!(advice.for_row(&exhausted, budget), Some(Caveat::TooNoisy));
    assert_eq!(advice.for_row(&open(0.95, 90.0), None), Some(Caveat::TooNoisy));
}

#[test]
fn blocks_that_a_restart_voided_count_once_in_the_advice() {
    let spent = |blocks, seconds| Spent { blocks, time: Duration::from_secs(seconds) };
    let target = Target { short: spent(2, 21), attended: [("p".into(), spent(1, 1))].into(), ..Target::default() };
    let taken = Taken::by(&[target]);
    let unjudged = Judged { status: Status::Incomplete, blocks: 1, ..open(1.0, 1.0) };
    for row in [unjudged, open(0.5, 16.0)] {
        assert_eq!(Advice::new([&row].into_iter(), 0, taken).more_time(), Caveat::NeedsTime(Duration::from_secs(60)));
    }
}

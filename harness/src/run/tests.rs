//! The loop of rounds, driven by a scripted runner.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use flagcost_reports::model::{
    Caveat, Claim, Comparison, Counting, Metric, Outcome, Results, RunKind, Side, Sides, Stage, Verdict,
};
use judge::{Alpha, Assessment, Centre, Change, FEWEST_BLOCKS, Limit, MOST_BLOCKS, Measure, Stretch, Urgency};
use layout::STRATA;

use super::advice::{Advice, Taken};
use super::assembly::assemble;
use super::folder::{self, Folder};
use super::settle::settle;
use super::target::Target;
use crate::fault::Fault;
use crate::harnesses::{BlockRequest, Design, Listed, Listing, Prepared, Runner, WatchRequest, program};
use crate::observation::{Block, Label, Observation, Values};
use crate::plan::options::Options;

/// Each launch's benchmark and block. A watch has no block.
type Calls = Vec<(Option<Block>, String)>;

/// A benchmark's name says how it behaves.
struct Scripted {
    names: Vec<String>,
    rng: fastrand::Rng,
    calls: Rc<RefCell<Calls>>,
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
        Ok(Prepared {
            design: Some(Design {
                strata: STRATA,
                centre: Centre::Trimmed,
                has_layout_bias: false,
                fewest_launches: judge::FEWEST_LAUNCHES,
            }),
            observed: Vec::new(),
        })
    }

    fn block(
        &mut self,
        BlockRequest { block, benchmarks, one_sided, .. }: BlockRequest<'_>,
    ) -> Result<Vec<Observation>> {
        let mut observed = Vec::new();
        for name in benchmarks {
            let is_new = !self.calls.borrow().contains(&(Some(block), name.clone()));
            self.calls.borrow_mut().push((Some(block), name.clone()));
            let (on, noise) = match (name.as_str(), block) {
                ("dies", Block(6)) => {
                    observed.push(Observation::Failure(Fault::new("it died", String::new()).in_benchmark(name)));
                    continue;
                }
                ("restarts", Block(5)) if is_new => {
                    observed.push(Observation::Restart(name.clone()));
                    continue;
                }
                ("vanishes", _) => continue,
                ("restarts", Block(..5)) => (110.0, 0.0),
                ("costly", _) => (120.0, 1.0),
                ("gross", _) => (900.0, 1.0),
                ("rough", _) => (100.0, 3.0),
                ("noisy", _) => (100.0, 30.0),
                ("at the budget", Block(number)) => (if number % 8 < 4 { 101.0 } else { 103.0 }, 0.1),
                _ => (100.0, 1.0),
            };
            let pairs = vec![Sides { off: 100.0, on: on + noise * (self.rng.f64() - 0.5) }];
            let is_steady = !matches!(name.as_str(), "free" | "late" | "cannot be watched");
            observed.push(block.pairs(Label::new(name, Metric::Time), pairs).proved(is_steady));
        }
        observed.extend(one_sided.on.iter().map(|name| block.one_sided(name, Side::On, vec![70.0 + self.rng.f64()])));
        Ok(observed)
    }

    fn watch(&mut self, WatchRequest { block, benchmark, .. }: WatchRequest<'_>) -> Result<Vec<Observation>> {
        self.calls.borrow_mut().push((None, benchmark.to_owned()));
        let pair = |at| Sides { off: 100.0, on: if benchmark == "late" && at >= 50 { 150.0 } else { 100.0 } };
        let stretches = Stretch::cut(&(0..100).map(pair).collect::<Vec<_>>(), 1);
        let sample = block.sample(Label::new(benchmark, Metric::Time), Values::Watch { stretches, is_whole: true });
        Ok(Vec::from_iter((benchmark != "cannot be watched").then_some(sample)))
    }
}

pub struct Ran {
    pub results: Results,
    calls: Calls,
    pub folder: tempfile::TempDir,
}

impl Ran {
    fn comparison(&self) -> &Comparison {
        &self.results.comparisons[0]
    }

    fn blocks(&self, name: &str) -> usize {
        self.comparison().rows.iter().find(|row| row.benchmark == name).unwrap().blocks.len()
    }
}

pub fn run(benchmarks: &[&str]) -> Ran {
    run_with(benchmarks, Options::default())
}

fn run_with(benchmarks: &[&str], options: Options) -> Ran {
    let (calls, folder) = (Rc::<RefCell<Calls>>::default(), tempfile::tempdir().unwrap());
    let options =
        Options { time_limit: Some(Duration::from_secs(100_000)), metrics: Some(vec![Metric::Time]), ..options };
    let criteria = options.plan_one_side(Path::new("/")).criteria;
    let names: Vec<String> = benchmarks.iter().map(|name| name.to_string()).collect();
    let runner = || Scripted { names: names.clone(), rng: fastrand::Rng::with_seed(1), calls: Rc::clone(&calls) };
    let listed = Target::listed(
        "t",
        &program::HARNESS,
        |_| Ok(Box::new(runner())),
        Sides::new(|_| true),
        Sides::default(),
        &criteria,
        &mut std::iter::repeat(true),
    );
    let mut targets = [Target { times_one_sided: true, ..listed.unwrap() }];
    targets[0].prepare().unwrap();
    settle(&mut targets, &criteria, Alpha::RUN, |_, _| Ok(())).unwrap();
    let mut saved = Folder::new(folder.path().to_owned(), folder::begin(RunKind::Compare, "")).unwrap();
    let base = Comparison { proofs: vec![Claim::SidesDiffered.of("t", None)], ..Comparison::default() };
    saved.save(0, assemble(&base, &criteria, &targets, Alpha::RUN, Stage::Finished)).unwrap();
    saved.add_samples("", &mut targets[0]).unwrap();
    Ran { results: saved.finish().unwrap().0, calls: calls.take(), folder }
}

#[test]
fn a_settled_row_is_measured_no_further() {
    let ran = run(&["free", "noisy"]);
    assert_eq!((ran.blocks("free"), ran.results.verdict), (FEWEST_BLOCKS, Outcome::Within));
    assert!(ran.blocks("noisy") > FEWEST_BLOCKS);
    assert_eq!(run(&["at the budget"]).blocks("at the budget"), MOST_BLOCKS);
}

#[test]
fn a_row_that_lacks_only_precision_waits_for_those_that_lack_a_verdict() {
    let ran = run_with(&["at the budget", "rough"], Options { precision: Some(0.0), ..Options::default() });
    let undecided = ran.calls.iter().rposition(|(_, name)| name == "at the budget").unwrap();
    let meanwhile = ran.calls[..undecided].iter().filter(|(_, name)| name == "rough").map(|(block, _)| block);
    assert_eq!(meanwhile.collect::<std::collections::HashSet<_>>().len(), FEWEST_BLOCKS);
    assert!(ran.blocks("rough") > FEWEST_BLOCKS);
}

#[test]
fn only_what_is_not_steady_is_watched_and_nothing_passes_without_either() {
    let ran = run(&["steady", "free", "late", "cannot be watched"]);
    let mut watched: Vec<&str> = ran.calls.iter().filter(|call| call.0.is_none()).map(|call| call.1.as_str()).collect();
    watched.sort_unstable();
    watched.dedup();
    assert_eq!(watched, ["cannot be watched", "free", "late"]);
    let verdicts: Vec<Verdict> = ran.comparison().rows.iter().filter_map(|row| row.verdict).collect();
    assert_eq!(verdicts, [Verdict::Within, Verdict::Within, Verdict::Over, Verdict::Unclear]);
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
fn in_a_large_suite_the_suspect_comes_first_and_the_others_keep_in_step() {
    let names: Vec<String> =
        (0..40).map(|number| if number == 25 { "gross".into() } else { format!("b{number}") }).collect();
    let ran = run(&names.iter().map(String::as_str).collect::<Vec<_>>());
    assert!(ran.calls[..STRATA].iter().all(|(_, name)| name == "gross"));
    assert!(ran.blocks("gross") <= FEWEST_BLOCKS && ran.results.verdict == Outcome::Over);
    let others = ran.calls.iter().filter(|(_, name)| name != "gross");
    assert!(others.map(|(block, _)| block.map(|block| block.0)).is_sorted());
}

#[test]
fn a_one_sided_benchmark_gets_a_time_from_the_blocks() {
    let ran = run(&["free", "new"]);
    let (alone, [low, high]) = (&ran.comparison().one_sided[0], ran.comparison().one_sided[0].interval.unwrap());
    assert!(70.0 < low && low < alone.time.unwrap() && alone.time.unwrap() < high && high < 71.0);
}

const TWO_MINUTES: Taken = Taken { launches: Duration::from_secs(120), once: Duration::ZERO };

/// A row at +1.9% with this half-width, which needs so many `times` its blocks.
fn open(half_width: f64, times: f64) -> Assessment {
    Assessment {
        change: Change { off: 100.0, difference: 1.9, bounds: Some([1.9 - half_width, 1.9 + half_width]) },
        verdict: Some(Verdict::Unclear),
        shortfall: Some(times),
        next: Some((Urgency::Decide, Measure::Blocks)),
        caveats: Vec::new(),
        lacks_watch: false,
        blocks: 24,
    }
}

#[test]
fn all_open_rows_get_one_piece_of_advice_that_can_be_followed() {
    let rows = [open(0.11, 1.2), open(0.17, 3.0), open(0.95, 90.0)];
    let advice = Advice::new(rows.iter(), TWO_MINUTES);
    let said = rows.map(|row| advice.for_row(&row, Some(Limit::Relative(0.02)), Counting::Serves).unwrap().to_string());
    assert_eq!(said[..2], ["A --time-limit of about 10m may settle it."; 2]);
    assert!(said[2].contains("too near its budget"));
}

#[test]
fn a_row_that_only_lacks_precision_says_so_and_does_not_lengthen_the_advice() {
    let rows = [open(0.11, 1.2), Assessment { verdict: Some(Verdict::Within), ..open(0.05, 9.0) }];
    let advice = Advice::new(rows.iter(), TWO_MINUTES);
    let said = rows.map(|row| advice.for_row(&row, Some(Limit::Relative(0.02)), Counting::Serves));
    assert_eq!(said, [Some(Caveat::NeedsTime(Duration::from_secs(300))), Some(Caveat::Imprecise)]);
}

#[test]
fn a_wide_interval_is_put_down_to_noise_and_not_to_the_budget() {
    let advice = Advice::new([].iter(), TWO_MINUTES);
    let (budget, exhausted) = (Some(Limit::Relative(0.02)), Assessment { next: None, ..open(2.4, 2.0) });
    assert_eq!(advice.for_row(&open(8.0, 6400.0), budget, Counting::Serves), Some(Caveat::TooNoisy(Counting::Serves)));
    assert_eq!(advice.for_row(&exhausted, budget, Counting::Serves), Some(Caveat::TooNoisy(Counting::Serves)));
    assert_eq!(advice.for_row(&open(0.95, 90.0), None, Counting::Serves), Some(Caveat::TooNoisy(Counting::Serves)));
}

#[test]
fn what_is_paid_once_counts_once_in_the_advice() {
    let limit = |once| {
        let taken = Taken { launches: Duration::from_secs(1), once: Duration::from_secs(once) };
        Advice::new([&open(0.5, 16.0)].into_iter(), taken).more_time()
    };
    assert_eq!([20, 4000].map(limit), [60, 7200].map(|seconds| Caveat::NeedsTime(Duration::from_secs(seconds))));
}

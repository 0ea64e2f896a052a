//! Seeded simulations of the method: both promises, under noise of many shapes, and through every path.
//!
//! `SIMULATION_SCALE=20 cargo test --release -p flagcost-judge -- --nocapture` runs twenty times as many, and prints
//! the rates.

use fastrand::Rng;
use flagcost_reports::model::{Caveat, Direction, Sides, Verdict};

use crate::*;

const BUDGET: f64 = 0.02;
const STRATA: usize = 4;
const PROGRAM: Method = Method {
    scale: Scale::Ratio,
    centre: Centre::Mean,
    strata: STRATA,
    resolution: 0.0,
    dilution: 0.0,
    has_layout_bias: false,
    fewest_launches: FEWEST_LAUNCHES,
};
const BENCHMARK: Method = Method { centre: Centre::Trimmed, ..PROGRAM };
const IN_TURNS: Method = Method { dilution: ladder::TOLERANCE, ..PROGRAM };

/// The noise of the log ratio in a block with the given number.
type Noise = fn(&mut Rng, usize) -> f64;

fn normal(rng: &mut Rng, _: usize) -> f64 {
    0.01 * (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

/// Student's t with two degrees of freedom, cut off only at a hundred times its usual size.
fn heavy_tailed(rng: &mut Rng, block: usize) -> f64 {
    normal(rng, block) / (-(1.0 - rng.f64()).ln()).sqrt().max(0.01)
}

/// Each side falls into a slow mode at random, as under a bad alignment.
fn two_peaked(rng: &mut Rng, block: usize) -> f64 {
    let mut mode = || if rng.f64() < 0.3 { 0.2 } else { 0.0 };
    mode() - mode() + normal(rng, block)
}

/// The block's ratio itself has two peaks, and nothing between them.
fn split(rng: &mut Rng, block: usize) -> f64 {
    normal(rng, block) + if rng.bool() { 0.03 } else { -0.03 }
}

/// Each offset in a cache line has an effect of its own, and they cancel.
fn by_offset(rng: &mut Rng, block: usize) -> f64 {
    heavy_tailed(rng, block) + [0.1, 0.1, 0.1, -0.3][block % STRATA]
}

/// One offset is far noisier than the others.
fn one_noisy_offset(rng: &mut Rng, block: usize) -> f64 {
    normal(rng, block) * if block.is_multiple_of(STRATA) { 20.0 } else { 1.0 }
}

/// Later blocks pool several launches, and so are less noisy.
fn pooled_later(rng: &mut Rng, block: usize) -> f64 {
    heavy_tailed(rng, block) * if block < FEWEST_BLOCKS { 1.0 } else { 0.35 }
}

/// The machine slows and recovers. That favours the side that runs first, which alternates, and the noise swells with it.
fn drifting(rng: &mut Rng, block: usize) -> f64 {
    let (phase, first) = (block as f64 / 9.0, if (block + block / STRATA).is_multiple_of(2) { 1.0 } else { -1.0 });
    first * 0.02 * phase.cos() + normal(rng, block) * (1.0 + 4.0 * phase.sin().max(0.0))
}

fn budget(limit: f64, rows: usize) -> Requirement {
    Requirement { limit: Some(Limit::Relative(limit)), precision: None, alpha: Alpha::RUN.shared(rows) }
}

/// A pair with this log ratio. Noise is as likely to slow one side as the other.
fn pair(truth: f64, noise: f64) -> Sides<f64> {
    Sides { off: 100.0 * (-noise / 2.0).exp(), on: 100.0 * (truth + noise / 2.0).exp() }
}

/// Measures a row until it is settled, or until it has `most` blocks or three watches, as at a time limit.
///
/// `launch` gives this many stretches of a launch for the block with this number.
fn settle(
    method: Method,
    requirement: Requirement,
    most: usize,
    mut launch: impl FnMut(usize, usize) -> Vec<Stretch>,
) -> Assessment {
    let (mut series, mut next, mut watches) = (Series::new(method), Measure::Blocks, 0);
    loop {
        let blocks = series.blocks().len();
        match next {
            Measure::Blocks if blocks < most => {
                (blocks..most.min(blocks + STRATA)).for_each(|at| series.add_pairs(at, &[launch(at, 1)[0].typical]))
            }
            Measure::Watch if watches < 3 => {
                series.add_watch(launch(watches, 200), true);
                watches += 1;
            }
            _ => return series.assess(requirement),
        }
        match series.assess(requirement).next {
            Some((_, measure)) => next = measure,
            None => return series.assess(requirement),
        }
    }
}

fn settle_program(
    method: Method,
    requirement: Requirement,
    most: usize,
    mut run: impl FnMut(usize) -> Sides<f64>,
) -> Assessment {
    settle(method, requirement, most, |block, _| [run(block)].map(|run| Stretch { typical: run, mean: run }).to_vec())
}

/// One row whose true change is as given.
type Row<'a> = &'a dyn Fn(&mut Rng, f64, Requirement) -> Assessment;

/// The hardest cases: the truth is exactly 0 or exactly at the budget, so that rows take many looks.
///
/// A run has one `row`, and the rest of its rows are like `others`.
fn assert_promises_are_kept(name: &str, runs: usize, row: Row<'_>, others: Row<'_>) {
    let runs = runs * std::env::var("SIMULATION_SCALE").map_or(1, |scale| scale.parse().unwrap());
    let mut rng = Rng::with_seed(2);
    let mut rate = |what: &str, runs: usize, is_wrong: &dyn Fn(&mut Rng) -> bool| {
        let wrong = (0..runs).filter(|_| is_wrong(&mut rng)).count();
        println!("{name}, {what}: {wrong} of {runs} ({:.1}%)", wrong as f64 / runs as f64 * 100.0);
        assert!(wrong * 20 <= runs, "{name}, {what}: {wrong} of {runs} runs");
    };
    // A run passes only if its one guilty row does, however many others there are.
    rate("false pass", runs, &|rng| {
        row(rng, (BUDGET + 1e-9).ln_1p(), budget(BUDGET, 10)).verdict == Some(Verdict::Within)
    });
    let is_alarm = |row: Assessment| row.change.direction() != Direction::None;
    for (rows, runs) in [(1, runs), (10, runs / 4), (100, runs / 10)] {
        // With a budget of nothing, every row goes on looking until it raises an alarm.
        let placebo = budget(0.0, rows);
        rate(&format!("false alarm among {rows}"), runs, &|rng| {
            is_alarm(row(rng, 0.0, placebo)) || (1..rows).any(|_| is_alarm(others(rng, 0.0, placebo)))
        });
    }
}

fn time_limit(rng: &mut Rng) -> usize {
    rng.usize(FEWEST_LAUNCHES..160)
}

fn assert_noise_is_borne(name: &str, noise: Noise) {
    let row = |rng: &mut Rng, truth: f64, requirement| {
        settle_program(PROGRAM, requirement, time_limit(rng), |block| pair(truth, noise(rng, block)))
    };
    assert_promises_are_kept(name, 600, &row, &row);
}

#[test]
fn the_promises_are_kept_under_normal_and_heavy_tailed_noise() {
    assert_noise_is_borne("normal", normal);
    assert_noise_is_borne("heavy tails", heavy_tailed);
}

#[test]
fn the_promises_are_kept_with_two_peaks() {
    assert_noise_is_borne("two peaks a side", two_peaked);
    assert_noise_is_borne("two peaks in the ratio", split);
}

#[test]
fn the_promises_are_kept_when_offsets_matter() {
    assert_noise_is_borne("offsets differ", by_offset);
    assert_noise_is_borne("one noisy offset", one_noisy_offset);
}

#[test]
fn the_promises_are_kept_when_the_noise_changes() {
    assert_noise_is_borne("quieter later", pooled_later);
    assert_noise_is_borne("drift", drifting);
}

#[test]
fn the_promises_are_kept_when_one_launch_in_ten_is_slow() {
    let with = |rare: f64| {
        move |rng: &mut Rng, truth: f64, requirement| {
            settle_program(PROGRAM, requirement, time_limit(rng), |block| {
                let machine = 100.0 * (1.0 + 0.3 * (block as f64 / 9.0).sin());
                let slow = f64::from(rng.u32(..10) == 0) * rare * 10.0;
                Sides {
                    off: machine * (1.0 + normal(rng, 0)),
                    on: machine * (truth.exp() - rare + slow + normal(rng, 0)),
                }
            })
        }
    };
    for (name, rare) in [("one launch in ten costs 20%", 0.02), ("one launch in ten costs double", 0.1)] {
        assert_promises_are_kept(name, 600, &with(rare), &with(0.0));
    }
}

#[test]
fn the_promises_are_kept_for_a_change_that_is_diluted_as_far_as_it_may_be() {
    for (name, noise) in [("diluted and quiet", 0.2), ("diluted and noisy", 5.0)] {
        let row = |rng: &mut Rng, truth: f64, requirement| {
            let diluted = (truth.exp_m1() / (1.0 + IN_TURNS.dilution)).ln_1p();
            settle_program(IN_TURNS, requirement, time_limit(rng), |block| pair(diluted, noise * normal(rng, block)))
        };
        assert_promises_are_kept(name, 400, &row, &row);
    }
}

/// What a benchmark's blocks cannot see: a share of its mean cost.
#[derive(Clone, Copy)]
enum Hidden {
    Nothing,
    /// It comes about ten times in a watch. If it is below 0, the other side has it.
    Rare(f64),
    /// It starts at this stretch.
    Late(f64, usize),
}

/// A benchmark whose launches and whose stretches have these multiples of normal noise.
fn benchmark(rng: &mut Rng, truth: f64, requirement: Requirement, hidden: Hidden, noise: (f64, f64)) -> Assessment {
    settle(BENCHMARK, requirement, rng.usize(FEWEST_LAUNCHES..80), |_, stretches| {
        let layout = noise.0 * normal(rng, 0);
        let stretch = |at: usize| {
            let (share, late, spike) = match hidden {
                Hidden::Nothing => (0.0, 0.0, 0.0),
                Hidden::Rare(share) => (share, 0.0, f64::from(rng.u32(..20) == 0) * 20.0 * share),
                Hidden::Late(share, start) => {
                    (share, f64::from(at >= start) * share * 200.0 / (200 - start) as f64, 0.0)
                }
            };
            let level = (1.0 - share.min(0.0)) * truth.exp() - share.max(0.0) + late;
            let typical = pair(level.ln(), layout + noise.1 * normal(rng, 0));
            let mut stall = || f64::from(rng.u32(..100) == 0) * 10.0;
            let mean = Sides {
                off: typical.off + 100.0 * (-spike).max(0.0) + stall(),
                on: typical.on + 100.0 * spike.max(0.0) + stall(),
            };
            Stretch { typical, mean }
        };
        (0..stretches).map(stretch).collect()
    })
}

fn assert_watch_finds(cases: &[(&str, Hidden)]) {
    for ((name, hidden), noise) in cases.iter().flat_map(|case| [(1.0, 0.3), (0.3, 1.0)].map(|noise| (case, noise))) {
        let with = |hidden| move |rng: &mut Rng, truth, requirement| benchmark(rng, truth, requirement, hidden, noise);
        assert_promises_are_kept(&format!("{name}, {noise:?}"), 200, &with(*hidden), &with(Hidden::Nothing));
    }
}

#[test]
fn the_promises_are_kept_through_the_watch_for_rare_costs() {
    assert_watch_finds(&[
        ("no rare cost", Hidden::Nothing),
        ("a rare 2%", Hidden::Rare(0.02)),
        ("a rare saving", Hidden::Rare(-0.05)),
    ]);
}

#[test]
fn the_promises_are_kept_through_the_watch_for_late_costs() {
    assert_watch_finds(&[("late at once", Hidden::Late(0.02, 1)), ("late half-way", Hidden::Late(0.02, 100))]);
}

#[test]
fn true_changes_get_the_right_verdict_wherever_they_hide() {
    let mut rng = Rng::with_seed(4);
    for (change, hidden, verdict) in [
        (-0.1, Hidden::Nothing, Verdict::Within),
        (0.0, Hidden::Nothing, Verdict::Within),
        (0.04, Hidden::Nothing, Verdict::Over),
        (0.2, Hidden::Late(0.2, 100), Verdict::Over),
        (-0.3, Hidden::Rare(-0.5), Verdict::Within),
    ] {
        let found =
            (0..20).map(|_| benchmark(&mut rng, f64::ln_1p(change), budget(BUDGET, 10), hidden, (1.0, 0.3)).verdict);
        assert!(found.filter(|found| *found == Some(verdict)).count() >= 17, "a change of {change}");
    }
}

#[test]
fn dilution_moves_only_the_bound_away_from_zero_and_no_row_waits_for_that_to_narrow() {
    let precise = Requirement { limit: None, precision: Some(0.001), ..budget(BUDGET, 1) };
    for (ratio, expected) in [(1.2, [0.2, 0.21]), (0.5, [1.0 / 2.05 - 1.0, -0.5]), (1.0, [0.0, 0.0])] {
        let row = settle_program(IN_TURNS, precise, 1000, |_| pair(f64::ln(ratio), 0.0));
        let interval = row.change.interval().unwrap();
        assert!((0..2).all(|end| (interval[end] - expected[end]).abs() < 1e-9), "{interval:?}");
        assert_eq!((row.next, row.blocks), (None, FEWEST_BLOCKS));
    }
}

#[test]
fn a_long_job_passes_on_few_runs_says_so_and_seldom_passes_wrongly() {
    let seconds = [0.5, 1.0, 8.0, 600.0].map(std::time::Duration::from_secs_f64);
    assert_eq!(seconds.map(crate::fewest_launches), [40, 20, 6, 6]);
    let mut rng = Rng::with_seed(11);
    let mut settled = |change: f64| {
        let mut series = Series::new(Method { fewest_launches: 6, ..PROGRAM });
        let mut rows = (0..60).map(|block| {
            series.add_pairs(block, &[pair(change.ln_1p(), normal(&mut rng, block))]);
            series.assess(budget(0.1, 1))
        });
        rows.find(|row| row.next.is_none())
    };
    assert_eq!(settled(-0.5).unwrap().caveats, [Caveat::FewLongRuns(6)]);
    assert!(Caveat::FewLongRuns(6).to_string().contains("40% of runs"));
    let passes = (0..1000).filter_map(|_| settled(0.1001)).filter(|row| row.verdict == Some(Verdict::Within)).count();
    assert!(passes <= 50, "{passes} of 1000");
}

#[test]
fn on_one_layout_only_what_layout_cannot_explain_is_a_change_and_no_row_waits_for_more() {
    let judged = |ratio: f64| {
        let method = Method { has_layout_bias: true, ..PROGRAM };
        let row = settle_program(method, budget(BUDGET, 1), 1000, |_| pair(ratio.ln(), 0.0));
        assert!(row.next.is_none() && row.blocks <= FEWEST_LAUNCHES, "{ratio}: {row:?}");
        (row.verdict.unwrap(), row.change.direction())
    };
    let expected = [
        (Verdict::Within, Direction::None),
        (Verdict::Within, Direction::None),
        (Verdict::Unclear, Direction::None),
        (Verdict::Over, Direction::Costs),
    ];
    assert_eq!([0.7, 1.0, 1.47, 2.0].map(judged), expected);
}

#[test]
fn a_gross_change_is_over_early_and_a_pass_waits_for_its_launches() {
    let mut rng = Rng::with_seed(9);
    let mut blocks = |change: f64, rows| {
        settle_program(PROGRAM, budget(BUDGET, rows), 1000, |block| pair(change.ln(), normal(&mut rng, block))).blocks
    };
    assert_eq!([blocks(10.0, 1), blocks(30.0, 2000), blocks(1.0, 1)], [8, 20, FEWEST_LAUNCHES]);
    let early = settle_program(PROGRAM, budget(BUDGET, 1), FEWEST_LAUNCHES - 1, |_| pair(0.0, 0.0));
    assert_eq!((early.verdict, early.caveats), (Some(Verdict::Unclear), vec![Caveat::FewRuns(FEWEST_LAUNCHES)]));
}

#[test]
fn a_row_goes_on_for_its_precision_and_one_that_is_over_until_its_cost_is_known() {
    let mut rng = Rng::with_seed(5);
    let mut width = |truth, noise: f64, requirement| {
        let row = settle_program(PROGRAM, requirement, 1000, |block| pair(truth, noise * normal(&mut rng, block)));
        row.change.interval().map(|[low, high]| high - low).unwrap()
    };
    assert!(width(0.0, 1.0, Requirement { precision: Some(0.003), ..budget(0.5, 1) }) <= 0.006);
    assert!(width(0.2, 10.0, budget(BUDGET, 1)) < 0.13);
}

#[test]
fn a_benchmark_passes_only_if_it_is_steady_or_was_watched_to_the_end() {
    let with = |evidence: fn(&mut Series, Vec<Stretch>)| {
        let (mut series, same) = (Series::new(BENCHMARK), pair(0.0, 0.0));
        (0..FEWEST_LAUNCHES).for_each(|block| series.add_pairs(block, &[same]));
        evidence(&mut series, vec![Stretch { typical: same, mean: same }; 10]);
        series.assess(budget(BUDGET, 1)).verdict.unwrap()
    };
    assert_eq!([with(|_, _| ()), with(|series, watch| series.add_watch(watch, false))], [Verdict::Unclear; 2]);
    assert_eq!(
        [with(|series, _| series.prove_steady()), with(|series, watch| series.add_watch(watch, true))],
        [Verdict::Within; 2]
    );
}

#[test]
fn a_cost_that_one_watch_of_several_shows_is_never_dropped() {
    let (mut series, same) = (Series::new(BENCHMARK), pair(0.0, 0.0));
    (0..FEWEST_LAUNCHES).for_each(|block| series.add_pairs(block, &[same]));
    for count in 1..12 {
        let mean = pair(if count == 5 { 0.5 } else { 0.0 }, 0.0);
        series.add_watch(vec![Stretch { typical: same, mean }; 10], true);
        assert_eq!(series.assess(budget(BUDGET, 1)).verdict == Some(Verdict::Within), count < 5);
    }
}

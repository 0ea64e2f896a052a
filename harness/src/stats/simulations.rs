//! Seeded simulations of the decision rule: both promises, under noise of many shapes, and through every path.
//!
//! `SIMULATION_SCALE=20 cargo test --release simulations -- --nocapture` runs twenty times as many, and prints the rates.

use fastrand::Rng;
use flagcost_reports::model::{Caveat, Direction, Sides, Verdict};

use super::looks::{LONG_BLOCKS_TO_MEASURE, Look};
use super::*;

const BUDGET: f64 = 0.02;
/// A precision that no row gets to.
const OUT_OF_REACH: f64 = 1e-9;
const STEADY: Method = Method {
    scale: Scale::Ratio,
    centre: Centre::Trimmed,
    strata: STRATA,
    watched: false,
    resolution: 0.0,
    dilution: 0.0,
};
const WATCHED: Method = Method { watched: true, ..STEADY };
const PROGRAM: Method = Method { centre: Centre::Mean, ..STEADY };
const IN_TURNS: Method = Method { dilution: 0.1, ..PROGRAM };
/// The pairs in a short block, and in a long one.
const PAIRS: (usize, usize) = (8, 320);
/// The pairs in a short block of fine batches, and the stretches of that length in a long one.
const FINE_PAIRS: usize = 24;
const STRETCHES: usize = 110;

/// The noise of the log ratio in a block with the given number.
type Noise = fn(&mut Rng, usize) -> f64;

fn normal(rng: &mut Rng, _: usize) -> f64 {
    0.01 * (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

/// Student's t with two degrees of freedom, whose variance is infinite.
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
    heavy_tailed(rng, block) * if block < FIRST_FULL_LOOK { 1.0 } else { 0.35 }
}

/// The machine slows and recovers. That favours the side that runs first, which alternates, and the noise swells with it.
fn drifting(rng: &mut Rng, block: usize) -> f64 {
    let (phase, first) = (block as f64 / 9.0, if (block + block / STRATA).is_multiple_of(2) { 1.0 } else { -1.0 });
    first * 0.02 * phase.cos() + normal(rng, block) * (1.0 + 4.0 * phase.sin().max(0.0))
}

fn goal(limit: f64, rows: usize) -> Goal {
    Goal { limit: Some(Limit::Relative(limit)), precision: None, alpha: Alpha::RUN.shared(rows) }
}

/// Spares a slow simulation all its long blocks.
fn within_reach(goal: Goal) -> Goal {
    Goal { precision: goal.precision.filter(|precision| *precision > OUT_OF_REACH), ..goal }
}

fn pair(change: f64) -> Sides<f64> {
    Sides { off: 100.0, on: 100.0 * change.exp() }
}

/// Measures a row until it is settled, or until it has `most` blocks, as at a time limit.
fn settle(method: Method, goal: Goal, most: usize, block: impl FnMut(usize, bool) -> Vec<Sides<f64>>) -> Judged {
    settle_with(Series::add_long_block, method, goal, most, block)
}

fn settle_with(
    add_long_block: fn(&mut Series, usize, &[Sides<f64>]),
    method: Method,
    goal: Goal,
    most: usize,
    mut block: impl FnMut(usize, bool) -> Vec<Sides<f64>>,
) -> Judged {
    let mut series = Series::new(method);
    let (mut need, mut may_stop_between_looks) = (Need { blocks: true, long_block: false }, false);
    for long_blocks in 0.. {
        let done = series.blocks().len();
        if need.long_block {
            add_long_block(&mut series, long_blocks, &block(long_blocks, true));
        } else if need.blocks && done < most {
            let is_look = |count: &usize| Look::planned(*count, goal.alpha).is_some_and(|look| look.blocks == *count);
            let is_judged = |count: &usize| is_look(count) || (may_stop_between_looks && count.is_multiple_of(STRATA));
            let next = (done + 1..most).find(is_judged).unwrap_or(most);
            (done..next).for_each(|number| series.add_block(number, &block(number, false)));
        } else {
            break;
        }
        let judged = series.judge(goal);
        (need, may_stop_between_looks) = (judged.need, goal.precision.is_some() && !judged.is_undecided);
    }
    series.conclude(goal)
}

/// One row whose true change is as given, with this budget and so many rows beside it.
type Row<'a> = &'a dyn Fn(&mut Rng, f64, Goal) -> Judged;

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
        row(rng, (BUDGET + 1e-9).ln_1p(), goal(BUDGET, 10)).verdict == Some(Verdict::Within)
    });
    let is_alarm = |judged: Judged| judged.reading.direction() != Direction::None;
    for (rows, runs) in [(1, runs), (10, runs / 4), (100, runs / 10)] {
        // With no budget to reach, a precision out of reach keeps every row looking.
        let placebo = Goal { precision: Some(OUT_OF_REACH), ..goal(0.0, rows) };
        rate(&format!("false alarm among {rows}"), runs, &|rng| {
            is_alarm(row(rng, 0.0, placebo)) || (1..rows).any(|_| is_alarm(others(rng, 0.0, placebo)))
        });
    }
    // A row that is within at once, and stops whenever it is narrow enough, favours the moments when it seems the quietest.
    rate("false alarm at a precision", runs / 2, &|rng| {
        let precision = Some(0.004 * 20f64.powf(rng.f64()));
        is_alarm(row(rng, 0.0, Goal { precision, ..goal(1.0, 1) }))
    });
}

/// A time limit at any moment up to the fifth full look.
fn time_limit(rng: &mut Rng) -> usize {
    rng.usize(FIRST_FULL_LOOK..160)
}

fn assert_steady_noise_is_borne(name: &str, noise: Noise) {
    let row = |rng: &mut Rng, truth: f64, goal| {
        settle(STEADY, goal, time_limit(rng), |block, _| vec![pair(truth + noise(rng, block))])
    };
    assert_promises_are_kept(name, 600, &row, &row);
}

#[test]
fn the_promises_are_kept_under_normal_and_heavy_tailed_noise() {
    assert_steady_noise_is_borne("normal", normal);
    assert_steady_noise_is_borne("heavy tails", heavy_tailed);
}

#[test]
fn the_promises_are_kept_with_two_peaks() {
    assert_steady_noise_is_borne("two peaks a side", two_peaked);
    assert_steady_noise_is_borne("two peaks in the ratio", split);
}

#[test]
fn the_promises_are_kept_when_offsets_matter() {
    assert_steady_noise_is_borne("offsets differ", by_offset);
    assert_steady_noise_is_borne("one noisy offset", one_noisy_offset);
}

#[test]
fn the_promises_are_kept_when_the_noise_changes() {
    assert_steady_noise_is_borne("quieter later", pooled_later);
    assert_steady_noise_is_borne("drift", drifting);
}

/// A block of a benchmark whose mean change is `truth`, of which `rare` comes about six times in a long block. The
/// machine adds spikes of its own to both sides.
fn spiky_block(rng: &mut Rng, truth: f64, rare: f64, is_long: bool) -> Vec<Sides<f64>> {
    let layout = normal(rng, 0);
    let batch = |rng: &mut Rng, level: f64, rare: f64| {
        let spikes = f64::from(rng.u32(..50) == 0) * rare * 50.0 + f64::from(rng.u32(..200) == 0) * 0.3;
        100.0 * (level + 2.0 * normal(rng, 0) + spikes)
    };
    // A rare saving is a rare cost of the other side.
    let (off, on) = ((-rare).max(0.0), rare.max(0.0));
    let level = (1.0015 + off) * truth.exp() - on - 0.0015 + layout;
    (0..if is_long { PAIRS.1 } else { PAIRS.0 })
        .map(|_| Sides { off: batch(rng, 1.0, off), on: batch(rng, level, on) })
        .collect()
}

/// A rare cost that a steady saving cancels exactly reads as a saving whenever it never shows. No rule can help that,
/// so the chance adds up over such rows. Each run here has one.
#[test]
fn the_promises_are_kept_through_the_watch_for_rare_costs() {
    let with = |rare: f64| {
        move |rng: &mut Rng, truth: f64, goal: Goal| {
            let goal = within_reach(goal);
            settle(WATCHED, goal, rng.usize(FIRST_FULL_LOOK..60), |_, is_long| spiky_block(rng, truth, rare, is_long))
        }
    };
    for (name, rare) in
        [("no rare cost", 0.0), ("a rare 1%", 0.01), ("a rare 10%", 0.1), ("a rare saving of 5%", -0.05)]
    {
        assert_promises_are_kept(name, 200, &with(rare), &with(0.0));
    }
}

/// A row with fine batches, on a machine whose interrupts hit one in fourteen. `hidden` of its mean change comes in
/// bumps of just their size, which the other side has if it is below 0.
fn with_fine_batches(rng: &mut Rng, truth: f64, hidden: f64, goal: Goal) -> Judged {
    const INTERRUPTS: f64 = 0.07;
    let level = (1.0 + INTERRUPTS + (-hidden).max(0.0)) * truth.exp() - INTERRUPTS - hidden.max(0.0);
    let goal = within_reach(goal);
    settle_with(add_stretches, WATCHED, goal, rng.usize(FIRST_FULL_LOOK..40), |_, is_long| {
        let layout = normal(rng, 0) / 2.0;
        let mut batch = |level: f64, bumps: f64| 100.0 * (level + normal(rng, 0) + f64::from(rng.f64() < bumps));
        let pair = |_| Sides {
            off: batch(1.0, INTERRUPTS + (-hidden).max(0.0)),
            on: batch(level + layout, INTERRUPTS + hidden.max(0.0)),
        };
        (0..FINE_PAIRS * if is_long { STRETCHES } else { 1 }).map(pair).collect()
    })
}

fn add_stretches(series: &mut Series, number: usize, pairs: &[Sides<f64>]) {
    series.add_stretches(number, &pairs.chunks(FINE_PAIRS).map(|pairs| Stretch::new(pairs, pairs)).collect::<Vec<_>>())
}

#[test]
fn an_offset_whose_effect_comes_and_goes_neither_holds_a_row_back_nor_hides_a_rare_cost() {
    let mut rng = Rng::with_seed(7);
    for (spike, verdict) in [(0.0, Verdict::Within), (50.0, Verdict::Over)] {
        let judged = settle_with(add_stretches, WATCHED, goal(BUDGET, 10), 1000, |number, is_long| {
            let (offset, count) = ([0.2, 0.0, -0.2, 0.0][number % STRATA], if is_long { STRETCHES } else { 1 });
            let (starts_with_it, flips_at) = (rng.bool(), rng.usize(1..STRETCHES) * FINE_PAIRS);
            let pair = |at: usize| {
                let effect = if starts_with_it == (at < flips_at) { offset } else { 0.0 };
                let Sides { off, on } = pair(effect + normal(&mut rng, 0));
                Sides { off, on: on + if at % 500 == 499 { spike * off } else { 0.0 } }
            };
            (0..count * FINE_PAIRS).map(pair).collect()
        });
        assert_eq!(judged.verdict, Some(verdict), "{judged:?}");
    }
}

#[test]
fn a_late_cost_is_not_passed_under_fine_batches() {
    let mut rng = Rng::with_seed(6);
    for start in [STRETCHES_IN_START, STRETCHES / 2] {
        let late = BUDGET * 1.001 * STRETCHES as f64 / (STRETCHES - start) as f64;
        let passes = (0..100).filter(|_| {
            let judged = settle_with(add_stretches, WATCHED, goal(BUDGET, 10), 40, |_, is_long| {
                let layout = normal(&mut rng, 0) / 2.0;
                let change = |at: usize| if at < start * FINE_PAIRS { 0.0 } else { late.ln_1p() };
                let pairs = 0..FINE_PAIRS * if is_long { STRETCHES } else { 1 };
                pairs.map(|at| pair(change(at) + layout + 3.0 * normal(&mut rng, 0))).collect()
            });
            judged.verdict == Some(Verdict::Within)
        });
        assert!(passes.count() <= 5, "from stretch {start}");
    }
}

#[test]
fn the_promises_are_kept_for_a_cost_that_fine_batches_leave_out() {
    let with = |hidden: f64| move |rng: &mut Rng, truth: f64, goal: Goal| with_fine_batches(rng, truth, hidden, goal);
    for (name, hidden) in
        [("fine batches", 0.0), ("a cost of 2% like interrupts", 0.02), ("a saving of 1% like them", -0.01)]
    {
        assert_promises_are_kept(name, 120, &with(hidden), &with(hidden));
    }
    assert_eq!(with_fine_batches(&mut Rng::with_seed(1), 0.1, 0.1, goal(BUDGET, 10)).verdict, Some(Verdict::Over));
}

#[test]
fn the_promises_are_kept_for_the_mean_of_a_program() {
    let with = |rare: f64| {
        move |rng: &mut Rng, truth: f64, goal: Goal| {
            settle(PROGRAM, goal, time_limit(rng), |block, _| {
                let machine = 100.0 * (1.0 + 0.3 * (block as f64 / 9.0).sin());
                let slow = f64::from(rng.u32(..10) == 0) * rare * 10.0;
                vec![Sides {
                    off: machine * (1.0 + normal(rng, 0)),
                    on: machine * (truth.exp() - rare + slow + normal(rng, 0)),
                }]
            })
        }
    };
    for (name, rare) in
        [("a steady program", 0.0), ("one run in ten costs 20%", 0.02), ("one run in ten costs double", 0.1)]
    {
        assert_promises_are_kept(name, 600, &with(rare), &with(0.0));
    }
}

#[test]
fn the_promises_are_kept_for_a_program_whose_change_is_diluted_as_far_as_it_may_be() {
    for (name, noise) in [("diluted and quiet", 0.2), ("diluted", 1.0), ("diluted and noisy", 5.0)] {
        let row = |rng: &mut Rng, truth: f64, goal: Goal| {
            let diluted = (truth.exp_m1() / (1.0 + IN_TURNS.dilution)).ln_1p();
            settle(IN_TURNS, goal, time_limit(rng), |block, _| vec![pair(diluted + noise * normal(rng, block))])
        };
        assert_promises_are_kept(name, 400, &row, &row);
    }
}

#[test]
fn dilution_moves_only_the_bound_away_from_zero_and_no_row_waits_for_that_to_narrow() {
    let precise = Goal { limit: None, precision: Some(0.001), ..goal(BUDGET, 1) };
    for (ratio, expected) in [(1.2, [0.2, 0.22]), (0.5, [1.0 / 2.1 - 1.0, -0.5]), (1.0, [0.0, 0.0])] {
        let judged = settle(IN_TURNS, precise, 1000, |_, _| vec![pair(f64::ln(ratio)); 3]);
        let interval = judged.reading.interval().unwrap();
        assert!((0..2).all(|end| (interval[end] - expected[end]).abs() < 1e-9), "{interval:?}");
        assert_eq!((judged.status, judged.blocks), (Status::Decided, FIRST_FULL_LOOK));
    }
}

#[test]
fn true_changes_get_the_right_verdict() {
    let mut rng = Rng::with_seed(4);
    for (change, verdict) in [
        (-0.1, Verdict::Within),
        (0.0, Verdict::Within),
        (0.01, Verdict::Within),
        (0.03, Verdict::Over),
        (0.2, Verdict::Over),
    ] {
        for _ in 0..20 {
            let block = |block, _| vec![pair(f64::ln_1p(change) + heavy_tailed(&mut rng, block))];
            assert_eq!(settle(STEADY, goal(BUDGET, 10), 1000, block).verdict, Some(verdict), "a change of {change}");
        }
    }
}

#[test]
fn a_gross_change_is_over_at_an_early_look_and_a_small_one_waits() {
    let mut rng = Rng::with_seed(9);
    let mut blocks = |change: f64, rows| {
        settle(STEADY, goal(BUDGET, rows), 1000, |block, _| vec![pair(change.ln() + normal(&mut rng, block))]).blocks
    };
    assert_eq!([blocks(10.0, 1), blocks(30.0, 2000), blocks(1.1, 1)], [4, EARLY_LOOK, FIRST_FULL_LOOK]);
}

#[test]
fn a_precision_keeps_a_decided_row_measuring() {
    let mut rng = Rng::with_seed(5);
    let goal = Goal { precision: Some(0.004), ..goal(0.5, 1) };
    let judged = settle(STEADY, goal, 1000, |block, _| vec![pair(normal(&mut rng, block))]);
    let [low, high] = judged.reading.interval().unwrap();
    assert!(judged.blocks > FIRST_FULL_LOOK && high - low <= 0.008);
}

#[test]
fn a_row_stops_between_looks_for_its_precision_and_never_for_its_verdict() {
    let mut series = Series::new(STEADY);
    let change = |number: usize| if (number / STRATA).is_multiple_of(2) { 0.01 } else { -0.01 };
    (0..48).for_each(|number| series.add_block(number, &[pair(change(number))]));
    let judged = |limit, precision| {
        let goal = Goal { precision, ..goal(limit, 1) };
        let (judged, concluded) = (series.judge(goal), series.conclude(goal));
        (judged.blocks, judged.need.blocks, concluded.verdict, concluded.status == Status::Decided)
    };
    assert_eq!(judged(0.5, Some(0.008)), (48, false, Some(Verdict::Within), true));
    assert_eq!(judged(0.5, Some(0.004)), (36, true, Some(Verdict::Within), false));
    assert_eq!(judged(0.007, None), (36, true, Some(Verdict::Within), true));
}

#[test]
fn a_noisy_program_that_is_over_is_measured_until_its_cost_is_known() {
    let mut rng = Rng::with_seed(8);
    let judged = settle(PROGRAM, goal(BUDGET, 1), 1000, |block, _| vec![pair(0.2 + 10.0 * normal(&mut rng, block))]);
    let [low, high] = judged.reading.interval().unwrap();
    assert!(judged.verdict == Some(Verdict::Over) && judged.blocks > FIRST_FULL_LOOK && high - low < 0.14);
}

#[test]
fn a_program_is_not_within_on_few_runs() {
    let judged = |most| settle(PROGRAM, goal(BUDGET, 1), most, |_, _| vec![pair(0.0)]);
    assert_eq!((judged(36).verdict, judged(36).caveat), (Some(Verdict::Unclear), Some(Caveat::FewRuns(FEWEST_RUNS))));
    assert_eq!(judged(FEWEST_RUNS).verdict, Some(Verdict::Within));
}

/// Blocks without noise, but for one batch in each long block that holds `excess` of its time.
fn with_one_spike(steady: f64, excess: f64, is_long: bool) -> Vec<Sides<f64>> {
    let mut pairs = vec![pair(steady); if is_long { PAIRS.1 } else { PAIRS.0 }];
    if is_long {
        let spike = &mut pairs[PAIRS.1 / 2];
        *if excess > 0.0 { &mut spike.on } else { &mut spike.off } += 100.0 * PAIRS.1 as f64 * excess.abs();
    }
    pairs
}

#[test]
fn a_rare_cost_of_any_size_is_in_the_reading() {
    let judged =
        |steady, excess| settle(WATCHED, goal(BUDGET, 10), 1000, |_, is_long| with_one_spike(steady, excess, is_long));
    for (steady, excess) in [(0.0, 0.1), (0.015, 0.008)] {
        let judged = judged(steady, excess);
        assert_eq!(judged.verdict, Some(Verdict::Over));
        assert!((judged.reading.change().unwrap() - steady - excess).abs() < 0.001, "{judged:?}");
    }
    // One small spike could be the machine's, so it is only in the interval.
    let small = judged(0.0, 0.002);
    assert_eq!((small.verdict, small.reading.change()), (Some(Verdict::Within), Some(0.0)));
    assert!(small.reading.interval().unwrap()[1] > 0.002);
}

#[test]
fn a_rare_saving_outweighs_a_steady_cost_and_is_in_the_value_with_the_flag_off() {
    let judged = settle(WATCHED, goal(BUDGET, 1), 1000, |_, is_long| with_one_spike(0.05, -0.5, is_long));
    assert_eq!(
        (judged.verdict, judged.reading.off.round(), judged.reading.on().round()),
        (Some(Verdict::Within), 150.0, 105.0)
    );
}

#[test]
fn a_late_cost_that_hides_in_the_noise_of_its_start_is_not_within() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..20 {
        let block = |_, is_long: bool| {
            let count = if is_long { 3 * PAIRS.1 } else { PAIRS.0 };
            (0..count).map(|at| pair(if at < PAIRS.0 { 0.0 } else { 0.035 } + 8.0 * normal(&mut rng, 0))).collect()
        };
        assert_ne!(settle(WATCHED, goal(BUDGET, 10), 1000, block).verdict, Some(Verdict::Within));
    }
}

#[test]
fn one_noisy_long_block_is_outweighed_by_the_next_ones() {
    let mut long_blocks = 0;
    let judged = settle(WATCHED, goal(BUDGET, 1), 1000, |_, is_long| {
        long_blocks += usize::from(is_long);
        with_one_spike(0.0, if long_blocks == 1 { 0.01 } else { 0.0 }, is_long)
    });
    assert_eq!((judged.verdict, judged.caveat), (Some(Verdict::Within), None));
    assert!(long_blocks > 1 && long_blocks < LONG_BLOCKS_TO_MEASURE);
}

#[test]
fn an_alarm_at_the_time_limit_withholds_a_pass_unless_the_budget_has_room_for_it() {
    let mut series = Series::new(WATCHED);
    (0..FIRST_FULL_LOOK).for_each(|number| series.add_block(number, &with_one_spike(0.0, 0.0, false)));
    (0..5).for_each(|number| series.add_long_block(number, &with_one_spike(0.0, 0.0, true)));
    series.add_long_block(5, &with_one_spike(0.0, 0.04, true));
    let verdicts = [0.08, 0.2].map(|budget| series.conclude(goal(budget, 1)).verdict);
    assert_eq!(verdicts, [Some(Verdict::Unclear), Some(Verdict::Within)]);
    let caveat = series.conclude(goal(0.2, 1)).caveat;
    assert!(matches!(caveat, Some(Caveat::SuspectedRareCost(share)) if (share - 0.04).abs() < 1e-6), "{caveat:?}");
}

#[test]
fn a_row_is_not_within_before_its_first_look_or_its_long_block() {
    let mut series = Series::new(WATCHED);
    (0..3).for_each(|number| series.add_block(number, &[pair(0.0)]));
    let early = series.conclude(goal(BUDGET, 1));
    assert_eq!((early.verdict, early.reading.bounds), (Some(Verdict::Unclear), None));
    (3..FIRST_FULL_LOOK).for_each(|number| series.add_block(number, &[pair(0.0)]));
    assert_eq!(series.judge(goal(BUDGET, 1)).verdict, Some(Verdict::Unclear));
    series.add_long_block(0, &[pair(0.0)]);
    assert_eq!(series.judge(goal(BUDGET, 1)).verdict, Some(Verdict::Within));
}

#[test]
fn blocks_after_the_last_planned_look_count_only_once_measuring_has_ended() {
    let mut series = Series::new(STEADY);
    (0..12).for_each(|number| series.add_block(number, &[pair(0.0)]));
    assert_eq!([series.judge(goal(BUDGET, 1)).blocks, series.conclude(goal(BUDGET, 1)).blocks], [EARLY_LOOK, 12]);
}

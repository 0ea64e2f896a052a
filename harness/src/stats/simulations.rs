//! Seeded simulations of the decision rule.

use fastrand::Rng;
use flagcost_reports::model::{Direction, Sides, Verdict};

use super::looks::{LONG_LOOKS, LOOKS};
use super::*;

const METHOD: Method = Method { scale: Scale::Ratio, strata: STRATA, watched: false, resolution: 0.0 };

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

/// Blocks after the first look pool several launches, and so are less noisy.
fn pooled_later(rng: &mut Rng, block: usize) -> f64 {
    heavy_tailed(rng, block) * if block < FIRST_LOOK { 1.0 } else { 0.35 }
}

fn goal(limit: f64, rows: usize) -> Goal {
    Goal { limit: Some(Limit::Relative(limit)), precision: None, rate: Alpha::RUN.shared(rows) }
}

fn block(change: f64) -> [Sides<f64>; 1] {
    [Sides { off: 100.0, on: 100.0 * change.exp() }]
}

/// Measures a row until it is settled.
fn settle(method: Method, goal: Goal, mut change: impl FnMut(usize) -> f64, mut excess: impl FnMut() -> f64) -> Judged {
    let mut series = Series::new(method);
    let mut need = Need { blocks: true, long_block: false };
    loop {
        if need.blocks {
            let done = series.blocks().len();
            let next = LOOKS.into_iter().find(|look| *look > done).expect("a row at its last look needs no blocks");
            (done..next).for_each(|index| series.add_block(&block(change(index))));
        }
        if need.long_block {
            let mut pairs = [Sides { off: 100.0, on: 100.0 }; 50];
            pairs[49].on += 5000.0 * excess();
            series.add_long_block(&pairs);
        }
        let judged = series.judge(goal);
        need = judged.need;
        if need == Need::default() {
            return judged;
        }
    }
}

/// The hardest case: the truth is exactly at the budget, so every look is taken and any decided interval misses it.
fn assert_error_rate_is_kept(noise: Noise) {
    let mut rng = Rng::with_seed(2);
    for (rows, runs) in [(1, 600), (10, 150), (100, 60)] {
        let mut wrong_row = || {
            settle(METHOD, goal(0.0, rows), |block| noise(&mut rng, block), || 0.0).reading.direction()
                != Direction::None
        };
        let wrong = (0..runs).filter(|_| (0..rows).any(|_| wrong_row())).count();
        println!("{rows} rows: {wrong} of {runs} runs had a wrong interval");
        assert!(wrong * 20 <= runs, "{wrong} of {runs} runs of {rows} rows had a wrong interval");
    }
}

#[test]
fn the_error_rate_is_kept_under_normal_noise() {
    assert_error_rate_is_kept(normal);
}

#[test]
fn the_error_rate_is_kept_under_heavy_tailed_noise() {
    assert_error_rate_is_kept(heavy_tailed);
}

#[test]
fn the_error_rate_is_kept_when_each_side_has_two_peaks() {
    assert_error_rate_is_kept(two_peaked);
}

#[test]
fn the_error_rate_is_kept_when_the_ratio_has_two_peaks() {
    assert_error_rate_is_kept(split);
}

#[test]
fn the_error_rate_is_kept_when_offsets_matter() {
    assert_error_rate_is_kept(by_offset);
    assert_error_rate_is_kept(one_noisy_offset);
}

#[test]
fn the_error_rate_is_kept_when_later_blocks_are_quieter() {
    assert_error_rate_is_kept(pooled_later);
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
            let judged =
                settle(METHOD, goal(0.02, 10), |block| f64::ln_1p(change) + heavy_tailed(&mut rng, block), || 0.0);
            assert_eq!(judged.verdict, Some(verdict), "a change of {change}");
        }
    }
}

#[test]
fn a_precision_keeps_a_decided_row_measuring() {
    let mut rng = Rng::with_seed(5);
    let judged =
        settle(METHOD, Goal { precision: Some(0.004), ..goal(0.5, 1) }, |block| normal(&mut rng, block), || 0.0);
    let [low, high] = judged.reading.interval().unwrap();
    assert!(judged.blocks > FIRST_LOOK && high - low <= 0.008);
}

#[test]
fn a_noisy_program_that_is_over_is_measured_until_its_cost_is_known() {
    let mut rng = Rng::with_seed(8);
    let judged = settle(METHOD, goal(0.02, 1), |block| 0.2 + 10.0 * normal(&mut rng, block), || 0.0);
    let [low, high] = judged.reading.interval().unwrap();
    assert!(judged.verdict == Some(Verdict::Over) && judged.blocks > FIRST_LOOK && high - low < 0.14);
}

#[test]
fn a_rare_cost_is_decided_on_long_blocks() {
    let (mut rng, mut other) = (Rng::with_seed(6), Rng::with_seed(7));
    let method = Method { watched: true, ..METHOD };
    let judged = settle(method, goal(0.02, 10), |block| normal(&mut rng, block) / 5.0, || 0.1 + normal(&mut other, 0));
    assert_eq!(judged.verdict, Some(Verdict::Over));
    assert!((judged.reading.change().unwrap() - 0.1).abs() < 0.015);
    assert!(matches!(judged.caveat, Some(Caveat::Rare(_))));
}

#[test]
fn a_rare_saving_outweighs_a_steady_cost() {
    let judged = settle(Method { watched: true, ..METHOD }, goal(0.02, 1), |_| 0.05, || -0.1);
    assert_eq!(judged.verdict, Some(Verdict::Within));
}

#[test]
fn a_rare_cost_that_the_flag_removes_is_in_the_value_with_the_flag_off() {
    let mut series = Series::new(Method { watched: true, ..METHOD });
    let mut pairs = [Sides { off: 100.0, on: 100.0 }; 50];
    pairs[49].off += 2500.0;
    (0..FIRST_LOOK).for_each(|_| series.add_block(&block(0.0)));
    (0..LONG_LOOKS[0]).for_each(|_| series.add_long_block(&pairs));
    let reading = series.judge(goal(0.02, 1)).reading;
    assert_eq!([reading.off.round(), reading.on().round()], [150.0, 100.0]);
}

#[test]
fn one_noisy_long_block_is_cleared_by_the_next_ones() {
    let mut long_blocks = 0;
    let excess = || {
        long_blocks += 1;
        if long_blocks == 1 { 0.04 } else { 0.0 }
    };
    let judged = settle(Method { watched: true, ..METHOD }, goal(0.02, 1), |_| 0.0, excess);
    assert_eq!((judged.verdict, judged.caveat), (Some(Verdict::Within), None));
    assert!(long_blocks > 1 && long_blocks < LONG_LOOKS[0]);
}

#[test]
fn a_row_is_not_within_before_its_first_look_or_its_long_block() {
    let mut series = Series::new(Method { watched: true, ..METHOD });
    (1..FIRST_LOOK).for_each(|_| series.add_block(&block(0.0)));
    let early = series.judge(goal(0.02, 1));
    assert_eq!((early.verdict, early.reading.bounds), (Some(Verdict::Unclear), None));
    series.add_block(&block(0.0));
    assert_eq!(series.judge(goal(0.02, 1)).verdict, Some(Verdict::Unclear));
    series.add_long_block(&block(0.0));
    assert_eq!(series.judge(goal(0.02, 1)).verdict, Some(Verdict::Within));
}

#[test]
fn blocks_after_the_last_completed_look_are_not_used() {
    let mut series = Series::new(METHOD);
    (0..FIRST_LOOK + 8).for_each(|index| series.add_block(&block(if index < FIRST_LOOK { 0.0 } else { 1.0 })));
    assert_eq!(series.judge(goal(0.02, 1)).reading.change(), Some(0.0));
}

//! What an iteration adds to the heap for good.
//!
//! A cache that fills looks like a leak until it is full. So a benchmark is run for ever longer, until the time of a watch
//! is up, and the answer is the growth in the last half. By default, a heap that stands still ends that early.

use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{Metric, Side, Sides};

use crate::observation::Observation;
use crate::plan::Criteria;

/// Growth by more bytes than this is not followed further.
const MOST_GROWTH: f64 = 256.0 * 1024.0 * 1024.0;
/// A heap can rise a few times in a row by chance. So even a slow benchmark runs this many times as long as at first.
const LEAST_STRETCH: f64 = 16.0;
/// Growth whose pace changes by more than this share is followed for up to this many times as long.
const STEADY: f64 = 0.1;
const MOST_PATIENCE: u32 = 4;

/// Each side's heap after some iterations.
#[derive(Clone, Copy)]
pub struct Point {
    pub iterations: f64,
    pub live: Sides<f64>,
}

/// When to stop following a heap that keeps growing.
#[derive(Clone, Copy)]
pub enum Horizon {
    Time(Duration),
    /// As far as an earlier launch went, so that both give one figure.
    Iterations(f64),
}

/// What a heap that stands still for one step is taken for.
#[derive(Clone, Copy, PartialEq)]
pub enum Pause {
    /// The end of its growth.
    End,
    /// The gap between two chunks of a leak, or the time before one begins.
    Gap,
}

impl Pause {
    /// A count that was asked for by name takes its time. Any other has the watch of `max-rss` behind it.
    pub fn of(criteria: &Criteria) -> Pause {
        if criteria.metrics.named.contains(&Metric::RetainedBytes) { Pause::Gap } else { Pause::End }
    }
}

/// The bytes an iteration, and the iterations that were reached. `further` runs at least as many iterations again.
pub fn follow(
    first: Point,
    horizon: Horizon,
    pause: Pause,
    mut further: impl FnMut(Point) -> Result<Point>,
) -> Result<(Sides<f64>, f64)> {
    let (started, mut last, mut slopes) = (Instant::now(), first, Sides::new(|_| f64::INFINITY));
    loop {
        let (next, before) = (further(last)?, slopes);
        for side in Side::BOTH.into_iter().filter(|side| before[*side] > 0.0 || pause == Pause::Gap) {
            slopes[side] = ((next.live[side] - last.live[side]) / (next.iterations - last.iterations)).max(0.0);
        }
        last = next;
        let is_large = Side::BOTH.into_iter().any(|side| last.live[side] - first.live[side] > MOST_GROWTH);
        let is_far = match horizon {
            Horizon::Time(time) => {
                // A leak keeps its pace. Growth that has just begun or slowed may be that of a cache.
                let is_changing = |side: Side| slopes[side] > 0.0 && (before[side] / slopes[side] - 1.0).abs() > STEADY;
                let time = if Side::BOTH.into_iter().any(is_changing) { time * MOST_PATIENCE } else { time };
                // The next step would take as long as all so far.
                is_large || (last.iterations >= LEAST_STRETCH * first.iterations && 2 * started.elapsed() > time)
            }
            Horizon::Iterations(iterations) => last.iterations >= iterations,
        };
        if is_far || (slopes == Sides::default() && pause == Pause::End) {
            // One step up is no leak. And a few bytes of the harness's own must not set the sides apart.
            let lasting =
                |side| if before[side] > 0.0 || is_large { (slopes[side] * 100.0).round() / 100.0 } else { 0.0 };
            return Ok((Sides::new(lasting), last.iterations));
        }
    }
}

/// For a benchmark that cannot be run for ever longer.
pub fn unavailable(benchmark: &str) -> Observation {
    let reason = "its harness chooses how often it runs, so a leak cannot be told from a cache that fills";
    Observation::unavailable(Some(benchmark), [Metric::RetainedBytes], reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bytes an iteration and the last iterations, where the side that is on has this heap.
    fn followed(live: fn(f64) -> f64) -> (f64, f64) {
        followed_with(Pause::End, live)
    }

    fn followed_with(pause: Pause, live: fn(f64) -> f64) -> (f64, f64) {
        let at = |iterations| Point { iterations, live: Sides { off: 500.0, on: live(iterations) } };
        let (slopes, reached) =
            follow(at(10.0), Horizon::Iterations(1e6), pause, |last| Ok(at(2.0 * last.iterations))).unwrap();
        assert_eq!(slopes.off, 0.0);
        (slopes.on, reached)
    }

    #[test]
    fn a_leak_that_is_late_or_comes_in_chunks_shows_where_a_pause_does_not_end_the_search() {
        assert_eq!(followed_with(Pause::Gap, |at| (at / 65536.0).floor() * 1048576.0).0, 16.0);
        assert_eq!(followed_with(Pause::Gap, |at| 8.0 * (at - 100_000.0).max(0.0)).0, 8.0);
        assert_eq!(followed_with(Pause::Gap, |at| 64.0 * at.min(100_000.0)).0, 0.0);
        assert_eq!(followed_with(Pause::Gap, |at| if at > 1e6 { 1e6 } else { 0.0 }).0, 0.0);
    }

    #[test]
    fn a_leak_is_told_from_a_cache_that_fills_and_from_a_heap_that_wanders() {
        assert_eq!(followed(|_| 9.0), (0.0, 20.0));
        assert_eq!(followed(|at| 64.0 * at).0, 64.0);
        assert_eq!(followed(|at| 64.0 * at.min(100_000.0)), (0.0, 327_680.0));
        assert_eq!(followed(|at| at % 97.0).0, 0.0);
        assert!((8.0..16.0).contains(&followed(|at| 8.0 * (at as u64).next_power_of_two() as f64).0));
    }
}

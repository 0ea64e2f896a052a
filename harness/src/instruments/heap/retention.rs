//! What an iteration adds to the heap for good.
//!
//! A cache that fills looks like a leak until it is full. So a benchmark whose heap grows is run for ever longer, until
//! the heap stands still for as long as it has run so far, or until the time of a watch is up.

use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{Metric, Side, Sides};

use crate::observation::Observation;

/// Growth by more bytes than this is not followed further.
const MOST_GROWTH: f64 = 256.0 * 1024.0 * 1024.0;
/// A heap can rise a few times in a row by chance. So even a slow benchmark runs this many times as long as at first.
const LEAST_STRETCH: f64 = 16.0;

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

/// The bytes an iteration, and the horizon that was reached. `further` runs at least as many iterations again.
pub fn follow(
    first: Point,
    horizon: Horizon,
    mut further: impl FnMut(Point) -> Result<Point>,
) -> Result<(Sides<f64>, Horizon)> {
    let (started, mut last, mut slopes) = (Instant::now(), first, Sides::new(|_| f64::INFINITY));
    loop {
        let next = further(last)?;
        for side in Side::BOTH.into_iter().filter(|side| slopes[*side] > 0.0).collect::<Vec<_>>() {
            slopes[side] = ((next.live[side] - last.live[side]) / (next.iterations - last.iterations)).max(0.0);
        }
        last = next;
        let is_large = Side::BOTH.into_iter().any(|side| last.live[side] - first.live[side] > MOST_GROWTH);
        let is_far = match horizon {
            // The next step would take as long as all so far.
            Horizon::Time(time) => {
                is_large || (last.iterations >= LEAST_STRETCH * first.iterations && 2 * started.elapsed() > time)
            }
            Horizon::Iterations(iterations) => last.iterations >= iterations,
        };
        if is_far || slopes == Sides::default() {
            // A few bytes of the harness's own must not set the sides apart.
            return Ok((slopes.map(|slope| (slope * 100.0).round() / 100.0), Horizon::Iterations(last.iterations)));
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
        let at = |iterations| Point { iterations, live: Sides { off: 500.0, on: live(iterations) } };
        let (slopes, reached) =
            follow(at(10.0), Horizon::Iterations(1e6), |last| Ok(at(2.0 * last.iterations))).unwrap();
        let (0.0, Horizon::Iterations(reached)) = (slopes.off, reached) else { panic!("{slopes:?}") };
        (slopes.on, reached)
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

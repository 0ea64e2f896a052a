//! A program's working set: the memory that it touches in a short while, and so wants to keep in the caches.
//!
//! Sides that take turns share a core's caches. If one has the larger working set, it empties them for the other, which
//! then pays part of its cost. Timings show that only while neighbours leave room in the cache. Working sets always do.

use std::time::{Duration, Instant};

use flagcost_reports::model::{Side, Sides};
use process::accounts;

/// The CPU time over which a working set is taken. It is long enough to touch a large cache's worth of pages.
const WINDOW: Duration = Duration::from_millis(10);
/// A run has about this many windows at most, since looking at a large program slows it.
const MOST_WINDOWS: u32 = 20;
/// Working sets differ if one is this many times the other, and this many bytes more: a huge page, or a core's own cache.
const NOTICEABLE: (f64, f64) = (1.25, 2.0 * 1024.0 * 1024.0);

/// Takes a running program's working set now and then.
pub struct Windows {
    every: Duration,
    next: Instant,
    /// The program's CPU time when the window that is open began. A busy machine then does not shrink what it touches.
    opened_at: Option<f64>,
}

impl Windows {
    /// For a run that takes this `length` undisturbed, and twice that here.
    pub fn over(length: Duration) -> Windows {
        Windows { every: 2 * length / MOST_WINDOWS, next: Instant::now(), opened_at: None }
    }

    /// The bytes that these processes have touched, if that ends a window.
    pub fn look(&mut self, family: &[i32]) -> Option<f64> {
        let cpu = || Some(accounts::family_so_far(*family.first()?)?.cpu);
        let Some(opened_at) = self.opened_at else {
            if Instant::now() >= self.next {
                self.next = Instant::now() + self.every;
                self.opened_at = family
                    .iter()
                    .copied()
                    .filter_map(accounts::forget_touches)
                    .reduce(|(), ()| ())
                    .and_then(|()| cpu());
            }
            return None;
        };
        self.opened_at.take_if(|_| cpu().is_none_or(|now| now - opened_at >= WINDOW.as_nanos() as f64))?;
        family.iter().copied().filter_map(accounts::touched_bytes).reduce(|sum, bytes| sum + bytes)
    }
}

/// The bytes that each side touches in a window, on average.
#[derive(Clone, Copy)]
pub struct WorkingSets(pub Sides<f64>);

impl WorkingSets {
    /// From each side's `windows`. `None` if the system does not tell, or a run is over within one.
    pub fn of(windows: Sides<&[f64]>) -> Option<WorkingSets> {
        log::info!("in {WINDOW:?}, it touches these bytes: {windows:.0?}");
        (!windows.off.is_empty() && !windows.on.is_empty()).then(|| WorkingSets(windows.map(|it| judge::mean(it))))
    }

    /// Whether one is clearly the larger, for sides that take this `cpu` time for a run.
    pub fn differ(self, cpu: Sides<f64>) -> bool {
        let bytes = self.0;
        Side::BOTH.into_iter().any(|side| {
            let (ratio, more) = (bytes[side] / bytes[side.other()], bytes[side] - bytes[side.other()]);
            // A side that streams through the same data more quickly touches more of it in a window, and no more in a run.
            let over_a_run = ratio * cpu[side] / cpu[side.other()];
            ratio.min(over_a_run) >= NOTICEABLE.0 && more >= NOTICEABLE.1
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each side is given as the MiB that it touches in a window, and its time.
    fn differ(off: (f64, f64), on: (f64, f64)) -> bool {
        let sides = Sides { off, on };
        WorkingSets(sides.map(|side| side.0 * 1024.0 * 1024.0)).differ(sides.map(|side| side.1))
    }

    #[test]
    fn working_sets_differ_whichever_side_has_the_larger() {
        assert!(differ((4.0, 1.0), (16.0, 5.0)) && differ((16.0, 5.0), (4.0, 1.0)));
        assert!(differ((0.0, 1.0), (3.0, 1.0)));
    }

    #[test]
    fn small_or_like_working_sets_and_a_quicker_stream_do_not_differ() {
        assert!(!differ((0.1, 1.0), (1.5, 1.0)) && !differ((0.0, 1.0), (0.0, 1.0)));
        assert!(!differ((30.0, 1.0), (35.0, 1.0)));
        assert!(!differ((40.0, 1.0), (20.0, 2.0)));
    }
}

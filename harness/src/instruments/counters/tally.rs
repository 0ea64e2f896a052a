//! What one counter read, and the value that follows if it ran only part of the time.

use serde::{Deserialize, Serialize};

/// A counter's count, and the nanoseconds for which it was meant to run and did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    pub enabled: u64,
    pub running: u64,
}

impl Tally {
    /// From the bytes that the kernel gave. It gives none for a counter that it could not place, which then never ran.
    #[cfg(any(target_os = "linux", test))]
    pub fn read(bytes: &[u8]) -> Tally {
        match bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect::<Vec<_>>()[..] {
            [count, enabled, running] => Tally { count, enabled, running },
            _ => Tally::default(),
        }
    }

    /// One event on two kinds of core. Both are meant to run throughout, and each runs while the work is on its cores.
    #[cfg(any(target_os = "linux", test))]
    pub fn beside(self, other: Tally) -> Tally {
        Tally {
            count: self.count + other.count,
            enabled: self.enabled.max(other.enabled),
            running: self.running + other.running,
        }
    }

    pub fn since(self, earlier: Tally) -> Tally {
        Tally {
            count: self.count.saturating_sub(earlier.count),
            enabled: self.enabled.saturating_sub(earlier.enabled),
            running: self.running.saturating_sub(earlier.running),
        }
    }

    /// How many times as long the counter was meant to run as it did.
    fn scale(self) -> f64 {
        self.enabled as f64 / self.running as f64
    }

    pub fn ran_throughout(self) -> bool {
        self.running > 0 && self.scale() <= 1.01
    }

    /// The count, scaled up if the counter had to share its register. `None` if it never ran.
    pub fn value(self) -> Option<f64> {
        (self.running > 0).then(|| self.count as f64 * if self.ran_throughout() { 1.0 } else { self.scale() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_scaled_by_the_time_that_no_unit_ran() {
        let tally = |count, running| Tally { count, enabled: 40, running };
        assert_eq!([40, 10, 0].map(|running| tally(100, running).value()), [Some(100.0), Some(400.0), None]);
        assert_eq!(tally(90, 30).beside(tally(10, 10)).value(), Some(100.0));
        assert_eq!(tally(90, 10).beside(tally(10, 10)).value(), Some(200.0));
    }

    #[test]
    fn a_short_read_is_a_counter_that_never_ran() {
        let bytes = [7u64, 5, 5].map(u64::to_ne_bytes).concat();
        assert_eq!(Tally::read(&bytes).value(), Some(7.0));
        assert!((0..bytes.len()).all(|length| Tally::read(&bytes[..length]).value().is_none()));
    }
}

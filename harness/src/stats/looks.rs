//! The planned looks, and how a run's error rate is shared out.
//!
//! Looking whenever one likes would turn 5% of wrong intervals into far more, so the counts are fixed here.

/// Blocks go in rounds of this many, in which every function starts once at each offset in a cache line.
pub const STRATA: usize = 4;

/// The block counts at which a row is judged. With fewer than the first, Yuen's far tails are too thin.
pub const LOOKS: [usize; 9] = [24, 36, 52, 76, 112, 164, 244, 360, 540];
pub const FIRST_LOOK: usize = LOOKS[0];

/// The counts of long blocks at which a row with a rare cost is judged.
pub const LONG_LOOKS: [usize; 5] = [8, 12, 18, 27, 40];

/// The last of `looks` that `count` has reached.
pub fn completed(looks: &[usize], count: usize) -> Option<usize> {
    looks.iter().copied().rfind(|look| *look <= count)
}

/// The two-sided probability that an interval misses the true change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Alpha(f64);

impl Alpha {
    /// For all intervals of one run together.
    pub const RUN: Alpha = Alpha(0.05);

    /// The rate for each of `parts` that share this one.
    pub fn shared(self, parts: usize) -> Alpha {
        Alpha(self.0 / parts.max(1) as f64)
    }

    /// A `share` of this rate, and the rest.
    pub fn split(self, share: f64) -> (Alpha, Alpha) {
        (Alpha(self.0 * share), Alpha(self.0 * (1.0 - share)))
    }

    /// The rate for each look at one row, and for each of the two errors that a look chooses from.
    pub(super) fn per_look(self) -> Alpha {
        self.shared(2 * LOOKS.len() + LONG_LOOKS.len())
    }

    pub(super) fn probability(self) -> f64 {
        self.0
    }
}

//! The planned looks, and how alpha is spent on them.
//!
//! Looking whenever one likes would turn 5% of wrong verdicts into far more, so the looks are fixed here, and each has
//! a share of alpha (a Bonferroni bound). Two kinds of error have 5% each:
//!
//! - A false alarm is a wrong `over` or a wrong direction. Any row can raise one, so the rows share its alpha.
//! - A false pass needs every row to be `within`, the guilty one included. So each row may use all of its alpha.

/// Blocks go in rounds of this many, in which every function starts once at each offset in a cache line.
pub const STRATA: usize = 4;

/// Every benchmark gets this many blocks before any gets more.
pub const EARLY_LOOK: usize = 8;
/// Looks before this one can show only a gross change.
pub const FIRST_FULL_LOOK: usize = 16;

/// The chance of a false pass in one run.
const FALSE_PASS: f64 = 0.05;

/// The blocks at each look, with its percentages of the two alphas: false alarms, then false passes.
///
/// Yuen's far tails are too thin on few blocks, so the first looks get little of the first.
const LOOKS: [(usize, f64, f64); 12] = [
    (4, 1.0, 1.0),
    (EARLY_LOOK, 2.0, 1.0),
    (FIRST_FULL_LOOK, 4.0, 18.0),
    (24, 13.0, 16.0),
    (36, 13.0, 13.0),
    (52, 11.0, 10.0),
    (76, 9.0, 8.0),
    (112, 8.0, 6.0),
    (164, 6.0, 5.0),
    (244, 5.0, 4.0),
    (360, 4.0, 3.0),
    (MOST_BLOCKS, 4.0, 2.0),
];
/// No row gets more.
pub const MOST_BLOCKS: usize = 540;
/// The percentages for one more look when the time is up or the row is narrow enough, so that no block is wasted.
const CLOSING_LOOK: (f64, f64) = (12.0, 13.0);

/// The counts of long blocks at which the rare costs are judged, each with its percentages of the false confirmations
/// and of the false passes.
const LONG_LOOKS: [(usize, f64, f64); 10] = [
    (1, 8.0, 32.0),
    (2, 8.0, 14.0),
    (3, 10.0, 9.0),
    (4, 12.0, 6.0),
    (6, 12.0, 6.0),
    (LONG_BLOCKS_TO_MEASURE, 10.0, 6.0),
    (12, 8.0, 5.0),
    (18, 6.0, 4.0),
    (27, 4.0, 4.0),
    (MOST_LONG_BLOCKS, 2.0, 4.0),
];
const CLOSING_LONG_LOOK: (f64, f64) = (20.0, 10.0);
/// With fewer long blocks than this, a rare cost can widen an interval, and cannot move it.
pub(super) const LONG_BLOCKS_TO_MEASURE: usize = 8;
pub(super) const MOST_LONG_BLOCKS: usize = 40;
/// The percentage of false alarms that long blocks may raise by themselves, over the six looks that can.
const LONG_ALARMS: f64 = 8.0;
const LONG_ALARM_LOOKS: f64 = 6.0;

/// The two-sided probability that an interval misses the true change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Alpha(pub f64);

impl Alpha {
    /// For all false alarms of one run together.
    pub const RUN: Alpha = Alpha(0.05);

    /// The alpha of each of `parts` that share this one.
    pub fn shared(self, parts: usize) -> Alpha {
        Alpha(self.0 / parts.max(1) as f64)
    }

    /// A `share` of this alpha, and the rest.
    pub fn split(self, share: f64) -> (Alpha, Alpha) {
        (Alpha(self.0 * share), Alpha(self.0 * (1.0 - share)))
    }
}

/// One look at a row: how many blocks it uses, and the alpha of its bounds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Look {
    pub blocks: usize,
    pub alarm: Alpha,
    /// Only the upper bound can pass a row, so this is twice the chance of that error.
    pub pass: Alpha,
}

impl Look {
    fn new(blocks: usize, (alarms, passes): (f64, f64), row: Alpha) -> Look {
        Look { blocks, alarm: Alpha(row.0 * alarms / 100.0), pass: Alpha(2.0 * FALSE_PASS * passes / 100.0) }
    }

    /// The last planned look that `blocks` have reached, for a row with this share of the false alarms.
    pub fn planned(blocks: usize, row: Alpha) -> Option<Look> {
        let (blocks, alarms, passes) = LOOKS.into_iter().rfind(|(at, ..)| *at <= blocks)?;
        Some(Look::new(blocks, (alarms, passes), row))
    }

    /// The look at all `blocks` once measuring has ended, if that is between planned looks.
    pub fn closing(blocks: usize, row: Alpha) -> Option<Look> {
        Look::planned(blocks, row).filter(|look| look.blocks < blocks).map(|_| Look::new(blocks, CLOSING_LOOK, row))
    }
}

/// One look at a row's long blocks.
#[derive(Clone, Copy, Debug)]
pub(super) struct LongLook {
    /// For an alarm that long blocks raise by themselves.
    pub alone: Look,
    /// For confirming an alarm of the short blocks. Either the short blocks' own change is harmless, and they are
    /// wrong, or it is not, and the long blocks are. A row is of one kind only, so each has all of its alpha (an
    /// intersection-union test). Only one bound can confirm, so this is twice the chance of that error.
    pub confirming: Look,
}

impl LongLook {
    fn new(blocks: usize, (confirmations, passes): (f64, f64), row: Alpha) -> LongLook {
        LongLook {
            alone: Look::new(blocks, (LONG_ALARMS / LONG_ALARM_LOOKS, passes), row),
            confirming: Look::new(blocks, (2.0 * confirmations, passes), row),
        }
    }

    /// The last planned look that these long `blocks` have reached.
    pub fn planned(blocks: usize, row: Alpha) -> Option<LongLook> {
        let (blocks, confirmations, passes) = LONG_LOOKS.into_iter().rfind(|(at, ..)| *at <= blocks)?;
        Some(LongLook::new(blocks, (confirmations, passes), row))
    }

    /// The look at all `blocks` once measuring has ended, if that is between planned looks.
    pub fn closing(blocks: usize, row: Alpha) -> Option<LongLook> {
        let is_between = LongLook::planned(blocks, row).is_some_and(|look| look.alone.blocks < blocks);
        is_between.then(|| LongLook::new(blocks, CLOSING_LONG_LOOK, row))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_looks_spend_all_of_each_alpha_and_no_more() {
        let measuring = LONG_LOOKS.iter().filter(|look| look.0 >= LONG_BLOCKS_TO_MEASURE).count();
        assert_eq!((measuring + 1) as f64, LONG_ALARM_LOOKS);
        let sums = |looks: &[(usize, f64, f64)], closing: (f64, f64)| {
            looks.iter().fold(closing, |sums, look| (sums.0 + look.1, sums.1 + look.2))
        };
        assert_eq!(sums(&LOOKS, CLOSING_LOOK), (100.0 - LONG_ALARMS, 100.0));
        assert_eq!(sums(&LONG_LOOKS, CLOSING_LONG_LOOK), (100.0, 100.0));
    }
}

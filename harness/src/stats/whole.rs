//! A row's whole change: the steady one, with what its long blocks add.

use flagcost_reports::model::{Caveat, Verdict};

use super::estimate::median;
use super::long_block::LongBlock;
use super::looks::LongLook;
use super::margins::Margins;
use super::rare::{Missed, Rare};
use super::steady::Steady;
use super::{Goal, Reading, Scale};

/// An excess this large is measured even if it leaves the verdict alone, as the change would be misreported.
const LARGE_EXCESS: f64 = 0.03;
/// A smaller one is always in the interval, and in the estimate if it is beyond noise. From this size on, it has a caveat.
const NOTABLE_EXCESS: f64 = 0.01;
/// The long blocks that a smaller excess needs to move the estimate. One or two can owe it to their processes.
const FEWEST_TO_AGREE: usize = 3;
/// A row passes with a large excess unmeasured only if its budget has room for this many more in every long block.
const UNSEEN_ALARMS: f64 = 2.0;

pub(super) struct Whole {
    pub off: f64,
    pub margins: Margins,
    /// The share of the value with the flag off that only long blocks show, and whether it has been measured.
    excess: f64,
    pub is_measured: bool,
    /// The excess of one long block, if it was large. Later ones that have none may only be lucky.
    alarm: Option<f64>,
    /// Whether such an excess, if it came more often than was seen, could take the row over its budget.
    alarm_matters: bool,
}

impl Whole {
    pub fn of(steady: Steady, blocks: &[&LongBlock], look: Option<LongLook>, goal: Goal) -> Whole {
        let Steady { scale, off, margins: steady } = steady;
        let Some(look) = look else {
            return Whole { off, margins: steady, excess: 0.0, is_measured: false, alarm: None, alarm_matters: false };
        };
        let to_share = |excess: f64| {
            if scale == Scale::Ratio { excess.exp_m1() } else { excess / off.abs().max(f64::MIN_POSITIVE) }
        };
        let is_over = |change: f64| {
            goal.verdict(&Reading::on_scale(scale, off, change, Some([change; 2]))) == Some(Verdict::Over)
        };
        let rare = Rare::of(blocks, look.confirming);
        let is_large = |part: Missed| to_share(part.margins.centre).abs() > LARGE_EXCESS;
        let is_sure = |part: Missed| part.is_beyond_noise && (is_large(part) || look.alone.blocks >= FEWEST_TO_AGREE);
        let parts = [(is_sure(rare.excess) || is_large(rare.excess), rare.excess), (is_sure(rare.late), rare.late)];
        let counted = || parts.iter().filter(|(counts, _)| *counts).map(|(_, part)| part.margins.centre);
        let centre = Margins::at(steady.centre + counted().sum::<f64>());
        let mut margins = centre.holding(sum(steady, &rare)).holding(steady);
        if rare.is_measured && counted().next().is_some() {
            margins = margins.or_nearer(centre.holding(sum(steady, &Rare::of(blocks, look.alone))));
        }
        // No row passes that a late cost, with all its error, could take over its budget.
        let worst = steady.plus(rare.excess.margins).plus(rare.late.margins);
        if is_over(worst.centre + worst.to_pass) {
            margins = margins.holding(Margins { to_pass: worst.centre + worst.to_pass - centre.centre, ..centre });
        }
        // A late cost can be too small to show against the start of its own block. The block then costs more than the
        // row's interval allows, which more long blocks either confirm or put down to one layout.
        let mut excess = margins.centre - steady.centre;
        if !is_over(margins.centre + margins.to_pass) && is_over(rare.least_change) {
            excess = rare.change.centre - steady.centre;
            margins = if rare.is_measured { Rare::of(blocks, look.alone).change } else { margins.holding(rare.change) };
        }
        // A change of means starts from a mean too.
        let to_mean = rare.is_measured && scale == Scale::Ratio && rare.off_ratio.is_normal();
        Whole {
            off: if to_mean { off * rare.off_ratio } else { off },
            margins,
            excess: to_share(excess),
            is_measured: rare.is_measured,
            alarm: (to_share(rare.largest.abs()) > LARGE_EXCESS).then(|| to_share(rare.largest)),
            alarm_matters: is_over(margins.centre + margins.to_pass + UNSEEN_ALARMS * rare.largest.abs()),
        }
    }

    pub fn at_least(self, margin: f64) -> Whole {
        Whole { margins: self.margins.at_least(margin), ..self }
    }

    /// Whether its excess calls for enough long blocks to measure it.
    pub fn is_suspected(&self) -> bool {
        !self.is_measured && (self.alarm.is_some() || self.excess.abs() > LARGE_EXCESS)
    }

    /// Whether its row must not pass until the excess is measured.
    pub fn withholds_pass(&self) -> bool {
        !self.is_measured && self.alarm.is_some() && self.alarm_matters
    }

    pub fn caveat(&self) -> Option<Caveat> {
        let caveat = if self.is_measured { Caveat::RareCost } else { Caveat::SuspectedRareCost };
        let notable = Some(self.excess).filter(|excess| excess.abs() > NOTABLE_EXCESS);
        notable.or(self.alarm.filter(|_| !self.is_measured)).map(caveat)
    }
}

/// The `steady` change with the excess and the late cost.
///
/// A late cost is nearly always 0, and rests on a start that is far noisier than the rest. So unless it is beyond that
/// noise, it widens the interval only by its face value, and only as far as the long blocks' own change bears it out.
fn sum(steady: Margins, rare: &Rare) -> Margins {
    let sum = steady.plus(rare.excess.margins);
    if rare.late.is_beyond_noise {
        return sum.plus(rare.late.margins);
    }
    let late = median(&[0.0, rare.late.margins.centre, rare.change.centre - sum.centre]);
    sum.holding(sum.plus(Margins::at(late)))
}

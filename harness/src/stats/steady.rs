//! The change that a row's short blocks show.

use flagcost_reports::model::Sides;
use serde::{Deserialize, Serialize};

use super::Scale;
use super::estimate::{Estimate, mean, median};
use super::looks::{FIRST_FULL_LOOK, Look};
use super::margins::Margins;

/// A program is not `within` on fewer runs a side. A cost in one run of ten escapes this many about once in seventy.
pub const FEWEST_RUNS: usize = 40;
/// A few blocks can agree by chance, as when all fall on one peak of two. So an early look takes the standard
/// deviation of a block to be at least this share of the value.
const EARLY_DEVIATION: f64 = 0.05;
/// A stratum is not calm if its blocks lie this far from the row's median on average, and this many times as far as
/// those of the calmest.
const UNCALM: (f64, f64) = (0.03, 4.0);

/// How a row's blocks were made and are to be compared.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Method {
    pub scale: Scale,
    pub centre: Centre,
    /// Block number `n` is in stratum `n % strata`.
    pub strata: usize,
    /// Whether the row needs a long block before it can be `within`.
    pub watched: bool,
    /// The smallest half-width of a ratio. Two processes are never alike beyond this, however many blocks agree.
    pub resolution: f64,
    /// How much larger than it reads the difference between the sides may be, as a share of it.
    #[serde(default)]
    pub dilution: f64,
}

/// What a row's estimate is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Centre {
    /// The trimmed mean of the blocks' ratios. Long blocks add what that leaves out.
    Trimmed,
    /// The mean of all runs, which is what the user of a whole program pays.
    Mean,
}

/// One block's value on each side.
#[derive(Clone, Copy, Debug)]
pub(super) struct BlockValue {
    pub number: usize,
    pub values: Sides<f64>,
    /// The mean of each launch's own value.
    pub of_launches: Sides<f64>,
    pub pairs: usize,
}

/// The value with the flag off, and the change on `scale`.
#[derive(Clone, Copy)]
pub(super) struct Steady {
    pub scale: Scale,
    pub off: f64,
    pub margins: Margins,
}

pub(super) fn means(pairs: &[Sides<f64>]) -> Sides<f64> {
    Sides::new(|side| mean(&pairs.iter().map(|pair| pair[side]).collect::<Vec<_>>()))
}

/// Values in the median ratio of one or more pairs.
///
/// Pairs that meet one state of the machine agree closely, and the rest scatter widely. The median finds the first kind
/// even where nearly half are of the second. Long blocks add what it leaves out.
pub(super) fn typical(pairs: &[Sides<f64>]) -> Sides<f64> {
    let off = median(&pairs.iter().map(|pair| pair.off).collect::<Vec<_>>());
    let change = median(&pairs.iter().map(|pair| Scale::Ratio.compare(*pair)).collect::<Vec<_>>());
    Sides { off, on: off * change.exp() }
}

impl Method {
    /// Trimming would drop the few blocks in which a sparse count is not 0.
    fn trims(&self, scale: Scale) -> bool {
        self.centre == Centre::Trimmed && scale == Scale::Ratio
    }

    /// One value a side for a block of one or more pairs.
    pub(super) fn summarise(&self, pairs: &[Sides<f64>]) -> Sides<f64> {
        if self.trims(self.scale.suited_to(pairs)) { typical(pairs) } else { means(pairs) }
    }

    /// The block with this `number`, whose launches each gave `in_launch` of its one or more `pairs`.
    pub(super) fn block(&self, number: usize, pairs: &[Sides<f64>], in_launch: usize) -> BlockValue {
        let launches: Vec<Sides<f64>> = pairs.chunks(in_launch).map(|launch| self.summarise(launch)).collect();
        BlockValue { number, values: self.summarise(pairs), of_launches: means(&launches), pairs: pairs.len() }
    }

    /// The estimate from one or more `blocks`. Without a `look` it has no margins.
    pub(super) fn estimate(&self, blocks: &[BlockValue], look: Option<Look>) -> Steady {
        // Where an offset's effect comes and goes, a median would jump between its two values.
        let is_calm = self.calm_strata(blocks).into_iter().all(|is_calm| is_calm);
        let values: Vec<_> =
            blocks.iter().map(|block| if is_calm { block.values } else { block.of_launches }).collect();
        let (scale, means) = (self.scale.suited_to(&values), means(&values));
        let trims = self.trims(scale);
        let change = |values: &Sides<f64>| match scale {
            // The mean of these is the log ratio of the means, and their spread is its error (the delta method).
            Scale::Ratio if !trims => scale.compare(means) + values.on / means.on - values.off / means.off,
            _ => scale.compare(*values),
        };
        let changes: Vec<f64> = values.iter().map(change).collect();
        let off = if trims { median(&values.iter().map(|values| values.off).collect::<Vec<_>>()) } else { means.off };
        let Some(look) = look else {
            return Steady { scale, off, margins: Margins::at(if trims { median(&changes) } else { mean(&changes) }) };
        };

        let mut strata = vec![Vec::new(); self.strata];
        blocks.iter().zip(&changes).for_each(|(block, change)| strata[block.number % self.strata].push(*change));
        if strata.iter().any(|stratum| stratum.len() < 3) {
            strata = vec![changes.clone()];
        }
        let margins = if blocks.len() < FIRST_FULL_LOOK {
            let least = EARLY_DEVIATION * if scale == Scale::Ratio { 1.0 } else { off.abs() };
            let estimate = Estimate::mean(&changes);
            Margins::of(Estimate { error: estimate.error.max(least / (blocks.len() as f64).sqrt()), ..estimate }, look)
        } else if trims {
            Margins::of(Estimate::balanced(&strata, look.alarm), look)
        } else {
            Margins::of_mean(Estimate::stratified(&strata, Estimate::mean), &changes, look)
        };
        let margins = margins.at_least(self.floor(scale));
        let undiluted = Margins { centre: self.undiluted(scale, margins.centre), ..margins };
        Steady { scale, off, margins: margins.holding(undiluted) }
    }

    /// The true change if one that reads as `change` was diluted as far as it may be.
    fn undiluted(&self, scale: Scale, change: f64) -> f64 {
        match scale {
            _ if self.dilution == 0.0 => change,
            Scale::Ratio => (change.abs().exp_m1() * (1.0 + self.dilution)).ln_1p().copysign(change),
            Scale::Difference => change * (1.0 + self.dilution),
        }
    }

    /// The finest precision that is worth waiting for. No number of blocks tells how far a change was diluted.
    pub(super) fn finest_precision(&self, Steady { scale, margins, .. }: Steady) -> f64 {
        match scale {
            Scale::Ratio => (self.undiluted(scale, margins.centre).exp() - margins.centre.exp()).abs(),
            Scale::Difference => 0.0,
        }
    }

    /// For each stratum, whether its offset leaves the change about alone. Where it does not, its effect comes and goes
    /// with the machine's state, which a long block would take for a late cost.
    pub(super) fn calm_strata(&self, blocks: &[BlockValue]) -> Vec<bool> {
        let values: Vec<Sides<f64>> = blocks.iter().map(|block| block.values).collect();
        if blocks.len() < FIRST_FULL_LOOK || !self.trims(self.scale.suited_to(&values)) {
            return vec![true];
        }
        let change = |block: &BlockValue| Scale::Ratio.compare(block.values);
        let centre = median(&blocks.iter().map(change).collect::<Vec<_>>());
        let distance = |stratum: usize| {
            let own = blocks.iter().filter(|block| block.number % self.strata == stratum);
            let distances: Vec<f64> = own.map(|block| (change(block) - centre).abs()).collect();
            if distances.is_empty() { f64::INFINITY } else { mean(&distances) }
        };
        let distances: Vec<f64> = (0..self.strata).map(distance).collect();
        let most = (distances.iter().copied().fold(f64::INFINITY, f64::min) * UNCALM.1).max(UNCALM.0);
        distances.iter().map(|distance| *distance <= most).collect()
    }

    /// The smallest margin on `scale`.
    pub(super) fn floor(&self, scale: Scale) -> f64 {
        if scale == Scale::Ratio { self.resolution } else { 0.0 }
    }
}

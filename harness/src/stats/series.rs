//! The decision rule: the blocks of one row go in; out come its reading, its verdict and what it still needs.

use flagcost_reports::model::{Sides, Verdict};

use super::estimate::{Estimate, mean, median};
use super::looks::{LONG_LOOKS, LOOKS, completed};
use super::{Alpha, Limit, Reading, Scale, rare};

/// An excess this large is followed up even if it leaves the verdict alone, as the change would be misreported.
const LARGE_EXCESS: f64 = 0.03;
/// A whole program can be clearly over while its cost is known only within a factor of ten. So it goes on until the
/// half-width is at most this share of the cost.
const WIDEST_SHARE_OF_COST: f64 = 0.25;
/// Once a long block has raised an alarm, it takes this many to clear it.
const LONG_BLOCKS_TO_CLEAR: usize = 3;

/// How a row's blocks were made and are to be compared.
#[derive(Clone, Copy, Debug)]
pub struct Method {
    pub scale: Scale,
    /// Block `i` is in stratum `i % strata`.
    pub strata: usize,
    /// Whether the row needs a long block before it can be `within`.
    pub watched: bool,
    /// The smallest half-width of a ratio. Two processes are never alike beyond this, however many blocks agree.
    pub resolution: f64,
}

/// What is asked of a row.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    pub limit: Option<Limit>,
    /// The largest half-width of the change.
    pub precision: Option<f64>,
    /// This row's share of the run's error rate.
    pub rate: Alpha,
}

/// What more a row needs to be settled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Need {
    pub blocks: bool,
    pub long_block: bool,
}

/// A limit of a row's reading.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caveat {
    /// Measuring stopped before the first look.
    NoLook,
    /// Measuring stopped before the long block.
    Unwatched,
    /// Long blocks showed this excess, but too few were run to measure it.
    Suspected(f64),
    /// The reading includes this excess, measured on long blocks.
    Rare(f64),
    /// The row is open; this many times its blocks should settle it.
    Open(f64),
}

/// A row as of its last completed look.
#[derive(Clone, Debug)]
pub struct Judged {
    pub reading: Reading,
    pub verdict: Option<Verdict>,
    pub need: Need,
    pub caveat: Option<Caveat>,
    /// How many blocks the reading rests on.
    pub blocks: usize,
}

/// The blocks of one row so far.
#[derive(Clone, Debug)]
pub struct Series {
    method: Method,
    blocks: Vec<Sides<f64>>,
    /// The pairs in one launch, which is all of the first block.
    pairs: usize,
    excesses: Vec<f64>,
    /// In each long block, the mean with the flag off over its median.
    off_excesses: Vec<f64>,
}

impl Series {
    pub fn new(method: Method) -> Series {
        Series { method, blocks: Vec::new(), pairs: 1, excesses: Vec::new(), off_excesses: Vec::new() }
    }

    pub fn blocks(&self) -> &[Sides<f64>] {
        &self.blocks
    }

    /// Adds a block of one or more pairs of batches.
    pub fn add_block(&mut self, pairs: &[Sides<f64>]) {
        let side = |side| pairs.iter().map(|pair| pair[side]).collect::<Vec<f64>>();
        if self.blocks.is_empty() {
            self.pairs = pairs.len();
        }
        self.blocks.push(match self.method.scale.suited_to(pairs) {
            Scale::Difference => Sides::new(|which| mean(&side(which))),
            Scale::Ratio => {
                let off = median(&pairs.iter().map(|pair| pair.off).collect::<Vec<_>>());
                let change = median(&pairs.iter().map(|pair| Scale::Ratio.compare(*pair)).collect::<Vec<_>>());
                Sides { off, on: off * change.exp() }
            }
        });
    }

    /// Adds a long block of one or more pairs of batches.
    pub fn add_long_block(&mut self, pairs: &[Sides<f64>]) {
        let scale = self.method.scale.suited_to(&self.blocks);
        let offs: Vec<f64> = pairs.iter().map(|pair| pair.off).collect();
        self.off_excesses.push(mean(&offs) / median(&offs));
        self.excesses.push(if scale.suited_to(pairs) == scale {
            rare::excess(scale, pairs, self.pairs)
        } else {
            let off = mean(&self.blocks.iter().map(|block| block.off).collect::<Vec<_>>());
            (rare::excess(Scale::Difference, pairs, self.pairs) / off).max(-0.99).ln_1p()
        });
    }

    /// Adds a long block of which only each side's median and mean are known.
    pub fn add_averages(&mut self, median: Sides<f64>, mean: Sides<f64>) {
        let scale = self.method.scale.suited_to(&self.blocks);
        let excess = scale.compare(mean) - scale.compare(median);
        self.off_excesses.push(mean.off / median.off);
        self.excesses.push(if excess.is_finite() { excess } else { 0.0 });
    }

    /// Judges a series of one or more blocks.
    pub fn judge(&self, goal: Goal) -> Judged {
        let look = completed(&LOOKS, self.blocks.len());
        let blocks = &self.blocks[..look.unwrap_or(self.blocks.len())];
        let scale = self.method.scale.suited_to(&self.blocks);
        let changes: Vec<f64> = blocks.iter().map(|block| scale.compare(*block)).collect();
        let offs: Vec<f64> = blocks.iter().map(|block| block.off).collect();
        let off = if scale == Scale::Ratio { median(&offs) } else { mean(&offs) };
        let judged = |reading: Reading, need, caveat| Judged {
            reading,
            verdict: goal.limit.map(|limit| reading.verdict(limit)),
            need,
            caveat,
            blocks: blocks.len(),
        };
        if look.is_none() {
            let need = Need { blocks: true, long_block: false };
            return judged(Reading::on_scale(scale, off, median(&changes), None), need, Some(Caveat::NoLook));
        }

        let rate = goal.rate.per_look();
        let steady = match scale {
            Scale::Ratio => Estimate::balanced(&changes, self.method.strata, rate),
            // Trimming would drop the few blocks in which a sparse count is not 0.
            Scale::Difference => Estimate::mean(&changes),
        };
        let floor = if scale == Scale::Ratio { self.method.resolution } else { 0.0 };
        let half_width = |estimate: Estimate| estimate.half_width(rate).max(floor);
        let read = |centre: f64, below: f64, above: f64| {
            Reading::on_scale(scale, off, centre, Some([centre - below, centre + above]))
        };
        let half = half_width(steady);
        let reading = read(steady.centre, half, half);
        let more_blocks = blocks.len() < LOOKS[LOOKS.len() - 1] && half > floor;
        let shortfall = goal.shortfall(&reading);
        let is_over = goal.limit.is_some_and(|limit| reading.verdict(limit) == Verdict::Over);
        let is_vague = is_over && !self.method.watched && half > steady.centre.abs() * WIDEST_SHARE_OF_COST;
        let need = Need { blocks: (shortfall.is_some() || is_vague) && more_blocks, long_block: false };

        if self.method.watched && self.excesses.is_empty() {
            let mut judged = judged(reading, Need { long_block: true, ..need }, Some(Caveat::Unwatched));
            judged.verdict = judged.verdict.map(|verdict| verdict.max(Verdict::Unclear));
            return judged;
        }
        let matters = |excess: f64| {
            let shifted = read(steady.centre + excess, half, half);
            let flips = goal.limit.is_some_and(|limit| {
                reading.verdict(limit) != Verdict::Unclear && shifted.verdict(limit) != reading.verdict(limit)
            });
            flips || (scale == Scale::Ratio && excess.abs() > LARGE_EXCESS)
        };
        let long_look = completed(&LONG_LOOKS, self.excesses.len());
        let excesses = &self.excesses[..long_look.unwrap_or(self.excesses.len())];
        let alarmed = match excesses {
            [] => false,
            [first, ..] if excesses.len() < LONG_BLOCKS_TO_CLEAR && matters(*first) => true,
            _ => matters(mean(excesses)),
        };
        if !alarmed {
            return judged(reading, need, shortfall.map(Caveat::Open));
        }
        let share = |excess: f64| {
            if scale == Scale::Ratio { excess.exp_m1() } else { excess / off.abs().max(f64::MIN_POSITIVE) }
        };
        if long_look.is_none() {
            let excess = mean(excesses);
            let widened = read(steady.centre, half - excess.min(0.0), half + excess.max(0.0));
            // A narrower interval may leave the excess harmless, and short blocks are the cheaper way there.
            let blocks = need.blocks || (more_blocks && half > excess.abs());
            return judged(widened, Need { blocks, long_block: true }, Some(Caveat::Suspected(share(excess))));
        }
        let rare = Estimate::mean(excesses);
        let total = steady.plus(rare);
        // The change is now one of means, so the value that it starts from is a mean too.
        let to_mean = Some(median(&self.off_excesses)).filter(|ratio| scale == Scale::Ratio && ratio.is_normal());
        let bounds = [total.centre - half_width(total), total.centre + half_width(total)];
        let reading = Reading::on_scale(scale, off * to_mean.unwrap_or(1.0), total.centre, Some(bounds));
        let open = goal.shortfall(&reading).is_some();
        let need = Need {
            blocks: open && more_blocks && steady.error * 2.0 > rare.error,
            long_block: open && excesses.len() < LONG_LOOKS[LONG_LOOKS.len() - 1] && rare.error * 2.0 >= steady.error,
        };
        judged(
            reading,
            need,
            Some(share(rare.centre))
                .filter(|share| share.abs() >= 0.005)
                .map(Caveat::Rare)
                .or(goal.shortfall(&reading).map(Caveat::Open)),
        )
    }
}

impl Goal {
    /// If `reading` does not meet this goal, how many times its blocks it would take.
    fn shortfall(&self, reading: &Reading) -> Option<f64> {
        let [low, high] = reading.bounds?;
        let half = (high - low) / 2.0;
        let for_verdict = self
            .limit
            .filter(|limit| reading.verdict(*limit) == Verdict::Unclear)
            .map(|limit| (reading.difference - reading.allowed(limit)).abs());
        let for_precision = self
            .precision
            .map(|precision| precision * reading.off.abs())
            .filter(|wanted| *wanted > 0.0 && half > *wanted);
        let wanted = for_verdict.into_iter().chain(for_precision).min_by(f64::total_cmp)?;
        Some((half / wanted).powi(2))
    }
}

//! The decision rule: the blocks of one row go in; out come its reading, its verdict and what it still needs.

use flagcost_reports::model::{Caveat, Sides, Verdict};

use super::looks::{FIRST_FULL_LOOK, Look, MOST_BLOCKS, MOST_LONG_BLOCKS};
use super::margins::Margins;
use super::rare::{LongBlock, Rare};
use super::steady::{BlockValue, Steady};
use super::{Centre, FEWEST_RUNS, Goal, Method, Reading, Scale};

/// An excess this large is measured even if it leaves the verdict alone, as the change would be misreported.
const LARGE_EXCESS: f64 = 0.03;
/// A smaller excess is in the reading all the same, and has no caveat.
const NOTABLE_EXCESS: f64 = 0.01;
/// A row can be clearly over while its cost is known only within a factor of ten. So it goes on until the half-width
/// is at most this share of the cost, unless the user has said how narrow is enough.
const WIDEST_SHARE_OF_COST: f64 = 0.25;

/// Until rare costs have had their chance to show, a saving must exceed this share to count. It is what one run in
/// ten at twice the time comes to.
const UNSEEN_COST: f64 = 0.1;

/// Short blocks are not worth having once the long ones leave this many times as much doubt.
const LONG_TO_SHORT: f64 = 1.5;

/// What more a row needs to be settled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Need {
    pub blocks: bool,
    pub long_block: bool,
}

/// How far a row is from being settled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    /// It lacks the blocks, the runs or the long block without which it cannot be `within`.
    Incomplete,
    /// Long blocks suggest a cost that is not measured yet.
    Suspect,
    /// This many times its blocks should meet its goal.
    Open(f64),
    /// It meets its goal. More blocks can only refine it.
    Decided,
}

/// A row as of one look.
#[derive(Clone, Debug)]
pub struct Judged {
    pub reading: Reading,
    pub verdict: Option<Verdict>,
    pub status: Status,
    pub need: Need,
    pub caveat: Option<Caveat>,
    /// How many blocks the reading rests on.
    pub blocks: usize,
}

/// The blocks of one row so far.
#[derive(Clone, Debug)]
pub struct Series {
    method: Method,
    blocks: Vec<BlockValue>,
    long_blocks: Vec<LongBlock>,
}

/// The steady change with what the long blocks add to it.
struct Whole {
    off: f64,
    margins: Margins,
    /// The share of the value with the flag off that only long blocks show, and whether it has been measured.
    excess: f64,
    is_measured: bool,
    /// Whether any one long block had a large excess. Later ones that have none may only be lucky.
    was_alarmed: bool,
}

impl Series {
    pub fn new(method: Method) -> Series {
        Series { method, blocks: Vec::new(), long_blocks: Vec::new() }
    }

    pub fn blocks(&self) -> impl ExactSizeIterator<Item = Sides<f64>> {
        self.blocks.iter().map(|block| block.values)
    }

    /// Adds the block with this number, of one or more pairs of batches.
    pub fn add_block(&mut self, number: usize, pairs: &[Sides<f64>]) {
        self.blocks.push(BlockValue { number, values: self.method.summarise(pairs), pairs: pairs.len() });
    }

    /// Adds a long block of one or more pairs of batches.
    pub fn add_long_block(&mut self, pairs: &[Sides<f64>]) {
        // The first block is one launch. Later ones may pool several.
        let short = self.blocks.first().map_or(1, |block| block.pairs);
        self.long_blocks.push(LongBlock::new(&self.method, self.scale(), pairs, short));
    }

    /// Adds a long block that followed a `start` of fine batches. The first `short` of those make a short block.
    pub fn add_long_block_after(&mut self, start: &[Sides<f64>], pairs: &[Sides<f64>], short: usize) {
        self.long_blocks.push(LongBlock::after_fine(self.scale(), start, pairs, short));
    }

    /// Adds a long block of which only each side's median and mean are known.
    pub fn add_averages(&mut self, median: Sides<f64>, mean: Sides<f64>) {
        self.long_blocks.push(LongBlock::of_averages(self.scale(), median, mean));
    }

    fn scale(&self) -> Scale {
        self.method.scale.suited_to(&self.blocks().collect::<Vec<_>>())
    }

    /// Judges one or more blocks at their last planned look. Only this may decide when to stop.
    pub fn judge(&self, goal: Goal) -> Judged {
        self.judge_at(Look::planned(self.blocks.len(), goal.alpha), goal)
    }

    /// Judges one or more blocks once measuring has ended. Both looks are paid for, so the more telling one counts.
    pub fn conclude(&self, goal: Goal) -> Judged {
        let planned = self.judge(goal);
        let Some(look) = Look::closing(self.blocks.len(), goal.alpha) else { return planned };
        let closing = self.judge_at(Some(look), goal);
        let vagueness = |judged: &Judged| {
            (judged.verdict == Some(Verdict::Unclear), judged.reading.bounds.map(|[low, high]| high - low))
        };
        if vagueness(&closing) < vagueness(&planned) { closing } else { planned }
    }

    fn judge_at(&self, look: Option<Look>, goal: Goal) -> Judged {
        let blocks = &self.blocks[..look.map_or(self.blocks.len(), |look| look.blocks)];
        let steady = self.method.estimate(blocks, look);
        let whole = self.with_long_blocks(steady, goal);
        let mut bounds = look.map(|_| whole.margins.bounds(goal.limit.is_some()));
        if let Some([_, high]) = bounds.as_mut().filter(|_| self.has_few_runs(blocks) || self.is_unwatched()) {
            let unseen = UNSEEN_COST * if steady.scale == Scale::Ratio { 1.0 } else { whole.off.abs() };
            *high = high.max((*high + unseen).min(0.0));
        }
        let reading = Reading::on_scale(steady.scale, whole.off, whole.margins.centre, bounds);
        let verdict = goal.verdict(&reading);
        let is_over = verdict == Some(Verdict::Over);

        let missing = self.missing(look, blocks, goal).filter(|missing| !is_over || *missing == Caveat::Unwatched);
        let shortfall = goal.shortfall(&reading);
        let is_suspected = !whole.is_measured
            && (whole.was_alarmed
                || whole.excess.abs() > LARGE_EXCESS
                || (whole.excess.abs() > NOTABLE_EXCESS && shortfall.is_some()));
        let status = match shortfall {
            _ if !is_over && (missing.is_some() || blocks.len() < FIRST_FULL_LOOK) => Status::Incomplete,
            _ if is_suspected => Status::Suspect,
            Some(times) => Status::Open(times),
            None => Status::Decided,
        };
        let is_vague = is_over
            && goal.precision.is_none()
            && whole.margins.half_width() > whole.margins.centre.abs() * WIDEST_SHARE_OF_COST;
        let is_under = goal.limit.is_some_and(|limit| reading.difference < reading.allowed(limit));
        let is_to_pass = is_under && verdict == Some(Verdict::Unclear);
        let narrower =
            if shortfall.is_some() || is_vague { self.to_narrow(steady, &whole, is_to_pass) } else { Need::default() };
        let lacks_blocks = blocks.len() < FIRST_FULL_LOOK || matches!(missing, Some(Caveat::FewRuns(_)));
        let is_in_doubt = missing.is_some() || (is_suspected && whole.was_alarmed);
        Judged {
            reading,
            verdict: verdict.map(|verdict| if is_in_doubt { verdict.max(Verdict::Unclear) } else { verdict }),
            status,
            need: Need {
                blocks: narrower.blocks || (lacks_blocks && !is_over),
                long_block: narrower.long_block || is_suspected || (self.is_unwatched() && (is_over || !lacks_blocks)),
            },
            caveat: missing.or(whole.caveat()),
            blocks: blocks.len(),
        }
    }

    fn is_unwatched(&self) -> bool {
        self.method.watched && self.long_blocks.is_empty()
    }

    fn has_few_runs(&self, blocks: &[BlockValue]) -> bool {
        self.method.centre == Centre::Mean && blocks.iter().map(|block| block.pairs).sum::<usize>() < FEWEST_RUNS
    }

    /// What the row lacks to be `within`, whatever its interval.
    fn missing(&self, look: Option<Look>, blocks: &[BlockValue], goal: Goal) -> Option<Caveat> {
        if look.is_none() {
            Some(Caveat::NoLook)
        } else if goal.limit.is_some() && self.has_few_runs(blocks) {
            Some(Caveat::FewRuns(FEWEST_RUNS))
        } else {
            self.is_unwatched().then_some(Caveat::Unwatched)
        }
    }

    fn with_long_blocks(&self, Steady { scale, off, margins: steady }: Steady, goal: Goal) -> Whole {
        let Some(look) = Look::long(self.long_blocks.len(), goal.alpha) else {
            return Whole { off, margins: steady, excess: 0.0, is_measured: false, was_alarmed: false };
        };
        let rare = Rare::of(&self.long_blocks, look);
        let mut margins = steady.plus(rare.excess).with_noisy(rare.beyond_fine, rare.is_beyond_noise);
        if !rare.is_measured {
            margins = margins.holding(steady);
        }
        // A late cost can be too small to show against the start of its own block. The block then costs more than the
        // row's interval allows, which more long blocks either confirm or put down to one layout.
        let is_over = |change: f64| {
            goal.verdict(&Reading::on_scale(scale, off, change, Some([change; 2]))) == Some(Verdict::Over)
        };
        let would_pass = !is_over(margins.centre + margins.to_pass);
        let mut excess = margins.centre - steady.centre;
        if would_pass && is_over(rare.least_change) {
            excess = rare.change.centre - steady.centre;
            margins = if rare.is_measured { rare.change } else { margins.holding(rare.change) };
        }
        let to_share = |excess: f64| {
            if scale == Scale::Ratio { excess.exp_m1() } else { excess / off.abs().max(f64::MIN_POSITIVE) }
        };
        // A change of means starts from a mean too.
        let to_mean = rare.is_measured && scale == Scale::Ratio && rare.off_ratio.is_normal();
        Whole {
            off: if to_mean { off * rare.off_ratio } else { off },
            margins: margins.at_least(self.method.floor(scale)),
            excess: to_share(excess),
            is_measured: rare.is_measured,
            was_alarmed: to_share(rare.largest) > LARGE_EXCESS,
        }
    }

    /// The kinds of block that would narrow the interval, or only its upper bound for a row that `is_to_pass`.
    fn to_narrow(&self, steady: Steady, whole: &Whole, is_to_pass: bool) -> Need {
        let unmeasured = if whole.is_measured { 0.0 } else { (whole.margins.centre - steady.margins.centre).abs() };
        let reach = |margins: Margins| if is_to_pass { margins.to_pass } else { margins.half_width() };
        let from_short = reach(steady.margins);
        let from_long = ((reach(whole.margins) + unmeasured).powi(2) - from_short.powi(2)).max(0.0).sqrt();
        let can_narrow = self.blocks.len() < MOST_BLOCKS && from_short > self.method.floor(steady.scale);
        Need {
            blocks: can_narrow && from_short * LONG_TO_SHORT > from_long,
            long_block: from_long > from_short && self.long_blocks.len() < MOST_LONG_BLOCKS,
        }
    }
}

impl Whole {
    fn caveat(&self) -> Option<Caveat> {
        let caveat = if self.is_measured { Caveat::RareCost } else { Caveat::SuspectedRareCost };
        (self.excess.abs() > NOTABLE_EXCESS || (self.was_alarmed && !self.is_measured)).then(|| caveat(self.excess))
    }
}

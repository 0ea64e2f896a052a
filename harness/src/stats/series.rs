//! The decision rule: the blocks of one row go in; out come its reading, its verdict and what it still needs.

use flagcost_reports::model::{Caveat, Sides, Verdict};

use super::long_block::{LongBlock, Stretch};
use super::looks::{FIRST_FULL_LOOK, LongLook, Look, MOST_BLOCKS, MOST_LONG_BLOCKS};
use super::margins::Bound;
use super::steady::{BlockValue, Steady};
use super::whole::Whole;
use super::{Centre, FEWEST_RUNS, Goal, Method, Reading, Scale};

/// A row can be clearly over while its cost is known only within a factor of ten. So it goes on until the half-width
/// is at most this share of the cost, unless the user has said how narrow is enough.
const WIDEST_SHARE_OF_COST: f64 = 0.25;

/// Until rare costs have had their chance to show, a saving must exceed this share to count. It is what one run in
/// ten at twice the time comes to.
const UNSEEN_COST: f64 = 0.1;

/// Roughly how many short blocks take as long as a long one.
const SHORT_PER_LONG: f64 = 12.0;
/// A kind of block is worth having while it narrows a row at least this share as quickly as the other kind.
const LEAST_SHARE_OF_GAIN: f64 = 0.67;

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
    /// Whether more blocks could change what it says, and not only how precisely.
    pub is_undecided: bool,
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
    /// Each with its number.
    long_blocks: Vec<(usize, LongBlock)>,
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
        self.blocks.push(self.method.block(number, pairs, self.pairs_in_launch().unwrap_or(pairs.len())));
    }

    /// The first block is one launch. Later ones may pool several.
    fn pairs_in_launch(&self) -> Option<usize> {
        self.blocks.first().map(|block| block.pairs)
    }

    /// Adds a long block of one or more pairs of batches.
    pub fn add_long_block(&mut self, number: usize, pairs: &[Sides<f64>]) {
        let short = self.pairs_in_launch().unwrap_or(1);
        self.long_blocks.push((number, LongBlock::new(&self.method, self.scale(), pairs, short)));
    }

    /// Adds a long block of one or more stretches of fine batches.
    pub fn add_stretches(&mut self, number: usize, stretches: &[Stretch]) {
        self.long_blocks.push((number, LongBlock::of_stretches(self.scale(), stretches)));
    }

    /// Adds a long block of which only each side's median and mean are known.
    pub fn add_averages(&mut self, number: usize, median: Sides<f64>, mean: Sides<f64>) {
        self.long_blocks.push((number, LongBlock::of_averages(self.scale(), median, mean)));
    }

    fn scale(&self) -> Scale {
        self.method.scale.suited_to(&self.blocks().collect::<Vec<_>>())
    }

    /// Judges one or more blocks while measuring goes on. Only this may decide when to stop.
    ///
    /// What a row says is settled at planned looks alone. One that then only lacks precision may stop between them. That
    /// moment depends on how wide its interval is and not on where it lies, so the closing look holds there too
    /// (Chow and Robbins' fixed-width interval).
    pub fn judge(&self, goal: Goal) -> Judged {
        let planned = self.at_planned_look(goal);
        if planned.is_undecided || !matches!(planned.status, Status::Open(_)) {
            return planned;
        }
        let closing = self.at_closing_look(goal);
        if closing.status == Status::Decided && closing.verdict == planned.verdict { closing } else { planned }
    }

    /// Judges one or more blocks once measuring has ended. Both looks are paid for, so the more telling one counts.
    pub fn conclude(&self, goal: Goal) -> Judged {
        let (planned, closing) = (self.at_planned_look(goal), self.at_closing_look(goal));
        let vagueness = |judged: &Judged| {
            (judged.verdict == Some(Verdict::Unclear), judged.reading.bounds.map(|[low, high]| high - low))
        };
        if vagueness(&closing) < vagueness(&planned) { closing } else { planned }
    }

    fn at_planned_look(&self, goal: Goal) -> Judged {
        let (short, long) = (self.blocks.len(), self.telling_long_blocks().len());
        self.judge_at(Look::planned(short, goal.alpha), LongLook::planned(long, goal.alpha), goal)
    }

    fn at_closing_look(&self, goal: Goal) -> Judged {
        let (short, long, alpha) = (self.blocks.len(), self.telling_long_blocks().len(), goal.alpha);
        let look = Look::closing(short, alpha).or(Look::planned(short, alpha));
        self.judge_at(look, LongLook::closing(long, alpha).or(LongLook::planned(long, alpha)), goal)
    }

    fn judge_at(&self, look: Option<Look>, long_look: Option<LongLook>, goal: Goal) -> Judged {
        let blocks = &self.blocks[..look.map_or(self.blocks.len(), |look| look.blocks)];
        let steady = self.method.estimate(blocks, look);
        let precision = goal.precision.map(|precision| precision.max(self.method.finest_precision(steady)));
        let goal = Goal { precision, ..goal };
        let whole =
            Whole::of(steady, &self.telling_long_blocks(), long_look, goal).at_least(self.method.floor(steady.scale));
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
        let is_suspected = whole.is_suspected();
        let status = match shortfall {
            _ if !is_over && (missing.is_some() || blocks.len() < FIRST_FULL_LOOK) => Status::Incomplete,
            _ if is_suspected => Status::Suspect,
            Some(times) => Status::Open(times),
            None => Status::Decided,
        };
        let is_vague = is_over
            && goal.precision.is_none()
            && whole.margins.half_width() > whole.margins.centre.abs() * WIDEST_SHARE_OF_COST;
        let undecided_by = goal.undecided_by(&reading);
        let narrower = if shortfall.is_some() || is_vague {
            self.to_narrow(steady, &whole, undecided_by)
        } else {
            Need::default()
        };
        let lacks_blocks = blocks.len() < FIRST_FULL_LOOK || matches!(missing, Some(Caveat::FewRuns(_)));
        let is_in_doubt = missing.is_some() || whole.withholds_pass();
        Judged {
            reading,
            verdict: verdict.map(|verdict| if is_in_doubt { verdict.max(Verdict::Unclear) } else { verdict }),
            status,
            is_undecided: undecided_by.is_some(),
            need: Need {
                blocks: narrower.blocks || (lacks_blocks && !is_over),
                long_block: narrower.long_block || is_suspected || (self.is_unwatched() && (is_over || !lacks_blocks)),
            },
            caveat: missing.or(whole.caveat()),
            blocks: blocks.len(),
        }
    }

    /// The long blocks in calm strata, or all if none is. Short blocks make that choice, so it cannot hide a rare cost.
    fn telling_long_blocks(&self) -> Vec<&LongBlock> {
        if self.long_blocks.is_empty() {
            return Vec::new();
        }
        let is_calm = self.method.calm_strata(&self.blocks);
        let is_calm = |number: usize| is_calm[number % is_calm.len()];
        let has_calm = self.long_blocks.iter().any(|(number, _)| is_calm(*number));
        self.long_blocks.iter().filter(|(number, _)| !has_calm || is_calm(*number)).map(|(_, block)| block).collect()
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

    /// The kinds of block that would narrow the interval soonest, or only the `bound` that matters.
    fn to_narrow(&self, steady: Steady, whole: &Whole, bound: Option<Bound>) -> Need {
        let unmeasured = if whole.is_measured { 0.0 } else { (whole.margins.centre - steady.margins.centre).abs() };
        let from_short = steady.margins.reach(bound).powi(2);
        let from_long = ((whole.margins.reach(bound) + unmeasured).powi(2) - from_short).max(0.0);
        // A squared margin falls as one over its blocks, so this is what more time for them would take off it.
        let by_short = from_short / self.blocks.len() as f64;
        let by_long = from_long / (self.long_blocks.len().max(1) as f64 * SHORT_PER_LONG);
        let has_short = self.blocks.len() < MOST_BLOCKS && from_short.sqrt() > self.method.floor(steady.scale);
        let has_long = self.long_blocks.len() < MOST_LONG_BLOCKS;
        // Where one kind is used up, the other goes on only while it leaves the larger part of the doubt.
        let is_worth = |gain: f64, other: f64| gain > other * LEAST_SHARE_OF_GAIN;
        Need {
            blocks: has_short && if has_long { is_worth(by_short, by_long) } else { is_worth(from_short, from_long) },
            long_block: has_long
                && if has_short { is_worth(by_long, by_short) } else { is_worth(from_long, from_short) },
        }
    }
}

//! The samples of one row, and the one quantity that they estimate: the ratio of mean costs over layouts and launches.

use std::collections::BTreeMap;

use flagcost_reports::model::{Caveat, Sides};

use crate::estimate::deviation;
use crate::method::means;
use crate::watch::{self, Launches};
use crate::{Alpha, Centre, Change, Estimate, FEWEST_BLOCKS, Looks, Method, Scale, Stretch, mean};

/// What blocks miss gets a caveat from this share of the value with the flag off.
const NOTABLE: f64 = 0.01;

/// The samples of one row so far.
#[derive(Clone, Debug)]
pub struct Series {
    method: Method,
    /// The launches of each block, by its number.
    blocks: BTreeMap<usize, Vec<Sides<f64>>>,
    watches: Vec<Vec<Stretch>>,
    /// Whether it may have a cost that no sample has had the chance to show.
    lacks_watch: bool,
}

/// What a series says of the change.
pub(crate) struct Summary {
    pub change: Change,
    pub rare_cost: Option<Caveat>,
    /// Whether the watches leave more doubt than the blocks do.
    pub is_watch_in_doubt: bool,
    /// The half-width, in the row's unit, that no number of blocks gets under.
    pub narrowest: f64,
    /// Whether the sides differ as they were measured, be that by the flag or by their layouts.
    pub shows_change: bool,
    /// The least difference that the layouts leave possible, however narrow the interval gets.
    pub beyond_layout: f64,
}

impl Series {
    /// A series without samples.
    pub fn new(method: Method) -> Series {
        Series { method, blocks: BTreeMap::new(), watches: Vec::new(), lacks_watch: method.centre == Centre::Trimmed }
    }

    /// Each block's mean on both sides.
    pub fn blocks(&self) -> impl ExactSizeIterator<Item = Sides<f64>> {
        self.blocks.values().map(|launches| means(launches))
    }

    pub(crate) fn launches(&self) -> usize {
        self.blocks.values().map(Vec::len).sum()
    }

    pub(crate) fn fewest_launches(&self) -> usize {
        self.method.fewest_launches
    }

    pub(crate) fn lacks_watch(&self) -> bool {
        self.lacks_watch
    }

    /// Adds one or more pairs to the block with this number.
    pub fn add_pairs(&mut self, block: usize, pairs: &[Sides<f64>]) {
        self.blocks.entry(block).or_default().extend(self.method.launches(pairs));
    }

    /// Adds a watch of one or more stretches. One that was cut short can show a cost, and cannot rule one out.
    pub fn add_watch(&mut self, stretches: Vec<Stretch>, is_whole: bool) {
        // Beside a whole watch, a shorter one would only water down a late cost.
        if is_whole && self.lacks_watch {
            self.watches.clear();
        }
        self.watches.extend((is_whole || self.lacks_watch).then_some(stretches));
        self.lacks_watch &= !is_whole;
    }

    /// Takes in that every batch of the benchmark is the same work, so that there is nothing for a watch to find.
    pub fn prove_steady(&mut self) {
        self.lacks_watch = false;
    }

    /// The change by one or more blocks, for a row with this share of the false alarms.
    pub(crate) fn summary(&self, alpha: Alpha, is_gated: bool) -> Summary {
        let blocks: Vec<Sides<f64>> = self.blocks().collect();
        let watched = self.watches.iter().flatten().flat_map(|stretch| [stretch.typical, stretch.mean]);
        let scale = self.method.scale.suited_to(&blocks).suited_to(&watched.collect::<Vec<_>>());
        let off = means(&blocks).off * if scale == Scale::Ratio { watch::untrimmed(&self.watches) } else { 1.0 };
        let parts = scale.parts(&blocks);
        // Blocks can all fall on one side of the truth by chance, and agree closely there if the noise has two peaks.
        let is_too_early = (blocks.len() as f64) < 1.0 - alpha.0.log2();
        let estimate = (!is_too_early && blocks.len() > 1).then(|| self.stratified(&parts, alpha));
        let Some(estimate) = estimate.filter(|estimate| estimate.half_width(alpha, Looks::Any).is_finite()) else {
            let change = Change::on_scale(scale, off, mean(&parts), None);
            return Summary {
                change,
                rare_cost: None,
                is_watch_in_doubt: false,
                narrowest: 0.0,
                shows_change: false,
                beyond_layout: change.difference,
            };
        };

        let floor = if scale == Scale::Ratio { self.method.resolution } else { 0.0 };
        let of_blocks = |alpha, sign| estimate.margin(alpha, Looks::Any, sign).max(floor);
        let missed = self.missed(scale, estimate.centre);
        let centre = estimate.centre + missed.map_or(0.0, |missed| missed.own.centre);
        let undiluted = self.method.undiluted(scale, centre) - centre;
        let bound = |alpha: Alpha, sign: f64| {
            let margin =
                missed.map_or(of_blocks(alpha, sign), |missed| missed.margin(of_blocks(alpha, sign), alpha, sign));
            let bound = centre + sign * (margin + (sign * undiluted).max(0.0));
            // Layout is allowed for towards zero. It is unlikely to cancel a cost so exactly that none shows.
            if sign * bound < 0.0 { self.method.beyond_layout(scale, bound) } else { bound }
        };
        let (low, high) = (bound(alpha, -1.0), bound(alpha, 1.0));
        // A gated row's interval ends at the bound that can pass it, unless that alone would show a saving.
        let end = if is_gated { bound(Alpha::to_pass(), 1.0).max(high.min(0.0)) } else { high };
        let in_unit = |change: f64| Change::on_scale(scale, off, change, None).difference;
        let beyond_layout = self.method.beyond_layout(scale, centre);
        Summary {
            change: Change::on_scale(scale, off, centre, Some([low, end])),
            rare_cost: missed.and_then(|missed| missed.caveat(in_unit(missed.own.centre) / off.abs(), alpha)),
            // Squared margins add up.
            is_watch_in_doubt: missed.is_some()
                && (high - low).powi(2) > 2.0 * (of_blocks(alpha, -1.0) + of_blocks(alpha, 1.0)).powi(2),
            narrowest: in_unit(centre.max(beyond_layout) + undiluted.abs() + 2.0 * floor)
                - in_unit(centre.min(beyond_layout)),
            shows_change: low >= 0.0 || high <= 0.0,
            beyond_layout: in_unit(beyond_layout),
        }
    }

    /// The mean of the blocks' `parts`. Offsets in a cache line cancel over a round, so their effect is no noise.
    fn stratified(&self, parts: &[f64], alpha: Alpha) -> Estimate {
        let mut strata = vec![Vec::new(); self.method.strata];
        self.blocks.keys().zip(parts).for_each(|(number, part)| strata[number % self.method.strata].push(*part));
        let plain = Estimate::mean(parts);
        if strata.iter().any(|stratum| stratum.len() < FEWEST_BLOCKS / strata.len()) {
            return plain;
        }
        // Each stratum costs degrees of freedom, which is not worth it where they are alike.
        let stratified = Estimate::average(&strata.iter().map(|stratum| Estimate::mean(stratum)).collect::<Vec<_>>());
        if stratified.half_width(alpha, Looks::Any) < plain.half_width(alpha, Looks::Any) { stratified } else { plain }
    }

    fn missed(&self, scale: Scale, centre: f64) -> Option<Missed> {
        let (count, launches) = (self.watches.len(), self.blocks.values().flatten().copied());
        if count == 0 {
            return None;
        }
        let deviation = deviation(&scale.parts(&launches.collect::<Vec<_>>()));
        let own = watch::missed(&self.watches, scale, Launches { centre, deviation });
        let with_luck = Estimate { error: own.error.hypot(deviation / (count as f64).sqrt()), ..own };
        Some(Missed { own, with_luck, share: count * (count + 1) })
    }
}

/// What blocks miss, by the watches.
#[derive(Clone, Copy)]
struct Missed {
    /// With the error that the watches show themselves.
    own: Estimate,
    /// With that by which launches differ too. A layout's luck can come and go during a watch, as neighbours do.
    with_luck: Estimate,
    /// Each watch is one more look, and gets a share of alpha. These shares add up to 1.
    share: usize,
}

impl Missed {
    /// The distance from the whole change to its upper bound, or to its lower one if `sign` is -1.
    ///
    /// A watch can always widen the interval of the blocks. It takes a bound past theirs only beyond all luck.
    fn margin(self, of_blocks: f64, alpha: Alpha, sign: f64) -> f64 {
        let with = |missed: Estimate| of_blocks.hypot(missed.margin(alpha.shared(self.share), Looks::One, sign));
        (of_blocks - sign * self.own.centre).min(with(self.with_luck)).max(with(self.own))
    }

    /// For a row of which blocks miss this `share`.
    fn caveat(self, share: f64, alpha: Alpha) -> Option<Caveat> {
        let is_sure = self.own.centre.abs() > self.with_luck.half_width(alpha.shared(self.share), Looks::One);
        let caveat = if is_sure { Caveat::RareCost } else { Caveat::SuspectedRareCost };
        (share.abs() > NOTABLE && share.is_finite()).then(|| caveat(share))
    }
}

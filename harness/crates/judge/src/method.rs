//! How a row's launches were made, and so what one value a side each of them comes to.

use flagcost_reports::model::{Metric, Noise, Sides};
use serde::{Deserialize, Serialize};

use crate::{FEWEST_LAUNCHES, Scale, mean, median};

/// No interval of a measured ratio is narrower than this on either side, since two processes are never more alike.
const RESOLUTION: f64 = 0.001;
/// What one layout can add to a time. A flag that adds only dead code has been seen to add 47%.
pub const LAYOUT_BIAS: f64 = 0.5;

/// How a row's samples were made and are to be compared. It is saved with each of them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Method {
    /// By ratio or by difference.
    pub scale: Scale,
    /// What a sample's pairs are.
    pub centre: Centre,
    /// Block number `n` is in stratum `n % strata`.
    pub strata: usize,
    /// The smallest half-width of a ratio.
    pub resolution: f64,
    /// How much larger than it reads the difference between the sides may be, as a share of it.
    #[serde(default)]
    pub dilution: f64,
    /// Whether each side keeps one layout, which may be all of a change up to [`LAYOUT_BIAS`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_layout_bias: bool,
    /// The launches a side without which the row does not pass.
    #[serde(default = "usual_launches")]
    pub fewest_launches: usize,
}

fn usual_launches() -> usize {
    FEWEST_LAUNCHES
}

/// What the pairs of a sample are, and so how they are summarised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Centre {
    /// Batches from the start of one launch. The machine's noise is trimmed from them, which would trim a rare cost too.
    /// So the benchmark must be steady, or watched.
    Trimmed,
    /// Whole runs, each a launch. Nothing is trimmed.
    Mean,
}

impl Method {
    /// For the rows of `metric`.
    pub fn new(metric: &Metric, centre: Centre, strata: usize, dilution: f64) -> Method {
        let scale = if metric.description().noise == Noise::Sparse { Scale::Difference } else { Scale::Ratio };
        let resolution = if matches!(metric, Metric::Figure(_)) { 0.0 } else { RESOLUTION };
        Method { scale, centre, strata, resolution, dilution, has_layout_bias: false, fewest_launches: FEWEST_LAUNCHES }
    }

    /// What is left of a `change` on `scale` if as much of it as can be is the layout's doing.
    pub(crate) fn beyond_layout(&self, scale: Scale, change: f64) -> f64 {
        let bias = if self.has_layout_bias && scale == Scale::Ratio { LAYOUT_BIAS.ln_1p() } else { 0.0 };
        change - change.clamp(-bias, bias)
    }

    /// The launches that one or more `pairs` stand for.
    pub(crate) fn launches(&self, pairs: &[Sides<f64>]) -> Vec<Sides<f64>> {
        match (self.centre, self.scale) {
            (Centre::Mean, _) => pairs.to_vec(),
            (Centre::Trimmed, Scale::Ratio) => vec![typical(pairs)],
            // Trimming would drop the few batches in which a sparse count is not 0.
            (Centre::Trimmed, Scale::Difference) => vec![means(pairs)],
        }
    }

    /// The true change on `scale`, if one that reads as `change` was diluted as far as it may be.
    pub(crate) fn undiluted(&self, scale: Scale, change: f64) -> f64 {
        match scale {
            _ if self.dilution == 0.0 => change,
            Scale::Ratio => (change.abs().exp_m1() * (1.0 + self.dilution)).ln_1p().copysign(change),
            Scale::Difference => change * (1.0 + self.dilution),
        }
    }
}

/// Each side's mean over one or more pairs.
pub(crate) fn means(pairs: &[Sides<f64>]) -> Sides<f64> {
    Sides::new(|side| mean(&pairs.iter().map(|pair| pair[side]).collect::<Vec<_>>()))
}

/// Values in the median ratio of one or more pairs, or their means if they have no ratio.
///
/// Pairs that meet one state of the machine agree closely, and the rest scatter widely. The median finds the first kind
/// even where nearly half are of the second.
pub(crate) fn typical(pairs: &[Sides<f64>]) -> Sides<f64> {
    if Scale::Ratio.suited_to(pairs) != Scale::Ratio {
        return means(pairs);
    }
    let off = median(&pairs.iter().map(|pair| pair.off).collect::<Vec<_>>());
    let change = median(&pairs.iter().map(|pair| Scale::Ratio.compare(*pair)).collect::<Vec<_>>());
    Sides { off, on: off * change.exp() }
}

//! Evens out the timer interrupts in a long block.
//!
//! In a virtual machine a tick takes tens of microseconds, and the side that it falls on is chance. That is most of the
//! noise in a long block's sums. But ticks keep to the clock, so the batches that met one are known from when they ran.
//! Each batch is charged for the ticks that are due to its length, in place of those that it met (a control variate).
//! That moves neither side's expected sum, so a tick that is misjudged adds noise and no bias.

use flagcost_reports::model::{Side, Sides};
use statrs::statistics::{Data, OrderStatistics};

use super::estimate::{Estimate, median};

/// The nanoseconds between ticks at the rates that kernels are built with. A guest meets its host's too.
const PERIODS: [f64; 4] = [1e6, 4e6, 1e9 / 300.0, 10e6];
/// A tick's place in its period is found to this many nanoseconds.
const STEP: f64 = 10e3;
/// A tick counts if it slows each side by this many standard errors, in at least this many batches.
const CLEARLY: f64 = 4.0;
const FEWEST_MET: usize = 12;
/// In the search, a pair counts for no more than this quantile of them, so that one stall cannot pose as a tick.
const LARGEST_COUNTED: f64 = 0.9;

/// When a batch ran, in nanoseconds from any one moment.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: f64,
    pub length: f64,
}

#[derive(Clone, Copy)]
struct Tick {
    period: f64,
    phase: f64,
}

impl Tick {
    /// How many fell in `span`.
    fn met(self, span: Span) -> f64 {
        let before = |time: f64| ((time - self.phase) / self.period).floor();
        before(span.start + span.length) - before(span.start)
    }

    /// The tick of this `period` that best explains the `surplus` of the side that is on, in each pair.
    fn likeliest(period: f64, spans: &[Sides<Span>], surplus: &[f64]) -> Tick {
        let sizes: Vec<f64> = surplus.iter().map(|surplus| surplus.abs()).collect();
        let largest = Data::new(sizes).quantile(LARGEST_COUNTED);
        let mut scores = vec![0.0; (period / STEP) as usize];
        let (steps, step) = (scores.len(), period / scores.len() as f64);
        for (pair, surplus) in spans.iter().zip(surplus) {
            for (span, sign) in [(pair.off, -1.0), (pair.on, 1.0)] {
                // Whole periods meet a tick wherever it is.
                let [first, end] =
                    [span.start, span.start + span.length % period].map(|at| (at / step).ceil() as usize);
                (first..end).for_each(|at| scores[at % steps] += sign * surplus.clamp(-largest, largest));
            }
        }
        let best = (0..steps).max_by(|a, b| f64::total_cmp(&scores[*a], &scores[*b])).unwrap_or(0);
        Tick { period, phase: best as f64 * step }
    }

    /// What it takes from either side. What only one side pays to the clock's beat is the flag's doing.
    fn cost(self, spans: &[Sides<Span>], surplus: &[f64]) -> Option<f64> {
        let paid_by = |side: Side| {
            let sign = if side == Side::On { 1.0 } else { -1.0 };
            let met_one_more = |pair: &Sides<Span>| self.met(pair[side]) == self.met(pair[side.other()]) + 1.0;
            let met = spans.iter().zip(surplus).filter(|(pair, _)| met_one_more(pair));
            let paid: Vec<f64> = met.map(|(_, surplus)| sign * surplus).collect();
            let paid = (paid.len() >= FEWEST_MET).then(|| Estimate::trimmed(&paid))?;
            (paid.centre > CLEARLY * paid.error).then_some(paid.centre)
        };
        Some(paid_by(Side::Off)?.min(paid_by(Side::On)?))
    }
}

/// The `times` of one or more pairs of batches, which ran in `spans`, with the luck of the ticks taken out.
pub fn evened(mut times: Vec<Sides<f64>>, spans: &[Sides<Span>]) -> Vec<Sides<f64>> {
    for period in PERIODS {
        let ratio = median(&times.iter().map(|pair| pair.on / pair.off).collect::<Vec<_>>());
        // The quicker side is the less likely to hold a tick, so it tells the machine's speed at that moment.
        let usual = |pair: &Sides<f64>| pair.off.min(pair.on / ratio) * (ratio - 1.0);
        let surplus: Vec<f64> = times.iter().map(|pair| pair.on - pair.off - usual(pair)).collect();
        let tick = Tick::likeliest(period, spans, &surplus);
        let Some(cost) = tick.cost(spans, &surplus) else { continue };
        let luck = |span: Span| cost * (tick.met(span) - span.length / period);
        let even: Vec<Sides<f64>> =
            times.iter().zip(spans).map(|(times, spans)| Sides::new(|side| times[side] - luck(spans[side]))).collect();
        // A batch that is mostly set-up can meet a tick outside its time, and have less time than a tick costs.
        if even.iter().all(|pair| pair.off > 0.0 && pair.on > 0.0) {
            times = even;
        }
    }
    times
}

#[cfg(test)]
mod tests {
    use super::super::estimate::{mean, squares};
    use super::*;

    const HOST: Tick = Tick { period: 1e6, phase: 777e3 };
    const GUEST: Tick = Tick { period: 4e6, phase: 0.0 };

    /// The change in the sums of a long block, as it ran and evened. `work` gives a batch's nanoseconds from its start.
    fn changes(seed: u64, ticks: &[Tick], work: impl Fn(Side, f64) -> f64) -> [f64; 2] {
        let (mut rng, mut now) = (fastrand::Rng::with_seed(seed), 0.0);
        let mut pair = || {
            let mut spans = Sides::new(|_| Span { start: 0.0, length: 0.0 });
            let leader = Side::BOTH[rng.usize(..2)];
            for side in [leader, leader.other()] {
                let mut span = Span { start: now, length: work(side, now) * (0.99 + 0.02 * rng.f64()) };
                span.length += ticks.iter().map(|tick| tick.met(span) * (20e3 + 10e3 * rng.f64())).sum::<f64>();
                now += span.length + 30e3 * rng.f64();
                spans[side] = span;
            }
            spans
        };
        let spans: Vec<Sides<Span>> = (0..2500).map(|_| pair()).collect();
        let times: Vec<Sides<f64>> = spans.iter().map(|pair| pair.map(|span| span.length)).collect();
        let change = |times: &[Sides<f64>]| {
            let sums = Sides::new(|side| times.iter().map(|pair| pair[side]).sum::<f64>());
            sums.on / sums.off - 1.0
        };
        [change(&times), change(&evened(times.clone(), &spans))]
    }

    /// The mean change and its standard deviation over many long blocks, as they ran and evened.
    fn summary(ticks: &[Tick], work: impl Fn(Side, f64) -> f64) -> [(f64, f64); 2] {
        let all: Vec<[f64; 2]> = (0..40).map(|seed| changes(seed, ticks, &work)).collect();
        [0, 1].map(|which| {
            let changes: Vec<f64> = all.iter().map(|both| both[which]).collect();
            (mean(&changes), (squares(&changes) / changes.len() as f64).sqrt())
        })
    }

    #[test]
    fn ticks_lose_most_of_their_noise_and_a_steady_cost_keeps_its_size() {
        for cost in [0.0, 0.02, 0.5] {
            let [(_, before), (change, after)] =
                summary(&[HOST, GUEST], |side, _| if side == Side::On { 100e3 * (1.0 + cost) } else { 100e3 });
            assert!((change - cost).abs() < 0.001 && after < before / 2.0, "{cost}: {change} ± {after}, {before}");
        }
    }

    #[test]
    fn a_cost_that_keeps_to_the_clock_stays_in_even_at_the_ticks_own_beat() {
        let flushes = |side, start| match side {
            Side::On => 100e3 + 80e3 * HOST.met(Span { start, length: 100e3 }),
            Side::Off => 100e3,
        };
        for ticks in [&[][..], &[HOST]] {
            let [(ran, _), (evened, _)] = summary(ticks, flushes);
            assert!(ran > 0.05 && (evened - ran).abs() < 0.003, "{ran} became {evened}");
        }
    }

    #[test]
    fn a_machine_without_ticks_is_left_alone() {
        let [ran, evened] = changes(1, &[], |_, _| 100e3);
        assert_eq!(ran, evened);
    }
}

//! The plots, drawn with plotters and coloured by the style sheet.
//!
//! A plot stretches to its box and holds no text. Its labels are HTML, so they keep their size on a phone.

use maud::{Markup, PreEscaped, html};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use crate::model::{Course, MemoryOverTime, Row, Sides, Unit};
use crate::numbers;
use crate::text::line;

const SIZE: (u32, u32) = (1000, 200);
const MOST_POINTS: usize = 120;

/// What a stroke means. Its colour is only a code, which `draw` turns into the class of that name.
#[derive(Clone, Copy)]
enum Ink {
    Zero = 1,
    Budget,
    Bar,
    Dot,
    Point,
    Off,
    On,
    Step,
}

const CLASSES: [(Ink, &str); 8] = [
    (Ink::Zero, "z"),
    (Ink::Budget, "b"),
    (Ink::Bar, "i"),
    (Ink::Dot, "d"),
    (Ink::Point, "p"),
    (Ink::Off, "off"),
    (Ink::On, "on"),
    (Ink::Step, "s"),
];

type Stroke = (Ink, Vec<(f64, f64)>);
type Area<'a> = DrawingArea<SVGBackend<'a>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// A range of values along one direction of a plot.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    low: f64,
    high: f64,
}

impl Axis {
    const UNIT: Axis = Axis { low: 0.0, high: 1.0 };

    /// The range of `values` with a margin, never empty.
    pub fn over(values: impl IntoIterator<Item = f64>) -> Axis {
        let finite = values.into_iter().filter(|value| value.is_finite()).map(|value| value.clamp(-1e100, 1e100));
        let (low, high) =
            finite.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| (low.min(value), high.max(value)));
        if low > high {
            return Axis::UNIT;
        }
        let margin = ((high - low) * 0.07).max(high.abs().max(1e-3) * 1e-3);
        Axis { low: low - margin, high: high + margin }
    }

    /// The axis of a forest. A few wild rows run off its edge, so that they do not flatten the rest.
    pub fn around(rows: &[&Row]) -> Axis {
        let bounds = |row: &&Row| row.interval.into_iter().flatten().chain(row.change).collect::<Vec<f64>>();
        let mut reach: Vec<f64> = rows.iter().flat_map(bounds).map(f64::abs).collect();
        reach.sort_by(f64::total_cmp);
        let most = (reach.get(reach.len() * 3 / 4).copied().unwrap_or(0.0) * 4.0).max(0.08);
        let values = rows.iter().flat_map(bounds).chain(rows.iter().filter_map(|row| row.budget));
        Axis::over(values.map(|value| value.clamp(-most, most)).chain([-0.005, 0.01]))
    }

    /// How far along the axis `value` lies, from 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }

    /// A few round changes on the axis, with their labels.
    pub fn ticks(&self) -> Vec<(f64, String)> {
        let round = RangedCoordf64::from(self.low..self.high).key_points(6);
        let decimals = usize::from(round.iter().any(|tick| ((tick * 100.0).round() - tick * 100.0).abs() > 0.01));
        round.into_iter().map(|tick| (tick, numbers::percent(tick, decimals))).collect()
    }
}

/// A dot is a stroke of no length with round caps, which stays round when the plot is stretched.
fn dot(ink: Ink, x: f64, y: f64) -> Stroke {
    (ink, vec![(x, y), (x, y)])
}

fn draw(x: Axis, y: Axis, strokes: Vec<Stroke>) -> Markup {
    let mut svg = String::new();
    {
        let pixels = (0..SIZE.0 as i32, SIZE.1 as i32..0);
        let root = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        let area: Area<'_> = root.apply_coord_spec(Cartesian2d::new(0.0..1.0, 0.0..1.0, pixels));
        for (ink, points) in strokes {
            let points: Vec<(f64, f64)> = points.into_iter().map(|(a, b)| (x.share(a), y.share(b))).collect();
            area.draw(&PathElement::new(points, RGBColor(0, 0, ink as u8))).expect("drawing to memory cannot fail");
        }
    }
    let mut body: String = svg.lines().filter(|text| text.starts_with("<polyline")).collect();
    for (ink, class) in CLASSES {
        let attributes = format!(r##"fill="none" opacity="1" stroke="#00000{}" stroke-width="1""##, ink as u8);
        body = body.replace(&attributes, &format!(r#"class="{class}""#));
    }
    html! { svg viewBox={ "0 0 " (SIZE.0) " " (SIZE.1) } preserveAspectRatio="none" aria-hidden="true" { (PreEscaped(body)) } }
}

/// One row of a forest.
pub(super) fn interval(row: &Row, axis: &Axis) -> Markup {
    let upright = |ink, x| (ink, vec![(x, 0.0), (x, 1.0)]);
    let mut strokes = vec![upright(Ink::Zero, 0.0)];
    strokes.extend(
        row.budget.filter(|budget| (axis.low..axis.high).contains(budget)).map(|budget| upright(Ink::Budget, budget)),
    );
    strokes.extend(row.interval.map(|[low, high]| (Ink::Bar, vec![(low, 0.5), (high, 0.5)])));
    strokes.extend(
        row.change.filter(|change| (axis.low..axis.high).contains(change)).map(|change| dot(Ink::Dot, change, 0.5)),
    );
    let [low, high] = row.interval.or(row.change.map(|change| [change; 2])).unwrap_or([0.0; 2]);
    let from_zero = row.change.is_none() && row.difference > 0.0;
    html! {
        (draw(*axis, Axis::UNIT, strokes))
        @if low < axis.low { i.beyond.left { "◀" } }
        @if high > axis.high || from_zero { i.beyond.right { "▶" } }
    }
}

/// A plot with the ends of its axes written beside it.
fn framed(plot: Markup, x: [String; 2], y: [String; 2]) -> Markup {
    html! {
        div.frame {
            div.y { span { (line(&y[1])) } span { (line(&y[0])) } }
            div.canvas { (plot) }
            div.x { span { (line(&x[0])) } span { (line(&x[1])) } }
        }
    }
}

/// The change in each block, in the order measured.
pub(super) fn changes(changes: &[f64], write: impl Fn(f64) -> String) -> Markup {
    let x = Axis::over([0.0, changes.len() as f64 - 1.0]);
    let y = Axis::over(changes.iter().copied().chain([0.0]));
    let thinned = changes.iter().enumerate().step_by(changes.len().div_ceil(MOST_POINTS).max(1));
    let mut strokes = vec![(Ink::Zero, vec![(x.low, 0.0), (x.high, 0.0)])];
    strokes.extend(thinned.map(|(index, change)| dot(Ink::Point, index as f64, *change)));
    framed(draw(x, y, strokes), ["first".into(), "last".into()], [y.low, y.high].map(write))
}

/// Each side's values as a smoothed density.
pub(super) fn distributions(blocks: &[[f64; 2]], unit: &Unit) -> Markup {
    const STEPS: usize = 60;
    let x = Axis::over(blocks.iter().flatten().copied());
    let bandwidth = (x.high - x.low) / 35.0;
    let curve = |side: usize| -> Vec<(f64, f64)> {
        let places = (0..=STEPS).map(|step| x.low + (x.high - x.low) * step as f64 / STEPS as f64);
        places
            .map(|at| (at, blocks.iter().map(|block| (-((block[side] - at) / bandwidth).powi(2) / 2.0).exp()).sum()))
            .collect()
    };
    let strokes = vec![(Ink::Off, curve(0)), (Ink::On, curve(1))];
    let y = Axis::over(strokes.iter().flat_map(|(_, points)| points).map(|point| point.1).chain([0.0]));
    framed(
        draw(x, y, strokes),
        [x.low, x.high].map(|value| numbers::amount(unit, value)),
        [String::new(), String::new()],
    )
}

/// Resident memory over time on both sides.
pub(super) fn memory(memory: &Sides<MemoryOverTime>) -> Markup {
    let all = || memory.off.iter().chain(&memory.on);
    let x = Axis { low: 0.0, ..Axis::over(all().map(|point| point[0]).chain([1e-3])) };
    let y = Axis { low: 0.0, ..Axis::over(all().map(|point| point[1]).chain([0.0, 1.0])) };
    let curve = |points: &MemoryOverTime| points.iter().map(|[seconds, bytes]| (*seconds, *bytes)).collect();
    let plot = draw(x, y, vec![(Ink::Off, curve(&memory.off)), (Ink::On, curve(&memory.on))]);
    framed(
        plot,
        ["0".into(), numbers::amount(&Unit::Nanoseconds, x.high * 1e9)],
        ["0".into(), numbers::amount(&Unit::Bytes, y.high)],
    )
}

/// A figure's values in the order that they were printed, on both sides.
pub(super) fn course(Course { values, unit, .. }: &Course) -> Markup {
    let x = Axis::over([0.0, 1.0]);
    let y = Axis::over(values.off.iter().chain(&values.on).copied());
    let curve = |values: &[f64]| {
        values.iter().enumerate().map(|(at, value)| (at as f64 / (values.len() - 1).max(1) as f64, *value)).collect()
    };
    let plot = draw(x, y, vec![(Ink::Off, curve(&values.off)), (Ink::On, curve(&values.on))]);
    framed(plot, ["first".into(), "last".into()], [y.low, y.high].map(|value| numbers::amount(unit, value)))
}

/// A row's cost at each revision, with whether it stepped there.
pub(super) fn trend(points: &[Option<(&Row, bool)>], revisions: &[&str]) -> Markup {
    let measured = || {
        points
            .iter()
            .zip(0..)
            .filter_map(|(point, at)| point.map(|(row, has_stepped)| (f64::from(at), row, has_stepped)))
    };
    let budget = measured().filter_map(|(_, row, _)| row.budget).last();
    let values = measured().flat_map(|(_, row, _)| row.interval.into_iter().flatten().chain(row.change));
    let (x, y) = (Axis::over([0.0, points.len() as f64 - 1.0]), Axis::over(values.chain(budget).chain([0.0])));
    let level = |ink, cost| (ink, vec![(x.low, cost), (x.high, cost)]);
    let mut strokes =
        vec![level(Ink::Zero, 0.0), (Ink::On, measured().filter_map(|(at, row, _)| Some((at, row.change?))).collect())];
    strokes.extend(budget.map(|budget| level(Ink::Budget, budget)));
    for (at, row, has_stepped) in measured() {
        strokes.extend(row.interval.map(|[low, high]| (Ink::Bar, vec![(at, low), (at, high)])));
        strokes.extend(row.change.map(|change| dot(if has_stepped { Ink::Step } else { Ink::Dot }, at, change)));
    }
    let ends = [revisions.first(), revisions.last()].map(|name| name.copied().unwrap_or_default().to_owned());
    framed(draw(x, y, strokes), ends, [y.low, y.high].map(|cost| numbers::percent(cost, 1)))
}

/// A variant of a sweep: its place in the ranking, and its changes in peak memory and time.
pub(super) struct Trade {
    pub place: usize,
    pub memory: f64,
    pub time: f64,
    pub time_interval: [f64; 2],
}

/// Time against peak memory, with each variant marked by its place.
pub(super) fn trades(trades: &[Trade]) -> Markup {
    let x = Axis::over(trades.iter().map(|trade| trade.memory));
    let y = Axis::over(trades.iter().flat_map(|trade| trade.time_interval));
    let mut strokes =
        vec![(Ink::Zero, vec![(x.low, 0.0), (x.high, 0.0)]), (Ink::Zero, vec![(0.0, y.low), (0.0, y.high)])];
    strokes
        .extend(trades.iter().map(|trade| (Ink::Bar, trade.time_interval.map(|time| (trade.memory, time)).to_vec())));
    let plot = html! {
        (draw(x, y, strokes))
        @for trade in trades {
            i.place style=(format!("left:{:.1}%;bottom:{:.1}%", x.share(trade.memory) * 100.0, y.share(trade.time) * 100.0)) { (trade.place) }
        }
    };
    let percents =
        |axis: Axis, what: &str| [axis.low, axis.high].map(|change| format!("{} {what}", numbers::percent(change, 0)));
    framed(plot, percents(x, "memory"), percents(y, "time"))
}

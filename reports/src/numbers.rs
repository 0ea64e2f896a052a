//! Writes numbers for people: one scale a row, and no more digits than the interval supports.

use crate::model::{Row, Unit};
use crate::text::{line, shortened};

/// A program's own unit is its user's text, and is repeated in every cell.
const LONGEST_UNIT: usize = 16;

/// A unit with the prefix that suits some magnitude.
#[derive(Clone, Copy)]
pub(crate) struct Scale<'a> {
    pub divisor: f64,
    pub suffix: &'a str,
}

impl<'a> Scale<'a> {
    pub fn of(unit: &'a Unit, magnitude: f64) -> Self {
        let steps: &[(f64, &str)] = match unit {
            Unit::Nanoseconds => &[(1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1.0, "ns")],
            Unit::Bytes => &[(1_073_741_824.0, "GiB"), (1_048_576.0, "MiB"), (1024.0, "KiB"), (1.0, "B")],
            Unit::Count if magnitude.abs() >= 1e7 => &[(1e9, "G"), (1e6, "M")],
            Unit::Count => &[(1.0, "")],
            Unit::Other(suffix) => return Scale { divisor: 1.0, suffix },
        };
        let step = steps.iter().find(|(divisor, _)| magnitude.abs() >= *divisor);
        let (divisor, suffix) = *step.unwrap_or(&steps[steps.len() - 1]);
        Scale { divisor, suffix }
    }

    fn write(self, value: f64, digits: i32) -> String {
        let scaled = value / self.divisor;
        let whole = scaled == 0.0 || (scaled.fract() == 0.0 && self.divisor == 1.0);
        let decimals = if whole { 0 } else { (digits - 1 - scaled.abs().log10().floor() as i32).clamp(0, 9) as usize };
        format!("{scaled:.decimals$} {}", shortened(&line(self.suffix), LONGEST_UNIT)).trim_end().to_owned()
    }
}

/// A value in the scale that suits it.
pub(crate) fn amount(unit: &Unit, value: f64) -> String {
    Scale::of(unit, value).write(value, 3)
}

/// A difference, with its sign.
pub(crate) fn difference(unit: &Unit, value: f64) -> String {
    // What is left of subtracting equal means has no digit to show.
    let value = if value.abs() < 1e-9 { 0.0 } else { value };
    let sign = if value > 0.0 { "+" } else { "" };
    format!("{sign}{}", Scale::of(unit, value).write(value, 2))
}

/// A row's off and on, in one scale.
pub(crate) fn off_and_on(row: &Row) -> [String; 2] {
    let smaller = if row.off == 0.0 || row.on == 0.0 { row.off.max(row.on) } else { row.off.min(row.on) };
    let scale = Scale::of(&row.unit, smaller);
    [row.off, row.on].map(|value| scale.write(value, 4))
}

/// A change as a signed percentage.
pub(crate) fn percent(change: f64, decimals: usize) -> String {
    let text = format!("{:+.decimals$}%", change * 100.0);
    if text.contains(|c: char| ('1'..='9').contains(&c)) { text } else { text[1..].to_owned() }
}

fn decimals(row: &Row) -> usize {
    let change = row.change.unwrap_or(0.0);
    match row.interval.map(|[low, high]| high - low) {
        Some(width) if width > 0.2 => 0,
        Some(width) if width < 0.005 && change.abs() < 0.1 => 2,
        _ => 1,
    }
}

/// A cost as the reader sees it. Where higher is better, a cost is a fall.
fn as_seen(row: &Row, cost: f64) -> f64 {
    if row.higher_is_better { 1.0 / (1.0 + cost).max(1e-9) - 1.0 } else { cost }
}

/// On less off.
pub(crate) fn row_difference(row: &Row) -> String {
    difference(&row.unit, if row.higher_is_better { -row.difference } else { row.difference })
}

/// A row's change.
pub(crate) fn change(row: &Row) -> String {
    match row.change {
        Some(change) => percent(as_seen(row, change), decimals(row)),
        None if row.difference == 0.0 => "none".into(),
        None if row.off == 0.0 => "from 0".into(),
        None => "to 0".into(),
    }
}

/// A row's change, or its difference where there is no ratio.
pub(crate) fn change_or_difference(row: &Row) -> String {
    if row.change.is_some() { change(row) } else { row_difference(row) }
}

/// A row's interval: relative, or in its unit where there is no ratio.
pub(crate) fn interval(row: &Row) -> String {
    let sign = if row.higher_is_better { -1.0 } else { 1.0 };
    let [low, high] = match (row.interval, row.difference_interval) {
        _ if row.exact => return "exact".into(),
        (Some(bounds), _) => bounds.map(|bound| percent(as_seen(row, bound), decimals(row))),
        (None, Some(bounds)) => bounds.map(|bound| difference(&row.unit, sign * bound)),
        (None, None) => return "unknown".into(),
    };
    if row.higher_is_better { format!("[{high}, {low}]") } else { format!("[{low}, {high}]") }
}

/// A row's budget as it was given, or as the fall that it allows; empty if there is none.
pub(crate) fn budget(row: &Row) -> String {
    match (row.absolute_budget, row.budget) {
        (Some(limit), _) if row.higher_is_better => difference(&row.unit, -limit),
        (Some(limit), _) => amount(&row.unit, limit),
        (None, Some(limit)) if row.higher_is_better => percent(as_seen(row, limit), 1),
        (None, Some(limit)) => format!("{}%", (limit * 1e8).round() / 1e6),
        (None, None) => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sides_share_the_smaller_ones_scale() {
        let row = Row { off: 980.25, on: 1204.5, ..Row::default() };
        assert_eq!(off_and_on(&row), ["980.2 ns", "1204 ns"]);
        assert_eq!(off_and_on(&Row { on: 2048.0, unit: Unit::Bytes, ..Row::default() }), ["0 KiB", "2.000 KiB"]);
        assert_eq!(difference(&Unit::Bytes, 8.0), "+8 B");
        assert_eq!(difference(&Unit::Nanoseconds, -1260.0), "-1.3 µs");
        assert_eq!(amount(&Unit::Count, 16385.0), "16385");
    }

    #[test]
    fn a_rate_that_fell_reads_as_a_fall() {
        let (change, interval) = (Some(8627.0 / 3691.0 - 1.0), Some([1.0, 1.5]));
        let row = Row {
            off: 8627.0,
            on: 3691.0,
            change,
            interval,
            difference: 4936.0,
            budget: Some(0.25),
            unit: Unit::Count,
            higher_is_better: true,
            ..Row::default()
        };
        assert_eq!(
            [super::change(&row), super::interval(&row), row_difference(&row), budget(&row)],
            ["-57%", "[-60%, -50%]", "-4936", "-20.0%"]
        );
    }

    #[test]
    fn a_change_has_the_digits_that_its_interval_supports() {
        let row = |interval| Row { change: Some(0.01234), interval: Some(interval), ..Row::default() };
        assert_eq!(change(&row([0.011, 0.013])), "+1.23%");
        assert_eq!(change(&row([0.0, 0.03])), "+1.2%");
        assert_eq!(change(&row([-0.2, 0.2])), "+1%");
        assert_eq!(percent(-0.00001, 1), "0.0%");
    }
}

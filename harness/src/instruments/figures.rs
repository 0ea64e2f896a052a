//! A program's own figures: the values that it prints under one name, in one unit.

use std::ops::Range;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use flagcost_reports::model::Unit;
use import::quantity;
use regex::Regex;

use crate::plan::figure::FigurePattern;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// What ends a text if the number after it began earlier: `1,`, `1e-`, `1:` or a minus sign.
static EARLIER_DIGITS: LazyLock<Regex> = LazyLock::new(|| regex(r"(\d[.,]?|\d[eE][+-]?|\b\d+:|(^|[\s=:(])-)$"));
/// What starts a text if the number before it goes on, as a time does in `m20s`.
static LATER_DIGITS: LazyLock<Regex> = LazyLock::new(|| regex(r"^([.,:]?|[eE][+-]?|(h|m|min) ?)\d"));
static LARGER_TIME: LazyLock<Regex> = LazyLock::new(|| regex(r"\d ?(h|m|min) ?$"));

#[derive(Debug, PartialEq)]
pub struct Figure {
    /// One for each time that it was printed.
    pub values: Vec<f64>,
    pub unit: Unit,
    pub higher_is_better: bool,
    /// What one in the last digit is worth, in the most finely printed value. 0 where the values are exact.
    pub step: f64,
}

impl Figure {
    /// Takes in the values that were printed `later`.
    pub fn extend(&mut self, later: Figure) -> Result<()> {
        ensure!(self.unit == later.unit, "its unit is not the one that it had before. Print it in one");
        self.values.extend(later.values);
        self.step = self.step.min(later.step);
        Ok(())
    }

    /// The figure that `pattern` has found in this `place` of a `line`.
    pub fn found(pattern: &FigurePattern, line: &str, place: Range<usize>) -> Result<Figure> {
        let (before, found, after) = (&line[..place.start], &line[place.clone()], &line[place.end..]);
        // A group of digits and points also takes the full stop of its sentence.
        let found = found.trim().trim_end_matches(['.', ',']);
        let (value, own_unit) = quantity::split(found).context("it is no plain number, such as 1234.5")?;
        // However a rate is spelled, its unit is one word.
        let rest = format!("{own_unit}{after}").replace(" per ", "/").replace(" / ", "/");
        let unit = rest.split_whitespace().next().unwrap_or_default().trim_end_matches(|c: char| !c.is_alphanumeric());
        // After a number, an M is a million more often than a minute.
        let time_in = |unit: &str| quantity::nanoseconds_in(unit).filter(|_| unit != "M");
        let (time, parts) = (time_in(unit), unit.split_once('/'));
        let is_rate = parts.is_some_and(|(_, per)| time_in(per).is_some());
        let is_cut = EARLIER_DIGITS.is_match(before)
            || LATER_DIGITS.is_match(&rest)
            || (time.is_some() && LARGER_TIME.is_match(before));
        ensure!(!is_cut, "the group holds only a part of a number");
        let amount = parts.map_or(unit, |(amount, _)| amount);
        let is_cost = time_in(amount).or(quantity::bytes_in(amount)).is_some();
        let higher_is_better = pattern.higher_is_better.or((is_rate || is_cost).then_some(is_rate)).context(
            "no unit says which way is better. End the pattern with ` higher-is-better` or ` lower-is-better`",
        )?;
        let (scale, unit) = match (time, quantity::bytes_in(unit)) {
            (Some(scale), _) => (scale, Unit::Nanoseconds),
            (_, Some(scale)) => (scale, Unit::Bytes),
            _ => (1.0, Unit::Other(if parts.is_some() { unit } else { own_unit }.to_owned())),
        };
        let digits = found[..found.len() - own_unit.len()].trim();
        let is_count = !digits.contains(['.', 'e', 'E']) && time.is_none() && !is_rate && scale == 1.0;
        let step = if is_count { 0.0 } else { quantity::step(digits) * scale };
        Ok(Figure { values: vec![value * scale], unit, higher_is_better, step })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pattern: &str, line: &str) -> Result<(f64, bool), String> {
        let pattern: FigurePattern = format!("a={pattern}").parse().unwrap();
        let place = pattern.pattern.captures(line).unwrap().get(1).unwrap().range();
        let figure = Figure::found(&pattern, line, place).map_err(|error| error.to_string())?;
        Ok((figure.values[0], figure.higher_is_better))
    }

    #[test]
    fn a_unit_or_the_user_says_which_way_is_better() {
        assert_eq!(read("([0-9.]+)", "50.0 tokens per second"), Ok((50.0, true)));
        assert_eq!(read("([0-9.]+ MB)", "5 MB / s"), Ok((5.0, true)));
        assert_eq!(read("([0-9.]+)", "2.5 ms per token"), Ok((2.5, false)));
        assert_eq!(read("([0-9.]+ ms)", "took 2 ms, 3 left"), Ok((2e6, false)));
        assert_eq!(read("([0-9.]+) higher-is-better", "60 fps"), Ok((60.0, true)));
        assert_eq!(read("loss (.*) lower-is-better", "loss 2e-2"), Ok((0.02, false)));
        assert!(read("([0-9.]+)", "60 fps").unwrap_err().contains("which way is better"));
    }

    #[test]
    fn a_part_of_a_number_is_refused() {
        for line in ["1,800.0 s", "2.000e-02 s", "1m20.00s", "1min 20s", "1:20.00 s", "at -3.0 s"] {
            for pattern in ["([0-9.]+)", "([0-9.]+) ?s"] {
                assert!(read(pattern, line).unwrap_err().contains("only a part"), "{pattern} in {line}");
            }
        }
    }
}

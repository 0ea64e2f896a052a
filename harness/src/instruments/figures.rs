//! A program's own figures: the values that it prints under one name, in one unit.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use flagcost_reports::model::Unit;
use import::quantity;

use crate::plan::figure::FigurePattern;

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
        let is_digit = |c: char| c.is_ascii_digit();
        let is_cut = before.trim_end_matches([',', '.']).ends_with(is_digit)
            || (own_unit.is_empty() && after.trim_start_matches([',', '.']).starts_with(is_digit));
        ensure!(!is_cut, "the group holds only a part of a number");
        let next_word = after.split_whitespace().next().unwrap_or_default();
        let unit =
            if own_unit.is_empty() { next_word.trim_end_matches(|c: char| !c.is_alphanumeric()) } else { own_unit };
        // After a number, an M is a million more often than a minute.
        let time = quantity::nanoseconds_in(unit).filter(|_| unit != "M");
        let is_rate = unit.rsplit_once('/').is_some_and(|(_, per)| quantity::nanoseconds_in(per).is_some());
        let (scale, unit) = match (time, quantity::bytes_in(unit)) {
            (Some(scale), _) => (scale, Unit::Nanoseconds),
            (_, Some(scale)) => (scale, Unit::Bytes),
            _ => (1.0, Unit::Other(if is_rate || unit.contains('/') { unit } else { own_unit }.to_owned())),
        };
        let digits = found[..found.len() - own_unit.len()].trim();
        let is_count = !digits.contains(['.', 'e', 'E']) && time.is_none() && !is_rate && scale == 1.0;
        let step = if is_count { 0.0 } else { quantity::step(digits) * scale };
        Ok(Figure { values: vec![value * scale], unit, higher_is_better: pattern.higher_is_better || is_rate, step })
    }
}

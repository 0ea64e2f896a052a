//! A table of text, which each report draws in its own way.

use crate::model::{Direction, Outcome, Row};

/// What a line or a cell means, for its colour. Its words say the same, so colour is never the only sign.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Tone {
    Over,
    Error,
    Unclear,
    Saves,
    Costs,
    Within,
    #[default]
    Quiet,
}

impl Tone {
    pub fn of(row: &Row) -> Tone {
        match (row.verdict.map(Outcome::from), row.direction) {
            (Some(Outcome::Over), _) => Tone::Over,
            (Some(Outcome::Unclear), _) => Tone::Unclear,
            (_, Direction::Saves) => Tone::Saves,
            (_, Direction::Costs) => Tone::Costs,
            (Some(_), Direction::None) => Tone::Within,
            (None, Direction::None) => Tone::Quiet,
        }
    }

    pub fn class(self) -> &'static str {
        self.into()
    }
}

impl From<Outcome> for Tone {
    fn from(outcome: Outcome) -> Tone {
        match outcome {
            Outcome::Within => Tone::Within,
            Outcome::Unclear => Tone::Unclear,
            Outcome::Over => Tone::Over,
            Outcome::Error => Tone::Error,
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Cell {
    pub text: String,
    pub tone: Tone,
}

impl From<String> for Cell {
    fn from(text: String) -> Cell {
        Cell { text, tone: Tone::Quiet }
    }
}

#[derive(Clone)]
pub(crate) struct Column {
    pub heading: String,
    /// Numbers are flush right, and text flush left.
    pub is_numeric: bool,
}

impl Column {
    pub fn text(heading: &str) -> Column {
        Column { heading: heading.to_owned(), is_numeric: false }
    }

    pub fn numeric(heading: &str) -> Column {
        Column { heading: heading.to_owned(), is_numeric: true }
    }
}

#[derive(Default)]
pub(crate) struct Grid {
    pub columns: Vec<Column>,
    pub lines: Vec<Vec<Cell>>,
}

impl Grid {
    /// A grid without the columns in which no line has anything.
    pub fn new(columns: Vec<Column>, lines: Vec<Vec<Cell>>) -> Grid {
        let is_used: Vec<bool> =
            (0..columns.len()).map(|at| lines.iter().any(|line| !line[at].text.is_empty())).collect();
        fn used<T>(items: Vec<T>, is_used: &[bool]) -> Vec<T> {
            items.into_iter().zip(is_used).filter(|(_, is_used)| **is_used).map(|(item, _)| item).collect()
        }
        Grid { columns: used(columns, &is_used), lines: lines.into_iter().map(|line| used(line, &is_used)).collect() }
    }
}

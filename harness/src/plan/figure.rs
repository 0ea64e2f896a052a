//! `--figure NAME=REGEX`: a figure that is to be found in a program's own output.

use std::str::FromStr;

use regex::Regex;
use serde::Serialize;

use super::options;

#[derive(Clone, Debug, Serialize)]
pub struct FigurePattern {
    pub name: String,
    /// Its one group is the value.
    #[serde(serialize_with = "crate::executable::as_text")]
    pub pattern: Regex,
    /// `None` leaves it to the unit.
    pub higher_is_better: Option<bool>,
}

impl FromStr for FigurePattern {
    type Err = String;

    fn from_str(text: &str) -> Result<FigurePattern, String> {
        let example = "such as 'epoch=took ([0-9.]+ ms)'";
        let (name, pattern) = text.split_once('=').unwrap_or_default();
        let name = name.trim().trim_start_matches("figure:");
        if name.is_empty() || name.contains(['(', ',']) {
            return Err(format!("`{text}` does not name a figure; write NAME=REGEX, {example}"));
        }
        let (pattern, higher_is_better) = match pattern.rsplit_once(' ') {
            Some((pattern, "higher-is-better")) => (pattern, Some(true)),
            Some((pattern, "lower-is-better")) => (pattern, Some(false)),
            _ => (pattern, None),
        };
        let pattern = options::pattern(pattern)?;
        if pattern.captures_len() != 2 {
            return Err(format!(
                "`{pattern}` must have one group, around the number, {example}. Write any other as (?:...)"
            ));
        }
        Ok(FigurePattern { name: name.to_owned(), pattern, higher_is_better })
    }
}

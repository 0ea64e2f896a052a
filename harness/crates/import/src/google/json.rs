//! Google Benchmark's JSON.

use std::collections::HashMap;
use std::fmt;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Run;
use crate::quantity;

#[derive(Deserialize)]
struct Export {
    benchmarks: Vec<Fields>,
}

/// A run's fields. Its counters follow its own and may have the same names, so the first of a name is kept.
struct Fields(HashMap<String, Value>);

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Fields, D::Error> {
        from.deserialize_map(Fields(HashMap::new()))
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Fields;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a run of a benchmark")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Fields, A::Error> {
        while let Some((name, value)) = fields.next_entry()? {
            self.0.entry(name).or_insert(value);
        }
        Ok(self)
    }
}

fn run(Fields(fields): &Fields) -> Option<Run> {
    let text = |name: &str| Some(fields.get(name)?.as_str()?.to_owned());
    let number = |name: &str| fields.get(name)?.as_f64();
    let time = |name: &str| Some(number(name)? * quantity::nanoseconds_in(&text("time_unit")?)?);
    Some(Run {
        name: text("run_name").or_else(|| text("name"))?,
        place: ["family_index", "per_family_instance_index"].map(|name| number(name).unwrap_or(0.0) as usize),
        aggregate: text("aggregate_name"),
        error: text("error_message"),
        skipped: text("skip_message"),
        iterations: number("iterations"),
        real_time: time("real_time"),
        cpu_time: time("cpu_time"),
        step: 0.0,
    })
}

pub fn runs(text: &str) -> Result<Vec<Run>> {
    // It writes NaN and Infinity, and groups digits if the program's locale does. None of that is JSON.
    static ODD_NUMBER: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(
            r#"(?m)^(\s*"[^"\n]*": )(?:-?(?:NaN|Infinity|nan|inf)|(-?\d{1,3}(?:[,.'\u{202f}\u{a0} ]\d{3})+))(,?)$"#,
        )
    });
    let text = ODD_NUMBER.as_ref().map_err(Clone::clone)?.replace_all(text, |found: &regex::Captures<'_>| {
        let number = found
            .get(2)
            .map_or("null".into(), |number| number.as_str().replace(|c: char| !c.is_ascii_digit() && c != '-', ""));
        // A time such as 1.500 has a fraction, and is left alone.
        let is_time = found[1].contains("_time") && found.get(2).is_some();
        if is_time { found[0].to_owned() } else { format!("{}{number}{}", &found[1], &found[3]) }
    });
    let unknown = "it is not what Google Benchmark writes, or it was cut short";
    let Export { benchmarks } = serde_json::from_str(&text).context(unknown)?;
    benchmarks.iter().map(|fields| run(fields).context(unknown)).collect()
}

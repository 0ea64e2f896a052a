//! The form of flagcost.toml. A value is checked as it is read, so that an error points at its line.

use std::collections::BTreeMap;

use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use serde_untagged::UntaggedEnumVisitor;
use toml::Spanned;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct File {
    pub defaults: Option<Spanned<Entry>>,
    #[serde(default, alias = "flags")]
    pub flag: Vec<Spanned<Entry>>,
    #[serde(default, alias = "programs")]
    pub program: Vec<Spanned<ProgramEntry>>,
    #[serde(default, alias = "budgets")]
    pub budget: Vec<BudgetEntry>,
    #[serde(default, alias = "never_together")]
    pub never_together: Vec<Vec<String>>,
}

/// `[defaults]`, or one `[[flag]]`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", default)]
pub struct Entry {
    pub name: Option<String>,
    pub feature: Option<String>,
    pub cfg: Option<Value>,
    pub env: Option<Value>,
    pub preload: Option<Value>,
    pub rustflags: Option<Spanned<List<String>>>,
    #[serde(alias = "cargo_config")]
    pub cargo_config: Option<Spanned<List<String>>>,
    pub values: Option<Spanned<List<Text>>>,
    pub build: Option<String>,
    pub run: Option<String>,
    pub serve: Option<Spanned<String>>,
    pub load: Option<Spanned<String>>,
    pub ready: Option<Spanned<String>>,
    pub prepare: Option<String>,

    #[serde(alias = "manifest_path")]
    pub manifest_path: Option<String>,
    pub package: Option<String>,
    pub features: Option<List<String>>,
    #[serde(alias = "no_default_features")]
    pub no_default_features: Option<bool>,
    pub profile: Option<String>,
    #[serde(alias = "codegen_units")]
    pub codegen_units: Option<std::num::NonZeroU32>,
    pub locked: Option<bool>,
    pub offline: Option<bool>,
    pub environment: BTreeMap<String, Text>,

    #[serde(alias = "bench")]
    pub benches: Option<List<String>>,
    pub programs: Option<Spanned<List<String>>>,
    pub filter: Option<Value>,
    #[serde(alias = "pairs")]
    pub pair: Option<Spanned<List<String>>>,
    #[serde(alias = "figures")]
    pub figure: Option<Spanned<List<String>>>,
    pub harness: Option<Value>,
    pub turns: Option<crate::plan::Turns>,

    pub metrics: Option<Spanned<List<String>>>,
    /// As on the command line: `[METRIC=]LIMIT`.
    pub budget: Option<Spanned<List<Text>>>,
    pub precision: Option<Value>,
    #[serde(alias = "time_limit")]
    pub time_limit: Option<Value>,
    pub watch: Option<Value>,
    pub timeout: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProgramEntry {
    pub name: Option<String>,
    pub bin: Option<String>,
    pub example: Option<String>,
    pub run: Option<String>,
    pub serve: Option<Spanned<String>>,
    pub load: Option<Spanned<String>>,
    pub ready: Option<Spanned<String>>,
    pub prepare: Option<String>,
    #[serde(default)]
    pub args: Vec<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BudgetEntry {
    pub metric: Option<Value>,
    pub benchmark: Option<Value>,
    pub flag: Option<Spanned<List<String>>>,
    pub limit: Value,
    pub precision: Option<Value>,
}

/// A value that is checked further, with its place in the file.
pub type Value = Spanned<Text>;

/// A string, or a number or boolean written without quotes.
#[derive(Clone)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Text, D::Error> {
        match toml::Value::deserialize(from)? {
            toml::Value::String(text) => Ok(Text(text)),
            toml::Value::Array(_) | toml::Value::Table(_) => Err(de::Error::custom("expected one value, in quotes")),
            other => Ok(Text(other.to_string())),
        }
    }
}

/// A list, or one string in place of a list of one.
pub struct List<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<List<T>, D::Error> {
        UntaggedEnumVisitor::new()
            .expecting("a string in quotes, or a list of them")
            .string(|text| T::deserialize(text.into_deserializer()).map(|one| vec![one]))
            .seq(|items| items.deserialize())
            .deserialize(from)
            .map(List)
    }
}

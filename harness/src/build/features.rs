//! Turns "this feature on, that one off" into cargo's feature options, dropping no more than it must.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

/// A package's features, each with what it turns on.
pub type Table = BTreeMap<String, Vec<String>>;

/// Cargo's feature options.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selection {
    pub no_default: bool,
    pub features: BTreeSet<String>,
}

impl Selection {
    pub fn arguments(&self) -> Vec<String> {
        let mut arguments = Vec::from_iter(self.no_default.then(|| "--no-default-features".to_owned()));
        if !self.features.is_empty() {
            arguments.extend(["--features".to_owned(), Vec::from_iter(self.features.iter().cloned()).join(",")]);
        }
        arguments
    }
}

/// Whether turning on `entry` turns on `feature`.
pub fn implies(table: &Table, entry: &str, feature: &str) -> bool {
    let mut seen = BTreeSet::new();
    let mut open = vec![entry];
    while let Some(entry) = open.pop() {
        if entry == feature || entry.replacen("?/", "/", 1) == feature {
            return true;
        }
        if seen.insert(entry) {
            open.extend(table.get(entry).into_iter().flatten().map(String::as_str));
            // `dependency/feature` also turns on the feature that is named after the dependency.
            open.extend(
                entry.split_once('/').map(|(dependency, _)| dependency).filter(|name| table.contains_key(*name)),
            );
        }
    }
    false
}

/// The user's own `requested` features with the `switched` ones on or off.
pub fn select(table: &Table, requested: &Selection, switched: &BTreeMap<String, bool>) -> Result<Selection> {
    let with = |state: bool| switched.iter().filter(move |(_, on)| **on == state).map(|(name, _)| name);
    let mut selection = requested.clone();
    selection.features.extend(with(true).cloned());
    for feature in with(false) {
        if let Some(cause) = selection.features.iter().find(|entry| implies(table, entry, feature)) {
            let how = if cause == feature { "it is".to_owned() } else { format!("`{cause}` turns it on, and is") };
            bail!(
                "`{feature}` would be on in both builds: {how} among the requested features. Leave `{cause}` out of them"
            );
        }
    }
    let is_dropped = |entry: &str| with(false).any(|feature| implies(table, entry, feature));
    if selection.no_default || !is_dropped("default") {
        return Ok(selection);
    }
    selection.no_default = true;
    let mut seen = BTreeSet::new();
    let mut open = vec!["default"];
    while let Some(entry) = open.pop() {
        if !is_dropped(entry) {
            // `dep:name` cannot be asked for on the command line.
            selection.features.extend((!entry.starts_with("dep:")).then(|| entry.to_owned()));
        } else if !with(false).any(|feature| feature == entry) && seen.insert(entry) {
            open.extend(table.get(entry).into_iter().flatten().map(String::as_str));
        }
    }
    Ok(selection)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn without(feature: &str, requested: &[&str]) -> Result<String> {
        let table = [
            ("default", "std full"),
            ("full", "x y log/kv dep:z"),
            ("x", "part"),
            ("y", ""),
            ("std", ""),
            ("part", ""),
            ("other", ""),
        ];
        let table = table
            .map(|(name, entries)| (name.to_owned(), entries.split_whitespace().map(String::from).collect()))
            .into();
        let requested =
            Selection { no_default: false, features: requested.iter().map(|name| name.to_string()).collect() };
        Ok(select(&table, &requested, &[(feature.to_owned(), false)].into())?.arguments().join(" "))
    }

    #[test]
    fn only_the_feature_and_those_that_imply_it_are_dropped() {
        assert_eq!(without("other", &[]).unwrap(), "");
        assert_eq!(without("std", &[]).unwrap(), "--no-default-features --features full");
        assert_eq!(without("x", &["other"]).unwrap(), "--no-default-features --features log/kv,other,std,y");
        assert_eq!(without("log/kv", &[]).unwrap(), "--no-default-features --features std,x,y");
    }

    #[test]
    fn a_requested_feature_that_implies_the_flag_is_named() {
        assert!(without("part", &["full"]).unwrap_err().to_string().contains("`full` turns it on"));
    }
}

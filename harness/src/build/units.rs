//! The packages in a build, and their features. A build may hold several versions of one package.

use std::collections::{BTreeMap, BTreeSet};

use cargo_metadata::semver::Version;
use flagcost_reports::model::{FeatureChange, Sides};

use super::workspace::Feature;

type Features = BTreeSet<String>;

/// Features by package, and then by version.
#[derive(Clone, Default)]
pub struct Units(BTreeMap<String, BTreeMap<String, Features>>);

impl Units {
    pub fn add(&mut self, name: &str, version: &str, features: impl IntoIterator<Item = String>) {
        self.0.entry(name.into()).or_default().entry(version.into()).or_default().extend(features);
    }

    pub fn merge(&mut self, other: Units) {
        for (name, versions) in other.0 {
            versions.into_iter().for_each(|(version, features)| self.add(&name, &version, features));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// The version of the feature's own package that has it on, if any.
    pub fn version_with(&self, feature: &Feature) -> Option<&str> {
        let versions = self.0.get(&feature.owner)?;
        let is_meant = |version: &String| Version::parse(version).is_ok_and(|found| feature.versions.matches(&found));
        // A dependency by path need not state a version, and then none of a pre-release matches.
        let is_any_meant = versions.keys().any(is_meant);
        let mut meant = versions.iter().filter(|(version, _)| !is_any_meant || is_meant(version));
        meant.find(|(_, features)| features.contains(&feature.name)).map(|(version, _)| version.as_str())
    }
}

/// Every package whose features differ between the sides. One that a side has twice is named with its version.
pub fn differences(units: Sides<&Units>) -> Vec<FeatureChange> {
    let is_repeated =
        |name: &String| [units.off, units.on].iter().any(|side| side.0.get(name).is_some_and(|all| all.len() > 1));
    let labelled = units.map(|units| {
        let each = units.0.iter().flat_map(|(name, versions)| versions.iter().map(move |version| (name, version)));
        let label = |name: &String, version| if is_repeated(name) { format!("{name}@{version}") } else { name.clone() };
        each.map(|(name, (version, features))| (label(name, version), features)).collect::<BTreeMap<_, _>>()
    });
    let packages: BTreeSet<&String> = labelled.off.keys().chain(labelled.on.keys()).collect();
    let change = |package: &String| {
        let [off, on] = [&labelled.off, &labelled.on]
            .map(|side| side.get(package).map(|features| features.iter().cloned().collect()));
        (off != on).then(|| FeatureChange { package: package.clone(), off, on })
    };
    packages.into_iter().filter_map(change).collect()
}

//! `init`: a first flagcost.toml and workflow, from the project's features and benchmarks.

use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use cargo_metadata::Package;

use super::arguments::Project;
use crate::build::workspace::{self, Workspace};
use crate::build::{is_default_feature, revision};
use crate::plan::config::FILE_NAME;
use crate::plan::options::Options;

/// Features that usually only stand for others, or need another compiler.
const NOT_FLAGS: [&str; 6] = ["default", "full", "all", "nightly", "unstable", "rustc-dep-of-std"];

pub fn init(project: &Project) -> Result<String> {
    let here = std::env::current_dir()?;
    let build = Options { manifest_path: project.manifest_path.clone(), ..Options::default() }.to_build(&here);
    let workspace = Workspace::load(&workspace::manifest(&build)?)?;
    let packages = match &project.package {
        Some(name) => vec![workspace.package(Some(name), &[], &Default::default())?],
        None => workspace.members().iter().collect(),
    };
    let mut text = include_str!("templates/flagcost.toml").to_owned();
    let mut flags = 0;
    for package in &packages {
        for entry in entries(package, packages.len() > 1, workspace.members().len() > 1)? {
            text += &entry;
            flags += 1;
        }
    }
    let config = project.config.clone().unwrap_or_else(|| workspace.root().join(FILE_NAME));
    let repository = revision::top(workspace.root()).unwrap_or_else(|_| workspace.root().to_owned());
    let inside = workspace
        .root()
        .strip_prefix(&repository)
        .ok()
        .filter(|path| !path.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    // A JSON string is a YAML string too.
    let workflow = include_str!("templates/workflow.yml")
        .replace("DIRECTORY", &serde_json::to_string(inside)?)
        .replace("VERSION", env!("CARGO_PKG_VERSION"));
    let next = match flags {
        0 => {
            "No package has both a feature and a benchmark, so no flag is listed. `cargo flagcost check --base REV` needs none."
        }
        _ => "Remove the flags that you do not want gated, then run `cargo flagcost check`.",
    };
    Ok([create(&config, &text)?, create(&repository.join(".github/workflows/flagcost.yml"), &workflow)?, next.into()]
        .join("\n"))
}

/// A `[[flag]]` for each of the package's features, if it has anything to measure them on.
fn entries(package: &Package, one_of_several: bool, name_package: bool) -> Result<Vec<String>> {
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let benches: Vec<String> =
        workspace::bench_targets(package, None)?.iter().map(|target| quoted(workspace::bench_name(target))).collect();
    let features = package
        .features
        .keys()
        .filter(|name| !NOT_FLAGS.contains(&name.as_str()) && !name.starts_with('_') && !benches.is_empty());
    let entry = |feature: &String| {
        let mut lines = vec![String::new()];
        lines.extend(
            is_default_feature(package, feature).then(|| "# A default feature: off is the build without it.".into()),
        );
        lines.push("[[flag]]".into());
        lines.extend(one_of_several.then(|| format!("name = {}", quoted(&format!("{}/{feature}", package.name)))));
        lines.extend(name_package.then(|| format!("package = {}", quoted(&package.name))));
        lines.extend([format!("feature = {}", quoted(feature)), format!("benches = [{}]\n", benches.join(", "))]);
        lines.join("\n")
    };
    Ok(features.map(entry).collect())
}

fn create(path: &Path, text: &str) -> Result<String> {
    let write = || {
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        std::fs::File::create_new(path)?.write_all(text.as_bytes())
    };
    match write() {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && path.exists() => {
            Ok(format!("Left {} as it is.", path.display()))
        }
        written => written
            .map(|()| format!("Wrote {}.", path.display()))
            .with_context(|| format!("cannot write {}; check its permissions", path.display())),
    }
}

//! `init`: a first flagcost.toml and workflow, from the project's features and benchmarks.

use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use cargo_metadata::Package;
use flagcost_reports::terminal_text;

use super::arguments::Init;
use super::install::Source;
use crate::build::workspace::{self, Workspace};
use crate::build::{is_default_feature, revision};
use crate::commands;
use crate::fault::Fault;
use crate::plan::Flag;
use crate::plan::config::FILE_NAME;
use crate::plan::options::Options;

/// Features that usually only stand for others, or are for the compiler's own build.
const NOT_FLAGS: [&str; 4] = ["default", "full", "all", "rustc-dep-of-std"];

/// What an entry must name to be told from others.
#[derive(Clone, Copy, PartialEq)]
enum Naming {
    Nothing,
    Package,
    FlagsAndPackage,
}

pub fn init(Init { project, install_from }: &Init) -> Result<String> {
    process::catch_interrupts()?;
    let options = Options {
        manifest_path: project.manifest_path.as_ref().map(std::path::absolute).transpose()?,
        locked: Some(project.locked),
        offline: Some(project.offline),
        ..Options::default()
    };
    let workspace = Workspace::load(&workspace::manifest(&options.to_build(&std::env::current_dir()?))?)?;
    let packages = match &project.package {
        Some(name) => vec![workspace.package(Some(name), &[], &Default::default())?],
        None => workspace.members().iter().collect(),
    };
    let naming = match (packages.len(), workspace.members().len()) {
        (2.., _) => Naming::FlagsAndPackage,
        (_, 2..) => Naming::Package,
        _ => Naming::Nothing,
    };
    let config = project.config.clone().unwrap_or_else(|| workspace.root().join(FILE_NAME));
    let (mut text, mut worked) = (include_str!("templates/flagcost.toml").to_owned(), Vec::new());
    for package in packages.into_iter().filter(|_| !config.exists()) {
        let has_benchmarks = !workspace::bench_targets(package, None)?.is_empty();
        let is_flag = |name: &&String| has_benchmarks && !NOT_FLAGS.contains(&name.as_str()) && !name.starts_with('_');
        for feature in package.features.keys().filter(is_flag) {
            let (entry, works) = entry(&options, package, feature, naming)?;
            text += &entry;
            worked.push(works);
        }
    }

    let repository = revision::top(workspace.root()).unwrap_or_else(|_| workspace.root().to_owned());
    let inside = workspace.root().strip_prefix(&repository).ok().filter(|path| !path.as_os_str().is_empty());
    let inside = inside.unwrap_or(Path::new("."));
    let source = install_from.clone().map_or_else(Source::of_this_program, |url| Source::Git { url, commit: None });
    // A JSON string is a YAML string too. GitHub would evaluate `${{`, but not an expression that gives it.
    let literal = |text: &str| serde_json::to_string(&text.replace("${{", "${{ '${{' }}"));
    let workflow = include_str!("templates/workflow.yml")
        .replace("CACHE", &literal(&inside.join("target/flagcost/cache").to_string_lossy())?)
        .replace("DIRECTORY", &literal(&inside.to_string_lossy())?)
        .replace("INSTALL", &literal(&source.command())?);

    let left_out = worked.iter().filter(|works| !**works).count();
    let mut said =
        vec![create(&config, &text)?, create(&repository.join(".github/workflows/flagcost.yml"), &workflow)?];
    said.extend(source.limit());
    said.extend((left_out > 0).then(|| {
        format!("{left_out} of {} features cannot be compared, and are comments with the reason.", worked.len())
    }));
    said.push(match worked.contains(&true) {
        true => "Remove the flags that you do not want gated, then run `cargo flagcost check`.".into(),
        false => "No flag was added. `cargo flagcost check --base REV` needs none.".into(),
    });
    Ok(said.join("\n"))
}

/// A `[[flag]]` for one of a package's features. It is a comment, with the reason, if the feature cannot be compared.
fn entry(options: &Options, package: &Package, feature: &str, naming: Naming) -> Result<(String, bool)> {
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let options = Options { package: Some(package.name.to_string()), ..options.clone() };
    let plan = options.plan(feature.to_owned(), &Flag::Feature(feature.to_owned()), &std::env::current_dir()?)?;
    let targets = commands::building::shared_targets(&plan);
    process::check_interrupt()?;
    let mut lines = Vec::from_iter(
        is_default_feature(package, feature).then(|| "# A default feature: off is the build without it.".to_owned()),
    );
    lines.push("[[flag]]".into());
    lines.extend(
        (naming == Naming::FlagsAndPackage)
            .then(|| format!("name = {}", quoted(&format!("{}/{feature}", package.name)))),
    );
    lines.extend((naming != Naming::Nothing).then(|| format!("package = {}", quoted(&package.name))));
    lines.push(format!("feature = {}", quoted(feature)));
    let works = targets.is_ok();
    match targets.map_err(Fault::from_error) {
        Ok(targets) => lines
            .push(format!("benches = [{}]", targets.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", "))),
        Err(Fault(failure)) => {
            let reason = terminal_text(failure.output.lines().chain(failure.reason.lines()).next().unwrap_or_default());
            lines.retain(|line| !line.starts_with('#'));
            lines.insert(0, format!("This feature cannot be compared: {reason}"));
            lines.iter_mut().for_each(|line| line.insert_str(0, "# "));
        }
    }
    Ok((format!("\n{}\n", lines.join("\n")), works))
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

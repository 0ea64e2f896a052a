//! `list`: a project's flags and benchmarks.

use anyhow::Result;

use super::arguments::List;
use super::request::Request;
use crate::build::workspace::{self, Workspace};
use crate::commands;
use crate::plan::{Flag, Source};

pub fn list(arguments: &List) -> Result<String> {
    let request = Request::of_project(&arguments.project)?;
    let options = request.options(None);
    let mut text = String::new();
    let mut section = |heading: &str, lines: Vec<String>| {
        if !lines.is_empty() {
            text += &format!(
                "{heading}\n{}\n",
                lines.iter().map(|line| format!("  {}\n", line.replace('\n', "\\n"))).collect::<String>()
            );
        }
    };
    let flag = |flag: &Flag| match flag {
        Flag::Feature(name) => format!("--feature {name}"),
        Flag::Cfg(name) => format!("--cfg {name}"),
        Flag::Env { name, value } => format!("--env {name}={value}"),
        Flag::Preload(library) => format!("--preload {library}"),
        Flag::Rustflags(flags) => format!("--rustflags={flags}"),
        Flag::CargoConfig(settings) => format!("--cargo-config {}", settings.join(" --cargo-config ")),
        Flag::Values(values) => format!("--values {},{}", values.off, values.on),
        Flag::Base(revision) => format!("--base {revision}"),
    };
    section(
        "Flags in flagcost.toml",
        request.config.flags.iter().map(|listed| format!("{}: {}", listed.name, flag(&listed.flag))).collect(),
    );
    let source = |source: &Source| match source {
        Source::Bin(name) => format!("--bin {name}"),
        Source::Example(name) => format!("--example {name}"),
        Source::Command(line) => format!("--run {line}"),
    };
    section(
        "Programs in flagcost.toml",
        request
            .config
            .programs
            .iter()
            .map(|program| format!("{}: {}", program.name, source(&program.source)))
            .collect(),
    );

    let build = options.to_build(&request.here);
    let manifest = match workspace::manifest(&build) {
        Err(_) if request.config.source.is_some() => return Ok(text.trim_end().to_owned()),
        manifest => manifest?,
    };
    let workspace = Workspace::load(&manifest)?;
    let packages = match &build.package {
        Some(name) => vec![workspace.package(Some(name), &[], &Default::default())?],
        None => workspace.members().iter().collect(),
    };
    process::catch_interrupts()?;
    for package in packages {
        let features = package.features.keys().filter(|name| *name != "default");
        let is_default = |name: &String| crate::build::is_default_feature(package, name);
        section(
            &format!("Features of {}", package.name),
            features.map(|name| format!("{name}{}", if is_default(name) { " (default)" } else { "" })).collect(),
        );
        let targets: Vec<String> = workspace::bench_targets(package, None)?
            .iter()
            .map(|target| workspace::bench_name(target).to_owned())
            .collect();
        if arguments.no_build || targets.is_empty() {
            section(&format!("Bench targets of {}", package.name), targets);
            continue;
        }
        let mut options = options.clone();
        options.package = Some(package.name.to_string());
        let mut plan = options.plan_one_side(&request.here);
        plan.work.programs.clear();
        for (target, benchmarks) in commands::building::benchmarks(&plan)? {
            let unknown =
                "(flagcost does not know its harness. `compare` runs it, and reads what it prints or times it whole.)";
            section(&format!("Benchmarks of {} in {target}", package.name), benchmarks.unwrap_or(vec![unknown.into()]));
        }
    }
    Ok(if text.is_empty() {
        "The project has no features and no benchmarks.".into()
    } else {
        text.trim_end().to_owned()
    })
}

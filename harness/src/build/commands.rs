//! The user's own commands: the one that builds a side, and those that are measured.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Built, command_line, native, template};
use crate::executable::{self, Environment, Executable, Role};
use crate::fault::Fault;
use crate::plan::{Program, Variant};
use crate::process;

fn fill(line: &str, variant: &Variant, folder: &Path) -> String {
    let folder = folder.to_string_lossy();
    let mut placeholders = vec![("{dir}", folder.as_ref())];
    placeholders.extend(variant.value.as_deref().map(|value| ("{flag}", value)));
    template::fill(line, &placeholders)
}

/// Cargo takes two checkouts of a package for one, so a revision's command must not build where the working tree's does.
fn with_own_target_directory(mut environment: Environment, variant: &Variant, directory: &Path) -> Environment {
    for name in ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
        if let Some(folder) = environment.get_mut(std::ffi::OsStr::new(name)).filter(|_| variant.revision.is_some()) {
            *folder = directory.join("target").into();
        }
    }
    environment
}

/// Builds one side into `folder` with the command `line`. Its links are recorded in `links`, if that is given.
pub fn build(
    line: &str,
    variant: &Variant,
    directory: &Path,
    folder: PathBuf,
    links: Option<PathBuf>,
) -> Result<Built> {
    let (line, mut environment) =
        (fill(line, variant, &folder), with_own_target_directory(executable::inherited(), variant, directory));
    links.iter().try_for_each(|links| native::record_in(links, &mut environment))?;
    let output = process::run(
        process::shell(&line).current_dir(directory).env_clear().envs(environment),
        None,
    )?;
    if !output.exit.success() {
        return Err(Fault::new(format!("the build failed: `{line}` {}", output.exit), output.tail()).into());
    }
    let log = output.stdout.text()? + &output.stderr.text()?;
    Ok(Built { run_time_inputs: vec![folder.clone()], folder, links, commands: vec![line], log, ..Built::default() })
}

/// The executable for a `--run` command. A program that was `built` keeps its link record.
pub fn executable(
    program: &Program,
    line: &str,
    variant: &Variant,
    directory: &Path,
    built: &Built,
    programs: &[Executable],
) -> Executable {
    let (folder, filled) = (&built.folder, fill(line, variant, &built.folder));
    let environment = programs.first().map_or_else(executable::inherited, |first| first.environment.clone());
    let (path, arguments) = process::os::shell(&format!("{filled} {}", process::shell_line(&program.arguments)));
    let mut executable = Executable {
        name: program.name.clone(),
        role: Role::Shell,
        launcher: Vec::new(),
        path,
        arguments,
        directory: directory.to_owned(),
        environment: with_own_target_directory(environment, variant, directory),
        link: None,
        libraries: Default::default(),
    };
    if !programs.is_empty() {
        executable.prepend("PATH", folder);
    }
    let Some(mut found) = command_line::without_shell(&executable, &filled) else { return executable };
    found.arguments.extend(program.arguments.iter().map(Into::into));
    found.link = match &built.links {
        Some(links) => native::link_record(links, &found.path),
        None => programs.iter().find(|program| program.path == found.path).and_then(|program| program.link.clone()),
    };
    found
}

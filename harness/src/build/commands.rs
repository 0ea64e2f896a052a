//! The user's own commands: the one that builds a side, and those that are measured.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use super::{Built, command_line, native, template};
use crate::executable::{self, Companions, Environment, Executable, Role};
use crate::fault::Fault;
use crate::plan::{Program, Variant};

const PYTHON_PATH: &str = "PYTHONPATH";

fn fill(line: &str, variant: &Variant, folder: &Path) -> String {
    let folder = folder.to_string_lossy();
    let mut placeholders = vec![("{dir}", folder.as_ref())];
    placeholders.extend(variant.value.as_deref().map(|value| ("{flag}", value)));
    template::fill(line, &placeholders)
}

/// Cargo takes two checkouts of a package for one, so a revision's command must not build where the working tree's does.
fn with_own_target_directory(mut environment: Environment, variant: &Variant, directory: &Path) -> Environment {
    for name in ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
        if let Some(folder) = environment.get_mut(OsStr::new(name)).filter(|_| variant.revision.is_some()) {
            *folder = directory.join("target").into();
        }
    }
    environment
}

/// A shell gives a pipeline the status of its last command, which hides a crash in any other. Only bash tells of those.
fn checking_its_pipeline(mut shell: Executable) -> Executable {
    // 1 is how grep and diff give an answer, and 141 is a reader that has seen enough.
    const CHECK: &str =
        "\nset -- $? ${PIPESTATUS[@]}; for s; do case $s in 0|1|141) ;; *) exit $s;; esac; done; exit $1";
    let has_pipe = shell.shell_line().is_some_and(|line| line.to_string_lossy().replace("||", "").contains('|'));
    if let Some(bash) = executable::on_path("bash").filter(|_| has_pipe) {
        shell.path = bash;
        shell.arguments[1].push(CHECK);
    }
    shell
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
    if let Some(links) = &links {
        native::install(links)?;
        native::record_in(links, &mut environment);
    }
    let began = SystemTime::now();
    let output = process::run(process::shell(&line).current_dir(directory).env_clear().envs(environment), None)?;
    if !output.exit.success() {
        return Err(Fault::new(format!("the build failed: `{line}` {}", output.exit), output.tail()).into());
    }
    let log = output.stdout.text()? + &output.stderr.text()?;
    Ok(Built {
        built_during: Some(began..SystemTime::now()),
        run_time_inputs: vec![folder.clone()],
        folder,
        links,
        commands: vec![line],
        log,
        ..Built::default()
    })
}

/// Where, and with what, one side's commands run.
pub struct Setting<'a> {
    pub variant: &'a Variant,
    pub directory: &'a Path,
    pub built: &'a Built,
}

impl Setting<'_> {
    /// The executable for the command `line` of `program`. A program that was built keeps its link record.
    pub fn executable(&self, program: &Program, line: &str) -> Executable {
        let filled = fill(line, self.variant, &self.built.folder);
        let shell = self.shell(&program.name, &format!("{filled} {}", process::shell_line(&program.arguments)));
        let Some(mut found) = command_line::without_shell(&shell, &filled) else { return checking_its_pipeline(shell) };
        if found.environment.get(OsStr::new(PYTHON_PATH)) != shell.environment.get(OsStr::new(PYTHON_PATH)) {
            self.give_extension(&mut found);
        }
        found.arguments.extend(program.arguments.iter().map(Into::into));
        found.link = self.built.link_record(&found.path);
        found
    }

    pub fn companion(&self, line: &str) -> Box<Executable> {
        Box::new(self.shell(line, &fill(line, self.variant, &self.built.folder)))
    }

    pub fn companions(&self, program: &Program) -> Companions {
        let shell = |line: &String| self.companion(line);
        // wrk prints percentiles only if it is asked to.
        let load = program.load.as_ref().map(|line| match line.trim_start().strip_prefix("wrk ") {
            Some(options) if !options.contains("--latency") => format!("wrk --latency {options}"),
            _ => line.clone(),
        });
        Companions {
            prepare: program.prepare.as_ref().map(shell),
            load: load.as_ref().map(shell),
            ready: program.ready.as_ref().map(shell),
        }
    }

    fn shell(&self, name: &str, line: &str) -> Executable {
        let environment =
            self.built.programs.first().map_or_else(executable::inherited, |first| first.environment.clone());
        let (path, arguments) = process::os::shell(line);
        let mut shell = Executable {
            name: name.to_owned(),
            role: Role::Shell,
            path,
            arguments,
            directory: self.directory.to_owned(),
            environment: with_own_target_directory(environment, self.variant, self.directory),
            ..Executable::default()
        };
        if !self.built.programs.is_empty() {
            shell.prepend("PATH", &self.built.folder);
        }
        self.give_extension(&mut shell);
        shell
    }

    fn give_extension(&self, executable: &mut Executable) {
        let folders = self.built.extension.iter().flat_map(|extension| extension.search_path.iter().rev());
        folders.for_each(|folder| executable.prepend(PYTHON_PATH, folder));
    }
}

//! An executable with all that is needed to start it: what the build hands to the measuring.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use flagcost_reports::model::{Side, Sides};

use crate::fault::Fault;
use crate::randomiser::InPlace;
use layout::link::Record;
use process::os;

pub type Environment = BTreeMap<OsString, OsString>;

/// Follows the original's name in the names of flagcost's relinked or stripped copies.
pub const COPY_MARK: &str = ".flagcost-";

/// The variable that lists the folders in which the loader looks for shared libraries.
pub const LIBRARY_PATH: &str = if cfg!(windows) {
    "PATH"
} else if cfg!(target_os = "macos") {
    "DYLD_FALLBACK_LIBRARY_PATH"
} else {
    "LD_LIBRARY_PATH"
};

/// What an executable was asked for as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Bench,
    #[default]
    Program,
    /// A shell that runs the user's command, so the executable says nothing about the flag.
    Shell,
}

#[derive(Clone, Debug, Default)]
pub struct Executable {
    /// The target's or the program's name.
    pub name: String,
    pub role: Role,
    /// The words of a tool that starts it, such as `taskset` or cargo's `runner`.
    pub launcher: Vec<OsString>,
    pub path: PathBuf,
    pub arguments: Vec<OsString>,
    pub directory: PathBuf,
    /// The whole environment; nothing else is inherited.
    pub environment: Environment,
    pub link: Option<Record>,
    pub project: Project,
    /// What was built for its side and runs in its processes. It is known once it has been listed.
    pub products: Vec<Product>,
    /// The same program from a build that keeps each call of its global allocator, if it has one of its own.
    pub for_heap: Option<Product>,
    /// The layouts that stand in for those, for as long as this launch is kept.
    pub in_place: Vec<Arc<InPlace>>,
    /// The version of each package in its build.
    pub libraries: BTreeMap<String, String>,
    pub companions: Companions,
    /// Whether the process that has the probe starts itself again under a tool. Scripts on the way there are then spared it.
    pub starts_tools: bool,
    /// What gives its benchmarks the names that the other side has for them.
    pub pairs: Vec<Pair>,
}

/// What tells the project's own code from that of its dependencies.
#[derive(Clone, Debug, Default)]
pub struct Project {
    /// The top of its side's repository, or else of its workspace.
    pub root: PathBuf,
    /// The folders that its side was built in.
    pub generated: Vec<PathBuf>,
    /// Its crates, but for benches.
    pub crates: BTreeSet<String>,
}

/// A program or a shared library that flagcost built.
#[derive(Clone, Debug)]
pub struct Product {
    pub path: PathBuf,
    pub link: Option<Record>,
    /// A digest of all that decides how it runs.
    pub code: u64,
}

/// In a benchmark's name, `on` replaces what `off` matches.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Pair {
    #[serde(serialize_with = "as_text")]
    pub off: regex::Regex,
    pub on: String,
}

pub fn as_text<S: serde::Serializer>(pattern: &regex::Regex, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(pattern.as_str())
}

/// `name` as the other side has it, by these `pairs`.
pub fn paired_name(pairs: &[Pair], name: &str) -> String {
    pairs.iter().fold(name.to_owned(), |name, pair| pair.off.replace_all(&name, &pair.on).into_owned())
}

/// The user's commands that go with a program, and that are not measured as part of it.
#[derive(Clone, Debug, Default)]
pub struct Companions {
    pub prepare: Option<Box<Executable>>,
    /// What makes the program a server.
    pub load: Option<Box<Executable>>,
    pub ready: Option<Box<Executable>>,
}

/// What the processes of a launch were seen to use.
#[derive(Default)]
pub struct Used {
    /// The names that the programs were started by, but for static ones.
    pub programs: BTreeSet<PathBuf>,
    /// The shared libraries that they loaded.
    pub libraries: BTreeSet<PathBuf>,
    /// The files and folders that they opened.
    pub opened: BTreeSet<PathBuf>,
    /// The libraries that the loader was told to preload, and did not.
    pub ignored_preloads: BTreeSet<String>,
}

impl Used {
    /// The name of a shared library's file without its version, or `None` for another file.
    pub fn library_name(path: &Path) -> Option<&str> {
        let (name, version) = path.file_name()?.to_str()?.split_once(".so")?;
        version.chars().all(|c| c == '.' || c.is_ascii_digit()).then_some(name)
    }
}

/// Stands for a free loopback port in a server's commands.
pub const PORT: &str = "{port}";

/// This process's environment, without what `cargo run` set for flagcost itself.
pub fn inherited() -> Environment {
    let own = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") || name == "OUT_DIR";
    std::env::vars_os()
        .map(|(name, value)| (os::variable_name(&name), value))
        .filter(|(name, _)| !name.to_str().is_some_and(own))
        .collect()
}

/// The file that a shell in `directory` would run for `program`.
pub fn find(program: &str, directory: &Path, environment: &Environment) -> Option<PathBuf> {
    which::which_in(program, environment.get(OsStr::new("PATH")), directory).ok()
}

/// The file that a shell here would run for `program`.
pub fn on_path(program: &str) -> Option<PathBuf> {
    which::which(program).ok()
}

impl Executable {
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.environment.insert(os::variable_name(name.as_ref()), value.into());
    }

    /// Puts `item` at the front of a list such as PATH.
    pub fn prepend(&mut self, name: &str, item: impl AsRef<OsStr>) {
        let mut list = item.as_ref().to_owned();
        if let Some(rest) = self.environment.get(OsStr::new(name)).filter(|rest| !rest.is_empty()) {
            list.push(os::PATH_SEPARATOR);
            list.push(rest);
        }
        self.set(name, list);
    }

    /// Keeps the first item of the list `name` at its front wherever its shell line sets that list.
    pub fn keep_at_front(&mut self, name: &str) -> Result<()> {
        let first = self.environment.get(OsStr::new(name)).and_then(|list| std::env::split_paths(list).next());
        if let Some((line, first)) = self.shell_line().zip(first) {
            let kept = format!("{name}={}:", process::shell_line([first]));
            let line = regex::Regex::new(&format!(r"\b{name}="))?
                .replace_all(&line.to_string_lossy(), regex::NoExpand(&kept))
                .into_owned();
            self.arguments[1] = line.into();
        }
        Ok(())
    }

    /// Makes the loader load `library` before all others.
    pub fn preload(&mut self, library: &Path) {
        // AddressSanitizer refuses to start behind any other library.
        self.prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
        // The loader splits its list at spaces, but not its search path.
        match (library.parent(), library.file_name()) {
            (Some(folder), Some(name)) if folder.to_string_lossy().contains(' ') => {
                self.prepend("LD_LIBRARY_PATH", folder);
                self.prepend("LD_PRELOAD", name);
            }
            _ => self.prepend(if cfg!(target_os = "macos") { "DYLD_INSERT_LIBRARIES" } else { "LD_PRELOAD" }, library),
        }
    }

    /// The same launch of another file.
    pub fn at(&self, path: &Path) -> Executable {
        Executable { path: path.to_owned(), link: None, ..self.clone() }
    }

    /// The same launch, with `port` in place of its placeholder.
    pub fn on_port(&self, port: u16) -> Executable {
        let mut filled = self.clone();
        for word in filled.arguments.iter_mut().chain(filled.environment.values_mut()) {
            if let Some(text) = word.to_str() {
                *word = text.replace(PORT, &port.to_string()).into();
            }
        }
        filled
    }

    /// Runs the user's command that comes before each run, if there is one.
    pub fn prepare(&self, timeout: Duration) -> Result<()> {
        let Some(prepare) = &self.companions.prepare else { return Ok(()) };
        let output = process::run(&mut prepare.command(), Some(timeout))?;
        ensure!(output.exit.success(), Fault::new(format!("the command of --prepare {}", output.exit), output.tail()));
        Ok(())
    }

    /// The same launch under a tool, such as Valgrind.
    pub fn under(&self, tool: &Path, options: impl IntoIterator<Item = OsString>) -> Executable {
        if self.starts_tools {
            let mut asked = self.clone();
            asked.set("FLAGCOST_UNDER", process::shell_line([tool.into()].into_iter().chain(options)));
            return asked;
        }
        let arguments = options.into_iter().chain([self.path.clone().into()]).chain(self.arguments.iter().cloned());
        Executable { arguments: arguments.collect(), ..self.at(tool) }
    }

    /// The name that the process sees as its own. A program's layouts differ in their paths, but not in this.
    pub fn own_name(&self) -> OsString {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        name.split_once(COPY_MARK).map_or_else(|| self.path.clone().into(), |(name, _)| name.into())
    }

    /// The same launch, with its launcher as the program.
    pub fn outermost(&self) -> Executable {
        let kept = self.keeping_loader_variables();
        let Some((tool, options)) = kept.launcher.split_first() else { return kept };
        let bare = Executable { launcher: Vec::new(), starts_tools: false, ..kept.clone() };
        bare.under(Path::new(tool), options.iter().cloned())
    }

    /// The line that it runs, if it is a Unix shell.
    pub fn shell_line(&self) -> Option<&OsStr> {
        match &self.arguments[..] {
            [option, line] if self.role == Role::Shell && option == "-c" => Some(line),
            _ => None,
        }
    }

    /// The line of its shell, or else its path and arguments.
    pub fn line(&self) -> String {
        let words = || [self.path.as_os_str()].into_iter().chain(self.arguments.iter().map(AsRef::as_ref));
        let joined = || words().collect::<Vec<_>>().join(" ".as_ref());
        self.shell_line().map_or_else(joined, OsStr::to_owned).to_string_lossy().into_owned()
    }

    /// macOS drops every `DYLD_*` variable as it starts a shell or another of its own programs. So that one sets them again.
    fn keeping_loader_variables(&self) -> Executable {
        let dropped = self.environment.iter().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"DYLD_"));
        let settings: Vec<OsString> =
            dropped.map(|(name, value)| [name.as_os_str(), value].join("=".as_ref())).collect();
        let mut kept = self.clone();
        match kept.arguments.last_mut() {
            _ if settings.is_empty() => {}
            Some(line) if self.shell_line().is_some() => {
                *line = format!("export {}; {}", process::shell_line(settings), line.display()).into();
            }
            _ if !self.launcher.is_empty() => kept.launcher.extend(["/usr/bin/env".into()].into_iter().chain(settings)),
            _ => {}
        }
        kept
    }

    pub fn command(&self) -> Command {
        let started = self.outermost();
        let mut command = os::command(&started.path, &started.own_name(), &started.arguments);
        command.current_dir(&self.directory).env_clear().envs(&self.environment);
        command
    }

    /// The number of strings that the kernel puts on the new stack, and their bytes.
    fn stack_use(&self) -> (usize, usize) {
        let variables = self.environment.iter().map(|(name, value)| name.len() + value.len() + 2);
        let strings = variables.chain(self.arguments.iter().map(|argument| argument.len() + 1));
        (
            self.environment.len() + self.arguments.len(),
            strings.sum::<usize>() + self.path.as_os_str().len() + self.own_name().len(),
        )
    }
}

/// Pads both environments so that both stacks start at one address, `extra` bytes lower than they need to.
pub fn level_stacks(sides: &mut Sides<Executable>, extra: usize) {
    Side::BOTH.into_iter().for_each(|side| {
        sides[side].environment.retain(|name, _| !name.as_encoded_bytes().starts_with(b"FLAGCOST_PAD"))
    });
    let strings = sides.off.stack_use().0.max(sides.on.stack_use().0);
    for side in Side::BOTH {
        for number in sides[side].stack_use().0..strings {
            sides[side].set(&format!("FLAGCOST_PAD_{number}"), "");
        }
    }
    let bytes = sides.off.stack_use().1.max(sides.on.stack_use().1) + extra;
    for side in Side::BOTH {
        let missing = bytes - sides[side].stack_use().1;
        sides[side].set("FLAGCOST_PAD", "x".repeat(missing));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bare(path: &str) -> Executable {
        Executable { path: path.into(), directory: "/".into(), ..Executable::default() }
    }

    #[test]
    fn both_sides_get_as_many_strings_and_bytes() {
        let mut sides = Sides::new(|side| bare(&format!("/{side}/x")));
        sides.on.set("A", "1");
        sides.on.set("MUCH_LONGER", "value".repeat(20));
        level_stacks(&mut sides, 100);
        assert_eq!(sides.off.stack_use(), sides.on.stack_use());
        assert!(!sides.off.environment.contains_key(OsStr::new("A")));
    }

    #[test]
    #[cfg(unix)]
    fn the_loaders_variables_outlive_a_shell_or_a_launcher_that_drops_them() {
        let (shell, arguments) = os::shell("/usr/bin/env");
        let launched = Executable { launcher: vec!["/usr/bin/env".into()], ..bare("/usr/bin/env") };
        for mut executable in [Executable { role: Role::Shell, path: shell, arguments, ..bare("") }, launched] {
            executable.set("DYLD_LIBRARY_PATH", "/a b'c");
            let seen = process::read(executable.command().env_clear()).unwrap();
            assert!(seen.lines().any(|line| line == "DYLD_LIBRARY_PATH=/a b'c"), "{seen}");
        }
    }
}

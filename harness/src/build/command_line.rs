//! Finds the program in a user's command, behind `cd DIR &&`, variables, and tools such as `taskset` that start it.

use std::path::{Path, PathBuf};

use super::template::plain_words;
use crate::executable::{self, Executable, Role};

/// Tools that set something up, and then become the program that follows their options.
const LAUNCHERS: [&str; 8] = ["env", "taskset", "nice", "ionice", "chrt", "numactl", "setarch", "stdbuf"];

/// `shell` as the program that its `line` starts, unless that needs the shell.
pub fn without_shell(shell: &Executable, line: &str) -> Option<Executable> {
    let mut found = Executable { role: Role::Program, ..shell.clone() };
    let mut line = line;
    if let Some((first, rest)) = line.split_once("&&") {
        let [cd, folder] = &plain_words(first)?[..] else { return None };
        found.directory = Some(found.directory.join(folder)).filter(|folder| cd == "cd" && folder.is_dir())?;
        found.set("PWD", found.directory.clone());
        line = rest;
    }
    let words = plain_words(line)?;
    let has_options = words.get(1).is_some_and(|word| word.starts_with('-'));
    let mut words = &words[usize::from(words[0] == "env" && !has_options)..];
    while let Some((name, value)) = words.first()?.split_once('=').filter(|(name, _)| !name.contains('/')) {
        found.set(name, value);
        words = &words[1..];
    }
    let find = |word: &String| executable::find(word, &found.directory, &found.environment);
    let is_launcher = |path: &Path| LAUNCHERS.iter().any(|name| path.ends_with(name));
    let first = find(&words[0])?;
    let behind =
        words.iter().enumerate().find_map(|(at, word)| Some((at, find(word).filter(|path| !is_launcher(path))?)));
    let (at, path): (usize, PathBuf) = behind.unwrap_or((0, first.clone()));
    found.launcher = words[..at].iter().map(Into::into).collect();
    found.launcher.iter_mut().take(1).for_each(|launcher| *launcher = first.clone().into());
    (found.path, found.arguments) = (path, words[at + 1..].iter().map(Into::into).collect());
    Some(found)
}

/// The programs that `executable` is, or that its shell line starts by a path.
pub fn programs(executable: &Executable) -> Vec<PathBuf> {
    let Some(line) = executable.shell_line() else { return vec![executable.path.clone()] };
    let is_program = |word: &&str| !LAUNCHERS.contains(word) && !word.starts_with('-') && !word.contains('=');
    let line = line.to_string_lossy();
    let firsts = line.split(['|', ';', '&', '\n']).filter_map(|command| command.split_whitespace().find(is_program));
    firsts
        .filter(|word| word.contains('/'))
        .filter_map(|word| executable::find(word, &executable.directory, &executable.environment))
        .collect()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn found(line: &str) -> Option<Executable> {
        let shell = Executable { directory: "/".into(), environment: executable::inherited(), ..Executable::default() };
        without_shell(&shell, line)
    }

    #[test]
    fn the_program_is_found_behind_a_folder_variables_and_launchers() {
        let found = found("cd bin && env A='b c' nice -n 1 ./cat -u x").unwrap();
        assert_eq!((found.directory.as_path(), found.path.file_name().unwrap()), (Path::new("/bin"), "cat".as_ref()));
        assert_eq!(
            (&found.launcher[1..], &found.arguments[..]),
            (&["-n".into(), "1".into()][..], &["-u".into(), "x".into()][..])
        );
        assert_eq!(found.environment[std::ffi::OsStr::new("A")], "b c");
    }

    #[test]
    fn anything_more_is_left_to_the_shell() {
        for line in [
            "cat | cat",
            "true && cat",
            "cd bin && cat && cat",
            "cd missing && cat",
            "A=1",
            "cat $B",
            "echo 'a && b'",
            "",
        ] {
            assert!(found(line).is_none(), "{line}");
        }
    }
}

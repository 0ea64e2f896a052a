//! Link commands: read from rustc's record, and run again with lld alone.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

/// How an executable was linked.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// What ran.
    pub command: Parsed,
    /// How its words are to be taken.
    pub caller: Caller,
    /// Where the command ran.
    pub directory: PathBuf,
    /// An lld to link with again, if there is one.
    pub lld: Option<PathBuf>,
}

/// What a record's words are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller {
    /// A program and its arguments, as rustc's `--print link-args` wrote them: a C compiler, or lld itself.
    Rustc,
    /// The arguments that the linker got.
    Linker,
}

/// A command as Rust's `Debug` writes it: variables, then the program and its arguments.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parsed {
    /// Each name with its value.
    pub variables: Vec<(String, String)>,
    /// The program, then its arguments.
    pub words: Vec<String>,
}

/// Reads a command back from that form.
pub fn parse(text: &str) -> Result<Parsed> {
    let mut parsed = Parsed::default();
    let mut rest = text.trim();
    while !rest.is_empty() {
        let (before, quoted) = rest.split_once('"').context("the link command ends in unquoted text")?;
        let (word, after) = unquote(quoted)?;
        match before.split_whitespace().next_back().and_then(|name| name.strip_suffix('=')) {
            Some(name) => parsed.variables.push((name.to_owned(), word)),
            None => parsed.words.push(word),
        }
        rest = after.trim_start();
    }
    ensure!(!parsed.words.is_empty(), "the link command is empty");
    Ok(parsed)
}

/// The text up to the closing quote, and what follows it.
fn unquote(text: &str) -> Result<(String, &str)> {
    let mut word = String::new();
    let mut chars = text.chars();
    loop {
        word.push(match chars.next().context("the link command has an unclosed quote")? {
            '"' => return Ok((word, chars.as_str())),
            '\\' => match chars.next() {
                Some('n') => '\n',
                Some('r') => '\r',
                Some('t') => '\t',
                Some(c @ ('\\' | '"' | '\'')) => c,
                Some('u') => {
                    let digits: String = chars.by_ref().skip(1).take_while(|c| *c != '}').collect();
                    u32::from_str_radix(&digits, 16)
                        .ok()
                        .and_then(char::from_u32)
                        .context("the link command has a bad escape")?
                }
                // Debug for a C string writes bytes, which must add up to UTF-8.
                Some('x') => {
                    let run = format!("\\x{}", chars.as_str());
                    let escapes = run.as_bytes().chunks_exact(4).take_while(|escape| escape.starts_with(b"\\x"));
                    let bytes: Vec<u8> = escapes
                        .map_while(|escape| u8::from_str_radix(str::from_utf8(&escape[2..]).ok()?, 16).ok())
                        .collect();
                    chars.nth((bytes.len() * 4).checked_sub(3).context("the link command has a bad escape")?);
                    word += &String::from_utf8(bytes).context("the link command has a path that is not UTF-8")?;
                    continue;
                }
                _ => bail!("the link command has a bad escape"),
            },
            c => c,
        });
    }
}

/// Links one executable again and again. Calling lld directly saves starting the C compiler each time.
pub struct Linker {
    lld: PathBuf,
    directory: PathBuf,
    /// A response file with the arguments that every link shares.
    arguments: PathBuf,
}

impl Linker {
    /// Keeps its arguments in the file `arguments`.
    pub fn new(record: &Record, arguments: PathBuf) -> Result<Linker> {
        ensure!(cfg!(target_os = "linux"), "relinking needs Linux");
        let lld = record.lld.clone().context("there is no lld in the Rust toolchain or on PATH; install lld")?;
        let Parsed { variables, words } = record.command.clone();
        let words = if record.caller == Caller::Linker {
            words
        } else if words.get(1).is_some_and(|word| word == "-flavor") {
            words.into_iter().skip(3).collect()
        } else {
            let mut driver = Command::new(&words[0]);
            driver.args(&words[1..]).arg("-###").envs(variables).current_dir(&record.directory);
            let told = process::run(&mut driver, None)?.stderr.text()?;
            let line = told
                .lines()
                .filter(|line| line.starts_with(' '))
                .filter_map(shlex::split)
                .rfind(|words| words.iter().any(|word| word == "-o"));
            line.with_context(|| format!("`{}` does not say how it calls the linker", words[0]))?.split_off(1)
        };
        let quoted = for_lld(words).map(|word| format!("\"{}\"\n", word.replace('\\', "\\\\").replace('"', "\\\"")));
        std::fs::write(&arguments, quoted.collect::<String>())?;
        Ok(Linker { lld, directory: record.directory.clone(), arguments })
    }

    /// Links to `output`, without debug information.
    pub fn link(&self, output: &Path, more: &[String]) -> Result<()> {
        let mut lld = Command::new(&self.lld);
        lld.args(["-flavor", "gnu"]).arg(format!("@{}", self.arguments.display()));
        // Whole links run side by side, which is quicker than threads within one.
        lld.args([
            "--strip-debug",
            "--threads=1",
            "--build-id=none",
            "--no-call-graph-profile-sort",
            "--no-fatal-warnings",
            // GNU ld lets a version script name symbols that are not there.
            "--undefined-version",
        ]);
        // Merging equal strings, and faulting in small pages, each take about an eighth of a link.
        lld.arg("-O0").env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864");
        process::read(lld.args(more).arg("-o").arg(output).current_dir(&self.directory)).map(drop)
    }
}

/// Drops the outputs, stripping, and what only the C compiler's own linker front end understands.
fn for_lld(words: Vec<String>) -> impl Iterator<Item = String> {
    let mut is_value = false;
    words.into_iter().filter(move |word| {
        let dropped = is_value
            || matches!(word.as_str(), "-s" | "--strip-all")
            || ["-plugin-opt=", "-fuse-ld=", "-flto", "-fno-lto", "--dependency-file=", "-Map=", "--Map="]
                .iter()
                .any(|start| word.starts_with(start));
        is_value = !is_value && matches!(word.as_str(), "-o" | "-plugin" | "-Map" | "--dependency-file");
        !dropped && !is_value
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn variables_are_told_from_words_and_escapes_are_undone() {
        let parsed = parse(r#"env -u A LC_ALL="C" "cc" "a b=" "q\"\\\u{301}" "\xc3\xa9x""#).unwrap();
        assert_eq!(parsed.variables, [("LC_ALL".into(), "C".into())]);
        assert_eq!(parsed.words, ["cc", "a b=", "q\"\\\u{301}", "éx"]);
    }

    #[test]
    fn the_output_and_the_plugin_are_dropped() {
        let words = ["-plugin", "p.so", "-plugin-opt=x", "a.o", "-o", "out", "-s", "-lc"].map(String::from);
        assert_eq!(for_lld(words.to_vec()).collect::<Vec<_>>(), ["a.o", "-lc"]);
    }

    proptest! {
        #[test]
        fn what_debug_writes_is_read_back(arguments in prop::collection::vec("[^\0]*", 0..5)) {
            let parsed = parse(&format!("{:?}", Command::new("cc").env("V", "x y").args(&arguments))).unwrap();
            prop_assert_eq!(&parsed.words[1..], arguments);
        }

        #[test]
        fn any_text_gives_a_command_or_an_error(text in r#"["\\xu{}0-9a-f= é]{0,30}"#) {
            prop_assert!(parse(&text).map_or(true, |parsed| !parsed.words.is_empty()));
        }
    }
}

//! Every child process starts, is waited for and is ended here. Each has a group of its own.

pub mod accounts;
#[cfg(windows)]
#[allow(missing_docs)] // Its items are the twins of those for Linux.
mod affinity;
pub mod orphans;
pub mod os;
#[cfg(unix)]
pub mod reaper;
pub mod strays;
pub mod system;
pub mod watch;

use std::cell::Cell;
use std::fmt;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use flagcost_reports::model::{Side, Sides};

/// How long a wait may go without checking for Ctrl-C.
pub const HEARTBEAT: Duration = Duration::from_millis(100);
const NO_TEMPORARY_FILE: &str = "cannot make a temporary file; check TMPDIR and the free space";
/// Room for a panic's message and the backtrace after it.
const TAIL_BYTES: u64 = 16_000;
/// The most output of one command that is read into memory.
const LARGEST_OUTPUT_MIB: u64 = 512;

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Turns Ctrl-C and SIGTERM into an error from the next wait, so that finished rows can be saved.
pub fn catch_interrupts() -> Result<()> {
    for signal in os::INTERRUPTS {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    Ok(())
}

/// Whether the user has asked the run to stop.
pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// An error if the user has asked the run to stop.
pub fn check_interrupt() -> Result<()> {
    if interrupted() {
        bail!("interrupted");
    }
    Ok(())
}

/// How a child ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Exit {
    /// By itself, with this code.
    Code(i32),
    /// By this signal.
    Signal(i32),
    /// Not within this time.
    TimedOut(Duration),
}

impl Exit {
    /// Whether it ended well.
    pub fn success(self) -> bool {
        self == Exit::Code(0)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // Windows reports a crash as one of these.
            Exit::Code(code @ ..-1) => write!(f, "crashed with status {code:#010x}"),
            Exit::Code(code) => write!(f, "exited with code {code}"),
            Exit::Signal(signal) => {
                write!(f, "was killed by {}", signal_hook::low_level::signal_name(*signal).unwrap_or("a signal"))
            }
            Exit::TimedOut(limit) => {
                write!(f, "timed out after {:.0} s (raise --timeout if it is only slow)", limit.as_secs_f64())
            }
        }
    }
}

/// A running child. Dropping it kills its whole group.
pub struct Child {
    pid: i32,
    group: Option<os::Group>,
    is_paused: Cell<bool>,
    status: Receiver<std::io::Result<ExitStatus>>,
    exit: Option<Exit>,
}

impl Child {
    /// Starts `command` with no standard input.
    pub fn spawn(command: &mut Command) -> Result<Child> {
        check_interrupt()?;
        let program = command.get_program().display().to_string();
        log::info!("running {}", shell_line([command.get_program()].into_iter().chain(command.get_args())));
        let (mut child, group) = os::Group::spawn(command.stdin(Stdio::null()))
            .with_context(|| format!("cannot start `{program}`; check that it is installed and executable"))?;
        let pid = child.id() as i32;
        // A thread waits, so that a wait can have a limit and still return at once.
        let (sender, status) = mpsc::channel();
        std::thread::spawn(move || sender.send(child.wait()));
        Ok(Child { pid, group: Some(group), is_paused: Cell::new(false), status, exit: None })
    }

    /// Its number, which is also that of its group.
    pub fn pid(&self) -> i32 {
        self.pid
    }

    /// How the child ended, if it does within `patience`.
    pub fn poll(&mut self, patience: Duration) -> Result<Option<Exit>> {
        check_interrupt()?;
        if self.exit.is_none() {
            self.exit = self.status.recv_timeout(patience).ok().transpose()?.map(os::exit);
        }
        Ok(self.exit)
    }

    /// Waits for its end, or for `limit`.
    pub fn wait(&mut self, limit: Option<Duration>) -> Result<Exit> {
        let started = Instant::now();
        loop {
            if let Some(exit) = self.poll(HEARTBEAT)? {
                return Ok(exit);
            }
            if let Some(limit) = limit.filter(|limit| started.elapsed() > *limit) {
                return Ok(Exit::TimedOut(limit));
            }
        }
    }

    /// Stops every thread of the group until [`Child::resume`].
    pub fn pause(&self) {
        self.set_paused(true);
    }

    /// Lets the group go on.
    pub fn resume(&self) {
        self.set_paused(false);
    }

    fn set_paused(&self, paused: bool) {
        // Windows counts how often a process was suspended.
        if self.is_paused.replace(paused) != paused {
            self.group.iter().for_each(|group| group.set_stopped(paused));
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.group = None;
        // Its memory and its core must be free before anything else is timed.
        let _ = self.status.recv_timeout(Duration::from_secs(5));
    }
}

/// A nameless file for a child's output. Unlike a pipe it needs no reader, which would disturb a timing.
pub struct Log(File);

impl Log {
    /// An empty log.
    pub fn new() -> Result<Log> {
        Ok(Log(tempfile::tempfile().context(NO_TEMPORARY_FILE)?))
    }

    /// A log that another process can open by its name.
    pub fn at(path: &std::path::Path) -> Result<Log> {
        let file = File::options().read(true).write(true).create(true).truncate(true).open(path);
        Ok(Log(file.with_context(|| format!("cannot write {}; check the free space", path.display()))?))
    }

    /// Its size so far.
    pub fn bytes_written(&self) -> u64 {
        self.0.metadata().map_or(0, |metadata| metadata.len())
    }

    /// A stream that writes to it.
    pub fn stdio(&self) -> Result<Stdio> {
        Ok(self.0.try_clone()?.into())
    }

    /// The file from its start.
    pub fn reader(&self) -> Result<&File> {
        (&self.0).rewind()?;
        Ok(&self.0)
    }

    /// All of it. A huge one is an error.
    pub fn text(&self) -> Result<String> {
        if self.0.metadata()?.len() > LARGEST_OUTPUT_MIB << 20 {
            bail!("a command printed more than the limit of {LARGEST_OUTPUT_MIB} MiB; make it quieter");
        }
        let mut bytes = Vec::new();
        self.reader()?.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The last few lines, for an error message.
    pub fn tail(&self) -> String {
        let mut file = &self.0;
        let start = self.bytes_written().saturating_sub(TAIL_BYTES);
        let mut bytes = Vec::new();
        let _ = file.seek(SeekFrom::Start(start)).and_then(|_| file.take(TAIL_BYTES).read_to_end(&mut bytes));
        let text = String::from_utf8_lossy(&bytes);
        // The rest of a word that was cut may be the end of a secret, which would no longer be known as one.
        text.split_once(char::is_whitespace).filter(|_| start > 0).map_or(&*text, |(_, rest)| rest).trim().to_owned()
    }
}

/// What a finished command left.
pub struct Output {
    /// How it ended.
    pub exit: Exit,
    /// What it printed.
    pub stdout: Log,
    /// What it complained of.
    pub stderr: Log,
}

impl Output {
    /// The end of both streams, for an error message.
    pub fn tail(&self) -> String {
        format!("{}\n{}", self.stdout.tail(), self.stderr.tail()).trim().to_owned()
    }
}

/// Runs `command` to its end, or to `limit`.
pub fn run(command: &mut Command, limit: Option<Duration>) -> Result<Output> {
    let (stdout, stderr) = (Log::new()?, Log::new()?);
    let exit = Child::spawn(command.stdout(stdout.stdio()?).stderr(stderr.stdio()?))?.wait(limit)?;
    Ok(Output { exit, stdout, stderr })
}

/// Runs `command` to its end, and shows `watch` the end of its standard error now and then.
pub fn run_watched(command: &mut Command, watch: impl Fn(&str)) -> Result<Output> {
    // A reader moves the place that it shares with the writer, unless the writer appends.
    let appended = tempfile::Builder::new().append(true).tempfile().context(NO_TEMPORARY_FILE)?;
    let (stdout, stderr) = (Log::new()?, Log(appended.into_file()));
    let mut child = Child::spawn(command.stdout(stdout.stdio()?).stderr(stderr.stdio()?))?;
    loop {
        match child.poll(HEARTBEAT * 5)? {
            Some(exit) => return Ok(Output { exit, stdout, stderr }),
            None => watch(&(stderr.tail() + "\r")),
        }
    }
}

/// What `command` prints; an error with its complaint unless it succeeds.
pub fn read(command: &mut Command) -> Result<String> {
    let output = run(command, None)?;
    if !output.exit.success() {
        bail!("`{}` {}\n{}", command.get_program().display(), output.exit, output.stderr.tail());
    }
    output.stdout.text()
}

/// Words as a line that a shell reads back as the same words.
pub fn shell_line<S: AsRef<std::ffi::OsStr>>(words: impl IntoIterator<Item = S>) -> String {
    let quote = |word: S| {
        let word = word.as_ref().to_string_lossy().into_owned();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_=/.,:%+@".contains(c) && !os::SHELL_SYNTAX.contains(c);
        let plain = !word.is_empty() && word.chars().all(is_plain);
        if plain { word } else { os::quoted(&word) }
    };
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// The command that has the system's shell run `line`.
pub fn shell(line: &str) -> Command {
    let (shell, arguments) = os::shell(line);
    os::command(&shell, shell.as_os_str(), &arguments)
}

/// `command` as a shell line.
pub fn describe(command: &Command) -> String {
    let program = std::path::Path::new(command.get_program());
    shell_line(program.file_name().into_iter().chain(command.get_args()))
}

/// Maps `items` on all cores, keeping their order. Nothing may be timed meanwhile.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let share = items.len().div_ceil(system::cores()).max(1);
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            items.chunks(share).map(|chunk| scope.spawn(|| chunk.iter().map(&work).collect::<Vec<R>>())).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// Does `work` for both sides at once. Nothing may be timed meanwhile.
pub fn on_both_sides<R: Send>(work: impl Fn(Side) -> Result<R> + Sync) -> Result<Sides<R>> {
    let mut done = in_parallel(&Side::BOTH, |side| work(*side));
    Sides::try_new(|_| done.remove(0))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn shell(script: &str, limit: Option<Duration>) -> Output {
        run(&mut super::shell(script), limit).unwrap()
    }

    #[test]
    fn codes_signals_and_time_outs_are_told_apart() {
        assert_eq!(shell("exit 3", None).exit, Exit::Code(3));
        assert_eq!(shell("kill -ABRT $$", None).exit, Exit::Signal(libc::SIGABRT));
        assert_eq!(shell("sleep 600", Some(Duration::ZERO)).exit, Exit::TimedOut(Duration::ZERO));
    }

    #[test]
    fn a_shell_reads_a_line_back_as_the_same_words() {
        let line = shell_line(["printf", "[%s]", "a b", "$(x)'`", ""]);
        assert_eq!(shell(&line, None).stdout.text().unwrap(), "[a b][$(x)'`][]");
    }
}

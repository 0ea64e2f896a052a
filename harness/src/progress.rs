//! Tells the user, on standard error, what flagcost is doing: with a bar on a terminal, and in lines elsewhere.
//!
//! Like a log, it is told from anywhere and answers nothing. It wakes once a second, which is far less often than the
//! system's own timer disturbs a measurement.

use std::io::{IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use flagcost_reports::terminal_text;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

const TICK: Duration = Duration::from_secs(1);
/// Without a terminal, a line is printed at least this often.
const LONGEST_SILENCE: Duration = Duration::from_secs(20);
/// How many of the latest settled rows stand under the bar.
const MOST_SETTLED: usize = 6;
const STEPS: u64 = 1000;

static SHOWN: Mutex<Option<Progress>> = Mutex::new(None);

struct Progress {
    /// `None` without a terminal.
    bar: Option<ProgressBar>,
    subject: String,
    stage: String,
    detail: String,
    ahead: String,
    /// How much of the stage is done, where no time is known.
    share: f64,
    began: Instant,
    /// How long the stage may take in all, as far as is known.
    expected: Option<Duration>,
    settled: Vec<String>,
    last_line: Instant,
}

/// Progress is shown for as long as this lives.
pub struct Showing;

/// Starts to show progress, unless the log of --verbose takes its place.
pub fn show() -> Showing {
    let style = ProgressStyle::with_template("{bar:24} {prefix}\n{msg}").expect("the template is well formed");
    let bar = std::io::stderr().is_terminal().then(|| ProgressBar::new(STEPS).with_style(style));
    let (now, (subject, stage, detail, ahead, share, settled)) = (Instant::now(), Default::default());
    let progress =
        Progress { bar, subject, stage, detail, ahead, share, began: now, expected: None, settled, last_line: now };
    *SHOWN.lock().unwrap_or_else(PoisonError::into_inner) =
        Some(progress).filter(|_| !log::log_enabled!(log::Level::Info));
    std::thread::spawn(|| {
        while with(Progress::tick).is_some() {
            std::thread::sleep(TICK);
        }
    });
    Showing
}

impl Drop for Showing {
    fn drop(&mut self) {
        let shown = SHOWN.lock().unwrap_or_else(PoisonError::into_inner).take();
        shown.and_then(|progress| progress.bar).iter().for_each(ProgressBar::finish_and_clear);
    }
}

fn with(change: impl FnOnce(&mut Progress)) -> Option<()> {
    SHOWN.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(change)
}

/// Names what the stages that follow are of.
pub fn subject(text: &str) {
    with(|progress| (progress.subject, progress.settled) = (format!("{text}: "), Vec::new()));
}

pub fn stage(text: &str) {
    log::info!("{text}");
    with(|progress| {
        (progress.stage, progress.detail) = (text.to_owned(), String::new());
        (progress.began, progress.expected, progress.share) = (Instant::now(), None, 0.0);
        progress.draw();
    });
}

/// Says that the stage has got through `done` of `all` these `things`.
pub fn advance(done: usize, all: usize, things: &str) {
    // They differ too much in size for their count to tell the time that is left.
    with(|progress| {
        (progress.detail, progress.share) = (format!(", {done} of {all} {things}"), done as f64 / all.max(1) as f64);
    });
}

/// Says how the stage stands, and how much longer it may take.
pub fn standing(detail: String, left: Duration) {
    with(|progress| {
        (progress.expected, progress.detail) = (Some(progress.began.elapsed() + left), format!(", {detail}"))
    });
}

/// Names the steps that come after the stages that follow.
pub fn ahead(steps: &[&str]) {
    with(|progress| {
        progress.ahead = if steps.is_empty() { String::new() } else { format!("; then {}", steps.join(", ")) }
    });
}

/// Says something that stays on the screen.
pub fn say(text: &str) {
    log::info!("{text}");
    with(|progress| {
        let line = format!("{}{text}", progress.subject);
        match &progress.bar {
            Some(bar) => bar.println(one_line(&line)),
            None => progress.print(&line),
        }
    });
}

/// Shows a row that is settled, and that stands out.
pub fn settled(row: &str) {
    with(|progress| match progress.bar {
        Some(_) => progress.settled.push(one_line(row)),
        None => progress.print(&format!("{}{row}", progress.subject)),
    });
}

fn one_line(text: &str) -> String {
    terminal_text(&crate::secrets::masked(text).replace('\n', " "))
}

impl Progress {
    fn tick(&mut self) {
        if !self.stage.is_empty() && (self.bar.is_some() || self.last_line.elapsed() >= LONGEST_SILENCE) {
            self.draw();
        }
    }

    fn draw(&mut self) {
        let elapsed = self.began.elapsed();
        let time = match self.expected.and_then(|expected| expected.checked_sub(elapsed)) {
            Some(left) if left >= TICK => format!(", up to {} more", HumanDuration(left)),
            _ if elapsed >= TICK => format!(", for {}", HumanDuration(elapsed)),
            _ => String::new(),
        };
        let line = format!("{}{}{}{time}{}", self.subject, self.stage, self.detail, self.ahead);
        let Some(bar) = &self.bar else { return self.print(&line) };
        let share = self.expected.map_or(self.share, |expected| elapsed.div_duration_f64(expected).min(1.0));
        bar.set_position((share * STEPS as f64) as u64);
        bar.set_prefix(one_line(&line));
        bar.set_message(self.settled[self.settled.len().saturating_sub(MOST_SETTLED)..].join("\n"));
    }

    fn print(&mut self, line: &str) {
        self.last_line = Instant::now();
        let _ = writeln!(std::io::stderr(), "{}", one_line(line));
    }
}

//! One line of progress on standard error, shown only on a terminal.
//!
//! It is drawn only when it is told to, and that is between timings: a thread that ticks would disturb them.

use flagcost_reports::terminal_text;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub struct Progress {
    line: ProgressBar,
    /// What the line begins with.
    pub subject: String,
}

impl Progress {
    pub fn new() -> Progress {
        // With --verbose, the log takes its place.
        let line = if cfg!(test) || log::log_enabled!(log::Level::Info) {
            ProgressBar::hidden()
        } else {
            ProgressBar::new_spinner()
        };
        let style = ProgressStyle::with_template("{wide_msg}").expect("the template is well formed");
        Progress { line: line.with_style(style).with_finish(ProgressFinish::AndClear), subject: String::new() }
    }

    pub fn show(&mut self, text: &str) {
        let text = format!("{}{text}", self.subject).replace('\n', " ");
        log::info!("{text}");
        self.line.set_message(terminal_text(&text));
    }
}

//! One line of progress on standard error, shown only on a terminal and only between timings.

use std::io::{IsTerminal, Write};

use flagcost_reports::terminal_text;

pub struct Progress {
    shown: bool,
    /// What the line begins with.
    pub subject: String,
}

impl Progress {
    pub fn new() -> Progress {
        let is_capable = std::env::var_os("TERM").is_none_or(|terminal| terminal != "dumb");
        Progress { shown: !cfg!(test) && is_capable && std::io::stderr().is_terminal(), subject: String::new() }
    }

    pub fn show(&mut self, text: &str) {
        self.write(&terminal_text(&format!("{}{text}", self.subject).replace('\n', " ")));
    }

    /// Wrapping is turned off meanwhile, so that a long line is still one line to erase.
    fn write(&self, text: &str) {
        if self.shown {
            let _ = write!(std::io::stderr(), "\r\x1b[2K\x1b[?7l{text}\x1b[?7h");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.write("");
    }
}

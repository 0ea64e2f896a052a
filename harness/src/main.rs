//! flagcost: what does this flag cost, and may it ship?
//!
//! One program plays several parts: the command, the rustc wrapper, a C compiler's tools, the launcher and the reaper.

mod build;
mod cli;
mod commands;
mod executable;
mod fault;
mod harnesses;
mod home;
mod instruments;
mod observation;
mod plan;
mod progress;
mod randomiser;
mod run;
mod secrets;

use std::io::Write;
use std::process::ExitCode;

use crate::build::{native, wrapper};
use crate::harnesses::program::launcher;
#[cfg(unix)]
use process::reaper;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).take(2).collect();
    let ended = native::stand_in().unwrap_or_else(|| match (&arguments[..], std::env::var(wrapper::VARIABLE)) {
        (_, Ok(orders)) => wrapper::main(&orders),
        ([part, file], _) if part == launcher::ARGUMENT => launcher::main(file.as_ref()).map(|()| ExitCode::SUCCESS),
        #[cfg(unix)]
        ([part, mark], _) if part == reaper::ARGUMENT => {
            reaper::main(&mark.to_string_lossy());
            Ok(ExitCode::SUCCESS)
        }
        _ => {
            process::system::share_one_heap();
            cli::main()
        }
    });
    ended.unwrap_or_else(|error| {
        let _ = writeln!(
            std::io::stderr(),
            "error: {}",
            flagcost_reports::terminal_text(&secrets::masked(&format!("{error:#}")))
        );
        ExitCode::from(judge::gate::COULD_NOT_RUN)
    })
}

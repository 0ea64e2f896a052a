//! The loop as a program. Its argument says where the loop runs, or how the program misbehaves.

use std::process::{Command, ExitCode};

const HUNDREDS: u64 = 24_000;

fn main() -> std::io::Result<ExitCode> {
    match std::env::args().nth(1).as_deref() {
        None => known::spin(HUNDREDS),
        // Only a counter that follows threads sees this work.
        Some("threads") => {
            std::thread::scope(|scope| (0..2).for_each(|_| drop(scope.spawn(|| known::spin(HUNDREDS / 2)))))
        }
        Some("crash") => std::process::abort(),
        Some("parent") => drop(Command::new(std::env::current_exe()?).arg("forever").status()?),
        Some("forever") => loop {
            std::thread::park();
        },
        Some(other) => {
            eprintln!("error: `{other}` is none of threads, crash, parent and forever");
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}

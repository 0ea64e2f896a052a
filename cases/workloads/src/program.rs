//! What the two programs share: settings from the environment, the tracker's files, and the exit.

use std::error::Error;
use std::process::ExitCode;
use std::str::FromStr;

/// The result of a program's work.
pub type Outcome<T> = Result<T, Box<dyn Error>>;

/// The number in the variable `name`, or `usual` if it is not set.
pub fn setting<T: FromStr<Err: Error>>(name: &str, usual: T) -> Outcome<T> {
    let Some(text) = std::env::var_os(name) else { return Ok(usual) };
    Ok(text
        .to_string_lossy()
        .parse()
        .map_err(|error| format!("{name} is `{}`: {error}. Set it to a whole number", text.display()))?)
}

/// Does `work`, then writes the tracker's records into the folder that `TENSOR_TRACKING_DIR` names, if any.
pub fn run(work: fn() -> Outcome<()>) -> ExitCode {
    match work().and_then(|()| write_records()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn write_records() -> Outcome<()> {
    #[cfg(feature = "tracking")]
    if let Some(folder) = std::env::var_os("TENSOR_TRACKING_DIR").map(std::path::PathBuf::from) {
        let create = |name| {
            std::fs::File::create(folder.join(name))
                .map_err(|error| format!("cannot write to {}: {error}", folder.display()))
        };
        let records = allocator::tracking::stop();
        records.write_tasks(create("tasks.csv")?)?;
        records.write_blocks(create("blocks.csv")?)?;
    }
    Ok(())
}

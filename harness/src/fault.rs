//! An error that knows its side, its benchmark and what the process printed.

use std::fmt;

use flagcost_reports::model::{Failure, Side};

#[derive(Debug)]
pub struct Fault(pub Failure);

impl Fault {
    pub fn new(reason: impl fmt::Display, output: String) -> Fault {
        Fault(Failure { reason: reason.to_string(), output, ..Failure::default() })
    }

    /// Any error as a fault. One that already is a fault keeps what it knows.
    pub fn from_error(error: anyhow::Error) -> Fault {
        error.downcast().unwrap_or_else(|error| Fault::new(format!("{error:#}"), String::new()))
    }

    pub fn on(mut self, side: Side) -> Fault {
        self.0.side = Some(side);
        self
    }

    pub fn in_benchmark(mut self, name: &str) -> Fault {
        self.0.benchmark = Some(name.to_owned());
        self
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{}\n{}", self.0.reason, self.0.output).trim_end())
    }
}

impl std::error::Error for Fault {}

/// Names the side on which an error arose.
pub trait OnSide<T> {
    fn on_side(self, side: Side) -> anyhow::Result<T>;
}

impl<T> OnSide<T> for anyhow::Result<T> {
    fn on_side(self, side: Side) -> anyhow::Result<T> {
        self.map_err(|error| Fault::from_error(error).on(side).into())
    }
}

/// Makes an `attempt` under a condition of flagcost's own making, such as a tool or another layout.
///
/// A failure is put down to that condition, and is inside the result, only if it comes again. One that does not is the
/// program's own, and must not be lost by going on without the condition.
pub fn unless_sporadic<T>(mut attempt: impl FnMut() -> anyhow::Result<T>) -> anyhow::Result<anyhow::Result<T>> {
    let error = match attempt() {
        Ok(done) => return Ok(Ok(done)),
        Err(error) => error,
    };
    let again = attempt();
    process::check_interrupt()?;
    if again.is_ok() { Err(error) } else { Ok(again) }
}

/// The start of an error, on one line.
pub fn in_brief(error: &anyhow::Error) -> String {
    format!("{error:#}").lines().take(2).collect::<Vec<_>>().join(": ")
}

/// A sentence that offers the names nearest to a misspelt one.
pub fn nearest<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names: Vec<&str> = names.into_iter().collect();
    names.sort_by_key(|name| (strsim::damerau_levenshtein(wanted, name), *name));
    names.dedup();
    names.truncate(3);
    if names.is_empty() { "It has none".into() } else { format!("The nearest: {}", names.join(", ")) }
}

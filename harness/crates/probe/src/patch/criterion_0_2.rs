//! Where the probe goes in criterion 0.2, which reads the clock itself and has no `Measurement`.

use anyhow::{Context, Result, ensure};
use regex::{Captures, Regex};

use super::criterion::{PLAIN_RUN, lowered};
use super::{Sources, with_own_clock};

const START: &str = "let start = Instant::now();";
const END: &str = "start.elapsed()";

pub fn patch(sources: &mut Sources) -> Result<()> {
    sources.edit(&["analysis/mod.rs"], analysis)?;
    sources.edit(&["lib.rs"], |text| with_own_clock(&lowered(&bencher(text)?)?))
}

fn analysis(text: &str) -> Result<String> {
    let start = Regex::new(r"fn common<T>[^{]*\broutine:[^{]*\bparameter:[^{]*\{")?;
    let found = start.find(text).context("criterion has no `analysis::common`")?;
    let call = format!(
        "if crate::flagcost_probe::serve(id.id(), true, {PLAIN_RUN}, &mut || routine.test(parameter)) {{ return; }}"
    );
    Ok(format!("{} {call}{}", &text[..found.end()], &text[found.end()..]))
}

/// Puts the body of every `iter` method in a loop over the probe's batches, and marks its timed regions.
fn bencher(text: &str) -> Result<String> {
    let body = Regex::new(r"(?s)self\.iterated = true;(.*?)\r?\n    \}")?;
    ensure!(body.is_match(text), "criterion's `iter` methods are of an unknown form");
    let looped = body.replace_all(text, |found: &Captures<'_>| {
        let style = if found[1].contains("self.elapsed += ") { "Batched" } else { "Plain" };
        let marked = found[1]
            .replace(START, &format!("{START} crate::flagcost_probe::enter();"))
            .replace(END, &format!("{{ crate::flagcost_probe::leave(); {END} }}"));
        format!(
            "self.iterated = true; let mut turns = crate::flagcost_probe::BatchLoop::new(crate::flagcost_probe::Style::{style}); \
             while turns.next(&mut self.iters) {{ {marked} turns.done(self.elapsed.as_nanos() as f64); }}\n    }}"
        )
    });
    Ok(looped.into_owned())
}

//! Where the probe goes in criterion and its forks.

use anyhow::{Context, Result, ensure};
use regex::{Captures, Regex};

use super::{Sources, with_own_clock};

/// How long criterion runs a benchmark, by the `config` that its analysis is given.
pub(super) const PLAIN_RUN: &str = "(config.warm_up_time + config.measurement_time, config.sample_size as u64, \
                                    config.measurement_time / config.sample_size as u32, None)";

pub fn patch(sources: &mut Sources) -> Result<()> {
    sources.edit(&["analysis/mod.rs"], analysis)?;
    sources.edit(&["measurement.rs"], with_own_clock)?;
    sources.edit(&["bencher.rs", "lib.rs"], |text| with_own_clock(&lowered(&bencher(text)?)?))
}

/// Hands each benchmark to the probe where criterion would begin to sample it, whatever its settings.
fn analysis(text: &str) -> Result<String> {
    let start = Regex::new(r"(?s)fn common<M\b[^{]*\broutine:[^{]*\bcriterion:[^{]*\bparameter:[^{]*\{")?;
    let found = start.find(text).context("criterion has no `analysis::common`")?;
    let call = format!(
        "if crate::flagcost_probe::serve(id.id(), \
                ::std::any::type_name::<M>() == ::std::any::type_name::<crate::measurement::WallTime>(), \
                {PLAIN_RUN}, &mut || {{ routine.bench(&criterion.measurement, &[1], parameter); }}) {{ return; }}"
    );
    Ok(format!("{} {call}{}", &text[..found.end()], &text[found.end()..]))
}

/// Has each `iter` method call itself again from lower on the stack, so that its own code stays as it is.
pub(super) fn lowered(text: &str) -> Result<String> {
    let method = Regex::new(r"(fn (iter\w*)<[^(]*\(\s*&mut self,([^)]*)\)[^{]*\{)(\s*self\.iterated = true;)")?;
    let name = Regex::new(r"(\w+): ")?;
    let again = |found: &Captures<'_>| {
        let arguments: Vec<&str> = name.captures_iter(&found[3]).map(|name| name.extract::<1>().1[0]).collect();
        format!(
            "{} if crate::flagcost_probe::is_to_be_lowered() {{ return crate::flagcost_probe::lowered(move || self.{}({})); }} {}",
            &found[1],
            &found[2],
            arguments.join(", "),
            &found[4]
        )
    };
    Ok(method.replace_all(text, again).into_owned())
}

/// Puts the body of every `iter` method in a loop over the probe's batches, and marks its timed regions.
///
/// The routine keeps its single call site, so it is inlined as it is without the probe.
fn bencher(text: &str) -> Result<String> {
    // CodSpeed's fork reads a clock first, and reports it after the body, so that stays outside the loop.
    let body = Regex::new(
        r"(?s)\b(self|b)\.iterated = true;(\s*let bench_start = [^;]*;)?(.*?\.elapsed_time = time_start\.elapsed\(\);)",
    )?;
    let start = Regex::new(r"let start(: [^=]+)? = \w+\.measurement\.start\(\);")?;
    let end = Regex::new(r"\w+\.measurement\.end\(start\)")?;
    let custom = Regex::new(r"\w+\.value = routine\(\w+\.iters\)(\.await)?;")?;
    let mut methods = 0;
    let looped = body.replace_all(text, |found: &Captures<'_>| {
        let bencher = &found[1];
        let (before, body) = (found.get(2).map_or("", |clock| clock.as_str()), &found[3]);
        methods += 1;
        let style = match (custom.is_match(body), start.find_iter(body).count()) {
            (true, _) => "Custom",
            (false, 1) => "Plain",
            (false, _) => "Batched",
        };
        format!(
            "{bencher}.iterated = true; {before} let mut turns = crate::flagcost_probe::BatchLoop::new(crate::flagcost_probe::Style::{style}); \
             while turns.next(&mut {bencher}.iters) {{ {body} turns.done({bencher}.measurement.to_f64(&{bencher}.value)); }}"
        )
    });
    ensure!(
        methods > 0
            && methods == text.matches(".iterated = true;").count()
            && start.find_iter(text).count() == end.find_iter(text).count()
            && start.is_match(text),
        "criterion's `iter` methods are of an unknown form"
    );
    let marked = start.replace_all(&looped, "$0 crate::flagcost_probe::enter();");
    let marked = end.replace_all(&marked, "{ crate::flagcost_probe::leave(); $0 }");
    Ok(custom.replace_all(&marked, "crate::flagcost_probe::enter(); $0 crate::flagcost_probe::leave();").into_owned())
}

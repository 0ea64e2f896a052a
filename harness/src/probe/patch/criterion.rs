//! Where the probe goes in criterion and its forks.

use anyhow::{Context, Result, ensure};
use regex::{Captures, Regex};

use super::Sources;

pub fn patch(sources: &mut Sources) -> Result<()> {
    sources.edit(&["analysis/mod.rs"], analysis)?;
    sources.edit(&["bencher.rs", "lib.rs"], bencher)
}

/// Hands each benchmark to the probe where criterion would begin to sample it, whatever its settings.
fn analysis(text: &str) -> Result<String> {
    let start = Regex::new(r"(?s)fn common<M\b[^{]*\broutine:[^{]*\bcriterion:[^{]*\bparameter:[^{]*\{")?;
    let found = start.find(text).context("criterion has no `analysis::common`")?;
    let call = "if crate::flagcost_probe::serve(id.id(), \
                ::std::any::type_name::<M>() == ::std::any::type_name::<crate::measurement::WallTime>(), \
                &mut || { routine.bench(&criterion.measurement, &[1], parameter); }) { return; }";
    Ok(format!("{} {call}{}", &text[..found.end()], &text[found.end()..]))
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
            (true, _) => "CUSTOM",
            (false, 1) => "PLAIN",
            (false, _) => "BATCHED",
        };
        format!(
            "{bencher}.iterated = true; {before} let mut turns = crate::flagcost_probe::BatchLoop::new(crate::flagcost_probe::{style}); \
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

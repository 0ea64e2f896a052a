//! Where the probe goes in divan and its forks.

use anyhow::{Result, ensure};
use regex::Regex;

use super::{Sources, with_own_clock};

pub fn patch(sources: &mut Sources) -> Result<()> {
    sources.edit(&["tree_painter.rs"], names)?;
    sources.edit(&["divan.rs"], entries)?;
    sources.edit(&["time/timestamp/mod.rs"], with_own_clock)?;
    sources.edit(&["benchmark/mod.rs", "bench/mod.rs"], sampling)
}

/// Applies each pattern's replacement. All of `needed` must match, and `optional` ones only save time.
fn replaced(text: &str, needed: &[(&str, &str)], optional: &[(&str, &str)]) -> Result<String> {
    let mut text = text.to_owned();
    for (place, (pattern, replacement)) in needed.iter().chain(optional).enumerate() {
        let regex = Regex::new(pattern)?;
        ensure!(place >= needed.len() || regex.is_match(&text), "divan has no `{pattern}`");
        text = regex.replace_all(&text, replacement.replace("PROBE", "crate::flagcost_probe")).into_owned();
    }
    Ok(text)
}

/// A benchmark's name is its path in the tree that divan walks.
fn names(text: &str) -> Result<String> {
    let needed = [
        (r"fn start_(parent|leaf)\(&mut self, name: &str[^{]*\{", "$0 PROBE::names::descend(name);"),
        (r"fn finish_(parent|leaf|empty_leaf)\(&mut self[^{]*\{", "$0 PROBE::names::ascend();"),
    ];
    replaced(text, &needed, &[])
}

/// Hands each benchmark, at each of its thread counts, to the probe.
fn entries(text: &str) -> Result<String> {
    let run = r"(?s)let mut bench_context =\s*BenchContext::new\([^;]*;\s*with_bencher\([^;]*;";
    let served = "if PROBE::serve(&PROBE::names::path(), true, (options.min_time.unwrap_or_default(), \
                  options.max_time.map_or(u64::from(options.sample_count.unwrap_or(100)) * u64::from(options.sample_size.unwrap_or(1)), |_| 1), \
                  ::std::time::Duration::ZERO, \
                  PROBE::SetCount::new(options.sample_count.unwrap_or(0).into(), options.sample_size.unwrap_or(0).into()) \
                      .filter(|_| options.min_time.or(options.max_time).is_none())), \
                  &mut || { $0 }) \
                  { tree_painter.borrow_mut().finish_empty_leaf(); continue; } $0";
    let precision = r#"if action\.is_bench\(\)( \{\s*eprintln!\("Timer precision)"#;
    replaced(text, &[(run, served)], &[(precision, "if action.is_bench() && !PROBE::is_serving() $1")])
}

/// Has the probe say how many samples there are, and how large.
fn sampling(text: &str) -> Result<String> {
    let needed = [
        (
            r"(?m)^        while \{",
            "let (mut turns, mut batch) = (PROBE::BatchLoop::new(PROBE::Style::Plain), 1); \
             while if PROBE::is_serving() { turns.next(&mut batch) } else {",
        ),
        (
            r"let sample_size = (current_mode\.sample_size\(\));",
            "let sample_size = if PROBE::is_serving() { batch as u32 } else { $1 };",
        ),
        (
            r"let slowest_time = slowest_sample\.duration\(\);",
            "$0 if PROBE::is_serving() { turns.done(slowest_time.picos as f64 / 1e3); continue; }",
        ),
        (r"sample_start = UntaggedTimestamp::start\(timer_kind\);", "$0 PROBE::enter();"),
        (r"sample_end = UntaggedTimestamp::end\(timer_kind\);", "PROBE::leave(); $0"),
    ];
    let optional = [
        (
            r"if current_mode\.is_tune\(\)( \{\s*timer\.precision)",
            "if current_mode.is_tune() && !PROBE::is_serving() $1",
        ),
        (
            r"= (timer\.bench_overheads\(\));",
            "= if PROBE::is_serving() { &crate::time::TimedOverhead::ZERO } else { $1 };",
        ),
    ];
    replaced(text, &needed, &optional)
}

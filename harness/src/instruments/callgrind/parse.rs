//! Reads Callgrind's output, as written without compression and with callers in the function names.

use std::collections::HashMap;
use std::io::BufRead;

use anyhow::{Context, Result, ensure};

use crate::instruments::attribution::{Amounts, LOOP, shown};
use layout::binary::symbols::plain_name;

/// Adds each call stack's own instructions to `stacks`. A stack is its frames joined by newlines, outermost first.
pub fn add_stacks(text: impl BufRead, stacks: &mut Amounts) -> Result<()> {
    let mut own: HashMap<String, u64> = HashMap::new();
    let mut function = None;
    let mut positions = 1;
    let mut is_callees = false;
    for line in text.lines() {
        let line = line?;
        if let Some(name) = line.strip_prefix("fn=") {
            function = Some(name.to_owned());
        } else if let Some(names) = line.strip_prefix("positions:") {
            positions = names.split_whitespace().count();
        } else if let Some(names) = line.strip_prefix("events:") {
            ensure!(names.split_whitespace().next() == Some("Ir"), "its first event is not instructions");
        } else if line.starts_with("calls=") {
            is_callees = true;
        } else if line.starts_with(|c: char| c.is_ascii_digit()) && !std::mem::take(&mut is_callees) {
            let count: u64 =
                line.split_whitespace().nth(positions).unwrap_or("0").parse().context("a count is no number")?;
            let function = function.as_ref().context("a count comes before any function")?;
            match own.get_mut(function) {
                Some(sum) => *sum = sum.saturating_add(count),
                None => _ = own.insert(function.clone(), count),
            }
        }
    }
    let mut names: HashMap<&str, String> = HashMap::new();
    for (function, count) in own.iter().filter(|(_, count)| **count > 0) {
        let mut frames: Vec<String> =
            function.split('\'').map(|symbol| names.entry(symbol).or_insert_with(|| frame(symbol)).clone()).collect();
        // What calls criterion's loop is the harness, and what the probe runs is not the benchmark's.
        frames.truncate(frames.iter().position(|frame| frame == LOOP).map_or(usize::MAX, |root| root + 1));
        if !frames[0].contains("flagcost_probe") {
            frames.retain(|frame| !frame.contains("flagcost_probe"));
            frames.reverse();
            *stacks.entry(frames.join("\n")).or_default() += *count as f64;
        }
    }
    Ok(())
}

/// A function without a symbol is shown by its address, which differs between the sides.
fn frame(symbol: &str) -> String {
    if symbol.starts_with("0x") { "(unnamed)".into() } else { shown(plain_name(symbol)) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_function_gets_its_own_instructions_and_not_its_callees() {
        let text = "positions: line\nevents: Ir\nfn=main\n3 10\ncfn=_ZN1a1f17h1854dee5fd9945b4E'main\ncalls=2 0\n3 500\n4 5\n\nfn=_ZN1a1f17h1854dee5fd9945b4E'main\n0 500\ntotals: 515\n";
        let mut stacks = Amounts::new();
        add_stacks(text.as_bytes(), &mut stacks).unwrap();
        assert_eq!(stacks, [("main".into(), 15.0), ("main\na::f".into(), 500.0)].into());
    }

    proptest! {
        #[test]
        fn any_text_gives_counts_or_an_error(text in "((fn=|calls=|positions:|events: Ir|0 |1 )?[ '0-9a-zé_Z]{0,24}\n){0,10}") {
            let mut stacks = Amounts::new();
            let _ = add_stacks(text.as_bytes(), &mut stacks);
            prop_assert!(stacks.values().all(|count| *count > 0.0));
        }
    }
}

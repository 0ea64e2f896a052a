//! Reads Callgrind's output, as written without compression and with callers in the function names.

use std::collections::HashMap;
use std::io::BufRead;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::instruments::attribution::{LOOP, shown};
use crate::instruments::profile::{Instruction, Line, Profile};
use layout::binary::symbols::plain_name;

/// A cost is passed from callee to caller at most this often, since recursion could pass it round for ever.
const MOST_CALLERS: usize = 64;

/// An instruction of the side's own, with its line if it is the project's.
pub type Located = Option<(Instruction, Option<Line>)>;

/// A function under one chain of callers.
#[derive(Default)]
struct Node {
    /// Its own instructions.
    counts: HashMap<Located, f64>,
    calls: Vec<Call>,
}

/// A call of a node, and all the instructions that it took.
struct Call {
    caller: usize,
    line: Option<Line>,
    count: f64,
}

/// Adds one dump to `profile`. Where it has addresses, `locate` is asked for each, with the file that it is in.
pub fn add(text: impl BufRead, locate: impl Fn(&str, u64) -> Located, profile: &mut Profile) -> Result<()> {
    let (mut nodes, mut numbers): (Vec<Node>, HashMap<String, usize>) = Default::default();
    let (mut object, mut function, mut callee, mut is_call, mut positions) = (String::new(), None, None, false, 1);
    for line in text.lines() {
        let line = line?;
        let mut number = |name: &str| {
            let number = *numbers.entry(name.to_owned()).or_insert(nodes.len());
            nodes.resize_with(nodes.len().max(number + 1), Node::default);
            number
        };
        if let Some(name) = line.strip_prefix("fn=") {
            function = Some(number(name));
        } else if let Some(name) = line.strip_prefix("cfn=") {
            callee = Some(number(name));
        } else if let Some(path) = line.strip_prefix("ob=") {
            path.clone_into(&mut object);
        } else if let Some(names) = line.strip_prefix("positions:") {
            positions = names.split_whitespace().count();
        } else if let Some(names) = line.strip_prefix("events:") {
            ensure!(names.split_whitespace().next() == Some("Ir"), "its first event is not instructions");
        } else if line.starts_with("calls=") {
            is_call = true;
        } else if line.starts_with(|c: char| c.is_ascii_digit()) {
            let count: u64 =
                line.split_whitespace().nth(positions).unwrap_or("0").parse().context("a count is no number")?;
            let (caller, count) = (function.context("a count comes before any function")?, count as f64);
            let address =
                line.strip_prefix("0x").and_then(|rest| u64::from_str_radix(rest.split(' ').next()?, 16).ok());
            let located = address.and_then(|address| locate(&object, address));
            match callee {
                _ if !std::mem::take(&mut is_call) => *nodes[caller].counts.entry(located).or_default() += count,
                Some(callee) if callee != caller => {
                    nodes[callee].calls.push(Call { caller, line: located.and_then(|(_, line)| line), count });
                }
                _ => {}
            }
        }
    }
    let (mut names, mut unplaced) = (HashMap::new(), vec![0.0; nodes.len()]);
    for (name, number) in &numbers {
        let Some(stack) = stack(name, &mut names) else { continue };
        for (located, count) in nodes[*number].counts.iter().filter(|(_, count)| **count > 0.0) {
            let (instruction, line) = located.clone().map_or((None, None), |(at, line)| (Some(at), line));
            instruction.into_iter().for_each(|at| *profile.instructions.entry(at).or_default() += count);
            *line.clone().map_or(&mut unplaced[*number], |line| profile.lines.entry(line).or_default()) += count;
            *profile.stacks.entry((stack.clone(), line)).or_default() += count;
        }
    }
    if !profile.instructions.is_empty() {
        pass_to_callers(&nodes, unplaced, profile);
    }
    Ok(())
}

/// Gives what each node has run outside the project to the lines that called it, by the share of each in its count.
fn pass_to_callers(nodes: &[Node], mut unplaced: Vec<f64>, profile: &mut Profile) {
    for _ in 0..MOST_CALLERS {
        let passed = std::mem::replace(&mut unplaced, vec![0.0; nodes.len()]);
        for (Node { calls, .. }, cost) in nodes.iter().zip(passed).filter(|(_, cost)| *cost > 0.0) {
            let all: f64 = calls.iter().map(|call| call.count).sum();
            for Call { caller, line, count } in calls.iter().filter(|call| call.count > 0.0) {
                let to = line.clone().map_or(&mut unplaced[*caller], |line| profile.lines.entry(line).or_default());
                *to += cost * (count / all);
            }
        }
    }
}

/// The call stack of a node with this `name`. `None` for what the probe runs, which is not the benchmark's.
fn stack<'a>(name: &'a str, names: &mut HashMap<&'a str, String>) -> Option<Arc<str>> {
    // A function without a symbol is shown by its address, which differs between the sides.
    let frame = |symbol: &str| if symbol.starts_with("0x") { "(unnamed)".into() } else { shown(plain_name(symbol)) };
    let mut frames: Vec<String> =
        name.split('\'').map(|symbol| names.entry(symbol).or_insert_with(|| frame(symbol)).clone()).collect();
    // What calls criterion's loop is the harness.
    frames.truncate(frames.iter().position(|frame| frame == LOOP).map_or(usize::MAX, |root| root + 1));
    (!frames[0].contains("flagcost_probe")).then(|| {
        frames.retain(|frame| !frame.contains("flagcost_probe"));
        frames.reverse();
        frames.join("\n").into()
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// In the file `own`, an address is its line.
    fn read(text: &str) -> Result<Profile> {
        let line = |address| Some(Line { file: "a.c".into(), number: address as u32 });
        let mut profile = Profile::default();
        add(text.as_bytes(), |file, at| (file == "own").then(|| (Instruction::default(), line(at))), &mut profile)?;
        Ok(profile)
    }

    #[test]
    fn a_function_gets_its_own_instructions_and_not_its_callees() {
        let text = "positions: line\nevents: Ir\nfn=main\n3 10\ncfn=_ZN1a1f17h1854dee5fd9945b4E'main\ncalls=2 0\n3 500\n4 5\n\nfn=_ZN1a1f17h1854dee5fd9945b4E'main\n0 500\ntotals: 515\n";
        assert_eq!(read(text).unwrap().by_stack(), [("main".into(), 15.0), ("main\na::f".into(), 500.0)].into());
    }

    #[test]
    fn a_line_gets_what_it_calls_outside_the_project_and_not_what_that_calls_back() {
        let text = "positions: instr\nevents: Ir\nob=own\nfn=main\n0x1 1\ncfn=sort'main\ncalls=1 0x0\n0x2 150\ncfn=sort'main\ncalls=1 0x0\n0x3 50\n\
            fn=less'sort'main\n0x4 120\nob=libc\nfn=sort'main\n0x9 60\ncfn=less'sort'main\ncalls=9 0x4\n0x9 120\ncfn=copy'sort'main\ncalls=1 0x0\n0x9 20\n\
            fn=copy'sort'main\n0x8 20\n";
        let lines: Vec<(u32, f64)> =
            read(text).unwrap().lines.into_iter().map(|(it, cost)| (it.number, cost)).collect();
        assert_eq!(lines, [(1, 1.0), (2, 60.0), (3, 20.0), (4, 120.0)]);
    }

    proptest! {
        #[test]
        fn any_text_gives_counts_or_an_error(text in "((fn=|cfn=|ob=own|calls=|positions:|events: Ir|0x1 |1 )?[ '0-9a-zé_Z]{0,24}\n){0,10}") {
            prop_assert!(read(&text).unwrap_or_default().stacks.values().all(|count| *count > 0.0));
        }
    }
}

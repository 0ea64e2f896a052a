//! The source around one line, and the machine code that ran for it on each side.

use std::process::Command;

use flagcost_reports::model::{Excerpt, Listed, Side, Sides};
use layout::binary::symbols::{Function, plain_name};

use super::lines::{self, Matching};
use super::{Code, Instruction, Line, Profile};
use crate::instruments::attribution;

/// The lines on either side of it, and the most instructions and characters that are shown.
const NEIGHBOURS: u32 = 3;
const MOST_INSTRUCTIONS: usize = 32;
const LONGEST_TEXT: usize = 200;

/// That of the line with this `name`.
pub fn of(name: &str, code: &Sides<Code>, profiles: &Sides<Profile>, matching: &Matching) -> Option<Excerpt> {
    let lines = Sides {
        off: (profiles.off.lines.iter().filter(|(line, _)| matching.name(Side::Off, line) == name))
            .max_by(|a, b| a.1.total_cmp(b.1))
            .map(|(line, _)| line),
        on: profiles.on.lines.keys().find(|line| line.to_string() == name),
    };
    let (side, line) = [Side::On, Side::Off].into_iter().find_map(|side| Some((side, lines[side]?)))?;
    let text = lines::text(&code[side].project().root, &line.file).into_iter().zip(1..);
    let source = text.filter(|(_, number)| line.number.abs_diff(*number) <= NEIGHBOURS).map(|(text, number)| Listed {
        place: number.into(),
        text: text.chars().take(LONGEST_TEXT).collect(),
        is_marked: number == line.number,
        cost: None,
    });
    let of_line =
        |side: Side| costliest(&code[side], &profiles[side], |at, _| code[side].line(at).as_ref() == lines[side]);
    // A side that lacks the line shows the function that it is in on the other.
    let holder = of_line(side).and_then(|at| code[side].function(at)).map(|(_, it)| plain_name(&it.symbol));
    let machine_code = Sides::new(|side| {
        let namesake = || costliest(&code[side], &profiles[side], |_, it| Some(plain_name(&it.symbol)) == holder);
        let centre = lines[side].and_then(|_| of_line(side)).or_else(namesake);
        centre.and_then(|centre| around(centre, &code[side], &profiles[side], lines[side])).unwrap_or_default()
    });
    Some(Excerpt { name: name.to_owned(), source: source.collect(), machine_code })
}

/// The first of the costliest instructions that are `wanted`.
fn costliest(code: &Code, profile: &Profile, wanted: impl Fn(Instruction, &Function) -> bool) -> Option<Instruction> {
    let found =
        profile.instructions.iter().filter(|(at, _)| code.function(**at).is_some_and(|(_, it)| wanted(**at, it)));
    found.rev().max_by(|a, b| a.1.total_cmp(b.1)).map(|(at, _)| *at)
}

/// The instructions of its function around `centre`, from the first that has a cost to the last.
fn around(centre: Instruction, code: &Code, profile: &Profile, line: Option<&Line>) -> Option<Vec<Listed>> {
    let (file, function) = code.function(centre)?;
    let mut objdump = Command::new("objdump");
    objdump.args(["--disassemble", "--no-show-raw-insn"]).env("LC_ALL", "C");
    objdump.args([format!("--start-address={}", function.start), format!("--stop-address={}", function.end)]);
    let printed = process::read(objdump.arg(file)).ok()?;
    let all: Vec<(u64, &str)> = printed
        .lines()
        .filter_map(|line| line.split_once(":\t"))
        .filter_map(|(address, text)| Some((u64::from_str_radix(address.trim(), 16).ok()?, text)))
        .collect();
    let first = all.iter().position(|(address, _)| *address == centre.address)?.saturating_sub(MOST_INSTRUCTIONS / 4);
    let listed = all[first..].iter().take(MOST_INSTRUCTIONS).map(|(address, text)| {
        let at = Instruction { address: *address, ..centre };
        Listed {
            place: address - function.start,
            text: readable(text, function),
            is_marked: line.is_some() && code.line(at).as_ref() == line,
            cost: profile.instructions.get(&at).copied(),
        }
    });
    let mut listed: Vec<Listed> = listed.skip_while(|it| it.cost.is_none()).collect();
    listed.truncate(listed.iter().rposition(|it| it.cost.is_some())? + 1);
    Some(listed)
}

/// An instruction with a name or an offset for its target, in place of objdump's `ADDRESS <SYMBOL+OFFSET>`.
fn readable(text: &str, function: &Function) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let Some((before, target)) = text.strip_suffix('>').and_then(|text| text.rsplit_once(" <")) else { return text };
    let (start, address) = before.rsplit_once(' ').unwrap_or_default();
    match u64::from_str_radix(address, 16) {
        Ok(address) if (function.start..function.end).contains(&address) => {
            format!("{start} +{:x}", address - function.start)
        }
        // What objdump names by an offset from another symbol has no name of its own.
        _ if target.contains("+0x") => start.trim_end_matches(" #").to_owned(),
        _ => format!("{start} {}", attribution::brief(&plain_name(target))),
    }
}

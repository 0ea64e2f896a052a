//! Where one side's cost lies: by call stack, by the project's line, and by instruction.

mod code;
pub mod excerpt;
pub mod lines;
pub mod pprof;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::code::Code;
use super::attribution::Amounts;

/// A line of the project.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Line {
    /// Relative to the project's root.
    pub file: Arc<str>,
    pub number: u32,
}

/// An instruction, in one of the files of a [`Code`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instruction {
    file: usize,
    address: u64,
}

/// Costs by call stack, which is its frames joined by newlines, outermost first; and by the line that the last is at.
pub type Stacks = BTreeMap<(Arc<str>, Option<Line>), f64>;

#[derive(Debug, Default)]
pub struct Profile {
    pub stacks: Stacks,
    /// A line has the cost of all that it calls outside the project.
    pub lines: BTreeMap<Line, f64>,
    pub instructions: BTreeMap<Instruction, f64>,
    /// What one sample is worth. It is 0 where everything was counted.
    pub grain: f64,
}

impl std::fmt::Display for Line {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.number)
    }
}

impl Profile {
    pub fn total(&self) -> f64 {
        self.stacks.values().sum()
    }

    /// By call stack alone.
    pub fn by_stack(&self) -> Amounts {
        let mut stacks = Amounts::new();
        self.stacks.iter().for_each(|((stack, _), cost)| *stacks.entry(stack.to_string()).or_default() += cost);
        stacks
    }

    /// For one of this many `iterations`.
    pub fn each(&self, iterations: f64) -> Profile {
        self.beyond(&Profile::default(), iterations)
    }

    /// For one of the `iterations` that it has more than `base`.
    pub fn beyond(&self, base: &Profile, iterations: f64) -> Profile {
        Profile {
            stacks: slope(&self.stacks, &base.stacks, iterations),
            lines: slope(&self.lines, &base.lines, iterations),
            instructions: slope(&self.instructions, &base.instructions, iterations),
            grain: self.grain / iterations,
        }
    }
}

fn slope<K: Ord + Clone>(all: &BTreeMap<K, f64>, base: &BTreeMap<K, f64>, iterations: f64) -> BTreeMap<K, f64> {
    let mut rest = all.clone();
    base.iter().for_each(|(key, cost)| *rest.entry(key.clone()).or_default() -= cost);
    rest.into_iter().filter(|(_, cost)| *cost != 0.0).map(|(key, cost)| (key, cost / iterations)).collect()
}

//! GitHub's workflow commands that put each cost which is over budget on its line.

use std::collections::HashSet;

use crate::model::{Results, Verdict};
use crate::summary::{self, Entry};
use crate::text::line;

/// GitHub shows no more errors from one step.
const MOST_ANNOTATIONS: usize = 10;

/// One command for each line that is blamed, the largest change first.
pub fn annotations(results: &Results) -> String {
    let mut over: Vec<Entry<'_>> =
        summary::entries(&results.comparisons).filter(|entry| entry.row.verdict == Some(Verdict::Over)).collect();
    over.sort_by(|a, b| b.size().total_cmp(&a.size()));
    let mut seen = HashSet::new();
    let commands = over.into_iter().filter_map(|entry| {
        let (file, number) = entry.line().filter(|name| seen.insert(*name))?.rsplit_once(':')?;
        let file = escaped(file).replace(':', "%3A").replace(',', "%2C");
        let message = escaped(&format!("{} is over budget on {}.", entry.comparison.flag, entry.in_brief()));
        Some(format!("::error file={file},line={},title=flagcost::{message}\n", number.parse::<u32>().ok()?))
    });
    commands.take(MOST_ANNOTATIONS).collect()
}

fn escaped(text: &str) -> String {
    line(text).replace('%', "%25")
}

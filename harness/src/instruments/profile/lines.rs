//! Matches the sides' lines. Where they are two revisions, each line of the base is followed through the diff.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use flagcost_reports::model::Sides;
use similar::{Algorithm, DiffTag};

use super::Line;
use crate::instruments::attribution::Amounts;

/// An edited line, or a renamed file, is at least this much like what it was.
const ALIKE: f64 = 0.5;
/// A larger source is neither compared nor shown.
const LARGEST_SOURCE: u64 = 16 << 20;

/// The lines of `file` under `root`. There are none if it cannot be read.
pub fn text(root: &Path, file: &str) -> Vec<String> {
    let path = Some(root.join(file)).filter(|path| path.metadata().is_ok_and(|it| it.len() <= LARGEST_SOURCE));
    let bytes = path.and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
    String::from_utf8_lossy(&bytes).lines().map(String::from).collect()
}

/// Gives the off side's lines the names that they have on the other.
pub struct Follower<'a> {
    roots: Sides<&'a Path>,
    /// The files that the on side has run and the off side lacks.
    new_files: BTreeSet<Arc<str>>,
    edits: HashMap<Arc<str>, (Arc<str>, Edit)>,
}

/// One file, before and after.
struct Edit {
    texts: Sides<Vec<String>>,
    /// Where each line is that the diff keeps, by index.
    kept: HashMap<usize, usize>,
    /// The indices of the new lines that it does not keep.
    added: Vec<usize>,
}

impl Edit {
    fn new(texts: Sides<Vec<String>>) -> Edit {
        let words = texts.map(|lines| lines.iter().map(|line| line.trim()).collect::<Vec<_>>());
        let (mut kept, mut added) = (HashMap::new(), Vec::new());
        for step in similar::capture_diff_slices(Algorithm::Patience, &words.off, &words.on) {
            match step.as_tag_tuple() {
                (DiffTag::Equal, old, new) => kept.extend(old.zip(new)),
                (_, _, new) => added.extend(new),
            }
        }
        Edit { texts, kept, added }
    }

    /// A line that was edited or moved has become the added line that is most like it, and of those the nearest.
    fn follow(&self, old: usize) -> Option<usize> {
        self.kept.get(&old).copied().or_else(|| {
            let text = self.texts.off.get(old)?.trim();
            let likeness = |new: usize| strsim::normalized_levenshtein(text, self.texts.on[new].trim());
            let alike = self.added.iter().map(|new| (likeness(*new), *new)).filter(|(likeness, _)| *likeness >= ALIKE);
            alike.max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.abs_diff(old).cmp(&a.1.abs_diff(old)))).map(|(_, new)| new)
        })
    }

    /// The share of its lines that it keeps.
    fn likeness(&self) -> f64 {
        self.kept.len() as f64 / self.texts.off.len().max(1) as f64
    }
}

impl<'a> Follower<'a> {
    /// `on_lines` are those that the on side has run.
    pub fn new<'b>(roots: Sides<&'a Path>, on_lines: impl Iterator<Item = &'b Line>) -> Follower<'a> {
        let mut new_files: BTreeSet<Arc<str>> = on_lines.map(|line| line.file.clone()).collect();
        new_files.retain(|file| !roots.off.join(&**file).exists());
        Follower { roots, new_files, edits: HashMap::new() }
    }

    /// `None` for a line that was removed.
    pub fn follow(&mut self, line: &Line) -> Option<Line> {
        let Follower { roots, new_files, edits } = self;
        if roots.off == roots.on {
            return Some(line.clone());
        }
        let (file, edit) = edits.entry(line.file.clone()).or_insert_with(|| {
            let to = |file: &Arc<str>| {
                (file.clone(), Edit::new(Sides { off: text(roots.off, &line.file), on: text(roots.on, file) }))
            };
            let renamed = new_files.iter().filter(|_| !roots.on.join(&*line.file).exists()).map(to);
            let renamed = renamed.max_by(|a, b| a.1.likeness().total_cmp(&b.1.likeness()));
            renamed.filter(|(_, edit)| edit.likeness() >= ALIKE).unwrap_or_else(|| to(&line.file))
        });
        Some(Line { file: file.clone(), number: edit.follow(line.number as usize - 1)? as u32 + 1 })
    }

    /// What a line of the off side is called in the evidence.
    pub fn name(&mut self, line: &Line) -> String {
        self.follow(line).map_or_else(|| format!("{line} (removed)"), |line| line.to_string())
    }

    /// Both sides' costs, by those names.
    pub fn named(&mut self, lines: Sides<&BTreeMap<Line, f64>>) -> Sides<Amounts> {
        let mut off = Amounts::new();
        lines.off.iter().for_each(|(line, cost)| *off.entry(self.name(line)).or_default() += cost);
        Sides { off, on: lines.on.iter().map(|(line, cost)| (line.to_string(), *cost)).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_followed_when_it_is_pushed_down_edited_moved_or_in_a_renamed_file() {
        let folders = Sides::new(|_| tempfile::tempdir().unwrap());
        let old = "fn moved() { far(); }\nfn f() {\n    let sum = a + b;\n    log();\n    sum\n}\nfn g() {}\n";
        let new = "// A note.\r\nfn f() {\r\n\tcheck(a);\r\n\tlet total = a + b;\r\n\tsum\r\n}\r\nfn g() {}\r\nfn moved() { far(); }";
        std::fs::write(folders.off.path().join("old.rs"), old).unwrap();
        std::fs::write(folders.on.path().join("new.rs"), new).unwrap();
        let line = |file: &str, number| Line { file: file.into(), number };
        let mut follower = Follower::new(folders.map(|folder| folder.path()), [line("new.rs", 1)].iter());
        assert_eq!(
            [1, 3, 4, 5].map(|number| follower.name(&line("old.rs", number))),
            ["new.rs:8", "new.rs:4", "old.rs:4 (removed)", "new.rs:5"]
        );
    }
}

//! Matches the sides' lines. Where they are two revisions, each line of the base is followed through the diff.
//!
//! An edit can split a line, join several or move one to another file, and changes no work by that. So the edited lines
//! that are versions of each other form a group, which has one name on both sides: that of its costliest new line.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use flagcost_reports::model::{Share, Side, Sides};
use similar::{Algorithm, DiffTag};

use super::Line;
use crate::instruments::attribution::Amounts;

/// Two lines are versions of each other if the longer holds this share of the shorter.
const ALIKE: f64 = 0.6;
/// All pairs are compared, so only this many of a side's edited lines are: the costliest.
const MOST_GROUPED: usize = 256;
/// A larger source is neither compared nor shown.
const LARGEST_SOURCE: u64 = 16 << 20;

/// The lines of `file` under `root`. There are none if it cannot be read.
pub fn text(root: &Path, file: &str) -> Vec<String> {
    let path = Some(root.join(file)).filter(|path| path.metadata().is_ok_and(|it| it.len() <= LARGEST_SOURCE));
    let bytes = path.and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
    String::from_utf8_lossy(&bytes).lines().map(String::from).collect()
}

/// What the diff does with a line.
#[derive(Clone, Copy)]
enum Fate {
    /// With its number on the on side.
    Kept(u32),
    Edited {
        hunk: usize,
    },
}

/// The lines of one file on each side, without white space.
type Diff = Sides<Vec<(String, Fate)>>;

fn diff(roots: Sides<&Path>, file: &str) -> Diff {
    let texts: Sides<Vec<String>> =
        roots.map(|root| text(root, file).iter().map(|line| line.split_whitespace().collect()).collect());
    let mut diff = texts.map(|lines| lines.iter().map(|it| (it.clone(), Fate::Kept(0))).collect::<Vec<_>>());
    for (hunk, step) in similar::capture_diff_slices(Algorithm::Patience, &texts.off, &texts.on).iter().enumerate() {
        let (tag, off, on) = step.as_tag_tuple();
        let first = on.start as u32 + 1;
        for (side, indices) in [(Side::Off, off), (Side::On, on)] {
            for (index, number) in indices.zip(first..) {
                diff[side][index].1 = if tag == DiffTag::Equal { Fate::Kept(number) } else { Fate::Edited { hunk } };
            }
        }
    }
    diff
}

/// A line with a cost that the diff does not keep.
struct Edited<'a> {
    line: &'a Line,
    cost: f64,
    hunk: usize,
    trigrams: HashSet<Vec<u8>>,
    group: Option<usize>,
    /// The other side has the same text, so it was only moved.
    is_moved: bool,
}

/// Groups lines by their text, the most alike first, and then what is left of each hunk.
fn group(edited: &mut Sides<Vec<Edited<'_>>>) {
    let mut pairs = Vec::new();
    for (off, old) in edited.off.iter().enumerate() {
        for (on, new) in edited.on.iter().enumerate() {
            let shared = old.trigrams.intersection(&new.trigrams).count() as f64;
            let [before, after] = [old, new].map(|it| it.trigrams.len() as f64);
            if shared > ALIKE * before.min(after) {
                pairs.push((shared / before.max(after), old.line.number.abs_diff(new.line.number), off, on));
            }
        }
    }
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    for (likeness, _, off, on) in pairs {
        let (old, new) = (&mut edited.off[off], &mut edited.on[on]);
        if !old.is_moved && !new.is_moved && old.group.and(new.group).is_none() {
            let group = old.group.or(new.group).or(Some(off));
            [old, new].into_iter().for_each(|it| (it.group, it.is_moved) = (group, likeness == 1.0));
        }
    }
    let mut hunks = HashMap::new();
    for (off, old) in edited.off.iter_mut().enumerate().filter(|(_, it)| it.group.is_none()) {
        old.group = Some(*hunks.entry((&old.line.file, old.hunk)).or_insert(off));
    }
    for new in edited.on.iter_mut().filter(|it| it.group.is_none()) {
        new.group = hunks.get(&(&new.line.file, new.hunk)).copied();
    }
}

/// Matches the lines of any profiles of two sides, and reads each file once.
pub struct Follower<'a> {
    roots: Sides<&'a Path>,
    diffs: HashMap<Arc<str>, Diff>,
}

impl<'a> Follower<'a> {
    pub fn new(roots: Sides<&'a Path>) -> Follower<'a> {
        Follower { roots, diffs: HashMap::new() }
    }

    pub fn matching(&mut self, costs: Sides<&BTreeMap<Line, f64>>) -> Matching {
        let (roots, mut matching) = (self.roots, Matching::default());
        if roots.off == roots.on {
            return matching;
        }
        let mut edited = Sides::new(|side| {
            let mut edited = Vec::new();
            for (line, &cost) in costs[side] {
                let diff = self.diffs.entry(line.file.clone()).or_insert_with(|| diff(roots, &line.file));
                let place = match diff[side].get(line.number as usize - 1) {
                    Some((_, Fate::Kept(number))) => Some(Line { number: *number, ..line.clone() }),
                    Some((text, Fate::Edited { hunk })) => {
                        let trigrams = text.as_bytes().windows(3).map(Vec::from).collect();
                        edited.push(Edited { line, cost, hunk: *hunk, trigrams, group: None, is_moved: false });
                        (side == Side::On).then(|| line.clone())
                    }
                    None => continue,
                };
                matching.places[side].insert(line.clone(), place);
            }
            edited.sort_by(|a, b| b.cost.total_cmp(&a.cost));
            edited.truncate(MOST_GROUPED);
            edited
        });
        group(&mut edited);
        for side in Side::BOTH {
            for it in &edited[side] {
                if let Some(costliest) = edited.on.iter().find(|new| new.group.is_some() && new.group == it.group) {
                    matching.places[side].insert(it.line.clone(), Some(costliest.line.clone()));
                }
                matching.edited.insert(matching.name(side, it.line));
            }
        }
        matching
    }
}

/// Which lines of two profiles are the same.
#[derive(Default)]
pub struct Matching {
    /// Where each is on the on side, or `None` if it was removed. Any other line stays where it is.
    places: Sides<HashMap<Line, Option<Line>>>,
    edited: HashSet<String>,
}

impl Matching {
    /// The line of the on side that stands for `line`, unless that was removed.
    pub fn place<'a>(&'a self, side: Side, line: &'a Line) -> Option<&'a Line> {
        self.places[side].get(line).map_or(Some(line), Option::as_ref)
    }

    /// What the evidence calls it.
    pub fn name(&self, side: Side, line: &Line) -> String {
        self.place(side, line).map_or_else(|| format!("{line} (removed)"), Line::to_string)
    }

    /// Both sides' costs, by those names.
    pub fn named(&self, costs: Sides<&BTreeMap<Line, f64>>) -> Sides<Amounts> {
        Sides::new(|side| {
            let mut named = Amounts::new();
            costs[side].iter().for_each(|(line, cost)| *named.entry(self.name(side, line)).or_default() += cost);
            named
        })
    }

    /// Whether most of the change at `leading` may be work that an edit took there from others of the `changed` lines.
    pub fn may_have_moved(&self, leading: &Share, changed: &[Share]) -> bool {
        let edited = changed.iter().filter(|line| self.edited.contains(&line.name));
        let against = edited.map(|line| -line.difference() / leading.difference()).filter(|share| *share > 0.0);
        self.edited.contains(&leading.name) && against.sum::<f64>() > 0.5
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::instruments::attribution;

    /// The line that is blamed for a rise, with that rise. A file is its name and its lines, each with its cost.
    fn blamed(off: &[(&str, &[(&str, f64)])], on: &[(&str, &[(&str, f64)])]) -> Option<(String, f64)> {
        let (folders, files) = (Sides::new(|_| tempfile::tempdir().unwrap()), Sides { off, on });
        let costs = Sides::new(|side| {
            let mut costs = BTreeMap::new();
            for (file, lines) in files[side] {
                let text: Vec<&str> = lines.iter().map(|(text, _)| *text).collect();
                let ending = if side == Side::On { "\r\n" } else { "\n" };
                std::fs::write(folders[side].path().join(file), text.join(ending)).unwrap();
                costs.extend(lines.iter().zip(1..).map(|(it, number)| (Line { file: (*file).into(), number }, it.1)));
            }
            costs
        });
        let matching = Follower::new(folders.map(|folder| folder.path())).matching(costs.map(|it| it));
        let changed = attribution::changed(&matching.named(costs.map(|it| it)));
        let leading = changed.iter().find(|line| line.difference() > 0.0)?;
        (!matching.may_have_moved(leading, &changed)).then(|| (leading.name.clone(), leading.difference()))
    }

    const HOT: (&str, f64) = ("for b in data { h = h.rotate_left(5) ^ b; }", 900.0);
    const KEPT: (&str, f64) = ("let mut h = 0;", 1.0);
    const NEW: (&str, f64) = ("check(h);", 50.0);

    #[test]
    fn an_edit_that_changes_no_work_is_not_blamed() {
        let edits: [&[(&str, f64)]; 5] = [
            &[("// A note.", 0.0), HOT],
            &[("\tfor b in data {h=h.rotate_left(5)^b;}", 900.0)],
            &[("for byte in data { h = h.rotate_left(5) ^ byte; }", 900.0)],
            &[("for b in data {", 300.0), ("h = h.rotate_left(5) ^ b;", 600.0), ("}", 0.0)],
            &[("let mixed = bytes.iter()", 300.0), (".fold(0, mix);", 600.0)],
        ];
        for edit in edits {
            let after = [&[NEW, KEPT], edit].concat();
            assert_eq!(blamed(&[("a", &[KEPT, HOT])], &[("a", &after)]), Some(("a:1".into(), 50.0)), "{edit:?}");
            let (before, after) = ([&[KEPT], edit].concat(), [NEW, KEPT, HOT]);
            assert_eq!(blamed(&[("a", &before)], &[("a", &after)]), Some(("a:1".into(), 50.0)), "undone {edit:?}");
        }
    }

    #[test]
    fn a_line_is_followed_into_another_file() {
        let before: [(_, &[_]); 1] = [("a", &[KEPT, HOT])];
        assert_eq!(blamed(&before, &[("a", &[NEW, KEPT]), ("b", &[HOT])]), Some(("a:1".into(), 50.0)));
        assert_eq!(blamed(&before, &[("b", &[KEPT, HOT, NEW])]), Some(("b:3".into(), 50.0)));
    }

    #[test]
    fn an_edited_line_is_blamed_for_its_own_rise() {
        let dearer = ("for b in data { h = h.rotate_left(5) ^ b % n; }", 1000.0);
        assert_eq!(blamed(&[("a", &[KEPT, HOT])], &[("a", &[KEPT, NEW, dearer])]), Some(("a:3".into(), 100.0)));
    }

    #[test]
    fn no_line_is_blamed_for_work_that_cannot_be_followed() {
        let rewritten = ("bytes.iter().fold(0, mix)", 900.0);
        assert_eq!(blamed(&[("a", &[KEPT, HOT])], &[("a", &[NEW, KEPT]), ("b", &[rewritten])]), None);
    }
}

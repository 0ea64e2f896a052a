//! Reads which commits a history or a bisection is over.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flagcost_reports::model::Commit;

use super::revision::{self, git};

/// The ends of `A..B`. An end that is left out is `HEAD`, as for git.
pub fn ends(range: &str) -> Option<[&str; 2]> {
    let (from, to) = range.split_once("..").filter(|(_, to)| !to.starts_with('.'))?;
    Some([from, to].map(|end| if end.is_empty() { "HEAD" } else { end }))
}

/// The commit that `name` stands for, under that name unless it is a hash or would mean another commit tomorrow.
pub fn named(directory: &Path, name: &str) -> Result<Commit> {
    let hash = revision::commit(directory, name)?;
    let subject = process::read(git(directory).args(["log", "-1", "--no-show-signature", "--format=%s", &hash, "--"]))?;
    let commit = Commit::new(&hash, subject.trim());
    let is_passing = hash.starts_with(name) || name.starts_with("HEAD") || name.contains(['~', '^', '@']);
    Ok(if is_passing { commit } else { Commit { name: name.to_owned(), ..commit } })
}

/// A line of commits from `from` to `to`, both included, each a parent of the next. It keeps to first parents if it can.
pub fn line(directory: &Path, [from, to]: [&str; 2]) -> Result<Vec<Commit>> {
    let (first, last) = (named(directory, from)?, named(directory, to)?);
    let range = format!("{}..{}", first.hash, last.hash);
    let options = ["log", "--ancestry-path", "--no-show-signature", "--format=%H %P%x09%s", &range, "--"];
    let listed = process::read(git(directory).args(options))?;
    let between: HashMap<&str, (&str, &str)> = listed
        .lines()
        .filter_map(|line| line.split_once(' ').and_then(|(hash, rest)| Some((hash, rest.split_once('\t')?))))
        .collect();
    if between.is_empty() {
        revision::ensure_deep(directory, &format!("the commits from `{from}` to `{to}`"))?;
    }
    ensure!(!between.is_empty(), "`{to}` does not come after `{from}`. Give the earlier commit first, as in OLD..NEW");
    let mut commits = vec![last];
    while let Some((parents, _)) = between.get(commits[commits.len() - 1].hash.as_str()) {
        let mut on_the_way = parents.split(' ').filter(|parent| between.contains_key(parent) || *parent == first.hash);
        let parent = on_the_way.next().context("git's history is broken; run `git fsck`")?;
        commits.push(between.get(parent).map_or_else(|| first.clone(), |(_, subject)| Commit::new(parent, subject)));
    }
    commits.reverse();
    Ok(commits)
}

/// The places in `later` of the commits that may have taken back the change from `parent` to `commit`, likeliest first.
///
/// There are none unless one of its lines was undone. Otherwise any commit to its files may be the one.
pub fn that_may_undo(directory: &Path, parent: &Commit, commit: &Commit, later: &[Commit]) -> Result<Vec<usize>> {
    let top = revision::top(directory)?;
    let diff = |options: &[&str], from: &Commit, to: &Commit| {
        let mut git = git(&top);
        git.args(["--literal-pathspecs", "diff-tree", "-r"]).args(options).args([&from.hash, &to.hash, "--"]);
        git
    };
    let files = revision::paths(&mut diff(&["--name-only", "-z"], parent, commit))?;
    let lines = |from, to| -> Result<HashSet<String>> {
        let patch = process::read(&mut diff(&["--patch", "--unified=0"], from, to))?;
        let is_changed =
            |line: &&str| line.starts_with(['+', '-']) && !line.starts_with("+++ ") && !line.starts_with("--- ");
        Ok(patch.lines().filter(is_changed).map(String::from).collect())
    };
    let (undoing, mut touching) = (lines(commit, parent)?, Vec::new());
    for (place, (before, after)) in [commit].into_iter().chain(later).zip(later).enumerate() {
        if revision::paths(&mut diff(&["--name-only", "-z"], before, after))?.iter().any(|file| files.contains(file)) {
            touching.push((lines(before, after)?.intersection(&undoing).count(), place));
        }
    }
    touching.sort_by_key(|(undone, place)| (std::cmp::Reverse(*undone), *place));
    let is_undone = touching.first().is_some_and(|(undone, _)| *undone > 0);
    Ok(touching.into_iter().filter(|_| is_undone).map(|(_, place)| place).collect())
}

/// The commits that these names and ranges stand for, each once, oldest first. A range leaves out its start.
pub fn listed(directory: &Path, names: &[String], most: usize) -> Result<Vec<Commit>> {
    let mut commits: Vec<Commit> = Vec::new();
    for name in names {
        let more = match ends(name) {
            Some(ends) => line(directory, ends)?.split_off(1),
            None => vec![named(directory, name)?],
        };
        ensure!(
            commits.len() + more.len() <= most,
            "a history has at most {most} revisions. Name fewer, such as the tags"
        );
        for commit in more {
            if commits.iter().all(|known| known.hash != commit.hash) {
                commits.push(commit);
            }
        }
    }
    // A commit has more ancestors than any of its ancestors has, whatever their clocks said.
    let ancestors = |commit: &Commit| -> Result<u64> {
        Ok(process::read(git(directory).args(["rev-list", "--count", &commit.hash, "--"]))?.trim().parse()?)
    };
    let mut aged = commits.into_iter().map(|commit| Ok((ancestors(&commit)?, commit))).collect::<Result<Vec<_>>>()?;
    aged.sort_by_key(|(ancestors, _)| *ancestors);
    Ok(aged.into_iter().map(|(_, commit)| commit).collect())
}

//! The search of a bisection. It asks for comparisons and reads their rows, and does no I/O of its own.
//!
//! Commits are places in a line: 0 is the good one. A range is entered only where a comparison shows it to be over, and
//! a culprit needs one more comparison, which no choice has depended on.

use std::collections::BTreeMap;

use anyhow::Result;
use flagcost_reports::model::{Comparison, Direction, FindingKind, Metric, Row, Verdict};

use judge::Limit;

/// How often an unclear comparison is made again, for longer each time.
const RETRIES: u32 = 2;
/// Counts show a change in time if they rose by this share of it.
const COUNTS_SHOW: f64 = 0.5;
/// A cost is spread over two ranges if each holds this share of it.
const SPREAD: f64 = 0.25;

/// A row that changed between the ends.
#[derive(Clone, Debug, PartialEq)]
pub struct Followed {
    pub target: String,
    pub benchmark: String,
    pub metric: Metric,
    pub limit: Limit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    /// A later commit against an earlier one.
    Change(usize, usize),
    /// The flag's cost at a commit.
    Cost(usize),
}

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// All that the user asked for. It is kept in the results.
    End,
    /// Only these rows.
    Step(&'a [Followed]),
    /// All that the user asked for, on the benchmarks of these rows. It is kept in the results.
    Confirmation(&'a [Followed]),
}

/// Makes one comparison. The number says how often it has been unclear before.
pub type Measure<'a> = &'a mut dyn FnMut(Subject, Purpose<'_>, u32) -> Result<Comparison>;

/// What lies after one commit, up to and including another.
#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    pub kind: FindingKind,
    pub range: [usize; 2],
    pub benchmarks: Vec<String>,
}

/// The later commits that may have taken back the change of this one, the likeliest first.
pub type Undoing<'a> = &'a dyn Fn(usize) -> Result<Vec<usize>>;

pub struct Search<'a> {
    measure: Measure<'a>,
    undoing: Undoing<'a>,
    /// The bad commit.
    last: usize,
    /// The rows that a culprit must put over their budgets. Counts may be followed in their place.
    changed: Vec<Followed>,
    pub found: Vec<Found>,
    /// The commits that could not be measured, each with its reason.
    pub skipped: BTreeMap<usize, String>,
}

impl Followed {
    fn of(row: &Row) -> Option<Followed> {
        let limit = crate::run::rows::limit_of(row)?;
        Some(Followed {
            target: row.target.clone(),
            benchmark: row.benchmark.clone(),
            metric: row.metric.clone(),
            limit,
        })
    }

    fn row<'a>(&self, comparison: &'a Comparison) -> Option<&'a Row> {
        let is_it =
            |row: &&Row| (&row.target, &row.benchmark, &row.metric) == (&self.target, &self.benchmark, &self.metric);
        comparison.rows.iter().find(is_it)
    }

    /// A flag that a commit does not have yet costs nothing there.
    fn verdict(&self, comparison: &Comparison) -> Option<Verdict> {
        let lacks_flag = comparison.rows.is_empty() && comparison.failed.is_empty();
        if lacks_flag { Some(Verdict::Within) } else { self.row(comparison)?.verdict }
    }

    fn change(&self, comparison: &Comparison) -> f64 {
        self.row(comparison).and_then(|row| row.change).unwrap_or(0.0)
    }

    /// The benchmark's instructions, if they show this row's change `after`, and not yet `before`. Otherwise itself.
    fn by_counts(&self, before: Option<&Comparison>, after: &Comparison) -> Followed {
        let counted = Followed { metric: Metric::Instructions, ..self.clone() };
        let (Metric::Time, Limit::Relative(limit)) = (&self.metric, self.limit) else { return self.clone() };
        let least = counted.row(after).and_then(|row| row.interval).map_or(0.0, |[low, _]| low);
        let shows = least > limit.max(self.change(after) * COUNTS_SHOW)
            && before.is_none_or(|before| counted.change(before) <= limit);
        if shows { counted } else { self.clone() }
    }
}

fn with(verdict: Verdict, rows: &[Followed], comparison: &Comparison) -> Vec<Followed> {
    rows.iter().filter(|row| row.verdict(comparison) == Some(verdict)).cloned().collect()
}

fn gated(comparison: &Comparison) -> Vec<Followed> {
    comparison.rows.iter().filter_map(Followed::of).collect()
}

impl<'a> Search<'a> {
    pub fn new(measure: Measure<'a>, undoing: Undoing<'a>, last: usize) -> Search<'a> {
        Search { measure, undoing, last, changed: Vec::new(), found: Vec::new(), skipped: BTreeMap::new() }
    }

    /// Finds where benchmarks got slower, from commit 0 to the last.
    pub fn slowdown(&mut self) -> Result<()> {
        let last = self.last;
        let ends = self.end(Subject::Change(0, last))?;
        self.changed = with(Verdict::Over, &gated(&ends), &ends);
        self.follow(None, &ends, |search, rows| search.narrow_change([0, last], rows))
    }

    /// Finds where the flag's cost passed its budget, from commit 0 to the last.
    pub fn crossing(&mut self) -> Result<()> {
        let last = self.last;
        let bad = self.end(Subject::Cost(last))?;
        let over = with(Verdict::Over, &gated(&bad), &bad);
        if over.is_empty() {
            return Ok(());
        }
        let good = self.until_clear(Subject::Cost(0), Purpose::End, &over)?;
        self.changed = with(Verdict::Within, &over, &good);
        self.follow(Some(&good), &bad, |search, rows| search.narrow_cost([0, last], rows))
    }

    /// Follows counts where they show the change, and time wherever that confirms no culprit.
    fn follow(
        &mut self,
        before: Option<&Comparison>,
        after: &Comparison,
        narrow: impl Fn(&mut Self, &[Followed]) -> Result<()>,
    ) -> Result<()> {
        let rows: Vec<Followed> = self.changed.iter().map(|row| row.by_counts(before, after)).collect();
        narrow(self, &rows)?;
        let is_explained = |row: &Followed| {
            self.found
                .iter()
                .any(|found| found.kind != FindingKind::Undecided && found.benchmarks.contains(&row.benchmark))
        };
        let again: Vec<Followed> =
            self.changed.iter().filter(|row| !rows.contains(row) && !is_explained(row)).cloned().collect();
        for found in &mut self.found {
            found.benchmarks.retain(|name| again.iter().all(|row| row.benchmark != *name));
        }
        self.found.retain(|found| !found.benchmarks.is_empty());
        narrow(self, &again)
    }

    fn end(&mut self, subject: Subject) -> Result<Comparison> {
        self.repeat(subject, Purpose::End, |comparison| {
            let has = |verdict| comparison.rows.iter().any(|row| row.verdict == Some(verdict));
            has(Verdict::Unclear) && !has(Verdict::Over)
        })
    }

    fn until_clear(&mut self, subject: Subject, purpose: Purpose<'_>, rows: &[Followed]) -> Result<Comparison> {
        self.repeat(subject, purpose, |comparison| !with(Verdict::Unclear, rows, comparison).is_empty())
    }

    fn repeat(
        &mut self,
        subject: Subject,
        purpose: Purpose<'_>,
        is_open: impl Fn(&Comparison) -> bool,
    ) -> Result<Comparison> {
        let mut comparison = (self.measure)(subject, purpose, 0)?;
        for retry in 1..=RETRIES {
            if comparison.failed.is_empty() && is_open(&comparison) {
                comparison = (self.measure)(subject, purpose, retry)?;
            }
        }
        Ok(comparison)
    }

    /// The commits between two that are not skipped, the nearest to the middle first.
    fn between(&self, [from, to]: [usize; 2]) -> Vec<usize> {
        let mut commits: Vec<usize> = (from + 1..to).filter(|commit| !self.skipped.contains_key(commit)).collect();
        commits.sort_by_key(|commit| (2 * commit).abs_diff(from + to));
        commits
    }

    /// Skips `commit` unless the comparison has all `rows`.
    fn is_skipped(&mut self, commit: usize, rows: &[Followed], comparison: &Comparison) -> bool {
        let Some(missing) = rows.iter().find(|row| row.verdict(comparison).is_none()) else { return false };
        let failure = comparison.failed.first().map(|failure| failure.reason.clone());
        self.skipped.insert(commit, failure.unwrap_or_else(|| format!("it has no `{}`", missing.benchmark)));
        true
    }

    /// `rows` are over in `range`.
    fn narrow_change(&mut self, range @ [from, to]: [usize; 2], rows: &[Followed]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        if to == from + 1 {
            let rows = &self.lasting(to, rows, |later| Subject::Change(from, later), Self::narrow_change)?;
            if rows.is_empty() {
                return Ok(());
            }
            let changed = self.changed_among(rows);
            let confirmation =
                self.until_clear(Subject::Change(from, to), Purpose::Confirmation(&changed), &changed)?;
            return self.conclude(range, &changed, with(Verdict::Over, &changed, &confirmation));
        }
        for middle in self.between(range) {
            let subjects = [Subject::Change(from, middle), Subject::Change(middle, to)];
            let left = (self.measure)(subjects[0], Purpose::Step(rows), 0)?;
            if self.is_skipped(middle, rows, &left) {
                continue;
            }
            let mut halves = [left, (self.measure)(subjects[1], Purpose::Step(rows), 0)?];
            for retry in 1..=RETRIES {
                for half in 0..2 {
                    if rows.iter().any(|row| needs_longer(row, &halves, half)) {
                        halves[half] = (self.measure)(subjects[half], Purpose::Step(rows), retry)?;
                    }
                }
            }
            let ranges = [[from, middle], [middle, to]];
            for row in rows {
                let verdicts = halves.each_ref().map(|half| row.verdict(half));
                if !verdicts.contains(&Some(Verdict::Over)) {
                    let is_creep = is_spread(row, &halves) || verdicts == [Some(Verdict::Within); 2];
                    self.add(if is_creep { FindingKind::Creep } else { FindingKind::Undecided }, range, row);
                } else if let Some(half) = (0..2).find(|half| needs_longer(row, &halves, *half)) {
                    self.add(FindingKind::Undecided, ranges[half], row);
                }
            }
            return (0..2)
                .try_for_each(|half| self.narrow_change(ranges[half], &with(Verdict::Over, rows, &halves[half])));
        }
        rows.iter().for_each(|row| self.add(FindingKind::Skipped, range, row));
        Ok(())
    }

    /// `rows` are within their budgets at the start of `range`, and over at its end.
    fn narrow_cost(&mut self, range @ [from, to]: [usize; 2], rows: &[Followed]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        if to == from + 1 {
            let rows = &self.lasting(to, rows, Subject::Cost, Self::narrow_cost)?;
            if rows.is_empty() {
                return Ok(());
            }
            let changed = self.changed_among(rows);
            let parent = self.until_clear(Subject::Cost(from), Purpose::Confirmation(&changed), &changed)?;
            let own = self.until_clear(Subject::Cost(to), Purpose::Confirmation(&changed), &changed)?;
            return self.conclude(
                range,
                &changed,
                with(Verdict::Over, &with(Verdict::Within, &changed, &parent), &own),
            );
        }
        let Some((middle, cost)) = self.first_measured(range, rows)? else {
            rows.iter().for_each(|row| self.add(FindingKind::Skipped, range, row));
            return Ok(());
        };
        // A cost that stays unclear lies near its budget, and the commits around it would tell no more.
        with(Verdict::Unclear, rows, &cost).iter().for_each(|row| self.add(FindingKind::Undecided, range, row));
        self.narrow_cost([from, middle], &with(Verdict::Over, rows, &cost))?;
        self.narrow_cost([middle, to], &with(Verdict::Within, rows, &cost))
    }

    /// Those of `rows` whose cost from the `suspect` no later commit takes back. `narrow` goes on from there for the others.
    fn lasting(
        &mut self,
        suspect: usize,
        rows: &[Followed],
        subject: impl Fn(usize) -> Subject,
        narrow: fn(&mut Self, [usize; 2], &[Followed]) -> Result<()>,
    ) -> Result<Vec<Followed>> {
        let (mut rows, last) = (rows.to_vec(), self.last);
        // As many are tried as the search has steps, so that this at most doubles it.
        for later in (self.undoing)(suspect)?.into_iter().filter(|later| *later < last).take(last.ilog2() as usize) {
            if !rows.is_empty() {
                let gone = with(Verdict::Within, &rows, &(self.measure)(subject(later), Purpose::Step(&rows), 0)?);
                rows.retain(|row| !gone.contains(row));
                narrow(self, [later, last], &gone)?;
            }
        }
        Ok(rows)
    }

    fn first_measured(&mut self, range: [usize; 2], rows: &[Followed]) -> Result<Option<(usize, Comparison)>> {
        for middle in self.between(range) {
            let cost = self.until_clear(Subject::Cost(middle), Purpose::Step(rows), rows)?;
            if !self.is_skipped(middle, rows, &cost) {
                return Ok(Some((middle, cost)));
            }
        }
        Ok(None)
    }

    fn changed_among(&self, rows: &[Followed]) -> Vec<Followed> {
        let is_followed = |changed: &&Followed| {
            rows.iter().any(|row| (&row.target, &row.benchmark) == (&changed.target, &changed.benchmark))
        };
        self.changed.iter().filter(is_followed).cloned().collect()
    }

    fn conclude(&mut self, range: [usize; 2], changed: &[Followed], confirmed: Vec<Followed>) -> Result<()> {
        let kind = if confirmed.is_empty() { FindingKind::Undecided } else { FindingKind::Culprit };
        if confirmed.is_empty() { changed } else { &confirmed }.iter().for_each(|row| self.add(kind, range, row));
        Ok(())
    }

    /// Ranges of one creep that touch are joined.
    fn add(&mut self, kind: FindingKind, range: [usize; 2], row: &Followed) {
        let joins = |found: &&mut Found| {
            let touches = found.range[0] <= range[1] && range[0] <= found.range[1];
            found.kind == kind && (found.range == range || (kind == FindingKind::Creep && touches))
        };
        match self.found.iter_mut().find(joins) {
            Some(found) => {
                found.range = [found.range[0].min(range[0]), found.range[1].max(range[1])];
                judge::gate::add_new(&mut found.benchmarks, vec![row.benchmark.clone()]);
            }
            None => self.found.push(Found { kind, range, benchmarks: vec![row.benchmark.clone()] }),
        }
    }
}

/// Whether both halves surely hold a good share of the cost.
fn is_spread(row: &Followed, halves: &[Comparison; 2]) -> bool {
    let whole = row.change(&halves[0]) + row.change(&halves[1]);
    let costs = |half: &Comparison| row.row(half).is_some_and(|row| row.direction == Direction::Costs);
    halves.iter().all(|half| costs(half) && row.change(half) >= whole * SPREAD)
}

/// Whether an unclear `half` could hold a culprit. Beside a half that is over, it must seem to be over too.
fn needs_longer(row: &Followed, halves: &[Comparison; 2], half: usize) -> bool {
    let Some(own) = row.row(&halves[half]).filter(|own| own.verdict == Some(Verdict::Unclear)) else { return false };
    match row.verdict(&halves[1 - half]) {
        Some(Verdict::Over) => own.direction == Direction::Costs && own.change > own.budget,
        _ => !is_spread(row, halves),
    }
}

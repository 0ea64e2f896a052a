//! What a verdict covers: the suite's one figure, and how much of the changed code its benchmarks run.

use crate::model::{Comparison, Coverage, Overall, Results};
use crate::numbers;
use crate::text::{line, shortened};
use crate::words::counted;

/// The most names in a sentence and in a list, and the most comparisons that get sentences.
const MOST_NAMED: usize = 3;
const MOST_LISTED: usize = 50;
const MOST_COMPARISONS: usize = 3;
const LONGEST_NAME: usize = 60;

/// The sentences that follow the headline. Of many comparisons, each has its own among its details.
pub(crate) fn sentences(results: &Results) -> Vec<String> {
    match &results.comparisons[..] {
        [only] => of(only),
        all => {
            let doubts = all.iter().filter(|comparison| is_untested(comparison)).take(MOST_COMPARISONS);
            doubts.filter_map(|it| Some(format!("{}: {}", name(&it.flag), coverage(it.coverage.as_ref()?)))).collect()
        }
    }
}

pub(crate) fn of(comparison: &Comparison) -> Vec<String> {
    let overall = comparison.overall.filter(|overall| overall.rows > 1).map(self::overall);
    overall.into_iter().chain(comparison.coverage.as_ref().map(coverage)).collect()
}

/// Whether no benchmark runs any of the code that differs.
pub(crate) fn is_untested(comparison: &Comparison) -> bool {
    comparison.coverage.as_ref().is_some_and(|it| it.reaching.is_empty() && it.untraced.is_empty())
}

/// The changed functions that no traced benchmark runs, as a list.
pub(crate) fn unreached(comparison: &Comparison) -> Vec<String> {
    let all = comparison.coverage.as_ref().map_or(&[][..], |coverage| &coverage.unreached_functions);
    let more = (all.len() > MOST_LISTED).then(|| format!("and {} more", all.len() - MOST_LISTED));
    all.iter().take(MOST_LISTED).map(|function| line(function)).chain(more).collect()
}

fn overall(Overall { change, interval, rows }: Overall) -> String {
    let percent = |change| numbers::percent(change, 1);
    let interval = interval
        .map_or(", without an interval".into(), |[low, high]| format!(" [{}, {}]", percent(low), percent(high)));
    format!("The geometric mean of {rows} times is {}{interval}.", percent(change))
}

fn coverage(Coverage { reaching, missing, untraced, unreached_functions }: &Coverage) -> String {
    let mut sentence = match (reaching.len(), reaching.len() + missing.len() + untraced.len()) {
        (1, 1) => "The benchmark runs the changed code".into(),
        (0, 1) => "The benchmark does not run the changed code".into(),
        (some, all) => format!("The changed code is run by {some} of {all} benchmarks"),
    };
    if !missing.is_empty() && !reaching.is_empty() {
        sentence += &format!(", not by {}", few(missing));
    }
    if !untraced.is_empty() {
        sentence += &format!("; {} could not be traced", untraced.len());
    }
    let traced = if untraced.is_empty() { "" } else { "traced " };
    match unreached_functions.len() {
        0 => sentence + ".",
        count => format!(
            "{sentence}. No {traced}benchmark runs {}: {}.",
            counted(count, "changed function"),
            few(unreached_functions)
        ),
    }
}

fn name(text: &str) -> String {
    shortened(&line(text), LONGEST_NAME)
}

fn few(names: &[String]) -> String {
    let shown = names.iter().take(MOST_NAMED).map(|it| name(it)).collect::<Vec<_>>().join(", ");
    if names.len() > MOST_NAMED { format!("{shown} and {} more", names.len() - MOST_NAMED) } else { shown }
}

//! Budgets: which rows are gated, and by how much.

use std::collections::BTreeSet;
use std::str::FromStr;

use flagcost_reports::model::{ExpectedBudget, Metric, Unit};
use regex::Regex;
use serde::{Serialize, Serializer};

use import::quantity;
use judge::Limit;

const DEFAULT: Limit = Limit::Relative(0.02);
/// On the CPU time of work that can spend it without taking longer.
const DEFAULT_ON_CPU_TIME: Limit = Limit::Relative(0.2);
/// Small processes differ by some pages for no reason of the flag's.
pub const NOTABLE_BYTES: f64 = 1024.0 * 1024.0;
const DEFAULT_ON_PEAK_MEMORY: Limit = Limit::Larger(0.2, NOTABLE_BYTES);

/// The budget that goes with one on time, for what a flag can spend without taking longer.
pub(super) fn beside_time(metric: &Metric) -> Option<Limit> {
    match metric {
        Metric::CpuTime => Some(DEFAULT_ON_CPU_TIME),
        Metric::MaxRss => Some(DEFAULT_ON_PEAK_MEMORY),
        Metric::RetainedBytes => Some(Limit::Absolute(0.0)),
        _ => None,
    }
}

/// What a criterion benchmark measures in place of time. It has the budget of time, unless it is given its own.
pub fn own_measurement() -> Metric {
    Metric::Figure("measurement".into())
}

/// A budget for one metric, on the benchmarks that match a pattern or on all.
#[derive(Clone, Debug, Serialize)]
pub struct Rule {
    pub metric: Metric,
    #[serde(serialize_with = "pattern_as_text")]
    pub benchmark: Option<Regex>,
    /// `None` takes the budget away.
    pub limit: Option<Limit>,
    /// The largest half-width for these rows, in place of the comparison's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precision: Option<f64>,
    /// The flags of flagcost.toml that it was given for. Empty means all.
    pub flags: Vec<String>,
    /// Whether the run fails if it matches no row.
    pub required: bool,
}

pub fn pattern_as_text<S: Serializer>(pattern: &Option<Regex>, to: S) -> Result<S::Ok, S::Error> {
    pattern.as_ref().map(Regex::as_str).serialize(to)
}

/// The rules of one comparison. The last that matches a row decides.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Budgets {
    pub rules: Vec<Rule>,
}

impl Rule {
    /// A budget on all benchmarks, as the command line gives it.
    pub fn new(metric: Metric, limit: Option<Limit>) -> Rule {
        Rule { metric, benchmark: None, limit, precision: None, flags: Vec::new(), required: true }
    }

    pub fn matches(&self, metric: &Metric, benchmark: &str) -> bool {
        self.metric == *metric && self.benchmark.as_ref().is_none_or(|pattern| pattern.is_match(benchmark))
    }
}

impl FromStr for Rule {
    type Err = String;

    /// `[METRIC=]LIMIT`.
    fn from_str(text: &str) -> Result<Rule, String> {
        let (metric, rest) = text
            .rsplit_once('=')
            .map_or(Ok((Metric::Time, text)), |(metric, rest)| metric.parse().map(|metric| (metric, rest)))?;
        limit(&metric, rest).map(|limit| Rule::new(metric, limit))
    }
}

/// A percentage, an amount in the metric's unit, or `none`.
pub fn limit(metric: &Metric, text: &str) -> Result<Option<Limit>, String> {
    if text.trim().eq_ignore_ascii_case("none") {
        return Ok(None);
    }
    let read = quantity::split(text).and_then(|(value, unit)| match (metric.unit(), unit) {
        (_, "%") => Some(Limit::Relative(value / 100.0)).filter(|_| value > -100.0),
        (Unit::Nanoseconds, "") => Some(Limit::Absolute(0.0)).filter(|_| value == 0.0),
        (Unit::Nanoseconds, unit) => Some(Limit::Absolute(value * quantity::nanoseconds_in(unit)?)),
        (_, "") => Some(Limit::Absolute(value)),
        (Unit::Bytes, unit) => Some(Limit::Absolute(value * quantity::bytes_in(unit)?)),
        _ => None,
    });
    let example = match metric.unit() {
        Unit::Nanoseconds => "5ns",
        Unit::Bytes => "4KiB",
        _ => "10",
    };
    let is_finite =
        |limit: &Limit| matches!(limit, Limit::Relative(value) | Limit::Absolute(value) if value.is_finite());
    read.filter(is_finite)
        .map(Some)
        .ok_or_else(|| format!("`{text}` is not a budget for {metric}; write `2%`, `{example}` or `none`"))
}

impl Budgets {
    pub fn limit(&self, metric: &Metric, benchmark: &str) -> Option<Limit> {
        let rule = self.rules.iter().rfind(|rule| rule.matches(metric, benchmark));
        match rule {
            Some(rule) => rule.limit,
            None if *metric == own_measurement() => {
                self.limit(&Metric::Time, benchmark).filter(|limit| matches!(limit, Limit::Relative(_)))
            }
            None => (*metric == Metric::Time).then_some(DEFAULT),
        }
    }

    pub fn precision(&self, metric: &Metric, benchmark: &str) -> Option<f64> {
        self.rules.iter().rev().filter(|rule| rule.matches(metric, benchmark)).find_map(|rule| rule.precision)
    }

    /// The metrics to which a rule gives a budget.
    pub fn metrics(&self) -> BTreeSet<Metric> {
        let lifted = |at: usize, rule: &Rule| {
            self.rules[at..]
                .iter()
                .any(|later| later.metric == rule.metric && later.benchmark.is_none() && later.limit.is_none())
        };
        self.rules
            .iter()
            .enumerate()
            .filter(|(at, rule)| rule.limit.is_some() && !lifted(*at, rule))
            .map(|(_, rule)| rule.metric.clone())
            .collect()
    }

    /// The rules that should each match a row.
    pub fn expected(&self) -> Vec<ExpectedBudget> {
        let in_force = self.rules.iter().filter(|rule| rule.limit.is_some() && self.gates(&rule.metric));
        let expected = |rule: &Rule| ExpectedBudget {
            metric: rule.metric.clone(),
            pattern: rule.benchmark.as_ref().map(Regex::to_string),
            flags: rule.flags.clone(),
            required: rule.required,
        };
        in_force.map(expected).collect()
    }

    /// Whether a rule singles this row out by its pattern, and gives it a budget.
    pub fn singles_out(&self, metric: &Metric, benchmark: &str) -> bool {
        let rule = self.rules.iter().rfind(|rule| rule.matches(metric, benchmark));
        rule.is_some_and(|rule| rule.benchmark.is_some() && rule.limit.is_some())
    }

    /// Whether a rule gives any row of `metric` a budget.
    pub fn gates(&self, metric: &Metric) -> bool {
        self.metrics().contains(metric)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &str) -> Result<(Metric, Option<Limit>), String> {
        text.parse().map(|rule: Rule| (rule.metric, rule.limit))
    }

    #[test]
    fn budgets_are_relative_or_in_the_metrics_unit() {
        assert_eq!(read("2 %"), Ok((Metric::Time, Some(Limit::Relative(0.02)))));
        assert_eq!(read("time=1.5us"), Ok((Metric::Time, Some(Limit::Absolute(1500.0)))));
        assert_eq!(read("code-size=4KiB"), Ok((Metric::CodeSize, Some(Limit::Absolute(4096.0)))));
        assert_eq!(read("allocations=0"), Ok((Metric::Allocations, Some(Limit::Absolute(0.0)))));
        assert_eq!(read("figure:loss=none"), Ok((Metric::Figure("loss".into()), None)));
    }

    #[test]
    fn a_budget_in_no_unit_or_the_wrong_one_is_refused() {
        for text in ["2", "time=4KB", "allocations=5ns", "tim=2%", "-100%", "NaN%", ""] {
            assert!(read(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_last_matching_rule_decides_and_only_time_has_a_default() {
        let slow = Rule { benchmark: Regex::new("^slow").ok(), ..Rule::from_str("10%").unwrap() };
        let budgets =
            Budgets { rules: vec![slow, "allocations=0".parse().unwrap(), "allocations=none".parse().unwrap()] };
        assert_eq!(budgets.limit(&Metric::Time, "slow/1"), Some(Limit::Relative(0.1)));
        assert_eq!(budgets.limit(&Metric::Time, "quick"), Some(DEFAULT));
        assert_eq!(budgets.limit(&Metric::Allocations, "quick"), None);
        assert_eq!(budgets.metrics(), [Metric::Time].into());
    }

    proptest! {
        #[test]
        fn any_text_gives_a_finite_budget_or_an_error(text in "(time=|peak-heap=|figure:|=)?[-+0-9.e]{0,7}(%|ns|h|GiB|µ| )?") {
            if let Ok((_, Some(Limit::Relative(value) | Limit::Absolute(value)))) = read(&text) {
                prop_assert!(value.is_finite());
            }
        }
    }
}

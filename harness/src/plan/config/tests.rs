//! Tests of reading flagcost.toml.

use super::*;
use crate::plan::Work;
use judge::Limit;

fn parse(text: &str) -> Result<Config> {
    Config::parse(Path::new("/project/flagcost.toml"), text.into())
}

const FILE: &str = r#"
[defaults]
package = "a"
benches = "micro"
programs = ["small"]
time-limit = 90

[[program]]
name = "small"
bin = "tool"
args = ["--size", 3]

[[flag]]
feature = "x"
budget = "5%"

[[flag]]
name = "logging"
env = "LOG=a=b"
package = "b"

[[budget]]
metric = "allocations"
limit = 0

[[budget]]
flag = "x"
benchmark = "^add/"
limit = "3ns"
"#;

#[test]
fn a_flag_takes_the_defaults_and_its_own_budgets() {
    let config = parse(FILE).unwrap();
    let plan = |at: usize| {
        config.flags[at]
            .options
            .clone()
            .over(&config.defaults)
            .plan("n".into(), &config.flags[at].flag, Path::new("/"))
            .unwrap()
    };
    let (x, logging) = (plan(0), plan(1));
    assert_eq!(x.work.benches.unwrap(), ["micro"]);
    assert_eq!(x.work.programs[0].arguments, ["--size", "3"]);
    assert_eq!(x.criteria.budgets.limit(&Metric::Time, "add/1"), Some(Limit::Absolute(3.0)));
    assert_eq!(x.criteria.budgets.limit(&Metric::Time, "cos/1"), Some(Limit::Relative(0.05)));
    assert_eq!(logging.criteria.budgets.limit(&Metric::Time, "add/1"), Some(Limit::Relative(0.02)));
    assert_eq!(logging.criteria.budgets.limit(&Metric::Allocations, "add/1"), Some(Limit::Absolute(0.0)));
    assert_eq!(logging.sides.on.env["LOG"], "a=b");
    assert_eq!(logging.work, Work::default(), "another package does not take the default package's targets");
}

#[test]
fn a_budgets_precision_holds_for_its_rows_until_a_more_particular_place_sets_one() {
    let config = parse(&format!("{FILE}precision = '1%'\n")).unwrap();
    let of_file = config.flags[0].options.clone().over(&config.defaults);
    let precision = |given: Options, name: &str| {
        given.over(&of_file).plan_one_side(Path::new("/")).criteria.budgets.precision(&Metric::Time, name)
    };
    let other_budget = Options { budgets: vec!["9%".parse().unwrap()], ..Options::default() };
    assert_eq!(precision(other_budget, "add/1"), Some(0.01));
    assert_eq!(precision(Options::default(), "cos/1"), None);
    assert_eq!(precision(Options { precision: Some(0.05), ..Options::default() }, "add/1"), None);
}

#[test]
fn an_unknown_key_or_a_bad_value_points_at_its_line() {
    let mistakes = [
        ("time-limit = 90", "time-limt = 90", "line 6", "time-limt"),
        ("time-limit = 90", "time-limit = \"soon\"", "line 6", "length of time"),
        ("[\"small\"]", "[\"smal\"]", "line 5", "nearest: small"),
        ("budget = \"5%\"", "budget = \"5\"", "line 15", "not a budget"),
        ("feature = \"x\"", "feature = \"x\"\ncfg = \"y\"", "line 13", "exactly one"),
        ("\"allocations\"", "\"allocs\"", "line 23", "not a metric"),
        ("flag = \"x\"", "flag = \"y\"", "line 27", "no flag `y`"),
        ("^add/", "(add", "line 28", "regular expression"),
        ("LOG=a=b", "LOG", "line 19", "NAME=VALUE"),
    ];
    for (right, wrong, line, cause) in mistakes {
        let error = parse(&FILE.replace(right, wrong)).err().expect(wrong).to_string();
        assert!(error.contains(line) && error.contains(cause), "{wrong}: {error}");
    }
}

#[test]
fn the_keys_that_name_work_are_merged_one_by_one() {
    let work = |keys: &str| {
        let config = parse(&FILE.replace("budget = \"5%\"", keys)).unwrap();
        let Work { benches, programs, .. } =
            config.flags[0].options.clone().over(&config.defaults).plan_one_side(Path::new("/")).work;
        format!(
            "{} | {}",
            benches.unwrap().join(" "),
            Vec::from_iter(programs.into_iter().map(|program| program.name)).join(" ")
        )
    };
    assert_eq!(work("programs = []"), "micro | ");
    assert_eq!(work("benches = ['macro']"), "macro | small");
    assert_eq!(work("run = './x'"), "micro | small ./x");
    assert_eq!(work("build = 'make'\nrun = './x'"), " | ./x");
}

//! What was asked for ends as a row or as a named reason, and never as a pass in silence.

use flagcost_reports::model::{Side, Verdict};

use crate::project::*;

const COST: &str = "scripted(c, \"hot\", if ON { 3000 } else { 1000 });";

#[test]
fn a_target_that_neither_revision_has_is_an_error_and_a_new_one_is_listed() {
    let project = Project::with_bench("misspelt bench", COST);
    project.commit();
    project.compare(&format!("--base HEAD --bench bb --bench b {GLANCE}")).exits(2).says("has no bench target `bb`");
    project.compare(&format!("--base HEAD --bench b --bin tol {GLANCE}")).exits(2).says("has no bin `tol`");
    let project = project.file("src/bin/tool.rs", "fn main() {}");
    let alone = project.compare(&format!("--base HEAD --bench b --bin tool {GLANCE}")).comparison().one_sided;
    assert_eq!((alone[0].benchmark.as_str(), alone[0].side), ("tool", Side::On));
}

#[test]
fn a_budget_that_matches_nothing_fails_a_check_and_is_named_where_the_run_is_partial() {
    let config = "[defaults]\nrun = './work'\nmetrics = 'figure:n'\nbudget = 'figure:n=1%'\n[[flag]]\nenv = 'A=1'\n[[flag]]\nenv = 'B=1'\n\
        [[budget]]\nflag = 'A=1'\nmetric = 'figure:n'\nbenchmark = '^renamed$'\nlimit = 0";
    let project = Project::empty("stale budget").script("work", "echo flagcost: n=1").file("flagcost.toml", config);
    project.run("check --out out").exits(2).says("`^renamed$` under A=1 matches nothing");
    project.run("check --flag A=1 --out out").exits(2).says("^renamed$");
    project.run("check --flag B=1 --out out").exits(0);
    project.run("check --filter work --out out").exits(0).says("^renamed$");
    project.run("compare --env A=1 --out out").exits(0).says("^renamed$");
    (1..=2).for_each(|shard| drop(project.run(&format!("check --shard {shard}/2 --out out{shard}")).exits(0)));
    project.run("merge out1 out2 --out out").exits(2).says("^renamed$");
}

#[test]
fn a_flag_that_names_only_programs_keeps_the_default_benches_and_a_filter_says_what_it_leaves_out() {
    let config = "[defaults]\nbenches = ['b']\nmetrics = 'time'\n[[program]]\nname = 'nap'\nbin = 'fixture'\n[[flag]]\nfeature = 'x'\nprograms = ['nap']";
    let project =
        Project::with_bench("merged keys", COST).file("src/main.rs", "fn main() {}").file("flagcost.toml", config);
    let ran = project.run(&format!("check --format json --out out {GLANCE}"));
    assert!(ran.times("hot") == [1000.0, 3000.0] && ran.row("nap", "time").harness.unwrap() == "program");
    project.glance("--filter hot").says("The filter leaves nothing of nap");
}

#[test]
fn a_failure_of_a_target_that_only_one_side_has_is_a_failure() {
    let manifest = format!(
        "[features]\nx = []\n[dev-dependencies]\n{CRITERION}\n{BENCH}[[bench]]\nname = 'extra'\nharness = false\nrequired-features = ['x']"
    );
    let project = Project::with_bench("one side aborts", COST)
        .manifest(&manifest)
        .file("benches/extra.rs", "fn main() { std::process::abort() }");
    let failure = project.glance("").exits(2).says("SIGABRT").comparison().failed.remove(0);
    assert_eq!((failure.target.as_deref(), failure.side), (Some("extra"), Some(Side::On)));
}

#[test]
fn work_that_runs_to_the_clock_is_never_within() {
    let until = "int main() { struct timespec a, b; clock_gettime(CLOCK_MONOTONIC, &a);
        do { if (getenv(\"NAP\")) usleep(200); clock_gettime(CLOCK_MONOTONIC, &b); } while ((b.tv_sec - a.tv_sec) * 1000 + (b.tv_nsec - a.tv_nsec) / 1000000 < 200); }";
    let project = Project::empty("to the clock").c_program("until", until).script("script", "./until; true");
    for command in ["./until", "./script", "'NAP=1 ./until'"] {
        let row = project
            .compare(&format!("--env A=1 --run {command} --metrics time --budget 900%"))
            .exits(3)
            .comparison()
            .rows
            .remove(0);
        assert!(row.verdict == Some(Verdict::Unclear) && row.caveats.contains(&"runs-to-the-clock".into()), "{row:?}");
    }
    project.compare("--env A=1 --run 'sleep 0.01' --metrics time --budget 900%").exits(0);
}

#[test]
fn a_harness_can_be_named_and_the_choice_is_shown() {
    let project = Project::with_bench("named harness", "if black_box(false) { scripted(c, \"a\", 1); }");
    let ran = project.glance("--harness program --verbose").says("b is run as `program`, as asked").says("running ");
    assert_eq!(ran.row("b", "time").harness.unwrap(), "program");
    project.glance("--harness criteron").exits(2).says("use one of criterion");
}

#[test]
fn shards_of_the_first_release_still_merge() {
    let shard = |index: usize| {
        format!("'{}'", repository().join(format!("harness/tests/fixtures/shard-{index}.json")).display())
    };
    let project = Project::empty("old shards");
    let ran = project.run(&format!("merge {} {} --format json --out out", shard(2), shard(1))).exits(1);
    assert_eq!([ran.row("a", "figure:n").on.round(), ran.row("b", "figure:n").on.round()], [100.0, 300.0]);
    project.run(&format!("merge {} --out out", shard(1))).exits(2).says("shard 2/2 is missing");
}

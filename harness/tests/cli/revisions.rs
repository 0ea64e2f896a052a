//! `history` and `bisect`, on repositories whose program prints its own cost.

use flagcost_reports::model::{FindingKind, Verdict};

use crate::project::*;

const WORK: &str = "--run ./work --metrics figure:n --budget figure:n=2% --format json --out out";

/// A commit for each pair of costs: with `FLAG` unset, and set. A cost of 0 stands for a commit that is broken.
fn with_commits(name: &str, costs: &[(u32, u32)]) -> (Project, Vec<String>) {
    let mut project = Project::empty(name);
    let mut hashes = Vec::new();
    for (number, (off, on)) in costs.iter().enumerate() {
        let script = format!(
            "# {number}\n[ {off} != 0 ] || exit 1\n[ -n \"$FLAG\" ] && echo flagcost: n={on} || echo flagcost: n={off}"
        );
        project = project.script("work", &script);
        project.commit();
        hashes.push(project.git("rev-parse HEAD").trim().to_owned());
    }
    (project, hashes)
}

fn culprit(ran: &Ran) -> serde_json::Value {
    serde_json::from_str::<serde_json::Value>(&ran.stdout).unwrap()["culprit"].clone()
}

#[test]
fn bisect_names_the_culprit_past_a_broken_commit_and_leaves_the_checkout_alone() {
    let (project, hashes) = with_commits("bisect", &[(100, 100), (100, 100), (0, 0), (100, 150), (150, 225)]);
    project.write("work", "uncommitted");
    let state =
        || ["status --porcelain", "rev-parse HEAD", "for-each-ref", "worktree list"].map(|line| project.git(line));
    let before = state();
    let ran = project.run(&format!("bisect {}..HEAD {WORK}", hashes[0])).exits(1);
    let bisection = ran.results().run.bisection.unwrap();
    assert_eq!(
        (culprit(&ran), &bisection.skipped[0].commit.hash, state()),
        (hashes[4].clone().into(), &hashes[2], before)
    );

    let hidden = project.run(&format!("bisect HEAD~3..HEAD~1 --env FLAG=1 {WORK}")).exits(1);
    assert_eq!(
        (culprit(&hidden).is_null(), hidden.results().run.bisection.unwrap().findings[0].kind),
        (true, FindingKind::Skipped)
    );
    project.run(&format!("bisect HEAD..HEAD~1 {WORK}")).exits(2).says("does not come after");
    project.run(&format!("bisect HEAD {WORK}")).exits(2).says("GOOD..BAD");
}

#[test]
fn history_measures_each_revision_once_oldest_first_and_marks_the_step() {
    let (project, hashes) = with_commits("history", &[(100, 101), (200, 202), (200, 240)]);
    project.git("tag v1 HEAD~2");
    let history =
        |revisions: &str| project.run(&format!("history --env FLAG=1 {revisions} --points out-points {WORK}"));
    history("HEAD~1 v1").exits(0).says("0 of 2 points were measured before");
    let results = history("v1..HEAD v1").exits(1).says("2 of 3 points were measured before").results();
    let points: Vec<_> =
        results.comparisons.iter().map(|point| (point.revision.clone().unwrap(), point.rows[0].on.round())).collect();
    assert_eq!(points, hashes.iter().cloned().zip([101.0, 202.0, 240.0]).collect::<Vec<_>>());
    assert_eq!(results.run.history.unwrap().steps.iter().map(|step| &step.at).collect::<Vec<_>>(), [&hashes[2]]);
    let again = history("v1..HEAD v1 --verbose").exits(1);
    assert!(!again.stderr.contains("launching") && again.results().comparisons.len() == 3);
}

#[test]
fn bisect_passes_over_a_slowdown_that_was_taken_back_and_names_a_shallow_clone() {
    let (project, hashes) = with_commits("reverted", &[(100, 100), (300, 300), (300, 300), (100, 100), (300, 300)]);
    assert_eq!(culprit(&project.run(&format!("bisect HEAD~4..HEAD {WORK}")).exits(1)), hashes[4]);
    project.write(".git/shallow", &format!("{}\n", hashes[3]));
    project.run(&format!("bisect {}..HEAD {WORK}", hashes[0])).exits(2).says("shallow clone");
}

#[test]
fn history_reuses_no_point_from_under_other_compiler_flags() {
    let (project, _) = with_commits("history-flags", &[(100, 100)]);
    let line = format!("history --env FLAG=1 HEAD --points out-points {WORK}");
    project.run(&line).says("0 of 1 points");
    let project = project.variable("RUSTFLAGS", "-Copt-level=1");
    ["0 of 1 points", "1 of 1 points"].into_iter().for_each(|kept| drop(project.run(&line).says(kept)));
}

#[test]
fn the_base_is_compared_across_a_new_name_a_new_common_feature_and_a_new_cfg() {
    let project = Project::with_program("check-renamed", "println!(\"flagcost: n=100\");");
    project.commit();
    let manifest =
        package("renamed", "[features]\nx = []\ny = []\n[[bin]]\nname = 'fixture'\npath = 'src/main.rs'\n[workspace]");
    let gate = "[defaults]\nfeatures = 'y'\nprograms = 'fixture'\nmetrics = 'figure:n'\nbudget = 'figure:n=2%'\n";
    let project = project
        .file("Cargo.toml", &manifest)
        .file("src/main.rs", "#[cfg(fancy)] fn _unused() {}\nfn main() { println!(\"flagcost: n=300\"); }")
        .file("flagcost.toml", &format!("{gate}[[program]]\nbin = 'fixture'\n[[flag]]\ncfg = 'fancy'"));
    let results = project.run("check --base HEAD --format json --out out").exits(1).says("has no feature y").results();
    let verdicts: Vec<_> = results.comparisons.iter().map(|it| it.rows.first().and_then(|row| row.verdict)).collect();
    assert_eq!(verdicts, [Some(Verdict::Within), Some(Verdict::Over), None]);
}

#[test]
fn a_history_from_before_the_feature_is_no_pass() {
    let project = Project::with_program("history-before", "").manifest("");
    project.commit();
    let project = project.manifest("[features]\nx = []");
    project.run("history --feature x HEAD --bin fixture").exits(2).says("nothing was measured");
}

#[test]
fn the_next_run_removes_the_checkout_of_one_that_was_killed_and_no_other() {
    let (project, _) = with_commits("abandoned", &[(100, 100)]);
    let project = project.variable("TMPDIR", "{root}/out-temporary");
    let [dead, living] = ["dead", "living"].map(|name| format!("out-temporary/flagcost-checkout-{name}/flagcost.lock"));
    [&dead, &living].into_iter().for_each(|lock| project.write(lock, ""));
    let lock = std::fs::File::open(project.root.join(&living)).unwrap();
    lock.lock().unwrap();
    project.compare(&format!("--base HEAD --run ./work {GLANCE}")).exits(3);
    let left: Vec<_> = std::fs::read_dir(project.root.join("out-temporary"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    assert_eq!(left, ["flagcost-checkout-living"]);
}

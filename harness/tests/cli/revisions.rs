//! `history` and `bisect`, on repositories whose program prints its own cost.

use flagcost_reports::model::FindingKind;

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

//! The pull-request gate: `check`, revisions, shards, `init` and `list`.

use flagcost_reports::model::Outcome;

use crate::project::*;

/// A program whose figure `n` stands for its cost, with the flag off and on.
fn costing(off: u32, on: u32) -> String {
    format!("fn main() {{ println!(\"flagcost: n={{}}\", if cfg!(feature = \"x\") {{ {on} }} else {{ {off} }}); }}")
}

const CONFIG: &str = "[defaults]\nprograms = 'fixture'\nmetrics = 'figure:n'\nbudget = 'figure:n=2%'\n[[program]]\nbin = 'fixture'\n[[flag]]\nfeature = 'x'\nbudget = 'figure:n=50%'\n";

#[test]
fn a_revision_is_compared_with_the_working_tree_and_git_is_left_alone() {
    let project = Project::with_bench("revisions", "scripted(c, \"a\", 1000); scripted(c, \"gone\", 5);")
        .file("notes.txt", "one");
    project.commit();
    project.write("notes.txt", "staged");
    project.git("add notes.txt");
    project.write("benches/b.rs", &bench("scripted(c, \"a\", 1200); scripted(c, \"new\", 5);"));
    let state = || {
        ["status --porcelain --ignored=no", "ls-files --stage", "for-each-ref", "worktree list"]
            .map(|line| project.git(line))
    };
    let before = state();
    let ran = project.compare("--base HEAD --metrics time").exits(1).has_matched_layouts();
    assert_eq!((ran.times("a"), ran.comparison().one_sided.len(), state()), ([1000.0, 1200.0], 2, before));

    project.commit();
    project.write("benches/b.rs", &format!("{}\n// Only a comment.", project.read("benches/b.rs")));
    project.compare("--base HEAD --metrics time").exits(0);
    project.compare("--base nowhere").exits(2).says("git knows no commit");

    let shallow = Project::empty("shallow");
    shallow.git(&format!("clone -q --depth 1 'file://{}' .", project.root.display()));
    shallow.compare("--base HEAD~1").exits(2).says("git fetch --unshallow");
}

#[test]
fn check_asks_about_the_flag_and_about_the_change_with_it_off_and_on() {
    let old_flag = "[[flag]]\nenv = 'OLD=1'\n";
    let project = Project::with_program("check", "")
        .file("src/main.rs", &costing(100, 110))
        .file("flagcost.toml", &format!("{CONFIG}{old_flag}"));
    project.commit();
    let project = project
        .manifest("[features]\nx = []\ny = []")
        .file("src/main.rs", &costing(100, 130))
        .file("flagcost.toml", &format!("{CONFIG}[[flag]]\nfeature = 'y'"));
    let ran = project
        .run("check --base HEAD --format json --out out")
        .exits(1)
        .says("new since HEAD: y")
        .says("gone since HEAD: OLD=1");
    let verdicts: Vec<_> = ran
        .results()
        .comparisons
        .into_iter()
        .map(|comparison| (comparison.flag.replace("the change since ", ""), comparison.verdict, comparison.rows.len()))
        .collect();
    let expected = [
        ("x", Outcome::Within, 1),
        ("y", Outcome::Within, 1),
        ("HEAD with flags off", Outcome::Within, 1),
        ("HEAD with x on", Outcome::Over, 1),
        ("HEAD with y on", Outcome::Within, 0),
    ];
    assert_eq!(verdicts, expected.map(|(flag, verdict, rows)| (flag.to_owned(), verdict, rows)));
}

#[test]
fn a_check_that_gates_nothing_does_not_pass() {
    let project = Project::empty("ungated");
    project.write("Cargo.toml", "[workspace]");
    project.run("check").exits(2).says("cargo flagcost init");
    project.write("flagcost.toml", "");
    project.run("check").exits(2).says("nothing is gated");
    project.write("flagcost.toml", "[[flag]]\nenv = 'A=1'\nrun = '/bin/echo flagcost: n=1'\nmetrics = 'figure:n'\n");
    project.run("check --out out").exits(2).says("nothing is gated");
    project.write(
        "flagcost.toml",
        &format!("{}[[budget]]\nmetric = 'figure:n'\nbenchmark = 'typo'\nlimit = 0", project.read("flagcost.toml")),
    );
    project.run("check --out out").exits(2).says("matches nothing that was measured");
}

#[test]
#[cfg(target_env = "gnu")]
fn merged_shards_equal_the_whole_run_and_other_sets_are_refused() {
    let body = "for size in 1..=5 { c.bench_function(&format!(\"n{size}\"), |b| b.iter(|| vec![1u8; size * if ON { 2 } else { 1 }])); }";
    let config = "[defaults]\nmetrics = 'allocated-bytes'\nbudget = 'allocated-bytes=4B'\n[[flag]]\nfeature = 'x'\n[[flag]]\nenv = 'A=1'";
    let project = Project::with_bench("shards", body).file("flagcost.toml", config);
    let rows = |ran: Ran| ran.results().comparisons.into_iter().map(|comparison| comparison.rows).collect::<Vec<_>>();
    let whole = rows(project.run("check --format json --out out").exits(1));
    (1..=3).for_each(|shard| drop(project.run(&format!("check --shard {shard}/3 --out out{shard}"))));
    assert_eq!(rows(project.run("merge out3 out1 out2 --format json --out out").exits(1)), whole);

    project.run("merge out1 out2 --out out").exits(2).says("shard 3/3 is missing");
    project.run("merge out1 out2 out2 out3 --out out").exits(2).says("are both shard 2/3");
    project.run("merge out1 out2 out --out out").exits(2).says("is not a shard");
    project.run("check --shard 3/3 --budget allocated-bytes=9B --out out3");
    project.run("merge out1 out2 out3 --out out").exits(2).says("different runs");
}

#[test]
fn init_writes_what_check_and_list_can_use_and_overwrites_nothing() {
    let project = Project::with_bench("init", "scripted(c, \"parse/1\", 10);");
    project.commit();
    project.run("init").exits(0).says("Wrote");
    project.run("list").exits(0).says("x: --feature x").says("parse/1");
    project.run(&format!("check --out out {GLANCE}")).exits(3);
    if has("actionlint") {
        let workflows = [".github/workflows/flagcost.yml", "ci/workflow.yml", "ci/sharded-workflow.yml"]
            .map(|path| format!("'{}'", repository().join(path).display()));
        let linted = project
            .command("actionlint", &format!(".github/workflows/flagcost.yml {}", workflows.join(" ")))
            .output()
            .unwrap();
        assert!(linted.status.success(), "{}", String::from_utf8_lossy(&linted.stdout));
    }
    project.write("flagcost.toml", "# mine");
    project.run("init").exits(0).says("Left");
    assert_eq!(project.read("flagcost.toml"), "# mine");
}

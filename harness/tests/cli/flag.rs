//! The flag is switched, or the run says why it is not.

use flagcost_reports::model::{Direction, Side, Verdict};

use crate::project::*;

const COST: &str = "scripted(c, \"a\", if ON { 1200 } else { 1000 });";

fn with_features(name: &str, features: &str) -> Project {
    Project::with_bench(name, COST)
        .manifest(&format!("[features]\n{features}\n[dev-dependencies]\n{CRITERION}\n{BENCH}"))
}

#[test]
fn the_verdict_and_the_exit_code_follow_the_budget() {
    let project = Project::with_bench("verdict", COST);
    let over = project.compare("--feature x --metrics time --seed 7").exits(1).has_matched_layouts();
    let row = over.row("a", "time");
    assert_eq!(
        (over.times("a"), row.budget, row.direction, row.verdict),
        ([1000.0, 1200.0], Some(0.02), Direction::Costs, Some(Verdict::Over))
    );
    assert_eq!((over.results().run.seed, project.read("out/results.json")), (7, over.stdout.clone()));
    assert!(std::fs::read_dir(project.root.join("out/samples")).unwrap().count() > 0);
    let schema = serde_json::from_str(&flagcost_reports::schema()).unwrap();
    jsonschema::validate(&schema, &serde_json::from_str(&over.stdout).unwrap()).unwrap();

    assert_eq!(project.run("analyze out --out again --format json").exits(1).comparison().rows, over.comparison().rows);
    assert_eq!((row.harness.as_deref(), over.results().run.planned), (Some("criterion"), vec!["x".into()]));

    let within = project.run("compare --feature x --metrics time --budget time=250ns --out out").exits(0);
    assert!(
        within.stdout.starts_with("WITHIN: x is within budget")
            && !within.stdout.contains('\x1b')
            && within.stderr.contains("x: measuring")
    );
    project.glance("").exits(3);
    assert!(!project.root.join("Cargo.lock").exists(), "a lock file that was not there is not left behind");
}

#[test]
fn a_dev_dependency_that_turns_the_feature_back_on_is_named() {
    let project = Project::with_bench("cycle", COST)
        .manifest(&format!("[features]\ndefault = ['x']\nx = []\n[dev-dependencies]\nhelper = {{ path = 'helper' }}\n{CRITERION}\n{BENCH}"))
        .file("helper/Cargo.toml", &package("helper", "[dependencies]\nfixture = { path = '..' }"))
        .file("helper/src/lib.rs", "");
    project.glance("").exits(2).says("is on in both builds").says("by helper");
}

#[test]
fn another_member_does_not_count_and_a_requested_feature_is_named() {
    let project = Project::with_bench("members", COST)
        .manifest(&format!(
            "[features]\nx = []\nall = ['x']\n[dev-dependencies]\n{CRITERION}\n{BENCH}[workspace]\nmembers = ['user']"
        ))
        .file("user/Cargo.toml", &package("user", "[dependencies]\nfixture = { path = '..', features = ['x'] }"))
        .file("user/src/lib.rs", "");
    assert_eq!(project.glance("").times("a"), [1000.0, 1200.0]);
    project.glance("--features all").exits(2).says("`all` turns it on");
}

#[test]
fn of_the_defaults_only_the_flag_is_dropped() {
    let project = with_features("defaults", "default = ['full']\nfull = ['x', 'needed']\nx = []\nneeded = []")
        .file("src/lib.rs", "#[cfg(not(feature = \"needed\"))] compile_error!(\"needed\");");
    assert_eq!(project.glance("").times("a"), [1000.0, 1200.0]);
}

#[test]
fn features_of_dependencies_and_optional_dependencies_are_measured() {
    let project = Project::with_bench("dependencies", "scripted(c, \"a\", alias::COST + if cfg!(feature = \"extra\") { 50 } else { 0 });")
        .manifest(&format!("[dependencies]\nalias = {{ path = 'real', package = 'real' }}\nextra = {{ path = 'extra', optional = true }}\n[dev-dependencies]\n{CRITERION}\n{BENCH}"))
        .file("real/Cargo.toml", &package("real", "[features]\nslow = []"))
        .file("real/src/lib.rs", "pub const COST: u64 = if cfg!(feature = \"slow\") { 300 } else { 100 };")
        .file("extra/Cargo.toml", &package("extra", ""))
        .file("extra/src/lib.rs", "");
    for spelling in ["alias/slow", "real/slow"] {
        assert_eq!(project.compare(&format!("--feature {spelling} {GLANCE}")).times("a"), [100.0, 300.0]);
    }
    let optional = project.compare(&format!("--feature extra {GLANCE}"));
    assert_eq!(optional.times("a"), [100.0, 150.0]);
    assert!(optional.comparison().features.iter().any(|change| change.package == "extra" && change.off.is_none()));
}

#[test]
fn another_version_of_the_package_keeps_its_own_features() {
    let cost = "pub const COST: u64 = if cfg!(feature = \"x\") { 300 } else { 100 };";
    let older = package("fixture", "[features]\ndefault = ['x']\nx = []").replace("0.1.0", "0.0.1");
    let project = Project::with_bench("versions", "scripted(c, \"new\", fixture::COST); scripted(c, \"old\", old::COST);")
        .manifest(&format!(
            "[features]\nx = []\n[dev-dependencies]\nold = {{ path = 'old', package = 'fixture' }}\n{CRITERION}\n{BENCH}[workspace]\nexclude = ['old']"
        ))
        .file("src/lib.rs", cost)
        .file("old/Cargo.toml", &older)
        .file("old/src/lib.rs", &cost.replace("300", "700"));
    let ran = project.glance("").has_matched_layouts();
    assert_eq!((ran.times("new"), ran.times("old")), ([100.0, 300.0], [700.0, 700.0]));
    let changed: Vec<_> = ran.comparison().features.into_iter().map(|change| change.package).collect();
    assert_eq!(changed, ["fixture@0.1.0"]);
}

#[test]
fn a_misspelt_feature_gets_the_nearest_names() {
    with_features("misspelt", "tracing = []\nsimd = []")
        .compare("--feature tracng")
        .exits(2)
        .says("The nearest: tracing");
}

#[test]
fn a_side_that_does_not_compile_is_named_with_the_compilers_message() {
    let project = Project::with_bench("broken", COST)
        .file("src/lib.rs", "#[cfg(feature = \"x\")] compile_error!(\"not with x\");");
    assert_eq!(project.glance("").exits(2).says("not with x").comparison().failed[0].side, Some(Side::On));
}

#[test]
fn a_failed_link_gives_its_cause_in_place_of_its_command() {
    let body = "extern \"C\" { fn nowhere(); } unsafe { nowhere() }";
    let ran = Project::with_program("unlinked", body).compare("--env A=1 --bin fixture --metrics time").exits(2);
    let output = &ran.comparison().failed[0].output;
    assert!(output.lines().take(4).any(|line| line.contains("nowhere")), "{output}");
    assert!(!output.contains("-nodefaultlibs"), "{output}");
}

#[test]
fn a_flag_that_no_benchmark_reaches_is_within_and_says_so() {
    if has("valgrind") {
        let body = "if ON { black_box(Vec::<u8>::with_capacity(999).leak()); black_box(&[7u8; 5000]); } c.bench_function(\"a\", |b| b.iter(|| work(100)));";
        let ran = Project::with_bench("unreached", body)
            .compare("--feature x --metrics instructions --budget instructions=0")
            .exits(0);
        assert!(ran.says("does not reach the flag's code").row("a", "instructions").exact);
    }
}

#[test]
fn a_cfg_is_switched_and_proved() {
    let project = Project::with_program("cfg", "println!(\"flagcost: n={}\", if cfg!(checked) { 2 } else { 1 });");
    let options = "--bin fixture --metrics figure:n --time-limit 1ms";
    assert_eq!(project.compare(&format!("--cfg checked {options}")).values("fixture", "figure:n"), [1.0, 2.0]);
    project.compare(&format!("--cfg chekced {options}")).exits(2).says("no source file of the build mentions");
    project
        .variable("RUSTFLAGS", "--cfg checked")
        .compare(&format!("--cfg checked {options}"))
        .exits(2)
        .says("set in both builds");
}

#[test]
fn a_variable_is_switched_with_environments_of_one_size() {
    let body = "let size = std::env::vars().filter(|(name, _)| name != \"FLAGCOST_PROBE_1\").map(|(name, value)| name.len() + value.len()).sum::<usize>();
        scripted(c, \"size\", size as u64); scripted(c, \"a\", std::env::var(\"COST\").map_or(100, |cost| cost.parse().unwrap()));";
    let project = Project::with_bench("variable", body);
    let ran = project.compare(&format!("--env COST=250 {GLANCE}"));
    assert_eq!((ran.times("a"), ran.row("size", "time").change), ([100.0, 250.0], Some(0.0)));
    project.variable("COST", "250").compare(&format!("--env COST=250 {GLANCE}")).exits(2).says("set on both sides");
}

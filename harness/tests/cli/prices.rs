//! The price list of a package's features, and compiler settings as flags.

use flagcost_reports::model::Outcome;

use crate::project::*;

/// A program whose figure `n` stands for its cost.
fn costing(name: &str, features: &str, cost: &str) -> Project {
    let main = format!(
        "#![allow(warnings)]\n#[cfg(feature = \"nightly\")] compile_error!(\"needs nightly\");\nfn main() {{ println!(\"flagcost: n={{}}\", {cost}); }}"
    );
    Project::with_program(name, "").manifest(&format!("[features]\n{features}")).file("src/main.rs", &main)
}

const FIGURE: &str = "--bin fixture --metrics figure:n --time-limit 1ms --timeout 60s --format json";

#[test]
fn every_feature_is_priced_and_one_that_cannot_be_spoils_no_other() {
    let body = "let on = |is: bool, cost: u64| if is { cost } else { 0 };
        scripted(c, \"a\", 1000 + on(ON, 500) - on(cfg!(feature = \"fast\"), 200));";
    let features = "[features]\ndefault = ['fast']\nfast = []\nx = []\nneeded = []\nnightly = []";
    let project = Project::with_bench("prices", body)
        .manifest(&format!("{features}\n[dev-dependencies]\n{CRITERION}\n{BENCH}required-features = ['needed']"))
        .file("src/lib.rs", "#[cfg(feature = \"nightly\")] compile_error!(\"needs nightly\");");
    let times = |ran: &Ran| -> Vec<(String, Vec<[f64; 2]>)> {
        let each = ran.results().comparisons.into_iter();
        each.map(|found| (found.flag, found.rows.iter().map(|row| [row.off.round(), row.on.round()]).collect()))
            .collect()
    };
    let ran = project.run(&format!("sweep --all-features {GLANCE} --format json --out out")).exits(2);
    let expected =
        [("fast", vec![[1000.0, 800.0]]), ("needed", vec![]), ("nightly", vec![]), ("x", vec![[800.0, 1300.0]])];
    assert_eq!(times(&ran), expected.map(|(flag, times)| (flag.to_owned(), times)));
    let prices = project.read("out/prices.md");
    for part in
        ["| x | +62.5% |", "| fast | -20.0% |", "needs nightly", "require the flag", "priced by removing them: fast"]
    {
        assert!(prices.contains(part), "`{part}` is not in {prices}");
    }
    // `fast` is removed and `x` is added, so they have no baseline in common.
    assert!(!project.run("report out").stdout.contains("baseline"));
    let named = project.run(&format!("sweep --feature x,needed {GLANCE} --format json"));
    assert_eq!(times(&named)[0].1, [[800.0, 1300.0]]);
}

#[test]
fn the_shards_of_a_price_list_merge() {
    let project = costing("price-shards", "x = []\ny = []", "100 + cfg!(feature = \"y\") as u32");
    for shard in 1..=2 {
        project.run(&format!("sweep --all-features {FIGURE} --shard {shard}/2 --out out-{shard}")).exits(0);
    }
    let merged = project.run("merge out-1 out-2 --format json --out out").exits(0).results();
    let costs: Vec<f64> = merged.comparisons.iter().flat_map(|found| &found.rows).map(|row| row.on).collect();
    assert_eq!((costs, merged.verdict), (vec![100.0, 101.0], Outcome::Within));
}

#[test]
fn compiler_settings_are_added_to_the_users_own_and_proved() {
    let cost = "100 + 10 * cfg!(own) as u32 + cfg!(debug_assertions) as u32";
    let project = costing("settings", "", cost).file(".cargo/config.toml", "[build]\nrustflags = ['--cfg', 'own']");
    let compare = |flag: &str| project.run(&format!("compare {flag} {FIGURE}"));
    for flag in ["--rustflags -Cdebug-assertions", "--cargo-config profile.release.debug-assertions=true"] {
        assert_eq!(compare(flag).exits(0).says("(on, 1 of 1 crates)").values("fixture", "figure:n"), [110.0, 111.0]);
    }
    for flag in ["--rustflags=-Copt-level=1", "--cargo-config profile.bench.lto=fat"] {
        compare(flag).exits(2).says("changes nothing in the compiler's command lines");
    }
}

#[test]
fn a_target_that_cargo_would_skip_is_skipped_if_it_does_not_build_unless_it_is_named() {
    let more = "[[bench]]\nname = 'unstable'\nharness = false\nrequired-features = ['nightly']";
    let project = Project::with_bench("skipped", "scripted(c, \"a\", 1000);")
        .manifest(&format!("[features]\nx = []\nnightly = []\n[dev-dependencies]\n{CRITERION}\n{BENCH}{more}"))
        .file("src/lib.rs", "#[cfg(feature = \"nightly\")] compile_error!(\"needs nightly\");")
        .file("benches/unstable.rs", "fn main() {}");
    assert_eq!(project.glance("").exits(3).says("unstable was skipped").says("needs nightly").times("a"), [1000.0; 2]);
    project.glance("--bench unstable").exits(2).says("needs nightly");

    let broken = "#[cfg(feature = \"x\")] compile_error!(\"broken by x\"); fn main() {}";
    let project = project.file("src/lib.rs", "").file("benches/unstable.rs", broken);
    project.glance("").exits(2).says("builds on the other side").says("broken by x");

    let project = project.file("src/lib.rs", "#[cfg(feature = \"nightly\")] compile_error!(\"needs nightly\");");
    project.commit();
    project.run("init").exits(0).says("1 of 2 features cannot be compared");
    let written = project.read("flagcost.toml");
    assert!(
        written.contains("needs nightly\n# [[flag]]\n# feature = \"nightly\"")
            && written.ends_with("benches = [\"b\"]\n"),
        "{written}"
    );
}

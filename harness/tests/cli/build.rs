//! Projects are built as their owners build them.

use crate::project::*;

const COST: &str = "scripted(c, \"a\", if ON { 1200 } else { 1000 });";
const PRINT: &str = "println!(\"flagcost: n={}\", if ON { 2 } else { 1 });";
const PROGRAM: &str = "--feature x --bin fixture --metrics time,figure:n --time-limit 1ms";

#[test]
fn old_and_new_versions_of_criterion_take_the_probe() {
    for version in ["0.3", "0.4", "0.7", "0.8"] {
        let body =
            format!("{COST} c.bench_function(\"batched\", |b| b.iter_batched(|| 10, work, BatchSize::SmallInput));");
        let dependency = format!("criterion = {{ version = '{version}', default-features = false }}");
        let project = Project::with_bench(&format!("criterion-{version}"), &body)
            .manifest(&format!("[features]\nx = []\n[dev-dependencies]\n{dependency}\n{BENCH}"));
        let ran = project.glance("").has_matched_layouts();
        assert_eq!(
            (ran.times("a"), ran.row("batched", "time").caveats.contains(&"whole-launches".into())),
            ([1000.0, 1200.0], false),
            "criterion {version}"
        );
    }
}

#[test]
fn a_criterion_that_cannot_take_the_probe_is_measured_in_whole_launches() {
    // A renamed package stands in for a version whose insertion points have moved.
    let project = Project::with_bench("unprobed", COST);
    let metadata = project.command("cargo", "metadata --format-version 1").output().unwrap();
    let metadata: cargo_metadata::Metadata = serde_json::from_slice(&metadata.stdout).unwrap();
    let criterion = metadata.packages.iter().find(|package| package.name.as_str() == "criterion").unwrap();
    assert!(
        project
            .command("cp", &format!("-R '{}' fork", criterion.manifest_path.parent().unwrap()))
            .status()
            .unwrap()
            .success()
    );
    project.write("fork/src/bencher.rs", &project.read("fork/src/bencher.rs").replace("iterated", "has_run"));
    project.write("fork/src/routine.rs", &project.read("fork/src/routine.rs").replace("iterated", "has_run"));
    let project = project.manifest(&format!("[features]\nx = []\n[dev-dependencies]\ncriterion = {{ path = 'fork', default-features = false }}\n{BENCH}[workspace]\nexclude = ['fork']"));
    project.write("benches/b.rs", &bench("c.bench_function(\"a\", |b| b.iter(|| work(100)));"));
    assert!(project.glance("").exits(3).says("whole launches").row("a", "time").off > 0.0);
}

#[test]
fn rustflags_a_wrapper_and_a_target_directory_are_honoured() {
    let needs_cfg = format!("#[cfg(not(needed))] compile_error!(\"no cfg\"); {PRINT}");
    let configured = Project::with_program("configured", &needs_cfg)
        .file(".cargo/config.toml", "[build]\nrustflags = ['--cfg', 'needed']");
    assert_eq!(configured.compare(PROGRAM).values("fixture", "figure:n"), [1.0, 2.0]);

    let project =
        Project::with_program("variables", &needs_cfg).script("wrap", "echo \"$@\" >> \"$0.log\"; exec \"$@\"");
    let project = project
        .variable("RUSTFLAGS", "--cfg needed")
        .variable("RUSTC_WRAPPER", "{root}/wrap")
        .variable("CARGO_TARGET_DIR", "elsewhere");
    project.compare(PROGRAM).has_matched_layouts();
    assert!(project.read("wrap.log").contains("--crate-name fixture"));
    assert!(project.root.join("elsewhere/flagcost").is_dir() && !project.root.join("target").exists());
}

#[test]
fn lto_stripping_abort_and_dwarf_5_are_measured() {
    let profile = "[profile.hard]\ninherits = 'release'\nlto = 'fat'\nstrip = true\npanic = 'abort'\ndebug = true";
    let project = Project::with_program(
        "profile",
        &format!("(0..black_box(if ON {{ 2000 }} else {{ 1000 }})).for_each(|n| {{ black_box(n); }}); {PRINT}"),
    );
    let project =
        project.manifest(&format!("[features]\nx = []\n{profile}")).variable("RUSTFLAGS", "-Cdwarf-version=5");
    project.compare(&format!("{PROGRAM} --profile hard")).has_matched_layouts();
    if has("valgrind") {
        let row = project
            .compare("--feature x --bin fixture --profile hard --metrics instructions")
            .exits(0)
            .row("fixture", "instructions");
        assert!(row.difference > 1000.0, "{row:?}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn another_linker_and_a_static_build_get_matched_layouts_or_marked_rows() {
    let with_flags = |name, flags| {
        Project::with_program(name, PRINT)
            .script("own-gcc", "case \"$*\" in *-###*) exit 1;; esac; exec cc \"$@\"")
            .variable("RUSTFLAGS", flags)
    };
    with_flags("bfd", "-Clink-arg=-fuse-ld=bfd").compare(PROGRAM).has_matched_layouts();
    with_flags("static", "-Ctarget-feature=+crt-static").compare(PROGRAM).has_matched_layouts();
    with_flags("opaque", "-Clinker={root}/own-gcc").compare(PROGRAM).exits(3).says("open to layout bias");
}

#[test]
fn benches_are_found_in_another_package_of_a_virtual_workspace_with_spaces_in_its_path() {
    let targets =
        "[[bench]]\nname = '0-cargo'\nharness = false\n[[example]]\nname = 'e'\nharness = false\nbench = true";
    let project = Project::empty("a virtual é workspace")
        .sharing()
        .file("Cargo.toml", &format!("[workspace]\nresolver = '2'\nmembers = ['library', 'timing']\n{PROFILE}"))
        .file("library/Cargo.toml", &package("library", "[features]\nx = []"))
        .file("library/src/lib.rs", "pub const COST: u64 = if cfg!(feature = \"x\") { 300 } else { 100 };")
        .file(
            "timing/Cargo.toml",
            &package(
                "timing",
                &format!(
                    "[dependencies]\nlibrary = {{ path = '../library' }}\n[dev-dependencies]\n{CRITERION}\n{targets}"
                ),
            ),
        )
        .file("timing/src/lib.rs", "")
        .file("timing/src/main.rs", "fn main() {}")
        .file("timing/benches/0-cargo.rs", &bench("scripted(c, \"a\", library::COST);"))
        .file("timing/examples/e.rs", &bench("scripted(c, \"e\", 2 * library::COST);"));
    let ran = project.glance("").exits(3).has_matched_layouts();
    assert_eq!(
        (ran.times("a"), ran.times("e"), ran.row("a", "time").target),
        ([100.0, 300.0], [200.0, 600.0], "0-cargo".into())
    );
}

#[test]
fn required_features_are_enabled_unless_they_are_the_flag() {
    let targets = format!(
        "{BENCH}required-features = ['y']\n[[bench]]\nname = 'only'\nharness = false\nrequired-features = ['x']"
    );
    let project = Project::with_bench("required", COST)
        .manifest(&format!("[features]\nx = []\ny = []\n[dev-dependencies]\n{CRITERION}\n{targets}"))
        .file("benches/only.rs", &bench("scripted(c, \"named\", 58);"));
    let ran = project.glance("");
    let alone = ran.comparison().one_sided.remove(0);
    assert_eq!(
        (ran.times("a"), alone.target.as_str(), alone.side.to_string().as_str(), alone.time),
        ([1000.0, 1200.0], "only", "on", Some(58.0))
    );
}

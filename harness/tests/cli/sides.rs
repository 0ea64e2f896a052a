//! Each side runs its own code, and a flag that cannot reach the work is refused.

use crate::project::*;

const COST: &str = "if cfg!(feature = \"x\") { 3000 } else { 1000 }";

#[test]
fn a_library_whose_products_have_no_hash_is_linked_and_loaded_by_its_own_side() {
    for (kinds, flags) in [("'cdylib', 'rlib'", ""), ("'dylib'", "-Cprefer-dynamic")] {
        let manifest = format!("[lib]\ncrate-type = [{kinds}]\n[features]\nx = []");
        let project = Project::empty("unhashed")
            .manifest(&manifest)
            .file(
                "src/lib.rs",
                &format!("#[no_mangle] #[inline(never)] pub extern \"C\" fn cost() -> u64 {{ {COST} }}"),
            )
            .file("src/bin/tool.rs", "fn main() { println!(\"flagcost: n={}\", fixture::cost()); }")
            .variable("RUSTFLAGS", flags);
        // The second run finds both sides built already.
        for _ in 0..2 {
            let row = project
                .compare("--feature x --bin tool --metrics time,figure:n --time-limit 1ms")
                .has_matched_layouts()
                .row("tool", "figure:n");
            assert_eq!([row.off, row.on.round()], [1000.0, 3000.0], "{kinds}");
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_must_use_something_of_its_own_side() {
    let project = Project::empty("own files").script("work", "echo \"flagcost: n=$(cat cost)\"").file("cost", "100");
    project.commit();
    project.write("cost", "300");
    let compare = |command: &str| {
        project.compare(&format!("--base HEAD --metrics figure:n --budget figure:n=2% --run \"{command}\""))
    };
    compare("./work").exits(1);
    compare("sh work").exits(1);
    compare("sh -c 'cp work built && sh built'").exits(1);
    compare("/bin/echo flagcost: n=1").exits(2).says("uses no file of the base revision");
    compare(&format!("cd '{}' && ./work", project.root.display())).exits(2).says("uses no file of the base revision");

    let project = Project::with_program("own programs", &format!("println!(\"flagcost: n={{}}\", {COST});"))
        .script("wrap", "fixture");
    assert_eq!(
        project.compare("--feature x --metrics figure:n --run ./wrap").row("./wrap", "figure:n").on.round(),
        3000.0
    );
    project.glance("--run 'echo fixture {dir}'").exits(2).says("runs none of the programs");
}

#[test]
fn a_command_that_builds_does_not_share_its_products_with_the_other_revision() {
    let project = Project::with_program("builds", "println!(\"flagcost: n=100\");")
        .variable("CARGO_TARGET_DIR", "{root}/out-target");
    project.commit();
    project.write("src/main.rs", "fn main() { println!(\"flagcost: n=300\"); }");
    let row = project
        .compare("--base HEAD --metrics figure:n --time-limit 1ms --timeout 60s --run 'cargo run -q'")
        .row("cargo run -q", "figure:n");
    assert_eq!([row.off, row.on.round()], [100.0, 300.0]);
}

#[test]
fn a_cfg_must_be_tested_by_a_source_that_is_built() {
    let project = Project::with_program(
        "untested cfg",
        "// Tuned for performance.\nlet performance = 1; println!(\"flagcost: n={performance}\");",
    )
    .file("examples/other.rs", "fn main() { println!(\"{}\", cfg!(performance)); }");
    project
        .compare("--cfg performance --bin fixture --metrics figure:n")
        .exits(2)
        .says("in a cfg, so both sides are the same");
}

#[test]
fn a_variable_that_only_the_build_reads_is_refused_unless_the_command_builds() {
    let project = Project::with_program(
        "build variable",
        "println!(\"flagcost: n={}\", option_env!(\"AT_BUILD\").map_or(1, str::len));",
    );
    for variable in ["CARGO_PROFILE_RELEASE_OPT_LEVEL=0", "RUSTFLAGS=-Copt-level=0", "AT_BUILD=long"] {
        project
            .compare(&format!("--env {variable} --bin fixture"))
            .exits(2)
            .says("is read by the build")
            .says("--build");
    }
    let project = project.script("build", "echo \"flagcost: n=${#RUSTFLAGS}\"");
    assert_eq!(
        project.compare("--env RUSTFLAGS=-O --run ./build --metrics figure:n").row("./build", "figure:n").on,
        2.0
    );
}

#[test]
fn configuration_that_git_does_not_track_reaches_both_sides() {
    let body = "#[cfg(not(all(local, above)))] compile_error!(\"no cfg\"); println!(\"flagcost: n={}\", std::fs::read_to_string(\"local.toml\").unwrap());";
    let around = Project::empty("around").file(".cargo/config.toml", "[build]\nrustflags = ['--cfg', 'above']");
    let project = Project::with_program("around/deep/project", body);
    project.commit();
    let project = project
        .file(".git/info/exclude", "local.toml")
        .file("local.toml", "7")
        .file(".cargo/config.toml", "[build]\nrustflags = ['--cfg', 'local']");
    let ran = project
        .compare("--base HEAD --bin fixture --metrics figure:n")
        .exits(0)
        .says("does not track .cargo/config.toml, local.toml");
    assert_eq!(ran.row("fixture", "figure:n").off, 7.0);
    assert!(project.root.starts_with(around.root));
}

#[test]
fn identical_sides_are_not_timed_unless_they_may_read_something_that_changed() {
    let project = Project::with_bench(
        "identical",
        "scripted(c, \"a\", std::fs::read_to_string(\"cost\").unwrap().parse().unwrap());",
    )
    .file("cost", "100");
    project.commit();
    project.write("src/lib.rs", "// Only a comment.");
    let row = project.compare("--base HEAD --metrics time").exits(0).row("a", "time");
    assert_eq!((row.exact, row.caveats, row.blocks.len()), (true, vec!["identical-sides".into()], 0));
    project.write("cost", "300");
    assert_eq!(project.compare("--base HEAD --metrics time").exits(1).times("a"), [100.0, 300.0]);
}

#[test]
#[cfg(target_os = "linux")]
fn the_compilers_date_is_fixed_and_the_build_system_is_not_told() {
    let source = "#include <stdio.h>\nint main(void) { puts(__DATE__ \" \" __TIME__); }";
    let project = Project::empty("dated").file("p.c", source).file("empty.s", "");
    for compiler in ["gcc", "clang"].into_iter().filter(|it| has(it)) {
        let build = format!("{compiler} -Wall -Werror -c empty.s && {compiler} -Wall -Werror p.c -o {{dir}}/p");
        let build = format!("{build} && {{dir}}/p >said && echo [$SOURCE_DATE_EPOCH] {{flag}} >>said");
        project
            .compare(&format!("--values 0,1 --build '{build}' --run {{dir}}/p {GLANCE}"))
            .exits(2)
            .says("is not switched");
        assert_eq!(project.read("said"), "Jan  1 1970 00:00:00\n[] 1\n", "{compiler}");
    }
}

#[test]
fn a_feature_of_a_dependency_with_the_packages_own_name_is_switched() {
    let project = Project::with_program("namesake", "println!(\"flagcost: n={}\", fixture::N);")
        .manifest("[dependencies]\nfixture = { path = \"inner\" }\n[workspace]\nexclude = [\"inner\"]")
        .file("inner/Cargo.toml", "[package]\nname = \"fixture\"\nversion = \"2.0.0\"\n[features]\nx = []")
        .file("inner/src/lib.rs", "pub const N: u32 = if cfg!(feature = \"x\") { 3 } else { 1 };");
    let ran = project.compare("--feature fixture/x --bin fixture --metrics figure:n --time-limit 1ms --timeout 60s");
    assert_eq!(ran.values("fixture", "figure:n").map(f64::round), [1.0, 3.0]);
}

//! The manual does not go stale: its commands run, its configurations load, and its schema is the generated one.

use crate::project::*;

/// The fenced blocks of one language in the README and docs/, each with its page's name.
fn blocks(language: &str) -> Vec<(String, String)> {
    let pages = std::fs::read_dir(repository().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([repository().join("README.md")]);
    let mut blocks = Vec::new();
    for page in pages.filter(|page| page.extension().is_some_and(|ending| ending == "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        let name = page.file_name().unwrap().to_string_lossy().into_owned();
        blocks.extend(text.split("```").skip(1).step_by(2).filter_map(|block| {
            Some((name.clone(), block.strip_prefix(&format!("{language}\n"))?.replace("\\\n", "")))
        }));
    }
    blocks
}

/// The arguments of each flagcost command in a shell block.
fn commands(block: &str) -> impl Iterator<Item = &str> {
    block.lines().filter_map(|line| line.strip_prefix("cargo flagcost ").or(line.strip_prefix("cargo xtask ")))
}

#[test]
fn the_commands_of_getting_started_run_on_a_crate() {
    let project = Project::with_bench("manual", "scripted(c, \"parse/short\", 100);")
        .manifest(&format!("[features]\nx = []\ntracing = []\n[dev-dependencies]\n{CRITERION}\n{BENCH}"));
    project.commit();
    project.git("branch -M main");
    let page: Vec<_> = blocks("sh").into_iter().filter(|(page, _)| page == "getting-started.md").collect();
    let lines: Vec<&str> =
        page.iter().flat_map(|(_, block)| commands(block)).filter(|line| !line.contains('>')).collect();
    assert!(lines.len() >= 5);
    for line in lines {
        let ran = project.run(line);
        assert!(ran.code == 0 || ran.code == 3, "{line}: {}{}", ran.stdout, ran.stderr);
    }
}

#[test]
fn every_other_command_in_the_manual_is_understood() {
    let project = Project::empty("manual-arguments").file("Cargo.toml", "[workspace]");
    let all = blocks("sh");
    for line in all.iter().flat_map(|(_, block)| commands(block)) {
        // Clap checks the options and their values before it gets to the request for help.
        let line = line.split(" -- ").next().and_then(|line| line.split(" > ").next()).unwrap();
        project.run(&format!("{line} --help")).exits(0).says("Usage");
    }
    assert!(all.len() > 5);
}

#[test]
fn every_configuration_in_the_manual_and_the_repository_loads() {
    let own =
        ["flagcost.toml", "cases/exact.toml"].map(|path| std::fs::read_to_string(repository().join(path)).unwrap());
    for text in blocks("toml").into_iter().map(|(_, text)| text).chain(own) {
        Project::empty("manual-configuration")
            .file("flagcost.toml", &text)
            .run("check --flag no-such-flag")
            .exits(2)
            .says("has no flag `no-such-flag`");
    }
}

#[test]
fn the_published_schema_is_the_generated_one() {
    let published = std::fs::read_to_string(repository().join("docs/results.schema.json")).unwrap();
    assert!(
        published == Project::empty("schema").run("schema").stdout,
        "run `cargo xtask schema > docs/results.schema.json`"
    );
}

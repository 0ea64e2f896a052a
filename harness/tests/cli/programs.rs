//! Whole programs, their own figures, and their results.

use flagcost_reports::model::{Side, Verdict};

use crate::project::*;

#[test]
fn a_programs_usage_and_its_own_figures_become_rows() {
    let body = r#"
        assert_eq!(std::env::args().nth(1).unwrap(), "two words");
        black_box(vec![1u8; if ON { 40 << 20 } else { 1 }]);
        println!("flagcost: accuracy={} higher-is-better", if ON { 0.5 } else { 0.75 });
        println!("flagcost: checksum=7");"#;
    let options =
        "--feature x --bin fixture --metrics max-rss,page-faults,cpu-time --budget figure:accuracy=1% -- 'two words'";
    let ran = Project::with_program("usage", body).compare(options).exits(1).has_matched_layouts();
    let (memory, accuracy) = (ran.row("fixture", "max-rss"), ran.row("fixture", "figure:accuracy"));
    assert!(memory.off < 10e6 && (38e6..46e6).contains(&memory.difference), "{memory:?}");
    assert!(ran.row("fixture", "page-faults").difference > 10.0 && ran.row("fixture", "cpu-time").off > 0.0);
    assert_eq!((accuracy.off, accuracy.on, accuracy.verdict), (0.75, 0.5, Some(Verdict::Over)));
    assert!(
        (accuracy.change.unwrap() - 0.5).abs() < 1e-9
            && ran.comparison().warnings.iter().all(|warning| !warning.contains("differ"))
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_flag_that_spreads_the_same_work_over_more_memory_gets_no_turns() {
    let body = r#"
        let (table, used) = (black_box(vec![1u8; 8 << 20]), black_box(if ON { 8 << 20 } else { 4096 }));
        black_box((0..40_000_000usize).fold(0, |sum, step| black_box(sum ^ table[(step * 64) & (used - 1)])));"#;
    let row = Project::with_program("working-set", body).glance("--bin fixture").row("fixture", "time");
    assert!(row.notes.iter().any(|note| note.contains("one side works on more memory")), "{row:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn only_times_that_were_taken_in_turns_are_saved_as_diluted() {
    let project = Project::with_program("diluted", "black_box(ON);");
    let dilutions = |turns: &str| {
        let options = "--feature x --bin fixture --metrics time,page-faults --time-limit 1ms";
        project.run(&format!("compare {options} --turns {turns} --out {turns}"));
        let file = std::fs::read_dir(project.root.join(turns).join("samples")).unwrap().next().unwrap().unwrap();
        let text = std::fs::read_to_string(file.path()).unwrap();
        let samples: Vec<serde_json::Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        ["time", "page-faults"].map(|metric| {
            samples.iter().find(|sample| sample["metric"] == metric).unwrap()["method"]["dilution"].as_f64().unwrap()
        })
    };
    assert_eq!(["always", "never"].map(dilutions), [[0.05, 0.0], [0.0, 0.0]]);
}

#[test]
fn different_results_do_not_pass_unnoticed() {
    let project = Project::with_program("results", "println!(\"{ON}\");")
        .file("examples/sum.rs", "fn main() { println!(\"{:?}\\nflagcost: checksum={}\", std::time::Instant::now(), cfg!(feature = \"x\")); }")
        .file("examples/clock.rs", "fn main() { println!(\"{:?} {}\", std::time::Instant::now(), cfg!(feature = \"x\")); }");
    project.glance("--bin fixture").says("standard output differs");
    project.glance("--run '{dir}/fixture | cat'").says("standard output differs");
    project.glance("--example sum").says("the checksum is false with the flag off and true with the flag on");
    assert!(project.glance("--example clock").says("differs from run to run").comparison().warnings.is_empty());
    project.glance("--run 'echo unrelated'").exits(2).says("runs none of the programs");
}

#[test]
fn a_failure_a_crash_or_a_time_out_is_reported_with_its_side_and_output() {
    let project = Project::empty("endings").script("end", "[ -z \"$END\" ] || { echo last words >&2; eval \"$END\"; }");
    for (ending, reason) in [("exit 4", "exited with code 4"), ("kill -SEGV $$", "SIGSEGV"), ("sleep 600", "timed out")]
    {
        let failure = project
            .compare(&format!("--env 'END={ending}' --run ./end --metrics time --timeout 2s"))
            .exits(2)
            .says(reason)
            .comparison()
            .failed
            .remove(0);
        assert_eq!((failure.side, failure.output.as_str()), (Some(Side::On), "last words"));
    }
}

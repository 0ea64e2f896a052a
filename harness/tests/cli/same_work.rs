//! No pass unless the sides did the same work, and no crash is lost.

use flagcost_reports::model::Verdict;

use crate::project::*;

const WORK: &str = r#"#include <pthread.h>
    #define ON (getenv("COST") != 0)
    static void *work(void *n) { for (volatile long i = 0; i < (long) n; i++); return 0; }
    static double now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec + t.tv_nsec / 1e9; }
"#;

fn with_main(name: &str, body: &str) -> Project {
    Project::empty(name).c_program("p", &format!("{WORK} int main() {{ {body} }}"))
}

#[test]
fn names_that_differ_by_side_must_be_paired_or_left_out() {
    let body = r#"scripted(c, "same", 100);
        if ON { scripted(c, "mkl_add/n=1", 300) } else { scripted(c, "cpu_add/n=1", 100) }"#;
    let project = Project::with_bench("renamed", body);
    let compare = |options: &str| project.compare(&format!("--feature x --metrics time {options}"));
    compare("").exits(2).says("--pair");
    assert_eq!(compare("--pair ^cpu_=mkl_").exits(1).times("mkl_add/n=1"), [100.0, 300.0]);
    compare("--filter 'same|cpu'").exits(0).says("gone with the flag on, and were not compared: `cpu_add/n=1`");
}

#[test]
fn a_checksum_that_differs_in_any_run_is_no_pass() {
    let script = "[ -z \"$COST\" ] || echo >> runs\necho flagcost: n=1\necho flagcost: checksum=$(($(wc -l < runs) == ${COST:--1}))";
    for (run, code) in [(1, 2), (20, 2), (100_000, 0)] {
        let project = Project::empty("checksums").script("work", script).file("runs", "");
        project.compare(&format!("--env COST={run} --run ./work --metrics figure:n --budget figure:n=2%")).exits(code);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_short_loop_to_the_clock_is_found_after_a_long_set_up() {
    let project = with_main("set-up", "work((void *) 100000000); for (double end = now() + 0.02; now() < end;);");
    let row = project.compare(&format!("--env COST=1 --run ./p {GLANCE}")).row("./p", "time");
    assert!(row.caveats.contains(&"runs-to-the-clock".into()), "{row:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn the_cpu_time_of_threads_is_gated_unless_they_got_quicker() {
    let body = r#"pthread_t other; pthread_create(&other, 0, work, (void *) (ON ? 3000000l : 300000l));
        usleep(ON ? atoi(getenv("COST")) : 20000); pthread_join(other, 0);"#;
    let project = with_main("threads", body);
    let verdict = |sleep: u32, budget: &str| {
        let options = format!("--env COST={sleep} --run ./p --metrics time,cpu-time --budget {budget} --time-limit 4s");
        let ran = project.compare(&options);
        (ran.row("./p", "cpu-time").budget, ran.row("./p", "time").direction)
    };
    assert_eq!(verdict(40_000, "500%").0, Some(0.2));
    assert_eq!(verdict(40_000, "none").0, None);
    let (budget, direction) = verdict(0, "-20%");
    assert_eq!(budget.is_none(), direction == flagcost_reports::model::Direction::Saves);
}

#[test]
#[cfg(target_os = "linux")]
fn a_child_that_outlives_the_program_counts_or_makes_the_row_partial() {
    let compare = |child: &str| {
        let project = with_main("orphan", &format!("if (ON && !fork()) {{ setsid(); {child}; }}"));
        project
            .compare("--env COST=1 --run ./p --metrics page-faults --budget page-faults=2%")
            .row("./p", "page-faults")
    };
    assert_ne!(compare("work(0)").verdict, Some(Verdict::Within));
    let lasting = compare("pause()");
    assert!(lasting.verdict == Some(Verdict::Unclear) && lasting.caveats.contains(&"partial".into()), "{lasting:?}");
}

#[test]
fn a_crash_is_a_failure_anywhere_in_a_pipeline() {
    let project = with_main("pipeline", "if (ON) abort(); for (;;) puts(\"flagcost: n=1\");");
    let compare = |flag: &str| project.compare(&format!("--env {flag}=1 --run './p | head -1' --metrics figure:n"));
    if has("bash") {
        assert_eq!([compare("OTHER").code, compare("COST").code], [0, 2]);
    }
}

#[test]
fn a_crash_is_a_failure_whichever_launch_it_hits() {
    let body = r#"FILE *runs = fopen("runs", "a"); if (ON && fputc(0, runs) + ftell(runs) == atoi(getenv("COST"))) { fclose(runs); abort(); }
        usleep(5000);"#;
    let project = with_main("one crash", body);
    for launch in 1..=9 {
        project.write("runs", "");
        project
            .compare(&format!("--env COST={launch} --run ./p --metrics time,allocations --budget 100%"))
            .exits(2)
            .says("SIGABRT");
    }
}

//! A cost is put on the project's line that causes it, and changed code that no benchmark runs is named.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use flagcost_reports::model::Metric;

use crate::project::*;

const COUNTED: &str = "--metrics instructions --budget instructions=1%";

fn leading_line(ran: &Ran) -> String {
    ran.comparison().evidence[0].lines.iter().find(|line| line.difference() > 0.0).unwrap().name.clone()
}

#[test]
fn under_a_base_the_new_line_is_blamed_for_what_it_calls_and_a_harmless_edit_is_not() {
    if !has("valgrind") || !has("objdump") {
        return;
    }
    let before = "use std::hint::black_box;
        #[inline(always)] pub fn step(sum: u64, item: u64) -> u64 {
            (0..black_box(300)).fold(sum, |sum, turn| black_box(sum ^ turn ^ item))
        }
        #[inline(never)] pub fn rarely() -> u64 { black_box(1) }";
    let after = "use std::hint::black_box;
        // A comment moves every line.
        #[inline(always)] pub fn step(sum: u64, item: u64) -> u64 {
            black_box(format!(\"<{item}>\"));
            (0..black_box(300)).fold(sum, |all, turn| black_box(all ^ turn ^ item))
        }
        #[inline(never)] pub fn rarely() -> u64 { black_box(2) }";
    let project = Project::with_program("lines", "black_box((0..black_box(500)).fold(0, fixture::step));")
        .file("src/lib.rs", before);
    project.commit();
    project.write("src/lib.rs", after);
    let ran = project.compare(&format!("--base HEAD --bin fixture {COUNTED}")).exits(1);
    assert_eq!(leading_line(&ran), "src/lib.rs:4");

    let comparison = ran.comparison();
    let (coverage, excerpt) = (comparison.coverage.unwrap(), comparison.evidence[0].excerpt.clone().unwrap());
    assert_eq!(
        (coverage.reaching, coverage.unreached_functions),
        (vec!["fixture".into()], vec!["fixture::rarely".into()])
    );
    assert!(excerpt.source.iter().any(|line| line.is_marked && line.text.contains("format!")));
    let marked = excerpt.machine_code.map(|code| (code.is_empty(), code.iter().any(|it| it.is_marked)));
    assert_eq!([marked.off, marked.on], [(false, false), (false, true)]);
    assert!(project.read("out/annotations.txt").starts_with("::error file=src/lib.rs,line=4,"));
    assert!(project.read("out/summary.md").lines().next().unwrap().contains("src/lib.rs:4"));
    assert!(project.read("out/report.html").contains("&lt;{item}&gt;"));
    assert!(project.printed("ls", "out/profiles").ends_with(".pprof\n"));
}

#[test]
fn in_c_and_cpp_the_line_in_a_header_is_named() {
    let header = "static inline long step(long sum, volatile long *item) {
        #if CHECKED
            for (int turn = 0; turn < 20; turn++) sum += *item;
        #endif
            return sum + *item;
        }";
    let main = "#include \"step.h\"
        long rarely(long n) { return n + CHECKED; }
        int alias() __attribute__((alias(\"main\")));
        int main() { volatile long item = 0; long sum = 0; for (int n = 0; n < 9999; n++) sum = step(sum, &item); return sum; }";
    let project = Project::empty("native-lines").file("step.h", header).file("p.c", main).file("p.cpp", main);
    for (compiler, source) in
        [("gcc", "p.c"), ("clang++", "p.cpp")].into_iter().filter(|it| has("valgrind") && has(it.0))
    {
        let build = format!("--build '{compiler} -O2 -DCHECKED={{flag}} {source} -o {{dir}}/p' --run {{dir}}/p");
        let ran = project.compare(&format!("--values 0,1 {build} {COUNTED}")).exits(1);
        assert_eq!(leading_line(&ran), "step.h:3", "{compiler}");
        let unreached = ran.comparison().coverage.unwrap().unreached_functions;
        assert!(matches!(&unreached[..], [only] if only.starts_with("rarely")), "{compiler}: {unreached:?}");
    }
}

#[test]
fn long_work_is_sampled_and_its_time_in_a_library_goes_to_the_caller() {
    let source = "char text[32];
        int main() {
            for (int n = getenv(\"COST\") ? 3000000 : 0; n--;)
                snprintf(text, sizeof text, \"%d %d\", n, n);
        }";
    let project = Project::empty("sampled-lines").c_program("p", source);
    if !require(project.run("doctor --quick").stdout.contains("yes  time by function"), "perf-event") {
        return;
    }
    project.printed("cc", "-g -O1 p.c -o p");
    let ran = project.compare("--env COST=1 --run ./p --budget 10% --timeout 60s").exits(1);
    let evidence = &ran.comparison().evidence[0];
    assert_eq!((leading_line(&ran), &evidence.lines_metric), ("p.c:9".into(), &Some(Metric::Time)));
}

#[test]
fn a_mistake_ends_the_run_before_any_build_for_sizes() {
    let ran =
        Project::with_program("early-mistake", "std::process::exit(9)").compare("--feature x --bin fixture").exits(2);
    assert!(!ran.stderr.contains("building for"), "{}", ran.stderr);
}

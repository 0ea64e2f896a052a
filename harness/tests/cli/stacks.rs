//! What real stacks are made of: shared libraries, LTO, Python extensions, threads and long jobs.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

use std::collections::BTreeSet;

use flagcost_reports::model::{Direction, Unit, Verdict};

use crate::project::*;

/// With no budget, this ends at the first full look.
const SIXTEEN_LAYOUTS: &str = "--metrics max-rss --budget none --precision 50% --verbose";

/// The flag adds a function that never runs. Another logs where it lies.
const JOB: &str = r#"
    #include <iostream>
    #include <stdio.h>
    int counter = 3;
    #if DEAD
    void dead() { __asm__(".skip 200"); }
    #endif
    __attribute__((noinline)) void hot() {
        FILE *log = fopen("seen", "a");
        fprintf(log, "%d %ld\n", DEAD, (long) hot % 4096);
        try { throw counter++; } catch (int) { std::cout << "caught"; }
    }"#;
const MAIN: &str = r#"
    #include <iostream>
    extern int counter; extern char **environ; void hot();
    int main() { hot(); std::cerr << "done"; return counter != 4 || !environ; }"#;

fn native(name: &str) -> Project {
    Project::empty(name).file("job.cpp", JOB).file("main.cpp", MAIN).file("names", "{ global: *; missing; };")
}

/// Asserts that the log has many places, on both sides alike, and that no file had to stay as it was.
#[track_caller]
fn is_laid_out(project: &Project, ran: &Ran) {
    let seen = project.read("seen");
    let places = |side| seen.lines().filter_map(|line| line.strip_prefix(side)).collect::<BTreeSet<&str>>();
    assert!(places("0 ").intersection(&places("1 ")).count() >= 3, "{seen}{}", ran.stderr);
    assert!(!ran.stderr.contains("no matched layouts") && !ran.stderr.contains("after all"), "{}", ran.stderr);
    std::fs::remove_file(project.root.join("seen")).unwrap();
}

fn builds_are_laid_out(name: &str, builds: &[&str]) {
    let project = native(name);
    for build in builds {
        let options = format!("--values 0,1 --build '{build}' --run '{{dir}}/app </dev/null' {SIXTEEN_LAYOUTS}");
        is_laid_out(&project, &project.compare(&options).exits(0));
    }
}

#[test]
fn gccs_shared_libraries_thin_archives_and_lto_get_matched_layouts() {
    // The first is installed as pip would: stripped, from a folder that is then gone.
    let shared = "mkdir b && cd b && cp ../names . && g++ -O1 -DDEAD={flag} -fPIC -shared ../job.cpp -Wl,--version-script=names -o libjob.so \
        && strip libjob.so -o {dir}/libjob.so && g++ -O1 ../main.cpp -L. -ljob -Wl,-rpath,{dir} -o {dir}/app && cd .. && rm -r b";
    let thin = "g++ -O1 -DDEAD={flag} -flto -c job.cpp && ar rcT libjob.a job.o \
        && g++ -O1 -flto -rdynamic main.cpp -L. -ljob -o {dir}/app && rm job.o libjob.a";
    if has("g++") {
        builds_are_laid_out("gcc-stacks", &[shared, thin, &thin.replace("-flto", "")]);
    }
}

#[test]
fn so_do_clangs_at_a_fixed_address_and_under_lto() {
    let shared = "clang++ -O2 -DDEAD={flag} -fPIC -shared job.cpp -o {dir}/libjob.so \
        && clang++ -O2 -fno-pie -no-pie main.cpp {dir}/libjob.so -o {dir}/app";
    if has("clang++") {
        builds_are_laid_out(
            "clang-stacks",
            &[shared, "clang++ -O2 -DDEAD={flag} -flto -rdynamic job.cpp main.cpp -o {dir}/app"],
        );
    }
}

#[test]
fn a_library_in_the_working_tree_is_laid_out_and_left_as_it_was_built() {
    if !has("g++") {
        return;
    }
    let build = "g++ -O1 -DDEAD=$(cat dead) -fPIC -shared job.cpp -o out.so && g++ main.cpp ./out.so -o out.app && cp out.so out.copy";
    let project = native("in-tree").file("dead", "0");
    let log = Project::empty("in-tree-log");
    project.write("job.cpp", &JOB.replace("\"seen\"", &format!("{:?}", log.root.join("seen"))));
    project.commit();
    project.write("dead", "1");
    let ran = project
        .compare(&format!("--base HEAD --build '{build}' --run ./out.app {SIXTEEN_LAYOUTS} --metrics code-size"))
        .exits(0);
    is_laid_out(&log, &ran);
    assert!(ran.row("./out.app", "code-size").difference >= 200.0);
    project.printed("cmp", "out.so out.copy");
    assert!(!project.printed("ls", "").contains("flagcost"));
}

#[test]
fn a_change_that_one_layout_could_explain_is_not_blamed_unless_the_files_were_handed_over() {
    let main = r#"int main() { printf("took %d.000 ms\n", TIME); }"#;
    let project = Project::empty("one-layout").file("main.c", &format!("#include <stdio.h>\n{main}"));
    let row = |options: &str| {
        let figure = "--figure 'job=took (.*)' --metrics figure:job --budget figure:job=2%";
        project.compare(&format!("{options} {figure}")).comparison().rows.remove(0)
    };
    let build =
        "--build 'env -u COMPILER_PATH cc -DTIME={flag} main.c -o {dir}/app && cp {dir}/app app{flag}' --run {dir}/app";
    let (small, large) = (row(&format!("--values 100,140 {build}")), row(&format!("--values 100,200 {build}")));
    assert_eq!(
        (small.verdict, small.direction, large.verdict),
        (Some(Verdict::Unclear), Direction::None, Some(Verdict::Over))
    );
    assert_eq!(row("--values 100,140 --run ./app{flag}").verdict, Some(Verdict::Over));
}

#[test]
fn figures_are_found_in_a_log_and_plotted_and_are_no_more_precise_than_their_digits() {
    let script = "for i in 1 2; do echo \"epoch $i took ${TOOK:-500 ms}, at ${RATE:-90.0} it/s; 2 s in all\" >&2; done";
    let project = Project::empty("figures").script("train", script);
    let figures = "--figure 'epoch=took ([0-9.]+)' --figure 'rate=at ([0-9.]+)' --figure 'all=([0-9]+ s) in'";
    let budgets = "--budget figure:epoch=30% --budget figure:all=2% --metrics figure:rate --time-limit 2s";
    let ran = project.compare(&format!("--env 'TOOK=1.25 s' --run ./train {figures} {budgets}")).exits(1);
    let [epoch, rate, all] = ["epoch", "rate", "all"].map(|name| ran.row("./train", &format!("figure:{name}")));
    assert_eq!(
        (epoch.off, epoch.on.round(), epoch.unit, epoch.verdict),
        (5e8, 1.25e9, Unit::Nanoseconds, Some(Verdict::Over))
    );
    assert_eq!((rate.higher_is_better, all.verdict), (true, Some(Verdict::Unclear)));
    assert!(project.read("out/report.html").contains("epoch, over one run"));
    project
        .compare("--env A=1 --run ./train --figure 'loss=loss (.*)' --metrics figure:loss --budget figure:loss=1%")
        .exits(2)
        .says("does not print it");
    project.compare("--env A=1 --run ./train --figure 'loss=loss .*'").exits(2).says("must have one group");
}

/// Two threads that each do this much, or as much more as the flag says.
fn threaded(name: &str, work: &str) -> Project {
    let main =
        "int main() { pthread_t other; pthread_create(&other, 0, work, 0); work(&other); pthread_join(other, 0); }";
    let spin = "static void spin(long n) { for (volatile long i = 0; i < n; i++); }";
    Project::empty(name).c_program(
        "job",
        &format!("#include <pthread.h>\n{spin}\nstatic void *work(void *first) {{ {work} return 0; }}\n{main}"),
    )
}

#[test]
fn threads_take_turns_as_a_gang_and_are_shown() {
    let project = threaded("gang", "spin(50000000);");
    let ran = project.compare(&format!("--env A=1 --run ./job {GLANCE} --turns always")).exits(3);
    assert_eq!(ran.row("./job", "time").caveats[1..3], ["took-turns", "threads"]);
    assert_eq!(ran.comparison().evidence[0].threads.unwrap().map(|threads| threads.count).off, 2);
    assert!(!project.read("out/report.html").contains("instructions"));
}

#[test]
fn a_thread_that_sleeps_while_another_works_gets_no_turns() {
    let work = "if (first) usleep(100000); else spin(300000000);";
    threaded("spin-wait", work).compare(&format!("--env A=1 --run ./job {GLANCE}")).says("because it sleeps or waits");
}

#[test]
fn a_long_job_is_prepared_in_two_runs_a_side_and_says_what_it_will_take() {
    let project = Project::empty("long-job").script("job", "echo >> runs$A; sleep 2");
    let ran = project
        .compare("--env A=1 --run ./job --time-limit 1ms --timeout 60s")
        .exits(3)
        .says("The plan is")
        .says("by one pair");
    assert_eq!(["runs", "runs1"].map(|file| project.read(file).len()), [3, 3], "{}", ran.stderr);
}

/// A module without PyO3, whose one function gives the flag and its own address.
const EXTENSION: &str = r#"
    #[repr(C)] struct Method(*const u8, extern "C" fn() -> usize, i32, usize);
    #[repr(C)] struct Module([usize; 5], *const u8, usize, isize, *const [usize; 8], [usize; 4]);
    extern "C" { fn PyModule_Create2(module: *mut Module, version: i32) -> usize; fn PyLong_FromSize_t(value: usize) -> usize; }
    extern "C" fn place() -> usize { unsafe { PyLong_FromSize_t(place as usize % 4096 * 2 + cfg!(feature = "x") as usize) } }
    #[no_mangle] pub unsafe extern "C" fn PyInit__core() -> usize {
        let methods = std::mem::transmute((Method(b"place\0".as_ptr(), place, 4, 0), [0usize; 4]));
        PyModule_Create2(Box::leak(Box::new(Module([1, 0, 0, 0, 0], b"_core\0".as_ptr(), 0, -1, Box::leak(Box::new(methods)), [0; 4]))), 3)
    }"#;

#[test]
fn a_maturin_projects_own_extension_is_imported_and_laid_out_with_nothing_installed() {
    if !has("python3") {
        return;
    }
    let settings = "[build-system]\nbuild-backend = 'maturin'\n[project]\nname = 'my-pkg'\nversion = '1.2'\n\
        [tool.maturin]\nbindings = 'pyo3'\nmodule-name = 'pkg._core'\nfeatures = ['needed']";
    let job = "import pkg\nprint(pkg.place() % 2, pkg.place() // 2, file=open('seen', 'a'))";
    let project = Project::empty("maturin")
        .manifest("[features]\nx = []\nneeded = []\n[lib]\ncrate-type = ['cdylib']")
        .file("src/lib.rs", &format!("#![cfg(feature = \"needed\")]\n{EXTENSION}"))
        .file("pyproject.toml", settings)
        .file(
            "pkg/__init__.py",
            "from importlib.metadata import version\nfrom ._core import *\nassert version('my-pkg') == '1.2'",
        )
        .file("pkg/_core.so", "left by an earlier build")
        .file("job.py", job);
    let python = project.printed("python3", "-c 'import sys; print(sys.executable, end=str())'");
    is_laid_out(&project, &project.compare(&format!("--feature x --run '{python} job.py' {SIXTEEN_LAYOUTS}")).exits(0));
    project.glance(&format!("--run '{python} -c pass'")).exits(2).says("does not import the extension `_core`");
}

//! What the processes really load and open is held against what was built for their side.

#![cfg(target_os = "linux")]

use crate::project::*;

const FIGURE: &str = "--metrics figure:n --budget figure:n=2%";

/// A program that prints what its shared library returns: 100, or 300 under the value 1.
fn with_library(name: &str) -> Project {
    Project::empty(name)
        .file("job.c", "int job(void) { return COSTLY ? 300 : 100; }")
        .file("p.c", "#include <stdio.h>\nint job(void);\nint main() { printf(\"flagcost: n=%d\\n\", job()); }")
        .script("build", "cc -shared -fPIC -DCOSTLY=$1 job.c -o $2/libjob.so && cc p.c -L$2 -ljob -Wl,--enable-new-dtags,-rpath,$2 -o $3/p")
}

#[test]
fn each_side_must_load_the_library_that_it_built() {
    let project = with_library("own-library");
    let compare = |project: &Project, build: &str| {
        project.compare(&format!("--values 0,1 --build './build {build}' --run {{dir}}/p {FIGURE}"))
    };
    compare(&project, "{flag} {dir} {dir}").exits(1);
    compare(&project, "0 {dir} {dir} {flag}").exits(2).says("the option is not switched");
    for _ in 0..2 {
        compare(&project, "{flag} $PWD {dir}").exits(2).says("which their builds write");
    }
    let in_the_sources =
        "--build 'cc -DCOSTLY={flag} job.c p.c -o {dir}/p && cp {dir}/p worker' --run '{dir}/p >/dev/null; ./worker'";
    project
        .compare(&format!("--values 0,1 {in_the_sources} {FIGURE}"))
        .exits(2)
        .says("worker, which their builds write");
    let project = project.variable("LD_LIBRARY_PATH", "{root}");
    compare(&project, "{flag} {dir} {dir}").exits(2).says("in place of the side's own libjob.so");
}

#[test]
fn values_may_differ_in_a_file_that_the_program_reads_or_in_how_it_is_linked() {
    let project =
        Project::empty("read-values").file("p.c", "int main() {}").script("work", "echo flagcost: n=$(cat $1/n)");
    let compare = |values: &str, build: &str| {
        project.compare(&format!("--values {values} --build '{build}' --run './work {{dir}}' {FIGURE}"))
    };
    compare("100,300", "cc p.c -o {dir}/p && echo {flag} > {dir}/n").exits(1);
    compare("lazy,now", "cc p.c -Wl,-z,{flag} -o {dir}/p && echo 1 > {dir}/n").exits(0);
    compare("a,b", "echo {flag} > {dir}/unread && echo 1 > {dir}/n").exits(2).says("not switched");
    let redirected =
        |run: &str| project.compare(&format!("--values a,b --build 'cc p.c -o {{dir}}/p # {{flag}}' --run '{run}'"));
    redirected("{dir}/p > out-{flag}").exits(2).says("not switched");
    redirected("true > {dir}/log").exits(2).says("uses nothing that was built");
}

#[test]
fn a_preload_that_is_ignored_or_that_an_own_allocator_bypasses_is_refused() {
    let project = Project::empty("preloads").script("work", "echo flagcost: n=1");
    project
        .compare(&format!("--env LD_PRELOAD=/no/such.so --run ./work {FIGURE}"))
        .exits(2)
        .says("ignored the preload");
    let project = project.c_program("plain", "int main() { puts(\"flagcost: n=1\"); }");
    for (command, code) in [("./plain | cat", 0), ("env -i ./plain", 2), ("env -i ./plain | cat", 2)] {
        project.compare(&format!("--preload libm.so.6 --run '{command}' {FIGURE}")).exits(code);
    }
    let malloc = "void *__libc_malloc(size_t); void *malloc(size_t size) { return __libc_malloc(size); }";
    let project = project.c_program("p", &format!("{malloc} int main() {{ puts(\"flagcost: n=1\"); }}"));
    assert!(project.command("cc", "-shared -fPIC p.c -o libother.so").status().unwrap().success());
    project.compare(&format!("--preload ./libother.so --run ./p {FIGURE}")).exits(2).says("an allocator of its own");
}

#[test]
fn a_revision_must_not_run_the_working_trees_sources_or_installed_ones() {
    if !has("python3") {
        return;
    }
    let project = Project::empty("editable")
        .file("src/speedy.py", "N = 100")
        .file("main.py", "import speedy\nprint(f'flagcost: n={speedy.N}')");
    project.commit();
    let project = project.file("src/speedy.py", "N = 3000").file("out-env/site-packages/speedy.py", "N = 7");
    let project = project.file("out-elsewhere/speedy.py", "N = 7");
    let compare = |path: &str| {
        let path = path.replace("{root}", project.root.to_str().unwrap());
        project.compare(&format!("--base HEAD --run \"PYTHONPATH='{path}' python3 -S main.py\" {FIGURE}"))
    };
    compare("src").exits(1);
    compare("{root}/out-elsewhere").exits(2).says("elsewhere/speedy.py was used in place");
    compare("{root}/src").exits(2).says("src/speedy.py was used in place of the side's own");
    compare("{root}/out-env/site-packages").exits(2).says("site-packages/speedy.py was used in place");
}

#[test]
fn a_revision_gets_its_own_copy_of_ignored_data_and_never_what_was_built() {
    let project =
        Project::empty("ignored").script("work", "echo flagcost: n=$(cat $(find $1 -type f) /dev/null | wc -c)");
    project.commit();
    let project = project.file("out-data/a", "12345").file("out-built/a", "12345").file("out-built/a.o", "");
    let compare = |options: &str| project.compare(&format!("--base HEAD {options} {FIGURE}"));
    assert_eq!(compare("--run './work out-data'").exits(0).values("./work out-data", "figure:n"), [5.0, 5.0]);
    compare("--run './work out-built'").exits(2).says("reads out-built/, which git ignores");
    compare("--build 'cat out-data/a' --run './work out-data' --prepare 'pwd >> out-log'").exits(0);
    assert!(project.read("out-log").lines().all(|line| line == project.root.to_str().unwrap()));
}

#[test]
fn a_file_that_may_be_generated_from_the_change_is_not_shared_in_silence() {
    let project =
        Project::empty("generated").script("work", "echo flagcost: n=$(cat out-n || echo 0)").file("n", "100");
    project.commit();
    let project = project.file("n", "300").file("out-n", "300");
    let compare = |options: &str| project.compare(&format!("--base HEAD --run ./work {options} {FIGURE}"));
    compare("").exits(2).says("reads nothing that changed");
    compare("--prepare 'cp n out-n'").exits(1);
}

#[test]
fn a_revision_derives_its_own_cache() {
    let project = Project::empty("cache")
        .script("work", "[ -f out-cache ] || cp n out-cache\necho flagcost: n=$(cat out-cache)")
        .file("n", "100");
    project.commit();
    project.file("n", "300").file("out-cache", "300").compare(&format!("--base HEAD --run ./work {FIGURE}")).exits(1);
}

#[test]
fn a_revision_is_a_repository_with_its_own_submodules() {
    let library = Project::empty("submodule").file("n", "100");
    library.commit();
    let project =
        Project::empty("superproject").script("work", "echo flagcost: n=$(cat vendor/n)$(git describe --tags)");
    project.commit();
    project.git(&format!("-c protocol.file.allow=always submodule add -q '{}' vendor", library.root.display()));
    project.commit();
    project.git("tag 5");
    project.git("rm -q vendor");
    let project = project.script("work", "echo flagcost: n=2000");
    let compare = || project.compare(&format!("--base HEAD --run ./work {FIGURE}"));
    assert_eq!(compare().exits(1).values("./work", "figure:n"), [1005.0, 2000.0]);

    std::fs::remove_dir_all(project.root.join(".git/modules")).unwrap();
    project
        .compare("--base HEAD --build 'cat vendor/n' --run ./work")
        .exits(2)
        .says("lacks the revision's submodule vendor");
}

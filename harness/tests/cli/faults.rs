//! Interruptions, full disks, rival runs and a machine that allows little.
#![cfg(target_os = "linux")]

use std::process::Stdio;
use std::time::Duration;

use crate::project::*;

fn wait_for(what: &str, is_so: impl Fn() -> bool) {
    assert!(
        (0..12_000).any(|_| is_so() || {
            std::thread::sleep(Duration::from_millis(10));
            false
        }),
        "{what} never happened"
    );
}

#[test]
fn after_a_signal_no_child_is_left_finished_rows_are_kept_and_the_next_run_works() {
    let config = "[defaults]\nrun = './work'\nmetrics = 'figure:n'\nbudget = 'figure:n=1%'\n[[flag]]\nenv = 'QUICK=1'\n[[flag]]\nenv = 'HANG=1'";
    let script = "echo 'flagcost: n=1'; [ -z \"$HANG\" ] || { sleep 600 & echo $! > pid.new; mv pid.new pid; wait; }";
    for signal in ["INT", "TERM", "KILL"] {
        let project = Project::empty("signals")
            .script("work", script)
            .file("flagcost.toml", config)
            .variable("CARGO_TARGET_DIR", "{root}/target");
        let mut run =
            project.command(FLAGCOST, "check --out out").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_for("the start of the hanging program", || project.root.join("pid").exists());
        assert!(project.command("sh", &format!("-c 'kill -{signal} {}'", run.id())).status().unwrap().success());
        assert_eq!(run.wait().unwrap().code(), Some(2).filter(|_| signal != "KILL"));
        let status = format!("/proc/{}/stat", project.read("pid").trim());
        wait_for("the end of the grandchild", || {
            std::fs::read_to_string(&status).map_or(true, |status| status.contains(") Z "))
        });
        let saved = flagcost_reports::load(&project.root.join("out")).unwrap();
        assert!(saved.incomplete && saved.verdict.to_string() == "error" && saved.comparisons[0].rows.len() == 1);
        project.run("check --flag QUICK=1 --out out").exits(0);
    }
}

#[test]
fn two_runs_at_once_take_turns() {
    let project = Project::empty("rivals")
        .script("work", "mkdir busy || exit 1; echo 'flagcost: n=1'; rmdir busy")
        .variable("CARGO_TARGET_DIR", "{root}/target");
    let runs = [(); 2].map(|()| {
        project
            .command(FLAGCOST, "compare --env A=1 --run ./work --metrics figure:n")
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    });
    assert_eq!(runs.map(|mut run| run.wait().unwrap().code()), [Some(0); 2]);
    assert_eq!(std::fs::read_dir(project.root.join("target/flagcost/runs")).unwrap().count(), 2);
    project.run("clean").exits(0);
    assert_eq!(std::fs::read_dir(project.root.join("target/flagcost/runs")).unwrap().count(), 2);
}

#[test]
fn a_write_that_runs_out_of_room_tears_no_file() {
    let project = Project::empty("full").file("times.csv", "off,on\n1,1\n2,2\n3,3\n");
    project.run("analyze times.csv --out out");
    let before = project.read("out/report.html");
    let files = std::fs::read_dir(project.root.join("out")).unwrap().count();
    let output = project
        .command("sh", &format!("-c \"trap '' XFSZ; ulimit -f 4; exec '{FLAGCOST}' report out\""))
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains("Check the free space")
    );
    assert_eq!(
        (project.read("out/report.html"), std::fs::read_dir(project.root.join("out")).unwrap().count()),
        (before, files)
    );
}

#[test]
#[cfg(target_env = "gnu")]
fn a_container_that_refuses_control_is_recorded() {
    // As in a container, a seccomp filter makes the two calls fail.
    let refusals = r#"#include <errno.h>
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        __attribute__((constructor)) static void refuse(void) {
            struct sock_filter steps[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_personality, 2, 0),
                BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_sched_setaffinity, 1, 0),
                BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
                BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
            };
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, steps});
        }"#;
    let project = Project::empty("container").file("refuse.c", refusals);
    assert!(project.command("cc", "-shared -fPIC refuse.c -o refuse.so").status().unwrap().success());
    let ran = project
        .variable("LD_PRELOAD", "{root}/refuse.so")
        .compare(&format!("--env A=1 --run /bin/true {GLANCE}"))
        .exits(3)
        .says("does not let flagcost pin");
    assert!(ran.results().run.machines.iter().all(|machine| !machine.aslr_off && !machine.pinning));
}

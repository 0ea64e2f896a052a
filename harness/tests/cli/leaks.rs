//! No secret is saved, and nothing is left behind.

use crate::project::*;

#[test]
fn secrets_reach_no_file_no_name_and_no_output() {
    let project = Project::empty("secrets")
        .script("work", "echo \"$1 $API_TOKEN $DB_PASSWORD\" >&2\necho flagcost: n=1\n[ -z \"$FAIL\" ]")
        .file("flagcost.toml", "[defaults]\nenvironment = { DB_PASSWORD = 'made-up-1' }")
        .variable("API_TOKEN", "made-up-2");
    for (flag, code) in [("OTHER_TOKEN=made-up-3", 0), ("FAIL=1", 2)] {
        let work = "--build 'echo $API_TOKEN' --run './work db://me:made-up-4@db.invalid' --metrics figure:n";
        let ran = project.compare(&format!("--env {flag} {work} --verbose")).exits(code);
        let files = walkdir::WalkDir::new(project.root.join("out")).into_iter().flatten();
        let saved: String = files
            .map(|file| format!("{:?} {}", file.file_name(), std::fs::read_to_string(file.path()).unwrap_or_default()))
            .collect();
        let all = saved + &ran.stdout + &ran.stderr;
        assert!(all.contains("{API_TOKEN}") && !all.contains("made-up"), "{all}");
        project.run("analyze out --out out-again").exits(code);
    }
}

/// Kills the run with SIGKILL once its work has written the file `pid`, and waits until `is_clean`.
#[cfg(target_os = "linux")]
fn kill_and_wait(project: &Project, line: &str, is_clean: impl Fn(&str) -> bool) {
    let wait = |is_so: &dyn Fn() -> bool| {
        let mut tries = (0..6000).inspect(|_| std::thread::sleep(std::time::Duration::from_millis(20)));
        assert!(tries.any(|_| is_so()), "{line}");
    };
    let mut run = project.command(FLAGCOST, line).stderr(std::process::Stdio::null()).spawn().unwrap();
    wait(&|| std::fs::read(project.root.join("pid")).is_ok_and(|pid| !pid.is_empty()));
    run.kill().and_then(|()| run.wait()).unwrap();
    wait(&|| is_clean(project.read("pid").trim()));
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_that_is_killed_leaves_no_daemon() {
    let project =
        Project::empty("daemon").script("work", "(setsid sh -c 'echo $$ > pid; exec sleep 600' &)\nsleep 600");
    let is_gone = |pid: &str| !std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty());
    kill_and_wait(&project, "compare --env A=1 --run ./work", is_gone);
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_that_is_killed_leaves_the_lock_file_as_it_was() {
    let stale = "version = 4\n\n[[package]]\nname = \"fixture\"\nversion = \"0.0.1\"\n";
    let project = Project::with_program("killed", "")
        .file("Cargo.lock", stale)
        .file("build.rs", "fn main() { std::fs::write(\"pid\", \"1\").unwrap(); loop { std::thread::park() } }");
    kill_and_wait(&project, "compare --feature x --bin fixture", |_| project.read("Cargo.lock") == stale);
}

//! Servers under load, and programs that are prepared. Servers listen on loopback only.

use flagcost_reports::model::Side;

use crate::project::*;

/// Answers each connection with its cost. `LEAK` makes it keep a megabyte for each, and `DIE` makes it end at the third.
const SERVER: &str = r#"#include <arpa/inet.h>
    #include <signal.h>
    #include <string.h>
    int main(int count, char **words) {
        struct sockaddr_in address = {AF_INET, htons(atoi(words[1])), {htonl(INADDR_LOOPBACK)}};
        int own = socket(AF_INET, SOCK_STREAM, 0);
        FILE *pids = fopen("pids", "a"); fprintf(pids, "%d\n", getpid()); fclose(pids);
        signal(SIGPIPE, SIG_IGN);
        if (getenv("DEAF")) { puts("still loading"); fflush(stdout); pause(); }
        if (bind(own, (void *)&address, sizeof address) || listen(own, 9)) return 1;
        for (int served = 1;; served++) {
            int client = accept(own, 0, 0);
            if (getenv("DIE") && served == 3) { puts("last words"); return 7; }
            if (getenv("LEAK")) { char *volatile kept = malloc(1 << 20); memset(kept, 1, 1 << 20); }
            dprintf(client, "%s\n", getenv("COST") ?: "100");
            close(client);
        }
    }"#;

/// Reports as wrk does: as many requests a second as the server's cost leaves of 12,000.
const LOAD: &str = r#"#!/bin/bash
    [ -z "$COST" ] && read -r cost < "/dev/tcp/127.0.0.1/$1" || exit 1
    sleep 0.02
    printf '  99%%  %dus\n  500 requests in 1s, 1KB read\nRequests/sec: %d\n' "$cost" $((12000 / cost))"#;

fn compare(name: &str, options: &str) -> (Ran, bool) {
    let project = Project::empty(name).c_program("server", SERVER).file("load", LOAD);
    let ran = project.compare(&format!("--serve './server {{port}}' --load 'bash load {{port}}' {options}"));
    let is_running = |pid: &str| {
        std::process::Command::new("sh").args(["-c", &format!("kill -0 {pid}")]).output().unwrap().status.success()
    };
    (ran, project.read("pids").lines().any(is_running))
}

#[test]
fn the_loads_figures_and_the_servers_own_use_become_rows() {
    let (ran, is_left) = compare("server", "--env COST=150 --time-limit 1ms --timeout 60s");
    let server = "./server {port}";
    assert_eq!(
        (ran.values(server, "figure:throughput"), ran.values(server, "figure:p99")),
        ([120.0, 80.0], [100e3, 150e3])
    );
    assert_eq!((ran.times(server), is_left), ([8_333_333.0, 12_500_000.0], false));
    assert!(ran.comparison().warnings.is_empty() && ran.row(server, "time").caveats.contains(&"per-request".into()));
    // A shell, as the load is, takes more than this by itself.
    assert!(!cfg!(target_os = "linux") || ran.row(server, "page-faults").on * 500.0 < 20.0);
}

#[test]
fn requests_that_fail_are_no_throughput_and_no_pass() {
    let load = format!("{LOAD}\n[ $cost = 100 ] || echo 'Non-2xx or 3xx responses: 200'");
    let project = Project::empty("server-refuses").c_program("server", SERVER).file("load", &load);
    let options = "--env COST=60 --serve './server {port}' --load 'bash load {port}' --metrics time --time-limit 1ms --timeout 60s";
    let ran = project.compare(options).says("more than one request in a hundred fails");
    assert_eq!(ran.times("./server {port}"), [8_333_333.0; 2]);
}

#[test]
fn a_load_that_keeps_its_own_pace_gives_no_pass_on_time() {
    let (ran, _) = compare("server-paced", "--env OTHER=1 --time-limit 1ms --timeout 60s");
    assert!(ran.row("./server {port}", "time").caveats.contains(&"paced-load".into()));
    assert!(!cfg!(target_os = "linux") || ran.row("./server {port}", "cpu-time").budget == Some(0.2));
}

#[test]
#[cfg(target_os = "linux")]
fn a_leak_is_warned_of_on_its_own_side() {
    let (ran, _) = compare("server-leak", "--env LEAK=1 --metrics max-rss --time-limit 2s");
    assert_eq!(
        ran.comparison().warnings,
        ["./server {port}: with the flag on, memory keeps growing until the run ends. It may leak."]
    );
}

#[test]
fn a_server_that_dies_or_never_gets_ready_fails_with_its_output_and_is_not_left_running() {
    for (flag, reason, output) in
        [("DIE", "exited with code 7", "last words"), ("DEAF", "was not ready", "still loading")]
    {
        let (ran, is_left) = compare("server-faults", &format!("--env {flag}=1 --metrics time --timeout 3s"));
        let failure = ran.exits(2).says(reason).comparison().failed.remove(0);
        assert_eq!((failure.side, failure.output.as_str(), is_left), (Some(Side::On), output, false));
    }
    Project::empty("server-port")
        .compare("--env A=1 --serve './server {port}' --load true")
        .exits(2)
        .says("in --load too");
}

#[test]
fn a_program_is_prepared_before_each_of_its_runs() {
    let project = Project::empty("prepare").script("work", "read cost < input && rm input && echo flagcost: n=$cost");
    let options = "--values 10,30 --run ./work --metrics figure:n --time-limit 1ms --timeout 60s";
    assert_eq!(
        project.compare(&format!("{options} --prepare 'echo {{flag}} > input'")).values("./work", "figure:n"),
        [10.0, 30.0]
    );
    project
        .compare(&format!("{options} --prepare 'echo {{flag}} refused; false'"))
        .exits(2)
        .says("--prepare exited")
        .says("10 refused");
}

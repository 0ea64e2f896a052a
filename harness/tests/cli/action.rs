//! The GitHub Action's script, against a mock of the API on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::project::*;

/// Serves the comments of pull request 5. Only the tokens `write` and `personal` may change them.
fn serve(comments: Arc<Mutex<Vec<Value>>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let head: Vec<String> = reader
                .by_ref()
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .map(|line| line.to_lowercase())
                .collect();
            let mut body =
                vec![0; head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0)];
            reader.read_exact(&mut body).unwrap();
            let text = serde_json::from_slice::<Value>(&body).unwrap_or_default()["body"].clone();
            let mut comments = comments.lock().unwrap();
            let (next, is_personal) = (comments.len(), head.contains(&"authorization: bearer personal".into()));
            let user = if is_personal { json!({ "type": "User", "login": "owner" }) } else { json!({ "type": "Bot" }) };
            let (status, answer) = match head[0].split([' ', '?']).collect::<Vec<_>>()[..] {
                ["get", "/repos/o/r/issues/5/comments", query, _] => {
                    let page: usize = query.rsplit('=').next().unwrap().parse().unwrap();
                    (200, json!(comments.chunks(100).nth(page - 1).unwrap_or_default()))
                }
                ["get", "/user", _] if is_personal => (200, json!({ "login": "owner" })),
                ["get", ..] => (403, json!({})),
                _ if !is_personal && !head.contains(&"authorization: bearer write".into()) => (403, json!({})),
                ["post", "/repos/o/r/issues/5/comments", _] => {
                    (201, json!(comments.push(json!({ "id": next, "body": text, "user": user }))))
                }
                ["patch", path, _] => (
                    200,
                    std::mem::replace(
                        &mut comments[path.rsplit('/').next().unwrap().parse::<usize>().unwrap()]["body"],
                        text,
                    ),
                ),
                _ => (404, json!({})),
            };
            let answer = answer.to_string();
            write!(
                &stream,
                "HTTP/1.1 {status} -\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{answer}",
                answer.len()
            )
            .unwrap();
        }
    });
    address
}

#[test]
fn the_action_gates_writes_the_summary_and_keeps_one_comment() {
    if !has("jq") || !has("curl") {
        return;
    }
    let quoting =
        |id| json!({ "id": id, "body": "<!-- flagcost: flagcost -->\nquoted by a person", "user": { "type": "User" } });
    let comments = Arc::new(Mutex::new((0..120).map(quoting).collect::<Vec<_>>()));
    let project = Project::empty("action")
        .script("work", "echo \"flagcost: n=${COST:-100}\"")
        .variable("GITHUB_API_URL", &serve(Arc::clone(&comments)))
        .variable("GITHUB_REPOSITORY", "o/r")
        .variable("GITHUB_STEP_SUMMARY", "{root}/job.md")
        .variable("NO_PROXY", "127.0.0.1")
        .variable("CARGO_TARGET_DIR", "{root}/target")
        .variable("FLAGCOST", FLAGCOST)
        .variable("OUT", "{root}/out")
        .variable("PULL_REQUEST", "5");
    let gate = |cost: u32, variables: &[(&str, &str)]| {
        project.write("flagcost.toml", &format!("[[flag]]\nname = 'cost'\nenv = 'COST={cost}'\nrun = './work'\nmetrics = 'figure:n'\nbudget = 'figure:n=2%'"));
        project
            .command("bash", &format!("'{}'", repository().join("ci/gate.sh").display()))
            .envs(variables.iter().copied())
            .output()
            .unwrap()
            .status
            .code()
            .unwrap()
    };
    let last = || {
        comments
            .lock()
            .unwrap()
            .iter()
            .skip(120)
            .map(|comment| comment["body"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };

    assert_eq!(gate(120, &[("TOKEN", "write")]), 1);
    assert!(
        matches!(&last()[..], [only] if only.contains("cost is over budget"))
            && project.read("job.md").contains("cost is over budget")
    );
    assert_eq!(gate(101, &[("TOKEN", "write")]), 0);
    assert!(matches!(&last()[..], [only] if only.contains("cost is within budget")));
    assert_eq!(
        [gate(120, &[("TOKEN", "read")]), gate(101, &[("TOKEN", "read")])],
        [1, 0],
        "a fork's pull request is still gated"
    );
    assert_eq!(gate(101, &[("ARGUMENTS", "--seed 1\n--time-limit 1ms")]), 3, "a row without an interval passed");
    assert_eq!(gate(101, &[("ARGUMENTS", "--no-such-option"), ("TOKEN", "write")]), 2);
    assert!(last()[0].contains("could not run"));
    assert_eq!([gate(120, &[("TOKEN", "personal")]), gate(101, &[("TOKEN", "personal")])], [1, 0]);
    assert!(matches!(&last()[..], [_, own] if own.contains("cost is within budget")));
}

/// The script around a stand-in for flagcost, which records its arguments and is unclear.
fn with_stand_in(name: &str) -> Project {
    let results = r#"{"comparisons": [{"rows": [{"verdict": "unclear", "difference_interval": [0, 9]}]}]}"#;
    Project::empty(name)
        .script("flagcost", &format!("echo \"$@\" > out/arguments; echo '{results}' > out/results.json; exit 3"))
        .variable("FLAGCOST", "./flagcost")
        .variable("OUT", "out")
        .variable("GITHUB_OUTPUT", "out/outputs")
}

fn run_script(project: &Project, variables: &[(&str, &str)]) -> Option<i32> {
    let script = format!("'{}'", repository().join("ci/gate.sh").display());
    project.command("bash", &script).envs(variables.iter().copied()).output().unwrap().status.code()
}

#[test]
fn an_unclear_row_with_an_interval_fails_only_on_request_and_shards_have_names_of_their_own() {
    if has("jq") {
        let project = with_stand_in("action-unclear");
        assert_eq!(
            [run_script(&project, &[]), run_script(&project, &[("FAIL_ON_UNCLEAR", "true")])],
            [Some(0), Some(3)]
        );
        run_script(&project, &[("SHARD", "2/3")]);
        assert!(project.read("out/outputs").ends_with("artifact=flagcost.shard-2-of-3\n"));
    }
}

#[test]
fn the_base_is_what_the_checkout_is_based_on_and_not_what_the_event_says() {
    let project = with_stand_in("action-base");
    project.commit();
    let commit = |line: &str| [project.git(line), project.git("rev-parse HEAD")][1].trim().to_owned();
    let (fork, head) =
        (commit("branch -M main"), [commit("checkout -qb pull"), commit("commit -q --allow-empty -m pull")][1].clone());
    let others = [commit("checkout -q main"), commit("commit -q --allow-empty -m others")][1].clone();
    let base = |event_base: &str, given: &str| {
        run_script(&project, &[("BASE", given), ("PULL_REQUEST_BASE", event_base), ("PULL_REQUEST_HEAD", &head)]);
        project.read("out/arguments").split(['=', ' ']).nth(2).unwrap().to_owned()
    };
    commit("merge -q --no-ff -m merge pull");
    assert_eq!([base(&fork, &fork), base(&fork, "v1")], [others.as_str(), "v1"]);
    commit("checkout -q pull");
    assert_eq!(base(&others, &others), fork);
}

#[test]
fn the_workflows_pass_actionlint() {
    if has("actionlint") {
        let files = [
            "ci/workflow.yml",
            "ci/sharded-workflow.yml",
            ".github/workflows/checks.yml",
            ".github/workflows/flagcost.yml",
        ];
        let linted = std::process::Command::new("actionlint").args(files).current_dir(repository()).output().unwrap();
        assert!(linted.status.success(), "{}", String::from_utf8_lossy(&linted.stdout));
    }
}

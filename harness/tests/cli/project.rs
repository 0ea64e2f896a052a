//! Fixture projects, and what a run of flagcost on one leaves.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use flagcost_reports::model::{Comparison, Results, Row};

pub const FLAGCOST: &str = env!("CARGO_BIN_EXE_cargo-flagcost");
/// One block of time: enough for a row, and for no verdict.
pub const GLANCE: &str = "--metrics time --time-limit 1ms --timeout 60s";
/// Where real clocks are read, a cost is 400-fold, and no noise comes near this change.
const GROSS_CHANGE: f64 = 20.0;

/// Criterion is compiled once, without optimisation, for all fixtures.
pub const PROFILE: &str = "[profile.release]\nopt-level = 1\n[profile.release.package.'*']\nopt-level = 0\n";
pub const CRITERION: &str = "criterion = { version = '0.5', default-features = false }";
pub const BENCH: &str = "[[bench]]\nname = 'b'\nharness = false\n";

pub struct Project {
    pub root: PathBuf,
    pub target_directory: PathBuf,
    variables: Vec<(String, String)>,
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Whether an outside tool can be run. A test without its tool skips, but not under .ci/run.
pub fn has(tool: &str) -> bool {
    require(Command::new(tool).arg("--version").output().is_ok(), tool)
}

pub fn require(is_there: bool, what: &str) -> bool {
    assert!(is_there || std::env::var_os("FLAGCOST_REQUIRE_TOOLS").is_none(), "{what} is missing");
    if !is_there {
        eprintln!("skipped: {what} is missing");
    }
    is_there
}

pub fn package(name: &str, rest: &str) -> String {
    format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2021'\n{rest}\n")
}

/// A criterion benchmark whose `main` runs `body` with `c`. `scripted` registers one that reports a fixed time.
pub fn bench(body: &str) -> String {
    format!(
        "#![allow(warnings)]
        use criterion::*;
        use std::{{hint::black_box, time::*}};
        const ON: bool = cfg!(feature = \"x\");
        fn scripted(c: &mut Criterion, name: &str, nanoseconds: u64) {{
            c.bench_function(name, |b| b.iter_custom(|n| Duration::from_nanos(n * nanoseconds)));
        }}
        fn work(n: u64) -> u64 {{ (0..black_box(n)).fold(0, |sum, i| black_box(sum ^ i)) }}
        fn main() {{
            let brief = Criterion::default().warm_up_time(Duration::from_millis(1)).measurement_time(Duration::from_secs(1));
            let c = &mut brief.configure_from_args();
            {body}
        }}"
    )
}

impl Project {
    pub fn empty(name: &str) -> Project {
        let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("projects").join(name);
        let target_directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("targets").join(name);
        let _ = (std::fs::remove_dir_all(&root), std::fs::remove_dir_all(&target_directory));
        std::fs::create_dir_all(&root).unwrap();
        Project { root, target_directory, variables: Vec::new() }
    }

    /// A package with the feature `x` and the bench `b`.
    pub fn with_bench(name: &str, body: &str) -> Project {
        Project::empty(name)
            .manifest(&format!("[features]\nx = []\n[dev-dependencies]\n{CRITERION}\n{BENCH}"))
            .file("src/lib.rs", "")
            .file("benches/b.rs", &bench(body))
    }

    /// A package with the feature `x` and the program `fixture`.
    pub fn with_program(name: &str, body: &str) -> Project {
        let main = format!(
            "#![allow(warnings)]\nuse std::hint::black_box;\nconst ON: bool = cfg!(feature = \"x\");\nfn main() {{ {body} }}"
        );
        Project::empty(name).manifest("[features]\nx = []").file("src/main.rs", &main)
    }

    /// Fixtures with a harness share a target directory, so that it is compiled once, and take turns in it. Its name
    /// tests that such a path does no harm.
    pub fn sharing(self) -> Project {
        Project { target_directory: Path::new(env!("CARGO_TARGET_TMPDIR")).join("shared é"), ..self }
    }

    /// All fixtures have one name, which tests that a shared directory tells checkouts apart.
    pub fn manifest(mut self, rest: &str) -> Project {
        if rest.contains("[dev-dependencies]") {
            self = self.sharing();
        }
        let workspace = if rest.contains("[workspace]") { "" } else { "[workspace]\n" };
        self.file("Cargo.toml", &format!("{}{workspace}{PROFILE}", package("fixture", rest)))
    }

    pub fn file(self, path: &str, text: &str) -> Project {
        self.write(path, text);
        self
    }

    pub fn script(self, path: &str, text: &str) -> Project {
        self.write(path, &format!("#!/bin/sh\n{text}\n"));
        std::fs::set_permissions(self.root.join(path), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        self
    }

    /// Compiles `source` to the program `name`.
    pub fn c_program(self, name: &str, source: &str) -> Project {
        let headers =
            ["stdio", "stdlib", "time", "unistd", "sys/wait"].map(|header| format!("#include <{header}.h>\n")).concat();
        self.write(&format!("{name}.c"), &(headers + source));
        assert!(self.command("cc", &format!("-O1 {name}.c -o {name}")).status().unwrap().success());
        self
    }

    pub fn write(&self, path: &str, text: &str) {
        flagcost_reports::write_atomically(&self.root.join(path), text.as_bytes()).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.root.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn variable(mut self, name: &str, value: &str) -> Project {
        self.variables.push((
            name.into(),
            value.replace("{root}", self.root.to_str().unwrap()).replace("{path}", &std::env::var("PATH").unwrap()),
        ));
        self
    }

    pub fn command(&self, program: &str, line: &str) -> Command {
        let mut command = Command::new(program);
        command.args(shlex::split(line).unwrap()).current_dir(&self.root);
        for inherited in ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "RUSTC_WRAPPER", "GIT_DIR", "GIT_INDEX_FILE"] {
            command.env_remove(inherited);
        }
        command.env("CARGO_TARGET_DIR", &self.target_directory).envs(self.variables.iter().cloned());
        command
    }

    /// Runs flagcost with the words of `line`.
    pub fn run(&self, line: &str) -> Ran {
        let Output { status, stdout, stderr } = self.command(FLAGCOST, line).output().unwrap();
        Ran {
            code: status.code().unwrap(),
            stdout: String::from_utf8(stdout).unwrap(),
            stderr: String::from_utf8(stderr).unwrap(),
        }
    }

    /// What `program` prints for the words of `line`. It must succeed.
    #[track_caller]
    pub fn printed(&self, program: &str, line: &str) -> String {
        let output = self.command(program, line).output().unwrap();
        assert!(output.status.success(), "{program} {line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// What `analyze` makes of a plain harness's `results`, off and on.
    pub fn analyzed(&self, results: [String; 2]) -> Ran {
        ["plain-off", "plain-on"].into_iter().zip(results).for_each(|(file, text)| self.write(file, &text));
        self.run("analyze plain-off plain-on --format json")
    }

    pub fn compare(&self, options: &str) -> Ran {
        self.run(&format!("compare --format json --out out {options}"))
    }

    /// Compares the feature `x` for one block.
    pub fn glance(&self, options: &str) -> Ran {
        self.compare(&format!("--feature x {GLANCE} {options}"))
    }

    pub fn git(&self, line: &str) -> String {
        self.printed("git", &format!("-c user.name=test -c user.email=test@example.org -c commit.gpgsign=false {line}"))
    }

    pub fn commit(&self) {
        self.write(".gitignore", "out*\n");
        ["init -q", "add -A", "commit -qm commit"].into_iter().for_each(|line| drop(self.git(line)));
    }
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        assert_eq!(self.code, code, "{}", self.shown());
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Ran {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "`{text}` is not in {}", self.shown());
        self
    }

    fn shown(&self) -> String {
        let drawn = serde_json::from_str(&self.stdout)
            .map(|results| flagcost_reports::terminal(&results, flagcost_reports::Colour::Off));
        format!("{}\n{}", drawn.unwrap_or_else(|_| self.stdout.clone()), self.stderr)
    }

    #[track_caller]
    pub fn results(&self) -> Results {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {}", self.shown()))
    }

    #[track_caller]
    pub fn comparison(&self) -> Comparison {
        assert!(!self.results().comparisons.is_empty(), "{}", self.shown());
        self.results().comparisons.remove(0)
    }

    #[track_caller]
    pub fn row(&self, benchmark: &str, metric: &str) -> Row {
        let found = self
            .comparison()
            .rows
            .into_iter()
            .find(|row| row.benchmark == benchmark && row.metric.to_string() == metric);
        found.unwrap_or_else(|| panic!("no row for {benchmark}, {metric} in {}", self.shown()))
    }

    /// The benchmarks that have rows, in their order.
    pub fn names(&self) -> Vec<String> {
        let rows = self.comparison().rows;
        rows.iter().filter(|row| row.metric == rows[0].metric).map(|row| row.benchmark.clone()).collect()
    }

    /// Asserts that it has the benchmarks of `plain`, and that the same ones among them are grossly slower.
    #[track_caller]
    pub fn agrees_with(self, plain: &Ran, metric: &str) -> Ran {
        let gross = |ran: &Ran| {
            let is_gross = |name: String| (ran.row(&name, metric).change.unwrap() > GROSS_CHANGE, name);
            ran.names().into_iter().map(is_gross).collect::<std::collections::BTreeSet<_>>()
        };
        assert_eq!(gross(&self), gross(plain), "{}\n{}", self.shown(), plain.shown());
        assert!(gross(plain).iter().any(|(is_gross, _)| *is_gross), "{}", plain.shown());
        self
    }

    /// Off and on of a benchmark's time, to the nanosecond.
    #[track_caller]
    pub fn times(&self, benchmark: &str) -> [f64; 2] {
        self.values(benchmark, "time")
    }

    /// Off and on of a row, to the nearest unit.
    #[track_caller]
    pub fn values(&self, benchmark: &str, metric: &str) -> [f64; 2] {
        let row = self.row(benchmark, metric);
        [row.off.round(), row.on.round()]
    }

    #[track_caller]
    pub fn has_matched_layouts(self) -> Ran {
        assert!(
            !self.comparison().rows.is_empty() && (!self.stdout.contains("layout bias") || !cfg!(target_os = "linux")),
            "{}",
            self.shown()
        );
        self
    }
}

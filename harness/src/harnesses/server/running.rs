//! One living server, from its start to its end, and the load that runs against it.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use flagcost_reports::model::Metric;

use super::generators::Report;
use crate::executable::Executable;
use crate::fault::Fault;
use crate::instruments::counters::{Counted, Tally};
use crate::instruments::printed::Printed;
use crate::plan::Criteria;
use crate::plan::figure::FigurePattern;
use crate::plan::options::SHORTEST_DEFAULT_TIMEOUT;
use process::accounts::{self, Resources};
use process::{Child, Exit, Log, os};

const READY_EVERY: Duration = Duration::from_millis(5);
/// A server that has dropped its connections may take this long to be seen to have ended.
const DYING: Duration = Duration::from_millis(200);

pub struct Running {
    started: Counted,
    log: Log,
    load: Executable,
    timeout: Duration,
    figures: Vec<FigurePattern>,
}

/// What one run of the load showed.
pub struct Loaded {
    /// The load's nanoseconds.
    pub wall: f64,
    /// What the server used meanwhile. Its peak memory is that of its whole life.
    pub used: Option<Resources>,
    pub tallies: Vec<Tally>,
    pub printed: Printed,
    pub report: Option<Report>,
}

impl Running {
    /// Starts `server` on a free port, and waits until it is ready.
    pub fn start(server: &Executable, counters: &[Metric], criteria: &Criteria) -> Result<Running> {
        let (timeout, figures) = (criteria.timeout, criteria.figures.clone());
        let port =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("there is no free loopback port")?.local_addr()?.port();
        let load = server.companions.load.as_ref().context("a server needs --load")?.on_port(port);
        server.prepare(timeout)?;
        let (log, mut command) = (Log::new()?, server.on_port(port).command());
        process::system::without_aslr(command.stdout(log.stdio()?).stderr(log.stdio()?));
        let mut running =
            Running { started: Counted::spawn(counters, true, |_| command)?, log, load, timeout, figures };

        let (began, patience) = (Instant::now(), (timeout / 4).max(timeout.min(SHORTEST_DEFAULT_TIMEOUT)));
        let is_ready = || -> Result<bool> {
            Ok(match &server.companions.ready {
                Some(ready) => process::run(&mut ready.on_port(port).command(), Some(patience))?.exit.success(),
                None => [SocketAddr::from((Ipv4Addr::LOCALHOST, port)), (Ipv6Addr::LOCALHOST, port).into()]
                    .iter()
                    .any(|address| TcpStream::connect_timeout(address, process::HEARTBEAT).is_ok()),
            })
        };
        while !is_ready()? {
            running.check_alive(READY_EVERY, "before it was ready")?;
            let never = format!(
                "the server was not ready after {} s. Check that it listens on {{port}}, or give --ready or a longer --timeout",
                patience.as_secs()
            );
            ensure!(began.elapsed() < patience, Fault::new(never, running.log.tail()));
        }
        Ok(running)
    }

    pub fn child(&self) -> &Child {
        &self.started.child
    }

    fn check_alive(&mut self, patience: Duration, when: &str) -> Result<()> {
        let Some(exit) = self.started.child.poll(patience)? else { return Ok(()) };
        let remedy = if exit.success() { ". It must stay in the foreground until it is stopped" } else { "" };
        Err(Fault::new(format!("the server {exit} {when}{remedy}"), self.log.tail()).into())
    }

    /// Runs the load for at most this long.
    pub fn warm_up(&mut self, longest: Duration) -> Result<()> {
        process::run(&mut self.load.command(), Some(longest))?;
        self.check_alive(Duration::ZERO, "while it was warmed up")
    }

    /// Runs the load to its end. `meanwhile` is called now and then, and says when it is next due.
    pub fn load(&mut self, mut meanwhile: impl FnMut(&Child) -> Duration) -> Result<Loaded> {
        let (stdout, stderr, pid) = (Log::new()?, Log::new()?, self.child().pid());
        let (used_before, counted_before) = (accounts::family_so_far(pid), self.started.counters.read()?);
        let began = Instant::now();
        let mut load = Child::spawn(self.load.command().stdout(stdout.stdio()?).stderr(stderr.stdio()?))?;
        let exit = loop {
            match load.poll(meanwhile(self.child()))? {
                Some(exit) => break exit,
                None if began.elapsed() > self.timeout => break Exit::TimedOut(self.timeout),
                None => self.check_alive(Duration::ZERO, "under load")?,
            }
        };
        let wall = began.elapsed().as_nanos() as f64;
        let (used, counted) = (accounts::family_so_far(pid), self.started.counters.read()?);
        self.child().resume();

        let text = stdout.text()?;
        let (report, output) = (Report::read(&text), process::Output { exit, stdout, stderr });
        let went_well = exit.success() && report.as_ref().is_none_or(|report| report.failed == 0.0);
        self.check_alive(if went_well { Duration::ZERO } else { DYING }, "under load")?;
        let failure = |reason: String| Fault::new(reason, format!("{}\n{}", output.tail(), self.log.tail()));
        ensure!(exit.success(), failure(format!("the load {exit}")));
        let several = "the load prints several reports. Compare each load by itself, and send a warm-up's to /dev/null";
        ensure!(Report::count(&text) <= 1, failure(several.into()));
        let is_served = report.as_ref().is_none_or(|report| report.served > report.failed);
        ensure!(is_served, failure("half of the load's requests or more failed. Check its address".into()));
        let used = used.zip(used_before).map(|(now, before)| Resources {
            cpu: (now.cpu - before.cpu).max(0.0),
            page_faults: (now.page_faults - before.page_faults).max(0.0),
            ..now
        });
        let unreached = "the server did no work during the load. Check that the load goes to it";
        ensure!(used.is_none_or(|used| used.cpu > 0.0), failure(unreached.into()));

        let mut printed = Printed::of(&output, None, &self.figures)?;
        printed.figures.extend(report.iter().flat_map(Report::figures));
        let tallies = counted.into_iter().zip(counted_before).map(|(now, before)| now.since(before)).collect();
        Ok(Loaded { wall, used, tallies, printed, report })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Workers may have left the group that dropping the child kills.
        if let Ok(None) | Err(_) = self.started.child.poll(Duration::ZERO) {
            accounts::family(self.child().pid()).into_iter().for_each(os::kill);
        }
        process::strays::kill();
    }
}

//! One running benchmark process, and the conversation with its probe.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufReader, Read};
use std::ops::{Index, IndexMut};
use std::time::{Duration, Instant};

use anyhow::Result;
use flagcost_reports::model::{Metric, Side, Sides};

use crate::executable::{Executable, Pair, paired_name};
use crate::fault::{Fault, OnSide};
use crate::instruments::counters::{Counted, Tally};
use probe::protocol::{Batch, Mode, PlainRun, Reply, Request, Style, VARIABLE};
use process::os::{self, Channel};
use process::{Child, Exit, Log};

/// How a process is started.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    /// 0 leaves the heap alone.
    pub heap_seed: u64,
    pub counters: &'a [Metric],
    pub timeout: Duration,
    /// What is done for its side before each launch.
    pub before: Option<&'a dyn Fn(Side) -> Result<()>>,
}

impl Start<'static> {
    /// With the heap left alone, and no counters.
    pub fn plain(timeout: Duration) -> Start<'static> {
        Start { heap_seed: 0, counters: &[], timeout, before: None }
    }
}

pub struct Session {
    pub side: Side,
    started: Counted,
    /// The process that has the probe: the child, or one that it started.
    process: i32,
    socket: BufReader<Channel>,
    log: Log,
    timeout: Duration,
    pairs: Vec<Pair>,
    /// How often each id has arrived.
    seen: HashMap<String, usize>,
    /// The benchmark that the process is at, or was at last.
    current: Option<String>,
    is_at_benchmark: bool,
    /// Whether it has run that benchmark.
    has_run: bool,
    /// The call of `iter` that it last entered.
    call: u64,
}

/// A benchmark that a process has reached.
pub struct Arrival {
    pub name: String,
    pub wall_time: bool,
    pub plain_run: PlainRun,
}

impl Session {
    pub fn start(executable: &Executable, side: Side, start: Start<'_>) -> Result<Session> {
        executable.prepare(start.timeout).on_side(side)?;
        start.before.into_iter().try_for_each(|before| before(side))?;
        let ((listener, invitation), log) = (os::channel()?, Log::new()?);
        let mut command = executable.command();
        command.stdout(log.stdio()?).stderr(log.stdio()?);
        process::system::without_aslr(&mut command);
        let seed = start.heap_seed;
        let mut started = Counted::spawn(start.counters, false, move |counters| {
            let numbers = invitation.give_to(&mut command, counters.descriptors());
            let settings = numbers.iter().fold(seed.to_string(), |text, number| format!("{text},{number}"));
            command.env(VARIABLE, settings);
            command
        })?;
        let deadline = Instant::now() + start.timeout;
        let socket = loop {
            if let Some(socket) = listener.accept()? {
                break socket;
            }
            let exit = started.child.poll(Duration::from_millis(1))?;
            if let Some(exit) = exit.or((Instant::now() > deadline).then_some(Exit::TimedOut(start.timeout))) {
                // It may have connected just before it ended.
                let fault =
                    || Fault::new(format!("the process {exit} before its first benchmark"), log.tail()).on(side);
                break listener.accept()?.ok_or_else(fault)?;
            }
        };
        socket.set_read_timeout(Some(process::HEARTBEAT))?;
        Ok(Session {
            side,
            process: started.child.pid(),
            started,
            socket: BufReader::new(socket),
            log,
            timeout: start.timeout,
            pairs: executable.pairs.clone(),
            seen: HashMap::new(),
            current: None,
            is_at_benchmark: false,
            has_run: false,
            call: 0,
        })
    }

    pub fn child(&self) -> &Child {
        &self.started.child
    }

    pub fn pid(&self) -> i32 {
        self.process
    }

    pub fn tallies(&self) -> Result<Vec<Tally>> {
        Ok(self.started.counters.read()?)
    }

    /// Makes the batches that follow run only the counters of these metrics.
    pub fn select_counters(&mut self, metrics: &[Metric]) -> Result<()> {
        self.ask(Request::Select { counters: self.started.counters.selection(metrics) })
    }

    /// Goes on to the next benchmark; `None` once the process has ended well.
    pub fn next(&mut self) -> Result<Option<Arrival>> {
        if std::mem::take(&mut self.is_at_benchmark) {
            // From here on, its peak is that of the next benchmark and of what sets that up.
            std::mem::take(&mut self.has_run).then(|| process::accounts::forget_peak(self.process));
            self.ask(Request::Skip)?;
        }
        match self.receive() {
            Ok(Reply::Arrived { id, wall_time, process, plain_run }) => {
                self.process = process as i32;
                let id = paired_name(&self.pairs, &id);
                let times = self.seen.entry(id.clone()).and_modify(|times| *times += 1).or_insert(1);
                let name = if *times == 1 { id } else { format!("{id} #{times}") };
                (self.current, self.is_at_benchmark) = (Some(name.clone()), true);
                Ok(Some(Arrival { name, wall_time, plain_run }))
            }
            Ok(_) => Err(self.fault("answered out of turn")),
            Err(error) => match self.ending(&error)? {
                Exit::Code(0) => Ok(None),
                exit => Err(self.fault(exit)),
            },
        }
    }

    /// Goes on to the first benchmark that `is_wanted`, and returns its name. Those on the way that are in `relied_on`
    /// run once, as a later one may need them to. If there is none, the fault lies in the one that was `expected`.
    pub fn advance(
        &mut self,
        expected: &str,
        relied_on: &HashSet<String>,
        mut is_wanted: impl FnMut(&String) -> bool,
    ) -> Result<String> {
        loop {
            match self.next()? {
                Some(arrival) if is_wanted(&arrival.name) => return Ok(arrival.name),
                Some(arrival) if relied_on.contains(&arrival.name) => _ = self.once()?,
                Some(_) => {}
                None => {
                    let reason = "it was there in the first launch and not in a later one. A benchmark must have the same name every time";
                    return Err(Fault::new(reason, self.log.tail()).on(self.side).in_benchmark(expected).into());
                }
            }
        }
    }

    /// Lets the process end by itself, so that it cleans up. It may complain of the benchmarks that were skipped, but it
    /// may not crash.
    pub fn finish(&mut self) -> Result<()> {
        while let Ok(Some(_)) = self.next() {}
        match self.started.child.poll(Duration::ZERO)? {
            Some(exit @ Exit::Signal(_)) => Err(self.fault(exit)),
            _ => Ok(()),
        }
    }

    /// Runs one iteration, and returns the number of calls of `iter` with the style of the last.
    pub fn once(&mut self) -> Result<(u64, Style)> {
        self.ask(Request::Once)?;
        self.ran()
    }

    /// The same with no iteration, for a benchmark that has none to spare.
    pub fn dry(&mut self) -> Result<(u64, Style)> {
        self.enter(1)?;
        self.ask(Request::Leave)?;
        self.ran()
    }

    /// Makes its batches of samples of this size, until [`Session::leave`].
    pub fn cut(&mut self, size: u64) -> Result<()> {
        self.ask(Request::Cut { size })
    }

    /// Starts the benchmark's closure, to serve batches until [`Session::leave`].
    pub fn enter(&mut self, call: u64) -> Result<()> {
        self.call = call;
        self.ask(Request::Enter { call })
    }

    /// Lets the closure end, and starts it again.
    pub fn enter_afresh(&mut self) -> Result<()> {
        self.leave().and_then(|()| self.enter(self.call))
    }

    pub fn leave(&mut self) -> Result<()> {
        self.ask(Request::Leave)?;
        self.ran().map(drop)
    }

    pub fn batch(&mut self, mode: Mode, iterations: u64) -> Result<Batch> {
        self.begin_batch(mode, iterations)?;
        self.end_batch()
    }

    pub fn begin_batch(&mut self, mode: Mode, iterations: u64) -> Result<()> {
        self.ask(Request::Batch { mode, iterations })
    }

    pub fn end_batch(&mut self) -> Result<Batch> {
        match self.answer()? {
            Reply::Batch(batch) => Ok(batch),
            _ => Err(self.fault("calls `iter` a different number of times from run to run")),
        }
    }

    /// Whether every batch of this many `iterations` is the same work, from the third on.
    pub fn is_steady(&mut self, iterations: u64) -> Result<bool> {
        if !process::accounts::is_undisturbed(self.process) {
            return Ok(false);
        }
        self.ask(Request::Prove { iterations })?;
        Ok(self.answer()? == Reply::Steady(true))
    }

    /// The most bytes that have been resident since the last benchmark, with the peaks of its living descendants.
    pub fn peak(&self) -> Option<f64> {
        process::accounts::family_so_far(self.process).map(|used| used.max_rss)
    }

    fn ran(&mut self) -> Result<(u64, Style)> {
        self.has_run = true;
        match self.answer()? {
            Reply::Ran { calls, style } => Ok((calls, style)),
            _ => Err(self.fault("answered out of turn")),
        }
    }

    fn ask(&mut self, request: Request) -> Result<()> {
        request.send(self.socket.get_ref()).or_else(|error| Err(self.ending(&error).map(|exit| self.fault(exit))?))
    }

    fn answer(&mut self) -> Result<Reply> {
        self.receive().or_else(|error| Err(self.ending(&error).map(|exit| self.fault(exit))?))
    }

    fn receive(&mut self) -> io::Result<Reply> {
        Reply::receive(UntilDeadline { socket: &mut self.socket, deadline: Instant::now() + self.timeout })
    }

    /// How the process ended, now that talking to it has failed.
    fn ending(&mut self, error: &io::Error) -> Result<Exit> {
        process::check_interrupt()?;
        match error.kind() {
            io::ErrorKind::TimedOut => Ok(Exit::TimedOut(self.timeout)),
            io::ErrorKind::InvalidData => Err(self.fault("sent a malformed message, or a name of more than 64 KB")),
            _ => self.started.child.wait(Some(self.timeout)),
        }
    }

    pub fn fault(&self, what: impl std::fmt::Display) -> anyhow::Error {
        let fault = match (&self.current, self.is_at_benchmark) {
            (Some(name), true) => Fault::new(format!("the benchmark {what}"), self.log.tail()).in_benchmark(name),
            (Some(name), false) => Fault::new(format!("the process {what} after `{name}`"), self.log.tail()),
            (None, _) => Fault::new(format!("the process {what} before its first benchmark"), self.log.tail()),
        };
        fault.on(self.side).into()
    }
}

/// One running process for each side that takes part.
pub struct Sessions(Vec<Session>);

impl Sessions {
    /// Starts these `sides` in this `order`.
    pub fn start(sides: &Sides<Executable>, order: &[Side], start: Start<'_>) -> Result<Sessions> {
        order.iter().map(|side| Session::start(&sides[*side], *side, start)).collect::<Result<_>>().map(Sessions)
    }

    pub fn each(&mut self) -> impl Iterator<Item = &mut Session> {
        self.0.iter_mut()
    }
}

impl Index<Side> for Sessions {
    type Output = Session;

    fn index(&self, side: Side) -> &Session {
        &self.0[usize::from(self.0[0].side != side)]
    }
}

impl IndexMut<Side> for Sessions {
    fn index_mut(&mut self, side: Side) -> &mut Session {
        let place = usize::from(self.0[0].side != side);
        &mut self.0[place]
    }
}

/// Reads until a deadline, and gives up early on Ctrl-C.
struct UntilDeadline<'a> {
    socket: &'a mut BufReader<Channel>,
    deadline: Instant,
}

impl Read for UntilDeadline<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.socket.read(bytes) {
                _ if process::interrupted() => return Err(io::ErrorKind::Other.into()),
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut | io::ErrorKind::Interrupted
                    ) =>
                {
                    if Instant::now() > self.deadline {
                        return Err(io::ErrorKind::TimedOut.into());
                    }
                }
                read => return read,
            }
        }
    }
}

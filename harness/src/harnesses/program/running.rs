//! One program in the launcher's hands: stopped, continued, and looked at.

use std::collections::HashSet;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::supervise::{Usage, Watched};
use process::accounts::{self, Activity, Stopped};
use process::os::Accounted;

/// Open files are many, so a program's are looked at only once in this many stops.
const STOPS_FOR_FILES: usize = 32;
/// The memory of its processes is added up at most this often, and in at most one part in so many of the time.
const SUMMING: (Duration, u32) = (Duration::from_millis(5), 50);

pub struct Running {
    child: Accounted,
    pub started: Instant,
    ended: Option<Instant>,
    /// Its processes, when it was last stopped.
    pub family: Vec<i32>,
    stop: Option<(Stopped, Instant)>,
    /// When it was last continued or looked at.
    seen: Instant,
    was_waiting: bool,
    /// The threads that were last seen to sleep for a set time.
    sleepers: HashSet<i32>,
    /// Its CPU time at that look. `None` if that says nothing of how far it has got: it was asleep, or not alone.
    pub progress: Option<Duration>,
    /// When the memory of its processes is next added up, if that is done at all.
    next_sum: Option<Instant>,
    pub watched: Watched,
}

impl Running {
    pub fn start(command: &mut Command, sums_memory: bool) -> Result<Running> {
        let started = Instant::now();
        let child =
            Accounted::spawn(command).with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let (family, (ended, stop, was_waiting, sleepers, progress, watched)) = (vec![child.pid()], Default::default());
        let (seen, next_sum) = (started, sums_memory.then_some(started + SUMMING.0));
        Ok(Running { child, started, ended, family, stop, seen, was_waiting, sleepers, progress, next_sum, watched })
    }

    pub fn pid(&self) -> i32 {
        self.child.pid()
    }

    pub fn ends_within(&mut self, time: Duration) -> Result<bool> {
        accounts::wait_for_end(self.pid(), time);
        self.ended = self.child.has_ended(false)?.then(Instant::now);
        let now = Instant::now();
        if self.ended.is_none() && self.next_sum.is_some_and(|next| next <= now) {
            self.watched.together = accounts::family_memory(self.pid()).unwrap_or(0.0).max(self.watched.together);
            self.next_sum = Some(now + SUMMING.0.max(now.elapsed() * SUMMING.1));
        }
        Ok(self.ended.is_some())
    }

    /// Finding its processes would take a core from it, and for longer on the side with more threads. So those that are
    /// known stop first.
    pub fn stop(&mut self) {
        let (mut stopped, since) = (Stopped::new(self.family.clone()), Instant::now());
        self.family = accounts::family(self.pid());
        stopped.add(&self.family);
        self.watched.stops += 1;
        self.stop = Some((stopped, since));
    }

    pub fn resume(&mut self) {
        let Some((stopped, since)) = self.stop.take() else { return };
        self.seen = Instant::now();
        drop(stopped);
        let length = (self.seen - since).as_nanos() as f64;
        self.watched.stopped += length;
        // A sleep goes on while its process is stopped.
        self.watched.hidden += if self.was_waiting { length } else { 0.0 };
    }

    /// Notes how far it has got, and whether it is asleep.
    pub fn look(&mut self) {
        let is_waiting = || accounts::family(self.pid()).into_iter().all(accounts::is_waiting);
        self.note(accounts::is_waiting(self.pid()) && is_waiting());
        let is_alone = !self.was_waiting && self.family.len() == 1 && accounts::thread_count(self.pid()) == Some(1);
        self.progress = accounts::own_cpu_time(self.pid()).filter(|_| is_alone);
    }

    /// Notes what each of its threads is doing. That takes too long for a run that is timed.
    pub fn look_closely(&mut self) {
        let family = accounts::family(self.pid());
        let threads: Vec<(i32, Activity)> = family.iter().copied().flat_map(accounts::activities).collect();
        let sleeps = |(thread, activity): &&(i32, Activity)| {
            *activity == Activity::Sleeping || (*activity == Activity::Restarted && self.sleepers.contains(thread))
        };
        self.sleepers = threads.iter().filter(sleeps).map(|(thread, _)| *thread).collect();
        let waiting = threads.iter().filter(|(_, activity)| *activity != Activity::Running).count();
        // Others may spin while they wait for one that sleeps.
        self.note(waiting > 0 && (waiting == threads.len() || !self.sleepers.is_empty()));
        let Watched { most_threads, thread_looks, waiting_looks, uses_gpu, stops, .. } = &mut self.watched;
        *most_threads = threads.len().max(*most_threads);
        *thread_looks += threads.len();
        *waiting_looks += waiting;
        *uses_gpu |= *stops % STOPS_FOR_FILES == 0 && family.into_iter().any(accounts::has_gpu_open);
    }

    /// A wait that is seen stands for all the time since the last look.
    fn note(&mut self, is_waiting: bool) {
        let since = std::mem::replace(&mut self.seen, Instant::now()).elapsed();
        self.watched.waited += if is_waiting { since.as_nanos() as f64 } else { 0.0 };
        self.was_waiting = is_waiting;
    }

    pub fn finish(mut self) -> Result<Usage> {
        while let Some(next) = self.next_sum.filter(|_| self.ended.is_none()) {
            self.ends_within(next.saturating_duration_since(Instant::now()))?;
        }
        self.child.has_ended(true)?;
        let wall = (self.ended.unwrap_or_else(Instant::now) - self.started).as_nanos() as f64;
        let (main_thread, before) = (accounts::main_thread(self.child.pid()), accounts::bytes_written());
        let (exit, resources) = self.child.reap()?;
        let written = accounts::bytes_written().zip(before).map(|(after, before)| after - before);
        let (watched, (has_orphans, leaves_children, tallies)) = (self.watched, Default::default());
        Ok(Usage { exit, wall, resources, main_thread, written, has_orphans, leaves_children, watched, tallies })
    }
}

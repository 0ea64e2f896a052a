//! The caveats on a row, each with a code that programs can rely on and its wording for people.

use std::fmt;
use std::time::Duration;

use strum::IntoStaticStr;

use super::Row;

/// A limit of a row's reading, or a fact about how it was taken.
#[derive(Clone, Debug, PartialEq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Caveat {
    /// Measuring stopped before the first look.
    NoLook,
    /// Measuring stopped before the first block, so the values are those of the listing.
    ListingOnly,
    /// The benchmark is not steady, and has not been watched to the end.
    Unwatched,
    /// Each side was launched fewer than this many times, or on too few layouts.
    FewRuns(usize),
    /// A watch showed this much more than blocks do, which could be the machine's doing.
    SuspectedRareCost(f64),
    /// The change includes this much that only a watch shows.
    RareCost(f64),
    /// This time limit may settle the comparison's open rows.
    NeedsTime(Duration),
    /// The row has its verdict, and not the precision that was asked for.
    Imprecise,
    /// No practical time would settle the row, though its interval is narrow.
    NearBudget(Counting),
    /// No practical time would make its interval narrow enough.
    TooNoisy(Counting),
    /// The work ends by the clock, not when it is done.
    RunsToTheClock,
    /// The load sends its requests at its own pace, whatever the server's.
    PacedLoad,
    /// Both sides are one program, so it was not timed.
    IdenticalSides,
    /// A count varied over this many launches.
    VariesByLaunch(usize),
    /// An executable or a library could not be linked again.
    OneLayout {
        /// Why not.
        cause: String,
        /// Whether the interval allows for what the layout may add.
        is_allowed_for: bool,
    },
    /// It passed on only this many launches a side, since each is long.
    FewLongRuns(usize),
    /// The benchmark uses threads or children.
    Threads,
    /// A counter shared its register.
    Multiplexed,
    /// A counter ran in the program's own code only.
    UserMode,
    /// A counter ran in the kernel too.
    UserAndKernelMode,
    /// The count leaves out what child processes did.
    Partial,
    /// The program maps this many bytes for itself, off and on, which are in no count of the heap.
    MapsMemory([f64; 2]),
    /// The peak is that of a launch of the whole suite.
    WholeSuite,
    /// A server's amounts are those of one request.
    PerRequest,
    /// The counts cover the benchmark's set-up too.
    IncludesSetUp,
    /// The benchmark has a measurement of its own, and the wall time of the same region is used.
    OwnMeasurement,
    /// Both sides run the same instructions.
    SameInstructions,
    /// Time rose while instructions fell, or the other way round.
    TimeAgainstInstructions {
        /// Whether it is the time that rose.
        time_rose: bool,
    },
    /// The flag takes instructions out of this function, which both sides run.
    FewerInstructions(String),
    /// No harness was recognised.
    UnknownHarness,
    /// This harness was launched for each batch.
    WholeLaunches(&'static str),
    /// The benchmark's source sets how often it runs.
    SetCount,
    /// The sides cannot be alive at once.
    SidesApart,
    /// flagcost installed this runner.
    InstalledRunner(String),
    /// A program's output is not the same in every run.
    UnstableOutput,
    /// The sides of a program took turns of this length.
    TookTurns(Duration),
    /// The sides of a program ran one after the other.
    OneAfterTheOther(NoTurns),
    /// The size is that of libraries before linking.
    Unlinked,
    /// Imported data has one run a side.
    OneRun,
    /// Imported data has no repeats. This option would record them.
    NoRepeats(&'static str),
    /// Imported values follow their neighbours, off and on.
    Correlated([f64; 2]),
}

/// Whether a count of instructions can stand in for a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counting {
    /// It is of the speed of one thread's work, which can be counted.
    Serves,
    /// Instructions cannot be had, or do not show its cost, as they do not show threads that wait for each other.
    Misleads,
}

impl Counting {
    /// For `row`, which has its caveats.
    pub fn of(row: &Row) -> Counting {
        let is_counted = row.harness.as_deref().is_some_and(|harness| !["server", "printed"].contains(&harness));
        let is_of_speed = row.metric.description().extent == super::Extent::Speed;
        if is_counted && is_of_speed && !row.has_caveat(&Caveat::Threads) {
            Counting::Serves
        } else {
            Counting::Misleads
        }
    }

    pub(crate) fn advice(self) -> &'static str {
        if self == Counting::Serves { ", or gate on instructions" } else { "" }
    }
}

/// Why the sides of a program do not take turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoTurns {
    /// It starts processes that it does not wait for.
    Orphans,
    /// It has a GPU open, which works on while it is stopped.
    Gpu,
    /// Both sides do not fit in memory at once.
    Memory,
    /// It sleeps or waits, which goes on while it is stopped.
    Waits,
    /// It writes to files or sockets, which two copies might share.
    Writes,
    /// Two copies at once failed, or gave other results.
    Clash,
    /// Turns changed its speed.
    Disturbed,
    /// A command prepares each run, and the sides could undo each other's.
    Prepared,
    /// The guards on turns need Linux.
    NeedsLinux,
    /// One side works on more memory, and would push the other's out of the caches.
    WorkingSet,
}

impl Caveat {
    /// Those under which no amount of measuring gives a pass.
    pub const FUTILE: [Caveat; 3] = [Caveat::RunsToTheClock, Caveat::PacedLoad, Caveat::Partial];

    /// The code in `results.json`.
    pub fn code(&self) -> &'static str {
        self.into()
    }
}

impl Row {
    /// Adds a caveat's code, and its wording as a note.
    pub fn add_caveat(&mut self, caveat: &Caveat) {
        self.caveats.push(caveat.code().to_owned());
        self.notes.push(caveat.to_string());
    }

    /// Whether the row has a caveat of this kind.
    pub fn has_caveat(&self, caveat: &Caveat) -> bool {
        self.caveats.iter().any(|code| code == caveat.code())
    }
}

impl fmt::Display for Caveat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Caveat::NoLook => "Measuring stopped before the first look, so there is no interval.",
            Caveat::ListingOnly => {
                "Measuring stopped before its first block, so these are rough times from the listing."
            }
            Caveat::Unwatched => "It was not watched to the end, so it could have a rare or a late cost.",
            Caveat::FewRuns(runs) => &format!(
                "A pass takes {} blocks and {runs} launches a side. Fewer could miss a cost that only some launches have.",
                runs.min(&16)
            ),
            Caveat::SuspectedRareCost(share) => &format!(
                "Its watch read {:+.1}% beyond its blocks, which may be chance, or a rare or a late cost. The change includes that.",
                share * 100.0
            ),
            Caveat::RareCost(share) => {
                &format!("About {:+.0}% of it is rare or starts late, and shows only in its watch.", share * 100.0)
            }
            Caveat::NeedsTime(limit) => &match limit.as_secs() {
                seconds @ ..120 => format!("A --time-limit of about {seconds}s may settle it."),
                seconds => format!("A --time-limit of about {}m may settle it.", seconds / 60),
            },
            Caveat::Imprecise => "The verdict stands, but the interval is wider than the precision that was asked for.",
            Caveat::NearBudget(counting) => &format!(
                "It lies too near its budget for more measuring to settle it. Change the budget{}.",
                counting.advice()
            ),
            Caveat::TooNoisy(counting) => &format!(
                "It is too noisy here for more measuring to settle it. Use a quieter machine{}.",
                counting.advice()
            ),
            Caveat::RunsToTheClock => {
                "It does less work when it is stopped half of the time, so it runs to the clock, and this says nothing of the flag. Give it a fixed amount of work, or gate on a figure that it prints."
            }
            Caveat::PacedLoad => {
                "The load sends as much when the server is stopped half of the time, so this is the load's pace. Let it send as fast as it can, or use `--budget none` with a budget on cpu-time or figure:p99."
            }
            Caveat::IdenticalSides => {
                "Both sides are the same executable, started the same way, so it needed no timing."
            }
            Caveat::VariesByLaunch(launches) => {
                &format!("It varies from launch to launch, so it has an interval from {launches} of them.")
            }
            Caveat::OneLayout { cause, is_allowed_for } => &format!(
                "Measured on one layout, so open to layout bias: {cause}.{}",
                if *is_allowed_for {
                    " Layout alone can add half to a time, so a smaller change is not called one."
                } else {
                    ""
                }
            ),
            Caveat::FewLongRuns(runs) => &format!(
                "It rests on {runs} runs a side, since each is long. At 95%, that rules out a cost that comes in {:.0}% of runs or more.",
                ((1.0 - 0.05f64.powf(1.0 / *runs as f64)) * 100.0).ceil()
            ),
            Caveat::Threads => "It uses threads or child processes, so it ran on all cores. See cpu-time too.",
            Caveat::Multiplexed => {
                "The counter was multiplexed, as other programs use the registers too, so its count is scaled up, or is from the batches in which it ran."
            }
            Caveat::IncludesSetUp => "It covers the benchmark's set-up too, such as any inside `iter_custom`.",
            Caveat::UserMode => "Only user mode was counted. `sysctl kernel.perf_event_paranoid=1` adds the kernel.",
            Caveat::UserAndKernelMode => "User mode and kernel mode were counted.",
            Caveat::Partial => {
                "The count is partial: it leaves out what child processes did, so it cannot decide. Gate on time, or on cpu-time once the work waits for its children."
            }
            Caveat::MapsMemory(bytes) => {
                let [off, on] = bytes.map(|bytes| crate::numbers::amount(&super::Unit::Bytes, bytes));
                &format!("It also maps memory for itself, which this leaves out: {off} against {on}. See max-rss.")
            }
            Caveat::WholeSuite => "This is the peak of the whole suite, which runs in one launch.",
            Caveat::PerRequest => "It is for one request, since the load may send more or fewer of them.",
            Caveat::OwnMeasurement => {
                "This is the wall time of the region. The benchmark's own measurement is the row figure:measurement."
            }
            Caveat::SameInstructions => {
                "Both sides run the same functions, with the same instruction counts: the benchmark does not reach the flag's code."
            }
            Caveat::TimeAgainstInstructions { time_rose } => {
                let (time, instructions) = if *time_rose { ("rose", "fell") } else { ("fell", "rose") };
                &format!(
                    "Time and instructions disagree: time {time} while instructions {instructions}. Instructions differ in cost, so go by the time."
                )
            }
            Caveat::FewerInstructions(function) => &format!(
                "The saving is real: {function} runs fewer instructions. If its source is the same on both sides, the compiler translated it differently; compare the two sides' assembly for it."
            ),
            Caveat::UnknownHarness => {
                "It uses no harness that flagcost knows, so the whole executable is timed, set-up included."
            }
            Caveat::WholeLaunches(harness) => &format!(
                "Measured by {harness} itself, in whole launches that alternate between the sides, which is slower and noisier than taking turns."
            ),
            Caveat::SetCount => {
                "Its count is set, so each launch runs just that. This is the mean of those calls, the first among them."
            }
            Caveat::SidesApart => {
                "It failed beside its other side, as with a fixed port or a lock file. So whole launches alternate, which is slower and noisier."
            }
            Caveat::InstalledRunner(runner) => {
                &format!("There is no {runner} on PATH, so flagcost installed one into its own folder.")
            }
            Caveat::UnstableOutput => {
                "Its output differs from run to run, so the sides' results were not compared. Print a stable `flagcost: checksum=...` line."
            }
            Caveat::TookTurns(turn) => &format!(
                "The sides took turns of {} ms, and this is their own time. The interval allows for a change that is a twentieth larger.",
                turn.as_millis()
            ),
            Caveat::OneAfterTheOther(reason) => &format!(
                "The sides ran one after the other, which is noisier than taking turns, because {}.",
                match reason {
                    NoTurns::Orphans => "it does not wait for all its children",
                    NoTurns::Gpu => "a GPU works on while its process is stopped",
                    NoTurns::Memory => "both do not fit in memory at once",
                    NoTurns::Waits => "it sleeps or waits",
                    NoTurns::Writes => "it writes to files or sockets",
                    NoTurns::Clash => "two copies cannot run at once",
                    NoTurns::Disturbed => "turns changed its speed",
                    NoTurns::Prepared => "each run is prepared",
                    NoTurns::NeedsLinux => "turns need Linux",
                    NoTurns::WorkingSet => "one side works on more memory, and would empty the other's caches",
                }
            ),
            Caveat::Unlinked => {
                "The library and its dependencies before linking. A program keeps only what it uses, and adds its own instances of generic code."
            }
            Caveat::OneRun => {
                "There is one run a side, which cannot show how much runs differ. Measure several in turns, and add a `run` column."
            }
            Caveat::NoRepeats(option) => &format!(
                "There are too few repeats to show the noise, so there is no interval. Record them with {option}."
            ),
            Caveat::Correlated([off, on]) => &format!(
                "Neighbouring values are correlated ({off:.2} off, {on:.2} on), so they count as fewer independent ones."
            ),
        };
        f.write_str(text)
    }
}

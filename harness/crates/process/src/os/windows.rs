//! Processes on Windows: each child is in a job object, which ends with flagcost however that ends.

use std::ffi::{OsStr, OsString, c_void};
use std::io;
pub use std::net::TcpStream as Channel;
use std::net::{Ipv4Addr, TcpListener};
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::ptr::{null, null_mut};

use signal_hook::consts::{SIGBREAK, SIGINT, SIGTERM};
use windows_sys::Win32::Foundation::{FILETIME, HANDLE, INVALID_HANDLE_VALUE, WAIT_OBJECT_0};
use windows_sys::Win32::System::Diagnostics::ToolHelp as snapshots;
use windows_sys::Win32::System::{JobObjects as jobs, ProcessStatus as status, Threading as threads};

use crate::Exit;
use crate::accounts::{self, Resources};

pub const INTERRUPTS: [i32; 3] = [SIGINT, SIGTERM, SIGBREAK];
pub const PATH_SEPARATOR: &str = ";";
/// The characters that give a command line more meaning than its words.
pub const SHELL_SYNTAX: &str = "|&<>^%\n";
/// Windows counts time in units of this many nanoseconds.
const TICK: f64 = 100.0;

#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtSuspendProcess(process: HANDLE) -> i32;
    fn NtResumeProcess(process: HANDLE) -> i32;
}

/// Takes over a handle that the system has just returned.
fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the handle is open, and every caller passes one that nothing else owns.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

fn checked(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub fn open(pid: i32, rights: u32) -> io::Result<OwnedHandle> {
    // SAFETY: it takes no pointer.
    owned(unsafe { threads::OpenProcess(rights, 0, pid as u32) })
}

/// A child and all that it starts. Dropping it kills them.
pub struct Group {
    job: OwnedHandle,
    pid: i32,
}

impl Group {
    pub fn spawn(command: &mut Command) -> io::Result<(std::process::Child, Group)> {
        // SAFETY: null asks for the default security, and for no name.
        let job = owned(unsafe { jobs::CreateJobObjectW(null(), null()) })?;
        let mut limits = jobs::JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = jobs::JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        let (class, size) = (jobs::JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the pointer and the size describe `limits`, which is of that class.
        checked(unsafe {
            jobs::SetInformationJobObject(job.as_raw_handle(), class, (&raw const limits).cast(), size)
        })?;
        // It starts suspended, so that it is in the job before it can start anything. Ctrl-C is for flagcost alone.
        let mut child =
            command.creation_flags(threads::CREATE_SUSPENDED | threads::CREATE_NEW_PROCESS_GROUP).spawn()?;
        // SAFETY: both handles are open.
        checked(unsafe { jobs::AssignProcessToJobObject(job.as_raw_handle(), child.as_raw_handle()) })
            .inspect_err(|_| drop(child.kill()))?;
        // SAFETY: the handle is open.
        unsafe { NtResumeProcess(child.as_raw_handle()) };
        let pid = child.id() as i32;
        Ok((child, Group { job, pid }))
    }

    pub fn set_stopped(&self, stopped: bool) {
        accounts::family(self.pid).into_iter().for_each(|pid| set_stopped(pid, stopped));
    }
}

pub fn set_stopped(pid: i32, stopped: bool) {
    if let Ok(process) = open(pid, threads::PROCESS_SUSPEND_RESUME) {
        // SAFETY: the handle is open.
        unsafe {
            if stopped { NtSuspendProcess(process.as_raw_handle()) } else { NtResumeProcess(process.as_raw_handle()) }
        };
    }
}

pub fn kill(pid: i32) {
    if let Ok(process) = open(pid, threads::PROCESS_TERMINATE) {
        // SAFETY: the handle is open.
        unsafe { threads::TerminateProcess(process.as_raw_handle(), 1) };
    }
}

/// The four times of a process, in nanoseconds: its start, its end, and its time in the kernel and in its own code.
fn times(process: HANDLE) -> Option<[f64; 4]> {
    let mut times = [FILETIME::default(); 4];
    let [start, end, kernel, user] = &mut times;
    // SAFETY: the caller's handle is open, and the pointers are to locals of the right type.
    checked(unsafe { threads::GetProcessTimes(process, start, end, kernel, user) }).ok()?;
    Some(times.map(|time| (u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime)) as f64 * TICK))
}

fn memory(process: HANDLE) -> status::PROCESS_MEMORY_COUNTERS {
    let mut memory = status::PROCESS_MEMORY_COUNTERS::default();
    // SAFETY: the caller's handle is open, and the pointer and the size describe `memory`. On failure it stays 0.
    unsafe { status::K32GetProcessMemoryInfo(process, &mut memory, size_of_val(&memory) as u32) };
    memory
}

pub fn resident_bytes(pid: i32) -> Option<f64> {
    let process = open(pid, threads::PROCESS_QUERY_LIMITED_INFORMATION).ok()?;
    Some(memory(process.as_raw_handle()).WorkingSetSize as f64).filter(|bytes| *bytes > 0.0)
}

pub fn children(pid: i32) -> Vec<i32> {
    // SAFETY: it takes no pointer.
    let Ok(snapshot) = owned(unsafe { snapshots::CreateToolhelp32Snapshot(snapshots::TH32CS_SNAPPROCESS, 0) }) else {
        return Vec::new();
    };
    let mut entry =
        snapshots::PROCESSENTRY32W { dwSize: size_of::<snapshots::PROCESSENTRY32W>() as u32, ..Default::default() };
    let mut children = Vec::new();
    // SAFETY: the handle is open, and the entry holds its own size.
    let mut has_entry = unsafe { snapshots::Process32FirstW(snapshot.as_raw_handle(), &mut entry) } != 0;
    while has_entry {
        children.extend((entry.th32ParentProcessID == pid as u32).then_some(entry.th32ProcessID as i32));
        // SAFETY: as above.
        has_entry = unsafe { snapshots::Process32NextW(snapshot.as_raw_handle(), &mut entry) } != 0;
    }
    // Numbers are reused, so a process that is older than its parent had another one.
    let start = |pid| Some(times(open(pid, threads::PROCESS_QUERY_LIMITED_INFORMATION).ok()?.as_raw_handle())?[0]);
    children
        .retain(|child| *child != pid && start(*child).zip(start(pid)).is_some_and(|(child, parent)| child >= parent));
    children
}

pub fn exit(status: ExitStatus) -> Exit {
    Exit::Code(status.code().unwrap_or(1))
}

/// A child whose use of the machine is read when it ends.
pub struct Accounted {
    child: std::process::Child,
    group: Group,
}

impl Accounted {
    pub fn spawn(command: &mut Command) -> io::Result<Accounted> {
        Group::spawn(command).map(|(child, group)| Accounted { child, group })
    }

    pub fn pid(&self) -> i32 {
        self.group.pid
    }

    /// Whether it has ended, waiting for that if `block`. Its accounts can still be read afterwards.
    pub fn has_ended(&self, block: bool) -> io::Result<bool> {
        let patience = if block { threads::INFINITE } else { 0 };
        // SAFETY: the handle is open.
        Ok(unsafe { threads::WaitForSingleObject(self.child.as_raw_handle(), patience) } == WAIT_OBJECT_0)
    }

    /// Waits for it, and closes its accounts. Those of the job cover its children too.
    pub fn reap(mut self) -> io::Result<(Exit, Resources)> {
        let status = self.child.wait()?;
        let mut used = jobs::JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let (job, size) = (self.group.job.as_raw_handle(), size_of_val(&used) as u32);
        let place: *mut c_void = (&raw mut used).cast();
        // SAFETY: the handle is open, and the pointer and the size describe `used`, which is of that class.
        checked(unsafe {
            jobs::QueryInformationJobObject(job, jobs::JobObjectBasicAccountingInformation, place, size, null_mut())
        })?;
        let mut limits = jobs::JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        let (place, size) = ((&raw mut limits).cast(), size_of_val(&limits) as u32);
        // SAFETY: as above, for `limits`.
        checked(unsafe {
            jobs::QueryInformationJobObject(job, jobs::JobObjectExtendedLimitInformation, place, size, null_mut())
        })?;
        let resources = Resources {
            cpu: (used.TotalUserTime + used.TotalKernelTime) as f64 * TICK,
            page_faults: f64::from(used.TotalPageFaultCount),
            // A job has a peak of what it committed, and none of what was resident.
            max_rss: memory(self.child.as_raw_handle()).PeakWorkingSetSize.max(limits.PeakJobMemoryUsed) as f64,
            ..Resources::default()
        };
        Ok((exit(status), resources))
    }
}

/// The command for a program. Windows has no way to give it another name.
pub fn command(program: &Path, _own_name: &OsStr, arguments: &[OsString]) -> Command {
    let mut command = Command::new(program);
    // The shell reads its line as it is, and not by the rules that other programs follow.
    if program == shell("").0 {
        arguments.iter().for_each(|argument| _ = command.raw_arg(argument));
    } else {
        command.args(arguments);
    }
    command
}

/// The shell, and the arguments that make it run `line`.
pub fn shell(line: &str) -> (PathBuf, Vec<OsString>) {
    let shell = std::env::var_os("COMSPEC").unwrap_or_else(|| "cmd.exe".into());
    (shell.into(), vec!["/D".into(), "/S".into(), "/C".into(), format!("\"{line}\"").into()])
}

/// `word` as the shell reads it back. A percent sign can be escaped only outside quotes.
pub fn quoted(word: &str) -> String {
    format!("\"{}\"", word.replace('"', "\"\"").replace('%', "\"^%\""))
}

/// Only double quotes have a meaning here.
pub fn words(line: &str) -> Option<Vec<String>> {
    let escaped = |(at, part): (usize, &str)| {
        let part = part.replace('\\', r"\\");
        if at % 2 == 0 { part.replace('\'', r"\'").replace('#', r"\#") } else { part }
    };
    shlex::split(&line.split('"').enumerate().map(escaped).collect::<Vec<_>>().join("\""))
}

/// The one spelling of a variable's name.
pub fn variable_name(name: &OsStr) -> OsString {
    name.to_ascii_uppercase()
}

pub fn make_executable(_: &Path) -> io::Result<()> {
    Ok(())
}

pub fn symlink(original: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    if original.as_ref().is_dir() { symlink_dir(original, link) } else { symlink_file(original, link) }
}

/// Our end of the probe's channel, until the probe is there.
pub struct Listener(TcpListener);

/// The loopback port that the probe connects to.
pub struct Invitation(u16);

pub fn channel() -> io::Result<(Listener, Invitation)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port();
    Ok((Listener(listener), Invitation(port)))
}

impl Listener {
    /// The channel, once the probe has taken it.
    pub fn accept(&self) -> io::Result<Option<Channel>> {
        match self.0.accept() {
            Ok((channel, _)) => channel.set_nonblocking(false).and(channel.set_nodelay(true)).map(|()| Some(channel)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl Invitation {
    /// Returns the number by which the probe finds the channel.
    pub fn give_to(self, _: &mut Command, _counters: Vec<i32>) -> Vec<i32> {
        vec![i32::from(self.0)]
    }
}

//! What the probe needs of Windows: a channel and clocks. It has no counters, no heap library and no Callgrind.

use std::mem::ManuallyDrop;
use std::net::TcpStream;
use std::os::windows::io::{FromRawSocket, IntoRawSocket};

extern "system" {
    fn QueryPerformanceCounter(count: *mut i64) -> i32;
    fn QueryPerformanceFrequency(frequency: *mut i64) -> i32;
    fn GetCurrentThreadId() -> u32;
    fn GetProcessTimes(process: isize, start: *mut u64, end: *mut u64, kernel: *mut u64, user: *mut u64) -> i32;
    fn GetThreadTimes(thread: isize, start: *mut u64, end: *mut u64, kernel: *mut u64, user: *mut u64) -> i32;
}

/// The handles that always mean this process, and this thread.
const THIS_PROCESS: isize = -1;
const THIS_THREAD: isize = -2;
/// Windows counts time in units of this many nanoseconds.
const TICK: u64 = 100;

/// Connects to flagcost's loopback port. Returns the socket, or -1.
pub fn connect(port: u64) -> i32 {
    let connected = TcpStream::connect(("127.0.0.1", port as u16)).and_then(|to| to.set_nodelay(true).map(|()| to));
    connected.map_or(-1, |stream| stream.into_raw_socket() as i32)
}

pub fn channel(socket: i32) -> ManuallyDrop<TcpStream> {
    // SAFETY: `connect` opened this socket for the probe alone, and it is never closed.
    ManuallyDrop::new(unsafe { TcpStream::from_raw_socket(socket as _) })
}

pub fn thread() -> usize {
    // SAFETY: it takes nothing, and cannot fail.
    unsafe { GetCurrentThreadId() as usize }
}

pub fn now() -> u64 {
    let (mut count, mut frequency) = (0, 1);
    // SAFETY: both pointers are to locals of the right type.
    unsafe { (QueryPerformanceCounter(&mut count), QueryPerformanceFrequency(&mut frequency)) };
    (count as u128 * 1_000_000_000 / frequency as u128) as u64
}

/// What other threads have done so far.
#[derive(Clone, Copy, Default)]
pub struct Family {
    /// Their CPU time.
    pub others: u64,
    pub children: u64,
}

impl Family {
    pub fn read() -> Family {
        let (mut start, mut end, mut process, mut thread) = (0, 0, (0, 0), (0, 0));
        // SAFETY: the handles are always valid, and the pointers are to locals as large as a FILETIME.
        unsafe {
            GetProcessTimes(THIS_PROCESS, &mut start, &mut end, &mut process.0, &mut process.1);
            GetThreadTimes(THIS_THREAD, &mut start, &mut end, &mut thread.0, &mut thread.1);
        }
        Family { others: (process.0 + process.1).saturating_sub(thread.0 + thread.1) * TICK, children: 0 }
    }
}

/// The clock at the start of a batch.
#[derive(Clone, Copy, Default)]
pub struct Clocks {
    pub wall: u64,
}

impl Clocks {
    pub fn at_start() -> Clocks {
        Clocks { wall: now() }
    }

    /// The time since, and 0, since Windows does not tell how long a thread waited for a core.
    pub fn until_now(&self) -> (u64, u64) {
        (now() - self.wall, 0)
    }
}

// flagcost asks for none of the rest on Windows.

pub fn usage() -> [u64; 3] {
    [0; 3]
}

pub fn keep_from_children(descriptor: i32) -> i32 {
    descriptor
}

pub fn switch_counter(_: i32, _: bool) {}

pub fn find(_: &[u8]) -> usize {
    0
}

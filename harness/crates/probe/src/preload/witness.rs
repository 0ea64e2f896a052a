//! The library that tells what a process and its children do: which files they open, and how often they read a clock.
//!
//! Each path goes, with a 0 after it, to the end of the file that FLAGCOST_OPENED names. The file that
//! FLAGCOST_CLOCK_READS names holds one count, which all the processes share.

#![no_std]

mod next;

use core::ffi::{CStr, c_char, c_int, c_void};
use core::fmt::Write;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU64};

use next::{original, variable};

const READ_AND_WRITE: c_int = 0o2;
const APPEND: c_int = 0o2001;
const LONGEST_PATH: usize = 4096;

#[link(name = "c")]
unsafe extern "C" {
    fn readlink(link: *const u8, path: *mut u8, room: usize) -> isize;
    fn write(file: c_int, bytes: *const u8, count: usize) -> isize;
    fn mmap(at: usize, length: usize, protection: c_int, flags: c_int, file: c_int, offset: i64) -> *mut AtomicU64;
    fn fileno(stream: usize) -> c_int;
    fn dirfd(folder: usize) -> c_int;
    fn close(file: c_int) -> c_int;
    safe fn __errno_location() -> *mut c_int;
    safe fn abort() -> !;
}

static CLOCK_READS: AtomicPtr<AtomicU64> = AtomicPtr::new(null_mut());

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = before_main;

extern "C" fn before_main() {
    with_file(c"FLAGCOST_CLOCK_READS", READ_AND_WRITE, |file| {
        // SAFETY: it asks for a new shared mapping, to read and write, of a file that flagcost made this long.
        let count = unsafe { mmap(0, size_of::<u64>(), 3, 1, file, 0) };
        CLOCK_READS.store(if count as isize == -1 { null_mut() } else { count }, Relaxed);
    });
}

/// Does `work` with the file that this variable names, if any. The program sees no descriptor and no error of it.
fn with_file(name: &CStr, flags: c_int, work: impl FnOnce(c_int)) {
    type Open = unsafe extern "C" fn(*const c_char, c_int, ...) -> c_int;
    static FOUND: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    let Some(path) = variable(name) else { return };
    // SAFETY: errno is this thread's, `open` has this signature, the path is from getenv, and the descriptor is ours.
    unsafe {
        let error = *__errno_location();
        let file = core::mem::transmute::<*mut c_void, Open>(original(c"open", &FOUND))(path, flags);
        if file >= 0 {
            work(file);
            close(file);
        }
        *__errno_location() = error;
    }
}

/// A path, with zeros after it.
struct Path {
    bytes: [u8; LONGEST_PATH],
    length: usize,
}

impl Path {
    fn push(&mut self, more: &[u8]) -> core::fmt::Result {
        let room = self.bytes[..LONGEST_PATH - 1].get_mut(self.length..self.length + more.len());
        room.ok_or(core::fmt::Error)?.copy_from_slice(more);
        self.length += more.len();
        Ok(())
    }
}

impl Write for Path {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        self.push(text.as_bytes())
    }
}

/// Notes where this `link` under /proc leads, with `more` after it.
fn note(link: core::fmt::Arguments<'_>, more: &[&[u8]]) {
    with_file(c"FLAGCOST_OPENED", APPEND, |log| {
        let mut path = Path { bytes: [0; LONGEST_PATH], length: 0 };
        let _ = write!(path, "/proc/self/{link}");
        let bytes = path.bytes.as_mut_ptr();
        // SAFETY: the buffer holds a C string, which the kernel has read before it writes less than its length there.
        let Ok(length) = usize::try_from(unsafe { readlink(bytes, bytes, LONGEST_PATH - 1) }) else { return };
        path.length = length;
        if more.iter().try_for_each(|more| path.push(more)).is_ok() {
            path.bytes[path.length] = 0;
            // SAFETY: the pointer and the count describe a part of the buffer.
            unsafe { write(log, path.bytes.as_ptr(), path.length + 1) };
        }
    });
}

fn note_file(file: c_int) {
    if file >= 0 {
        note(format_args!("fd/{file}"), &[]);
    }
}

fn count_clock_read() {
    // SAFETY: the pointer is null, or to a mapping that is never removed.
    unsafe { CLOCK_READS.load(Relaxed).as_ref() }.map(|count| count.fetch_add(1, Relaxed));
}

type Original = unsafe extern "C" fn(usize, usize, usize, usize) -> usize;

/// Defines each function as the C library's own, followed by `$after` on its first argument and its result.
///
/// None has more than four arguments, and all are integers or pointers. So their registers are passed on as they came.
macro_rules! followed_by {
    ($after:expr; $($name:ident $symbol:literal),+) => {$(
        /// # Safety
        ///
        /// As for the C library's function.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(first: usize, second: usize, third: usize, fourth: usize) -> usize {
            static FOUND: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
            let after: fn(usize, usize) = $after;
            let own = original($symbol, &FOUND);
            // SAFETY: the C library has this function, and it gets the caller's arguments.
            let result = unsafe { core::mem::transmute::<*mut c_void, Original>(own)(first, second, third, fourth) };
            after(first, result);
            result
        }
    )+};
}

fn opened_stream(_: usize, stream: usize) {
    // SAFETY: the C library has just opened it.
    note_file(if stream == 0 { -1 } else { unsafe { fileno(stream) } });
}

fn opened_folder(_: usize, folder: usize) {
    // SAFETY: the C library has just opened it.
    note_file(if folder == 0 { -1 } else { unsafe { dirfd(folder) } });
}

/// The C library opens the folders of a pattern by calls that no other library can stand in front of.
fn matched(pattern: usize, error: usize) {
    if error as c_int == 0 {
        // SAFETY: the C library has just read it as a C string.
        match unsafe { CStr::from_ptr(pattern as *const c_char) }.to_bytes() {
            [b'/', rest @ ..] => note(format_args!("root"), &[rest]),
            relative => note(format_args!("cwd"), &[b"/", relative]),
        }
    }
}

followed_by!(|_, file| note_file(file as c_int); open c"open", open64 c"open64", openat c"openat", openat64 c"openat64");
followed_by!(|_, file| note_file(file as c_int); __open_2 c"__open_2", __open64_2 c"__open64_2");
followed_by!(opened_stream; fopen c"fopen", fopen64 c"fopen64");
followed_by!(opened_folder; opendir c"opendir");
followed_by!(matched; glob c"glob", glob64 c"glob64");
followed_by!(|_, _| count_clock_read(); clock_gettime c"clock_gettime", gettimeofday c"gettimeofday", time c"time");

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    abort()
}

//! The call stacks that have allocated, with their bytes.

use core::ffi::{c_char, c_int};
use core::ptr::null;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::fronts::Loaded;
use crate::ledger::{spread, zeroed};
use crate::{VARIABLE, close, getpid, open, variable};

#[link(name = "c")]
unsafe extern "C" {
    fn backtrace(frames: *mut usize, most: c_int) -> c_int;
    fn dladdr1(address: usize, about: *mut [usize; 4], file: *mut *const Loaded, flags: c_int) -> c_int;
    fn readlink(link: *const c_char, path: *mut c_char, room: usize) -> isize;
    fn snprintf(text: *mut c_char, room: usize, format: *const c_char, ...) -> c_int;
    fn dprintf(file: c_int, format: *const c_char, ...) -> c_int;
}

const DEPTH: usize = 20;
/// Stacks beyond this many still count in the totals.
const MOST: usize = 1 << 13;
const APPEND_OR_CREATE: c_int = 0o2101;
const RTLD_DL_LINKMAP: c_int = 2;
const LONGEST_PATH: usize = 4096;

pub type Stack = [usize; DEPTH];

#[derive(Clone, Copy)]
pub struct Site {
    stack: Stack,
    bytes: u64,
    /// Those of its bytes that are not freed yet.
    pub live: u64,
}

/// An open-addressed table. It is empty until a stack is noted.
pub struct Sites(pub &'static mut [Site]);

static IS_PREPARED: AtomicBool = AtomicBool::new(false);

/// The first backtrace loads the unwinder, which must not happen inside an allocation.
pub fn prepare() {
    IS_PREPARED.store(true, Relaxed);
    stack();
}

pub fn stack() -> Option<Stack> {
    let mut frames = [0; DEPTH];
    // SAFETY: the pointer and the length describe `frames`.
    IS_PREPARED.load(Relaxed).then(|| unsafe { backtrace(frames.as_mut_ptr(), DEPTH as c_int) })?;
    Some(frames)
}

impl Sites {
    /// Adds a block of `size` bytes to its site, and returns the place of that.
    pub fn note(&mut self, stack: Stack, size: u64) -> Option<usize> {
        if self.0.is_empty() {
            // SAFETY: a site is all integers.
            self.0 = unsafe { zeroed(MOST) };
        }
        let first = stack.iter().fold(0, |sum, frame| spread(sum ^ frame));
        let mut places = (first..first + MOST).map(|place| place % MOST);
        let place = places.find(|place| self.0[*place].stack[0] == 0 || self.0[*place].stack == stack)?;
        let site = &mut self.0[place];
        *site = Site { stack, bytes: site.bytes + size, live: site.live + size };
        Some(place)
    }

    /// Appends a line for each site to this process's file: its bytes, those that are live, and each frame's address and file.
    pub fn dump(&self) {
        let Some(totals) = variable(VARIABLE).filter(|_| !self.0.is_empty()) else { return };
        let [mut path, mut program] = [[0; LONGEST_PATH]; 2];
        // SAFETY: each buffer is given with its room, the formats suit their values, and the loader's records are its own.
        unsafe {
            snprintf(path.as_mut_ptr(), LONGEST_PATH, c"%s.%d".as_ptr(), totals, getpid());
            readlink(c"/proc/self/exe".as_ptr(), program.as_mut_ptr(), LONGEST_PATH - 1);
            let out = open(path.as_ptr(), APPEND_OR_CREATE, 0o644);
            for site in self.0.iter().filter(|site| site.bytes > 0) {
                dprintf(out, c"%lu\t%lu".as_ptr(), site.bytes, site.live);
                // A return address is just past its call.
                for address in site.stack.iter().filter_map(|frame| frame.checked_sub(1)) {
                    let mut file = null();
                    dladdr1(address, &mut [0; 4], &mut file, RTLD_DL_LINKMAP);
                    let Some(Loaded { base, name, .. }) = file.as_ref() else { continue };
                    dprintf(
                        out,
                        c"\t%lu %s".as_ptr(),
                        address - base,
                        if **name == 0 { program.as_ptr() } else { *name },
                    );
                }
                dprintf(out, c"\n".as_ptr());
            }
            close(out);
        }
    }
}

//! Stands in front of every allocator that the loader can reach, and passes each request on to it.

#![allow(non_snake_case)] // The names are the allocators' own.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use crate::entries::{Function, Kind, each_entry, pass_on};
use crate::{abort, flagcost_enter, flagcost_leave};

const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;
/// RTLD_LAZY and RTLD_NOLOAD.
const IF_LOADED: c_int = 5;
/// A program that holds its own `malloc` is linked again to offer it under this prefix, and not under its name.
const OWN: &str = "flagcost_own_";

/// The start of the loader's record of one file.
#[repr(C)]
pub struct Loaded {
    pub base: usize,
    pub name: *const c_char,
    dynamic: usize,
    next: *const Loaded,
}

#[link(name = "c")]
unsafe extern "C" {
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    safe fn pthread_self() -> usize;
}

/// The thread that is looking up `malloc` and its like, which the loader itself calls as it does that.
static SEARCHER: AtomicUsize = AtomicUsize::new(0);
static mut SPARE: [u128; 1024] = [0; 1024];
static SPARE_USED: AtomicUsize = AtomicUsize::new(0);

fn is_spare(block: usize) -> bool {
    block.wrapping_sub(&raw const SPARE as usize) < size_of::<[u128; 1024]>()
}

/// What the loader gets meanwhile: zeroed memory that is never freed.
fn spare(size: usize) -> usize {
    let size = size.next_multiple_of(size_of::<u128>());
    let block = &raw mut SPARE as usize + SPARE_USED.fetch_add(size, Relaxed);
    if is_spare(block + size) { block } else { 0 }
}

/// The function that the program would have called as `name`, in place of `ours`. `own` is that name after [`OWN`].
fn find(own: &CStr, ours: *mut c_void) -> *mut c_void {
    let name = own[OWN.len()..].as_ptr();
    // SAFETY: the names are C strings. glibc's handle of the program is its first record, and they form a list.
    unsafe {
        let mut found = dlsym(null_mut(), own.as_ptr());
        found = if found.is_null() { dlsym(RTLD_NEXT, name) } else { found };
        // The libraries of a Python extension are not among those that the program sees.
        let mut file = if found.is_null() { dlopen(null(), IF_LOADED).cast::<Loaded>().as_ref() } else { None };
        while let Some(loaded) = file.filter(|_| found.is_null() || found == ours) {
            let library = dlopen(loaded.name, IF_LOADED);
            found = if library.is_null() { found } else { dlsym(library, name) };
            file = loaded.next.as_ref();
        }
        if found == ours { null_mut() } else { found }
    }
}

/// # Safety
/// As for [`pass_on`].
#[inline(always)]
unsafe fn front(kind: Kind, own: &CStr, ours: Function, found: &AtomicPtr<c_void>, arguments: [usize; 6]) -> usize {
    match kind {
        Kind::Freed if is_spare(arguments[0]) => return 0,
        _ if !found.load(Relaxed).is_null() || SEARCHER.load(Relaxed) != pthread_self() => {}
        Kind::Sized(size) => return spare(arguments[size]),
        Kind::Array(count) => return spare(arguments[count] * arguments[count + 1]),
        _ => return 0,
    }
    let real = || {
        if found.load(Relaxed).is_null() {
            SEARCHER.store(pthread_self(), Relaxed);
            found.store(find(own, ours as *mut c_void), Relaxed);
            SEARCHER.store(0, Relaxed);
        }
        match (found.load(Relaxed), kind) {
            // SAFETY: it is the address of the function of this name.
            (real, _) if !real.is_null() => unsafe { core::mem::transmute::<*mut c_void, Function>(real) },
            // BoringSSL, for one, frees by jemalloc's function wherever it finds that name.
            (_, Kind::Freed) => {
                found.store(free as *mut c_void, Relaxed);
                free
            }
            _ => abort(),
        }
    };
    // SAFETY: the caller's promises are passed on.
    unsafe { pass_on(kind, real, arguments, (flagcost_enter, flagcost_leave)) }
}

macro_rules! in_front {
    ($kind:expr, $name:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
            static FOUND: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
            // SAFETY: the name has no 0 but its last byte.
            let own = unsafe {
                CStr::from_bytes_with_nul_unchecked(concat!("flagcost_own_", stringify!($name), "\0").as_bytes())
            };
            // SAFETY: the table gives the function's kind, and its caller's arguments are passed on.
            unsafe { front($kind, own, $name, &FOUND, [a, b, c, d, e, f]) }
        }
    };
}

each_entry!(in_front);

//! What the libraries share that stand in front of the C library's functions.

use core::ffi::{CStr, c_char, c_void};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

const NEXT_LIBRARY: *mut c_void = usize::MAX as *mut c_void;

#[link(name = "c")]
unsafe extern "C" {
    fn getenv(name: *const c_char) -> *const c_char;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

pub fn variable(name: &CStr) -> Option<*const c_char> {
    // SAFETY: the name is a C string.
    Some(unsafe { getenv(name.as_ptr()) }).filter(|value| !value.is_null())
}

/// The C library's own function of this name.
pub fn original(name: &CStr, found: &AtomicPtr<c_void>) -> *mut c_void {
    if found.load(Relaxed).is_null() {
        // SAFETY: the name is a C string, and the handle is the one for the next library in the search order.
        found.store(unsafe { dlsym(NEXT_LIBRARY, name.as_ptr()) }, Relaxed);
    }
    found.load(Relaxed)
}

//! The library that stirs the heap of a whole program before its `main`.

#![no_std]

mod stirring;

use core::ffi::{CStr, c_char, c_void};

#[link(name = "c")]
unsafe extern "C" {
    fn getenv(name: *const c_char) -> *const c_char;
    safe fn malloc(size: usize) -> *mut c_void;
    fn free(chunk: *mut c_void);
    safe fn abort() -> !;
}

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = before_main;

extern "C" fn before_main() {
    // SAFETY: the name is a C string, and no other thread exists yet to change the environment.
    let value = unsafe { getenv(c"FLAGCOST_STIR".as_ptr()) };
    if value.is_null() {
        return;
    }
    // SAFETY: getenv returned a C string.
    let digits = unsafe { CStr::from_ptr(value) }.to_bytes();
    let seed = digits.iter().fold(0u64, |seed, digit| seed.wrapping_mul(10).wrapping_add(u64::from(digit & 15)));
    // SAFETY: `stirring` frees only what malloc gave it, once.
    stirring::stir(seed, stirring::LARGE, |size| malloc(size).cast(), |chunk, _| unsafe { free(chunk.cast()) });
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    abort()
}

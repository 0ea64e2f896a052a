//! The library by which Python makes Callgrind's client requests, which only machine code can make.

#![no_std]

#[path = "../inside/callgrind.rs"]
mod callgrind;

use callgrind::{Callgrind, callgrind};

#[link(name = "c")]
unsafe extern "C" {
    safe fn abort() -> !;
}

/// Python calls both in place of a timer, so they give a number.
#[unsafe(no_mangle)]
pub extern "C" fn begin_count() -> i32 {
    callgrind(Callgrind::Instrument);
    callgrind(Callgrind::Zero);
    0
}

#[unsafe(no_mangle)]
pub extern "C" fn end_count() -> i32 {
    callgrind(Callgrind::Dump);
    0
}

/// Python does much as it ends, which would be slow to count and large to write.
#[unsafe(no_mangle)]
pub extern "C" fn stop_counting() {
    callgrind(Callgrind::Zero);
    callgrind(Callgrind::StopInstrumenting);
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    abort()
}

//! Callgrind's client requests, by which the probe tells it what to count.

#[allow(dead_code)] // The probe and the timer library each make some.
pub enum Callgrind {
    Instrument,
    StopInstrumenting,
    Zero,
    Dump,
    /// Starts or stops counting in this thread.
    Toggle,
}

/// Makes a client request: a sequence that does nothing on a processor, and that Valgrind recognises.
#[inline(always)]
pub fn callgrind(request: Callgrind) {
    const BASE: u64 = (b'C' as u64) << 24 | (b'T' as u64) << 16;
    let code = match request {
        Callgrind::Dump => BASE,
        Callgrind::Zero => BASE + 1,
        Callgrind::Toggle => BASE + 2,
        Callgrind::Instrument => BASE + 4,
        Callgrind::StopInstrumenting => BASE + 5,
    };
    let arguments = [code, 0, 0, 0, 0, 0];
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the rotations add up to 128 bits and the exchange is with itself, so no register changes.
    unsafe {
        core::arch::asm!("rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") arguments.as_ptr(), inout("rdx") 0u64 => _, options(nostack));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the rotations add up to 128 bits and the `orr` is with itself, so no register changes.
    unsafe {
        core::arch::asm!("ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61", "orr x10, x10, x10",
            in("x4") arguments.as_ptr(), inout("x3") 0u64 => _, options(nostack));
    }
    let _ = arguments;
}

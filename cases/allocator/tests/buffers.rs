//! What holds for buffers under every flag.

use allocator::{ALIGNMENT, Buffer, Error};

#[test]
fn buffers_are_aligned_and_keep_what_is_written_across_a_release() {
    let buffers: Vec<Buffer> = [0, 1, 63, 64, 5000, 3 << 20].map(|size| Buffer::new::<u8>(size).unwrap()).into();
    for (buffer, byte) in buffers.iter().zip(1..) {
        assert_eq!(buffer.start().addr().get() % ALIGNMENT, 0);
        // SAFETY: the buffer has this many bytes.
        unsafe { buffer.start().write_bytes(byte, buffer.size()) };
    }
    allocator::release_cache();
    for (buffer, byte) in buffers.iter().zip(1..) {
        // SAFETY: the buffer has this many bytes, and all were written above.
        let bytes = unsafe { std::slice::from_raw_parts(buffer.start().as_ptr(), buffer.size()) };
        assert!(bytes.iter().all(|found| *found == byte));
    }
}

#[test]
fn impossible_requests_are_errors() {
    assert_eq!(Buffer::new::<f32>(usize::MAX / 2).unwrap_err(), Error::Overflow);
    assert_eq!(Buffer::new::<u8>(1 << 62).unwrap_err(), Error::OutOfMemory(1 << 62));
}

#[cfg(feature = "mimalloc")]
#[test]
fn mimalloc_serves_buffers_and_nothing_else_unless_hooked() {
    // SAFETY: the call only looks at the address.
    let is_its = |address: *const u8| unsafe { libmimalloc_sys::mi_is_in_heap_region(address.cast()) };
    assert!(is_its(Buffer::new::<u8>(100).unwrap().start().as_ptr()));
    assert_eq!(is_its(std::hint::black_box(vec![0u8; 100]).as_ptr()), cfg!(feature = "hooking"));
}

#[cfg(all(feature = "jemalloc", not(feature = "arena")))]
#[test]
fn jemalloc_serves_buffers() {
    let buffer = Buffer::new::<u8>(5000).unwrap();
    // SAFETY: the buffer is jemalloc's, which is what is being tested.
    assert_eq!(unsafe { tikv_jemalloc_sys::sallocx(buffer.start().as_ptr().cast(), 0) }, 5120);
}

#[cfg(feature = "hooking")]
#[test]
fn callbacks_see_every_allocation_of_the_process_and_may_allocate() {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use allocator::hooking::{Hooks, register};

    const SIZE: usize = 12_345;
    static SEEN: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
    fn count(which: usize, size: usize) {
        SEEN[which].fetch_add(usize::from(size == std::hint::black_box(vec![1u8; SIZE]).len()), Relaxed);
    }
    register(Some(&Hooks { allocated: |_, size| count(0, size), freed: |_, size| count(1, size) }));
    drop(std::hint::black_box(String::with_capacity(SIZE)));
    register(None);
    drop(std::hint::black_box(String::with_capacity(SIZE)));
    assert_eq!(SEEN.each_ref().map(|seen| seen.load(Relaxed)), [1, 1]);
}

//! The back end: the system's allocator, mimalloc or jemalloc, called explicitly.

use std::alloc::Layout;
use std::ptr::NonNull;

pub use chosen::{NAME, release};

/// `None` if there is no memory, or if the layout is empty.
#[inline]
pub fn allocate(layout: Layout) -> Option<NonNull<u8>> {
    // SAFETY: the size is not 0, which is all that the back ends ask.
    let start = (layout.size() > 0).then(|| NonNull::new(unsafe { chosen::allocate(layout) }))??;
    #[cfg(feature = "hooking")]
    crate::hooking::notify(|hooks| (hooks.allocated)(start.addr().get(), layout.size()));
    Some(start)
}

/// # Safety
/// `start` came from [`allocate`] with this layout, and is not used again.
#[inline]
pub unsafe fn free(start: NonNull<u8>, layout: Layout) {
    #[cfg(feature = "hooking")]
    crate::hooking::notify(|hooks| (hooks.freed)(start.addr().get(), layout.size()));
    // SAFETY: the caller's promise is the one that the back ends ask.
    unsafe { chosen::free(start.as_ptr(), layout) }
}

#[cfg(not(any(feature = "mimalloc", feature = "jemalloc")))]
mod chosen {
    use std::alloc::{GlobalAlloc, Layout, System};

    /// The back end that the flags chose.
    pub const NAME: &str = "system";

    #[inline]
    pub unsafe fn allocate(layout: Layout) -> *mut u8 {
        // SAFETY: the caller promises a size above 0.
        unsafe { System.alloc(layout) }
    }

    #[inline]
    pub unsafe fn free(start: *mut u8, layout: Layout) {
        // SAFETY: the caller promises that `allocate` gave it with this layout.
        unsafe { System.dealloc(start, layout) }
    }

    pub fn release() {
        #[cfg(target_env = "gnu")]
        // SAFETY: malloc_trim touches only memory that is free.
        unsafe {
            libc::malloc_trim(0)
        };
    }
}

#[cfg(feature = "mimalloc")]
mod chosen {
    use std::alloc::Layout;

    use libmimalloc_sys::{mi_collect, mi_free, mi_malloc_aligned};

    /// The back end that the flags chose.
    pub const NAME: &str = "mimalloc";

    #[inline]
    pub unsafe fn allocate(layout: Layout) -> *mut u8 {
        // SAFETY: a layout's alignment is a power of two.
        unsafe { mi_malloc_aligned(layout.size(), layout.align()).cast() }
    }

    #[inline]
    pub unsafe fn free(start: *mut u8, _: Layout) {
        // SAFETY: the caller promises that `allocate` gave it.
        unsafe { mi_free(start.cast()) }
    }

    pub fn release() {
        // SAFETY: collecting touches only memory that is free.
        unsafe { mi_collect(true) }
    }
}

#[cfg(all(feature = "jemalloc", not(feature = "mimalloc")))]
mod chosen {
    use std::alloc::Layout;
    use std::ptr::null_mut;

    use tikv_jemalloc_sys::{MALLOCX_ALIGN, mallctl, mallocx, sdallocx};

    /// The back end that the flags chose.
    pub const NAME: &str = "jemalloc";

    #[inline]
    pub unsafe fn allocate(layout: Layout) -> *mut u8 {
        // SAFETY: the caller promises a size above 0.
        unsafe { mallocx(layout.size(), MALLOCX_ALIGN(layout.align())).cast() }
    }

    #[inline]
    pub unsafe fn free(start: *mut u8, layout: Layout) {
        // SAFETY: the caller promises that `allocate` gave it with this layout.
        unsafe { sdallocx(start.cast(), layout.size(), MALLOCX_ALIGN(layout.align())) }
    }

    pub fn release() {
        // SAFETY: the name is a C string, and this control neither reads nor writes a value. 4096 stands for all arenas.
        unsafe { mallctl(c"arena.4096.purge".as_ptr(), null_mut(), null_mut(), null_mut(), 0) };
    }
}

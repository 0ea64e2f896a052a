//! Replaces the process's global allocator, so that every allocation goes through the back end and the callbacks.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::backend;

/// Called with the address and size of each block. What a callback itself allocates is not reported. It must not panic.
pub struct Hooks {
    /// Called after a block is allocated.
    pub allocated: fn(usize, usize),
    /// Called before a block is freed.
    pub freed: fn(usize, usize),
}

static HOOKS: AtomicPtr<Hooks> = AtomicPtr::new(ptr::null_mut());

thread_local! {
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Registers `hooks`, or none, in place of any before.
pub fn register(hooks: Option<&'static Hooks>) {
    HOOKS.store(hooks.map_or(ptr::null_mut(), |hooks| ptr::from_ref(hooks).cast_mut()), Ordering::Release);
}

#[inline]
pub(crate) fn notify(call: impl FnOnce(&Hooks)) {
    // SAFETY: the pointer is null, or comes from a reference that lives for ever.
    if let Some(hooks) = unsafe { HOOKS.load(Ordering::Acquire).as_ref() }
        && !IN_CALLBACK.replace(true)
    {
        call(hooks);
        IN_CALLBACK.set(false);
    }
}

struct Hooked;

#[global_allocator]
static GLOBAL: Hooked = Hooked;

// SAFETY: blocks come from the back end and go back to it with the layout that they were asked for with.
unsafe impl GlobalAlloc for Hooked {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        backend::allocate(layout).map_or(ptr::null_mut(), NonNull::as_ptr)
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller promises that `alloc` gave it with this layout, so it is not null.
        unsafe { backend::free(NonNull::new_unchecked(start), layout) }
    }
}

//! The functions by which a program asks an allocator for memory, and what their arguments mean.
//!
//! A request is counted at the first of them that it passes. Whatever that calls in turn is the allocator's own affair.

/// The arguments of any of them. All are integers or pointers, so their registers are passed on as they came.
pub type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;

/// What a function does. The numbers are places among its arguments.
#[derive(Clone, Copy)]
pub enum Kind {
    /// Returns a block of this size.
    Sized(usize),
    /// Returns a block for a count of items, whose size follows it.
    Array(usize),
    /// Replaces this block with one of that size.
    Resized(usize, usize),
    /// Replaces this block with one for the count and the size that follow it.
    ResizedArray(usize),
    /// Stores a block as `posix_memalign` does.
    Stored,
    /// Returns a copy of a string.
    Text,
    /// Frees its first argument.
    Freed,
}

/// Calls `real`. Before it comes `enter`, with any block that it frees. If that says so, `leave` follows with the new one.
///
/// # Safety
/// `real` is a function of this `kind`, and its caller's promises about the `arguments` hold.
#[inline(always)]
pub unsafe fn pass_on(
    kind: Kind,
    real: impl FnOnce() -> Function,
    arguments @ [a, b, c, d, e, f]: [usize; 6],
    (enter, leave): (extern "C" fn(usize) -> bool, extern "C" fn(usize, usize)),
) -> usize {
    let is_outermost = enter(match kind {
        Kind::Resized(block, _) | Kind::ResizedArray(block) => arguments[block],
        Kind::Freed => a,
        _ => 0,
    });
    // SAFETY: the caller's arguments are passed on.
    let result = unsafe { real()(a, b, c, d, e, f) };
    if is_outermost {
        let array = |count: usize| arguments[count].wrapping_mul(arguments[count + 1]);
        let (block, size) = match kind {
            Kind::Sized(size) | Kind::Resized(_, size) => (result, arguments[size]),
            Kind::Array(count) => (result, array(count)),
            Kind::ResizedArray(block) => (result, array(block + 1)),
            // SAFETY: it has succeeded, and so has stored a pointer there.
            Kind::Stored if result as i32 == 0 => (unsafe { (a as *const usize).read() }, c),
            Kind::Text if result != 0 => {
                // SAFETY: it has succeeded, and so has returned a C string.
                (result, unsafe { core::ffi::CStr::from_ptr(result as *const _) }.count_bytes() + 1)
            }
            _ => (0, 0),
        };
        leave(block, size);
    }
    result
}

/// Calls `$define` with the kind and the name of each function of C, C++, mimalloc, jemalloc and tcmalloc.
macro_rules! each_entry {
    ($define:ident) => {
        each_entry!($define;
            Sized(0): malloc valloc pvalloc
                _Znwm _Znam _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t _ZnwmSt11align_val_t _ZnamSt11align_val_t
                _ZnwmSt11align_val_tRKSt9nothrow_t _ZnamSt11align_val_tRKSt9nothrow_t
                mi_malloc mi_zalloc mi_malloc_small mi_zalloc_small mi_malloc_aligned mi_zalloc_aligned mi_malloc_aligned_at
                mi_new mi_new_nothrow mi_new_aligned mi_new_aligned_nothrow
                mallocx je_malloc je_mallocx _rjem_malloc _rjem_mallocx
                tc_malloc tc_new tc_newarray tc_new_nothrow tc_newarray_nothrow tc_new_aligned tc_newarray_aligned;
            Sized(1): memalign aligned_alloc mi_memalign mi_aligned_alloc
                mi_heap_malloc mi_heap_zalloc mi_heap_malloc_small mi_heap_malloc_aligned mi_heap_zalloc_aligned
                je_aligned_alloc _rjem_aligned_alloc tc_memalign;
            Array(0): calloc mi_calloc mi_mallocn mi_new_n mi_calloc_aligned je_calloc _rjem_calloc tc_calloc;
            Array(1): mi_heap_calloc mi_heap_mallocn;
            Resized(0, 1): realloc mi_realloc mi_reallocf mi_rezalloc mi_realloc_aligned mi_rezalloc_aligned
                rallocx je_realloc je_rallocx _rjem_realloc _rjem_rallocx tc_realloc;
            Resized(1, 2): mi_heap_realloc mi_heap_realloc_aligned;
            ResizedArray(0): reallocarray mi_reallocn mi_recalloc mi_reallocarray;
            Stored: posix_memalign mi_posix_memalign je_posix_memalign _rjem_posix_memalign tc_posix_memalign;
            Text: strdup strndup mi_strdup mi_strndup;
            Freed: free _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t
                _ZdlPvSt11align_val_t _ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t
                mi_free mi_free_size mi_free_aligned mi_free_size_aligned
                dallocx sdallocx je_free je_dallocx je_sdallocx _rjem_free _rjem_dallocx _rjem_sdallocx
                tc_free tc_free_sized tc_delete tc_deletearray tc_delete_sized tc_deletearray_sized
                tc_delete_aligned tc_deletearray_aligned;
        );
    };
    ($define:ident; $($kind:ident $(($($place:literal),+))?: $($name:ident)+;)+) => {
        $(each_entry!(@ $define, Kind::$kind $(($($place),+))?, $($name)+);)+
    };
    (@ $define:ident, $kind:expr, $($name:ident)+) => {
        $($define!($kind, $name);)+
    };
}
pub(crate) use each_entry;

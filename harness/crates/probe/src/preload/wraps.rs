//! The object that counts requests to an allocator which is linked into a program, where no library can stand in front.
//!
//! The linker's `--wrap` sends each call of `NAME` to `__wrap_NAME`, and gives the function itself as `__real_NAME`.

#![no_std]
#![allow(non_snake_case)] // The names are the allocators' own.

mod entries;

use entries::{Kind, each_entry, pass_on};

unsafe extern "C" {
    safe fn flagcost_enter(freed: usize) -> bool;
    safe fn flagcost_leave(block: usize, size: usize);
}

macro_rules! wrap {
    ($kind:expr, $name:ident) => {
        // A program has only some of them, and each library has its own.
        core::arch::global_asm!(concat!(".weak __real_", stringify!($name), "\n.hidden __wrap_", stringify!($name)));

        #[unsafe(export_name = concat!("__wrap_", stringify!($name)))]
        unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
            unsafe extern "C" {
                #[link_name = concat!("__real_", stringify!($name))]
                fn real(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize;
            }
            // SAFETY: the table gives the function's kind, and its caller's arguments are passed on.
            unsafe { pass_on($kind, || real, [a, b, c, d, e, f], (flagcost_enter, flagcost_leave)) }
        }
    };
}

each_entry!(wrap);
// The symbols of Rust's global allocator hold a hash of the compiler, so the link gives them these names.
each_entry!(wrap; Sized(0): __rust_alloc __rust_alloc_zeroed; Resized(0, 3): __rust_realloc; Freed: __rust_dealloc;);

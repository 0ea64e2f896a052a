//! The path to the running benchmark, for a harness whose benchmarks form a tree.

use std::cell::RefCell;

thread_local!(static PATH: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) });

pub fn descend(name: &str) {
    PATH.with(|path| path.borrow_mut().push(name.to_owned()));
}

pub fn ascend() {
    PATH.with(|path| path.borrow_mut().pop());
}

pub fn path() -> String {
    PATH.with(|path| path.borrow().join("::"))
}

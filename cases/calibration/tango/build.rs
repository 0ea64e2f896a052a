//! Tango loads the other executable as a library, so the benchmarks' symbols must be exported.

fn main() {
    println!("cargo::rustc-link-arg-benches=-rdynamic");
}

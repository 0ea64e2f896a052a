//! Programs that hold every kind of address, and that check in each layout that all still point where they should.

#![cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]

use std::collections::BTreeSet;

use crate::project::*;

const MOVED: &str = "gets its layouts by moving sections";
/// With no budget, this ends at the first full look.
const SIXTEEN_LAYOUTS: &str = "--metrics max-rss --budget none --precision 50% --verbose";

const RUST: &str = r#"
    use std::io::Write;
    static COUNT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    static mut WORDS: [&str; 2] = ["one", "two"];
    static NUMBERS: [u64; 4] = [2, 3, 5, 7];
    static TAIL: &[u64] = NUMBERS.split_at(3).1;
    static STEPS: [fn(u64) -> u64; 2] = [twice, jump];
    thread_local!(static LOCAL: std::cell::Cell<&'static str> = const { std::cell::Cell::new("local") });
    #[inline(never)] fn twice(n: u64) -> u64 { if ON { black_box(n) + black_box(n) } else { 2 * n } }
    #[inline(never)] fn jump(n: u64) -> u64 {
        match n { 0 => twice(4), 1 => black_box(11), 2 => black_box(n) * 7, 3 => twice(n) + 1, 4 => black_box(n) << 3, _ => n }
    }
    #[inline(never)] fn traced() -> String { black_box(std::backtrace::Backtrace::force_capture()).to_string() }
    #[inline(never)] #[link_section = "own_code"] fn nth(n: usize) -> u64 { black_box(&NUMBERS)[n] }
    struct Guard;
    impl Drop for Guard { fn drop(&mut self) { COUNT.fetch_add(1, std::sync::atomic::Ordering::Relaxed); } }

    assert_eq!((0..6).map(black_box(&STEPS)[1]).collect::<Vec<_>>(), [8, 11, 14, 7, 32, 5]);
    assert_eq!((*black_box(&TAIL), unsafe { (*black_box(&raw const WORDS))[1] }), (&[7][..], "two"));
    assert_eq!(black_box(&1.5 as &dyn ToString).to_string(), "1.5");
    assert_eq!(std::thread::spawn(|| LOCAL.replace("other")).join().unwrap(), LOCAL.get());
    assert!(std::panic::catch_unwind(|| { let _guard = Guard; nth(black_box(4)) }).is_err());
    assert!(format!("{COUNT:?}") == "1" && traced().contains("traced"));
    let mut log = std::fs::File::options().append(true).create(true).open(concat!(env!("CARGO_MANIFEST_DIR"), "/seen")).unwrap();
    writeln!(log, "{ON} {}", (jump as usize).wrapping_sub(&raw const NUMBERS as usize)).unwrap();"#;

const CPP: &str = r#"
    #include <cassert>
    #include <cstdio>
    #include <stdexcept>
    #include <string>
    static int numbers[] = {2, 3, 5, 7}, zeroed[3];
    int *volatile ends[] = {numbers + 4, zeroed + 3};
    thread_local std::string local = "local";
    struct Base { virtual int get(int n) { return n; } };
    struct Thrower : Base { int get(int n) override { if (n > 1) throw std::runtime_error("cold"); return -n; } };
    __attribute__((constructor)) static void start() { zeroed[2] = 9; }
    int main(int count, char **) {
    #ifdef X
        std::puts("on");
    #endif
        Base *volatile base = new Thrower;
        assert(ends[0][-1] == 7 && ends[1][-1] == 9 && local == "local" && base->get(count) == -1);
        try { return base->get(count + 1); } catch (const std::exception &error) { return error.what() != std::string("cold"); }
    }"#;

/// Compares, and checks that the first layout ran.
fn compare(project: &Project, options: &str) -> Ran {
    let ran = project.compare(&format!("{options} {SIXTEEN_LAYOUTS}")).exits(0);
    assert!(!ran.stderr.contains("no matched layouts") && !ran.stderr.contains("after all"), "{}", ran.stderr);
    ran
}

/// Compares the Rust program, built with these flags for rustc, and checks that both sides had the same many layouts.
fn compare_rust(name: &str, flags: &str) -> Ran {
    let project = Project::with_program(name, RUST).variable("RUSTFLAGS", flags);
    let ran = compare(&project, "--feature x --bin fixture");
    let seen = project.read("seen");
    let distances = |side| seen.lines().filter_map(|line| line.strip_prefix(side)).collect::<BTreeSet<&str>>();
    assert!(distances("false").intersection(&distances("true")).count() >= 12, "{seen}");
    ran
}

#[test]
fn moved_sections_keep_their_tables_thread_locals_unwinding_and_symbols() {
    compare_rust("moved", "").says(MOVED);
}

#[test]
fn so_do_those_of_a_static_executable_at_a_fixed_address() {
    compare_rust("moved-static", "-C target-feature=+crt-static -C relocation-model=static").says(MOVED);
}

#[test]
fn an_executable_with_addresses_of_an_unknown_kind_is_left_to_the_linker() {
    compare_rust("linked", "-C link-arg=-Wl,-z,pack-relative-relocs").says("is linked again for each layout");
}

#[test]
fn moved_cpp_keeps_its_exceptions_constructors_and_pointers_past_an_end() {
    if has("g++") {
        let project = Project::empty("moved-cpp").file("main.cpp", CPP);
        let build = "--values U,D --build 'g++ -O2 -{flag}X main.cpp -o {dir}/main' --run '{dir}/main'";
        compare(&project, build).says(MOVED);
    }
}

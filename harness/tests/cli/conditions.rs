//! What a benchmark finds of the conditions that are drawn for its block. Each reports its finding as its time.

#![cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]

use std::collections::BTreeSet;

use crate::project::*;

#[test]
fn the_stirred_heap_is_faulted_in() {
    let body = r#"
        fn faults() -> u64 {
            let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
            stat.rsplit(") ").next().unwrap().split(' ').nth(7).unwrap().parse().unwrap()
        }
        let fill = |chunks| (0..chunks).for_each(|_| _ = black_box(vec![1u8; 2000].leak()));
        fill(1);
        let before = faults().max(faults());
        fill(200);
        scripted(c, "faults", 1 + faults() - before);"#;
    let ran = Project::with_bench("conditions", body).glance("--seed 1").has_matched_layouts();
    // On untouched memory, those chunks would take 98 faults.
    assert!(ran.times("faults").iter().all(|faults| *faults < 10.0), "{:?}", ran.times("faults"));
}

#[test]
fn nothing_that_is_not_the_flag_has_one_place_in_all_launches() {
    let body = r#"
        thread_local!(static LOCAL: u8 = const { 0 });
        extern "C" { fn getppid() -> i32; }
        fn report(c: &mut Criterion, name: &str, find: impl Fn(usize) -> usize) {
            c.bench_function(name, |b| {
                let in_closure = 0u8;
                let place = |_| 1000 + find(black_box(&in_closure) as *const u8 as usize) as u64 % 4096;
                let mut found = None;
                b.iter_custom(|n| Duration::from_nanos(n * *found.get_or_insert_with(|| place(()))))
            });
        }
        #[inline(never)] fn here() -> usize { let local = 0u8; black_box(&local) as *const u8 as usize }
        let in_main = here();
        report(c, "main to closure", |closure| in_main.wrapping_sub(closure));
        report(c, "closure to loop", |closure| closure.wrapping_sub(here()));
        report(c, "thread-local", |_| LOCAL.with(|local| local as *const u8 as usize));
        report(c, "got", |_| { let at; unsafe { std::arch::asm!("lea {}, [rip + getppid@GOTPCREL]", out(reg) at) }; at });
        report(c, "plt", |_| { let at; unsafe { std::arch::asm!("lea {}, [rip + getppid@PLT]", out(reg) at) }; at });
        drop(black_box([Box::new([0u8; 700]), Box::new([0u8; 700])]));
        report(c, "free lists", |_| {
            let [first, second] = black_box([Box::new([0u8; 700]), Box::new([0u8; 700])]);
            (first.as_ptr() as usize).wrapping_sub(second.as_ptr() as usize)
        });"#;
    // The second kind of executable is linked again for each layout.
    for option in ["", "-Wl,-z,pack-relative-relocs"] {
        let project = Project::with_bench("drawn", body).file("build.rs", &build_script(option));
        let ran =
            project.compare("--feature x --metrics time --budget none --watch 1ms --seed 1").has_matched_layouts();
        for row in ran.comparison().rows {
            let places: BTreeSet<u64> = row.blocks.iter().map(|[off, _]| *off as u64).collect();
            assert!(places.len() > row.blocks.len() / 2, "{}: {places:?}", row.benchmark);
        }
    }
}

/// Passes a linker's option to the benchmark alone, so that its harness is not compiled again.
fn build_script(option: &str) -> String {
    format!(
        "fn main() {{ for word in {option:?}.split_whitespace() {{ println!(\"cargo:rustc-link-arg={{word}}\"); }} }}"
    )
}

//! What a benchmark finds of the conditions that are drawn for its block. Each reports its finding as its time.

#![cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]

use crate::project::*;

#[test]
fn the_stirred_heap_is_faulted_in_and_a_moved_loop_has_one_offset_on_both_sides() {
    let body = r#"
        #[inline(never)]
        fn spin() -> u64 {
            let address: u64;
            unsafe { std::arch::asm!("lea {address}, [rip + 2f]", ".skip {moved}, 0x90", ".p2align 4", "2: dec {left}", "jnz 2b",
                address = out(reg) address, left = inout(reg) 20_000u64 => _, moved = const if ON { 48 } else { 16 }) };
            address
        }
        fn faults() -> u64 {
            let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
            stat.rsplit(") ").next().unwrap().split(' ').nth(7).unwrap().parse().unwrap()
        }
        let fill = |chunks| (0..chunks).for_each(|_| _ = black_box(vec![1u8; 2000].leak()));
        fill(1);
        let before = faults().max(faults());
        fill(200);
        scripted(c, "faults", 1 + faults() - before);
        c.bench_function("offset", |b| b.iter_custom(|n| Duration::from_nanos((0..n).map(|_| 1000 + spin() % 64).sum())));"#;
    let project = Project::with_bench("conditions", body);
    let ran = project.glance("--seed 1").has_matched_layouts();
    // On untouched memory, those chunks would take 98 faults.
    assert!(ran.times("faults").iter().all(|faults| *faults < 10.0), "{:?}", ran.times("faults"));

    if project.run("doctor").stdout.contains("sampling is not permitted") {
        return eprintln!("skipped: this machine does not permit sampling");
    }
    let [off, on] = ran.times("offset");
    assert_eq!(off, on);
}

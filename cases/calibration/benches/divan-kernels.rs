//! The ten kernels as ordinary divan benchmarks.

use calibration::{KERNELS, Workload};

fn main() {
    calibration::start_up();
    divan::main();
}

#[divan::bench(args = KERNELS.map(|(name, _)| name))]
fn kernel(bencher: divan::Bencher<'_, '_>, name: &str) {
    if let Some((_, kernel)) = KERNELS.into_iter().find(|(known, _)| *known == name) {
        let mut workload = Workload::new(kernel);
        bencher.bench_local(|| workload.iterate());
    }
}

//! The ten kernels as ordinary criterion benchmarks.

use calibration::Workload;
use criterion::Criterion;
use registry_kernels::{Input, KERNELS};

fn main() {
    calibration::start_up();
    let mut criterion = Criterion::default().configure_from_args();
    for (name, kernel) in KERNELS {
        let mut workload = Workload::<Input>::new(kernel);
        criterion.bench_function(name, |bencher| bencher.iter(|| workload.iterate()));
    }
    criterion.final_summary();
}

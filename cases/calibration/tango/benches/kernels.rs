//! The ten kernels as tango benchmarks.

use calibration::{KERNELS, Workload};
use tango_bench::{IntoBenchmarks, benchmark_fn, tango_benchmarks};

fn kernels() -> impl IntoBenchmarks {
    calibration::start_up();
    KERNELS.map(|(name, kernel)| {
        benchmark_fn(name, move |bencher| {
            let mut workload = Workload::new(kernel);
            bencher.iter(move || workload.iterate())
        })
    })
}

tango_benchmarks!(kernels());

//! The ten kernels as a whole program of about 0.2 s.

use calibration::{KERNELS, Workload};

const ITERATIONS: usize = 2400;

fn main() {
    calibration::start_up();
    for (name, kernel) in KERNELS {
        let mut workload = Workload::new(kernel);
        println!("{name} {}", (0..ITERATIONS).fold(0, |_, _| workload.iterate()));
    }
}

//! One step of each macro workload.

mod settings;

use std::hint::black_box;

use workloads::encoder::Encoder;
use workloads::network::{Batch, Network};

fn main() {
    let mut criterion = settings::criterion();
    let (network, batch) = (Network::new(1).unwrap(), Batch::new(0, 8).unwrap());
    // Each step starts from the same weights, so that every iteration does the same work.
    criterion
        .bench_function("train-step", |bencher| bencher.iter(|| network.clone().step(black_box(&batch)).unwrap().loss));
    let (encoder, tokens) = (Encoder::new(1).unwrap(), Vec::from_iter(0..64));
    criterion.bench_function("infer-step", |bencher| bencher.iter(|| encoder.encode(black_box(&tokens)).unwrap()));
    criterion.final_summary();
}

//! What storage costs: to allocate, to touch, to wrap in a tensor, and with two threads at it.

mod settings;

use std::hint::black_box;

use allocator::Buffer;
use tensor::Tensor;

const SIZES: [(&str, usize); 5] =
    [("64B", 64), ("4KB", 4 << 10), ("256KB", 256 << 10), ("4MB", 4 << 20), ("64MB", 64 << 20)];

fn main() {
    let mut criterion = settings::criterion();
    for (name, size) in [SIZES[0], SIZES[2]] {
        criterion.bench_function(&format!("allocate/{name}"), |bencher| {
            bencher.iter(|| Buffer::new::<u8>(black_box(size)).unwrap())
        });
    }
    criterion.bench_function("create-view-drop", |bencher| {
        bencher
            .iter(|| Tensor::from_fn(black_box(&[4, 4]), |_| 1.0).and_then(|tensor| tensor.transpose(0, 1)).unwrap());
    });
    for (name, size) in SIZES {
        criterion.bench_function(&format!("touch/{name}"), |bencher| {
            bencher.iter(|| workloads::allocate_and_touch(black_box(size)).unwrap())
        });
    }
    criterion.bench_function("two-threads", |bencher| {
        let churn = || (0..5000).for_each(|round| _ = black_box(Buffer::new::<u8>(64 << (round % 8)).unwrap()));
        bencher.iter(|| std::thread::scope(|scope| (scope.spawn(churn), churn()).0.join().unwrap()));
    });
    criterion.final_summary();
}

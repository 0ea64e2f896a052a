//! The four operations at one element, where overhead shows, and at a realistic size.

mod settings;

use std::hint::black_box;

use criterion::Criterion;
use tensor::Tensor;

/// Registers the operations on square matrices that `prepare` has given names, or not, for the left and the right.
fn operations(criterion: &mut Criterion, suffix: &str, prepare: impl Fn(Tensor, [&'static str; 2]) -> Tensor) {
    for side in [1, 128] {
        let matrix =
            |names| prepare(Tensor::from_fn(&[side, side], |place| (place % 97) as f32 / 97.0).unwrap(), names);
        let (left, same, right) = (matrix(["row", "inner"]), matrix(["row", "inner"]), matrix(["inner", "column"]));
        let name = |operation| format!("{operation}{suffix}/{}", side * side);
        criterion.bench_function(&name("copy"), |bencher| bencher.iter(|| black_box(&left).copy().unwrap()));
        criterion
            .bench_function(&name("add"), |bencher| bencher.iter(|| black_box(&left).add(black_box(&same)).unwrap()));
        criterion.bench_function(&name("cos"), |bencher| bencher.iter(|| black_box(&left).cos().unwrap()));
        criterion.bench_function(&name("matmul"), |bencher| {
            bencher.iter(|| black_box(&left).matmul(black_box(&right)).unwrap())
        });
    }
}

fn main() {
    let mut criterion = settings::criterion();
    operations(&mut criterion, "", |matrix, _| matrix);
    #[cfg(feature = "named-tensor")]
    operations(&mut criterion, "-named", |matrix, names| matrix.named(&names.map(Some)).unwrap());
    criterion.final_summary();
}

//! The loop as a criterion benchmark.

fn main() {
    let mut criterion = criterion::Criterion::default().configure_from_args();
    criterion.bench_function("spin", |bencher| bencher.iter(|| known::spin(10)));
}

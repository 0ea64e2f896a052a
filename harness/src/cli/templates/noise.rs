//! Five kinds of work, for `cargo flagcost doctor` to compare with themselves.

use std::collections::BTreeMap;
use std::hint::black_box;

use criterion::Criterion;

fn main() {
    let numbers: Vec<u64> = (1..=2000u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20).collect();
    let map: BTreeMap<u64, u64> = numbers.iter().map(|number| (*number, 1)).collect();
    let work: [(&str, &dyn Fn(&[u64]) -> u64); 5] = [
        ("arithmetic", &|numbers| numbers.iter().fold(1, |sum, number| (sum ^ number).wrapping_mul(31))),
        ("branches", &|numbers| numbers[..300].iter().map(|number| map[number]).sum()),
        ("memory", &|numbers| black_box(numbers.repeat(8)).len() as u64),
        ("allocation", &|numbers| numbers[..200].iter().map(|number| *black_box(Box::new(*number)) & 1).sum()),
        ("formatting", &|numbers| format!("{:?}", &numbers[..100]).len() as u64),
    ];
    let mut criterion = Criterion::default();
    for (name, work) in work {
        criterion.bench_function(name, |bencher| bencher.iter(|| work(black_box(&numbers))));
    }
}

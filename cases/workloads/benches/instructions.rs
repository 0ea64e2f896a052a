//! The four operations and an allocation, counted by iai-callgrind.
#![allow(missing_docs)] // Its macros make public items.

use std::hint::black_box;

use allocator::Buffer;
use iai_callgrind::{library_benchmark, library_benchmark_group, main};
use tensor::Tensor;

fn matrix(side: usize) -> Tensor {
    Tensor::from_fn(&[side, side], |place| place as f32).unwrap()
}

#[library_benchmark]
#[benches::sides(args = [1, 32], setup = matrix)]
fn copy(matrix: Tensor) -> Tensor {
    black_box(&matrix).copy().unwrap()
}

#[library_benchmark]
#[benches::sides(args = [1, 32], setup = matrix)]
fn add(matrix: Tensor) -> Tensor {
    black_box(&matrix).add(&matrix).unwrap()
}

#[library_benchmark]
#[benches::sides(args = [1, 32], setup = matrix)]
fn cos(matrix: Tensor) -> Tensor {
    black_box(&matrix).cos().unwrap()
}

#[library_benchmark]
#[benches::sides(args = [1, 32], setup = matrix)]
fn matmul(matrix: Tensor) -> Tensor {
    black_box(&matrix).matmul(&matrix).unwrap()
}

#[library_benchmark]
#[benches::bytes(64, 262_144)]
fn allocate(size: usize) {
    black_box(Buffer::new::<u8>(size).unwrap());
}

library_benchmark_group!(name = stack; benchmarks = copy, add, cos, matmul, allocate);
main!(library_benchmark_groups = stack);

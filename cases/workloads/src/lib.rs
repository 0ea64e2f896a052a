//! Two workloads on seeded synthetic data: training a residual network, and serving a transformer encoder.

pub mod encoder;
pub mod network;
pub mod program;
pub mod serving;

use std::ptr::NonNull;

use allocator::Buffer;
use fastrand::Rng;
use tensor::{Kind, Result, Tensor};

const PAGE: usize = 4096;

/// A matrix of weights, scaled so that a layer keeps the size of its input.
fn weights(rng: &mut Rng, rows: usize, columns: usize) -> Result<Tensor> {
    let scale = (3.0 / rows as f32).sqrt();
    Ok(Tensor::from_fn(&[rows, columns], |_| (rng.f32() * 2.0 - 1.0) * scale)?.marked(Kind::Weight))
}

/// The elements of an operation's result, which are always contiguous.
fn values(result: &Tensor) -> &[f32] {
    result.as_slice().expect("results of operations are contiguous")
}

/// An operation that changes each row of a matrix by itself.
fn by_rows(operation: &'static str, matrix: &Tensor, change: impl Fn(&mut [f32])) -> Result<Tensor> {
    Tensor::compute(operation, [matrix], matrix.shape(), |result| {
        result.copy_from_slice(values(matrix));
        result.chunks_mut(matrix.shape()[1]).for_each(change);
    })
}

fn softmax(matrix: &Tensor) -> Result<Tensor> {
    by_rows("softmax", matrix, |row| {
        let largest = row.iter().copied().fold(f32::MIN, f32::max);
        row.iter_mut().for_each(|value| *value = (*value - largest).exp());
        let sum: f32 = row.iter().sum();
        row.iter_mut().for_each(|value| *value /= sum);
    })
}

fn relu(tensor: &Tensor) -> Result<Tensor> {
    tensor.map("relu", |value| value.max(0.0))
}

/// A digest of every bit of a tensor.
pub fn checksum(tensor: &Tensor) -> u64 {
    tensor
        .iter()
        .fold(0xcbf2_9ce4_8422_2325, |sum, value| (sum ^ u64::from(value.to_bits())).wrapping_mul(0x100_0000_01b3))
}

/// Allocates `size` bytes, writes to every page of them, and frees them.
pub fn allocate_and_touch(size: usize) -> Result<NonNull<u8>> {
    let buffer = Buffer::new::<u8>(size)?;
    // SAFETY: each offset is inside the buffer.
    (0..size).step_by(PAGE).for_each(|offset| unsafe { buffer.start().add(offset).write_volatile(1) });
    Ok(buffer.start())
}

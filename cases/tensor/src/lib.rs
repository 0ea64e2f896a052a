//! A small strided tensor of `f32`. Tensors are immutable, and views share their storage.

mod names;
mod operations;
mod shape;
mod storage;

use std::sync::Arc;

pub use allocator::tracking::Kind;
use names::Names;
use shape::{MOST_DIMENSIONS, View};
use storage::Storage;

/// Why an operation could not be done.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The shapes or dimensions do not suit the operation.
    #[error("{operation} cannot take {left:?} with {right:?}")]
    Shape {
        /// The operation.
        operation: &'static str,
        /// The tensor's shape.
        left: Vec<usize>,
        /// The other tensor's shape, or the operation's arguments.
        right: Vec<usize>,
    },
    /// There are too many dimensions.
    #[error("a tensor has at most {MOST_DIMENSIONS} dimensions")]
    Rank,
    /// Names do not match, or cannot be given.
    #[error("{0}")]
    Names(String),
    /// There is no storage for the result.
    #[error(transparent)]
    Storage(#[from] allocator::Error),
}

/// The result of an operation.
pub type Result<T> = std::result::Result<T, Error>;

/// A view of shared storage.
#[derive(Clone, Debug)]
pub struct Tensor {
    storage: Arc<Storage>,
    view: View,
    names: Names,
}

impl Tensor {
    /// A tensor whose element at each place in row-major order is `value(place)`.
    #[cfg_attr(feature = "tracking", track_caller)]
    pub fn from_fn(shape: &[usize], value: impl FnMut(usize) -> f32) -> Result<Tensor> {
        allocator::tracking::task("from_fn", &[]);
        let view = View::contiguous(shape)?;
        Ok(Tensor::new(Storage::collect(view.len(), (0..view.len()).map(value))?, view, Names::default()))
    }

    /// The result of an `operation` on `inputs` that `fill` writes, in row-major order, over zeros.
    #[cfg_attr(feature = "tracking", track_caller)]
    pub fn compute<const N: usize>(
        operation: &'static str,
        inputs: [&Tensor; N],
        shape: &[usize],
        fill: impl FnOnce(&mut [f32]),
    ) -> Result<Tensor> {
        allocator::tracking::task(operation, &inputs.map(|input| input.storage.buffer()));
        let view = View::contiguous(shape)?;
        let mut storage = Storage::zeros(view.len())?;
        fill(storage.values_mut());
        Ok(Tensor::new(storage, view, Names::default()))
    }

    // With `named-tensor` the compiler would not inline this, which doubles what that flag adds to an operation.
    #[inline(always)]
    fn new(storage: Storage, view: View, names: Names) -> Tensor {
        Tensor { storage: Arc::new(storage), view, names }
    }

    /// Tells the tracker what the tensor is for.
    pub fn marked(self, kind: Kind) -> Tensor {
        allocator::tracking::mark(self.storage.buffer(), kind);
        self
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        self.view.shape()
    }

    /// The elements in row-major order.
    pub fn iter(&self) -> impl Iterator<Item = f32> {
        let values = self.storage.values();
        self.view.offsets().map(move |offset| values[offset])
    }

    /// The elements in row-major order, if that is how they are stored.
    pub fn as_slice(&self) -> Option<&[f32]> {
        self.view.range().map(|range| &self.storage.values()[range])
    }

    /// A view with two dimensions swapped.
    pub fn transpose(&self, first: usize, second: usize) -> Result<Tensor> {
        let view = self.view.transposed(first, second).ok_or_else(|| self.unsuited("transpose", &[first, second]))?;
        Ok(Tensor { storage: Arc::clone(&self.storage), view, names: self.names.transposed(first, second) })
    }

    /// A view of `length` places along one dimension, from `start`.
    pub fn narrow(&self, dimension: usize, start: usize, length: usize) -> Result<Tensor> {
        let view = self
            .view
            .narrowed(dimension, start, length)
            .ok_or_else(|| self.unsuited("narrow", &[dimension, start, length]))?;
        Ok(Tensor { view, ..self.clone() })
    }

    #[cold]
    fn unsuited(&self, operation: &'static str, right: &[usize]) -> Error {
        Error::Shape { operation, left: self.shape().to_vec(), right: right.to_vec() }
    }
}

//! The operations. Each checks for names, and leaves name inference out when there are none.

use allocator::tracking;

use crate::shape::View;
use crate::storage::Storage;
use crate::{Result, Tensor};

impl Tensor {
    /// The same elements, contiguous in new storage.
    #[cfg_attr(feature = "tracking", track_caller)]
    pub fn copy(&self) -> Result<Tensor> {
        self.map("copy", |value| value)
    }

    /// The cosine of each element.
    #[cfg_attr(feature = "tracking", track_caller)]
    pub fn cos(&self) -> Result<Tensor> {
        self.map("cos", f32::cos)
    }

    /// The sums of the elements, with dimensions of size 1 and missing first ones stretched to fit.
    #[cfg_attr(feature = "tracking", track_caller)]
    pub fn add(&self, other: &Tensor) -> Result<Tensor> {
        self.zip("add", other, |left, right| left + right)
    }

    /// An `operation` that applies `each` to every element.
    #[cfg_attr(feature = "tracking", track_caller)]
    pub fn map(&self, operation: &'static str, each: impl Fn(f32) -> f32) -> Result<Tensor> {
        tracking::task(operation, &[self.storage.buffer()]);
        let view = View::contiguous(self.shape())?;
        let storage = match self.as_slice() {
            Some(values) => Storage::collect(view.len(), values.iter().copied().map(each)),
            None => Storage::collect(view.len(), self.iter().map(each)),
        };
        Ok(Tensor::new(storage?, view, self.names.clone()))
    }

    /// An `operation` that applies `each` to every pair of elements, stretched as for [`Tensor::add`].
    #[cfg_attr(feature = "tracking", track_caller)]
    pub fn zip(&self, operation: &'static str, other: &Tensor, each: impl Fn(f32, f32) -> f32) -> Result<Tensor> {
        tracking::task(operation, &[self.storage.buffer(), other.storage.buffer()]);
        let views = self.view.broadcast(&other.view).zip(other.view.broadcast(&self.view));
        let (left, right) = views.ok_or_else(|| self.unsuited(operation, other.shape()))?;
        let names = self.names.unified(&other.names, left.shape().len())?;
        let view = View::contiguous(left.shape())?;
        let (ours, theirs) = (self.storage.values(), other.storage.values());
        let storage = match left.range().zip(right.range()) {
            Some((left, right)) => Storage::collect(
                view.len(),
                ours[left].iter().zip(&theirs[right]).map(|(left, right)| each(*left, *right)),
            ),
            None => Storage::collect(
                view.len(),
                left.offsets().zip(right.offsets()).map(|(left, right)| each(ours[left], theirs[right])),
            ),
        };
        Ok(Tensor::new(storage?, view, names))
    }

    /// The product of two matrices.
    #[cfg_attr(feature = "tracking", track_caller)]
    pub fn matmul(&self, other: &Tensor) -> Result<Tensor> {
        tracking::task("matmul", &[self.storage.buffer(), other.storage.buffer()]);
        let (rows, inner, columns) = match (self.shape(), other.shape()) {
            (&[rows, inner], &[same, columns]) if inner == same => (rows, inner, columns),
            _ => return Err(self.unsuited("matmul", other.shape())),
        };
        let names = self.names.of_product(&other.names)?;
        let view = View::contiguous(&[rows, columns])?;
        let mut storage = Storage::zeros(view.len())?;
        if view.len() > 0 && inner > 0 {
            let parts = |matrix: &Tensor| {
                let strides = matrix.view.strides();
                (matrix.storage.values()[matrix.view.offset..].as_ptr(), strides[0] as isize, strides[1] as isize)
            };
            let ((a, a_row, a_column), (b, b_row, b_column)) = (parts(self), parts(other));
            let product = storage.values_mut().as_mut_ptr();
            // SAFETY: each view lies inside its storage, and the product is a new matrix of rows by columns.
            unsafe {
                matrixmultiply::sgemm(
                    rows,
                    inner,
                    columns,
                    1.0,
                    a,
                    a_row,
                    a_column,
                    b,
                    b_row,
                    b_column,
                    0.0,
                    product,
                    columns as isize,
                    1,
                )
            };
        }
        Ok(Tensor::new(storage, view, names))
    }
}

//! Shapes and strides: where each element of a view lies in its storage.

use std::ops::Range;

use crate::{Error, Result};

pub const MOST_DIMENSIONS: usize = 4;

/// Every view is made from a contiguous one by steps that keep its elements inside the same storage.
#[derive(Clone, Copy, Debug)]
pub struct View {
    rank: usize,
    shape: [usize; MOST_DIMENSIONS],
    strides: [usize; MOST_DIMENSIONS],
    pub offset: usize,
}

impl View {
    pub fn contiguous(shape: &[usize]) -> Result<View> {
        let mut view =
            View { rank: shape.len(), shape: [1; MOST_DIMENSIONS], strides: [0; MOST_DIMENSIONS], offset: 0 };
        view.shape.get_mut(..shape.len()).ok_or(Error::Rank)?.copy_from_slice(shape);
        let mut stride = 1usize;
        for (place, size) in view.strides.iter_mut().zip(shape).rev() {
            *place = stride;
            stride = stride.checked_mul(*size.max(&1)).ok_or(allocator::Error::Overflow)?;
        }
        Ok(view)
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    #[inline]
    pub fn strides(&self) -> &[usize] {
        &self.strides[..self.rank]
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Where the elements are, if they follow each other in row-major order.
    pub fn range(&self) -> Option<Range<usize>> {
        let mut dimensions = self.shape().iter().zip(self.strides()).rev();
        match self.len() {
            0 => Some(0..0),
            _ => dimensions
                .try_fold(1, |length, (size, stride)| (*size == 1 || *stride == length).then_some(length * size))
                .map(|length| self.offset..self.offset + length),
        }
    }

    /// Each element's place in the storage, in row-major order.
    pub fn offsets(self) -> impl Iterator<Item = usize> {
        let (mut index, mut next) = ([0; MOST_DIMENSIONS], self.offset);
        (0..self.len()).map(move |_| {
            let current = next;
            for dimension in (0..self.rank).rev() {
                index[dimension] += 1;
                next += self.strides[dimension];
                if index[dimension] < self.shape[dimension] {
                    break;
                }
                next -= std::mem::take(&mut index[dimension]) * self.strides[dimension];
            }
            current
        })
    }

    pub fn transposed(mut self, first: usize, second: usize) -> Option<View> {
        (first.max(second) < self.rank).then(|| {
            self.shape.swap(first, second);
            self.strides.swap(first, second);
            self
        })
    }

    pub fn narrowed(mut self, dimension: usize, start: usize, length: usize) -> Option<View> {
        (start.checked_add(length)? <= *self.shape().get(dimension)?).then(|| {
            self.shape[dimension] = length;
            self.offset += start * self.strides[dimension];
            self
        })
    }

    /// This view stretched to the shape that it shares with `other`, whose last dimensions line up with its own.
    pub fn broadcast(self, other: &View) -> Option<View> {
        let mut stretched = View { rank: self.rank.max(other.rank), shape: [1; MOST_DIMENSIONS], ..self };
        for back in 1..=stretched.rank {
            let size = |view: &View| view.rank.checked_sub(back).map_or(1, |dimension| view.shape[dimension]);
            let at = stretched.rank - back;
            (stretched.shape[at], stretched.strides[at]) = match (size(&self), size(other)) {
                (1, size) => (size, 0),
                (own, size) if own == size || size == 1 => (own, self.strides[self.rank - back]),
                _ => return None,
            };
        }
        Some(stretched)
    }
}

//! A tensor's elements, in a buffer from the allocator.

use std::mem::MaybeUninit;

use allocator::{Buffer, Error};

/// All `length` elements are initialised.
#[derive(Debug)]
pub struct Storage {
    buffer: Buffer,
    length: usize,
}

impl Storage {
    /// The first `length` of `values`, and zeros if there are fewer.
    #[inline]
    pub fn collect(length: usize, values: impl Iterator<Item = f32>) -> Result<Storage, Error> {
        let buffer = Buffer::new::<f32>(length)?;
        // SAFETY: the buffer is aligned, has room for `length` values, and is not shared yet.
        let places: &mut [MaybeUninit<f32>] =
            unsafe { std::slice::from_raw_parts_mut(buffer.start().cast().as_ptr(), length) };
        let written = places.iter_mut().zip(values).map(|(place, value)| place.write(value)).count();
        places[written..].fill(MaybeUninit::new(0.0));
        Ok(Storage { buffer, length })
    }

    pub fn zeros(length: usize) -> Result<Storage, Error> {
        Storage::collect(length, std::iter::empty())
    }

    #[inline]
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    #[inline]
    pub fn values(&self) -> &[f32] {
        // SAFETY: `collect` initialised this many values, and writing needs `&mut self`.
        unsafe { std::slice::from_raw_parts(self.buffer.start().cast().as_ptr(), self.length) }
    }

    #[inline]
    pub fn values_mut(&mut self) -> &mut [f32] {
        // SAFETY: `collect` initialised this many values, and `&mut self` keeps others out.
        unsafe { std::slice::from_raw_parts_mut(self.buffer.start().cast().as_ptr(), self.length) }
    }
}

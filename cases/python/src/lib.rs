//! The tensor stack as the Python module `tensors`, so that its flags can be priced where Python calls it.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// An immutable tensor of 32-bit floats.
#[pyclass(frozen)]
struct Tensor(tensor::Tensor);

fn wrapped(result: tensor::Result<tensor::Tensor>) -> PyResult<Tensor> {
    result.map(Tensor).map_err(|error| PyValueError::new_err(error.to_string()))
}

/// A tensor's names live for ever, so each distinct one is kept once.
#[cfg(feature = "named-tensor")]
fn interned(name: String) -> &'static str {
    use std::collections::BTreeSet;
    use std::sync::{Mutex, PoisonError};

    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let name = names.get(name.as_str()).copied().unwrap_or_else(|| name.leak());
    names.insert(name);
    name
}

#[pymethods]
impl Tensor {
    /// The `values` are in row-major order.
    #[new]
    fn new(shape: Vec<usize>, values: Vec<f32>) -> PyResult<Tensor> {
        if shape.iter().try_fold(1usize, |count, size| count.checked_mul(*size)) != Some(values.len()) {
            return Err(PyValueError::new_err(format!("{} values do not fill the shape {shape:?}", values.len())));
        }
        wrapped(tensor::Tensor::from_fn(&shape, |place| values[place]))
    }

    #[getter]
    fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    fn tolist(&self) -> Vec<f32> {
        self.0.iter().collect()
    }

    fn copy(&self) -> PyResult<Tensor> {
        wrapped(self.0.copy())
    }

    fn cos(&self) -> PyResult<Tensor> {
        wrapped(self.0.cos())
    }

    fn transpose(&self, first: usize, second: usize) -> PyResult<Tensor> {
        wrapped(self.0.transpose(first, second))
    }

    fn __add__(&self, other: &Tensor) -> PyResult<Tensor> {
        wrapped(self.0.add(&other.0))
    }

    fn __matmul__(&self, other: &Tensor) -> PyResult<Tensor> {
        wrapped(self.0.matmul(&other.0))
    }

    /// The same tensor with a name, or `None`, for each dimension.
    #[cfg(feature = "named-tensor")]
    fn named(&self, names: Vec<Option<String>>) -> PyResult<Tensor> {
        let names: Vec<_> = names.into_iter().map(|name| name.map(interned)).collect();
        wrapped(self.0.clone().named(&names))
    }

    #[cfg(feature = "named-tensor")]
    #[getter]
    fn names(&self) -> Option<Vec<Option<&'static str>>> {
        self.0.names().map(<[_]>::to_vec)
    }
}

#[pymodule]
fn tensors(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Tensor>()
}

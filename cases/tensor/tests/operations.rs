//! The operations on contiguous tensors, on views, and with names.

use tensor::{Error, Tensor};

fn counting(shape: &[usize]) -> Tensor {
    Tensor::from_fn(shape, |place| place as f32).unwrap()
}

fn values(tensor: tensor::Result<Tensor>) -> Vec<f32> {
    tensor.unwrap().iter().collect()
}

#[test]
fn a_copy_of_a_view_is_contiguous_and_in_the_views_order() {
    let view = counting(&[2, 3]).transpose(0, 1).unwrap().narrow(0, 1, 2).unwrap();
    assert_eq!(view.as_slice(), None);
    assert_eq!(view.copy().unwrap().as_slice().unwrap(), [1.0, 4.0, 2.0, 5.0]);
    assert_eq!(values(view.cos()), [1.0f32, 4.0, 2.0, 5.0].map(f32::cos));
}

#[test]
fn add_stretches_dimensions_of_size_one_and_missing_ones() {
    assert_eq!(values(counting(&[2, 2]).add(&counting(&[2, 2]))), [0.0, 2.0, 4.0, 6.0]);
    assert_eq!(values(counting(&[2, 1]).add(&counting(&[3]))), [0.0, 1.0, 2.0, 1.0, 2.0, 3.0]);
    assert_eq!(values(counting(&[]).add(&counting(&[2]))), [0.0, 1.0]);
}

#[test]
fn matmul_follows_strides() {
    let matrix = counting(&[2, 3]);
    assert_eq!(values(matrix.matmul(&matrix.transpose(0, 1).unwrap())), [5.0, 14.0, 14.0, 50.0]);
    assert_eq!(values(matrix.narrow(1, 1, 2).unwrap().matmul(&counting(&[2, 1]))), [2.0, 5.0]);
    assert_eq!(values(counting(&[2, 0]).matmul(&counting(&[0, 1]))), [0.0, 0.0]);
}

#[test]
fn unsuited_shapes_are_errors() {
    let matrix = counting(&[2, 3]);
    for result in
        [matrix.add(&counting(&[2])), matrix.matmul(&matrix), matrix.transpose(0, 2), matrix.narrow(1, 2, usize::MAX)]
    {
        assert!(matches!(result, Err(Error::Shape { .. })));
    }
    assert_eq!(Tensor::from_fn(&[1; 5], |_| 0.0).unwrap_err(), Error::Rank);
    assert_eq!(Tensor::from_fn(&[usize::MAX, 2], |_| 0.0).unwrap_err(), Error::Storage(allocator::Error::Overflow));
}

#[cfg(feature = "named-tensor")]
mod names {
    use super::*;

    fn named(shape: &[usize], names: &[&'static str]) -> Tensor {
        counting(shape)
            .named(&names.iter().map(|name| Some(*name).filter(|name| *name != "_")).collect::<Vec<_>>())
            .unwrap()
    }

    fn names(tensor: tensor::Result<Tensor>) -> String {
        tensor.unwrap().names().unwrap_or_default().iter().map(|name| name.unwrap_or("_")).collect()
    }

    #[test]
    fn names_propagate() {
        let matrix = named(&[2, 3], &["N", "C"]);
        assert_eq!([names(matrix.copy()), names(matrix.cos()), names(matrix.transpose(0, 1))], ["NC", "NC", "CN"]);
        assert_eq!(names(named(&[2, 3], &["N", "_"]).add(&named(&[3], &["C"]))), "NC");
        assert_eq!(names(counting(&[4, 2, 3]).add(&matrix)), "_NC");
        assert_eq!(names(matrix.matmul(&named(&[3, 1], &["C", "K"]))), "NK");
        assert_eq!(names(counting(&[2]).add(&counting(&[2]))), "");
    }

    #[test]
    fn a_mismatch_or_a_repeated_name_is_an_error() {
        let square = named(&[2, 2], &["N", "C"]);
        let turned = square.transpose(0, 1).unwrap();
        for result in [square.add(&turned), square.matmul(&square), square.matmul(&turned), counting(&[2]).named(&[])] {
            assert!(matches!(result, Err(Error::Names(_))));
        }
    }
}

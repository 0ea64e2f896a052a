//! The names of a tensor's dimensions: one optional pointer with `named-tensor`, and nothing without it.

#[cfg(not(feature = "named-tensor"))]
pub use absent::Names;
#[cfg(feature = "named-tensor")]
pub use present::Names;

#[cfg(not(feature = "named-tensor"))]
mod absent {
    use crate::Result;

    #[derive(Clone, Debug, Default)]
    pub struct Names {}

    impl Names {
        pub fn transposed(&self, _: usize, _: usize) -> Names {
            Names {}
        }

        pub fn unified(&self, _: &Names, _: usize) -> Result<Names> {
            Ok(Names {})
        }

        pub fn of_product(&self, _: &Names) -> Result<Names> {
            Ok(Names {})
        }
    }
}

#[cfg(feature = "named-tensor")]
mod present {
    use std::sync::Arc;

    use crate::{Error, Result, Tensor};

    /// `None` is a dimension without a name, which matches any.
    type Name = Option<&'static str>;

    /// If there are any, there is one for each dimension.
    #[derive(Clone, Debug, Default)]
    pub struct Names(Option<Arc<Vec<Name>>>);

    impl Tensor {
        /// The same tensor with a name, or `None`, for each dimension.
        pub fn named(self, names: &[Name]) -> Result<Tensor> {
            if names.len() != self.shape().len() {
                return Err(Error::Names(format!(
                    "{} names cannot name {} dimensions",
                    names.len(),
                    self.shape().len()
                )));
            }
            Ok(Tensor { names: Names::new(names.to_vec())?, ..self })
        }

        /// The name of each dimension, if any has one.
        pub fn names(&self) -> Option<&[Name]> {
            self.names.0.as_deref().map(Vec::as_slice)
        }
    }

    impl Names {
        fn new(names: Vec<Name>) -> Result<Names> {
            if let Some((_, Some(twice))) =
                names.iter().enumerate().find(|(at, name)| name.is_some() && names[..*at].contains(name))
            {
                return Err(Error::Names(format!("two dimensions would be called `{twice}`; rename one")));
            }
            Ok(Names(names.iter().any(Option::is_some).then(|| Arc::new(names))))
        }

        /// The name of the dimension that is `back` from the last.
        fn counted_back(&self, back: usize) -> Name {
            *self.0.as_ref()?.iter().rev().nth(back)?
        }

        #[inline]
        pub fn transposed(&self, first: usize, second: usize) -> Names {
            Names(self.0.as_ref().map(|names| {
                let mut names = names.to_vec();
                names.swap(first, second);
                Arc::new(names)
            }))
        }

        /// The names of an elementwise result with `rank` dimensions.
        #[inline]
        pub fn unified(&self, other: &Names, rank: usize) -> Result<Names> {
            if self.0.is_none() && other.0.is_none() { Ok(Names(None)) } else { self.infer_unified(other, rank) }
        }

        /// The names of a matrix product.
        #[inline]
        pub fn of_product(&self, other: &Names) -> Result<Names> {
            if self.0.is_none() && other.0.is_none() { Ok(Names(None)) } else { self.infer_product(other) }
        }

        #[inline(never)]
        fn infer_unified(&self, other: &Names, rank: usize) -> Result<Names> {
            Names::new(
                (0..rank)
                    .rev()
                    .map(|back| matched(self.counted_back(back), other.counted_back(back)))
                    .collect::<Result<_>>()?,
            )
        }

        #[inline(never)]
        fn infer_product(&self, other: &Names) -> Result<Names> {
            matched(self.counted_back(0), other.counted_back(1))?;
            Names::new(vec![self.counted_back(1), other.counted_back(0)])
        }
    }

    fn matched(left: Name, right: Name) -> Result<Name> {
        match (left, right) {
            (Some(left), Some(right)) if left != right => {
                Err(Error::Names(format!("the dimension `{left}` does not match `{right}`; transpose or rename one")))
            }
            _ => Ok(left.or(right)),
        }
    }
}

use std::{cell::RefCell, fmt::Debug, iter::Sum, thread::LocalKey};

#[cfg(feature = "faer")]
use faer::traits::RealField as MatrixElement;
use num_traits::{Float, NumAssign};

use super::AlignedVectors;

/// Replaces faer's bound on matrix elements when that feature is off.
#[cfg(not(feature = "faer"))]
pub trait MatrixElement {}
#[cfg(not(feature = "faer"))]
impl<T> MatrixElement for T {}

/// A number type that the kernels are compiled for: `f32`, or `f64` for checking.
///
/// Only `f32` uses vector instructions and approximates tanh, exp and ln.
pub trait Real: Float + NumAssign + Sum + Default + Debug + Send + Sync + MatrixElement + 'static {
    /// The nearest number to `value`.
    fn of(value: f64) -> Self;

    /// This number as an `f64`.
    fn wide(self) -> f64;

    #[doc(hidden)]
    fn select_type<F: PerType>(single: F::Of<f32>, double: F::Of<f64>) -> F::Of<Self>;

    #[doc(hidden)]
    fn get_buffer_pool() -> &'static LocalKey<RefCell<Vec<AlignedVectors<Self>>>>;
}

/// A family of types with a member for each [`Real`].
pub trait PerType {
    type Of<T: Real>;
}

macro_rules! impl_real {
    ($type:ty, |$single:ident, $double:ident| $selected:ident) => {
        impl Real for $type {
            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn select_type<F: PerType>($single: F::Of<f32>, $double: F::Of<f64>) -> F::Of<Self> {
                $selected
            }

            fn get_buffer_pool() -> &'static LocalKey<RefCell<Vec<AlignedVectors<Self>>>> {
                thread_local!(static POOL: RefCell<Vec<AlignedVectors<$type>>> = const { RefCell::new(Vec::new()) });
                &POOL
            }
        }
    };
}

impl_real!(f32, |single, _double| single);
impl_real!(f64, |_single, double| double);

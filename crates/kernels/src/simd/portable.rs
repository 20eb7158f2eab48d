//! Plain arrays and the standard library's functions: any machine, and every use of `f64`.

use std::{array::from_fn, marker::PhantomData, ops};

use num_traits::Float;

use super::{Isa, LANES, Lanes, Real};

#[derive(Clone, Copy, Default)]
pub(crate) struct Portable<T>(PhantomData<T>);

#[derive(Clone, Copy)]
pub(crate) struct Array<T>(Lanes<T>);

impl<T: Real> Array<T> {
    #[inline]
    fn zip(self, other: Self, combine: impl Fn(T, T) -> T) -> Self {
        Self(from_fn(|lane| combine(self.0[lane], other.0[lane])))
    }
}

macro_rules! lane_by_lane {
    ($($trait:ident::$method:ident),*) => {$(
        impl<T: Real> ops::$trait for Array<T> {
            type Output = Self;

            #[inline]
            fn $method(self, other: Self) -> Self {
                self.zip(other, <T as ops::$trait>::$method)
            }
        }
    )*};
}
lane_by_lane!(Add::add, Sub::sub, Mul::mul, Div::div);

impl<T: Real> Isa for Portable<T> {
    type T = T;
    type V = Array<T>;

    const ACCUMULATORS: usize = 2;
    const SPECIALISE: bool = false;

    #[inline(never)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    fn splat(self, value: T) -> Self::V {
        Array([value; LANES])
    }

    fn load(self, lanes: &Lanes<T>) -> Self::V {
        Array(*lanes)
    }

    fn load_bytes(self, bytes: &Lanes<u8>) -> Self::V {
        Array(bytes.map(|byte| T::of(byte.into())))
    }

    fn lanes(self, vector: Self::V) -> Lanes<T> {
        vector.0
    }

    fn mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V {
        a * b + c
    }

    fn max(self, a: Self::V, b: Self::V) -> Self::V {
        a.zip(b, |a, b| if a > b { a } else { b })
    }

    fn min(self, a: Self::V, b: Self::V) -> Self::V {
        a.zip(b, |a, b| if a < b { a } else { b })
    }

    fn where_positive(self, test: Self::V, value: Self::V) -> Self::V {
        test.zip(value, |test, value| if test > T::of(0.0) { value } else { T::of(0.0) })
    }

    fn sqrt(self, x: Self::V) -> Self::V {
        Array(x.0.map(Float::sqrt))
    }

    #[inline(never)]
    fn tanh(self, x: Self::V) -> Self::V {
        Array(x.0.map(Float::tanh))
    }

    #[inline(never)]
    fn exp(self, x: Self::V) -> Self::V {
        Array(x.0.map(Float::exp))
    }

    #[inline(never)]
    fn ln(self, x: Self::V) -> Self::V {
        Array(x.0.map(Float::ln))
    }

    fn compress(self, test: Self::V, mut values: Self::V, first: u32) -> (Lanes<T>, Lanes<u32>, usize) {
        let (mut indices, mut count) = ([0; LANES], 0);
        for lane in (0..LANES).filter(|&lane| test.0[lane] != T::of(0.0)) {
            (values.0[count], indices[count]) = (values.0[lane], first + lane as u32);
            count += 1;
        }
        (values.0, indices, count)
    }

    fn sum(self, vector: Self::V) -> T {
        vector.0.into_iter().sum()
    }

    #[inline(never)]
    fn deinterleave(self, a: Self::V, b: Self::V) -> (Self::V, Self::V) {
        let both = [a.0, b.0];
        let both = both.as_flattened();
        (Array(from_fn(|i| both[2 * i])), Array(from_fn(|i| both[2 * i + 1])))
    }

    #[inline(never)]
    fn interleave(self, a: Self::V, b: Self::V) -> (Self::V, Self::V) {
        let mixed = |i: usize| [a.0[i / 2], b.0[i / 2]][i % 2];
        (Array(from_fn(mixed)), Array(from_fn(|i| mixed(LANES + i))))
    }
}

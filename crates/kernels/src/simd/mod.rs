//! One source for every instruction set: kernels are generic over [`Isa`], and `vectorised!`
//! compiles them for each and chooses at run time.

#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod functions;
mod instruction_set;
mod lanes;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod native;
mod portable;
mod real;
mod wide;

use std::ops::{Add, Div, Mul, Sub};

#[cfg(target_arch = "x86_64")]
pub(crate) use avx512::Avx512;
pub use instruction_set::InstructionSet;
pub(crate) use instruction_set::vectorised;
pub(crate) use lanes::{AlignedVectors, LANES, Lanes};
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) use native::Native;
pub(crate) use portable::Portable;
pub(crate) use real::PerType;
pub use real::Real;
pub(crate) use wide::{Stored, Wide};

/// Proof that the machine has an instruction set, and that set's operations on 16 numbers.
pub(crate) trait Isa: Copy {
    type T: Real;
    type V: Copy + Add<Output = Self::V> + Sub<Output = Self::V> + Mul<Output = Self::V> + Div<Output = Self::V>;

    /// How many vectors a loop can keep in registers, leaving some for its temporaries.
    const ACCUMULATORS: usize;
    /// Whether copies of a kernel for common shapes justify their compile time.
    const SPECIALISE: bool;

    /// Runs `body`, which must be `#[inline(always)]`, with this set's instructions enabled.
    fn enter<R>(self, body: impl FnOnce() -> R) -> R;

    /// As [`Self::enter`], but never inlined, so that a hot loop can use all registers.
    #[inline(never)]
    fn enter_outlined<R>(self, body: impl FnOnce() -> R) -> R {
        self.enter(body)
    }

    fn splat(self, value: Self::T) -> Self::V;
    fn load(self, lanes: &Lanes<Self::T>) -> Self::V;
    fn load_bytes(self, bytes: &Lanes<u8>) -> Self::V;
    fn lanes(self, vector: Self::V) -> Lanes<Self::T>;

    /// a·b + c
    fn mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V;
    fn max(self, a: Self::V, b: Self::V) -> Self::V;
    fn min(self, a: Self::V, b: Self::V) -> Self::V;
    /// `value` in the lanes where `test` is above zero, and zero in the others.
    fn where_positive(self, test: Self::V, value: Self::V) -> Self::V;
    fn sqrt(self, x: Self::V) -> Self::V;
    fn tanh(self, x: Self::V) -> Self::V;
    fn exp(self, x: Self::V) -> Self::V;
    fn ln(self, x: Self::V) -> Self::V;

    /// The lanes of `values` in which `test` is not zero, moved to the front; their indices, counted
    /// from `first`; and their count.
    fn compress(self, test: Self::V, values: Self::V, first: u32) -> (Lanes<Self::T>, Lanes<u32>, usize);
    fn sum(self, vector: Self::V) -> Self::T;
    /// The even and the odd elements of `a` followed by `b`.
    fn deinterleave(self, a: Self::V, b: Self::V) -> (Self::V, Self::V);
    /// The elements of `a` and `b` alternately: the inverse of [`Self::deinterleave`].
    fn interleave(self, a: Self::V, b: Self::V) -> (Self::V, Self::V);

    #[inline(always)]
    fn constant(self, value: f64) -> Self::V {
        self.splat(Self::T::of(value))
    }

    /// Lane `i` of the result is the sum of the lanes of `rows[i]`.
    #[inline(always)]
    fn sum_rows(self, rows: &[Lanes<Self::T>; LANES]) -> Self::V {
        let mut sums = [self.constant(0.0); LANES / 2];
        for i in 0..LANES / 2 {
            let (even, odd) = self.deinterleave(self.load(&rows[2 * i]), self.load(&rows[2 * i + 1]));
            sums[i] = even + odd;
        }
        for pairs in [4, 2, 1] {
            for i in 0..pairs {
                let (even, odd) = self.deinterleave(sums[2 * i], sums[2 * i + 1]);
                sums[i] = even + odd;
            }
        }
        sums[0]
    }

    #[inline(always)]
    fn transpose(self, rows: [Self::V; LANES]) -> [Self::V; LANES] {
        transpose(
            rows,
            #[inline(always)]
            |a, b| self.interleave(a, b),
        )
    }
}

/// Transposes a square block of side 8 or 16. Each round rotates an element's address by one bit.
#[inline(always)]
pub(crate) fn transpose<V: Copy, const N: usize>(rows: [V; N], interleave: impl Fn(V, V) -> (V, V)) -> [V; N] {
    #[inline(always)]
    fn round<V: Copy, const N: usize>(rows: [V; N], interleave: &impl Fn(V, V) -> (V, V)) -> [V; N] {
        let mut next = rows;
        for i in 0..N / 2 {
            (next[2 * i], next[2 * i + 1]) = interleave(rows[i], rows[i + N / 2]);
        }
        next
    }
    let rows = round(round(round(rows, &interleave), &interleave), &interleave);
    if N == LANES { round(rows, &interleave) } else { rows }
}

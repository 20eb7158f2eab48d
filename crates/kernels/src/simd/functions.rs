//! Approximations of tanh, exp and ln on vectors of `f32`.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::Isa;

/// The operations on the representation of an `f32` that the approximations need.
pub(super) trait FloatBits: Isa<T = f32> {
    /// To the nearest whole number, and to the even one from a tie.
    fn round(self, x: Self::V) -> Self::V;
    /// x·2ⁿ for a whole `exponent` n from −126 to 127.
    fn scale_by_power_of_two(self, x: Self::V, exponent: Self::V) -> Self::V;
    /// n and m for which x = 2ⁿ·m, with m from `min_mantissa` to below twice that.
    fn split_exponent(self, x: Self::V, min_mantissa: f32) -> (Self::V, Self::V);
}

/// Horner's rule, highest power first.
#[inline(always)]
fn evaluate_polynomial<I: FloatBits, const N: usize>(isa: I, x: I::V, coefficients: [f32; N]) -> I::V {
    let mut value = isa.splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        value = isa.mul_add(value, x, isa.splat(coefficient));
    }
    value
}

/// The bounds come first, so that x86's min and max propagate a NaN.
#[inline(always)]
fn clamp<I: FloatBits>(isa: I, x: I::V, low: f32, high: f32) -> I::V {
    isa.min(isa.splat(high), isa.max(isa.splat(low), x))
}

/// A minimax rational fit on ±8.6, past which tanh is within one rounding step of ±1.
#[inline(always)]
pub(super) fn tanh<I: FloatBits>(isa: I, x: I::V) -> I::V {
    let x = clamp(isa, x, -8.6, 8.6);
    let square = x * x;
    x * evaluate_polynomial(isa, square, [1.414_661_7e-8, 2.117_152_7e-5, 3.529_525e-3, 0.134_095_56, 1.0])
        / evaluate_polynomial(isa, square, [8.097_711e-7, 3.341_279_2e-4, 2.600_593_5e-2, 0.467_428_8, 1.0])
}

/// eˣ = 2ⁿ·eʳ with |r| ≤ ln 2 / 2. The lower bound on x keeps later products out of the subnormal range, which is slow.
#[inline(always)]
pub(super) fn exp<I: FloatBits>(isa: I, x: I::V) -> I::V {
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    let x = clamp(isa, x, -50.0, 87.0);
    let n = isa.round(x * isa.splat(LOG2_E));
    let r = isa.mul_add(n, isa.splat(-LN_2_LOW), isa.mul_add(n, isa.splat(-LN_2_HIGH), x));
    isa.scale_by_power_of_two(evaluate_polynomial(isa, r, [1. / 720., 1. / 120., 1. / 24., 1. / 6., 0.5, 1., 1.]), n)
}

/// ln x = n·ln 2 + 2·atanh((m − 1)/(m + 1)) with x = 2ⁿ·m and m in [√½, √2).
#[inline(always)]
pub(super) fn ln<I: FloatBits>(isa: I, x: I::V) -> I::V {
    let ((n, m), one) = (isa.split_exponent(x, FRAC_1_SQRT_2), isa.splat(1.0));
    let s = (m - one) / (m + one);
    isa.mul_add(n, isa.splat(LN_2), s * evaluate_polynomial(isa, s * s, [2. / 9., 2. / 7., 2. / 5., 2. / 3., 2.]))
}

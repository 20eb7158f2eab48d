//! `f32` on AVX-512. `fearless_simd` offers it only from Ice Lake on, which would leave the many Skylake and Cascade Lake
//! servers at half the width.
#![allow(unsafe_code, reason = "intrinsics outside a function that enables them")]

use std::{arch::x86_64::*, ops, sync::LazyLock};

use super::{
    Isa, Lanes,
    functions::{self, FloatBits},
};

/// Proof that the machine has x86-64-v4.
#[derive(Clone, Copy)]
pub(crate) struct Avx512(());

/// Only an [`Avx512`] makes one, so it is the same proof.
#[derive(Clone, Copy)]
pub(crate) struct Vector(__m512);

impl Avx512 {
    pub fn detect() -> Option<Self> {
        static IS_AVAILABLE: LazyLock<bool> = LazyLock::new(|| {
            fearless_simd::Level::new().as_avx2().is_some()
                && is_x86_feature_detected!("avx512f")
                && is_x86_feature_detected!("avx512bw")
                && is_x86_feature_detected!("avx512dq")
                && is_x86_feature_detected!("avx512vl")
        });
        IS_AVAILABLE.then_some(Self(()))
    }
}

/// Defines methods whose bodies call intrinsics of x86-64-v4 that take no pointer, or transmute between plain numbers.
macro_rules! intrinsic_methods {
    ($(fn $name:ident($self:ident $(, $argument:ident: $type:ty)*) -> $output:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name($self $(, $argument: $type)*) -> $output {
            // SAFETY: `self` proves that the machine has the instructions, and any bits are a valid number.
            unsafe { $body }
        }
    )*};
}

macro_rules! operators {
    ($($trait:ident::$method:ident = $intrinsic:ident),*) => {$(
        impl ops::$trait for Vector {
            type Output = Self;

            intrinsic_methods!(fn $method(self, other: Self) -> Self { Self($intrinsic(self.0, other.0)) });
        }
    )*};
}
operators!(Add::add = _mm512_add_ps, Sub::sub = _mm512_sub_ps, Mul::mul = _mm512_mul_ps, Div::div = _mm512_div_ps);

impl Avx512 {
    intrinsic_methods! {
        fn load_indices(self, indices: Lanes<u32>) -> __m512i { std::mem::transmute::<Lanes<u32>, __m512i>(indices) }
        fn permute(self, a: Vector, b: Vector, indices: Lanes<u32>) -> Vector {
            Vector(_mm512_permutex2var_ps(a.0, self.load_indices(indices), b.0))
        }
    }
}

const LANE_INDICES: Lanes<u32> = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

impl Isa for Avx512 {
    type T = f32;
    type V = Vector;

    const ACCUMULATORS: usize = 12;
    const SPECIALISE: bool = true;

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        #[inline]
        fn run<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `detect` has found these features; the AVX2 level includes those after `avx512vl`.
        unsafe { run(body) }
    }

    intrinsic_methods! {
        fn splat(self, value: f32) -> Vector { Vector(_mm512_set1_ps(value)) }
        fn load(self, lanes: &Lanes<f32>) -> Vector { Vector(std::mem::transmute::<Lanes<f32>, __m512>(*lanes)) }
        fn load_bytes(self, bytes: &Lanes<u8>) -> Vector {
            Vector(_mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(std::mem::transmute::<Lanes<u8>, __m128i>(*bytes))))
        }
        fn lanes(self, vector: Vector) -> Lanes<f32> { std::mem::transmute::<__m512, Lanes<f32>>(vector.0) }
        fn mul_add(self, a: Vector, b: Vector, c: Vector) -> Vector { Vector(_mm512_fmadd_ps(a.0, b.0, c.0)) }
        fn max(self, a: Vector, b: Vector) -> Vector { Vector(_mm512_max_ps(a.0, b.0)) }
        fn min(self, a: Vector, b: Vector) -> Vector { Vector(_mm512_min_ps(a.0, b.0)) }
        fn where_positive(self, test: Vector, value: Vector) -> Vector {
            Vector(_mm512_maskz_mov_ps(_mm512_cmp_ps_mask::<_CMP_GT_OQ>(test.0, _mm512_setzero_ps()), value.0))
        }
        fn sqrt(self, x: Vector) -> Vector { Vector(_mm512_sqrt_ps(x.0)) }
        fn sum(self, vector: Vector) -> f32 { _mm512_reduce_add_ps(vector.0) }
        fn compress(self, test: Vector, values: Vector, first: u32) -> (Lanes<f32>, Lanes<u32>, usize) {
            let kept = _mm512_cmp_ps_mask::<_CMP_NEQ_UQ>(test.0, _mm512_setzero_ps());
            let indices = _mm512_add_epi32(self.load_indices(LANE_INDICES), _mm512_set1_epi32(first as i32));
            let indices = std::mem::transmute::<__m512i, Lanes<u32>>(_mm512_maskz_compress_epi32(kept, indices));
            (self.lanes(Vector(_mm512_maskz_compress_ps(kept, values.0))), indices, kept.count_ones() as usize)
        }
    }

    #[inline(always)]
    fn tanh(self, x: Vector) -> Vector {
        functions::tanh(self, x)
    }

    #[inline(always)]
    fn exp(self, x: Vector) -> Vector {
        functions::exp(self, x)
    }

    #[inline(always)]
    fn ln(self, x: Vector) -> Vector {
        functions::ln(self, x)
    }

    #[inline(always)]
    fn deinterleave(self, a: Vector, b: Vector) -> (Vector, Vector) {
        const EVEN: Lanes<u32> = [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30];
        const ODD: Lanes<u32> = [1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31];
        (self.permute(a, b, EVEN), self.permute(a, b, ODD))
    }

    #[inline(always)]
    fn interleave(self, a: Vector, b: Vector) -> (Vector, Vector) {
        const LOW: Lanes<u32> = [0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23];
        const HIGH: Lanes<u32> = [8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31];
        (self.permute(a, b, LOW), self.permute(a, b, HIGH))
    }
}

impl FloatBits for Avx512 {
    intrinsic_methods! {
        fn round(self, x: Vector) -> Vector { Vector(_mm512_roundscale_ps::<_MM_FROUND_NO_EXC>(x.0)) }
        fn scale_by_power_of_two(self, x: Vector, exponent: Vector) -> Vector { Vector(_mm512_scalef_ps(x.0, exponent.0)) }
        fn split_exponent(self, x: Vector, min_mantissa: f32) -> (Vector, Vector) {
            let bits = _mm512_castps_si512(x.0);
            let exponent = _mm512_srai_epi32::<23>(_mm512_sub_epi32(bits, _mm512_set1_epi32(min_mantissa.to_bits() as i32)));
            let mantissa = _mm512_sub_epi32(bits, _mm512_slli_epi32::<23>(exponent));
            (Vector(_mm512_cvtepi32_ps(exponent)), Vector(_mm512_castsi512_ps(mantissa)))
        }
    }
}

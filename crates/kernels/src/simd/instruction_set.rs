use std::sync::LazyLock;

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use fearless_simd::Level;
use strum::IntoEnumIterator;

#[cfg(target_arch = "x86_64")]
use super::{Avx512, Isa};

/// The vector instructions that a kernel runs with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum InstructionSet {
    /// x86-64 from Skylake servers and Zen 4 on.
    Avx512,
    /// x86-64 from Haswell and Zen on.
    Avx2,
    /// 64-bit Arm.
    Neon,
    /// Plain Rust, for any machine.
    Portable,
}

impl InstructionSet {
    /// The sets that this machine has, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        Self::iter().filter(|set| match set {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => Avx512::detect().is_some(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => Level::new().as_avx2().is_some(),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => Level::new().as_neon().is_some(),
            other => *other == Self::Portable,
        })
    }

    /// The available set that the environment variable `PYRANET_SIMD` names, or else the fastest.
    pub fn best() -> Self {
        static BEST: LazyLock<InstructionSet> = LazyLock::new(|| {
            let requested_name = std::env::var("PYRANET_SIMD").unwrap_or_default();
            let requested = InstructionSet::available().find(|set| set.to_string() == requested_name);
            requested.or(InstructionSet::available().next()).unwrap_or(InstructionSet::Portable)
        });
        *BEST
    }

    /// Runs an `#[inline(always)]` closure with the best instructions enabled, so that the compiler can
    /// vectorise its plain loops. The results are the same on every machine.
    #[inline(always)]
    pub fn vectorise<R>(body: impl FnOnce() -> R) -> R {
        #[cfg(target_arch = "x86_64")]
        match (Self::best(), Avx512::detect(), Level::new().as_avx2()) {
            (Self::Avx512, Some(isa), _) => return isa.enter(body),
            (Self::Avx2, _, Some(token)) => return fearless_simd::Simd::vectorize(token, body),
            _ => {}
        }
        body()
    }
}

/// Turns `fn kernel<I: Isa>(isa: I, ..)` into `fn name<T: Real>(set: InstructionSet, ..)`.
///
/// The entry points are not generic inside, so the machine code is generated here, once and optimised,
/// rather than in each crate that calls it.
macro_rules! vectorised {
    ($visibility:vis fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $output:ty)? = $kernel:path) => {
        $visibility fn $name<T: $crate::Real>(set: $crate::InstructionSet, $($argument: $type),*) $(-> $output)? {
            use $crate::simd::Portable;
            use $crate::InstructionSet as Set;

            struct Entry;
            impl $crate::simd::PerType for Entry {
                type Of<T: $crate::Real> = fn(Set, $($type),*) $(-> $output)?;
            }
            const SINGLE: <Entry as $crate::simd::PerType>::Of<f32> = {
                type T = f32;
                #[inline(never)]
                #[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(unused_variables))]
                fn single(set: Set, $($argument: $type),*) $(-> $output)? {
                    #[allow(unused_macros)]
                    macro_rules! attempt {
                        ($set:ident, $isa:expr) => {
                            if let (Set::$set, Some(isa)) = (set, $isa) {
                                return $crate::simd::Isa::enter(isa, #[inline(always)] || $kernel(isa, $($argument),*));
                            }
                        };
                    }
                    #[cfg(target_arch = "x86_64")]
                    attempt!(Avx512, $crate::simd::Avx512::detect());
                    #[cfg(target_arch = "x86_64")]
                    attempt!(Avx2, fearless_simd::Level::new().as_avx2().map($crate::simd::Native));
                    #[cfg(target_arch = "aarch64")]
                    attempt!(Neon, fearless_simd::Level::new().as_neon().map($crate::simd::Native));
                    $kernel(Portable::<T>::default(), $($argument),*)
                }
                single
            };
            const DOUBLE: <Entry as $crate::simd::PerType>::Of<f64> = {
                type T = f64;
                #[inline(never)]
                fn double(_: Set, $($argument: $type),*) $(-> $output)? {
                    $kernel(Portable::<T>::default(), $($argument),*)
                }
                double
            };
            T::select_type::<Entry>(SINGLE, DOUBLE)(set, $($argument),*)
        }
    };
}
pub(crate) use vectorised;

use serde::{Deserialize, Serialize};

use crate::simd::{Isa, Lanes, Wide};

/// The function f that a neuron applies to its weighted sum.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ActivationFunction {
    /// The hyperbolic tangent, as in the paper.
    Tanh,
    /// 1 / (1 + e⁻ˢ)
    Sigmoid,
    /// max(s, 0)
    Relu,
    /// s
    Identity,
}

impl ActivationFunction {
    #[inline(always)]
    pub(crate) fn apply<I: Isa, const N: usize>(self, sum: Wide<I, N>) -> Wide<I, N> {
        match self {
            Self::Tanh => sum.tanh(),
            Self::Sigmoid => {
                let half = sum.constant(0.5);
                (sum * half).tanh().mul_add(half, half)
            }
            Self::Relu => sum.constant(0.0).max(sum),
            Self::Identity => sum,
        }
    }

    /// Applies f to each of `sums`. In a loop of its own, f's constants stay in registers.
    #[inline(always)]
    pub(crate) fn apply_in_place<I: Isa>(self, isa: I, sums: &mut [Lanes<I::T>]) {
        if self == Self::Identity {
            return;
        }
        isa.enter_outlined(
            #[inline(always)]
            move || {
                for sum in sums.as_chunks_mut::<1>().0 {
                    self.apply(Wide::load(isa, sum)).store(sum);
                }
            },
        );
    }

    /// `gradient` times f′(s), found from the output y = f(s) so that s need not be kept.
    #[inline(always)]
    pub(crate) fn chain<I: Isa, const N: usize>(self, output: Wide<I, N>, gradient: Wide<I, N>) -> Wide<I, N> {
        let one = output.constant(1.0);
        match self {
            Self::Tanh => gradient * (one - output * output),
            Self::Sigmoid => gradient * output * (one - output),
            Self::Relu => output.where_positive(gradient),
            Self::Identity => gradient,
        }
    }
}

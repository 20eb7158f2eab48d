//! The activation functions, on four values at a time.

use burn_cubecl::cubecl::{self, prelude::*};
use pyranet_kernels::ActivationFunction;

use super::lanes::Lanes;
use crate::layers::MAX_TANH_ARGUMENT;

#[cube]
fn compute_tanh(x: Lanes) -> Lanes {
    let limit = Lanes::new(MAX_TANH_ARGUMENT);
    x.min(limit).max(-limit).tanh()
}

#[cube]
pub(super) fn activate(sum: Lanes, #[comptime] activation: ActivationFunction) -> Lanes {
    let half = Lanes::new(0.5f32);
    match activation {
        ActivationFunction::Tanh => compute_tanh(sum),
        ActivationFunction::Sigmoid => half * compute_tanh(half * sum) + half,
        ActivationFunction::Relu => sum.max(Lanes::new(0.0f32)),
        ActivationFunction::Identity => sum,
    }
}

/// Multiplies `gradient` by f′, which is a function of the neuron's `output`.
#[cube]
pub(super) fn apply_derivative(output: Lanes, gradient: Lanes, #[comptime] activation: ActivationFunction) -> Lanes {
    let zero = Lanes::new(0.0f32);
    let one = Lanes::new(1.0f32);
    match activation {
        ActivationFunction::Tanh => gradient * (one - output * output),
        ActivationFunction::Sigmoid => gradient * output * (one - output),
        ActivationFunction::Relu => select_many(output.greater_than(&zero), gradient, zero),
        ActivationFunction::Identity => gradient,
    }
}

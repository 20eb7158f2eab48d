use burn::nn::Initializer;

const SQRT_3: f64 = 1.732_050_807_568_877_2;

/// The default for PyraNet's layers: uniform in ±1/√(inputs of a neuron), as in Burn's `Linear`.
pub const DEFAULT_WEIGHT_INITIALIZER: Initializer =
    Initializer::KaimingUniform { gain: pyranet_core::INITIAL_WEIGHT_SCALE / SQRT_3, fan_out_only: false };

/// The default for the Neocognitron's templates, which are never negative.
pub const DEFAULT_TEMPLATE_INITIALIZER: Initializer = Initializer::Uniform { min: 0.0, max: 1.0 };

//! The two losses (equations 7 and 10) and their gradients by the outputs.

use burn_cubecl::cubecl::{self, prelude::*};
use pyranet_kernels::OutputEncoding;

use super::layout::Dimensions;
use crate::gpu::{MAX_UNROLL_COUNT, lanes::Lanes};

/// What `output` should be: ±1 for the mean square, and a probability for cross-entropy.
#[cube]
fn get_target(
    labels: Lanes,
    output: usize,
    #[comptime] output_count: usize,
    #[comptime] dimensions: Dimensions,
) -> Lanes {
    let class = output + comptime!(OutputEncoding::new(output_count).get_class(0));
    let smoothing = comptime!(f32::from_bits(dimensions.label_smoothing_bits));
    let low = comptime!(if dimensions.is_cross_entropy { smoothing / output_count as f32 } else { -1.0f32 });
    let high = comptime!(if dimensions.is_cross_entropy { 1.0 - smoothing + low } else { 1.0f32 });
    select_many(labels.equal(&Lanes::new(class as f32)), Lanes::new(high), Lanes::new(low))
}

#[cube]
pub(super) fn find_maximum(values: &[Lanes], start: usize, #[comptime] count: usize) -> Lanes {
    let mut maximum = values[start];
    #[unroll(count <= 2 * MAX_UNROLL_COUNT)]
    for index in 1..count {
        maximum = maximum.max(values[start + index]);
    }
    maximum
}

/// The derivative of one image's loss by `output`. `value` is the output itself for the mean square,
/// and its softmax probability for cross-entropy.
#[cube]
pub(super) fn differentiate_loss(
    value: Lanes,
    labels: Lanes,
    output: usize,
    #[comptime] output_count: usize,
    #[comptime] dimensions: Dimensions,
) -> Lanes {
    let factor = comptime!(if dimensions.is_cross_entropy { 1.0f32 } else { 2.0 / output_count as f32 });
    Lanes::new(factor) * (value - get_target(labels, output, output_count, dimensions))
}

/// Each image's loss, and 1 where it is misclassified.
#[cube]
pub(super) fn score_outputs(
    outputs: &[Lanes],
    start: usize,
    labels: Lanes,
    #[comptime] output_count: usize,
    #[comptime] dimensions: Dimensions,
) -> (Lanes, Lanes) {
    let zero = Lanes::new(0.0f32);
    let one = Lanes::new(1.0f32);
    let maximum = find_maximum(outputs, start, output_count);
    let mut loss = Lanes::new(0.0f32);
    let mut exponential_sum = Lanes::new(0.0f32);
    let mut predicted = Lanes::new(comptime!(output_count as f32));
    #[unroll(output_count <= 2 * MAX_UNROLL_COUNT)]
    for output in 0..output_count {
        let value = outputs[start + output];
        let target = get_target(labels, output, output_count, dimensions);
        if dimensions.is_cross_entropy {
            exponential_sum += (value - maximum).exp();
            loss += target * (maximum - value);
        } else {
            loss += (value - target) * (value - target) * Lanes::new(comptime!(1.0 / output_count as f32));
        }
        predicted = select_many(value.equal(&maximum), predicted.min(Lanes::new(output as f32)), predicted);
    }
    if dimensions.is_cross_entropy {
        loss += exponential_sum.ln();
    }
    if comptime!(OutputEncoding::new(output_count).is_single_output()) {
        predicted = select_many(maximum.greater_than(&zero), one, zero);
    }
    (loss, select_many(predicted.equal(&labels), zero, one))
}

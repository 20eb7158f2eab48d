//! Image normalisation as ONNX operators.

use pyranet_kernels::image::Normalization;

use super::{
    graph::Value,
    proto::{Attribute, FLOAT, INT32},
};

/// Subtracts each image's lowest level, which avoids cancellation in sums over a bright image of low contrast.
pub(crate) fn subtract_minimum(levels: Value<'_>) -> Value<'_> {
    let levels = levels.cast(FLOAT);
    levels - levels.reduce("ReduceMin", &[1], true)
}

/// `levels` is `[batch, pixels]`.
pub(crate) fn normalize(levels: Value<'_>, normalization: Normalization, pixel_count: usize) -> Value<'_> {
    let graph = levels.graph();
    match normalization {
        Normalization::Unit => levels.cast(FLOAT) / graph.float(255.0),
        Normalization::None => levels.cast(FLOAT) / graph.float(127.5) - graph.float(1.0),
        Normalization::Standardize => {
            let levels = subtract_minimum(levels);
            let centred = levels - levels.reduce("ReduceMean", &[1], true);
            centred / ((centred * centred).reduce("ReduceMean", &[1], true).apply("Sqrt") + graph.float(1.0))
        }
        Normalization::Equalize => normalize(equalize(levels, pixel_count), Normalization::None, pixel_count),
    }
}

/// The equalised `levels`, as int32. tract would read a cast to int64 as a symbolic dimension.
fn equalize(levels: Value<'_>, pixel_count: usize) -> Value<'_> {
    let (graph, levels) = (levels.graph(), levels.cast(FLOAT));
    let cdf = compute_histogram(levels, pixel_count).with("CumSum", graph.int(1));
    let [at_darkest, at_pixels] = [levels.reduce("ReduceMin", &[1], true), levels]
        .map(|levels| cdf.op("GatherElements", &[levels.cast(INT32)], [Attribute::int("axis", 1)]));
    let counts = (at_pixels - at_darkest).cast(INT32);
    let span = (graph.float(pixel_count as f64) - at_darkest).with("Max", graph.float(1.0)).cast(INT32);
    // Integer arithmetic, so that halves round up exactly as they do in the kernels.
    (counts * graph.int(510).cast(INT32) + span) / (span + span)
}

/// `[batch, 256]`: the product of the one-hot codes of each level's two hexadecimal digits, which is exact in `f32`.
/// `ScatterElements` would be shorter, but OpenCV's threads race when they add to the same element.
fn compute_histogram(levels: Value<'_>, pixel_count: usize) -> Value<'_> {
    let graph = levels.graph();
    let high_digits = (levels * graph.float(1.0 / 16.0)).apply("Floor");
    let low_digits = levels - high_digits * graph.float(16.0);
    let high_codes = high_digits.reshape(&[1, pixel_count]).with("Equal", graph.floats(&[16, 1], 0..16));
    let low_codes = low_digits.reshape(&[pixel_count, 1]).with("Equal", graph.floats(&[16], 0..16));
    high_codes.cast(FLOAT).with("MatMul", low_codes.cast(FLOAT)).reshape(&[256])
}

//! One image at a time. A tile would leave 63 of 64 lanes unused, so the lanes hold planes instead.

use super::{
    Layer, Network,
    blocks::{arrange_group, spread_planes},
};
use crate::{
    Real,
    image::Affine,
    planes::PlaneExtractor,
    scratch::{Scratch, allocate_zeros},
    simd::{AlignedVectors, Isa, LANES, Lanes, Stored, Wide, vectorised},
};

/// A network with its parameters arranged for the lowest latency on one image.
#[derive(Debug)]
pub struct SingleImage<T: Real> {
    network: Network,
    /// For each layer and each 16 of its planes or neurons: one vector per weight, then one per bias.
    parameters: Vec<AlignedVectors<T>>,
    /// The number of vectors that holds any layer's input or output.
    max_layer_len: usize,
}

/// How a layer maps to lanes. A unit is a plane of a pyramidal layer, or a neuron of a dense one.
struct LaneShape {
    units: usize,
    unit_weights: usize,
    unit_biases: usize,
}

fn get_lane_shape(layer: &Layer) -> LaneShape {
    match layer {
        Layer::Pyramidal(layer) => LaneShape {
            units: layer.planes,
            unit_weights: layer.count_plane_weights(),
            unit_biases: layer.output.area(),
        },
        Layer::Dense(layer) => LaneShape { units: layer.outputs, unit_weights: layer.inputs, unit_biases: 1 },
    }
}

impl<T: Real> SingleImage<T> {
    /// Rearranges the flat `parameters` of `network`.
    pub fn new(network: &Network, parameters: &[T]) -> Self {
        let mut max_layer_len = 0;
        let arrange = |(layer, (weights, biases)): (&Layer, (&[T], &[T]))| {
            let LaneShape { units, unit_weights, unit_biases } = get_lane_shape(layer);
            max_layer_len = max_layer_len
                .max(units.div_ceil(LANES) * unit_biases)
                .max(layer.inputs().div_ceil(LANES))
                .max(network.extractor.as_ref().map_or(0, |extractor| extractor.get_grid().area()))
                .max(layer.scratch_len());
            let mut arranged = allocate_zeros(units.div_ceil(LANES) * (unit_weights + unit_biases));
            for (index, group) in arranged.chunks_exact_mut(unit_weights + unit_biases).enumerate() {
                let group_units = index * LANES..units.min((index + 1) * LANES);
                if let Layer::Pyramidal(layer) = layer {
                    let weights = &weights[group_units.start * unit_weights..group_units.end * unit_weights];
                    let biases = &biases[group_units.start * unit_biases..group_units.end * unit_biases];
                    arrange_group(network.instructions, layer, weights, biases, group);
                    continue;
                }
                for (lanes, row) in group.iter_mut().zip(weights.chunks_exact(units).chain([biases])) {
                    lanes[..group_units.len()].copy_from_slice(&row[group_units.clone()]);
                }
            }
            arranged
        };
        let parameters = network.split(parameters).map(arrange).collect();
        Self { network: network.clone(), parameters, max_layer_len }
    }

    /// The outputs for one normalised image, followed by its [summary](Network::count_summary_values). A network with
    /// input planes ignores `affine`. Panics if the image does not have the input size.
    pub fn predict(&self, levels: &[u8], affine: Affine) -> Vec<T> {
        let Some(extractor) = &self.network.extractor else {
            assert_eq!(levels.len(), self.network.input().area(), "wrong image size");
            return predict(self.network.instructions, self, levels, affine, &[]);
        };
        let mut planes = Scratch::new(extractor.get_image_stride());
        extractor.write_planes(self.network.instructions, levels, &mut planes);
        predict(self.network.instructions, self, &[], affine, &planes)
    }
}

vectorised!(fn predict(model: &SingleImage<T>, levels: &[u8], affine: Affine, planes: &[Lanes<T>]) -> Vec<T> = predict_with);

#[inline(always)]
fn predict_with<I: Isa>(
    isa: I,
    model: &SingleImage<I::T>,
    levels: &[u8],
    affine: Affine,
    planes: &[Lanes<I::T>],
) -> Vec<I::T> {
    let mut memory = Scratch::new(3 * model.max_layer_len);
    let (mut input, rest) = memory.as_chunks_mut::<1>().0.split_at_mut(model.max_layer_len);
    let (mut output, scratch) = rest.split_at_mut(model.max_layer_len);
    let (scale, offset) = (I::T::of(affine.scale.into()), I::T::of(affine.offset.into()));
    for (value, &level) in flatten_vectors(input).iter_mut().zip(levels) {
        *value = I::T::of(level.into()) * scale + offset;
    }

    let (layers, mut summary) = (&model.network.layers, Vec::new());
    let extractor = model.network.extractor.as_ref();
    for (depth, (layer, parameters)) in layers.iter().zip(&model.parameters).enumerate() {
        let LaneShape { units, unit_weights: weights, unit_biases: biases } = get_lane_shape(layer);
        for (group, parameters) in parameters.as_chunks().0.chunks_exact(weights + biases).enumerate() {
            let (parameters, outputs) =
                ([&parameters[..weights], &parameters[weights..]], &mut output[group * biases..][..biases]);
            match (layer, extractor) {
                (Layer::Pyramidal(layer), Some(extractor)) if layer.shared_input => {
                    sum_planes(isa, extractor, planes.as_flattened(), parameters[0], input);
                    let (sums, one) = (&input[..layer.input.area()], Wide::zero(isa).constant(1.0));
                    layer.forward_planes(
                        isa,
                        parameters[1],
                        #[inline(always)]
                        move |position| (Wide::load(isa, &sums[position]), one),
                        outputs,
                        scratch,
                    );
                }
                (Layer::Pyramidal(layer), None) if layer.shared_input => {
                    let image = &flatten_vectors(input)[..weights];
                    layer.forward_planes(
                        isa,
                        parameters[1],
                        #[inline(always)]
                        move |position| (Wide::splat(isa, image[position]), Wide::load(isa, &parameters[0][position])),
                        outputs,
                        scratch,
                    );
                }
                (Layer::Pyramidal(layer), _) => {
                    let mut start = group * weights;
                    if let Some(extractor) = extractor.filter(|_| depth == 0) {
                        spread_planes(isa, extractor, planes, group, (input.as_flattened_mut(), 1));
                        start = 0;
                    }
                    let values = &input[start..][..weights];
                    layer.forward_planes(
                        isa,
                        parameters[1],
                        #[inline(always)]
                        move |position| (Wide::load(isa, &values[position]), Wide::load(isa, &parameters[0][position])),
                        outputs,
                        scratch,
                    );
                }
                (Layer::Dense(layer), _) => {
                    let sum = weighted_sum(isa, parameters[0], &flatten_vectors(input)[..weights])
                        + Wide::load(isa, &parameters[1][0]);
                    layer.activation.apply(sum).store(&mut outputs[0]);
                }
            }
        }
        if let (Layer::Pyramidal(pyramidal), Some(Layer::Dense(_))) = (layer, layers.get(depth + 1)) {
            if let Some(extractor) = extractor {
                extractor.summarize(isa, planes, &mut summary);
                pyramidal.append_plane_means(isa, output.as_flattened(), 1, &mut summary);
            }
            // Equation 5: by plane, row and column.
            for (plane, values) in flatten_vectors(input).chunks_exact_mut(biases).take(units).enumerate() {
                for (value, [lanes]) in values.iter_mut().zip(&output[plane / LANES * biases..]) {
                    *value = lanes[plane % LANES];
                }
            }
        } else {
            std::mem::swap(&mut input, &mut output);
        }
    }
    [&flatten_vectors(input)[..model.network.outputs()], &summary].concat()
}

#[inline(always)]
fn flatten_vectors<T>(vectors: &mut [Stored<T, 1>]) -> &mut [T] {
    vectors.as_flattened_mut().as_flattened_mut()
}

/// Each position's weighted sum of the input planes. `weights` is `[position][plane]`.
#[inline(always)]
fn sum_planes<I: Isa>(
    isa: I,
    extractor: &PlaneExtractor,
    planes: &[I::T],
    weights: &[Stored<I::T, 1>],
    sums: &mut [Stored<I::T, 1>],
) {
    const COLUMNS: usize = 4;
    let (width, plane_count) = (extractor.get_grid().width, extractor.get_planes().count_planes());
    let (row_stride, plane_stride) = (extractor.get_row_stride() * LANES, extractor.get_plane_stride() * LANES);
    for (row, weights) in weights.chunks_exact(width * plane_count).enumerate() {
        // Several columns at once give independent sums. The last is repeated where the row ends.
        for first in (0..width).step_by(COLUMNS) {
            let columns: [_; COLUMNS] = std::array::from_fn(|offset| (first + offset).min(width - 1));
            let column_weights = columns.map(|column| &weights[column * plane_count..][..plane_count]);
            let mut totals = [Wide::zero(isa); COLUMNS];
            for plane in 0..plane_count {
                let values = &planes[plane * plane_stride + row * row_stride + first..][..COLUMNS];
                for ((total, weights), &value) in totals.iter_mut().zip(&column_weights).zip(values) {
                    *total = Wide::load(isa, &weights[plane]).mul_add(Wide::splat(isa, value), *total);
                }
            }
            for (total, stored) in totals.iter().zip(&mut sums[row * width + first..(row + 1) * width]) {
                total.store(stored);
            }
        }
    }
}

/// Four accumulators hide the latency of the multiply-add.
#[inline(always)]
fn weighted_sum<I: Isa>(isa: I, weights: &[Stored<I::T, 1>], values: &[I::T]) -> Wide<I, 1> {
    let mut sums = [Wide::zero(isa); 4];
    let ((weights, last_weights), (values, last_values)) = (weights.as_chunks::<4>(), values.as_chunks::<4>());
    for (weights, values) in weights.iter().zip(values) {
        for (sum, (weight, &value)) in sums.iter_mut().zip(weights.iter().zip(values)) {
            *sum = Wide::load(isa, weight).mul_add(Wide::splat(isa, value), *sum);
        }
    }
    for (weight, &value) in last_weights.iter().zip(last_values) {
        sums[0] = Wide::load(isa, weight).mul_add(Wide::splat(isa, value), sums[0]);
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

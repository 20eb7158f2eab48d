//! One block's way through a whole network, forward and backward.

use super::{
    arrangement::spread_planes,
    pyramidal::{Block, PlaneView, as_blocks, backward_biases},
};
use crate::{
    ActivationFunction, InstructionSet, Loss, Real, Score,
    layout::transpose_group,
    loss::Targets,
    planes::PlaneExtractor,
    pyranet::{Dense, Layer, Network, Pyramidal},
    scratch::Scratch,
    simd::{Isa, LANES, Lanes, Wide, vectorised},
};

type WeightsAndBiases<'a, T> = (&'a [T], &'a [T]);

/// A network's layers with their parameters, as the block kernels read them.
pub(super) struct ArrangedNetwork<'a, T: Real> {
    extractor: &'a PlaneExtractor,
    pyramid: Vec<(Pyramidal, Scratch<T>)>,
    dense: Vec<(Dense, WeightsAndBiases<'a, T>)>,
    instructions: InstructionSet,
}

impl<'a, T: Real> ArrangedNetwork<'a, T> {
    /// The first `layer_count` layers, which must include the pyramidal ones.
    pub fn new(network: &'a Network, extractor: &'a PlaneExtractor, parameters: &'a [T], layer_count: usize) -> Self {
        assert_eq!(parameters.len(), network.parameters(), "wrong number of parameters");
        let (mut pyramid, mut dense, instructions) = (Vec::new(), Vec::new(), network.instructions);
        for (layer, tensors) in network.split(parameters).take(layer_count) {
            match *layer {
                Layer::Pyramidal(layer) => pyramid.push((layer, layer.arrange(instructions, tensors))),
                Layer::Dense(layer) => dense.push((layer, tensors)),
            }
        }
        Self { extractor, pyramid, dense, instructions }
    }

    fn get_top_layer(&self) -> &Pyramidal {
        &self.pyramid[self.pyramid.len() - 1].0
    }
}

/// Which of the last pyramidal layer's outputs each image keeps, as 0 or 1, and the factor on those.
pub(super) struct DropoutMask {
    pub is_kept: Vec<Lanes<u8>>,
    pub scale: f64,
}

/// The label and the weight of the image in each lane, and how they are scored.
pub(super) struct BlockTargets<T> {
    pub labels: Lanes<T>,
    /// Zero in unused lanes.
    pub weights: Lanes<T>,
    pub loss: Loss,
    pub label_smoothing: f64,
}

/// The memory for one block.
pub(super) struct BlockPass<'a, T: Real> {
    network: &'a ArrangedNetwork<'a, T>,
    /// Each image's input planes.
    planes: Scratch<T>,
    /// The input of each pyramidal layer and the output of the last, as `[group][position][image]`. The first is
    /// empty if its layer sums the planes.
    pyramid_values: Vec<Scratch<T>>,
    /// The input of each dense layer and the output of the last, as `[neuron]`.
    dense_values: Vec<Scratch<T>>,
    pub dropout: Option<DropoutMask>,
}

impl<'a, T: Real> BlockPass<'a, T> {
    pub fn new(network: &'a ArrangedNetwork<'a, T>) -> Self {
        let (first, top) = (&network.pyramid[0].0, network.get_top_layer());
        let first_area = if first.shared_input { 0 } else { first.input.area() };
        let areas = [first_area].into_iter().chain(network.pyramid.iter().map(|(layer, _)| layer.output.area()));
        let feature_count = top.planes * top.output.area();
        let lengths = [feature_count].into_iter().chain(network.dense.iter().map(|(layer, _)| layer.outputs));
        Self {
            network,
            planes: Scratch::new(LANES * network.extractor.get_image_stride()),
            pyramid_values: areas.map(|area| Scratch::new(first.count_groups() * area * LANES)).collect(),
            dense_values: lengths.map(Scratch::new).collect(),
            dropout: None,
        }
    }

    /// Computes the planes of the image in `lane`.
    pub fn set_image(&mut self, lane: usize, pixels: &[u8]) {
        let (extractor, stride) = (self.network.extractor, self.network.extractor.get_image_stride());
        extractor.write_planes(self.network.instructions, pixels, &mut self.planes[lane * stride..][..stride]);
    }

    /// Runs the images that were set in the first `image_count` lanes.
    pub fn forward(&mut self, image_count: usize) {
        self.planes[image_count * self.network.extractor.get_image_stride()..].fill(Lanes::default());
        forward(self.network.instructions, self);
    }

    /// Appends the last layer's outputs for the image in `lane`.
    pub fn append_outputs(&self, lane: usize, outputs: &mut Vec<T>) {
        outputs.extend(self.dense_values[self.dense_values.len() - 1].iter().map(|values| values[lane]));
    }

    /// Appends the summary of the image in `lane`: see [`Network::count_summary_values`].
    pub fn append_summary(&self, lane: usize, summary: &mut Vec<T>) {
        append_summary(self.network.instructions, self, lane, summary);
    }

    /// Scores the outputs and, if there is a `gradient` in the arranged order, sets it or, if `accumulates`, adds to it.
    pub fn score(&mut self, targets: &BlockTargets<T>, gradient: Option<&mut [Lanes<T>]>, accumulates: bool) -> Score {
        let score = score(self.network.instructions, self, targets);
        if let Some(gradient) = gradient {
            backward(self.network.instructions, self, gradient, accumulates);
        }
        score
    }
}

fn view_planes<'a, T>(extractor: &PlaneExtractor, planes: &'a [Lanes<T>]) -> PlaneView<'a, T> {
    PlaneView {
        values: planes.as_flattened(),
        image_stride: extractor.get_image_stride() * LANES,
        plane_stride: extractor.get_plane_stride() * LANES,
        row_stride: extractor.get_row_stride() * LANES,
    }
}

fn get_group<T>(values: &mut [Lanes<T>], group: usize, area: usize) -> &mut [Block<T>] {
    &mut as_blocks(values)[group * area..][..area]
}

#[inline(always)]
fn apply_dropout<I: Isa>(isa: I, dropout: Option<&DropoutMask>, values: &mut [Lanes<I::T>]) {
    let Some(DropoutMask { is_kept, scale }) = dropout else { return };
    for (value, is_kept) in values.iter_mut().zip(is_kept) {
        *value = isa.lanes(isa.load(value) * isa.load_bytes(is_kept) * isa.constant(*scale));
    }
}

/// Equation 5: moves one group's `blocks` to `neurons`, which are by plane and position, with an image in each lane.
#[inline(always)]
pub(super) fn flatten_group<I: Isa>(isa: I, blocks: &[Block<I::T>], neurons: &mut [Lanes<I::T>]) {
    let plane_count = neurons.len() / blocks.len();
    for (position, block) in blocks.iter().enumerate() {
        transpose_group(isa, (block.as_flattened(), LANES), plane_count, (&mut neurons[position..], blocks.len()));
    }
}

/// Replaces one group's `outputs` with their sensitivities, given a `gradient` in the order of [`flatten_group`].
#[inline(always)]
pub(super) fn chain_group<I: Isa>(
    isa: I,
    activation: ActivationFunction,
    gradient: &[Lanes<I::T>],
    outputs: &mut [Block<I::T>],
) {
    let (area, mut by_image) = (outputs.len(), Scratch::new(LANES));
    for (position, block) in outputs.iter_mut().enumerate() {
        transpose_group(isa, (gradient[position..].as_flattened(), area * LANES), LANES, (&mut by_image, 1));
        chain_all(isa, activation, &by_image, block);
    }
}

#[inline(always)]
fn chain_all<I: Isa>(isa: I, activation: ActivationFunction, gradient: &[Lanes<I::T>], outputs: &mut [Lanes<I::T>]) {
    for (output, gradient) in outputs.as_chunks_mut::<1>().0.iter_mut().zip(gradient.as_chunks().0) {
        activation.chain(Wide::load(isa, output), Wide::load(isa, gradient)).store(output);
    }
}

vectorised!(fn forward(pass: &mut BlockPass<'_, T>) = forward_with);
vectorised!(fn append_summary(pass: &BlockPass<'_, T>, lane: usize, summary: &mut Vec<T>) = append_summary_with);
vectorised!(fn score(pass: &mut BlockPass<'_, T>, targets: &BlockTargets<T>) -> Score = score_with);
vectorised!(fn backward(pass: &mut BlockPass<'_, T>, gradient: &mut [Lanes<T>], accumulates: bool) = backward_with);

#[inline(always)]
fn forward_with<I: Isa>(isa: I, pass: &mut BlockPass<'_, I::T>) {
    let ArrangedNetwork { extractor, pyramid, dense, .. } = pass.network;
    let top_area = pass.network.get_top_layer().output.area();
    for (group, features) in pass.dense_values[0].chunks_mut(LANES * top_area).enumerate() {
        for (depth, (layer, vectors)) in pyramid.iter().enumerate() {
            let parameters = layer.get_group_ranges(group).map(|range| &vectors[range]);
            let (below, above) = pass.pyramid_values.split_at_mut(depth + 1);
            let outputs = get_group(&mut above[0], group, layer.output.area());
            if layer.shared_input {
                layer.forward_summing(isa, parameters, view_planes(extractor, &pass.planes), outputs);
                continue;
            }
            let input = get_group(&mut below[depth], group, layer.input.area());
            if depth == 0 {
                for (lane, planes) in pass.planes.chunks_exact(extractor.get_image_stride()).enumerate() {
                    spread_planes(isa, extractor, planes, group, (&mut input.as_flattened_mut()[lane..], LANES));
                }
            }
            layer.forward_block(isa, parameters, input, outputs);
        }
        flatten_group(isa, get_group(&mut pass.pyramid_values[pyramid.len()], group, top_area), features);
    }
    apply_dropout(isa, pass.dropout.as_ref(), &mut pass.dense_values[0]);
    for (depth, (layer, parameters)) in dense.iter().enumerate() {
        let (below, above) = pass.dense_values.split_at_mut(depth + 1);
        layer.forward_block(isa, *parameters, &below[depth], &mut above[0]);
    }
}

#[inline(always)]
fn append_summary_with<I: Isa>(isa: I, pass: &BlockPass<'_, I::T>, lane: usize, summary: &mut Vec<I::T>) {
    let (extractor, top) = (pass.network.extractor, pass.network.get_top_layer());
    extractor.summarize(isa, &pass.planes[lane * extractor.get_image_stride()..], summary);
    top.append_plane_means(isa, &pass.pyramid_values[pass.network.pyramid.len()][lane..], LANES, summary);
}

#[inline(always)]
fn score_with<I: Isa>(isa: I, pass: &mut BlockPass<'_, I::T>, targets: &BlockTargets<I::T>) -> Score {
    let depth = pass.network.dense.len();
    let targets = Targets::<I, 1> {
        isa,
        loss: targets.loss,
        label_smoothing: targets.label_smoothing,
        activation: pass.network.dense[depth - 1].0.activation,
        label: Wide::repeat(isa, &targets.labels),
        weight: Wide::repeat(isa, &targets.weights),
    };
    targets.score(pass.dense_values[depth].as_chunks_mut().0)
}

/// Each layer's outputs are replaced with its sensitivities, from the top down.
#[inline(always)]
fn backward_with<I: Isa>(isa: I, pass: &mut BlockPass<'_, I::T>, mut gradient: &mut [Lanes<I::T>], accumulates: bool) {
    let ArrangedNetwork { extractor, pyramid, dense, .. } = pass.network;
    let top = pass.network.get_top_layer();
    for (depth, (layer, (weights, _))) in dense.iter().enumerate().rev() {
        let (rest, own) = gradient.split_at_mut(gradient.len() - Layer::Dense(*layer).count_arranged_vectors());
        gradient = rest;
        let (below, above) = pass.dense_values.split_at_mut(depth + 1);
        let mut input_gradient = Scratch::new(layer.inputs);
        layer.backward_block(isa, weights, (&below[depth], &mut input_gradient), &above[0], (own, accumulates));
        if depth > 0 {
            chain_all(isa, dense[depth - 1].0.activation, &input_gradient, &mut below[depth]);
            continue;
        }
        apply_dropout(isa, pass.dropout.as_ref(), &mut input_gradient);
        for (group, input_gradient) in input_gradient.chunks(LANES * top.output.area()).enumerate() {
            let outputs = get_group(&mut pass.pyramid_values[pyramid.len()], group, top.output.area());
            chain_group(isa, top.activation, input_gradient, outputs);
        }
    }
    // The forward pass ended with the last group, which is still in the cache.
    for group in (0..top.count_groups()).rev() {
        let mut layer_start = gradient.len();
        for (depth, (layer, vectors)) in pyramid.iter().enumerate().rev() {
            layer_start -= vectors.len();
            let (own, [weights, biases]) = (&mut gradient[layer_start..], layer.get_group_ranges(group));
            let (below, above) = pass.pyramid_values.split_at_mut(depth + 1);
            let sensitivities = get_group(&mut above[0], group, layer.output.area());
            backward_biases(isa, sensitivities, (&mut own[biases], accumulates));
            let weight_gradient = (&mut own[weights.clone()], accumulates);
            if layer.shared_input {
                layer.backward_summing(isa, view_planes(extractor, &pass.planes), sensitivities, weight_gradient);
            } else {
                let activation = pyramid[depth.saturating_sub(1)].0.activation;
                let input = (get_group(&mut below[depth], group, layer.input.area()), activation);
                layer.backward_block(isa, &vectors[weights], input, sensitivities, weight_gradient);
            }
        }
    }
}

//! The S- and C-layers on row-major tensors: the kernels for one image between two transpositions.

use super::{CCells, Map, SCells, Stimulus, Templates, s_backward::MAX_BUFFERED_IMAGE_COUNT};
use crate::{BatchLayer, Gradients, InstructionSet, Operands, Real, parallel};

fn read_map<T: Real>(tensor: &[T], image: usize, planes: usize, positions: usize) -> Map<T> {
    Map::from_planes(&tensor[image * planes * positions..][..planes * positions], positions)
}

impl BatchLayer for SCells {
    fn forward<T: Real>(&self, operands: Operands<'_, T>) -> Vec<T> {
        let templates = Templates::new(self, operands.weights, operands.extra);
        let positions = self.window.input.area();
        let mut output = vec![T::default(); operands.input.len() / self.input_planes * templates.planes];
        parallel::for_each(output.chunks_mut(templates.planes * positions).enumerate(), |(image, output)| {
            let input = read_map(operands.input, image, self.input_planes, positions);
            templates.respond(&Stimulus::new(self, input)).write_planes(output);
        });
        output
    }

    fn backward<T: Real>(
        &self,
        operands: Operands<'_, T>,
        output: &[T],
        gradient: &[T],
        needs_input_gradient: bool,
    ) -> Gradients<T> {
        let templates = Templates::new(self, operands.weights, operands.extra);
        let positions = self.window.input.area();
        let per_image = self.input_planes * positions;
        let mut input = vec![T::default(); if needs_input_gradient { operands.input.len() } else { 0 }];
        let mut parameters = vec![T::default(); operands.weights.len()];
        let (count, mut input_gradients) = (operands.input.len() / per_image, input.chunks_mut(per_image));
        for first in (0..count).step_by(MAX_BUFFERED_IMAGE_COUNT) {
            let images: Vec<_> = (first..count.min(first + MAX_BUFFERED_IMAGE_COUNT))
                .map(|image| (image, input_gradients.next()))
                .collect();
            let compute_contribution = |(image, input_gradient): (usize, Option<&mut [T]>)| {
                let stimulus = Stimulus::new(self, read_map(operands.input, image, self.input_planes, positions));
                let [output, gradient] =
                    [output, gradient].map(|tensor| read_map(tensor, image, templates.planes, positions));
                let (contribution, map) = templates.backward(&stimulus, &output, &gradient, needs_input_gradient);
                if let (Some(map), Some(input_gradient)) = (map, input_gradient) {
                    map.write_planes(input_gradient);
                }
                contribution
            };
            templates.add_weight_gradient(
                operands.weights,
                &parallel::map(images.into_iter(), compute_contribution),
                &mut parameters,
            );
        }
        Gradients { input, parameters }
    }
}

/// A C-layer processes planes independently, so a chunk can span several images.
const PLANES_PER_CHUNK: usize = 64;

impl BatchLayer for CCells {
    fn forward<T: Real>(&self, operands: Operands<'_, T>) -> Vec<T> {
        let (from, to) = (self.window.input.area(), self.window.output.area());
        let mut output = vec![T::default(); operands.input.len() / from * to];
        parallel::for_each(
            operands.input.chunks(PLANES_PER_CHUNK * from).zip(output.chunks_mut(PLANES_PER_CHUNK * to)),
            |(input, output)| {
                self.forward_map(InstructionSet::best(), &Map::from_planes(input, from)).write_planes(output);
            },
        );
        output
    }

    fn backward<T: Real>(&self, operands: Operands<'_, T>, output: &[T], gradient: &[T], _: bool) -> Gradients<T> {
        let (from, to) = (self.window.input.area(), self.window.output.area());
        let mut input = vec![T::default(); operands.input.len()];
        let inputs = input.chunks_mut(PLANES_PER_CHUNK * from).zip(operands.input.chunks(PLANES_PER_CHUNK * from));
        let outputs = output.chunks(PLANES_PER_CHUNK * to).zip(gradient.chunks(PLANES_PER_CHUNK * to));
        parallel::for_each(inputs.zip(outputs), |((input_gradient, input), (output, gradient))| {
            let [output, gradient] = [output, gradient].map(|planes| Map::from_planes(planes, to));
            self.backward_map(InstructionSet::best(), &Map::from_planes(input, from), &output, &gradient)
                .write_planes(input_gradient);
        });
        Gradients { input, parameters: Vec::new() }
    }
}

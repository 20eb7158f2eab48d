//! Training and prediction over many blocks.

use super::{
    arrangement::collect_gradient,
    pass::{ArrangedNetwork, BlockPass, BlockTargets, DropoutMask},
};
use crate::{
    Loss, Real, Score,
    image::{AugmentedSample, Examples},
    parallel::{self, Chunks},
    planes::PlaneExtractor,
    pyranet::{Layer, Network},
    scratch::Scratch,
    simd::{LANES, Lanes},
};

/// The blocks in one parallel job of a prediction.
const BLOCKS_PER_JOB: usize = 2;

/// Zeroes a random share of the last pyramidal layer's outputs, and scales the others to preserve their mean.
#[derive(Debug, Clone, Copy)]
pub struct Dropout {
    /// The share that is zeroed, from 0 to below 1.
    pub rate: f64,
    /// Sets `is_kept[neuron][lane]` to 0 or 1, for the sample with the dropout key `keys[lane]`.
    pub write_mask: fn(keys: &[u32; LANES], rate: f64, is_kept: &mut [[u8; LANES]]),
}

/// What a training step adds to the plain loss. The default is nothing.
#[derive(Debug, Clone, Copy, Default)]
pub struct Regularization {
    /// The share of a cross-entropy target that is spread over all classes.
    pub label_smoothing: f64,
    /// `None` keeps every neuron.
    pub dropout: Option<Dropout>,
}

/// A [`Network`] that reads input planes.
#[derive(Debug, Clone, Copy)]
pub struct BlockNetwork<'a> {
    network: &'a Network,
    extractor: &'a PlaneExtractor,
}

impl Network {
    /// The kernels for this network if it reads input planes. The tile kernels take the others.
    pub fn as_block_network(&self) -> Option<BlockNetwork<'_>> {
        self.extractor.as_ref().map(|extractor| BlockNetwork { network: self, extractor })
    }
}

impl BlockNetwork<'_> {
    /// The loss on `samples` of `examples`. Also writes its gradient to `gradient`, if that is given.
    ///
    /// Panics if `parameters`, `gradient` or the images do not have this network's sizes.
    pub fn evaluate<T: Real>(
        &self,
        parameters: &[T],
        (examples, samples): (&Examples, &[AugmentedSample]),
        loss: Loss,
        regularization: Regularization,
        gradient: Option<&mut [T]>,
    ) -> Score {
        let layers = self.network.layers();
        let arranged = ArrangedNetwork::new(self.network, self.extractor, parameters, layers.len());
        let chunks = self.split_into_chunks(samples.len());
        let partial_length = if gradient.is_some() { self.count_arranged_vectors() } else { 0 };
        let mut partials: Vec<_> = chunks.iter().map(|_| Scratch::<T>::new(partial_length)).collect();
        let scores = parallel::map(chunks.iter().zip(&mut partials), |(blocks, partial)| {
            let (mut pass, mut score) = (BlockPass::new(&arranged), Score::default());
            let mut pixels = vec![0; examples.images().count_image_bytes()];
            for (index, block) in samples.chunks(LANES).skip(blocks.start).take(blocks.len()).enumerate() {
                let (labels, weights) = (Lanes::default(), Lanes::default());
                let mut targets =
                    BlockTargets { labels, weights, loss, label_smoothing: regularization.label_smoothing };
                for (lane, &sample) in block.iter().enumerate() {
                    examples.write_sample(sample, &mut pixels);
                    pass.set_image(lane, &pixels);
                    targets.labels[lane] = T::of(examples.labels()[sample.index] as f64);
                    targets.weights[lane] = T::of(examples.weight(sample.index) / samples.len() as f64);
                }
                pass.dropout = regularization.dropout.map(|dropout| self.create_mask(dropout, block));
                pass.forward(block.len());
                score = score + pass.score(&targets, (partial_length > 0).then_some(&mut partial[..]), index > 0);
            }
            score
        });
        if let Some(gradient) = gradient {
            collect_gradient(self.network.instructions, layers, &partials, gradient);
        }
        scores.into_iter().fold(Score::default(), |sum, score| sum + score)
    }

    fn count_arranged_vectors(&self) -> usize {
        self.network.layers().iter().map(Layer::count_arranged_vectors).sum()
    }

    fn split_into_chunks(&self, image_count: usize) -> Chunks {
        Chunks::new(image_count.div_ceil(LANES), 1, self.count_arranged_vectors() * LANES)
    }

    fn create_mask(&self, dropout: Dropout, block: &[AugmentedSample]) -> DropoutMask {
        let keys = std::array::from_fn(|lane| block.get(lane).map_or(0, |sample| sample.dropout_key));
        let mut is_kept = vec![Lanes::default(); Layer::Pyramidal(self.network.get_top_layer()).outputs()];
        (dropout.write_mask)(&keys, dropout.rate, &mut is_kept);
        DropoutMask { is_kept, scale: 1.0 / (1.0 - dropout.rate) }
    }

    /// For each of the whole images in `pixels`, its outputs and then its [summary](Network::count_summary_values).
    pub fn predict<T: Real>(&self, parameters: &[T], pixels: &[u8]) -> Vec<T> {
        self.map_images(parameters, pixels, self.network.layers().len(), |pass, lane, values| {
            pass.append_outputs(lane, values);
            pass.append_summary(lane, values);
        })
    }

    /// For each image, the input of the dense layer at `layer_index`. Panics if that is a pyramidal layer.
    pub fn compute_features<T: Real>(&self, parameters: &[T], pixels: &[u8], layer_index: usize) -> Vec<T> {
        assert!(matches!(self.network.layers()[layer_index], Layer::Dense(_)), "layer {layer_index} is not dense");
        self.map_images(parameters, pixels, layer_index, |pass, lane, values| pass.append_outputs(lane, values))
    }

    fn map_images<T: Real>(
        &self,
        parameters: &[T],
        pixels: &[u8],
        layer_count: usize,
        append_values: impl Fn(&BlockPass<'_, T>, usize, &mut Vec<T>) + Sync,
    ) -> Vec<T> {
        let arranged = ArrangedNetwork::new(self.network, self.extractor, parameters, layer_count);
        let image_length = self.extractor.count_image_bytes();
        let parts = parallel::map(pixels.chunks(BLOCKS_PER_JOB * LANES * image_length), |pixels| {
            let (mut pass, mut values) = (BlockPass::new(&arranged), Vec::new());
            for block in pixels.chunks(LANES * image_length) {
                let images = block.chunks_exact(image_length);
                let image_count = images.len();
                images.enumerate().for_each(|(lane, image)| pass.set_image(lane, image));
                pass.forward(image_count);
                (0..image_count).for_each(|lane| append_values(&pass, lane, &mut values));
            }
            values
        });
        parts.concat()
    }

    /// The working memory of an `f32` pass over `image_count` images on the current pool, without the parameters.
    pub fn estimate_pass_bytes(&self, image_count: usize) -> usize {
        let top = self.network.get_top_layer();
        let count_vectors = |layer: &Layer| match layer {
            Layer::Pyramidal(layer) => top.count_groups() * LANES * (layer.input.area() + layer.output.area()),
            Layer::Dense(layer) => 2 * layer.inputs + layer.outputs,
        };
        let vector_count =
            self.network.layers().iter().map(count_vectors).sum::<usize>() + LANES * self.extractor.get_image_stride();
        let thread_count = image_count.div_ceil(LANES).min(parallel::get_thread_count());
        (vector_count * thread_count + self.count_arranged_vectors()) * size_of::<Lanes<f32>>()
    }
}

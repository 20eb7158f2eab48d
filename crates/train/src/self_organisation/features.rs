//! The output of the finished stages, which is the input of the stage that is learning.

use burn::tensor::Device;
use pyranet_kernels::{
    image::{Images, Normalization},
    neocognitron::{Layout, Map, Network, SCells, Stimulus},
};
use pyranet_models::{Engine, Neocognitron, flat, image_tensor};
use rayon::prelude::*;

/// The images whose responses to the existing planes are computed in parallel, before they are presented in sequence.
pub(super) const BLOCK_SIZE: usize = 16;

enum LowerStages {
    Fused(Box<Network<f32>>),
    Burn(Box<Neocognitron>, Device),
}

/// Recomputes the input for each block of images, so memory does not grow with the data.
pub(super) struct Features<'a> {
    lower_stages: LowerStages,
    cells: SCells,
    images: &'a Images,
}

impl<'a> Features<'a> {
    pub fn new(engine: &Engine, finished: Layout, parameters: &[f32], cells: &SCells, images: &'a Images) -> Self {
        let lower_stages = match engine.get_module_settings() {
            None => LowerStages::Fused(Network::new(&finished, parameters).into()),
            Some((device, mode)) => LowerStages::Burn(
                flat::with_parameters(Neocognitron::new(finished, &device).with_mode(mode), parameters).into(),
                device,
            ),
        };
        Self { lower_stages, cells: cells.clone(), images }
    }

    /// Each image's stimulus, with the result of `analyse` on it.
    pub fn compute_stimuli<R: Send>(
        &self,
        block: &[usize],
        analyse: impl Fn(&Stimulus<f32>) -> R + Sync,
    ) -> Vec<(Stimulus<f32>, R)> {
        let (cells, images) = (&self.cells, self.images);
        let prepare = |input| {
            let stimulus = Stimulus::new(cells, input);
            let analysis = analyse(&stimulus);
            (stimulus, analysis)
        };
        match &self.lower_stages {
            LowerStages::Fused(network) => {
                block.par_iter().map(|&image| prepare(network.last_layer(images.get(image)))).collect()
            }
            LowerStages::Burn(network, device) => {
                let input = image_tensor(images.select(block).pixels(), images.size(), Normalization::Unit, device);
                let (values, positions): (Vec<f32>, _) =
                    (flat::to_vec(network.run_layers(input, |_| ())), cells.window.input.area());
                values
                    .par_chunks(cells.input_planes * positions)
                    .map(|planes| prepare(Map::from_planes(planes, positions)))
                    .collect()
            }
        }
    }
}

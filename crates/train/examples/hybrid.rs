//! A stock Burn convolution, then a pyramidal layer and a Neocognitron stage, in one module. It trains
//! first with Burn's Adam and then with this crate's RPROP.
//!
//! `cargo run --release -p pyranet-train --example hybrid`

use burn::{
    module::Module,
    nn::{
        Linear, LinearConfig,
        conv::{Conv2d, Conv2dConfig},
        loss::CrossEntropyLossConfig,
    },
    optim::{AdamConfig, GradientsParams},
    tensor::{Device, Int, Tensor},
};
use pyranet_models::{
    ActivationFunction, ImageNetwork, Images, Loss, Normalization, ShapeError, Size, flat, image_tensor,
    layers::{CLayer, CLayerConfig, Pyramidal, PyramidalConfig, SLayer, SLayerConfig},
};
use pyranet_train::{Examples, Fit, Generator, Optimizer, Trainer, objectives::ModuleObjective};
use rand::{RngExt, SeedableRng};

const SIZE: Size = Size::new(16, 16);

#[derive(Module, Debug)]
struct Hybrid {
    convolution: Conv2d,
    pyramidal: Pyramidal,
    s_layer: SLayer,
    c_layer: CLayer,
    output: Linear,
}

impl Hybrid {
    fn new(device: &Device) -> Result<Self, ShapeError> {
        let (convolved, pyramid, pooled) = (Size::new(14, 14), Size::new(6, 6), Size::new(3, 3));
        Ok(Self {
            convolution: Conv2dConfig::new([1, 4], [3, 3]).init(device),
            pyramidal: PyramidalConfig::new(convolved, 4, 2)
                .with_planes(4)
                .with_activation(ActivationFunction::Relu)
                .init(device)?,
            s_layer: SLayerConfig::new(pyramid, 4, 8).with_threshold(Some(0.3)).init(device)?,
            c_layer: CLayerConfig::new(pyramid, pooled, 1.6).init()?,
            output: LinearConfig::new(8 * pooled.area(), 2).init(device),
        })
    }
}

impl ImageNetwork for Hybrid {
    fn forward(&self, images: Tensor<4>) -> Tensor<2> {
        let planes = self.pyramidal.forward(self.convolution.forward(images));
        self.output.forward(self.c_layer.forward(self.s_layer.forward(planes)).flatten(1, 3))
    }
}

/// Noise with a faint bar at a random position: horizontal for class 0, and vertical for class 1.
fn create_bar_images(labels: &[usize], generator: &mut Generator) -> Result<Images, ShapeError> {
    let mut pixels = Vec::new();
    for &label in labels {
        let bar_index = generator.random_range(2..14);
        let is_on_bar = |index: usize| bar_index == if label == 0 { index / SIZE.width } else { index % SIZE.width };
        pixels
            .extend((0..SIZE.area()).map(|index| generator.random_range(0..150_u8) + 100 * u8::from(is_on_bar(index))));
    }
    Images::new(SIZE, pixels)
}

fn main() -> Result<(), pyranet_train::Error> {
    let (device, mut generator) = (Device::default().autodiff(), Generator::seed_from_u64(0));
    device.seed(0);
    let labels: Vec<_> = (0..256).map(|index| index % 2).collect();
    let images = create_bar_images(&labels, &mut generator)?;
    let mut network = Hybrid::new(&device)?;

    let inputs = image_tensor(images.pixels(), SIZE, Normalization::Standardize, &device);
    let targets =
        Tensor::<1, Int>::from_data(&labels.iter().map(|&label| label as i32).collect::<Vec<_>>()[..], &device);
    let (cross_entropy, mut adam) = (CrossEntropyLossConfig::new().init(&device), AdamConfig::new().init());
    let compute_loss = |network: &Hybrid| cross_entropy.forward(network.forward(inputs.clone()), targets.clone());
    let untrained: f64 = compute_loss(&network).into_scalar();
    for _ in 0..20 {
        let gradients = GradientsParams::from_grads(compute_loss(&network).backward(), &network);
        network = adam.step(0.01, network, gradients);
    }
    let after_adam: f64 = compute_loss(&network).into_scalar();

    let examples = Examples::new(images, labels, 2, Normalization::Standardize)?;
    let mut objective = ModuleObjective::new(network.clone(), &examples, Loss::CrossEntropy)?;
    let mut fit = Fit::new(&mut objective, flat::tensors(&network), 40);
    let outcome = fit.train(flat::parameters(&network), Trainer::new(Optimizer::Rprop), generator)?;
    let after_rprop: f64 = compute_loss(&flat::with_parameters(network, &outcome.parameters)).into_scalar();

    println!(
        "Cross-entropy: {untrained:.4} untrained, {after_adam:.4} after Burn's Adam, {after_rprop:.4} after RPROP"
    );
    assert!(after_rprop < after_adam && after_adam < untrained);
    Ok(())
}

//! Our side of the speed comparisons. `experiments/peers/bench.py` runs it and reads the JSON that it
//! prints: the median seconds of each form of the work, and numbers that the peers must reproduce.

mod check;
mod default_step;
#[cfg(feature = "wgpu")]
mod gpu_step;
mod timing;

use std::{hint::black_box, path::PathBuf};

use anyhow::{Result, bail};
use burn::{
    module::Param,
    tensor::{Device, Distribution, Tensor, TensorData},
};
use check::{compute_check, create_examples};
use clap::{Parser, ValueEnum};
use pyranet_data::{Dataset, ImageView, Options, Source};
use pyranet_models::{Architecture, Engine, FieldConfig, GradientMode, Model, flat, layers::PyramidalConfig};
use pyranet_train::{
    BatchSampler, Fit, Generator, Optimizer, Segment, Trainer, objectives,
    trainers::{AdamW, Augmentation},
};
use rand::SeedableRng;
use serde_json::json;
use timing::{Times, create_times, measure_median, sample_median};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Work {
    /// An epoch of RPROP.
    Gradient,
    Adam,
    /// One AdamW step of a PyraNet on a GPU.
    #[cfg(feature = "wgpu")]
    Step,
    /// One AdamW step of the default network, with its augmentation and input planes.
    DefaultStep,
    Lm,
    Predict,
    PredictOne,
    /// The first pyramidal layer alone, as a Burn module.
    Module,
    Load,
}

#[derive(Parser)]
struct Arguments {
    work: Work,
    model: PathBuf,
    data: PathBuf,
    #[arg(long, default_value = "flex")]
    backend: String,
    /// For `step` and `default-step`.
    #[arg(long, default_value_t = 128)]
    batch_size: usize,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    rayon::ThreadPoolBuilder::new().use_current_thread().build_global()?;
    let (device, engine) = engine(&arguments.backend)?;
    let model = Model::load(&arguments.model)?;
    let size = model.get_architecture().input();
    let load = || {
        let mut listing = Source::open(&arguments.data, &Options::default())?.train;
        listing.set_channel_mode(model.get_architecture().get_channels().into());
        anyhow::Ok(listing.load(size, &|| ())?.0)
    };
    let data = load()?;
    let (times, check) = match arguments.work {
        Work::Gradient | Work::Adam | Work::Lm => training(arguments.work, &model, data, &engine)?,
        #[cfg(feature = "wgpu")]
        Work::Step => gpu_step::measure_step(arguments.batch_size, &model, data, &device)?,
        Work::DefaultStep => default_step::measure_step(arguments.batch_size, &model, data, &engine)?,
        Work::Predict | Work::PredictOne => prediction(arguments.work, model, &data, &engine)?,
        Work::Module => (module(&model, data.images.len(), &device.autodiff())?, Vec::new()),
        Work::Load => {
            let mean = data.images.pixels().iter().map(|&level| f64::from(level)).sum::<f64>()
                / data.images.pixels().len() as f64;
            drop(data);
            (create_times(measure_median(load)), vec![mean as f32])
        }
    };
    println!("{}", json!({ "seconds": times, "check": check }));
    Ok(())
}

fn engine(backend: &str) -> Result<(Device, Engine)> {
    let device: Device = match backend {
        #[cfg(feature = "flex")]
        "flex" => Device::flex(),
        #[cfg(feature = "ndarray")]
        #[allow(deprecated, reason = "burn-ndarray is a supported backend")]
        "ndarray" => Device::ndarray(),
        #[cfg(feature = "wgpu")]
        "wgpu" => Device::wgpu_options().tasks_max(pyranet_models::gpu::DISPATCHES_PER_SUBMISSION).init()?,
        other => bail!("build with `--features {other}`"),
    };
    let engine = match backend {
        "flex" => Engine::Fused,
        "wgpu" => Engine::FusedGpu { device: device.clone() },
        _ => Engine::Burn { device: device.clone(), mode: GradientMode::Manual },
    };
    Ok((device, engine))
}

/// Whole epochs of the real training loop. The check is the starting error, then its gradient.
fn training(work: Work, model: &Model, data: Dataset, engine: &Engine) -> Result<(Times, Vec<f32>)> {
    let (trainer, epochs) = match (work, model.get_architecture()) {
        (Work::Adam, Architecture::Neocognitron(_)) => (Trainer::Adam(AdamW::for_neocognitron()), 1),
        (Work::Adam, _) => (Trainer::new(Optimizer::Adam), 1),
        (Work::Lm, _) => (Trainer::new(Optimizer::Lm), 5),
        _ => (Trainer::new(Optimizer::Rprop), 20),
    };
    let sampler = match model.get_architecture() {
        Architecture::Neocognitron(_) | Architecture::Faces(_) => {
            BatchSampler { batch_size: 16, augmentation: Augmentation::with_shift(4, 1.0) }
        }
        Architecture::PyraNet(_) => BatchSampler { batch_size: 128, augmentation: Augmentation::with_shift(1, 0.5) },
    };
    let mut objective = objectives::for_network(
        model.get_architecture(),
        engine,
        create_examples(model, data)?,
        model.get_loss(),
        trainer.uses_mini_batches(),
    )?;
    let check = compute_check(&mut *objective, model.get_parameters(), None);

    let mut fit =
        Fit::new(&mut *objective, Segment::for_network(model.get_architecture())?, epochs).with_sampler(sampler);
    let seconds = sample_median(|| {
        let outcome = fit
            .train(model.get_parameters().to_vec(), trainer.clone(), Generator::seed_from_u64(0))
            .expect("training failed");
        outcome.history[outcome.history.len() - 1].seconds / (outcome.history.len() - 1) as f64
    });
    Ok((create_times(seconds), check))
}

/// From bytes to outputs. The check is the outputs of the first images.
fn prediction(work: Work, model: Model, data: &Dataset, engine: &Engine) -> Result<(Times, Vec<f32>)> {
    let (classifier, images) = (engine.create_classifier(model)?, &data.images);
    let seconds = if work == Work::Predict {
        measure_median(|| classifier.outputs(images))
    } else {
        let views = images.iter().map(|image| ImageView::new(image, images.size(), images.channels()));
        let views: Vec<_> = views.collect::<Result<_, _>>()?;
        measure_median(|| views.iter().for_each(|&view| _ = black_box(classifier.classify_image(view))))
            / images.len() as f64
    };
    Ok((create_times(seconds), classifier.outputs(&images.select(&Vec::from_iter(0..16)))?))
}

/// Forward and backward, to the weights and the input, in both modes and as x·(w ⊙ mask).
fn module(model: &Model, batch: usize, device: &Device) -> Result<Times> {
    let Architecture::PyraNet(network) = model.get_architecture() else { bail!("the model must be a PyraNet") };
    let FieldConfig { field, overlap } = network.layers[0];
    let config = PyramidalConfig::new(network.input, field.height, overlap.height)
        .with_field_width(Some(field.width))
        .with_overlap_width(Some(overlap.width))
        .with_planes(network.planes);
    let (geometry, mut layer) = (config.geometry()?, config.init(device)?);
    let (pixels, neurons, planes) = (geometry.input.area(), geometry.output.area(), geometry.planes);
    let input =
        Tensor::<4>::random([batch, 1, geometry.input.height, geometry.input.width], Distribution::Default, device)
            .require_grad();
    let covers = |pixel: usize, neuron: usize| {
        geometry.get_field_rows(neuron / geometry.output.width).contains(&(pixel / geometry.input.width))
            && geometry.get_field_columns(neuron % geometry.output.width).contains(&(pixel % geometry.input.width))
    };
    let mask: Vec<f32> = (0..pixels * neurons).map(|at| covers(at / neurons, at % neurons).into()).collect();
    let mask = Tensor::<3>::from_data(TensorData::new(mask, [pixels, 1, neurons]), device);

    let time = |forward: &dyn Fn() -> Tensor<2>, weight: &Param<Tensor<3>>| {
        measure_median(|| weight.grad(&forward().sum().backward()).map(flat::to_vec::<f32, 3>))
    };
    let masked = || {
        let matrix = (layer.weight.val().reshape([planes, pixels, 1]).swap_dims(0, 1) * mask.clone())
            .reshape([pixels, planes * neurons]);
        (input.clone().reshape([batch, pixels]).matmul(matrix) + layer.bias.val().reshape([1, planes * neurons])).tanh()
    };
    let difference: f32 = (masked() - layer.forward(input.clone()).flatten(1, 3)).abs().max().into_scalar();
    anyhow::ensure!(difference < 1e-4, "the masked product differs by {difference}");
    let mut times = Times::from([("Burn masked product", time(&masked, &layer.weight))]);
    for (name, mode) in [("pyranet", GradientMode::Manual), ("Burn autodiff", GradientMode::Autodiff)] {
        layer.mode = mode;
        times.insert(name, time(&|| layer.forward(input.clone()).flatten(1, 3), &layer.weight));
    }
    Ok(times)
}

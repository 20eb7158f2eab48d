//! A module with BatchNorm under this workspace's trainers.

use std::ops::ControlFlow;

use burn::{
    module::Module,
    nn::{BatchNorm, BatchNormConfig, Initializer, Linear, LinearConfig, loss::CrossEntropyLossConfig},
    tensor::{Device, Int, Tensor},
};
use pyranet_models::{ImageNetwork, Loss, Normalization, Size, flat, image_tensor, strongest_class};
use pyranet_train::{
    BatchSampler, Error, Examples, Fit, Optimizer, Outcome, State, Trainer, TrainerConfig, TrainingOptions,
    objectives::ModuleObjective, train_module,
};

use crate::{custom_trainer::create_heavy_ball, support::*};

const SIZE: Size = Size::new(6, 6);
const IMAGE_COUNT: usize = 24;
/// BatchNorm's default.
const MOMENTUM: f64 = 0.1;

/// BatchNorm reads the image, so its statistics do not depend on the weights.
#[derive(Module, Debug)]
struct NormalizedLinear {
    norm: BatchNorm,
    output: Linear,
}

impl ImageNetwork for NormalizedLinear {
    fn forward(&self, images: Tensor<4>) -> Tensor<2> {
        self.output.forward(self.norm.forward(images).flatten(1, 3))
    }
}

struct Task {
    module: NormalizedLinear,
    examples: Examples,
    validation_examples: Examples,
    device: Device,
}

impl Task {
    /// With a `validation_label_offset` of 1, the validation labels are wrong.
    fn new(device: Device, validation_label_offset: usize) -> Self {
        let create_examples = |seed, offset| {
            let (images, labels) = bars(SIZE, IMAGE_COUNT, 2, &mut rng(seed));
            let labels = labels.iter().map(|label| (label + offset) % 2).collect();
            Examples::new(images, labels, 2, Normalization::Unit).unwrap()
        };
        let autodiff_device = device.clone().autodiff();
        let weights: Vec<_> = values(2 * SIZE.area() + 2, -0.1..0.1, &mut rng(2)).iter().map(|&x| x as f32).collect();
        let module = NormalizedLinear {
            norm: BatchNormConfig::new(1).init(&autodiff_device),
            output: flat::with_parameters(LinearConfig::new(SIZE.area(), 2).init(&autodiff_device), &weights),
        };
        let validation_examples = create_examples(1, validation_label_offset);
        Self { module, examples: create_examples(0, 0), validation_examples, device }
    }

    fn create_objective(&self) -> ModuleObjective<NormalizedLinear> {
        ModuleObjective::new(self.module.clone(), &self.examples, Loss::CrossEntropy).unwrap()
    }

    /// Four epochs, of three batches each for AdamW.
    fn train(
        &self,
        trainer: Trainer,
        saved: Option<State>,
        observer: impl FnMut(&State) -> ControlFlow<()> + Send,
    ) -> Result<Outcome, Error> {
        let mut objective = self.create_objective();
        let mut validation = objective.create_validation_objective(&self.validation_examples)?;
        let mut fit = Fit::new(&mut objective, flat::tensors(&self.module), 4)
            .with_sampler(BatchSampler { batch_size: IMAGE_COUNT / 3, ..BatchSampler::default() })
            .with_validation(Some(&mut validation));
        let state = saved.map_or_else(|| fit.start(flat::parameters(&self.module), trainer, rng(0)), Ok)?;
        fit.run(state, observer)
    }

    fn create_inputs(&self, examples: &Examples) -> Tensor<4> {
        image_tensor(examples.images().pixels(), SIZE, Normalization::Unit, &self.device)
    }

    /// The running mean and variance after `update_count` updates with all training images.
    fn compute_expected_statistics(&self, update_count: usize) -> [f64; 2] {
        let pixels = flat::to_vec::<f64, 4>(self.create_inputs(&self.examples));
        let mean = pixels.iter().sum::<f64>() / pixels.len() as f64;
        let variance = pixels.iter().map(|pixel| (pixel - mean).powi(2)).sum::<f64>() / pixels.len() as f64;
        let initial_share = (1.0 - MOMENTUM).powi(update_count as i32);
        [(1.0 - initial_share) * mean, initial_share + (1.0 - initial_share) * variance]
    }
}

fn get_statistics(module: &NormalizedLinear) -> [f64; 2] {
    [&module.norm.running_mean, &module.norm.running_var].map(|state| state.value_sync().into_scalar())
}

#[test]
fn each_accepted_step_updates_the_statistics_that_validation_and_inference_use_on_every_backend() {
    // CG also evaluates points that it rejects, and the custom trainer evaluates the loss alone.
    let trainers = [Optimizer::Adam, Optimizer::Gd, Optimizer::Cg].map(Trainer::new);
    for (backend, device, _) in devices() {
        for trainer in trainers.iter().cloned().chain([create_heavy_ball(0.0, 0.0)]) {
            let (task, case) = (Task::new(device.clone(), 0), (backend, trainer.get_name()));
            let outcome = task.train(trainer.clone(), None, |_| ControlFlow::Continue(())).unwrap();
            assert!(outcome.kept_epoch > 0, "{case:?}");
            let trained = task.create_objective().create_trained_module(&outcome.parameters);
            // A mini-batch's statistics only approximate those of all images.
            let (steps_per_epoch, tolerance) = if trainer.uses_mini_batches() { (3, 1e-2) } else { (1, 1e-4) };
            let expected = task.compute_expected_statistics(steps_per_epoch * outcome.kept_epoch);
            assert_close(&get_statistics(&trained), &expected, tolerance, case);
            assert_eq!(get_statistics(&task.module), [0.0, 1.0], "the original module changed in {case:?}");

            let labels: Vec<_> = task.validation_examples.labels().iter().map(|&label| label as i32).collect();
            let loss = CrossEntropyLossConfig::new().init(&device).forward(
                trained.forward(task.create_inputs(&task.validation_examples)),
                Tensor::<1, Int>::from_data(&labels[..], &device),
            );
            let validation_loss = outcome.history[outcome.kept_epoch].validation.unwrap().loss;
            assert_close(&[validation_loss], &[loss.into_scalar::<f64>()], 1e-3, case);
        }
    }
}

#[test]
fn the_kept_epoch_has_its_own_statistics() {
    let task = Task::new(cpu(), 1);
    let outcome = task.train(Trainer::new(Optimizer::Gd), None, |_| ControlFlow::Continue(())).unwrap();
    assert_eq!((outcome.kept_epoch, outcome.history.len()), (0, 5));
    assert_eq!(get_statistics(&task.create_objective().create_trained_module(&outcome.parameters)), [0.0, 1.0]);
}

#[test]
fn a_checkpoint_has_the_statistics() {
    let (task, trainer, mut saved) = (Task::new(cpu(), 0), Trainer::new(Optimizer::Adam), Vec::new());
    let save_second_epoch = |state: &State| {
        if state.get_epoch_count() == 2 {
            ciborium::into_writer(state, &mut saved).unwrap();
        }
        ControlFlow::Continue(())
    };
    let expected = task.train(trainer.clone(), None, save_second_epoch).unwrap();
    assert_eq!(expected.kept_epoch, 4);
    let state = ciborium::from_reader(&saved[..]).unwrap();
    assert_eq!(
        task.train(trainer, Some(state), |_| ControlFlow::Continue(())).unwrap().parameters,
        expected.parameters
    );
}

#[test]
fn frozen_parameters_are_not_running_statistics() {
    let module = Task::new(cpu(), 0).module;
    assert!(flat::has_running_statistics(&module));
    assert!(!flat::has_running_statistics(&module.output.freeze()));
}

#[test]
fn train_module_holds_images_out_and_returns_the_trained_module() {
    let (splits, device) = (crate::run::load_splits(), Device::default());
    let (images, labels) = (splits.train.images.clone(), splits.train.labels.clone());
    let options =
        TrainingOptions { epochs: Some(30), batch_size: Some(30), validation: Some(0.25), ..Default::default() };
    let config = TrainerConfig::new(&options, images.size(), &[]).unwrap();
    let create_module = |_: &mut _| {
        let device = device.clone().autodiff();
        let output = LinearConfig::new(images.size().area(), 3).with_initializer(Initializer::Zeros).init(&device);
        NormalizedLinear { norm: BatchNormConfig::new(1).init(&device), output }
    };
    let result =
        train_module(splits, Normalization::Unit, &config, create_module, |_| ControlFlow::Continue(())).unwrap();
    assert!(result.outcome.history.iter().all(|epoch| epoch.validation.is_some()));

    let inputs = image_tensor(images.pixels(), images.size(), Normalization::Unit, &device);
    let outputs: Vec<f32> = flat::to_vec(result.module.forward(inputs));
    let correct_count =
        outputs.chunks(3).zip(&labels).filter(|&(outputs, &label)| strongest_class(outputs).0 == label).count();
    assert!(correct_count > 105, "{correct_count} of {}", labels.len());
}

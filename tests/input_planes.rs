//! A PyraNet with input planes: the kernels against the Burn modules, on every backend and instruction set.

use burn::tensor::{DType, Tensor};
use pyranet_kernels::{
    InstructionSet,
    planes::PlaneExtractor,
    pyranet::{Regularization, SingleImage},
};
use pyranet_models::{
    Architecture, Augmentation, Channels, Classifier, Engine, EpochSampler, GradientMode, ImageView, Images,
    InputPlanes, Loss, Model, Normalization, PlaneKind, PyraNetArchitecture, Size, flat, gradcheck,
    layers::{DropoutConfig, InputPlanesLayerConfig, PyramidalConfig},
    loss::TrainingLoss,
    upload_images,
};
use pyranet_train::{AugmentedSample, Examples, Generator, objectives};
use rand::RngExt;
use strum::VariantArray;

use crate::support::*;

const CLASS_COUNTS: [usize; 3] = [2, 5, 18];

/// Bars, with each channel at another strength.
fn create_examples(architecture: &PyraNetArchitecture, image_count: usize, generator: &mut Generator) -> Examples {
    let (mut images, labels) = bars(architecture.input, image_count, architecture.outputs, generator);
    let channels = Architecture::from(architecture.clone()).get_channels();
    images.set_channels(channels);
    let pixels =
        images.pixels().iter().enumerate().map(|(index, level)| level / (1 + (index % channels.count()) as u8));
    let images = Images::with_channels(architecture.input, channels, pixels.collect()).unwrap();
    Examples::new(images, labels, architecture.outputs, Normalization::Unit).unwrap().balanced()
}

#[test]
fn the_planes_of_an_edge_follow_their_definitions() {
    let size = Size::new(2, 4);
    let planes = InputPlanes { cell: 2, ..InputPlanes::new(PlaneKind::VARIANTS.to_vec(), size) };
    let (dark, bright) = ([10; 3], [50; 3]);
    let pixels = [dark, dark, bright, bright].repeat(2).concat();
    let values = PlaneExtractor::new(planes, size).unwrap().extract::<f64>(InstructionSet::Portable, &pixels);
    // In each cell, half of the pixels have dx = 20, and differ by 10 from the mean of their neighbours.
    let energy = 200.0 + InputPlanes::ENERGY_OFFSET;
    let (contrast, root) = (energy.sqrt() + 4.0, energy.powf(0.25));
    let mut expected = [[0.0; 2]; 15];
    expected[0] = [10.0 / contrast; 2];
    (expected[8], expected[9]) = ([0.0, 5.0 / contrast], [5.0 / contrast, 0.0]);
    (expected[10], expected[11], expected[12]) = ([root; 2], [10.0, 50.0], [-20.0 / 21.0, 20.0 / 21.0]);
    assert_close(&values, expected.as_flattened(), 1e-12, "an edge");
}

#[test]
fn the_kernel_computes_the_planes_of_the_module_on_every_backend() {
    for seed in 0..24 {
        let generator = &mut rng(seed);
        let architecture = random_planes_network(2, generator);
        let (size, planes) = (architecture.input, architecture.input_planes.unwrap());
        let pixels: Vec<u8> = (0..size.area() * planes.get_channels().count()).map(|_| generator.random()).collect();
        let extractor = PlaneExtractor::new(planes.clone(), size).unwrap();
        let exact = extractor.extract::<f64>(InstructionSet::Portable, &pixels);
        for instructions in InstructionSet::available() {
            assert_close(&extractor.extract::<f32>(instructions, &pixels), &exact, 1e-5, (instructions, &planes));
        }
        let layer = InputPlanesLayerConfig::new(size, planes.clone()).init().unwrap();
        for (backend, device, _) in devices().into_iter().filter(|(backend, ..)| *backend != "wgpu" || seed < 2) {
            let images = upload_images(Normalization::Unit.values(&pixels), size, planes.get_channels(), &device);
            assert_close(&flat::to_vec::<f32, 4>(layer.forward(images)), &exact, 1e-4, (backend, &planes));
        }
    }
}

#[test]
fn a_summing_layer_and_dropout_match_autodiff_on_every_backend() {
    for (backend, device, dtype) in devices() {
        let (device, generator) = (device.autodiff(), &mut rng(0));
        for (plane_count, summed_count, image_count, (field, overlap)) in [(19, 3, 18, (2, 1)), (2, 15, 1, (4, 1))] {
            let config = PyramidalConfig::new(Size::new(5, 8), field, overlap).with_planes(plane_count);
            let layer = config.with_summed_planes(summed_count).init(&device).unwrap();
            let parameters = values(flat::parameters::<f64>(&layer).len(), -0.3..0.3, generator);
            let layer = match dtype {
                DType::F64 => flat::with_parameters(layer, &parameters),
                _ => flat::with_parameters(layer, &parameters.iter().map(|&value| value as f32).collect::<Vec<_>>()),
            };
            let shape = [image_count, summed_count, 5, 8];
            let input = tensor(values(shape.iter().product(), -1.0..1.0, generator), shape, &device, dtype);
            let keys: Vec<u32> = (0..image_count as u32).collect();
            let report = gradcheck::check(&layer, input, &cpu(), |mut layer, input, mode| {
                layer.mode = mode;
                let dropout = DropoutConfig::new(0.3).with_mode(mode).init().unwrap();
                dropout.forward_with_keys(layer.forward(input).flatten(1, 3), &keys)
            });
            assert!(report.passed() && report.manual_paths.manual_count == 2, "{backend}: {report:#?}");
        }
    }
}

#[test]
fn dropout_without_keys_acts_only_during_training() {
    let dropout = DropoutConfig::new(0.25).init().unwrap();
    let apply = |device| flat::to_vec::<f32, 2>(dropout.forward(Tensor::ones([40, 100], &device)));
    assert_eq!(apply(cpu()), [1.0; 4000]);
    let values = apply(cpu().autodiff());
    assert!(values.iter().all(|&value| value == 0.0 || (value - 4.0 / 3.0).abs() < 1e-6));
    assert!(values.iter().filter(|&&value| value == 0.0).count().abs_diff(1000) < 150);
}

#[test]
fn an_augmented_step_has_the_gradient_of_autodiff() {
    let augmentation =
        Augmentation { shift: 2, zoom: 0.1, rotation: 0.2, shifted_share: 0.6, flip: true, greyed_share: 0.3 };
    for seed in 0..24 {
        let generator = &mut rng(seed);
        let config = random_planes_network(CLASS_COUNTS[seed as usize % 3], generator);
        let examples = create_examples(&config, generator.random_range(1..90), generator);
        let parameters = random_parameters(&config, generator);
        let batch = EpochSampler { key: 1, image_count: examples.labels().len() as u32, augmentation }.sample_all();
        let loss = TrainingLoss { loss: Loss::VARIANTS[seed as usize / 3 % 2], label_smoothing: 0.1, dropout: 0.2 };
        let architecture = Architecture::from(config);
        let evaluate = |engine: Engine| {
            let mut objective = objectives::for_network(&architecture, &engine, examples.clone(), loss, true).unwrap();
            let mut gradient = vec![f32::NAN; parameters.len()];
            let score = objective.evaluate(&parameters, Some(&batch), Some(&mut gradient));
            ([score.loss, objective.evaluate(&parameters, None, None).loss], gradient)
        };
        let (expected_losses, expected) = evaluate(Engine::Burn { device: cpu(), mode: GradientMode::Autodiff });
        for engine in [Engine::Fused, Engine::Burn { device: cpu(), mode: GradientMode::Manual }] {
            let case = (engine.name(), &architecture);
            let (losses, gradient) = evaluate(engine);
            assert_close(&losses, &expected_losses, 1e-4, case);
            assert_tensors_close(&architecture, &gradient, &expected, 2e-3, case);
        }
    }
}

#[test]
fn every_instruction_set_gives_the_outputs_and_the_gradient_of_f64() {
    for seed in 0..6 {
        let generator = &mut rng(seed);
        let config = random_planes_network(CLASS_COUNTS[seed as usize % 3], generator);
        // The longer sets have several blocks in one partial sum.
        let examples = create_examples(&config, if seed == 0 { 1100 } else { 37 }, generator);
        let samples: Vec<_> = (0..examples.labels().len()).map(AugmentedSample::plain).collect();
        let parameters = random_parameters(&config, generator);
        let wide_parameters: Vec<f64> = parameters.iter().copied().map(f64::from).collect();
        let (network, batch) = (config.geometry().unwrap(), (&examples, &samples[..]));
        let (loss, plain) = (Loss::CrossEntropy, Regularization::default());

        let mut expected = vec![0.0; parameters.len()];
        for (index, &sample) in samples.iter().enumerate().step_by(100) {
            let (block, mut terms) = (&samples[sample.index..samples.len().min(index + 100)], expected.clone());
            network.as_block_network().unwrap().evaluate(
                &wide_parameters,
                (&examples, block),
                loss,
                plain,
                Some(&mut terms),
            );
            let share = block.len() as f64 / samples.len() as f64;
            expected.iter_mut().zip(terms).for_each(|(sum, term)| *sum += share * term);
        }
        let expected_rows = network.as_block_network().unwrap().predict(&wide_parameters, examples.images().pixels());
        for instructions in InstructionSet::available() {
            let network = network.clone().with_instructions(instructions);
            let (blocks, mut gradient) = (network.as_block_network().unwrap(), vec![0.0; parameters.len()]);
            blocks.evaluate(&parameters, batch, loss, plain, Some(&mut gradient));
            assert_close(&gradient, &expected, 1e-3, (instructions, &config));
            let rows = blocks.predict(&parameters, examples.images().pixels());
            assert_close(&rows, &expected_rows, 1e-4, (instructions, &config));
            let row = SingleImage::new(&network, &parameters).predict(examples.images().get(0), examples.affine(0));
            assert_close(&row, &expected_rows[..rows.len() / samples.len()], 1e-4, (instructions, &config));
        }
    }
}

#[test]
fn classifiers_agree_on_every_backend_and_on_grey_input() {
    for seed in 0..8 {
        let generator = &mut rng(seed);
        let config = random_planes_network(3, generator);
        let examples = create_examples(&config, 20, generator);
        let (images, parameters) = (examples.images(), random_parameters(&config, generator));
        let classes = ["a", "b", "c"].map(String::from).into();
        let model = Model::new(config.into(), parameters, classes, Normalization::Unit, Loss::CrossEntropy).unwrap();
        let fused = Classifier::new(model.clone()).unwrap();
        let (outputs, descriptors) =
            (fused.outputs(images).unwrap(), fused.compute_descriptors(images).unwrap().concat());
        for (backend, device, _) in devices().into_iter().filter(|(backend, ..)| *backend != "wgpu" || seed == 0) {
            let modules = Engine::Burn { device, mode: GradientMode::Manual }.create_classifier(model.clone()).unwrap();
            assert_close(&modules.outputs(images).unwrap(), &outputs, 1e-4, backend);
            assert_close(&modules.compute_descriptors(images).unwrap().concat(), &descriptors, 1e-4, backend);
        }
        let view = ImageView::new(images.get(1), images.size(), images.channels()).unwrap();
        assert_close(&fused.classify_image(view).unwrap().outputs, &outputs[3..6], 1e-4, seed);
        let grey = images.to_channels(Channels::Grey);
        let expected = fused.outputs(&grey).unwrap();
        assert_close(&fused.classify(grey.get(0), grey.size()).unwrap().outputs, &expected[..3], 1e-4, seed);
    }
}

//! The steps, batcher and dataset for Burn's `Learner`.

use burn::{
    data::{dataloader::batcher::Batcher, dataset::Dataset},
    nn::loss::CrossEntropyLossConfig,
    optim::AdamConfig,
    tensor::{Device, Tensor},
    train::{InferenceStep, Learner, LearnerModel},
};
use pyranet_data::{Options, Source};
use pyranet_models::{
    Images, NeocognitronConfig, Network, Normalization, PyraNetConfig, Size, flat, image_tensor,
    learner::{Examples, ImageBatch, ImageBatcher, ImageDataset},
};

fn create_batch(examples: Examples, device: &Device) -> ImageBatch {
    let dataset = ImageDataset::new(examples);
    ImageBatcher.batch((0..dataset.len()).map(|index| dataset.get(index).unwrap()).collect(), device)
}

/// Two zeros and two ones.
fn load_digit_batch(size: Size, device: &Device) -> ImageBatch {
    let (digits, _) = Source::open("sample:digits", &Options::default()).unwrap().train.load(size, &|| ()).unwrap();
    let labels = &digits.labels;
    let list_indices = |class| (0..labels.len()).filter(move |&index| labels[index] == class).take(2);
    let digits = digits.select(&list_indices(0).chain(list_indices(1)).collect::<Vec<_>>());
    create_batch(Examples::new(digits.images, digits.labels, 2, Normalization::Unit).unwrap(), device)
}

/// The module after ten steps of Adam on `batch`.
fn train<M: LearnerModel + burn::train::TrainStep<Input = ImageBatch>>(module: M, batch: &ImageBatch) -> M {
    let mut learner = Learner::new(module, AdamConfig::new().init(), 0.02);
    for _ in 0..10 {
        learner.lr_step();
        let output = learner.train_step(batch.clone());
        learner.optimizer_step(output.grads);
    }
    learner.model()
}

fn compute_loss(network: &Network, batch: &ImageBatch) -> f64 {
    network.step(batch.clone()).loss.into_scalar()
}

#[test]
fn a_batch_has_the_normalised_images_and_its_loss_is_burns_weighted_cross_entropy() {
    let (device, size) = (Device::flex(), Size::new(2, 3));
    let images = Images::new(size, (0..18_u8).map(|index| index % 7 * 30).collect()).unwrap();
    let examples = Examples::new(images.clone(), vec![1, 0, 1], 2, Normalization::Standardize).unwrap();
    let batch = create_batch(examples.balanced(), &device);
    let expected_images = image_tensor(images.pixels(), size, Normalization::Standardize, &device);
    assert!((batch.images.clone() - expected_images).abs().max().into_scalar::<f64>() < 1e-5);

    let outputs = Tensor::<2>::from_data([[0.5, -1.0], [2.0, 0.0], [0.0, 3.0]], &device);
    let cross_entropy = CrossEntropyLossConfig::new().with_weights(Some(vec![2.0, 1.0])).init(&device);
    let expected: f64 = cross_entropy.forward(outputs.clone(), Tensor::from_data([1, 0, 1], &device)).into_scalar();
    assert!((batch.score_outputs(outputs).loss.into_scalar::<f64>() - expected).abs() < 1e-6);
}

#[test]
fn a_single_output_has_the_mean_square_loss_and_two_class_scores() {
    let device = Device::flex();
    let images = Images::new(Size::new(1, 1), vec![0, 0]).unwrap();
    let batch = create_batch(Examples::new(images, vec![0, 1], 2, Normalization::None).unwrap(), &device);
    let output = batch.score_outputs(Tensor::from_data([[-0.5], [0.25]], &device));
    assert_eq!(output.loss.into_scalar::<f32>(), (0.25 + 0.5625) / 2.0);
    assert_eq!(flat::to_vec::<f32, 2>(output.output), [0.5, -0.5, -0.25, 0.25]);
}

#[test]
fn training_steps_lower_the_loss_of_a_pyranet() {
    let (device, size) = (Device::flex().autodiff(), Size::new(16, 16));
    let batch = load_digit_batch(size, &device);
    let network = Network::PyraNet(PyraNetConfig::standard(size, 2).init(&device).unwrap());
    assert!(compute_loss(&train(network.clone(), &batch), &batch) < 0.8 * compute_loss(&network, &batch));
}

#[test]
fn training_steps_lower_the_loss_of_a_neocognitron_and_keep_its_templates_non_negative() {
    let (device, config) = (Device::flex().autodiff(), NeocognitronConfig::compact(2));
    let batch = load_digit_batch(config.input, &device);
    let network = config.init(&device).unwrap();
    let logits = network.forward(batch.images.clone()) * config.logit_scale;
    assert_eq!(network.step(batch.clone()).output.to_data(), logits.to_data());

    let initial = Network::Neocognitron(network.clone());
    for trained in [Network::Neocognitron(train(network, &batch)), train(initial.clone(), &batch)] {
        assert!(compute_loss(&trained, &batch) < 0.8 * compute_loss(&initial, &batch));
        assert_eq!(flat::parameters::<f32>(&trained).into_iter().reduce(f32::min), Some(0.0));
    }
}

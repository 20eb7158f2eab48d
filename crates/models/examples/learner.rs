//! Trains a PyraNet on the embedded digits with Burn's `Learner`, then saves and loads it as a Burn record.
//!
//! `cargo run --release --features learner --example learner`

use std::error::Error;

use burn::{
    data::dataloader::DataLoaderBuilder,
    module::Module,
    optim::AdamWConfig,
    tensor::Device,
    train::{
        InferenceStep, Learner, SupervisedTraining,
        metric::{AccuracyMetric, LossMetric},
    },
};
use pyranet_data::{Options, Source};
use pyranet_models::{
    Normalization, PyraNetConfig, Size,
    learner::{Examples, ImageBatcher, ImageDataset},
};

const SIZE: Size = Size::new(16, 16);
const CLASS_COUNT: usize = 10;

fn main() -> Result<(), Box<dyn Error>> {
    let (mut training_digits, _) = Source::open("sample:digits", &Options::default())?.train.load(SIZE, &|| ())?;
    let validation_indices: Vec<_> = (0..training_digits.labels.len()).step_by(6).collect();
    let validation_digits = training_digits.split_off(&validation_indices);
    let device = Device::flex();
    device.seed(0);
    let create_loader = |digits: pyranet_data::Dataset| {
        let examples = Examples::new(digits.images, digits.labels, CLASS_COUNT, Normalization::Standardize)?;
        let builder = DataLoaderBuilder::new(ImageBatcher).batch_size(100).shuffle(0).set_device(device.clone());
        Ok::<_, Box<dyn Error>>(builder.build(ImageDataset::new(examples)))
    };
    let (training_loader, validation_loader) = (create_loader(training_digits)?, create_loader(validation_digits)?);

    let output_directory = tempfile::tempdir()?;
    let config = PyraNetConfig::standard(SIZE, CLASS_COUNT);
    let learner = Learner::new(config.init(&device.clone().autodiff())?, AdamWConfig::new().init(), 0.01);
    let result = SupervisedTraining::new(output_directory.path(), training_loader, validation_loader.clone())
        .metrics((AccuracyMetric::new(), LossMetric::new()))
        .num_epochs(2)
        .summary()
        .launch(learner);
    if let Some(error) = result.error {
        return Err(error.into());
    }

    let record_path = output_directory.path().join("pyranet.bpk");
    result.model.clone().save_file(&record_path)?;
    let loaded = config.init(&device)?.try_load_file(&record_path)?;

    let mut correct_count = 0;
    for batch in validation_loader.iter() {
        let batch = batch?;
        let output = loaded.step(batch.clone());
        assert_eq!(output.output.to_data(), result.model.forward(batch.images).to_data());
        correct_count += output.output.argmax(1).squeeze_dim(1).equal(output.targets).int().sum().into_scalar::<i64>();
    }
    let accuracy = correct_count as f64 / validation_indices.len() as f64;
    println!("Validation accuracy of the loaded record: {:.1}%", 100.0 * accuracy);
    assert!(accuracy > 0.85);
    Ok(())
}

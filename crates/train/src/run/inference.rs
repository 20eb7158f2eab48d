//! Reading and classifying images with a trained model.

use pyranet_data::{Dataset, ImageBatch, ImageView, Images, Listing, Origins, ValueRanges};
use pyranet_kernels::{Loss, strongest_class};
use pyranet_models::{Architecture, Classifier, Engine, Model, Prediction, expand_outputs};
use rayon::prelude::*;

use super::{
    error::TrainingError, loading::load_listing, observer::TrainingObserver, validation::find_uncropped_image,
    warning::Warning,
};
use crate::memory::{Allocation, check_allocation, check_inference};

/// The images of `listing`, with the size, channels and value ranges of `model`. Warns if one looks uncropped.
pub fn load_model_inputs(
    model: &Model,
    mut listing: Listing,
    skips_unreadable: bool,
    observer: &mut dyn TrainingObserver,
) -> Result<Dataset, TrainingError> {
    let architecture = model.get_architecture();
    listing.set_channel_mode(architecture.get_channels().into());
    listing.set_model_ranges(model.get_value_ranges(), false);
    let data = load_listing(listing, architecture.input(), skips_unreadable, observer)?;
    if let Some(warning) = find_uncropped_image(model, &data) {
        observer.on_warning(&warning);
    }
    Ok(data)
}

/// The warning that [`load_model_inputs`] would give for `batch`, which is called `name`.
pub fn check_batch(model: &Model, batch: ImageBatch<'_>, name: &str) -> Option<Warning> {
    if batch.get_size() == model.get_architecture().input() || Some(batch.get_size()) == model.get_source_size() {
        return None;
    }
    let metadata = Dataset {
        images: Images::new(batch.get_size(), Vec::new()).ok()?,
        classes: Vec::new(),
        labels: Vec::new(),
        groups: Vec::new(),
        sizes: vec![batch.get_size()],
        file_hashes: Vec::new(),
        origins: Origins::Rows(name.into(), vec![0]),
        value_ranges: ValueRanges::default(),
    };
    find_uncropped_image(model, &metadata)
}

/// Classifies `batch` on all cores. It is read in place if it has the model's size and channels.
pub fn classify_batch<'a>(
    classifier: &'a Classifier,
    batch: ImageBatch<'_>,
) -> Result<Vec<Prediction<'a>>, TrainingError> {
    let architecture = classifier.model().get_architecture();
    let (size, channels) = (architecture.input(), architecture.get_channels());
    check_inference(architecture, &Engine::Fused, batch.count_images())?;
    if (batch.get_size(), batch.get_channels()) == (size, channels) {
        return Ok(classifier.classify_pixels(batch.get_pixels())?);
    }
    let image_length = size.area() * channels.count();
    check_allocation(Allocation::Images, batch.count_images().saturating_mul(image_length))?;
    let mut converted = vec![0; batch.count_images() * image_length];
    let originals = batch.get_pixels().par_chunks(batch.count_image_bytes());
    converted.par_chunks_mut(image_length).zip(originals).try_for_each(|(slot, pixels)| {
        let image = ImageView::new(pixels, batch.get_size(), batch.get_channels())?;
        image.convert(size, channels).map(|pixels| slot.copy_from_slice(&pixels))
    })?;
    Ok(classifier.classify_pixels(&converted)?)
}

/// A probability for each class of `model`, from one image's `outputs`. Under cross-entropy they are the softmax of the
/// logits at the model's temperature. Under the mean square error they are the outputs mapped from −1..1, over their sum.
pub fn compute_class_probabilities(model: &Model, outputs: &[f32]) -> Vec<f32> {
    let mut scores = expand_outputs(outputs);
    let (_, max_score) = strongest_class(&scores);
    let logit_scale = match model.get_architecture() {
        Architecture::Neocognitron(network) => network.logit_scale as f32,
        _ => model.get_temperature().recip(),
    };
    for score in &mut scores {
        *score = match model.get_loss() {
            Loss::CrossEntropy => ((*score - max_score) * logit_scale).exp(),
            // The floor keeps the order of outputs below −1.
            Loss::MeanSquare => (*score + 1.0).max(1e-6 * (*score - max_score).exp()),
        };
    }
    let total: f32 = scores.iter().sum();
    scores.iter().map(|score| score / total).collect()
}

//! Whether a change to the images, such as mirroring, leaves their classes recognisable.

use std::collections::BTreeMap;

use pyranet_kernels::{ShapeError, image::AugmentedSample};
use pyranet_models::{Classifier, Images, strongest_class};

/// A class with fewer correct images than this says too little by itself.
const MIN_CLASS_IMAGE_COUNT: usize = 4;
/// A class that keeps a smaller share of its correct images depends on what was changed.
const MIN_CLASS_SHARE: f64 = 0.25;

/// A classifier's accuracy before and after a change to its images.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Invariance {
    pub accuracy: f64,
    pub changed_accuracy: f64,
    /// Whether some class was nearly lost, which one pair of mirror images among many classes would be.
    pub loses_class: bool,
    /// Whether `accuracy` is two standard errors above that of guessing. If not, a change has nothing to lose.
    pub beats_chance: bool,
}

impl Invariance {
    /// Whether every class survived, and the accuracy kept at least `min_ratio` of its value.
    pub fn retains_accuracy(&self, min_ratio: f64) -> bool {
        self.beats_chance && !self.loses_class && self.changed_accuracy >= min_ratio * self.accuracy
    }
}

/// Each of `images` with the augmentation of `change`.
pub(crate) fn transform_images(images: &Images, change: AugmentedSample) -> Result<Images, ShapeError> {
    let mut pixels = vec![0; images.pixels().len()];
    for (image, output) in images.iter().zip(pixels.chunks_exact_mut(images.count_image_bytes())) {
        change.apply(image, images.size(), output);
    }
    Images::with_channels(images.size(), images.channels(), pixels)
}

pub(crate) fn measure_invariance(
    classifier: &Classifier,
    images: &Images,
    labels: &[usize],
    change: AugmentedSample,
) -> Result<Invariance, ShapeError> {
    let mut class_counts = BTreeMap::<usize, [usize; 2]>::new();
    for (index, images) in [images, &transform_images(images, change)?].into_iter().enumerate() {
        let outputs = classifier.outputs(images)?;
        for (row, &label) in outputs.chunks_exact(outputs.len() / labels.len()).zip(labels) {
            class_counts.entry(label).or_default()[index] += usize::from(strongest_class(row).0 == label);
        }
    }
    let [accuracy, changed_accuracy] = [0, 1]
        .map(|index| class_counts.values().map(|counts| counts[index]).sum::<usize>() as f64 / labels.len() as f64);
    let is_lost = |&[count, changed_count]: &[usize; 2]| {
        count >= MIN_CLASS_IMAGE_COUNT && (changed_count as f64) < MIN_CLASS_SHARE * count as f64
    };
    let chance = 1.0 / classifier.model().get_classes().len() as f64;
    let beats_chance = accuracy > chance + 2.0 * (chance * (1.0 - chance) / labels.len() as f64).sqrt();
    Ok(Invariance { accuracy, changed_accuracy, loses_class: class_counts.values().any(is_lost), beats_chance })
}
